"""From a score to each row's chance of belonging, judged by where the held-out examples rank.

Were the concept's rows known, the chance of belonging would be an S-shaped curve of the score's
rank. Each such curve also says how examples drawn from the concept would rank, so the held-out
examples tell likely curves from unlikely ones. No share of positives has to be given.
"""

from dataclasses import dataclass

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Ints
from pcquery.learning.kernels.ranks import NORMAL_GRID, SHARE_BELOW

# The curves that are tried, over normal scores: from gentle to a step, and from nearly all of the table to a
# few rows in ten million.
_SLOPES = np.geomspace(1, 25, 14)
_MIDPOINTS = np.r_[np.linspace(-2.1, -0.85, 6), np.linspace(-0.6, 5, 76)]

# The prior over them. Slopes are log-normal, and a smaller concept is a little likelier than a larger one.
_TYPICAL_SLOPE = 2.5
_LOG_SLOPE_SPREAD = 0.6
_SMALLNESS_EXPONENT = 0.3
_TOO_SMALL_PENALTY = 30  # nats, times the squared log of how far a concept is below its least possible size

_NOISE_SHARE = 0.02  # of the examples, which may be any row at all
_NEGATIVE_RELIABILITY = 0.8  # a known negative may well have been picked for looking like a member
_MAX_NEGATIVES = 200  # more are no independent evidence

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
class Calibration:
    """The posterior mean of the curves, at each point of `NORMAL_GRID`."""

    curve: Doubles
    ratios: Doubles

    @classmethod
    def of(cls, held_out: Doubles, weights: Doubles, negatives: Doubles, least_share: float) -> "Calibration":
        """From the examples' and negatives' normal scores, and the concept's least share of the table."""
        counts = np.bincount(_grid_points(held_out), weights, len(NORMAL_GRID))
        evidence = (_LOG_RATIOS * counts).sum(axis=1) + _LOG_PRIOR
        refused = _CURVES[:, _grid_points(negatives[:_MAX_NEGATIVES])]
        evidence += np.log1p(-_NEGATIVE_RELIABILITY * refused).sum(axis=1)
        evidence -= _TOO_SMALL_PENALTY * np.maximum(np.log(least_share / _CONCEPT_SHARES), 0) ** 2
        posterior = np.exp(evidence - evidence.max())[:, None]
        return cls(*((posterior * each).sum(axis=0) / posterior.sum() for each in (_CURVES, _RATIOS)))

    def chances(self, normal: Doubles) -> Doubles:
        """That rows with these normal scores belong."""
        return np.interp(normal, NORMAL_GRID, self.curve)

    def density_ratios(self, normal: Doubles) -> Doubles:
        """How much likelier such rows are to be drawn as examples than the average row."""
        return np.interp(normal, NORMAL_GRID, self.ratios)


def _grid_points(normal: Doubles) -> Ints:
    return np.rint(np.interp(normal, NORMAL_GRID, np.arange(len(NORMAL_GRID)))).astype(np.int64)
