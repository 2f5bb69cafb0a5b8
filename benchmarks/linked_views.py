"""Time a linked view that is ranked, has a top or has an added row, beside the plain view.

    python benchmarks/linked_views.py postgresql://localhost/scratch --customers 2000000

The database must be empty, and is left so. Each time is the best of several runs of a query that reads every
column of the view's rows.
"""

import argparse
import time
from contextlib import closing

import pcquery
from pcquery.data.backends.opening import open_backend

VIEWS = {"plain": {}, "added": {}, "ranked": {"ranked": True}, "top": {"top": 50}}
EXAMPLES = 80
DIGITS = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))


def numbers(count):
    """Write a query for the numbers from 1 to `count` that every engine runs."""
    places = range(len(str(count - 1)))
    total = " + ".join(f"{10**place} * p{place}.d" for place in places)
    tables = ", ".join(f"({DIGITS}) AS p{place}" for place in places)
    return f"SELECT 1 + {total} AS n FROM {tables} WHERE {total} < {count}"


def drawn(salt):
    """Write a number that is as good as random for each `n`, and the same on every engine."""
    mixed = f"((n * {48_271 + salt} + 3000000000) % 2147483647)"
    return f"({mixed} * {mixed} % 2147483629)"


def make_shop(backend, customers):
    """Make customers with one of four plans, and 1.75 orders each through one of two channels."""
    plan = f"CASE {drawn(1)} % 4 WHEN 0 THEN 'free' WHEN 1 THEN 'pro' WHEN 2 THEN 'team' ELSE 'ent' END"
    channel = f"CASE {drawn(2)} % 2 WHEN 0 THEN 'web' ELSE 'app' END"
    for statement in (
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, plan VARCHAR(9))",
        "CREATE TABLE orders (id INTEGER, customer_id INTEGER, channel VARCHAR(9))",
        f"INSERT INTO customers SELECT n, {plan} FROM (SELECT CAST(n AS {big(backend)}) AS n "
        f"FROM ({numbers(customers)}) AS t) AS t ORDER BY n",
        f"INSERT INTO orders SELECT n, 1 + {drawn(3)} % {customers}, {channel} "
        f"FROM (SELECT CAST(n AS {big(backend)}) AS n FROM ({numbers(customers * 7 // 4)}) AS t) AS t",
    ):
        backend.rows(statement)


def big(backend):
    return "SIGNED" if backend.dialect_name == "mysql" else "BIGINT"


def analyse(backend):
    statements = {"postgres": "VACUUM ANALYZE", "mysql": "ANALYZE TABLE customers, orders"}
    backend.rows(statements.get(backend.dialect_name, "ANALYZE"))


def make_views(db, backend):
    meant = "plan = 'pro' AND id IN (SELECT customer_id FROM orders WHERE channel = 'app')"
    picked = f"SELECT id FROM customers WHERE {meant} ORDER BY id % 997, id LIMIT {EXAMPLES}"
    concept = db.learn("customers", [key for (key,) in backend.rows(picked)], key="id", related=True)
    print(concept, concept.scorecard, sep="\n")
    for name, options in VIEWS.items():
        db.create_view(name, concept, **options)
    db.refine("added", add=[backend.rows("SELECT MIN(id) FROM customers WHERE plan = 'free'")[0][0]])


def seconds(backend, view):
    score = ", SUM(pcquery_score)" if VIEWS[view] else ""
    start = time.perf_counter()
    backend.rows(f"SELECT COUNT(*), MAX(id), MAX(plan){score} FROM {backend.quoted((view,))}")
    return time.perf_counter() - start


def report(backend, title, repeats):
    runs = [{view: seconds(backend, view) for view in VIEWS} for _ in range(repeats)]
    best = {view: min(run[view] for run in runs) for view in VIEWS}
    cells = (f"{view} {time:.2f} s ({time / best['plain']:.1f}x)" for view, time in best.items())
    print(f"{title}: {', '.join(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("database", help="a URL, or a file that exists")
    parser.add_argument("--customers", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with closing(open_backend(given.database, read_only=False)) as backend:
        make_shop(backend, given.customers)
        try:
            analyse(backend)
            with pcquery.connect(given.database) as db:
                make_views(db, backend)
            report(backend, "no index", given.repeats)
            backend.rows("CREATE INDEX by_customer ON orders (customer_id)")
            analyse(backend)
            report(backend, "an index on the foreign key", given.repeats)
        finally:
            for view in VIEWS:
                backend.rows(f"DROP VIEW IF EXISTS {backend.quoted((view,))}")
            for table in "orders", "customers", "pcquery_concepts":
                backend.rows(f"DROP TABLE IF EXISTS {table}")


if __name__ == "__main__":
    main()
