"""A mixture of random trees that each tell some of the examples from a few hundred other rows.

It sees what the smooth circuits blur: sharp edges, and columns that matter only together.
"""

import math
from typing import NamedTuple

import numpy as np

from pcquery.engine.codes import Codes, Domains
from pcquery.engine.runtime import helper, kernel, spread
from pcquery.engine.search.scan import Doubles, Flags, Ints

_TREES = 32  # for each subset
_EXAMPLES = 256  # that a tree is grown on, at most
_BAG = 0.9
_ROWS = 400
_ZERO = np.int64(0)  # a plain 0 would be compiled for apart
_FEWEST_ROWS = 8  # in a node that is split


class Shape(NamedTuple):
    sizes: Ints
    ordered: Ints
    others: Ints
    tries: int  # random splits to choose from


def forest(
    sample: Codes, subsets: list[Codes], negatives: Codes, rows: Codes, domains: Domains, seed: int
) -> Doubles:
    """The mean purity of the leaves that `rows` reach, in trees grown on each subset of the examples."""
    shape = Shape(domains.sizes, domains.ordered, domains.others, round(len(domains) ** 0.5))
    sample = sample[:, : 16 * _ROWS]

    def grow(task: tuple[Codes, np.random.Generator]) -> Doubles:
        examples, random = task
        codes = np.concatenate([rows, examples, sample, negatives], axis=1)
        liked, other, refused = np.cumsum([part.shape[1] for part in (rows, examples, sample)])
        grown_on = min(math.ceil(_BAG * examples.shape[1]), _EXAMPLES)
        unit, weights, votes = grown_on / _ROWS, np.zeros((codes.shape[1], 2)), np.zeros(liked)
        weights[liked:other, 0], weights[other:refused, 1], weights[refused:, 1] = 1, unit, 1
        for _ in range(_TREES):
            bag = np.r_[
                liked + random.permutation(examples.shape[1])[:grown_on],
                random.integers(other, refused, _ROWS),
                refused + random.permutation(negatives.shape[1])[:grown_on],
            ]
            _tree(
                codes,
                weights,
                shape,
                bag,
                np.arange(liked),
                unit,
                random.integers(2**31),
                _room(shape, bag),
                votes,
            )
        return votes / _TREES

    return np.array(spread(grow, zip(subsets, np.random.default_rng(seed).spawn(len(subsets)), strict=True)))


def _room(shape: Shape, bag: Ints) -> tuple[Doubles, Flags, Ints]:
    widest = shape.sizes.max()
    return np.zeros((widest, 2)), np.zeros((2, widest), bool), np.zeros((len(bag) + 1, 4), np.int64)


@kernel
def _tree(
    codes: Codes,
    weights: Doubles,
    shape: Shape,
    bag: Ints,
    scored: Ints,
    unit: float,
    seed: int,
    room: tuple[Doubles, Flags, Ints],
    votes: Doubles,
) -> None:
    """Grow a tree on the rows in `bag`, and add its vote for each row in `scored`. Both get reordered."""
    np.random.seed(seed)
    masses, sides, waiting = room
    depth = _put(waiting, _ZERO, _ZERO, len(bag), _ZERO, len(scored))
    while depth:
        depth -= 1
        start, stop, first, last = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3]
        liked = rest = 0.0
        for row in bag[start:stop]:
            liked, rest = liked + weights[row, 0], rest + weights[row, 1]
        best, variable, side, tries = 1e-9, -1, 0, 0
        if liked > 0 and rest > max(0.03 * liked, _FEWEST_ROWS * unit):
            for _ in range(3 * shape.tries):
                tried = int(np.random.random() * len(codes))
                gain = _split(
                    codes[tried], weights, shape, tried, bag[start:stop], liked, rest, masses, sides[1 - side]
                )
                if gain > best:
                    best, variable, side = gain, tried, 1 - side
                tries += gain >= 0
                if tries == shape.tries:
                    break
        if variable >= 0:
            middle = start + _partition(codes[variable], sides[side], bag[start:stop])
            between = first + _partition(codes[variable], sides[side], scored[first:last])
            depth = _put(waiting, depth, start, middle, first, between)
            depth = _put(waiting, depth, middle, stop, between, last)
        elif liked > 0:
            for row in scored[first:last]:
                votes[row] += liked / (liked + rest + unit)


@helper
def _put(waiting: Ints, depth: int, start: int, stop: int, first: int, last: int) -> int:
    """Put a node on the stack, as its stretches of the bag and of the scored rows."""
    waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3] = start, stop, first, last
    return depth + 1


@helper
def _split(
    codes: Codes,
    weights: Doubles,
    shape: Shape,
    variable: int,
    rows: Ints,
    liked: float,
    rest: float,
    masses: Doubles,
    left: Flags,
) -> float:
    """Draw the codes that go `left`. Gives the fall in Gini impurity, or -1 if one side is empty."""
    size, a, b = shape.sizes[variable], 0.0, 0.0
    for code in range(size):
        masses[code, 0] = masses[code, 1] = 0.0
    for row in rows:
        masses[codes[row], 0] += weights[row, 0]
        masses[codes[row], 1] += weights[row, 1]
    cut = codes[rows[int(np.random.random() * len(rows))]] + np.random.random() * 2
    cut = max(1, int(cut + codes[rows[int(np.random.random() * len(rows))]]) // 2)
    is_set = size > 2 and not shape.ordered[variable]
    for code in range(size):
        if not is_set:
            left[code] = code < cut
        elif masses[code, 0] * rest <= masses[code, 1] * liked or code == shape.others[variable]:
            left[code] = False
        else:  # one example alone is weak evidence for a value, and none for one of thousands
            left[code] = masses[code, 0] > 1 or (shape.others[variable] < 0 and np.random.random() < 0.5)
        a, b = a + left[code] * masses[code, 0], b + left[code] * masses[code, 1]
    if min(a + b, liked + rest - a - b) < 1e-9:
        return -1.0
    gain = liked * rest / (liked + rest) - a * b / (a + b) - (liked - a) * (rest - b) / (liked + rest - a - b)
    return max(gain, 0.0) * (0.6 if is_set else 1.0)  # a set was fitted, where a cut was only drawn


@helper
def _partition(codes: Codes, left: Flags, rows: Ints) -> int:
    """Move the rows whose code goes left to the front, and count them."""
    count = 0
    for place in range(len(rows)):
        row = rows[place]
        rows[place], rows[count] = rows[count], row
        count += left[codes[row]]
    return count
