"""Fitting weighted conditions to a target, one condition at a time, by least squares.

Each step takes the condition that explains the most of what is left, and solves for all the weights again.
A row's score is that of the shared conditions plus that of its best branch. With each row held to the
branch that is its best so far, the score is linear in the weights.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Domains, Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import helper, kernel
from pcquery.learning.kernels.search.scan import SparseRows
from pcquery.learning.kernels.search.space import CodeTest, SearchSpace, as_int, members

SHARED = -1  # in place of a branch's number, for a condition that counts in all of them
_RIDGE = 0.02  # keeps alike conditions from getting large weights of opposite signs
# Prices, as shares of the target's variance. Without them, the last lines would fit the examples' accidents.
_CONDITION_PRICE = 0.0002
_DETAIL_PRICE = 0.00004  # for a nat that describes values or cuts, or makes a feature harder to read
_STEP = 0.5  # of the way to the least-squares weights; rows change branches, so a whole step can overshoot
_ADDED_A_ROUND = 5  # conditions, before rows are given to their best branches again
_SETTLING_ROUNDS = 3  # once no condition is added
_MIN_TARGET_SPREAD = (
    0.01  # of the target, in nats, so that a flat one is not scaled up to its rounding errors
)
_TRIED_TAGS = 12  # as further tags of a condition
_MAX_SLOW = 12  # conditions that each cost the database a subquery

_MAX_LINES_A_COLUMN = 2
_MAX_NAMED = 8  # values or tags in a condition; a line has to be read at a glance
_MIN_BAND = 0.2  # of the rows' weight; a narrower run between two cuts is the accident of an example or two
_MIN_VARIANCE = 1e-4  # so that a condition that a row or two pass gains nothing by fitting them exactly
_VALUE_PRIOR = 0.003  # the weight at which a value's mean residual is half believed


class Variables(NamedTuple):
    """The parts of `Domains` that `best_tests` reads, and the price of naming each code."""

    offsets: Ints
    ordered: Ints
    others: Ints
    missing: Ints
    tags: Flags
    prices: Doubles
    value_price: float  # on top of that, for each value of a set


@dataclass(frozen=True)
class CandidateTests:
    """The conditions that may be used, over some rows that each stand for a share of the table."""

    space: SearchSpace
    shares: Doubles
    usable: Flags  # of each variable
    slow: Flags  # of each variable: whether its conditions are slow to run, so that only a few are taken

    @property
    def domains(self) -> Domains:
        return self.space.domains

    def has_room(self, lines: Iterable[tuple[CodeTest, int]], owner: int | None) -> Flags:
        """Flag the variables on which this owner may have a further condition, given these with their owners.

        The conditions of one owner on one feature are read as one line. `None` asks for a line of its own.
        """
        features, columns = self.domains.features, self.domains.columns
        taken = {(features[test.variable], own): columns[test.variable] for test, own in lines}
        has_line = np.isin(features, [feature for feature, own in taken if own == owner])
        counts = np.bincount(np.array([*taken.values()], np.int64), minlength=columns.max() + 1)
        return has_line | (counts[columns] < _MAX_LINES_A_COLUMN)

    def passing_share(self, test: CodeTest) -> float:
        """Return the share that passes a test, of the table's rows that have a value."""
        missing = self.domains.missing[test.variable]
        if missing >= 0 and test.codes == 1 << int(missing):
            return 0.0
        present = (self.shares * (self.space.codes[test.variable] != missing)).sum()
        return float((self.shares * self.space.flags(self.space.rows(test))).sum() / (present or 1))

    def column(self, test: CodeTest) -> Doubles:
        """Return 1 for each row that passes and 0 for each that fails. A missing value gets the mean."""
        column = self.space.flags(self.space.rows(test)).astype(np.float64)
        if (missing := self.domains.missing[test.variable]) >= 0:
            column += self.passing_share(test) * (self.space.codes[test.variable] == missing)
        return column

    def sum_by_code(self, values: Doubles, branch_of: Ints, branches: int) -> Doubles:
        """Sum the rows' values, as [branch, code]."""
        sums = np.zeros((branches, len(self.space.costs)))
        _add_by_code(self.space.sparse, branch_of, values, sums)
        listed = np.add.reduceat(sums, self.domains.offsets[:-1], axis=1)
        sums[:, self.space.variables.common] = np.bincount(branch_of, values, branches)[:, None] - listed
        return sums

    def variables(self, price: float) -> Variables:
        """Describe the variables to `best_tests`, at this price for a nat."""
        domains = self.domains
        return Variables(
            offsets=domains.offsets,
            ordered=domains.ordered,
            others=domains.others,
            missing=domains.missing,
            tags=domains.tags,
            prices=price * self.space.costs,
            value_price=price,
        )


@dataclass(frozen=True)
class WeightedTests:
    """A scorecard before it is rounded. The weights are in nats."""

    bases: Doubles  # of each branch
    tests: tuple[CodeTest, ...] = ()
    owners: tuple[int, ...] = ()  # of each test: its branch, or `SHARED`
    weights: Doubles = field(default_factory=lambda: np.zeros(0))

    def scaled(self, factor: float) -> "WeightedTests":
        return replace(self, bases=self.bases * factor, weights=self.weights * factor)

    def by_branch(self, columns: list[Doubles], rows: int) -> Doubles:
        """Return each row's score in each branch, given the tests' columns."""
        sums = np.zeros((len(self.bases) + 1, rows))
        for owner, weight, column in zip(self.owners, self.weights, columns, strict=True):
            sums[owner] += weight * column
        return sums[:SHARED] + sums[SHARED] + self.bases[:, None]


class FittedTests(NamedTuple):
    card: WeightedTests
    error: float  # the share of the target's variance that is left


class _Proposal(NamedTuple):
    gain: float
    test: CodeTest
    owner: int


def grow(
    rows: CandidateTests,
    target: Doubles,
    weights: Doubles,
    start: WeightedTests,
    most: int,
    taken_out: float = 0.0,
) -> FittedTests:
    """Add conditions while each pays, up to `most`. Each row has a target, and a weight in the error.

    Prices are shares of the target's variance, together with any that was `taken_out` of it before.
    """
    weights = weights / weights.sum()
    mean = (weights * target).sum()
    spread = max(np.sqrt((weights * (target - mean) ** 2).sum() + taken_out), _MIN_TARGET_SPREAD)
    target, card = target / spread, start.scaled(1 / spread)  # so that errors and prices are shares
    columns = [rows.column(test) for test in start.tests]

    def linear_fit() -> _LinearFit:
        return _LinearFit(rows, target, weights, card, columns, most)

    if len(start.bases) == 1:
        (fit := linear_fit()).add(most)
        card = fit.stepped(1.0)
    else:
        added = _ADDED_A_ROUND
        while added == _ADDED_A_ROUND:
            added = (fit := linear_fit()).add(min(_ADDED_A_ROUND, most - len(columns)))
            card = fit.stepped(_STEP)
        for _ in range(_SETTLING_ROUNDS):
            card = linear_fit().stepped(_STEP)
    residuals = target - card.by_branch(columns, len(target)).max(axis=0)
    return FittedTests(card.scaled(spread), float((weights * residuals**2).sum()))


class _LinearFit:
    """A ridge regression, with each row held to one branch. It appends to the `columns` that it is given."""

    def __init__(
        self, rows: CandidateTests, target: Doubles, weights: Doubles,
        card: WeightedTests, columns: list[Doubles], most: int,
    ) -> None:  # fmt: skip
        self.rows, self.weights, self.card, self.columns = rows, weights, card, columns
        self.branches = len(card.bases)
        self.branch_of = card.by_branch(columns, len(target)).argmax(axis=0)
        self.within = np.ones((self.branches + 1, len(target)))  # by owner, the rows that a test counts for
        self.within[:SHARED] = self.branch_of == np.arange(self.branches)[:, None]
        # The target comes first, so that its products with the others are in the Gram matrix too.
        self.design = np.empty((1 + self.branches + most, len(target)))
        self.products, self.size = np.zeros((len(self.design),) * 2), 0
        masked = (column * self.within[owner] for column, owner in zip(columns, card.owners, strict=True))
        self._extend([target, *self.within[:SHARED], *masked])
        self._variables = rows.variables(_DETAIL_PRICE)
        # The values that have a line already, by owner. A reader would have to add up sets that overlap.
        self._named = np.zeros((self.branches + 1, len(rows.space.costs)), bool)
        for test, owner in zip(card.tests, card.owners, strict=True):
            self._mark_named(test, owner)

    def add(self, count: int) -> int:
        """Add up to `count` conditions, and return how many paid."""
        return next((added for added in range(count) if not self._add_best()), count)

    def _add_best(self) -> bool:
        """Add the condition that lowers the error most, if that is by enough."""
        solution = self.solution()
        errors = self.weights * (self.design[0] - np.einsum("i,ij", solution, self.design[1 : self.size]))
        sums = self.rows.sum_by_code(errors, self.branch_of, self.branches)
        owners = range(SHARED if self.branches > 1 else 0, self.branches)
        proposals = [
            *(self._best_new_test(owner, sums, errors) for owner in owners),
            *self._repeats(solution),
        ]
        best = max(proposals, key=lambda proposal: proposal.gain)
        if best.gain < _CONDITION_PRICE:
            return False
        self.columns.append(self.rows.column(best.test))
        self._extend([self.columns[-1] * self.within[best.owner]])
        self._mark_named(best.test, best.owner)
        old = self.card
        self.card = WeightedTests(
            old.bases, (*old.tests, best.test), (*old.owners, best.owner), np.r_[old.weights, 0]
        )
        return True

    def solution(self) -> Doubles:
        """Solve for the best bases, followed by the best weights."""
        ridge = np.r_[np.full(self.branches, 1e-9), np.full(len(self.columns), _RIDGE)]
        products = self.products[: self.size, : self.size]
        return np.linalg.solve(products[1:, 1:] + np.diag(ridge), products[0, 1:])

    def stepped(self, step: float) -> WeightedTests:
        """Return the card with its weights moved this share of the way to the solution."""
        moved = (1 - step) * np.r_[self.card.bases, self.card.weights] + step * self.solution()
        return replace(self.card, bases=moved[: self.branches], weights=moved[self.branches :])

    def _extend(self, columns: list[Doubles]) -> None:
        first, self.size = self.size, self.size + len(columns)
        self.design[first : self.size] = columns
        weighted_products(self.design[: self.size], self.weights, first, self.products)

    @cached_property
    def _weights_by_code(self) -> Doubles:
        return self.rows.sum_by_code(self.weights, self.branch_of, self.branches)

    def _best_new_test(self, owner: int, sums: Doubles, errors: Doubles) -> _Proposal:
        """Find the best new condition for one branch, or for all of them."""
        rows, domains = self.rows, self.rows.domains
        residuals, mass = (
            by_branch.sum(axis=0) if owner == SHARED else by_branch[owner]
            for by_branch in (sums, self._weights_by_code)
        )
        whole = float(mass[: domains.sizes[0]].sum()) + 1e-12
        gains, chosen = np.zeros(len(domains)), np.zeros(len(mass), bool)
        residuals = np.where(self._named[owner], 0, residuals)
        best_tests(self._variables, residuals, mass, whole, gains, chosen)
        usable = rows.usable & rows.has_room(zip(self.card.tests, self.card.owners, strict=True), owner)
        gains = np.where(usable, np.maximum(gains - _DETAIL_PRICE * domains.reading_costs, 0), 0)
        if sum(rows.slow[test.variable] for test in self.card.tests) >= _MAX_SLOW:
            gains[rows.slow] = 0
        best = int(gains.argmax())
        if domains.tags[best] and gains[best]:
            signs = np.sign(residuals[domains.offsets[:-1] + 1])
            alike = (domains.features == domains.features[best]) & (signs == signs[best])
            return self._best_tag_set(owner, np.where(alike, gains, 0), errors, whole)
        codes = as_int(chosen[domains.offsets[best] : domains.offsets[best + 1]])
        return _Proposal(gains[best] if codes else 0.0, CodeTest(best, codes), owner)

    def _is_category(self, test: CodeTest) -> bool:
        return not (self.rows.domains.ordered[test.variable] or self.rows.domains.tags[test.variable])

    def _mark_named(self, test: CodeTest, owner: int) -> None:
        if self._is_category(test):
            self._named[owner, self.rows.domains.offsets[test.variable] :][members(test.codes)] = True

    def _repeats(self, solution: Doubles) -> Iterator[_Proposal]:
        """Propose each set of values again, so that the ridge shrinks it less. The two end up as one line.

        The Gram matrix has all the sums that this needs, so no row is read.
        """
        products, bases = self.products, slice(1, 1 + self.branches)
        residuals = (products[0] - np.einsum("i,ij", solution, products[1 : self.size])).tolist()
        weights, by_branch = products[bases].sum(axis=0).tolist(), products.diagonal()[bases].tolist()
        tests = zip(self.card.tests, self.card.owners, strict=True)
        for place, (test, owner) in enumerate(tests, start=bases.stop):
            if self._is_category(test):
                whole = sum(by_branch) if owner == SHARED else by_branch[owner]
                yield _Proposal(gain(residuals[place], weights[place], whole + 1e-12, 0.0), test, owner)

    def _best_tag_set(self, owner: int, gains: Doubles, errors: Doubles, whole: float) -> _Proposal:
        """Take the best tag, and each of the next best that adds to its gain on the rows themselves."""
        rows, domains = self.rows, self.rows.domains
        order = [int(tag) for tag in np.argsort(-gains, kind="stable")[:_TRIED_TAGS] if gains[tag]]
        first = int(np.searchsorted(domains.features, domains.features[order[0]]))
        counted, having = self.within[owner] > 0, np.zeros(len(errors), bool)
        tags, best, nats = 0, 0.0, domains.reading_costs[first]
        for tag in order:
            more = having | (counted & (rows.space.codes[tag] > 0))
            cost = nats + rows.space.costs[domains.offsets[tag] + 1]
            found = gain((errors * more).sum(), (self.weights * more).sum(), whole, _DETAIL_PRICE * cost)
            if found > best and tags.bit_count() < _MAX_NAMED:
                tags, best, nats, having = tags | 1 << tag - first, found, cost, more
        return _Proposal(best, CodeTest(first, tags), owner)


@kernel
def _add_by_code(rows: SparseRows, branch_of: Ints, values: Doubles, sums: Doubles) -> None:
    """Add each row's value to `sums`, which are [branch, code], for each code that `rows` lists."""
    for row in range(len(values)):
        value, own = values[row], sums[branch_of[row]]
        for place in range(rows.starts[row], rows.starts[row + 1] if value else 0):
            own[rows.entries[place]] += value


@kernel
def weighted_products(columns: Doubles, weights: Doubles, first: int, products: Doubles) -> None:
    """Fill in the weighted Gram matrix for the columns from `first` on. BLAS's sums depend on its threads."""
    for one in range(first, len(columns)):
        for other in range(one + 1):
            total = 0.0
            for row in range(len(weights)):
                total += weights[row] * columns[one, row] * columns[other, row]
            products[one, other] = products[other, one] = total


def gain(residual: float, weight: float, whole: float, price: float) -> float:
    """Return the fall in squared error, less a price, from a test with this residual and weight."""
    spread = max(weight * (whole - weight), 0.0) / whole + _MIN_VARIANCE
    return residual * residual / spread - price


_gain = helper(gain)


@kernel
def best_tests(
    variables: Variables, residuals: Doubles, weights: Doubles, whole: float, gains: Doubles, chosen: Flags
) -> None:
    """For each variable, write its best test into `chosen`, an entry a code, and that test's gain.

    A test is a tag, a run of bins, a few values, or being missing. `whole` is the weight of all the rows.
    """
    for variable in range(len(gains)):
        first, last = variables.offsets[variable], variables.offsets[variable + 1]
        errors, mass, prices = residuals[first:last], weights[first:last], variables.prices[first:last]
        taken, missing = chosen[first:last], variables.missing[variable]
        if variables.tags[variable]:
            taken[1], best = True, _gain(errors[1], mass[1], whole, prices[1])
        elif variables.ordered[variable]:
            best = _best_run(errors, mass, prices, variables.ordered[variable], whole, taken)
        else:
            best = _best_set(
                errors, mass, prices, variables.value_price, variables.others[variable], missing, whole, taken
            )
        absence = _gain(errors[missing], mass[missing], whole, 0.0)
        if missing >= 0 and absence >= best:
            best = absence
            for code in range(len(taken)):
                taken[code] = code == missing
        gains[variable] = best


@helper
def _best_run(
    errors: Doubles, mass: Doubles, prices: Doubles, bins: int, whole: float, taken: Flags
) -> float:
    """Choose the best run of bins. Of the two sides of one cut, only the one that earns points is tried."""
    best, start, stop = 0.0, 0, 0
    for low in range(bins):
        residual = weight = 0.0
        for high in range(low + 1, bins + 1 if low else bins):
            residual, weight = residual + errors[high - 1], weight + mass[high - 1]
            is_band = low > 0 and high < bins
            if weight >= _MIN_BAND * whole if is_band else residual > 0:
                price = (prices[low] if low else 0.0) + (prices[high] if high < bins else 0.0)
                found = _gain(residual, weight, whole, price)
                if found > best:
                    best, start, stop = found, low, high
    for code in range(start, stop):
        taken[code] = True
    return best


@helper
def _best_set(
    errors: Doubles,
    mass: Doubles,
    prices: Doubles,
    value_price: float,
    other: int,
    missing: int,
    whole: float,
    taken: Flags,
) -> float:
    """Choose the values with the highest mean residuals, or the lowest, and never more than half of them."""
    size, best, best_sign, best_edge = len(errors), 0.0, 0.0, 0.0
    most = min(_MAX_NAMED, max((size - 1 if missing >= 0 else size) // 2, 1))
    for sign in (1.0, -1.0):
        residual, weight, price, edge = 0.0, 0.0, 0.0, math.inf
        for _ in range(most):
            following, highest = -1, 0.0
            for code in range(size):
                mean = sign * errors[code] / (mass[code] + _VALUE_PRIOR)
                if highest < mean < edge and code != other and code != missing:
                    following, highest = code, mean
            if following < 0:
                break
            residual, weight, edge = residual + errors[following], weight + mass[following], highest
            price += max(prices[following], 0.0) + value_price
            found = _gain(residual, weight, whole, price + (value_price if sign < 0 else 0.0))
            if found > best:
                best, best_sign, best_edge = found, sign, edge
    for code in range(size if best else 0):
        mean = best_sign * errors[code] / (mass[code] + _VALUE_PRIOR)
        taken[code] = mean >= best_edge * (1 - 1e-12) and code != other and code != missing
    return best
