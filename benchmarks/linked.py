"""`--related` on a made-up shop with 50 order lines a customer: time, memory, the view, and 200 tables."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import duckdb
from scale import measured
from speed import seconds
from tasks import print_table, rounds

import pcquery

SHOP = """
CREATE TABLE countries AS
SELECT id, 'Land ' || chr(65 + id::INT % 26) || chr(97 + id::INT // 26) AS name,
       ['North', 'South', 'East', 'West'][id % 4 + 1] AS region
FROM range(40) AS t(id);
CREATE TABLE products AS
SELECT id, ['diapers', 'beer', 'tea', 'tools', 'toys', 'books', 'bread', 'fuel', 'soap', 'shoes', 'fruit',
            'games', 'cheese', 'paint', 'pets', 'seeds', 'lamps', 'rice', 'fish', 'wine'][id % 20 + 1]
       AS category
FROM range(2000) AS t(id);
CREATE TABLE customers AS
SELECT id, (18 + hash(id, 1) % 60)::INT AS age, (hash(hash(id), 2) % 40)::BIGINT AS country_id
FROM range({0}) AS t(id);
CREATE TABLE orders AS
SELECT id, (hash(hash(id), 3) % {0})::BIGINT AS customer_id,
       DATE '2023-01-01' + (id * 730 // (10 * {0}))::INT AS placed,
       ['web', 'shop', 'phone'][(hash(hash(id + 1)) % 3 + 1)::INT] AS channel
FROM range(10 * {0}) AS t(id);
CREATE TABLE order_lines AS
SELECT id // 5 AS order_id, (hash(id) % 2000)::BIGINT AS product_id,
       (100 + hash(hash(id)) % 3000) / 100 AS value
FROM range(50 * {0}) AS t(id);
CREATE TABLE refunds AS
SELECT id AS refund_id, (hash(id + 7) % {0})::BIGINT AS customer_id FROM range({0} // 2) AS t(id);
"""
TABLES = ("countries", "products", "customers", "orders", "order_lines", "refunds")
BY_HAND = """SELECT c.* FROM customers c JOIN countries ON countries.id = c.country_id
WHERE region = 'North' AND NOT EXISTS (SELECT 1 FROM refunds r WHERE r.customer_id = c.id) AND c.id IN (
    SELECT customer_id FROM orders o JOIN order_lines l ON l.order_id = o.id
    JOIN products p ON p.id = l.product_id
    WHERE category = 'diapers' GROUP BY customer_id HAVING sum(value) >= 60
)"""
EXAMPLES = 50


def shop(folder, customers):
    path = folder / f"shop{customers}.duckdb"
    if not path.exists():
        (partial := path.with_suffix(".partial")).unlink(missing_ok=True)
        with duckdb.connect(partial) as connection:
            connection.execute(SHOP.format(customers))
        partial.rename(path)
    return path


def keys(connection, query):
    return [
        key for (key,) in connection.execute(f"SELECT id FROM ({query}) AS t ORDER BY hash(id)").fetchall()
    ]


def learn(path):
    """Learn by the command, and return a row for the table of results, and the concept."""
    liked, output = path.with_suffix(".txt"), path.with_suffix(".json")
    with duckdb.connect(path, read_only=True) as connection:
        truth = keys(connection, BY_HAND)
    liked.write_text("".join(f"{key}\n" for key in truth[:EXAMPLES]))
    took, peak = measured(
        ["learn", path, "customers", "--positives", liked, "--key", "id", "--related", "-o", output]
    )
    concept = pcquery.load(output)
    with duckdb.connect(path, read_only=True) as connection:
        found = keys(connection, concept.to_sql())
    f1 = 2 * len({*found} & {*truth}) / (len(found) + len(truth))
    return [f"{concept.report.rows:,}", f"{took:.1f}", f"{peak:.2f}", f"{f1:.3f}"], concept


def view_against_hand(engine, connection, view):
    queries = [f"SELECT count(*), max(age) FROM ({rows}) AS t" for rows in (view, BY_HAND)]
    times = [
        [seconds(lambda q=query: connection.execute(q).fetchall(), 1) for query in queries] for _ in rounds(5)
    ]
    ours, by_hand = map(median, zip(*times, strict=True))
    return [engine, f"{ours:.2f}", f"{by_hand:.2f}", f"{ours / by_hand:.2f}"]


def on_postgres(url, path, concept):
    """Time the view on PostgreSQL, in a schema of its own that is dropped again."""
    import psycopg

    with (
        psycopg.connect(url) as server,
        duckdb.connect(path, read_only=True) as local,
        tempfile.TemporaryDirectory() as folder,
    ):
        server.execute("CREATE SCHEMA pcquery_benchmark; SET search_path = pcquery_benchmark")
        for table in TABLES:
            columns = (
                f"{name} {kind.replace('DOUBLE', 'FLOAT')}"
                for name, kind, *_ in local.sql(f"DESCRIBE {table}").fetchall()
            )
            server.execute(f"CREATE UNLOGGED TABLE {table} ({', '.join(columns)})")
            local.table(table).write_csv(f"{folder}/rows.csv", header=False)
            with (
                server.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy,
                open(f"{folder}/rows.csv", "rb") as file,
            ):
                while block := file.read(1 << 20):
                    copy.write(block)
            server.execute(f"ANALYZE {table}")
        row = view_against_hand("PostgreSQL", server, concept.to_sql(dialect="postgres"))
        server.rollback()
    return row


def on_spark(path):
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(path, read_only=True) as local:
        settings = {
            "spark.sql.warehouse.dir": folder,
            "spark.ui.enabled": False,
            "spark.driver.host": "127.0.0.1",
            "spark.sql.shuffle.partitions": 4,
            "spark.ui.showConsoleProgress": False,
        }
        session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
        for table in TABLES:
            local.table(table).write_parquet(f"{folder}/{table}.parquet")
            session.read.parquet(f"{folder}/{table}.parquet").write.saveAsTable(table)
        truth, db, began = keys(local, BY_HAND), pcquery.connect(session), time.perf_counter()
        concept = db.learn("customers", truth[:EXAMPLES], key="id", related=True)
        took = time.perf_counter() - began
        db.create_view("found", concept)
        found = {row.id for row in session.table("found").select("id").collect()}
        session.stop()
    f1 = 2 * len(found & {*truth}) / (len(found) + len(truth))
    print_table(
        ["customers in Spark", "seconds", "F1"], [[f"{concept.report.rows:,}", f"{took:.1f}", f"{f1:.3f}"]]
    )


def many_tables(count):
    with duckdb.connect() as connection:
        connection.execute(SHOP.format(2000))
        for number in range(count - len(TABLES)):
            connection.execute(
                f"CREATE TABLE side_{number:03} AS SELECT "
                f"(hash(hash(range + {number} * 5000)) % 2000)::BIGINT AS customer_id, "
                "(hash(range) % 100)::INT AS amount, 'kind ' || range % 7 AS kind FROM range(3000)"
            )
        truth, began = keys(connection, BY_HAND), time.perf_counter()
        concept = pcquery.connect(connection).learn("customers", truth[:EXAMPLES], key="id", related=True)
        took, found = time.perf_counter() - began, keys(connection, concept.to_sql())
    f1 = 2 * len({*found} & {*truth}) / (len(found) + len(truth))
    print_table(
        ["tables", "skipped", "seconds", "F1"],
        [[count, len(concept.report.skipped), f"{took:.1f}", f"{f1:.3f}"]],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the databases are kept")
    parser.add_argument("--customers", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--postgres", metavar="URL", help="a scratch server, to time the view there too")
    parser.add_argument("--spark", action="store_true", help="learn on the smallest shop in local Spark too")
    args = parser.parse_args()
    paths = [shop(args.folder, count) for count in args.customers]
    rows, concepts = zip(*map(learn, paths), strict=True)
    print_table(["customers", "seconds", "GiB", "F1"], rows)
    print(concepts[-1], end="\n\n")
    with duckdb.connect(paths[-1], read_only=True) as connection:
        views = [view_against_hand("DuckDB", connection, concepts[-1].to_sql())]
    if args.postgres:
        views.append(on_postgres(args.postgres, paths[-1], concepts[-1]))
    print_table(["seconds", "the view", "by hand", "ratio"], views)
    many_tables(args.tables)
    if args.spark:
        on_spark(paths[0])


if __name__ == "__main__":
    main()
