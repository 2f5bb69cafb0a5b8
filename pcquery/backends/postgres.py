"""PostgreSQL, through psycopg or ADBC."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from pcquery.backends.base import DRAWS, SAVEPOINT, TRANSACTION, Backend, ColumnReader, Relation
from pcquery.backends.conversion import field
from pcquery.backends.urls import guarded, unreachable
from pcquery.errors import DatabaseError, InputError
from pcquery.sqlgen.names import Name
from pcquery.sqlgen.nodes import Node, call, cast, compare, spaced, string, when, word

_LOCK = 0x7063_7175_6572_79  # "pcquery"
_PLAIN_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "time": pa.time64("us"),
    "text": pa.string(),
    "varchar": pa.string(),
}
_MOMENTS = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us", "UTC")}
_COLUMNS_QUERY = """
    SELECT a.attname::text, b.typname::text, b.typcategory::text, e.typcategory::text,
           greatest(a.atttypmod, t.typtypmod), NOT coalesce(c.collisdeterministic, true)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    LEFT JOIN pg_type e ON e.oid = b.typelem LEFT JOIN pg_collation c ON c.oid = a.attcollation
    WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attrelid = {} ORDER BY a.attnum
"""


class Postgres(Backend):
    dialect_name = "postgres"
    longest_name = 63

    @classmethod
    def open(cls, url: str, read_only: bool) -> "Postgres":
        url, secrets = guarded(url)
        adbc = not find_spec("psycopg") and find_spec("adbc_driver_postgresql")
        driver = import_module("adbc_driver_postgresql.dbapi" if adbc else "psycopg")
        if "connect_timeout=" not in url:
            url += f"{'&' if '?' in url else '?'}connect_timeout=10"
        try:
            return cls(driver.connect(url, autocommit=True), owned=True, secrets=secrets)
        except (driver.Error, UnicodeError) as error:
            raise unreachable("PostgreSQL", error, secrets) from None

    @classmethod
    def over_adbc(cls, connection: Any) -> "Postgres":
        backend = cls(connection, owned=False)
        try:
            backend._idle()  # asking for the driver's name would begin a transaction
        except backend.errors:
            raise InputError(
                "Of the ADBC drivers, only PostgreSQL's can be used; pass a path or a URL."
            ) from None
        return backend

    @property
    def _adbc(self) -> bool:
        return hasattr(self.connection, "adbc_connection")

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        return import_module("adbc_driver_manager" if self._adbc else "psycopg").Error, pa.ArrowException

    def forbids(self, error: Exception) -> bool:
        return getattr(error, "sqlstate", None) in ("42501", "25006")  # no privilege; read-only

    def run(self, sql: str) -> list[tuple]:
        plain = {} if self._adbc else {"row_factory": import_module("psycopg.rows").tuple_row}
        with self.connection.cursor(**plain) as cursor:
            cursor.execute(sql, **({} if self._adbc else {"prepare": False}))
            return cursor.fetchall() if cursor.description else []

    def _rows(self, sql: str) -> list[tuple]:
        """A failure must not spoil the caller's transaction, nor a query leave one open."""
        with nullcontext() if self.owned and self._idle() else self._atomic():
            return self.run(sql)

    def _idle(self) -> bool:
        if self._adbc:
            return self.connection.adbc_connection.get_option("adbc.postgresql.transaction_status") == "idle"
        return self.connection.info.transaction_status.name == "IDLE"

    def _atomic(self) -> AbstractContextManager[None]:
        return self.between(*(TRANSACTION if self._idle() else SAVEPOINT))

    @contextmanager
    def transaction(self) -> Iterator[bool]:
        with self._atomic():
            self.rows(f"SELECT pg_advisory_xact_lock({_LOCK})::text")
            yield True

    def home(self) -> Name:
        return self.rows("SELECT coalesce(current_schema(), 'public')::text")[0]

    def schemas(self) -> list[Name]:
        return self.rows("SELECT nspname::text FROM pg_namespace")

    def search_path(self) -> list[Name]:
        return self.rows("SELECT unnest(current_schemas(true))::text")

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        listed = self.rows(
            "SELECT nspname::text, relname::text, relkind = 'v', relpersistence = 't' "
            "FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
            "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') "
            "AND nspname NOT IN ('pg_catalog', 'information_schema')"
        )
        return [Relation(row[:2], "view" if row[2] else "table", row[3]) for row in listed]

    def places(self, qualifier: Name) -> list[Name]:
        here = len(qualifier) == 2 and qualifier[:1] == self.rows("SELECT current_database()::text")[0]
        return [qualifier[1:] if here else qualifier]

    def _oid(self, name: Name) -> str:
        return f"{self.literal(self.quoted(name))}::regclass"

    def columns(self, name: Name) -> list[ColumnReader]:
        return [self._stored(name, *row) for row in self.rows(_COLUMNS_QUERY.format(self._oid(name)))]

    def _stored(
        self, table: Name, name: str, kind: str, group: str, items: str | None, size: int, loose: bool
    ) -> ColumnReader:
        column = self.dialect.reference(name)
        if loose or kind in ("citext", "json", "jsonb"):
            return ColumnReader(
                field(name, pa.string(), "collated"), spaced(cast(column, "TEXT"), 'COLLATE "C"')
            )
        if kind in _PLAIN_TYPES:
            return ColumnReader(field(name, _PLAIN_TYPES[kind]), column)
        if kind in _MOMENTS:  # infinity, as the nearest that Python can hold
            first, last = (cast(string(day), kind) for day in ("0001-01-03", "9999-12-29"))
            read = when(compare(column, "<", first), first, when(compare(column, ">", last), last, column))
            return ColumnReader(field(name, _MOMENTS[kind]), read)
        if kind == "numeric":
            return self._numeric(table, name, size)
        if kind == "interval":  # in comparisons, a year has 360 days
            epoch, years = (call("EXTRACT", spaced(part, "FROM", column)) for part in ("EPOCH", "YEAR"))
            return ColumnReader(
                field(name, pa.duration("us")), cast(spaced(epoch, "* 1e6 -", years, "* 4536e8"), "BIGINT")
            )
        if group == "A" and items in ("S", "E"):
            return ColumnReader(field(name, pa.list_(pa.string())), cast(column, "TEXT[]"))
        if group in ("S", "E", "I") or kind == "uuid":
            return ColumnReader(
                field(name, pa.string(), "uuid" if kind == "uuid" else "enum"), cast(column, "TEXT")
            )
        return ColumnReader(field(name, pa.binary()), cast(word("NULL"), "BYTEA"))

    def _numeric(self, table: Name, name: str, size: int) -> ColumnReader:
        """Where no precision was declared, the cells tell it."""
        column = call("NULLIF", self.dialect.reference(name), string("NaN"))
        precision, scale = divmod(size - 4, 2**16)
        if size < 0:
            cell = self.text(column)
            [(scale, fits)] = self.rows(
                f"SELECT coalesce(max(scale({cell})), 0), coalesce(max(abs({cell})), 0) < 1e20 "
                f"FROM {self.quoted(table)}"
            )
            precision = 20 + scale if fits else 39
        if not scale <= precision <= 38:
            return ColumnReader(field(name, pa.float64()), cast(column, "FLOAT"))
        return ColumnReader(field(name, pa.decimal128(precision, scale)), cast(column, "TEXT"))

    def primary_key(self, name: Name) -> tuple[str, ...]:
        names = self.rows(
            "SELECT attname::text FROM pg_index "
            "JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey) "
            f"WHERE indisprimary AND indrelid = {self._oid(name)} ORDER BY array_position(indkey, attnum)"
        )
        return tuple(row[0] for row in names)

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        hashed = call("hashtextextended", cast(call("ROW", *columns), "TEXT"), word(str(seed)))
        return call("int8and", hashed, word(str(DRAWS - 1)))

    def definition(self, view: Name) -> str:
        """Spelled under fixed settings, so that it is the same for every client."""
        with self._atomic(), self.between("SAVEPOINT settings", "ROLLBACK TO settings"):
            for setting in (
                "search_path = ''",
                "TimeZone = 'UTC'",
                "DateStyle = 'ISO'",
                "IntervalStyle = 'postgres'",
            ):
                self.rows(f"SET LOCAL {setting}")
            return self.rows(f"SELECT pg_get_viewdef({self._oid(view)})")[0][0]

    def put_view(self, view: Name, query: str, replace: bool) -> None:
        """Replacing in place keeps grants and the views built on this one, but needs the same columns."""
        try:
            super().put_view(view, query, replace)
        except DatabaseError as error:
            if getattr(error.__cause__, "sqlstate", None) != "42P16":
                raise
            self.drop_view(view)
            super().put_view(view, query, replace=False)
