"""Add the SQL functions to a connection in this process."""

import uuid
import weakref
from collections.abc import Callable
from contextlib import closing
from contextvars import copy_context
from typing import Any

import duckdb

from pcquery.data.backends.duckdb import DuckDB
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import warn
from pcquery.plugin import calls, macros

# DuckDB frees a function with the connection that registered it, while others can still call it.
_REGISTERED: list[Callable[..., Any]] = []


def install(connection: Any) -> None:
    """Add pcquery.learn and the other SQL functions, which docs/sql.md lists, to a DuckDB database.

    Args:
        connection: An open DuckDB connection. The functions last as long as it does, its cursors see them,
            and nothing is written to the database.

    Example:
        >>> with duckdb.connect("music.duckdb") as connection:
        ...     pcquery.install(connection)
        ...     connection.sql("SELECT rule FROM pcquery.show('slow')").fetchall()
        [('style is one of "jazz", "soul"',), ('tempo < 100',)]
    """
    if not isinstance(connection, duckdb.DuckDBPyConnection):
        raise InputError(
            f"A {type(connection).__name__} is not a DuckDB connection; pass duckdb.connect(path)."
        )
    backend, prefix = DuckDB(connection, owned=False), f"_pcquery_{uuid.uuid4().hex[:12]}"
    scalars, answer = macros.Functions(ask=f"{prefix}_ask", step=f"{prefix}_step"), _answering(connection)
    _REGISTERED.append(answer)
    with backend.reporting():
        text = duckdb.sqltype("VARCHAR")
        connection.create_function(scalars.step, answer, [text], text, side_effects=True)
        connection.create_function(scalars.ask, answer, [text], text)
    macros.add_temporary(backend, scalars)
    try:  # A cursor keeps this out of the caller's transaction, which may write to only one database.
        with closing(DuckDB(connection.cursor(), owned=True)) as other:
            macros.attach_catalogue(other)
            macros.fill_catalogue(other, scalars)
    except DatabaseError as error:
        warn(f"Only pcquery_learn and its like were added, and not pcquery.learn. {error}")


def _answering(connection: duckdb.DuckDBPyConnection) -> Callable[[str], str]:
    held = weakref.ref(connection)  # A strong reference would keep the file locked.
    # DuckDB may call on any thread, and notices go to whoever installed the functions.
    context = copy_context()

    def connect() -> DuckDB:
        try:
            if (alive := held()) is not None:
                return DuckDB(alive.cursor(), owned=True)
        except duckdb.ConnectionException:
            pass
        raise InputError("The connection that had pcquery installed is closed; install it on this one.")

    return lambda state: context.copy().run(calls.answer, state, connect)
