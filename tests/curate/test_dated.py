"""Review, corrections, relearning and the backtest all see dated examples as they stood."""

from datetime import timedelta

import duckdb
import pytest

import pcquery
from pcquery.rules.expressions.dates import utc_today
from tests.cli.shop import as_json, run
from tests.learning.churn import RULE, conditions, loaded, service

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

DATED = {"related": True, "as_of": "left_on"}


@pytest.fixture(scope="module")
def concept():
    with loaded(service()) as connection:
        return pcquery.connect(connection).learn("accounts", "churned", **DATED)


@pytest.fixture
def con():
    with loaded(service()) as connection:
        yield connection


@pytest.fixture
def db(con, concept):
    (db := pcquery.connect(con)).create_view("at_risk", concept, new_only=True)
    return db


def first_event():
    return tuple(service()["churned"].to_pylist()[0].values())


def events(db):
    return dict(db.concept("at_risk").origin.events.values)


def test_the_dates_are_stored(concept, tmp_path):
    concept.save(tmp_path / "at_risk.json")
    assert (
        pcquery.load(tmp_path / "at_risk.json") == concept and first_event() in concept.origin.events.values
    )


def test_explain_shows_an_example_on_its_own_day_and_any_other_row_today(con, db):
    key, day = first_event()
    found = db.explain("at_risk", row=key)
    assert (found["as_of"], found["selected"], found["in_view"]) == (str(day), True, False)
    [[tickets]] = [clause["linked"] for clause in found["clauses"] if "linked" in clause]
    recent = f"FROM tickets WHERE account_id = {key} AND opened >= DATE '{day}' - 30"
    assert tickets["count"] == len(con.sql(recent).fetchall())
    assert "as_of" not in db.explain("at_risk", row=con.sql("SELECT min(id) FROM at_risk").fetchall()[0][0])
    whole = db.explain("at_risk")
    assert whole["covered"] == whole["examples"] == whole["waterfall"][-1]["examples_left"]


def test_check_does_not_mind_examples_that_have_moved_on(con, db):
    con.execute("UPDATE accounts SET plan = 'free' WHERE id IN (SELECT account_id FROM churned)")
    con.execute(f"DELETE FROM accounts WHERE id = {first_event()[0]}")
    assert db.check("at_risk")["problems"] == []


def test_corrections_and_answers_keep_the_rule_its_figures_and_the_dates(con, db, concept):
    [(removed,), (unlike,)] = con.sql("SELECT id FROM at_risk ORDER BY 1 LIMIT 2").fetchall()
    db.refine("at_risk", remove=[removed])
    assert db.concept("at_risk").report.covered == concept.report.covered
    assert db.refine("at_risk", relearn=True)["entering"] == 0
    ripe = {key for (key,) in con.sql("SELECT id FROM at_risk").fetchall()}
    asked = []
    db.refine("at_risk", ask=lambda row: asked.append(row) or row["key"]["id"] in ripe, questions=6)
    assert len({row["key"]["id"] for row in asked} - events(db).keys()) == 6
    db.refine("at_risk", not_like=[unlike])
    now = {key for (key,) in con.sql("SELECT id FROM at_risk").fetchall()}
    assert now == ripe - {unlike} and events(db) == dict(concept.origin.events.values)


def test_refresh_and_more_bring_their_dates(con, db):
    [(new,), (further,)] = con.sql("SELECT id FROM at_risk ORDER BY 1 LIMIT 2").fetchall()
    (key, day), today = first_event(), utc_today()
    con.execute(f"""INSERT INTO churned VALUES ({new}, DATE '{today}');
        UPDATE churned SET left_on = left_on - 1 WHERE account_id = {key}""")
    db.refine("at_risk", refresh=True)
    assert (events(db)[new], events(db)[key]) == (today, day - timedelta(1))
    with pytest.raises(pcquery.PCQueryError, match="give these their column 'left_on' too"):
        db.refine("at_risk", more=[further])
    db.refine("at_risk", more=[{"id": further, "left_on": today}])
    db.create_view("at_risk", db.learn("accounts", "churned", **DATED), replace=True)
    db.refine("at_risk", relearn=True)
    assert events(db)[further] == today and conditions(db.concept("at_risk")) == RULE


def test_a_renamed_time_index_is_followed(con, db):
    db.refine("at_risk", never={"region": "west"})
    con.execute("ALTER TABLE tickets RENAME opened TO raised")
    db.refine("at_risk", relearn=True)
    assert conditions(db.concept("at_risk")) > RULE and db.check("at_risk")["ok"]


def test_a_top_has_a_recall_of_the_examples_as_they_stood(db, concept):
    report = db.create_view("first", concept, top=concept.report.selected).report
    assert report.recall == pytest.approx(concept.report.recall, abs=0.05)


def test_the_backtest_counts_what_the_view_of_that_day_held(con, db):
    found = db.backtest("at_risk")
    day = f"DATE '{found['day']}'"
    view = f"""SELECT id FROM accounts JOIN tickets ON id = account_id
        WHERE plan = 'monthly' AND {day} - opened::DATE BETWEEN 0 AND 30
        AND id NOT IN (SELECT account_id FROM churned WHERE left_on <= {day})
        GROUP BY 1 HAVING count(*) >= 3"""
    counts = con.sql(f"""SELECT count(*) FILTER (left_on <= {day}), count(*) FILTER (left_on > {day}),
        count(*) FILTER (left_on > {day} AND account_id IN ({view})),
        (SELECT count(*) FROM ({view})) FROM churned""")
    assert (found["earlier"], found["later"], found["held"], found["selected"]) == counts.fetchall()[0]
    assert found["lift"] == pytest.approx(found["recall"] * found["rows"] / found["selected"])
    assert 1 < found["lift_interval"][0] < found["lift"] < found["lift_interval"][1]
    assert found["gains"][-1] == {"rows": found["rows"], "held": found["later"]}
    con.execute(
        f"UPDATE tickets SET topic = 'bug', opened = opened + INTERVAL 9 DAY WHERE opened::DATE > {day}"
    )
    assert db.backtest("at_risk") == found
    assert "Would it have worked?" in db.report("at_risk")


def test_a_backtest_needs_dates_and_several_of_them(db):
    keys = service()["churned"]["account_id"].to_pylist()
    with pytest.raises(pcquery.PCQueryError, match="needs examples with dates"):
        db.backtest(db.learn("accounts", keys, key="id"))
    at_once = db.learn("accounts", keys, key="id", as_of=utc_today())
    with pytest.raises(pcquery.PCQueryError, match="events on 1 day; give more, on different days"):
        db.backtest(at_once)
    assert "Would it have worked?" not in db.report(at_once)


def test_the_shell_and_sql_and_segments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with loaded(service(), "crm.duckdb") as connection:
        connection.execute(
            "ALTER TABLE churned ADD kind TEXT; UPDATE churned SET kind = 'ab'[1 + account_id % 2]"
        )
    learn = "learn", "crm.duckdb", "accounts", "--positives", "churned", "--related"
    assert "learn with --as-of left_on" in run(*learn, "--view", "at_risk", status=1).stderr
    run(*learn, "--view", "aftermath", "--force")
    printed = " ".join(run(*learn, "--as-of", "left_on", "--view", "at_risk").stdout.split())
    assert "itself are seen as they are today" in printed and "Time index tickets.opened," in printed
    assert (
        "as it stood just before" in run("explain", "crm.duckdb", "at_risk", "--row", first_event()[0]).stdout
    )
    assert "times as many as chance would hold" in run("backtest", "crm.duckdb", "at_risk").stdout
    for segment in as_json(*learn, "--as-of", "left_on", "--by", "kind"):
        assert "count of tickets in the last 30 days >= 3" in segment["concept"]["summary"]["words"]
    lift = as_json("backtest", "crm.duckdb", "at_risk")["lift"]
    with duckdb.connect("crm.duckdb") as connection:
        pcquery.install(connection)
        assert connection.sql("SELECT lift FROM pcquery_backtest('at_risk')").fetchall() == [(lift,)]
        with pytest.raises(duckdb.Error, match="as_of := 'left_on'"):
            connection.execute("CALL pcquery_learn('accounts', 'churned', related := true, view := 'v')")


def test_every_backend_learns_the_rule_and_its_view_agrees_with_the_mask(engine):
    tables = service()
    for name, table in tables.items():
        engine.load(name, table)
    with pcquery.connect(engine.target) as db:
        concept = db.create_view("at_risk", db.learn("accounts", "churned", key="id", **DATED), ranked=True)
        assert conditions(concept) == RULE and db.backtest("at_risk")["lift"] > 3
    assert len(engine.ids("at_risk")) == concept.report.selected > 0
