"""Finding the best test of each variable for some rows, of which each is listed or is not.

A test is worth the nats that it saves in describing the list, less those that it takes to describe the test.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.codes import Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import helper, kernel

MISSING_COST = 1.5  # nats, for a test that treats a missing value otherwise than SQL would
_VALUE_COST = 1.0  # nats for each value that a set names, so that a set never pays by naming single rows
_NEGATION_COST = 0.3  # nats; it settles a tie between "is" and "is not"
# A strict goal gives up so many listed rows to keep one other row out, and more if most rows are listed.
_STRICTNESS = 3


class Variables(NamedTuple):
    """Coded features. The last code of each stands for a missing value."""

    codes: NDArray[np.int32]  # as [variable, row]
    offsets: Ints  # Each variable's codes start here in an array over all the codes. One more ends the last.
    is_ordered: Flags
    costs: Doubles  # the nats that it takes to name each variable


class Goal(NamedTuple):
    """What the rows that a test lets through are judged by."""

    hits: int  # So many listed rows are selected whatever the test says,
    extra: int  # and so many others.
    listed: int  # So many listed rows count in all,
    others: int  # and so many others.
    row_worth: float  # If this is not 0, the goal is strict: each listed row is worth so many nats.


class Style(NamedTuple):
    """How tests will be read."""

    is_negated: bool  # The rule will have the opposite of each test.
    max_values: int  # A set may name so many.


def entropy_table(rows: int) -> Doubles:
    """Tabulate x log x for each count up to this one."""
    counts = np.arange(rows + 1.0)
    return counts * np.log(np.maximum(counts, 1))


@helper
def _gain(goal: Goal, listed: int, others: int, table: Doubles) -> float:
    if goal.row_worth:
        strictness = _STRICTNESS * max(goal.listed / max(goal.others, 1), 1.0)
        return goal.row_worth * (goal.hits + listed - strictness * (goal.extra + others))
    hits, extra = goal.hits + listed, goal.extra + others
    if hits * goal.others <= extra * goal.listed:
        return 0.0
    missing, rest = goal.listed - hits, goal.others - extra
    before = table[goal.listed + goal.others] - table[goal.listed] - table[goal.others]
    inside = table[hits + extra] - table[hits] - table[extra]
    return before - inside - (table[missing + rest] - table[missing] - table[rest])


@kernel
def gain(goal: Goal, table: Doubles) -> float:
    """Return the nats that the goal's selected rows save, which is 0 unless they favour the list."""
    return _gain(goal, 0, 0, table)


@helper
def _set_cost(values: int, named: int) -> float:
    named = min(named, values - named)
    ways = math.lgamma(values + 1) - math.lgamma(named + 1) - math.lgamma(values - named + 1)
    return ways + _VALUE_COST * named


@kernel
def description_cost(accepted: Flags, is_ordered: bool, style: Style) -> float:
    """Return the nats that it takes to say which of a variable's codes a test accepts."""
    values, cuts, count = len(accepted) - 1, 0, 0
    for code in range(values):
        count += accepted[code]
        cuts += code > 0 and accepted[code] != accepted[code - 1]
    cost = MISSING_COST * (accepted[values] != style.is_negated)
    if is_ordered:
        return cost + cuts * math.log(max(values - 1, 1))
    return cost + _set_cost(values, count)


@kernel
def best_tests(
    variables: Variables, rows: Ints, labels: Flags, goal: Goal, style: Style, table: Doubles
) -> tuple[Doubles, Flags]:
    """Return the worth of each variable's best test of these rows, and flag the codes that it accepts."""
    offsets = variables.offsets
    worths, accepted = np.empty(len(offsets) - 1), np.zeros(offsets[-1], np.bool_)
    for variable in range(len(worths)):
        flags, codes = accepted[offsets[variable] : offsets[variable + 1]], variables.codes[variable]
        counts = np.zeros((len(flags), 2), np.int32)
        for row in rows:
            counts[codes[row], int(labels[row])] += 1
        if variables.is_ordered[variable]:
            worth = _best_run(counts, goal, style, table, flags)
        else:
            worth = _best_set(counts, goal, style, table, flags)
        worths[variable] = worth - variables.costs[variable]
    return worths, accepted


@helper
def _with_missing(
    counts: NDArray[np.int32], goal: Goal, style: Style, table: Doubles, listed: int, others: int
) -> tuple[float, bool]:
    """Return the gain of a test that so many present values pass, and whether it takes missing ones."""
    if not (counts[-1, 0] or counts[-1, 1]):
        return _gain(goal, listed, others, table), style.is_negated
    taking = _gain(goal, listed + counts[-1, 1], others + counts[-1, 0], table)
    taking -= MISSING_COST * (not style.is_negated)
    refusing = _gain(goal, listed, others, table) - MISSING_COST * style.is_negated
    return max(taking, refusing), taking > refusing


@helper
def _ends_of_runs(counts: NDArray[np.int32]) -> Ints:
    """List the places where a run may end: each one's code, and the listed and the other rows below it.

    No run is best ended between rows that are labelled alike.
    """
    ends = np.zeros((len(counts) + 1, 3), np.int64)
    count, last_kind = 1, 0
    for code in range(len(counts) - 1):
        kind = min(counts[code, 0], 1) + 2 * min(counts[code, 1], 1)
        if kind and last_kind and (kind != last_kind or kind == 3):
            ends[count, 0], ends[count + 1, 1], ends[count + 1, 2] = code, ends[count, 1], ends[count, 2]
            count += 1
        ends[count, 1] += counts[code, 1]
        ends[count, 2] += counts[code, 0]
        last_kind = kind if kind else last_kind
    ends[count, 0] = len(counts) - 1
    return ends[: count + 1]


@helper
def _best_run(counts: NDArray[np.int32], goal: Goal, style: Style, table: Doubles, flags: Flags) -> float:
    """Find a run of codes to accept, or to refuse. Each pass holds one end, and moves the other."""
    values = len(flags) - 1
    ends = _ends_of_runs(counts)
    count, listed, others = len(ends) - 1, ends[-1, 1], ends[-1, 2]
    cut_cost = math.log(max(values - 1, 1))
    best, held, chosen = -np.inf, 0, (0, 0, False, False)
    for _ in range(3):
        moved, moved_worth = held, -np.inf
        for place in range(count + 1):
            low, high = min(held, place), max(held, place)
            cost = cut_cost * ((0 < low < count) + (0 < high < count))
            hits, extra = ends[high, 1] - ends[low, 1], ends[high, 2] - ends[low, 2]
            for outside in (False, True):
                passing = (listed - hits, others - extra) if outside else (hits, extra)
                worth, takes_missing = _with_missing(counts, goal, style, table, passing[0], passing[1])
                if worth - cost > best + 1e-9:
                    best, chosen = worth - cost, (low, high, outside, takes_missing)
                if worth > moved_worth and 0 < place < count and place != held:
                    moved, moved_worth = place, worth
        if moved == held:
            break
        held = moved
    low, high, outside, takes_missing = chosen
    for code in range(values):
        flags[code] = (ends[low, 0] <= code < ends[high, 0]) != outside
    flags[values] = takes_missing
    return best


@helper
def _best_set(counts: NDArray[np.int32], goal: Goal, style: Style, table: Doubles, flags: Flags) -> float:
    """Sort the values by their rate of listed rows, and name the first few to accept, or the last to refuse.

    A value that none of the rows has is not named.
    """
    values = len(flags) - 1
    present = np.empty(values, np.int64)
    count, listed, others = 0, 0, 0
    for code in range(values):
        if counts[code, 0] or counts[code, 1]:
            present[count] = code
            count, listed, others = count + 1, listed + counts[code, 1], others + counts[code, 0]
    usual, rates = listed / max(listed + others, 1), np.empty(count)
    for place in range(count):  # Shrinking the rates puts the commoner of two pure values further out.
        code = present[place]
        rates[place] = -(counts[code, 1] + usual / 2) / (counts[code, 0] + counts[code, 1] + 0.5)
    order = np.argsort(rates)

    best, chosen, hits, extra = -np.inf, (0, False, False), 0, 0
    for taken in range(count + 1):
        worth, takes_missing = _with_missing(counts, goal, style, table, hits, extra)
        for names_refused in (False, True):
            named = count - taken if names_refused else taken
            if worth > best and named <= style.max_values:
                cost = _set_cost(values, named) + _NEGATION_COST * (names_refused != style.is_negated)
                if worth - cost > best:
                    best, chosen = worth - cost, (taken, names_refused, takes_missing)
        if taken < count:
            hits, extra = hits + counts[present[order[taken]], 1], extra + counts[present[order[taken]], 0]
    taken, names_refused, takes_missing = chosen
    for code in range(values):
        flags[code] = names_refused
    for place in range(count):
        flags[present[order[place]]] = place < taken
    flags[values] = takes_missing
    return best
