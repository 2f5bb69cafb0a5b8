"""The scorers, and the stages that turn their scores into chances."""

import numpy as np
import pytest

from pcquery.learning.kernels.codes import Coarsening, Domains, Problem
from pcquery.learning.kernels.ranks import normal_scores
from pcquery.learning.kernels.scoring import forest, neighbours
from pcquery.learning.kernels.scoring.chances import Calibration, best_cut
from pcquery.learning.kernels.scoring.folds import CrossValidated, Folds
from pcquery.learning.kernels.scoring.rows import WeightedSample, choose_rows
from pcquery.learning.kernels.scoring.scorers import SCORERS
from tests.learning.kernels.enumeration import compiled, random_rows
from tests.learning.kernels.search.test_search import DOMAINS, SIZES

CODES = random_rows(SIZES, 2000, 0)
TRUTH = (CODES[0] < 2) & (CODES[1] < 2)


def test_a_split_gains_the_fall_in_gini_impurity():
    positive, other, rows = 1.0 * TRUTH, 0.1 * ~TRUTH, np.arange(0, 2000, 3)
    data = forest.TreeData(CODES, positive, other, 0.1, DOMAINS.sizes, DOMAINS.ordered, DOMAINS.others)

    def impurity(part):
        """The weight of the pairs of rows that disagree, per unit of weight."""
        return np.outer(positive[part], other[part]).sum() / (positive + other)[part].sum()

    for variable, discount in (0, 1), (1, forest.SET_DISCOUNT):
        scratch, column = forest.TreeScratch.of(7, len(rows)), CODES[variable]
        gain = compiled(forest.draw_split)(
            data, variable, rows, positive[rows].sum(), other[rows].sum(), scratch
        )
        sides = rows[scratch.left[column[rows]]], rows[~scratch.left[column[rows]]]
        expected = discount * (impurity(rows) - sum(map(impurity, sides))) if len(sides[1]) else -1
        assert gain == pytest.approx(expected)
        moved = rows.copy()
        count = compiled(forest.partition)(column, scratch.left, moved)
        assert (sorted(moved[:count]), sorted(moved[count:])) == tuple(map(list, sides))


def test_a_tree_votes_the_purity_of_each_leaf():
    codes, votes = CODES[3:4].copy(), np.zeros(2000)
    liked = np.arange(2000) % np.where(codes[0], 2, 10) == 0
    data = forest.TreeData(
        codes, 1.0 * liked, 1.0 * ~liked, 1.0, np.array([2]), np.array([0]), np.array([-1])
    )
    scored = np.arange(2000, dtype=np.uint32)
    forest.grow_trees(data, np.arange(2000)[None], scored, 1, 0, forest.TreeScratch.of(2, 2000), votes)
    purity = np.bincount(codes[0], liked) / np.bincount(codes[0])
    assert votes == pytest.approx(purity[codes[0]], rel=0.002)


@pytest.mark.parametrize("scorer", SCORERS, ids=lambda scorer: scorer.name)
def test_each_scorer_puts_the_concept_first_also_without_a_fold(scorer):
    rows = choose_rows(Problem(DOMAINS, CODES, CODES[:, TRUTH][:, :40], CODES[:, :0], 2000), 0)
    inside = TRUTH[rows.sample.places]
    models = list(scorer.score(rows))
    assert len(models) == 1 + rows.folds.count
    for scores in models:
        assert (scores[rows.table][inside][:, None] > scores[rows.table][~inside]).mean() > 0.95


@pytest.mark.parametrize("examples", [1, 2, 4, 7, 60, 61, 200, 201])
def test_no_model_sees_the_examples_that_it_is_judged_on(examples):
    folds = Folds.of(np.arange(examples))
    everything, *by_fold = folds.training_sets()
    refits = folds.box_training_sets()
    assert everything.all()
    for sets in by_fold, [refits[fold % len(refits)] for fold in range(folds.count)]:
        seen = folds.held_out(CrossValidated.of([everything, *sets]))
        assert seen.tolist() == [False] * (examples if examples > 1 else 0)
        assert all(each.any() for each in sets)


def test_neighbours_are_the_most_alike_by_cosine():
    codes = random_rows([3, 5, 2, 9] * 3 + [4, 4], 700, 0)
    marks = np.concatenate([np.eye(9)[column] for column in codes], axis=1)
    marks -= marks[20:].mean(axis=0)
    marks /= np.linalg.norm(marks, axis=1, keepdims=True)
    cosines, near = marks @ marks.T, neighbours.nearest_neighbours(codes, 20)
    best = -np.sort(-cosines[:, 20:])[:, : neighbours.NEIGHBOURS]
    assert np.take_along_axis(cosines, near, 1) == pytest.approx(best, abs=1e-6)


def test_smoothing_is_a_random_walk_that_may_stop_at_each_step():
    random = np.random.default_rng(0)
    near, scores, weight = random.integers(0, 50, (50, 3)), random.random((2, 50)), 0.6
    step = weight * np.eye(50)[near].mean(axis=1)
    *stopped, going = (np.linalg.matrix_power(step, steps) for steps in range(neighbours.ROUNDS + 1))
    ends = (1 - weight) * sum(stopped) + going
    assert neighbours.smooth_scores(scores, near, weight) == pytest.approx(scores @ ends.T)


def test_rare_values_cannot_be_told_from_those_that_have_no_code():
    domains = Domains(np.array([4]), np.array([0]), np.array([0]), np.array([False]), others=np.array([3]))
    [lookup] = Coarsening.of(np.array([0.5, 0.001, 0.001, 0.498]), domains).lookups
    assert lookup.tolist() == [0, 1, 1, 1]


def test_the_share_of_a_concept_is_told_from_held_out_ranks():
    scores, shares = np.random.default_rng(0).normal(size=20_000), np.full(20_000, 1 / 20_000)
    normal = normal_scores(scores, shares)
    for share in 0.02, 0.2:
        inside = scores > np.quantile(scores, 1 - share)
        chances = Calibration.of(normal[inside][:200], np.ones(200), 1e-3).chances(normal)
        assert chances.mean() == pytest.approx(share, rel=0.3)
        assert (chances >= best_cut(chances, shares, chances.mean())).mean() == pytest.approx(share, rel=0.3)


def test_thinned_rows_still_stand_for_the_table():
    codes = random_rows([10], 40_000, 0)
    rows = WeightedSample.uniform(codes).thinned(1.0 * codes[0], 0)
    assert len(rows.shares) < 12_000
    assert np.bincount(rows.codes[0], rows.shares) == pytest.approx(np.full(10, 0.1), abs=0.02)
    assert np.array_equal(codes[:, rows.places], rows.codes)
