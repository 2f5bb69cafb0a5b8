"""Learning a circuit's weights by expectation-maximisation."""

from dataclasses import replace

import numpy as np

from pcquery.learning.kernels.circuit.inference import expected_counts
from pcquery.learning.kernels.circuit.model import Circuit, Edges
from pcquery.learning.kernels.circuit.tree import Tree, chow_liu
from pcquery.learning.kernels.codes import Codes, Domains, Doubles


def fit(
    codes: Codes, domains: Domains, *, states: int, epochs: int, pseudocount: float = 0.1, seed: int = 0
) -> Circuit:
    """A Hidden Chow-Liu Tree of these rows."""
    circuit = initial(chow_liu(codes, domains), codes, domains, states, seed)
    return train(circuit, codes, epochs, uniform_prior(circuit, pseudocount))


def train(
    circuit: Circuit, codes: Codes, epochs: int, prior: Edges, weights: Doubles | None = None
) -> Circuit:
    """Steps of EM. None lowers the log-likelihood plus the sum of `prior` times the log weights."""
    for _ in range(epochs):
        circuit = maximise(circuit, expected_counts(circuit, codes, weights) + prior)
    return circuit


def maximise(circuit: Circuit, counts: Edges) -> Circuit:
    """The M step: weights in proportion to the counts. A sum that nothing reached keeps its weights."""
    old = circuit.weights
    leaving = counts.transitions.sum(axis=2, keepdims=True)
    emitted = np.add.reduceat(counts.emissions, circuit.offsets[:-1])[circuit.owners]
    transitions = np.divide(counts.transitions, leaving, out=old.transitions.copy(), where=leaving > 0)
    emissions = np.divide(counts.emissions, emitted, out=old.emissions.copy(), where=emitted > 0)
    return replace(circuit, weights=Edges(transitions, emissions))


def uniform_prior(circuit: Circuit, pseudocount: float) -> Edges:
    """So many imagined rows through each sum, shared equally among its edges."""
    transitions = np.full(circuit.weights.transitions.shape, 1 / circuit.states)
    emissions = np.ones(circuit.states) / np.diff(circuit.offsets)[circuit.owners, None]
    return Edges(transitions, emissions) * pseudocount


def initial(tree: Tree, codes: Codes, domains: Domains, states: int, seed: int) -> Circuit:
    """A start for EM: a soft mixture of a few of the rows, one a state, whose states tend to persist."""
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
