"""Where scores rank among a table's rows."""

from statistics import NormalDist

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Ints

NORMAL_GRID = np.linspace(-5.5, 5.5, 221)  # normal scores, out to one row in 50 million
SHARE_BELOW = np.array([NormalDist().cdf(place) for place in NORMAL_GRID])


def quantiles(scores: Doubles, shares: Doubles) -> Doubles:
    """The share of the table that each score beats, with ties counted half. Never 0 or 1.

    Each row stands for its share of the table, which may be none.
    """
    levels, by_level = _levels(scores, shares)
    return by_level[levels]


def normal_scores(scores: Doubles, shares: Doubles) -> Doubles:
    """The scores, spaced so that the table's are a standard normal."""
    levels, by_level = _levels(scores, shares)
    return probit(by_level)[levels]


def quantiles_among(new: Doubles, scores: Doubles, shares: Doubles) -> Doubles:
    """The `quantiles` of further scores, which stand for no rows."""
    return quantiles(np.r_[new, scores], np.r_[np.zeros(len(new)), shares])[: len(new)]


def ranks_among(new: Doubles, scores: Doubles) -> Doubles:
    """For each new score, the share of the rows that beat it, with ties counted half."""
    return 1 - quantiles_among(new, scores, np.ones(len(scores)))


def probit(shares: Doubles) -> Doubles:
    return np.interp(shares, SHARE_BELOW, NORMAL_GRID)


def share_above(normal: Doubles) -> Doubles:
    return 1 - np.interp(normal, NORMAL_GRID, SHARE_BELOW)


def _levels(scores: Doubles, shares: Doubles) -> tuple[Ints, Doubles]:
    """The place of each score among the different ones, and the quantile of each of those."""
    order = np.argsort(scores)
    ordered, margin = scores[order], shares.min(where=shares > 0, initial=1) / 2
    levels = np.empty(len(scores), np.int64)
    levels[order[0]], levels[order[1:]] = 0, (ordered[1:] != ordered[:-1]).cumsum()
    tied = np.bincount(levels, shares)
    return levels, (tied.cumsum() - tied / 2 + margin) / (tied.sum() + 2 * margin)
