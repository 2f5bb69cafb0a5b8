"""From each row's chance of belonging to a few conditions with whole points. See docs/method.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Domains, Doubles
from pcquery.learning.kernels.ranking.branches import split
from pcquery.learning.kernels.ranking.growing import SHARED, CandidateTests, Grown, WeightedTests, grow
from pcquery.learning.kernels.ranking.target import RankingTarget
from pcquery.learning.kernels.search.space import CodeTest

MAX_CONDITIONS = 32
MAX_BRANCHES = 3
_TOP_POINTS = 40  # of the heaviest condition; with 20, rounding starts to cost precision
# Lighter conditions are the examples' accidents. They rank no better, and a list is long to read.
_LEAST_POINTS = 2
_LEAST_LIST_POINTS = 4
_FIRST_SHARE = 1 / 6  # of the conditions, with which each branch starts by itself
_BRANCH_GAIN = 0.05  # the share of the error that one more branch must remove
_STRAY_SHARE = 0.02  # of a row's chance, that it keeps in the branches that do not explain it


class CodeLine(NamedTuple):
    test: CodeTest
    branch: int  # or `SHARED`
    points: int
    if_missing: int


@dataclass(frozen=True)
class CodeScorecard:
    bases: tuple[int, ...]  # of each branch, where there are several
    lines: tuple[CodeLine, ...]


def fit_scorecard(rows: CandidateTests, target: RankingTarget, parts: int) -> CodeScorecard:
    """`parts` is how many kinds of row the concept seems to have. Only a union gains from branches."""
    return rounded(rows, fit_circuit(rows, target, branches=min(parts, MAX_BRANCHES)))


def fit_circuit(
    rows: CandidateTests, target: RankingTarget, most: int = MAX_CONDITIONS, branches: int = MAX_BRANCHES
) -> WeightedTests:
    """With one more branch for as long as that pays."""
    fits = with_more_branches(rows, target, most)
    best = next(fits)
    for _ in range(branches - 1):
        if (more := next(fits)).error > (1 - _BRANCH_GAIN) * best.error:
            break
        best = more
    return best.circuit


def with_more_branches(rows: CandidateTests, target: RankingTarget, most: int) -> Iterator[Grown]:
    """Circuits of one branch, two, and so on."""
    values, weights, flat = target.values(), target.weights(), WeightedTests(np.zeros(1))
    yield grow(rows, values, weights, flat, most)

    def alone(share: Doubles) -> WeightedTests:
        own = share + _STRAY_SHARE
        return grow(rows, target.values(own), target.weights(own), flat, int(_FIRST_SHARE * most)).circuit

    shares = np.ones((1, len(values)))
    while True:
        shares = split(rows, target.chances, shares)
        yield grow(rows, values, weights, _side_by_side(list(map(alone, shares))), most)


def _side_by_side(products: list[WeightedTests]) -> WeightedTests:
    return WeightedTests(
        bases=np.concatenate([each.bases for each in products]),
        tests=tuple(test for each in products for test in each.tests),
        owners=tuple(number for number, each in enumerate(products) for _ in each.tests),
        weights=np.concatenate([each.weights for each in products]),
    )


def rounded(rows: CandidateTests, circuit: WeightedTests) -> CodeScorecard:
    """In whole points, with the heaviest conditions first.

    A missing value gets the points that the average row with a value gets. Where being missing is a
    condition itself, that line has them all.
    """
    weights: dict[tuple[CodeTest, int], float] = {}
    for test, owner, weight in zip(circuit.tests, circuit.owners, circuit.weights, strict=True):
        place = test, owner if len(circuit.bases) > 1 else SHARED
        weights[place] = weights.get(place, 0.0) + weight
    averages = {}
    for (test, owner), weight in list(weights.items()):
        averages[test, owner] = weight * rows.passing_share(test)
        missing = int(rows.domains.missing[test.variable])
        if missing >= 0 and (absence := (CodeTest(test.variable, 1 << missing), owner)) in weights:
            weights[absence] += averages.pop((test, owner))

    scale = _TOP_POINTS / max([1e-9, *map(abs, weights.values())])
    lines = [
        CodeLine(*place, round(scale * weight), round(scale * averages.get(place, 0.0)))
        for place, weight in weights.items()
    ]
    bases = [round(scale * base) for base in circuit.bases - circuit.bases.min()]
    kept = (each for each in lines if abs(each.points) >= _least_points(each.test, rows.domains))
    return CodeScorecard(
        bases=tuple(bases) if len(bases) > 1 else (),
        lines=tuple(sorted(kept, key=lambda each: -abs(each.points))),
    )


def _least_points(test: CodeTest, domains: Domains) -> int:
    is_list = not domains.ordered[test.variable] and test.codes.bit_count() > 1
    return _LEAST_LIST_POINTS if is_list else _LEAST_POINTS
