"""Adding the SQL functions to a connection.

DuckDB's Python API has scalar functions only. So each function here is a temporary macro, which
hands its arguments as JSON to one scalar function and unpacks the rows that come back.
"""

import json
import re
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Any

import duckdb

from pcquery.data.backends.duckdb import DuckDB
from pcquery.errors import InputError, PCQueryError
from pcquery.notices import listening, warn
from pcquery.plugin import cursor
from pcquery.plugin.functions import FUNCTIONS, SqlFunction
from pcquery.service.requests import PassedTable
from pcquery.service.workspace import Workspace

_EXAMPLES = ("positives", "negatives")
# DuckDB frees a function with the connection that registered it, while others can still call it.
_REGISTERED: list[Callable[..., Any]] = []


def install(connection: Any) -> None:
    """Add pcquery_learn and the other SQL functions, which docs/sql.md lists, to a DuckDB connection.

    Args:
        connection: An open DuckDB connection. The functions last as long as it does, and nothing is
            written to the database.

    Example:
        >>> with duckdb.connect("music.duckdb") as connection:
        ...     pcquery.install(connection)
        ...     connection.sql("SELECT rule FROM pcquery_show('slow')").fetchall()
        [('style is one of "jazz", "soul"',), ('tempo < 100',)]
    """
    if not isinstance(connection, duckdb.DuckDBPyConnection):
        raise InputError(
            f"A {type(connection).__name__} is not a DuckDB connection; pass duckdb.connect(path)."
        )
    backend, prefix = DuckDB(connection, owned=False), f"_pcquery_{uuid.uuid4().hex[:12]}"
    caller = _Caller(weakref.ref(connection), copy_context())
    run, probe = caller.run, caller.probe
    _REGISTERED.extend((run, probe))
    with backend.reporting():
        text, answer = duckdb.sqltype("VARCHAR"), duckdb.sqltype("STRUCT(error VARCHAR, rows VARCHAR)")
        connection.create_function(f"{prefix}_run", run, [text], answer, side_effects=True)
        connection.create_function(f"{prefix}_probe", probe, [text], text)
    for name, function in FUNCTIONS.items():
        backend.rows(_macro(name, function, prefix))


def _macro(name: str, function: SqlFunction, prefix: str) -> str:
    def request(parameters: tuple[str, ...], seen: str = "NULL") -> str:
        arguments = ", ".join(f"'{key}': \"{key}\"" for key in parameters)
        parts = f"'function': '{name}', 'settings': {cursor.SETTINGS}, 'arguments': {{{arguments}}}"
        return f"to_json({{{parts}, 'seen': {seen}}})::VARCHAR"

    everything = (function.required, *function.optional)
    signature = ", ".join([f'"{function.required}"', *(f'"{key}" := NULL' for key in function.optional)])
    rows = "CASE WHEN answer.error IS NULL THEN answer.rows ELSE error(answer.error) END"
    rows += f"::JSON::STRUCT({function.returns})[]"
    head = f"CREATE OR REPLACE TEMP MACRO {name}({signature}) AS"
    if function.scalar:
        return (
            f"{head} list_transform([{prefix}_run({request(everything)})], lambda answer: ({rows})[1].sql)[1]"
        )
    answer = f"{prefix}_run({request(everything, 'seen' if function.reads else 'NULL')}) AS answer"
    if function.reads:
        probed = tuple(key for key in everything if key in (function.required, *_EXAMPLES))
        answer += f" FROM query({prefix}_probe({request(probed)}))"
    return f"{head} TABLE SELECT unnest({rows}, max_depth := 2) FROM (SELECT {answer})"


@dataclass(frozen=True)
class _Caller:
    connection: "weakref.ref[duckdb.DuckDBPyConnection]"  # A strong reference would keep the file locked.
    context: Context  # DuckDB may call on any thread, and notices go to whoever installed the functions.

    def probe(self, text: str) -> str:
        """This runs whenever a statement is bound, so it changes nothing, and leaves refusals to `run`."""
        try:
            with self._opened(text) as (workspace, function, request):
                arguments = request["arguments"]
                table = function.reads and function.reads(workspace, arguments[function.required])
                return cursor.probe_sql(
                    workspace.tables.backend, table, {what: arguments.get(what) for what in _EXAMPLES}
                )
        except PCQueryError:
            return "SELECT NULL AS seen"

    def run(self, text: str) -> dict[str, str | None]:
        return self.context.copy().run(self._run, text)

    def _run(self, text: str) -> dict[str, str | None]:
        try:
            with listening("sql") as notices, self._opened(text) as (workspace, function, request):
                arguments, seen = request["arguments"], request["seen"] or {}
                backend = workspace.tables.backend
                assert isinstance(backend, DuckDB)
                if function.reads:
                    table = function.reads(workspace, arguments[function.required])
                    cursor.check_same_rows(backend, table, seen.get("table"))
                for what in {*_EXAMPLES} & arguments.keys():
                    given = arguments[what]
                    arguments[what] = (
                        PassedTable(given, cursor.passed_rows(backend, seen[what]))
                        if what in seen
                        else _keys(given)
                    )
                rows = function.call(workspace, **arguments)
        except PCQueryError as error:
            return {"error": str(error), "rows": None}
        finally:
            for warning in notices.warnings:
                warn(warning)
        columns = [column.split()[0] for column in re.sub(r"\(.*\)", "", function.returns).split(", ")]
        return {
            "error": None,
            "rows": json.dumps([{name: row.get(name) for name in columns} for row in rows]),
        }

    @contextmanager
    def _opened(self, text: str) -> Iterator[tuple[Workspace, SqlFunction, dict[str, Any]]]:
        request, connection = json.loads(text), self.connection()
        function = FUNCTIONS[request["function"]]
        if connection is None:
            raise InputError("The connection that had pcquery installed is closed; install it on this one.")
        for name in (function.required, "view"):
            given = request["arguments"].get(name)
            if not (isinstance(given, str) or (given is None and name == "view")):
                raise InputError(
                    f"The {name} of {request['function']} is {given!r}; give a name in single quotes."
                )
        with Workspace(cursor.caller_cursor(connection, request["settings"])) as workspace:
            yield workspace, function, request


def _keys(given: Any) -> Any:
    """Convert a list of keys from JSON, in which a composite key is a list or a struct."""
    if not isinstance(given, list):
        return given
    return [
        tuple(key.values()) if isinstance(key, dict) else tuple(key) if isinstance(key, list) else key
        for key in given
    ]
