"""A view against `mask` and `score`, on the engine that will run it.

Whether two texts that an engine gave for a view's query are the same view.

The text changes by itself: a newer PostgreSQL qualifies fewer names, and it and SQLite rewrite a view when
its table or a column is renamed. DuckDB drops the brackets around a join when a file is opened again.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from pcquery.data.backends.base import Backend
from pcquery.data.fetching import passing_in
from pcquery.data.ranked import eligible, score_in, scores_of
from pcquery.data.source import Source
from pcquery.errors import DatabaseError
from pcquery.rules.query import Query
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN
from pcquery.rules.simplify import failing
from pcquery.sql.nodes import Name, Node, call, compare, select, when, word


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
    for inner in list(query.find_all(exp.Select)):
        _unbracket_joins(inner)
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


_VERIFIED_ROWS = 5_000  # rows inside the view, and as many outside
_VERIFIED_LINKED_ROWS = 1_000  # the same, where each brings its linked rows
_VERIFIED_CLAUSES = 4


def verify(query: Query, source: Source, view: Name) -> None:
    if not agrees(query, source, view):
        names = ", ".join(repr(each.name) for each in query.needs.inputs)
        raise DatabaseError(
            "The view would not select the rows that its rule describes, so nothing was changed; "
            f"look for an unusual type or collation in {names}."
        )


def agrees(query: Query, source: Source, view: Name) -> bool:
    """Whether the view has the query's rows, and its scores."""
    table = source.typed_for(query.needs)
    inside = replace(table, relation=source.backend.dialect.table(view))
    if not _has_rows(query, table, inside):
        return False
    most = _VERIFIED_LINKED_ROWS if query.needs.linked else _VERIFIED_ROWS
    if query.floor is not None:
        rows, found = table.within(query.rows).fetch(most, score_in(table, query.floor.score))
        if not np.array_equal(scores_of(table, query.floor.score, rows), found):
            return False
    if query.score is None:
        return True
    stored = inside.fetch(most, source.backend.dialect.reference(SCORE_COLUMN))
    others = [table.fetch(most, score_in(table, query.score))] if query.top else []  # any row may join a top
    return all(
        np.array_equal(scores_of(table, query.score, rows), found) for rows, found in (stored, *others)
    )


def _has_rows(query: Query, table: Source, inside: Source) -> bool:
    """Each statement stands alone, so rows that arrive meanwhile cannot look like a mismatch."""
    rule, count = query.rows, [call("COUNT", exp.Star())]
    sources = inside, eligible(inside, query), eligible(table, query)
    sizes = [exp.Paren(this=each.query(count)) for each in sources]
    [(held, passing, wanted)] = table.backend.rows(select(sizes))
    if not held == passing == min(wanted, query.top or wanted):
        return False
    if not rule.features:
        return True
    most = _VERIFIED_LINKED_ROWS if rule.linked else _VERIFIED_ROWS
    let_in, kept_out = (
        passing_in(table, rule, rows) for rows in (inside.head(most), _outside(rule, table, most))
    )
    return pc.all(let_in, min_count=0).as_py() and not pc.any(kept_out, min_count=0).as_py()


def _outside(rule: Rule, table: Source, most: int) -> pa.Table:
    """Some rows that the engine says fail. In a CASE, a subquery might be run for each row."""
    if not rule.linked or table.count() <= most:
        passes = when(table.test(rule), word("1"), word("0"))
        return table.where(compare(passes, "=", word("0"))).head(most)
    tried = [clause for clause in rule.clauses if rule.having((clause,)).linked][:_VERIFIED_CLAUSES]
    parts = [table.within(rule.having(failing(clause))).head(most // len(tried)) for clause in tried]
    return pa.concat_tables(parts)
