"""The whole loop on tables that are not the demo's: every type, a composite key, no key, SQLite."""

import json
import sqlite3
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.errors import InputError
from tests.cli.shop import SONGS, TRUTH, as_json, run

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

EVERY_TYPE = """
CREATE TABLE t AS SELECT
    i // 10 AS box, 'slot ' || i % 10 AS slot,
    CASE i % 9 WHEN 0 THEN NULL WHEN 1 THEN 'nan' WHEN 2 THEN 'inf' ELSE (i % 50 / 10)::TEXT END
        ::FLOAT AS gain,
    (i % 70 / 4)::DECIMAL(9, 2) AS price, i % 3 = 0 AS live,
    DATE '2020-01-01' + (i % 90)::INT AS day, (DATE '2020-01-01' + (i % 80)::INT)::TEXT AS written,
    TIMESTAMPTZ '2020-01-01 00:00:00+00' + INTERVAL (i % 60) HOUR AS seen,
    TIMESTAMP_NS '2020-01-01 00:00:00.000000001' AS exact, TIME '08:00' + INTERVAL (i % 40) MINUTE AS hour,
    INTERVAL (i % 30) SECOND AS lag, ['a', 'b', 'c'][1 : i % 4] AS tags, {'x': i} AS nested, 'x'::BLOB AS raw
FROM range(400) AS numbers(i)
"""


@pytest.fixture
def connection():
    with duckdb.connect("odd.duckdb") as opened:
        opened.execute(EVERY_TYPE)
        yield opened


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "predicate",
    [
        "gain >= 0.7 AND (price < 9.25 OR live)",
        "day >= DATE '2020-02-01' AND written < '2020-03-01' OR seen < TIMESTAMPTZ '2020-01-01 09:00:00+00'",
        "hour > TIME '08:10' AND lag < INTERVAL 20 SECOND AND exact >= TIMESTAMP '2020-01-01'",
        "NOT list_contains(tags, 'c') AND gain IS NULL",
        "price > 1000",
        "1 = 1",
    ],
)
def test_every_type_gives_plain_records_and_a_report(connection, predicate):
    db = pcquery.connect(connection)
    db.create_view("v", predicate, table="t")
    records = [
        db.explain("v"),
        db.evaluate("v", "box < 9"),
        db.check("v"),
        db.refine("v", never={"live": "true"}),
    ]
    assert json.loads(json.dumps(records, allow_nan=False)) == records
    assert connection.sql("SELECT count(*), count(*) FILTER (live) FROM v").fetchall() == [
        (records[-1]["selected"], 0)
    ]
    assert "</html>" in db.report("v")


def test_rows_are_corrected_by_a_composite_key(connection):
    db = pcquery.connect(connection)
    db.create_view(
        "v",
        db.learn(
            "t", positives_where="lag < INTERVAL 3 SECOND", key=["box", "slot"], columns=["live", "hour"]
        ),
    )
    inside, outside = (
        connection.sql(f"SELECT box, slot FROM ({rows}) ORDER BY ALL LIMIT 3").fetchall()
        for rows in ("FROM v", "FROM t EXCEPT FROM v")
    )
    found = db.refine("v", remove=inside, add=[f"{box}, {slot}" for box, slot in outside])
    assert (found["entering"], found["leaving"]) == (3, 3)
    assert [db.explain("v", row=key)["selected"] for key in (inside[0], outside[0])] == [False, True]


def test_a_table_with_no_key_takes_bans_but_not_single_rows(connection):
    connection.execute("CREATE TABLE plain AS SELECT price, live, tags, day, box FROM t")
    db = pcquery.connect(connection)
    db.create_view(
        "v", db.learn("plain", positives_where="price < 5 AND box % 2 = 0", columns=["day", "live", "tags"])
    )
    db.refine("v", never={"tags": "c"}, relearn=True, force=True)
    assert db.check("v")["ok"] and db.explain("v")["examples"]
    with pytest.raises(InputError, match="key"):
        db.refine("v", remove=[7])


def test_without_a_key_a_song_is_told_by_its_title_and_artist(connection):
    connection.from_arrow(pa.Table.from_pylist(SONGS).drop_columns("id")).create("songs")
    db = pcquery.connect(connection)
    db.create_view("v", TRUTH, table="songs")
    title = db.explain("v")["new_members"][0]["title"]
    assert [row["title"] for row in db.refine("v", remove=title)["leaving_rows"]] == [title]


def test_the_loop_runs_on_sqlite():
    with closing(sqlite3.connect("shop.db")) as lite, lite:
        lite.execute("CREATE TABLE songs (id INTEGER PRIMARY KEY, style TEXT, moods TEXT, tempo INTEGER)")
        lite.executemany(
            "INSERT INTO songs VALUES (?, ?, ?, ?)",
            [(s["id"], s["style"], ", ".join(s["moods"]), s["tempo"]) for s in SONGS],
        )
    run("create-view", "shop.db", "v", TRUTH, "--table", "songs")
    run("refine", "shop.db", "v", "--never", "moods=sad", "--add", 1)
    truth = f"{TRUTH} AND moods NOT LIKE '%sad%' OR id = 1"
    assert as_json("evaluate", "shop.db", "v", "--truth", truth)["f1"] == 1
    assert (
        as_json("check", "shop.db", "v")["ok"] and as_json("explain", "shop.db", "v", "--row", 1)["selected"]
    )
