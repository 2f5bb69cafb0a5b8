"""PostgreSQL, through psycopg or ADBC."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from pcquery.data.backends.base import (
    DRAWS,
    SAVEPOINT,
    TRANSACTION,
    Backend,
    ColumnReader,
    ForeignKey,
    Relation,
    ViewQuery,
    foreign_keys_of,
    guarded,
    unreachable,
)
from pcquery.data.backends.conversion import field
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import warn
from pcquery.sql.nodes import Name, Node, call, cast, compare, spaced, string, when, word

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
_FOREIGN_KEYS_QUERY = """
    SELECT k.oid::text, cs.nspname::text, c.relname::text, ca.attname::text,
           ps.nspname::text, p.relname::text, pa.attname::text
    FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS pair(own, other, place)
    JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace cs ON cs.oid = c.relnamespace
    JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace ps ON ps.oid = p.relnamespace
    JOIN pg_attribute ca ON (ca.attrelid, ca.attnum) = (c.oid, pair.own)
    JOIN pg_attribute pa ON (pa.attrelid, pa.attnum) = (p.oid, pair.other)
    WHERE k.contype = 'f' AND k.conparentid = 0 ORDER BY pair.place
"""
_INVOKER, _INVOKER_VERSION = "security_invoker", 150_000
_ROW_SECURITY_QUERY = """
    WITH RECURSIVE reads(oid) AS (
        SELECT {}::oid UNION
        SELECT d.refobjid FROM reads JOIN pg_rewrite r ON r.ev_class = reads.oid JOIN pg_depend d
        ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
    )
    SELECT bool_or(relrowsecurity) FROM reads JOIN pg_class USING (oid)
"""
_GRANTS_QUERY = """
    SELECT privilege_type, name,
           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, is_grantable
    FROM (
        SELECT NULL AS name, relacl AS acl FROM pg_class WHERE oid = {0} UNION ALL
        SELECT attname::text, attacl FROM pg_attribute WHERE attrelid = {0}
    ) AS lists, aclexplode(acl)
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

    def foreign_keys(self, place: Name) -> list[ForeignKey]:
        pairs = self.rows(_FOREIGN_KEYS_QUERY)
        return foreign_keys_of((row[0], row[1:3], row[3], row[4:6], row[6]) for row in pairs)

    def columns_in(self, place: Name) -> dict[str, list[str]]:
        """A partition is no table of its own."""
        return self._by_table(
            "SELECT relname::text, attname::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
            f"JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = {self.literal(place[0])} "
            "AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND attnum > 0 "
            "AND NOT attisdropped ORDER BY attnum"
        )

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

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Replacing in place keeps grants and the views built on this one, but needs the same columns."""
        options = self._options(view) if replace else {}
        try:
            super().put_view(view, query, replace)
        except DatabaseError as error:
            if getattr(error.__cause__, "sqlstate", None) != "42P16":
                raise
            self._recreate(view, query)
        if self._needs_reader_rights(view, query.reader_rights, _INVOKER in options):
            options[_INVOKER] = "true"
        if options:
            settings = (f"{self.quoted((name,))} = {self.literal(value)}" for name, value in options.items())
            self.rows(f"ALTER VIEW {self.quoted(view)} SET ({', '.join(settings)})")

    def _needs_reader_rights(self, view: Name, is_asked: bool, is_decided: bool) -> bool:
        if not is_asked and (is_decided or not self.has_row_security(view)):
            return False
        if self._version() >= _INVOKER_VERSION:
            return True
        if is_asked:
            raise DatabaseError("A view with its reader's rights needs PostgreSQL 15; upgrade the server.")
        warn(
            "The table has row-level security, which a view passes before PostgreSQL 15; "
            "grant this view only to people who may see every row."
        )
        return False

    def _version(self) -> int:
        return int(self.rows("SELECT current_setting('server_version_num')")[0][0])

    def _recreate(self, view: Name, query: ViewQuery) -> None:
        """Drop the view and create it, with the owner, comment and grants that it had."""
        name, oid = self.quoted(view), self._oid(view)
        grants = self.rows(_GRANTS_QUERY.format(oid))
        [(owner, comment)] = self.rows(
            f"SELECT relowner::regrole::text, obj_description({oid}, 'pg_class') "
            f"FROM pg_class WHERE oid = {oid}"
        )
        self.drop_view(view)
        super().put_view(view, query, replace=False)
        self.rows(f"ALTER VIEW {name} OWNER TO {owner}")
        if comment is not None:
            self.rows(f"COMMENT ON VIEW {name} IS {self.literal(comment)}")
        for grantee in {row[2] for row in self.rows(_GRANTS_QUERY.format(oid))} - {owner}:
            self.rows(f"REVOKE ALL ON {name} FROM {grantee}")  # what default privileges have just added
        columns = self.column_names(view)
        for right, column, grantee, passes_on in grants:
            if column is None or column in columns:
                what = right if column is None else f"{right} ({self.quoted((column,))})"
                self.rows(f"GRANT {what} ON {name} TO {grantee}{' WITH GRANT OPTION' * passes_on}")

    def _options(self, view: Name) -> dict[str, str]:
        options = f"(SELECT reloptions FROM pg_class WHERE oid = {self._oid(view)})"
        return dict(self.rows(f"SELECT option_name, option_value FROM pg_options_to_table({options})"))

    def has_row_security(self, relation: Name) -> bool:
        return self.rows(_ROW_SECURITY_QUERY.format(self._oid(relation)))[0][0]

    def passes_row_security(self, view: Name) -> bool:
        is_open = _INVOKER not in self._options(view) and self._version() >= _INVOKER_VERSION
        return is_open and self.has_row_security(view)

    def grantee(self) -> str:
        return self.rows("SELECT quote_ident(current_user)")[0][0]
