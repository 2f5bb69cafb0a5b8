from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pcquery.learning.kernels.circuit.inference import (
    expected_counts,
    fit_circuit,
    initial_circuit,
    log_likelihood,
    train_circuit,
    uniform_prior,
)
from pcquery.learning.kernels.circuit.model import chow_liu, mutual_information, spanning_tree, top_down
from pcquery.learning.kernels.codes import Domains
from tests.learning.kernels.enumeration import counts, every_row, probabilities, random_circuit, random_rows

SHAPES = [([3], 2), ([2, 3], 1), ([2, 1, 4, 3], 3), ([3, 2, 2, 3], 5), ([2, 3, 2], 9), ([2] * 10, 2)]


def assert_same_edges(found, expected):
    assert_allclose(found.transitions, expected.transitions, rtol=1e-4, atol=1e-7)
    assert_allclose(found.emissions, expected.emissions, rtol=1e-4, atol=1e-7)


def chain(variables, rows, seed):
    """Each variable mostly repeats the one before."""
    random = np.random.default_rng(seed)
    steps = (random.random((variables, rows)) < 0.2) * random.integers(0, 3, (variables, rows))
    steps[0] = random.integers(0, 3, rows)
    return (steps.cumsum(axis=0) % 3).astype(np.uint16), Domains.categorical([3] * variables)


@pytest.mark.parametrize(("sizes", "states"), SHAPES)
def test_likelihoods_match_enumeration_and_sum_to_one(sizes, states):
    circuit, rows = random_circuit(sizes, states, 0), every_row(sizes)
    found = np.exp(log_likelihood(circuit, rows))
    assert_allclose(found, probabilities(circuit, rows), rtol=1e-4)
    assert found.sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("sizes", "states"), SHAPES)
@pytest.mark.parametrize("count", [1, 128, 300])
def test_flows_match_enumeration(sizes, states, count):
    circuit, rows = random_circuit(sizes, states, 1), random_rows(sizes, count, 2)
    weights = np.random.default_rng(3).random(count)
    assert_same_edges(expected_counts(circuit, rows, weights), counts(circuit, rows, weights))


@pytest.mark.parametrize(("sizes", "states"), SHAPES)
def test_top_down_probabilities_are_the_flows_of_the_circuits_own_distribution(sizes, states):
    circuit, rows = random_circuit(sizes, states, 4), every_row(sizes)
    assert_same_edges(top_down(circuit), counts(circuit, rows, probabilities(circuit, rows)))


def test_an_impossible_row_has_no_likelihood_and_no_flow():
    circuit, rows = random_circuit([3, 2, 2], 3, 0), every_row([3, 2, 2])
    circuit.weights.emissions[0] = 0
    possible = rows[0] > 0
    assert_array_equal(log_likelihood(circuit, rows) == -np.inf, ~possible)
    assert_same_edges(expected_counts(circuit, rows), counts(circuit, rows[:, possible], 1.0))


def test_no_rows():
    circuit, rows = random_circuit([3, 2], 2, 0), np.zeros((2, 0), np.uint16)
    assert len(log_likelihood(circuit, rows)) == 0
    assert not expected_counts(circuit, rows).emissions.any()


@pytest.mark.parametrize("star", [False, True])
def test_a_wide_table_does_not_underflow(star):
    sizes = [5] * 1000
    circuit, rows = random_circuit(sizes, 4, 0), random_rows(sizes, 3, 1)
    if star:
        circuit = replace(circuit, tree=spanning_tree(np.ones((1000, 1000))))
    tree, weights = circuit.tree, circuit.weights
    logs = np.zeros((1001, 3, 4))
    for v in tree.order[::-1]:
        logs[v] += np.log(weights.emissions[circuit.offsets[v] + rows[v]])
        logs[tree.parents[v]] += np.logaddexp.reduce(
            np.log(weights.transitions[v]) + logs[v, :, None], axis=2
        )
    assert logs[-1, :, 0].max() < -1000
    assert_allclose(log_likelihood(circuit, rows), logs[-1, :, 0], rtol=1e-5)
    assert expected_counts(circuit, rows).emissions.sum() == pytest.approx(3000, rel=1e-4)


def test_results_do_not_depend_on_the_threads(monkeypatch):
    circuit, rows = random_circuit([4] * 20, 4, 0), random_rows([4] * 20, 30_000, 1)
    results = []
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        flows = expected_counts(circuit, rows)
        results.append([log_likelihood(circuit, rows), flows.transitions, flows.emissions])
    for alone, together in zip(*results, strict=True):
        assert_array_equal(alone, together)
    assert flows.emissions.sum() == pytest.approx(rows.size, rel=1e-5)


def test_em_never_lowers_its_objective():
    rows, domains = chain(6, 400, 0)
    circuit = initial_circuit(chow_liu(rows, domains), rows, domains, 4, 0)
    prior, objectives = uniform_prior(circuit, 0.5), []
    for _ in range(25):
        weights = circuit.weights
        objectives.append(
            log_likelihood(circuit, rows).sum()
            + (prior.transitions * np.log(weights.transitions)).sum()
            + (prior.emissions * np.log(weights.emissions)).sum()
        )
        circuit = train_circuit(circuit, rows, 1, prior)
    assert np.diff(objectives).min() > -1e-3
    assert objectives[-1] > objectives[0] + 100


def test_fit_comes_near_the_true_distribution():
    rows, domains = chain(6, 4000, 0)
    circuit = fit_circuit(rows[:, :2000], domains, states=4, epochs=40)
    step = np.array([0.8 + 0.2 / 3, 0.2 / 3, 0.2 / 3])
    entropy = np.log(3) - 5 * step @ np.log(step)
    assert log_likelihood(circuit, rows[:, 2000:]).mean() == pytest.approx(-entropy, rel=0.04)


def test_a_strong_prior_holds_the_weights():
    background, rows = random_circuit([3, 2, 4], 3, 0), random_rows([3, 2, 4], 10, 1)
    held = train_circuit(background, rows, 2, background.weights * 1e12)
    assert_allclose(held.weights.emissions, background.weights.emissions, rtol=1e-3)


def test_mutual_information_matches_its_definition():
    sizes = [2, 1, 40, 30, 3]
    rows = random_rows(sizes, 333, 0)
    expected = np.zeros((5, 5))
    for a, b in np.ndindex(5, 5):
        joint = np.zeros((sizes[a], sizes[b]))
        np.add.at(joint, (rows[a], rows[b]), 1 / 333)
        independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        expected[a, b] = joint[joint > 0] @ np.log(joint[joint > 0] / independent[joint > 0])
    assert_allclose(mutual_information(rows, Domains.categorical(sizes)), expected, atol=1e-10)


def test_the_tree_of_a_chain_is_the_chain_rooted_at_its_middle():
    assert chow_liu(*chain(7, 2000, 0)).parents.tolist() == [1, 2, 3, -1, 3, 4, 5]
