"""Two circuits of the examples, each weighed against the same circuit of the table.

A row's score is the log of how much likelier it is among the examples.
"""

from dataclasses import dataclass

import numpy as np

from pcquery.engine.circuit import em
from pcquery.engine.circuit.inference import log_likelihood
from pcquery.engine.codes import Codes, Domains
from pcquery.engine.putput.threshold import Scores
from pcquery.engine.scoring.calibration import normal_scores

_PRIOR_ROWS = np.array([2, 8, 32, 128, 10_000])  # how far a variable may be shrunk toward the table
_BANDWIDTH = 0.9  # Silverman's
_TREE_ROWS = 6000
_TREE_CELLS = 1_000_000
_STATES = 8
_EPOCHS = 8
_BACKGROUND_ROWS = 20  # what the table's weights count for at each sum
_COARSE_BINS = 6
_RARE = 0.002


def code_counts(codes: Codes, domains: Domains) -> Scores:
    """How many rows have each code, with one entry a code."""
    counts = [np.bincount(row, minlength=size) for row, size in zip(codes, domains.sizes, strict=True)]
    return np.concatenate(counts).astype(np.float64)


def code_shares(codes: Codes, domains: Domains) -> Scores:
    """Each code's share of the rows. None is 0."""
    return (code_counts(codes, domains) + 0.5) / (
        codes.shape[1] + 0.5 * np.repeat(domains.sizes, domains.sizes)
    )


def summed(by_code: Scores, codes: Codes, domains: Domains) -> Scores:
    """For each row, the sum of its codes' entries, which lie along the last axis."""
    entries = np.ascontiguousarray(by_code.T)
    sums = np.zeros((codes.shape[1], *entries.shape[1:]))
    for row, offset in zip(codes, domains.offsets, strict=False):
        sums += entries[offset:].take(row, axis=0)
    return sums.T


def factorised(examples: Codes, shares: Scores, domains: Domains) -> Scores:
    """A product of one leaf a variable, as the log ratio of each code.

    A leaf is smoothed across neighbouring bins, and shrunk toward the table by as much as best
    predicts the examples left out one at a time. So a variable that says nothing counts for nothing.
    """
    n, offsets = examples.shape[1], domains.offsets
    counts = code_counts(examples, domains)
    smooth, own = counts.copy(), np.ones(len(counts))
    for variable in np.flatnonzero(domains.ordered > 2):
        bins = slice(offsets[variable], offsets[variable] + domains.ordered[variable])
        spread = _smoothing(counts[bins], shares[bins])
        smooth[bins], own[bins] = (counts[bins, None] * spread).sum(axis=0), spread.diagonal()

    priors = _PRIOR_ROWS[:, None] * max(1, np.sqrt(n / 20))
    left_out = np.log((np.maximum(smooth - own, 0) / shares + priors) / (n - 1 + priors))
    evidence = np.add.reduceat(counts * left_out, offsets[:-1], axis=1)
    belief = np.exp(evidence - evidence.max(axis=0))
    trust = (belief * n / (n + priors)).sum(axis=0) / belief.sum(axis=0)
    prior = np.repeat(n * (1 - trust) / trust, domains.sizes)
    return np.log((smooth / shares + prior) / (n + prior))


def hidden_tree(sample: Codes, subsets: list[Codes], rows: Codes, coarse: "Coarse", seed: int) -> Scores:
    """A Hidden Chow-Liu Tree of the table, moved by two steps of EM toward each subset of the examples.

    Gives the log ratios as [subset, row].
    """
    sample, rows = coarse(sample[:, : min(_TREE_ROWS, _TREE_CELLS // len(sample))]), coarse(rows)
    table = em.fit(sample, coarse.domains, states=_STATES, epochs=_EPOCHS, pseudocount=10, seed=seed)
    liked = [em.train(table, coarse(each), 2, table.weights * _BACKGROUND_ROWS) for each in subsets]
    return np.array([log_likelihood(circuit, rows) for circuit in liked]) - log_likelihood(table, rows)


@dataclass(frozen=True)
class Coarse:
    """Fewer codes, for a model that does not know the bins' order: wide bins, and rare values as one."""

    lookups: list[np.ndarray]

    @classmethod
    def of(cls, shares: Scores, domains: Domains) -> "Coarse":
        lookups = []
        for offset, size, bins, other in zip(
            domains.offsets, domains.sizes, domains.ordered, domains.others, strict=False
        ):
            own, merged = shares[offset : offset + size], np.arange(size)
            if bins > _COARSE_BINS:
                merged[:bins] = _middles(own[:bins]) * _COARSE_BINS
            elif size > 2 and not bins:
                # A rare value may have a code only because an example has it, which a fold must not learn.
                merged[own < _RARE] = other
            lookups.append(
                (np.unique(merged, return_inverse=True)[1] if size > 2 else merged).astype(np.uint16)
            )
        return cls(lookups)

    @property
    def domains(self) -> Domains:
        return Domains.categorical([int(lookup.max()) + 1 for lookup in self.lookups])

    def __call__(self, codes: Codes) -> Codes:
        return np.array([lookup.take(row) for lookup, row in zip(self.lookups, codes, strict=True)])


def _middles(shares: Scores) -> Scores:
    """The quantile at the middle of each bin."""
    return (shares.cumsum() - shares / 2) / shares.sum()


def _smoothing(counts: Scores, shares: Scores) -> Scores:
    """Row b says over which bins an example in bin b is spread: a Gaussian on the table's normal scores."""
    places, n = normal_scores(_middles(shares)), max(counts.sum(), 1)
    squares = (counts * (places - (counts * places).sum() / n) ** 2).sum()
    width = _BANDWIDTH * np.sqrt((squares + 1) / (n + 2)) * n**-0.2
    spread = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2) * shares
    return spread / spread.sum(axis=1, keepdims=True)
