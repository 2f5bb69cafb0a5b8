"""The concept as a few boxes, fitted to the examples themselves by description length.

The space's first rows are the examples. A box that selects a share q of the table and holds a share
r of n examples explains them by n·KL(r ‖ q) nats, and has to pay for its own description.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pcquery.engine.runtime import spread
from pcquery.engine.scoring.gibbs import average_boxes
from pcquery.engine.search.climbing import Groups, Search
from pcquery.engine.search.scan import Doubles, Flags, Goal
from pcquery.engine.search.space import Space

MOST_BOXES = 4
_MOST_TESTS = 16
_SWEEPS = 120
_THRIFT = 0.7  # of a description's full length, as many near-equal rules share the evidence
_FEWEST = 3  # examples that a box is started from
_DOUBT = 4.0  # nats by which a worse start's weight falls by e


@dataclass(frozen=True)
class BoxFit:
    boxes: Groups  # the best description
    chances: Doubles  # of each row, averaged over descriptions
    ratios: Doubles
    split: bool  # whether any description that starts from two boxes counts


@dataclass(frozen=True)
class BoxFitter:
    space: Space
    traits: Doubles  # [example, trait]: what examples may have in common
    floor: float
    seed: int

    def fit(self, used: Flags) -> BoxFit:
        """From these of the examples."""
        search = self._search(used)
        single = search.climb(opening=False)
        starts = [single, *self._splits(search, used, single)]
        best = max(map(search.climb, starts), key=search.value)
        while 1 < len(best) < MOST_BOXES:
            finer = max(map(search.climb, self._splits(search, used, best)), key=search.value, default=best)
            if search.value(finer) <= search.value(best):
                break
            best = finer
        return self._averaged(search, [*starts, best], _SWEEPS)

    def refit(self, used: Flags, whole: BoxFit) -> BoxFit:
        """Afresh from fewer examples, and quickly: two boxes at most, and one if more came to nothing."""
        search = self._search(used)
        single = search.climb(opening=False)
        starts = [single, *(self._splits(search, used, single) if whole.split else ())]
        best = max((search.climb(start, opening=False) for start in starts), key=search.value)
        return self._averaged(search, [*starts, best], _SWEEPS // 4)

    def single(self, used: Flags) -> Groups:
        return self._search(used).climb(opening=False)

    def _averaged(self, search: Search, rules: list[Groups], sweeps: int) -> BoxFit:
        """A chain from each rule that is not far behind the best, which comes last."""
        starts = list(dict.fromkeys(rules))
        values = np.array([search.value(start) for start in starts])
        weights = np.exp((values - values.max()) / _DOUBT)
        kept = [(number, start) for number, start in enumerate(starts) if weights[number] >= 0.02]

        def chain(numbered: tuple[int, Groups]) -> tuple[Doubles, Doubles]:
            number, start = numbered
            return average_boxes(search.space, start, search.goal, sweeps, self.seed + number)

        chances, ratios = np.average(spread(chain, kept), axis=0, weights=weights[weights >= 0.02])
        return BoxFit(rules[-1], chances, ratios, any(len(start) > 1 for _, start in kept))

    def _search(self, used: Flags) -> Search:
        weights = self.space.weights.copy()
        weights[: len(used), 0] = used / used.sum()
        price = _THRIFT * (math.log(self.space.domains.columns[-1] + 1) + 1)
        goal = Goal(float(used.sum()), 0.0, self.floor, _THRIFT)
        return Search(self.space.weighted(weights), goal, price, _MOST_TESTS, boxes=True)

    def _splits(self, search: Search, used: Flags, boxes: Groups) -> Iterator[Groups]:
        """The rule with one box made two, each fitted to a part of the examples that only it could hold."""
        for place in range(max(1, len(boxes))):
            rest = boxes[:place] + boxes[place + 1 :]
            own = used & ~self.space.flags(search.rows(rest))[: len(used)]
            for half in halves(self.traits[own]) if own.sum() >= 2 * _FEWEST else ():
                part = own.copy()
                part[own] = half
                if min(half.sum(), (~half).sum()) >= _FEWEST:
                    yield rest + self.single(part) + self.single(own & ~part)


def traits(examples: np.ndarray, shares: Doubles, offsets: np.ndarray) -> Doubles:
    """A column for each code that examples share, weighted by how rare it is in the table."""
    codes = examples + offsets[:-1, None]
    shared = np.flatnonzero(np.bincount(codes.ravel(), minlength=len(shares)) > 1)
    owners = np.searchsorted(offsets, shared, "right") - 1
    return np.equal(codes[owners].T, shared) * np.sqrt(-np.log(shares[shared]))


def halves(points: Doubles) -> Iterator[Flags]:
    """Two ways to part the points: between the two clusters along each of their two main directions."""
    points = points - points.mean(axis=0)
    random = np.random.default_rng(0)
    for _ in range(2):
        along = random.normal(size=len(points))
        for _ in range(12):
            along = np.einsum("ij,j", points, np.einsum("ij,i", points, along))
            along /= np.sqrt((along**2).sum()) + 1e-12
        half = along > 0
        for _ in range(3):
            if half.any() and not half.all():
                half = along > (along[half].mean() + along[~half].mean()) / 2
        yield half
        points = points - along[:, None] * np.einsum("ij,i", points, along)
