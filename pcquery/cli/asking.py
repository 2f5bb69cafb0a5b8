"""``pcquery audit`` and ``pcquery refine``, and the prompt at which they ask a person about rows.

The prompt is on stderr, so that stdout holds only the result.
"""

import os
import select
import signal
import sys
from typing import Any, TypeVar

import click

from pcquery.cli import findings
from pcquery.cli.arguments import check_output, db_and_name, json_option, opened, options_of, request_of
from pcquery.cli.json_output import show_json
from pcquery.cli.terminal import remark, say
from pcquery.concept.precision import precision_text
from pcquery.curate.session import Session
from pcquery.notices import command
from pcquery.rules.text import counted
from pcquery.service.prompting import Prompt, at_the_prompt
from pcquery.service.requests import AuditRequest, RefineRequest
from pcquery.service.workspace import InView

Result = TypeVar("Result")


@click.command()
@db_and_name
@options_of(AuditRequest)
@json_option
def audit(db: str, name: str | None, as_json: bool, **flags: Any) -> None:
    """Measure precision, by judging random rows of a view.

    The result is stored, and show, report and check give it until the rule changes.

    \b
        pcquery audit shop.duckdb calm
        pcquery audit shop.duckdb calm -o check.xlsx
        pcquery audit shop.duckdb calm --answers check.xlsx
    """
    request = request_of(AuditRequest, flags)
    named = [db] if name is None else [db, name]
    check_output(flags["sheet"], *named)
    from pcquery.service import refining

    with opened(db, name, writes=not request.sheet) as (workspace, place):
        found = _at_the_prompt(refining.audit(workspace, place, request), "audit", *named)
    if as_json:
        show_json(found)
    elif "sheet" in found:
        say(f"Wrote {counted(found['rows'], 'row')} to {request.sheet}. Once its column 'answer' is filled:")
        say(f"  {command('audit', *named, '--answers', request.sheet)}")
    else:
        if not request.answers:
            say()
        say(f"Precision {precision_text(found)}", bold=True)
        if found["right"] < found["rows"]:
            say("\nTo learn from these answers, which then no longer count as an audit:")
            say(f"  {command('refine', *named, '--from-audit')}")


@click.command()
@db_and_name
@options_of(RefineRequest)
@json_option
def refine(db: str, name: str | None, as_json: bool, **flags: Any) -> None:
    """Correct a view, or a concept file. Corrections outlive relearning.

    KEY is a row's key or title. --remove, --add, --never and --not-like may be repeated.

    \b
        pcquery refine shop.duckdb calm --remove 17 --never genre=christmas
        pcquery refine shop.duckdb calm --not-like 23 --dry-run
        pcquery refine shop.duckdb calm --ask --precision 0.9
        pcquery refine shop.duckdb calm.json --refresh
    """
    request = request_of(RefineRequest, flags)
    named = [db] if name is None else [db, name]
    from pcquery.service import refining

    with opened(db, name, writes=not request.dry_run) as (workspace, place):
        result = _at_the_prompt(refining.refine(workspace, place, request), "refine", *named)
    if as_json:
        show_json(result)
        return
    findings.show_change(result)
    if not result["saved"]:
        say("\nThis was a dry run; nothing was changed." if request.dry_run else "\nNothing was changed.")
    elif not isinstance(place, InView):
        say(f"\nUpdated {named[-1]}.")
    elif request.undo:
        say(f"\nThe view {name} is back at its earlier version.")
    else:
        say(f"\nUpdated the view {name}. To go back: {command('refine', *named, '--undo')}")


def _at_the_prompt(session: Session[Result], *words: str) -> Result:
    """Ask on stderr. Answers that cannot be stored go to a sheet, which the command of these words reads."""

    def kept(sentence: str, path: str) -> None:
        remark(f"\n{sentence} To use them:\n  {command(*words, '--answers', path)}", "yellow")

    return at_the_prompt(session, Prompt(_show, _typed, kept), words[-1])


def _show(heading: str, cells: str) -> None:
    remark(heading, "cyan")
    click.echo(cells, err=True)


def _typed(question: str) -> str:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        click.echo(question, nl=False, err=True)
        _wait_for_a_line()
        line = sys.stdin.readline()
    except KeyboardInterrupt:
        line = ""
    finally:
        signal.signal(signal.SIGINT, before)
    if not (line and sys.stdin.isatty()):
        click.echo(err=True)
    if not line:
        raise EOFError
    return line


def _wait_for_a_line() -> None:
    """Wait in short spells, between which Python looks for a Ctrl-C.

    A signal that comes just before a read, or to another thread, does not interrupt that read. A terminal
    hands over a line at a time, so no typed line can be waiting in Python's own buffer.
    """
    while os.name == "posix" and sys.stdin.isatty() and not select.select([sys.stdin], [], [], 0.1)[0]:
        pass
