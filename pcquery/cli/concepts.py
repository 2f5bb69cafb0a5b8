"""The commands that list, show, create, drop and apply concepts."""

import os
from pathlib import Path
from typing import Any

import click

from pcquery.cli.arguments import (
    check_output,
    db_and_name,
    details_option,
    encoding_option,
    json_option,
    options_of,
    read_concept,
    request_of,
)
from pcquery.cli.json_output import concept_json, show_json, whole_lists_option
from pcquery.cli.terminal import say, show_concept, table
from pcquery.concept.concept import Concept, default_table
from pcquery.concept.ranking import AskedRanking, query_of
from pcquery.errors import InputError
from pcquery.notices import warn, without_passwords
from pcquery.rules.text import counted
from pcquery.service.workspace import Workspace
from pcquery.views.catalog import ViewOptions


@click.command("list")
@click.argument("db")
@json_option
def list_concepts(db: str, as_json: bool) -> None:
    """List the concepts in a database.

    \b
        pcquery list shop.duckdb
    """
    with Workspace.open(db, read_only=True) as workspace:
        records = [_entry(name, concept) for name, concept in workspace.concepts().items()]
    if as_json:
        show_json(records)
    elif records:
        rows = [
            ["?" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell for cell in r.values()]
            for r in records
        ]
        table(rows, headers=("view", "of", "conditions", "rows when made"), numbers=(2, 3))
    else:
        say("No concepts yet; make one with `pcquery learn DB TABLE --view NAME`.")


def _entry(name: str, concept: Concept | None) -> dict[str, Any]:
    if concept is None:
        return {"name": name, "table": None, "conditions": None, "selected": None}
    return {
        "name": name,
        "table": concept.origin.table,
        "conditions": concept.rule.size,
        "selected": concept.report.selected if concept.report.in_view is None else concept.report.in_view,
    }


@click.command()
@db_and_name
@details_option
@json_option
@whole_lists_option
def show(db: str, name: str | None, details: bool, as_json: bool) -> None:
    """Show a concept's rule, and what learning measured.

    \b
        pcquery show shop.duckdb calm
        pcquery show calm.json
    """
    concept = read_concept(db, name)
    for warning in concept.report.warnings:
        warn(warning)
    if as_json:
        show_json(concept_json(concept, name))
    else:
        show_concept(concept, f"Rows of {concept.origin.table or 'the data'} where", details)


@click.command()
@db_and_name
@click.option(
    "--dialect", default="duckdb", metavar="NAME", show_default=True, help="Such as postgres or bigquery."
)
@click.option("--table", metavar="NAME", help="Select from this table, not the one learned on.")
@click.option("--view", metavar="NAME", help="Print CREATE VIEW.")
@options_of(AskedRanking)
@json_option
def sql(
    db: str, name: str | None, dialect: str, table: str | None, view: str | None, as_json: bool, **flags: Any
) -> None:
    """Print a concept as SQL, ranked as its view is unless you say otherwise.

    \b
        pcquery sql shop.duckdb calm --dialect postgres --view calm
        pcquery sql calm.json --table songs
    """
    from pcquery.sql.write.statements import view_sql

    concept = request_of(AskedRanking, flags).applied(read_concept(db, name))
    table = table or default_table(concept, dialect)
    text = (
        concept.to_sql(table, dialect) if view is None else view_sql(query_of(concept), table, view, dialect)
    )
    if as_json:
        show_json({"dialect": dialect, "sql": text})
    else:
        click.echo(
            text, color=True
        )  # Without `color`, click strips what looks like a colour code from a value.


@click.command("create-view")
@click.argument("db")
@click.argument("name")
@click.argument("rule", metavar="CONCEPT.json|WHERE", required=False)
@click.option("--where", metavar="SQL", help="The WHERE clause, as an option.")
@click.option("--table", metavar="NAME", help="The table to select from, if not the one learned on.")
@options_of(ViewOptions)
@details_option
@json_option
def create_view(
    db: str,
    name: str,
    rule: str | None,
    where: str | None,
    table: str | None,
    details: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Create a view from a concept file, or from a WHERE clause.

    A WHERE clause may be in a .sql file, such as an edited copy of what `pcquery sql` prints.

    \b
        pcquery create-view shop.duckdb calm calm.json
        pcquery create-view shop.duckdb calm "style = 'jazz' AND tempo < 90" --table songs
    """
    text = where if rule is None else rule
    if text is None or None not in (rule, where):
        raise click.UsageError("Give either a concept file or a WHERE clause.")
    given = text if rule is None else _rule(rule)
    options = request_of(ViewOptions, flags, table=table)
    with Workspace.open(db) as workspace:
        concept = workspace.create_view(name, given, options)
    if as_json:
        show_json(concept_json(concept, name))
    else:
        show_concept(concept, f"Created the view {name}: rows of {concept.origin.table} where", details)


def _rule(given: str) -> Concept | str:
    if given.lower().endswith(".sql"):
        try:
            return Path(given).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError):
            raise InputError(
                f"Cannot read {given!r} as UTF-8 text; check the path and its encoding."
            ) from None
    return read_concept(given, None) if given.lower().endswith(".json") or os.path.exists(given) else given


@click.command("drop-view")
@click.argument("db")
@click.argument("name")
@json_option
def drop_view(db: str, name: str, as_json: bool) -> None:
    """Drop a view that pcquery made, with its concept.

    \b
        pcquery drop-view shop.duckdb calm
    """
    with Workspace.open(db) as workspace:
        workspace.drop_view(name)
    if as_json:
        show_json({"dropped": name})
    else:
        say(f"Dropped the view {name} from {without_passwords(db)}.")


@click.command("filter")
@click.argument("concept", nargs=-1, required=True, metavar="(CONCEPT.json | DB NAME)")
@click.argument("data", metavar="INPUT")
@click.option("-o", "--output", required=True, metavar="FILE", help="Its suffix gives the format.")
@click.option(
    "--related",
    metavar="FOLDER|DB",
    help="Has the linked tables.  [default: DB, or else the folder of INPUT]",
)
@click.option("--ranked", is_flag=True, help="Add the column pcquery_score. Rows stay in their order.")
@encoding_option
@json_option
def filter_rows(
    concept: tuple[str, ...],
    data: str,
    output: str,
    related: str | None,
    ranked: bool,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Copy the rows of a file that a concept selects.

    INPUT is CSV, TSV, Parquet (a file, folder or glob), JSON Lines, Arrow or xlsx, and is streamed.

    \b
        pcquery filter calm.json new_songs.csv -o calm.parquet
    """
    from pcquery.service import reviewing

    if len(concept) > 2:
        raise click.UsageError("Give one INPUT; quote a glob, so that the shell leaves it alone.")
    check_output(output, data, concept[0])
    found = read_concept(concept[0], concept[1] if len(concept) > 1 else None)
    place = related or (concept[0] if len(concept) > 1 else os.path.dirname(os.path.abspath(data)))
    rows = reviewing.filter_rows(found, data, output, related=place, ranked=ranked, encoding=encoding)
    if as_json:
        show_json({"rows": rows, "output": output})
    else:
        say(f"Wrote {counted(rows, 'row')} to {output}.")


COMMANDS = (list_concepts, show, sql, create_view, drop_view, filter_rows)
