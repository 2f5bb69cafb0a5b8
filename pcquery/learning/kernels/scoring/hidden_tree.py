"""A Hidden Chow-Liu Tree of the examples, as a ratio to the same circuit of the table.

A few examples cannot show which columns go together. So the circuit learns that from the table, and
the examples only move its weights.
"""

import numpy as np

from pcquery.learning.kernels.circuit import em
from pcquery.learning.kernels.circuit.inference import log_likelihood
from pcquery.learning.kernels.codes import Codes, Doubles, Examples
from pcquery.learning.kernels.scoring.frequencies import Coarsening

# The table's circuit need only be rough, since its errors cancel in the ratio.
_TABLE_ROWS = 6000
_TABLE_CELLS = 1_000_000  # fewer rows of a wide table
_STATES = 8
_TABLE_EPOCHS = 8
_TABLE_PSEUDOCOUNT = 10

_EXAMPLE_EPOCHS = 2  # more would learn the examples by heart
_BACKGROUND_ROWS = 20  # what the table's weights count for at each sum, against the examples


def hidden_tree_scores(
    sample: Codes, training_sets: list[Examples], rows: Codes, coarse: Coarsening, seed: int
) -> Doubles:
    """The log ratios of `rows`, which are in coarse codes, as [training set, row]."""
    sample = coarse(sample[:, : min(_TABLE_ROWS, _TABLE_CELLS // len(sample))])
    table = em.fit(
        sample,
        coarse.domains,
        states=_STATES,
        epochs=_TABLE_EPOCHS,
        pseudocount=_TABLE_PSEUDOCOUNT,
        seed=seed,
    )
    background = table.weights * _BACKGROUND_ROWS
    circuits = [
        em.train(table, coarse(each.codes), _EXAMPLE_EPOCHS, background, each.weights)
        for each in training_sets
    ]
    return np.array([log_likelihood(circuit, rows) for circuit in circuits]) - log_likelihood(table, rows)
