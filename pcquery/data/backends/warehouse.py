"""Define what the warehouses share: a driver's cursor, `information_schema`, and no transactions.

A warehouse takes a second a statement and may bill by the byte, so an operation's queries travel together. It
enforces no key. Its driver signs in by itself, and pcquery only hands on what the URL says.
"""

import threading
from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.tokens import TokenType

from pcquery.arrow.arrays import is_nested
from pcquery.data.backends.base import Backend, ColumnReader, Relation, ViewQuery, parts_of, reader
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.opening import connection_error, escape_password
from pcquery.data.backends.types import arrow_type, parsed_type
from pcquery.errors import DatabaseError
from pcquery.notices import option
from pcquery.rules.columns import Column
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, cast

_WRITING = threading.RLock()
_READ_AS_TEXT = {"UUID": "uuid", "JSON": "document", "VARIANT": "document", "ENUM8": "enum", "ENUM16": "enum"}


class Address(NamedTuple):
    """These are the parts of a URL, without their escapes."""

    host: str | None
    port: int | None
    user: str | None
    password: str | None
    path: list[str]
    settings: dict[str, Any]

    @classmethod
    def of(cls, url: str) -> "Address":
        parts = urlsplit(url)
        user, password = (part and unquote(part) for part in (parts.username, parts.password))
        truths = {"true": True, "false": False}
        settings = {name: truths.get(value.lower(), value) for name, value in parse_qsl(parts.query)}
        path = [unquote(part) for part in parts.path.split("/") if part]
        return cls(parts.hostname, parts.port, user, password, path, settings)


class Warehouse(Backend):
    title: ClassVar[str]  # as a message names the engine
    denials: ClassVar[tuple[str, ...]]  # An error that says one of these is about the user's rights.
    home_query = "SELECT current_catalog, current_schema"
    column_facts = "data_type"  # what `_describe` is told of a column, besides its name
    new_column_breaks_star = False  # whether a view of `*` can no longer be read once its table gains one
    name_type = text_type = "VARCHAR"
    is_server = batches = bills_bytes = True
    updates_rows = enforces_keys = False
    longest_statement = longest_insert = 990_000

    @classmethod
    def open(cls, url: str, read_only: bool) -> Self:
        url, secrets = escape_password(url)
        try:
            backend = cls._connect(url)
            backend.secrets, backend.read_only = secrets, read_only
            backend.home()  # Most drivers do not reach the server before the first statement.
        except ImportError:
            raise
        except Exception as error:  # Each way of signing in has errors of its own.
            cause = error.__cause__ if isinstance(error, DatabaseError) else error
            raise connection_error(
                cls.title, cause if isinstance(cause, Exception) else error, secrets
            ) from None
        return backend

    @classmethod
    @abstractmethod
    def _connect(cls, url: str) -> Self: ...

    def forbids(self, error: Exception) -> bool:
        return any(sign in str(error) for sign in self.denials)

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        with _WRITING:  # The store itself notices a writer in another process.
            yield False

    # Running SQL

    @contextmanager
    def _executed(self, sql: str) -> Iterator[Any]:
        """Yield a cursor that has run a statement. Ctrl-C cancels it, since it would go on costing money."""
        with closing(self.connection.cursor()) as cursor:
            try:
                cursor.execute(sql)
                yield cursor
            except KeyboardInterrupt:
                with suppress(AttributeError, *self.errors):  # Snowflake's driver cancels by itself.
                    cursor.cancel()
                raise

    def run(self, sql: str) -> list[tuple]:
        with self._executed(sql) as cursor:
            return list(map(tuple, cursor.fetchall()))

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        with self._executed(sql) as cursor:
            yield from parts_of(cursor.fetchmany, schema)

    # The catalogue

    @cached(Topic.SESSION)
    def home(self) -> Name:
        """A part that the connection has not chosen is empty."""
        return tuple(part or "" for part in self.rows(self.home_query)[0])

    def schemas(self) -> list[Name]:
        return self._schemas_beside(self.home())

    @cached(Topic.SESSION)
    def _schemas_beside(self, place: Name) -> list[Name]:
        if not all(place[:-1]):
            return []
        names = self.rows(f"SELECT schema_name FROM {self._information(place, 'schemata')}")
        return [(*place[:-1], name) for (name,) in names]

    def schema(self, place: Name) -> Name | None:
        if place == self.home():
            return place if all(place) else None
        try:
            schemas = self._schemas_beside((*map(self.new_name, place[:-1]), ""))
        except DatabaseError:  # There is no such catalogue, or the user may not see it.
            return None
        alike = [schema for schema in schemas if schema[-1].casefold() == place[-1].casefold()]
        return place if place in alike else next(iter(alike), None)

    def _information(self, place: Name, view: str) -> str:
        """Name the view of `information_schema` that describes a schema."""
        return f"{self.quoted(place[:-1])}.information_schema.{view}"

    def _about(self, place: Name, view: str, columns: str, table: str | None = None) -> str:
        named = "" if table is None else f" AND table_name = {self.literal(table)}"
        return (
            f"SELECT {columns} FROM {self._information(place, view)} "
            f"WHERE table_schema = {self.literal(place[-1])}{named}"
        )

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        place = self.schema(self.places(qualifier)[0] if qualifier else self.home())
        return self._relations_in(place) if place else []

    @cached(Topic.CATALOGUE)
    def _relations_in(self, place: Name) -> list[Relation]:
        return [
            Relation((*place, name), "view" if kind == "VIEW" else "table", "TEMPORARY" in kind)
            for name, kind in self.rows(self._about(place, "tables", "table_name, table_type"))
        ]

    def columns_in(self, place: Name) -> dict[str, list[str]]:
        query = self._about(place, "columns", "table_name, column_name")
        return self._columns_by_table(f"{query} ORDER BY ordinal_position")

    def _columns(self, name: Name) -> list[ColumnReader]:
        query = self._about(name[:-1], "columns", f"column_name, {self.column_facts}", name[-1])
        return [self._describe(*facts) for facts in self.rows(f"{query} ORDER BY ordinal_position")]

    def _describe(self, name: str, written: str, *more: Any) -> ColumnReader:
        """Say how to read a column whose type is written so. Any further fact is its collation."""
        column, kind = self.dialect.reference(name), parsed_type(written, self.dialect_name)
        if storage := _READ_AS_TEXT.get(kind.this.name):
            return reader(name, pa.string(), self._as_text(name, storage), storage)
        if (held := self._arrow_type(kind)) is None or held == pa.binary():
            storage = "binary" if held else None
            return reader(name, pa.binary(), self._no_bytes(), storage)
        if is_nested(held) or pa.types.is_list(held):
            return ColumnReader(pa.field(name, held), column, self.nested_text(column))
        return reader(name, held, column, "collated" if held == pa.string() and any(more) else None)

    def _arrow_type(self, kind: exp.DataType) -> pa.DataType | None:
        return arrow_type(kind, {})

    def _as_text(self, name: str, storage: Any) -> Node:
        return self.dialect.exact_text(Column(name, "text", storage), self.dialect.reference(name))

    def _no_bytes(self) -> Node:
        return cast(exp.Null(), self.text_type)

    # Views

    @cached(Topic.CATALOGUE)
    def definition(self, view: Name) -> str:
        found = self.rows(self._about(view[:-1], "views", "view_definition", view[-1]))
        return self._split_at_query(found[0][0] or "")[1] if found else ""

    def _split_at_query(self, statement: str) -> tuple[str, str]:
        """Split a CREATE VIEW into what stands before AS, and its query. A bare query is all query."""
        tokens, depth = sqlglot.tokenize(statement, self.dialect_name), 0
        for token in tokens if tokens and tokens[0].token_type == TokenType.CREATE else ():
            depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
            if token.token_type == TokenType.ALIAS and not depth:
                return statement[: token.start].strip(), statement[token.end + 1 :].strip().rstrip(";")
        return "", statement

    def columns_for_any_client(self, table: Name) -> list[tuple[Node | str, str]]:
        return [(name, name) for name in self.column_names(table)] if self.new_column_breaks_star else []

    def reference(self, table: Relation, view: Name) -> Name:
        super().reference(table, view)  # It refuses a temporary table.
        return table.name

    def _check_owners_rights(self, query: ViewQuery) -> None:
        if query.reader_rights:
            raise DatabaseError(
                f"A view on {self.title} always runs with its owner's rights; leave "
                f"{option('reader_rights')} out."
            )
