"""Which rows of a linked table belong to which key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import present
from pcquery.arrow.formulas import doubles
from pcquery.rules.columns import Column

Keys = list[pa.Array]  # an array for each column of a key


@dataclass(frozen=True)
class Reached:
    """The rows at the end of a path. A row that is reached in two ways is here twice, as in SQL."""

    keys: Keys  # the different ones by which the path is entered, sorted
    owners: np.ndarray  # for each reached row, the place of its key; rising
    places: np.ndarray  # and its place in `table`
    table: pa.Table

    @classmethod
    def by_key(cls, table: pa.Table, columns: Sequence[Column]) -> "Reached":
        cells = keys_of(table, columns)
        different = distinct_keys(cells)
        owners = places_among(cells, different)
        places = np.argsort(owners, kind="stable")[(owners < 0).sum() :]
        return cls(different, owners[places], places, table)

    @property
    def size(self) -> int:
        return len(self.keys[0])

    @cached_property
    def counts(self) -> np.ndarray:
        """Of the rows of each key."""
        return np.bincount(self.owners, minlength=self.size)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def then(self, columns: Sequence[Column], following: "Reached") -> "Reached":
        """One join further, by these columns of the reached rows."""
        found = places_among(keys_of(self.table, columns), following.keys)[self.places]
        owners, found = self.owners[found >= 0], found[found >= 0]
        repeats = following.counts[found]
        within = np.arange(repeats.sum()) - np.repeat(repeats.cumsum() - repeats, repeats)
        places = following.places[np.repeat(following.starts[found], repeats) + within]
        return Reached(self.keys, np.repeat(owners, repeats), places, following.table)

    def only(self, kept: np.ndarray) -> "Reached":
        """With a flag for each row of `table`."""
        taken = kept[self.places]
        return Reached(self.keys, self.owners[taken], self.places[taken], self.table)


def keys_of(rows: pa.Table | pa.RecordBatch, columns: Sequence[Column]) -> Keys:
    return [present(rows[column.name]) for column in columns]


def distinct_keys(keys: Keys) -> Keys:
    """Sorted, and without those that have a missing part."""
    if len(keys) == 1:
        return [pc.unique(_comparable(keys[0])).drop_null().sort()]
    names = list(map(str, range(len(keys))))
    table = pa.table(list(map(_comparable, keys)), names=names).drop_null().group_by(names).aggregate([])
    return [each.combine_chunks() for each in table.sort_by([(name, "ascending") for name in names]).columns]


def places_among(keys: Keys, known: Keys) -> np.ndarray:
    """The place of each key among some different ones, or -1."""
    if len(keys) == 1:
        return _index_in(keys[0], known[0])
    own, theirs = np.zeros(len(keys[0]), np.int64), np.zeros(len(known[0]), np.int64)
    for part, known_part in zip(keys, known, strict=True):
        codes, size = _index_in(part, known_part), len(known_part)
        own = np.where((own < 0) | (codes < 0), -1, own * size + codes)
        theirs = theirs * size + _index_in(known_part, known_part)
        own, theirs = (_index_in(pa.array(each), pa.array(theirs)) for each in (own, theirs))
    return own


def _index_in(cells: pa.Array, known: pa.Array) -> np.ndarray:
    if cells.null_count == len(cells) or not len(known):  # and so perhaps of no type
        return np.full(len(cells), -1)
    cells, known = _comparable(cells), _comparable(known)
    if cells.type != known.type:
        cells, known = _in_one_type(cells, known)
    return pc.index_in(cells, known).fill_null(-1).to_numpy().astype(np.int64)


def _comparable(cells: pa.Array) -> pa.Array:
    """Infinity is no key, and the two zeros are one."""
    if not pa.types.is_floating(cells.type):
        return cells
    return pc.if_else(pc.is_finite(cells), pc.add(cells.cast(pa.float64()), 0.0), None)


def _in_one_type(*both: pa.Array) -> list[pa.Array]:
    kinds = [each.type for each in both]
    if any(map(pa.types.is_floating, kinds)):
        return [doubles(each) for each in both]
    if any(map(pa.types.is_temporal, kinds)):
        return [each.cast(pa.timestamp("us"), safe=False) for each in both]
    is_whole = all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in kinds)
    common = pa.int64() if is_whole else pa.decimal256(76, max(getattr(kind, "scale", 0) for kind in kinds))
    return [each.cast(common) for each in both]
