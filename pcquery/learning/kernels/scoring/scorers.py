"""The score model: several scorers, blended by rank and then smoothed over similar rows.

docs/benchmarks.md gives what each is worth.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from pcquery.learning.kernels.ranks import normal_scores
from pcquery.learning.kernels.scoring.factorised import log_ratios, summed
from pcquery.learning.kernels.scoring.folds import CrossValidated
from pcquery.learning.kernels.scoring.forest import forest_scores
from pcquery.learning.kernels.scoring.hidden_tree import hidden_tree_scores
from pcquery.learning.kernels.scoring.neighbours import nearest_neighbours, neighbour_weight, smoothed
from pcquery.learning.kernels.scoring.rows import ScoredRows

# Weights in the blend, where the factorised circuit has 1.
_HIDDEN_TREE_WEIGHT = 0.7  # it overlaps with that circuit
_MAX_FOREST_WEIGHT = 1.5
_EXAMPLES_PER_FOREST_WEIGHT = 15  # trees need more examples than circuits do

_SMOOTHING_STEEPNESS = (
    2  # of the logistic from a z-score to the trust in smoothing; near the normal's own curve
)


@dataclass(frozen=True)
class Scorer:
    """A model that gives each row a score, which is higher the more the row is like the examples."""

    name: str
    score: Callable[[ScoredRows], CrossValidated]
    weight: Callable[[float], float]  # in the blend, for so many examples


def _factorised(rows: ScoredRows) -> CrossValidated:
    domains = rows.problem.domains
    by_code = np.array([log_ratios(examples, rows.code_shares, domains) for examples in rows.training_sets])
    return CrossValidated.of(summed(by_code, rows.space.codes, domains))


def _hidden_tree(rows: ScoredRows) -> CrossValidated:
    scores = hidden_tree_scores(
        rows.problem.rows, rows.training_sets, rows.coarse_codes, rows.coarse, rows.seed
    )
    return CrossValidated.of(scores)


def _forest(rows: ScoredRows) -> CrossValidated:
    """The folds' trees together are the forest of all the examples, so that needs none of its own."""
    problem, (everything, *folds) = rows.problem, rows.training_sets
    votes = forest_scores(
        problem.rows, folds or [everything], problem.negatives, rows.space.codes, problem.domains, rows.seed
    )
    return CrossValidated(votes.mean(axis=0), votes[: len(folds)])


FOREST = Scorer("forest", _forest, lambda n: min(n / _EXAMPLES_PER_FOREST_WEIGHT, _MAX_FOREST_WEIGHT))
SCORERS = (
    Scorer("factorised circuit", _factorised, lambda n: 1.0),
    Scorer("hidden tree", _hidden_tree, lambda n: _HIDDEN_TREE_WEIGHT),
    FOREST,
)


def blend(rows: ScoredRows, scores: Mapping[Scorer, CrossValidated]) -> CrossValidated:
    """The weighted mean of the scorers' normal scores."""
    weights = {scorer: scorer.weight(rows.fitted.effective) for scorer in scores}
    return reduce(
        add, (scores[scorer] * (weight / sum(weights.values())) for scorer, weight in weights.items())
    )


def normalised(rows: ScoredRows, scores: CrossValidated) -> CrossValidated:
    return scores.map(lambda each: normal_scores(each, rows.shares))


def smooth(rows: ScoredRows, blended: CrossValidated, normal: CrossValidated) -> CrossValidated:
    """Move the `normal` scores of a blend toward its neighbours', as far as that raises held-out examples."""
    if not (weight := neighbour_weight(rows.fitted.effective)):
        return normal
    near = nearest_neighbours(rows.coarse_codes, rows.table.start)
    moved = normalised(rows, CrossValidated.of(smoothed(np.array(list(blended)), near, weight)))
    gains = rows.folds.held_out(moved) - rows.folds.held_out(normal)
    gains = rows.fitted.group_means(gains) if len(gains) else gains
    z = gains.sum() / np.sqrt((gains**2).sum() + 1e-9)
    return normalised(rows, normal.mixed(moved, float(1 / (1 + np.exp(-_SMOOTHING_STEEPNESS * z)))))
