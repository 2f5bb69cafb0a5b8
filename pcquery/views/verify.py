"""Check that a view selects and scores rows as `mask` and `score` do, on the engine that will run it.

The engine's answers on a bounded number of rows are compared with Arrow's, which shares no code with the SQL.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from pcquery.concept.concept import Concept
from pcquery.concept.ranking import query_of
from pcquery.data.fetching import eligible, passing_in, score_in, scores_of
from pcquery.data.source import Source
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Query
from pcquery.rules.simplify import failing
from pcquery.sql.names import Name
from pcquery.sql.nodes import call, compare, select, when, word

_VERIFIED_ROWS = 5_000  # rows inside the view, and as many outside
_VERIFIED_LINKED_ROWS = 1_000  # fewer, where each brings its linked rows
_VERIFIED_CLAUSES = 4  # the most linked clauses whose failing rows are fetched


def agrees(concept: Concept, source: Source, view: Name) -> bool:
    """Return whether the view has the concept's rows, and its scores."""
    query = query_of(concept).changed(source.fit)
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
    """Compare the view's size with the rule's, and then test rows from inside and outside the view.

    No count is compared across two statements, so rows that arrive meanwhile cannot look like a mismatch.
    """
    rule, count = query.rows, [call("COUNT", exp.Star())]
    sources = [inside, eligible(inside, query), eligible(table, query)]
    if query.added:
        sources += [inside.within(query.added), eligible(table, query).within(query.added)]
    if rule.linked:
        sources.append(table)
    sizes = [exp.Paren(this=source.query(count)) for source in sources]
    [(held, passing, wanted, *others)] = table.backend.rows(select(sizes))
    if not held == passing == min(wanted, query.top or wanted) or (query.added and others[0] != others[1]):
        return False
    if not rule.features:
        return True
    most = _VERIFIED_LINKED_ROWS if rule.linked else _VERIFIED_ROWS
    let_in = inside.head(most)
    if rule.linked and others[-1] > most:
        kept_out = _failing_linked_clauses(rule, table, most)
    else:
        passes = when(table.test(rule), word("1"), word("0"))
        kept_out = table.where(compare(passes, "=", word("0"))).head(most)
    passed = np.asarray(passing_in(table, rule, pa.concat_tables([let_in, kept_out])))
    return bool(passed[: len(let_in)].all() and not passed[len(let_in) :].any())


def _failing_linked_clauses(rule: Rule, table: Source, most: int) -> pa.Table:
    """Fetch rows that fail a linked clause. Negating the whole rule might run a subquery for each row."""
    tried = [clause for clause in rule.clauses if rule.having((clause,)).linked][:_VERIFIED_CLAUSES]
    parts = [table.within(rule.having(failing(clause))).head(most // len(tried)) for clause in tried]
    return pa.concat_tables(parts)
