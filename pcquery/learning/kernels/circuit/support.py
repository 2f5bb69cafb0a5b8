"""A pruned circuit, read as logic: a sum is OR over its edges, a product is AND, an input is a test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import ALL, Bits, count, pack, rows_by_code
from pcquery.learning.kernels.circuit.tree import Tree
from pcquery.learning.kernels.codes import Codes, Flags


@dataclass(frozen=True)
class Support:
    """The edges of a circuit that are left. A product without its emission takes any code."""

    tree: Tree
    offsets: NDArray[np.int64]
    transitions: Flags  # [variable, parent's state, state]
    emissions: Flags  # [offset of the variable + code, state]; all true where not `tested`
    tested: Flags  # [variable, state]: whether the product still has its emission

    def codes(self, variable: int) -> slice:
        """The variable's rows of `emissions`."""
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
            codes, offsets, inside, beta, rows_by_code(codes, offsets), pack(inside), int(inside.sum())
        )

    def fidelity(self, rows: Bits) -> float:
        """The paper's equation 1: F1 of these rows against the region."""
        hits, total = self.tally(rows)
        return float(2 * hits / max(self.size + total, 1))

    def tally(self, rows: Bits) -> NDArray[np.int64]:
        """For each set of rows, how many are in the region and how many there are, on the last axis."""
        return np.stack([count(rows & self.inside_bits), count(rows)], axis=-1)

    def f_score(self, tally: NDArray[np.int64]) -> NDArray[np.float64]:
        weight = self.beta**2
        return (1 + weight) * tally[..., 0] / (weight * max(self.size, 1) + tally[..., 1])


def union_where(chosen: Flags, sets: Bits) -> Bits:
    """For each row of `chosen`, the union of the sets that it marks: one layer of sums."""
    stacked = np.broadcast_to(sets, (len(chosen), *sets.shape))
    return np.bitwise_or.reduce(stacked, axis=1, where=chosen[:, :, None])


def emitted(support: Support, variable: int, by_code: Bits) -> Bits:
    """For each state, the rows that pass its test of the variable."""
    return union_where(support.emissions[support.codes(variable)].T, by_code[support.codes(variable)])


def subtree_rows(support: Support, by_code: Bits) -> Bits:
    """The rows that each sum over states covers, as [variable, parent's state, word]."""
    tree = support.tree
    rows = np.full((*support.tested.shape, by_code.shape[1]), ALL)
    for variable in tree.order[::-1]:
        products = rows[variable] & emitted(support, variable, by_code)
        rows[variable] = union_where(support.transitions[variable], products)
        if tree.parents[variable] >= 0:
            rows[tree.parents[variable]] &= rows[variable]
    return rows


def covered(support: Support, by_code: Bits) -> Bits:
    """The rows to which the pruned circuit gives a probability above zero."""
    return subtree_rows(support, by_code)[support.tree.order[0], 0]


def agreement(support: Support, region: Region) -> float:
    """The region's score for the rows that the pruned circuit covers."""
    return float(region.f_score(region.tally(covered(support, region.by_code))))


def live_products(support: Support) -> Flags:
    """The products that the root still reaches, by [variable, state], once constants are folded away."""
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
        live[variable] = (live[tree.parents[variable]] & ~(edges @ certain[variable])) @ edges & possible[
            variable
        ]
    return live[:-1]


def node_count(support: Support) -> int:
    """The sums, products and inputs that are left."""
    live = live_products(support)
    above = live[support.tree.parents]
    above[support.tree.order[0]] = np.arange(live.shape[1]) == 0
    sums = above & (support.transitions & live[:, None, :]).any(axis=2)
    inputs = np.add.reduceat(support.emissions, support.offsets[:-1], dtype=np.int64)
    return int(sums.sum() + live.sum() + (1 + inputs)[live & support.tested].sum())
