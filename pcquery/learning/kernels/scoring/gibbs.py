"""A Gibbs sampler that gives each row's chance of belonging, averaged over all the boxes that fit.

Twenty examples leave open which values and bounds a box has. The one best box hugs them; the average knows,
say, that a common value may be absent by chance. Examples are taken to fall at one rate inside the boxes
and at a far lower one outside. Given the two rates, the codes of a variable are independent, so a Gibbs
step can draw a whole condition at once.

The random variates are written out here, because numpy's take many times as long to compile.
"""

import math
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.bitsets import Bits, first_row, pack
from pcquery.learning.kernels.codes import Codes, Doubles, Flags, Ints
from pcquery.learning.kernels.runtime import helper, kernel
from pcquery.learning.kernels.search.scan import Objective, Weights, summed_weights
from pcquery.learning.kernels.search.space import SearchSpace, Terms, members, passes_test

_CANDIDATE_VARIABLES = 24  # unused ones that a box considers in a sweep, so that a wide table is no slower
_BURN_IN = 0.1  # the share of the sweeps that is not counted
# The prior counts of examples inside and outside the boxes, and the least rate outside: some are wrong.
_PRIOR_INSIDE = 0.5
_PRIOR_OUTSIDE = 0.3
_MIN_OUTSIDE_RATE = 1e-3
# A test costs the log of the number of variables, less a discount: soft edges are better than too few.
_TEST_DISCOUNT = 2.0
_MIN_TEST_PRICE = 0.5

_NO_INDEX = np.int64(-1)  # numba would compile a helper again for a literal -1

RANGE_COST = 1.0  # nats, on top of its cuts: a range has two ends to choose from
_HOPELESS = 6  # nats behind the best so far, where a range has no chance worth a random number

# The prior over sets is a mixture: a set holds about so many values, or (if negative) all but so many.
SET_SIZES = (1.0, 3.0, 8.0, -1.5)
_MANY_VALUES_ODDS = 0.05  # on the odds of naming a value, where the variable has more than got codes
_USUAL_FLOOR = 0.02  # so that a value that no sampled row has can still be named
_MAX_EXPONENT = 30.0  # a gain beyond this is certain, and is kept out of `exp`


class ChainRows(NamedTuple):
    """The rows that a chain runs on. The fields are those of `SearchSpace` and `Domains`."""

    codes: Codes
    by_code: Bits
    weights: Weights  # an example's positive weight is 1
    offsets: Ints
    ordered: Ints
    others: Ints
    costs: Doubles
    reading_costs: Doubles
    variables: Ints  # all but the tags

    @classmethod
    def of(cls, space: SearchSpace, examples: float) -> "ChainRows":
        domains, weights = space.domains, space.copy_weights()
        weights["positive"] *= examples
        return cls(
            codes=space.codes,
            by_code=space.by_code,
            weights=weights,
            offsets=domains.offsets,
            ordered=domains.ordered,
            others=domains.others,
            costs=space.costs,
            reading_costs=domains.reading_costs,
            variables=np.flatnonzero(~domains.tags),
        )


class ChainBoxes(NamedTuple):
    """The state of a chain."""

    tagged: Bits  # [box]: the rows that pass its tests on tags, which are not drawn anew
    tested: Flags  # [box, variable]
    passes: Bits  # [box, variable]: the rows that pass that test
    rows: Bits  # [box]


class ChainSums(NamedTuple):
    """Sums for each row, over the draws in which it is in a box."""

    draws: Doubles
    density_ratios: Doubles


class Gains(NamedTuple):
    """The input and the result of one Gibbs step, with an entry for each code of the variable at hand."""

    gain: Doubles  # the log-likelihood that taking it adds
    share: Doubles  # the share of the table that it brings
    ratio: Doubles  # scratch space
    chosen: Flags  # the result


def average_boxes(
    space: SearchSpace, start: Terms, objective: Objective, sweeps: int, seed: int
) -> tuple[Doubles, Doubles]:
    """Return each row's chance of being in a box, and how much likelier that makes it as an example."""
    domains, count = space.domains, space.codes.shape[1]
    start = start or ((),)
    tagged = np.ones((len(start), count), bool)
    tested = np.zeros((len(start), len(domains)), bool)
    passes = np.zeros((*tested.shape, space.by_code.shape[1]), np.uint64)
    for box, tests in enumerate(start):
        for test in tests:
            if domains.tags[test.variable]:
                tagged[box] &= passes_test(test, space.codes, domains)
            else:
                codes = domains.offsets[test.variable] + np.array(members(test.codes))
                tested[box, test.variable] = True
                passes[box, test.variable] = np.bitwise_or.reduce(space.by_code[codes])
    rows = ChainRows.of(space, objective.examples)
    boxes = ChainBoxes(tagged=pack(tagged), tested=tested, passes=passes, rows=pack(tagged))
    size, sums = len(space.costs) + 1, ChainSums(np.zeros(count), np.zeros(count))
    gains = Gains(np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size, bool))
    draws, outside = _run_chain(
        rows, boxes, objective, sweeps, seed, gains, pack(tagged[0]), pack(tagged[0]), sums
    )
    return sums.draws / draws, (sums.density_ratios + outside) / draws


@kernel
def _run_chain(
    rows: ChainRows,
    boxes: ChainBoxes,
    objective: Objective,
    sweeps: int,
    seed: int,
    gains: Gains,
    elsewhere: Bits,
    within: Bits,
    sums: ChainSums,
) -> tuple[int, float]:
    """Run a chain from `boxes`, and add each draw to `sums`. `gains` and the two sets are scratch space.

    Returns the number of draws, and the sum of the density ratio that every row has, in a box or not.
    """
    np.random.seed(seed)
    choices, draws, background = len(rows.variables), 0, 0.0
    price = max(math.log(choices + 1.0) - _TEST_DISCOUNT, _MIN_TEST_PRICE)
    for box in range(len(boxes.rows)):
        passing_other_tests(boxes, box, _NO_INDEX, boxes.rows[box])
    for sweep in range(sweeps):
        in_other_boxes(boxes, _NO_INDEX, elsewhere)
        mass = summed_weights(rows.weights, elsewhere)
        share = mass.table + objective.floor
        outside = max(objective.examples - mass.positive, 0.0) + _PRIOR_OUTSIDE
        if sweep >= int(sweeps * _BURN_IN):
            stray = outside / (objective.examples + 1 + _PRIOR_OUTSIDE)
            draws, background = draws + 1, background + stray
            _add_draw(elsewhere, (1 - stray) / share, sums)
        inside_rate = gamma(mass.positive + _PRIOR_INSIDE) / share
        outside_rate = min(max(gamma(outside) / (2 - share), _MIN_OUTSIDE_RATE), inside_rate / 2)
        reward, rent = math.log(inside_rate / outside_rate), inside_rate - outside_rate
        for box in range(len(boxes.rows)):
            in_other_boxes(boxes, box, elsewhere)
            for variable in rows.variables:
                if boxes.tested[box, variable] or np.random.random() * choices < _CANDIDATE_VARIABLES:
                    passing_other_tests(boxes, box, variable, within)
                    code_gains(rows, variable, within, elsewhere, reward, rent, gains)
                    first, bins = rows.offsets[variable], rows.ordered[variable]
                    size, cost = rows.offsets[variable + 1] - first, price + rows.reading_costs[variable]
                    if bins:
                        tested = draw_range(gains, bins, size, rows.costs[first:], cost)
                    else:
                        tested = draw_set(gains, size, rows.others[variable], cost)
                    if tested or boxes.tested[box, variable]:
                        set_test(rows, boxes, box, variable, tested, gains.chosen)
    return draws, background


@helper
def _add_draw(inside: Bits, density_ratio: float, sums: ChainSums) -> None:
    for index in range(len(inside)):
        word = inside[index]
        while word:
            row = first_row(index, word)
            word &= word - np.uint64(1)
            sums.draws[row] += 1
            sums.density_ratios[row] += density_ratio


@helper
def in_other_boxes(boxes: ChainBoxes, box: int, out: Bits) -> None:
    """Put the rows of all the boxes but this one into `out`."""
    for index in range(len(out)):
        out[index] = 0
        for other in range(len(boxes.rows)):
            if other != box:
                out[index] |= boxes.rows[other, index]


@helper
def passing_other_tests(boxes: ChainBoxes, box: int, variable: int, out: Bits) -> None:
    """Put the rows that pass a box's tests of all the variables but this one into `out`."""
    untested = variable >= 0 and not boxes.tested[box, variable]
    for index in range(len(out)):
        out[index] = boxes.rows[box, index] if untested else boxes.tagged[box, index]
    for other in range(0 if untested else boxes.tested.shape[1]):
        if boxes.tested[box, other] and other != variable:
            for index in range(len(out)):
                out[index] &= boxes.passes[box, other, index]


@helper
def set_test(
    rows: ChainRows, boxes: ChainBoxes, box: int, variable: int, tested: bool, chosen: Flags
) -> None:
    """Give a box a test for the `chosen` codes of a variable, or none, and work out its rows again."""
    boxes.tested[box, variable] = tested
    first = rows.offsets[variable]
    for index in range(boxes.passes.shape[2]):
        boxes.passes[box, variable, index] = 0
    for code in range(rows.offsets[variable + 1] - first if tested else 0):
        if chosen[code]:
            for index in range(boxes.passes.shape[2]):
                boxes.passes[box, variable, index] |= rows.by_code[first + code, index]
    passing_other_tests(boxes, box, _NO_INDEX, boxes.rows[box])


@helper
def code_gains(
    rows: ChainRows, variable: int, within: Bits, elsewhere: Bits, reward: float, rent: float, out: Gains
) -> None:
    """Sum the gain and the share of each code, over the rows `within` that are not `elsewhere`.

    A box gains `reward` for each example that it takes, and pays `rent` for each share of the table.
    """
    for code in range(rows.offsets[variable + 1] - rows.offsets[variable]):
        out.gain[code] = out.share[code] = 0.0
    for index in range(len(within)):
        word = within[index] & ~elsewhere[index]
        while word:
            row = first_row(index, word)
            word &= word - np.uint64(1)
            code, weight = rows.codes[variable, row], rows.weights[row]
            out.gain[code] += reward * weight.positive - rent * weight.table - weight.negative
            out.share[code] += weight.table


@helper
def draw_range(gains: Gains, bins: int, size: int, costs: Doubles, price: float) -> bool:
    """Draw a run of bins into `gains.chosen`, or return False for no test, which saves `price`.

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
    """Draw a set of values into `gains.chosen`, or return False for no test, which saves `price`.

    `other` is the code of all rare values, or -1. The shares are used up.
    """
    gain, share, ratio = gains.gain, gains.share, gains.ratio
    best, whole = price + gumbel(), 1e-12
    for code in range(size):
        best, whole = best + gain[code], whole + share[code]
    certain = 0.0
    for code in range(size):
        share[code] = 0.0 if code == other else commonness(size * share[code] / whole)
        ratio[code] = math.exp(min(gain[code], _MAX_EXPONENT))
        if code != other:
            certain += max(gain[code] - _MAX_EXPONENT, 0.0)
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
    """Return the factor on a value's prior odds in a short set: people name the values that are common."""
    usual = relative_share + _USUAL_FLOOR
    return usual * math.sqrt(usual)


@helper
def naming_odds(expected: float, size: int, other: int) -> float:
    """Return the prior odds that an average value is in a set, for one of `SET_SIZES`."""
    named = min(expected, size / 2) if expected > 0 else max(size + expected, size / 2)
    return named / (size - named) * (_MANY_VALUES_ODDS if other >= 0 else 1.0)


@helper
def gamma(shape: float) -> float:
    """Draw a gamma variate, as Wilson and Hilferty's cube of a normal one, boosted for small shapes."""
    normal = math.sqrt(-2 * math.log(1 - np.random.random())) * math.cos(2 * math.pi * np.random.random())
    ninth = 1 / (9 * (shape + 1))
    return (
        (shape + 1)
        * max(1 - ninth + normal * math.sqrt(ninth), 0.05) ** 3
        * (1 - np.random.random()) ** (1 / shape)
    )


@helper
def gumbel() -> float:
    """Draw a Gumbel variate. Adding one to each log weight and taking the largest samples by weight."""
    return -math.log(1e-300 - math.log(1 - np.random.random()))
