"""The commands that inspect a concept, and hand it on."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from pcquery.atomic import write_text
from pcquery.cli import findings
from pcquery.cli.arguments import (
    check_output,
    db_and_name,
    encoding_option,
    is_database,
    json_option,
    pairs_option,
    read_concept,
)
from pcquery.cli.opening import opened
from pcquery.cli.terminal import remark, say, show_json

if TYPE_CHECKING:
    from pcquery.curate.inspect.check import Check, Checks


@click.command()
@db_and_name
@click.option("--row", metavar="KEY", help="Explain one row, given by its key or title.")
@json_option
def explain(db: str, name: str | None, row: str | None, as_json: bool) -> None:
    """Show why rows are in, and why others are out.

    \b
        pcquery explain shop.duckdb calm
        pcquery explain shop.duckdb calm --row 17
    """
    with opened(db, name) as (database, concept):
        stored = database.concept(concept) if isinstance(concept, str) else concept.concept()
        if as_json:
            show_json(database.explain(stored, row=row))
        elif row is None:
            findings.show_explanation(database.explain(stored), stored.rule)
        else:
            findings.show_row(database.explain(stored, row=row))


@click.command()
@db_and_name
@click.option("--truth", required=True, metavar="SQL|FILE|TABLE", help="All the rows that belong.")
@encoding_option
@json_option
def evaluate(db: str, name: str | None, truth: str, encoding: str | None, as_json: bool) -> None:
    """Measure precision and recall against the truth.

    \b
        pcquery evaluate shop.duckdb calm --truth "rating >= 4"
    """
    with opened(db, name) as (database, concept):
        stored = database.concept(concept) if isinstance(concept, str) else concept.concept()
        result = database.evaluate(stored, truth, encoding=encoding)
    if as_json:
        show_json(result)
    else:
        findings.show_evaluation(result, stored.rule)


@click.command()
@db_and_name
@click.option(
    "--tolerance", default=0.5, show_default=True, metavar="SHARE", help="How far the size may move."
)
@click.option("--view", metavar="NAME", help="A view that dbt or another tool built from the concept file.")
@click.option("--table", metavar="NAME", help="With a concept file: its table, if not the one learned on.")
@json_option
def check(
    db: str, name: str | None, tolerance: float, view: str | None, table: str | None, as_json: bool
) -> None:
    """Exit 1 if a concept no longer fits its table.

    That is: on a missing or retyped column, lost examples, a view whose rows are not the rule's,
    no rows, or a jump in size. It also lists new values that an open condition lets in. With no
    NAME, it checks every view.

    \b
        pcquery check shop.duckdb calm
        pcquery check shop.duckdb
        pcquery check shop.duckdb calm.json --view calm
    """
    from pcquery.api import connect

    result: Check | Checks
    if name is None and view is None and not _is_concept(db):
        with connect(db, read_only=True) as database:
            result = database.check(tolerance=tolerance)
        (show_json if as_json else findings.show_checks)(result)
    else:
        with opened(db, name, table=table) as (database, concept):
            result = database.check(concept, view=view, tolerance=tolerance)
        (show_json if as_json else findings.show_check)(result)
    if not result["ok"]:
        remark(f"Error: {name or db} failed its check.", "red")
        click.get_current_context().exit(1)


@click.command()
@click.argument("db")
@click.argument("old")
@click.argument("new")
@click.option("--markdown", is_flag=True, help="Print Markdown, as for a pull request.")
@json_option
def diff(db: str, old: str, new: str, markdown: bool, as_json: bool) -> None:
    """Compare two rules, and the rows that enter and leave.

    OLD and NEW are each a view's name or a concept file.

    \b
        pcquery diff shop.duckdb calm calm.json
        pcquery diff shop.duckdb old.json calm.json --markdown
    """
    from pcquery.cli.markdown import change_as_markdown

    with opened(db, new) as (database, concept):
        result = database.diff(old, concept)
    if as_json:
        show_json(result)
    elif markdown:
        click.echo(change_as_markdown(result))
    else:
        findings.show_change(result)


@click.command()
@db_and_name
@click.option("-o", "--output", required=True, metavar="FILE.html", help="Where to write the page.")
@json_option
def report(db: str, name: str | None, output: str, as_json: bool) -> None:
    """Write one HTML page to send to a colleague.

    It holds sample rows of the table, and needs no network.

    \b
        pcquery report shop.duckdb calm -o calm.html
    """
    check_output(output, db, name)
    with opened(db, name) as (database, concept):
        database.report(concept, output)
    _wrote(output, as_json)


@click.command()
@db_and_name
@click.option("--format", required=True, type=click.Choice(["dbt", "m3u", "nsp"]), help="nsp is Navidrome's.")
@click.option("-o", "--output", metavar="FILE", help="Write it here, not to stdout.")
@click.option("--table", metavar="NAME", help="For dbt: the model to select from.")
@click.option("--source", metavar="NAME", help="For dbt: the source that has the table, if it is no model.")
@click.option("--path-column", metavar="COL", help="For m3u: the column of paths or links.")
@pairs_option("--field", "fields", metavar="COL=FIELD", help="For nsp: a column's name in Navidrome.")
@json_option
def export(
    db: str,
    name: str | None,
    format: str,
    output: str | None,
    table: str | None,
    source: str | None,
    path_column: str | None,
    fields: list[tuple[str, str]],
    as_json: bool,
) -> None:
    """Export a dbt model, a playlist or a smart playlist.

    \b
        pcquery export shop.duckdb calm --format dbt -o models/calm.sql
        pcquery export shop.duckdb calm --format m3u -o calm.m3u8
    """
    from pcquery.export.dbt import dbt_model
    from pcquery.export.playlists import smart_playlist

    check_output(output, db, name)
    if name is None and format != "m3u":
        concept, title = read_concept(db, None), os.path.splitext(os.path.basename(db))[0]
        text = (
            dbt_model(concept, "duckdb", table, source)
            if format == "dbt"
            else smart_playlist(concept, title, dict(fields))
        )
    else:
        with opened(db, name) as (database, stored):
            text = database.export(
                stored, format, table=table, source=source, path_column=path_column, fields=dict(fields)
            )
    if output:
        write_text(output, text)
        _wrote(output, as_json)
    elif as_json:
        show_json({"format": format, "text": text})
    else:
        click.echo(text, nl=False, color=True)


def _is_concept(path: str) -> bool:
    """A concept file may have any name, and so may a database."""
    if is_database(path):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return b'"format"' in file.read(200) or path.lower().endswith(".json")
    return True


def _wrote(output: str, as_json: bool) -> None:
    if as_json:
        show_json({"output": output})
    else:
        say(f"Wrote {output}.")
