"""Choosing among very many tags those that the examples have more often than chance explains."""

from dataclasses import dataclass

import numpy as np

_FALSE_DISCOVERIES = 0.25  # the share of the chosen tags that may be accidents; the search weeds those out


@dataclass(frozen=True)
class Screened:
    chosen: np.ndarray  # places among the candidates, the strongest evidence first
    marginal: np.ndarray  # of each chosen one: whether it would have been missed with one example less


def screened(counts: np.ndarray, expected: np.ndarray, tried: int, most: int) -> Screened:
    """By Benjamini and Hochberg's rule, among `tried` tags of which these are the ones that examples have."""
    evidence = surprise(counts, expected)
    order = np.argsort(-evidence, kind="stable")[:most]
    needed = np.log(tried / (_FALSE_DISCOVERIES * np.arange(1, len(order) + 1)))
    passing = np.flatnonzero(evidence[order] >= needed)
    if not len(passing):
        return Screened(order[:0], np.zeros(0, bool))
    chosen = order[: passing[-1] + 1]
    least = evidence[chosen[-1]] if len(chosen) == most else needed[passing[-1]]
    return Screened(chosen, surprise(counts[chosen] - 1, expected[chosen]) < least)


def surprise(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """In nats, about how unlikely a Poisson count is to reach so far above what is expected."""
    reached = np.maximum(counts, expected)
    divergence = reached * np.log(reached / expected) - (reached - expected)
    return divergence + 0.5 * np.log(2 * np.pi * np.maximum(counts, 1)) * (divergence > 1)
