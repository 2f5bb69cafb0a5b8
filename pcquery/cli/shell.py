"""`pcquery shell`: a small SQL prompt on DuckDB, with pcquery's functions installed."""

import sys
from contextlib import closing, suppress
from importlib import import_module
from typing import TYPE_CHECKING

import click

from pcquery.cli.terminal import remark, say, table
from pcquery.errors import InputError, PCQueryError
from pcquery.rules.text import counted

if TYPE_CHECKING:
    from pcquery.data.backends.duckdb import DuckDB

_PROMPT_ROWS = 40
_HELP = """End each statement with a semicolon. Leave with .quit or Ctrl-D.
  SHOW TABLES;
  CALL pcquery.learn('songs', positives := 'liked', view := 'calm');
  FROM pcquery.explain('calm');   CALL pcquery.refine('calm', remove := [17]);   FROM pcquery.check('calm');
  SELECT pcquery.sql('calm', 'postgres');   FROM pcquery_concepts;   CALL pcquery.drop('calm');"""


@click.command()
@click.argument("db")
@click.option(
    "-f",
    "--file",
    "script",
    type=click.Path(allow_dash=True),
    help="Run this SQL script, and stop at its first error.",
)
def shell(db: str, script: str | None) -> None:
    """Open a SQL prompt on a DuckDB file or :memory:, with pcquery's functions installed.

    It shows the first 40 rows of a result. A script, from -f or standard input, prints them all.

    \b
        pcquery shell shop.duckdb
        pcquery shell :memory: -f sql/first_concept.sql
    """
    from pcquery.data.backends.duckdb import DuckDB
    from pcquery.data.backends.opening import open_backend
    from pcquery.plugin.install import install

    text = None if script is None and sys.stdin.isatty() else _read(script or "-")
    with closing(DuckDB.in_memory() if db == ":memory:" else open_backend(db, read_only=False)) as backend:
        if not isinstance(backend, DuckDB):
            raise InputError("The SQL functions live inside DuckDB; on this database, use `pcquery learn`.")
        install(backend.connection)
        if text is None:
            _prompt(backend)
        else:
            _run(backend, text, None)


def _read(script: str) -> str:
    try:
        with click.open_file(script, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise InputError(
            f"The script {script!r} cannot be read ({error.strerror}); check the path."
        ) from error
    except UnicodeError as error:
        raise InputError(f"The script {script!r} is not UTF-8 text; save it as that.") from error


def _prompt(backend: "DuckDB") -> None:
    from sqlite3 import complete_statement

    with suppress(ImportError):
        import_module("readline")  # Importing it gives input() editing and history.
    say(_HELP, dim=True)
    text = ""
    while True:
        try:
            line = input("     ... " if text else "pcquery> ")
            if not text and line.strip().rstrip(";").lower() in (".quit", ".exit", "quit", "exit", "\\q"):
                return
            if not text and line.strip().startswith("."):
                say(_HELP, dim=True)
            elif complete_statement(text := f"{text}{line}\n".lstrip()):
                statements, text = text, ""
                _run(backend, statements, _PROMPT_ROWS)
        except EOFError:
            return say()
        except KeyboardInterrupt:
            text = ""
            say()
        except PCQueryError as error:
            remark(str(error), "red")


def _run(backend: "DuckDB", text: str, most: int | None) -> None:
    for names, rows in backend.script(text, most and most + 1):
        if len(names) == len(rows) == 1 and "\n" in rows[0][0]:
            say(rows[0][0])
        elif len(rows) == 1 and len(names) > 6:
            table(zip(names, rows[0], strict=True))
        elif rows:
            table(rows[:most], names)
        if len(rows) > (most or len(rows)):
            say(f"The first {most} rows are shown; add LIMIT and OFFSET for others.", dim=True)
        elif len(rows) != 1:
            say(counted(len(rows), "row"), dim=True)
        say()
