"""Fetch the rows that are linked with some rows, and the rows that have the best scores.

The engine picks and sorts them, so only the rows that were asked for come back.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.arrays import Cells
from pcquery.arrow.joins import Keys, LinkedRows, distinct_keys, leaving_keys
from pcquery.arrow.mask import passing, points
from pcquery.arrow.moments import has_cutoffs, without_cutoffs
from pcquery.arrow.snapshots import as_they_stood
from pcquery.data.backends.base import ColumnReader
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.source import NUMBER, Source
from pcquery.errors import InputError
from pcquery.limits import SAMPLE_BYTES
from pcquery.rules.expressions import Linked, StoredColumn
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Query, Score
from pcquery.sql.nodes import Node, call, grouped, select, spaced, word
from pcquery.sql.write.statements import (
    PLACE,
    added_first,
    floor_tests,
    place_within,
    score_sql,
    tie_breakers,
    within_cap,
)

_FEW_KEYS = 2000  # with more, it is worth asking whether they cover most of the table anyway
_MAX_LISTED_KEYS = 60_000  # a statement lists no more; past that, a subquery finds them again
_MIN_AFFORDED = 10
_KEYS_TABLE = "pcquery_keys"


class TooManyRows(Exception):
    """More rows are linked than were allowed for."""


def linked_rows(source: Source, rule: Rule, rows: pa.Table) -> LinkedRows:
    """Return the linked rows that a rule needs to test these rows. They are fetched when first read.

    Rows that have cutoffs get them as they stood then.
    """
    parts = linked_parts(source, rule, rows)
    return fetched_for(source, rows, lambda name: source.sibling(name).typed_for(parts[name]))


def linked_parts(source: Source, rule: Rule, rows: pa.Table) -> dict[str, Rule]:
    """Say what has to be read of each linked table. For rows with cutoffs, that includes its time index."""
    parts = rule.linked
    for index in source.time_indexes if has_cutoffs(rows) else ():
        if index.table in rule.linked and source.sibling(index.table).fits(index.needs):
            for name, part in {index.table: index.needs, **index.needs.linked}.items():
                parts[name] = parts.get(name, Rule()) & part
    return parts


def fetched_for(source: Source, rows: pa.Table, source_named: Callable[[str], Source]) -> LinkedRows:
    """Return the linked rows of these rows, in the columns with which `source_named` opens each table."""
    today = LinkedRows(Fetcher(without_cutoffs(rows), source_named).table_at)
    return as_they_stood(rows, today, source.time_indexes) if has_cutoffs(rows) else today


def affordable_rows(source: Source, rule: Rule, most: int) -> int:
    """Return how many rows, up to `most`, can be tested against a rule without fetching too much text.

    That counts their linked rows too. Only the columns whose text is searched or parsed are measured.
    """

    def row_bytes(table: Source, part: Rule) -> float:
        searched = (one for one in part.features if not isinstance(one.expression, StoredColumn | Linked))
        return table.typed_for(Rule(features=tuple(searched))).row_bytes()

    total = row_bytes(source, rule)
    for name, part in rule.linked.items():
        if size := row_bytes(table := source.sibling(name), part):
            total += size * max(table.count() / max(source.count(), 1), 1)
    return max(min(most, int(SAMPLE_BYTES / max(total, 1))), min(most, _MIN_AFFORDED))


def passing_in(source: Source, rule: Rule, rows: pa.Table) -> Cells:
    """Test rows that came from the source against a rule, in Arrow."""
    return passing(rule, rows, linked_rows(source, rule, rows))


@dataclass(frozen=True)
class Fetcher:
    """Follows join paths from some rows, and fetches each path's rows once."""

    rows: pa.Table
    source_named: Callable[[str], Source]  # opens a table with only the columns to fetch
    max_cells: int | None = None  # the most to fetch from one table
    _fetched: dict[JoinPath | str, pa.Table] = field(default_factory=dict)  # a whole table is under its name

    def table_at(self, path: JoinPath) -> pa.Table:
        """Return all the rows that the path leads to, and perhaps others."""
        if not path:
            return self.rows
        if path not in self._fetched:
            self._fetched[path] = self._fetch(path)
        return self._fetched[path]

    def _fetch(self, path: JoinPath) -> pa.Table:
        name = path[-1].table
        if name in self._fetched:
            return self._fetched[name]
        source, keys = self.source_named(name), len(self._keys(path)[0])
        limit = self.max_cells and self.max_cells // len(source.schema) + 1
        is_whole = keys > _FEW_KEYS and source.count() <= 2 * keys
        if not keys:
            return source.schema.empty_table()
        with ExitStack() as stack:
            rows = (source if is_whole else self._reached(path, stack)).head(limit)
        if len(rows) == limit:
            raise TooManyRows
        rows = rows.combine_chunks()
        return self._fetched.setdefault(name, rows) if is_whole else rows

    def _keys(self, path: JoinPath) -> Keys:
        """Return the distinct values of each column of the last join's key, which are looked up apart."""
        return [distinct_keys([part])[0] for part in leaving_keys(self.table_at(path[:-1]), path[-1])]

    def _reached(self, path: JoinPath, stack: ExitStack) -> Source:
        """Narrow the path's last table to the rows whose keys the table before it holds."""
        join = path[-1]
        source = self.source_named(join.table)
        parts = zip(join.own, join.other, self._keys(path), strict=True)
        for place, (own, other, values) in enumerate(parts):
            if isinstance(backend := source.backend, DuckDB):
                name = f"{_KEYS_TABLE}_{place}"
                stack.enter_context(backend.registered(name, pa.table({"cell": values})))
                source = _where_in(source, other.name, select([word("cell")], word(name)))
            elif len(values) > _MAX_LISTED_KEYS and len(path) > 1:
                start = self._reached(path[:-1], stack)
                source = _where_in(source, other.name, start.query([start.stored[own.name].read]))
            else:
                source = source.lookup(other.name, values.to_pylist())
        return source


def _where_in(source: Source, column: str, query: Node) -> Source:
    return source.where(exp.In(this=source.stored[column].read, query=exp.Subquery(this=query)))


def check_scoreless(names: list[str]) -> None:
    """Refuse a table that could not take the score as a further column."""
    if SCORE_COLUMN in map(str.lower, names):
        raise InputError(f"The table has a column {SCORE_COLUMN} already; rename it, or use one without it.")


def eligible(source: Source, query: Query) -> Source:
    """Keep the rows that pass the query's rule, reach its floor and fit its caps, before any top is taken."""
    rows = source.within(query.rows)
    fitted = query.changed(source.fit) if query.floor or query.caps else query
    rows = rows.where(floor_tests(fitted, source.row)[0]) if query.floor else rows
    for cap in fitted.caps:
        assert query.score is not None
        place = place_within(cap, fitted, score_in(rows, query.score), replace(rows.row, qualifies=True))
        rows = rows.as_subquery([spaced(place, "AS", PLACE)])
        rows = rows.where(within_cap(cap, word(PLACE), fitted, rows.row))
    return rows


def members(source: Source, query: Query) -> Source:
    """Keep the rows of the query's view, without the score."""
    rows = eligible(source, query)
    if query.score is None or query.top is None:
        return rows
    return rows.as_subquery(limit=query.top, order=_best_first(source, query, score_in(source, query.score)))


def in_order(source: Source, query: Query) -> AbstractContextManager[pa.RecordBatchReader]:
    """Stream the rows of a source in the order of the query's view, with their score if it has one."""
    if query.score is None:
        return source.streamed(_tie_order(source, query))
    score = ColumnReader(pa.field(SCORE_COLUMN, pa.int64()), score_in(source, query.score))
    scored = replace(source, stored=source.stored | {SCORE_COLUMN: score})
    return scored.streamed(_best_first(source, query, word(f"c{len(source.stored)}")))


def _best_first(source: Source, query: Query, score: Node) -> list[Node]:
    first = added_first(query.changed(source.fit), replace(source.row, qualifies=True))
    return [*first, spaced(score, "DESC"), *_tie_order(source, query)]


def count_members(source: Source, query: Query) -> int:
    count = eligible(source, query).count()
    return min(count, query.top or count)


def score_counts(source: Source, score: Score) -> list[tuple[int, int]]:
    """Return each score that the source's rows have, from the best down, with its number of rows."""
    scored = source.query([spaced(score_in(source, score), "AS", word(NUMBER))])
    query = select([word(NUMBER), call("COUNT", exp.Star())], spaced(grouped(scored), "AS scored"))
    query.set("group", exp.Group(expressions=[word(NUMBER)]))
    return sorted(((int(points), int(rows)) for points, rows in source.backend.rows(query)), reverse=True)


def by_score(source: Source, query: Query, limit: int, worst: bool = False) -> tuple[pa.Table, np.ndarray]:
    """Fetch the best rows of a source by the query's order, or the worst, with their scores."""
    assert query.score is not None
    order = [spaced(NUMBER, "ASC" if worst else "DESC"), *_tie_order(source, query)]
    rows, scores = source.fetch(limit, score_in(source, query.score), order)
    return rows, scores.to_numpy()


def score_in(source: Source, score: Score) -> Node:
    """Build the SQL that scores a row of the source."""
    return score_sql(score.changed(source.fit), source.row)


def scores_of(source: Source, score: Score, rows: pa.Table) -> np.ndarray:
    """Work out in Arrow the scores of rows that were fetched from the source."""
    return points(score, rows, linked_rows(source, score.needs, rows))


def _tie_order(source: Source, query: Query) -> list[Node]:
    """Build the sort keys that break ties. They are qualified, so that no alias of a fetch hides them."""
    row = replace(source.row, qualifies=True)
    return tie_breakers([source.fitted_column(column) for column in query.ties], row)
