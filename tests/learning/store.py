"""A made-up shop with linked tables, and concepts that lie across them."""

import re
from datetime import date, timedelta
from functools import cache
from random import Random

import duckdb
import pyarrow as pa

TODAY = date(2024, 6, 30)  # the day of the newest order; pass it as `today`, so that no test reads the clock
CUSTOMERS = 2400
KEYS = {  # as a careful schema declares them
    "countries": "id BIGINT PRIMARY KEY, name VARCHAR(50), region VARCHAR(50)",
    "products": "id BIGINT PRIMARY KEY, name VARCHAR(50), category VARCHAR(50)",
    "customers": "id BIGINT PRIMARY KEY, email VARCHAR(50), age BIGINT, country_id BIGINT, "
    "manager_id BIGINT, FOREIGN KEY (country_id) REFERENCES countries (id)",
    "orders": "id BIGINT PRIMARY KEY, customer_id BIGINT, placed DATE, channel VARCHAR(50), "
    "FOREIGN KEY (customer_id) REFERENCES customers (id)",
    "order_lines": "order_id BIGINT, product_id BIGINT, value DOUBLE PRECISION, "
    "FOREIGN KEY (order_id) REFERENCES orders (id), FOREIGN KEY (product_id) REFERENCES products (id)",
    "refunds": "refund_id BIGINT, customer_id BIGINT, note VARCHAR(90), "
    "FOREIGN KEY (customer_id) REFERENCES customers (id)",
}
NORTH = "country_id IN (SELECT id FROM countries WHERE region = 'North')"
NO_REFUND = "id NOT IN (SELECT customer_id FROM refunds WHERE customer_id IS NOT NULL)"
DIAPERS = """id IN (SELECT customer_id FROM orders JOIN order_lines ON order_id = orders.id
    JOIN products ON product_id = products.id WHERE category = 'diapers'
    GROUP BY 1 HAVING sum(value) >= 60)"""
PARENTS = f"{NORTH} AND {DIAPERS} AND {NO_REFUND}"


@cache
def store():
    random = Random(0)
    regions, categories = ["North", "South", "East"], ["diapers", "beer", "tea", "tools", "toys"]
    countries = [(n, f"Land {chr(64 + n)}", regions[n % 3]) for n in range(1, 25)]
    products = [(n, f"Item {n}", categories[n % 5]) for n in range(1, 61)]
    customers = [
        (
            n,
            f"c{n}@example.org",
            random.randint(18, 80),
            random.choice([*range(1, 25), None]),
            random.randint(1, 300),
        )
        for n in range(1, CUSTOMERS + 1)
    ]
    orders = [
        (
            n,
            random.randint(1, CUSTOMERS),
            TODAY - timedelta(random.randrange(720)),
            random.choice(["web", "shop", "phone"]),
        )
        for n in range(1, 4 * CUSTOMERS)
    ]
    lines = [
        (order[0], random.randint(1, 60), random.randint(200, 4500) / 100)
        for order in orders
        for _ in range(random.randint(1, 4))
    ]
    faults = ["arrived broken", "wrong size", "came late", "changed my mind", "was charged twice"]
    refunds = [
        (n, random.randint(1, CUSTOMERS) if n % 50 else None, f"Parcel {n} {random.choice(faults)}")
        for n in range(1, CUSTOMERS // 2)
    ]
    rows = dict(zip(KEYS, (countries, products, customers, orders, lines, refunds), strict=True))
    names = {name: re.findall(r"(?:^|, )([a-z_]+) ", text) for name, text in KEYS.items()}
    return {name: pa.table(list(zip(*rows[name], strict=True)), names=names[name]) for name in KEYS}


def fill(connection):
    for name, table in store().items():
        connection.from_arrow(table).create(name)


@cache
def members(truth):
    with duckdb.connect() as connection:
        fill(connection)
        return sorted(key for (key,) in connection.sql(f"SELECT id FROM customers WHERE {truth}").fetchall())


def examples(truth, count=50):
    return Random(0).sample(members(truth), count)


def f1(keys, truth):
    return 2 * len({*keys} & {*members(truth)}) / (len(keys) + len(members(truth)))
