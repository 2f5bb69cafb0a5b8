"""The Gibbs sampler of boxes, against plain arithmetic and enumeration."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest

from pcquery.learning.kernels.bitsets import pack, unpack
from pcquery.learning.kernels.scoring import gibbs
from pcquery.learning.kernels.search.space import CodeTest
from tests.learning.kernels.enumeration import compiled, random_rows
from tests.learning.kernels.search.test_search import OBJECTIVES, SIZES, space_of, weights_of

CODES = random_rows(SIZES, 2000, 0)
TRUTH = (CODES[0] < 2) & (CODES[1] < 2)
ROWS = gibbs.ChainRows.of(space_of(CODES, 1.0 * TRUTH), 1.0)
DRAWS = 20_000


def gains_of(gain, share=0.0):
    found = gibbs.Gains(*np.zeros((3, 8)), np.zeros(8, bool))
    found.gain[: len(gain)], found.share[: len(gain)] = gain, share
    return found


def test_random_variates_have_their_means():
    assert np.mean([compiled(gibbs.gumbel)() for _ in range(DRAWS)]) == pytest.approx(
        np.euler_gamma, abs=0.06
    )
    for shape in 0.3, 4.0:
        assert np.mean([compiled(gibbs.gamma)(shape) for _ in range(DRAWS)]) == pytest.approx(shape, rel=0.08)


def test_boxes_keep_their_rows_as_tests_come_and_go():
    random = np.random.default_rng(0)
    tagged, passes = random.random((2, 2000)) < 0.9, np.ones((2, 3, 2000), bool)
    boxes = gibbs.ChainBoxes(pack(tagged), np.zeros((2, 3), bool), pack(passes), pack(tagged))
    out = pack(tagged[0])
    for _ in range(40):
        box, variable, tested, chosen = (
            *random.integers([2, 3]),
            random.random() < 0.7,
            random.random(7) < 0.7,
        )
        passes[box, variable] = True
        compiled(gibbs.passing_other_tests)(boxes, box, variable, out)
        assert np.array_equal(unpack(out, 2000), tagged[box] & passes[box].all(axis=0))
        compiled(gibbs.set_test)(ROWS, boxes, box, variable, tested, chosen)
        passes[box, variable] = chosen[CODES[variable]] | (not tested)
        compiled(gibbs.in_other_boxes)(boxes, -1, out)
        assert np.array_equal(unpack(out, 2000), (tagged & passes.all(axis=1)).any(axis=0))


def test_gains_are_sums_over_the_rows_that_only_this_box_could_hold():
    random, found = np.random.default_rng(0), gains_of([])
    weights, (within, elsewhere) = weights_of(*random.random((3, 2000))), random.random((2, 2000)) < 0.5
    compiled(gibbs.code_gains)(
        ROWS._replace(weights=weights), 0, pack(within), pack(elsewhere), 2.0, 3.0, found
    )
    for code in range(SIZES[0]):
        positive, table, negative = np.sum(weights[within & ~elsewhere & (CODES[0] == code)].tolist(), axis=0)
        assert (found.gain[code], found.share[code]) == pytest.approx(
            (2 * positive - 3 * table - negative, table)
        )


def distance(draw, gain, share, log_weights):
    """Sum the gaps between how often each set of codes is drawn and its weight. None stands for no test."""
    trials = (gains_of(gain, share) for _ in range(DRAWS))
    counts = Counter(
        tuple(np.flatnonzero(each.chosen[: len(gain)])) if draw(each) else None for each in trials
    )
    total = np.exp(list(log_weights.values())).sum()
    return sum(abs(counts[codes] / DRAWS - np.exp(value) / total) for codes, value in log_weights.items())


def test_ranges_are_drawn_by_their_weights():
    gain, costs, price = np.array([-1, 2, 1.5, 0.5, -2, -1, -0.5]), np.array([0, 1, 0.5, 1, 2, 1, 0]), 0.5
    weights = {None: gain.sum() + price}
    for low, high in combinations(range(7), 2):
        weights[tuple(range(low, high))] = gain[low:high].sum() - costs[low] - costs[high] - gibbs.RANGE_COST
    assert (
        distance(lambda each: compiled(gibbs.draw_range)(each, 6, 7, costs, price), gain, 0, weights) < 0.08
    )


def test_sets_are_drawn_by_their_weights():
    gain, share, price = np.array([2, 1, 0, -1, -2.0]), np.array([0.1, 0.3, 0.2, 0.2, 0.2]), 0.5
    common = np.array([gibbs.commonness.py_func(each / share.mean()) for each in share])
    priors = [gibbs.naming_odds.py_func(size, 5, -1) * common ** (size > 0) for size in gibbs.SET_SIZES]
    weights = {None: gain.sum() + price}
    for taken in map(np.array, product([False, True], repeat=5)):
        prior = np.mean([(odds**taken / (1 + odds)).prod() for odds in priors])
        weights[tuple(np.flatnonzero(taken))] = np.log(prior) + gain[taken].sum()
    assert distance(lambda each: compiled(gibbs.draw_set)(each, 5, -1, price), gain, share, weights) < 0.08


def test_the_chain_leaves_a_wrong_start_for_the_planted_box():
    space = space_of(CODES, 1.0 * (TRUTH & (TRUTH.cumsum() <= 30)))
    chances, ratios = gibbs.average_boxes(space, ((CodeTest(0, 0b111),),), OBJECTIVES[0], 200, 0)
    assert np.abs(chances - TRUTH).mean() < 0.02
    assert ratios.mean() == pytest.approx(1, abs=0.05)
