"""What learning claims is true, and its rules have no spare parts."""

import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.learning.kernels.scoring.recall import discounted
from pcquery.learning.kernels.screening import choose_significant, surprise

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

ROWS = 6000
RANDOM = np.random.default_rng(0)
CELLS = {
    "region": RANDOM.choice(["north", "south", "east", "west"], ROWS),
    "income": RANDOM.lognormal(11, 0.7, ROWS).round(),
    "age": RANDOM.uniform(20, 80, ROWS).round(1),
    "balance": RANDOM.lognormal(8, 1, ROWS).round(),
    "term": RANDOM.choice([36, 60], ROWS, p=[0.8, 0.2]),
}
CUSTOMERS = pa.table({"id": np.arange(ROWS), **CELLS})


def learned(truth, count, seed=0, table=CUSTOMERS):
    liked = np.random.default_rng(seed).choice(np.flatnonzero(truth), count, replace=False)
    return pcquery.learn(table, liked.tolist(), key="id")


def test_the_best_customers_are_not_fenced_off():
    rules = [str(learned(CELLS["income"] >= 150_000, 40, seed)) for seed in range(12)]
    assert sum(rule.startswith("income >= ") and "\n" not in rule for rule in rules) >= 11, rules


def test_a_band_keeps_both_ends():
    assert str(learned((CELLS["age"] >= 40) & (CELLS["age"] < 50), 40)) == "40 <= age < 50"


def test_a_column_of_two_values_is_named_by_its_value():
    assert str(learned(CELLS["term"] == 60, 30)) == "term is 60"


@pytest.mark.parametrize(("limit", "count"), [(50, 30), (70, 80), (75, 200)])
def test_a_broad_concept_is_no_accident(limit, count):
    truth = CELLS["age"] < limit
    concept = learned(truth, count)
    assert concept.report.beyond_chance and (np.asarray(concept.mask(CUSTOMERS)) == truth).mean() > 0.95


def test_random_rows_are_seldom_a_pattern():
    """At a rate of 1 in 20, more than 4 of 40 would be rare. The benchmarks measure the rate itself."""
    few = CUSTOMERS[:600]
    assert sum(learned(np.ones(600, bool), 25, seed, few).report.beyond_chance for seed in range(40)) <= 4


def test_the_interval_holds_the_recall_of_a_vague_concept():
    score = np.log(CELLS["income"]) + CELLS["age"] / 25 + np.random.default_rng(1).normal(0, 0.4, ROWS)
    truth, held = score > np.quantile(score, 0.9), 0
    for seed in range(12):
        concept = learned(truth, 20, seed)
        low, high = concept.report.recall_interval
        held += low <= np.asarray(concept.mask(CUSTOMERS))[truth].mean() <= high
    assert held >= 10


@pytest.mark.parametrize("count", [400, 1500])
def test_the_interval_holds_where_the_models_do_not_fit_the_concept(count):
    """Members lie along a thin diagonal, which the chances blur far more than the rule does."""
    random = np.random.default_rng(0)
    cells = {name: random.normal(size=30_000) for name in "abc"}
    truth = (cells["a"] > cells["b"] + 1.5) | (random.random(30_000) < 0.01)
    table = pa.table({"id": np.arange(30_000), **cells})
    concept = learned(truth, count, table=table)
    low, high = concept.report.recall_interval
    assert low <= np.asarray(concept.mask(table))[truth].mean() <= high < low + 0.12


def test_the_recall_of_putput_is_that_of_its_own_rule():
    truth = (CELLS["age"] < 50) & (CELLS["income"] > 40_000)
    liked = np.random.default_rng(0).choice(np.flatnonzero(truth), 1000, replace=False)
    concept = pcquery.learn(CUSTOMERS, liked.tolist(), key="id", method="putput")
    assert concept.report.recall == pytest.approx(np.asarray(concept.mask(CUSTOMERS))[truth].mean(), abs=0.03)


def test_a_rule_that_selects_just_its_many_examples_claims_them_all():
    truth = (CELLS["region"] == "west") | (CELLS["term"] == 60) & (CELLS["age"] < 40) | (CELLS["age"] >= 75)
    report = learned(truth, truth.sum()).report
    assert report.selected == report.covered == truth.sum()
    assert report.recall > 0.995 and report.recall_interval[1] == 1


def test_the_recall_of_weak_words_is_not_flattered():
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list("bdfgklmnaeiou"), 6)) for _ in range(1500)])
    drawn, truth = random.integers(1500, size=(3000, 10)), np.arange(3000) < 300
    drawn[truth, :2] = random.integers(40, size=(300, 2))
    table = pa.table({"id": np.arange(3000), "note": list(map(" ".join, words[drawn]))})
    concepts = [learned(truth, 30, seed, table) for seed in range(8)]
    gaps = [
        concept.report.recall - np.asarray(concept.mask(table))[truth].mean()
        for concept in concepts
        if concept.report.beyond_chance
    ]
    assert len(gaps) > 2 and abs(np.mean(gaps)) < 0.1


def test_a_share_is_discounted_by_its_divergence():
    assert (discounted(0.0, 0.1), discounted(0.7, 0.0)) == pytest.approx((0, 0.7), abs=1e-6)
    assert discounted(1.0, 0.1) == pytest.approx(np.exp(-0.1))
    assert discounted(0.5, 0.5 * np.log(0.5 / 0.2) + 0.5 * np.log(0.5 / 0.8)) == pytest.approx(0.2)


def test_meaningless_tags_change_neither_the_rule_nor_its_recall():
    tags = np.random.default_rng(1).integers(0, 1000, (ROWS, 20)).astype(str).tolist()
    table = CUSTOMERS.append_column("tags", pa.array(tags))
    concept = learned((CELLS["region"] == "west") & (CELLS["term"] == 60), 100, table=table)
    assert {each.column for each in concept.rule.conditions()} == {"region", "term"}
    assert concept.report.recall > 0.95
    assert sum(learned(np.ones(ROWS, bool), 60, seed, table).report.beyond_chance for seed in range(6)) <= 1


def test_screening_keeps_what_stands_out_and_marks_what_barely_does():
    found = choose_significant(
        np.array([2, 12, 1, 3]), np.array([2.0, 0.5, 0.1, 0.1]) / 100, 100, tried=1000, most=10
    )
    assert (found.chosen.tolist(), found.marginal.tolist()) == ([1, 3], [False, True])
    tail = 1 - np.exp(-0.5) * (1 + 0.5 + 0.5**2 / 2 + 0.5**3 / 6)
    assert surprise(np.array([4]), np.array([0.0005]), 1000) == pytest.approx(-np.log(tail), abs=0.2)
