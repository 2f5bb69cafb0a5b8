"""Rows that are much alike tend to belong together, so each row's score leans on its neighbours'."""

import numpy as np
from numpy.typing import NDArray

from pcquery.engine.codes import Codes
from pcquery.engine.runtime import kernel, spread
from pcquery.engine.search.scan import Doubles, Ints

NEIGHBOURS = 10
_CANDIDATES = 4000
_ROUNDS = 4
_ROWS_A_TASK = 512


def neighbours(codes: Codes, first: int) -> Ints:
    """For each row, the most alike of the rows from `first` on, by the cosine of centred indicators."""
    count = codes.shape[1]
    candidates = np.arange(first, count, -(-(count - first) // _CANDIDATES))
    usual, mean = np.zeros(count), 0.0  # the matches to expect of each row with a random one, and of two
    for column in codes:
        shares = np.bincount(column) / count
        usual, mean = usual + shares[column], mean + (shares**2).sum()
    scales = 1 / np.sqrt(np.maximum(len(codes) - 2 * usual + mean, 1e-6))
    others = codes.take(candidates, axis=1)
    found = np.zeros((count, min(NEIGHBOURS, len(candidates))), np.int64)

    def fill(start: int) -> None:
        rows, matches = slice(start, start + _ROWS_A_TASK), np.zeros(len(candidates), np.uint16)
        _nearest(
            codes[:, rows].copy(), usual[rows] - mean, others, usual[candidates], scales[candidates],
            matches, np.zeros(found.shape[1]), found[rows],
        )  # fmt: skip

    spread(fill, range(0, count, _ROWS_A_TASK))
    return candidates[found]


def leaning(scores: Doubles, near: Ints, weight: float) -> Doubles:
    """Scores, as [judgement, row], of which `weight` is the neighbours' mean, and so on outward."""
    own = leant = np.ascontiguousarray(scores.T)
    for _ in range(_ROUNDS):
        leant = (1 - weight) * own + weight * leant.take(near.T, axis=0).mean(axis=0)
    return leant.T


@kernel
def _nearest(
    codes: Codes,
    own: Doubles,
    others: Codes,
    usual: Doubles,
    scales: Doubles,
    matches: NDArray[np.uint16],
    best: Doubles,
    found: Ints,
) -> None:
    """The places among `others` of each row's best, in order. `matches` and `best` are scratch space."""
    for row in range(len(found)):
        for other in range(len(matches)):
            matches[other] = 0
        for variable in range(len(codes)):
            code, column = codes[variable, row], others[variable]
            for other in range(len(matches)):
                matches[other] += column[other] == code
        for place in range(len(best)):
            best[place] = -1e9
        least, mine = -1e9, own[row]
        for other in range(len(matches)):
            likeness = (matches[other] - mine - usual[other]) * scales[other]
            if likeness > least:
                place = len(best) - 1
                while place and best[place - 1] < likeness:
                    best[place], found[row, place] = best[place - 1], found[row, place - 1]
                    place -= 1
                best[place], found[row, place] = likeness, other
                least = best[len(best) - 1]
