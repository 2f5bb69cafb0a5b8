"""Examples that come in groups: whole albums, all of a customer's orders, or copies of one row.

Ten tracks of one album are hardly more evidence than one. Such groups show in a column whose values
each have few rows, where an example's fellows are examples too far more often than a fair draw explains.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type
from pcquery.data.examples.finding import row_labels, scalars
from pcquery.data.examples.identity import rows_sharing
from pcquery.data.profile.roles import IDENTIFIERS, ROW_NUMBERS, feature_for
from pcquery.data.source import Source

_MIN_REPEATS = 0.2  # the share of the examples that repeat a group, below which groups change no figure
_MIN_TABLE_GROUPS = 20  # a column of fewer values holds kinds of row, such as genres, and not groups
# So does one whose values are common: a group has at most 1% of the table, between these numbers of rows.
_MAX_GROUP_SHARE = 0.01
_GROUP_ROWS = (30, 500)

# The least share of an example's fellows that are examples too. A column that a rule may test needs more.
_MIN_TAKEN = 0.2
_MIN_TAKEN_OF_FEATURE = 0.3
# A handful of groups must be nearly whole, since "songs by these two" is a concept if it leaves songs to
# find. So must groups of a handful of examples, which a large fair draw gives too.
_NEARLY_WHOLE = 0.75
_HANDFUL = 3


@dataclass(frozen=True)
class Grouping:
    columns: tuple[str, ...]  # that the rows of a group share; none if they are copies of one row
    labels: np.ndarray  # the group of each example

    @property
    def count(self) -> int:
        return len(np.unique(self.labels))

    @property
    def weights(self) -> np.ndarray:
        """Of each example, so that each group counts as one."""
        return 1 / np.bincount(self.labels)[self.labels]


def given_groups(examples: pa.Table, columns: Sequence[str]) -> Grouping | None:
    """The groups by columns that a user named. None if every example stands alone."""
    found = Grouping(tuple(columns), _labels(examples.select(columns), examples[:0]))
    return found if found.count < len(examples) else None


@dataclass(frozen=True)
class GroupFinder:
    """Looks in every column, also those that no rule may test."""

    source: Source
    sample: pa.Table
    examples: pa.Table
    left_out: dict[str, str]  # why each column is no feature

    def find(self) -> Grouping | None:
        """The coarsest grouping that there is evidence for."""
        return min(self._groupings(), key=lambda grouping: grouping.count, default=None)

    def _groupings(self) -> Iterator[Grouping]:
        scalar = sorted(f.name for f in self.sample.schema if column_type(f) not in (None, "list"))
        for name in scalar:
            if (found := self._by([name])) and self._is_scattered(name):
                yield found
        telling = [
            name for name in scalar if self.left_out.get(name) not in ("the key", ROW_NUMBERS, IDENTIFIERS)
        ]
        if len(telling) > 1 and (found := self._by(telling)):
            yield Grouping((), found.labels)

    def _by(self, columns: list[str]) -> Grouping | None:
        own = self.examples.select(columns)
        grouping = Grouping(tuple(columns), _labels(own, own[:0]))
        if not 1 < grouping.count <= (1 - _MIN_REPEATS) * len(own) or not self._has_small_groups(own):
            return None
        is_feature = any(name not in self.left_out for name in columns)
        least = _MIN_TAKEN_OF_FEATURE if is_feature else _MIN_TAKEN
        if grouping.count <= _HANDFUL or _group_sizes(own, own[:0])[0].mean() <= _HANDFUL + 1:
            least = _NEARLY_WHOLE
        return grouping if self._share_taken(own) >= least else None

    def _has_small_groups(self, own: pa.Table) -> bool:
        """By the sample, where a group may well have one row that stands for thousands."""
        rows = self.source.count()
        sampled = _sampled_sizes(own, self.sample)
        most = np.clip(_MAX_GROUP_SHARE * rows, *_GROUP_ROWS)
        if (np.median(sampled) - 1) * rows / len(self.sample) > most:
            return False
        return len(np.unique(row_labels(self.sample.select(own.schema.names), own[:0]))) >= _MIN_TABLE_GROUPS

    def _share_taken(self, own: pa.Table) -> float:
        """Of all the pairs of an example and another row of its group, the share that are two examples."""
        filled = own.drop_null() if own.num_columns == 1 else own
        taken, held = _group_sizes(own, rows_sharing(self.source, self.sample, filled))
        return float((taken - 1).sum() / (np.maximum(held, taken) - 1).sum())

    def _is_scattered(self, name: str) -> bool:
        """Neighbouring values of an ordered column, such as five years in a row, are a range."""
        if feature_for(self.sample.schema.field(name), self.sample[name]).role != "range":
            return True
        cells, own = scalars(self.sample[name]), scalars(self.examples[name]).drop_null()
        known = pc.unique(pa.concat_arrays([cells.drop_null(), own])).sort()
        places = np.unique(pc.index_in(own, known))
        return bool(len(places) > 1 and np.median(np.diff(places)) > 2)


def _group_sizes(own: pa.Table, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """For each example, how many examples and how many of the rows are in its group."""
    of_examples, of_rows = np.split(_labels(own, rows), [len(own)])
    size = of_examples.max() + 1
    return np.bincount(of_examples)[of_examples], np.bincount(of_rows, minlength=size)[of_examples]


def _sampled_sizes(own: pa.Table, sample: pa.Table) -> np.ndarray:
    """The second of `_group_sizes`. Every column comes through here, and one alone can be counted quickly."""
    if own.num_columns > 1:
        return _group_sizes(own, sample)[1]
    cells = scalars(own[0])
    values = pc.unique(cells)
    found = pc.index_in(scalars(sample[own.schema.names[0]]), values).drop_null()
    return np.bincount(found, minlength=len(values))[pc.index_in(cells, values)] * ~_is_blank(own[0])


def _labels(own: pa.Table, rows: pa.Table) -> np.ndarray:
    """The group of each example, and then of each row. An example with no value stands alone."""
    labels = row_labels(own, rows)
    blank = np.flatnonzero(np.all([_is_blank(column) for column in own.columns], axis=0))
    labels[blank] = labels.max() + 1 + np.arange(len(blank))
    return labels


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    cells = scalars(column)
    return np.asarray(pc.equal(cells, "").fill_null(True) if cells.type == pa.string() else cells.is_null())
