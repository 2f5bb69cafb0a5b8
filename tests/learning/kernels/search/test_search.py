"""The clause search's kernels, each against plain enumeration."""

import math
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from pcquery.learning.kernels.bitsets import pack
from pcquery.learning.kernels.codes import Domains, code_shares
from pcquery.learning.kernels.search import scan
from pcquery.learning.kernels.search.climbing import LocalSearch, length
from pcquery.learning.kernels.search.scan import WEIGHT, Objective, set_cost, set_cost_steps, summed_weights
from pcquery.learning.kernels.search.space import (
    CodeTest,
    SearchSpace,
    as_cnf,
    as_int,
    code_costs,
    passes_test,
    rows_passing,
    union_as_clauses,
)
from tests.learning.kernels.enumeration import compiled, every_row, f1, passes, random_rows

# Six bins and missing; five values; four values and all others; three tags of one column.
SIZES = [7, 5, 5, 2, 2, 2]
DOMAINS = Domains(
    np.array(SIZES),
    ordered=np.array([6, 0, 0, 0, 0, 0]),
    features=np.array([0, 1, 2, 3, 3, 3]),
    tags=np.arange(6) > 2,
    roundness=np.r_[0, 1, 5, 1, 10, 1, np.zeros(17)],
    others=np.array([-1, -1, 4, -1, -1, -1]),
    reading_costs=np.zeros(6),
)
OBJECTIVES = [Objective(30.0, 0.0, 1e-3, 0.7), Objective(1.0, 0.1, 0.0, 0.001)]


def every_test(variable):
    if variable == 0:
        runs = [0, *((1 << high) - (1 << low) for low, high in combinations(range(7), 2))]
        return [CodeTest(0, run | missing) for run in runs for missing in (0, 64) if 0 < run | missing < 127]
    if variable == 3:
        return [CodeTest(3, tags, lacking) for tags in range(1, 8) for lacking in (False, True)]
    return [CodeTest(variable, codes) for codes in range(1, 31)]


def random_rule(random, terms):
    variables = [random.choice(4, random.integers(1, 3), replace=False) for _ in range(terms)]
    return tuple(
        tuple(every_test(v)[random.integers(len(every_test(v)))] for v in each.tolist()) for each in variables
    )


def weights_of(positive, table, negative):
    return np.array(list(zip(*np.broadcast_arrays(positive, table, negative), strict=True)), WEIGHT)


def space_of(codes, liked, domains=DOMAINS):
    weights = weights_of(liked / liked.sum(), 1 / len(liked), 0)
    return SearchSpace(codes, weights, domains, code_costs(domains, code_shares(codes, domains)))


def test_with_a_concept_share_utility_is_the_log_of_f1():
    truth, selected = np.random.default_rng(0).random((2, 900)) < [[0.2], [0.4]]
    space = space_of(random_rows(SIZES, 900, 0), 1.0 * truth)
    found = space.utility(Objective(1.0, truth.mean(), 0.0, 0.0), as_int(selected))
    assert math.exp(found) == pytest.approx(f1(selected, truth))


def test_without_one_it_is_the_examples_log_likelihood_ratio():
    """Examples fall evenly on the selected rows and evenly on the rest, against evenly on all."""
    examples, selected = np.arange(900) % 30 == 0, np.arange(900) % 60 < 5
    selected[30] = True
    density = np.where(selected, *(examples[rows].sum() / 30 / rows.sum() for rows in (selected, ~selected)))
    space, objective = space_of(random_rows(SIZES, 900, 0), 1.0 * examples), Objective(30.0, 0.0, 0.0, 0.0)
    found = space.utility(objective, as_int(selected))
    assert found == pytest.approx(np.log(900 * density[examples]).sum())
    assert space.utility(objective, as_int(~selected)) == pytest.approx(-found)


def test_the_costs_of_sets_grow_one_value_at_a_time():
    assert np.cumsum(set_cost_steps(9)) == pytest.approx([set_cost(9, named) for named in range(1, 10)])


@pytest.mark.parametrize("count", [1, 64, 130])
def test_masses_are_sums_over_the_rows(count):
    random, codes = np.random.default_rng(count), random_rows([5, 5], count, 0).T + np.uint32([0, 5])
    weights, rows = weights_of(*np.maximum(random.normal(size=(3, count)), 0)), random.random(count) < 0.6
    found = np.zeros(10, WEIGHT)
    compiled(scan.tally)(
        scan.SparseRows(2 * np.arange(count + 1, dtype=np.uint64), codes.ravel()),
        weights,
        pack(rows),
        0,
        len(pack(rows)),
        1.0,
        found,
    )
    for part in WEIGHT.names:
        assert getattr(compiled(summed_weights)(weights, pack(rows)), part) == pytest.approx(
            weights[part][rows].sum()
        )
        assert found[part] == pytest.approx(
            np.bincount(codes[rows].ravel(), weights[part][rows].repeat(2), 10)
        )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_dropping_rows_never_gains_more_than_its_limit(objective):
    random = np.random.default_rng(0)
    for _ in range(2000):
        whole = random.choice([1.0, random.random(), random.random() ** 8], 3)
        mass, fewer = scan.Mass(*whole), scan.Mass(*whole * random.choice([1, 0.999, random.random()], 3))
        gained = scan.utility.py_func(objective, fewer) - scan.utility.py_func(objective, mass)
        assert gained <= scan.gain_limit.py_func(objective, mass, fewer) + 1e-9


@pytest.mark.parametrize("changed", [100, 900])
def test_a_space_under_new_weights_finds_what_a_new_space_does(changed):
    """Histograms are kept from search to search, which is right only if just the labelled rows changed."""
    codes = random_rows(SIZES, 900, 0)
    first = space_of(codes, 1.0 * (codes[0] == 3))
    first = SearchSpace(codes, first.weights, DOMAINS, first.costs, labelled=100)
    question = first.everything, 0, OBJECTIVES[0], (), 4
    before, weights = first.best(*question), first.weights.copy()
    weights["positive"][:changed] = (codes[1, :changed] == 2) / 900
    found = first.weighted(weights).best(*question)
    assert found == SearchSpace(codes, weights, DOMAINS, first.costs).best(*question) != before
    assert first.best(*question) == before


@pytest.mark.parametrize("cheaper", [0, 1])
def test_of_two_features_that_split_alike_the_plainer_wins(cheaper):
    codes = random_rows([5], 900, 0).repeat(2, axis=0)
    twins = replace(
        Domains.categorical([5, 5]), others=np.full(2, -1), reading_costs=1.0 * (np.arange(2) != cheaper)
    )
    search = LocalSearch(space_of(codes, 1.0 * (codes[0] == 3), twins), OBJECTIVES[1], 0.002, 9)
    assert search.climb() == ((CodeTest(cheaper, 1 << 3),),)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("variable", range(4))
def test_the_best_test_is_the_best_of_all(objective, variable):
    """The kernels are greedy, so this holds where a test stands out, as it does in a concept."""
    random, codes = np.random.default_rng(variable), random_rows(SIZES, 900, 1)
    for _ in range(12):
        planted = every_test(variable)[random.integers(len(every_test(variable)))]
        active, base = np.arange(900) < 600, np.arange(900) >= 880
        space = space_of(
            codes, (passes_test(planted, codes, DOMAINS) & active | base) + 0.02 * random.random(900)
        )

        def value(test, space=space, active=active, base=base):
            rows = as_int(base | active & passes_test(test, codes, DOMAINS))
            return space.utility(objective, rows) - objective.detail_price * space.detail(test)

        [found] = space.best(as_int(active), as_int(base), objective, set(range(4)) - {variable})
        assert value(found) == pytest.approx(
            max(map(value, every_test(variable))), abs=0.02 * objective.examples
        )


def test_a_rule_its_cnf_and_its_union_select_the_same_rows():
    random, codes = np.random.default_rng(0), every_row(SIZES)
    space = space_of(codes, np.ones(codes.shape[1]))
    for _ in range(25):
        rule = random_rule(random, random.integers(1, 4))
        rows = space.flags(LocalSearch(space, OBJECTIVES[0], 0, 9).rows(rule))
        assert np.array_equal(passes(as_cnf(rule, DOMAINS), codes), rows)
        in_boxes = space.flags(LocalSearch(space, OBJECTIVES[0], 0, 9, boxes=True).rows(rule))
        assert np.array_equal(rows_passing(union_as_clauses(rule, DOMAINS), codes, DOMAINS), in_boxes)


@pytest.mark.parametrize(("most", "boxes"), list(product([2, 9], [False, True])))
def test_a_planted_rule_is_found_or_fits_the_cap(most, boxes):
    codes = every_row(SIZES)
    planted = ((CodeTest(0, 0b1110), CodeTest(1, 0b11)), (CodeTest(2, 0b1), CodeTest(3, 0b10)))
    flat = space_of(codes, np.ones(codes.shape[1]))
    truth = flat.flags(LocalSearch(flat, OBJECTIVES[1], 0, 9, boxes).rows(planted))
    search = LocalSearch(
        space_of(codes, 1.0 * truth), Objective(1.0, truth.mean(), 0.0, 1e-4), 0.002, most, boxes
    )
    found = search.climb()
    assert length(found) == min(most, 4)
    assert np.array_equal(flat.flags(search.rows(found)), truth) == (most > 2)
