"""Filters for counts and sums: "spend on fuel", "orders in the last 90 days".

They name kinds of row and stretches of time. A filter must explain the examples better than the plain total.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcquery.learning.features.linked.owners import divergence
from pcquery.learning.features.linked.variables import CellTest, Filter, SearchedRows, cost_of

_RANKS = np.array([0, 0.04, 0.1, 0.25, 0.5])  # among the examples, from either end, of the thresholds tried
_MIN_HOLDERS = 0.15  # the share of the examples with some row that passes, below which none is summed
_PERIOD_CUTS = 8  # the roundest
_GROWN = 3  # of the best single tests, each gets further ones
_MAX_TESTS = 3
_KEPT = 16
_MIN_GAIN = -2.0  # nats; the later screening is stricter


class Total(NamedTuple):
    value: float  # in nats, net of the filter's description
    measure: int
    tests: Filter


@dataclass(frozen=True)
class TotalSearch:
    searched: SearchedRows
    measures: Sequence[np.ndarray]  # of each searched row; the first is all ones, for the count

    def best(self) -> list[Total]:
        everything = np.arange(len(self.searched.owner_of))
        owners, _, places = self.searched.grouped(everything)
        plain = [self._evidence(np.bincount(places, each)[None], owners)[0] for each in self.measures]
        found = self._additions(frozenset(), range(len(self.measures)))
        singles = _ranked(each for each in found if each.value - plain[each.measure] > _MIN_GAIN)
        grown = [self._grown(each) for each in singles[:_GROWN]]
        return list({(each.measure, each.tests): each for each in (*grown, *singles[:_KEPT])}.values())

    def _grown(self, total: Total) -> Total:
        """With one more test, or one more value in a test, while that pays."""
        while True:
            found = (
                list(self._additions(total.tests, [total.measure])) if len(total.tests) < _MAX_TESTS else []
            )
            for test in sorted(total.tests):
                if test.side == "among":
                    found += self._additions(total.tests - {test}, [total.measure], test)
            if not found or (best := _ranked(found)[0]).value <= total.value:
                return total
            total = best

    def _additions(
        self, tests: Filter, measures: Iterable[int], widened: CellTest | None = None
    ) -> Iterator[Total]:
        """The filter with each further test or, given one to widen, with that and each further value."""
        if not len(rows := self.searched.passing(tests)):
            return
        owners, _, places = self.searched.grouped(rows)
        used = {(test.variable, test.side) for test in tests}
        for number, variable in enumerate(self.searched.variables):
            if (variable.is_range and not variable.is_period) or (widened and widened.variable != number):
                continue
            cells = variable.codes[rows].astype(np.int64) * len(owners) + places

            def by_code(
                weights: np.ndarray | None, cells: np.ndarray = cells, size: int = variable.size
            ) -> np.ndarray:
                return np.bincount(cells, weights, size * len(owners)).reshape(size, -1).astype(np.float32)

            options = [each for each in self._tests(number, widened) if (number, each.side) not in used]
            taken = np.array([variable.accepted(each) for each in options], np.float32).reshape(
                -1, variable.size
            )
            liked = self.searched.owners.examples[owners]
            holders = (taken @ by_code(None)[:, liked > 0] > 0) @ liked[liked > 0]
            kept = np.flatnonzero(holders >= _MIN_HOLDERS * self.searched.owners.examples.sum())
            for measure in measures if len(kept) else ():
                totals = by_code(self.measures[measure][rows])
                values = self._evidence(
                    np.array([totals[each > 0].sum(axis=0) for each in taken[kept]]), owners
                )
                values -= [cost_of(tests) + options[place].cost for place in kept]
                for place in np.argsort(-values.round(3), kind="stable")[:_KEPT]:
                    yield Total(float(values[place]), measure, tests | {options[kept[place]]})

    def _tests(self, number: int, widened: CellTest | None) -> Iterator[CellTest]:
        variable, naming = self.searched.variables[number], self.searched.naming_cost(number)
        costs = variable.costs.tolist()
        if variable.is_range:
            for code in np.argsort(costs, kind="stable")[: min(_PERIOD_CUTS, variable.size - 2)].tolist():
                yield CellTest(number, "from", (code,), naming + costs[code])
                yield CellTest(number, "below", (code,), naming + costs[code])
            return
        codes, cost = (widened.codes, widened.cost) if widened else ((), naming)
        for code in sorted({*range(1, variable.size)} - {*codes}):
            yield CellTest(number, "among", tuple(sorted((*codes, code))), cost + costs[code])

    def _evidence(self, totals: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Of the best threshold on each row of totals, as [filter, owner]. All other owners have 0."""
        everyone = self.searched.owners
        liked, shares = everyone.examples[owners], everyone.rows[owners].astype(np.float32)
        examples = everyone.examples.sum()
        others = max(round(examples - liked.sum()), 0)
        own = np.pad(totals[:, liked > 0], ((0, 0), (0, others)))
        weights, ordered = np.r_[liked[liked > 0], np.ones(others)], np.sort(own, axis=1)
        best = np.zeros(len(totals))
        for place in np.unique((_RANKS * max(own.shape[1] - 1, 0)).round().astype(int)) if own.size else ():
            for passes, cut in (
                (np.greater_equal, ordered[:, [place]]),
                (np.less_equal, ordered[:, [-1 - place]]),
            ):
                share = np.einsum("ij,j", passes(totals, cut), shares) + passes(0, cut[:, 0]) * (
                    1 - shares.sum()
                )
                best = np.maximum(
                    best, divergence(passes(own, cut) @ weights, share + everyone.floor, examples)
                )
        return best


def _ranked(totals: Iterable[Total]) -> list[Total]:
    return sorted(totals, key=lambda each: (-round(each.value, 3), each.measure, sorted(each.tests)))
