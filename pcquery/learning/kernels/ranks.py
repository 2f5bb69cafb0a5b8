"""Ranks and normal scores among weighted rows, which put the scores of different models on one scale."""

from statistics import NormalDist

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Ints

NORMAL_GRID = np.linspace(-5.5, 5.5, 221)  # normal scores, out to one row in 50 million
SHARE_BELOW = np.array([NormalDist().cdf(place) for place in NORMAL_GRID])


def quantiles(scores: Doubles, shares: Doubles) -> Doubles:
    """Return the share of the table that each score beats, with ties counted half. It is never 0 or 1.

    Each row stands for its share of the table, which may be none.
    """
    levels, by_level = _levels(scores, shares)
    return by_level[levels]


def normal_scores(scores: Doubles, shares: Doubles) -> Doubles:
    """Transform the scores, keeping their order, so that the table's follow a standard normal."""
    levels, by_level = _levels(scores, shares)
    return probit(by_level)[levels]


def quantiles_among(new: Doubles, scores: Doubles, shares: Doubles) -> Doubles:
    """Return the quantile of each new score among `scores`. The new ones stand for no rows."""
    return quantiles(np.r_[new, scores], np.r_[np.zeros(len(new)), shares])[: len(new)]


def ranks_among(new: Doubles, scores: Doubles) -> Doubles:
    """Return the share of the rows that beat each new score, with ties counted half."""
    return 1 - quantiles_among(new, scores, np.ones(len(scores)))


def probit(shares: Doubles) -> Doubles:
    return np.interp(shares, SHARE_BELOW, NORMAL_GRID)


def share_above(normal: Doubles) -> Doubles:
    return 1 - np.interp(normal, NORMAL_GRID, SHARE_BELOW)


def _levels(scores: Doubles, shares: Doubles) -> tuple[Ints, Doubles]:
    """Return each score's index among the distinct scores, and the quantile of each distinct score."""
    order = np.argsort(scores)
    ordered, margin = scores[order], shares.min(where=shares > 0, initial=1) / 2
    levels = np.empty(len(scores), np.int64)
    levels[order[0]], levels[order[1:]] = 0, (ordered[1:] != ordered[:-1]).cumsum()
    tied = np.bincount(levels, shares)
    return levels, (tied.cumsum() - tied / 2 + margin) / (tied.sum() + 2 * margin)
