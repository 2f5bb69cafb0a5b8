"""The clause search's kernels, each against plain enumeration."""

import math
from itertools import combinations, product

import numpy as np
import pytest

from pcquery.engine.codes import Domains
from pcquery.engine.scoring.ratios import code_shares
from pcquery.engine.scoring.sample import selected
from pcquery.engine.search import scan
from pcquery.engine.search.clauses import as_cnf, union_as_clauses
from pcquery.engine.search.climbing import Search, size
from pcquery.engine.search.scan import Goal
from pcquery.engine.search.space import Space, as_int, code_costs, passing
from pcquery.engine.search.space import Test as Condition
from tests.engine.enumeration import every_row, passes, random_rows

# Six bins and missing; five values; four values and all others; three tags of one column.
SIZES = [7, 5, 5, 2, 2, 2]
DOMAINS = Domains(
    np.array(SIZES),
    ordered=np.array([6, 0, 0, 0, 0, 0]),
    columns=np.array([0, 1, 2, 3, 3, 3]),
    tags=np.arange(6) > 2,
    roundness=np.r_[0, 1, 5, 1, 10, 1, np.zeros(17)],
    others=np.array([-1, -1, 4, -1, -1, -1]),
)
GOALS = [Goal(30.0, 0.0, 1e-3, 0.7), Goal(1.0, 0.1, 0.0, 0.001)]


def every_test(variable):
    if variable == 0:
        runs = [0, *((1 << high) - (1 << low) for low, high in combinations(range(7), 2))]
        return [Condition(0, run | missing) for run in runs for missing in (0, 64) if 0 < run | missing < 127]
    if variable == 3:
        return [Condition(3, tags, lacking) for tags in range(1, 8) for lacking in (False, True)]
    return [Condition(variable, codes) for codes in range(1, 31)]


def random_rule(random, groups):
    variables = [random.choice(4, random.integers(1, 3), replace=False) for _ in range(groups)]
    return tuple(
        tuple(every_test(v)[random.integers(len(every_test(v)))] for v in each.tolist()) for each in variables
    )


def space_of(codes, liked):
    weights = np.stack([liked / liked.sum(), np.full(len(liked), 1 / len(liked)), 0.0 * liked], axis=1)
    return Space(codes, weights, DOMAINS, code_costs(DOMAINS, code_shares(codes, DOMAINS)))


def worth(goal, recall, share, penalty):
    r, q = np.clip(recall, 1e-12, 1 - 1e-12), min(share + goal.floor, 1 - 1e-12)
    if goal.prior:
        return goal.examples * math.log(2 * goal.prior * r / (goal.prior + q)) - penalty
    divergence = r * math.log(r / q) + (1 - r) * math.log((1 - r) / (1 - q))
    return goal.examples * math.copysign(divergence, r - q) - penalty


@pytest.mark.parametrize("goal", GOALS)
def test_worth(goal):
    for mass in np.random.default_rng(0).random((50, 3)):
        assert scan.worth(goal, *mass) == pytest.approx(worth(goal, *mass))


def test_the_cost_of_a_set():
    assert scan.set_cost(9, 4) == pytest.approx(math.log(math.comb(9, 4) * 5))


@pytest.mark.parametrize("count", [1, 64, 130])
def test_masses_are_sums_over_the_rows(count):
    random, codes = np.random.default_rng(count), random_rows(SIZES, count, 0)
    space, rows = (
        space_of(codes, np.ones(count)).weighted(random.random((count, 3))),
        random.random(count) < 0.6,
    )
    assert space.mass(as_int(rows)) == pytest.approx(space.weights[rows].sum(axis=0))
    found, expected = np.zeros((2, sum(SIZES), 3))
    scan.tally(space._table, space._words(as_int(rows)), 1.0, found)
    for offset, column in zip(DOMAINS.offsets, codes, strict=False):
        np.add.at(expected, offset + column[rows], space.weights[rows])
    expected[space._table.common] = 0
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("variable", range(4))
def test_the_best_test_is_the_best_of_all(goal, variable):
    """The kernels are greedy, so this holds where a test stands out, as it does in a concept."""
    random, codes = np.random.default_rng(variable), random_rows(SIZES, 900, 1)
    for _ in range(12):
        planted = every_test(variable)[random.integers(len(every_test(variable)))]
        active, base = np.arange(900) < 600, np.arange(900) >= 880
        space = space_of(
            codes, (passing(planted, codes, DOMAINS) & active | base) + 0.02 * random.random(900)
        )

        def value(test, space=space, active=active, base=base):
            mass = space.weights[base | active & passing(test, codes, DOMAINS)].sum(axis=0)
            return worth(goal, *mass) - goal.detail * space.detail(test)

        [found] = space.best(as_int(active), as_int(base), goal, set(range(4)) - {variable})
        assert value(found) == pytest.approx(max(map(value, every_test(variable))), abs=0.02 * goal.examples)


def test_a_rule_its_cnf_and_its_union_select_the_same_rows():
    random, codes = np.random.default_rng(0), every_row(SIZES)
    space = space_of(codes, np.ones(codes.shape[1]))
    for _ in range(25):
        rule = random_rule(random, random.integers(1, 4))
        rows = space.flags(Search(space, GOALS[0], 0, 9).rows(rule))
        assert np.array_equal(passes(as_cnf(rule, DOMAINS), codes), rows)
        in_boxes = space.flags(Search(space, GOALS[0], 0, 9, boxes=True).rows(rule))
        assert np.array_equal(selected(union_as_clauses(rule, DOMAINS), codes, DOMAINS), in_boxes)


@pytest.mark.parametrize(("most", "boxes"), list(product([2, 9], [False, True])))
def test_a_planted_rule_is_found_or_fits_the_cap(most, boxes):
    codes = every_row(SIZES)
    planted = ((Condition(0, 0b1110), Condition(1, 0b11)), (Condition(2, 0b1), Condition(3, 0b10)))
    flat = space_of(codes, np.ones(codes.shape[1]))
    truth = flat.flags(Search(flat, GOALS[1], 0, 9, boxes).rows(planted))
    search = Search(space_of(codes, 1.0 * truth), Goal(1.0, truth.mean(), 0.0, 1e-4), 0.002, most, boxes)
    found = search.climb()
    assert size(found) == min(most, 4)
    assert np.array_equal(flat.flags(search.rows(found)), truth) == (most > 2)
