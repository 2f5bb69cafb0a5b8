"""Run on Spark, on the caller's session or over Spark Connect. It has neither transactions nor locks."""

import socket
import threading
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import types as spark

from pcquery.data.backends.base import DRAWS, Backend, ColumnReader, Relation, ViewQuery, reader
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.conversion import conform
from pcquery.data.backends.opening import connection_error, escape_password
from pcquery.errors import DatabaseError
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, word

_WRITING = threading.RLock()
_DEFAULT_PORT = 15002
_DENIED = ("PERMISSION_DENIED", "INSUFFICIENT_PERMISSIONS", "AccessControlException", "Permission denied")
_PLAIN_TYPES = {
    "boolean": pa.bool_(), "byte": pa.int8(), "short": pa.int16(), "integer": pa.int32(), "long": pa.int64(),
    "float": pa.float32(), "double": pa.float64(), "date": pa.date32(), "time": pa.time64("ns"),
    "timestamp": pa.timestamp("us", "UTC"), "timestamp_ntz": pa.timestamp("us"),
    "daytimeinterval": pa.duration("us"),
}  # fmt: skip


class Spark(Backend):
    dialect_name = "spark"
    name_type = text_type = "STRING"
    vector_type = "ARRAY<SMALLINT>"
    longest_name = 128
    updates_rows = False
    is_server = True

    @classmethod
    def open(cls, url: str, read_only: bool) -> "Spark":
        secrets = escape_password(url)[1]
        try:
            address = urlsplit(url.partition(";")[0])
            # Try the port first, because Spark itself retries for minutes.
            socket.create_connection((address.hostname, address.port or _DEFAULT_PORT), 10).close()
            return cls(SparkSession.builder.remote(url).create(), owned=True, secrets=secrets)
        except (OSError, ValueError) as error:
            raise connection_error("Spark", error, secrets) from None

    def close(self) -> None:
        if self.owned:
            self.connection.stop()

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        if not find_spec("py4j"):  # pyspark-client has no JVM to talk to
            return (PySparkException,)
        return PySparkException, import_module("py4j.protocol").Py4JError

    def forbids(self, error: Exception) -> bool:
        return any(sign in str(error) for sign in _DENIED)

    def literal(self, text: str) -> str:
        return f"CAST(unbase64('{b64encode(text.encode()).decode()}') AS STRING)"

    def _vector_literal(self, numbers: str) -> str:
        return f"CAST(split('{numbers}', ',') AS {self.vector_type})"

    def run(self, sql: str) -> list[tuple]:
        return [tuple(row) for row in self.connection.sql(sql).collect()]

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        return conform(self.connection.sql(sql).toArrow(), schema)

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        with _WRITING:
            yield False

    @cached(Topic.SESSION)
    def home(self) -> Name:
        with self.reporting():
            return self.connection.catalog.currentCatalog(), self.connection.catalog.currentDatabase()

    @cached(Topic.SESSION)
    def schemas(self) -> list[Name]:
        catalog = self.home()[0]
        return [(catalog, row[0]) for row in self.rows("SHOW NAMESPACES")]

    @cached(Topic.SESSION)
    def schema(self, place: Name) -> Name | None:
        """Find a schema of another catalogue too, which `schemas` does not list."""
        with self.reporting():
            exists = self.connection.catalog.databaseExists(self.quoted(place))
        return super().schema(place) or place if exists else None

    def search_path(self) -> list[Name]:
        return [(), self.home()]

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        place = self.schema(self.places(qualifier)[0]) if qualifier else self.home()
        return self._relations_in(place) if place else []

    @cached(Topic.CATALOGUE)
    def _relations_in(self, place: Name) -> list[Relation]:
        views = {row[1] for row in self.rows(f"SHOW VIEWS IN {self.quoted(place)}") if not row[2]}
        return [
            Relation((name,), "view", True)
            if temporary
            else Relation((*place, name), "view" if name in views else "table")
            for _, name, temporary in self.rows(f"SHOW TABLES IN {self.quoted(place)}")
        ]

    def _columns(self, name: Name) -> list[ColumnReader]:
        with self.reporting():
            schema = self.connection.table(self.quoted(name)).schema
            return [self._describe(column.name, column.dataType) for column in schema]

    def _describe(self, name: str, kind: Any) -> ColumnReader:
        column = self.dialect.reference(name)
        if isinstance(kind, spark.StringType):
            return reader(name, pa.string(), column, None if kind.isUTF8BinaryCollation() else "collated")
        if isinstance(kind, spark.ArrayType) and isinstance(kind.elementType, spark.StringType):
            return reader(name, pa.list_(pa.string()), column)
        if isinstance(kind, spark.ArrayType) and isinstance(kind.elementType, spark.NumericType):
            items = _PLAIN_TYPES.get(kind.elementType.typeName(), pa.float64())
            return reader(name, pa.list_(items), column)
        if isinstance(kind, spark.DecimalType):
            return reader(name, pa.decimal128(kind.precision, kind.scale), column)
        if kind.typeName() in _PLAIN_TYPES:
            return reader(name, _PLAIN_TYPES[kind.typeName()], column)
        if isinstance(kind, spark.StructType | spark.MapType):
            with suppress(DatabaseError, TypeError), self.reporting():  # it may hold what Arrow cannot
                empty = self.connection.createDataFrame([], spark.StructType().add("cell", kind)).toArrow()
                return ColumnReader(pa.field(name, empty.schema.types[0]), column, call("to_json", column))
        storage = "binary" if isinstance(kind, spark.BinaryType) else None
        return reader(name, pa.binary(), cast(word("NULL"), "BINARY"), storage)

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        return call("pmod", call("xxhash64", word(str(seed)), *columns), word(str(DRAWS)))

    @cached(Topic.CATALOGUE)
    def definition(self, view: Name) -> str:
        described = self.rows(f"DESCRIBE TABLE EXTENDED {self.quoted(view)}")
        return [row[1] for row in described if row[0] == "View Text"][-1]

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Replace a view with ALTER, which keeps its comment and properties."""
        if replace:
            self.rows(f"ALTER VIEW {self.quoted(view)} AS\n{query.sql}")
        else:
            super().put_view(view, query, replace)

    def reference(self, table: Relation, view: Name) -> Name:
        name = super().reference(table, view)
        return name if table.name[0] == self.home()[0] else table.name
