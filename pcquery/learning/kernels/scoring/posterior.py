"""One Gibbs step: drawing a box's whole test of a variable, given what each of its codes would gain."""

import math
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags
from pcquery.learning.kernels.runtime import helper
from pcquery.learning.kernels.scoring.variates import gumbel

RANGE_COST = 1.0  # nats, on top of its cuts: a range has two ends to choose from
_HOPELESS = 6  # nats behind the best so far, where a range has no chance worth a random number

# The prior over sets is a mixture: a set holds about so many values, or (if negative) all but so many.
SET_SIZES = (1.0, 3.0, 8.0, -1.5)
_MANY_VALUES_ODDS = 0.05  # on the odds of naming a value, where the variable has more than got codes
_USUAL_FLOOR = 0.02  # so that a value that no sampled row has can still be named
_MAX_EXPONENT = 30.0  # a gain beyond this is certain, and is kept out of `exp`


class Gains(NamedTuple):
    """For each code of the variable at hand."""

    gain: Doubles  # the log-likelihood that taking it adds
    share: Doubles  # the share of the table that it brings
    ratio: Doubles  # scratch space
    chosen: Flags  # the result


@helper
def draw_range(gains: Gains, bins: int, size: int, costs: Doubles, price: float) -> bool:
    """Draw a run of bins into `gains.chosen`, or give False for no test at all, which saves `price`.

    `costs` are those of the cut below each bin. A code after the bins is the missing value.
    """
    gain, chosen, best = gains.gain, gains.chosen, price + gumbel()
    for code in range(size):
        best += gain[code]
    chosen[bins] = size > bins and gain[bins] > 0
    start = stop = 0
    for low in range(bins):
        total = (gain[bins] if chosen[bins] else 0.0) - costs[low] - RANGE_COST
        for high in range(low + 1, bins + 1):
            total += gain[high - 1]
            value = total - (costs[high] if high < bins else 0.0)
            if value > best - _HOPELESS and high - low + chosen[bins] < size:
                value += gumbel()
                if value > best:
                    best, start, stop = value, low, high
    for code in range(bins):
        chosen[code] = start <= code < stop
    return stop > 0


@helper
def draw_set(gains: Gains, size: int, other: int, price: float) -> bool:
    """Draw a set of values into `gains.chosen`, or give False for no test at all, which saves `price`.

    `other` is the code of all rare values, or -1. The shares are used up.
    """
    gain, share, ratio = gains.gain, gains.share, gains.ratio
    best, whole = price + gumbel(), 1e-12
    for code in range(size):
        best, whole = best + gain[code], whole + share[code]
    certain = 0.0
    for code in range(size):
        share[code] = commonness(size * share[code] / whole) * (code != other)
        ratio[code] = math.exp(min(gain[code], _MAX_EXPONENT))
        certain += max(gain[code] - _MAX_EXPONENT, 0.0) * (code != other)
    drawn_size = 0.0
    for expected in SET_SIZES:  # first the size, with the values summed out
        if expected < 0 and other >= 0:
            continue
        odds = naming_odds(expected, size, other)
        value, product = certain - math.log(len(SET_SIZES)) + gumbel(), 1.0
        for code in range(size):
            prior = odds * share[code] if expected > 0 else odds
            product *= (1 + prior * ratio[code]) / (1 + prior)
            if not 1e-200 < product < 1e200:
                value, product = value + math.log(product), 1.0
        if value + math.log(product) > best:
            best, drawn_size = value + math.log(product), expected
    odds = naming_odds(drawn_size, size, other)
    for code in range(size if drawn_size else 0):  # then each value by itself
        posterior = odds * (share[code] if drawn_size > 0 else 1.0) * ratio[code]
        gains.chosen[code] = np.random.random() * (1 + posterior) < posterior
    return drawn_size != 0


@helper
def commonness(relative_share: float) -> float:
    """The factor on a value's prior odds in a short set: people name the values that are common there."""
    usual = relative_share + _USUAL_FLOOR
    return usual * math.sqrt(usual)


@helper
def naming_odds(expected: float, size: int, other: int) -> float:
    """The prior odds that an average value is in a set, for one of `SET_SIZES`."""
    named = min(expected, size / 2) if expected > 0 else max(size + expected, size / 2)
    return named / (size - named) * (_MANY_VALUES_ODDS if other >= 0 else 1.0)
