"""The rows of a complete list's table that learning has fetched, each with its label."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import UNLINKED, LinkedRows
from pcquery.arrow.mask import passing
from pcquery.data.examples.finding import is_among
from pcquery.data.examples.whole_lists import held_out
from pcquery.learning.training import TrainingData
from pcquery.rules.expressions import Expression
from pcquery.rules.rule import Rule


class Batch(NamedTuple):
    rows: pa.Table
    linked: LinkedRows


@dataclass(frozen=True)
class Pool:
    """The first batch has fair samples of both kinds of row. Later ones have rows that a rule got wrong."""

    data: TrainingData
    batches: tuple[Batch, ...]
    labels: np.ndarray
    is_held_out: np.ndarray  # of the first batch
    _values: dict[Expression, pa.Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, data: TrainingData, others: pa.Table, seed: int) -> "Pool":
        said = pa.concat_tables([data.examples, data.yes, data.negatives, data.no])
        others = others.filter(_are_new(others, said, data))
        rows = pa.concat_tables([said, others]).combine_chunks()
        labels = np.arange(len(rows)) < len(data.examples) + len(data.yes)
        flags = [
            held_out(data.examples, data.identity, seed),
            np.zeros(len(said) - len(data.examples), bool),
            held_out(others, _telling(data), seed),
        ]
        # The others of a list of keys come from the sample, whose linked rows are here already.
        linked = _linked(rows, data) if isinstance(data.whole_list, str) else data.linked
        return cls(data, (Batch(rows, linked),), labels, np.concatenate(flags))

    @property
    def rows(self) -> pa.Table:
        return pa.concat_tables(batch.rows for batch in self.batches)

    def with_rows(self, listed: pa.Table, others: pa.Table) -> "Pool":
        """Add the rows that are not here yet. With none, return this very pool."""
        rows = pa.concat_tables([listed, others])
        if not len(rows) or not (is_new := _are_new(rows, self.rows, self.data)).any():
            return self
        labels, rows = (np.arange(len(rows)) < len(listed))[is_new], rows.filter(is_new).combine_chunks()
        batches = (*self.batches, Batch(rows, _linked(rows, self.data)))
        return Pool(self.data, batches, np.r_[self.labels, labels], self.is_held_out)

    def only(self, kept: np.ndarray) -> "Pool":
        """Keep some rows of a pool that has one batch."""
        [(rows, linked)] = self.batches
        return Pool(self.data, (Batch(rows.filter(kept), linked),), self.labels[kept], self.is_held_out[kept])

    def values(self, expression: Expression) -> pa.Array:
        if expression not in self._values:
            parts = [linked.values(expression, rows) for rows, linked in self.batches]
            self._values[expression] = pa.concat_arrays([part.cast(parts[0].type) for part in parts])
        return self._values[expression]

    def passing(self, rule: Rule) -> np.ndarray:
        return np.concatenate([np.asarray(passing(rule, *batch), bool) for batch in self.batches])

    def errors(self, rule: Rule) -> int:
        return int((self.passing(rule) != self.labels).sum())


def _linked(rows: pa.Table, data: TrainingData) -> LinkedRows:
    # Rows that a rule gets wrong may have far more linked rows than usual, so they get a whole sample's room.
    return data.linking.fetched(rows, min(len(rows), len(data.sample)) // 2)[1] if data.linking else UNLINKED


def _telling(data: TrainingData) -> list[str]:
    """Name columns that tell any two rows apart, as far as a rule could."""
    if data.key and data.identity == data.key:
        return list(data.key)
    return [column.name for column in data.sample.schema if column_type(column)]


def _are_new(rows: pa.Table, known: pa.Table, data: TrainingData) -> np.ndarray:
    return ~is_among(rows.select(_telling(data)), known)
