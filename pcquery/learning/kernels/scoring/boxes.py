"""The box model: the concept as a union of a few boxes, fitted to the examples by description length.

A box is an AND of conditions. One that selects a share q of the table and holds a share r of n
examples explains them by n·KL(r ‖ q) nats, and has to pay for its own description.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Codes, Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import map_in_threads
from pcquery.learning.kernels.scoring.gibbs import average_boxes
from pcquery.learning.kernels.search.climbing import LocalSearch
from pcquery.learning.kernels.search.scan import Objective
from pcquery.learning.kernels.search.space import DESCRIPTION_PRICE, SearchSpace, Terms

_MAX_BOXES = 4  # more do not read as one rule
_MAX_TESTS = 16  # in all the boxes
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


class ChainStart(NamedTuple):
    boxes: Terms
    weight: float  # of its chain in the average
    seed: int


@dataclass(frozen=True)
class BoxFit:
    """The boxes that were found for one set of examples, from which Gibbs chains will start."""

    search: LocalSearch
    boxes: Terms  # the best description
    starts: list[ChainStart]
    sweeps: int

    @property
    def is_union(self) -> bool:
        return any(len(start.boxes) > 1 for start in self.starts)


def run_chains(fits: list[BoxFit]) -> tuple[Doubles, Doubles]:
    """Return each row's chance of belonging, and its density ratio as an example, both as [fit, row].

    The chains of all the fits run together, since one fit seldom has enough of them to fill the cores.
    """

    def run(task: tuple[BoxFit, ChainStart]) -> tuple[Doubles, Doubles]:
        fit, start = task
        return average_boxes(fit.search.space, start.boxes, fit.search.objective, fit.sweeps, start.seed)

    results = iter(map_in_threads(run, [(fit, start) for fit in fits for start in fit.starts]))
    averages = [
        np.average(
            [next(results) for _ in fit.starts], axis=0, weights=[start.weight for start in fit.starts]
        )
        for fit in fits
    ]
    chances, ratios = np.stack(averages, axis=1)
    return chances, ratios


@dataclass(frozen=True)
class BoxFitter:
    """Fits boxes to some of the examples, which are the first rows of the space and are flagged by `used`.

    A row that already has positive weight in the space was answered "yes", and is always fitted to.
    """

    space: SearchSpace
    counts: Doubles  # how much each example counts
    traits: Doubles  # [example, trait]; see `shared_traits`
    floor: float  # see `Objective`
    seed: int
    _singles: dict[bytes, Terms] = field(default_factory=dict)

    def fit(self, used: Flags) -> BoxFit:
        """Start from one box and from splits of it, and split further for as long as that pays."""
        search, single = self._search(used), self.single(used)
        starts = [single, *self._splits(search, used, single)]
        best = max(map(search.climb, starts), key=search.value)
        while 1 < len(best) < _MAX_BOXES:
            finer = search.climb(max(self._splits(search, used, best), key=search.value, default=best))
            if search.value(finer) <= search.value(best):
                break
            best = finer
        return self._choose_starts(search, starts, best, _SWEEPS)

    def refit(self, used: Flags, full: BoxFit) -> BoxFit:
        """Fit afresh to fewer examples, and quickly: two boxes at most, and one if `full` needed no more."""
        search, single = self._search(used), self.single(used)
        starts = [single, *(self._splits(search, used, single) if full.is_union else ())]
        best = max((search.climb(start, new_terms=False) for start in starts), key=search.value)
        return self._choose_starts(search, starts, best, _REFIT_SWEEPS)

    def single(self, used: Flags) -> Terms:
        """Find the best single box, or none if none pays."""
        if (key := used.tobytes()) not in self._singles:
            self._singles[key] = self._search(used).climb(new_terms=False)
        return self._singles[key]

    def _choose_starts(self, search: LocalSearch, others: list[Terms], best: Terms, sweeps: int) -> BoxFit:
        """Start a chain from the best rule, and from each other one that is not far behind."""
        rules = list(dict.fromkeys([*others, best]))
        values = np.array([search.value(rule) for rule in rules])
        weights = np.exp((values - values.max()) / _START_TEMPERATURE)
        kept = np.flatnonzero(weights >= _MIN_START_WEIGHT).tolist()
        starts = [ChainStart(rules[number], weights[number], self.seed + number) for number in kept]
        return BoxFit(search, best, starts, sweeps)

    def _search(self, used: Flags) -> LocalSearch:
        weights = self.space.copy_weights()
        total = self.counts[used].sum() + weights["positive"].sum()
        weights["positive"][: len(used)] = used * self.counts
        weights["positive"] /= total
        naming_a_feature = math.log(self.space.domains.features[-1] + 1) + 1
        objective = Objective(
            examples=float(total), concept_share=0.0, floor=self.floor, detail_price=DESCRIPTION_PRICE
        )
        price = DESCRIPTION_PRICE * naming_a_feature
        return LocalSearch(self.space.weighted(weights), objective, price, _MAX_TESTS, boxes=True)

    def _splits(self, search: LocalSearch, used: Flags, boxes: Terms) -> Iterator[Terms]:
        """Yield the rule with one box split in two. Each half gets some examples that no other box holds."""
        for place in range(max(1, len(boxes))):
            rest = boxes[:place] + boxes[place + 1 :]
            own = used & ~self.space.flags(search.rows(rest))[: len(used)]
            if self.counts[own].sum() < 2 * _MIN_BOX_EXAMPLES:
                continue
            for half in split_in_two(self.traits[own]):
                part = own.copy()
                part[own] = half
                if min(self.counts[part].sum(), self.counts[own & ~part].sum()) >= _MIN_BOX_EXAMPLES:
                    yield rest + self.single(part) + self.single(own & ~part)


def shared_traits(examples: Codes, shares: Doubles, offsets: Ints) -> Doubles:
    """Describe each example by indicators of the codes that examples share, weighted by their rarity."""
    codes = examples + offsets[:-1, None]
    shared = np.flatnonzero(np.bincount(codes.ravel(), minlength=len(shares)) > 1)
    owners = np.searchsorted(offsets, shared, "right") - 1
    return np.equal(codes[owners].T, shared) * np.sqrt(-np.log(shares[shared]))


def split_in_two(points: Doubles) -> Iterator[Flags]:
    """Yield ways to split the points in two: between the clusters along each of their main directions."""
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
