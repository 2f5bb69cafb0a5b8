"""Fetch the rows that are linked with some rows, and the rows that have the best scores.

The engine picks and sorts them, so only the rows that were asked for come back.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.arrow.arrays import Cells, plain
from pcquery.arrow.joins import Keys, LinkedRows, distinct_keys, leaving_keys
from pcquery.arrow.mask import passing, points
from pcquery.arrow.moments import has_cutoffs, without_cutoffs
from pcquery.arrow.snapshots import as_they_stood
from pcquery.data.backends.base import ColumnReader
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.sampling import samples_so_far
from pcquery.data.source import CELL, NUMBER, Fetched, Source
from pcquery.errors import InputError
from pcquery.limits import SAMPLE_BYTES
from pcquery.rules.columns import Column
from pcquery.rules.expressions import Linked, StoredColumn
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Query, Score
from pcquery.sql.nodes import Node, all_of, any_of, select, spaced, word
from pcquery.sql.write.predicates import key_values
from pcquery.sql.write.statements import (
    PLACE,
    added_first,
    floor_tests,
    place_within,
    score_sql,
    tie_breakers,
    within_cap,
)

_FEW_KEYS = 2000  # A statement may list so many. More may cover most of the table, or a subquery finds them.
_MIN_AFFORDED = 10
_KEYS_TABLE = "pcquery_keys"
_BEST_FIRST = "pcquery_points"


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
    today = LinkedRows(Fetcher(source, without_cutoffs(rows), source_named).table_at)
    return as_they_stood(rows, today, source.time_indexes) if has_cutoffs(rows) else today


def searched_texts(table: Source, rule: Rule) -> Source:
    """Keep only the columns whose text a rule searches or parses. Other cells are taken to be short."""
    searched = (one for one in rule.features if not isinstance(one.expression, StoredColumn | Linked))
    return table.typed_for(Rule(features=tuple(searched)))


def affordable_rows(source: Source, rule: Rule, most: int) -> int:
    """Return how many rows, up to `most`, can be tested against a rule without fetching too much text.

    That counts their linked rows too.
    """
    total = searched_texts(source, rule).row_bytes()
    for name, part in rule.linked.items():
        if size := searched_texts(table := source.sibling(name), part).row_bytes():
            total += size * max(table.count() / max(source.count(), 1), 1)
    return max(min(most, int(SAMPLE_BYTES / max(total, 1))), min(most, _MIN_AFFORDED))


def passing_in(source: Source, rule: Rule, rows: pa.Table) -> Cells:
    """Test rows that came from the source against a rule, in Arrow."""
    return passing(rule, rows, linked_rows(source, rule, rows))


@dataclass(frozen=True)
class Fetcher:
    """Follows join paths from some rows, and fetches each path's rows once."""

    start: Source  # the table that the rows are from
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
            parts = [source] if is_whole else self._reached(path, stack)
            rows = pa.concat_tables([part.head(limit) for part in parts])
        if limit and len(rows) >= limit:
            raise TooManyRows
        rows = rows.combine_chunks()
        return self._fetched.setdefault(name, rows) if is_whole else rows

    def _keys(self, path: JoinPath) -> Keys:
        """Return the distinct values of each column of the last join's key, which are looked up apart."""
        return [distinct_keys([part])[0] for part in leaving_keys(self.table_at(path[:-1]), path[-1])]

    def _reached(self, path: JoinPath, stack: ExitStack) -> list[Source]:
        """Narrow the path's last table to the rows whose keys the table before it holds.

        The keys go as a table where the engine takes one, and else as a subquery. Only where neither can be
        done are many listed, and then the rows may come in several parts.
        """
        join = path[-1]
        parts = [self.source_named(join.table)]
        for place, (own, other, values) in enumerate(
            zip(join.own, join.other, self._keys(path), strict=True)
        ):
            if isinstance(backend := parts[0].backend, DuckDB):
                name = f"{_KEYS_TABLE}_{place}"
                stack.enter_context(backend.registered(name, pa.table({"cell": values})))
                parts = [
                    parts[0].where(
                        _is_in(parts[0].stored[other.name].read, select([word("cell")], word(name)))
                    )
                ]
            elif len(values) > _FEW_KEYS and (start := self._holding(path, own, values, stack)):
                parts = [_joined_with(part, other, start, own) for part in parts]
            elif len(parts) == 1:
                parts = parts[0].lookups(other.name, values.to_pylist())
        return parts

    def _holding(self, path: JoinPath, key: Column, values: pa.Array, stack: ExitStack) -> Source | None:
        """Describe, in a short statement, rows of the table before the last that have all these keys."""
        if len(path) > 1:
            first, *others = self._reached(path[:-1], stack)
            return None if others else first
        for drawn, rows in reversed(samples_so_far(self.start)):
            if key.name not in rows.schema.names or key.type not in ("integer", "text"):
                continue
            held = pc.unique(plain(rows[key.name])).cast(values.type)
            rest = values.filter(pc.invert(pc.is_in(values, held)))  # These are the keys of labelled rows.
            if max(len(held), len(rest)) <= 2 * (len(values) - len(rest)):
                table = replace(drawn, filters=())
                tests = [
                    all_of(drawn.filters),
                    *table.lookup(key.name, rest.to_pylist()).filters[: len(rest)],
                ]
                return found if (found := table.where(any_of(tests))).fits_a_statement() else None
        return None


def _joined_with(source: Source, other: Column, start: Source, own: Column) -> Source:
    """Keep the rows whose column `other` has a value of the column `own` in `start`."""
    own, other = start.fitted_column(own), source.fitted_column(other)
    for cell, key in zip(key_values(other, source.row, own), key_values(own, start.row, other), strict=True):
        source = source.where(_is_in(cell, start.query([key])))
    return source


def _is_in(cell: Node, query: Node) -> Node:
    return exp.In(this=cell, query=exp.Subquery(this=query))


def check_scoreless(names: list[str]) -> None:
    """Refuse a table that could not take the score as a further column."""
    if SCORE_COLUMN in map(str.lower, names):
        raise InputError(f"The table has a column {SCORE_COLUMN} already; rename it, or use one without it.")


def eligible(source: Source, query: Query) -> Source:
    """Keep the rows that pass the query's rule, reach its floor and fit its caps, before any top is taken."""
    rows = source.within(query.rows)
    fitted = query.changed(source.fit) if query.floor or query.caps else query
    rows = rows.where(floor_tests(fitted, source.row)[0]) if query.floor else rows
    for level, cap in enumerate(fitted.caps):
        assert query.score is not None
        place = place_within(cap, fitted, score_in(rows, query.score), replace(rows.row, qualifies=True))
        rows = rows.as_subquery([spaced(place, "AS", f"{PLACE}_{level}")])
        rows = rows.where(within_cap(cap, word(f"{PLACE}_{level}"), fitted, rows.row))
    return rows


def members(source: Source, query: Query) -> Source:
    """Keep the rows of the query's view, without the score."""
    rows = eligible(source, query)
    if query.score is None or query.top is None:
        return rows
    # The score is selected, since Spark allows no subquery in ORDER BY.
    score = source.backend.dialect.aliased(score_in(source, query.score), _BEST_FIRST)
    return rows.as_subquery([score], query.top, _best_first(source, query, score.args["alias"]))


def in_order(source: Source, query: Query) -> AbstractContextManager[pa.RecordBatchReader]:
    """Stream the rows of a source in the order of the query's view, with their score if it has one."""
    if query.score is None:
        return source.streamed(_tie_order(source, query))
    score = ColumnReader(pa.field(SCORE_COLUMN, pa.int64()), score_in(source, query.score))
    scored = replace(source, stored=source.stored | {SCORE_COLUMN: score})
    return scored.streamed(
        _best_first(source, query, source.backend.dialect.identifier(f"{CELL}{len(source.stored)}"))
    )


def _best_first(source: Source, query: Query, score: Node) -> list[Node]:
    first = added_first(query.changed(source.fit), replace(source.row, qualifies=True))
    return [*first, spaced(score, "DESC"), *_tie_order(source, query)]


def count_members(source: Source, query: Query) -> int:
    count = eligible(source, query).count()
    return min(count, query.top or count)


def score_counts(source: Source, score: Score) -> list[tuple[int, int]]:
    """Return each score that the source's rows have, from the best down, with its number of rows."""
    counts = source.backend.rows(source.tally(score_in(source, score)))
    return sorted(((int(points), int(rows)) for points, rows in counts), reverse=True)


def by_score(source: Source, query: Query, limit: int, worst: bool = False) -> tuple[pa.Table, np.ndarray]:
    """Fetch the best rows of a source by the query's order, or the worst, with their scores."""
    rows, scores = by_score_later(source, query, limit, worst)()
    return rows, scores.to_numpy()


def by_score_later(source: Source, query: Query, limit: int, worst: bool = False) -> Callable[[], Fetched]:
    assert query.score is not None
    first = spaced(source.backend.dialect.identifier(NUMBER), "ASC" if worst else "DESC")
    return source.fetch_later(limit, score_in(source, query.score), [first, *_tie_order(source, query)])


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
