"""Evaluate lookups and summaries on Arrow data.

`Reached` sorts the rows of a linked table by the key that reaches them, so that a summary is one pass over
adjacent rows. `LinkedRows` keeps those results by key, so that each batch of a stream only looks up its keys.
"""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import bounded, doubles
from pcquery.arrow.arrays import TAGS, Cells, by_value, present, tag_lists
from pcquery.arrow.moments import CUTOFF, has_cutoffs
from pcquery.arrow.values import ArrowRows, input_cells, passes, typed_values, values_of
from pcquery.errors import InputError
from pcquery.notices import option
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition
from pcquery.rules.expressions import Expression, Linked, Lookup, StoredColumn, Summary
from pcquery.rules.expressions.linked import SUM_DECIMALS, SUMMED_SIZES, RowTest
from pcquery.rules.links import Join, JoinPath
from pcquery.rules.rule import Feature

Keys = list[pa.Array]  # an array for each column of a key


@dataclass(frozen=True)
class Reached:
    """These are the rows at the end of a path. A row that is reached in two ways is here twice, as in SQL."""

    keys: Keys  # the distinct keys by which the path is entered, in order
    owners: np.ndarray  # the place of each reached row's key in `keys`, in rising order
    places: np.ndarray  # the place of each reached row in `table`
    table: pa.Table

    @classmethod
    def by_key(cls, table: pa.Table, columns: Sequence[Column]) -> "Reached":
        cells = keys_of(table, columns)
        different = distinct_keys(cells)
        owners = _places_among(cells, different)
        places = np.argsort(owners, kind="stable")[(owners < 0).sum() :]
        return cls(different, owners[places], places, table)

    @property
    def size(self) -> int:
        return len(self.keys[0])

    @cached_property
    def counts(self) -> np.ndarray:
        """Count the rows of each key."""
        return np.bincount(self.owners, minlength=self.size)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def then(self, columns: Sequence[Column], following: "Reached") -> "Reached":
        """Follow one more join, by these columns of the reached rows."""
        found = _places_among(keys_of(self.table, columns), following.keys)[self.places]
        rows, places = following._rows_of(found)  # noqa: SLF001
        return Reached(self.keys, self.owners[rows], places, following.table)

    def rows_with(self, keys: Keys) -> tuple[np.ndarray, np.ndarray]:
        """Pair each of some keys with each of its rows. Return the keys' places, and the rows' in `table`."""
        return self._rows_of(_places_among(keys, self.keys))

    def _rows_of(self, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        asked = np.flatnonzero(owners >= 0)
        repeats = self.counts[owners[asked]]
        within = np.arange(repeats.sum()) - np.repeat(repeats.cumsum() - repeats, repeats)
        return np.repeat(asked, repeats), self.places[np.repeat(self.starts[owners[asked]], repeats) + within]

    def only(self, kept: np.ndarray) -> "Reached":
        """Keep the reached rows that are flagged in `kept`, which has a flag for each row of `table`."""
        taken = kept[self.places]
        return Reached(self.keys, self.owners[taken], self.places[taken], self.table)


def keys_of(rows: ArrowRows, columns: Sequence[Column]) -> Keys:
    """Return the rows' keys. If the rows have cutoffs, those are the keys' last part."""
    names = [column.name for column in columns]
    return [present(rows[name]) for name in ([*names, CUTOFF] if has_cutoffs(rows) else names)]


def leaving_keys(rows: ArrowRows, join: Join) -> Keys:
    """Return the keys by which rows follow a join, in the form in which the other table holds them."""
    keys, last = keys_of(rows, join.own), len(join.own) - 1
    if join.is_hashed:
        keys[last] = by_value(keys[last], text_hashes)
    return keys


def text_hashes(texts: pa.Array) -> pa.Array:
    return pa.array([hashlib.sha256(text.encode()).hexdigest() for text in texts.to_pylist()], pa.string())


def distinct_keys(keys: Keys) -> Keys:
    """Return the distinct keys in order, without those that have a missing part."""
    if len(keys) == 1:
        return [pc.unique(_comparable(keys[0])).drop_null().sort()]
    names = list(map(str, range(len(keys))))
    table = pa.table(list(map(_comparable, keys)), names=names).drop_null().group_by(names).aggregate([])
    table = table.sort_by([(name, "ascending") for name in names])
    return [column.combine_chunks() for column in table.columns]


def _places_among(keys: Keys, known: Keys) -> np.ndarray:
    """Return the place of each key among some distinct ones, or -1. Those may lack the cutoffs."""
    keys = keys[: len(known)]
    if len(keys) == 1:
        return _index_in(keys[0], known[0])
    own, theirs = np.zeros(len(keys[0]), np.int64), np.zeros(len(known[0]), np.int64)
    for part, known_part in zip(keys, known, strict=True):
        codes, size = _index_in(part, known_part), len(known_part)
        own = np.where((own < 0) | (codes < 0), -1, own * size + codes)
        theirs = theirs * size + _index_in(known_part, known_part)
        own, theirs = (_index_in(pa.array(numbers), pa.array(theirs)) for numbers in (own, theirs))
    return own


def _index_in(cells: pa.Array, known: pa.Array) -> np.ndarray:
    if cells.null_count == len(cells) or not len(known):  # An array with no values may have no type.
        return np.full(len(cells), -1)
    cells, known = _comparable(cells), _comparable(known)
    if cells.type != known.type:
        cells, known = _in_one_type(cells, known)
    return pc.index_in(cells, known).fill_null(-1).to_numpy().astype(np.int64)


def _comparable(cells: pa.Array) -> pa.Array:
    """Prepare floats for use as keys: infinity becomes missing, and the two zeros become one."""
    if not pa.types.is_floating(cells.type):
        return cells
    return pc.if_else(pc.is_finite(cells), pc.add(cells.cast(pa.float64()), 0.0), None)


def _in_one_type(*both: pa.Array) -> list[pa.Array]:
    kinds = [array.type for array in both]
    if any(map(pa.types.is_floating, kinds)):
        return [doubles(array) for array in both]
    if any(map(pa.types.is_temporal, kinds)):
        return [array.cast(pa.timestamp("us"), safe=False) for array in both]
    is_whole = all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in kinds)
    common = pa.int64() if is_whole else pa.decimal256(76, max(getattr(kind, "scale", 0) for kind in kinds))
    return [array.cast(common) for array in both]


def _sums_fit(cells: pa.Array, reached: Reached) -> bool:
    """Tell whether the cells are whole numbers, whose sum for each key is sure to fit into 64 bits."""
    if not pa.types.is_integer(cells.type):
        return False
    largest = max(abs(end or 0) for end in pc.min_max(cells).as_py().values())
    return largest * int(reached.counts.max(initial=0)) < 2**63


def _summarise(summary: Summary, reached: Reached, cells: pa.Array | None) -> pa.Array:
    """Compute a summary for each key, and last for a key with no rows.

    `cells` has a value for each row of the reached table.
    """
    if cells is None:
        counts = np.r_[reached.counts, 0]
        return pa.array(counts > 0 if summary.function == "exists" else counts)
    if summary.function in ("sum", "mean") and summary.type != "integer":
        cells = bounded(cells, SUMMED_SIZES)
    if cells.null_count:
        reached = reached.only(np.asarray(cells.is_valid()))
    match function := summary.function:
        case "tags":
            return _collect_tags(reached, cells)
        case "sum" if summary.type == "integer" and _sums_fit(cells, reached):
            return pa.array(_reduce_by_key(np.add, reached, cells.cast(pa.int64(), safe=False)))
        case "sum":
            return pa.array(_reduce_by_key(np.add, reached, doubles(cells)).round(SUM_DECIMALS))
        case "mean":
            counts = np.r_[reached.counts, 0]
            means = _reduce_by_key(np.add, reached, cells) / np.maximum(counts, 1)
            return pa.array(means.round(SUM_DECIMALS), mask=counts == 0)
        case "min" | "max" if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            extremes = _reduce_by_key(np.minimum if function == "min" else np.maximum, reached, cells)
            return pa.array(extremes, mask=np.r_[reached.counts, 0] == 0)
        case "min" | "max":  # the same for any type, but slower
            rows = pa.table({"owner": reached.owners, "cell": cells.take(reached.places)})
            found = rows.group_by("owner", use_threads=False).aggregate([("cell", function)])
            places = pc.index_in(pa.array(np.arange(reached.size + 1)), found["owner"].combine_chunks())
            return found[f"cell_{function}"].combine_chunks().take(places)
        case "exists" | "count":
            raise TypeError(f"{function} takes no values")
        case _:
            assert_never(function)


def _reduce_by_key(operation: np.ufunc, reached: Reached, cells: pa.Array) -> np.ndarray:
    numbers = cells.fill_null(0).to_numpy()[reached.places]
    totals, filled = np.zeros(reached.size + 1, numbers.dtype), np.flatnonzero(reached.counts)
    totals[filled] = operation.reduceat(numbers, reached.starts[filled])
    return totals


def _collect_tags(reached: Reached, cells: pa.Array) -> pa.Array:
    """Collect each key's distinct texts, or the distinct tags in its lists, in order."""
    owners, places = reached.owners, reached.places
    if cells.type == TAGS:
        lists = cells.take(places)
        owners, cells = np.repeat(owners, pc.list_value_length(lists).to_numpy()), lists.flatten()
        places = np.arange(len(cells))
    tags = pc.unique(cells).drop_null().sort()
    pairs = np.sort(owners << 32 | pc.index_in(cells, tags).fill_null(0).to_numpy()[places])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return tag_lists(
        np.bincount(pairs >> 32, minlength=reached.size + 1), tags.take(pairs & 0xFFFFFFFF), None
    )


def _no_tables(path: JoinPath) -> pa.Table:
    raise InputError(
        f"The rule reads the table {path[-1].table!r} too; pass it with {option('related', ...)}."
    )


@dataclass(frozen=True)
class LinkedRows:
    """This evaluates any expression or condition, for rows whose linked rows it can get.

    What it finds for the keys of one batch of rows is kept for the next.
    """

    # The table at the end of a path. It may lack the rows that no row in question is linked with.
    table_at: Callable[[JoinPath], pa.Table] = _no_tables
    start: JoinPath = ()  # the path to the table whose rows it is asked about
    _known: dict[Any, Any] = field(default_factory=dict)

    def values(self, expression: Expression, rows: ArrowRows) -> pa.Array:
        """Return the value of each row: null where it is missing, and a list where it is tags."""
        if not isinstance(expression, Linked):
            return values_of(expression, rows)
        by_key = self._cached(("values", expression), lambda: self.values_by_key(expression))
        places = self.owners_of(expression.path, rows)
        return by_key.take(np.where(places < 0, len(by_key) - 1, places))

    def passes(self, expression: Expression, condition: Condition, rows: ArrowRows) -> Cells:
        """Tell which rows pass a condition. Null stands for false."""
        if not isinstance(expression, Linked):
            return passes(expression, condition, input_cells(expression, rows))
        sought, if_found = expression.sought(condition)
        found = self._cached(("keys", expression, sought), lambda: self._keys_with(expression, sought))
        return pa.array((_places_among(leaving_keys(rows, expression.path[0]), found) >= 0) == if_found)

    def owners_of(self, path: JoinPath, rows: ArrowRows) -> np.ndarray:
        """Return the place of each row's key among the keys of `reached`, or -1."""

        def find() -> tuple[np.ndarray, ArrowRows]:
            """The cache key is `id(rows)`; hold a reference so that Python cannot reuse it."""
            return _places_among(leaving_keys(rows, path[0]), self.reached(path[:1]).keys), rows

        is_streamed = isinstance(rows, pa.RecordBatch)
        return (find() if is_streamed else self._cached(("owners", path[0], id(rows)), find))[0]

    def reached(self, path: JoinPath) -> Reached:
        def follow() -> Reached:
            if len(path) == 1:
                return Reached.by_key(self.table_at(self.start + path), path[0].other)
            return self.reached(path[:-1]).then(path[-1].own, self.at(path[:-1]).reached(path[-1:]))

        return self._cached(("reached", path), follow)

    def at(self, path: JoinPath) -> "LinkedRows":
        """Return the same evaluator for the rows at the end of a path."""
        return replace(self, start=self.start + path)

    def beside(self, names: Collection[str], table_at: Callable[[JoinPath], pa.Table]) -> "LinkedRows":
        """Return an evaluator that also reads these tables, and starts with all that this one has found."""

        def either(path: JoinPath) -> pa.Table:
            return (table_at if path and path[-1].table in names else self.table_at)(path)

        return LinkedRows(either, self.start, dict(self._known))

    def values_by_key(self, expression: Linked) -> pa.Array:
        """Return the value for each key of the path, and last for a key that finds no row."""
        if isinstance(expression, Lookup):
            reached = self.reached(expression.path)
            has_row = np.r_[reached.counts > 0, False]
            first = np.r_[reached.places, 0][np.r_[reached.starts, 0]]
            return typed_values(expression.of, reached.table).take(pa.array(first, mask=~has_row))
        reached, of = self.passing(expression.path, expression.where), expression.of
        if isinstance(of, Lookup) and not expression.where:
            reached, of = self.reached(expression.path + of.path), of.of
        elif isinstance(of, Lookup):
            reached, of = reached.then(of.columns, self.at(expression.path).reached(of.path)), of.of
        return _summarise(expression, reached, typed_values(of, reached.table) if of else None)

    def _keys_with(self, expression: Linked, sought: Condition) -> Keys:
        tests: Sequence[RowTest] | None
        if isinstance(expression, Lookup):
            tests = [RowTest(expression.of, sought)]
        elif expression.function in ("exists", "tags"):
            tests = expression.tests_for(sought)
        else:
            value, values = StoredColumn(Column("", expression.type)), self.values_by_key(expression)
            return self._kept_keys(expression.path, passes(value, sought, values[:-1]).fill_null(False))
        if tests is None:
            return [part[:0] for part in self.reached(expression.path).keys]
        return self._kept_keys(expression.path, self.passing(expression.path, tests).counts > 0)

    def _kept_keys(self, path: JoinPath, kept: Any) -> Keys:
        return [part.filter(kept) for part in self.reached(path).keys]

    def passing(self, path: JoinPath, tests: Sequence[RowTest]) -> Reached:
        def flags(test: RowTest) -> np.ndarray:
            passed = self.at(path).passes(test.expression, test.condition, self.reached(path).table)
            return np.asarray(passed.fill_null(False), bool)

        reached = self.reached(path)
        for test in tests:
            reached = reached.only(self._cached(("flags", path, test), partial(flags, test)))
        return reached

    def _cached(self, key: tuple, compute: Callable[[], Any]) -> Any:
        if (self.start, key) not in self._known:
            self._known[self.start, key] = compute()
        return self._known[self.start, key]


UNLINKED = LinkedRows()  # for rules that read no other table


def feature_values(feature: Feature, rows: ArrowRows, linked: LinkedRows = UNLINKED) -> pa.Array:
    return linked.values(feature.expression, rows)
