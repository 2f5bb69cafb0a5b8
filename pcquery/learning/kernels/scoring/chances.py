"""Each row's chance of belonging to the concept, and the region of the rows that are likely to.

A crisp concept is a few boxes, and a vague one is a score. Both models are fitted, and are mixed by their
likelihood on held-out examples.

A score becomes a chance by an S-shaped curve of the row's rank. Each such curve implies how examples would
rank, so the curves are averaged by how well they predict the ranks of examples that the models never saw. The
threshold is the chance that gives the best expected F1, and the rows above it are the region.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags, Ints, Problem
from pcquery.learning.kernels.ranks import NORMAL_GRID, SHARE_BELOW, share_above
from pcquery.learning.kernels.runtime import run_side_by_side
from pcquery.learning.kernels.scoring.boxes import run_chains
from pcquery.learning.kernels.scoring.folds import CrossValidated
from pcquery.learning.kernels.scoring.rows import ScoredRows, choose_rows
from pcquery.learning.kernels.scoring.scorers import (
    FOREST,
    REGRESSION,
    SCORERS,
    Scorer,
    blend,
    normalised,
    smooth,
)
from pcquery.learning.kernels.scoring.warmup import warming_up
from pcquery.learning.kernels.search.distil import Target
from pcquery.learning.kernels.search.space import Terms
from pcquery.notices import progress

# The concept is taken to hold at least twice as many rows as there are examples, up to half the table.
_MIN_ROWS_PER_EXAMPLE = 2
_MAX_LEAST_SHARE = 0.5

_MIXING_WEIGHTS = np.linspace(0.025, 0.975, 20)  # of the box model, each as likely beforehand
_SHARPENING = 2  # a mixture predicts best by hedging, but a rule is better off with the likelier model

# The calibration curves that are tried, over normal scores: from gentle to a step, and from nearly all of
# the table to a few rows in ten million.
_SLOPES = np.geomspace(1, 25, 14)
_MIDPOINTS = np.r_[np.linspace(-2.1, -0.85, 6), np.linspace(-0.6, 5, 76)]

# The prior over them. Slopes are log-normal, and a smaller concept is a little likelier than a larger one.
_TYPICAL_SLOPE = 2.5
_LOG_SLOPE_SPREAD = 0.6
_SMALLNESS_EXPONENT = 0.3
_TOO_SMALL_PENALTY = 30  # nats, times the squared log of how far a concept is below its least possible size

_NOISE_SHARE = 0.02  # of the examples, which may be any row at all

_slopes, _midpoints = (axis.ravel() for axis in np.meshgrid(_SLOPES, _MIDPOINTS))
_table = np.gradient(SHARE_BELOW) / np.gradient(SHARE_BELOW).sum()
# Each is [curve, point of the grid]. The tails are heavier than a logistic's, so that one odd example
# does not widen the concept.
_CURVES = 1 / (1 + np.exp(-2 * np.arcsinh(_slopes[:, None] * (NORMAL_GRID - _midpoints[:, None]) / 2)))
_CONCEPT_SHARES = (_CURVES * _table).sum(axis=1)
_RATIOS = (1 - _NOISE_SHARE) * _CURVES / _CONCEPT_SHARES[:, None] + _NOISE_SHARE
_LOG_RATIOS = np.log(_RATIOS)
_LOG_PRIOR = -0.5 * (np.log(_slopes / _TYPICAL_SLOPE) / _LOG_SLOPE_SPREAD) ** 2
_LOG_PRIOR -= _SMALLNESS_EXPONENT * np.log(_CONCEPT_SHARES)


@dataclass(frozen=True)
class ModelFit:
    """What one of the two models says."""

    chances: Doubles  # of each row
    held_out: Doubles  # each example's chance, had it not been one
    held_out_ratios: Doubles  # how much likelier it found each held-out example than the average row


class ScoreFit(NamedTuple):
    model: ModelFit
    held_out_ranks: Doubles  # taken before smoothing, which is itself chosen for raising them
    forest: Doubles  # its normal score for each row, or the regression's if there is one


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
            space=rows.space,
            chances=self.values,
            examples=rows.fitted.weights,
            boxes=self.boxes,
            box_weight=self.box_weight,
            relevance=rows.relevance,
            known_share=rows.problem.known_share,
        )

    @property
    def group_ranks(self) -> Doubles:
        """Return the geometric mean of `held_out_ranks` within each group."""
        ranks = self.held_out_ranks
        return np.exp(self.rows.fitted.group_means(np.log(ranks))) if len(ranks) else ranks


@dataclass(frozen=True)
class Calibration:
    """Turns a score into a chance of belonging, judged by where the held-out examples rank.

    Were the concept's rows known, the chance would be an S-shaped curve of the score's rank. Each such
    curve also says how examples drawn from the concept would rank, so the held-out examples tell likely
    curves from unlikely ones. No share of positives has to be given. The fields hold the posterior mean of
    the curves, at each point of `NORMAL_GRID`.
    """

    curve: Doubles
    ratios: Doubles

    @classmethod
    def of(cls, held_out: Doubles, weights: Doubles, least_share: float) -> "Calibration":
        """Fit to the examples' normal scores, given the concept's least share of the table."""
        counts = np.bincount(_grid_points(held_out), weights, len(NORMAL_GRID))
        evidence = (_LOG_RATIOS * counts).sum(axis=1) + _LOG_PRIOR
        evidence -= _TOO_SMALL_PENALTY * np.maximum(np.log(least_share / _CONCEPT_SHARES), 0) ** 2
        posterior = np.exp(evidence - evidence.max())[:, None]
        posterior /= posterior.sum()
        return cls(curve=(posterior * _CURVES).sum(axis=0), ratios=(posterior * _RATIOS).sum(axis=0))

    def chances(self, normal: Doubles) -> Doubles:
        """Return the chances that rows with these normal scores belong."""
        return np.interp(normal, NORMAL_GRID, self.curve)

    def density_ratios(self, normal: Doubles) -> Doubles:
        """Return how much likelier such rows are to be drawn as examples than the average row."""
        return np.interp(normal, NORMAL_GRID, self.ratios)


def estimate_chances(problem: Problem, seed: int) -> Chances:
    progress("Fitting the models")
    with warming_up() as wait_until_compiled:
        rows = choose_rows(problem, seed)

        def fit_when_compiled() -> ScoreFit:
            wait_until_compiled()
            return fit_score_model(rows)

        box_model, by_score = run_side_by_side(lambda: fit_box_model(rows), fit_when_compiled)
    return mix_models(rows, *box_model, by_score)


def fit_box_model(rows: ScoredRows) -> tuple[ModelFit, Terms]:
    """Fit the box model with and without each fold. Also return its best rule."""
    fitter, folds = rows.box_fitter, rows.folds
    full = fitter.fit(np.ones(rows.examples.stop, bool))
    chances, ratios = run_chains([full, *(fitter.refit(used, full) for used in folds.box_training_sets())])
    fits = [0, *(1 + fold % folds.box_refits for fold in range(folds.count))]
    held_out, held_out_ratios = (
        folds.held_out(CrossValidated.of(values[fits])) for values in (chances, ratios)
    )
    return ModelFit(chances[0], held_out, held_out_ratios), full.boxes


def fit_score_model(rows: ScoredRows, scorers: Sequence[Scorer] = SCORERS) -> ScoreFit:
    scorers = (*scorers, REGRESSION) if rows.problem.domains.closeness else scorers
    by_scorer = {scorer: normalised(rows, scorer.score(rows)) for scorer in scorers}
    problem, blended = rows.problem, blend(rows, by_scorer)
    plain = normalised(rows, blended)
    scores = smooth(rows, blended, plain)
    held_out = rows.folds.held_out(scores)
    least_share = min(
        _MIN_ROWS_PER_EXAMPLE * problem.examples.shape[1] / problem.table_rows, _MAX_LEAST_SHARE
    )
    curve = Calibration.of(held_out, rows.held_out_weights, least_share)
    model = ModelFit(curve.chances(scores.full), curve.chances(held_out), curve.density_ratios(held_out))
    return ScoreFit(
        model, share_above(rows.folds.held_out(plain)), by_scorer.get(REGRESSION, by_scorer[FOREST]).full
    )


def mix_models(rows: ScoredRows, by_boxes: ModelFit, boxes: Terms, by_score: ScoreFit) -> Chances:
    weight = box_weight(by_boxes, by_score.model, rows.held_out_weights)
    return Chances(
        rows=rows,
        values=(1 - weight) * by_score.model.chances + weight * by_boxes.chances,
        held_out=(1 - weight) * by_score.model.held_out + weight * by_boxes.held_out,
        held_out_ranks=by_score.held_out_ranks,
        boxes=boxes,
        box_weight=weight,
        forest=by_score.forest,
    )


def box_weight(by_boxes: ModelFit, by_score: ModelFit, counts: Doubles) -> float:
    """Weigh the box model by its posterior mean in the mixture of the two, given the held-out examples."""
    weights = _MIXING_WEIGHTS[:, None]
    ratios = weights * by_boxes.held_out_ratios + (1 - weights) * by_score.held_out_ratios
    evidence = (counts * np.log(ratios)).sum(axis=1)
    mean = np.average(_MIXING_WEIGHTS, weights=np.exp(evidence - evidence.max()))
    return float(mean**_SHARPENING / (mean**_SHARPENING + (1 - mean) ** _SHARPENING))


def _grid_points(normal: Doubles) -> Ints:
    return np.rint(np.interp(normal, NORMAL_GRID, np.arange(len(NORMAL_GRID)))).astype(np.int64)


def best_cut(chances: Doubles, shares: Doubles, concept_share: float) -> float:
    """Return the least chance that a row needs, for the best expected F1. Each row stands for its share."""
    order = np.argsort(-chances, kind="stable")
    expected = (chances * shares)[order].cumsum() / (concept_share + shares[order].cumsum())
    return float(chances[order[expected.argmax()]])


def fidelity(chances: Chances, cut: float, selected: Flags) -> float:
    """Return the F1 of the selected rows against the high-probability region, which is above the cut."""
    shares, region = chances.rows.space.weights["table"], chances.values >= cut
    both = shares[region].sum() + shares[selected].sum()
    return min(1.0, float(2 * shares[region & selected].sum() / both)) if both else 0.0
