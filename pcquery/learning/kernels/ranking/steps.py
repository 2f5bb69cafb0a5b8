"""Grading a rule's bounds in steps of one point, so that a top seldom cuts through a large tie.

A crisp concept has flat chances: its rows all get one score, and so do all that fail the same condition,
by a hair or by far. A step is a further cut on the column of a bound, so the further a row lies on the good
side, the more points it has. Steps name no other column, since nothing shows which way that would point.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Codes, Domains, Doubles, Flags, Ints
from pcquery.learning.kernels.ranking.least_squares import SHARED, CandidateTests
from pcquery.learning.kernels.ranking.points import CodeLine, CodeScorecard
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.search.space import CodeTest, as_int

MAX_STEPS = 16
_STEP_PRICE = 0.01  # the share of a top, on average, that a step must save from being taken by key
# People take tops from this many rows, up to some times the concept or to a long page, whichever is more.
_LEAST_TOP = 10
_MOST_TOP = 500
_MOST_CONCEPTS = 3


class Tops(NamedTuple):
    """The sizes of the tops that people may take, as shares of the table. Each scale is as likely."""

    least: float
    most: float

    @classmethod
    def of(cls, chances: Chances) -> "Tops":
        rows = chances.rows
        one_row = max(rows.sample.shares.min(), 1 / rows.problem.table_rows)  # as far as the sample shows
        concept = float((chances.values * rows.shares).sum())
        return cls(_LEAST_TOP * one_row, max(_MOST_TOP * one_row, _MOST_CONCEPTS * concept))

    def taken_by_key(self, ties: np.ndarray) -> Doubles:
        """Return the mean share of a top that lies in the tie which it cuts through.

        `ties` has the share of the table at each score, from the best down, along its first axis.
        """
        after = ties.cumsum(axis=0)
        before = after - ties
        low, high = (np.clip(edge, self.least, self.most) for edge in (before, after))
        return (np.log(high / low) + before / high - before / low).sum(axis=0) / np.log(
            self.most / self.least
        )


class Ladder(NamedTuple):
    """The steps that may grade one bound."""

    variable: int
    steps: Flags  # [code, step]: whether the code passes


def ladders_of(variable: int, low: int | None, high: int | None, domains: Domains) -> Iterator[Ladder]:
    """Yield a ladder for each bound of the bins from `low` to `high`. Two meet in the middle of the band."""
    bins, code = int(domains.ordered[variable]), np.arange(domains.sizes[variable])[:, None]
    middle = None if low is None or high is None else min(max((low + high) // 2, 1), bins - 1)
    if low is not None:
        yield Ladder(variable, (code >= np.arange(1, (middle or bins - 1) + 1)) & (code < bins))
    if high is not None:
        yield Ladder(variable, code < np.arange(bins - 1, (middle or 1) - 1, -1))


def with_steps(rows: CandidateTests, card: CodeScorecard, ladders: list[Ladder], tops: Tops) -> CodeScorecard:
    """Add the steps that break the most ties, for as long as they pay."""
    has_room = rows.has_room([(line.test, line.branch) for line in card.lines], None)
    if not (ladders := [ladder for ladder in ladders if has_room[ladder.variable]]):
        return card
    scores = _scores(rows, card)
    near = np.flatnonzero(scores >= _least_score(scores, rows.shares, tops.most) - MAX_STEPS)
    depths, shares = scores.max() + MAX_STEPS - scores[near], rows.shares[near]  # how far below the best
    codes = [rows.space.codes[ladder.variable, near] for ladder in ladders]
    taken: list[tuple[int, int]] = []
    while len(taken) < MAX_STEPS and (by_key := tops.taken_by_key(np.bincount(depths, shares))) > _STEP_PRICE:
        left = [
            tops.taken_by_key(ties_after(depths, own, shares, ladder.steps))
            for ladder, own in zip(ladders, codes, strict=True)
        ]
        for place, step in taken:
            left[place][step] = np.inf
        place = int(np.argmin([shares_left.min() for shares_left in left]))
        if by_key - left[place].min() < _STEP_PRICE:
            break
        taken.append((place, step := int(left[place].argmin())))
        depths = depths - ladders[place].steps[codes[place], step]
    tests = (
        CodeTest(ladders[place].variable, as_int(ladders[place].steps[:, step]))
        for place, step in sorted(taken)
    )
    return replace(card, lines=(*card.lines, *(CodeLine(test, SHARED, 1, 0) for test in tests)))


def _scores(rows: CandidateTests, card: CodeScorecard) -> Ints:
    space, bases = rows.space, np.array(card.bases or (0,))
    sums = np.zeros((len(bases) + 1, len(rows.shares)), np.int64)
    for test, branch, points, if_missing in card.lines:
        sums[branch] += points * space.flags(space.rows(test))
        if if_missing and (missing := rows.domains.missing[test.variable]) >= 0:
            sums[branch] += if_missing * (space.codes[test.variable] == missing)
    return sums[SHARED] + (sums[:SHARED] + bases[:, None]).max(axis=0)


def _least_score(scores: Ints, shares: Doubles, top: float) -> int:
    """Return the score of the last row of a top that holds this share of the table."""
    return int(scores.max() - np.searchsorted(np.bincount(scores.max() - scores, shares).cumsum(), top))


def ties_after(depths: Ints, codes: Codes, shares: Doubles, steps: Flags) -> Doubles:
    """Return the share of the table at each depth, as [depth, step], if that step's rows rise by a point."""
    size = len(steps)
    by_code = np.bincount(depths * size + codes, shares, (depths.max() + 1) * size).reshape(-1, size)
    rising, staying = (np.einsum("dc,cs", by_code, passed.astype(float)) for passed in (steps, ~steps))
    return staying + np.roll(rising, -1, axis=0)
