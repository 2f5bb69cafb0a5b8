"""``pcquery embed``."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from pcquery.cli.arguments import json_option, options_of, request_of
from pcquery.cli.json_output import show_json
from pcquery.cli.terminal import say
from pcquery.notices import advancing, command
from pcquery.rules.text import counted
from pcquery.service.requests import EmbedRequest
from pcquery.service.workspace import Workspace


@click.command(short_help="Make vectors of a column of text, for learn --meaning.")
@click.argument("db")
@click.argument("table")
@click.argument("column", metavar="COL")
@options_of(EmbedRequest)
@json_option
def embed(db: str, table: str, column: str, as_json: bool, **flags: Any) -> None:
    """Make vectors of a column of text, for learn --meaning.

    They go into a table of their own. Run again, it does only the new and changed rows, and goes on where
    it was stopped. No text leaves the machine.

    \b
        pcquery embed help.duckdb tickets body
    """
    from pcquery.service import embedding

    request = request_of(EmbedRequest, flags)
    with Workspace.open(db) as workspace, _progress_bar():
        found = embedding.embed(workspace, table, column, request)
    if as_json:
        show_json(found)
    else:
        done = (
            f"Embedded {counted(found['embedded'], 'row')}"
            if found["embedded"]
            else "No row is new or changed"
        )
        say(f"{done}; the vectors of {found['model']} are in {found['table']}. To learn from them:")
        say(f"  {command('learn', db, table, '--positives', 'FILE', '--meaning', column)}")


@contextmanager
def _progress_bar() -> Iterator[None]:
    """Show a bar on a terminal. Anywhere else, progress is a line now and then."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True)
    task = bar.add_task("", total=None)
    with (
        bar,
        advancing(
            lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
        ),
    ):
        yield
