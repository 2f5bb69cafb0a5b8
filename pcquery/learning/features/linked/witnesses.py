"""Filters that one linked row must pass: "a season as catcher, with 100 games, before 1970".

A filter is worth the nats by which it explains the examples, less its description. A beam search adds tests,
and also takes one out again, since the first choice is often just a proxy for two later ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

import numpy as np

from pcquery.learning.features.linked.owners import divergence
from pcquery.learning.features.linked.variables import CellTest, Filter, SearchedRows, Side, cost_of

_BEAM = 3
_ROUNDS = 5
_MAX_TESTS = 4
_MAX_VALUES = 6  # in one test
_AVOIDANCE_COST = 3.0  # nats; "has no row where ..." reads less well as a reason
_KEPT = 2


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
            if len(longer) < _KEPT and not any(better < tests for better in longer):
                longer.append(tests)
        return [*longer, *(each for each in ranked if len(each) == 1)]

    def _ranked(self) -> list[Filter]:
        return sorted(self._values, key=lambda tests: (-round(self._values[tests], 6), sorted(tests)))

    def _grow(self, tests: Filter) -> None:
        """Value the filter with the best further test of each variable."""
        if tests in self._grown:
            return
        self._grown.add(tests)
        if len(tests) == _MAX_TESTS or not len(rows := self.searched.passing(tests)):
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
