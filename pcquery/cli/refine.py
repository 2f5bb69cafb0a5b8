"""``pcquery refine``."""

from collections import defaultdict
from typing import Any

import click

from pcquery.cli import findings
from pcquery.cli.arguments import db_and_name, encoding_option, json_option, pairs_option
from pcquery.cli.opening import opened
from pcquery.cli.prompt import prompting
from pcquery.cli.terminal import command, say, show_json

_CORRECTIONS = ("remove", "add", "more", "not_like", "relearn", "refresh", "answers", "from_audit")


@click.command()
@db_and_name
@click.option("--remove", multiple=True, metavar="KEY", help="Take this one row out.")
@click.option("--add", multiple=True, metavar="KEY", help="Put this one row in, even past a ban.")
@pairs_option("--never", metavar="COL=VALUE", help="Ban a value or tag, also in later rows.")
@click.option("--more", metavar="FILE|TABLE", help="Relearn with these examples too.")
@click.option("--not-like", multiple=True, metavar="KEY", help="Relearn to keep out this row and its like.")
@click.option("--relearn", is_flag=True, help="Relearn on the table as it is now.")
@click.option("--refresh", is_flag=True, help="The same, and read the examples again from their source.")
@click.option("--ask", is_flag=True, help="Answer yes or no about doubtful rows, then relearn.")
@click.option("--questions", type=int, metavar="N", help="How many rows --ask shows at most.  [default: 10]")
@click.option(
    "--precision", type=float, metavar="P", help="With --ask: keep the most rows that are so precise."
)
@click.option("--answers", metavar="SHEET", help="Relearn from a sheet that audit wrote.")
@click.option("--from-audit", is_flag=True, help="Relearn from the stored answers of audits.")
@click.option("--undo", is_flag=True, help="Go back one version.")
@click.option("--dry-run", is_flag=True, help="Show the change without making it.")
@click.option("--force", is_flag=True, help="Keep a new rule that is no better than chance.")
@encoding_option
@json_option
def refine(
    db: str, name: str | None, never: list[tuple[str, str]], ask: bool, as_json: bool, **given: Any
) -> None:
    """Correct a view, or a concept file. Corrections outlive relearning.

    KEY is a row's key or title. --remove, --add, --never and --not-like may be repeated.

    \b
        pcquery refine shop.duckdb calm --remove 17 --never genre=christmas
        pcquery refine shop.duckdb calm --not-like 23 --dry-run
        pcquery refine shop.duckdb calm --ask --precision 0.9
        pcquery refine shop.duckdb calm.json --refresh
    """
    bans = defaultdict(list)
    for column, value in never:
        bans[column].append(value)
    if given["precision"] is not None and not ask:
        raise click.UsageError("--precision is promised from your answers; add --ask.")
    if given["undo"] == any((never, ask, *(given[each] for each in _CORRECTIONS))):
        raise click.UsageError("Give at least one correction, or else --undo alone.")
    named = [db] if name is None else [db, name]
    with (
        opened(db, name, writes=not given["dry_run"]) as (database, concept),
        prompting("refine", *named) as prompt,
    ):
        result = database.refine(concept, never=bans, ask=prompt if ask else None, **given)
    if as_json:
        show_json(result)
        return
    findings.show_change(result)
    if not result["saved"]:
        say("\nThis was a dry run; nothing was changed." if given["dry_run"] else "\nNothing was changed.")
    elif not isinstance(concept, str):
        say(f"\nUpdated {named[-1]}.")
    elif given["undo"]:
        say(f"\nThe view {name} is back at its earlier version.")
    else:
        say(f"\nUpdated the view {name}. To go back: {command('refine', *named, '--undo')}")
