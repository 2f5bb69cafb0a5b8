"""Whether two texts that an engine gave for a view's query are the same view.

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
    """They may differ in a name only where nothing has the old one any more. `place` is the view's schema."""
    try:
        old, new = (_query(text, backend.dialect_name) for text in (written, live))
    except (SqlglotError, RecursionError):
        return False
    columns: set[str] = set()
    for before, now in zip(list(old.find_all(exp.Table)), new.find_all(exp.Table), strict=False):
        was, table = (backend.find(_table_name(each, place)) for each in (before, now))
        if table and was in (None, table):
            before.replace(now.copy())
            columns |= set(backend.column_names(table.name))
    for before, now in zip(list(old.find_all(exp.Column)), new.find_all(exp.Column), strict=False):
        if before.name == now.name or before.name not in columns:
            before.replace(now.copy())
    return bool(old == new)


def _query(text: str, dialect: str) -> Node:
    """Without the qualifiers of columns, or the aliases by which renamed ones keep their names."""
    tree: Node = sqlglot.parse_one(text, dialect=dialect)
    query = tree.expression if isinstance(tree, exp.Create) else tree
    for column in query.find_all(exp.Column):
        for part in ("table", "db", "catalog"):
            column.set(part, None)
    for select in list(query.find_all(exp.Select)):
        _unbracket_joins(select)
    query.set("expressions", [each.unalias() for each in query.expressions])
    return query


def _unbracket_joins(select: Node) -> None:
    start = select.args.get("from_")
    while start and isinstance(start.this, exp.Subquery) and not isinstance(start.this.this, exp.Select):
        inner = start.this.this
        select.set("joins", [*(inner.args.pop("joins", None) or ()), *(select.args.get("joins") or ())])
        start.set("this", inner)


def _table_name(table: Node, place: Name) -> Name:
    parts = tuple(part.name for part in table.parts)
    return parts if len(parts) > 1 else (*place, *parts)
