"""What the chances say of a rule, which is given as the rows that it selects."""

import numpy as np

from pcquery.engine.arrays import Doubles, Flags
from pcquery.engine.ranks import quantiles_among
from pcquery.engine.scoring.chances import Chances

_RECALL_WINDOW = (
    0.02  # of the concept's rows, on either side of a held-out example, that are taken as its like
)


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


def held_out_recalls(chances: Chances, selections: list[Flags]) -> list[float | None]:
    """A held-out example counts as selected as often as are the rows that get the chance that it got.

    No rule is credited with more than it covers. A lone example gives no figure.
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
        return float(np.clip(found.mean(), 0, selected[rows.examples].mean()))

    return list(map(recall, selections))
