"""A made-up subscription service, whose monthly accounts leave after three tickets in 30 days."""

from datetime import date
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa

from pcquery.rules.expressions.dates import utc_today

ACCOUNTS = 1500
RULE = {'plan is "monthly"', "count of tickets in the last 30 days >= 3"}
DAY = np.timedelta64(1, "D")


def conditions(concept):
    return {line.removeprefix("and ").strip() for line in str(concept).splitlines()}


def is_ripe(tables, day):
    """Flag the accounts that meet the trigger on the morning of a day."""
    who, when = (tables["tickets"][name].to_numpy() for name in ("account_id", "opened"))
    recent = np.bincount(who[(day - 30 * DAY <= when) & (when < day)], minlength=ACCOUNTS)
    return (recent >= 3) & (tables["accounts"]["plan"].to_numpy() == "monthly")


@cache
def service(today: date | None = None, seed=0):
    """Return the tables, with a year of history up to yesterday. `churned` lists all who left."""
    random, now = np.random.default_rng(seed), np.datetime64(today or utc_today(), "s")

    def log(rate, name, **columns):
        who = np.repeat(np.arange(ACCOUNTS), random.poisson(random.gamma(2, rate / 2, ACCOUNTS)))
        when = now - random.integers(1, 365 * 86_400, len(who)).astype("m8[s]")
        cells = {key: random.choice(values, len(who)) for key, values in columns.items()}
        return pa.table({"account_id": who, name: when, **cells})

    tables = {
        "accounts": pa.table(
            {
                "id": np.arange(ACCOUNTS),
                "plan": random.choice(["monthly", "yearly", "free"], ACCOUNTS),
                "region": random.choice(["north", "south", "east", "west"], ACCOUNTS),
                "joined": (now - random.integers(400, 2000, ACCOUNTS) * DAY).astype("M8[D]"),
            }
        ),
        "tickets": log(11, "opened", topic=["bug", "invoice", "outage"]),
        "visits": log(14, "created", page=["home", "search", "help"]),
    }
    left = np.full(ACCOUNTS, np.datetime64("NaT"), "M8[s]")
    for weeks in range(40, 0, -2):
        day = now - 7 * weeks * DAY
        left[is_ripe(tables, day) & np.isnat(left) & (random.random(ACCOUNTS) < 0.15)] = day
    for name, column in ("tickets", "opened"), ("visits", "created"):
        log = tables[name]
        tables[name] = log.filter(~(log[column].to_numpy() >= left[log["account_id"].to_numpy()]))
    [who] = np.nonzero(~np.isnat(left))
    return tables | {"churned": pa.table({"account_id": who, "left_on": left[who].astype("M8[D]")})}


def loaded(tables, path=":memory:"):
    connection = duckdb.connect(path)
    for name, table in tables.items():
        connection.from_arrow(table).create(name)
    return connection
