"""Extremely randomised trees, each of which tells some of the examples from a few hundred other rows.

They see what circuits blur: sharp edges, and columns that matter only together.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.codes import Codes, Domains, Doubles, Examples, Flags, Ints
from pcquery.learning.kernels.runtime import helper, kernel, map_in_threads

RowNumbers = NDArray[np.uint32]  # unsigned, which spares numba the check for a negative index

_TREES = 32  # for each training set; the score from all the examples is the mean of all their trees
_MAX_BAG_EXAMPLES = 256  # more would cost time, and tell a tree of this size little more
_BAG_SHARE = 0.9  # of the examples, so that trees differ
_BAG_ROWS = 400  # of the table, which together weigh as much as the examples in the bag
_POOL_ROWS = 16 * _BAG_ROWS  # from which those are drawn

# A node is split only if it holds this many of the table's rows, and this much of their weight for each
# example. A purer node would be split on the unlabeled members of the concept.
_MIN_NODE_ROWS = 8
_MIN_IMPURITY = 0.03
_DRAWS_PER_TRY = 3  # a drawn split that leaves one side empty is drawn again, so many times on average
SET_DISCOUNT = 0.6  # on the gain of a set of values, which was fitted, where a cut was only drawn
_LONE_VALUE_CHANCE = 0.5  # that a value of just one example goes with the examples

# A node that waits to be split: its stretches of the bag and of the scored rows.
_NODE = np.dtype((np.record, [(name, "i8") for name in ("bag_start", "bag_stop", "start", "stop")]))


class TreeData(NamedTuple):
    """The rows that a tree is grown on or scores."""

    codes: Codes
    positive: Doubles  # each row's weight as an example
    other: Doubles  # and as a row of the table, or a known negative
    row_weight: float  # of one row of the table
    sizes: Ints  # these three as in `Domains`
    ordered: Ints
    others: Ints


class TreeScratch(NamedTuple):
    positive: Doubles  # a node's weights by code
    other: Doubles
    left: Flags  # the codes that go left under the split on trial
    best_left: Flags  # and under the best so far
    stack: np.ndarray  # of dtype _NODE

    @classmethod
    def of(cls, codes: int, bag: int) -> "TreeScratch":
        return cls(
            positive=np.zeros(codes),
            other=np.zeros(codes),
            left=np.zeros(codes, bool),
            best_left=np.zeros(codes, bool),
            stack=np.zeros(bag + 1, _NODE),
        )


def forest_scores(
    sample: Codes, training_sets: list[Examples], negatives: Codes, rows: Codes, domains: Domains, seed: int
) -> Doubles:
    """Return the mean purity of the leaves that `rows` reach, as [training set, row]."""
    pool, tries = sample[:, :_POOL_ROWS], round(math.sqrt(len(domains)))

    def grow(task: tuple[Examples, np.random.Generator]) -> Doubles:
        examples, random = task
        codes = np.concatenate([rows, examples.codes, pool, negatives], axis=1)
        first_example, first_other, first_negative = np.cumsum(
            [part.shape[1] for part in (rows, examples.codes, pool)]
        )
        bagged = min(math.ceil(_BAG_SHARE * len(examples.sizes)), _MAX_BAG_EXAMPLES)
        positive, other = np.zeros((2, codes.shape[1]))
        positive[first_example:first_other] = other[first_negative:] = 1
        other[first_other:first_negative] = row_weight = bagged / _BAG_ROWS
        data = TreeData(
            codes=codes,
            positive=positive,
            other=other,
            row_weight=row_weight,
            sizes=domains.sizes,
            ordered=domains.ordered,
            others=domains.others,
        )
        scratch, votes = TreeScratch.of(domains.sizes.max(), 2 * bagged + _BAG_ROWS), np.zeros(rows.shape[1])
        bags = np.hstack([
            first_example + _draw_examples(random, examples, bagged),
            random.integers(first_other, first_negative, (_TREES, _BAG_ROWS)),
            first_negative + _draw_distinct(random, negatives.shape[1], bagged),
        ])  # fmt: skip
        grow_trees(
            data,
            bags.astype(np.uint32),
            np.zeros(len(votes), np.uint32),
            tries,
            random.integers(2**31),
            scratch,
            votes,
        )
        return votes / _TREES

    generators = np.random.default_rng(seed).spawn(len(training_sets))
    return np.array(map_in_threads(grow, zip(training_sets, generators, strict=True)))


def _draw_examples(random: np.random.Generator, examples: Examples, most: int) -> Ints:
    """Draw, for each tree, one random example from each of `most` random groups."""
    groups, sizes = _draw_distinct(random, len(examples.sizes), most), examples.sizes
    members = random.integers(sizes[groups])
    return np.argsort(examples.groups, kind="stable")[(sizes.cumsum() - sizes)[groups] + members]


def _draw_distinct(random: np.random.Generator, count: int, most: int) -> Ints:
    """Draw, for each tree, up to `most` of the numbers below `count`, without repeats."""
    return random.permuted(np.tile(np.arange(count), (_TREES, 1)), axis=1)[:, :most]


@kernel
def grow_trees(
    data: TreeData,
    bags: RowNumbers,
    scored: RowNumbers,
    tries: int,
    seed: int,
    scratch: TreeScratch,
    votes: Doubles,
) -> None:
    """Grow a tree on each bag of rows, and add its leaves' purities to `votes`, which has the first rows.

    Each split is the best of `tries` random ones. The bags get reordered, and `scored` is scratch space.
    """
    np.random.seed(seed)
    for tree in range(len(bags)):
        for row in range(len(scored)):
            scored[row] = row
        _grow_tree(data, bags[tree], scored, tries, scratch, votes)


@helper
def _grow_tree(
    data: TreeData, bag: RowNumbers, scored: RowNumbers, tries: int, scratch: TreeScratch, votes: Doubles
) -> None:
    """Grow one tree. The scored rows go down it as it grows, so it is never stored."""
    zero = np.int64(0)  # numba would compile `_push` again for a literal 0
    depth = _push(scratch.stack, zero, zero, len(bag), zero, len(scored))
    while depth:
        depth -= 1
        node = scratch.stack[depth]
        bag_start, bag_stop, start, stop = node.bag_start, node.bag_stop, node.start, node.stop
        members, positive, other = bag[bag_start:bag_stop], 0.0, 0.0
        for row in members:
            positive, other = positive + data.positive[row], other + data.other[row]
        variable = -1
        if positive > 0 and other > max(_MIN_IMPURITY * positive, _MIN_NODE_ROWS * data.row_weight):
            variable = _best_split(data, members, positive, other, tries, scratch)
        if variable >= 0:
            bag_middle = bag_start + partition(data.codes[variable], scratch.best_left, members)
            middle = start + partition(data.codes[variable], scratch.best_left, scored[start:stop])
            depth = _push(scratch.stack, depth, bag_start, bag_middle, start, middle)
            depth = _push(scratch.stack, depth, bag_middle, bag_stop, middle, stop)
        elif positive > 0:
            for row in scored[start:stop]:
                votes[row] += positive / (positive + other + data.row_weight)


@helper
def _push(stack: np.ndarray, depth: int, bag_start: int, bag_stop: int, start: int, stop: int) -> int:
    node = stack[depth]
    node.bag_start, node.bag_stop, node.start, node.stop = bag_start, bag_stop, start, stop
    return depth + 1


@helper
def _best_split(
    data: TreeData, rows: RowNumbers, positive: float, other: float, tries: int, scratch: TreeScratch
) -> int:
    """Return the variable of the best of a few random splits, or -1. Its codes go into `best_left`."""
    best, best_variable, tried = 1e-9, -1, 0
    for _ in range(_DRAWS_PER_TRY * tries):
        variable = int(np.random.random() * len(data.codes))
        gain = draw_split(data, variable, rows, positive, other, scratch)
        if gain > best:
            best, best_variable = gain, variable
            for code in range(data.sizes[variable]):
                scratch.best_left[code] = scratch.left[code]
        if gain >= 0:
            tried += 1
        if tried == tries:
            break
    return best_variable


@helper
def draw_split(
    data: TreeData, variable: int, rows: RowNumbers, positive: float, other: float, scratch: TreeScratch
) -> float:
    """Draw the codes that go into `scratch.left`. Return the Gini gain, or -1 if a side is empty.

    `positive` and `other` are the weights of all these rows.
    """
    codes, size, left = data.codes[variable], data.sizes[variable], scratch.left
    for code in range(size):
        scratch.positive[code] = scratch.other[code] = 0.0
    for row in rows:
        scratch.positive[codes[row]] += data.positive[row]
        scratch.other[codes[row]] += data.other[row]
    cut = codes[rows[int(np.random.random() * len(rows))]] + np.random.random() * 2
    cut = max(1, int(cut + codes[rows[int(np.random.random() * len(rows))]]) // 2)  # between two random rows
    is_set, rare = size > 2 and not data.ordered[variable], data.others[variable]
    left_positive = left_other = 0.0
    for code in range(size):
        if not is_set:
            left[code] = code < cut
        elif scratch.positive[code] * other <= scratch.other[code] * positive or code == rare:
            left[code] = False
        else:  # one example alone is weak evidence for a value, and none for one of thousands
            left[code] = scratch.positive[code] > 1 or (rare < 0 and np.random.random() < _LONE_VALUE_CHANCE)
        left_positive += scratch.positive[code] if left[code] else 0.0
        left_other += scratch.other[code] if left[code] else 0.0
    right_positive, right_other = positive - left_positive, other - left_other
    if min(left_positive + left_other, right_positive + right_other) < 1e-9:
        return -1.0
    gain = _gini(positive, other) - _gini(left_positive, left_other) - _gini(right_positive, right_other)
    return max(gain, 0.0) * (SET_DISCOUNT if is_set else 1.0)


@helper
def _gini(positive: float, other: float) -> float:
    return positive * other / (positive + other)


@helper
def partition(codes: Codes, left: Flags, rows: RowNumbers) -> int:
    """Move the rows whose code goes left to the front, and count them."""
    count = np.uint64(0)
    for place in range(len(rows)):
        row = rows[place]
        rows[place], rows[count] = rows[count], row
        count += np.uint64(left[codes[row]])
    return int(np.int64(count))
