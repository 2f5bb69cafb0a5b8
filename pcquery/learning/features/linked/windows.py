"""The windows over which dated examples' linked rows are summarised, such as the last 30 days.

A *clock* is the age of a linked row by its table's time index. A window is an upper bound on it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pcquery.learning.features.cuts import Cuts
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Age, Lookup, RowExpression, Summary
from pcquery.rules.expressions.linked import RowTest, innermost

WINDOWS = (7, 14, 30, 90, 365)  # in days
WINDOW_CUTS = Cuts(tuple(days + 1 for days in WINDOWS), np.array(WINDOWS) + 1, np.ones(len(WINDOWS)))


def is_clock(expression: RowExpression | Lookup) -> bool:
    return isinstance(age := innermost(expression), Age) and age.is_index


def in_windows(summaries: Sequence[Summary], clock: RowExpression | Lookup) -> Iterator[Summary]:
    """Yield each count, sum and mean in each window. The search for witnesses stands in for the extremes."""
    for summary in summaries:
        if summary.function in ("exists", "count", "sum", "mean"):
            for cut in WINDOW_CUTS.values:
                yield replace(summary, where=(RowTest(clock, Range(clock.name, high=cut)),))


def up_to_the_day(summary: Summary, clock: RowExpression | Lookup) -> Summary:
    """Keep later rows out of a summary over all time, as a concept that is pinned to a day needs."""
    if summary.window or summary.of == clock:
        return summary
    return replace(summary, where=(*summary.where, RowTest(clock, Range(clock.name, low=0))))
