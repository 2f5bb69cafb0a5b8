"""Arguments and options that several commands share."""

import csv
import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from pcquery.atomic import check_writable
from pcquery.errors import InputError

if TYPE_CHECKING:
    from pcquery.concept.concept import Concept

_DATABASE_SUFFIXES = (".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3")

Command = Callable[..., Any]


def split_names(context: click.Context, option: click.Parameter, given: Sequence[str]) -> list[str]:
    """An option may be repeated, or list names with commas. Double quotes keep a comma in a name."""
    try:
        return [name for text in given for name in next(csv.reader([text], skipinitialspace=True)) if name]
    except csv.Error:
        raise click.BadParameter("give names on one line, with commas between them.") from None


def split_pairs(
    context: click.Context, option: click.Parameter, given: Sequence[str]
) -> list[tuple[str, str]]:
    for text in given:
        if "=" not in text:
            raise click.BadParameter(f"write it as {option.metavar}, not {text!r}.")
    return [(name.strip(), value) for name, _, value in (text.partition("=") for text in given)]


def columns_option(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar="COL,...", callback=split_names, help=help)


def pairs_option(*names: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, callback=split_pairs, help=help)


def db_and_name(function: Command) -> Command:
    """``DB NAME``, where a concept file may stand in for both."""
    return click.argument("db")(click.argument("name", required=False)(function))


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
replace_option = click.option("--replace", is_flag=True, help="Replace a view that pcquery made earlier.")
details_option = click.option(
    "--details", is_flag=True, help="Also show the scorecard, entropy and other lengths."
)
reader_rights_option = click.option(
    "--reader-rights", is_flag=True, help="On a server, the view runs with its reader's rights, not yours."
)
encoding_option = click.option("--encoding", metavar="NAME", help="Of text files, where the guess is wrong.")


def ranking_options(function: Command) -> Command:
    """``--ranked``, ``--top`` and ``--new-only``, which reach the command as one `ranking`."""

    @click.option("--ranked/--unranked", default=None, help="Add pcquery_score, and put the best rows first.")
    @click.option("--top", type=int, metavar="N", help="The best N rows, past the rule if need be.")
    @click.option("--new-only/--with-examples", default=None, help="Leave out the examples.")
    @wraps(function)
    def command(ranked: bool | None, top: int | None, new_only: bool | None, **others: Any) -> Any:
        from pcquery.concept.ranking import AskedRanking

        if top is not None and ranked is False:
            raise click.UsageError("--top ranks the rows; drop --unranked.")
        return function(ranking=AskedRanking(ranked=ranked, top=top, new_only=new_only), **others)

    return command


def is_database(target: str) -> bool:
    return "://" in target or target.lower().endswith(_DATABASE_SUFFIXES)


def read_concept(db: str, name: str | None) -> "Concept":
    """A concept from ``DB NAME``, or from a concept file."""
    if name is None:
        if is_database(db):
            raise click.UsageError("Name a concept after the database; `pcquery list DB` shows them.")
        from pcquery.concept.concept import load

        return load(db)
    from pcquery.api import connect

    with connect(db, read_only=True) as database:
        return database.concept(name)


def check_output(path: str | None, *inputs: str | None) -> None:
    """Refuse a path that cannot be written, or that would destroy what is being read."""
    if path is None:
        return
    target = check_writable(path)
    read = (given for given in inputs if given and os.path.exists(given))
    if target.exists() and (is_database(path) or any(target.samefile(given) for given in read)):
        raise InputError(f"Writing {path!r} would overwrite your data; choose another name.")
