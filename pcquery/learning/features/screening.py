"""The evidence that examples differ from the table in a feature, where very many features are tried."""

import math
from dataclasses import dataclass

import numpy as np

_FALSE_DISCOVERIES = 0.25  # the share of the chosen tags that may be accidents; the search weeds those out
# The alternatives to chance, each as likely beforehand. Values are drawn as if after so many of the table's
# rows, or a set of values or a run of bins holds this share of the examples.
_MAX_ENUMERATED = 13  # values, of which every set is weighed
_CONCENTRATIONS = (2.0, 8.0, 32.0)
_RUN_RATES = np.array([0.99, 0.85, 0.55])[:, None, None]


@dataclass(frozen=True)
class Screened:
    chosen: np.ndarray  # places among the candidates, the strongest evidence first
    marginal: np.ndarray  # of each chosen one: whether it would have been missed with one example less


def screened(counts: np.ndarray, shares: np.ndarray, examples: int, tried: int, most: int) -> Screened:
    """Tags by Benjamini and Hochberg's rule. `shares` are of the table, and `tried` counts all tags."""
    evidence = surprise(counts, shares, examples)
    order = np.argsort(-evidence, kind="stable")[:most]
    needed = np.log(tried / (_FALSE_DISCOVERIES * np.arange(1, len(order) + 1)))
    passing = np.flatnonzero(evidence[order] >= needed)
    if not len(passing):
        return Screened(order[:0], np.zeros(0, bool))
    chosen = order[: passing[-1] + 1]
    least = evidence[chosen[-1]] if len(chosen) == most else needed[passing[-1]]
    fewer = surprise(counts[chosen] - 1, shares[chosen], max(examples - 1, 1))
    return Screened(chosen, fewer < least)


def surprise(counts: np.ndarray, shares: np.ndarray, trials: int) -> np.ndarray:
    """In nats, about how unlikely a binomial count is to reach so far above what is expected."""
    rates = np.clip(counts / trials, shares, 1 - 1e-12)
    divergence = trials * (rates * np.log(rates / shares) + (1 - rates) * np.log((1 - rates) / (1 - shares)))
    spread = np.maximum(2 * np.pi * counts * (1 - rates), 1)
    return divergence + 0.5 * np.log(spread) * (divergence > 1)


def category_evidence(counts: np.ndarray, shares: np.ndarray) -> float:
    """The log of a Bayes factor against chance. Random rows reach x less than once in exp(x) draws."""
    seen, total = np.flatnonzero(counts), float(counts.sum())
    factors = [
        math.lgamma(rows) - math.lgamma(rows + total)
        + sum(
            math.lgamma(rows * share + count) - math.lgamma(rows * share) - count * math.log(share)
            for count, share in zip(counts[seen].tolist(), shares[seen].tolist(), strict=True)
        )
        for rows in _CONCENTRATIONS
    ]  # fmt: skip
    if len(counts) > _MAX_ENUMERATED:
        return _log_mean(np.array(factors))
    sets = np.arange(1, 2 ** len(counts) - 1)[:, None] >> np.arange(len(counts)) & 1
    by_size = np.bincount(sets.sum(axis=1))[sets.sum(axis=1)]  # each size is as likely as another
    ratios = _ratios(sets @ counts, sets @ shares, total) + np.log(len(sets) / by_size / (len(counts) - 1))
    return _log_mean(np.array([_log_mean(np.array(factors)), _log_mean(ratios)]))


def range_evidence(counts: np.ndarray, shares: np.ndarray) -> float:
    """The same for bins in order. Runs with just one bound get half the prior."""
    ratios, size = run_ratios(counts, shares), len(counts)
    one_ended = np.r_[
        ratios[:, 0].ravel(), ratios[:, np.arange(1, size), np.arange(size - 2, -1, -1)].ravel()
    ]
    return _log_mean(np.array([_log_mean(ratios), _log_mean(one_ended)]))


def run_ratios(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Log-likelihood ratios, as [rate, first bin, length - 1], for the runs of bins around a circle."""
    size, total = len(counts), counts.sum()
    places = (np.arange(size)[:, None] + np.arange(size - 1)) % size
    return _ratios(counts[places].cumsum(axis=1), shares[places].cumsum(axis=1), total)


def _ratios(inside: np.ndarray, share: np.ndarray, total: float) -> np.ndarray:
    """For each of `_RUN_RATES`, and each region with so many of the examples and this share of the table."""
    share = share.clip(1e-12, 1 - 1e-12)
    rates = np.maximum(_RUN_RATES, share)
    return inside * np.log(rates / share) + (total - inside) * np.log((1 - rates) / (1 - share))


def _log_mean(logs: np.ndarray) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))
