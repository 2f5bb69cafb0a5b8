"""Filters that one linked row must pass: "a season as catcher, with 100 games, before 1970".

A filter is worth the nats by which it explains the examples, less its description. A beam search adds tests,
and also takes one out again, since the first choice is often just a proxy for two later ones.

Filters for counts and sums: "spend on fuel", "orders in the last 90 days".

They name kinds of row and stretches of time. A filter must explain the examples better than the plain total.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from pcquery.learning.features.linked.coding import CellTest, Filter, SearchedRows, Side, cost_of, divergence

_RANKS = np.array([0, 0.04, 0.1, 0.25, 0.5])  # among the examples, from either end, of the thresholds tried
_MIN_HOLDERS = 0.15  # the share of the examples with some row that passes, below which none is summed
_PERIOD_CUTS = 8  # the roundest
_GROWN = 3  # of the best single tests, each gets further ones
_MAX_TOTAL_TESTS = 3
_KEPT_TOTALS = 16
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
        return list({(each.measure, each.tests): each for each in (*grown, *singles[:_KEPT_TOTALS])}.values())

    def _grown(self, total: Total) -> Total:
        """With one more test, or one more value in a test, while that pays."""
        while True:
            found = (
                list(self._additions(total.tests, [total.measure]))
                if len(total.tests) < _MAX_TOTAL_TESTS
                else []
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
                for place in np.argsort(-values.round(3), kind="stable")[:_KEPT_TOTALS]:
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


_BEAM = 3
_ROUNDS = 5
_MAX_WITNESS_TESTS = 4
_MAX_VALUES = 6  # in one test
_AVOIDANCE_COST = 3.0  # nats; "has no row where ..." reads less well as a reason
_KEPT_WITNESSES = 2


@dataclass
class WitnessSearch:
    searched: SearchedRows
    _values: dict[Filter, float] = field(default_factory=dict)
    _grown: set[Filter] = field(default_factory=set)

    def best(self) -> list[Filter]:
        """The longer filters that beat every single test, and then the best single tests of each variable."""
        beam: list[Filter] = [frozenset()]
        best = -math.inf
        for _ in range(_ROUNDS):
            for tests in beam:
                for each in (tests, *(tests - {test} for test in sorted(tests))):
                    self._grow(each)
            leaders = self._ranked()[: 2 * _BEAM]
            if not leaders or self._values[leaders[0]] <= best:
                break
            best, beam = (
                self._values[leaders[0]],
                [each for each in leaders if each not in self._grown][:_BEAM],
            )
        ranked = self._ranked()
        longer: list[Filter] = []
        for tests in takewhile(lambda tests: len(tests) > 1 and self._values[tests] > 0, ranked):
            if len(longer) < _KEPT_WITNESSES and not any(better < tests for better in longer):
                longer.append(tests)
        return [*longer, *(each for each in ranked if len(each) == 1)]

    def _ranked(self) -> list[Filter]:
        return sorted(self._values, key=lambda tests: (-round(self._values[tests], 6), sorted(tests)))

    def _grow(self, tests: Filter) -> None:
        """Value the filter with the best further test of each variable."""
        if tests in self._grown:
            return
        self._grown.add(tests)
        if len(tests) == _MAX_WITNESS_TESTS or not len(rows := self.searched.passing(tests)):
            return
        owners, starts, places = self.searched.grouped(rows)
        masses = np.array([self.searched.owners.examples[owners], self.searched.owners.rows[owners]])
        used = {(test.variable, test.side) for test in tests}
        found = list(self._bounds(rows, starts, masses))
        for number, variable in enumerate(self.searched.variables):
            if not variable.is_range:
                found += self._kinds(number, variable.codes[rows], places, masses)
        spent = cost_of(tests)
        for value, test in found:
            if (test.variable, test.side) not in used:
                self._values[tests | {test}] = value - spent

    @cached_property
    def _ranges(self) -> tuple[list[int], np.ndarray, np.ndarray]:
        """The numbers of those variables, their codes as [variable, row], and the cost of each bound."""
        variables = {number: each for number, each in enumerate(self.searched.variables) if each.is_range}
        costs = np.full((len(variables), max((each.size for each in variables.values()), default=0)), np.inf)
        for row, (number, each) in zip(costs, variables.items(), strict=True):
            row[: each.size] = each.costs + self.searched.naming_cost(number)
        return list(variables), np.array([each.codes for each in variables.values()]), costs

    def _bounds(
        self, rows: np.ndarray, starts: np.ndarray, masses: np.ndarray
    ) -> Iterator[tuple[float, CellTest]]:
        """An owner has a row from some bin on if its highest is, and one below a bin if its lowest is."""
        numbers, codes, costs = self._ranges
        if not numbers:
            return
        codes, size = codes.take(rows, axis=1), costs.shape[1]
        liked = masses[0] > 0

        def by_bin(bins: np.ndarray) -> np.ndarray:
            """The examples and the share of the table, as [mass, variable, bin]."""
            return np.array([
                [np.bincount(each, weights, size)[:size] for each in owners]
                for owners, weights in ((bins[:, liked], masses[0, liked]), (bins, masses[1]))
            ])  # fmt: skip

        highest = by_bin(np.maximum.reduceat(codes, starts, axis=1))
        lowest = by_bin(
            np.minimum.reduceat(codes - np.uint8(1), starts, axis=1)
        )  # a missing value wraps round
        by_side: dict[Side, np.ndarray] = {
            "from": highest[..., ::-1].cumsum(axis=2)[..., ::-1],
            "below": np.roll(lowest.cumsum(axis=2), 2, axis=2),
        }
        for side, passing in by_side.items():
            values = self._evidence(passing) - costs
            for place, code in enumerate(values.argmax(axis=1).tolist()):
                yield (
                    float(values[place, code]),
                    CellTest(numbers[place], side, (code,), float(costs[place, code])),
                )

    def _kinds(
        self, number: int, codes: np.ndarray, places: np.ndarray, masses: np.ndarray
    ) -> Iterator[tuple[float, CellTest]]:
        """The best value, and further ones while they pay."""
        variable = self.searched.variables[number]
        has_code = np.zeros(masses.shape[1] * variable.size, bool)
        has_code[places * variable.size + codes] = True
        owners, held = np.divmod(np.flatnonzero(has_code), variable.size)
        covered = np.zeros(masses.shape[1], bool)
        chosen: list[int] = []
        best, cost = -math.inf, self.searched.naming_cost(number)
        while len(chosen) < _MAX_VALUES:
            more = np.array([np.bincount(held, (each * ~covered)[owners], variable.size) for each in masses])
            values = (
                self._evidence(masses[:, covered].sum(axis=1, keepdims=True) + more) - variable.costs - cost
            )
            if values[code := int(values.argmax())] <= best:
                break
            best, cost = float(values[code]), cost + float(variable.costs[code])
            covered[owners[held == code]] = True
            chosen.append(code)
        if chosen:
            yield best, CellTest(number, "among", tuple(sorted(chosen)), cost)

    def _evidence(self, masses: np.ndarray) -> np.ndarray:
        """Of regions, from their examples and their shares of the table."""
        owners = self.searched.owners
        nats = divergence(masses[0], masses[1] + owners.floor, owners.examples.sum())
        return np.maximum(nats, -nats - _AVOIDANCE_COST)
