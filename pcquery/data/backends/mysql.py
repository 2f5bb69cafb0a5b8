"""Run on MySQL and MariaDB, through PyMySQL. Their DDL commits at once, and cannot be rolled back."""

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pymysql
from pymysql.constants import SERVER_STATUS

from pcquery.data.backends.base import (
    Backend,
    ColumnReader,
    Forbidden,
    Relation,
    ViewQuery,
    overridden,
    parts_of,
    reader,
)
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.opening import connection_error, escape_password
from pcquery.errors import DatabaseError, InputError
from pcquery.rules.columns import Column
from pcquery.rules.links import Link
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, spaced, string, word
from pcquery.sql.write.statements import creation

_PATIENCE = 60  # seconds to wait for another writer to finish
_DENIED = (1044, 1142, 1143, 1227, 1290, 1792)  # the codes for a missing right or a read-only server
_LOCK_WAIT_TIMEOUT = 1205  # an error's code
# Our SQL, and the reading of its results, assume these variables, and none of these modes.
_SETTINGS = {
    "character_set_client": "utf8mb4",
    "character_set_connection": "utf8mb4",
    "character_set_results": "utf8mb4",
    "sql_select_limit": str(2**64 - 1),
    "sql_auto_is_null": "0",
    "completion_type": "NO_CHAIN",
}
_FOREIGN_MODES = {
    "NO_BACKSLASH_ESCAPES", "HIGH_NOT_PRECEDENCE", "EMPTY_STRING_IS_NULL", "ANSI_QUOTES",
    "ANSI", "DB2", "MAXDB", "MSSQL", "MYSQL323", "MYSQL40", "ORACLE", "POSTGRESQL",
}  # fmt: skip
_READERS_MODES = {"PAD_CHAR_TO_FULL_LENGTH"}  # It changes a view's cells, so we need it as readers have it.
_URL_USAGE = "write it as mysql://user:password@host:3306/database"
_URL_SETTINGS = ("user", "password", "unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "ssl_mode")
_SSL_MODES: dict[str, dict[str, Any]] = {
    "DISABLED": {"ssl_disabled": True},
    "PREFERRED": {},
    "REQUIRED": {"ssl": {"verify_mode": False}},
    "VERIFY_CA": {"ssl_verify_cert": True},
    "VERIFY_IDENTITY": {"ssl_verify_cert": True, "ssl_verify_identity": True},
}
_TEXT_TYPES = (
    "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set", "json", "uuid", "inet6",
)  # fmt: skip
_MOMENTS = {"date": pa.date32(), "datetime": pa.timestamp("us"), "timestamp": pa.timestamp("us", "UTC")}


class _View(NamedTuple):
    """What information_schema says of a view."""

    view_definition: str
    security_type: str
    check_option: str
    definer: str


class MySQL(Backend):
    dialect_name = "mysql"
    errors = (pymysql.Error,)
    name_type = "VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    text_type = "LONGTEXT CHARACTER SET utf8mb4"
    longest_name = 64
    is_server = True
    lock_wait = 1  # the least that MySQL allows
    _was_interrupted = False

    @classmethod
    def open(cls, url: str, read_only: bool) -> "MySQL":
        url, secrets = escape_password(url)
        settings = _connection_settings(url)
        if (mode := settings.pop("ssl_mode", "PREFERRED").upper()) not in _SSL_MODES:
            raise InputError(f"The URL's ssl-mode is not known; use one of {', '.join(_SSL_MODES)}.")
        try:
            connection = pymysql.connect(**settings, **_SSL_MODES[mode], charset="utf8mb4", autocommit=True)
        except (pymysql.Error, OSError, RuntimeError) as error:
            raise connection_error("MySQL", error, secrets) from None
        backend = cls(connection, owned=True, secrets=secrets)
        backend.read_only = read_only
        backend._prepare()
        if mode not in ("DISABLED", "PREFERRED") and not backend.rows("SHOW STATUS LIKE 'Ssl_cipher'")[0][1]:
            backend.close()  # older PyMySQL goes on without encryption
            raise DatabaseError("The server offers no encryption, which ssl-mode asks for; turn it on there.")
        return backend

    def _prepare(self) -> None:
        """Give our own connection our settings for good."""
        with self.reporting():
            self._set(self._unmet_settings()[0])

    def close(self) -> None:
        self._was_interrupted = False
        if self.connection.open:  # PyMySQL refuses to close twice
            super().close()

    def forbids(self, error: Exception) -> bool:
        return bool(error.args) and error.args[0] in _DENIED

    def is_busy(self, error: Exception) -> bool:
        return bool(error.args) and error.args[0] == _LOCK_WAIT_TIMEOUT

    @contextmanager
    def operation(self) -> Iterator[None]:
        if self._was_interrupted:  # so that a notebook can go on after Ctrl-C
            with self.reporting():
                self.connection.connect()
            self._prepare()
            self._was_interrupted = False
        with super().operation():
            yield

    def run(self, sql: str) -> list[tuple]:
        with self._cursor(sql, pymysql.cursors.Cursor) as cursor:
            return list(cursor.fetchall())

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        if not self.owned:  # A caller's connection gets our settings only for a whole statement.
            yield self._arrow(sql, schema)
            return
        with self._cursor(sql, pymysql.cursors.SSCursor) as cursor:
            yield from parts_of(cursor.fetchmany, schema)

    @contextmanager
    def _cursor(self, sql: str, kind: type) -> Iterator[Any]:
        plain = {"encoding": "utf8", "use_unicode": True, "decoders": pymysql.converters.decoders}
        try:
            with overridden(self.connection, **plain), self.connection.cursor(kind) as cursor:
                cursor.execute(sql)
                yield cursor
        except KeyboardInterrupt:
            self._cancel()
            raise

    def _cancel(self) -> None:
        self.interrupt()
        self.close()
        self._was_interrupted = self.owned

    def interrupt(self) -> None:
        """End the running query from a second connection. PyMySQL only hangs up, and the server goes on."""
        with suppress(pymysql.Error, OSError):
            second = copy(self.connection)
            second.connect()
            with second, second.cursor() as cursor:
                cursor.execute(f"KILL QUERY {self.connection.thread_id()}")

    def _rows(self, sql: str) -> list[tuple]:
        """Run a statement, and leave the caller's connection with its own settings and transaction."""
        if self.owned:
            return self.run(sql)
        wanted, before = self.cache.get(Topic.SESSION, "settings", self._unmet_settings)
        with self._set_within(wanted, before):
            if not self.read_only and self.connection.get_autocommit():
                return self.run(sql)
            if not self._in_transaction():
                try:
                    return self.run(sql)
                finally:
                    with suppress(pymysql.InterfaceError):  # Ctrl-C has closed the connection
                        self.connection.commit()
            if not self.read_only:
                return self.run(sql)
            # A transaction that has begun cannot become read-only, so what the statement did is undone.
            with self.block("SAVEPOINT pcquery", "ROLLBACK TO pcquery", "ROLLBACK TO pcquery"):
                return self.run(sql)

    def _unmet_settings(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the variables that differ from what we need: as we need them, and as they are."""
        wanted = dict(_SETTINGS)
        if self.read_only:
            is_older = re.search(r"\b(10\.\d+|11\.0)\.\d+-MariaDB", self.connection.get_server_info())
            wanted["tx_read_only" if is_older else "transaction_read_only"] = "1"
        names = [*wanted, "sql_mode", "global.sql_mode", "collation_connection"]
        [values] = self.run(f"SELECT {', '.join(f'@@{name}' for name in names)} LIMIT 1")
        found = {name: "" if value is None else str(value) for name, value in zip(names, values, strict=True)}
        own, usual = (set(found[name].split(",")) for name in ("sql_mode", "global.sql_mode"))
        if (modes := own - _FOREIGN_MODES - _READERS_MODES | usual & _READERS_MODES) != own:
            wanted["sql_mode"] = ",".join(sorted(modes - {""})) or "NO_ENGINE_SUBSTITUTION"  # '' may be NULL
        unmet = {name: value for name, value in wanted.items() if found[name] != value}
        before = {name: found[name] for name in unmet}
        if "character_set_connection" in unmet:  # Setting that changes the collation too.
            before["collation_connection"] = found["collation_connection"]
        return unmet, before

    def _set(self, variables: Mapping[str, str]) -> None:
        def spelled(name: str, value: str) -> str:
            return value if value.isdigit() else f"'{value}'" if value or name == "sql_mode" else "NULL"

        if variables:
            self.run(
                "SET " + ", ".join(f"SESSION {name} = {spelled(name, to)}" for name, to in variables.items())
            )

    @contextmanager
    def _set_within(self, variables: Mapping[str, str], before: Mapping[str, str]) -> Iterator[None]:
        with self.reporting():
            self._set(variables)
        try:
            yield
        finally:
            with suppress(pymysql.Error):
                self._set(before)

    def _in_transaction(self) -> bool:
        self.run("DO 0")  # the status comes with a reply that has no rows
        return bool(self.connection.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        with self.reporting():
            if not self.owned and self._in_transaction():
                raise DatabaseError(
                    "Changing a view in MySQL would commit your open transaction; end that first."
                )
        [(is_locked, wait)] = self.rows(f"SELECT GET_LOCK('pcquery', {_PATIENCE}), @@lock_wait_timeout")
        if not is_locked:
            raise DatabaseError("Another writer is changing views here; try again when it has finished.")
        try:
            with self._set_within(
                {"lock_wait_timeout": str(self.lock_wait)}, {"lock_wait_timeout": str(wait)}
            ):
                yield False
        finally:
            with suppress(DatabaseError):
                self.rows("DO RELEASE_LOCK('pcquery')")

    @cached(Topic.SESSION)
    def _session(self) -> list[tuple]:
        """Return a row for each schema: its name, and then the current schema and user."""
        return self.rows(
            "SELECT schema_name, COALESCE(DATABASE(), ''), CURRENT_USER() FROM information_schema.schemata"
        )

    def home(self) -> Name:
        return (self._session()[0][1],)

    def schemas(self) -> list[Name]:
        return [row[:1] for row in self._session()]

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        place = self.schema(qualifier or self.home())
        return self._relations_in(place) if place else []

    @cached(Topic.CATALOGUE)
    def _relations_in(self, place: Name) -> list[Relation]:
        listed = self.rows(f"SHOW FULL TABLES FROM {self.quoted(place)}")
        return [Relation((*place, name), "view" if kind == "VIEW" else "table") for name, kind in listed]

    def _where_named(self, name: Name) -> str:
        """Return the test that picks a table's rows of information_schema."""
        return f"table_schema = {self.literal(name[0])} AND table_name = {self.literal(name[1])}"

    def _columns(self, name: Name) -> list[ColumnReader]:
        described = self.rows(
            "SELECT column_name, data_type, column_type, numeric_precision, numeric_scale "
            f"FROM information_schema.columns WHERE {self._where_named(name)} ORDER BY ordinal_position"
        )
        return [self._describe(name, *row) for row in described]

    def column_names(self, name: Name) -> list[str]:
        """Leave out invisible columns. A rule may still test them, and one may be the key."""
        return self._columns_by_table(
            f"SELECT table_name, column_name FROM information_schema.columns WHERE {self._where_named(name)} "
            "AND extra NOT LIKE '%INVISIBLE%' ORDER BY ordinal_position"
        ).get(name[-1], [])

    def _describe(
        self, table: Name, name: str, kind: str, declared: str, precision: int, scale: int
    ) -> ColumnReader:
        column = self.dialect.reference(name)
        if kind in _TEXT_TYPES:
            storage = "collated" if kind == "json" else None  # = does not compare JSON as text
            return reader(name, pa.string(), call("CONVERT", spaced(column, "USING utf8mb4")), storage)
        if declared in ("tinyint(1)", "bit(1)") and not self._has_row(table, spaced(column, "NOT IN (0, 1)")):
            return reader(name, pa.bool_(), spaced(column, "+ 0"))
        if kind.endswith("int") or kind in ("year", "bit"):
            huge = kind == "bit" or (kind == "bigint" and "unsigned" in declared)
            return reader(name, pa.uint64() if huge else pa.int64(), spaced(column, "+ 0"))
        if kind == "decimal" and precision <= 38:
            return reader(name, pa.decimal128(precision, scale), column)
        if kind in ("float", "double", "decimal"):  # a FLOAT is sent with six digits only
            return reader(name, pa.float32() if kind == "float" else pa.float64(), spaced(column, "+ 0e0"))
        if kind == "time":
            return reader(name, pa.duration("us"), column)
        if kind not in _MOMENTS:
            return reader(
                name, pa.binary(), word("NULL"), "binary" if kind.endswith(("binary", "blob")) else None
            )
        has_zero_dates = self._has_row(table, spaced(call("DAYOFMONTH", column), "= 0"))
        described = Column(name, "timestamptz" if kind == "timestamp" else "date", "mixed")
        read = self.dialect.cell(described, column)
        read = cast(spaced(read, "* 1000000"), "SIGNED") if kind == "timestamp" else read
        return reader(name, _MOMENTS[kind], read, "mixed" if has_zero_dates else None)

    def _has_row(self, table: Name, test: Node) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.quoted(table)} WHERE {self.text(test)} LIMIT 1"))

    def _index_sql(self, table: Name, column: str) -> str:
        return f"ALTER TABLE {self.quoted(table)} ADD INDEX ({column})"

    def read_as(self, stored: ColumnReader, column: Column) -> ColumnReader:
        kind = stored.field.type
        if column.type == "list" and kind == pa.string():
            return reader(column.name, kind, stored.read, "json")
        if column.type == "time" and kind == pa.duration("us"):
            return reader(column.name, pa.time64("us"), cast(stored.read, "CHAR"))
        if {column.type, str(kind)} in ({"boolean", "int64"}, {"integer", "bool"}):
            return reader(column.name, pa.bool_() if column.type == "boolean" else pa.int64(), stored.read)
        return stored

    @cached(Topic.CATALOGUE)
    def primary_key(self, name: Name) -> tuple[str, ...]:
        keys = self.rows(f"SHOW KEYS FROM {self.quoted(name)} WHERE Key_name = 'PRIMARY'")
        return tuple(row[4] for row in keys)

    @cached(Topic.CATALOGUE)
    def foreign_keys(self, place: Name) -> list[Link]:
        pairs = self.rows(
            "SELECT constraint_name, table_schema, table_name, column_name, referenced_table_schema, "
            "referenced_table_name, referenced_column_name FROM information_schema.key_column_usage "
            f"WHERE {self.literal(place[0])} IN (table_schema, referenced_table_schema) "
            "AND referenced_table_name IS NOT NULL ORDER BY ordinal_position"
        )
        return self._declared_links((row[0], row[1:3], row[3], row[4:6], row[6]) for row in pairs)

    def columns_in(self, place: Name) -> dict[str, list[str]]:
        return self._columns_by_table(
            "SELECT table_name, column_name FROM information_schema.columns "
            f"WHERE table_schema = {self.literal(place[0])} ORDER BY ordinal_position"
        )

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        cells = [call("COALESCE", cast(column, "BINARY"), string("")) for column in columns]
        digest = call("SHA2", call("CONCAT_WS", string("|"), word(str(seed)), *cells), word("256"))
        return cast(call("CONV", call("LEFT", digest, word("10")), word("16"), word("10")), "SIGNED")

    def definition(self, view: Name) -> str:
        return self._view(view).view_definition

    @cached(Topic.CATALOGUE)
    def _view(self, view: Name) -> _View:
        fields = ", ".join(_View._fields)
        return _View(
            *self.rows(f"SELECT {fields} FROM information_schema.views WHERE {self._where_named(view)}")[0]
        )

    @cached(Topic.CATALOGUE)
    def _creation(self, view: Name) -> str:
        """Return the statement that would create a view, unless the user may not see it."""
        with suppress(Forbidden):
            return self.rows(f"SHOW CREATE VIEW {self.quoted(view)}")[0][1]
        return ""

    def exact_query(self, view: Name) -> str:
        """Cut the query out of its statement. The `definition` has a question mark in place of an emoji."""
        found = re.search(r"(?s)` AS (select .*?)( WITH \w+ CHECK OPTION)?$", self._creation(view))
        return found[1] if found else self.definition(view)

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Repeat the definer and options of a view that is replaced. Its grants go by name, and stay."""
        if not replace:
            self.rows(creation(view, query.sql, self.dialect, reader_rights=query.reader_rights))
            return
        old, algorithm = self._view(view), re.match(r"CREATE ALGORITHM=(\w+)", self._creation(view))
        options = (
            f"ALGORITHM={algorithm[1] if algorithm else 'UNDEFINED'} DEFINER={self._account(old.definer)}"
        )
        sql = creation(
            view, query.sql, self.dialect, True, query.reader_rights or old.security_type == "INVOKER"
        )
        sql = sql.replace("REPLACE", f"REPLACE {options}", 1)
        try:
            self.rows(sql if old.check_option == "NONE" else f"{sql}\nWITH {old.check_option} CHECK OPTION")
        except Forbidden as error:
            if self._account(old.definer) == self.grantee():
                raise
            raise DatabaseError(
                f"The view {view[-1]!r} has the definer {old.definer}, and you may not replace it in that "
                f"name; connect as that user. {error}"
            ) from error

    def grantee(self) -> str:
        return self._account(self._session()[0][2])

    def _account(self, name: str) -> str:
        """Quote ``user@host``. A role of MariaDB's has no host."""
        user, _, host = name.rpartition("@")
        return "@".join(self.quoted((part,)) for part in (user, host) if part)


def _connection_settings(url: str) -> dict[str, Any]:
    """Read a URL as the arguments of `pymysql.connect`, and its ssl_mode."""
    try:
        parts = urlsplit(url)
        settings: dict[str, Any] = {
            "user": unquote(parts.username or ""),
            "password": unquote(parts.password or ""),
            "host": parts.hostname,
            "port": parts.port or 3306,
            "database": unquote(parts.path[1:]),
        }
    except ValueError:
        raise InputError(f"The URL cannot be read; {_URL_USAGE}.") from None
    for given, value in parse_qsl(parts.query):
        name = given.lower().replace("-", "_").replace("sslmode", "ssl_mode")
        if name not in _URL_SETTINGS:
            raise InputError(f"The URL has a setting that is not known; use only {', '.join(_URL_SETTINGS)}.")
        settings[name] = value
    if not settings["database"]:
        raise InputError(f"The URL names no database; {_URL_USAGE}.")
    settings["password"] = settings["password"].encode()
    return settings
