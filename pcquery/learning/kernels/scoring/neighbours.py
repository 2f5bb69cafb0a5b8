"""Smoothing each row's score with its neighbours', since rows that are much alike tend to belong together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.codes import Codes, Doubles, Ints, Singles
from pcquery.learning.kernels.runtime import helper, kernel, map_in_threads

NEIGHBOURS = 10
ROUNDS = 4  # of smoothing, each of which reaches one neighbour further
_CANDIDATES = 4000  # rows among which neighbours are sought; the time is in proportion
_ROWS_A_TASK = 2048
# So many candidates are ruled out at once, by one vector comparison. The kernels take this number from the
# length of an array, since a short loop of constant length would be unrolled rather than vectorised.
_STRETCH = 32

# The neighbours' weight in a score falls with the examples, from 0.53 at 20. Past 100 it gains nothing.
_WEIGHT_SCALE = 32
_WEIGHT_DAMPING = 40
_MAX_SMOOTHED_EXAMPLES = 100


class Candidates(NamedTuple):
    """The rows that may be neighbours."""

    codes: Codes
    usual: Singles  # how many codes each is expected to share with a random row
    scales: Singles  # one over the length of each, as centred indicators


class NeighbourScratch(NamedTuple):
    matches: NDArray[np.uint16]  # how many codes each candidate shares with the row at hand
    likeness: Singles  # of each candidate
    best: Singles  # of the neighbours so far
    maxima: Singles  # of the likeness, at each place in a stretch


def neighbour_weight(examples: float) -> float:
    return _WEIGHT_SCALE / (_WEIGHT_DAMPING + examples) if examples <= _MAX_SMOOTHED_EXAMPLES else 0.0


def nearest_neighbours(codes: Codes, first: int) -> Ints:
    """Find each row's most alike rows among those from `first` on, by the cosine of centred indicators."""
    count = codes.shape[1]
    places = np.arange(first, count, -(-(count - first) // _CANDIDATES))
    usual, mean = np.zeros(count), 0.0  # the matches to expect of each row with a random one, and of two
    for column in codes:
        shares = np.bincount(column[first:], minlength=int(column.max()) + 1) / (count - first)
        usual, mean = usual + shares[column], mean + (shares**2).sum()
    scales = 1 / np.sqrt(np.maximum(len(codes) - 2 * usual + mean, 1e-6))
    candidates = Candidates(
        codes.take(places, axis=1), *np.array([usual[places], scales[places]], np.float32)
    )
    found = np.zeros((count, min(NEIGHBOURS, len(places))), np.int64)

    def fill(start: int) -> None:
        rows = slice(start, start + _ROWS_A_TASK)
        scratch = NeighbourScratch(
            matches=np.zeros(len(places), np.uint16),
            likeness=np.full(len(places) + _STRETCH, -np.inf, np.float32),
            best=np.zeros(found.shape[1], np.float32),
            maxima=np.zeros(_STRETCH, np.float32),
        )
        _nearest(codes[:, rows].copy(), usual[rows] - mean, candidates, scratch, found[rows])

    map_in_threads(fill, range(0, count, _ROWS_A_TASK))
    return places[found]


def smooth_scores(scores: Doubles, near: Ints, weight: float) -> Doubles:
    """Give each row's neighbours `weight` of its score, and theirs in turn. Scores are [model, row]."""
    own = result = np.ascontiguousarray(scores.T)
    for _ in range(ROUNDS):
        before, result = result, np.empty_like(own)
        _smooth_once(own, before, near, weight, result)
    return result.T


@kernel
def _smooth_once(own: Doubles, before: Doubles, near: Ints, weight: float, out: Doubles) -> None:
    """Mix each row's `own` scores with the mean of its neighbours' in `before`. All are [row, model]."""
    for row in range(len(own)):
        for model in range(own.shape[1]):
            total = 0.0
            for place in range(near.shape[1]):
                total += before[np.uint64(near[row, place]), model]
            out[row, model] = (1 - weight) * own[row, model] + weight * total / near.shape[1]


@kernel
def _nearest(
    codes: Codes, own: Doubles, candidates: Candidates, scratch: NeighbourScratch, found: Ints
) -> None:
    """Put the places of each row's most alike candidates into `found`, the best first.

    `own` is how many more matches than usual each row has with a random one.
    """
    (others, usual, scales), (matches, likeness, best, maxima) = candidates, scratch
    for row in range(len(found)):
        for other in range(len(matches)):
            matches[other] = 0
        in_fours = len(codes) // 4 * 4  # four variables a pass, since the pass is bound by its stores
        for at in range(0, in_fours, 4):
            a, b, c, d = codes[at, row], codes[at + 1, row], codes[at + 2, row], codes[at + 3, row]
            for other in range(len(matches)):
                matches[other] += (
                    np.uint16(others[at, other] == a) + np.uint16(others[at + 1, other] == b)
                    + np.uint16(others[at + 2, other] == c) + np.uint16(others[at + 3, other] == d)
                )  # fmt: skip
        for variable in range(in_fours, len(codes)):
            code = codes[variable, row]
            for other in range(len(matches)):
                matches[other] += others[variable, other] == code
        mine = np.float32(own[row])
        for other in range(len(matches)):
            likeness[other] = (np.float32(matches[other]) - mine - usual[other]) * scales[other]
        for place in range(len(best)):
            best[place] = -np.inf
        least = _lower_bound(likeness, len(matches), len(best), maxima)
        for start in range(0, len(matches), len(maxima)):
            any_better = False
            for step in range(len(maxima)):
                any_better |= likeness[np.uint64(start + step)] > least
            for step in range(len(maxima) if any_better else 0):
                rival = np.uint64(start + step)
                if likeness[rival] > least:
                    place = len(best) - 1
                    while place and best[place - 1] < likeness[rival]:
                        best[place], found[row, place] = best[place - 1], found[row, place - 1]
                        place -= 1
                    best[place], found[row, place] = likeness[rival], rival
                    least = max(least, best[len(best) - 1])


@helper
def _lower_bound(likeness: Singles, count: int, wanted: int, maxima: Singles) -> np.float32:
    """Return a likeness that `wanted` candidates exceed, and few more, so that few need to be sorted.

    Each of the maxima belongs to another candidate, so the largest that `wanted` of them exceed will do.
    """
    for step in range(len(maxima)):
        maxima[step] = -np.inf
    for start in range(0, count, len(maxima)):
        for step in range(len(maxima)):
            value = likeness[np.uint64(start + step)]
            maxima[step] = max(maxima[step], value)
    bound = np.float32(-np.inf)
    for step in range(len(maxima)):
        above = 0
        for other in range(len(maxima)):
            above += maxima[other] > maxima[step]
        if above >= wanted and maxima[step] > bound:
            bound = maxima[step]
    return bound
