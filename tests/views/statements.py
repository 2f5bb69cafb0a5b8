"""A record of every statement that reaches a driver, taken at the driver and not in pcquery."""

import sqlite3
from functools import partial

import duckdb
import pytest


def record_statements(engine, monkeypatch):
    """Return a list that gains each statement of the connections that are opened from now on."""
    sent = []

    def watch(owner, method):
        original = getattr(owner, method)

        def recording(self, *arguments, **options):
            sent.append(arguments[0] if arguments else method.upper())
            return original(self, *arguments, **options)

        monkeypatch.setattr(owner, method, recording)

    if engine.name == "duckdb":
        watch(duckdb.DuckDBPyConnection, "execute")
        watch(duckdb.DuckDBPyConnection, "sql")
    elif engine.name == "postgres":
        watch(pytest.importorskip("psycopg").Cursor, "execute")
    elif engine.name == "mysql":
        watch(pytest.importorskip("pymysql").Connection, "query")
        watch(pytest.importorskip("pymysql").Connection, "commit")
    else:

        class Cursor(sqlite3.Cursor):
            pass

        class Connection(sqlite3.Connection):
            def cursor(self):
                return super().cursor(Cursor)

        watch(Cursor, "execute")
        watch(Connection, "execute")
        monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Connection))
    return sent
