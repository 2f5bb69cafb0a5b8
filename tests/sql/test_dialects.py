"""What each dialect prints. That it selects the right rows is shown in tests/data/backends."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import sqlglot
from sqlglot import exp

from pcquery.errors import InputError, PCQueryWarning
from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Rule
from pcquery.sql.dialects import DIALECTS
from pcquery.sql.names import join_name, split_name
from pcquery.sql.write.statements import select_sql, view_sql
from tests.rules.shorthand import feature, on_columns
from tests.sql.derived import derived_rules
from tests.sql.hostile import FEATURES, random_rules
from tests.sql.linked import linked_rules

EXPECTED = Path(__file__).parents[2] / "sql" / "dialects"
HOSTILE_RULES, DERIVED_RULES = random_rules(4, 10), derived_rules(singles=1, mixed=0)
EVERYDAY = on_columns(
    (
        (OneOf("genre", ("jazz", "rock 'n' roll")),),
        (NoneOf("Record Label", ("Acme", "Motörhead"), missing=True),),
        (Range("year", 1980, 1999, includes_high=True), OneOf("remastered", (True,))),
        (Range("tempo", low=92.5),),
        (Range("energy", high=0.7),),
        (Range("released", low=date(1984, 4, 25)),),
        (Range("played", high=datetime(2024, 3, 1, tzinfo=UTC)),),
        (HasAny("moods", ("calm", "late night")),),
        (HasNone("moods", ("christmas",)),),
    ),
    (
        feature("genre", "text", "category"),
        feature("Record Label", "text", "category"),
        feature("year", "integer", "range"),
        feature("remastered", "boolean", "category"),
        feature("tempo", "float64", "range"),
        feature("energy", "float32", "range"),
        feature("released", "date", "range"),
        feature("played", "timestamptz", "range"),
        feature("moods", "text", "tags", separator=","),
    ),
)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_expected_output(dialect):
    sql = view_sql(EVERYDAY, "music.songs", "music.evening", dialect)
    assert f"{sql};\n" == (EXPECTED / f"{dialect}.sql").read_text(encoding="utf-8")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_hostile_rules_parse_and_are_safe_to_print(dialect):
    written = 0
    for rule in HOSTILE_RULES:
        with suppress(InputError):
            sql = select_sql(rule, "hostile", dialect)
            assert isinstance(sqlglot.parse_one(sql, dialect=dialect), exp.Select)
            assert len(lines := sql.split("\n")) == 2 + len(rule.clauses)
            assert all(line.isprintable() for line in lines)
            written += 1
    assert written > 50


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_says_every_derived_feature(dialect):
    """The exception is a date in a format that the dialect cannot read at all."""
    for rule in DERIVED_RULES:
        if rule.inputs[0].name != "day_first":
            sql = select_sql(rule, "hostile", dialect)
            assert isinstance(sqlglot.parse_one(sql, dialect=dialect), exp.Select)
            assert all(line.isprintable() for line in sql.split("\n"))


@pytest.mark.parametrize(
    ("dialect", "name", "what"),
    [
        ("sqlite", "span", "duration"),
        ("redshift", "value", "list"),
        ("trino", "day_first", "dates written as"),
    ],
)
def test_what_a_dialect_cannot_express_is_refused_by_name(dialect, name, what):
    rule = on_columns([[NoneOf(name, ())]], FEATURES)
    with pytest.raises(InputError, match=f"{dialect} dialect cannot express .*{what}.*'{name}'"):
        select_sql(rule, "t", dialect)


def test_an_unknown_dialect_gets_the_nearest():
    with pytest.raises(InputError, match="did you mean 'postgres'"):
        select_sql(Rule(), "t", "postgresql")


def test_qualified_names():
    for name in [("songs",), ("my schema", "a.b"), ('"', "`x", "O'Neil")]:
        assert split_name(join_name(name)) == name
    assert select_sql(Rule(), 'Shop."a.b"') == 'SELECT *\nFROM "Shop"."a.b"'
    for text in ("", "a..b", "a.", "a.b.c.d"):
        with pytest.raises(InputError):
            split_name(text)


def test_snowflake_finds_names_that_were_created_bare():
    names = ["Genre", "following", "Record Label"]
    rule = on_columns(
        [[NoneOf(name, ())] for name in names], [feature(name, "text", "category") for name in names]
    )
    assert select_sql(rule, "Songs", "snowflake").split("\n")[1:] == [
        "FROM Songs", "WHERE Genre IS NOT NULL",
        '  AND "FOLLOWING" IS NOT NULL', '  AND "Record Label" IS NOT NULL',
    ]  # fmt: skip


def test_sql_server_gets_no_database_in_a_views_name_and_no_collation_on_a_uuid():
    rule = on_columns([[OneOf("id", ("a1",))]], [feature("id", "text", "category", storage="uuid")])
    with pytest.warns(PCQueryWarning, match="run this in 'shop'"):
        sql = view_sql(rule, "shop.dbo.songs", "shop.dbo.calm", "tsql")
    assert sql.startswith("CREATE VIEW [dbo].[calm] AS") and "COLLATE" not in sql


def test_sql_server_makes_text_unicode_before_it_collates_it():
    sql = select_sql(on_columns([[OneOf("a", ("\u042f",))]], [feature("a", "text", "category")]), "t", "tsql")
    assert "CAST([a] AS NVARCHAR(MAX)) COLLATE Latin1_General_BIN2 = N'\u042f'" in sql
    assert "DATALENGTH([a]) = " in sql


def test_redshift_is_asked_for_no_character_past_ascii_by_its_number():
    codes = set()
    for rule in (*HOSTILE_RULES, *DERIVED_RULES):
        with suppress(InputError):
            codes |= set(map(int, re.findall(r"CHR\((\d+)\)", select_sql(rule, "t", "redshift"))))
    assert codes and max(codes) < 128


def test_a_bigquery_view_names_each_table_with_a_dataset():
    rule = next(rule for rule in linked_rules(0, singles=3, mixed=0) if "parts" in rule.linked)
    for table, view, dataset in ("root", "shop.v", "shop"), ("raw.root", "shop.v", "raw"):
        created = sqlglot.parse_one(view_sql(rule, table, view, "bigquery"), "bigquery")
        assert {node.db for node in created.expression.find_all(exp.Table)} == {dataset}
    with pytest.raises(InputError, match=r"name the view as DATASET\.v"):
        view_sql(rule, "root", "v", "bigquery")
