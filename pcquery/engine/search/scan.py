"""Kernels of the clause search: given the rest of a rule, the best condition on each column.

Each row has three weights: its share of the positives, its share of the table, and a penalty for
selecting it. Their sums over the selected rows are a rule's mass. One condition decides only about
the `active` rows, so a histogram of those gives the mass of every choice: `base` plus its codes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.engine.bitsets import Bits, popcount
from pcquery.engine.runtime import helper, kernel

Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Scratch = tuple[Ints, Doubles, Flags]  # an entry a code

MOST_TAGS = 16  # in one condition
OPEN_COST = 1.0  # of NOT IN or "has none of", which let in what was never seen
MISSING_COST = 0.5  # of a range that also takes missing values
_TINY = 1e-12


class Goal(NamedTuple):
    """What a mass is worth, in nats, and what the values that a condition names cost against that."""

    examples: float  # how many the positive weights are worth
    prior: float  # above 0: the concept's share of the table, for log F1. At 0: the examples' likelihood
    floor: float  # added to the share of the table, since a sample cannot show that a region is empty
    detail: float  # the price of a nat of values or cuts


class Sparse(NamedTuple):
    """Each row's codes, as offset plus code, without each variable's most common one."""

    starts: Ints
    entries: NDArray[np.uint32]
    weights: Doubles  # [row, 3]
    offsets: Ints
    common: Ints


@kernel
def worth(goal: Goal, recall: float, share: float, penalty: float) -> float:
    r = min(max(recall, _TINY), 1 - _TINY)
    q = min(max(share, 0.0) + goal.floor, 1 - _TINY)
    if goal.prior > 0:
        return goal.examples * math.log(2 * goal.prior * r / (goal.prior + q)) - penalty
    divergence = r * math.log(r / q) + (1 - r) * math.log((1 - r) / (1 - q))
    return goal.examples * (divergence if r > q else -divergence) - penalty


@kernel
def total(weights: Doubles, rows: Bits) -> tuple[float, float, float]:
    """The mass of a set of rows."""
    a = b = c = 0.0
    for index in range(len(rows)):
        word = rows[index]
        while word:
            row = 64 * index + popcount(~word & (word - np.uint64(1)))
            word &= word - np.uint64(1)
            a, b, c = a + weights[row, 0], b + weights[row, 1], c + weights[row, 2]
    return a, b, c


@kernel
def tally(table: Sparse, rows: Bits, sign: float, masses: Doubles) -> None:
    """Add the rows' weights to each of their codes but the common ones, or take them off."""
    for index in range(len(rows)):
        word = rows[index]
        while word:
            row = 64 * index + popcount(~word & (word - np.uint64(1)))
            word &= word - np.uint64(1)
            a, b, c = sign * table.weights[row, 0], sign * table.weights[row, 1], sign * table.weights[row, 2]
            for entry in range(table.starts[row], table.starts[row + 1]):
                code = table.entries[entry]
                masses[code, 0] += a
                masses[code, 1] += b
                masses[code, 2] += c


@kernel
def best_conditions(
    table: Sparse,
    masses: Doubles,
    whole: Doubles,
    base: Doubles,
    goal: Goal,
    variables: Ints,
    ordered: Ints,
    others: Ints,
    costs: Doubles,
    chosen: Flags,
    values: Doubles,
    scratch: Scratch,
) -> None:
    """For each of `variables`, its best codes into `chosen`, and their worth less their cost into `values`.

    `masses` comes from `tally`, and `whole` is the mass of all the active rows.
    """
    for variable in variables:
        first, last = table.offsets[variable], table.offsets[variable + 1]
        for part in range(3):
            rest = whole[part]
            for code in range(first, last):
                rest -= masses[code, part]
            masses[table.common[variable], part] = rest
        if ordered[variable]:
            values[variable] = _best_range(
                masses, base, goal, first, first + ordered[variable], last, costs, chosen
            )
        else:
            other = first + others[variable] if others[variable] >= 0 else -1
            values[variable] = _best_set(
                masses, whole, base, goal, first, last, other, costs, chosen, scratch
            )


@helper
def _best_range(
    masses: Doubles, base: Doubles, goal: Goal, first: int, end: int, last: int, costs: Doubles, chosen: Flags
) -> float:
    """The bins run from `first` to `end`, and a code after them is missing. The two ends move in turn."""
    best, best_low, best_high, best_missing = -np.inf, first, first, 0
    for missing in range(last - end + 1):
        for side in range(2):
            low, high = first, end
            for turn in range(side, side + (3 if end - first > 2 else 1)):
                a, b, c = base[0], base[1], base[2]
                if missing:
                    a, b, c = a + masses[end, 0], b + masses[end, 1], c + masses[end, 2]
                fixed, leader = low if turn % 2 else high, -np.inf
                for width in range(1, (end - low if turn % 2 else high - first) + 1):
                    lo, hi = (fixed, fixed + width) if turn % 2 else (fixed - width, fixed)
                    code = hi - 1 if turn % 2 else lo
                    a, b, c = a + masses[code, 0], b + masses[code, 1], c + masses[code, 2]
                    if hi - lo + missing < last - first:
                        cost = costs[lo] + (costs[hi] if hi < end else 0.0) + MISSING_COST * missing
                        value = worth(goal, a, b, c) - goal.detail * cost
                        if value > leader:
                            leader, low, high = value, lo, hi
                if leader > best:
                    best, best_low, best_high, best_missing = leader, low, high, missing
    if last > end:
        value = worth(goal, base[0] + masses[end, 0], base[1] + masses[end, 1], base[2] + masses[end, 2])
        if value - goal.detail * MISSING_COST > best:
            best, best_low, best_high, best_missing = value - goal.detail * MISSING_COST, first, first, 1
    for code in range(first, last):
        chosen[code] = best_low <= code < best_high if code < end else best_missing == 1
    return best


@kernel
def set_cost(size: int, named: int) -> float:
    """Of saying how many of a column's values are named, and which, were all equally likely."""
    return (
        math.lgamma(size + 1.0)
        - math.lgamma(named + 1.0)
        - math.lgamma(size - named + 1.0)
        + math.log(named + 1.0)
    )


@helper
def _best_set(
    masses: Doubles,
    whole: Doubles,
    base: Doubles,
    goal: Goal,
    first: int,
    last: int,
    other: int,
    costs: Doubles,
    chosen: Flags,
    scratch: Scratch,
) -> float:
    """Name the values to take, or those to refuse: the best run in order of purity, then single changes."""
    order, ratios, named = scratch
    count = 0
    for code in range(first, last):
        if code != other and masses[code, 0] + masses[code, 1] + masses[code, 2] > _TINY:
            ratios[code] = masses[code, 0] / (masses[code, 1] + masses[code, 2] + _TINY)
            place = count
            while place and ratios[order[place - 1]] < ratios[code]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = code
            count += 1
    size, best = last - first, -np.inf
    for refusing in range(2):
        sign = 1.0 - 2 * refusing
        a, b, c = base[0] + refusing * whole[0], base[1] + refusing * whole[1], base[2] + refusing * whole[2]
        cost, k, value = OPEN_COST * refusing, 0, -np.inf
        kept = (a, b, c, cost, k)
        for step in range(min(count, size - 1)):
            code = order[count - 1 - step if refusing else step]
            a, b, c = a + sign * masses[code, 0], b + sign * masses[code, 1], c + sign * masses[code, 2]
            cost += costs[code] + math.log((size - step) * (step + 2) / (step + 1) ** 2)
            trial = worth(goal, a, b, c) - goal.detail * cost
            if trial > value:
                value, kept = trial, (a, b, c, cost, step + 1)
        a, b, c, cost, k = kept
        for step in range(count):
            named[step] = step < k
        changed = k > 0
        while changed:
            changed = False
            for step in range(count):
                code = order[count - 1 - step if refusing else step]
                flip = -1 if named[step] else 1
                if 0 < k + flip < size:
                    fewer = min(k, k + flip)
                    price = cost + flip * (
                        costs[code] + math.log((size - fewer) * (fewer + 2) / (fewer + 1) ** 2)
                    )
                    move = sign * flip
                    x, y, z = (
                        a + move * masses[code, 0],
                        b + move * masses[code, 1],
                        c + move * masses[code, 2],
                    )
                    trial = worth(goal, x, y, z) - goal.detail * price
                    if trial > value + 1e-9:
                        a, b, c, cost, k, value = x, y, z, price, k + flip, trial
                        named[step], changed = flip > 0, True
        if value > best:
            best = value
            for code in range(first, last):
                chosen[code] = refusing == 1
            for step in range(count):
                if named[step]:
                    chosen[order[count - 1 - step if refusing else step]] = refusing == 0
    return best


@kernel
def best_tags(
    table: Sparse,
    masses: Doubles,
    start: Doubles,
    sign: float,
    goal: Goal,
    left: Bits,
    moved: Bits,
    tagged: Bits,
    first: int,
    costs: Doubles,
    picked: Ints,
) -> tuple[float, int]:
    """Pick tags greedily, each adding its rows to the mass `start` or taking them off.

    `masses` and `left`, the active rows, are used up, and `moved` is scratch space.
    Tag t has the code `first + 2t + 1` and the rows `tagged[t]`. Gives the best worth and how many it takes.
    """
    a, b, c, cost, best, count = start[0], start[1], start[2], OPEN_COST * (sign < 0), -np.inf, 0
    for step in range(MOST_TAGS):
        leader, pick = -np.inf, -1
        for tag in range(len(tagged)):
            code = first + 2 * tag + 1
            if masses[code, 0] + masses[code, 1] + masses[code, 2] > _TINY:
                value = worth(
                    goal, a + sign * masses[code, 0], b + sign * masses[code, 1], c + sign * masses[code, 2]
                )
                if value - goal.detail * costs[code] > leader:
                    leader, pick = value - goal.detail * costs[code], tag
        cost -= math.log(step + 1.0)
        if pick < 0 or leader - goal.detail * cost <= best:
            break
        code = first + 2 * pick + 1
        best, count, picked[step] = leader - goal.detail * cost, step + 1, pick
        a, b, c, cost = (
            a + sign * masses[code, 0],
            b + sign * masses[code, 1],
            c + sign * masses[code, 2],
            cost + costs[code],
        )
        for index in range(len(left)):
            moved[index] = left[index] & tagged[pick, index]
            left[index] ^= moved[index]
        tally(table, moved, -1.0, masses)
    return best, count
