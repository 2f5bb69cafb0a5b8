"""A factorised circuit of the examples, as a ratio to the table: a product of one leaf a variable."""

import numpy as np

from pcquery.learning.kernels.codes import Codes, Domains, Doubles, Examples
from pcquery.learning.kernels.ranks import probit
from pcquery.learning.kernels.scoring.frequencies import bin_middles, code_counts

# A leaf is shrunk toward the table as if by so many of its rows, from hardly to wholly. These suit
# `_TYPICAL_EXAMPLES`; with more they grow, or every small accident would be taken for a signal.
_PRIOR_ROWS = np.array([2, 8, 32, 128, 10_000])
_TYPICAL_EXAMPLES = 20
# Silverman's rule for the width of a kernel.
_BANDWIDTH = 0.9
_BANDWIDTH_EXPONENT = -0.2


def log_ratios(examples: Examples, shares: Doubles, domains: Domains) -> Doubles:
    """For each code, the log of how much likelier it is among the examples than by its share of the table.

    A leaf is smoothed across neighbouring bins, and shrunk toward the table by as much as best
    predicts the examples left out one at a time. So a variable that says nothing counts for nothing.
    """
    n, alone = examples.effective, examples.one_of_each()
    counts = code_counts(alone, domains)
    smooth, own = _smoothed(counts, shares, domains)
    data_weight = _data_weight(counts, smooth - own, shares, domains, alone.shape[1])
    # A group's other rows do not decide the shrinking, but they show its spread.
    if len(examples) > alone.shape[1]:
        smooth, _ = _smoothed(code_counts(examples.codes, domains, examples.weights), shares, domains)
    prior = np.repeat(n * (1 - data_weight) / data_weight, domains.sizes)
    return np.log((smooth / shares + prior) / (n + prior))


def _smoothed(counts: Doubles, shares: Doubles, domains: Domains) -> tuple[Doubles, Doubles]:
    """The counts spread over neighbouring bins, and how much of an example stays in its own."""
    smooth, own, offsets = counts.copy(), np.ones(len(counts)), domains.offsets
    for variable in np.flatnonzero(domains.ordered > 2):
        bins = slice(offsets[variable], offsets[variable] + domains.ordered[variable])
        spread = _smoothing(counts[bins], shares[bins])
        smooth[bins], own[bins] = (counts[bins, None] * spread).sum(axis=0), spread.diagonal()
    return smooth, own


def _data_weight(counts: Doubles, of_others: Doubles, shares: Doubles, domains: Domains, n: int) -> Doubles:
    """For each variable, the examples' weight against the table's that best predicts one left out."""
    priors = _PRIOR_ROWS[:, None] * max(1, np.sqrt(n / _TYPICAL_EXAMPLES))
    left_out = np.log((np.maximum(of_others, 0) / shares + priors) / (n - 1 + priors))
    evidence = np.add.reduceat(counts * left_out, domains.offsets[:-1], axis=1)
    posterior = np.exp(evidence - evidence.max(axis=0))
    return (posterior * n / (n + priors)).sum(axis=0) / posterior.sum(axis=0)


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
