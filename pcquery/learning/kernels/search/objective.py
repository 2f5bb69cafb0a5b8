"""What the search maximises: the utility of the rows that a rule selects, less the price of the rule."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import Bits, first_row
from pcquery.learning.kernels.runtime import helper

# What a row weighs: its share of the positives, its share of the table, and the penalty for selecting it.
WEIGHT = np.dtype((np.record, [("positive", "f8"), ("table", "f8"), ("negative", "f8")]))
Weights = NDArray[np.void]  # of dtype WEIGHT, with an entry a row or an entry a code

# In nats, beyond the values and cuts that a condition names.
OPEN_COST = 1.0  # NOT IN and "has none of" let in what was never seen, so IN wins where both fit
MISSING_COST = 0.5  # "(or missing)" is one more thing to read

TINY = 1e-12


class Mass(NamedTuple):
    """The summed weights of some rows."""

    positive: float
    table: float
    negative: float


class Objective(NamedTuple):
    """With a `concept_share`, utility is the log of F1. With none, it is the examples' log-likelihood."""

    examples: float  # how many examples the positive weights are worth
    concept_share: float  # of the table
    floor: float  # added to the share selected, since a sample cannot show that a region is empty
    detail_price: float  # of a nat that describes values or cuts


@helper
def utility(objective: Objective, mass: Mass) -> float:
    """Of selecting rows of this mass, in nats."""
    recall = min(max(mass.positive, TINY), 1 - TINY)
    share = min(max(mass.table, 0.0) + objective.floor, 1 - TINY)
    if objective.concept_share > 0:
        f1 = 2 * objective.concept_share * recall / (objective.concept_share + share)
        return objective.examples * math.log(f1) - mass.negative
    divergence = recall * math.log(recall / share) + (1 - recall) * math.log((1 - recall) / (1 - share))
    return objective.examples * (divergence if recall > share else -divergence) - mass.negative


@helper
def plus(mass: Mass, sign: float, more: Mass) -> Mass:
    """A mass with another, or one entry of `Weights`, added to it or taken off."""
    return Mass(
        mass.positive + sign * more.positive,
        mass.table + sign * more.table,
        mass.negative + sign * more.negative,
    )


@helper
def summed_weights(weights: Weights, rows: Bits) -> Mass:
    """The mass of a set of rows."""
    mass = Mass(0.0, 0.0, 0.0)
    for index in range(len(rows)):
        word = rows[index]
        while word:
            mass = plus(mass, 1.0, weights[first_row(index, word)])
            word &= word - np.uint64(1)
    return mass


def set_cost(size: int, named: int) -> float:
    """In nats, of saying how many of a variable's values are named, and which, were all equally likely."""
    return math.log(math.comb(size, named) * (named + 1))


@helper
def cost_of_one_more(size: int, named: int) -> float:
    """The rise in `set_cost` from naming one more value."""
    return math.log((size - named) * (named + 2) / (named + 1) ** 2)
