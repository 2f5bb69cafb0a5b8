"""A quick choice among very many summaries: a few that set the examples apart, and not all in one way.

Hundreds of summaries may all say "played long". So each round takes the best ones, and the next looks only
at the rows that the very best lets through, as a further condition of a rule would.
"""

from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from pcquery.learning.features.linked.owners import Owners, divergence
from pcquery.rules.features import Feature

_RANKS = np.array([0, 0.04, 0.07, 0.1, 0.2, 0.33, 0.5, 0.67, 0.8, 0.9, 0.93, 0.96, 1])  # among the examples
_MISSING = 2 * len(_RANKS) + 1  # the code after the bins, which end on either side of each of those examples
_BOUND_COST = 2.5  # nats; a bound was placed by the very examples that it is judged on
_MIN_EVIDENCE = 1.0
_TAKEN_A_ROUND = 2
# The runs of bins that start at an example or are open below, and end at one or are open above.
_FIRST, _LAST = np.array(
    [
        (first, last)
        for first in (0, *range(1, _MISSING, 2))
        for last in (*range(1, _MISSING, 2), _MISSING - 1)
        if first <= last
    ]
).T


@dataclass
class Standings:
    weights: np.ndarray  # how many examples each counts as
    features: list[Feature] = field(default_factory=list)
    _costs: list[float] = field(default_factory=list)
    _rows: list[np.ndarray] = field(default_factory=list)  # each feature's codes
    _examples: list[np.ndarray] = field(default_factory=list)
    _counts: list[np.ndarray] = field(default_factory=list)  # of the sampled rows, by code

    def add(self, feature: Feature, points: np.ndarray, owners: Owners, cost: float) -> None:
        """With a number or NaN for each owner. It is kept if its evidence by itself is worth its cost."""
        is_valid = ~np.isnan(points)
        liked = np.sort(points[owners.of_examples][is_valid[owners.of_examples]])
        if not len(liked):
            return
        marks = np.unique(liked[(_RANKS * (len(liked) - 1)).round().astype(int)])
        edges = np.sort(np.r_[marks, np.nextafter(marks, np.inf)])
        codes = np.where(is_valid, np.searchsorted(edges, points, "right"), _MISSING).astype(np.uint8)
        rows, examples = codes[owners.of_rows], codes[owners.of_examples]
        counts = _histogram(rows)
        [evidence], _ = _best_runs(_histogram(examples, self.weights)[None], counts[None])
        if evidence - cost >= _MIN_EVIDENCE:
            self._costs.append(cost)
            self.features.append(feature)
            self._rows.append(rows)
            self._examples.append(examples)
            self._counts.append(counts)

    def leaders(self, most: int) -> list[Feature]:
        if len(self.features) <= most:
            return self.features
        rows, examples = np.array(self._rows), np.array(self._examples)
        costs = np.array(self._costs)
        taken: dict[int, None] = {}
        while len(taken) < most:
            self._chain(rows, examples, costs, taken)
        return [self.features[place] for place in islice(taken, most)]

    def _chain(
        self, rows: np.ndarray, examples: np.ndarray, costs: np.ndarray, taken: dict[int, None]
    ) -> None:
        """Take features round by round, until none adds to those before it."""
        weights, counts, first = self.weights, np.array(self._counts), True
        while True:
            evidence, accepted = _best_runs(
                np.array([_histogram(each, weights) for each in examples]), counts
            )
            evidence -= costs
            evidence[list(taken)] = -np.inf
            best = [
                each
                for each in np.argsort(-evidence, kind="stable")[:_TAKEN_A_ROUND].tolist()
                if evidence[each] >= _MIN_EVIDENCE - first * 1e-6
            ]
            if not best:
                return
            taken.update(dict.fromkeys(best))
            inside, first = accepted[best[0]], False
            weights, rows = weights * inside[examples[best[0]]], rows.compress(inside[rows[best[0]]], axis=1)
            counts = np.array([_histogram(each) for each in rows])


def _histogram(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(codes, weights, _MISSING + 1).astype(float)


def _best_runs(liked: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From histograms as [feature, code]: the evidence of each feature's best run of bins, and its codes."""

    def in_runs(histograms: np.ndarray) -> np.ndarray:
        """Each run without the missing values, and then each with them."""
        below = histograms.cumsum(axis=1)
        inside = below[:, _LAST] - (below - histograms)[:, _FIRST]
        return np.hstack([inside, inside + histograms[:, _MISSING:]]) if has_missing else inside

    has_missing = bool(liked[:, _MISSING].any())
    below = counts[:, :_MISSING].cumsum(axis=1)
    bounds = (below > counts[:, :_MISSING])[:, _FIRST] * 1.0 + (below < below[:, -1:])[:, _LAST]
    shares = (in_runs(counts) + 0.5) / (counts[0].sum() + 1)
    evidence = divergence(in_runs(liked), shares, max(liked[0].sum(), 1e-9))
    evidence -= _BOUND_COST * (np.hstack([bounds, bounds + 0.5]) if has_missing else bounds)
    with_missing, run = np.divmod(evidence.argmax(axis=1), len(_FIRST))
    bins = np.arange(_MISSING)
    accepted = (_FIRST[run, None] <= bins) & (bins <= _LAST[run, None])
    return evidence.max(axis=1), np.column_stack([accepted, with_missing > 0])
