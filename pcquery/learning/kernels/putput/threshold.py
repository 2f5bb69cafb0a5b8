"""Where to cut a score, so that the rows above it are the high-probability region."""

import numpy as np

from pcquery.learning.kernels.codes import Doubles

_SHARES_TRIED = 200
_SMOOTHING = 0.15  # of held-out recall, in units of the log of the share


def held_out_share(ranks: Doubles, beta: float = 1.0) -> float:
    """The share of the rows to keep, from the ranks of examples under models fitted without them.

    With r the share of the examples within the best share q of the rows, precision is proportional
    to r/q, so r²/q stands in for F1 with no class prior (Lee and Liu). Recall counts `beta` times.
    """
    shares = np.geomspace(ranks.min(), 1, _SHARES_TRIED)
    gaps = np.log(ranks) - np.log(shares)[:, None]
    recalls = (1 / (1 + np.exp(gaps / _SMOOTHING))).mean(axis=1)
    # One example's worth comes off, or a single lucky rank would win at a tiny share.
    return float(shares[np.argmax(recalls * np.maximum(recalls - 1 / len(ranks), 0) ** beta / shares)])


def cut_at_share(scores: Doubles, share: float) -> float:
    """The score that about this share of the rows reach, and at least one."""
    return float(np.sort(scores)[-np.clip(round(share * len(scores)), 1, len(scores))])


def cut_at_elbow(log_likelihoods: Doubles, ratio: float) -> float:
    """Equation 8: the first row after which probability drops by at least `ratio` times the drop before.

    Rows of equal probability count as one, as the equation would divide by zero. With no such row,
    the best alone is kept.
    """
    levels = np.unique(log_likelihoods[np.isfinite(log_likelihoods)])[::-1]
    log_drops = levels[:-1] + np.log(-np.expm1(np.diff(levels)))
    elbows = np.flatnonzero(np.diff(log_drops) >= np.log(ratio))
    return float(levels[elbows[0] + 1 if len(elbows) else 0])
