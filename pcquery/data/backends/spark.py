"""Run on Spark, on the caller's session or over Spark Connect, and on Databricks' SQL warehouses."""

import re
import socket
from base64 import b64encode
from collections.abc import Generator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self
from urllib.parse import urlsplit

import pyarrow as pa
from sqlglot import exp

from pcquery.data.backends.base import DRAWS, ROWS_A_PART, Backend, ColumnReader, Relation, ViewQuery, reader
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.conversion import conform
from pcquery.data.backends.types import arrow_type
from pcquery.data.backends.warehouse import Address, Warehouse
from pcquery.errors import DatabaseError
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, number, select

_DEFAULT_PORT = 15002
_OWN_TYPES = {"INTERVAL": pa.duration("us"), "TIME": pa.time64("ns"), "TIMESTAMP": pa.timestamp("us", "UTC")}


class Spark(Warehouse):
    """Spark has no `information_schema`, so its catalogue is read with SHOW and DESCRIBE."""

    dialect_name, title = "spark", "Spark"
    denials = ("PERMISSION_DENIED", "INSUFFICIENT_PERMISSIONS", "AccessControlException", "Permission denied")
    home_query = "SELECT current_catalog(), current_database()"
    name_type = text_type = "STRING"
    vector_type = "ARRAY<SMALLINT>"
    longest_name = 128
    longest_statement = longest_insert = 15_000_000

    @classmethod
    def _connect(cls, url: str) -> Self:
        from pyspark.sql import SparkSession

        address = urlsplit(url.partition(";")[0])
        # Try the port first, because Spark itself retries for minutes.
        socket.create_connection((address.hostname, address.port or _DEFAULT_PORT), 10).close()
        return cls(SparkSession.builder.remote(url).create(), owned=True)

    def close(self) -> None:
        if self.owned:
            self.connection.stop()

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        from pyspark.errors import PySparkException

        if not find_spec("py4j"):  # pyspark-client has no JVM to talk to
            return (PySparkException,)
        return PySparkException, import_module("py4j.protocol").Py4JError

    def literal(self, text: str) -> str:
        return f"CAST(unbase64('{b64encode(text.encode()).decode()}') AS STRING)"

    def _vector_literal(self, numbers: str) -> str:
        return f"CAST(split('{numbers}', ',') AS {self.vector_type})"

    def run(self, sql: str) -> list[tuple]:
        return [tuple(row) for row in self.connection.sql(sql).collect()]

    def _table(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).toArrow()

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        return conform(self._table(sql), schema)

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        yield self._arrow(sql, schema)

    def refresh(self, table: Name) -> None:
        self.rows(f"REFRESH TABLE {self.quoted(table)}")

    @cached(Topic.SESSION)
    def _schemas_beside(self, place: Name) -> list[Name]:
        return [
            (*place[:-1], row[0].strip("`"))
            for row in self.rows(f"SHOW SCHEMAS IN {self.quoted(place[:-1])}")
        ]

    def search_path(self) -> list[Name]:
        return [(), self.home()]

    @cached(Topic.CATALOGUE)
    def _relations_in(self, place: Name) -> list[Relation]:
        views = {row[1] for row in self.rows(f"SHOW VIEWS IN {self.quoted(place)}") if not row[2]}
        return [
            Relation((name,), "view", True)
            if temporary
            else Relation((*place, name), "view" if name in views else "table")
            for _, name, temporary in self.rows(f"SHOW TABLES IN {self.quoted(place)}")
        ]

    def columns_in(self, place: Name) -> dict[str, list[str]]:
        return Backend.columns_in(self, place)

    def _columns(self, name: Name) -> list[ColumnReader]:
        described = self.rows(f"DESCRIBE QUERY SELECT * FROM {self.quoted(name)}")
        return [self._describe(column, written, name) for column, written, *_ in described]

    def _describe(self, name: str, written: str, *more: Any) -> ColumnReader:
        if re.match(r"string|(var)?char\(", written):
            is_collated = "collate" in written and not written.upper().endswith("UTF8_BINARY")
            return super()._describe(name, "STRING", is_collated)
        if not written.startswith(("struct<", "map<")):
            return super()._describe(name, written)
        # DESCRIBE neither quotes a struct's fields nor lists them all.
        column, [table] = self.dialect.reference(name), more
        with suppress(DatabaseError, TypeError), self.reporting():  # It may hold what Arrow cannot.
            empty = self._table(self.text(select([column], self.dialect.table(table), limit=0)))
            return ColumnReader(pa.field(name, empty.schema.types[0]), column, call("to_json", column))
        return reader(name, pa.binary(), self._no_bytes())

    def _arrow_type(self, kind: exp.DataType) -> pa.DataType | None:
        return arrow_type(kind, _OWN_TYPES)

    def _no_bytes(self) -> Node:
        return cast(exp.Null(), "BINARY")

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        return call("pmod", call("xxhash64", number(seed), *columns), number(DRAWS))

    @cached(Topic.CATALOGUE)
    def definition(self, view: Name) -> str:
        described = self.rows(f"DESCRIBE TABLE EXTENDED {self.quoted(view)}")
        return [row[1] for row in described if row[0] == "View Text"][-1]

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Replace a view with ALTER, which keeps its comment, properties and grants."""
        if replace:
            self.rows(f"ALTER VIEW {self.quoted(view)} AS\n{query.sql}")
        else:
            super().put_view(view, query, replace)


class Databricks(Spark):
    """This is the same SQL, through Databricks' SQL connector."""

    dialect_name, title = "databricks", "Databricks"

    @classmethod
    def _connect(cls, url: str) -> Self:
        from databricks import sql

        address = Address.of(url)
        settings = dict(zip(("catalog", "schema"), address.path, strict=False)) | address.settings
        settings |= {"access_token": address.password} if address.password else {}
        return cls(sql.connect(server_hostname=address.host, **settings), owned=True)

    def close(self) -> None:
        Backend.close(self)

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        from databricks.sql import Error

        return (Error,)

    def run(self, sql: str) -> list[tuple]:
        return Warehouse.run(self, sql)

    def _table(self, sql: str) -> pa.Table:
        with self._executed(sql) as cursor:
            return cursor.fetchall_arrow()

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        with self._executed(sql) as cursor:
            while len(rows := cursor.fetchmany_arrow(ROWS_A_PART)):
                yield conform(rows, schema)

    def refresh(self, table: Name) -> None:
        """A Delta table is never stale."""

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        self._check_owners_rights(query)
        super().put_view(view, query, replace)
