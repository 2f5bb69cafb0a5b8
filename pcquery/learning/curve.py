"""A model's scores, thinned to the curve that a report draws."""

import numpy as np

from pcquery.concept.records import ScoreCurve
from pcquery.learning.kernels.arrays import Doubles

_POINTS = 40


def score_curve(scores: Doubles, ranks: Doubles, threshold: float) -> ScoreCurve:
    """From the rows' scores, and the ranks among them of the held-out examples."""
    counts = np.unique(np.geomspace(1, len(scores), _POINTS).round().astype(int))
    shares = counts / len(scores)
    recalls = np.searchsorted(np.sort(ranks), shares, "right") / max(len(ranks), 1)
    descending = np.sort(scores)[::-1]
    return ScoreCurve(
        tuple(shares.tolist()),
        tuple(descending[counts - 1].round(3).tolist()),
        tuple(recalls.round(3).tolist()),
        round(threshold, 3),
    )
