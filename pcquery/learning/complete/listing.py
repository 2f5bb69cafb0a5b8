"""Hold a rule against a complete list, on the whole table.

The database says which rows the rule selects. For a list of keys, it sends just their keys, and Arrow
compares them. So no statement holds the whole list, and no table has to be written.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pcquery.data.examples.finding import find, is_among, row_labels, scalars
from pcquery.data.examples.unnamed import joined
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.learning.training import TrainingData
from pcquery.limits import SAMPLED_EXAMPLES
from pcquery.rules.rule import Rule
from pcquery.sql.nodes import Node, is_null, when, word

_WRONG_ROWS = 2000  # of each kind are fetched


@dataclass(frozen=True)
class Verdict:
    """How a rule's rows differ from the list. Only some of the wrong rows are here, if they are many."""

    hits: int
    extra: int
    missing: int
    extra_rows: pa.Table
    missing_rows: pa.Table


class Listing(ABC):
    """A complete list of some rows of a source."""

    def __init__(self, data: TrainingData) -> None:
        self.data, self.source = data, data.source
        self.not_found: list[str] = []  # These entries were not sampled, and turned out to name no row.
        self._verdicts: dict[Rule, Verdict] = {}

    @staticmethod
    def of(data: TrainingData) -> "Listing":
        return _Picked(data, data.whole_list) if isinstance(data.whole_list, str) else _Keyed(data)

    def judge(self, rule: Rule) -> Verdict:
        if (bare := rule.bare()) not in self._verdicts:
            self._verdicts[bare] = self._judge(bare)
        return self._verdicts[bare]

    @property
    @abstractmethod
    def size(self) -> int:
        """Count the listed rows, as far as that is known before a rule has been judged."""

    @abstractmethod
    def others(self) -> pa.Table:
        """Return a fair sample of the rows that are not listed."""

    @abstractmethod
    def _judge(self, rule: Rule) -> Verdict: ...


class _Picked(Listing):
    """The list is the rows that pass a predicate."""

    def __init__(self, data: TrainingData, predicate: str) -> None:
        super().__init__(data)
        self._listed, _ = self.source.satisfying(predicate, data.today)
        self._others = _failing(self.source, self._listed.filters[-1])

    @property
    def size(self) -> int:
        return self._listed.count()

    def others(self) -> pa.Table:
        return bounded_sample(self._others, self.data.sample_size, key=self.data.key)

    def _judge(self, rule: Rule) -> Verdict:
        extra, missing = self._others.within(rule), _failing(self._listed, self.source.test(rule))
        rows = (
            bounded_sample(part, _WRONG_ROWS, key=self.data.key)
            if part.count()
            else part.schema.empty_table()
            for part in (extra, missing)
        )
        return Verdict(self._listed.count() - missing.count(), extra.count(), missing.count(), *rows)


class _Keyed(Listing):
    """The list is some keys or, without a key, the cells that tell its rows apart."""

    def __init__(self, data: TrainingData) -> None:
        super().__init__(data)
        parts = [data.examples, data.yes]
        names = list(data.identity)
        if isinstance(data.whole_list, pa.Table):
            parts, names = [*parts, data.whole_list], data.whole_list.column_names
        keys = pa.concat_tables(_comparable(part.select(names)) for part in parts)
        self._keys = _distinct(keys.filter(~is_among(keys, pa.concat_tables([data.negatives, data.no]))))

    @property
    def size(self) -> int:
        if not self.data.population.clauses or self.data.whole_list is None:
            return len(self._keys)
        listed = 1 - len(self.others()) / len(self.data.sample)  # Some keys lie outside the population.
        return max(round(listed * self.data.rows), len(self.data.examples))

    def others(self) -> pa.Table:
        return self.data.sample.filter(
            ~is_among(self.data.sample.select(self._keys.column_names), self._keys)
        )

    def _judge(self, rule: Rule) -> Verdict:
        selected = _comparable(self.source.within(rule).only(self._keys.column_names).head(None))
        own, theirs = np.split(row_labels(self._keys, selected), [len(self._keys)])
        is_missing, is_extra = ~np.isin(own, theirs), ~np.isin(theirs, own)
        missing = int(is_missing.sum())
        asked = _some(self._keys.filter(is_missing), missing if missing <= SAMPLED_EXAMPLES else _WRONG_ROWS)
        found = find(self.source, asked)
        if not (is_there := is_among(asked, found.rows)).all():
            self._settle(asked.filter(~is_there), found.rows, [bool(rows) for rows in found.hits], is_there)
            if missing == len(asked):
                return self._judge(rule)
        extra = find(self.source, _some(selected.filter(is_extra), _WRONG_ROWS)).rows
        # If only some of the missing entries were looked up, the others are found as often.
        missing = (
            len(found.rows)
            if missing == len(asked)
            else round(missing * np.mean(list(map(bool, found.hits))))
        )
        return Verdict(
            hits=int((~is_extra).sum()),
            extra=int(is_extra.sum()),
            missing=missing,
            extra_rows=extra,
            missing_rows=_some(found.rows, _WRONG_ROWS, self._keys.column_names),
        )

    def _settle(self, unknown: pa.Table, found: pa.Table, has_hit: list[bool], is_there: np.ndarray) -> None:
        """Drop the entries that are no row's key. One that is spelled otherwise gives way to its row's."""
        lost = unknown.filter(~np.array(has_hit)[~is_there])
        self.not_found += [joined(list(row.values())) for row in lost.to_pylist()]
        kept = self._keys.filter(~is_among(self._keys, unknown))
        self._keys = _distinct(pa.concat_tables([kept, _comparable(found.select(kept.column_names))]))


def _failing(source: Source, test: Node) -> Source:
    """Keep the rows for which a test is false or NULL."""
    return source.where(is_null(when(test, word("1"))))


def _comparable(keys: pa.Table) -> pa.Table:
    return pa.table({name: scalars(keys[name]) for name in keys.column_names})


def _distinct(keys: pa.Table) -> pa.Table:
    return keys.group_by(keys.column_names, use_threads=False).aggregate([]).select(keys.column_names)


def _some(rows: pa.Table, most: int, by: list[str] | None = None) -> pa.Table:
    """Take at most so many rows, evenly from the first key to the last."""
    rows = rows.sort_by([(name, "ascending") for name in by or rows.column_names])
    return rows.take(np.linspace(0, len(rows), min(most, len(rows)), endpoint=False).astype(np.int64))
