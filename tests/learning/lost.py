"""A made-up table of flights, and random queries on it whose rows are given as complete lists."""

from functools import cache
from itertools import pairwise

import duckdb
import numpy as np
import pyarrow as pa

CARRIERS = ["AA", "B6", "DL", "EV", "MQ", "UA", "US", "WN"]
WORDS = ["storm", "crew", "fuel", "gate", "bird", "strike", "snow", "door", "radar", "tyre", "fog", "bags"]


@cache
def flights(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    late = random.gamma(2, 20, rows).round()
    return pa.table(
        {
            "id": np.arange(rows),
            "carrier": random.choice(CARRIERS, rows),
            "origin": random.choice(["EWR", "JFK", "LGA"], rows),
            "dest": [f"Port {number}" for number in random.integers(150, size=rows)],
            "distance": random.integers(80, 4000, rows),
            "fare": pa.array(random.lognormal(5, 0.5, rows).round(2), mask=random.random(rows) < 0.05),
            "dep_delay": late.astype(int),
            "arr_delay": (late + random.normal(0, 20, rows)).astype(int),
            "day": np.datetime64("2024-01-01") + random.integers(365, size=rows),
            "full": random.random(rows) < 0.4,
            "remark": [" ".join(random.choice(WORDS, 4)) for _ in range(rows)],
        }
    )


def loaded(rows=4000, seed=0, path=":memory:"):
    connection = duckdb.connect(path)
    connection.from_arrow(flights(rows, seed)).create("flights")
    return connection


def keys(connection, rows):
    return [key for (key,) in connection.execute(f"SELECT id FROM {rows} ORDER BY 1").fetchall()]


def random_query(random):
    """Return an AND of ORs, or an OR of ANDs, of up to five different conditions, and their number."""

    def some(values, most):
        return ", ".join(f"'{value}'" for value in random.sample(values, random.randint(1, most)))

    low = random.randint(300, 2000)
    conditions = [
        f"carrier {random.choice(['IN', 'NOT IN'])} ({some(CARRIERS, 4)})",
        f"origin = {some(['EWR', 'JFK', 'LGA'], 1)}",
        f"distance {random.choice(['', 'NOT'])} BETWEEN {low} AND {low + random.randint(500, 1800)}",
        f"fare {random.choice(['<', '>=', 'IS NULL OR fare >'])} {random.uniform(90, 220):.1f}",
        f"dep_delay {random.choice(['<=', '>'])} {random.randint(15, 70)}",
        f"day {random.choice(['<', '>='])} DATE '2024-{random.randint(3, 10):02}-{random.randint(1, 28):02}'",
        random.choice(['"full"', 'NOT "full"']),
        f"remark LIKE '%{random.choice(WORDS)}%'",
    ]
    count = random.randint(1, 5)
    chosen = [f"({one})" for one in random.sample(conditions, count)]
    inner, outer = random.sample([" AND ", " OR "], 2)
    cuts = [0, *sorted(random.sample(range(1, count), random.randint(0, min(count - 1, 2)))), count]
    return outer.join(f"({inner.join(chosen[a:b])})" for a, b in pairwise(cuts)), count


# Flights fail at 2%, but for two segments.
FAILED = """hash(id, {}) % 1000 <
    CASE WHEN carrier = 'EV' AND origin = 'EWR' THEN 300 WHEN distance >= 3500 THEN 120 ELSE 20 END"""
