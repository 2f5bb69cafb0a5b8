"""The box model: the concept as a union of a few boxes, fitted to the examples by description length.

A box is an AND of conditions. One that selects a share q of the table and holds a share r of n
examples explains them by n·KL(r ‖ q) nats, and has to pay for its own description.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pcquery.learning.kernels.codes import Codes, Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import spread
from pcquery.learning.kernels.scoring.gibbs import average_boxes
from pcquery.learning.kernels.search.climbing import LocalSearch, Terms
from pcquery.learning.kernels.search.objective import Objective
from pcquery.learning.kernels.search.space import SearchSpace

_MAX_BOXES = 4  # more do not read as one rule
_MAX_TESTS = 16  # in all the boxes
_DESCRIPTION_PRICE = 0.7  # of a description's full length, since many near-equal rules share the evidence
_MIN_BOX_EXAMPLES = 3  # that a box is started from; any two rows have something in common

# The best boxes hug the examples, so Gibbs chains from several starts are averaged.
_SWEEPS = 120
_REFIT_SWEEPS = 30  # a fold's model only has to say how well boxes predict
_START_TEMPERATURE = 4.0  # nats by which a worse start's weight falls by e; its chain may yet catch up
_MIN_START_WEIGHT = 0.02  # a lighter chain would not show in the average

# Splitting examples in two: power iteration for a main direction, then 2-means along it.
_DIRECTIONS = 2
_POWER_STEPS = 12
_MEANS_STEPS = 3


@dataclass(frozen=True)
class BoxFit:
    boxes: Terms  # the best description
    chances: Doubles  # that each row belongs, averaged over descriptions
    density_ratios: Doubles  # how much likelier each is to be an example than the average row
    is_union: bool  # whether any start with several boxes counts


@dataclass(frozen=True)
class BoxFitter:
    """The space's first rows are the examples. Each method takes flags for those to fit to.

    A row that has positive weight already was answered "yes", and is fitted to every time.
    """

    space: SearchSpace
    counts: Doubles  # how many examples each counts as
    traits: Doubles  # [example, trait]; see `shared_traits`
    floor: float  # see `Objective`
    seed: int
    _singles: dict[bytes, Terms] = field(default_factory=dict)

    def fit(self, used: Flags) -> BoxFit:
        search, single = self._search(used), self.single(used)
        starts = [single, *self._splits(search, used, single)]
        best = max(map(search.climb, starts), key=search.value)
        while 1 < len(best) < _MAX_BOXES:
            finer = search.climb(max(self._splits(search, used, best), key=search.value, default=best))
            if search.value(finer) <= search.value(best):
                break
            best = finer
        return self._averaged(search, starts, best, _SWEEPS)

    def refit(self, used: Flags, full: BoxFit) -> BoxFit:
        """Afresh from fewer examples, and quickly: two boxes at most, and one if more came to nothing."""
        search, single = self._search(used), self.single(used)
        starts = [single, *(self._splits(search, used, single) if full.is_union else ())]
        best = max((search.climb(start, opening=False) for start in starts), key=search.value)
        return self._averaged(search, starts, best, _REFIT_SWEEPS)

    def single(self, used: Flags) -> Terms:
        """The best single box, or nothing if none pays."""
        if (key := used.tobytes()) not in self._singles:
            self._singles[key] = self._search(used).climb(opening=False)
        return self._singles[key]

    def _averaged(self, search: LocalSearch, others: list[Terms], best: Terms, sweeps: int) -> BoxFit:
        """A chain from the best rule, and from each other that is not far behind."""
        starts = list(dict.fromkeys([*others, best]))
        values = np.array([search.value(start) for start in starts])
        weights = np.exp((values - values.max()) / _START_TEMPERATURE)
        kept = np.flatnonzero(weights >= _MIN_START_WEIGHT).tolist()

        def chain(number: int) -> tuple[Doubles, Doubles]:
            return average_boxes(search.space, starts[number], search.objective, sweeps, self.seed + number)

        chances, ratios = np.average(spread(chain, kept), axis=0, weights=weights[kept])
        return BoxFit(best, chances, ratios, any(len(starts[number]) > 1 for number in kept))

    def _search(self, used: Flags) -> LocalSearch:
        weights = self.space.weights.copy()
        total = self.counts[used].sum() + weights["positive"].sum()
        weights["positive"][: len(used)] = used * self.counts
        weights["positive"] /= total
        naming_a_feature = math.log(self.space.domains.features[-1] + 1) + 1
        objective = Objective(float(total), 0.0, self.floor, _DESCRIPTION_PRICE)
        price = _DESCRIPTION_PRICE * naming_a_feature
        return LocalSearch(self.space.weighted(weights), objective, price, _MAX_TESTS, boxes=True)

    def _splits(self, search: LocalSearch, used: Flags, boxes: Terms) -> Iterator[Terms]:
        """The rule with one box made two, each fitted to a part of the examples that only it could hold."""
        for place in range(max(1, len(boxes))):
            rest = boxes[:place] + boxes[place + 1 :]
            own = used & ~self.space.flags(search.rows(rest))[: len(used)]
            for half in halves(self.traits[own]) if self.counts[own].sum() >= 2 * _MIN_BOX_EXAMPLES else ():
                part = own.copy()
                part[own] = half
                if min(self.counts[part].sum(), self.counts[own & ~part].sum()) >= _MIN_BOX_EXAMPLES:
                    yield rest + self.single(part) + self.single(own & ~part)


def shared_traits(examples: Codes, shares: Doubles, offsets: Ints) -> Doubles:
    """An indicator for each code that examples share, weighted by how rare it is in the table."""
    codes = examples + offsets[:-1, None]
    shared = np.flatnonzero(np.bincount(codes.ravel(), minlength=len(shares)) > 1)
    owners = np.searchsorted(offsets, shared, "right") - 1
    return np.equal(codes[owners].T, shared) * np.sqrt(-np.log(shares[shared]))


def halves(points: Doubles) -> Iterator[Flags]:
    """Ways to part the points: between the two clusters along each of their main directions."""
    points = points - points.mean(axis=0)
    random = np.random.default_rng(0)
    for _ in range(_DIRECTIONS):
        along = random.normal(size=len(points))
        for _ in range(_POWER_STEPS):  # einsum, since BLAS would make sums depend on the thread count
            along = np.einsum("ij,j", points, np.einsum("ij,i", points, along))
            along /= np.sqrt((along**2).sum()) + 1e-12
        half = along > 0
        for _ in range(_MEANS_STEPS):
            if half.any() and not half.all():
                half = along > (along[half].mean() + along[~half].mean()) / 2
        yield half
        points = points - along[:, None] * np.einsum("ij,i", points, along)
