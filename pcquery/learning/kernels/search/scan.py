"""The objective of the clause search, and the kernels that find the best condition on each variable.

The search maximises the utility of the rows that a rule selects, less the price of the rule. Given the rest
of a rule, one condition decides only about some rows, the active ones. So a histogram of their weights by
code gives the mass of every choice: that of the rows selected anyway, plus that of the codes taken.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import Bits, first_row
from pcquery.learning.kernels.codes import Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import helper, kernel

# What a row weighs: its share of the positives, its share of the table, and the penalty for selecting it.
WEIGHT = np.dtype((np.record, [("positive", "f8"), ("table", "f8"), ("negative", "f8")]))
Weights = NDArray[np.void]  # of dtype WEIGHT, with an entry a row or an entry a code

# In nats, beyond the values and cuts that a condition names.
OPEN_COST = 1.0  # NOT IN and "has none of" let in what was never seen, so IN wins where both fit
MISSING_COST = 0.5  # "(or missing)" is one more thing to read

_TINY = 1e-12

MAX_TAGS_IN_CONDITION = 16
_RANGE_TURNS = 3  # a range's ends move in turn, each to its best place, this many times
_FIRST_WORD = np.int64(0)  # numba would compile a helper again for a literal 0


class Mass(NamedTuple):
    """The summed weights of some rows."""

    positive: float
    table: float
    negative: float


class Objective(NamedTuple):
    """What a rule is scored by.

    With a `concept_share`, the utility is the log of F1. With 0, it is the examples' log-likelihood.
    """

    examples: float  # how many examples the positive weights are worth
    concept_share: float  # of the table
    floor: float  # added to the share selected, since a sample cannot show that a region is empty
    detail_price: float  # of a nat that describes values or cuts


class SparseRows(NamedTuple):
    """Each row's codes, as offset plus code, without each variable's most common one."""

    starts: NDArray[np.uint64]  # of each row in `entries`; unsigned indices need no check
    entries: NDArray[np.uint32]


class Variables(NamedTuple):
    """The parts of `Domains` and of the search's costs that the kernels read."""

    plain: Ints  # those that are not tags
    offsets: Ints
    ordered: Ints
    others: Ints
    common: Ints  # the code that `SparseRows` leaves out, with its offset
    costs: Doubles  # of naming each code
    set_costs: Doubles  # at a variable's offset plus k, the rise in `set_cost` from k values to k + 1


class Choice(NamedTuple):
    """What one condition has to decide."""

    objective: Objective
    selected: Mass  # of the rows that the rule selects whatever the condition says
    active: Mass  # of the rows that it decides about
    by_code: Weights  # the active rows' histogram


class SampleSums(NamedTuple):
    """The histogram of the active rows from some word on, which the caller keeps from call to call."""

    first_word: int
    by_code: Weights
    is_known: bool  # if not, `by_code` is zero and gets filled


class SetScratch(NamedTuple):
    """Scratch space for `_best_set`, with an entry a code."""

    order: Ints
    purity: Doubles
    named: Flags


@helper
def utility(objective: Objective, mass: Mass) -> float:
    """Return the utility of selecting rows of this mass, in nats."""
    recall = min(max(mass.positive, _TINY), 1 - _TINY)
    share = min(max(mass.table, 0.0) + objective.floor, 1 - _TINY)
    if objective.concept_share > 0:
        f1 = 2 * objective.concept_share * recall / (objective.concept_share + share)
        return objective.examples * math.log(f1) - mass.negative
    divergence = recall * math.log(recall / share) + (1 - recall) * math.log((1 - recall) / (1 - share))
    return objective.examples * (divergence if recall > share else -divergence) - mass.negative


@helper
def gain_limit(objective: Objective, mass: Mass, fewer: Mass) -> float:
    """Bound from above the utility that is gained by selecting only `fewer` of the rows of `mass`.

    The bound is the share that is dropped times the utility's steepest slope on the way. It needs no
    logarithm, and shows of most rare values that refusing them cannot pay.
    """
    least = max(fewer.table, 0.0) + objective.floor + objective.concept_share + _TINY
    slope = max(1 / least, max(1 - mass.positive, _TINY) / max(1 - mass.table - objective.floor, _TINY))
    return objective.examples * slope * (mass.table - fewer.table) + mass.negative - fewer.negative


@helper
def plus(mass: Mass, sign: float, more: Mass) -> Mass:
    """Add `sign` times another mass, or one entry of `Weights`, to a mass."""
    return Mass(
        mass.positive + sign * more.positive,
        mass.table + sign * more.table,
        mass.negative + sign * more.negative,
    )


@helper
def summed_weights(weights: Weights, rows: Bits) -> Mass:
    """Return the mass of a set of rows."""
    mass = Mass(0.0, 0.0, 0.0)
    for index in range(len(rows)):
        word = rows[index]
        while word:
            mass = plus(mass, 1.0, weights[first_row(index, word)])
            word &= word - np.uint64(1)
    return mass


def set_cost(size: int, named: int) -> float:
    """Return the nats that say how many of a variable's values are named, and which, if all are alike."""
    return math.log(math.comb(size, named) * (named + 1))


def set_cost_steps(size: int) -> Doubles:
    """Return the rise in `set_cost` from naming one more value, after naming none, one, and so on."""
    named = np.arange(size)
    return np.log((size - named) * (named + 2) / (named + 1) ** 2)


@kernel
def utility_of(objective: Objective, weights: Weights, rows: Bits) -> float:
    """Return the utility of selecting a set of rows."""
    return utility(objective, summed_weights(weights, rows))


@kernel
def best_conditions(
    objective: Objective,
    table: SparseRows,
    weights: Weights,
    variables: Variables,
    selected: Bits,
    active: Bits,
    sample: SampleSums,
    scratch: SetScratch,
    by_code: Weights,
    chosen: Flags,
    values: Doubles,
) -> tuple[Mass, Mass]:
    """Put each plain variable's best codes into `chosen`, and their utility less cost into `values`.

    `by_code` gets the histogram. Returns the masses of the `selected` and `active` rows.
    """
    choice = Choice(objective, summed_weights(weights, selected), summed_weights(weights, active), by_code)
    if not sample.is_known:
        tally(table, weights, active, sample.first_word, len(active), 1.0, sample.by_code)
    for code in range(len(by_code)):
        total = by_code[code]
        total.positive, total.table, total.negative = plus(Mass(0.0, 0.0, 0.0), 1.0, sample.by_code[code])
    tally(table, weights, active, _FIRST_WORD, sample.first_word, 1.0, by_code)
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
            values[variable] = _best_set(choice, first, last, other, variables, scratch, chosen)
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
    """Pick the tags of one feature greedily, into `picked`. Return their utility less cost, and their number.

    A picked tag's rows are selected or, if `lacking`, refused. Tag t has the code ``first + 2t + 1``
    and the rows ``tagged[t]``. The histogram and `left`, the active rows, are used up, and `moved` is
    scratch space.
    """
    objective, by_code, sign = choice.objective, choice.by_code, -1.0 if lacking else 1.0
    mass = plus(choice.selected, 1.0, choice.active) if lacking else choice.selected
    cost, best, count = OPEN_COST if lacking else 0.0, -np.inf, 0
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
        tally(table, weights, moved, _FIRST_WORD, len(moved), -1.0, by_code)
    return best, count


@helper
def tally(
    table: SparseRows, weights: Weights, rows: Bits, start: int, stop: int, sign: float, by_code: Weights
) -> None:
    """Add to `by_code`, or take off, the weights of the rows in the words `start` to `stop` of a set.

    This is the search's inner loop. Few rows have a penalty, and most have no positive weight while boxes
    are fitted, so each case has a loop of its own.
    """
    for index in range(start, stop):
        word = rows[index]
        while word:
            row = first_row(index, word)
            word &= word - np.uint64(1)
            weight = plus(Mass(0.0, 0.0, 0.0), sign, weights[row])
            first, last = table.starts[row], table.starts[row + np.uint64(1)]
            if weight.positive:
                for entry in range(first, last):
                    total = by_code[table.entries[entry]]
                    total.positive += weight.positive
                    total.table += weight.table
            else:
                for entry in range(first, last):
                    by_code[table.entries[entry]].table += weight.table
            if weight.negative:
                for entry in range(first, last):
                    by_code[table.entries[entry]].negative += weight.negative


@helper
def _occurs(weight: Mass) -> bool:
    return weight.positive + weight.table + weight.negative > _TINY


@helper
def _best_range(choice: Choice, first: int, end: int, last: int, costs: Doubles, chosen: Flags) -> float:
    """Choose the best run of the bins from `first` to `end`. If `end < last`, that code means missing."""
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
    choice: Choice,
    first: int,
    last: int,
    other: int,
    variables: Variables,
    scratch: SetScratch,
    chosen: Flags,
) -> float:
    """Choose the best set of the codes from `first` to `last`. `other`, the rare values, cannot be named."""
    order, named, best = scratch.order, scratch.named, -np.inf
    count = _sort_by_purity(choice.by_code, first, last, other, scratch)
    useful = count
    # A value with no positives is not worth taking.
    while useful > 1 and scratch.purity[order[useful - 1]] == 0:
        useful -= 1
    for refusing in range(2):  # name the values to take, purest first, or those to refuse, purest last
        value = _best_named(
            choice, refusing == 1, count if refusing else useful, first, last, variables, scratch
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
            purity[code] = by_code[code].positive / (by_code[code].table + by_code[code].negative + _TINY)
            place = count
            while place and purity[order[place - 1]] < purity[code]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = code
            count += 1
    return count


@helper
def _best_named(
    choice: Choice,
    refusing: bool,
    count: int,
    first: int,
    last: int,
    variables: Variables,
    scratch: SetScratch,
) -> float:
    """Name the best first few of the sorted codes, then make single changes that pay, in `scratch.named`."""
    objective, by_code, order, named = choice.objective, choice.by_code, scratch.order, scratch.named
    size, costs, set_costs = last - first, variables.costs, variables.set_costs
    sign = -1.0 if refusing else 1.0
    mass = plus(choice.selected, 1.0, choice.active) if refusing else choice.selected
    cost = OPEN_COST if refusing else 0.0
    best, best_mass, best_cost, length = -np.inf, mass, cost, 0
    for step in range(min(count, size - 1)):
        code = order[count - 1 - step if refusing else step]
        mass, cost = plus(mass, sign, by_code[code]), cost + costs[code] + set_costs[first + step]
        if (
            refusing
            and length
            and gain_limit(objective, best_mass, mass) < objective.detail_price * (cost - best_cost)
        ):
            continue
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
            if not 0 < length + flip < size:
                continue
            added_cost = flip * (costs[code] + set_costs[first + min(length, length + flip)])
            mass = plus(best_mass, sign * flip, by_code[code])
            if (
                sign * flip < 0
                and gain_limit(objective, best_mass, mass) < objective.detail_price * added_cost
            ):
                continue
            value = utility(objective, mass) - objective.detail_price * (best_cost + added_cost)
            if value > best + 1e-9:
                best, best_mass, best_cost, length = value, mass, best_cost + added_cost, length + flip
                named[step], changed = flip > 0, True
    return best
