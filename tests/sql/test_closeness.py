"""Closeness selects and scores the same rows in plain Python, in Arrow and on every engine."""

import hashlib
import json
from math import floor, inf, isfinite, nan
from random import Random

import pyarrow as pa
import pytest
import sqlglot

from pcquery.concept.applying import linked_tables, mask, scores
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import NoneOf, OneOf, Range, accepts
from pcquery.rules.expressions import Closeness, Lookup
from pcquery.rules.expressions.closeness import Embedding
from pcquery.rules.links import Join
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Line, Query, Score, Scorecard
from pcquery.sql.write.statements import select_sql
from tests.data.backends.engines import BACKENDS, QUERY_ENGINES
from tests.sql.running import run_all

every_engine = pytest.mark.parametrize("engine", [*BACKENDS, "pgvector", *QUERY_ENGINES], indirect=True)
RANDOM = Random(0)
WEIGHTS = (99, -99, 0, 7, -35)
GOOD = [[round(RANDOM.gauss(0, 1) * 64) / 64 for _ in WEIGHTS] for _ in range(40)]
ODD = [None, [1.0], [1.0] * 6, [1e9, 0.0, 0.0, 0.0, 0.0], [-1e9, 0.0, 0.0, 0.0, 0.0], [0.0] * 5]
NOT_NUMBERS = [[], *([1.0, 1.0, odd, 1.0, 1.0] for odd in (None, nan, inf)), [inf, 0.0, 0.0, 0.0, 0.0]]
NOT_JSON_VECTORS = [
    "", "[", "null", "5", "[1,2,3,4,5,]", '[1,2,3,4,"5"]', "[1,2,3,4,true]", "[1,2,3,4,[5]]", "[[1,2,3,4,5]]",
    '{"0":1,"1":1,"2":1,"3":1,"4":1}', "[1,2,3,4,5] x",
]  # fmt: skip


def naive(closeness, vector):
    if (
        vector is None
        or len(vector) != len(WEIGHTS)
        or not all(x is not None and isfinite(x) for x in vector)
    ):
        return None
    value = floor(
        sum(x * w for x, w in zip(vector, WEIGHTS, strict=True)) * closeness.scale + closeness.shift
    )
    return value if abs(value) <= Closeness.LIMIT else None


def conditions(name):
    close = Range(name, 20)
    return [
        close, close.negated(), Range(name, -30), Range(name, high=20), Range(name, -10, 40),
        Range(name, -10, 40, outside=True), OneOf(name, (), missing=True), NoneOf(name, ()),
    ]  # fmt: skip


def check(engine, table, expression, values, related=None, is_scored=True):
    feature = Feature(expression, "range")
    rules = [Rule.single(test, feature) for test in conditions(feature.name)]
    linked = linked_tables(rules[0], related)
    found = run_all(engine, [select_sql(rule, "texts", engine.name) for rule in rules], joins=bool(related))
    for rule, rows in zip(rules, found, strict=True):
        [[test]] = rule.clauses
        wanted = [test.missing if value is None else accepts(test, value) for value in values]
        assert mask(rule, table, linked).to_pylist() == wanted
        assert [key for (key,) in rows] == [key for key, passes in enumerate(wanted) if passes], test
    score = Score(Scorecard((Line(Range(feature.name, -20), 1, up_to=50),), features=(feature,)), rules[0])
    wanted = [0 if value is None else 100 * (value >= 20) + min(max(value, -20), 50) + 20 for value in values]
    assert scores(score, table, linked).to_pylist() == wanted
    if is_scored:
        ranked = select_sql(Query(Rule(), score), "texts", engine.name)
        assert run_all(engine, [ranked], "id, pcquery_score") == [list(enumerate(wanted))]


@every_engine
def test_vectors_of_the_rows_own(engine):
    is_pgvector = type(engine).__name__ == "PGVector"
    vectors = GOOD + ODD + NOT_NUMBERS * (not is_pgvector)
    table = pa.table({"id": range(len(vectors)), "vec": pa.array(vectors, pa.list_(pa.float64()))})
    engine.load("texts", table)
    closeness = Closeness(
        Column("vec", "vector", "pgvector" if is_pgvector else "native"), WEIGHTS, 0.3137, -2.7183
    )
    check(engine, table, closeness, [naive(closeness, vector) for vector in vectors])


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "mysql", "mariadb"], indirect=True)
def test_vectors_in_json_text(engine):
    texts = [*map(json.dumps, GOOD + ODD + NOT_NUMBERS), " [1e0,\n-2, 3.5E-1, 4, 5] ", *NOT_JSON_VECTORS]
    engine.load("texts", table := pa.table({"id": range(len(texts)), "vec": texts}))
    closeness = Closeness(Column("vec", "vector", "json"), WEIGHTS, 0.3137, 2.7183)
    vectors = [*GOOD, *ODD, *NOT_NUMBERS, [1, -2, 0.35, 4, 5], *[None] * len(NOT_JSON_VECTORS)]
    check(engine, table, closeness, [naive(closeness, vector) for vector in vectors])


def embedded(is_hashed=True):
    key, text = Column("id", "integer"), Column("body", "text")
    join = Join("made", "made", (key, text), (key, Column("version", "text")), is_hashed=is_hashed)
    embedding = Embedding("body", Column("made_by", "text"), "abc")
    return Lookup((join,), Closeness(Column("vec", "vector"), WEIGHTS, 0.3137, 2.7183, embedding))


@pytest.mark.parametrize("engine", [*BACKENDS, *QUERY_ENGINES], indirect=True)
def test_only_the_current_text_and_the_same_model_find_a_vector(engine):
    texts = [f"caf\u00e9 \U0001f600 {number} " for number in range(len(GOOD))]
    lookup = embedded(is_hashed=engine.name != "sqlite")
    versions = (
        [hashlib.sha256(text.encode()).hexdigest() for text in texts] if lookup.path[0].is_hashed else texts
    )
    made = pa.table(
        {"id": range(40), "version": versions, "made_by": ["other"] * 3 + ["abc"] * 37, "vec": GOOD}
    )
    now = [*texts[:35], texts[35].upper(), texts[36].strip(), None, texts[0], texts[39], "new"]
    engine.load("texts", table := pa.table({"id": range(41), "body": now}))
    engine.load("made", made)
    values = [naive(lookup.of, GOOD[key]) if 3 <= key < 35 or key == 39 else None for key in range(41)]
    check(engine, table, lookup, values, {"made": made}, is_scored=engine.name != "clickhouse")


@pytest.mark.parametrize("dialect", ["snowflake", "tsql", "databricks"])
def test_the_dialects_without_an_engine_here_give_sql_that_parses(dialect):
    feature = Feature(embedded(), "range")
    assert sqlglot.parse_one(
        select_sql(Rule.single(Range(feature.name, 5), feature), "texts", dialect), dialect
    )


@pytest.mark.parametrize(
    ("dialect", "expression", "what"),
    [
        ("redshift", embedded(), "closeness in meaning"),
        ("sqlite", embedded(), "the hash of a text"),
        ("postgres", Closeness(Column("vec", "vector", "json"), WEIGHTS, 1.0, 0.5), "vectors in JSON text"),
    ],
)
def test_a_dialect_refuses_by_name(dialect, expression, what):
    with pytest.raises(InputError, match=f"The {dialect} dialect cannot express {what}"):
        select_sql(Rule.single(Range(expression.name, 5), Feature(expression, "range")), "texts", dialect)
