"""A Hidden Chow-Liu Tree: how its tree is learned, and how the circuit is held in flat arrays.

The tree is a maximum spanning tree over mutual information, rooted at its centre. Each variable has a
latent variable of `states` states. Read as a circuit, a variable has, for each state of its parent, a sum
over its own states (`transitions`); for each of its own states, a product of its emission and its
children's sums; and each emission is a sum over the indicators of the variable's codes (`emissions`). The
root's parent is always in state 0.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import Bits, count, popcount, rows_by_code
from pcquery.learning.kernels.codes import Codes, Domains
from pcquery.learning.kernels.runtime import kernel, map_in_threads

# Intersecting bitsets costs in proportion to the cells of a pair's table, and a scan of the rows does not.
_MAX_CELLS_BY_BITSETS = 256
_VARIABLES_A_TASK = 16


@dataclass(frozen=True)
class Tree:
    parents: NDArray[np.int64]  # of each variable; -1 for the root
    order: NDArray[np.int64]  # depth first: the root leads, and every subtree is one stretch

    @cached_property
    def leaves(self) -> NDArray[np.bool_]:
        return np.bincount(self.parents + 1, minlength=len(self.parents) + 1)[1:] == 0


@dataclass(frozen=True)
class Edges:
    """A number for each edge under a sum: its weight, its expected count, or its score for pruning."""

    transitions: NDArray[np.float64]  # [variable, parent's state, state]
    emissions: NDArray[np.float64]  # [offset of the variable + code, state]

    def __add__(self, other: "Edges") -> "Edges":
        return Edges(self.transitions + other.transitions, self.emissions + other.emissions)

    def __mul__(self, factor: float) -> "Edges":
        return Edges(self.transitions * factor, self.emissions * factor)


@dataclass(frozen=True)
class Circuit:
    tree: Tree
    offsets: NDArray[np.int64]  # as in Domains
    weights: Edges

    @property
    def states(self) -> int:
        return self.weights.emissions.shape[1]

    @cached_property
    def owners(self) -> NDArray[np.int64]:
        """Return the variable that each row of the emissions belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


def top_down(circuit: Circuit) -> Edges:
    """Return the probability that a sample from the circuit takes each edge."""
    weights, parents = circuit.weights, circuit.tree.parents
    transitions = np.empty_like(weights.transitions)
    visits = np.zeros((len(parents) + 1, circuit.states))
    visits[-1, 0] = 1
    for variable in circuit.tree.order:
        transitions[variable] = visits[parents[variable], :, None] * weights.transitions[variable]
        visits[variable] = transitions[variable].sum(axis=0)
    return Edges(transitions, visits[circuit.owners] * weights.emissions)


def chow_liu(codes: Codes, domains: Domains) -> Tree:
    return spanning_tree(mutual_information(codes, domains))


def mutual_information(codes: Codes, domains: Domains) -> NDArray[np.float64]:
    """Return the mutual information of every two variables, in nats. The diagonal holds the entropies."""
    codes, offsets = np.ascontiguousarray(codes), domains.offsets
    variables, rows = codes.shape
    bits = rows_by_code(codes, offsets)
    counts = np.arange(rows + 1)
    surprise = -counts / max(rows, 1) * np.log(np.maximum(counts, 1) / max(rows, 1))
    joint = np.zeros((variables, variables))

    def fill(first: int) -> None:
        table = np.zeros(int(domains.sizes.max()) ** 2, np.int32)
        for variable in range(first, min(first + _VARIABLES_A_TASK, variables)):
            _joint_entropies(codes, bits, offsets, surprise, variable, table, joint[variable])

    map_in_threads(fill, range(0, variables, _VARIABLES_A_TASK))
    entropies = np.add.reduceat(surprise[count(bits)], offsets[:-1])
    return entropies[:, None] + entropies - (joint + joint.T + np.diag(entropies))


def spanning_tree(weights: NDArray[np.float64]) -> Tree:
    """Find the maximum spanning tree by Prim's algorithm, and root it at its centre to keep paths short."""
    neighbours: list[list[int]] = [[] for _ in weights]
    outside = np.ones(len(weights), bool)
    best, link = np.full(len(weights), -np.inf), np.zeros(len(weights), np.int64)
    newest = 0
    for _ in range(len(weights) - 1):
        outside[newest], best[newest] = False, -np.inf
        closer = outside & (weights[newest] > best)
        best[closer], link[closer] = weights[newest, closer], newest
        newest = int(best.argmax())
        neighbours[newest].append(int(link[newest]))
        neighbours[link[newest]].append(newest)
    _, depths = _root_at(neighbours, 0)
    from_an_end, depths = _root_at(neighbours, int(depths.argmax()))
    centre = int(depths.argmax())
    for _ in range(depths.max() // 2):
        centre = int(from_an_end.parents[centre])
    return _root_at(neighbours, centre)[0]


def _root_at(neighbours: list[list[int]], root: int) -> tuple[Tree, NDArray[np.int64]]:
    """Return the tree that hangs from `root`, and the depth of each variable in it."""
    parents, depths = np.full(len(neighbours), -1, np.int64), np.zeros(len(neighbours), np.int64)
    order, waiting = [], [root]
    while waiting:
        variable = waiting.pop()
        order.append(variable)
        for child in neighbours[variable]:
            if child != parents[variable]:
                parents[child], depths[child] = variable, depths[variable] + 1
                waiting.append(child)
    return Tree(parents, np.array(order, np.int64)), depths


@kernel
def _joint_entropies(
    codes: Codes,
    bits: Bits,
    offsets: NDArray[np.int64],
    surprise: NDArray[np.float64],
    variable: int,
    table: NDArray[np.int32],
    entropies: NDArray[np.float64],
) -> None:
    """Add the joint entropy of `variable` with each earlier one to `entropies`.

    `bits` holds the rows of each code, and `surprise` the term -p log p for each count of rows.
    `table` is scratch space, all zeros before and after.
    """
    for other in range(variable):
        width = offsets[other + 1] - offsets[other]
        cells = (offsets[variable + 1] - offsets[variable]) * width
        if cells <= _MAX_CELLS_BY_BITSETS:
            for mine in range(offsets[variable], offsets[variable + 1]):
                for theirs in range(offsets[other], offsets[other + 1]):
                    shared = 0
                    for word in range(bits.shape[1]):
                        shared += popcount(bits[mine, word] & bits[theirs, word])
                    entropies[other] += surprise[shared]
        else:
            for row in range(codes.shape[1]):
                table[codes[variable, row] * width + codes[other, row]] += 1
            for cell in range(cells):
                entropies[other] += surprise[table[cell]]
                table[cell] = 0
