"""Tell whether two texts that an engine gave for a view's query are the same view.

The text changes by itself: a newer PostgreSQL qualifies fewer names, and it and SQLite rewrite a view when
its table or a column is renamed. DuckDB drops the brackets around a join when a file is opened again.
"""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from pcquery.data.backends.base import Backend
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node


def mean_the_same(written: str, live: str, backend: Backend, place: Name) -> bool:
    """Compare the query that we wrote with the one that a view in the schema `place` has now.

    A name may differ only if nothing has the old name any more, which is the sign of a renaming.
    """
    try:
        old, new = (_normalised_query(text, backend.dialect_name) for text in (written, live))
    except (SqlglotError, RecursionError):
        return False
    live_columns: set[str] = set()
    for before, now in zip(list(old.find_all(exp.Table)), new.find_all(exp.Table), strict=False):
        old_table, new_table = (backend.find(_table_name(node, place)) for node in (before, now))
        if new_table and old_table in (None, new_table):
            before.replace(now.copy())
            live_columns |= set(backend.column_names(new_table.name))
    for column, column_now in zip(list(old.find_all(exp.Column)), new.find_all(exp.Column), strict=False):
        if column.name == column_now.name or column.name not in live_columns:
            column.replace(column_now.copy())
    return bool(old == new)


def _normalised_query(text: str, dialect: str) -> Node:
    """Parse a view's query, and drop its columns' qualifiers and the aliases that renamed columns get."""
    tree: Node = sqlglot.parse_one(text, dialect=dialect)
    query = tree.expression if isinstance(tree, exp.Create) else tree
    for column in query.find_all(exp.Column):
        for part in ("table", "db", "catalog"):
            column.set(part, None)
    for inner in list(query.find_all(exp.Select)):
        _unbracket_joins(inner)
    query.set("expressions", [selected.unalias() for selected in query.expressions])
    return query


def _unbracket_joins(select: Node) -> None:
    start = select.args.get("from_")
    while start and isinstance(start.this, exp.Subquery) and not isinstance(start.this.this, exp.Select):
        inner = start.this.this
        select.set("joins", [*(inner.args.pop("joins", None) or ()), *(select.args.get("joins") or ())])
        start.set("this", inner)


def _table_name(table: exp.Table, place: Name) -> Name:
    parts = tuple(part.name for part in table.parts)
    return parts if len(parts) > 1 else (*place, *parts)
