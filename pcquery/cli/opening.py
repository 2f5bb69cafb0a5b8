"""The database and the concept that a command's arguments name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pcquery.cli.arguments import is_database, read_concept
from pcquery.errors import InputError

if TYPE_CHECKING:
    from pcquery.api import Database
    from pcquery.service.places import InFile


@contextmanager
def opened(
    db: str, name: str | None, *, writes: bool = False, table: str | None = None
) -> Iterator[tuple["Database", "str | InFile"]]:
    """``DB NAME``, ``DB concept.json``, ``FILE concept.json``, or a concept learned from a file.

    With a concept file the database is only read, and `table` may stand in for the one learned on.
    """
    from pcquery.api import connect
    from pcquery.files.opening import is_table_file
    from pcquery.service.places import InFile, is_concept_file

    if name is None:
        name, db = db, read_concept(db, None).origin.table
        if not is_table_file(db):
            raise InputError(
                "This needs the concept's table too; give its database or file before the concept file."
            )
    elif not is_concept_file(name):
        with connect(db, read_only=not writes) as database:
            yield database, name
        return
    if is_database(db) or not is_table_file(db):
        with connect(db, read_only=True) as database:
            yield database, InFile(name, table)
    else:
        import duckdb

        with duckdb.connect() as memory, connect(memory) as database:
            yield database, InFile(name, _file_in(db, table or read_concept(name, None).origin.table))


def _file_in(path: str, table: str) -> str:
    """A folder is the table itself, unless it has a file for each table."""
    from pcquery.files.paths import table_called, table_name, tables_in

    tables = tables_in(path) if os.path.isdir(path) else {}
    name = table_called(table_name(table), tables)
    return os.path.abspath(path if name is None else tables[name])
