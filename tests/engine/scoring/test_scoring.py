"""The parts that judge each row's chance of belonging, against plain arithmetic."""

from collections import Counter
from functools import cache
from itertools import combinations, product

import numba
import numpy as np
import pytest

from pcquery.engine.bitsets import pack, unpack
from pcquery.engine.codes import Domains
from pcquery.engine.scoring import forest, gibbs, ratios
from pcquery.engine.scoring.calibration import best_cut, membership, normal_scores, quantiles
from pcquery.engine.scoring.neighbours import leaning, neighbours
from pcquery.engine.scoring.sample import StandIns
from pcquery.engine.search.space import Test as Condition
from tests.engine.enumeration import random_rows
from tests.engine.search.test_search import DOMAINS, GOALS, SIZES, space_of

CODES = random_rows(SIZES, 2000, 0)
TRUTH = (CODES[0] < 2) & (CODES[1] < 2)
SHAPE = forest.Shape(DOMAINS.sizes, DOMAINS.ordered, DOMAINS.others, 2)


@cache
def compiled(helper):
    """With a way in from Python."""
    return numba.njit(helper.py_func)


def table_of(weights):
    space = space_of(CODES, 1.0 * TRUTH)
    return gibbs.Table(
        CODES, space.by_code, weights, DOMAINS.offsets, DOMAINS.ordered, DOMAINS.others,
        space.costs, np.arange(3),
    )  # fmt: skip


def test_random_variates_have_their_means():
    assert np.mean([compiled(gibbs._gumbel)() for _ in range(20_000)]) == pytest.approx(
        np.euler_gamma, abs=0.06
    )
    for shape in 0.3, 4.0:
        assert np.mean([compiled(gibbs._gamma)(shape) for _ in range(20_000)]) == pytest.approx(
            shape, rel=0.08
        )


def test_boxes_keep_their_rows_as_tests_come_and_go():
    random, table = np.random.default_rng(0), table_of(np.zeros((2000, 3)))
    tagged, passes = random.random((2, 2000)) < 0.9, np.ones((2, 3, 2000), bool)
    boxes = gibbs.Boxes(pack(tagged), np.zeros((2, 3), bool), pack(passes), pack(tagged))
    out = pack(tagged[0])
    for _ in range(40):
        box, variable, tested, chosen = (
            *random.integers([2, 3]),
            random.random() < 0.7,
            random.random(7) < 0.7,
        )
        passes[box, variable] = True
        compiled(gibbs._passing_others)(boxes, box, variable, out)
        assert np.array_equal(unpack(out, 2000), tagged[box] & passes[box].all(axis=0))
        compiled(gibbs._set_test)(table, boxes, box, variable, tested, chosen)
        passes[box, variable] = chosen[CODES[variable]] | (not tested)
        compiled(gibbs._in_others)(boxes, -1, out)
        assert np.array_equal(unpack(out, 2000), (tagged & passes.all(axis=1)).any(axis=0))


def test_gains_are_sums_over_the_rows_that_only_this_box_could_hold():
    random, found = np.random.default_rng(0), np.zeros((3, 7))
    weights, (within, elsewhere) = random.random((2000, 3)), random.random((2, 2000)) < 0.5
    compiled(gibbs._gains)(table_of(weights), 0, pack(within), pack(elsewhere), 2.0, 3.0, found)
    own = within & ~elsewhere
    assert found[0] == pytest.approx(np.bincount(CODES[0, own], weights[own] @ [2, -3, -1]))
    assert found[1] == pytest.approx(np.bincount(CODES[0, own], weights[own, 1]))


def drawn_as(draw, size, log_weights):
    """The distance between how often each set of codes is drawn and its weight. None is no test."""
    chosen = np.zeros(8, bool)
    counts = Counter(tuple(np.flatnonzero(chosen[:size])) if draw(chosen) else None for _ in range(20_000))
    total = np.exp(list(log_weights.values())).sum()
    return sum(abs(counts[codes] / 20_000 - np.exp(value) / total) for codes, value in log_weights.items())


def test_ranges_are_drawn_by_their_weights():
    table, gains = table_of(np.zeros((2000, 3))), np.array([-1, 2, 1.5, 0.5, -2, -1, -0.5])
    costs, weights = np.r_[table.costs[:6], 0], {None: gains.sum() + 0.5}
    for low, high in combinations(range(7), 2):
        weights[tuple(range(low, high))] = gains[low:high].sum() - costs[low] - costs[high] - 1
    assert (
        drawn_as(lambda chosen: compiled(gibbs._draw_range)(table, 0, gains, 0.5, chosen), 7, weights) < 0.08
    )


def test_sets_are_drawn_by_their_weights():
    table, gains = table_of(np.zeros((2000, 3))), np.array([2, 1, 0, -1, -2.0])
    shares, weights = np.array([0.1, 0.3, 0.2, 0.2, 0.2]), {None: gains.sum() + 0.5}
    usual = (5 * shares + 0.02) ** 1.5
    priors = [
        usual * 1 / 4,
        usual,
        usual,
        np.full(5, 3.5 / 1.5),
    ]  # odds, for sets of 1, 2.5, 2.5 and 3.5 values
    for taken in map(np.array, product([False, True], repeat=5)):
        prior = np.mean([(odds**taken / (1 + odds)).prod() for odds in priors])
        weights[tuple(np.flatnonzero(taken))] = np.log(prior) + gains[taken].sum()

    def draw(chosen):
        return compiled(gibbs._draw_set)(table, 1, np.array([gains, shares, shares]), 0.5, chosen)

    assert drawn_as(draw, 5, weights) < 0.08


def test_the_chain_leaves_a_wrong_start_for_the_planted_box():
    space = space_of(CODES, 1.0 * (TRUTH & (TRUTH.cumsum() <= 30)))
    chances, found = gibbs.average_boxes(space, ((Condition(0, 0b111),),), GOALS[0], 200, 0)
    assert np.abs(chances - TRUTH).mean() < 0.02
    assert found.mean() == pytest.approx(1, abs=0.05)


def test_a_split_gains_what_gini_says():
    weights, rows = np.stack([TRUTH, 0.1 * ~TRUTH], axis=1), np.arange(0, 2000, 3)

    def impurity(part):
        return weights[part].sum(axis=0).prod() / weights[part].sum()

    for variable, discount in (0, 1), (1, 0.6):
        left, column = np.zeros(7, bool), CODES[variable]
        gain = compiled(forest._split)(
            column, weights, SHAPE, variable, rows, *weights[rows].sum(axis=0), np.zeros((7, 2)), left
        )
        sides = rows[left[column[rows]]], rows[~left[column[rows]]]
        if len(sides[1]):
            assert gain == pytest.approx(discount * (impurity(rows) - sum(map(impurity, sides))))
        moved = rows.copy()
        count = compiled(forest._partition)(column, left, moved)
        assert (sorted(moved[:count]), sorted(moved[count:])) == tuple(map(list, sides))


def test_a_tree_votes_the_purity_of_each_leaf():
    codes, shape = CODES[3:4].copy(), forest.Shape(np.array([2]), np.array([0]), np.array([-1]), 1)
    liked = np.arange(2000) % np.where(codes[0], 2, 10) == 0
    weights, votes = 1.0 * np.stack([liked, ~liked], axis=1), np.zeros(2000)
    forest._tree(
        codes, weights, shape, np.arange(2000), np.arange(2000), 1.0, 0, forest._room(shape, liked), votes
    )
    purity = np.bincount(codes[0], liked) / (np.bincount(codes[0]) + 1)
    assert votes == pytest.approx(purity[codes[0]])


def test_each_score_puts_the_concept_first():
    subsets, shares = [CODES[:, TRUTH][:, :40].copy()], ratios.code_shares(CODES, DOMAINS)
    for scores in (
        ratios.summed(ratios.factorised(subsets[0], shares, DOMAINS), CODES, DOMAINS),
        ratios.hidden_tree(CODES, subsets, CODES, ratios.Coarse.of(shares, DOMAINS), 0)[0],
        forest.forest(CODES, subsets, CODES[:, :0], CODES, DOMAINS, 0)[0],
    ):
        assert (scores[TRUTH][:, None] > scores[~TRUTH]).mean() > 0.95


def test_neighbours_are_the_most_alike_by_cosine():
    codes = random_rows([3, 5, 2, 9] * 3, 700, 0)
    marks = np.concatenate([np.eye(9)[column] for column in codes], axis=1)
    marks -= marks.mean(axis=0)
    marks /= np.linalg.norm(marks, axis=1, keepdims=True)
    cosines, near = marks @ marks.T, neighbours(codes, 20)
    assert np.take_along_axis(cosines, near, 1) == pytest.approx(-np.sort(-cosines[:, 20:])[:, :10])
    scores = leant = np.random.default_rng(0).random((2, 700))
    for _ in range(4):
        leant = 0.4 * scores + 0.6 * leant[:, near].mean(axis=2)
    assert leaning(scores, near, 0.6) == pytest.approx(leant)


def test_rare_values_cannot_be_told_from_those_that_have_no_code():
    domains = Domains(np.array([4]), np.array([0]), np.array([0]), np.array([False]), others=np.array([3]))
    [lookup] = ratios.Coarse.of(np.array([0.5, 0.001, 0.001, 0.498]), domains).lookups
    assert lookup.tolist() == [0, 1, 1, 1]


def test_quantiles_count_ties_half():
    found = quantiles(np.array([3.0, 1, 2, 2, 9]), np.array([0.2, 0.2, 0.2, 0.4, 0]))
    assert found == pytest.approx((np.array([0.9, 0.1, 0.5, 0.5, 1]) + 0.1) / 1.2)


def test_the_share_of_a_concept_is_told_from_held_out_ranks():
    scores = np.random.default_rng(0).normal(size=20_000)
    normal = normal_scores(quantiles(scores, np.full(20_000, 1 / 20_000)))
    for share in 0.02, 0.2:
        inside = scores > np.quantile(scores, 1 - share)
        chances, _ = membership(normal, normal[inside][:200], normal[:0], 1e-3)
        assert chances.mean() == pytest.approx(share, rel=0.3)
        cut = best_cut(chances, np.full(20_000, 1 / 20_000), chances.mean())
        assert (chances >= cut).mean() == pytest.approx(share, rel=0.3)


def test_thinned_rows_still_stand_for_the_table():
    codes = random_rows([10], 40_000, 0)
    rows = StandIns.uniform(codes).thinned(1.0 * codes[0], 0)
    assert len(rows.shares) < 12_000
    assert np.bincount(rows.codes[0], rows.shares) == pytest.approx(np.full(10, 0.1), abs=0.02)
    assert np.array_equal(codes[:, rows.places], rows.codes)
