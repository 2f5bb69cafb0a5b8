"""Draw samples of a source. A row is drawn if its hash falls under a threshold, which takes one scan.

The hash is of the key, or else of the whole row, so neither row order nor thread count changes a sample.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS
from pcquery.data.backends.base import DRAWS, ColumnReader
from pcquery.data.backends.cache import Topic
from pcquery.data.cells import cell_size, row_size
from pcquery.data.source import NUMBER, Fetched, Source
from pcquery.limits import SAMPLE_BYTES
from pcquery.sql.nodes import Node, call, compare, grouped, number, select, spaced, when

_MAX_COPIES = 8  # If a sample's average row has more equal rows than this, they are drawn one by one.
_BYTES = "pcquery_bytes"  # This column measures a drawn row.
_MAX_OVERSHOOT = 4  # A first try at a bounded sample holds long rows back, to take at most so many bounds.
_ROWS_FOR_A_SIZE = 100  # Vectors are all of one size, so that is known before a scan fills the cache.


class Drawn(NamedTuple):
    """This is a sample that an operation has fetched, with a source that has just those rows."""

    source: Source
    rows: pa.Table


class Plan(NamedTuple):
    """This is the sample that an operation is going to draw. Smaller ones are cut from it."""

    size: int
    seed: int
    key: tuple[str, ...]


def sample_of(source: Source, size: int, seed: int = 0, key: Sequence[str] = ()) -> pa.Table:
    """Fetch every row, or about `size` uniformly drawn rows and never many more, in no set order."""
    return source.once(("sample", size, seed, tuple(key)), lambda: _Draw(source, seed, tuple(key)).rows(size))


def bounded_sample(source: Source, size: int, seed: int = 0, key: Sequence[str] = ()) -> pa.Table:
    """Fetch a sample, but a smaller one if its cells would take more than `SAMPLE_BYTES`."""
    draw = _Draw(source, seed, tuple(key))
    return source.once(("bounded", size, seed, draw.key), lambda: draw.bounded(size))


def plan_sample(source: Source, size: int, seed: int = 0, key: Sequence[str] = ()) -> None:
    """Announce a `bounded_sample` to a backend that batches, unless one of these rows is planned already."""
    if source.backend.is_batching and not (plan_of(source) or _vectors_read(source)):
        _plans(source)[source.which_rows()] = Plan(size, seed, tuple(key))
        draw = _Draw(source, seed, tuple(key))
        draw.narrowed(draw.measuring(size), size).fetch_later(draw.limit(size), draw.hash)


def plan_of(source: Source) -> Plan | None:
    plans = _plans(source)
    return plans.get(source.which_rows()) if plans and not source.few else None


def _plans(source: Source) -> dict[tuple, Plan]:
    return source.backend.cache.get(Topic.ROWS, "plans", dict)


def any_sample(source: Source, size: int) -> pa.Table:
    """Fetch a `bounded_sample` where any draw will do. If one is planned, this is a part of it."""
    plan = plan_of(source) or Plan(size, 0, ())
    return bounded_sample(source, min(size, plan.size), plan.seed, plan.key)


def samples_so_far(source: Source) -> list[Drawn]:
    """List the samples of a source's table that the operation has fetched."""
    return source.backend.cache.get(Topic.ROWS, ("samples", source.backend.text(source.relation)), list)


def first_drawn_later(source: Source, count: int, key: Sequence[str]) -> Callable[[], Fetched]:
    """Announce a fetch of a few uniformly drawn rows. Unlike a sample, it needs no count first."""
    draw = _Draw(source, 0, tuple(key))
    return source.fetch_later(count, draw.hash, [source.backend.dialect.identifier(NUMBER)])


@dataclass(frozen=True)
class _Draw:
    """A draw gives each row of a source a hash. Its samples are nested: a larger one holds each smaller."""

    source: Source
    seed: int
    key: tuple[str, ...]

    @cached_property
    def hash(self) -> Node:
        return self.source.draw(self.key or self.source.primary_key or list(self.source.stored), self.seed)

    def narrowed(self, rows: Source, size: int) -> Source:
        if self.source.count() <= size:
            return rows
        return rows.where(compare(self.hash, "<", number(self._threshold(size))))

    def limit(self, size: int) -> int | None:
        return size + _slack(size) + 1 if self.source.count() > size else None

    def _threshold(self, size: int) -> int:
        return DRAWS * size // self.source.count()

    def rows(self, size: int) -> pa.Table:
        found = self.source.all_if_few(size)
        return self._fetch(size, self.source) if found is None else found

    def bounded(self, size: int) -> pa.Table:
        source = self.source
        if vectors := _vectors_read(source):
            whole = replace(source.only(vectors), filters=())
            first = whole.head(_ROWS_FOR_A_SIZE, reuse=True)
            source.backend.expect_long_rows(first.nbytes / max(len(first), 1), whole.count())
        rows, drawn, total = self._measured(size)
        if total > SAMPLE_BYTES:
            source.backend.expect_long_rows(total / drawn, source.count())
            is_at_hand = rows is not None and self._planned(size)
            size = max(drawn * SAMPLE_BYTES // total, 1)
            rows = self._measured(size)[0] if is_at_hand else None
        return sample_of(source, size, self.seed, self.key) if rows is None else rows

    def _planned(self, size: int) -> int:
        """Return the size of the planned sample, if one of this size can be cut from it, and else 0."""
        plan = plan_of(self.source)
        return plan.size if plan and plan.size >= size and plan[1:] == (self.seed, self.key) else 0

    def _measured(self, size: int) -> tuple[pa.Table | None, int, int]:
        """Draw a sample, and return its rows unless one is long, their number, and their bytes.

        The engine holds the cells of long rows back. So most tables need just this one scan, and no table is
        fetched before its size is known.
        """
        if self.source.is_in_memory:
            rows = sample_of(self.source, size, self.seed, self.key)
            return rows, len(rows), _text_bytes(rows)
        planned = self._planned(size)
        measuring = self.measuring(planned or size)
        if (rows := measuring.all_if_few(size)) is None:
            rows = self._fetch(size, measuring, planned)
        if _BYTES not in rows.schema.names:
            return rows, 0, 0
        lengths = rows[_BYTES].to_numpy()
        return None if (lengths < 0).any() else rows.drop_columns(_BYTES), len(rows), int(abs(lengths).sum())

    def measuring(self, size: int) -> Source:
        """Read each row's bytes too. If it is too long for a sample, they are negative and its texts NULL."""
        source, backend = self.source, self.source.backend
        if (measure := row_size(source.stored, backend)) is None:
            return source
        rows = max(size if source.few else min(size, source.count()), 1)
        total, stored = backend.dialect.identifier(_BYTES), dict(source.stored)
        is_short = compare(total, "<=", number(_MAX_OVERSHOOT * SAMPLE_BYTES // rows))
        for name, column in source.stored.items():
            read, kind = column.read, column.field.type
            # DuckDB 1.4 has no CASE for a list of fixed length, which a slice of it no longer is.
            if kind == TAGS and backend.dialect_name == "duckdb":
                read = call("list_slice", read, number(1), number(-1))
            if cell_size(column, backend) and "fixed_size_list" not in str(kind):
                stored[name] = replace(column, read=when(is_short, read, backend.blank(kind)))
        stored[_BYTES] = ColumnReader(pa.field(_BYTES, pa.int64()), when(is_short, total, spaced("-", total)))
        read_at_all = source.only(
            name for name, column in source.stored.items() if not source.is_unread(name)
        )
        return replace(read_at_all.as_subquery([backend.dialect.aliased(measure, _BYTES)]), stored=stored)

    def _fetch(self, size: int, read: Source, planned: int = 0) -> pa.Table:
        """Fetch a sample through `read`, which has the source's rows, or cut it from the planned one."""
        is_part, limit = self.source.count() > size, self.limit(planned or size)
        value = self.hash if is_part or planned else number(0)
        rows, hashes = self.narrowed(read, planned or size).fetch(limit, value, reuse=True)
        if is_part:
            is_cut_short, is_drawn = len(rows) == limit, pc.less(hashes, self._threshold(size))
            rows, copies = rows.filter(is_drawn), pc.value_counts(hashes.filter(is_drawn)).field("counts")
            pairs = pc.sum(pc.multiply(copies, copies), min_count=0).as_py()
            if is_cut_short or pairs > _MAX_COPIES * len(rows) or abs(len(rows) - size) > _slack(size):
                return self._fetch_among_copies(size, read)
        if not self.source.backend.takes_arrow:
            samples_so_far(self.source).append(Drawn(self.narrowed(self.source, size), rows))
        return rows

    def _fetch_among_copies(self, size: int, read: Source) -> pa.Table:
        """Sample a table with many equal rows, which hash alike: number them, and take every so many."""
        dialect, threshold = read.backend.dialect, number(self._threshold(size))
        draw = self.source.draw(list(self.source.stored), self.seed)
        copy = spaced(call("ROW_NUMBER"), "OVER", grouped("PARTITION BY", draw, "ORDER BY", draw))
        moved = dialect.remainder(grouped(draw, "+", copy, "*", threshold), DRAWS)
        inner = read.query([*read.selected(), dialect.aliased(moved, NUMBER)])
        names = [dialect.identifier(column.alias) for column in read.selected()]
        kept = compare(dialect.identifier(NUMBER), "<", threshold)
        return read.backend.arrow(select(names, dialect.subquery(inner, "drawn"), kept), read.schema)


def _slack(size: int) -> int:
    """Return by how many rows a sample may miss its size through chance alone."""
    return 4 * math.isqrt(size) + 4


def _vectors_read(source: Source) -> list[str]:
    return [name for name, column in source.stored.items() if column.read is column.vectors]


def _text_bytes(rows: pa.Table) -> int:
    texts = [cells for cells in rows.columns if cells.type in (pa.string(), TAGS)]
    flat = (pc.list_flatten(cells) if cells.type == TAGS else cells for cells in texts)
    return sum(pc.sum(pc.binary_length(cells), min_count=0).as_py() for cells in flat)
