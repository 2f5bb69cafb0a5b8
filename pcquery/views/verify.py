"""Check that a view selects and scores rows as `mask` and `score` do, on the engine that will run it.

The engine's answers on a bounded number of rows are compared with Arrow's, which shares no code with the SQL.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from pcquery.concept.concept import Concept
from pcquery.concept.ranking import query_of
from pcquery.data.cells import row_size
from pcquery.data.fetching import affordable_rows, eligible, passing_in, score_in, scores_of, searched_texts
from pcquery.data.source import Fetched, Source
from pcquery.limits import SAMPLE_BYTES
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Query
from pcquery.rules.simplify import failing
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, compare, number, select, when, word
from pcquery.sql.write.statements import selection

_VERIFIED_ROWS = 5_000  # rows inside the view, and as many outside
_VERIFIED_LINKED_ROWS = 1_000  # fewer, where each brings its linked rows
_VERIFIED_CLAUSES = 4  # the most linked clauses whose failing rows are fetched
_CHECKSUM_MODULUS = 1_048_573  # keeps a sum of hashes within 64 bits
_ALIAS = "pcquery_view"
_LONG_ROWS = 10  # where long texts are not measured first, so many rows with one are verified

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
        totals.append(call("SUM", dialect.remainder(draw, _CHECKSUM_MODULUS)))
    if query.score is not None:
        totals.append(call("SUM", dialect.reference(SCORE_COLUMN)))
        columns.append(
            exp.Alias(this=dialect.reference(SCORE_COLUMN), alias=dialect.identifier(SCORE_COLUMN))
        )
    in_view = dialect.subquery(select(columns or [word("1")], dialect.table(view)), _ALIAS)
    both = (select(totals, rows) for rows in (in_view, _as_subquery(query, source)))
    one, other = backend.rows(" UNION ALL ".join(map(backend.text, both)))
    return one == other


def _as_subquery(query: Query, source: Source) -> Node:
    """Build the view's query with every column, since MySQL's `*` would leave out the invisible ones."""
    columns = [(name, name) for name in source.stored]
    sql = selection(query, source.relation, source.row.dialect, source.row.table_named, columns)
    # For Trino, sqlglot would look into a subquery and find mere text.
    return exp.Table(this=word(f"({sql})"), alias=exp.TableAlias(this=source.row.dialect.identifier(_ALIAS)))


def _agrees(query: Query, source: Source, relation: Node) -> bool:
    """Compare sizes, and then test rows from inside and outside the view. All is announced first."""
    table, rule = source.typed_for(query.needs), query.rows
    inside, fetch_later = replace(table, relation=relation), _bounded_fetches(table, query)
    has_right_size = _size_test(query, table, inside)
    tested = [(True, fetch_later(inside, number(0)))] if rule.features else []
    for rows, share in _kept_out(rule, table) if rule.features else ():
        tested.append((False, fetch_later(rows, number(0), share)))
    scored = []
    if query.floor is not None:
        scored.append(
            (query.floor.score, fetch_later(table.within(rule), score_in(table, query.floor.score)))
        )
    if query.score is not None:
        scored.append((query.score, fetch_later(inside, source.backend.dialect.reference(SCORE_COLUMN))))
        if query.top:  # Any row may join a top.
            scored.append((query.score, fetch_later(table, score_in(table, query.score))))
    if not has_right_size():
        return False
    parts = [(belongs, fetch()[0]) for belongs, fetches in tested for fetch in fetches]
    if parts:
        passed = np.asarray(passing_in(table, rule, pa.concat_tables([rows for _, rows in parts])))
        if not np.array_equal(
            passed, np.concatenate([np.full(len(rows), belongs) for belongs, rows in parts])
        ):
            return False
    found = ((score, *fetch()) for score, fetches in scored for fetch in fetches)
    return all(np.array_equal(scores_of(table, score, rows), points) for score, rows, points in found)


def _bounded_fetches(table: Source, query: Query) -> Callable[..., list[Callable[[], Fetched]]]:
    """Return a function that announces fetches of as many rows as there is room for, or of a share."""
    most, size = _VERIFIED_LINKED_ROWS if query.needs.linked else _VERIFIED_ROWS, None
    if (
        table.backend.bills_bytes and not query.needs.linked
    ):  # Measuring the texts first would bill them twice.
        size = row_size(searched_texts(table, query.needs).stored, table.backend)
    else:
        most = affordable_rows(table, query.needs, most)

    def fetch_later(rows: Source, value: Node, share: float = 1) -> list[Callable[[], Fetched]]:
        if size is None:
            return [rows.fetch_later(int(most * share), value)]
        short, long = (rows.where(compare(size, sign, number(SAMPLE_BYTES // most))) for sign in ("<=", ">"))
        return [short.fetch_later(int(most * share), value), long.fetch_later(_LONG_ROWS, value)]

    return fetch_later


def _size_test(query: Query, table: Source, inside: Source) -> Callable[[], bool]:
    """Compare the view's size with the rule's in one statement, so that new rows cannot seem a mismatch."""
    sources = [inside, eligible(inside, query), eligible(table, query)]
    if query.added:
        sources += [inside.within(query.added), eligible(table, query).within(query.added)]
    table.backend.announce(
        sizes := select([exp.Paren(this=one.query([call("COUNT", exp.Star())])) for one in sources])
    )

    def test() -> bool:
        held, passing, wanted, *added = table.backend.figures(sizes)
        return held == passing == min(wanted, query.top or wanted) and len(set(added)) <= 1

    return test


def _kept_out(rule: Rule, table: Source) -> list[tuple[Source, float]]:
    """List sources of rows that fail the rule, each with its share of the rows to fetch.

    In a large table they fail a linked clause, since negating the whole rule might run a subquery for each
    row.
    """
    if not (rule.linked and table.count() > _VERIFIED_LINKED_ROWS):
        return [(table.where(compare(when(table.test(rule), number(1), number(0)), "=", number(0))), 1)]
    tried = [clause for clause in rule.clauses if rule.having((clause,)).linked][:_VERIFIED_CLAUSES]
    return [(table.within(rule.having(failing(clause))), 1 / len(tried)) for clause in tried]
