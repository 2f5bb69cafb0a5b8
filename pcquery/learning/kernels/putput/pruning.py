"""PUTPUT's two prunings of a circuit, and what the pruned circuit means.

A pruned circuit is read as logic: a sum is an OR over its edges, a product is an AND, and an input is a
test. Step 1 (section 5.1 of the paper) removes the edges under sums that matter least. Step 2 (algorithm 1)
removes inputs for as long as the score stays at what step 1 reached.

The paper leaves two things open. It does not say on which rows the flows are conditioned. The examples suit
crisp concepts, but a few of them leave most edges of a wide circuit with next to no flow. So step 1 is run
with the examples' flows and with the region's, and the better F1 is kept. Nor does it give an order for step
2. Here the removals that cost no F1 run to their fixed point first, which tends to leave a smaller circuit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import ALL, Bits, count, pack, rows_by_code
from pcquery.learning.kernels.circuit.model import Circuit, Edges, Tree
from pcquery.learning.kernels.codes import Codes, Flags

# Takes the score that each number of pruned edges would give, and picks a number.
CountChooser = Callable[[NDArray[np.float64]], int]

_GOLDEN = (5**0.5 - 1) / 2
_COARSE_POINTS = 17  # tried first, since the scores may have a low second peak


@dataclass(frozen=True)
class Support:
    """The edges of a circuit that are left. A product without its emission takes any code."""

    tree: Tree
    offsets: NDArray[np.int64]
    transitions: Flags  # [variable, parent's state, state]
    emissions: Flags  # [offset of the variable + code, state]; all true where not `tested`
    tested: Flags  # [variable, state]: whether the product still has its emission

    def codes(self, variable: int) -> slice:
        """Return the variable's rows of `emissions`."""
        return slice(self.offsets[variable], self.offsets[variable + 1])


@dataclass(frozen=True)
class Region:
    """Rows, which of them are in the high-probability region, and how agreement with that is scored."""

    codes: Codes
    offsets: NDArray[np.int64]
    inside: Flags
    beta: float  # how many times recall outweighs precision; 1 is the paper's F1
    by_code: Bits
    inside_bits: Bits
    size: int

    @classmethod
    def of(cls, codes: Codes, offsets: NDArray[np.int64], inside: Flags, beta: float = 1.0) -> "Region":
        return cls(
            codes,
            offsets,
            inside,
            beta,
            by_code=rows_by_code(codes, offsets),
            inside_bits=pack(inside),
            size=int(inside.sum()),
        )

    def fidelity(self, rows: Bits) -> float:
        """Return the F1 of these rows against the region, which is the paper's equation 1."""
        hits, total = self.tally(rows)
        return float(2 * hits / max(self.size + total, 1))

    def tally(self, rows: Bits) -> NDArray[np.int64]:
        """Count the rows of each set that are in the region, and all its rows. The last axis has the two."""
        return np.stack([count(rows & self.inside_bits), count(rows)], axis=-1)

    def f_score(self, tally: NDArray[np.int64]) -> NDArray[np.float64]:
        weight = self.beta**2
        return (1 + weight) * tally[..., 0] / (weight * max(self.size, 1) + tally[..., 1])


def _union_where(chosen: Flags, sets: Bits) -> Bits:
    """Evaluate one layer of sums: for each row of `chosen`, unite the sets that it marks."""
    stacked = np.broadcast_to(sets, (len(chosen), *sets.shape))
    return np.bitwise_or.reduce(stacked, axis=1, where=chosen[:, :, None])


def _emitted_rows(support: Support, variable: int, by_code: Bits) -> Bits:
    """Return, for each state, the rows that pass its test of the variable."""
    return _union_where(support.emissions[support.codes(variable)].T, by_code[support.codes(variable)])


def _subtree_rows(support: Support, by_code: Bits) -> Bits:
    """Return the rows that each sum over states covers, as [variable, parent's state, word]."""
    tree = support.tree
    rows = np.full((*support.tested.shape, by_code.shape[1]), ALL)
    for variable in tree.order[::-1]:
        products = rows[variable] & _emitted_rows(support, variable, by_code)
        rows[variable] = _union_where(support.transitions[variable], products)
        if tree.parents[variable] >= 0:
            rows[tree.parents[variable]] &= rows[variable]
    return rows


def covered(support: Support, by_code: Bits) -> Bits:
    """Return the rows to which the pruned circuit gives a probability above zero."""
    return _subtree_rows(support, by_code)[support.tree.order[0], 0]


def agreement(support: Support, region: Region) -> float:
    """Score the rows that the pruned circuit covers against the region."""
    return float(region.f_score(region.tally(covered(support, region.by_code))))


def live_products(support: Support) -> Flags:
    """Flag the products that the root still reaches once constants are folded away, as [variable, state]."""
    tree = support.tree
    possible = np.logical_or.reduceat(support.emissions, support.offsets[:-1])
    certain = ~support.tested
    for variable in tree.order[:0:-1]:
        possible[tree.parents[variable]] &= support.transitions[variable] @ possible[variable]
        certain[tree.parents[variable]] &= support.transitions[variable] @ certain[variable]
    live = np.zeros((len(possible) + 1, possible.shape[1]), bool)
    live[-1, 0] = True
    for variable in tree.order:
        edges = support.transitions[variable]
        undecided = live[tree.parents[variable]] & ~(edges @ certain[variable])
        live[variable] = undecided @ edges & possible[variable]
    return live[:-1]


def node_count(support: Support) -> int:
    """Count the sums, products and inputs that are left."""
    live = live_products(support)
    above = live[support.tree.parents]
    above[support.tree.order[0]] = np.arange(live.shape[1]) == 0
    sums = above & (support.transitions & live[:, None, :]).any(axis=2)
    inputs = np.add.reduceat(support.emissions, support.offsets[:-1], dtype=np.int64)
    return int(sums.sum() + live.sum() + (1 + inputs)[live & support.tested].sum())


def prune_edges(circuit: Circuit, scores: Edges, region: Region, choose: CountChooser) -> Support:
    """Prune the edges in order of their scores, as many as `choose` finds best for the region."""
    flat = np.concatenate([scores.transitions.ravel(), scores.emissions.ravel()])
    turns = np.empty(len(flat), np.int32)
    turns[np.argsort(flat, kind="stable")] = np.arange(len(flat))
    transitions = turns[: scores.transitions.size].reshape(scores.transitions.shape)
    emissions = turns[scores.transitions.size :].reshape(scores.emissions.shape)
    last = _edges_survived(circuit, transitions, emissions, region.codes)
    leaving = np.stack(
        [np.bincount(rows, minlength=len(flat)) for rows in (last[region.inside], last)], axis=1
    )
    pruned = choose(region.f_score(leaving[::-1].cumsum(axis=0)[::-1]))
    tested = np.ones(transitions.shape[:2], bool)
    return Support(
        circuit.tree,
        circuit.offsets,
        transitions=transitions >= pruned,
        emissions=emissions >= pruned,
        tested=tested,
    )


def exhaustive(scores: NDArray[np.float64]) -> int:
    """Return the number with the best score, and the largest of those that tie."""
    return len(scores) - 1 - int(scores[::-1].argmax())


def golden_section(scores: NDArray[np.float64]) -> int:
    """Find the best number, assuming that the scores have one peak near the best point of a coarse grid.

    They are flat at both ends: at 0 where every row is lost, and above 0 where none is yet. So a tie at 0
    looks to the left, and any other to the right.
    """
    grid = np.linspace(0, len(scores) - 1, _COARSE_POINTS).round().astype(int)
    best = exhaustive(scores[grid])
    low, high = int(grid[max(best - 1, 0)]), int(grid[min(best + 1, _COARSE_POINTS - 1)])
    while high - low > 4:
        step = round((high - low) * _GOLDEN)
        left, right = high - step, low + step
        if scores[left] > scores[right] or scores[right] == 0:
            high = right
        else:
            low = left
    return low + exhaustive(scores[low : high + 1])


def _edges_survived(
    circuit: Circuit, transitions: NDArray[np.int32], emissions: NDArray[np.int32], codes: Codes
) -> NDArray[np.int32]:
    """Return, for each row, how many edges can be pruned before the circuit stops covering it.

    A product lasts as long as its weakest child and a sum as long as its strongest, so one pass with
    minimum and maximum settles every number of edges at once.
    """
    lasting: dict[int, NDArray[np.int32]] = {}
    for variable in circuit.tree.order[::-1]:
        own = emissions[circuit.offsets[variable] : circuit.offsets[variable + 1]].T.take(
            codes[variable], axis=1
        )
        products = np.minimum(own, lasting.pop(variable, own))
        sums = np.zeros_like(products)
        for state, product in enumerate(products):
            np.maximum(sums, np.minimum(transitions[variable, :, state, None], product), out=sums)
        parent = circuit.tree.parents[variable]
        lasting[parent] = np.minimum(sums, lasting.get(parent, sums))
    return lasting[-1][0]


def prune_inputs(support: Support, region: Region) -> Support:
    """Prune until no indicator can leave its sum, nor an emission its product, within the bound.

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
    """Try to prune every input once, in place, and tell whether any went.

    The sweep walks the tree depth first and carries, for each state of the variable at hand, the rows that
    all the rest of the circuit covers. An input is then judged without evaluating the circuit again. Slot
    -1 is the root's parent.
    """
    tree = support.tree
    emissions, tested = support.emissions.copy(), support.tested.copy()
    later, below = _sibling_and_child_rows(support, region)
    above = np.zeros_like(below)  # the rows covered outside a variable's subtree
    above[-1, 0] = below[-1] = ALL
    path = [-1]
    for variable in tree.order:
        parent = tree.parents[variable]
        while path[-1] != parent:
            finished = path.pop()
            below[path[-1]] &= _union_where(support.transitions[finished], below[finished])
        path.append(variable)
        around = above[parent] & below[parent] & later[variable]
        above[variable] = _union_where(support.transitions[variable].T, around)
        # From here on, `below` holds the variable's own tests and those of its children that are finished.
        below[variable] = _prune_variable(support, variable, above[variable] & below[variable], region, bound)
    return not (np.array_equal(emissions, support.emissions) and np.array_equal(tested, support.tested))


def _sibling_and_child_rows(support: Support, region: Region) -> tuple[Bits, Bits]:
    """Return the rows that all of each variable's later siblings cover, and that all its children do."""
    sums = _subtree_rows(support, region.by_code)
    later, children = np.empty_like(sums), np.full((len(sums) + 1, *sums.shape[1:]), ALL)
    for variable in support.tree.order[::-1]:
        later[variable] = children[support.tree.parents[variable]]
        children[support.tree.parents[variable]] &= sums[variable]
    return later, children


def _prune_variable(support: Support, variable: int, rest: Bits, region: Region, bound: float | None) -> Bits:
    """Given the rows that the rest covers in each state, prune the variable's tests and return their rows."""
    by_code, inputs = region.by_code[support.codes(variable)], support.emissions[support.codes(variable)]
    passing = _emitted_rows(support, variable, region.by_code)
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
