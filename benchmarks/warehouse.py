"""What operations cost in a warehouse: their statements and bytes, and learning's time on ClickHouse.

python benchmarks/warehouse.py bytes DATA/adult.parquet --where "age > 50 AND hours_per_week > 40"
python benchmarks/warehouse.py clickhouse --rows 100000000
"""

import argparse
import tempfile
import time
import warnings
from unittest.mock import patch

import duckdb
from billing import Meter, recorded

import pcquery

EXAMPLES = 40
COPIES = 3  # of a table's rows, so that there are more than a sample takes
COLUMNS = """
    number AS id, concat('customer ', toString(cityHash64(number, 1))) AS name,
    ['free', 'basic', 'team', 'pro'][1 + cityHash64(number, 2) % 4] AS plan,
    concat('region ', toString(cityHash64(number, 3) % 30)) AS region,
    toInt32(18 + cityHash64(number, 4) % 70) AS age, cityHash64(number, 5) % 100000 / 100 AS spent,
    toDate('2020-01-01') + cityHash64(number, 6) % 2000 AS joined,
    toInt32(cityHash64(number, 7) % 50) AS seats
"""
MEANT = "plan IN ('team', 'pro') AND age >= 60 AND spent >= 500"


def operations(db, liked):
    """Return each operation on the table t, in an order in which they can run."""
    learned = []
    return {
        "learn": lambda: learned.append(db.learn("t", liked, key="id")),
        "learn, with no key named": lambda: db.learn("t", liked),
        "create_view": lambda: db.create_view("v", learned[0]),
        "check": lambda: db.check("v"),
        "explain": lambda: db.explain("v"),
        "create_view, a top": lambda: db.create_view("best", learned[0], top=100),
        "check, a top": lambda: db.check("best"),
        "refine, removing a row": lambda: db.refine("v", remove=liked[:1]),
        "refine, relearning": lambda: db.refine("v", relearn=True),
    }


def costs(connection, liked):
    """Return each operation's statements, and its bytes in units of the table's."""
    meter, found = Meter(connection), {}
    for name, operation in operations(pcquery.connect(connection), liked).items():
        with recorded() as sent:
            operation()
        found[name] = len(sent), meter.tables_worth(sent, "t")
    return found


def report_bytes(file, where):
    connection = duckdb.connect()
    rows = connection.read_parquet(file).project("COLUMNS(lambda name: name <> 'id')")
    rows.cross(connection.sql(f"FROM range({COPIES})")).project(
        "row_number() OVER () AS id, * EXCLUDE (range)"
    ).create("t")
    liked = [
        key
        for (key,) in connection.sql(
            f"SELECT id FROM t WHERE {where} ORDER BY hash(id) LIMIT {EXAMPLES}"
        ).fetchall()
    ]
    for name, (statements, tables) in costs(connection, liked).items():
        print(f"{name:28} {statements:3} statements {tables:5.2f} tables")


def report_clickhouse(rows):
    from chdb.session import Session

    from pcquery.data.backends.clickhouse import Chdb

    with tempfile.TemporaryDirectory() as folder, Session(folder) as session:
        session.query(
            f"CREATE TABLE t ENGINE = MergeTree ORDER BY id AS SELECT {COLUMNS} FROM numbers_mt({rows})"
        )
        session.query("SYSTEM STOP MERGES")
        picked = f"SELECT id FROM t WHERE {MEANT} ORDER BY cityHash64(id) LIMIT {EXAMPLES}"
        liked = list(map(int, str(session.query(picked)).split()))
        db, fetch, fetched = pcquery.connect(session), Chdb._arrow, []
        for _ in range(2):  # The first round warms the caches.
            start = time.perf_counter()
            session.query("SELECT sum(cityHash64(*)) FROM t")
            scanned = time.perf_counter()
            fetched.clear()
            with patch.object(Chdb, "_arrow", lambda *given: fetched.append(found := fetch(*given)) or found):
                concept = db.learn("t", liked, key="id")
            learned = time.perf_counter()
        print(concept)
        print(
            f"one scan {scanned - start:.1f} s, learn {learned - scanned:.1f} s, {sum(map(len, fetched)):,} "
            "rows fetched"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["bytes", "clickhouse"])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--where", help="picks the rows from which the examples are drawn")
    parser.add_argument("--rows", type=int, default=100_000_000)
    given = parser.parse_args()
    with warnings.catch_warnings(action="ignore", category=pcquery.PCQueryWarning):
        report_bytes(given.file, given.where) if given.what == "bytes" else report_clickhouse(given.rows)


if __name__ == "__main__":
    main()
