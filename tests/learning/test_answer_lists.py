"""A table that only lists the examples, or a view's rows, is no evidence. A table of facts stays evidence."""

import duckdb
import pytest

import pcquery

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

CLUB = """
CREATE TABLE users AS SELECT n AS id, ['red', 'blue', 'green', 'grey', 'pink'][1 + n % 5] AS team,
    n % 37 AS age FROM range(1000) numbers(n);
CREATE TABLE liked AS SELECT id AS user_id FROM users WHERE id % 25 = 0;
"""
RED = 'team is "red"'


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        connection.execute(CLUB)
        yield connection


def learned(con, examples="liked", **options):
    return pcquery.connect(con).learn("users", examples, key="id", related=True, **options)


@pytest.mark.parametrize(
    ("name", "rows", "examples"),
    [
        ("spring", "FROM liked WHERE user_id < 400", "liked"),
        ("spring", "FROM liked WHERE user_id < 800 UNION SELECT n * 7 + 1 FROM range(20) t(n)", "liked"),
        ("spring", "SELECT *, DATE '2024-03-01' AS added, 'ann' AS who FROM liked", list(range(0, 1000, 25))),
        ("spring", "FROM liked", "SELECT user_id FROM liked WHERE user_id < 350"),
        ("liked_2023", "FROM liked UNION SELECT n * 7 + 1 FROM range(80) t(n)", "liked"),
        ("spring", "SELECT user_id, 3 AS pcquery_score FROM liked", "liked"),
    ],
)
def test_a_copy_of_the_examples_is_skipped(con, name, rows, examples):
    con.execute(f"CREATE TABLE {name} AS {rows}")
    concept = learned(con, examples)
    assert name not in str(concept) and "a list of the examples" in dict(concept.report.skipped)[name]


def test_a_copy_of_the_negatives_is_skipped(con):
    con.execute("CREATE TABLE spring AS SELECT id AS user_id FROM users WHERE id % 50 = 1")
    assert "spring" in dict(learned(con, negatives=list(range(1, 1000, 50))).report.skipped)


@pytest.mark.parametrize(
    "rows",
    [
        "SELECT id AS user_id FROM v",
        "SELECT * RENAME (id AS user_id) FROM v WHERE id < 300",
        "SELECT id AS user_id, DATE '2024-03-01' AS taken FROM v",
    ],
)
def test_a_snapshot_of_a_view_is_skipped_even_after_the_view_has_changed(con, rows):
    db = pcquery.connect(con)
    db.create_view("v", "team = 'red' AND age < 33", table="users")
    con.execute(f"CREATE TABLE spring AS {rows}")
    db.create_view("v", "age > 20", table="users", replace=True)
    concept = learned(con)
    assert str(concept) == RED and "spring" in dict(concept.report.skipped)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("FROM liked UNION SELECT n * 7 + 1 FROM range(80) t(n)", {}),
        ("SELECT *, user_id % 9 AS amount FROM liked", {}),
        ("SELECT user_id, n::VARCHAR AS reason FROM liked, range(3) t(n)", {}),
        ("FROM liked", {"links": ["donors.user_id=users.id"]}),
    ],
)
def test_true_evidence_stays_even_beside_a_view_that_reads_it(con, rows, options):
    con.execute(f"CREATE TABLE donors AS {rows}")
    pcquery.connect(con).create_view("v", "id IN (SELECT user_id FROM donors)", table="users")
    assert "has a row in donors" in str(learned(con, **options))


@pytest.mark.parametrize("more", ["spring", "SELECT user_id FROM spring LIMIT 30"])
def test_the_table_of_further_examples_is_never_evidence(con, more):
    db = pcquery.connect(con)
    db.create_view("v", learned(con, "SELECT user_id FROM liked WHERE user_id < 300"))
    con.execute("CREATE TABLE spring AS SELECT id AS user_id, age AS stars FROM users WHERE id % 20 = 5")
    assert db.refine("v", more=more)["after"] == RED
    db.refine("v", relearn=True)
    assert db.concept("v").report.links == ()
