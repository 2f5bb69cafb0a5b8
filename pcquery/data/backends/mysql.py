"""Run on MySQL and MariaDB, through PyMySQL. Their DDL commits at once, and cannot be rolled back."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pymysql
from pymysql.constants import SERVER_STATUS

from pcquery.data.backends.base import Backend, ColumnReader, Forbidden, Relation, ViewQuery, reader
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


class MySQL(Backend):
    dialect_name = "mysql"
    errors = (pymysql.Error,)
    name_type = "VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    text_type = "LONGTEXT CHARACTER SET utf8mb4"
    longest_name = 64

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
        if mode not in ("DISABLED", "PREFERRED") and not backend.rows("SHOW STATUS LIKE 'Ssl_cipher'")[0][1]:
            backend.close()  # older PyMySQL goes on without encryption
            raise DatabaseError("The server offers no encryption, which ssl-mode asks for; turn it on there.")
        return backend

    def close(self) -> None:
        if self.connection.open:  # PyMySQL refuses to close twice
            super().close()

    def forbids(self, error: Exception) -> bool:
        return bool(error.args) and error.args[0] in _DENIED

    def run(self, sql: str) -> list[tuple]:
        with self.connection.cursor(pymysql.cursors.Cursor) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def _rows(self, sql: str) -> list[tuple]:
        """Run a statement, and end any transaction that it began on the caller's connection."""
        if self.owned or self.connection.get_autocommit() or self._in_transaction():
            return self.run(sql)
        try:
            return self.run(sql)
        finally:
            self.connection.commit()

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
        if self.rows(f"SELECT GET_LOCK('pcquery', {_PATIENCE})") != [(1,)]:
            raise DatabaseError("Another writer is changing views here; try again when it has finished.")
        try:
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
            return reader(name, pa.binary(), word("NULL"))
        has_zero_dates = self._has_row(table, spaced(call("DAYOFMONTH", column), "= 0"))
        described = Column(name, "timestamptz" if kind == "timestamp" else "date", "mixed")
        read = self.dialect.cell(described, column)
        read = cast(spaced(read, "* 1000000"), "SIGNED") if kind == "timestamp" else read
        return reader(name, _MOMENTS[kind], read, "mixed" if has_zero_dates else None)

    def _has_row(self, table: Name, test: Node) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.quoted(table)} WHERE {self.text(test)} LIMIT 1"))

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
            f"WHERE table_schema = {self.literal(place[0])} AND referenced_table_name IS NOT NULL "
            "ORDER BY ordinal_position"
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

    @cached(Topic.CATALOGUE)
    def definition(self, view: Name) -> str:
        return self._view_fields(view, "view_definition")[0]

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Repeat the options of a view that is replaced. Its grants go by its name, and so they stay."""
        security, check = self._view_fields(view, "security_type, check_option") if replace else ("", "NONE")
        sql = creation(view, query.sql, self.dialect, replace, query.reader_rights or security == "INVOKER")
        if replace:
            with suppress(Forbidden):
                written = self.rows(f"SHOW CREATE VIEW {self.quoted(view)}")[0][1]
                if algorithm := re.match(r"CREATE (ALGORITHM=(MERGE|TEMPTABLE))", written):
                    sql = sql.replace("REPLACE", f"REPLACE {algorithm[1]}", 1)
        self.rows(sql if check == "NONE" else f"{sql}\nWITH {check} CHECK OPTION")

    def _view_fields(self, view: Name, fields: str) -> tuple:
        return self.rows(f"SELECT {fields} FROM information_schema.views WHERE {self._where_named(view)}")[0]

    def grantee(self) -> str:
        user, _, host = self._session()[0][2].rpartition("@")
        return f"{self.quoted((user,))}@{self.quoted((host,))}"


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
