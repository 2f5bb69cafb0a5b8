"""Find the columns of the main table that give a dated example's event away.

The table holds only today's cells. One that was written at the event, such as a status, would make a perfect
rule that finds nobody beforehand. Such a column looks like a true reason, as nearly all the examples have a
value that most rows lack. So it takes a further sign, and none of them reads what an example did later.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.joins import LinkedRows
from pcquery.arrow.moments import came_before, cutoffs_of, moments_of
from pcquery.arrow.values import typed_values
from pcquery.data.profile.column_names import name_words
from pcquery.learning.features.coders import value_counts
from pcquery.rules.expressions import Age, Cell, Dated, Summary
from pcquery.rules.expressions.base import underived
from pcquery.rules.rule import Feature

GIVES_EVENT_AWAY = "seems to be written at the event or after it; to use it anyway, name it among the columns"

_MIN_HOLDERS = 0.9  # A mark of the event is held by this share of the examples,
_MAX_SHARE = 0.5  # and by no more than this share of the table.
_MIN_SUPPORT = 3  # examples with a value
_MIN_PURITY = 0.7  # A mark is the event's if this share of its rows are examples.
_MAX_LATER = 0.5  # A date is the event's, or is kept up to date, if it lies after the day in more rows.
# A mark is also the event's if its rows go quiet: from the first days to the last, the share of them that are
# active falls to this much of what it does among the other rows. So many must have been active to begin with.
_MAX_STILL_ACTIVE = 0.35
_MIN_ACTIVE = 15
_OUTCOMES = {
    "status", "state", "stage", "outcome", "result", "reason", "active", "inactive", "churn", "churned",
    "cancel", "cancelled", "canceled", "cancellation", "closed", "left", "lost", "won", "converted", "ended",
    "terminated", "termination", "deleted", "failed", "resigned", "attrition", "exited", "former", "lapsed",
    "defaulted",
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class EventMarks:
    today: pa.Table  # a sample of the table as it is now
    rows: int  # how many that stands for
    compared: pa.Table  # the rows that the examples are compared with, with their cutoffs
    examples: pa.Table  # with their cutoffs
    listed: int  # how many examples there are, of which those may be a sample
    linked: LinkedRows
    recencies: Sequence[Summary]  # for each table of events, the days since its latest row

    def columns(self, features: Sequence[Feature], began: Dated | None) -> Iterator[str]:
        """Name the columns of these features that give the event away. `began` is the table's time index."""
        for cell, date in {
            underived(feature.expression): _date_of(feature) for feature in reversed(features)
        }.items():
            if not isinstance(cell, Cell) or (began and cell.columns == began.columns):
                continue
            if self._lies_later(date) if date else self._has_mark(cell):
                yield cell.column.name

    def _lies_later(self, date: Dated) -> bool:
        def share(rows: pa.Table) -> float:
            moments = moments_of(typed_values(date, rows))
            return float((~np.isnat(moments) & ~came_before(moments, cutoffs_of(rows))).mean())

        return max(share(self.examples), share(self.compared)) > _MAX_LATER

    def _has_mark(self, cell: Cell) -> bool:
        """Try as marks that the cell is filled at all, and that it has one of the examples' own values."""
        own, usual, compared = (
            typed_values(cell, rows) for rows in (self.examples, self.today, self.compared)
        )
        marks = [(set[str](), [np.asarray(values.is_valid()) for values in (own, usual, compared)])]
        if cell.type != "list" and own.type == usual.type:
            held = value_counts(own).filter(pc.field("counts") >= min(_MIN_SUPPORT, len(own)))["values"]
            held = pa.concat_arrays([*held.chunks, own.filter(own.is_null())[:1]])
            words = {
                word for value in held.to_pylist() if isinstance(value, str) for word in name_words(value)
            }
            marks.append((words, [np.asarray(pc.is_in(values, held)) for values in (own, usual, compared)]))
        for words, (by_examples, by_table, by_compared) in marks:
            if by_examples.mean() < _MIN_HOLDERS or by_table.mean() > _MAX_SHARE:
                continue
            is_pure = by_examples.mean() * self.listed >= _MIN_PURITY * by_table.mean() * self.rows
            is_named = not _OUTCOMES.isdisjoint({*words, *name_words(cell.label)})
            if is_pure or is_named or self._go_quiet(by_compared):
                return True
        return False

    def _go_quiet(self, is_marked: np.ndarray) -> bool:
        """Compare the first quarter of the days with the last. A row is active if newer than the median."""
        cutoffs = cutoffs_of(self.compared)
        first, last = np.sort(cutoffs)[[len(cutoffs) // 4, len(cutoffs) * 3 // 4]]
        groups = [
            rows & days for rows in (is_marked, ~is_marked) for days in (cutoffs <= first, cutoffs >= last)
        ]
        for recency in self.recencies if first < last and all(map(np.any, groups)) else ():
            days = self.linked.values(recency, self.compared).cast(pa.float64()).fill_null(np.inf).to_numpy()
            is_active = days <= np.median(days[np.isfinite(days)]) if np.isfinite(days).any() else days < 0
            early, late, others_early, others_late = (is_active[rows].mean() for rows in groups)
            has_fallen = late * others_early < _MAX_STILL_ACTIVE * early * others_late
            if has_fallen and is_active[groups[0]].sum() >= _MIN_ACTIVE:
                return True
        return False


def _date_of(feature: Feature) -> Dated | None:
    return feature.expression.of if isinstance(feature.expression, Age) else None
