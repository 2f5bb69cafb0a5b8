"""Small random circuits, and what they mean by enumeration of every hidden and visible state."""

from functools import cache
from itertools import product

import numba
import numpy as np

from pcquery.learning.kernels.circuit.inference import maximise
from pcquery.learning.kernels.circuit.model import Circuit, Edges, spanning_tree
from pcquery.learning.kernels.codes import Domains
from pcquery.learning.kernels.putput.pruning import Support


def random_circuit(sizes, states, seed):
    random = np.random.default_rng(seed)
    affinity = random.random((len(sizes), len(sizes)))
    counts = Edges(
        random.exponential(size=(len(sizes), states, states)) ** 2,
        random.exponential(size=(sum(sizes), states)) ** 2,
    )
    offsets = Domains.categorical(sizes).offsets
    return maximise(Circuit(spanning_tree(affinity + affinity.T), offsets, counts), counts)


def random_support(sizes, states, seed):
    circuit, random = random_circuit(sizes, states, seed), np.random.default_rng(seed)
    transitions = (random.random(circuit.weights.transitions.shape) < 0.3) | np.eye(states, dtype=bool)
    emissions = random.random(circuit.weights.emissions.shape) < 0.55
    emissions[circuit.offsets[:-1] + random.integers(sizes), 0] = True  # so that some row is covered
    return Support(circuit.tree, circuit.offsets, transitions, emissions, np.ones((len(sizes), states), bool))


def every_row(sizes):
    return np.array(list(product(*map(range, sizes))), np.uint16).T.copy()


def random_rows(sizes, count, seed):
    random = np.random.default_rng(seed)
    return np.array([random.integers(0, size, count) for size in sizes], np.uint16)


def joints(shape, edges, codes):
    """Yield each assignment of the latent variables, with its parents' states and each row's joint weight."""
    variables = np.arange(len(codes))
    for hidden in map(np.array, product(range(edges.emissions.shape[1]), repeat=len(codes))):
        above = np.append(hidden, 0)[shape.tree.parents]
        emitted = edges.emissions[shape.offsets[:-1, None] + codes, hidden[:, None]]
        yield hidden, above, edges.transitions[variables, above, hidden].prod() * emitted.prod(axis=0)


def probabilities(circuit, codes):
    return sum(joint for _, _, joint in joints(circuit, circuit.weights, codes))


def counts(circuit, codes, weights):
    transitions, emissions = (
        np.zeros_like(circuit.weights.transitions),
        np.zeros_like(circuit.weights.emissions),
    )
    shares = weights / probabilities(circuit, codes)
    for hidden, above, joint in joints(circuit, circuit.weights, codes):
        transitions[np.arange(len(codes)), above, hidden] += joint @ shares
        for variable, column in enumerate(codes):
            np.add.at(emissions[:, hidden[variable]], circuit.offsets[variable] + column, joint * shares)
    return Edges(transitions, emissions)


def covers(support, codes):
    return sum(joint for _, _, joint in joints(support, support, codes)) > 0


def passes(cnf, codes):
    return np.array(
        [
            all(any(mask >> row[v] & 1 for v, mask in clause.items()) for clause in cnf)
            for row in codes.T.tolist()
        ]
    )


def f1(selected, truth):
    return 2 * (selected & truth).sum() / (selected.sum() + truth.sum())


@cache
def compiled(helper):
    """Compile a `helper` again, so that Python can call it."""
    return numba.njit(helper.py_func)
