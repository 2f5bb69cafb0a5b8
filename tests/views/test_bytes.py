"""How many tables' worth of bytes an operation may read, as BigQuery would bill its statements."""

import duckdb
import pytest

import pcquery
from benchmarks.billing import Meter, recorded

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
MEANT = "plan IN ('team', 'pro') AND age >= 60"


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        connection.execute("""
            CREATE TABLE t AS SELECT range AS id, 'customer ' || hash(range, 1) AS name,
                ['free', 'basic', 'team', 'pro'][1 + (hash(range * 3) % 4)::INT] AS plan,
                'region ' || hash(range * 5) % 30 AS region, 18 + (hash(range * 7) % 70)::INT AS age,
                hash(range * 11) % 100000 / 100 AS spent,
                DATE '2020-01-01' + (hash(range * 13) % 2000)::INT AS joined
            FROM range(80000)
        """)
        connection.execute(
            f"CREATE TABLE liked AS SELECT id AS customer_id FROM t WHERE {MEANT} ORDER BY hash(id) LIMIT 60"
        )
        yield connection


def tables_worth(connection, operation):
    meter = Meter(connection)
    with recorded() as sent:
        operation(pcquery.connect(connection))
    return meter.tables_worth(sent, "t")


def test_the_meter_bills_each_column_once_a_statement_and_sees_through_views(connection):
    connection.execute("CREATE VIEW old AS SELECT * FROM t WHERE age > 80")
    meter = Meter(connection)
    assert meter.columns_read("SELECT COUNT(*) FROM t") == set()
    assert meter.columns_read("SELECT id FROM old LIMIT 1") == {("t", "id"), ("t", "age")}
    assert (
        meter.tables_worth(["SELECT * FROM t UNION ALL SELECT * FROM t", "SELECT * FROM t LIMIT 1"], "t") == 2
    )


@pytest.mark.parametrize("how", ["key", "no key", "one lost", "table", "negatives", "where"])
def test_learn(connection, how):
    liked = [key for (key,) in connection.sql("FROM liked").fetchall()]
    given = {
        "key": {"positives": liked, "key": "id"},
        "no key": {"positives": liked},
        "one lost": {"positives": [*liked, -1]},
        "table": {"positives": "liked"},
        "negatives": {
            "positives": liked,
            "negatives": [
                key for (key,) in connection.sql("SELECT id FROM t WHERE age = 20 LIMIT 9").fetchall()
            ],
        },
        "where": {"positives": liked, "key": "id", "where": "age >= 30"},
    }[how]
    most = 1.75 if how == "where" else 1.5  # Its own columns are read twice more.
    assert 1 <= tables_worth(connection, lambda db: db.learn("t", **given)) <= most


@pytest.mark.parametrize("ranking", [{}, {"top": 100}])
def test_check_and_explain(connection, ranking):
    db = pcquery.connect(connection)
    db.create_view("v", db.learn("t", "liked"), replace=True, **ranking)
    assert 0 < tables_worth(connection, lambda db: db.check("v")) <= 1
    assert 0 < tables_worth(connection, lambda db: db.explain("v")) <= 2
