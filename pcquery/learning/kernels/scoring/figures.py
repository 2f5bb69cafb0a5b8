"""What the chances say of a rule, which is given as the rows that it selects."""

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags
from pcquery.learning.kernels.ranks import quantiles_among
from pcquery.learning.kernels.scoring.chances import Chances

# The share of the concept's rows, on either side of a held-out example, that are taken as its like.
_RECALL_WINDOW = 0.02
# The examples' own share in an estimate of recall. The other two estimates are a little low, as they come
# from models of fewer examples, and this one is high.
_COVERED_WEIGHT = 0.2


def best_cut(chances: Doubles, shares: Doubles, concept_share: float) -> float:
    """The least chance that a row needs, for the best expected F1. Each row stands for its share."""
    order = np.argsort(-chances, kind="stable")
    expected = (chances * shares)[order].cumsum() / (concept_share + shares[order].cumsum())
    return float(chances[order[expected.argmax()]])


def fidelity(chances: Chances, cut: float, selected: Flags) -> float:
    """F1 against the high-probability region, the rows whose chance reaches the cut."""
    shares, region = chances.rows.space.weights["table"], chances.values >= cut
    both = shares[region].sum() + shares[selected].sum()
    return min(1.0, float(2 * shares[region & selected].sum() / both)) if both else 0.0


def estimated_recalls(chances: Chances, selections: list[Flags]) -> list[float | None]:
    """A mean of three estimates, and never more than the share of the examples that a rule covers.

    One is that share. One is the share of the chances that the rule selects. In the third, a held-out
    example counts as selected as often as are the rows that get the chance that it got. A lone example
    gives no figure.
    """
    rows = chances.rows
    if not len(chances.held_out):
        return [None] * len(selections)
    values = chances.values[rows.table]
    expected, order = values * rows.sample.shares + 1e-300, np.argsort(values, kind="stable")
    places = quantiles_among(chances.held_out, values, expected)
    low, high = np.maximum(places - _RECALL_WINDOW, 0), np.minimum(places + _RECALL_WINDOW, 1)
    below = np.r_[0, expected[order].cumsum()] / expected.sum()

    def recall(selected: Flags) -> float:
        hits = np.r_[0, (expected * selected[rows.table])[order].cumsum()] / expected.sum()
        found = (np.interp(high, below, hits) - np.interp(low, below, hits)) / (high - low)
        held_out, covered = (
            np.average(each, weights=rows.fitted.weights) for each in (found, selected[rows.examples])
        )
        predicted = (min(held_out, covered) + hits[-1]) / 2
        return float(min(covered, _COVERED_WEIGHT * covered + (1 - _COVERED_WEIGHT) * predicted))

    return list(map(recall, selections))
