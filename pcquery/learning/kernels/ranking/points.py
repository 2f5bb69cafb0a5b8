"""Turning each row's chance of belonging into a scorecard: a few conditions with whole points.

The rule says only whether a row is in, so the order of the rows needs a model of its own. The conditions
are fitted to the rows' log odds. One sum of points cannot say "this or that", so a concept that looks like
a union may get a branch for each of its parts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Domains, Doubles, row_sums
from pcquery.learning.kernels.ranking.least_squares import (
    SHARED,
    CandidateTests,
    FittedTests,
    WeightedTests,
    grow,
)
from pcquery.learning.kernels.scoring.boxes import shared_traits, split_in_two
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.search.space import CodeTest, SearchSpace, Terms, members

_SMOOTHING = 0.02  # keeps the log odds of the unlikeliest and the likeliest rows finite
_PLAIN_WEIGHT = 0.05  # of any row in the error, where a row with the table's mean chance gets 1 more
# The chances level off among the likeliest rows, where the forest still tells rows apart. Its spread in
# the target is this share of theirs, and less as the concept is crisper.
_FOREST_SHARE = 0.7
_FOREST_FLOOR = -0.5  # a normal score; the order of the rows below it does not matter
# A crisp concept's chances drop to nothing at a bound, yet a top that reaches past the rule should take the
# rows that just miss it first. So those get up to this chance, which falls by e with this share of their box.
_NEAR_MISS_CHANCE = 0.3
_NEAR_MISS_REACH = 0.5

MAX_CONDITIONS = 32
MAX_BRANCHES = 3
_TOP_POINTS = 40  # of the heaviest condition; with 20, rounding starts to cost precision
_MAX_SCALING = 10  # of those points, beside a proportional line
# Lighter conditions are the examples' accidents. They rank no better, and a list is long to read.
_LEAST_POINTS = 2
_LEAST_LIST_POINTS = 4
_FIRST_SHARE = 1 / 6  # of the conditions, with which each branch starts by itself
_BRANCH_GAIN = 0.05  # the share of the error that one more branch must remove
_STRAY_SHARE = 0.02  # of a row's chance, that it keeps in the branches that do not explain it

# Splitting a branch in two.
_LIKELIEST_ROWS = 1500  # that EM is run on
_DRAWN_ROWS = 60  # of those, to find the direction in which to part them
_EM_STEPS = 4
_TABLE_WEIGHT = 0.02  # in each leaf, as a share of the concept, so that no value is ruled out


class CodeLine(NamedTuple):
    test: CodeTest
    branch: int  # or `SHARED`
    points: int
    if_missing: int


@dataclass(frozen=True)
class CodeScorecard:
    bases: tuple[int, ...]  # of each branch, where there are several
    lines: tuple[CodeLine, ...]


@dataclass(frozen=True)
class RankingTarget:
    chances: Doubles
    shares: Doubles  # of the table, that each row stands for
    extra: Doubles | float = 0.0  # nats, on top of the chances' log odds
    taken_out: float = 0.0  # the variance that `without` has removed

    @classmethod
    def of(cls, chances: Chances) -> "RankingTarget":
        rows, forest = chances.rows, np.maximum(chances.forest, _FOREST_FLOOR)
        near = _NEAR_MISS_CHANCE * chances.box_weight * closeness(rows.space, rows.shares, chances.boxes)
        plain = cls(np.maximum(chances.values, near), rows.shares)
        ratio = plain.deviation(plain.values()) / (plain.deviation(forest) + 1e-9)
        return cls(plain.chances, plain.shares, _FOREST_SHARE * (1 - chances.box_weight) * ratio * forest)

    def values(self, explained: Doubles | float = 1.0) -> Doubles:
        """Return the rows' log odds. For one branch, `explained` is its share of each row's chance."""
        own = self.chances * explained
        return np.log((own + _SMOOTHING * self._mean) / (1 + _SMOOTHING - np.minimum(own, 1))) + self.extra

    def weights(self, explained: Doubles | float = 1.0) -> Doubles:
        """Weigh the rows' errors. Likelier rows weigh more, since people use the top of the order."""
        return self.shares * (_PLAIN_WEIGHT + self.chances * explained / self._mean)

    def without(self, codes: np.ndarray, middles: Doubles) -> tuple["RankingTarget", float]:
        """Take out all that a binned value explains. Also return the nats that each unit of it adds."""
        values, weights = self.values(), self.weights()
        means = np.bincount(codes, weights * values) / np.maximum(np.bincount(codes, weights), 1e-300)
        covariances = np.cov(middles[codes], values, aweights=weights, bias=True)
        rest = replace(
            self,
            extra=self.extra - means[codes],
            taken_out=self.taken_out + self.deviation(means[codes]) ** 2,
        )
        return rest, covariances[0, 1] / (covariances[0, 0] or 1)

    def deviation(self, values: Doubles) -> float:
        """Return the standard deviation of some values, under the rows' weights."""
        weights = self.weights()
        return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)) ** 0.5

    @cached_property
    def _mean(self) -> float:
        return float((self.chances * self.shares).sum()) + 1e-300


def closeness(space: SearchSpace, shares: Doubles, boxes: Terms) -> Doubles:
    """Say how narrowly each row misses a box by one of its bounds, from 1 down to 0 for all other rows.

    The distance is the share of the table that the box would gain, if that bound were moved up to the row.
    """
    found = np.zeros(len(shares))
    for box in boxes:
        passed = np.array([space.flags(space.rows(test)) for test in box])
        for place, (variable, taken, _) in enumerate(box):
            bins, codes = space.domains.ordered[variable], space.codes[variable]
            if bins <= 2 or not (run := [code for code in members(taken) if code < bins]):
                continue
            others = np.delete(passed, place, axis=0).all(axis=0)
            missing = others & ~passed[place] & (codes < bins)
            by_bin = np.bincount(codes, shares * others, bins)[:bins]
            edges = by_bin[: run[0]].sum(), by_bin[: run[-1] + 1].sum()
            gaps = np.abs((by_bin.cumsum() - by_bin / 2)[:, None] - edges).min(axis=1)
            reach = _NEAR_MISS_REACH * shares[passed.all(axis=0)].sum() + 1e-12
            found[missing] = np.maximum(found[missing], np.exp(-gaps / reach)[codes[missing]])
    return found


def fit_scorecard(
    rows: CandidateTests, target: RankingTarget, parts: int, unit: float = 0.0
) -> CodeScorecard:
    """Fit and round a scorecard. `parts` is how many kinds of row the concept seems to have.

    A point is worth `unit` nats if that is given, as a proportional line needs.
    """
    return round_to_points(rows, fit_weights(rows, target, branches=min(parts, MAX_BRANCHES)), unit)


def fit_weights(
    rows: CandidateTests, target: RankingTarget, most: int = MAX_CONDITIONS, branches: int = MAX_BRANCHES
) -> WeightedTests:
    """Fit weighted conditions, with one more branch for as long as that pays."""
    fits = fits_by_branches(rows, target, most)
    best = next(fits)
    for _ in range(branches - 1):
        if (more := next(fits)).error > (1 - _BRANCH_GAIN) * best.error:
            break
        best = more
    return best.card


def fits_by_branches(rows: CandidateTests, target: RankingTarget, most: int) -> Iterator[FittedTests]:
    """Yield the fit with one branch, then that with two, and so on."""
    values, weights, flat = target.values(), target.weights(), WeightedTests(np.zeros(1))
    yield grow(rows, values, weights, flat, most, target.taken_out)

    def fit_branch(share: Doubles) -> WeightedTests:
        own = share + _STRAY_SHARE
        return grow(rows, target.values(own), target.weights(own), flat, int(_FIRST_SHARE * most)).card

    shares = np.ones((1, len(values)))
    while True:
        shares = _split_heaviest_branch(rows, target.chances, shares)
        yield grow(
            rows, values, weights, _join_branches(list(map(fit_branch, shares))), most, target.taken_out
        )


def _join_branches(branches: list[WeightedTests]) -> WeightedTests:
    return WeightedTests(
        bases=np.concatenate([branch.bases for branch in branches]),
        tests=tuple(test for branch in branches for test in branch.tests),
        owners=tuple(number for number, branch in enumerate(branches) for _ in branch.tests),
        weights=np.concatenate([branch.weights for branch in branches]),
    )


def round_to_points(rows: CandidateTests, card: WeightedTests, unit: float = 0.0) -> CodeScorecard:
    """Scale the weights to whole points, drop the lightest conditions, and put the heaviest first.

    A missing value gets the points that the average row with a value gets. Where being missing is a
    condition itself, that line has them all.
    """
    weights: dict[tuple[CodeTest, int], float] = {}
    for test, owner, weight in zip(card.tests, card.owners, card.weights, strict=True):
        place = test, owner if len(card.bases) > 1 else SHARED
        weights[place] = weights.get(place, 0.0) + weight
    averages = {}
    for (test, owner), weight in list(weights.items()):
        averages[test, owner] = weight * rows.passing_share(test)
        missing = int(rows.domains.missing[test.variable])
        if missing >= 0 and (absence := (CodeTest(test.variable, 1 << missing), owner)) in weights:
            weights[absence] += averages.pop((test, owner))

    scale = _TOP_POINTS / max([1e-9, *map(abs, weights.values())])
    scale = min(1 / unit, _MAX_SCALING * scale) if unit else scale
    lines = [
        CodeLine(*place, round(scale * weight), round(scale * averages.get(place, 0.0)))
        for place, weight in weights.items()
    ]
    bases = [round(scale * base) for base in card.bases - card.bases.min()]
    kept = (line for line in lines if abs(line.points) >= _least_points(line.test, rows.domains))
    return CodeScorecard(
        bases=tuple(bases) if len(bases) > 1 else (),
        lines=tuple(sorted(kept, key=lambda line: -abs(line.points))),
    )


def _least_points(test: CodeTest, domains: Domains) -> int:
    is_list = not domains.ordered[test.variable] and test.codes.bit_count() > 1
    return _LEAST_LIST_POINTS if is_list else _LEAST_POINTS


def _split_heaviest_branch(rows: CandidateTests, chances: Doubles, shares: Doubles) -> Doubles:
    """Split the heaviest branch in two, and refine all the branches by EM, as a mixture.

    `shares` and the result say how much of each row a branch explains, as [branch, row].
    """
    domains, zeros = rows.domains, np.zeros(len(chances), np.int64)
    table = np.clip(rows.sum_by_code(rows.shares, zeros, 1)[0], 1e-6, 1)
    top = np.argsort(-chances * (rows.shares > 0), kind="stable")[:_LIKELIEST_ROWS]
    likely = rows.space.codes.take(top, axis=1)
    mass = chances[top] * rows.shares[top] + 1e-300
    mass /= mass.sum()

    held = shares[:, top] * mass
    heaviest = int(held.sum(axis=1).argmax())
    places = held[heaviest].cumsum()
    drawn = np.searchsorted(places, (np.arange(_DRAWN_ROWS) + 0.5) / _DRAWN_ROWS * places[-1])
    side = next(split_in_two(shared_traits(likely[:, drawn], table, domains.offsets)))
    parts = [np.bincount(drawn[half], None, len(top)) * places[-1] / _DRAWN_ROWS for half in (side, ~side)]
    held = np.array([*np.delete(held, heaviest, axis=0), *parts])

    def sum_by_code(weights: Doubles) -> Doubles:
        by_row = np.zeros(len(zeros))
        by_row[top] = weights
        return rows.sum_by_code(by_row, zeros, 1)[0]

    for step in reversed(range(_EM_STEPS)):
        weights = held.sum(axis=1, keepdims=True) + _TABLE_WEIGHT
        counts = np.array([sum_by_code(branch) for branch in held])
        leaves = np.log((counts + _TABLE_WEIGHT * table) / weights)
        logs = row_sums(leaves, likely if step else rows.space.codes, domains) + np.log(weights)
        shares = np.exp(logs - logs.max(axis=0))
        shares /= shares.sum(axis=0)
        held = shares * mass if step else held
    return shares
