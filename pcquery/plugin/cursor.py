"""A cursor that sees what a DuckDB caller sees, for a function that runs inside the caller's statement.

Such a function cannot use the calling connection, and a cursor misses its temporary tables and its
uncommitted rows. So the caller's own statement reads the examples and hashes the table, with SQL
from `probe_sql`, and the cursor goes on only if it finds the same hash.
"""

import os
from collections.abc import Mapping
from typing import Any

from pcquery.data.backends.base import Backend
from pcquery.data.backends.duckdb import DuckDB
from pcquery.errors import DatabaseError, InputError
from pcquery.sql.names import split_name

INSIDE = "pcquery_inside"  # This variable marks the second connection, on which the macros refuse to run.
SETTINGS = (
    "{'database': current_database(), 'schema': current_schema(), "
    "'search_path': current_setting('search_path'), 'zone': current_setting('TimeZone')}"
)


def follow_caller(backend: Backend, settings: Mapping[str, str]) -> None:
    """Give a second connection the caller's schema and time zone."""
    backend.rows(f"SET VARIABLE {INSIDE} = true")
    backend.rows(f"USE {backend.quoted((settings['database'], settings['schema']))}")
    if settings["search_path"]:
        backend.rows(f"SET search_path = {backend.literal(settings['search_path'])}")
    backend.rows(f"SET SESSION TimeZone = {backend.literal(settings['zone'])}")


def probe_sql(backend: Backend, table: Any, examples: Mapping[str, Any]) -> str:
    """Return a query for one cell, `seen`, with the table's hash and each table of examples as JSON."""
    from pcquery.limits import MAX_EXAMPLES

    cells = [f"'table': ({_hash_sql(backend, table) if _is_name(backend, table) else 'NULL'})"]
    for what, name in examples.items():
        if _is_name(backend, name):
            rows = f"(FROM {_spelled(backend, name)} LIMIT {MAX_EXAMPLES + 1}) AS pcquery_row"
            listed = "{'rows': to_json(list(pcquery_row))::VARCHAR, 'type': typeof(list(pcquery_row))}"
            cells.append(f"'{what}': (SELECT {listed} FROM {rows})")
    return f"SELECT to_json({{{', '.join(cells)}}}) AS seen"


def check_same_rows(backend: Backend, table: str, seen: str | None) -> None:
    if seen is None:
        return
    try:
        backend.locate(table)
    except InputError:
        raise DatabaseError(
            f"{table!r} is temporary or not committed, and pcquery's SQL functions cannot see it; "
            "copy it into a table, and COMMIT."
        ) from None
    if backend.rows(_hash_sql(backend, table)) != [(seen,)]:
        raise DatabaseError(
            f"You see other rows in {table!r} than pcquery's SQL functions can, as it has uncommitted "
            "changes or a temporary table has its name; COMMIT or drop that, and try again."
        )


def passed_rows(backend: DuckDB, seen: Mapping[str, str]) -> Any:
    """Convert the rows that `probe_sql` passed by value to Arrow, in their own types."""
    with backend.reporting():
        kind = backend.connection.sqltype(seen["type"])
        rows = f"CAST({backend.literal(seen['rows'] or '[]')}::JSON AS {kind})"
        return backend.connection.sql(f"SELECT unnest({rows}, max_depth := 2)").to_arrow_table()


def _is_name(backend: Backend, given: Any) -> bool:
    """Say whether this names a table, which may be one that only the caller sees, rather than a file."""
    from pcquery.data.examples.lists import PLAYLIST_SUFFIXES
    from pcquery.data.queries import is_query
    from pcquery.files.opening import is_table_file

    if not isinstance(given, str) or is_query(given):
        return False
    try:
        return bool(backend.locate(given))
    except InputError:
        is_path = os.sep in given or given.lower().endswith((".txt", *PLAYLIST_SUFFIXES))
        return not (is_path or os.path.exists(given) or is_table_file(given))


def _spelled(backend: Backend, name: str) -> str:
    return backend.quoted((name,) if backend.find((name,)) else split_name(name))


def _hash_sql(backend: Backend, table: str) -> str:
    return f"SELECT concat(count(*), ' ', sum(hash(*COLUMNS(*)))) FROM {_spelled(backend, table)}"
