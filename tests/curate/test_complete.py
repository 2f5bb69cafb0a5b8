"""A complete list's verdict and drivers by every way out, and what relearning makes of the list."""

import duckdb
import pytest

import pcquery
from pcquery.concept.document import to_json
from tests.cli.shop import as_json, run
from tests.learning.lost import FAILED, flights, keys, loaded

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

QUERY = "carrier IN ('EV', 'UA') AND distance >= 1850"
PLAIN = {"key": "id", "complete": True, "columns": ["carrier", "origin", "distance", "day"]}
LATER = "INSERT INTO flights SELECT * REPLACE (id + 100000 AS id, day + 400 AS day) FROM flights LIMIT 2000"


@pytest.fixture
def path(tmp_path):
    with loaded(9000, path=tmp_path / "air.duckdb") as connection:
        connection.execute(f"""CREATE TABLE old AS SELECT id FROM flights WHERE {QUERY};
            CREATE TABLE failed AS SELECT id FROM flights WHERE {FAILED.format(0)}""")
    return tmp_path / "air.duckdb"


def learned(path, listed, *more):
    words = (
        "learn",
        path,
        "flights",
        "--positives",
        listed,
        "--key",
        "id",
        "--complete",
        "--view",
        "v",
        "--replace",
    )
    return run(*words, *more).stdout


def test_the_shell_says_exact_and_gives_the_gaps(path):
    printed = learned(path, "old", "--details")
    with duckdb.connect(path) as con:
        assert f"Exact: these {len(keys(con, 'old')):,} rows and no others" in printed
    assert "distance: the bound 1850 lies in the gap from" in printed and "Recall" not in printed
    run("refine", path, "v", "--never", "origin=JFK")
    assert "As learned   Exact: the listed rows" in run("show", path, "v").stdout
    assert run("check", path, "v").stdout.startswith("OK")


def test_the_shell_names_the_exceptions(path):
    stray = flights(9000)["carrier"].to_pylist().index("DL")
    printed = learned(path, f"SELECT id FROM old UNION SELECT {stray}")
    assert "Not exact: 0 rows extra, and 1 missing" in printed and f"id {stray}\n" in printed
    assert "Precision" in printed and "on rows held out" in printed


def test_the_drivers_lead_the_output_and_come_by_every_way(path):
    printed = learned(path, "failed")
    drivers = as_json("explain", path, "v")["drivers"]
    rules = [driver["rule"] for driver in drivers]
    assert len(rules) == 2 and printed.index(rules[0]) < printed.index("Rows of flights where")
    assert "elsewhere" in printed and rules[0] in run("explain", path, "v").stdout
    assert as_json("show", path, "v")["summary"]["drivers"] == drivers
    with duckdb.connect(path) as con:
        pcquery.install(con)
        assert con.execute("FROM pcquery_drivers('v')").fetchall() == [tuple(one.values()) for one in drivers]
        call = "SELECT drivers, missing > 0 FROM pcquery_learn('flights', 'failed', 'id', complete := true)"
        assert con.execute(call).fetchall() == [(drivers, True)]
        db = pcquery.connect(con)
        assert "elsewhere" in db.report("v") and "elsewhere" in db.concept("v")._repr_html_()
        con.execute("ALTER TABLE flights RENAME carrier TO airline")
        db.refine("v", never={"origin": "JFK"})
        assert any("airline" in driver["sql"] for driver in db.explain("v")["drivers"])


def test_an_excluded_column_is_neither_stored_nor_reported():
    with loaded(22_000) as con:
        con.execute("ALTER TABLE flights ADD mail TEXT; UPDATE flights SET mail = id || '@example.org'")
        mails = [f"{key}@example.org" for key in keys(con, "flights WHERE distance >= 1850")[1:]]
        db, options = pcquery.connect(con), {"complete": True, "exclude": ["mail", "remark"]}
        assert "@example" not in to_json(db.learn("flights", mails, **options))
        by_mail = db.learn("flights", mails, key="mail", **options)
        assert by_mail.report.complete.extra_rows.values and "@example" not in db.report(by_mail)


def test_the_concept_is_stored_whole(path, tmp_path):
    with pcquery.connect(path) as db:
        for listed in "old", "failed":
            (concept := db.learn("flights", listed, **PLAIN)).save(tmp_path / "c.json")
            assert pcquery.load(tmp_path / "c.json") == concept


def test_an_old_list_does_not_speak_for_later_rows(path):
    with duckdb.connect(path) as con:
        db = pcquery.connect(con)
        db.create_view("v", concept := db.learn("flights", "old", **PLAIN))
        con.execute(LATER)
        for how in "relearn", "refresh":
            assert "so the rule stands" in db.refine("v", **{how: True})["why"][0]
        with pytest.raises(pcquery.PCQueryError, match="bring the list up to date"):
            db.refine("v", more=keys(con, "flights WHERE carrier = 'DL'")[:2])
        assert db.concept("v").rule == concept.rule
        con.execute("CREATE OR REPLACE TABLE old AS SELECT id FROM flights WHERE distance >= 1850")
        db.refine("v", refresh=True)
        assert keys(con, "v") == keys(con, "old") and db.concept("v").report.complete.is_exact


@pytest.mark.parametrize("form", ["table", "memory", "predicate"])
def test_relearning_a_long_list_uses_all_of_it(form):
    with loaded(22_000) as con:
        con.execute("CREATE TABLE old AS SELECT id FROM flights WHERE distance >= 1850")
        given = {"positives_where": "id IN (FROM old)"} if form == "predicate" else {}
        listed = {"table": "old", "memory": keys(con, "old")}.get(form)
        db = pcquery.connect(con)
        db.create_view("v", concept := db.learn("flights", listed, **PLAIN, **given))
        db.refine("v", not_like=[unlike := keys(con, "old")[0]])
        assert keys(con, "v") == keys(con, f"old WHERE id <> {unlike}") and db.check("v")["ok"]
        assert db.concept("v").report.examples >= concept.report.examples - 1
        with pytest.raises(pcquery.PCQueryError, match="leave"):
            concept.to_sql(new_only=True)


def test_each_segment_may_be_complete_and_a_view_may_be_a_top(path):
    with duckdb.connect(path) as con:
        con.execute("CREATE TABLE hubs AS SELECT id, origin AS hub FROM flights WHERE distance < 900")
        db = pcquery.connect(con)
        concepts = db.learn_each("flights", "hubs", by="hub", **PLAIN)
        assert [one.report.complete.is_exact for one in concepts.values()] == [True] * 3
        db.create_view("v", concepts["JFK"], top=20)
        assert len(set(keys(con, "v")) & set(keys(con, "hubs WHERE hub = 'JFK'"))) == 20


def test_every_backend_checks_the_rule_on_the_whole_table(engine, monkeypatch):
    monkeypatch.setattr("pcquery.learning.training.SAMPLE_ROWS", 700)
    engine.load("flights", flights(3000).select(["id", "origin", "dep_delay", "arr_delay", "fare"]))
    with loaded(3000) as con:
        listed = keys(con, "flights WHERE arr_delay > dep_delay + 10 AND fare >= 137.5")
    with pcquery.connect(engine.target) as db:
        db.create_view("late", concept := db.learn("flights", listed, key="id", complete=True))
        picked = db.learn("flights", positives_where="origin = 'JFK' AND fare > 200", key="id", complete=True)
    assert sorted(engine.ids("late")) == listed and len(concept.report.complete.gaps) == 2
    assert picked.report.complete.missing + picked.report.complete.extra > 0
