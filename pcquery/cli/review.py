"""The commands that inspect a concept, and hand it on."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from pcquery.cli import findings
from pcquery.cli.arguments import (
    check_output,
    db_and_name,
    encoding_option,
    json_option,
    opened,
    options_of,
    read_concept,
    request_of,
)
from pcquery.cli.json_output import show_json, whole_lists_option
from pcquery.cli.terminal import remark, say, show_drivers
from pcquery.curate.results import Check, Checks
from pcquery.service.requests import ExportRequest, ReportRequest
from pcquery.service.workspace import Unstored, Workspace, is_database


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
    from pcquery.service import reviewing

    with opened(db, name) as (workspace, place):
        if row is not None:
            (show_json if as_json else findings.show_row)(reviewing.explain_row(workspace, place, row))
            return
        concept = place.concept()
        found = reviewing.explain(workspace, Unstored(concept))
    if as_json:
        show_json(found)
    else:
        show_drivers(concept)
        findings.show_explanation(found, concept.rule)


@click.command()
@db_and_name
@click.option("--truth", required=True, metavar="SQL|FILE|TABLE", help="All the rows that belong.")
@encoding_option
@json_option
@whole_lists_option
def evaluate(db: str, name: str | None, truth: str, encoding: str | None, as_json: bool) -> None:
    """Measure precision and recall against the truth.

    \b
        pcquery evaluate shop.duckdb calm --truth "rating >= 4"
    """
    from pcquery.service import reviewing

    with opened(db, name) as (workspace, place):
        concept = place.concept()
        result = reviewing.evaluate(workspace, Unstored(concept), truth, encoding)
    if as_json:
        show_json(result)
    else:
        findings.show_evaluation(result, concept.rule)


@click.command()
@db_and_name
@json_option
def backtest(db: str, name: str | None, as_json: bool) -> None:
    """See how well earlier events foresaw later ones.

    It learns a concept that has --as-of from its earlier events alone, takes that view on the eve of the
    later ones, and counts those that it held. Nothing is changed.

    \b
        pcquery backtest crm.duckdb at_risk
    """
    from pcquery.service import reviewing

    with opened(db, name) as (workspace, place):
        result = reviewing.backtest(workspace, place)
    (show_json if as_json else findings.show_backtest)(result)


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
    an empty view, or a jump in size. It also lists new values that an open condition lets in. With no
    NAME, it checks every view.

    \b
        pcquery check shop.duckdb calm
        pcquery check shop.duckdb
        pcquery check shop.duckdb calm.json --view calm
    """
    from pcquery.service import reviewing

    result: Check | Checks
    if name is None and view is None and not _is_concept(db):
        with Workspace.open(db, read_only=True) as workspace:
            result = reviewing.check_all(workspace, tolerance)
        (show_json if as_json else findings.show_checks)(result)
    else:
        with opened(db, name, table=table) as (workspace, place):
            result = reviewing.check(workspace, place, view, tolerance)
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
    from pcquery.service import reviewing

    with opened(db, new) as (workspace, place):
        result = reviewing.diff(workspace, workspace.place(old), place, for_a_file=markdown)
    if as_json:
        show_json(result)
    elif markdown:
        click.echo(findings.change_as_markdown(result))
    else:
        findings.show_change(result)


@click.command()
@db_and_name
@click.option("-o", "--output", required=True, metavar="FILE.html", help="Where to write the page.")
@options_of(ReportRequest)
@json_option
def report(db: str, name: str | None, output: str, as_json: bool, **flags: Any) -> None:
    """Write one HTML page to send to a colleague.

    It holds sample rows of the table, without the excluded columns, and needs no network.

    \b
        pcquery report shop.duckdb calm -o calm.html
    """
    from pcquery.service import reviewing

    check_output(output, db, name)
    with opened(db, name) as (workspace, place):
        reviewing.report(workspace, place, output, request_of(ReportRequest, flags))
    _wrote(output, as_json)


@click.command()
@db_and_name
@options_of(ExportRequest)
@json_option
def export(db: str, name: str | None, as_json: bool, **flags: Any) -> None:
    """Export the view's rows, a playlist or a dbt model.

    \b
        pcquery export shop.duckdb calm -o calm.xlsx
        pcquery export shop.duckdb calm --format dbt -o models/calm.sql
        pcquery export shop.duckdb calm --format m3u -o calm.m3u8
    """
    from pcquery.service import reviewing

    request, output = request_of(ExportRequest, flags), flags["output"]
    check_output(output, db, name)
    if name is None and request.format in ("dbt", "nsp"):  # These formats need the rule, and not its table.
        with Workspace.in_memory() as workspace:
            text = reviewing.export(workspace, Unstored(read_concept(db, None), Path(db).stem), request)
    else:
        with opened(db, name) as (workspace, place):
            text = reviewing.export(workspace, place, request)
    if output:
        _wrote(output, as_json)
    elif as_json:
        show_json({"format": request.format, "text": text})
    else:
        click.echo(text, nl=False, color=True)


def _is_concept(path: str) -> bool:
    """Tell a concept file from a database by what it holds, since either may have any name."""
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
