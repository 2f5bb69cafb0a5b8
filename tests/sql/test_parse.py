from dataclasses import dataclass

import duckdb
import pytest

from pcquery.concept.applying import mask
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import NoneOf, OneOf, Range
from pcquery.rules.expressions.base import BaseExpression
from pcquery.rules.expressions.cells import ParsedNumber, SplitText
from pcquery.rules.rule import Feature
from pcquery.rules.simplify import simplify
from pcquery.sql.read.parse import rule_of
from pcquery.sql.read.recognising import cells_of
from pcquery.sql.read.trees import read_predicate
from pcquery.sql.write.statements import select_sql
from tests.sql import derived
from tests.sql.hostile import FEATURES, hostile_table, random_rules

TABLE = hostile_table()


def parse_rule(predicate, features):
    return rule_of(read_predicate(predicate, "duckdb"), features)


def test_our_own_sql_reads_back():
    for rule in random_rules():
        read = parse_rule(select_sql(rule, "t"), FEATURES)
        assert mask(read, TABLE) == mask(rule, TABLE)
        assert read.clauses == simplify(rule).clauses


@pytest.mark.parametrize(
    "predicate",
    [
        'NOT ("select" = \'a\' OR "order" > 92)',
        "\"select\" NOT IN ('a', 'A') OR \"select\" IS NULL",
        "\"select\" IN ('a', NULL)",
        '"select" IS DISTINCT FROM \'a\' AND NOT "${x}"',
        '"${x}" IS NOT TRUE OR "${x}" IS NULL',
        '93 <= "ORDER" AND "order" != 94 OR cents < -1',
        '"order" NOT BETWEEN -0.5 AND 92.5',
        "(date > '1984-04-25' AND cents >= 0.1) OR (clock < '09:30' AND \"${x}\")",
        "moment >= '2024-03-10' AND zoned < TIMESTAMPTZ '2024-03-10 16:00:00+09'",
        "span > INTERVAL 90 SECONDS OR span = INTERVAL '-5 seconds'",
        "list_contains(value, 'rap') OR NOT list_has_any(value, ['Rap', 'trap'])",
        "single <= 0.7 AND double < 0.1 -- a comment",
        "TRUE",
        "\"select\" ILIKE '%A%' AND \"select\" NOT LIKE 'a_' AND \"select\" NOT ILIKE '% '",
        "\"select\" LIKE '%#%%' ESCAPE '#' OR \"select\" LIKE '%\\%' OR contains(\"select\", '_')",
        "lower(\"select\") = 'a' OR 'O''NEIL' = upper(\"select\")",
        "lower(\"select\") NOT IN ('a', 'b') AND lower(\"select\") <> lower('X')",
        "NOT ends_with(lower(\"select\"), 'a')",
        "coalesce(\"select\", '') <> 'a' AND coalesce(cents, 0) < 1",
        "coalesce(\"select\", 'a') IN ('a', 'b') OR NOT coalesce(\"${x}\", false)",
        "lower(coalesce(\"select\", '')) NOT LIKE 'a%' AND coalesce(\"select\", 'x') LIKE '_%'",
        "NOT ifnull(date, '2100-01-01') < '2000-01-01' AND coalesce(cents, 1) IS NOT NULL",
        'coalesce(cents, "order", 0) > 1',
    ],
)
def test_a_clause_by_hand_means_what_it_does_in_sql(predicate):
    with duckdb.connect() as connection:
        connection.from_arrow(TABLE).create("t")
        expected = [row[0] for row in connection.sql(f"SELECT id FROM t WHERE {predicate}").fetchall()]
    assert TABLE["id"].filter(mask(parse_rule(predicate, FEATURES), TABLE)).to_pylist() == expected


@pytest.mark.parametrize(
    "lead", ["", "WHERE ", "select * from songs where ", "CREATE VIEW v AS SELECT * FROM t WHERE "]
)
def test_a_whole_statement(lead):
    rule = parse_rule(f"""{lead}"order" >= 1 AND "order" < 5 AND "select" <> 'a' AND "${{x}}";""", FEATURES)
    assert rule.clauses == ((Range("order", 1, 5),), (NoneOf("select", ("a",)),), (OneOf("${x}", (True,)),))


@pytest.mark.parametrize(
    ("predicate", "reason"),
    [
        ("", "empty"),
        ("cents >", "not valid SQL"),
        ("cents = 'x", "quotes"),
        ("cents > 1; DROP TABLE t", "more than one statement"),
        ("SELECT * FROM t WHERE cents > 1 LIMIT 3", "Only a WHERE clause"),
        ("cent > 1", "did you mean 'cents'"),
        ("regexp_matches(\"select\", '^(a+)')", "cannot hold"),
        ("cents > date", "these types"),
        ("round(cents) > 2", "cannot hold"),
        ("cents IN (SELECT 1)", "cannot hold"),
        ("trim(\"select\") LIKE '%a'", "cannot hold"),
        ("lower(\"select\") = 'A'", "in lower case"),
        ("cents ILIKE '1%'", "cannot hold"),
        ("\"select\" > 'a'", "no order"),
        ('"select" = 1', "single quotes"),
        ("cents = NULL", "IS NULL"),
        ("cents NOT IN (1, NULL)", "selects no rows"),
        ("date > 'soon'", "holds date"),
        ("date > now()", "cannot hold"),
        ("key = 'rap'", "holds tags"),
        pytest.param("(" * 5000 + "cents > 1" + ")" * 5000, "nested too deeply|not valid SQL", id="deep"),
    ],
)
def test_refusals(predicate, reason):
    with pytest.raises(InputError, match=reason):
        parse_rule(predicate, FEATURES)


def test_a_kind_of_feature_that_no_reader_knows_is_refused_in_a_sentence():
    @dataclass(frozen=True)
    class Similarity(BaseExpression):
        name = wording = "similarity of cents"
        type, columns = "float64", (Column("cents", "decimal"),)

        def with_columns(self, change):
            return self

    known = [Feature(Similarity(), "range"), *FEATURES]
    assert parse_rule("cents > 1", known) == parse_rule("cents > 1", FEATURES)
    with pytest.raises(InputError, match="cannot hold 'SIMILARITY"):
        parse_rule("similarity(cents) > 0.5", known)


def test_our_own_sql_for_derived_features_reads_back_from_the_cells_alone():
    table = derived.derived_table()
    cells = {cell for each in derived.FEATURES for cell in cells_of(each.expression)}
    known = [Feature(cell, derived.ROLES.get(cell.type, "range")) for cell in sorted(cells, key=repr)]
    known = [each for each in known if not isinstance(each.expression, ParsedNumber)]
    for rule in derived.derived_rules(singles=2, mixed=3):
        readings = [each for each in rule.features if isinstance(each.expression, SplitText | ParsedNumber)]
        read = parse_rule(sql := select_sql(rule, "t"), [*readings, *known])
        assert mask(read, table) == mask(rule, table), sql
