"""Write the macros by which SQL calls the functions of `functions.py`.

Neither DuckDB's Python API nor its C API has table functions that see the caller's schema. So each macro
hands its arguments as JSON to a scalar function, and unpacks the rows that come back. Both are texts that
start with a mark: ``?`` for a request, ``=`` for its answer and ``!`` for a refusal.
"""

from typing import NamedTuple

from pcquery.data.backends.base import Backend
from pcquery.errors import DatabaseError
from pcquery.plugin import cursor
from pcquery.plugin.functions import EXAMPLES, FUNCTIONS, SqlFunction

CATALOGUE = "pcquery"  # It is a database in memory, so every connection and cursor sees its macros.
_OURS = "The SQL functions of pcquery"  # This comment tells it from a user's database of that name.
_NESTED = "!A query that pcquery runs cannot call pcquery; put its rows in a table first."
_NOTHING_SEEN = "'seen': NULL"


class Functions(NamedTuple):
    """These name the scalar functions that the macros call."""

    ask: str  # It answers at once, and may run while a statement is bound.
    step: str  # It has side effects. It answers, or else returns a state with which to call it again.


def attach_catalogue(backend: Backend) -> None:
    """Attach the catalogue, unless it is there. Refuse if it would get in the way of the user's own names."""
    schemas = backend.rows(
        "SELECT database_name, EXISTS (FROM duckdb_views() WHERE database_name = s.database_name AND "
        "comment = "
        f"'{_OURS}') FROM duckdb_schemas() AS s WHERE '{CATALOGUE}' IN (lower(database_name), "
        "lower(schema_name))"
    )
    if not all(is_ours for _, is_ours in schemas):
        raise DatabaseError(
            f"A database or schema of yours is called {CATALOGUE}, which is where the SQL functions go; "
            "rename it, "
            "or attach the file under another name."
        )
    if not schemas:
        names = ", ".join(f"'{name}'" for name in FUNCTIONS)
        backend.rows(f"ATTACH ':memory:' AS {CATALOGUE} (READ_WRITE)")
        backend.rows(f"CREATE VIEW {CATALOGUE}.main.functions AS SELECT unnest([{names}]) AS name")
        backend.rows(f"COMMENT ON VIEW {CATALOGUE}.main.functions IS '{_OURS}'")


def fill_catalogue(backend: Backend, scalars: Functions) -> None:
    for name, function in FUNCTIONS.items():
        backend.rows(
            f'CREATE OR REPLACE MACRO {CATALOGUE}.main."{name}"{_definition(name, function, scalars)}'
        )


def add_temporary(backend: Backend, scalars: Functions) -> None:
    """Add the same functions as pcquery_learn and so on, which only this connection sees."""
    for name, function in FUNCTIONS.items():
        backend.rows(f"CREATE OR REPLACE TEMP MACRO pcquery_{name}{_definition(name, function, scalars)}")


def _definition(name: str, function: SqlFunction, scalars: Functions) -> str:
    def request(parameters: tuple[str, ...], more: str) -> str:
        arguments = ", ".join(f"'{key}': \"{key}\"" for key in parameters)
        parts = f"'function': '{name}', 'settings': {cursor.SETTINGS}, 'arguments': {{{arguments}}}, {more}"
        return (
            f"CASE WHEN getvariable('{cursor.INSIDE}') THEN '{_NESTED}' ELSE '?' || to_json({{{parts}}}) END"
        )

    def asked(text: str, result: str) -> str:
        return f"list_transform([{scalars.ask}({text})], lambda pcquery_state: {result})[1]"

    everything = (function.required, *function.optional)
    signature = ", ".join([f'"{function.required}"', *(f'"{key}" := NULL' for key in function.optional)])
    is_answer, text = "starts_with(pcquery_state, '=')", "substr(pcquery_state, 2)"
    rows = f"CASE WHEN {is_answer} THEN {text} ELSE error({text}) END::JSON::STRUCT({function.returns})[]"
    if function.scalar:
        return f"({signature}) AS {asked(request(everything, _NOTHING_SEEN), f'({rows})[1].sql')}"
    first = f"SELECT {scalars.step}({request(everything, _NOTHING_SEEN)})"
    if function.reads:
        probed = tuple(key for key in everything if key in (function.required, *EXAMPLES))
        refusal = f"'SELECT error(''' || replace({text}, '''', '''''') || ''') AS seen'"
        probe = asked(
            request(probed, "'probe': true"), f"CASE WHEN {is_answer} THEN {text} ELSE {refusal} END"
        )
        seen = request(everything, "'seen': seen")
        first = f"SELECT {scalars.step}({seen}) FROM query({probe})"
    has_ended = "left(pcquery_state, 1) IN ('=', '!')"
    further = f"SELECT {scalars.step}(pcquery_state) FROM pcquery_steps WHERE NOT {has_ended}"
    return (
        f"({signature}) AS TABLE WITH RECURSIVE pcquery_steps(pcquery_state) AS ({first} UNION ALL "
        f"{further}) "
        f"SELECT unnest({rows}, max_depth := 2) FROM pcquery_steps WHERE {has_ended}"
    )
