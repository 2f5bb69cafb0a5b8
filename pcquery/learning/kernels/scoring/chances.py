"""Each row's chance of belonging to the concept, in stages. docs/method.md explains them.

A crisp concept is a few boxes, and a vague one is a score. Both models are fitted, and are mixed
by their likelihood on held-out examples.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Problem
from pcquery.learning.kernels.ranks import share_above
from pcquery.learning.kernels.runtime import side_by_side
from pcquery.learning.kernels.scoring.calibration import Calibration
from pcquery.learning.kernels.scoring.folds import CrossValidated
from pcquery.learning.kernels.scoring.rows import ScoredRows, choose_rows
from pcquery.learning.kernels.scoring.scorers import FOREST, SCORERS, Scorer, blend, normalised, smooth
from pcquery.learning.kernels.scoring.warmup import warming_up
from pcquery.learning.kernels.search.climbing import Terms
from pcquery.learning.kernels.search.distil import Target
from pcquery.notices import progress

# The concept is taken to hold at least twice as many rows as there are examples, up to half the table.
_MIN_ROWS_PER_EXAMPLE = 2
_MAX_LEAST_SHARE = 0.5

_MIXING_WEIGHTS = np.linspace(0.025, 0.975, 20)  # of the box model, each as likely beforehand
_SHARPENING = 2  # a mixture predicts best by hedging, but a rule is better off with the likelier model


@dataclass(frozen=True)
class ModelFit:
    """What one of the two models says."""

    chances: CrossValidated
    held_out_ratios: Doubles  # how much likelier it found each held-out example than the average row


class ScoreFit(NamedTuple):
    model: ModelFit
    held_out_ranks: Doubles  # taken before smoothing, which is itself chosen for raising them
    by_scorer: dict[Scorer, CrossValidated]  # normal scores


@dataclass(frozen=True)
class Chances:
    rows: ScoredRows
    values: Doubles  # of each of the rows
    held_out: Doubles  # each example's chance, had it not been one
    held_out_ranks: Doubles  # the share of the table that the score model puts above each
    boxes: Terms  # the box model's best rule
    box_weight: float
    forest: Doubles  # its normal score for each of the rows

    @property
    def target(self) -> Target:
        rows = self.rows
        return Target(
            rows.space, self.values, rows.fitted.weights, rows.negatives, self.boxes, self.box_weight
        )

    @property
    def group_ranks(self) -> Doubles:
        """One of `held_out_ranks` for each group: their geometric mean."""
        ranks = self.held_out_ranks
        return np.exp(self.rows.fitted.group_means(np.log(ranks))) if len(ranks) else ranks


def estimate_chances(problem: Problem, seed: int) -> Chances:
    progress("Fitting the models")
    with warming_up() as compiled:
        rows = choose_rows(problem, seed)

        def score_model() -> ScoreFit:
            compiled()
            return fit_score_model(rows)

        (by_boxes, boxes), (by_score, ranks, by_scorer) = side_by_side(
            lambda: fit_box_model(rows), score_model
        )
    weight = box_weight(by_boxes, by_score, rows.held_out_weights)
    chances = by_score.chances.mixed(by_boxes.chances, weight)
    return Chances(
        rows, chances.full, rows.folds.held_out(chances), ranks, boxes, weight, by_scorer[FOREST].full
    )


def fit_box_model(rows: ScoredRows) -> tuple[ModelFit, Terms]:
    """The model, and its best rule."""
    fitter, folds = rows.box_fitter, rows.folds
    full = fitter.fit(np.ones(rows.examples.stop, bool))
    refits = [fitter.refit(used, full) for used in folds.box_training_sets()]
    fits = [full, *(refits[fold % len(refits)] for fold in range(folds.count))]
    ratios = folds.held_out(CrossValidated.of(fit.density_ratios for fit in fits))
    return ModelFit(CrossValidated.of(fit.chances for fit in fits), ratios), full.boxes


def fit_score_model(rows: ScoredRows, scorers: Sequence[Scorer] = SCORERS) -> ScoreFit:
    by_scorer = {scorer: normalised(rows, scorer.score(rows)) for scorer in scorers}
    problem, blended = rows.problem, blend(rows, by_scorer)
    plain = normalised(rows, blended)
    scores = smooth(rows, blended, plain)
    held_out = rows.folds.held_out(scores)
    least_share = min(
        _MIN_ROWS_PER_EXAMPLE * problem.examples.shape[1] / problem.table_rows, _MAX_LEAST_SHARE
    )
    calibration = Calibration.of(held_out, rows.held_out_weights, scores.full[rows.negatives], least_share)
    model = ModelFit(scores.map(calibration.chances), calibration.density_ratios(held_out))
    return ScoreFit(model, share_above(rows.folds.held_out(plain)), by_scorer)


def box_weight(by_boxes: ModelFit, by_score: ModelFit, counts: Doubles) -> float:
    """The box model's weight: its posterior mean in the mixture of the two, given the held-out examples."""
    weights = _MIXING_WEIGHTS[:, None]
    ratios = weights * by_boxes.held_out_ratios + (1 - weights) * by_score.held_out_ratios
    evidence = (counts * np.log(ratios)).sum(axis=1)
    mean = np.average(_MIXING_WEIGHTS, weights=np.exp(evidence - evidence.max()))
    return float(mean**_SHARPENING / (mean**_SHARPENING + (1 - mean) ** _SHARPENING))
