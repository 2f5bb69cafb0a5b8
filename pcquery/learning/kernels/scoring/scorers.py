"""The scorers of the score model, how they are blended by rank, and how the blend is smoothed.

The hidden tree scores a row by its likelihood under a circuit of the examples, over that under a circuit of
the table, since a row may be likely among the examples only because it is likely everywhere. The forest sees
the sharp edges that circuits blur. No factorised circuit is in the blend, because F1 measured higher without
one. benchmarks/ablation.py measures what each scorer is worth.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from pcquery.learning.kernels.circuit.inference import fit_circuit, log_likelihood, train_circuit
from pcquery.learning.kernels.ranks import normal_scores
from pcquery.learning.kernels.scoring.folds import CrossValidated
from pcquery.learning.kernels.scoring.forest import forest_scores
from pcquery.learning.kernels.scoring.neighbours import nearest_neighbours, neighbour_weight, smooth_scores
from pcquery.learning.kernels.scoring.regression import regression_scores
from pcquery.learning.kernels.scoring.rows import ScoredRows

# The table's circuit need only be rough, since its errors cancel in the ratio.
_TABLE_ROWS = 6000
_TABLE_CELLS = 1_000_000  # fewer rows of a wide table
_STATES = 8
_TABLE_EPOCHS = 8
_TABLE_PSEUDOCOUNT = 10

_EXAMPLE_EPOCHS = 2  # more would learn the examples by heart
_BACKGROUND_ROWS = 20  # what the table's weights count for at each sum, against the examples

# Weights in the blend. The forest's rises with the examples, since trees need more of them than circuits do.
_HIDDEN_TREE_WEIGHT = 0.7
_REGRESSION_WEIGHT = 6.0
_MAX_FOREST_WEIGHT = 1.5
_EXAMPLES_PER_FOREST_WEIGHT = 15

# The slope of the logistic from a z-score to the trust in smoothing, which is near the normal's own curve.
_SMOOTHING_STEEPNESS = 2


@dataclass(frozen=True)
class Scorer:
    """A model that gives each row a score, which is higher the more the row is like the examples."""

    name: str
    score: Callable[[ScoredRows], CrossValidated]
    weight: Callable[[float], float]  # in the blend, for so many examples


def _hidden_tree(rows: ScoredRows) -> CrossValidated:
    """Score by the log ratio of a Hidden Chow-Liu Tree of the examples to the same circuit of the table.

    A few examples cannot show which columns go together. So the circuit learns that from the table, and
    the examples only move its weights.
    """
    coarse, sample = rows.coarse, rows.problem.rows
    sample = coarse(sample[:, : min(_TABLE_ROWS, _TABLE_CELLS // len(sample))])
    table = fit_circuit(
        sample,
        coarse.domains,
        states=_STATES,
        epochs=_TABLE_EPOCHS,
        pseudocount=_TABLE_PSEUDOCOUNT,
        seed=rows.seed,
    )
    background, usual = table.weights * _BACKGROUND_ROWS, log_likelihood(table, rows.coarse_codes)
    circuits = [
        train_circuit(table, coarse(examples.codes), _EXAMPLE_EPOCHS, background, examples.weights)
        for examples in rows.training_sets
    ]
    return CrossValidated.of(log_likelihood(circuit, rows.coarse_codes) - usual for circuit in circuits)


def _forest(rows: ScoredRows) -> CrossValidated:
    """Score by a forest for each fold. Together they serve as the forest of all the examples."""
    problem, (everything, *folds) = rows.problem, rows.training_sets
    refused = problem.examples[:, :0]
    votes = forest_scores(
        problem.rows, folds or [everything], refused, rows.space.codes, problem.domains, rows.seed
    )
    return CrossValidated(votes.mean(axis=0), votes[: len(folds)])


FOREST = Scorer("forest", _forest, lambda n: min(n / _EXAMPLES_PER_FOREST_WEIGHT, _MAX_FOREST_WEIGHT))
SCORERS = (
    Scorer("hidden tree", _hidden_tree, lambda n: _HIDDEN_TREE_WEIGHT),
    FOREST,
)


REGRESSION = Scorer("regression", regression_scores, lambda n: _REGRESSION_WEIGHT)  # only with closeness


def blend(rows: ScoredRows, scores: Mapping[Scorer, CrossValidated]) -> CrossValidated:
    """Take the weighted mean of the scorers' normal scores."""
    weights = {scorer: scorer.weight(rows.fitted.effective) for scorer in scores}
    return reduce(
        add, (scores[scorer] * (weight / sum(weights.values())) for scorer, weight in weights.items())
    )


def normalised(rows: ScoredRows, scores: CrossValidated) -> CrossValidated:
    return scores.map(lambda values: normal_scores(values, rows.shares))


def smooth(rows: ScoredRows, blended: CrossValidated, normal: CrossValidated) -> CrossValidated:
    """Move the `normal` scores of a blend toward its neighbours', as far as that raises held-out examples."""
    if not (weight := neighbour_weight(rows.fitted.effective)):
        return normal
    near = nearest_neighbours(rows.coarse_codes, rows.table.start)
    moved = normalised(rows, CrossValidated.of(smooth_scores(np.array(list(blended)), near, weight)))
    gains = rows.folds.held_out(moved) - rows.folds.held_out(normal)
    gains = rows.fitted.group_means(gains) if len(gains) else gains
    z = gains.sum() / np.sqrt((gains**2).sum() + 1e-9)
    return normalised(rows, normal.mixed(moved, float(1 / (1 + np.exp(-_SMOOTHING_STEEPNESS * z)))))
