"""The compiled upward and downward passes over a circuit.

Rows go through in blocks, rows innermost, so that every inner loop is a vector loop of a fixed length.
Values are float32 in linear space, and each product is rescaled so that a wide table cannot underflow.
States come in groups of four: a tile of 4 x 4 weights stays in registers while a block streams past,
and the constant offsets within a group let the compiler see that its four stores never overlap.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.codes import Codes, Doubles, Ints, Singles
from pcquery.learning.kernels.runtime import helper, kernel

BLOCK = 128
GROUP = 4


_A, _B, _C, _D = 0, BLOCK, 2 * BLOCK, 3 * BLOCK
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
    """The node values of one block, as [slot, group, state in the group * BLOCK + row]."""

    products: Singles  # the products of each variable, and last those of the root's parent
    messages: Singles  # the sums of each variable and a spare; one slot serves where no flows are wanted
    totals: Singles
    scales: Doubles  # all ones between blocks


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
    """As `upward`. The node values of the last block stay in `scratch`."""
    order, parents, leaves, offsets, transitions, _, lookup = layout
    products, messages, totals, scales = scratch
    for start in range(first, last, BLOCK):
        rows = BLOCK if last - start > BLOCK else last - start
        for variable in range(len(order)):
            if not leaves[variable]:
                _gather(lookup, offsets[variable], codes, variable, start, rows, products, variable)
        for group in range(products.shape[1]):
            for cell in range(GROUP * BLOCK):
                products[-1, group, cell] = group == 0 and cell < BLOCK
        for step in range(len(order) - 1, -1, -1):
            variable = order[step]
            slot = variable % len(messages)
            if leaves[variable]:
                _gather(lookup, offsets[variable], codes, variable, start, rows, messages, slot)
            else:
                _product(transitions, variable, products, variable, messages, slot)
            _absorb(messages, slot, products, parents[variable], totals)
            for row in range(BLOCK):
                scales[row] *= totals[row]
            if step % _FACTORS_A_LOGARITHM == 0:
                for row in range(rows):
                    out[start + row] += np.log(scales[row])
                for row in range(BLOCK):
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
    for start in range(first, last, BLOCK):
        rows = BLOCK if last - start > BLOCK else last - start
        _upward(layout, codes, start, start + rows, scratch, likelihoods)
        for row in range(BLOCK):
            products[-1, 0, row] *= weights[start + row] if row < rows else 0
        for variable in order:
            parent = parents[variable]
            for group in range(products.shape[1]):
                for cell in range(GROUP * BLOCK):
                    message = messages[variable, group, cell]
                    messages[variable, group, cell] = products[parent, group, cell] / (
                        message + _LEAST_DIVISOR
                    )
            if not leaves[variable]:
                _outer(messages, products, variable, by_transition)
                _product(transposed, variable, messages, variable, messages, spare)
                for group in range(products.shape[1]):
                    for cell in range(GROUP * BLOCK):
                        products[variable, group, cell] *= messages[spare, group, cell]
            flows = messages if leaves[variable] else products
            _scatter(flows, offsets[variable], codes, variable, start, rows, by_code)


@helper
def _gather(
    lookup: Singles, offset: int, codes: Codes, variable: int, start: int, rows: int, out: Singles, slot: int
) -> None:
    """out[slot] = the row of `lookup` for each row's code"""
    for group in range(out.shape[1]):
        state = np.uint64(GROUP * group)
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
            state = np.uint64(GROUP * group)
            out[code, state] += flows[variable, group, _A + row]
            out[code, state + np.uint64(1)] += flows[variable, group, _B + row]
            out[code, state + np.uint64(2)] += flows[variable, group, _C + row]
            out[code, state + np.uint64(3)] += flows[variable, group, _D + row]


@helper
def _product(matrices: Singles, variable: int, values: Singles, source: int, out: Singles, slot: int) -> None:
    """out[slot] = matrices[variable] @ values[source]"""
    for i in range(out.shape[1]):
        for cell in range(GROUP * BLOCK):
            out[slot, i, cell] = 0
        for j in range(out.shape[1]):
            a = _four(matrices, variable, GROUP * i, j)
            b = _four(matrices, variable, GROUP * i + 1, j)
            c = _four(matrices, variable, GROUP * i + 2, j)
            d = _four(matrices, variable, GROUP * i + 3, j)
            for row in range(BLOCK):
                w, x = values[source, j, _A + row], values[source, j, _B + row]
                y, z = values[source, j, _C + row], values[source, j, _D + row]
                out[slot, i, _A + row] += a[0] * w + a[1] * x + a[2] * y + a[3] * z
                out[slot, i, _B + row] += b[0] * w + b[1] * x + b[2] * y + b[3] * z
                out[slot, i, _C + row] += c[0] * w + c[1] * x + c[2] * y + c[3] * z
                out[slot, i, _D + row] += d[0] * w + d[1] * x + d[2] * y + d[3] * z


@helper
def _four(matrices: Singles, variable: int, row: int, group: int) -> tuple[float, float, float, float]:
    """One group's weights in a row of a matrix."""
    at = GROUP * group
    return (
        matrices[variable, row, at],
        matrices[variable, row, at + 1],
        matrices[variable, row, at + 2],
        matrices[variable, row, at + 3],
    )


@helper
def _outer(left: Singles, right: Singles, variable: int, out: Doubles) -> None:
    """out[variable] += left[variable] @ right[variable].T"""
    for state in range(out.shape[1]):
        i, at = state // GROUP, np.uint64(state % GROUP * BLOCK)
        for j in range(right.shape[1]):
            a = b = c = d = np.float32(0)
            for row in range(BLOCK):
                value = left[variable, i, at + np.uint64(row)]
                a += value * right[variable, j, _A + row]
                b += value * right[variable, j, _B + row]
                c += value * right[variable, j, _C + row]
                d += value * right[variable, j, _D + row]
            out[variable, state, GROUP * j] += a
            out[variable, state, GROUP * j + 1] += b
            out[variable, state, GROUP * j + 2] += c
            out[variable, state, GROUP * j + 3] += d


@helper
def _absorb(messages: Singles, slot: int, products: Singles, parent: int, totals: Singles) -> None:
    """Multiply a message into the parent's product, and divide each row of that by its total."""
    for row in range(BLOCK):
        totals[row] = 0
    for group in range(products.shape[1]):
        for cell in range(GROUP * BLOCK):
            products[parent, group, cell] *= messages[slot, group, cell]
        for row in range(BLOCK):
            totals[row] += products[parent, group, _A + row] + products[parent, group, _B + row]
            totals[row] += products[parent, group, _C + row] + products[parent, group, _D + row]
    for group in range(products.shape[1]):
        for row in range(BLOCK):
            inverse = np.float32(1) / (totals[row] + _LEAST_DIVISOR)
            products[parent, group, _A + row] *= inverse
            products[parent, group, _B + row] *= inverse
            products[parent, group, _C + row] *= inverse
            products[parent, group, _D + row] *= inverse
