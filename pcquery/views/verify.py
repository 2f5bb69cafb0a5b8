"""A view against `mask` and `score`, on the engine that will run it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.data.fetching import passing_in
from pcquery.data.ranked import eligible, score_in, scores_of
from pcquery.data.source import Source
from pcquery.errors import DatabaseError
from pcquery.rules.algebra import failing
from pcquery.rules.query import Query
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN
from pcquery.sql.names import Name
from pcquery.sql.nodes import call, compare, select, when, word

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
