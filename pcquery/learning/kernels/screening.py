"""The evidence that the examples differ from the table in a feature, where very many features are tried.

Evidence is in nats: the log of a likelihood ratio or Bayes factor against examples drawn at random. `shares`
always are shares of the table's rows.
"""

import math
from dataclasses import dataclass

import numpy as np

_FALSE_DISCOVERIES = 0.25  # the share of the chosen tags that may be accidents; the search weeds those out
_MAX_ENUMERATED = 13  # with no more values than this, every set of them is weighed

# These are the alternatives to chance, all equally likely beforehand. The examples' values come from a
# Dirichlet distribution around the table's shares, with one of these concentrations; or else some set of
# values, or run of bins, holds one of these shares of the examples.
_CONCENTRATIONS = (2.0, 8.0, 32.0)
_REGION_RATES = np.array([0.99, 0.85, 0.55])[:, None, None]


@dataclass(frozen=True)
class Screened:
    chosen: np.ndarray  # places among the candidates, the strongest evidence first
    marginal: np.ndarray  # flags the chosen ones that would have been missed with one example fewer


def choose_significant(
    counts: np.ndarray, shares: np.ndarray, examples: int, tried: int, most: int
) -> Screened:
    """Choose at most `most` tags by Benjamini and Hochberg's rule. `tried` counts all the tags there are."""
    evidence = surprise(counts, shares, examples)
    order = np.argsort(-evidence, kind="stable")[:most]
    needed = np.log(tried / (_FALSE_DISCOVERIES * np.arange(1, len(order) + 1)))
    significant = np.flatnonzero(evidence[order] >= needed)
    if not len(significant):
        return Screened(order[:0], np.zeros(0, bool))
    chosen = order[: significant[-1] + 1]
    least = evidence[chosen[-1]] if len(chosen) == most else needed[significant[-1]]
    fewer = surprise(counts[chosen] - 1, shares[chosen], max(examples - 1, 1))
    return Screened(chosen, fewer < least)


def surprise(counts: np.ndarray, shares: np.ndarray, trials: int) -> np.ndarray:
    """Approximate minus the log of the chance that a binomial count is at least as high as each of these."""
    rates = np.clip(counts / trials, shares, 1 - 1e-12)
    nats = trials * _binomial_ratio(rates, 1, rates, shares)
    spread = np.maximum(2 * np.pi * counts * (1 - rates), 1)
    return nats + np.where(nats > 1, 0.5 * np.log(spread), 0)


def divergence(liked: np.ndarray, shares: np.ndarray, examples: float) -> np.ndarray:
    """Weigh regions that hold `liked` of the examples, each at the rate that fits it best.

    The result is negative for a region that the examples avoid.
    """
    rates, shares = (np.minimum(np.maximum(part, 1e-9), 1 - 1e-9) for part in (liked / examples, shares))
    nats = examples * _binomial_ratio(rates, 1, rates, shares)
    return np.where(rates > shares, nats, -nats)


def category_evidence(counts: np.ndarray, shares: np.ndarray) -> float:
    """Return the log Bayes factor of counts by value. Random rows reach x at most once in exp(x) draws."""
    seen, total = np.flatnonzero(counts), float(counts.sum())
    factors = [
        math.lgamma(weight) - math.lgamma(weight + total)
        + sum(
            math.lgamma(weight * share + count) - math.lgamma(weight * share) - count * math.log(share)
            for count, share in zip(counts[seen].tolist(), shares[seen].tolist(), strict=True)
        )
        for weight in _CONCENTRATIONS
    ]  # fmt: skip
    if len(counts) > _MAX_ENUMERATED:
        return _log_mean(np.array(factors))
    sets = np.arange(1, 2 ** len(counts) - 1)[:, None] >> np.arange(len(counts)) & 1
    of_same_size = np.bincount(sets.sum(axis=1))[sets.sum(axis=1)]
    priors = np.log(len(sets) / of_same_size / (len(counts) - 1))  # each size of set is as likely as another
    ratios = _region_ratios(sets @ counts, sets @ shares, total) + priors
    return _log_mean(np.array([_log_mean(np.array(factors)), _log_mean(ratios)]))


def range_evidence(counts: np.ndarray, shares: np.ndarray) -> float:
    """Return the log Bayes factor of counts in ordered bins. Runs with just one bound get half the prior."""
    ratios, size = run_ratios(counts, shares), len(counts)
    one_ended = np.r_[
        ratios[:, 0].ravel(), ratios[:, np.arange(1, size), np.arange(size - 2, -1, -1)].ravel()
    ]
    return _log_mean(np.array([_log_mean(ratios), _log_mean(one_ended)]))


def run_ratios(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weigh every run of bins around a circle. The result is indexed [rate, first bin, length - 1]."""
    size, total = len(counts), counts.sum()
    places = (np.arange(size)[:, None] + np.arange(size - 1)) % size
    return _region_ratios(counts[places].cumsum(axis=1), shares[places].cumsum(axis=1), total)


def _region_ratios(inside: np.ndarray, shares: np.ndarray, total: float) -> np.ndarray:
    """Weigh regions that hold `inside` of the examples, at each of the `_REGION_RATES`."""
    shares = shares.clip(1e-12, 1 - 1e-12)
    return _binomial_ratio(inside, total, np.maximum(_REGION_RATES, shares), shares)


def _binomial_ratio(hits: np.ndarray, trials: float, rates: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the log of how much likelier the hits are at these `rates` than at the table's `shares`."""
    return hits * np.log(rates / shares) + (trials - hits) * np.log((1 - rates) / (1 - shares))


def _log_mean(logs: np.ndarray) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))
