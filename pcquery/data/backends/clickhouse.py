"""Run on ClickHouse: on a server through clickhouse-connect, or in this process through chdb."""

import re
from collections.abc import Generator, Sequence
from typing import Any, Self

import pyarrow as pa
from sqlglot import exp

from pcquery.data.backends.base import DRAWS, ColumnReader, Relation, ViewQuery, changed_by, reader
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.conversion import conform
from pcquery.data.backends.types import arrow_type
from pcquery.data.backends.warehouse import Warehouse
from pcquery.rules.zones import is_zone
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, number, string, word

_WRAPPER = r"(?:LowCardinality\()?(?:Nullable\()?"
_MOMENT = re.compile(rf"{_WRAPPER}DateTime(?:64)?(?:\(\d*,? ?(?:'(?P<zone>[^']+)')?\))?\)*$")
_READ_AS_TEXT = re.compile(rf"{_WRAPPER}(IPv[46]|U?Int(128|256))\b")
_SECURITY = re.compile(r"(DEFINER = (`[^`]+`|\S+) )?SQL SECURITY \w+")


class ClickHouse(Warehouse):
    dialect_name, title = "clickhouse", "ClickHouse"
    denials = ("ACCESS_DENIED", "READONLY", "QUERY_IS_PROHIBITED", "Code: 497", "Code: 164")
    home_query = "SELECT currentDatabase()"
    name_type, text_type, vector_type = "String", "Nullable(String)", "Array(Int16)"
    table_options = " ENGINE = MergeTree ORDER BY tuple()"
    longest_name = 200
    longest_statement, longest_insert = 250_000, 1 << 30

    @classmethod
    def _connect(cls, url: str) -> Self:
        from clickhouse_connect import get_client

        return cls(get_client(dsn=url, secure=url.startswith("clickhouses")), owned=True)

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        from clickhouse_connect.driver.exceptions import ClickHouseError

        return (ClickHouseError,)

    def _send(self, sql: str) -> bytes:
        """Run a statement, and return a query's rows as an Arrow stream."""
        if changed_by(sql):
            self.connection.command(sql)
            return b""
        return self.connection.raw_query(sql, fmt="ArrowStream")

    def run(self, sql: str) -> list[tuple]:
        stream = self._send(sql)
        columns = pa.ipc.open_stream(stream).read_all().columns if stream else []
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        stream = self._send(sql)
        return conform(pa.ipc.open_stream(stream).read_all(), schema) if stream else schema.empty_table()

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        yield self._arrow(sql, schema)

    def _information(self, place: Name, view: str) -> str:
        return f"information_schema.{view}"

    @cached(Topic.CATALOGUE)
    def _relations_in(self, place: Name) -> list[Relation]:
        found = self.rows(f"SELECT name, engine FROM system.tables WHERE database = {self.literal(place[0])}")
        return [Relation((*place, name), "view" if engine == "View" else "table") for name, engine in found]

    @cached(Topic.CATALOGUE)
    def _system_columns(self, name: Name) -> list[tuple]:
        database, table = map(self.literal, name)
        return self.rows(
            f"SELECT name, type, default_kind FROM system.columns WHERE database = {database} "
            f"AND table = {table} AND default_kind <> 'EPHEMERAL' ORDER BY position"
        )

    def _columns(self, name: Name) -> list[ColumnReader]:
        return [self._describe(column, written) for column, written, _ in self._system_columns(name)]

    def column_names(self, name: Name) -> list[str]:
        return [
            column for column, _, made in self._system_columns(name) if made not in ("MATERIALIZED", "ALIAS")
        ]

    def _describe(self, name: str, written: str, *more: Any) -> ColumnReader:
        """A time is read as its column's clock shows it, unless the column names a zone."""
        column = self.dialect.reference(name)
        if moment := _MOMENT.match(written):
            zone = moment["zone"] and (moment["zone"] if is_zone(moment["zone"]) else "UTC")
            read = call(
                "toDateTime64", column if zone else call("toString", column), number(6), string("UTC")
            )
            return reader(name, pa.timestamp("us", zone), read)
        if _READ_AS_TEXT.match(written):
            return reader(name, pa.string(), self._as_text(name, "enum"), "enum")
        described = super()._describe(name, written)
        if described.field.type == pa.date32():
            return reader(name, pa.date32(), call("toDate32", column))
        if described.field.type == pa.string() and isinstance(described.read, exp.Column):
            return reader(name, pa.string(), call("toValidUTF8", column))  # A String may hold any bytes.
        return described

    def _arrow_type(self, kind: exp.DataType) -> pa.DataType | None:
        """A time inside a tuple or a list cannot be read as its clock shows it, so that is left out."""
        return (
            None
            if any(part.is_type("datetime", "time") for part in kind.find_all(exp.DataType))
            else arrow_type(kind, {})
        )

    def blank(self, kind: pa.DataType) -> Node:
        """A list, a map or a tuple cannot be NULL."""
        if pa.types.is_struct(kind):
            return call("tuple", *(self.blank(field.type) for field in kind))
        return (
            call("map")
            if pa.types.is_map(kind)
            else call("array")
            if pa.types.is_list(kind)
            else word("NULL")
        )

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        """Hash the cells apart from whether they are NULL, since the hash of a NULL is NULL."""
        cells = (call("ifNull", call("cityHash64", column), number(0)) for column in columns)
        return cast(self.dialect.remainder(call("sipHash64", number(seed), *cells), DRAWS), "Int64")

    def text_bytes(self, text: Node) -> Node:
        return call("toInt64", call("length", text))

    def nested_text(self, cell: Node) -> Node:
        return call("toString", cell)

    def fold(self, text: Node) -> Node:
        return call(
            "replaceAll", call("lowerUTF8", call("trimBoth", text)), self.dialect.text("ß"), string("ss")
        )

    def _vector_literal(self, numbers: str) -> str:
        return f"[{numbers}]"

    @cached(Topic.CATALOGUE)
    def _view(self, view: Name) -> tuple[str, str, str]:
        database, name = map(self.literal, view)
        about = f"FROM system.tables WHERE database = {database} AND name = {name}"
        return self.rows(f"SELECT as_select, create_table_query, comment {about}")[0]

    def definition(self, view: Name) -> str:
        return self._view(view)[0]

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Repeat a view's definer and its comment, which a replace drops."""
        _, statement, comment = self._view(view) if replace else ("", "", "")
        kept = _SECURITY.search(self._split_at_query(statement)[0].partition(" COMMENT '")[0])
        security = " SQL SECURITY INVOKER" if query.reader_rights else f" {kept[0]}" if kept else ""
        self.rows(f"CREATE {'OR REPLACE ' * replace}VIEW {self.quoted(view)}{security} AS\n{query.sql}")
        if comment:
            self.rows(f"ALTER TABLE {self.quoted(view)} MODIFY COMMENT {self.literal(comment)}")


class Chdb(ClickHouse):
    """This is ClickHouse on the caller's session or connection of chdb."""

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        from chdb import ChdbError

        return ChdbError, RuntimeError

    def _send(self, sql: str) -> bytes:
        return self.connection.query(sql, "ArrowStream").bytes()
