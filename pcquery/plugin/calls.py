"""Answer the request that a macro makes, on a second connection to the caller's database."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pcquery.data.backends.duckdb import DuckDB
from pcquery.errors import InputError, PCQueryError
from pcquery.notices import listening, warn
from pcquery.plugin import cursor
from pcquery.plugin.functions import EXAMPLES, FUNCTIONS, SqlFunction
from pcquery.service.requests import PassedTable
from pcquery.service.workspace import Workspace


def answer(state: str, connect: Callable[[], DuckDB]) -> str:
    """Turn a request into its answer or its refusal, marked as `macros.py` says."""
    if not state.startswith("?"):
        return state
    request = json.loads(state[1:])
    try:
        return "=" + (_probe if request.get("probe") else _run)(request, connect)
    except PCQueryError as error:
        return f"!{error}"


def _probe(request: dict[str, Any], connect: Callable[[], DuckDB]) -> str:
    """This runs whenever a statement is bound, so it changes nothing, and leaves refusals to `_run`."""
    try:
        with _opened(request, connect) as (workspace, function):
            arguments = request["arguments"]
            table = function.reads and function.reads(workspace, arguments[function.required])
            return cursor.probe_sql(
                workspace.tables.backend, table, {what: arguments.get(what) for what in EXAMPLES}
            )
    except PCQueryError:
        return "SELECT NULL AS seen"


def _run(request: dict[str, Any], connect: Callable[[], DuckDB]) -> str:
    try:
        with listening("sql") as notices, _opened(request, connect) as (workspace, function):
            arguments, seen = request["arguments"], request["seen"] or {}
            backend = workspace.tables.backend
            assert isinstance(backend, DuckDB)
            if function.reads:
                table = function.reads(workspace, arguments[function.required])
                cursor.check_same_rows(backend, table, seen.get("table"))
            for what in {*EXAMPLES, "add", "remove", "not_like"} & arguments.keys():
                given = arguments[what]
                arguments[what] = (
                    PassedTable(given, cursor.passed_rows(backend, seen[what]))
                    if what in seen
                    else _keys(given)
                )
            rows = function.call(workspace, **arguments)
    finally:
        for warning in notices.warnings:
            warn(warning)
    columns = [column.split()[0] for column in re.sub(r"\(.*?\)", "", function.returns).split(", ")]
    return json.dumps(
        [{name: ({"warnings": notices.warnings} | row).get(name) for name in columns} for row in rows]
    )


@contextmanager
def _opened(
    request: dict[str, Any], connect: Callable[[], DuckDB]
) -> Iterator[tuple[Workspace, SqlFunction]]:
    function = FUNCTIONS[request["function"]]
    with Workspace(backend := connect()) as workspace:
        for name in (function.required, "view"):
            given = request["arguments"].get(name)
            if not (isinstance(given, str) or (given is None and name == "view")):
                raise InputError(
                    f"The {name} of {request['function']} is {given!r}; give a name in single quotes."
                )
        cursor.follow_caller(backend, request["settings"])
        yield workspace, function


def _keys(given: Any) -> Any:
    """Convert a list of keys from JSON, in which a composite key is a list or a struct."""
    if not isinstance(given, list):
        return given
    return [
        tuple(key.values()) if isinstance(key, dict) else tuple(key) if isinstance(key, list) else key
        for key in given
    ]
