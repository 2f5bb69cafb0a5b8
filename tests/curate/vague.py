"""A table with a concept that no rule gets quite right, and a person who knows it."""

from functools import cache

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pcquery

ROWS = 6000


def drawn(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    x, y, z = random.normal(size=(3, rows)).round(2)
    kind = random.choice(list("abcdef"), rows)
    truth = x + 0.8 * y + 0.7 * (kind < "c") + 0.5 * random.normal(size=rows) > 1.8
    return pa.table({"id": np.arange(rows), "x": x, "y": y, "z": z, "kind": kind}), truth


TABLE, TRUE = drawn()


def examples(count=20, seed=0):
    return np.random.default_rng(seed).choice(np.flatnonzero(TRUE), count, replace=False).tolist()


class Person:
    def __init__(self):
        self.asked = []

    def __call__(self, row):
        self.asked.append(row["key"]["id"])
        return TRUE[row["key"]["id"]]


class Vague:
    def __init__(self, connection):
        self.connection, self.db = connection, pcquery.connect(connection)

    def rows(self, view="v"):
        return {key for (key,) in self.connection.sql(f"SELECT id FROM {view}").fetchall()}

    def stored(self):
        return self.connection.sql("FROM pcquery_concepts").fetchall()


@cache
def first_concept():
    with duckdb.connect() as connection:
        return stock(connection).db.learn("things", "liked", key="id")


def stock(connection):
    connection.from_arrow(TABLE).create("things")
    connection.from_arrow(pa.table({"id": examples()})).create("liked")
    return Vague(connection)


@pytest.fixture
def vague(tmp_path, monkeypatch):
    """Its view v is learned from 20 examples, which the table liked holds."""
    monkeypatch.chdir(tmp_path)
    with duckdb.connect() as connection:
        found = stock(connection)
        found.db.create_view("v", first_concept())
        yield found
