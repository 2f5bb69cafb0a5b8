"""The arguments that commands share, and the flags that the library's declared options become."""

import csv
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pcquery.atomic import check_writable
from pcquery.declarations import Declaration, build, declarations
from pcquery.errors import InputError, UsageError
from pcquery.rules.typed_names import find_table

if TYPE_CHECKING:
    from pcquery.concept.concept import Concept
    from pcquery.service.workspace import Place, Workspace

from pcquery.service.workspace import is_database

Command = Callable[..., Any]
Record = TypeVar("Record")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
details_option = click.option(
    "--details", is_flag=True, help="Also show the scorecard, entropy and other lengths."
)
encoding_option = click.option("--encoding", metavar="NAME", help="Of text files, where the guess is wrong.")


def db_and_name(function: Command) -> Command:
    """Add ``DB NAME``, where a concept file may stand in for both."""
    return click.argument("db")(click.argument("name", required=False)(function))


def options_of(record: type) -> Callable[[Command], Command]:
    """Add a flag for each option of a record. The command passes their values on to `request_of`."""

    def decorate(function: Command) -> Command:
        for name, declared in reversed(declarations(record).items()):
            function = (options_of(declared.record) if declared.record else _flag(name, declared))(function)
        return function

    return decorate


def request_of(record: type[Record], flags: Mapping[str, Any], **others: Any) -> Record:
    """Build a record from the values of its flags. One that was not given has its default."""
    arguments = {name: None if value in ([], ()) else value for name, value in flags.items()}
    if arguments.get("top") is not None and arguments.get("ranked") is False:
        raise click.UsageError("--top ranks the rows; drop --unranked.")
    if arguments.get("most_per") and arguments.get("ranked") is False:
        raise click.UsageError("--most-per ranks the rows; drop --unranked.")
    for name, declared in declarations(record).items():
        if declared.record:
            arguments[name] = {inner: arguments.pop(inner) for inner in declarations(declared.record)}
    try:
        return build(record, arguments, **others)
    except UsageError as error:
        raise click.UsageError(str(error)) from None


def _flag(name: str, declared: Declaration) -> Callable[[Command], Command]:
    by_form: dict[str, dict[str, Any]] = {
        "flag": {"is_flag": True, "default": None},
        "text": {"type": click.Choice(declared.choices) if declared.choices else str},
        "whole": {"type": int, "metavar": "N"},
        "number": {"type": float},
        "day": {"metavar": "DATE"},
        "columns": {"multiple": True, "metavar": "COL,...", "callback": _split_names},
        "several": {"multiple": True},
        "pairs": {"multiple": True, "callback": _split_pairs},
        "lists": {"multiple": True, "callback": _gather_pairs},
    }
    settings: dict[str, Any] = by_form[declared.form] | (
        {"metavar": declared.metavar} if declared.metavar else {}
    )
    return click.option(
        *declared.flags or ["--" + name.replace("_", "-")], name, help=declared.help, **settings
    )


def _split_names(context: click.Context, flag: click.Parameter, given: Sequence[str]) -> list[str]:
    """Split the names of a repeated flag at their commas. Double quotes keep a comma in a name."""
    try:
        return [name for text in given for name in next(csv.reader([text], skipinitialspace=True)) if name]
    except csv.Error:
        raise click.BadParameter("give names on one line, with commas between them.") from None


def _split_pairs(
    context: click.Context, flag: click.Parameter, given: Sequence[str]
) -> list[tuple[str, str]]:
    for text in given:
        if "=" not in text:
            raise click.BadParameter(f"write it as {flag.metavar}, not {text!r}.")
    return [(name.strip(), value) for name, _, value in (text.partition("=") for text in given)]


def _gather_pairs(
    context: click.Context, flag: click.Parameter, given: Sequence[str]
) -> dict[str, list[str]]:
    gathered: dict[str, list[str]] = {}
    for name, value in _split_pairs(context, flag, given):
        gathered.setdefault(name, []).append(value)
    return gathered


def read_concept(db: str, name: str | None) -> "Concept":
    """Read the concept of ``DB NAME``, or of a concept file."""
    if name is None:
        if is_database(db):
            raise click.UsageError("Name a concept after the database; `pcquery list DB` shows them.")
        from pcquery.concept.concept import load

        return load(db)
    from pcquery.service.workspace import Workspace

    with Workspace.open(db, read_only=True) as workspace:
        return workspace.concept(name)


def check_output(path: str | None, *inputs: str | None) -> None:
    """Refuse a path that cannot be written, or that would destroy what is being read."""
    if path is None:
        return
    target = check_writable(path)
    read = (given for given in inputs if given and os.path.exists(given))
    if target.exists() and (is_database(path) or any(target.samefile(given) for given in read)):
        raise InputError(f"Writing {path!r} would overwrite your data; choose another name.")


@contextmanager
def opened(
    db: str, name: str | None, *, writes: bool = False, table: str | None = None
) -> Iterator[tuple["Workspace", "Place"]]:
    """Open ``DB NAME``, ``DB concept.json``, ``FILE concept.json``, or a concept learned from a file.

    With a concept file the database is only read, and `table` may stand in for the one learned on.
    """
    from pcquery.files.opening import is_table_file
    from pcquery.service.workspace import InFile, Workspace, is_concept_file

    if name is None:
        name, db = db, read_concept(db, None).origin.table
        if not is_table_file(db):
            raise InputError(
                "This needs the concept's table too; give its database or file before the concept file."
            )
    elif not is_concept_file(name):
        with Workspace.open(db, read_only=not writes) as workspace:
            yield workspace, workspace.place(name)
        return
    if is_database(db) or not is_table_file(db):
        with Workspace.open(db, read_only=True) as workspace:
            yield workspace, InFile(name, table)
    else:
        with Workspace.in_memory() as workspace:
            yield workspace, InFile(name, _file_in(db, table or read_concept(name, None).origin.table))


def _file_in(path: str, table: str) -> str:
    """Return the table's file. A folder is the table itself, unless it has a file for each table."""
    from pcquery.files.paths import table_name, tables_in

    tables = tables_in(path) if os.path.isdir(path) else {}
    name = find_table(table_name(table), tables)
    return os.path.abspath(path if name is None else tables[name])
