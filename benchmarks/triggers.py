"""Planted triggers of leaving, on the made-up shop of linked.py: F1 among the customers who are still there.

Customers leave on days when they meet the trigger, and order nothing afterwards. One peer is pcquery without
the dates. The other is a forest on counts and sums that are worked out by hand for each example's day.
"""

import argparse
import warnings
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
from linked import SHOP
from peers import Bagging
from reasons import f1, keys
from tasks import print_table

import pcquery

EXAMPLES, WINDOWS = 40, (7, 14, 30, 90, 365)
TODAY = datetime.now(UTC).date()
LINES = """
CREATE TEMP VIEW lines AS
SELECT customer_id, o.id AS order_id, placed, channel, category, value
FROM orders o JOIN order_lines l ON l.order_id = o.id JOIN products p ON p.id = l.product_id
"""
# Each is a test of a customer, the days that it looks back, and a test of the order lines of those days.
TRIGGERS = [
    ("true", 90, "count(DISTINCT order_id) FILTER (channel = 'web') >= 2"),
    ("true", 30, "sum(value) >= 150"),
    ("age < 30", 90, "count(order_id) = 0"),
    ("region = 'North'", 90, "sum(value) FILTER (category = 'toys') >= 15"),
    ("age >= 50", 14, "count(order_id) FILTER (channel = 'phone') > 0"),
]


def meeting(connection, trigger, day):
    own, window, recent = trigger
    return keys(
        connection,
        f"""(SELECT c.id FROM customers c JOIN countries ON countries.id = country_id
        LEFT JOIN lines ON customer_id = c.id AND DATE '{day}' - placed BETWEEN 1 AND {window}
        WHERE {own} GROUP BY c.id HAVING {recent})""",
    )


def leave(connection, trigger, random):
    """Let a tenth of those who meet the trigger leave, once a fortnight. Return their keys and days."""
    days = {}
    for day in (TODAY - timedelta(weeks=weeks) for weeks in range(26, 0, -2)):
        ripe = np.setdiff1d(meeting(connection, trigger, day), list(days))
        leaving = ripe[random.random(len(ripe)) < 0.1].tolist()
        connection.execute("DELETE FROM orders WHERE customer_id IN ? AND placed >= ?", [leaving, day])
        days |= dict.fromkeys(leaving, day)
    connection.execute("DELETE FROM order_lines WHERE order_id NOT IN (SELECT id FROM orders)")
    return pd.DataFrame({"id": list(days), "happened": list(days.values())})


def snapshots(connection, seen):
    """Return a row of numbers for each customer and day in `seen`."""
    channels, categories, regions = (
        [value for (value,) in connection.sql(f"SELECT DISTINCT {column} FROM {table} ORDER BY 1").fetchall()]
        for column, table in [("channel", "orders"), ("category", "products"), ("region", "countries")]
    )
    totals = [
        ("count(DISTINCT order_id)", "true"),
        ("sum(value)", "true"),
        *(("count(DISTINCT order_id)", f"channel = '{channel}'") for channel in channels),
        *(("sum(value)", f"category = '{category}'") for category in categories),
    ]
    columns = [
        "any_value(age)",
        *(f"any_value(region = '{region}')" for region in regions),
        *(
            f"{total} FILTER ({test} AND happened - placed <= {window})"
            for total, test in totals
            for window in WINDOWS
        ),
    ]
    rows = connection.from_df(seen.assign(place=range(len(seen)))).query(
        "seen",
        f"""SELECT {", ".join(columns)} FROM seen JOIN customers c USING (id)
        JOIN countries ON countries.id = country_id
        LEFT JOIN lines ON customer_id = c.id AND placed < happened GROUP BY place ORDER BY place""",
    )
    return rows.df().astype("float32").fillna(0).to_numpy()


def by_forest(connection, examples, customers, random):
    everyone = pd.DataFrame({"id": range(customers), "happened": TODAY})
    on_those_days = everyone.assign(happened=random.choice(examples["happened"], customers))
    forest = Bagging(snapshots(connection, examples), snapshots(connection, on_those_days))
    return np.flatnonzero(forest.forest(snapshots(connection, everyone)))


def measure(trigger, random, args):
    with duckdb.connect() as connection:
        connection.execute(SHOP.format(args.customers))
        connection.execute(f"UPDATE orders SET placed = DATE '{TODAY}' - (DATE '2024-12-31' - placed)::INT")
        connection.execute(LINES)
        left = leave(connection, trigger, random)
        examples, db = left.sample(min(EXAMPLES, len(left)), random_state=random), pcquery.connect(connection)
        dated = db.learn("customers", examples, key="id", related=True, as_of="happened")
        undated = db.learn("customers", examples["id"].tolist(), key="id", related=True)
        if args.show:
            print(trigger, dated, undated, sep="\n\n", end="\n\n\n", flush=True)
        found = [
            *(keys(connection, f"({concept.to_sql()})") for concept in (dated, undated)),
            by_forest(connection, examples, args.customers, random),
        ]
        true = np.setdiff1d(meeting(connection, trigger, TODAY), left["id"])
    return [dated.rule.size, *(f1(np.setdiff1d(selected, left["id"]), true) for selected in found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--customers", type=int, default=10_000)
    parser.add_argument("--draws", type=int, default=4, help="of examples, for each trigger")
    parser.add_argument("--show", action="store_true", help="print the rules, with dates and without")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    found = [
        measure(trigger, np.random.default_rng([number, draw]), args)
        for number, trigger in enumerate(TRIGGERS)
        for draw in range(args.draws)
    ]
    size, dated, undated, forest = np.mean(found, axis=0)
    print_table(
        ["tasks", "pcquery", "without dates", "forest"],
        [[len(found), f"{dated:.3f} ({size:.0f})", f"{undated:.3f}", f"{forest:.3f}"]],
    )


if __name__ == "__main__":
    main()
