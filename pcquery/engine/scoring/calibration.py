"""From a score to each row's chance of belonging, judged by where the held-out examples rank.

Were the concept's rows known, the chance of belonging would be an S-shaped curve of the score's
rank. Each such curve also says how examples drawn from the concept would rank, so the held-out
examples tell likely curves from unlikely ones. No share of positives has to be given.
"""

from statistics import NormalDist

import numpy as np

from pcquery.engine.putput.threshold import Scores

_GRID = np.linspace(-5.5, 5.5, 221)  # normal scores
_BELOW = np.array([NormalDist().cdf(place) for place in _GRID])
_TABLE = np.gradient(_BELOW) / np.gradient(_BELOW).sum()
_SLOPES, _MIDDLES = (axis.ravel() for axis in np.meshgrid(np.geomspace(1, 25, 14), np.linspace(-0.6, 5, 76)))
# Tails heavier than a logistic's, so that one odd example does not widen the concept.
_CURVES = 1 / (1 + np.exp(-2 * np.arcsinh(_SLOPES[:, None] * (_GRID - _MIDDLES[:, None]) / 2)))
_SHARES = (_CURVES * _TABLE).sum(axis=1)
_RATIOS = 0.98 * _CURVES / _SHARES[:, None] + 0.02  # one example in fifty may be any row at all
_LOG_RATIOS = np.log(_RATIOS)
_LOG_PRIOR = -0.5 * (np.log(_SLOPES / 2.5) / 0.6) ** 2 - 0.3 * np.log(_SHARES)


def normal_scores(quantiles: Scores) -> Scores:
    return np.interp(quantiles, _BELOW, _GRID)


def share_above(normal: Scores) -> Scores:
    return 1 - np.interp(normal, _GRID, _BELOW)


def quantiles(scores: Scores, shares: Scores) -> Scores:
    """The share of the table that each score beats, with ties counted half. Never 0 or 1.

    Each row stands for its share of the table, which may be none.
    """
    order = np.argsort(scores)
    ordered, margin = scores[order], shares[shares > 0].min() / 2
    levels = np.empty(len(scores), np.int64)
    levels[order] = np.r_[0, (ordered[1:] != ordered[:-1]).cumsum()]
    tied = np.bincount(levels, shares)
    return ((tied.cumsum() - tied / 2 + margin) / (tied.sum() + 2 * margin))[levels]


def quantiles_among(new: Scores, scores: Scores, shares: Scores) -> Scores:
    return quantiles(np.r_[new, scores], np.r_[np.zeros(len(new)), shares])[: len(new)]


def membership(
    rows: Scores, held_out: Scores, negatives: Scores, least_share: float
) -> tuple[Scores, Scores]:
    """Each row's chance of belonging, and how much likelier that makes each held-out example.

    All three come as normal scores. The concept is taken to hold at least `least_share` of the table.
    """
    places, refused = (
        np.rint(np.interp(z, _GRID, np.arange(len(_GRID)))).astype(int) for z in (held_out, negatives)
    )
    evidence = (_LOG_RATIOS * np.bincount(places, minlength=len(_GRID))).sum(axis=1) + _LOG_PRIOR
    evidence += np.log1p(-0.8 * _CURVES[:, refused[:200]]).sum(axis=1)
    evidence -= 30 * np.maximum(np.log(least_share / _SHARES), 0) ** 2
    belief = np.exp(evidence - evidence.max())[:, None]
    curve, ratios = ((belief * each).sum(axis=0) / belief.sum() for each in (_CURVES, _RATIOS))
    return np.interp(rows, _GRID, curve), np.interp(held_out, _GRID, ratios)


def best_cut(chances: Scores, shares: Scores, prior: float) -> float:
    """The least chance that a row needs, for the best expected F1 with a concept of share `prior`."""
    order = np.argsort(-chances, kind="stable")
    expected = (chances * shares)[order].cumsum() / (prior + shares[order].cumsum())
    return float(chances[order[expected.argmax()]])
