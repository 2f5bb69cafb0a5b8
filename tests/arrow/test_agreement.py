"""What you read is what runs: plain Python, mask() and the SQL select the same rows."""

from random import Random

import duckdb
import numpy as np
import pytest

import pcquery
from pcquery.concept.applying import mask
from pcquery.sql.write.statements import select_sql
from tests.arrow.random_tables import KINDS, meaning, random_condition, random_rule, random_table, rule_of
from tests.rules.naive import accepts
from tests.sql import derived

DERIVED_RULES = derived.derived_rules(singles=12, mixed=0)


@pytest.fixture(scope="module")
def world():
    table = random_table(Random(0), 300)
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'America/New_York'")
        connection.register("given", table.set_column(5, "void", table["void"].cast("string")))
        connection.execute("CREATE TABLE t AS FROM given")
        yield table, connection


def by_mask(rule, table):
    return np.flatnonzero(np.asarray(mask(rule, table))).tolist()


def by_sql(rule, connection):
    return [row for (row,) in connection.sql(select_sql(rule, "t")).select("id").order("id").fetchall()]


@pytest.mark.parametrize("name", KINDS)
def test_every_condition_on_every_type(world, name):
    table, connection = world
    random, cells = (
        Random(name),
        [meaning(KINDS[name][0].expression, cell) for cell in table[name].to_pylist()],
    )
    for _ in range(40):
        condition = random_condition(random, name)
        rule = rule_of([[condition]])
        expected = [row for row, cell in enumerate(cells) if accepts(condition, cell)]
        assert by_mask(rule, table) == expected, condition
        assert by_sql(rule, connection) == expected, select_sql(rule, "t")


def test_random_rules(world):
    table, connection = world
    random = Random(1)
    for _ in range(150):
        rule = random_rule(random)
        assert by_mask(rule, table) == by_sql(rule, connection), select_sql(rule, "t")


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
@pytest.mark.parametrize("method", ["contrast", "putput"])
def test_rules_learned_on_other_rows(world, method):
    table, connection = world
    random, tested = Random(2), set()
    seen = random_table(random, 400)
    for name in sorted(KINDS.keys() - {"void"}):
        liked = []
        while not 20 <= len(liked) <= 250:
            liked = by_mask(rule_of([[random_condition(random, name)]]), seen)
        columns = [name, *random.sample(list(KINDS), 2)]
        rule = pcquery.learn(
            seen.select(["id", *dict.fromkeys(columns)]), liked[:60], key="id", method=method, plain=True
        ).rule
        tested |= {each.type for each in rule.features}
        assert by_mask(rule, table) == by_sql(rule, connection), select_sql(rule, "t")
    assert tested == {each.type for each, *_ in KINDS.values()}


@pytest.mark.parametrize("feature", derived.FEATURES, ids=lambda each: each.name)
def test_derived_features_mean_what_they_say(feature):
    table = derived.derived_table()
    values = [derived.meaning(feature.expression, row) for row in table.to_pylist()]
    rules = [rule for rule in DERIVED_RULES if rule.features == (feature,)]
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        connection.from_arrow(table).create("t")
        for rule in rules:
            expected = [row for row, value in enumerate(values) if accepts(rule.clauses[0][0], value)]
            assert by_mask(rule, table) == expected, rule.clauses
            assert by_sql(rule, connection) == expected, select_sql(rule, "t")
            assert by_mask(rule, table[:0]) == []
    assert len(rules) >= 12 and any(value is not None for value in values)
