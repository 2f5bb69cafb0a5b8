import duckdb
import pytest

import pcquery
from tests.cli.shop import LIKED, as_json, is_readable, run, sql

COPIES = "INSERT INTO songs SELECT * REPLACE (id + 10000 AS id) FROM "


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ("ALTER TABLE songs RENAME tempo TO bpm", "column"),
        ("ALTER TABLE songs ALTER tempo TYPE TEXT", "column"),
        ("DROP TABLE songs", "table"),
        (f"DELETE FROM songs WHERE id = {LIKED[0]}", "examples"),
        (f"UPDATE songs SET style = 'pop' WHERE id IN {tuple(LIKED[:3])}", "examples"),
        ("CREATE OR REPLACE VIEW calm AS FROM songs WHERE year > 1990", "view"),
        ("DROP VIEW calm", "view"),
        (COPIES + "calm", "size"),
        (f"UPDATE songs SET tempo = tempo * 60 WHERE id NOT IN {tuple(LIKED)}", "size"),
    ],
)
def test_each_kind_of_trouble_exits_1(shop, change, kind):
    sql(change)
    assert [problem["kind"] for problem in as_json("check", "shop.duckdb", "calm", status=1)["problems"]] == [
        kind
    ]
    assert run("check", "shop.duckdb", "calm", status=1).stdout.startswith(kind)


@pytest.mark.parametrize(
    "change",
    [
        COPIES + "songs",
        COPIES + "songs WHERE style <> 'jazz' AND style <> 'soul'",
        "ALTER TABLE songs ADD x INT",
    ],
)
def test_ordinary_growth_passes(shop, change):
    sql(change)
    if not is_readable("calm"):
        pytest.skip("this DuckDB breaks a view when its table gains a column")
    assert all(as_json("check", "shop.duckdb", name)["ok"] for name in ("calm", "hand"))


def test_a_jump_can_be_tolerated_or_accepted(shop):
    sql(COPIES + "calm")
    assert as_json("check", "shop.duckdb", "calm", "--tolerance", 2)["ok"]
    run("refine", "shop.duckdb", "calm", "--relearn")
    assert as_json("check", "shop.duckdb", "calm")["ok"]


def test_new_values_that_an_open_condition_lets_in_are_listed(shop):
    run("create-view", "shop.duckdb", "open", "style <> 'metal'", "--table", "songs")
    sql("INSERT INTO songs (id, style) VALUES (9000, 'polka'), (9001, 'polka'), (9002, NULL)")
    assert as_json("check", "shop.duckdb", "open")["unseen"] == [
        {"column": "style", "value": "polka", "rows": 2}
    ]
    assert "polka" in run("check", "shop.duckdb", "open").stdout
    assert as_json("check", "shop.duckdb", "calm")["unseen"] == []


@pytest.mark.parametrize("where", ["a * 0.4 > b", "a * -2.5 + 1e-7 > b / 3", "(a - 1e21) / 100 < b"])
def test_a_view_with_doubles_is_still_ours_when_its_file_is_opened_again(tmp_path, where):
    with duckdb.connect(path := tmp_path / "t.duckdb") as connection:
        connection.execute("CREATE TABLE t AS SELECT range - 50 AS a, range % 7 AS b FROM range(99)")
        pcquery.connect(connection).create_view("v", where, table="t")
    with pcquery.connect(path) as db:
        assert db.check("v")["problems"] == []
