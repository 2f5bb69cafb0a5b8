"""Filters that one linked row must pass: "a season as catcher, with 100 games, before 1970".

A filter is worth the nats by which it explains the examples, less its description. A beam search adds tests,
and also takes one out again, since the first choice is often just a proxy for two later ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile

import numpy as np

from pcquery.features.linked.owners import divergence
from pcquery.features.linked.variables import CellTest, Filter, SearchedRows, Side, cost_of

_BEAM = 4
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
        for _ in range(_ROUNDS):
            for tests in beam:
                for each in (tests, *(tests - {test} for test in sorted(tests))):
                    self._grow(each)
            beam = [each for each in self._ranked()[: 2 * _BEAM] if each not in self._grown][:_BEAM]
        ranked = self._ranked()
        longer = takewhile(lambda tests: len(tests) > 1 and self._values[tests] > 0, ranked)
        return [*islice(longer, _KEPT), *(each for each in ranked if len(each) == 1)]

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
        for number, variable in enumerate(self.searched.variables):
            codes = variable.codes[rows]
            found = (
                self._bounds(number, codes, starts, masses)
                if variable.is_range
                else self._kinds(number, codes, places, masses)
            )
            for value, test in found:
                if (number, test.side) not in used:
                    self._values[tests | {test}] = value - cost_of(tests)

    def _bounds(
        self, number: int, codes: np.ndarray, starts: np.ndarray, masses: np.ndarray
    ) -> Iterator[tuple[float, CellTest]]:
        """An owner has a row from some bin on if its highest is, and one below a bin if its lowest is."""
        variable = self.searched.variables[number]
        costs = variable.costs + self.searched.naming_cost(number)
        highest = np.maximum.reduceat(codes, starts)
        lowest = np.minimum.reduceat(codes - np.uint8(1), starts)  # a missing value wraps round to the top
        reaching = np.array(
            [np.bincount(highest, each, variable.size)[::-1].cumsum()[::-1] for each in masses]
        )
        staying = np.array(
            [
                np.r_[0, 0, np.bincount(lowest, each, variable.size).cumsum()[: variable.size - 2]]
                for each in masses
            ]
        )
        by_side: dict[Side, np.ndarray] = {"from": reaching, "below": staying}
        for side, passing in by_side.items():
            values = self._evidence(passing) - costs
            code = int(values.argmax())
            yield float(values[code]), CellTest(number, side, (code,), float(costs[code]))

    def _kinds(
        self, number: int, codes: np.ndarray, places: np.ndarray, masses: np.ndarray
    ) -> Iterator[tuple[float, CellTest]]:
        """The best value, and further ones while they pay."""
        variable = self.searched.variables[number]
        owners, held = np.divmod(np.unique(places[codes > 0] << 8 | codes[codes > 0]), 256)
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
