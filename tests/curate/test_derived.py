"""Everything that takes a rule takes derived features."""

import json
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.csv as csv
import pytest

import pcquery
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Age
from pcquery.rules.rule import Feature, Rule
from tests.cli.shop import run
from tests.learning.features import tickets
from tests.learning.features.tickets import HOUR, TICKETS, TODAY, WEEKDAY, examples, has

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
TRUTH = has("late") & (WEEKDAY > 5)


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        connection.from_arrow(tickets.UP_TO_TODAY).create("tickets")
        yield connection


@pytest.fixture(scope="module")
def concept():
    with duckdb.connect() as connection:
        connection.from_arrow(tickets.UP_TO_TODAY).create("tickets")
        return pcquery.connect(connection).learn("tickets", examples(TRUTH), key="id")


@pytest.fixture
def db(con, concept):
    database = pcquery.connect(con)
    database.create_view("late", concept)
    return database


def selected(con, query="FROM late"):
    return np.isin(TICKETS["id"], con.sql(query).fetchnumpy()["id"])


def test_the_view_the_macro_and_the_review(con, db):
    assert (selected(con) == TRUTH).all() and db.check("late")["ok"]
    assert (selected(con, "SELECT id FROM tickets WHERE is_late(tickets)") == TRUTH).all()
    row = int(TRUTH.argmax())
    cells = db.explain("late", row=row)["row"]["cells"]
    assert cells == {
        "subject": TICKETS["subject"][row].as_py(),
        "weekday of placed": tickets.PLACED[row].strftime("%A"),
    }
    assert all(words in db.report("late") for words in ("words of subject", "Saturday", "in any letter case"))
    assert db.evaluate("late", "isodow(placed) > 5")["precision"] == 1
    assert "isodow" in db.export("late", "dbt")
    with pytest.raises(pcquery.PCQueryError, match=r"cannot test (words|weekday) of .*plain"):
        db.export("late", "nsp")


@pytest.mark.parametrize(
    ("name", "value", "banned"),
    [
        ("subject", "Refund", has("refund")),
        ("weekday of placed", "sunday", WEEKDAY == 7),
        ("hour of placed", "3", HOUR == 3),
        ("email", "@Example.org", tickets.DOMAIN == "example.org"),
        ("email", TICKETS["email"][int(TRUTH.argmax())].as_py(), np.arange(tickets.ROWS) == TRUTH.argmax()),
        ("meta.plan", "pro", tickets.PLAN == "pro"),
        ("account.owner.tier", "gold", tickets.TIER == "gold"),
        ("path", "Jazz", tickets.FOLDER == "Jazz"),
        ("code", str(tickets.CODE[TRUTH][0]), tickets.CODE[TRUTH][0] == tickets.CODE),
    ],
)
def test_a_ban(con, db, name, value, banned):
    db.refine("late", never={name: value})
    assert (selected(con) == TRUTH & ~banned).all() and (TRUTH & banned).any()


def test_an_edited_rule_reads_back(con, db):
    edited = db.concept("late").to_sql().replace("(late)", "(late|cancel)").replace("(6, 7)", "(1, 7)")
    concept = db.create_view("other", edited)
    assert 'any of the words "cancel", "late"' in str(concept) and "Monday, Sunday" in str(concept)
    assert (selected(con, "FROM other") == selected(con, edited)).all()


@pytest.mark.parametrize(
    ("predicate", "words"),
    [
        ("added >= current_date - 90", "added is in the last 90 days"),
        ("current_date - INTERVAL 2 WEEKS > placed", "placed is more than 14 days ago"),
        ("hour(placed) >= 22 OR extract(hour FROM placed) < 5", "hour of placed is from 22:00 to 05:00"),
        ("dayname(placed) = 'Sunday'", "weekday of placed is Sunday"),
        (
            "month(answered AT TIME ZONE 'Asia/Tokyo') IN (1, 2)",
            "month of answered in Asia/Tokyo is one of January, February",
        ),
        ("code LIKE 'N7%' OR starts_with(code, 'K')", 'code starts with any of "K", "N7"'),
        ("code NOT LIKE 'N7%'", 'code does not start with "N7"'),
        ("length(subject) > 50", "length of subject > 50"),
        ("meta ->> 'plan' = 'pro'", 'meta.plan is "pro"'),
        ("account.owner.tier = 'gold'", 'account.owner.tier is "gold"'),
        ("labels['stage'] = 'dev'", 'labels.stage is "dev"'),
        ("tickets.loan / income >= 0.5", "(loan / income) >= 0.5"),
        ("loan > income", "(loan > income) is true"),
    ],
)
def test_a_rule_by_hand(con, predicate, words):
    con.execute("SET TimeZone = 'UTC'")
    # Every date is long past or far ahead, so that no row is near a bound that moves with the calendar.
    con.execute(
        "UPDATE tickets SET added = added + 100000, placed = placed + INTERVAL 300 YEARS WHERE id % 3 = 0"
    )
    assert str(pcquery.connect(con).create_view("v", predicate, table="tickets")) == words
    assert (selected(con, "FROM v") == selected(con, f"FROM tickets WHERE {predicate}")).all()


def test_formulas_and_rolling_dates_outlive_relearning_and_a_renaming(con):
    db, truth = pcquery.connect(con), (tickets.LOAN / tickets.INCOME >= 0.5) & (tickets.AGE <= 365)
    options = {"derive": {"ratio": "loan / income"}, "where": "added >= current_date - 365 AND ratio > 0"}
    db.create_view("v", db.learn("tickets", examples(truth), key="id", today=TODAY, **options))
    con.execute("ALTER TABLE tickets RENAME loan TO debt")
    assert not db.check("v")["ok"]
    db.refine("v", relearn=True)
    assert db.check("v")["ok"] and "ratio >=" in str(db.concept("v"))
    assert tickets.f1(selected(con, "FROM v"), truth) > 0.9


def test_check_notices_a_lost_field(con):
    db = pcquery.connect(con)
    db.create_view("v", db.learn("tickets", examples(tickets.TIER == "gold"), key="id"))
    con.execute("ALTER TABLE tickets ALTER account TYPE STRUCT(name TEXT) USING NULL")
    assert "no longer holds account.owner.tier" in db.check("v")["problems"][0]["message"]


def test_the_command_and_the_sql_function(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    csv.write_csv(TICKETS.drop_columns(["account", "labels"]), "t.csv")
    truth = (tickets.LOAN / tickets.INCOME >= 0.4) & (tickets.PLAN == "pro")
    Path("liked.txt").write_text("\n".join(map(str, liked := examples(truth))))
    words = ("learn", "t.csv", "--positives", "liked.txt", "--key", "id", "-o", "c.json")
    options = ("--derive", "debt_ratio=loan / income", "--rolling", "placed", "--today", "2026-06-30")
    printed = run(*words, *options).stdout
    assert all(
        each in printed
        for each in ("debt_ratio >= 0.4", 'meta.plan is "pro"', "debt_ratio is loan / income.")
    )
    written = json.loads(run("filter", "c.json", "t.csv", "-o", "out.csv", "--json").stdout)["rows"]
    assert written == pcquery.load("c.json").report.selected
    pcquery.install(con)
    named = f"derive := {{'r': 'loan / income'}}, rolling := 'added', today := '{TODAY}', plain := true"
    call = f"CALL pcquery_learn('tickets', positives := {liked}, key := 'id', {named})"
    assert con.sql(call).fetchall()[0][1].count("r >= 0.4") == 1


def test_each_backend_learns_and_keeps_such_a_view(engine):
    """SQLite holds the times as text."""
    table = TICKETS.select(["id", "subject", "placed", "meta"])[:1500]
    engine.load("tickets", table)
    truth = ((HOUR < 12) & has("late") & (tickets.PLAN == "free"))[:1500]
    with pcquery.connect(engine.target) as db:
        concept = db.create_view("v", db.learn("tickets", examples(truth, 60), key="id"))
        assert db.check("v")["ok"]
    assert {each.column for each in concept.rule.conditions()} == {"subject", "placed", "meta"}
    assert engine.ids("v") == np.flatnonzero(truth).tolist()


def test_examples_may_age_out_of_a_rolling_view(con):
    """The rule is learned on a pinned day and then unpinned. Far-off dates keep the calendar out of it."""
    db = pcquery.connect(con)
    pinned = db.learn("tickets", examples(tickets.AGE <= 90), key="id", rolling="added", today=TODAY)
    age = Feature(Age(pinned.rule.features[0].expression.of), "range")
    con.execute("UPDATE tickets SET added = DATE '2999-01-01' WHERE added >= $1 - 90", [TODAY])
    db.create_view("v", replace(pinned, rule=Rule.single(Range(age.name, high=91), age)))
    con.execute("UPDATE tickets SET added = if(added < $1 - 810, DATE '2999-01-01', $1 - 100)", [TODAY])
    assert db.check("v")["problems"] == [] and db.explain("v")["examples_left_out"]


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_dates_in_text_roll_too(engine):
    engine.load("tickets", tickets.UP_TO_TODAY.select(["id", "added", "region"]))
    with pcquery.connect(engine.target) as db:
        liked = examples(truth := tickets.AGE <= 90)
        assert "rolling='added'" in db.learn("tickets", liked, key="id").report.warnings[0]
        db.create_view("v", db.learn("tickets", liked, key="id", rolling="added", today=TODAY))
    assert engine.ids("v") == np.flatnonzero(truth).tolist()
