"""A ban follows a renamed column. If what it reads is gone, `check` fails until a person has seen to it."""

import duckdb
import pytest

import pcquery

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

CLUB = """
CREATE TABLE users AS SELECT n AS id, ['red', 'blue', 'green'][1 + n % 3] AS team, n % 11 AS floor
    FROM range(600) numbers(n);
CREATE TABLE visits AS SELECT n AS user_id, ['gym', 'pool'][1 + (n % 7 = 1)::INT] AS place, n % 13 AS hall
    FROM range(600) numbers(n);
"""
LEFT = [key for key in range(0, 600, 3) if key % 7 != 1 and key % 13 != 2 and key % 11 != 4]


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        connection.execute(CLUB)
        db = pcquery.connect(connection)
        db.create_view("v", db.learn("users", list(range(0, 600, 15)), key="id", related=True))
        db.refine("v", never={"visits.place": "pool", "visits.hall": 2, "floor": 4})
        yield connection


def rows(con):
    return [key for (key,) in con.sql("SELECT id FROM v ORDER BY 1").fetchall()]


@pytest.mark.parametrize("request_", [{"relearn": True}, {"remove": [1]}])
def test_bans_follow_renamed_linked_columns(con, request_):
    db = pcquery.connect(con)
    con.execute("ALTER TABLE visits RENAME place TO venue; ALTER TABLE visits RENAME hall TO room")
    assert not db.check("v")["ok"]
    db.refine("v", **request_)
    assert rows(con) == LEFT and db.check("v")["ok"]


@pytest.mark.parametrize(
    "change", ["ALTER TABLE visits DROP place", "DROP TABLE visits", "ALTER TABLE users DROP floor"]
)
def test_a_ban_that_has_no_effect_fails_the_check_even_after_relearning(con, change):
    db = pcquery.connect(con)
    con.execute(change)
    db.refine("v", relearn=True)
    assert {problem["kind"] for problem in db.check("v")["problems"]} == {"ban"}


def test_banning_the_values_in_a_renamed_table_takes_the_old_bans_place(con):
    db = pcquery.connect(con)
    con.execute("ALTER TABLE visits RENAME TO stays")
    db.refine("v", relearn=True)
    assert not db.check("v")["ok"]
    db.refine("v", never={"stays.place": "pool", "stays.hall": 2})
    assert rows(con) == LEFT and db.check("v")["ok"]
