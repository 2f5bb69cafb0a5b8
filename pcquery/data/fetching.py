"""Fetch the rows that are linked with some rows. The engine picks them, so only those come back."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.arrays import Cells
from pcquery.arrow.joins import Keys, LinkedRows, distinct_keys, keys_of
from pcquery.arrow.mask import passing
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.source import Source
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Rule
from pcquery.sql.nodes import Node, select, word

_FEW_KEYS = 2000  # with more, it is worth asking whether they cover most of the table anyway
_MAX_LISTED_KEYS = 60_000  # a statement lists no more; past that, a subquery finds them again
_KEYS_TABLE = "pcquery_keys"


class TooManyRows(Exception):
    """More rows are linked than were allowed for."""


def linked_rows(source: Source, rule: Rule, rows: pa.Table) -> LinkedRows:
    """Return the linked rows that a rule needs to test these rows. They are fetched when first read."""
    parts = rule.linked
    return LinkedRows(Fetcher(rows, lambda name: source.sibling(name).typed_for(parts[name])).table_at)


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
        return [distinct_keys([part])[0] for part in keys_of(self.table_at(path[:-1]), path[-1].own)]

    def _reached(self, path: JoinPath, stack: ExitStack) -> Source:
        """Narrow the path's last table to the rows whose keys the table before it holds."""
        join = path[-1]
        source = self.source_named(join.table)
        parts = zip(join.own, join.other, self._keys(path), strict=True)
        for number, (own, other, values) in enumerate(parts):
            if isinstance(backend := source.backend, DuckDB):
                name = f"{_KEYS_TABLE}_{number}"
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
