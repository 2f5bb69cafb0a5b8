"""A Hidden Chow-Liu Tree, as flat arrays.

Each variable has a latent variable of `states` states. Read as a circuit, a variable has, for each
state of its parent, a sum over its own states (`transitions`); for each of its own states, a product
of its emission and its children's sums; and each emission is a sum over the indicators of the
variable's codes (`emissions`). The root's parent is always in state 0.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.circuit.tree import Tree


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
        """The variable of each row of the emissions."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


def top_down(circuit: Circuit) -> Edges:
    """The probability that a sample from the circuit takes each edge: the expected counts of one row."""
    weights, parents = circuit.weights, circuit.tree.parents
    transitions = np.empty_like(weights.transitions)
    visits = np.zeros((len(parents) + 1, circuit.states))
    visits[-1, 0] = 1
    for variable in circuit.tree.order:
        transitions[variable] = visits[parents[variable], :, None] * weights.transitions[variable]
        visits[variable] = transitions[variable].sum(axis=0)
    return Edges(transitions, visits[circuit.owners] * weights.emissions)
