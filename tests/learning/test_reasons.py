"""Each condition of a rule, and each line of a scorecard, is a reason."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.learning.kernels.codes import Domains
from pcquery.learning.kernels.relevance import doubts_of, related_variables
from pcquery.learning.kernels.search.evidence import enrichment
from tests.curate.vague import TABLE, TRUE, examples

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")


def with_noise(table, seed):
    random, rows = np.random.default_rng(seed), len(table)
    noise = [
        random.lognormal(3, 1, rows).round(1),
        random.poisson(4, rows),
        random.choice(list("pqrst"), rows),
    ]
    for number, column in enumerate(noise * 2):
        table = table.append_column(f"noise{number}", pa.array(random.permutation(column)))
    return table


def test_noise_is_seldom_in_a_rule_or_a_scorecard():
    concepts = [pcquery.learn(with_noise(TABLE, seed), examples(40, seed), key="id") for seed in range(10)]
    lines = [entry.reason for concept in concepts for entry in concept.scorecard.entries()]
    assert sum("noise" in str(concept) for concept in concepts) <= 2
    assert sum("noise" in line for line in lines) <= 0.1 * len(lines)
    selected = [np.asarray(concept.mask(with_noise(TABLE, 0))) for concept in concepts]
    assert np.mean([2 * (rows & TRUE).sum() / (rows.sum() + TRUE.sum()) for rows in selected]) > 0.5


def test_a_longer_rule_is_on_offer_and_a_cap_takes_it():
    random = np.random.default_rng(0)
    taste = random.normal(size=5000)
    table = pa.table({"id": np.arange(5000), **{name: taste + random.normal(size=5000) for name in "abcdef"}})
    liked = random.choice(np.flatnonzero(taste > 1), 30, replace=False).tolist()
    concept = pcquery.learn(table, liked, key="id")
    longest = max(concept.report.alternatives, key=lambda other: other.conditions)
    capped = pcquery.learn(table, liked, key="id", max_conditions=longest.conditions)
    assert capped.rule.size == longest.conditions > concept.rule.size
    assert not capped.report.warnings


@pytest.mark.parametrize("seed", range(4))
def test_a_crisp_rule_gains_nothing_from_noise_or_from_room(seed):
    random = np.random.default_rng(seed)
    plan, age = random.choice(list("abcdefgh"), 4000), random.integers(18, 80, 4000)
    table = with_noise(pa.table({"id": np.arange(4000), "plan": plan, "age": age}), seed)
    liked = random.choice(np.flatnonzero(np.isin(plan, ["a", "b"]) & (age < 40)), 40, replace=False).tolist()
    for cap in None, 10:
        concept = pcquery.learn(table, liked, key="id", max_conditions=cap)
        assert sorted(test.column for test in concept.rule.conditions()) == ["age", "plan"]
        assert 'plan is one of "a", "b"\n' in f"{concept}\n"


def test_a_value_that_one_example_has_by_chance_is_not_named():
    random = np.random.default_rng(0)
    plane = np.where(np.arange(6000) < 150, "none", random.integers(0, 200, 6000).astype(str))
    table = pa.table({"id": np.arange(6000), "plane": np.char.add("tail ", plane)})
    concept = pcquery.learn(table, [*range(14), *range(1000, 1012)], key="id", roles={"plane": "category"})
    assert str(concept) == 'plane is "tail none"'


def test_a_strong_reason_for_a_part_of_the_examples_is_found():
    found = 0
    for seed in range(8):
        random, rows = np.random.default_rng(seed), 360
        age, prize = random.integers(18, 80, rows), np.arange(rows) < 14
        table = with_noise(pa.table({"id": np.arange(rows), "age": age, "prize": prize}), seed)
        liking = np.where(prize, 0, 1 + 6 * (age < 40))
        liked = [*range(6), *random.choice(rows, 9, replace=False, p=liking / liking.sum()).tolist()]
        concept = pcquery.learn(table, liked, key="id")
        found += "prize is true" in str(concept) and concept.report.selected < 70
    assert found >= 7


def test_a_column_needs_more_evidence_the_more_noise_is_beside_it():
    few, many = (
        doubts_of(np.r_[2.0, 9.0, 9.0, np.full(noise, -1.0)], np.ones(3 + noise, bool)) for noise in (2, 200)
    )
    assert few[0] < np.log(2) < many[0] and many[1] < 0.1 < few[-1]


def test_a_column_that_goes_with_no_other_needs_more_evidence():
    doubts = doubts_of(np.array([2.0, 9.0, 9.0, 2.0, -1.0, 9.0]), np.arange(6) < 3)
    assert doubts[0] < np.log(2) < doubts[3] and doubts[5] < 0.1


def test_a_variable_is_related_through_other_columns_and_not_through_its_own():
    random = np.random.default_rng(0)
    first, alone = random.integers(0, 2, (2, 3000))
    codes = np.array([first, first ^ (random.random(3000) < 0.3), alone, alone], np.uint16)
    domains = replace(Domains.categorical([2] * 4), columns=np.array([0, 1, 2, 2]))
    found = related_variables(codes, codes, np.tile([0.0, 1.0], 4), domains)
    assert found.tolist() == [True, True, False, False]


def test_enrichment_is_the_log_likelihood_ratio_of_more_hits_than_usual():
    assert enrichment(6, 15, 0.04) == pytest.approx(np.log(0.4**6 * 0.6**9 / (0.04**6 * 0.96**9)))
    assert enrichment(3, 3, 0.5) == pytest.approx(np.log(8)) and enrichment(1, 10, 0.5) == 0


def test_a_scorecard_names_a_column_in_two_lines_at_most():
    card = pcquery.learn(TABLE, examples(200), key="id").scorecard
    named = Counter(name for entry in card.entries() for name in "xy" if f" {name}" in f" {entry.reason}")
    assert len(card.all_lines) > 4 and named.keys() == {"x", "y"} and max(named.values()) <= 2


@pytest.mark.parametrize(("closed", "words"), [(False, 'race is not "e" [open]'), (True, "race is one of")])
def test_four_values_of_five_read_as_the_fifth(closed, words):
    table = pa.table({"id": range(3000), "race": list("abcde") * 600})
    liked = [key for key in range(150) if key % 5 != 4]
    assert str(pcquery.learn(table, liked, key="id", closed=closed)).startswith(words)
