"""What a circuit says of rows: their likelihood, and how they flow through its edges."""

from functools import lru_cache, reduce
from math import prod
from operator import add

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.circuit.model import Circuit, Edges
from pcquery.learning.kernels.circuit.passes import (
    BLOCK,
    GROUP,
    BlockValues,
    FlatCircuit,
    up_and_down,
    upward,
)
from pcquery.learning.kernels.codes import Codes, Ints
from pcquery.learning.kernels.runtime import spread

_CACHE_LINE = 64
_MAX_TASKS = 16
_LEAST_CELLS_A_TASK = 100_000


def log_likelihood(circuit: Circuit, codes: Codes) -> NDArray[np.float64]:
    """Of each row, in nats; minus infinity outside the circuit's support."""
    layout, codes = _layout(circuit), np.ascontiguousarray(codes)
    likelihoods = np.zeros(codes.shape[1])

    def run(task: range) -> None:
        upward(layout, codes, task.start, task.stop, _scratch(layout, 1), likelihoods)

    spread(run, _tasks(codes))
    return likelihoods


def expected_counts(circuit: Circuit, codes: Codes, weights: NDArray[np.floating] | None = None) -> Edges:
    """How many of the rows take each edge: the E step of EM, and the circuit flows of section 5.1."""
    layout, codes = _layout(circuit), np.ascontiguousarray(codes)
    likelihoods = np.zeros(codes.shape[1])
    shares = np.ones(codes.shape[1], np.float32) if weights is None else weights.astype(np.float32)

    def run(task: range) -> Edges:
        sums = np.zeros(layout.transitions.shape), np.zeros(layout.lookup.shape)
        scratch = _scratch(layout, len(codes) + 1)
        up_and_down(layout, codes, shares, task.start, task.stop, scratch, likelihoods, *sums)
        return Edges(*sums)

    return _counts(circuit, reduce(add, spread(run, _tasks(codes))))


def _layout(circuit: Circuit) -> FlatCircuit:
    tree, weights, states = circuit.tree, circuit.weights, circuit.states
    padded = GROUP * -(-states // GROUP)
    transitions = np.zeros((len(tree.order), padded, padded), np.float32)
    transitions[:, :states, :states] = weights.transitions
    lookup = np.zeros((len(weights.emissions), padded), np.float32)
    lookup[:, :states] = weights.emissions
    for leaves, codes in _leaves_by_size(circuit):
        lookup[codes, :states] = weights.emissions[codes] @ weights.transitions[leaves].mT
    transposed = transitions.mT.copy()
    return FlatCircuit(
        tree.order, tree.parents, tree.leaves, circuit.offsets, transitions, transposed, lookup
    )


def _counts(circuit: Circuit, sums: Edges) -> Edges:
    """Supply the factors that `up_and_down` leaves out."""
    weights, states = circuit.weights, circuit.states
    transitions, emissions = sums.transitions[:, :states, :states], sums.emissions[:, :states]
    for leaves, codes in _leaves_by_size(circuit):
        by_parent, emitted = emissions[codes], weights.emissions[codes]
        transitions[leaves] = by_parent.mT @ emitted
        emissions[codes] = by_parent @ weights.transitions[leaves] * emitted
    return Edges(transitions * weights.transitions, emissions)


def _leaves_by_size(circuit: Circuit) -> list[tuple[Ints, Ints]]:
    """Leaves that can share one matrix product, each with its rows of the emissions."""
    return _grouped_leaves(circuit.tree.leaves.tobytes(), circuit.offsets.tobytes())


@lru_cache(maxsize=8)  # every step of EM asks again
def _grouped_leaves(leaf_bytes: bytes, offset_bytes: bytes) -> list[tuple[Ints, Ints]]:
    is_leaf, offsets = np.frombuffer(leaf_bytes, bool), np.frombuffer(offset_bytes, np.int64)
    sizes = np.diff(offsets)
    groups = ((np.flatnonzero(is_leaf & (sizes == size)), size) for size in np.unique(sizes[is_leaf]))
    return [(leaves, offsets[leaves, None] + np.arange(size)) for leaves, size in groups]


def _scratch(layout: FlatCircuit, messages: int) -> BlockValues:
    variables, states, _ = layout.transitions.shape
    slot = (states // GROUP, GROUP * BLOCK)
    return BlockValues(
        _aligned(variables + 1, *slot), _aligned(messages, *slot), _aligned(BLOCK), np.ones(BLOCK)
    )


def _aligned(*shape: int) -> NDArray[np.float32]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(prod(shape) + _CACHE_LINE, np.float32)
    skip = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[skip : skip + prod(shape)].reshape(shape)


def _tasks(codes: Codes) -> list[range]:
    """Whole blocks of rows. The split follows the table alone, so sums never depend on the threads."""
    variables, rows = codes.shape
    step = BLOCK * -(-max(rows // _MAX_TASKS + 1, _LEAST_CELLS_A_TASK // variables) // BLOCK)
    return [range(first, min(first + step, rows)) for first in range(0, max(rows, 1), step)]
