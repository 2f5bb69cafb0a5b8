"""Finding separate segments in which listed rows are far commoner than elsewhere."""

from collections.abc import Iterator

import numpy as np

from pcquery.learning.kernels.codes import Flags
from pcquery.learning.kernels.exact.scan import Goal, Style, Variables, entropy_table, gain
from pcquery.learning.kernels.exact.union import Box, CodeTest, UnionSearch

_MAX_TESTS = 3
_MAX_VALUES = 5  # that a test names
_TRIES = 10
_MIN_PART = 0.1  # A test stays if it brings this share of what its segment tells.
_MIN_VALUE_PART = 0.04  # Values are dropped from its sets for as long as they bring less together.
_MAX_OVERLAP = 0.75  # of the smaller of two segments
_MIN_EVIDENCE = 5.0  # nats, on the held-out rows; chance reaches that once in about 1,300 segments
_MIN_LIFT = 1.25


def segments(variables: Variables, labels: Flags, is_held_out: Flags) -> Iterator[Box]:
    """Yield the segments. The held-out rows choose none, but must bear each out.

    Each is sought among the rows that no earlier one has, so it must stand out by itself.
    """
    taken, found = np.zeros(len(labels), bool), list[tuple[Box, Flags]]()
    for _ in range(_TRIES):
        search = UnionSearch(variables, labels, ~is_held_out & ~taken, Style(False, _MAX_VALUES))
        if not (box := _trimmed(search, search.best_box(_MAX_TESTS))) or search.worth((box,)) <= 0:
            return
        rows = search.rows_in([box])
        is_new = not any(_is_variation(variables, box, rows, *other) for other in found)
        is_borne_out = all(_stands_out(labels, rows, is_held_out & among) for among in (~taken, True))
        if is_new and is_borne_out:
            found.append((box, rows))
            yield box
        taken |= rows


def _trimmed(search: UnionSearch, box: Box) -> Box:
    """Drop the tests and the values that only shave a segment. Many rows bear even those out."""
    while len(box) > 1:
        shorter = max((box - {test} for test in sorted(box)), key=lambda rest: search.worth((rest,)))
        if search.worth((shorter,)) < (1 - _MIN_PART) * search.worth((box,)):
            break
        box = shorter
    least = (1 - _MIN_VALUE_PART) * search.worth((box,))
    while fewer := list(_with_fewer_values(search.variables, box)):
        if search.worth((best := max(fewer, key=lambda other: search.worth((other,))),)) < least:
            break
        box = best
    return box


def _with_fewer_values(variables: Variables, box: Box) -> Iterator[Box]:
    """Yield the box without each value in turn that one of its sets names."""
    for test in sorted(box):
        present = test.accepted[:-1]
        named = np.flatnonzero(present if 2 * present.sum() <= len(present) else ~present)
        for code in () if variables.is_ordered[test.variable] else named:
            accepted = test.accepted.copy()
            accepted[code] ^= True
            yield box - {test} | {CodeTest(test.variable, accepted.tobytes())}


def _stands_out(labels: Flags, rows: Flags, among: Flags) -> bool:
    hits, extra, listed, others = (
        int(np.count_nonzero(among & inside & side)) for inside in (rows, True) for side in (labels, ~labels)
    )
    evidence = gain(Goal(hits, extra, listed, others, 0.0), entropy_table(listed + others))
    # The listed rows and the others are sampled apart, so only the ratio of their odds means anything.
    return evidence >= _MIN_EVIDENCE and hits * (others - extra) >= _MIN_LIFT * extra * (listed - hits)


def _is_variation(variables: Variables, box: Box, rows: Flags, other: Box, other_rows: Flags) -> bool:
    """Tell whether two segments share most rows of one, or are neighbours on the same variables."""
    if np.count_nonzero(rows & other_rows) > _MAX_OVERLAP * min(rows.sum(), other_rows.sum()):
        return True

    def borders(test: CodeTest, on: CodeTest) -> bool:
        own, theirs = test.accepted[:-1], on.accepted[:-1]
        if variables.is_ordered[test.variable]:
            own = np.convolve(own, [True] * 3)[1:-1] if len(own) > 2 else own
            return bool((own & theirs).any())
        return bool((own & theirs).any()) or len(box) == len(other) == 1

    return len(box) == len(other) and all(
        any(on.variable == one.variable and borders(one, on) for on in other) for one in box
    )
