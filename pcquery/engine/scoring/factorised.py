"""A factorised circuit of the examples, as a ratio to the table: a product of one leaf a variable."""

import numpy as np

from pcquery.engine.arrays import Doubles
from pcquery.engine.codes import Codes, Domains
from pcquery.engine.ranks import probit
from pcquery.engine.scoring.frequencies import bin_middles, code_counts

# A leaf is shrunk toward the table as if by so many of its rows, from hardly to wholly. These suit
# `_TYPICAL_EXAMPLES`; with more they grow, or every small accident would be taken for a signal.
_PRIOR_ROWS = np.array([2, 8, 32, 128, 10_000])
_TYPICAL_EXAMPLES = 20
# Silverman's rule for the width of a kernel.
_BANDWIDTH = 0.9
_BANDWIDTH_EXPONENT = -0.2


def log_ratios(examples: Codes, shares: Doubles, domains: Domains) -> Doubles:
    """For each code, the log of how much likelier it is among the examples than by its share of the table.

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
    priors = _PRIOR_ROWS[:, None] * max(1, np.sqrt(n / _TYPICAL_EXAMPLES))
    left_out = np.log((np.maximum(smooth - own, 0) / shares + priors) / (n - 1 + priors))
    evidence = np.add.reduceat(counts * left_out, offsets[:-1], axis=1)
    posterior = np.exp(evidence - evidence.max(axis=0))
    data_weight = (posterior * n / (n + priors)).sum(axis=0) / posterior.sum(axis=0)
    prior = np.repeat(n * (1 - data_weight) / data_weight, domains.sizes)
    return np.log((smooth / shares + prior) / (n + prior))


def summed(by_code: Doubles, codes: Codes, domains: Domains) -> Doubles:
    """For each row, the sum of its codes' entries, which lie along the last axis."""
    entries = np.ascontiguousarray(by_code.T)
    sums = np.zeros((codes.shape[1], *entries.shape[1:]))
    for row, offset in zip(codes, domains.offsets, strict=False):
        sums += entries[offset:].take(row, axis=0)
    return sums.T


def _smoothing(counts: Doubles, shares: Doubles) -> Doubles:
    """Row b says over which bins an example in bin b is spread: a Gaussian on the table's normal scores."""
    places, n = probit(bin_middles(shares)), max(counts.sum(), 1)
    squares = (counts * (places - (counts * places).sum() / n) ** 2).sum()
    width = _BANDWIDTH * np.sqrt((squares + 1) / (n + 2)) * n**_BANDWIDTH_EXPONENT
    spread = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2) * shares
    return spread / spread.sum(axis=1, keepdims=True)
