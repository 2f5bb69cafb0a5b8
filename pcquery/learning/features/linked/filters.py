"""Searching for the filters of summaries: the tests that say which linked rows count.

A *witness* is one row that passes all of a filter, such as "a season as catcher with 100 games".
A *total* is a count or a sum over the rows that pass, such as "spend on fuel". Either is worth the nats by
which it explains the examples, less those that it takes to describe its filter.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from pcquery.learning.features.linked.coding import CellTest, Filter, SearchedRows, Side, cost_of
from pcquery.learning.kernels.screening import divergence

_BEAM = 3
_ROUNDS = 5
_MAX_WITNESS_TESTS = 4
_MAX_VALUES = 6  # in one test of a witness
_AVOIDANCE_COST = 3.0  # nats; "has no row where ..." reads less well as a reason
_KEPT_WITNESSES = 2  # of those with several tests

_THRESHOLD_RANKS = np.array([0, 0.04, 0.1, 0.25, 0.5])  # quantiles of the examples' totals, from either end
_MIN_HOLDERS = 0.15  # a filter is totalled only if this share of the examples have a row that passes it
_PERIOD_CUTS = 8  # only so many of the roundest cuts may bound a stretch of time
_GROWN_TOTALS = 3  # so many of the best single tests get further ones
_MAX_TOTAL_TESTS = 3
_KEPT_TOTALS = 16
_MIN_GAIN = 1.0  # nats over the unfiltered total, once the filter has paid for its description


@dataclass
class WitnessSearch:
    """A beam search for witnesses.

    It adds tests, and also takes one out again, since the first choice is often a proxy for two later ones.
    Its `masses` are arrays whose first axis has two entries: the examples, and the share of the table.
    """

    searched: SearchedRows
    _values: dict[Filter, float] = field(default_factory=dict)
    _grown: set[Filter] = field(default_factory=set)

    def best(self) -> list[Filter]:
        """Return the longer filters that beat every single test, and then each variable's best test."""
        beam: list[Filter] = [frozenset()]
        best = -math.inf
        for _ in range(_ROUNDS):
            for tests in beam:
                self._grow(tests)
                for test in sorted(tests):
                    self._grow(tests - {test})
            leaders = self._ranked()[: 2 * _BEAM]
            if not leaders or self._values[leaders[0]] <= best:
                break
            best = self._values[leaders[0]]
            beam = [tests for tests in leaders if tests not in self._grown][:_BEAM]
        ranked = self._ranked()
        longer: list[Filter] = []
        for tests in takewhile(lambda tests: len(tests) > 1 and self._values[tests] > 0, ranked):
            if len(longer) < _KEPT_WITNESSES and not any(better < tests for better in longer):
                longer.append(tests)
        return [*longer, *(tests for tests in ranked if len(tests) == 1)]

    def _ranked(self) -> list[Filter]:
        return sorted(self._values, key=lambda tests: (-round(self._values[tests], 6), sorted(tests)))

    def _grow(self, tests: Filter) -> None:
        """Add the best further test of each variable to a filter, and note what each result is worth."""
        if tests in self._grown:
            return
        self._grown.add(tests)
        if len(tests) == _MAX_WITNESS_TESTS or not len(rows := self.searched.rows_passing(tests)):
            return
        owners, starts, places = self.searched.group_by_owner(rows)
        masses = np.array([self.searched.owners.liked[owners], self.searched.owners.shares[owners]])
        used = {(test.variable, test.side) for test in tests}
        found = list(self._best_bounds(rows, starts, masses))
        for number, variable in enumerate(self.searched.variables):
            if not variable.is_range:
                found += self._best_values(number, variable.codes[rows], places, masses)
        spent = cost_of(tests)
        for value, test in found:
            if (test.variable, test.side) not in used and test.side in self.searched.variables[
                test.variable
            ].sides:
                self._values[tests | {test}] = value - spent

    @cached_property
    def _ranges(self) -> tuple[list[int], np.ndarray, np.ndarray]:
        """Stack the range variables: their numbers, their levels as [variable, row], and each level's cost.

        A level is a bin counted from 1, or 0 for a missing value, which so is the same in all the variables.
        """
        variables = enumerate(self.searched.variables)
        ranges = {number: variable for number, variable in variables if variable.is_range}
        width = max((variable.size for variable in ranges.values()), default=0)
        costs = np.full((len(ranges), width), np.inf)
        for row, (number, variable) in zip(costs, ranges.items(), strict=True):
            row[1 : variable.size] = variable.costs[:-1] + self.searched.naming_cost(number)
        levels = np.array([(variable.codes + 1) % variable.size for variable in ranges.values()], np.uint8)
        return list(ranges), levels, costs

    def _best_bounds(
        self, rows: np.ndarray, starts: np.ndarray, masses: np.ndarray
    ) -> Iterator[tuple[float, CellTest]]:
        """Yield the best lower and upper bound of each range.

        An owner has a row from some bin on if its highest row is, and one below a bin if its lowest is.
        """
        numbers, levels, costs = self._ranges
        if not numbers:
            return
        levels, size = levels.take(rows, axis=1), costs.shape[1]
        liked = masses[0] > 0

        def histograms(bins: np.ndarray) -> np.ndarray:
            """Add up the owners' masses as [mass, variable, bin]."""
            return np.array([
                [np.bincount(of_variable, weights, size)[:size] for of_variable in owners]
                for owners, weights in ((bins[:, liked], masses[0, liked]), (bins, masses[1]))
            ])  # fmt: skip

        highest = histograms(np.maximum.reduceat(levels, starts, axis=1))
        # Less one, a missing value wraps round to 255 and is never the lowest. The roll below makes up for
        # that one, and for a bound that leaves its own level out.
        lowest = histograms(np.minimum.reduceat(levels - np.uint8(1), starts, axis=1))
        by_side: dict[Side, np.ndarray] = {
            "from": highest[..., ::-1].cumsum(axis=2)[..., ::-1],
            "below": np.roll(lowest.cumsum(axis=2), 2, axis=2),
        }
        for side, passed in by_side.items():
            values = self._evidence(passed) - costs
            for place, level in enumerate(values.argmax(axis=1).tolist()):
                test = CellTest(numbers[place], side, (level - 1,), float(costs[place, level]))
                yield float(values[place, level]), test

    def _best_values(
        self, number: int, codes: np.ndarray, places: np.ndarray, masses: np.ndarray
    ) -> Iterator[tuple[float, CellTest]]:
        """Yield a test of a category: its best value, and further ones while they pay."""
        variable = self.searched.variables[number]
        has_code = np.zeros(masses.shape[1] * variable.size, bool)
        has_code[places * variable.size + codes] = True
        owners, held = np.divmod(np.flatnonzero(has_code), variable.size)
        covered = np.zeros(masses.shape[1], bool)
        chosen: list[int] = []
        best, cost = -math.inf, self.searched.naming_cost(number)
        while len(chosen) < _MAX_VALUES:
            more = np.array([np.bincount(held, (mass * ~covered)[owners], variable.size) for mass in masses])
            so_far = masses[:, covered].sum(axis=1, keepdims=True)
            values = self._evidence(so_far + more) - variable.costs - cost
            if values[code := int(values.argmax())] <= best:
                break
            best, cost = float(values[code]), cost + float(variable.costs[code])
            covered[owners[held == code]] = True
            chosen.append(code)
        if chosen:
            yield best, CellTest(number, "among", tuple(sorted(chosen)), cost)

    def _evidence(self, masses: np.ndarray) -> np.ndarray:
        """Weigh regions by how much the examples seek them or, at a cost, avoid them."""
        owners = self.searched.owners
        nats = divergence(masses[0], masses[1] + owners.floor, owners.liked.sum())
        return np.maximum(nats, -nats - _AVOIDANCE_COST)


class Total(NamedTuple):
    value: float  # in nats, net of the filter's description
    measure: int  # the place of what is added up, among the search's `measures`
    tests: Filter


@dataclass(frozen=True)
class TotalSearch:
    """A greedy search for totals, whose filters name only kinds of row and stretches of time."""

    searched: SearchedRows
    measures: Sequence[np.ndarray]  # each has a number for every row; the first is all ones, for the count

    def best(self) -> list[Total]:
        """Return the best few totals, of those whose filter earns its place."""
        owners, _, places = self.searched.group_by_owner(np.arange(len(self.searched.owner_of)))
        plain = [self._evidence(np.bincount(places, measure)[None], owners)[0] for measure in self.measures]
        found = self._additions(frozenset(), range(len(self.measures)))
        gaining = (total for total in found if total.value - plain[total.measure] > _MIN_GAIN)
        singles = sorted(gaining, key=_rank)
        totals = [*map(self._grow, singles[:_GROWN_TOTALS]), *singles[:_KEPT_TOTALS]]
        return list({(total.measure, total.tests): total for total in totals}.values())

    def _grow(self, total: Total) -> Total:
        """Add a test, or a value to a test, for as long as that pays."""
        while True:
            found: list[Total] = []
            if len(total.tests) < _MAX_TOTAL_TESTS:
                found += self._additions(total.tests, [total.measure])
            for test in sorted(total.tests):
                if test.side == "among":
                    found += self._additions(total.tests - {test}, [total.measure], test)
            if not found or (best := min(found, key=_rank)).value <= total.value:
                return total
            total = best

    def _additions(
        self, tests: Filter, measures: Sequence[int], widened: CellTest | None = None
    ) -> Iterator[Total]:
        """Yield the best totals with one further test or, if one is `widened`, with a further value."""
        if not len(rows := self.searched.rows_passing(tests)):
            return
        owners, _, places = self.searched.group_by_owner(rows)
        used = {(test.variable, test.side) for test in tests}
        liked, least = self.searched.owners.liked[owners], _MIN_HOLDERS * self.searched.owners.liked.sum()
        for number, variable in enumerate(self.searched.variables):
            if (variable.is_range and not variable.is_period) or (widened and widened.variable != number):
                continue
            cells = variable.codes[rows].astype(np.int64) * len(owners) + places
            shape = variable.size, len(owners)
            options = [test for test in self._tests(number, widened) if (number, test.side) not in used]
            accepted = np.array([variable.accepted(test) for test in options]).reshape(-1, variable.size)
            has_row = accepted.astype(np.float32) @ _add_up(cells, None, shape)[:, liked > 0] > 0
            if not len(kept := np.flatnonzero(has_row @ liked[liked > 0] >= least)):
                continue
            for measure in measures:
                by_code = _add_up(cells, self.measures[measure][rows], shape)
                totals = np.array([by_code[codes].sum(axis=0) for codes in accepted[kept]])
                values = self._evidence(totals, owners)
                values -= [cost_of(tests) + options[place].cost for place in kept]
                for place in np.argsort(-values.round(3), kind="stable")[:_KEPT_TOTALS]:
                    yield Total(float(values[place]), measure, tests | {options[kept[place]]})

    def _tests(self, number: int, widened: CellTest | None) -> Iterator[CellTest]:
        """Yield the tests of one variable that are worth trying."""
        variable, naming = self.searched.variables[number], self.searched.naming_cost(number)
        costs = variable.costs.tolist()
        if variable.is_range:
            for code in np.argsort(costs, kind="stable")[: min(_PERIOD_CUTS, variable.size - 2)].tolist():
                yield from (CellTest(number, side, (code,), naming + costs[code]) for side in variable.sides)
            return
        codes, cost = (widened.codes, widened.cost) if widened else ((), naming)
        for code in range(variable.size - 1):
            if code not in codes:
                yield CellTest(number, "among", tuple(sorted((*codes, code))), cost + costs[code])

    def _evidence(self, totals: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Weigh each filter by its best threshold. `totals` is [filter, owner]; other owners have 0."""
        everyone = self.searched.owners
        liked, shares = everyone.liked[owners], everyone.shares[owners].astype(np.float32)
        examples = everyone.liked.sum()
        others = max(round(examples - liked.sum()), 0)
        own = np.pad(totals[:, liked > 0], ((0, 0), (0, others)))
        weights, ordered = np.r_[liked[liked > 0], np.ones(others)], np.sort(own, axis=1)
        best = np.zeros(len(totals))
        if not own.size:
            return best
        for place in np.unique((_THRESHOLD_RANKS * (own.shape[1] - 1)).round().astype(int)):
            low, high = ordered[:, [place]], ordered[:, [-1 - place]]
            for passes, cut in (np.greater_equal, low), (np.less_equal, high):
                share = np.einsum("ij,j", passes(totals, cut), shares)
                share = share + np.where(passes(0, cut[:, 0]), 1 - shares.sum(), np.float32(0))
                evidence = divergence(passes(own, cut) @ weights, share + everyone.floor, examples)
                best = np.maximum(best, evidence)
        return best


def _add_up(cells: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]) -> np.ndarray:
    """Add the rows' weights into an array [code, owner]. `cells` has each row's flat place in it."""
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(np.float32)


def _rank(total: Total) -> tuple[float, int, list[CellTest]]:
    """Sort the best first. Values are rounded, so that the order of rows cannot break a tie."""
    return -round(total.value, 3), total.measure, sorted(total.tests)
