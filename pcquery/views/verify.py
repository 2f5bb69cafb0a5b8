"""Check that a view selects and scores rows as `mask` and `score` do, on the engine that will run it.

The engine's answers on a bounded number of rows are compared with Arrow's, which shares no code with the SQL.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from pcquery.concept.concept import Concept
from pcquery.concept.ranking import query_of
from pcquery.data.fetching import affordable_rows, eligible, passing_in, score_in, scores_of
from pcquery.data.source import Source
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Query
from pcquery.rules.simplify import failing
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, compare, select, spaced, when, word
from pcquery.sql.write.statements import selection

_VERIFIED_ROWS = 5_000  # rows inside the view, and as many outside
_VERIFIED_LINKED_ROWS = 1_000  # fewer, where each brings its linked rows
_VERIFIED_CLAUSES = 4  # the most linked clauses whose failing rows are fetched
_CHECKSUM_MODULUS = 1_048_573  # keeps a sum of hashes within 64 bits

Shown = Sequence[tuple[str, str]]  # the columns of a table that a view has, each with its name in the view


def agrees(concept: Concept, source: Source, view: Name, shown: Shown = ()) -> bool:
    """Return whether a view has the concept's rows, and its scores. By default it shows every column.

    A view that lacks a column which the rule tests is compared with a query that has them all.
    """
    query = query_of(concept).changed(source.fit)
    if not shown or all((column.name, column.name) in shown for column in query.needs.inputs):
        return _agrees(query, source, source.backend.dialect.table(view))
    if query.goes_by_place:  # Rows that nothing orders may take each other's place.
        shown = [pair for pair in shown if pair[0] in (column.name for column in query.ties)]
    return would_agree(concept, source) and has_same_totals(concept, source, view, shown)


def would_agree(concept: Concept, source: Source) -> bool:
    """Return whether the concept's query has its rows and scores, with no view made and no lock taken."""
    query = query_of(concept).changed(source.fit)
    return _agrees(query, source, _as_subquery(query, source))


def has_same_totals(concept: Concept, source: Source, view: Name, shown: Shown = ()) -> bool:
    """Compare a view with the concept's query by size, by scores and by a checksum of these columns."""
    backend, query = source.backend, query_of(concept).changed(source.fit)
    dialect, shown = backend.dialect, [pair for pair in shown if pair[0] in source.stored]
    totals = [call("COUNT", exp.Star())]
    columns = [exp.Alias(this=dialect.reference(new), alias=dialect.identifier(old)) for old, new in shown]
    if shown:
        readers = [source.stored[name] for name, _ in shown]
        draw = backend.draw([reader.hashable or reader.read for reader in readers], 0)
        totals.append(call("SUM", spaced(draw, f"% {_CHECKSUM_MODULUS}")))
    if query.score is not None:
        totals.append(call("SUM", dialect.reference(SCORE_COLUMN)))
        columns.append(
            exp.Alias(this=dialect.reference(SCORE_COLUMN), alias=dialect.identifier(SCORE_COLUMN))
        )
    in_view = _subquery(select(columns or [word("1")], dialect.table(view)))
    both = (select(totals, rows) for rows in (in_view, _as_subquery(query, source)))
    one, other = backend.rows(" UNION ALL ".join(map(backend.text, both)))
    return one == other


def _as_subquery(query: Query, source: Source) -> Node:
    """Build the view's query with every column, since MySQL's `*` would leave out the invisible ones."""
    columns = [(name, name) for name in source.stored]
    return _subquery(
        word(selection(query, source.relation, source.row.dialect, source.row.table_named, columns))
    )


def _subquery(query: Node) -> Node:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier("pcquery_view")))


def _agrees(query: Query, source: Source, relation: Node) -> bool:
    table = source.typed_for(query.needs)
    inside = replace(table, relation=relation)
    most = affordable_rows(
        table, query.needs, _VERIFIED_LINKED_ROWS if query.needs.linked else _VERIFIED_ROWS
    )
    if not _has_rows(query, table, inside, most):
        return False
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


def _has_rows(query: Query, table: Source, inside: Source, most: int) -> bool:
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
