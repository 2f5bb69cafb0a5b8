"""The chances, corrected by the answers."""

from dataclasses import replace

import numpy as np

from pcquery.learning.kernels.answers.process import Posterior, Process, logistic
from pcquery.learning.kernels.codes import Doubles
from pcquery.learning.kernels.ranks import normal_scores
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.scoring.forest import forest_scores
from pcquery.learning.kernels.scoring.rows import ScoredRows

_FORESTS = 8  # of 32 trees
_FOREST_WEIGHT = 0.5


def corrected(chances: Chances) -> Chances:
    """The process decides how many rows belong. On which ones, a forest that knows the answers has a say."""
    rows = chances.rows
    if not len(answered := rows.answered):
        return chances
    process = Process.of(chances)
    prior, kernel = process.prior(chances.values), process.kernel(slice(None), answered)
    shift = kernel @ Posterior.of(prior[answered], kernel[answered], rows.problem.answers.belong).weights
    values, forest = logistic(prior + shift), normal_scores(_forest(rows), rows.shares)
    order = np.argsort(values, kind="stable")
    by_forest = np.interp(forest, normal_scores(values, rows.shares)[order], values[order])
    return replace(
        chances,
        values=(1 - _FOREST_WEIGHT) * values + _FOREST_WEIGHT * by_forest,
        held_out=logistic(process.prior(chances.held_out) + shift[: len(chances.held_out)]),
        forest=forest,
    )


def _forest(rows: ScoredRows) -> Doubles:
    problem = rows.problem
    liked = rows.fitted.joined_by(problem.answers.yes)
    refused = np.concatenate([problem.negatives, problem.answers.no], axis=1)
    votes = forest_scores(
        problem.rows, [liked] * _FORESTS, refused, rows.space.codes, problem.domains, rows.seed
    )
    return votes.mean(axis=0)
