"""A Gaussian process over the rows' log odds, whose prior mean is what the examples say.

Its kernel has a constant, for the concept's size; a term in the score, for how sharp its edge is; and a
radial term over the columns, for its shape.
"""

from dataclasses import dataclass

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags, Ints, Singles
from pcquery.learning.kernels.ranks import normal_scores
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.scoring.frequencies import bin_middles

# Prior standard deviations of the three terms, in nats.
_SIZE = 0.7
_SHARPNESS = 0.25
_SHAPE = 1.5
_LENGTH_SCALE = 1.3  # where the rows near the concept have a variance of 1, over all columns together
_RELEVANCE_EXPONENT = 0.7  # of a column's correlation with the chances, which gives its scale

_PURITY = 0.8  # the prior chance of the likeliest rows: examples cannot show that all like them belong
_LEAST_CHANCE = 0.004  # of the mean one, so that log odds are finite
_FAR_WEIGHT = (
    0.1  # of a row with no chance, in the columns' scales, where one with the mean chance gets 1 more
)
_RARE_SHARE = 0.002  # of the table, at which a value's mean chance is half believed
_COMMON_SHARE = 0.01  # near the concept; a rarer category gets no dimension
_NEWTON_STEPS = 12
_NEWTON_STEP = 0.7  # of a whole one, which can overshoot where an answer is a surprise


def logistic(log_odds: Doubles) -> Doubles:
    return 1 / (1 + np.exp(-log_odds))


@dataclass(frozen=True)
class Posterior:
    """Laplace's approximation. With k the kernel from some rows to the answered ones:

    their mean moves by ``k @ weights``, and their covariance falls by ``k @ precision @ k.T``.
    """

    weights: Doubles
    precision: Doubles

    @classmethod
    def of(cls, prior: Doubles, kernel: Doubles, belong: Flags) -> "Posterior":
        """From the answered rows' prior log odds, the kernel among them, and the answers."""
        shift = np.zeros(len(prior))
        for _ in range(_NEWTON_STEPS):
            chances = logistic(prior + shift)
            noise = 1 / (chances * (1 - chances) + 1e-4)
            precision = np.linalg.inv(kernel + np.diag(noise)).astype(np.float64)
            weights = precision @ (shift + (belong - chances) * noise)
            shift += _NEWTON_STEP * (kernel @ weights - shift)
        return cls(weights, precision)


@dataclass(frozen=True)
class Process:
    mean_chance: float
    scores: Doubles  # of each row, standardised near the concept
    points: Singles  # [row, dimension]

    @classmethod
    def of(cls, chances: Chances) -> "Process":
        shares = chances.rows.shares
        mean = float((chances.values * shares).sum()) + 1e-300
        near = shares * (_FAR_WEIGHT + chances.values / mean)
        near /= near.sum()
        scores = normal_scores(chances.values, shares)
        scores -= near @ scores
        return cls(mean, scores / np.sqrt(near @ scores**2 + 1e-9), _points(chances, mean, near))

    def prior(self, chances: Doubles) -> Doubles:
        """The log odds of rows with these chances, before any answer."""
        return np.log(_PURITY * (chances + _LEAST_CHANCE * self.mean_chance) / (1 - _PURITY * chances))

    def kernel(self, rows: Ints | slice, others: Ints) -> Doubles:
        own, theirs = self.points[rows], self.points[others]
        squares = (own**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * own @ theirs.T
        linear = _SIZE**2 + _SHARPNESS**2 * np.outer(self.scores[rows], self.scores[others])
        return linear + _SHAPE**2 * np.exp(-squares / (2 * _LENGTH_SCALE**2))


def _points(chances: Chances, mean: float, near: Doubles) -> Singles:
    """A range as its quantile, and a category as indicators, each scaled by how much it tells."""
    rows, dimensions = chances.rows, []
    domains, expected = rows.problem.domains, rows.shares * chances.values
    for codes, size, bins in zip(rows.space.codes, domains.sizes, domains.ordered, strict=True):
        shares, nearby = np.bincount(codes, rows.shares, size) + 1e-9, np.bincount(codes, near, size) + 1e-9
        excess = np.bincount(codes, expected, size) - mean * shares
        scale = ((excess**2 / (shares + _RARE_SHARE)).sum() / mean**2 + 1e-12) ** (_RELEVANCE_EXPONENT / 2)
        if bins > 2:
            by_code = (
                np.r_[bin_middles(nearby[:bins].astype(np.float64)), np.full(size - bins, 0.5)][None]
                * 12**0.5
            )
        else:
            by_code = np.eye(size)[nearby > _COMMON_SHARE] * 2**0.5 if size > 2 else 2 * np.eye(size)[-1:]
        dimensions += [(scale * (each - each @ nearby)).astype(np.float32)[codes] for each in by_code]
    points = np.array(dimensions or [np.zeros(len(near))], np.float32).T
    return points / np.float32(np.sqrt((near @ points**2).sum()) + 1e-9)
