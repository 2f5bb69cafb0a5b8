from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pcquery.learning.kernels.bitsets import unpack
from pcquery.learning.kernels.circuit.model import top_down
from pcquery.learning.kernels.codes import Domains
from pcquery.learning.kernels.putput.cnf import selected, shortened, to_cnf
from pcquery.learning.kernels.putput.pruning import (
    Region,
    Support,
    covered,
    exhaustive,
    golden_section,
    node_count,
    prune_edges,
    prune_inputs,
)
from tests.learning.kernels.enumeration import (
    covers,
    every_row,
    f1,
    passes,
    probabilities,
    random_circuit,
    random_rows,
    random_support,
)

SIZES = [3, 2, 6, 2, 5]
DOMAINS = replace(Domains.categorical(SIZES), ordered=np.array([0, 0, 5, 0, 5]))
ROWS = random_rows(SIZES, 300, 0)


def noisy_region(support, seed):
    flipped = np.random.default_rng(seed).random(ROWS.shape[1]) < 0.15
    return Region.of(ROWS, support.offsets, covers(support, ROWS) ^ flipped)


def with_one_input_less(support):
    for variable, state in np.argwhere(support.tested):
        codes = support.codes(variable)
        kept = codes.start + np.flatnonzero(support.emissions[codes, state])
        for code in kept:
            emissions = support.emissions.copy()
            emissions[code, state] = False
            yield replace(support, emissions=emissions)
        if len(kept):
            emissions = support.emissions.copy()
            emissions[codes, state] = True
            yield replace(support, emissions=emissions)


@pytest.mark.parametrize("seed", range(5))
def test_a_pruned_circuit_covers_the_rows_of_nonzero_probability(seed):
    support = random_support(SIZES, 3, seed)
    assert_array_equal(unpack(covered(support, noisy_region(support, 0).by_code), 300), covers(support, ROWS))


@pytest.mark.parametrize("seed", range(3))
def test_step_one_scores_every_number_of_edges_as_pruning_them_would(seed):
    circuit, rows = random_circuit([3, 2, 4, 2], 2, seed), every_row([3, 2, 4, 2])
    likelihoods = probabilities(circuit, rows)
    region = Region.of(rows, circuit.offsets, likelihoods > np.quantile(likelihoods, 0.7))
    scores, seen = top_down(circuit), []
    best = prune_edges(circuit, scores, region, lambda curve: seen.append(curve) or exhaustive(curve))
    expected = []
    for number in range(len(seen[0])):
        pruned = prune_edges(circuit, scores, region, lambda _, number=number: number)
        gone = np.concatenate([scores.transitions[~pruned.transitions], scores.emissions[~pruned.emissions]])
        left = np.concatenate([scores.transitions[pruned.transitions], scores.emissions[pruned.emissions]])
        assert len(gone) == number
        assert gone.max(initial=0) <= left.min()
        expected.append(f1(covers(pruned, rows), region.inside))
    assert_allclose(seen[0], expected)
    assert f1(covers(best, rows), region.inside) == pytest.approx(max(expected))


@pytest.mark.parametrize(("before", "after"), [(0, 0), (5000, 0), (0, 5000), (700, 3000)])
def test_golden_section_finds_a_peak_between_flat_ends(before, after):
    scores = np.concatenate([[0.2] * before, np.linspace(0.2, 0.9, 40), np.linspace(0.8, 0, 9), [0] * after])
    assert golden_section(scores) == exhaustive(scores) == before + 39


def test_golden_section_is_not_drawn_to_a_low_second_peak():
    scores = np.interp(np.arange(1000), [0, 100, 200, 700, 999], [0.2, 0.9, 0.1, 0.4, 0])
    assert golden_section(scores) == 100


@pytest.mark.parametrize("seed", range(12))
def test_step_two_keeps_the_bound_and_reaches_a_fixed_point(seed):
    support = random_support(SIZES, 2 + seed % 2, seed)
    region, before = noisy_region(support, seed), support.emissions.copy()
    bound = f1(covers(support, ROWS), region.inside)
    pruned = prune_inputs(support, region)
    assert f1(covers(pruned, ROWS), region.inside) >= bound - 1e-12
    assert all(f1(covers(less, ROWS), region.inside) < bound for less in with_one_input_less(pruned))
    assert node_count(pruned) <= node_count(support)
    assert_array_equal(support.emissions, before)


def test_step_two_drops_the_tests_that_the_region_does_not_need():
    circuit, rows = random_circuit([3, 3, 3], 1, 0), every_row([3, 3, 3])
    emissions = np.array([1, 1, 0, 1, 1, 0, 1, 1, 1], bool)[:, None]
    support = Support(
        circuit.tree, circuit.offsets, np.ones((3, 1, 1), bool), emissions, np.ones((3, 1), bool)
    )
    region = Region.of(rows, circuit.offsets, rows[0] == 1)
    assert node_count(support) == 3 * 3 + 7
    assert to_cnf(prune_inputs(support, region), Domains.categorical([3, 3, 3]), region, 10) == [{0: 0b010}]


@pytest.mark.parametrize("seed", range(25))
def test_the_cnf_selects_the_circuits_rows_with_ranges_on_ordered_variables(seed):
    support = random_support(SIZES, 1 + seed % 3, seed)
    region = noisy_region(support, seed)
    if seed % 2:
        support = prune_inputs(support, region)
    cnf = to_cnf(support, DOMAINS, region, 1000)
    assert_array_equal(passes(cnf, ROWS), covers(support, ROWS))
    assert_array_equal(unpack(selected(cnf, region), 300), covers(support, ROWS))
    for mask in [clause[v] for clause in cnf for v in clause if DOMAINS.ordered[v]]:
        assert len(list(groupby(mask >> code & 1 for code in range(5)))) <= 3


def test_past_its_budget_the_cnf_stops_short_and_loses_no_row():
    support = random_support(SIZES, 3, 17)
    region = noisy_region(support, 0)
    cnf = to_cnf(support, DOMAINS, region, 0)
    assert len(cnf) == 1 < len(to_cnf(support, DOMAINS, region, 1000))
    assert passes(cnf, ROWS)[covers(support, ROWS)].all()


def test_shortening_drops_what_matters_least():
    region = Region.of(ROWS, DOMAINS.offsets, (ROWS[0] == 0) & (ROWS[1] == 1))
    cnf = [{2: 0b011111, 3: 0b01}, {0: 0b001, 4: 0b00001}, {1: 0b10}]
    assert shortened(cnf, region, 5) == cnf
    assert shortened(cnf, region, 2) == [{0: 0b001}, {1: 0b10}]
    assert shortened(cnf, region, 1) == [{0: 0b001}]
