"""A quick choice among very many summaries: a few that set the examples apart, and not all in the same way.

Hundreds of summaries may all say "played long". So each round takes the best ones, and the next looks only
at the rows that the very best lets through, as a further condition of a rule would.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from pcquery.learning.features.linked.coding import Owners
from pcquery.learning.kernels.screening import divergence
from pcquery.rules.rule import Feature

# The examples' values at these quantiles each get a bin, as do the gaps around them. Missing comes last.
_RANKS = np.array([0, 0.04, 0.07, 0.1, 0.2, 0.33, 0.5, 0.67, 0.8, 0.9, 0.93, 0.96, 1])
_MISSING = 2 * len(_RANKS) + 1

# These are the runs of bins that start at an example or are open below, and end at one or are open above.
_STARTS, _ENDS = (0, *range(1, _MISSING, 2)), (*range(1, _MISSING, 2), _MISSING - 1)
_FIRST, _LAST = np.array([(first, last) for first in _STARTS for last in _ENDS if first <= last]).T

_BOUND_COST = 2.5  # nats, since a bound was placed by the very examples that it is judged on
_MIN_EVIDENCE = 1.0
_TAKEN_PER_ROUND = 2


class _Entry(NamedTuple):
    feature: Feature
    cost: float
    rows: np.ndarray  # the bin of each sampled row
    examples: np.ndarray  # the bin of each example


@dataclass
class Shortlist:
    """The summaries that have some evidence by themselves."""

    weights: np.ndarray  # how many examples each example counts as
    _entries: list[_Entry] = field(default_factory=list)

    def add(self, feature: Feature, points: np.ndarray, owners: Owners, cost: float) -> None:
        """Enter a feature if its evidence is worth its cost. `points` has each owner's value, or NaN."""
        is_valid = ~np.isnan(points)
        liked = np.sort(points[owners.of_examples][is_valid[owners.of_examples]])
        if not len(liked):
            return
        marks = np.unique(liked[(_RANKS * (len(liked) - 1)).round().astype(int)])
        edges = np.sort(np.r_[marks, np.nextafter(marks, np.inf)])
        codes = np.where(is_valid, np.searchsorted(edges, points, "right"), _MISSING).astype(np.uint8)
        rows, examples = codes[owners.of_rows], codes[owners.of_examples]
        [evidence], _ = _best_runs(_histogram(examples, self.weights)[None], _histogram(rows)[None])
        if evidence - cost >= _MIN_EVIDENCE:
            self._entries.append(_Entry(feature, cost, rows, examples))

    def leaders(self, most: int) -> list[Feature]:
        """Choose at most so many of the features."""
        if len(self._entries) <= most:
            return [entry.feature for entry in self._entries]
        rows = np.array([entry.rows for entry in self._entries])
        counts = np.array([_histogram(codes) for codes in rows])
        taken: dict[int, None] = {}
        while len(taken) < most:
            self._take_chain(rows, counts, taken)
        return [self._entries[place].feature for place in islice(taken, most)]

    def _take_chain(self, rows: np.ndarray, counts: np.ndarray, taken: dict[int, None]) -> None:
        """Add features to `taken` round by round, until none tells more about the rows that are left."""
        weights, costs = self.weights, np.array([entry.cost for entry in self._entries])
        needed = _MIN_EVIDENCE - 1e-6  # every entry had enough by itself, so rounding must not stop round one
        while True:
            liked = np.array([_histogram(entry.examples, weights) for entry in self._entries])
            evidence, accepted = _best_runs(liked, counts)
            evidence -= costs
            evidence[list(taken)] = -np.inf
            ranked = np.argsort(-evidence, kind="stable")[:_TAKEN_PER_ROUND].tolist()
            if not (best := [place for place in ranked if evidence[place] >= needed]):
                return
            taken.update(dict.fromkeys(best))
            inside, needed = accepted[best[0]], _MIN_EVIDENCE
            weights = np.where(inside[self._entries[best[0]].examples], weights, 0)
            rows = rows.compress(inside[rows[best[0]]], axis=1)
            counts = np.array([_histogram(codes) for codes in rows])


def _histogram(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(codes, weights, _MISSING + 1).astype(float)


def _best_runs(liked: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each feature's best run of bins, and return its evidence and a flag for each bin that it takes.

    The histograms of the examples and of the table are both [feature, bin].
    """
    has_missing = bool(liked[:, _MISSING].any())

    def in_runs(histograms: np.ndarray) -> np.ndarray:
        """Add up each run without the missing values, and then each with them."""
        below = histograms.cumsum(axis=1)
        inside = below[:, _LAST] - (below - histograms)[:, _FIRST]
        return np.hstack([inside, inside + histograms[:, _MISSING:]]) if has_missing else inside

    below = counts[:, :_MISSING].cumsum(axis=1)
    has_lower, has_upper = (below > counts[:, :_MISSING])[:, _FIRST], (below < below[:, -1:])[:, _LAST]
    bounds = has_lower.astype(float) + has_upper
    shares = (in_runs(counts) + 0.5) / (counts[0].sum() + 1)
    evidence = divergence(in_runs(liked), shares, max(liked[0].sum(), 1e-9))
    evidence -= _BOUND_COST * (np.hstack([bounds, bounds + 0.5]) if has_missing else bounds)
    with_missing, run = np.divmod(evidence.argmax(axis=1), len(_FIRST))
    bins = np.arange(_MISSING)
    accepted = (_FIRST[run, None] <= bins) & (bins <= _LAST[run, None])
    return evidence.max(axis=1), np.column_stack([accepted, with_missing > 0])
