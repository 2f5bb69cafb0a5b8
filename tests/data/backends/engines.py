"""Each engine with a scratch database, filled through its own driver and with none of our SQL.

DuckDB and SQLite always run. The others run when their PCQUERY_TEST_* variable is set.
"""

import json
import os
import sqlite3
import uuid
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from random import Random
from urllib.parse import urlsplit

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pcquery import Database
from pcquery.arrow.arrays import column_type, is_vector
from pcquery.data.backends.opening import open_backend
from pcquery.data.tables import Tables
from pcquery.service.workspace import Workspace
from pcquery.views.catalog import Views

FILES = ("duckdb", "sqlite")
SERVERS = ("postgres", "mysql", "mariadb")
WAREHOUSES = ("clickhouse", "trino")
BACKENDS = (*FILES, *SERVERS, *WAREHOUSES, "spark")
QUERY_ENGINES = ("bigquery",)  # ZetaSQL is too slow for all the tests of a backend.
_TYPES = {
    "text": ("TEXT", "TEXT", "VARCHAR(200)"),
    "boolean": ("BOOLEAN", "BOOLEAN", "BOOLEAN"),
    "integer": ("INTEGER", "BIGINT", "BIGINT"),
    "float32": ("REAL", "REAL", "FLOAT"),
    "float64": ("REAL", "FLOAT", "DOUBLE"),
    "decimal": ("NUMERIC", "NUMERIC(18, 2)", "DECIMAL(18, 2)"),
    "date": ("DATE", "DATE", "DATE"),
    "timestamp": ("TIMESTAMP", "TIMESTAMP", "DATETIME(6)"),
    "timestamptz": ("TEXT", "TIMESTAMPTZ", "TIMESTAMP(6) NULL"),
    "time": ("TEXT", "TIME", "TIME(6)"),
    "duration": (None, "INTERVAL", "TIME(6)"),
    "list": ("TEXT", "VARCHAR[]", "JSON"),
    "vector": ("TEXT", "FLOAT[]", "TEXT"),
}


def enabled(engine):
    variable = f"PCQUERY_TEST_{engine.upper()}"
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


class Engine:
    """`target` is for pcquery.connect, and `run` is any other client."""

    quote, mark = '"', "?"

    def run(self, sql, rows=None):
        connection = self.connect()
        try:
            cursor = connection.cursor()
            cursor.execute(sql) if rows is None else cursor.executemany(sql, rows)
            found = list(cursor.fetchall()) if cursor.description else []
            connection.commit()
            return found
        finally:
            connection.close()

    def ids(self, table):
        return sorted(row[0] for row in self.run(f"SELECT id FROM {table}"))

    def load(self, name, table):
        quote = self.quote
        columns = [
            f"{quote}{field.name.replace(quote, quote * 2)}{quote} {self.type_of(field)}"
            for field in table.schema
        ]
        self.run(f"CREATE TABLE {name} ({', '.join(columns)})")
        rows = [list(map(self.cell, row.values())) for row in table.to_pylist()]
        self.run(f"INSERT INTO {name} VALUES ({', '.join([self.mark] * len(columns))})", rows)

    def type_of(self, field):
        return _TYPES["vector" if is_vector(field.type) else column_type(field)][self.number]

    def load_songs(self):
        self.load("songs", songs())

    def cell(self, value):
        return value

    def close(self):
        pass


class DuckDB(Engine):
    def __init__(self, folder):
        self.target = str(folder / "test.duckdb")
        self.connect().close()

    def connect(self):
        return duckdb.connect(self.target)

    def load(self, name, table):
        with self.connect() as connection:
            connection.from_arrow(table).create(name)


class SQLite(Engine):
    number = 0

    def __init__(self, folder):
        self.target = str(folder / "test.sqlite")
        self.run("VACUUM")

    def connect(self):
        return sqlite3.connect(self.target)

    def cell(self, value):
        if isinstance(value, date | time):
            return value.isoformat()
        return (
            json.dumps(value)
            if isinstance(value, list)
            else float(value)
            if isinstance(value, Decimal)
            else value
        )


class Server(Engine):
    mark = "%s"

    def __init__(self, folder):
        self.target = self.server = enabled(type(self).__name__)
        self.database = f"pcquery_{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE DATABASE {self.database}")
        self.target = f"{self.server.rpartition('/')[0]}/{self.database}"

    def close(self):
        self.target = self.server
        self.run(f"DROP DATABASE {self.database}{self.dropping}")


class Postgres(Server):
    number, dropping = 1, " WITH (FORCE)"

    def connect(self, autocommit=True):
        import psycopg

        return psycopg.connect(self.target, autocommit=autocommit)


class PGVector(Postgres):
    def __init__(self, folder):
        super().__init__(folder)
        self.run("CREATE EXTENSION vector")

    def type_of(self, field):
        return "vector" if is_vector(field.type) else super().type_of(field)

    def cell(self, value):
        return json.dumps(value) if isinstance(value, list) else value


class MySQL(Server):
    number, dropping, quote = 2, "", "`"

    def connect(self, autocommit=True):
        import pymysql

        url = urlsplit(self.target)
        address = {"host": url.hostname, "port": url.port, "database": url.path[1:]}
        return pymysql.connect(user=url.username, password=url.password, autocommit=autocommit, **address)

    def load(self, name, table):
        [(offset,)] = self.run("SELECT TIMEDIFF(NOW(), UTC_TIMESTAMP())")
        self.offset = offset
        super().load(name, table)

    def cell(self, value):
        if isinstance(value, datetime) and value.tzinfo:
            return value.replace(tzinfo=None) - value.utcoffset() + self.offset
        return json.dumps(value) if isinstance(value, list) else value


class MariaDB(MySQL):
    pass


class Spark(Engine):
    def __init__(self, session, folder):
        self.folder = folder
        self.target, self.database = session, f"pcquery_{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE DATABASE {self.database}")
        self.run(f"USE {self.database}")

    def run(self, sql):
        return [tuple(row) for row in self.target.sql(sql).collect()]

    def load(self, name, table):
        from pyspark.sql.pandas.types import from_arrow_schema

        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        self.target.createDataFrame(table, schema).coalesce(1).write.saveAsTable(name)

    def load_songs(self):
        """Write the file with Arrow, which saves a Spark job."""
        (place := self.folder / "songs").mkdir()
        pq.write_table(songs(), place / "songs.parquet")
        columns = "id BIGINT, genre STRING, mood STRING, tempo BIGINT"
        self.run(f"CREATE TABLE songs ({columns}) USING parquet LOCATION '{place}'")


class ClickHouse(Engine):
    def __init__(self, folder):
        enabled("clickhouse")
        from chdb.session import Session

        self.folder, self.target = folder, Session()
        self.database = f"pcquery_{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE DATABASE {self.database}")
        self.run(f"USE {self.database}")

    def run(self, sql):
        stream = self.target.query(sql, "ArrowStream").bytes()
        columns = pa.ipc.open_stream(stream).read_all().columns if stream else []
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def load(self, name, table):
        pq.write_table(table, file := self.folder / f"{uuid.uuid4().hex}.parquet")
        self.run(f"CREATE TABLE {name} ENGINE = MergeTree ORDER BY tuple() AS SELECT * FROM file('{file}')")
        for field in table.schema:
            if pa.types.is_timestamp(field.type) and not field.type.tz:  # It was taken to be in UTC.
                self.run(f"ALTER TABLE {name} MODIFY COLUMN `{field.name}` Nullable(DateTime64(6))")

    def reconnect(self):
        """Start a session that has the usual settings. The databases last while any session is open."""
        earlier, self.target = self.target, type(self.target)()
        earlier.close()
        self.run(f"USE {self.database}")

    def close(self):
        self.run(f"DROP DATABASE {self.database}")
        self.target.close()


ENGINES = {
    kind.__name__.lower(): kind for kind in (DuckDB, SQLite, Postgres, PGVector, MySQL, MariaDB, ClickHouse)
}


@cache
def songs(count=1200):
    """Make a table of songs, of which a ninth are slow jazz or soul."""
    genres, moods = ["jazz", "soul", "rock", "pop", "Jazz", "folk"], ["calm", "dark", "bright", "tense", None]
    random = Random(0)
    rows = [(n, genres[n % 6], random.choice(moods), random.randint(60, 180)) for n in range(count)]
    return pa.table(list(zip(*rows, strict=True)), names=["id", "genre", "mood", "tempo"])


SLOW = "genre IN ('jazz', 'soul') AND tempo < 100"
SLOW_IDS = [
    row["id"] for row in songs().to_pylist() if row["genre"] in ("jazz", "soul") and row["tempo"] < 100
]


@contextmanager
def opened(target):
    """Yield the views of a database, whose tables and backend are what a `Database` is made of."""
    with closing(Tables(open_backend(target, read_only=False))) as tables:
        yield Views(tables)


def database_on(backend):
    """Return the public API on a backend that the test holds too."""
    return Database(Workspace(backend))
