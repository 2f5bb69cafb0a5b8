"""A circuit's weighted conditions, chosen one at a time by least squares.

In logs a product of leaves is a sum of weighted conditions, and a sum of products is close to its largest
branch. So a row's score is that of the shared conditions plus that of its best branch. With each row held to
the branch that is its best so far, the score is linear in the weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Domains, Doubles, Flags, Ints
from pcquery.learning.kernels.ranking import scan
from pcquery.learning.kernels.search.space import CodeTest, SearchSpace, as_int

SHARED = -1  # in place of a branch's number, for a condition that counts in all of them
_RIDGE = 0.02  # keeps alike conditions from getting large weights of opposite signs
# Prices, as shares of the target's variance. Without them the tail of a scorecard is the examples' accidents.
_CONDITION_PRICE = 0.0005
_DETAIL_PRICE = 0.0001  # for a nat that describes values or cuts, or makes a feature harder to read
_STEP = 0.5  # of the way to the least-squares weights; rows change branches, so a whole step can overshoot
_ADDED_A_ROUND = 5  # conditions, before rows are given to their best branches again
_SETTLING_ROUNDS = 3  # once no condition is added
_LEAST_SPREAD = 0.01  # of the target, in nats, so that a flat one is not scaled up to its rounding errors
_TRIED_TAGS = 12  # as further tags of a condition
_MAX_DEAR = 6  # conditions that each cost the database a subquery


@dataclass(frozen=True)
class CandidateTests:
    """The conditions that may be used, over some rows that each stand for a share of the table."""

    space: SearchSpace
    shares: Doubles
    usable: Flags  # of each variable
    dear: Flags  # of each variable: whether its conditions are slow to run, so that only a few are taken

    @property
    def domains(self) -> Domains:
        return self.space.domains

    def passing_share(self, test: CodeTest) -> float:
        """Of the table's rows that have a value. A missing value passes by as much: it is marginalised."""
        missing = self.domains.missing[test.variable]
        if missing >= 0 and test.codes == 1 << int(missing):
            return 0.0
        present = (self.shares * (self.space.codes[test.variable] != missing)).sum()
        return float((self.shares * self.space.flags(self.space.rows(test))).sum() / (present or 1))

    def column(self, test: CodeTest) -> Doubles:
        column = self.space.flags(self.space.rows(test)).astype(np.float64)
        if (missing := self.domains.missing[test.variable]) >= 0:
            column += self.passing_share(test) * (self.space.codes[test.variable] == missing)
        return column

    def by_code(self, values: Doubles, branch_of: Ints, branches: int) -> Doubles:
        """The rows' values, summed as [branch, code]."""
        sums = np.zeros((branches, len(self.space.costs)))
        scan.add_by_code(self.space.sparse, branch_of, values, sums)
        listed = np.add.reduceat(sums, self.domains.offsets[:-1], axis=1)
        sums[:, self.space.variables.common] = np.bincount(branch_of, values, branches)[:, None] - listed
        return sums

    def variables(self, price: float) -> scan.Variables:
        """With this price for a nat."""
        each, prices = self.domains, price * self.space.costs
        return scan.Variables(each.offsets, each.ordered, each.others, each.missing, each.tags, prices, price)


@dataclass(frozen=True)
class WeightedTests:
    """A pruned circuit, in logs."""

    bases: Doubles  # of each branch
    tests: tuple[CodeTest, ...] = ()
    owners: tuple[int, ...] = ()  # of each test: its branch, or `SHARED`
    weights: Doubles = field(default_factory=lambda: np.zeros(0))

    def scaled(self, factor: float) -> "WeightedTests":
        return replace(self, bases=self.bases * factor, weights=self.weights * factor)

    def by_branch(self, columns: list[Doubles], rows: int) -> Doubles:
        """Each row's score along each branch, from the tests' columns."""
        sums = np.zeros((len(self.bases) + 1, rows))
        for owner, weight, column in zip(self.owners, self.weights, columns, strict=True):
            sums[owner] += weight * column
        return sums[:SHARED] + sums[SHARED] + self.bases[:, None]


class Grown(NamedTuple):
    circuit: WeightedTests
    error: float  # the share of the target's variance that is left


class _Proposal(NamedTuple):
    gain: float
    test: CodeTest
    owner: int


def grow(rows: CandidateTests, target: Doubles, weights: Doubles, start: WeightedTests, most: int) -> Grown:
    """Add conditions while each pays, up to so many. Each row has a target, and a weight in the error."""
    weights = weights / weights.sum()
    mean = (weights * target).sum()
    spread = max(np.sqrt((weights * (target - mean) ** 2).sum()), _LEAST_SPREAD)
    target, circuit = target / spread, start.scaled(1 / spread)  # so that errors and prices are shares
    columns = [rows.column(test) for test in start.tests]

    def linear_fit() -> _LinearFit:
        return _LinearFit(rows, target, weights, circuit, columns, most)

    if len(start.bases) == 1:
        (fit := linear_fit()).add(most)
        circuit = fit.stepped(1.0)
    else:
        added = _ADDED_A_ROUND
        while added == _ADDED_A_ROUND:
            added = (fit := linear_fit()).add(min(_ADDED_A_ROUND, most - len(columns)))
            circuit = fit.stepped(_STEP)
        for _ in range(_SETTLING_ROUNDS):
            circuit = linear_fit().stepped(_STEP)
    residuals = target - circuit.by_branch(columns, len(target)).max(axis=0)
    return Grown(circuit.scaled(spread), float((weights * residuals**2).sum()))


class _LinearFit:
    """Least squares, with each row held to one branch. It appends to the `columns` that it is given."""

    def __init__(
        self, rows: CandidateTests, target: Doubles, weights: Doubles,
        circuit: WeightedTests, columns: list[Doubles], most: int,
    ) -> None:  # fmt: skip
        self.rows, self.weights, self.circuit, self.columns = rows, weights, circuit, columns
        self.branches = len(circuit.bases)
        self.branch_of = circuit.by_branch(columns, len(target)).argmax(axis=0)
        self.within = np.ones((self.branches + 1, len(target)))  # by owner, the rows that a test counts for
        self.within[:SHARED] = self.branch_of == np.arange(self.branches)[:, None]
        # The target comes first, so that its products with the others are in the Gram matrix too.
        self.design = np.empty((1 + self.branches + most, len(target)))
        self.products, self.size = np.zeros((len(self.design),) * 2), 0
        masked = (column * self.within[owner] for column, owner in zip(columns, circuit.owners, strict=True))
        self._extend([target, *self.within[:SHARED], *masked])

    def add(self, count: int) -> int:
        """Add up to so many conditions, and say how many did pay."""
        return next((added for added in range(count) if not self._add_best()), count)

    def _add_best(self) -> bool:
        """Add the condition that lowers the error most, if that is by enough."""
        left = self.weights * (
            self.design[0] - np.einsum("i,ij", self.solution(), self.design[1 : self.size])
        )
        sums = self.rows.by_code(left, self.branch_of, self.branches)
        owners = range(SHARED if self.branches > 1 else 0, self.branches)
        proposals = [*(self._proposal(owner, sums, left) for owner in owners), *self._repeats(left)]
        best = max(proposals, key=lambda each: each.gain)
        if best.gain < _CONDITION_PRICE:
            return False
        self.columns.append(self.rows.column(best.test))
        self._extend([self.columns[-1] * self.within[best.owner]])
        old = self.circuit
        self.circuit = WeightedTests(
            old.bases, (*old.tests, best.test), (*old.owners, best.owner), np.r_[old.weights, 0]
        )
        return True

    def solution(self) -> Doubles:
        """The best bases, and then the best weights."""
        ridge = np.r_[np.full(self.branches, 1e-9), np.full(len(self.columns), _RIDGE)]
        products = self.products[: self.size, : self.size]
        return np.linalg.solve(products[1:, 1:] + np.diag(ridge), products[0, 1:])

    def stepped(self, step: float) -> WeightedTests:
        """The circuit, this share of the way to the solution."""
        moved = (1 - step) * np.r_[self.circuit.bases, self.circuit.weights] + step * self.solution()
        return replace(self.circuit, bases=moved[: self.branches], weights=moved[self.branches :])

    def _extend(self, columns: list[Doubles]) -> None:
        first, self.size = self.size, self.size + len(columns)
        self.design[first : self.size] = columns
        scan.weighted_products(self.design[: self.size], self.weights, first, self.products)

    @cached_property
    def _weights_by_code(self) -> Doubles:
        return self.rows.by_code(self.weights, self.branch_of, self.branches)

    def _proposal(self, owner: int, sums: Doubles, left: Doubles) -> _Proposal:
        rows, domains = self.rows, self.rows.domains
        residuals, mass = (
            each.sum(axis=0) if owner == SHARED else each[owner] for each in (sums, self._weights_by_code)
        )
        whole = float(mass[: domains.sizes[0]].sum()) + 1e-12
        gains, chosen = np.zeros(len(domains)), np.zeros(len(mass), bool)
        residuals = np.where(self._named(owner), 0, residuals)
        scan.best_tests(rows.variables(_DETAIL_PRICE), residuals, mass, whole, gains, chosen)
        gains = np.maximum(gains - _DETAIL_PRICE * domains.reading_costs, 0) * rows.usable
        if sum(rows.dear[test.variable] for test in self.circuit.tests) >= _MAX_DEAR:
            gains[rows.dear] = 0
        best = int(gains.argmax())
        if domains.tags[best] and gains[best]:
            signs = np.sign(residuals[domains.offsets[:-1] + 1])
            alike = (domains.features == domains.features[best]) & (signs == signs[best])
            return self._with_more_tags(owner, gains * alike, left, whole)
        codes = as_int(chosen[domains.offsets[best] : domains.offsets[best + 1]])
        return _Proposal(gains[best] * bool(codes), CodeTest(best, codes), owner)

    def _category_tests(self) -> Iterator[tuple[int, CodeTest, int]]:
        """Each with its place among the tests, and its owner."""
        domains = self.rows.domains
        for place, (test, owner) in enumerate(zip(self.circuit.tests, self.circuit.owners, strict=True)):
            if not (domains.ordered[test.variable] or domains.tags[test.variable]):
                yield place, test, owner

    def _named(self, owner: int) -> Flags:
        """The categories that have a line already. Sets that overlap would have to be added up to be read."""
        offsets = self.rows.domains.offsets
        named = np.zeros(offsets[-1], bool)
        for test in (test for _, test, other in self._category_tests() if other == owner):
            first, last = offsets[test.variable : test.variable + 2]
            named[first:last] |= [bool(test.codes >> code & 1) for code in range(last - first)]
        return named

    def _repeats(self, left: Doubles) -> Iterator[_Proposal]:
        """A set may be taken again whole, which shrinks its weight less. The two end up as one line."""
        for place, test, owner in self._category_tests():
            column, whole = self.design[1 + self.branches + place], (self.weights * self.within[owner]).sum()
            gain = scan.gain((left * column).sum(), (self.weights * column).sum(), whole + 1e-12, 0.0)
            yield _Proposal(gain, test, owner)

    def _with_more_tags(self, owner: int, gains: Doubles, left: Doubles, whole: float) -> _Proposal:
        """The best tag, with each of the next best that adds to its gain on the rows themselves."""
        rows, domains = self.rows, self.rows.domains
        order = [int(tag) for tag in np.argsort(-gains, kind="stable")[:_TRIED_TAGS] if gains[tag]]
        first = int(np.searchsorted(domains.features, domains.features[order[0]]))
        counted, having = self.within[owner] > 0, np.zeros(len(left), bool)
        tags, best, nats = 0, 0.0, domains.reading_costs[first]
        for tag in order:
            more = having | (counted & (rows.space.codes[tag] > 0))
            cost = nats + rows.space.costs[domains.offsets[tag] + 1]
            found = scan.gain((left * more).sum(), (self.weights * more).sum(), whole, _DETAIL_PRICE * cost)
            if found > best and tags.bit_count() < scan.MAX_NAMED:
                tags, best, nats, having = tags | 1 << tag - first, found, cost, more
        return _Proposal(best, CodeTest(first, tags), owner)
