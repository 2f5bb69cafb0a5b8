"""Kernels for least squares over conditions: which condition explains the most of what is left."""

import math
from typing import NamedTuple

from pcquery.learning.kernels.codes import Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import helper, kernel
from pcquery.learning.kernels.search.scan import SparseRows

MAX_NAMED = 8  # values or tags in a condition; a line has to be read at a glance
_LEAST_SPREAD = 1e-4  # so that a condition that a row or two pass gains nothing by fitting them exactly
_VALUE_PRIOR = 0.003  # the weight at which a value's mean residual is half believed


class Variables(NamedTuple):
    """Those of `Domains`, with the price of naming each code."""

    offsets: Ints
    ordered: Ints
    others: Ints
    missing: Ints
    tags: Flags
    prices: Doubles
    value_price: float  # on top of that, for each value of a set


@kernel
def add_by_code(rows: SparseRows, branch_of: Ints, values: Doubles, sums: Doubles) -> None:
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
    """The fall in squared error from a condition whose rows have this residual and weight, less a price."""
    spread = max(weight * (whole - weight), 0.0) / whole + _LEAST_SPREAD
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
        left, mass, prices = residuals[first:last], weights[first:last], variables.prices[first:last]
        taken, missing = chosen[first:last], variables.missing[variable]
        if variables.tags[variable]:
            taken[1], best = True, _gain(left[1], mass[1], whole, prices[1])
        elif variables.ordered[variable]:
            best = _best_run(left, mass, prices, variables.ordered[variable], whole, taken)
        else:
            best = _best_set(
                left, mass, prices, variables.value_price, variables.others[variable], missing, whole, taken
            )
        absence = _gain(left[missing], mass[missing], whole, 0.0)
        if missing >= 0 and absence >= best:
            best = absence
            for code in range(len(taken)):
                taken[code] = code == missing
        gains[variable] = best


@helper
def _best_run(left: Doubles, mass: Doubles, prices: Doubles, bins: int, whole: float, taken: Flags) -> float:
    """Of the two sides of one cut, only the one that earns points is tried."""
    best, start, stop = 0.0, 0, 0
    for low in range(bins):
        residual = weight = 0.0
        for high in range(low + 1, bins + 1 if low else bins):
            residual, weight = residual + left[high - 1], weight + mass[high - 1]
            if residual > 0 or (low > 0 and high < bins):
                price = (prices[low] if low else 0.0) + (prices[high] if high < bins else 0.0)
                found = _gain(residual, weight, whole, price)
                if found > best:
                    best, start, stop = found, low, high
    for code in range(start, stop):
        taken[code] = True
    return best


@helper
def _best_set(
    left: Doubles,
    mass: Doubles,
    prices: Doubles,
    value_price: float,
    other: int,
    missing: int,
    whole: float,
    taken: Flags,
) -> float:
    """The values with the highest mean residuals, or the lowest; never more than half of them."""
    size, best, best_sign, best_edge = len(left), 0.0, 0.0, 0.0
    most = min(MAX_NAMED, max((size - (missing >= 0)) // 2, 1))
    for sign in (1.0, -1.0):
        residual, weight, price, edge = 0.0, 0.0, 0.0, math.inf
        for _ in range(most):
            following, highest = -1, 0.0
            for code in range(size):
                mean = sign * left[code] / (mass[code] + _VALUE_PRIOR)
                if highest < mean < edge and code != other and code != missing:
                    following, highest = code, mean
            if following < 0:
                break
            residual, weight, edge = residual + left[following], weight + mass[following], highest
            price += max(prices[following], 0.0) + value_price
            found = _gain(residual, weight, whole, price + (value_price if sign < 0 else 0.0))
            if found > best:
                best, best_sign, best_edge = found, sign, edge
    for code in range(size if best else 0):
        mean = best_sign * left[code] / (mass[code] + _VALUE_PRIOR)
        taken[code] = mean >= best_edge * (1 - 1e-12) and code != other and code != missing
    return best
