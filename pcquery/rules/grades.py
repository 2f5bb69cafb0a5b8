"""Adding up the points of several ranges on one feature, so that they read as one graded line."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from pcquery.rules.conditions import Range

Cut = tuple[Any, bool]  # It lies just before a value or, if true, just after it.


def grades(ranges: Sequence[tuple[Range, int]], spelled: Callable[[Any], str]) -> tuple[int, str]:
    """Return the heaviest total, and each total from the lowest values up, as in "+9 if < 5, else 0"."""
    cuts = sorted({cut for test, _ in ranges for cut in _ends(test) if cut is not None})

    def total(span: int) -> int:
        """Sum the points of the values that have so many cuts below them."""
        found = 0
        for test, points in ranges:
            low, high = _ends(test)
            is_inside = (low is None or cuts.index(low) < span) and (high is None or span <= cuts.index(high))
            found += points * (is_inside != test.outside)
        return found

    runs = [(points, max(spans)) for points, spans in groupby(range(len(cuts) + 1), total)]
    parts = [
        f"{_signed(points)} if {'<=' if cuts[last][1] else '<'} {spelled(cuts[last][0])}"
        for points, last in runs[:-1]
    ]
    return max((points for points, _ in runs), key=abs), ", ".join([*parts, f"else {_signed(runs[-1][0])}"])


def _ends(test: Range) -> tuple[Cut | None, Cut | None]:
    return (
        None if test.low is None else (test.low, not test.includes_low),
        None if test.high is None else (test.high, test.includes_high),
    )


def _signed(points: int) -> str:
    return f"{points:+}" if points else "0"
