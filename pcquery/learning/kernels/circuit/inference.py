"""Running a circuit on rows: their likelihood, their flows through its edges, and learning by EM.

Rows go through the kernels in blocks, rows innermost, so that every inner loop is a vector loop of a fixed
length. Values are float32 in linear space, and each product is rescaled so that a wide table cannot
underflow. States come in groups of four: a tile of 4 x 4 weights stays in registers while a block streams
past, and the constant offsets within a group let the compiler see that its four stores never overlap.
"""

from dataclasses import replace
from functools import lru_cache, reduce
from math import prod
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.circuit.model import Circuit, Edges, Tree, chow_liu
from pcquery.learning.kernels.codes import Codes, Domains, Doubles, Ints, Singles
from pcquery.learning.kernels.runtime import helper, kernel, map_in_threads

_CACHE_LINE = 64
_MAX_TASKS = 16
_LEAST_CELLS_A_TASK = 100_000

_BLOCK = 128  # rows
_GROUP = 4  # states

# Where the rows of each of a group's four states start.
_A, _B, _C, _D = 0, _BLOCK, 2 * _BLOCK, 3 * _BLOCK
_LEAST_DIVISOR = np.float32(1e-30)
_FACTORS_A_LOGARITHM = 8  # so many float32 factors always fit a float64


class FlatCircuit(NamedTuple):
    """A circuit as the kernels read it, with its states padded to whole groups."""

    order: Ints
    parents: Ints
    leaves: NDArray[np.bool_]
    offsets: Ints
    transitions: Singles
    transposed: Singles
    lookup: Singles  # the emissions; a leaf's have its transitions folded in, and so are its message


class BlockValues(NamedTuple):
    """The node values of one block, as [slot, group, state in the group * _BLOCK + row]."""

    products: Singles  # the products of each variable, and last those of the root's parent
    messages: Singles  # the sums of each variable and a spare; one slot serves where no flows are wanted
    totals: Singles
    scales: Doubles  # all ones between blocks


def log_likelihood(circuit: Circuit, codes: Codes) -> NDArray[np.float64]:
    """Return each row's log-likelihood in nats, which is minus infinity outside the circuit's support."""
    layout, codes = _flatten(circuit), np.ascontiguousarray(codes)
    likelihoods = np.zeros(codes.shape[1])

    def run(task: range) -> None:
        upward(layout, codes, task.start, task.stop, _block_scratch(layout, 1), likelihoods)

    map_in_threads(run, _split_rows(codes))
    return likelihoods


def expected_counts(circuit: Circuit, codes: Codes, weights: NDArray[np.floating] | None = None) -> Edges:
    """Count how many of the rows take each edge: the E step of EM, and the circuit flows of section 5.1."""
    layout, codes = _flatten(circuit), np.ascontiguousarray(codes)
    likelihoods = np.zeros(codes.shape[1])
    shares = np.ones(codes.shape[1], np.float32) if weights is None else weights.astype(np.float32)

    def run(task: range) -> Edges:
        sums = np.zeros(layout.transitions.shape), np.zeros(layout.lookup.shape)
        scratch = _block_scratch(layout, len(codes) + 1)
        up_and_down(layout, codes, shares, task.start, task.stop, scratch, likelihoods, *sums)
        return Edges(*sums)

    return _complete_counts(circuit, reduce(add, map_in_threads(run, _split_rows(codes))))


def fit_circuit(
    codes: Codes, domains: Domains, *, states: int, epochs: int, pseudocount: float = 0.1, seed: int = 0
) -> Circuit:
    """Learn a Hidden Chow-Liu Tree of these rows: its structure, and then its weights."""
    circuit = initial_circuit(chow_liu(codes, domains), codes, domains, states, seed)
    return train_circuit(circuit, codes, epochs, uniform_prior(circuit, pseudocount))


def initial_circuit(tree: Tree, codes: Codes, domains: Domains, states: int, seed: int) -> Circuit:
    """Make a start for EM: a soft mixture of a few of the rows, one a state, whose states tend to persist."""
    random = np.random.default_rng(seed)
    offsets, rows = domains.offsets, codes.shape[1]
    frequencies = np.concatenate(
        [
            (np.bincount(column, minlength=size) + 1) / (rows + size)
            for column, size in zip(codes, domains.sizes, strict=True)
        ]
    )
    emissions = frequencies[:, None] * random.uniform(0.5, 1.5, (offsets[-1], states))
    chosen = codes[:, random.choice(rows, states, replace=rows < states)]
    emissions[offsets[:-1, None] + chosen, np.arange(states)] += 1
    transitions = random.exponential(0.25 / states, (len(domains), states, states)) + np.eye(states)
    transitions[tree.order[0]] = 1
    counts = Edges(transitions, emissions)
    return maximise(Circuit(tree, offsets, counts), counts)


def uniform_prior(circuit: Circuit, pseudocount: float) -> Edges:
    """Return the counts of `pseudocount` imagined rows through each sum, shared equally among its edges."""
    transitions = np.full(circuit.weights.transitions.shape, 1 / circuit.states)
    emissions = np.ones(circuit.states) / np.diff(circuit.offsets)[circuit.owners, None]
    return Edges(transitions, emissions) * pseudocount


def train_circuit(
    circuit: Circuit, codes: Codes, epochs: int, prior: Edges, weights: Doubles | None = None
) -> Circuit:
    """Run steps of EM. None lowers the log-likelihood plus the sum of `prior` times the log weights."""
    for _ in range(epochs):
        circuit = maximise(circuit, expected_counts(circuit, codes, weights) + prior)
    return circuit


def maximise(circuit: Circuit, counts: Edges) -> Circuit:
    """Set the weights in proportion to the counts (the M step). A sum that no row reached keeps its own."""
    old = circuit.weights
    leaving = counts.transitions.sum(axis=2, keepdims=True)
    emitted = np.add.reduceat(counts.emissions, circuit.offsets[:-1])[circuit.owners]
    transitions = np.divide(counts.transitions, leaving, out=old.transitions.copy(), where=leaving > 0)
    emissions = np.divide(counts.emissions, emitted, out=old.emissions.copy(), where=emitted > 0)
    return replace(circuit, weights=Edges(transitions, emissions))


def _flatten(circuit: Circuit) -> FlatCircuit:
    """Lay the circuit out as the kernels read it."""
    tree, weights, states = circuit.tree, circuit.weights, circuit.states
    padded = _GROUP * -(-states // _GROUP)
    transitions = np.zeros((len(tree.order), padded, padded), np.float32)
    transitions[:, :states, :states] = weights.transitions
    lookup = np.zeros((len(weights.emissions), padded), np.float32)
    lookup[:, :states] = weights.emissions
    for leaves, codes in _leaves_by_size(circuit):
        lookup[codes, :states] = weights.emissions[codes] @ weights.transitions[leaves].mT
    transposed = transitions.mT.copy()
    return FlatCircuit(
        order=tree.order,
        parents=tree.parents,
        leaves=tree.leaves,
        offsets=circuit.offsets,
        transitions=transitions,
        transposed=transposed,
        lookup=lookup,
    )


def _complete_counts(circuit: Circuit, sums: Edges) -> Edges:
    """Supply the factors that `up_and_down` leaves out."""
    weights, states = circuit.weights, circuit.states
    transitions, emissions = sums.transitions[:, :states, :states], sums.emissions[:, :states]
    for leaves, codes in _leaves_by_size(circuit):
        by_parent, emitted = emissions[codes], weights.emissions[codes]
        transitions[leaves] = by_parent.mT @ emitted
        emissions[codes] = by_parent @ weights.transitions[leaves] * emitted
    return Edges(transitions * weights.transitions, emissions)


def _leaves_by_size(circuit: Circuit) -> list[tuple[Ints, Ints]]:
    """Group the leaves that can share one matrix product, each with its rows of the emissions."""
    return _grouped_leaves(circuit.tree.leaves.tobytes(), circuit.offsets.tobytes())


@lru_cache(maxsize=8)  # every step of EM asks again
def _grouped_leaves(leaf_bytes: bytes, offset_bytes: bytes) -> list[tuple[Ints, Ints]]:
    is_leaf, offsets = np.frombuffer(leaf_bytes, bool), np.frombuffer(offset_bytes, np.int64)
    sizes = np.diff(offsets)
    groups = ((np.flatnonzero(is_leaf & (sizes == size)), size) for size in np.unique(sizes[is_leaf]))
    return [(leaves, offsets[leaves, None] + np.arange(size)) for leaves, size in groups]


def _block_scratch(layout: FlatCircuit, messages: int) -> BlockValues:
    variables, states, _ = layout.transitions.shape
    slot = (states // _GROUP, _GROUP * _BLOCK)
    return BlockValues(
        _aligned_zeros(variables + 1, *slot),
        _aligned_zeros(messages, *slot),
        _aligned_zeros(_BLOCK),
        np.ones(_BLOCK),
    )


def _aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """Allocate zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(prod(shape) + _CACHE_LINE, np.float32)
    skip = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[skip : skip + prod(shape)].reshape(shape)


def _split_rows(codes: Codes) -> list[range]:
    """Split the rows into whole blocks, whatever the thread count, so that sums never depend on it."""
    variables, rows = codes.shape
    step = _BLOCK * -(-max(rows // _MAX_TASKS + 1, _LEAST_CELLS_A_TASK // variables) // _BLOCK)
    return [range(first, min(first + step, rows)) for first in range(0, max(rows, 1), step)]


@kernel
def upward(
    layout: FlatCircuit, codes: Codes, first: int, last: int, scratch: BlockValues, out: Doubles
) -> None:
    """Add the log-likelihood of each of the rows `first` to `last` to its entry of `out`."""
    _upward(layout, codes, first, last, scratch, out)


@helper
def _upward(
    layout: FlatCircuit, codes: Codes, first: int, last: int, scratch: BlockValues, out: Doubles
) -> None:
    """Do the work of `upward`, and leave the node values of the last block in `scratch`."""
    order, parents, leaves, offsets, transitions, _, lookup = layout
    products, messages, totals, scales = scratch
    for start in range(first, last, _BLOCK):
        rows = _BLOCK if last - start > _BLOCK else last - start
        for variable in range(len(order)):
            if not leaves[variable]:
                _gather(lookup, offsets[variable], codes, variable, start, rows, products, variable)
        for group in range(products.shape[1]):
            for cell in range(_GROUP * _BLOCK):
                products[-1, group, cell] = group == 0 and cell < _BLOCK
        for step in range(len(order) - 1, -1, -1):
            variable = order[step]
            slot = variable % len(messages)
            if leaves[variable]:
                _gather(lookup, offsets[variable], codes, variable, start, rows, messages, slot)
            else:
                _multiply(transitions, variable, products, variable, messages, slot)
            _absorb(messages, slot, products, parents[variable], totals)
            for row in range(_BLOCK):
                scales[row] *= totals[row]
            if step % _FACTORS_A_LOGARITHM == 0:
                for row in range(rows):
                    out[start + row] += np.log(scales[row])
                for row in range(_BLOCK):
                    scales[row] = 1.0


@kernel
def up_and_down(
    layout: FlatCircuit,
    codes: Codes,
    weights: Singles,
    first: int,
    last: int,
    scratch: BlockValues,
    likelihoods: Doubles,
    by_transition: Doubles,
    by_code: Doubles,
) -> None:
    """Add the flows of rows `first` to `last`, each times its weight, to `by_transition` and `by_code`.

    `by_transition` lacks the factor of the edge's own weight. A leaf adds to `by_code` alone, by the
    state of its parent, and lacks the factors of both its transition and its emission.
    """
    order, parents, leaves, offsets, _, transposed, _ = layout
    products, messages, _, _ = scratch
    spare = len(order)
    for start in range(first, last, _BLOCK):
        rows = _BLOCK if last - start > _BLOCK else last - start
        _upward(layout, codes, start, start + rows, scratch, likelihoods)
        for row in range(_BLOCK):
            products[-1, 0, row] *= weights[start + row] if row < rows else 0
        for variable in order:
            parent = parents[variable]
            for group in range(products.shape[1]):
                for cell in range(_GROUP * _BLOCK):
                    message = messages[variable, group, cell]
                    messages[variable, group, cell] = products[parent, group, cell] / (
                        message + _LEAST_DIVISOR
                    )
            if not leaves[variable]:
                _add_outer_product(messages, products, variable, by_transition)
                _multiply(transposed, variable, messages, variable, messages, spare)
                for group in range(products.shape[1]):
                    for cell in range(_GROUP * _BLOCK):
                        products[variable, group, cell] *= messages[spare, group, cell]
            flows = messages if leaves[variable] else products
            _scatter(flows, offsets[variable], codes, variable, start, rows, by_code)


@helper
def _gather(
    lookup: Singles, offset: int, codes: Codes, variable: int, start: int, rows: int, out: Singles, slot: int
) -> None:
    """Fill `out[slot]` with the row of `lookup` for each row's code."""
    for group in range(out.shape[1]):
        state = np.uint64(_GROUP * group)
        for row in range(rows):
            code = np.uint64(offset + codes[variable, np.uint64(start + row)])
            out[slot, group, _A + row] = lookup[code, state]
            out[slot, group, _B + row] = lookup[code, state + np.uint64(1)]
            out[slot, group, _C + row] = lookup[code, state + np.uint64(2)]
            out[slot, group, _D + row] = lookup[code, state + np.uint64(3)]


@helper
def _scatter(
    flows: Singles, offset: int, codes: Codes, variable: int, start: int, rows: int, out: Doubles
) -> None:
    """Add each row's flows to the row of `out` for its code."""
    for row in range(rows):
        code = np.uint64(offset + codes[variable, np.uint64(start + row)])
        for group in range(flows.shape[1]):
            state = np.uint64(_GROUP * group)
            out[code, state] += flows[variable, group, _A + row]
            out[code, state + np.uint64(1)] += flows[variable, group, _B + row]
            out[code, state + np.uint64(2)] += flows[variable, group, _C + row]
            out[code, state + np.uint64(3)] += flows[variable, group, _D + row]


@helper
def _multiply(
    matrices: Singles, variable: int, values: Singles, source: int, out: Singles, slot: int
) -> None:
    """Compute ``out[slot] = matrices[variable] @ values[source]``."""
    for i in range(out.shape[1]):
        for cell in range(_GROUP * _BLOCK):
            out[slot, i, cell] = 0
        for j in range(out.shape[1]):
            a = _four_weights(matrices, variable, _GROUP * i, j)
            b = _four_weights(matrices, variable, _GROUP * i + 1, j)
            c = _four_weights(matrices, variable, _GROUP * i + 2, j)
            d = _four_weights(matrices, variable, _GROUP * i + 3, j)
            for row in range(_BLOCK):
                w, x = values[source, j, _A + row], values[source, j, _B + row]
                y, z = values[source, j, _C + row], values[source, j, _D + row]
                out[slot, i, _A + row] += a[0] * w + a[1] * x + a[2] * y + a[3] * z
                out[slot, i, _B + row] += b[0] * w + b[1] * x + b[2] * y + b[3] * z
                out[slot, i, _C + row] += c[0] * w + c[1] * x + c[2] * y + c[3] * z
                out[slot, i, _D + row] += d[0] * w + d[1] * x + d[2] * y + d[3] * z


@helper
def _four_weights(
    matrices: Singles, variable: int, row: int, group: int
) -> tuple[float, float, float, float]:
    """Read one group's four weights from a row of a matrix."""
    at = _GROUP * group
    return (
        matrices[variable, row, at],
        matrices[variable, row, at + 1],
        matrices[variable, row, at + 2],
        matrices[variable, row, at + 3],
    )


@helper
def _add_outer_product(left: Singles, right: Singles, variable: int, out: Doubles) -> None:
    """Compute ``out[variable] += left[variable] @ right[variable].T``."""
    for state in range(out.shape[1]):
        i, at = state // _GROUP, np.uint64(state % _GROUP * _BLOCK)
        for j in range(right.shape[1]):
            a = b = c = d = np.float32(0)
            for row in range(_BLOCK):
                value = left[variable, i, at + np.uint64(row)]
                a += value * right[variable, j, _A + row]
                b += value * right[variable, j, _B + row]
                c += value * right[variable, j, _C + row]
                d += value * right[variable, j, _D + row]
            out[variable, state, _GROUP * j] += a
            out[variable, state, _GROUP * j + 1] += b
            out[variable, state, _GROUP * j + 2] += c
            out[variable, state, _GROUP * j + 3] += d


@helper
def _absorb(messages: Singles, slot: int, products: Singles, parent: int, totals: Singles) -> None:
    """Multiply a message into the parent's product, and divide each row of that by its total."""
    for row in range(_BLOCK):
        totals[row] = 0
    for group in range(products.shape[1]):
        for cell in range(_GROUP * _BLOCK):
            products[parent, group, cell] *= messages[slot, group, cell]
        for row in range(_BLOCK):
            totals[row] += products[parent, group, _A + row] + products[parent, group, _B + row]
            totals[row] += products[parent, group, _C + row] + products[parent, group, _D + row]
    for group in range(products.shape[1]):
        for row in range(_BLOCK):
            inverse = np.float32(1) / (totals[row] + _LEAST_DIVISOR)
            products[parent, group, _A + row] *= inverse
            products[parent, group, _B + row] *= inverse
            products[parent, group, _C + row] *= inverse
            products[parent, group, _D + row] *= inverse
