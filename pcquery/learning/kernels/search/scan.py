"""Kernels of the clause search: given the rest of a rule, the best condition on each variable.

One condition decides only about some rows, the active ones. So a histogram of their weights by code
gives the mass of every choice: that of the rows selected anyway, plus that of the codes taken.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import Bits, first_row
from pcquery.learning.kernels.codes import Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import helper, kernel
from pcquery.learning.kernels.search.objective import (
    MISSING_COST,
    OPEN_COST,
    TINY,
    Mass,
    Objective,
    Weights,
    cost_of_one_more,
    plus,
    summed_weights,
    utility,
)

MAX_TAGS_IN_CONDITION = 16
_RANGE_TURNS = 3  # a range's ends move in turn, each to its best place, this many times


class SparseRows(NamedTuple):
    """Each row's codes, as offset plus code, without each variable's most common one."""

    starts: Ints  # of each row in `entries`
    entries: NDArray[np.uint32]


class Variables(NamedTuple):
    """As in `Domains`."""

    plain: Ints  # those that are not tags
    offsets: Ints
    ordered: Ints
    others: Ints
    common: Ints  # the code that `SparseRows` leaves out, with its offset
    costs: Doubles  # of naming each code


class Choice(NamedTuple):
    """What one condition has to decide."""

    objective: Objective
    selected: Mass  # of the rows that the rule selects whatever the condition says
    active: Mass  # of the rows that it decides about
    by_code: Weights  # the active rows' histogram


class SetScratch(NamedTuple):
    """Room for `_best_set`, with an entry a code."""

    order: Ints
    purity: Doubles
    named: Flags


@kernel
def utility_of(objective: Objective, weights: Weights, rows: Bits) -> float:
    """The utility of selecting a set of rows."""
    return utility(objective, summed_weights(weights, rows))


@kernel
def best_conditions(
    objective: Objective,
    table: SparseRows,
    weights: Weights,
    variables: Variables,
    selected: Bits,
    active: Bits,
    scratch: SetScratch,
    by_code: Weights,
    chosen: Flags,
    values: Doubles,
) -> tuple[Mass, Mass]:
    """Put each plain variable's best codes into `chosen`, and their utility less cost into `values`.

    `by_code` starts at zero and gets the histogram. Gives the masses of the `selected` and `active` rows.
    """
    choice = Choice(objective, summed_weights(weights, selected), summed_weights(weights, active), by_code)
    tally(table, weights, active, 1.0, by_code)
    for variable in variables.plain:
        first, last = variables.offsets[variable], variables.offsets[variable + 1]
        rest = choice.active
        for code in range(first, last):
            rest = plus(rest, -1.0, by_code[code])
        common = by_code[variables.common[variable]]
        common.positive, common.table, common.negative = rest
        if variables.ordered[variable]:
            end = first + variables.ordered[variable]
            values[variable] = _best_range(choice, first, end, last, variables.costs, chosen)
        else:
            other = first + variables.others[variable] if variables.others[variable] >= 0 else -1
            values[variable] = _best_set(choice, first, last, other, variables.costs, scratch, chosen)
    return choice.selected, choice.active


@kernel
def best_tags(
    choice: Choice,
    table: SparseRows,
    weights: Weights,
    lacking: bool,
    first: int,
    tagged: Bits,
    costs: Doubles,
    left: Bits,
    moved: Bits,
    picked: Ints,
) -> tuple[float, int]:
    """Pick the tags of one feature greedily, into `picked`. Gives their utility less cost, and their number.

    A picked tag's rows are selected or, if `lacking`, refused. Tag t has the code ``first + 2t + 1``
    and the rows ``tagged[t]``. The histogram and `left`, the active rows, are used up, and `moved` is
    scratch space.
    """
    objective, by_code, sign = choice.objective, choice.by_code, -1.0 if lacking else 1.0
    mass = plus(choice.selected, 1.0 * lacking, choice.active)
    cost, best, count = OPEN_COST * lacking, -np.inf, 0
    for step in range(MAX_TAGS_IN_CONDITION):
        leader, pick = -np.inf, -1
        for tag in range(len(tagged)):
            code = first + 2 * tag + 1
            if _occurs(by_code[code]):
                value = (
                    utility(objective, plus(mass, sign, by_code[code])) - objective.detail_price * costs[code]
                )
                if value > leader:
                    leader, pick = value, tag
        cost -= np.log(step + 1.0)  # the order of the tags says nothing
        if pick < 0 or leader - objective.detail_price * cost <= best:
            break
        code = first + 2 * pick + 1
        best, count, picked[step] = leader - objective.detail_price * cost, step + 1, pick
        mass, cost = plus(mass, sign, by_code[code]), cost + costs[code]
        for index in range(len(left)):
            moved[index] = left[index] & tagged[pick, index]
            left[index] ^= moved[index]
        tally(table, weights, moved, -1.0, by_code)
    return best, count


@helper
def tally(table: SparseRows, weights: Weights, rows: Bits, sign: float, by_code: Weights) -> None:
    """Add the weights of a set of rows to `by_code`, or take them off, for each code but the common ones."""
    for index in range(len(rows)):
        word = rows[index]
        while word:
            row = first_row(index, word)
            word &= word - np.uint64(1)
            weight = plus(Mass(0.0, 0.0, 0.0), sign, weights[row])
            for entry in range(table.starts[row], table.starts[row + 1]):
                total = by_code[table.entries[entry]]
                total.positive += weight.positive
                total.table += weight.table
                total.negative += weight.negative


@helper
def _occurs(weight: Mass) -> bool:
    return weight.positive + weight.table + weight.negative > TINY


@helper
def _best_range(choice: Choice, first: int, end: int, last: int, costs: Doubles, chosen: Flags) -> float:
    """The best run of the bins from `first` to `end`. A code after them, before `last`, is missing."""
    objective, by_code = choice.objective, choice.by_code
    best, best_low, best_high, best_missing = -np.inf, first, first, 0
    for missing in range(last - end + 1):
        start = plus(choice.selected, 1.0, by_code[end]) if missing else choice.selected
        for side in range(2):
            low, high = first, end
            for turn in range(side, side + (_RANGE_TURNS if end - first > 2 else 1)):
                moves_high = turn % 2
                mass, fixed, leader = start, low if moves_high else high, -np.inf
                for width in range(1, (end - low if moves_high else high - first) + 1):
                    lo, hi = (fixed, fixed + width) if moves_high else (fixed - width, fixed)
                    mass = plus(mass, 1.0, by_code[hi - 1 if moves_high else lo])
                    if hi - lo + missing < last - first:
                        cost = costs[lo] + (costs[hi] if hi < end else 0.0) + MISSING_COST * missing
                        value = utility(objective, mass) - objective.detail_price * cost
                        if value > leader:
                            leader, low, high = value, lo, hi
                if leader > best:
                    best, best_low, best_high, best_missing = leader, low, high, missing
        only_missing = utility(objective, start) - objective.detail_price * MISSING_COST
        if missing and only_missing > best:
            best, best_low, best_high, best_missing = only_missing, first, first, 1
    for code in range(first, last):
        chosen[code] = best_low <= code < best_high if code < end else best_missing == 1
    return best


@helper
def _best_set(
    choice: Choice, first: int, last: int, other: int, costs: Doubles, scratch: SetScratch, chosen: Flags
) -> float:
    """The best set of the codes from `first` to `last`. `other`, for all rare values, cannot be named."""
    order, named, best = scratch.order, scratch.named, -np.inf
    count = _sort_by_purity(choice.by_code, first, last, other, scratch)
    useful = count
    while (
        useful > 1 and scratch.purity[order[useful - 1]] == 0
    ):  # a value with no positives is not worth taking
        useful -= 1
    for refusing in range(2):  # name the values to take, purest first, or those to refuse, purest last
        value = _best_named(
            choice, refusing == 1, count if refusing else useful, last - first, costs, scratch
        )
        if value > best:
            best = value
            for code in range(first, last):
                chosen[code] = refusing == 1
            for step in range(count if refusing else useful):
                if named[step]:
                    chosen[order[count - 1 - step if refusing else step]] = refusing == 0
    return best


@helper
def _sort_by_purity(by_code: Weights, first: int, last: int, other: int, scratch: SetScratch) -> int:
    """Put the codes that occur into `scratch.order`, the purest first, and count them."""
    order, purity, count = scratch.order, scratch.purity, 0
    for code in range(first, last):
        if code != other and _occurs(by_code[code]):
            purity[code] = by_code[code].positive / (by_code[code].table + by_code[code].negative + TINY)
            place = count
            while place and purity[order[place - 1]] < purity[code]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = code
            count += 1
    return count


@helper
def _best_named(
    choice: Choice, refusing: bool, count: int, size: int, costs: Doubles, scratch: SetScratch
) -> float:
    """Name the best first few of the sorted codes, then single changes that pay, in `scratch.named`."""
    objective, by_code, order, named = choice.objective, choice.by_code, scratch.order, scratch.named
    sign = -1.0 if refusing else 1.0
    mass, cost = plus(choice.selected, 1.0 * refusing, choice.active), OPEN_COST * refusing
    best, best_mass, best_cost, length = -np.inf, mass, cost, 0
    for step in range(min(count, size - 1)):
        code = order[count - 1 - step if refusing else step]
        mass, cost = plus(mass, sign, by_code[code]), cost + costs[code] + cost_of_one_more(size, step)
        value = utility(objective, mass) - objective.detail_price * cost
        if value > best:
            best, best_mass, best_cost, length = value, mass, cost, step + 1
    for step in range(count):
        named[step] = step < length
    changed = length > 0
    while changed:
        changed = False
        for step in range(count):
            code = order[count - 1 - step if refusing else step]
            flip = -1 if named[step] else 1
            if 0 < length + flip < size:
                cost = best_cost + flip * (costs[code] + cost_of_one_more(size, min(length, length + flip)))
                mass = plus(best_mass, sign * flip, by_code[code])
                value = utility(objective, mass) - objective.detail_price * cost
                if value > best + 1e-9:
                    best, best_mass, best_cost, length = value, mass, cost, length + flip
                    named[step], changed = flip > 0, True
    return best
