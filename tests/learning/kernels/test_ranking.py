"""The scorecard's kernels, each against plain enumeration, and the fit on chances of a known shape."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from pcquery.learning.kernels.ranking import least_squares
from pcquery.learning.kernels.ranking.least_squares import SHARED, CandidateTests
from pcquery.learning.kernels.ranking.points import RankingTarget, fit_scorecard
from pcquery.learning.kernels.search.space import CodeTest
from tests.learning.kernels.search import test_search

DOMAINS = replace(test_search.DOMAINS, missing=np.array([6, -1, -1, -1, -1, -1]))
ROWS = 3000


def candidates(seed=0):
    random = np.random.default_rng(seed)
    codes = np.array([random.integers(size, size=ROWS) for size in DOMAINS.sizes], np.uint16)
    space = test_search.space_of(codes, np.ones(ROWS), DOMAINS)
    return CandidateTests(space, np.full(ROWS, 1 / ROWS), np.ones(6, bool), np.zeros(6, bool)), codes


def fitted(rows, chances, parts):
    return fit_scorecard(rows, RankingTarget(chances, rows.shares), parts)


def logistic(logits):
    return 1 / (1 + np.exp(-logits))


def test_sums_by_code_are_those_of_a_loop():
    (rows, codes), random = candidates(), np.random.default_rng(1)
    values, branch_of = random.normal(size=ROWS) * (random.random(ROWS) < 0.8), random.integers(3, size=ROWS)
    naive = [
        [
            values[(branch_of == branch) & (codes[variable] == code)].sum()
            for variable, size in enumerate(DOMAINS.sizes)
            for code in range(size)
        ]
        for branch in range(3)
    ]
    assert rows.sum_by_code(values, branch_of, 3) == pytest.approx(np.array(naive))


def test_the_gram_matrix_grows_a_few_columns_at_a_time():
    random = np.random.default_rng(0)
    columns, weights, products = random.normal(size=(5, 40)), random.random(40), np.zeros((5, 5))
    least_squares.weighted_products(columns[:2], weights, 0, products)
    least_squares.weighted_products(columns, weights, 2, products)
    assert products == pytest.approx((columns * weights) @ columns.T)


def every_choice(variable, left, mass):
    """Sets of codes. Values are taken in the order of their mean residuals, from either end."""
    if DOMAINS.tags[variable]:
        return [[1]]
    if variable == 0:
        runs = [list(range(*ends)) for ends in combinations(range(7), 2) if ends != (0, 6)]
        tails = [run for run in runs if {0, 5} & set(run) and left[run].sum() > 0]
        return [[6], *tails, *(run for run in runs if not {0, 5} & set(run) and mass[run].sum() >= 0.2)]
    means = left / (mass + 0.003)
    order = [code for code in np.argsort(means) if code != DOMAINS.others[variable]]
    ends = [code for code in order if means[code] < 0], [code for code in order[::-1] if means[code] > 0]
    return [end[:count] for end in ends for count in (1, 2) if end]


def test_the_best_test_of_each_variable_is_the_best_of_all():
    rows, _ = candidates()
    for seed in range(30):
        random = np.random.default_rng(seed)
        masses = [random.dirichlet(np.ones(size)) for size in DOMAINS.sizes]
        lefts = [random.normal(size=size) for size in DOMAINS.sizes]
        gains, chosen = np.zeros(6), np.zeros(DOMAINS.offsets[-1], bool)
        least_squares.best_tests(
            rows.variables(0.0), np.concatenate(lefts), np.concatenate(masses), 1.0, gains, chosen
        )
        for variable, (left, mass) in enumerate(zip(lefts, masses, strict=True)):
            gain, best = max(
                (least_squares.gain(left[codes].sum(), mass[codes].sum(), 1.0, 0.0), sorted(codes))
                for codes in every_choice(variable, left, mass)
            )
            assert gains[variable] == pytest.approx(gain)
            assert np.flatnonzero(np.split(chosen, DOMAINS.offsets[1:])[variable]).tolist() == best


def test_a_sum_of_conditions_is_found_with_its_proportions():
    rows, codes = candidates()
    card = fitted(rows, logistic(2.0 * (codes[1] == 2) - 1.0 * (codes[4] == 1) - 1), parts=1)
    assert [(line.test, line.branch) for line in card.lines] == [
        (CodeTest(1, 0b100), SHARED),
        (CodeTest(3, 0b10), SHARED),
    ]
    assert [line.points for line in card.lines] == pytest.approx([40, -20], abs=2)


def test_a_category_is_named_in_one_line_at_most():
    rows, codes = candidates()
    for seed in range(10):
        effects = np.random.default_rng(seed).normal(size=DOMAINS.sizes[1])
        card = fitted(rows, logistic(effects[codes[1]] - 1), parts=1)
        sets = [line.test.codes for line in card.lines if line.test.variable == 1]
        assert sets and sum(sets).bit_count() == sum(map(int.bit_count, sets))


def test_a_missing_value_gets_the_average_unless_it_is_evidence():
    rows, codes = candidates()
    low, missing = codes[0] < 3, codes[0] == 6
    [line] = fitted(rows, logistic(2.0 * low + 1.0 * missing - 1), parts=1).lines
    assert (line.test, line.points, line.if_missing) == (CodeTest(0, 0b111), 40, pytest.approx(20, abs=1))
    lines = fitted(rows, logistic(2.0 * low - 2.0 * missing - 1), parts=1).lines
    assert [line.points < 0 for line in lines if line.test.codes == 1 << 6] == [True]
    assert not any(line.if_missing for line in lines)


def test_a_union_gets_a_branch_for_each_part():
    rows, codes = candidates()
    parts = (codes[1] == 0) * 2.5 + (codes[3] == 1) * 2.5, (codes[2] == 1) * 2.5 + (codes[3] == 0) * 2.5
    chances = logistic(np.maximum(*parts) - 4)
    card = fitted(rows, chances, parts=2)
    sums = np.zeros((len(card.bases) + 1, ROWS))
    for line in card.lines:
        sums[line.branch] += line.points * rows.column(line.test)
    scores = sums[SHARED] + (sums[:SHARED] + np.array(card.bases)[:, None]).max(axis=0)
    assert len(card.bases) == 2
    assert scores[chances > 0.5].min() > scores[chances < 0.5].max()


def test_chances_that_are_all_alike_give_no_line():
    assert fitted(candidates()[0], np.full(ROWS, 0.3), parts=2).lines == ()
