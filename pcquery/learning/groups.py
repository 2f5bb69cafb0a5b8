"""Finding examples that come in groups: whole albums, all of a customer's orders, or copies of one row.

Ten tracks of one album are hardly more evidence than one. Such groups show in a column whose values
each have few rows, and where the rows that share an example's value are examples far more often than a fair
draw would explain.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.joins import feature_values
from pcquery.data.examples.finding import row_labels, scalars
from pcquery.data.examples.identity import rows_sharing
from pcquery.data.profile.column_names import scalar_names
from pcquery.data.profile.roles import IDENTIFIERS, KEY, ROW_NUMBERS, feature_for
from pcquery.data.source import Source
from pcquery.rules.rule import Feature

_MIN_REPEATS = 0.2  # unless this share of the examples repeat a group, groups change no figure
_MIN_TABLE_GROUPS = 20  # a column of fewer values holds kinds of row, such as genres, and not groups
# So does a column whose values are common. A group has at most this share of the table's rows, and that
# limit is kept between these two numbers of rows.
_MAX_GROUP_SHARE = 0.01
_GROUP_ROWS = (30, 500)
_HEAD_ROWS = 8192  # so many sampled rows mostly suffice to show that a column's values are common

# At least this share of the other rows in an example's group must be examples too. A column that a rule may
# test needs more.
_MIN_TAKEN = 0.2
_MIN_TAKEN_OF_FEATURE = 0.3
# A handful of groups must be nearly whole, since "songs by these two" is a concept if it leaves songs to
# find. So must groups of a handful of examples, which a large fair draw gives too.
_NEARLY_WHOLE = 0.75
_HANDFUL = 3


@dataclass(frozen=True)
class Grouping:
    columns: tuple[str, ...]  # what the rows of a group share; empty if they are copies of one row
    labels: np.ndarray  # the group of each example

    @property
    def count(self) -> int:
        return len(np.unique(self.labels))

    @property
    def weights(self) -> np.ndarray:
        """Weigh each example so that each group counts as one."""
        return 1 / np.bincount(self.labels)[self.labels]


def given_groups(examples: pa.Table, columns: Sequence[str]) -> Grouping | None:
    """Group the examples by columns that a user named. Return None if every example stands alone."""
    found = Grouping(tuple(columns), _labels(examples.select(columns), examples[:0]))
    return found if found.count < len(examples) else None


@dataclass(frozen=True)
class GroupFinder:
    """A search for groups in every column, including those that learning leaves out."""

    source: Source
    sample: pa.Table
    examples: pa.Table
    left_out: dict[str, str]  # the reason for each column that learning leaves out
    barred: Collection[str] = ()  # columns that tell of the examples' event, and so are shared by no accident
    features: Sequence[Feature] = ()  # how learning reads the columns

    def find(self) -> Grouping | None:
        """Return the coarsest grouping that there is evidence for."""
        return min(self._groupings(), key=lambda grouping: grouping.count, default=None)

    def _groupings(self) -> Iterator[Grouping]:
        scalar = sorted(name for name in scalar_names(self.sample.schema) if name not in self.barred)
        for name in scalar:
            if (found := self._group_by([name])) and self._is_scattered(name):
                yield found
        telling = [name for name in scalar if self.left_out.get(name) not in (KEY, ROW_NUMBERS, IDENTIFIERS)]
        if len(telling) > 1 and (found := self._group_by(telling)):
            yield Grouping((), found.labels)

    def _group_by(self, columns: list[str]) -> Grouping | None:
        """Group the examples by some columns, if they take up enough of the table's small groups."""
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
        """Tell whether the examples' values each have few rows, and the table has many such values."""
        rows = self.source.count()
        most = np.clip(_MAX_GROUP_SHARE * rows, *_GROUP_ROWS)
        # A value that is too common in the head alone is so in the whole sample, which then is not read.
        parts = [self.sample[:_HEAD_ROWS], self.sample] if len(self.sample) > _HEAD_ROWS else [self.sample]
        for part in parts:
            # One sampled row may stand for thousands and still be of a small group, so it is not counted.
            if (np.median(_sampled_sizes(own, part)) - 1) * rows / len(self.sample) > most:
                return False
        return len(np.unique(row_labels(self.sample.select(own.schema.names), own[:0]))) >= _MIN_TABLE_GROUPS

    def _share_taken(self, own: pa.Table) -> float:
        """Return the share of the other rows in the examples' groups that are examples too."""
        filled = own.drop_null() if own.num_columns == 1 else own
        taken, held = _group_sizes(own, rows_sharing(self.source, self.sample, filled, whole=False))
        return float((taken - 1).sum() / (np.maximum(held, taken) - 1).sum())

    def _is_scattered(self, name: str) -> bool:
        """Tell whether the examples' values lie apart. Five years in a row would be a range instead.

        Tags describe a row, also where they are joined in one text.
        """
        read = (feature for feature in self.features if feature.expression.label == name)
        feature = next(read, None) or feature_for(self.sample.schema.field(name), self.sample[name])
        if feature.role != "range":
            return feature.role == "category"
        cells, own = (scalars(feature_values(feature, rows)) for rows in (self.sample, self.examples))
        own = own.drop_null()
        known = pc.unique(pa.concat_arrays([cells.drop_null(), own])).sort()
        places = np.unique(pc.index_in(own, known))
        return bool(len(places) > 1 and np.median(np.diff(places)) > 2)


def _group_sizes(own: pa.Table, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Count, for each example, the examples and the rows that are in its group."""
    of_examples, of_rows = np.split(_labels(own, rows), [len(own)])
    size = of_examples.max() + 1
    return np.bincount(of_examples)[of_examples], np.bincount(of_rows, minlength=size)[of_examples]


def _sampled_sizes(own: pa.Table, sample: pa.Table) -> np.ndarray:
    """Count the sampled rows in each example's group. One column, the usual case, takes a faster way."""
    if own.num_columns > 1:
        return _group_sizes(own, sample)[1]
    cells = scalars(own[0])
    values = pc.unique(cells)
    found = pc.index_in(scalars(sample[own.schema.names[0]]), values).drop_null()
    sizes = np.bincount(found, minlength=len(values))[pc.index_in(cells, values)]
    return np.where(_is_blank(own[0]), 0, sizes)


def _labels(own: pa.Table, rows: pa.Table) -> np.ndarray:
    """Number the group of each example, and then of each row. An example with no value stands alone."""
    labels = row_labels(own, rows)
    blank = np.flatnonzero(np.all([_is_blank(column) for column in own.columns], axis=0))
    labels[blank] = labels.max() + 1 + np.arange(len(blank))
    return labels


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    cells = scalars(column)
    return np.asarray(pc.equal(cells, "").fill_null(True) if cells.type == pa.string() else cells.is_null())
