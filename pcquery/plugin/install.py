"""pcquery's SQL functions inside DuckDB.

DuckDB's Python API has scalar functions only. So each function here is a temporary macro, which
hands its arguments as JSON to one scalar function and unpacks the rows that come back. To add one,
write a function of a `Database` and the arguments, and list it in `_FUNCTIONS`.
"""

import json
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import duckdb

from pcquery.backends.duckdb import DuckDB
from pcquery.concept.options import Options
from pcquery.database import Database
from pcquery.errors import InputError, PCQueryError
from pcquery.logic.wording import cell_text, column_name, describe_clause
from pcquery.plugin import session
from pcquery.sqlgen.statements import where_sql

Records = list[dict[str, Any]]

# DuckDB frees a function with the connection that registered it, while others can still call it.
_REGISTERED: list[Callable[..., Any]] = []


def install(connection: Any) -> None:
    """Add pcquery_learn, pcquery_show, pcquery_sql, pcquery_explain and pcquery_drop to a DuckDB connection.

    Nothing is written to the database.
    """
    if not isinstance(connection, duckdb.DuckDBPyConnection):
        raise InputError(
            f"A {type(connection).__name__} is not a DuckDB connection; pass duckdb.connect(path)."
        )
    backend, prefix = DuckDB(connection, owned=False), f"_pcquery_{uuid.uuid4().hex[:12]}"
    caller = _Caller(weakref.ref(connection))  # a strong reference would keep the file locked
    run, probe = caller.run, caller.probe
    _REGISTERED.extend((run, probe))
    with backend.reporting():
        text, answer = duckdb.sqltype("VARCHAR"), duckdb.sqltype("STRUCT(error VARCHAR, rows VARCHAR)")
        connection.create_function(f"{prefix}_run", run, [text], answer, side_effects=True)
        connection.create_function(f"{prefix}_probe", probe, [text], text)
    for name, function in _FUNCTIONS.items():
        backend.rows(_macro(name, function, prefix))


def _learn(db: Database, source: str, view: str | None, replace: Any, force: Any, **given: Any) -> Records:
    if view is not None:
        db._check_view_name(view, bool(replace))
    concept = db.learn(source, **given)
    report = concept.report
    if view is not None:
        if not (report.beyond_chance or force):
            raise InputError(
                "No view was made, as this rule is no better than chance; "
                "give more examples, or add force := true."
            )
        concept = db.create_view(view, concept, bool(replace))
    figures = {name: getattr(report, name) for name in ("selected", "examples", "covered", "recall", "lift")}
    figures |= {
        "beyond_chance": report.beyond_chance,
        "warnings": report.warnings,
        "entropy": concept.entropy,
    }
    return [{"view": view, "rule": str(concept), "sql": concept.to_sql(), **figures}]


def _show(db: Database, name: str) -> Records:
    rule, dialect = db.concept(name).rule, db._backend.dialect
    return [
        {"clause": number, "rule": describe_clause(clause), "sql": where_sql(rule.having((clause,)), dialect)}
        for number, clause in enumerate(rule.clauses, 1)
    ]


def _sql(db: Database, name: str, dialect: str | None) -> Records:
    return [{"sql": db.concept(name).to_sql(dialect=dialect or "duckdb")}]


def _explain(db: Database, name: str, row: Any) -> Records:
    if row is None:
        return [dict(step) for step in db.explain(name)["waterfall"]]
    return [
        {
            **verdict,
            "cells": ", ".join(
                f"{column_name(key)}: {cell_text(cell)}" for key, cell in verdict["cells"].items()
            ),
        }
        for verdict in db.explain(name, row=row)["clauses"]
    ]


def _drop(db: Database, name: str) -> Records:
    db.drop_view(name)
    return [{"dropped": name}]


@dataclass(frozen=True)
class _Function:
    call: Callable[..., Records]
    required: str
    optional: tuple[str, ...]
    returns: str  # its columns
    reads: Callable[[Database, str], str] | None = None  # the table that it reads, from the first argument
    scalar: bool = False


_EXAMPLES = ("positives", "negatives")
_OPTIONS = tuple(option.name for option in fields(Options))
_FUNCTIONS = {
    "pcquery_learn": _Function(
        _learn,
        "source",
        (
            "positives",
            "key",
            "view",
            "positives_where",
            "negatives",
            "replace",
            "force",
            "encoding",
            *_OPTIONS,
        ),
        "view VARCHAR, rule VARCHAR, selected BIGINT, examples BIGINT, covered BIGINT, recall DOUBLE, "
        "lift DOUBLE, entropy DOUBLE, beyond_chance BOOLEAN, warnings VARCHAR[], sql VARCHAR",
        reads=lambda db, source: source,
    ),
    "pcquery_show": _Function(_show, "name", (), "clause INTEGER, rule VARCHAR, sql VARCHAR"),
    "pcquery_sql": _Function(_sql, "name", ("dialect",), "sql VARCHAR", scalar=True),
    "pcquery_explain": _Function(
        _explain,
        "name",
        ("row",),
        "clause INTEGER, rule VARCHAR, rows_left BIGINT, examples_left BIGINT, removes_alone BIGINT, "
        "passes BOOLEAN, cells VARCHAR",
        reads=lambda db, name: db.concept(name).origin.table,
    ),
    "pcquery_drop": _Function(_drop, "name", (), "dropped VARCHAR"),
}


def _macro(name: str, function: _Function, prefix: str) -> str:
    def request(parameters: tuple[str, ...], seen: str = "NULL") -> str:
        arguments = ", ".join(f"'{each}': \"{each}\"" for each in parameters)
        parts = f"'function': '{name}', 'settings': {session.SETTINGS}, 'arguments': {{{arguments}}}"
        return f"to_json({{{parts}, 'seen': {seen}}})::VARCHAR"

    everything = (function.required, *function.optional)
    signature = ", ".join([f'"{function.required}"', *(f'"{each}" := NULL' for each in function.optional)])
    rows = "CASE WHEN answer.error IS NULL THEN answer.rows ELSE error(answer.error) END"
    rows += f"::JSON::STRUCT({function.returns})[]"
    head = f"CREATE OR REPLACE TEMP MACRO {name}({signature}) AS"
    if function.scalar:
        return (
            f"{head} list_transform([{prefix}_run({request(everything)})], lambda answer: ({rows})[1].sql)[1]"
        )
    answer = f"{prefix}_run({request(everything, 'seen' if function.reads else 'NULL')}) AS answer"
    if function.reads:
        probed = tuple(each for each in everything if each in (function.required, *_EXAMPLES))
        answer += f" FROM query({prefix}_probe({request(probed)}))"
    return f"{head} TABLE SELECT unnest({rows}, max_depth := 2) FROM (SELECT {answer})"


@dataclass(frozen=True)
class _Caller:
    connection: "weakref.ref[duckdb.DuckDBPyConnection]"

    def probe(self, text: str) -> str:
        """This runs whenever a statement is bound, so it changes nothing, and leaves refusals to `run`."""
        try:
            with self._opened(text) as (db, backend, function, request):
                arguments = request["arguments"]
                table = function.reads and function.reads(db, arguments[function.required])
                return session.probe_sql(backend, table, {what: arguments.get(what) for what in _EXAMPLES})
        except PCQueryError:
            return "SELECT NULL AS seen"

    def run(self, text: str) -> dict[str, str | None]:
        try:
            with self._opened(text) as (db, backend, function, request):
                arguments, seen = request["arguments"], request["seen"] or {}
                if function.reads:
                    table = function.reads(db, arguments[function.required])
                    session.check_same_rows(backend, table, seen.get("table"))
                for what in {*_EXAMPLES} & arguments.keys():
                    arguments[what] = (
                        session.passed_rows(backend, seen[what]) if what in seen else _keys(arguments[what])
                    )
                rows = function.call(db, **arguments)
        except PCQueryError as error:
            return {"error": str(error), "rows": None}
        columns = [column.split()[0] for column in function.returns.split(", ")]
        return {
            "error": None,
            "rows": json.dumps([{name: row.get(name) for name in columns} for row in rows]),
        }

    @contextmanager
    def _opened(self, text: str) -> Iterator[tuple[Database, DuckDB, _Function, dict[str, Any]]]:
        request, connection = json.loads(text), self.connection()
        function = _FUNCTIONS[request["function"]]
        if connection is None:
            raise InputError("The connection that had pcquery installed is closed; install it on this one.")
        for name in (function.required, "view"):
            given = request["arguments"].get(name)
            if not (isinstance(given, str) or (given is None and name == "view")):
                raise InputError(
                    f"The {name} of {request['function']} is {given!r}; give a name in single quotes."
                )
        backend = session.caller_cursor(connection, request["settings"])
        with Database(backend) as db:
            yield db, backend, function, request


def _keys(given: Any) -> Any:
    """A list of keys from JSON, in which a composite key is a list or a struct."""
    if not isinstance(given, list):
        return given
    return [
        tuple(key.values()) if isinstance(key, dict) else tuple(key) if isinstance(key, list) else key
        for key in given
    ]
