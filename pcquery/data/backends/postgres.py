"""Run on PostgreSQL, through psycopg or ADBC.

There a statement that fails spoils its whole transaction. So inside one, every statement runs after a
savepoint, to which a failure rolls back.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import pyarrow as pa

from pcquery.data.backends.base import (
    DRAWS,
    SAVEPOINT,
    TRANSACTION,
    Backend,
    ColumnReader,
    Relation,
    ViewQuery,
    changed_by,
    parts_of,
    reader,
)
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.opening import connection_error, escape_password
from pcquery.data.backends.postgres_views import recreate
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import option
from pcquery.rules.links import Link
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, compare, spaced, string, when, word

_LOCK = 0x7063_7175_6572_79  # "pcquery" in ASCII
_LAST_WRITE = "pcquery_last_write"  # the name of a savepoint
_INVOKER, _INVOKER_VERSION = "security_invoker", 150_000
_NO_PRIVILEGE, _READ_ONLY, _INVALID_DEFINITION, _NO_LOCK = "42501", "25006", "42P16", "55P03"  # SQLSTATEs
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"  # so that a writer who waited sees what the other one wrote
# Our SQL, and the reading of its results, assume these. DateStyle keeps its order of day and month.
_SETTINGS = {
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "1",
    "bytea_output": "hex",
    "array_nulls": "on",
    "quote_all_identifiers": "off",
}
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
_VECTORS = {f"_{name}": _PLAIN_TYPES[name] for name in ("int2", "int4", "int8", "float4", "float8")}
_VECTORS["_numeric"] = pa.float64()
_MOMENTS = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us", "UTC")}
_SESSION_QUERY = """
    SELECT current_database()::text, coalesce(current_schema(), 'public')::text,
           current_schemas(true)::text[], ARRAY(SELECT nspname::text FROM pg_namespace),
           quote_ident(current_user), current_setting('server_version_num')::int
"""
_DEFINITION_QUERY = """
    SELECT pg_get_viewdef({}) FROM (
        SELECT set_config('search_path', '', true), set_config('TimeZone', 'UTC', true) OFFSET 0
    ) AS settings
"""
# A domain is followed down to its base type, which may be several domains away.
_COLUMNS_QUERY = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, attcollation, atttypid AS type, atttypmod AS size FROM pg_attribute
        WHERE attnum > 0 AND NOT attisdropped AND attrelid = {} UNION ALL
        SELECT attnum, attname, attcollation, typbasetype, greatest(size, typtypmod)
        FROM typed JOIN pg_type t ON t.oid = type WHERE typbasetype <> 0
    )
    SELECT attname::text, b.typname::text, b.typcategory::text, e.typcategory::text,
           size, NOT coalesce(c.collisdeterministic, true)
    FROM typed JOIN pg_type b ON b.oid = type AND b.typbasetype = 0
    LEFT JOIN pg_type e ON e.oid = b.typelem LEFT JOIN pg_collation c ON c.oid = attcollation
    ORDER BY attnum
"""
# A key that is declared on a partition, or refers to one, is a key of the whole table.
_FOREIGN_KEYS_QUERY = """
    SELECT k.oid::text, cs.nspname::text, c.relname::text, ca.attname::text,
           ps.nspname::text, p.relname::text, pa.attname::text
    FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS pair(own, other, place)
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(k.conrelid), k.conrelid)
    JOIN pg_class p ON p.oid = coalesce(pg_partition_root(k.confrelid), k.confrelid)
    JOIN pg_namespace cs ON cs.oid = c.relnamespace JOIN pg_namespace ps ON ps.oid = p.relnamespace
    JOIN pg_attribute ca ON (ca.attrelid, ca.attnum) = (k.conrelid, pair.own)
    JOIN pg_attribute pa ON (pa.attrelid, pa.attnum) = (k.confrelid, pair.other)
    WHERE k.contype = 'f' AND k.conparentid = 0 ORDER BY pair.place
"""
_ROW_SECURITY_QUERY = """
    WITH RECURSIVE reads(oid) AS (
        SELECT {}::oid UNION
        SELECT d.refobjid FROM reads JOIN pg_rewrite r ON r.ev_class = reads.oid JOIN pg_depend d
        ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
    )
    SELECT bool_or(relrowsecurity) FROM reads JOIN pg_class USING (oid)
"""


class _Session(NamedTuple):
    database: str
    schema: str
    search_path: list[str]
    schemas: list[str]
    user: str
    version: int


class Postgres(Backend):
    dialect_name = "postgres"
    vector_type = "SMALLINT[]"
    longest_name = 63
    is_server = True
    stores_view_text = False
    lock_wait = 0.5
    _holds_lock = False
    _has_savepoint = False  # whether `_LAST_WRITE` was set after the latest write under the lock

    @classmethod
    def open(cls, url: str, read_only: bool) -> "Postgres":
        url, secrets = escape_password(url)
        adbc = not find_spec("psycopg") and find_spec("adbc_driver_postgresql")
        driver = import_module("adbc_driver_postgresql.dbapi" if adbc else "psycopg")
        if "connect_timeout=" not in url:
            url += f"{'&' if '?' in url else '?'}connect_timeout=10"
        try:
            backend = cls(driver.connect(url, autocommit=True), owned=True, secrets=secrets)
            backend._set(backend._unmet_settings(), is_local=False)
        except (driver.Error, UnicodeError) as error:
            raise connection_error("PostgreSQL", error, secrets) from None
        return backend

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
        return getattr(error, "sqlstate", None) in (_NO_PRIVILEGE, _READ_ONLY)

    def is_busy(self, error: Exception) -> bool:
        return getattr(error, "sqlstate", None) == _NO_LOCK

    def run(self, sql: str) -> list[tuple]:
        plain = {} if self._adbc else {"row_factory": import_module("psycopg.rows").tuple_row}
        with self.connection.cursor(**plain) as cursor:
            cursor.execute(sql, **({} if self._adbc else {"prepare": False}))
            if not self._adbc:
                cursor.nextset()  # the statement may have followed another
            return cursor.fetchall() if cursor.description else []

    def _rows(self, sql: str) -> list[tuple]:
        """Run a statement so that its failure spoils no transaction, and so that it leaves none open."""
        if self._holds_lock:
            return self._rows_under_lock(sql)
        if self._autocommits() and not self._local_settings():
            if not self.read_only:
                return self.run(sql)
            if not self._adbc:  # A session's setting would reach other clients of a connection pool.
                return self.run(f"SET TRANSACTION READ ONLY; {sql}")
        with self._atomic():
            return self.run(sql)

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        with self._atomic():
            self.run(f"DECLARE pcquery_rows NO SCROLL CURSOR FOR {sql}")
            yield from parts_of(lambda count: self.run(f"FETCH {count} FROM pcquery_rows"), schema)
            self.run("CLOSE pcquery_rows")

    def interrupt(self) -> None:
        if not self._adbc:
            self.connection.cancel()

    def _rows_under_lock(self, sql: str) -> list[tuple]:
        """Share one savepoint among all the queries between two writes, since undoing them loses nothing."""
        if not self._has_savepoint:
            self.run(f"SAVEPOINT {_LAST_WRITE}")
            self._has_savepoint = True
        try:
            rows = self.run(sql)
        except self.errors:
            with suppress(*self.errors):
                self.run(f"ROLLBACK TO {_LAST_WRITE}")
            raise
        self._has_savepoint = not changed_by(sql)
        return rows

    def _autocommits(self) -> bool:
        """Return whether the next statement will be a transaction of its own."""
        return self._idle() and (self.owned or (not self._adbc and self.connection.autocommit))

    def _idle(self) -> bool:
        if self._adbc:
            return self.connection.adbc_connection.get_option("adbc.postgresql.transaction_status") == "idle"
        return self.connection.info.transaction_status.name == "IDLE"

    @contextmanager
    def _atomic(self) -> Iterator[None]:
        """Run a block in a transaction or after a savepoint, with our settings in force only that long."""
        settings, is_nested = self._local_settings(), not self._idle()
        with self.block(*(SAVEPOINT if is_nested else (_BEGIN, *TRANSACTION[1:]))):
            if self.read_only:
                self.run("SET TRANSACTION READ ONLY")  # It ends with a savepoint too.
            before = self._set(settings)
            yield
            if is_nested:
                self._set(before)

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        held_before, is_nested = self._holds_lock, not self._idle()
        try:
            with self._atomic():
                [(_, lock_timeout, _)] = self.run(
                    f"SELECT pg_advisory_xact_lock({_LOCK})::text, current_setting('lock_timeout'), "
                    f"set_config('lock_timeout', '{self.lock_wait * 1000:.0f}', true)"
                )
                self._holds_lock, self._has_savepoint = True, False
                yield True
                if is_nested:
                    self._set({"lock_timeout": lock_timeout})
        finally:
            self._holds_lock, self._has_savepoint = held_before, False

    @cached(Topic.SESSION)
    def _local_settings(self) -> dict[str, str]:
        """Return the settings that each transaction needs. Our own connection got them when it was opened."""
        return {} if self.owned else self._unmet_settings()

    def _unmet_settings(self) -> dict[str, str]:
        tests = (
            f"starts_with(current_setting('{name}') || ',', '{value},')" for name, value in _SETTINGS.items()
        )
        would_begin = self._idle() and not self._autocommits()
        with self.block(*TRANSACTION) if would_begin else nullcontext():
            [met] = self.run(f"SELECT {', '.join(tests)}")
        return dict(setting for setting, is_met in zip(_SETTINGS.items(), met, strict=True) if not is_met)

    def _set(self, settings: Mapping[str, str], is_local: bool = True) -> dict[str, str]:
        """Change some settings, for the transaction or for the session, and return what they were."""
        if not settings:
            return {}
        cells = [f"current_setting('{name}')" for name in settings]
        cells += [f"set_config('{name}', '{value}', {is_local})" for name, value in settings.items()]
        return dict(zip(settings, self.run(f"SELECT {', '.join(cells)}")[0], strict=False))

    @cached(Topic.SESSION)
    def _session(self) -> _Session:
        return _Session(*self.rows(_SESSION_QUERY)[0])

    def home(self) -> Name:
        return (self._session().schema,)

    def schemas(self) -> list[Name]:
        return [(schema,) for schema in self._session().schemas]

    def search_path(self) -> list[Name]:
        return [(schema,) for schema in self._session().search_path]

    def places(self, qualifier: Name) -> list[Name]:
        names_this_database = len(qualifier) == 2 and qualifier[0] == self._session().database
        return [qualifier[1:] if names_this_database else qualifier]

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        return self._all_relations()

    @cached(Topic.CATALOGUE)
    def _all_relations(self) -> list[Relation]:
        listed = self.rows(
            "SELECT nspname::text, relname::text, relkind = 'v', relpersistence = 't' "
            "FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
            "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') "
            "AND nspname NOT IN ('pg_catalog', 'information_schema')"
        )
        return [
            Relation((schema, name), "view" if is_view else "table", temporary)
            for schema, name, is_view, temporary in listed
        ]

    def _oid(self, name: Name) -> str:
        return f"{self.literal(self.quoted(name))}::regclass"

    def _columns(self, name: Name) -> list[ColumnReader]:
        return [self._describe(name, *row) for row in self.rows(_COLUMNS_QUERY.format(self._oid(name)))]

    def _describe(
        self, table: Name, name: str, kind: str, group: str, items: str | None, size: int, loose: bool
    ) -> ColumnReader:
        """Choose how to read a column from its row of `_COLUMNS_QUERY`.

        `group` and `items` are the categories of its type and of an array's items: A for an array, S for a
        string, E for an enum and I for a network address. `loose` marks a nondeterministic collation.
        """
        column = self.dialect.reference(name)
        if loose or kind in ("citext", "json", "jsonb"):
            text = spaced(cast(column, "TEXT"), 'COLLATE "C"')
            return reader(name, pa.string(), text, "document" if kind == "jsonb" else "collated")
        if kind in _PLAIN_TYPES:
            return reader(name, _PLAIN_TYPES[kind], column)
        if kind in _MOMENTS:  # read infinity as the nearest day that Python can hold
            first, last = (cast(string(day), kind) for day in ("0001-01-03", "9999-12-29"))
            read = when(compare(column, "<", first), first, when(compare(column, ">", last), last, column))
            in_utc = call("timezone", string("UTC"), read) if kind == "timestamptz" else None
            return replace(reader(name, _MOMENTS[kind], read), hashable=in_utc)
        if kind == "money":
            return reader(name, pa.decimal128(23, 4), cast(cast(column, "NUMERIC"), "TEXT"), "money")
        if kind == "numeric":
            return self._describe_numeric(table, name, size)
        if kind == "interval":  # in comparisons, a year has 360 days
            epoch, years = (call("EXTRACT", spaced(part, "FROM", column)) for part in ("EPOCH", "YEAR"))
            microseconds = cast(spaced(epoch, "* 1e6 -", years, "* 4536e8"), "BIGINT")
            return reader(name, pa.duration("us"), microseconds)
        if group == "A" and items in ("S", "E"):
            return reader(name, pa.list_(pa.string()), cast(column, "TEXT[]"))
        if group == "A" and kind in _VECTORS:
            flat = when(compare(call("array_ndims", column), "=", word("1")), column)
            return reader(
                name, pa.list_(_VECTORS[kind]), cast(flat, "FLOAT[]") if kind == "_numeric" else flat
            )
        if kind in ("vector", "halfvec"):
            return reader(name, pa.list_(pa.float32()), cast(column, "REAL[]"), "pgvector")
        if group in ("S", "E", "I") or kind == "uuid":
            return reader(name, pa.string(), cast(column, "TEXT"), "uuid" if kind == "uuid" else "enum")
        return reader(name, pa.binary(), cast(word("NULL"), "BYTEA"), "binary" if kind == "bytea" else None)

    def _index_sql(self, table: Name, column: str) -> str:
        return f"CREATE INDEX ON {self.quoted(table)} ({column})"

    def _vector_literal(self, numbers: str) -> str:
        return f"'{{{numbers}}}'"

    def _describe_numeric(self, table: Name, name: str, size: int) -> ColumnReader:
        """Read a numeric as a decimal. If it declares no precision, its cells tell one."""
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
            return reader(name, pa.float64(), cast(column, "FLOAT"))
        return reader(name, pa.decimal128(precision, scale), cast(column, "TEXT"))

    @cached(Topic.CATALOGUE)
    def primary_key(self, name: Name) -> tuple[str, ...]:
        names = self.rows(
            "SELECT attname::text FROM pg_index "
            "CROSS JOIN unnest(indkey) WITH ORDINALITY AS part(number, place) "
            "JOIN pg_attribute ON attrelid = indrelid AND attnum = number "
            f"WHERE indisprimary AND indrelid = {self._oid(name)} AND place <= indnkeyatts ORDER BY place"
        )
        return tuple(row[0] for row in names)

    @cached(Topic.CATALOGUE)
    def foreign_keys(self, place: Name) -> list[Link]:
        pairs = self.rows(_FOREIGN_KEYS_QUERY)
        return self._declared_links((row[0], row[1:3], row[3], row[4:6], row[6]) for row in pairs)

    def columns_in(self, place: Name) -> dict[str, list[str]]:
        """Leave out partitions, which are not tables of their own."""
        return self._columns_by_table(
            "SELECT relname::text, attname::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
            f"JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = {self.literal(place[0])} "
            "AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND attnum > 0 "
            "AND NOT attisdropped ORDER BY attnum"
        )

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        hashed = call("hashtextextended", cast(call("ROW", *columns), "TEXT"), word(str(seed)))
        return call("int8and", hashed, word(str(DRAWS - 1)))

    @cached(Topic.CATALOGUE)
    def definition(self, view: Name) -> str:
        """Have the view spelled under fixed settings, so that every client gets the same text."""
        query = _DEFINITION_QUERY.format(self._oid(view))
        with self.reporting():
            if self._holds_lock:
                [(definition,)] = self._rows_under_lock(query)
                self.run(f"ROLLBACK TO {_LAST_WRITE}")
                return definition
            if self._autocommits():  # the settings end with the statement
                return self._rows(query)[0][0]
            with self._atomic(), self.block("SAVEPOINT settings", "ROLLBACK TO settings"):
                return self.run(query)[0][0]

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Replace in place, which keeps grants and dependent views. If the columns differ, recreate it."""
        options = self._options(view) if replace else {}
        try:
            super().put_view(view, query, replace)
        except DatabaseError as error:
            if getattr(error.__cause__, "sqlstate", None) != _INVALID_DEFINITION:
                raise
            recreate(self, view, self._oid(view), query.sql)
        if self._needs_reader_rights(view, query, _INVOKER in options):
            options[_INVOKER] = "true"
        if options:
            settings = (f"{self.quoted((name,))} = {self.literal(value)}" for name, value in options.items())
            self.rows(f"ALTER VIEW {self.quoted(view)} SET ({', '.join(settings)})")

    def _needs_reader_rights(self, view: Name, query: ViewQuery, is_decided: bool) -> bool:
        """Use the reader's rights on request, or over row-level security unless someone chose otherwise."""
        if not query.reader_rights and is_decided:
            return False
        if query.new_tables is not None:  # A correction changes no rights.
            if secured := next(filter(self.has_row_security, query.new_tables), None):
                raise DatabaseError(
                    f"The view would come to read {self.short(secured)!r} past its row-level security, so "
                    f"nothing was changed; first replace it with {option('reader_rights', True)}."
                )
            return False
        if not (query.reader_rights or self.has_row_security(view)):
            return False
        if self._version() >= _INVOKER_VERSION:
            return True
        if query.reader_rights:
            raise DatabaseError("A view with its reader's rights needs PostgreSQL 15; upgrade the server.")
        raise DatabaseError(
            "Before PostgreSQL 15 a view would show the rows that row-level security hides; "
            "upgrade the server, or run the concept's SQL as a query."
        )

    def _version(self) -> int:
        return self._session().version

    def _options(self, view: Name) -> dict[str, str]:
        options = f"(SELECT reloptions FROM pg_class WHERE oid = {self._oid(view)})"
        return dict(self.rows(f"SELECT option_name, option_value FROM pg_options_to_table({options})"))

    @cached(Topic.CATALOGUE)
    def has_row_security(self, relation: Name) -> bool:
        return self.rows(_ROW_SECURITY_QUERY.format(self._oid(relation)))[0][0]

    def passes_row_security(self, view: Name) -> bool:
        is_open = _INVOKER not in self._options(view) and self._version() >= _INVOKER_VERSION
        return is_open and self.has_row_security(view)

    def grantee(self) -> str:
        return self._session().user
