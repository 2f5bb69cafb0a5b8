"""An age counts from its pinned day, or else from today, in words, on Arrow data and on every engine."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.concept import applying
from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.concept.records import Origin
from pcquery.data.where import parse_where, population_rule
from pcquery.errors import InputError
from pcquery.export.playlists import criteria
from pcquery.rules.columns import Column
from pcquery.rules.conditions import OneOf, Range
from pcquery.rules.expressions import Age, Lookup, StoredColumn, Summary
from pcquery.rules.expressions.linked import RowTest, rolls
from pcquery.rules.links import Join
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Line, Query, Score, Scorecard
from pcquery.rules.wording import describe, legend
from pcquery.sql.dialects import dialect_named
from pcquery.sql.read.trees import pin_today, read_predicate
from pcquery.sql.write.statements import select_sql
from tests.data.backends.engines import opened
from tests.sql.running import every_engine, run_all

DAY = date(2021, 1, 1)
AGES = [-3, 0, 90, 91, 400]
AGE = Age(StoredColumn(Column("placed", "date")))
ITSELF = (Join("orders", "same", (Column("id", "integer"),), (Column("id", "integer"),)),)
SAME_DAY = (Join("orders", "twin", AGE.columns, AGE.columns),)
RECENT = Range(AGE.name, high=91)


def orders(today, ages=AGES):
    return pa.table({"id": ages, "placed": [today - timedelta(age) for age in ages]})


def rule_on(expression, condition=RECENT):
    condition = replace(condition, feature=expression.name, column="")
    return Rule.single(condition, Feature.tested(expression, condition))


# Each selects the orders of the last 90 days.
ROLLING = [
    rule_on(AGE),
    rule_on(Lookup(ITSELF, AGE)),
    rule_on(Summary(ITSELF, "min", AGE)),
    rule_on(Summary(ITSELF, "exists", None, (RowTest(AGE, RECENT),)), OneOf("", (True,))),
    rule_on(Summary(ITSELF, "count", None, (RowTest(Lookup(SAME_DAY, AGE), RECENT),)), Range("", low=1)),
]


def kept(rule, table):
    return Concept(rule).filter(table, related={"orders": table})["id"].to_pylist()


@pytest.fixture
def database(tmp_path):
    with duckdb.connect(path := str(tmp_path / "shop.duckdb")) as connection:
        connection.from_arrow(orders(DAY)).create("orders")
    return path


@pytest.mark.parametrize(
    ("condition", "rolling", "pinned"),
    [
        (RECENT, "placed is in the last 90 days", "placed is in the 90 days up to 2021-01-01"),
        (
            Range("", low=15),
            "placed is more than 14 days ago",
            "placed is more than 14 days before 2021-01-01",
        ),
        (Range("", 7, 31), "placed is 7 to 30 days ago", "placed is 7 to 30 days before 2021-01-01"),
        (OneOf("", (0,)), "days since placed is 0", "days from placed to 2021-01-01 is 0"),
    ],
)
def test_a_pinned_condition_names_its_day(condition, rolling, pinned):
    rule = rule_on(AGE, condition)
    assert (describe(rule), describe(rule.pinned(DAY))) == (rolling, pinned)
    assert "from 2021-01-01 in UTC, and a later date counts as recent" in legend(rule.pinned(DAY))[-1]
    assert rule.features[0].name == "age(placed)"


@pytest.mark.parametrize("rule", ROLLING)
def test_a_pinned_rule_keeps_its_day_and_reads_back(rule, database):
    pinned = rule.pinned(DAY)
    assert rolls(rule.features[0].expression) and not rolls(pinned.features[0].expression)
    assert pinned.pinned(date(2030, 1, 1)) == pinned and rule.pinned(None) == rule
    assert "2021-01-01" in describe(pinned) and "2021-01-01" in pinned.features[0].name
    assert kept(pinned, orders(DAY)) == [-3, 0, 90]
    with opened(database) as views:
        for known in (), pinned.features, rule.features:
            read = parse_where(views.tables.source("orders"), select_sql(pinned, "orders"), known)
            assert kept(read, orders(DAY)) == [-3, 0, 90]


def test_a_pinned_view_is_replaced_by_its_edited_sql(database):
    with pcquery.connect(database) as db:
        concept = db.create_view("v", Concept(rule_on(AGE).pinned(DAY), origin=Origin("orders")))
        edited = db.create_view("v", concept.to_sql().replace("< 91", "< 92"), replace=True)
        assert (str(edited), edited.report.selected) == ("placed is in the 91 days up to 2021-01-01", 4)
        for typed in "placed >= current_date - 90", "current_date - placed <= 90":
            db.create_view("v", concept, replace=True)
            assert str(db.create_view("v", typed, replace=True)) == "placed is in the last 90 days"


def test_the_macro_of_a_pinned_view_counts_from_its_day(database):
    with pcquery.connect(database) as db:
        db.create_view("v", Concept(ROLLING[3].pinned(DAY), origin=Origin("orders")))
    with duckdb.connect(database) as connection:
        assert connection.sql("SELECT id FROM orders WHERE is_v(orders)").fetchall() == [(-3,), (0,), (90,)]


def test_a_where_condition_is_pinned_with_its_concept(database):
    with opened(database) as views:
        options = Options(where="placed >= current_date - 90", today=DAY)
        assert kept(population_rule(views.tables.source("orders"), options), orders(DAY)) == [-3, 0, 90]


def test_ages_that_pinning_makes_equal_become_one_feature():
    both = (rule_on(AGE) & rule_on(AGE.pinned(DAY), Range("", low=0))).pinned(DAY)
    assert len(both.features) == 1 and kept(both, orders(DAY)) == [0, 90]


def test_a_stream_that_runs_past_midnight_is_judged_by_one_day(monkeypatch):
    rule, table = rule_on(AGE), orders(DAY, [90] * 4)
    score = Score(Scorecard((Line(RECENT, 5),), (), rule.features), rule)

    def stream():
        days = (DAY + timedelta(later) for later in range(9))
        monkeypatch.setattr(applying, "utc_today", lambda: next(days))
        return table.to_reader(max_chunksize=1)

    assert applying.mask(rule, stream()).to_pylist() == [True] * 4
    assert applying.scores(score, stream()).to_pylist() == [105] * 4
    assert applying.filtered(Query(rule), stream()).read_all() == table


def test_a_smart_playlist_refuses_a_pinned_age_by_name():
    with pytest.raises(InputError, match="cannot test days from placed to 2021-01-01"):
        criteria(rule_on(AGE).pinned(DAY), {})


def test_a_typed_condition_is_pinned_on_its_engine(engine):
    typed = {
        "duckdb": [
            "current_date - 90",
            "today() - 90",
            "now() - INTERVAL 90 DAY",
            "localtimestamp - INTERVAL 90 DAY",
        ],
        "sqlite": [
            "date(current_date, '-90 days')",
            "date('now', '-90 days')",
            "strftime('%Y-%m-%d', 'now', '-90 days')",
            "date(julianday('now') - 90)",
        ],
        "postgres": ["current_date - 90", "now() - INTERVAL '90 days'", "'today'::date - 90"],
        "mysql": [
            "curdate() - INTERVAL 90 DAY",
            "date_sub(now(), INTERVAL 90 DAY)",
            "utc_date - INTERVAL 90 DAY",
        ],
        "clickhouse": ["today() - 90", "now() - INTERVAL 90 DAY"],
        "trino": ["current_date - INTERVAL '90' DAY", "date_add('day', -90, now())"],
        "spark": ["date_sub(current_date(), 90)", "now() - INTERVAL 90 DAYS"],
    }[engine.name]
    engine.load("orders", orders(DAY).append_column("today", [["now"] * len(AGES)]))
    for bound in typed:
        test = read_predicate(f"placed >= {bound} AND coalesce(today, 'now') = 'now'", engine.name)
        sql = dialect_named(engine.name).sql(pin_today(test, DAY, engine.name))
        assert engine.ids(f"orders WHERE {sql}") == [-3, 0, 90], sql
        assert pin_today(test, None, engine.name) is test


@every_engine
def test_an_unpinned_rule_follows_the_calendar(engine):
    """Midnight may pass meanwhile, so the rows of the day on which the test ends are right too."""
    first_day = datetime.now(UTC).date()
    engine.load("orders", table := orders(first_day))
    by_sql = run_all(engine, [select_sql(rule, "orders", engine.name) for rule in ROLLING], joins=True)
    by_arrow = [kept(rule, table) for rule in ROLLING]
    right = [[-3, 0, 90]] if datetime.now(UTC).date() == first_day else [[-3, 0, 90], [-3, 0]]
    for ids in *by_arrow, *([key for (key,) in rows] for rows in by_sql):
        assert ids in right
