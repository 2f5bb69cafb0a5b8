"""One column read in several ways at once, from the rule to the view and back."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.concept.applying import mask
from pcquery.rules.columns import Column
from pcquery.rules.conditions import HasAny, NoneOf
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.wording import describe
from pcquery.sql.write.statements import select_sql
from tests.rules.shorthand import feature

TABLE = pa.table({"id": range(5), "genre": ["jazz", "jazz, live", "live", "soul", None]})
WHOLE, TAGS = feature("genre", "text", "category"), feature("genre", "text", "tags", separator=",")
RULE = Rule(((NoneOf(WHOLE.name, ("jazz",)),), (HasAny(TAGS.name, ("jazz", "soul")),)), (WHOLE, TAGS))


def test_each_condition_names_its_feature_and_the_column():
    assert [(c.feature, c.column) for c in simplify(RULE).conditions()] == [
        ("genre", "genre"),
        ('split(genre, ",")', "genre"),
    ]
    assert RULE.inputs == (Column("genre", "text"),)


def test_the_words_tell_the_features_apart_only_where_they_must():
    assert describe(RULE) == '    genre is not "jazz" [open]\nand split(genre, ",") has any of "jazz", "soul"'
    assert describe(RULE.having(RULE.clauses[1:])) == 'genre has any of "jazz", "soul"'


def test_the_view_agrees_with_mask_and_reads_back():
    with duckdb.connect() as connection:
        connection.from_arrow(TABLE).create("t")
        db = pcquery.connect(connection)
        concept = db.create_view("v", pcquery.Concept(RULE), table="t")
        assert connection.sql("SELECT id FROM v").fetchall() == [(1,), (3,)]
        assert db.concept("v").filter(TABLE)["id"].to_pylist() == [1, 3]
        assert db.explain("v", row=1)["row"]["cells"] == {"genre": "jazz, live", TAGS.name: ["jazz", "live"]}
        assert "</html>" in db.report("v")
        assert db.create_view("v", concept.to_sql(), replace=True).clauses == RULE.clauses


def test_a_population_may_read_a_column_otherwise_than_learning_does():
    table = pa.table({"id": range(400), "genre": ["jazz", "soul", "pop", "pop|jazz"] * 100})
    concept = pcquery.learn(
        table, range(0, 320, 4), key="id", roles={"genre": "category"}, where="list_contains(genre, 'jazz')"
    )
    assert concept.filter(table)["id"].to_pylist() == list(range(0, 400, 4))


@pytest.mark.parametrize("tested", [WHOLE, TAGS])
def test_an_unknown_kind_of_condition_is_never_taken_for_another(tested):
    @dataclass(frozen=True)
    class StartsWith:
        feature: str
        column: str = "genre"
        constants: tuple = ("ja",)
        missing = excludes = on_tags = False

    rule = Rule.single(StartsWith(tested.name), tested)
    for use in simplify, describe, lambda rule: select_sql(rule, "t"), lambda rule: mask(rule, TABLE):
        with pytest.raises(AssertionError, match="unreachable"):
            use(rule)
