"""A local search for the union of boxes that describes a list in the fewest nats.

The list is described by the rule, and then by the rows on which the rule is wrong. So a part of a few rows
earns its conditions, and a stray row does not. The same search finds a CNF: it looks for the rows that are
not listed, and each box then negates a clause.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags
from pcquery.learning.kernels.exact.scan import (
    Goal,
    Style,
    Variables,
    best_tests,
    description_cost,
    entropy_table,
    gain,
)

MAX_TESTS = 24  # different ones; nobody checks a longer rule
_CONDITION_COST = 2.0  # nats, on top of choosing among the variables
_REPEAT_COST = 1.0  # nats, each time that a box has a test
_STARTS = 3  # A new box is grown from each of so many first tests.
_MAX_PASSES = 6
_HOPELESS = 0.4  # With more wrong rows than this share of the rarer kind, no union is worth further work.
_EPSILON = 1e-6


class CodeTest(NamedTuple):
    variable: int
    packed: bytes  # It has a byte for each code, so that a test can be hashed.

    @property
    def accepted(self) -> Flags:
        return np.frombuffer(self.packed, bool)


Box = frozenset[CodeTest]
Union = tuple[Box, ...]


def variables_of(
    codes: Sequence[np.ndarray], values: Sequence[int], is_ordered: Sequence[bool], costs: Sequence[float]
) -> Variables:
    """Stack some coded features. Each has so many `values`, and the next code stands for a missing one."""
    return Variables(
        codes=np.array(codes, np.int32),
        offsets=np.r_[0, np.cumsum(np.add(values, 1))],
        is_ordered=np.array(is_ordered),
        costs=np.array(costs) + math.log(len(codes)) + _CONDITION_COST,
    )


@dataclass(frozen=True)
class UnionSearch:
    variables: Variables
    labels: Flags  # of the rows that the boxes should hold
    counted: Flags  # Only these rows have a say.
    style: Style
    _passing: dict[CodeTest, Flags] = field(default_factory=dict, init=False)
    _costs: dict[CodeTest, float] = field(default_factory=dict, init=False)
    _scans: dict[tuple[bytes, Goal], list[tuple[float, CodeTest]]] = field(default_factory=dict, init=False)

    @cached_property
    def _table(self) -> Doubles:
        return entropy_table(len(self.labels))

    def rows_in(self, union: Iterable[Box]) -> Flags:
        """Flag the rows that some box holds, whether they are counted or not."""
        held = np.zeros(len(self.labels), bool)
        for box in union:
            inside = np.ones(len(self.labels), bool)
            for test in box:
                if test not in self._passing:
                    self._passing[test] = test.accepted[self.variables.codes[test.variable]]
                inside &= self._passing[test]
            held |= inside
        return held

    def worth(self, union: Union, *, strict: bool = False) -> float:
        """Return the nats that a union saves, less its cost. A test that several boxes have is paid once."""
        tests = {test for box in union for test in box}
        for test in tests - self._costs.keys():
            detail = description_cost(
                test.accepted.copy(), self.variables.is_ordered[test.variable], self.style
            )
            self._costs[test] = self.variables.costs[test.variable] + detail
        cost = math.fsum(map(self._costs.__getitem__, tests)) + _REPEAT_COST * sum(map(len, union))
        return gain(self._goal(self.rows_in(union), self.counted, strict), self._table) - cost

    def climb(self, start: Union = ()) -> Union:
        """Cover the listed rows, and then try to do without each box, for as long as that pays."""
        best = self._polished(self._extended(start))
        listed, wrong = (
            np.count_nonzero(self.counted & flags)
            for flags in (self.labels, self.rows_in(best) != self.labels)
        )
        if wrong > _HOPELESS * min(listed, np.count_nonzero(self.counted) - listed):
            return best
        tried: set[Box] = set()
        while (
            len(best) > 1 and len(tried) < MAX_TESTS and (left := [box for box in best if box not in tried])
        ):
            tried.add(left[0])
            rest = self._polished(tuple(box for box in best if box != left[0]), strict=True)
            best = self._best_of([best, self._polished(self._extended(rest))])
        return best

    def best_box(self, most: int) -> Box:
        """Return the box of at most so many tests that tells the most about the counted rows."""
        boxes = [Box(), *(Box([test]) for test in self._splits(self.counted))]
        return self._best_of((self._improved(box, (), most=most),) for box in boxes)[0]

    def _extended(self, union: Union) -> Union:
        """Add boxes for the listed rows that none holds yet."""
        while (room := MAX_TESTS - len({test for box in union for test in box})) > 0:
            if not ((rest := self.counted & ~self.rows_in(union)) & self.labels).any():
                break
            grown = (self._grown(test, rest, room) for test in self._splits(rest))
            boxes = (self._improved(box, union, most=room, strict=True) for box in grown)
            if (best := self._best_of([union, *((*union, box) for box in boxes)])) == union:
                break
            union = best
        return union

    def _grown(self, first: CodeTest, rows: Flags, most: int) -> Box:
        """Follow a decision tree's branch with the higher rate, until it is pure or no split pays."""
        box = Box([first])
        for _ in range(most - 1):
            inside = rows & self.rows_in([box])
            if self.labels[inside].all() or not (tests := self._splits(inside)):
                break
            box = self._with(box, tests[0])
        return box

    def _polished(self, union: Union, *, strict: bool = False) -> Union:
        """Improve each box in turn, given the others, and drop those that do not pay."""
        for _ in range(_MAX_PASSES):
            before = union
            for box in before:
                others = tuple(other for other in union if other != box)
                improved = self._improved(box, others, strict=strict)
                union = self._best_of([others, (*others, improved)], strict)
            for test in sorted(
                {test for box in union for test in box}
            ):  # A shared test goes from all at once.
                union = self._best_of([union, tuple(dict.fromkeys(box - {test} for box in union))], strict)
            if set(union) == set(before):
                break
        return union

    def _improved(self, box: Box, others: Union, *, most: int = MAX_TESTS, strict: bool = False) -> Box:
        """Drop, replace and add tests, for as long as that pays. Another box's test comes cheaply."""
        held, shared = self.rows_in(others), sorted({test for other in others for test in other})
        goal = self._goal(held, self.counted, strict)
        for _ in range(most + _MAX_PASSES):
            before = box
            for old in (*sorted(box), None):
                rest = box - {old}
                if len(rest) >= most:
                    continue
                deciding = self.counted & ~held & self.rows_in([rest])
                found = [] if self.labels[deciding].all() else self._scanned(deciding, goal)
                tried = [box, rest, *(self._with(rest, test) for test in (*shared, *(t for _, t in found)))]
                box = self._best_of(((*others, one) for one in tried), strict)[-1]
            if box == before:
                break
        return box

    def _with(self, box: Box, test: CodeTest) -> Box:
        """Add a test to a box. Two tests of one variable become one, if one condition can say both."""
        for old in sorted(box):
            if old.variable == test.variable:
                both = old.accepted & test.accepted
                if not self.variables.is_ordered[test.variable] or np.count_nonzero(np.diff(both[:-1])) <= 2:
                    return box - {old} | {CodeTest(test.variable, both.tobytes())}
        return box | {test}

    def _splits(self, rows: Flags) -> list[CodeTest]:
        """Return the best few tests that pay within these rows."""
        goal = self._goal(np.zeros_like(rows), rows, strict=False)
        return [test for worth, test in self._scanned(rows, goal) if worth > 0]

    def _scanned(self, rows: Flags, goal: Goal) -> list[tuple[float, CodeTest]]:
        if (key := (np.packbits(rows).tobytes(), goal)) not in self._scans:
            variables, offsets = self.variables, self.variables.offsets
            worths, flags = best_tests(
                variables, np.flatnonzero(rows), self.labels, goal, self.style, self._table
            )
            self._scans[key] = [
                (worths[best], CodeTest(best, flags[offsets[best] : offsets[best + 1]].tobytes()))
                for best in np.argsort(-worths.round(6), kind="stable")[:_STARTS].tolist()
            ]
        return self._scans[key]

    def _goal(self, selected: Flags, rows: Flags, strict: bool) -> Goal:
        listed = rows & self.labels
        hits, chosen, count, total = (
            int(np.count_nonzero(flags)) for flags in (selected & listed, selected & rows, listed, rows)
        )
        return Goal(hits, chosen - hits, count, total - count, math.log(total + 2) if strict else 0.0)

    def _best_of(self, unions: Iterable[Union], strict: bool = False) -> Union:
        """Return the best union. Of those that are level, that is the first."""
        found = [(self.worth(union, strict=strict), union) for union in dict.fromkeys(unions)]
        most = max(worth for worth, _ in found)
        return next(union for worth, union in found if worth >= most - _EPSILON)
