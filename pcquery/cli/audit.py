"""``pcquery audit``."""

import click

from pcquery.cli.arguments import check_output, db_and_name, encoding_option, json_option
from pcquery.cli.opening import opened
from pcquery.cli.prompt import prompting
from pcquery.cli.terminal import command, say, show_json
from pcquery.concept.precision import precision_text
from pcquery.rules.text import counted


@click.command()
@db_and_name
@click.option("--questions", default=50, show_default=True, metavar="N", help="How many rows to draw.")
@click.option("-o", "--output", metavar="SHEET", help="Write them to an .xlsx or .csv file, for a colleague.")
@click.option("--answers", metavar="SHEET", help="Read such a file back.")
@encoding_option
@json_option
def audit(
    db: str,
    name: str | None,
    questions: int,
    output: str | None,
    answers: str | None,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Measure precision, by judging random rows of a view.

    The result is stored, and show, report and check give it until the rule changes.

    \b
        pcquery audit shop.duckdb calm
        pcquery audit shop.duckdb calm -o check.xlsx
        pcquery audit shop.duckdb calm --answers check.xlsx
    """
    if output and answers:
        raise click.UsageError("Give -o to write a sheet, or --answers to read one, and not both.")
    named = [db] if name is None else [db, name]
    check_output(output, *named)
    with opened(db, name, writes=not output) as (database, concept), prompting("audit", *named) as prompt:
        if output:
            sheet = database.audit(concept, sheet=output, questions=questions)
        else:
            ask = None if answers else prompt
            found = database.audit(concept, ask=ask, questions=questions, answers=answers, encoding=encoding)
    if as_json:
        show_json(sheet if output else found)
    elif output:
        say(f"Wrote {counted(sheet['rows'], 'row')} to {output}. Once its column 'answer' is filled:")
        say(f"  {command('audit', *named, '--answers', output)}")
    else:
        say("\n" * (not answers) + f"Precision {precision_text(found)}", bold=True)
        if found["right"] < found["rows"]:
            say("\nTo learn from these answers, which then no longer count as an audit:")
            say(f"  {command('refine', *named, '--from-audit')}")
