"""How likely each row is to belong, if the concept is a few boxes: an average over all that fit.

Twenty examples leave open which values and bounds a box has. The one best box hugs them; the
average knows, say, that a common value may be absent by chance. Examples are taken to fall at one
rate inside the boxes and at a far lower one outside. Given the two rates, the codes of a variable
are independent, so a Gibbs step can draw a whole condition at once.
"""

import math
from typing import NamedTuple

import numpy as np

from pcquery.engine.bitsets import Bits, pack, popcount
from pcquery.engine.codes import Codes
from pcquery.engine.runtime import helper, kernel
from pcquery.engine.search.climbing import Groups
from pcquery.engine.search.scan import Doubles, Flags, Goal, Ints
from pcquery.engine.search.space import Space, members, passing

_NONE = np.int64(-1)  # a plain -1 would be compiled for apart
_VISITS = 24  # unused variables that a box considers in a sweep
_STRAYS = 0.3  # the prior count of examples outside the boxes
_SET_SIZES = (1.0, 3.0, 8.0, -1.5)  # a set is expected to hold so many values, or all but so many
_DISCOUNT = 2.0  # nats off the cost of naming a column: soft edges are better than too few


class Table(NamedTuple):
    codes: Codes
    by_code: Bits
    weights: Doubles  # [row, 3]: examples, share of the table, penalty
    offsets: Ints
    ordered: Ints
    others: Ints
    costs: Doubles
    variables: Ints  # all but the tags


class Boxes(NamedTuple):
    tagged: Bits  # [box]: the rows that pass its tests on tags, which are not drawn anew
    tested: Flags  # [box, variable]
    passes: Bits  # [box, variable]
    rows: Bits  # [box]


def average_boxes(space: Space, start: Groups, goal: Goal, sweeps: int, seed: int) -> tuple[Doubles, Doubles]:
    """Each row's chance of being in a box, and how much likelier that makes it as an example."""
    domains, count = space.domains, space.codes.shape[1]
    start = start or ((),)
    tagged = np.ones((len(start), count), bool)
    tested = np.zeros((len(start), len(domains)), bool)
    passes = np.zeros((*tested.shape, space.by_code.shape[1]), np.uint64)
    for box, tests in enumerate(start):
        for test in tests:
            if domains.tags[test.variable]:
                tagged[box] &= passing(test, space.codes, domains)
            else:
                codes = domains.offsets[test.variable] + np.array(members(test.codes))
                tested[box, test.variable] = True
                passes[box, test.variable] = np.bitwise_or.reduce(space.by_code[codes])
    weights = space.weights * [goal.examples, 1, 1]
    table = Table(
        space.codes, space.by_code, weights, domains.offsets, domains.ordered, domains.others,
        space.costs, np.flatnonzero(~domains.tags),
    )  # fmt: skip
    boxes = Boxes(pack(tagged), tested, passes, pack(tagged))
    sums = np.zeros((count + 1, 2))
    scratch = (
        *pack(np.zeros((2, count), bool)),
        np.zeros((3, len(space.costs))),
        np.zeros(len(space.costs), bool),
    )
    _chain(table, boxes, goal.examples, goal.floor, sweeps, seed, scratch, sums)
    return sums[:-1, 0] / sums[-1, 0], (sums[:-1, 1] + sums[-1, 1]) / sums[-1, 0]


@kernel
def _chain(
    table: Table,
    boxes: Boxes,
    examples: float,
    floor: float,
    sweeps: int,
    seed: int,
    room: tuple[Bits, Bits, Doubles, Flags],
    sums: Doubles,
) -> None:
    """Adds 1 and the density ratio to the rows of each draw, and to the last entry what holds for all."""
    np.random.seed(seed)
    words, choices = table.by_code.shape[1], len(table.variables)
    elsewhere, within, scratch, chosen = room
    price = max(math.log(choices + 1.0) - _DISCOUNT, 0.5)
    for box in range(len(boxes.rows)):
        _passing_others(boxes, box, _NONE, boxes.rows[box])
    for sweep in range(sweeps):
        _in_others(boxes, _NONE, elsewhere)
        inside, share = 0.0, floor
        for index in range(words):
            word = elsewhere[index]
            while word:
                row = 64 * index + popcount(~word & (word - np.uint64(1)))
                word &= word - np.uint64(1)
                inside, share = inside + table.weights[row, 0], share + table.weights[row, 1]
        outside = max(examples - inside, 0.0) + _STRAYS
        if sweep >= sweeps // 10:
            stray = outside / (examples + 1 + _STRAYS)
            sums[-1, 0], sums[-1, 1] = sums[-1, 0] + 1, sums[-1, 1] + stray
            for row in range(len(sums) - 1):
                if elsewhere[row // 64] >> np.uint64(row % 64) & np.uint64(1):
                    sums[row, 0], sums[row, 1] = sums[row, 0] + 1, sums[row, 1] + (1 - stray) / share
        high = _gamma(inside + 0.5) / share
        low = min(max(_gamma(outside) / (2 - share), 1e-3), high / 2)
        for box in range(len(boxes.rows)):
            _in_others(boxes, box, elsewhere)
            for variable in table.variables:
                if boxes.tested[box, variable] or np.random.random() * choices < _VISITS:
                    _passing_others(boxes, box, variable, within)
                    _gains(table, variable, within, elsewhere, math.log(high / low), high - low, scratch)
                    draw = (
                        _draw_range(table, variable, scratch[0], price, chosen)
                        if table.ordered[variable]
                        else _draw_set(table, variable, scratch, price, chosen)
                    )
                    if draw or boxes.tested[box, variable]:
                        _set_test(table, boxes, box, variable, draw, chosen)


@helper
def _gamma(shape: float) -> float:
    """A gamma variate, by Wilson and Hilferty's cube of a normal one, boosted for small shapes."""
    normal = math.sqrt(-2 * math.log(1 - np.random.random())) * math.cos(2 * math.pi * np.random.random())
    ninth = 1 / (9 * (shape + 1))
    return (
        (shape + 1)
        * max(1 - ninth + normal * math.sqrt(ninth), 0.05) ** 3
        * (1 - np.random.random()) ** (1 / shape)
    )


@helper
def _gumbel() -> float:
    """Adding this to log weights and taking the largest draws one in proportion to its weight."""
    return -math.log(1e-300 - math.log(1 - np.random.random()))


@helper
def _in_others(boxes: Boxes, box: int, out: Bits) -> None:
    for index in range(len(out)):
        out[index] = 0
        for other in range(len(boxes.rows)):
            if other != box:
                out[index] |= boxes.rows[other, index]


@helper
def _passing_others(boxes: Boxes, box: int, variable: int, out: Bits) -> None:
    """The rows that pass a box's tests on all other variables."""
    untested = variable >= 0 and not boxes.tested[box, variable]
    for index in range(len(out)):
        out[index] = boxes.rows[box, index] if untested else boxes.tagged[box, index]
    for other in range(0 if untested else boxes.tested.shape[1]):
        if boxes.tested[box, other] and other != variable:
            for index in range(len(out)):
                out[index] &= boxes.passes[box, other, index]


@helper
def _set_test(table: Table, boxes: Boxes, box: int, variable: int, tested: bool, chosen: Flags) -> None:
    boxes.tested[box, variable] = tested
    passes, first = boxes.passes[box, variable], table.offsets[variable]
    for index in range(len(passes)):
        passes[index] = 0
    for code in range(table.offsets[variable + 1] - first if tested else 0):
        if chosen[code]:
            for index in range(len(passes)):
                passes[index] |= table.by_code[first + code, index]
    _passing_others(boxes, box, _NONE, boxes.rows[box])


@helper
def _gains(
    table: Table, variable: int, within: Bits, elsewhere: Bits, reward: float, rent: float, out: Doubles
) -> None:
    """For each code, the log-likelihood that taking it adds, and the share of the table that it brings."""
    for code in range(table.offsets[variable + 1] - table.offsets[variable]):
        out[0, code] = out[1, code] = 0.0
    for index in range(len(within)):
        word = within[index] & ~elsewhere[index]
        while word:
            row = 64 * index + popcount(~word & (word - np.uint64(1)))
            word &= word - np.uint64(1)
            code, share = table.codes[variable, row], table.weights[row, 1]
            out[0, code] += reward * table.weights[row, 0] - rent * share - table.weights[row, 2]
            out[1, code] += share


@helper
def _draw_range(table: Table, variable: int, gains: Doubles, price: float, chosen: Flags) -> bool:
    """Draw a run of bins into `chosen`, or give False for no test at all."""
    first, bins = table.offsets[variable], table.ordered[variable]
    size, best = table.offsets[variable + 1] - first, price + _gumbel()
    for code in range(size):
        best += gains[code]
    chosen[bins] = size > bins and gains[bins] > 0
    start = stop = 0
    for low in range(bins):
        gain = (gains[bins] if chosen[bins] else 0.0) - table.costs[first + low] - 1
        for high in range(low + 1, bins + 1):
            gain += gains[high - 1]
            value = gain - (table.costs[first + high] if high < bins else 0.0)
            if value > best - 6 and high - low + chosen[bins] < size:
                value += _gumbel()
                if value > best:
                    best, start, stop = value, low, high
    for code in range(bins):
        chosen[code] = start <= code < stop
    return stop > 0


@helper
def _draw_set(table: Table, variable: int, scratch: Doubles, price: float, chosen: Flags) -> bool:
    """Draw a set of values into `chosen`, or give False for no test at all.

    A value is likelier to be named the more common it is among the rows that pass the other tests.
    """
    gains, shares, ratios = scratch[0], scratch[1], scratch[2]
    size, other = table.offsets[variable + 1] - table.offsets[variable], table.others[variable]
    best, whole = price + _gumbel(), 1e-12
    for code in range(size):
        best, whole = best + gains[code], whole + shares[code]
    certain = 0.0  # the part of large gains that `exp` cannot hold
    for code in range(size):
        usual = size * shares[code] / whole + 0.02
        shares[code] = usual * math.sqrt(usual) * (code != other)
        ratios[code] = math.exp(min(gains[code], 30.0))
        certain += max(gains[code] - 30.0, 0.0) * (code != other)
    drawn, evenly = 0.0, False
    for expected in _SET_SIZES:
        if expected < 0 and other >= 0:
            continue
        named = min(expected, size / 2) if expected > 0 else max(size + expected, size / 2)
        odds = named / (size - named) * (0.05 if other >= 0 else 1.0)
        value, product = certain - math.log(len(_SET_SIZES)) + _gumbel(), 1.0
        for code in range(size):
            prior = odds * shares[code] if expected > 0 else odds
            product *= (1 + prior * ratios[code]) / (1 + prior)
            if not 1e-200 < product < 1e200:
                value, product = value + math.log(product), 1.0
        if value + math.log(product) > best:
            best, drawn, evenly = value + math.log(product), odds, expected < 0
    for code in range(size if drawn else 0):
        odds = drawn * (1.0 if evenly else shares[code]) * ratios[code]
        chosen[code] = np.random.random() * (1 + odds) < odds
    return drawn > 0
