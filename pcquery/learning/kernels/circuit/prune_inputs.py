"""Step 2 of PUTPUT (algorithm 1): remove inputs for as long as the score stays at what step 1 reached.

A sweep walks the tree depth first and carries, for each state of the variable at hand, the rows that
all the rest of the circuit covers. An input is then judged without evaluating the circuit again.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import ALL, Bits
from pcquery.learning.kernels.circuit.support import (
    Region,
    Support,
    agreement,
    emitted,
    subtree_rows,
    union_where,
)
from pcquery.learning.kernels.codes import Flags


def prune_inputs(support: Support, region: Region) -> Support:
    """The fixed point: no indicator can leave its sum, nor an emission its product, within the bound.

    The algorithm leaves the order open. Inputs that cost nothing go first, so that the slack above the
    bound is spent only once it is known.
    """
    lower_bound = agreement(support, region)
    support = replace(support, emissions=support.emissions.copy(), tested=support.tested.copy())
    for bound in (None, lower_bound):
        while _sweep(support, region, bound):
            pass
    return support


def _sweep(support: Support, region: Region, bound: float | None) -> bool:
    """Try every input once, in place, and tell whether any went. Slot -1 is the root's parent."""
    tree = support.tree
    emissions, tested = support.emissions.copy(), support.tested.copy()
    later, below = _siblings(support, region)
    above = np.zeros_like(below)  # the rows covered outside a variable's subtree
    above[-1, 0] = below[-1] = ALL
    path = [-1]
    for variable in tree.order:
        parent = tree.parents[variable]
        while path[-1] != parent:
            finished = path.pop()
            below[path[-1]] &= union_where(support.transitions[finished], below[finished])
        path.append(variable)
        around = above[parent] & below[parent] & later[variable]
        above[variable] = union_where(support.transitions[variable].T, around)
        # From here on, `below` holds the variable's own tests and those of its children that are finished.
        below[variable] = _prune_variable(support, variable, above[variable] & below[variable], region, bound)
    return not (np.array_equal(emissions, support.emissions) and np.array_equal(tested, support.tested))


def _siblings(support: Support, region: Region) -> tuple[Bits, Bits]:
    """For each variable, the rows that all its later siblings cover, and those that all its children do."""
    sums = subtree_rows(support, region.by_code)
    later, children = np.empty_like(sums), np.full((len(sums) + 1, *sums.shape[1:]), ALL)
    for variable in support.tree.order[::-1]:
        later[variable] = children[support.tree.parents[variable]]
        children[support.tree.parents[variable]] &= sums[variable]
    return later, children


def _prune_variable(support: Support, variable: int, rest: Bits, region: Region, bound: float | None) -> Bits:
    """Given the rows that the rest covers in each state, prune the variable's tests and return their rows."""
    by_code, inputs = region.by_code[support.codes(variable)], support.emissions[support.codes(variable)]
    passing = emitted(support, variable, region.by_code)
    for state in np.flatnonzero(support.tested[variable] & inputs.any(axis=0)):
        passing[state] = 0
        others = np.bitwise_or.reduce(rest & passing)
        alone = region.tally(rest[state] & ~others & by_code)
        kept = inputs[:, state]
        support.tested[variable, state] = _prune_test(kept, region.tally(others), alone, region, bound)
        passing[state] = np.bitwise_or.reduce(by_code[kept])
    return passing


def _prune_test(
    kept: Flags, others: NDArray[np.int64], alone: NDArray[np.int64], region: Region, bound: float | None
) -> bool:
    """Prune one emission's indicators in place, and tell whether its product still needs it.

    `others` tallies the rows covered without it, and `alone` those that each code would add. With no
    bound, the score may not fall at all.
    """
    tally = others + alone[kept].sum(axis=0)
    if bound is None:
        for code in np.flatnonzero(kept):
            if region.f_score(tally - alone[code]) > region.f_score(tally):
                tally, kept[code] = tally - alone[code], False
        bound = float(region.f_score(tally))
    if region.f_score(others) >= region.f_score(tally):
        kept[:] = False
    elif region.f_score(others + alone.sum(axis=0)) >= bound:
        kept[:] = True
        return False
    for code in np.flatnonzero(kept):
        if region.f_score(tally - alone[code]) >= bound:
            tally, kept[code] = tally - alone[code], False
    return True
