from dataclasses import replace

import numpy as np
import pytest

from pcquery.concept.options import CircuitOptions, Options
from pcquery.errors import InputError
from pcquery.learning import putput
from pcquery.learning.kernels.codes import Domains, Problem
from pcquery.learning.kernels.putput import method
from pcquery.learning.kernels.putput.cnf import conditions
from pcquery.learning.kernels.putput.pruning import agreement, node_count, prune_inputs
from tests.learning.kernels.enumeration import f1, passes, random_rows

SIZES = [8, 6, 5, 4, 3, 7]
ROWS = random_rows(SIZES, 3000, 0)
TRUTH = (ROWS[0] < 2) & (ROWS[1] >= 3)


def problem(truth=TRUTH, count=80, rows=ROWS, sizes=SIZES):
    return Problem(Domains.categorical(sizes), rows, rows[:, truth][:, :count], rows[:, :0], rows.shape[1])


def options(**circuit):
    return Options(method="putput", circuit=CircuitOptions(**circuit))


SETTINGS = putput.settings_of(options())


@pytest.mark.parametrize("pruning", ["flows", "significance"])
@pytest.mark.parametrize("search", ["golden", "exhaustive"])
def test_a_planted_concept_is_found(pruning, search):
    fit = putput.fit(problem(), options(pruning=pruning, search=search))
    assert f1(passes(fit.cnf, ROWS), TRUTH) > 0.85
    assert fit.beyond_chance
    assert fit.recall > 0.8
    assert fit.fidelity > 0.8
    assert not fit.warnings
    assert fit.curve.scores[0] >= fit.curve.threshold >= fit.curve.scores[-1]
    assert fit.curve.shares[-1] == fit.curve.recalls[-1] == 1


def test_random_examples_are_not_beyond_chance_and_their_recall_is_honest():
    fit = putput.fit(problem(np.ones(3000, bool), 40), options(threshold="rows", rows=100))
    assert not fit.beyond_chance
    assert fit.recall < 0.2


@pytest.mark.parametrize("start", range(0, 200, 40))
def test_recall_is_never_above_what_the_rule_covers(start):
    given = problem(np.arange(3000) >= start, 40)
    fit = putput.fit(given, replace(options(), max_conditions=4))
    for cnf, recall in [(fit.cnf, fit.recall), *fit.alternatives]:
        assert recall <= passes(cnf, given.examples).mean()


def test_about_so_many_rows_of_the_whole_table():
    sampled = replace(problem(), table_rows=30_000)
    fit = putput.fit(sampled, options(threshold="rows", rows=2000))
    scores = method.fit_model(sampled, sampled.examples, SETTINGS).scores
    assert (scores >= fit.curve.threshold).sum() == pytest.approx(200, abs=5)


def test_a_given_probability():
    fit = putput.fit(problem(), options(threshold="probability", probability=1e-4))
    assert fit.curve.threshold == pytest.approx(np.log(1e-4), abs=1e-3)
    with pytest.raises(InputError, match=r"No row has a probability of 0\.5"):
        putput.fit(problem(), options(threshold="probability", probability=0.5))


def test_a_degenerate_elbow_is_reported():
    assert "The elbow keeps only" in putput.fit(problem(), options(threshold="elbow")).warnings[0]


def test_max_conditions_is_a_hard_cap_that_is_reported():
    fit = putput.fit(problem(), replace(options(), max_conditions=1))
    assert [list(clause) for clause in fit.cnf] == [[0]]
    assert "does not fit in 1 condition," in fit.warnings[0]


def test_narrow_selects_fewer_rows_than_broad():
    vague = problem(ROWS.sum(axis=0) + np.random.default_rng(0).normal(0, 2, 3000) < 8, 100)
    narrow, broad = (putput.fit(vague, replace(options(), **{lean: True})) for lean in ("narrow", "broad"))
    assert passes(narrow.cnf, ROWS).sum() < passes(broad.cnf, ROWS).sum()


def test_known_negatives_leave_the_region():
    unwanted = TRUTH & (ROWS[4] == 0)
    given = replace(problem(TRUTH & ~unwanted), negatives=ROWS[:, unwanted])
    model = method.fit_model(given, given.examples, SETTINGS)
    region = method.high_probability_region(model, -np.inf, given, SETTINGS)
    assert np.array_equal(region.inside, ~unwanted)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_very_few_examples_still_give_a_rule(count):
    given = problem(count=count)
    fit = putput.fit(given, options())
    assert passes(fit.cnf, given.examples).any()
    assert (fit.recall is None) == (count == 1)


def test_a_table_of_784_columns_gives_a_short_rule():
    random = np.random.default_rng(0)
    kinds = random.integers(0, 4, 600)
    rows = ((random.random((784, 4)) < 0.3)[:, kinds] ^ (random.random((784, 600)) < 0.02)).astype(np.uint16)
    fit = putput.fit(problem(kinds == 0, 40, rows, [2] * 784), options())
    assert conditions(fit.cnf) <= method.MAX_CNF_LENGTH
    assert f1(passes(fit.cnf, rows), kinds == 0) > 0.8


def test_step_two_keeps_the_f1_of_step_one_in_a_smaller_circuit():
    given = problem()
    model = method.fit_model(given, given.examples, SETTINGS)
    cut = method.threshold(model, method.ranks_of(method.fit_folds(given, SETTINGS)), given, SETTINGS)
    region = method.high_probability_region(model, cut, given, SETTINGS)
    first = method.step_one(model, region, SETTINGS)
    second = prune_inputs(first, region)
    assert agreement(second, region) >= agreement(first, region) > 0.5
    assert node_count(second) < node_count(first)
