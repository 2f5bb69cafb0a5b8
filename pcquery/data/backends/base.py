"""What pcquery asks of an engine. Every statement runs through `Backend.rows` or `Backend.arrow`."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, unquote

from pcquery.errors import DatabaseError, InputError, suggestion
from pcquery.rules.columns import Column
from pcquery.rules.query import Query
from pcquery.rules.text import printable
from pcquery.sql.dialects import dialect_named
from pcquery.sql.nodes import Name, join_name, split_name

if TYPE_CHECKING:
    import pyarrow as pa

    from pcquery.sql.dialects.base import Dialect
    from pcquery.sql.nodes import Node

CONCEPTS_TABLE = "pcquery_concepts"
DRAWS = 2**40  # `Backend.draw` is uniform below this
SAVEPOINT = ("SAVEPOINT pcquery", "RELEASE pcquery", "ROLLBACK TO pcquery", "RELEASE pcquery")
TRANSACTION = ("BEGIN", "COMMIT", "ROLLBACK")


class Forbidden(DatabaseError):
    """The engine refused for want of a right."""


@dataclass(frozen=True)
class Relation:
    """A table or view, as the catalogue spells it."""

    name: Name  # in full
    kind: Literal["table", "view"]
    temporary: bool = False


@dataclass(frozen=True)
class ForeignKey:
    child: Name
    child_key: tuple[str, ...]
    parent: Name
    parent_key: tuple[str, ...]


@dataclass(frozen=True)
class ColumnReader:
    """How a column is fetched: the field that it becomes in Arrow, and the SQL that reads it as that."""

    field: pa.Field
    read: Node
    hashable: Node = None  # where the engine cannot hash what `read` gives


@dataclass(frozen=True)
class ViewQuery:
    sql: str
    reader_rights: bool = False  # whether it is to run with the rights of whoever reads the view


class Backend(ABC):
    dialect_name: str
    name_type = text_type = "TEXT"  # of the columns of pcquery_concepts
    longest_name = 255  # of a view, in bytes
    attaches = False  # other databases, for as long as the connection lasts
    updates_rows = True  # whether it has UPDATE and DELETE

    def __init__(self, connection: Any, owned: bool, secrets: Sequence[str] = ()) -> None:
        self.connection = connection
        self.owned = owned
        self.secrets = secrets

    @property
    def dialect(self) -> Dialect:
        """Loaded on first use: sqlglot takes longer to import than `pcquery show` takes to run."""
        return dialect_named(self.dialect_name)

    def close(self) -> None:
        if self.owned:
            self.connection.close()

    @contextmanager
    def operation(self) -> Iterator[None]:
        """Mark the extent of one operation. Blocks may nest."""
        yield

    # Running SQL

    def rows(self, statement: Node | str) -> list[tuple]:
        with self.reporting():
            return self._rows(self.text(statement))

    def arrow(self, query: Node | str, schema: pa.Schema) -> pa.Table:
        with self.reporting():
            return self._arrow(self.text(query), schema)

    def text(self, statement: Node | str) -> str:
        return statement if isinstance(statement, str) else self.dialect.sql(statement)

    def quoted(self, name: Name) -> str:
        return self.text(self.dialect.table(name))

    def literal(self, text: str) -> str:
        """A string of any length, for a statement that nobody reads."""
        return self.text(self.dialect.quoted(text))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn the driver's errors into ours."""
        try:
            yield
        except self.errors as error:
            kind = Forbidden if self.forbids(error) else DatabaseError
            raise kind(f"The database answered: {first_line(error, self.secrets)}") from error

    @property
    @abstractmethod
    def errors(self) -> tuple[type[Exception], ...]:
        """What the driver raises."""

    @abstractmethod
    def forbids(self, error: Exception) -> bool:
        """Whether this error says that the user may not write."""

    @abstractmethod
    def run(self, sql: str) -> list[tuple]:
        """Hand one statement to the driver. Callers use `rows`, which reports its errors."""

    def _rows(self, sql: str) -> list[tuple]:
        return self.run(sql)

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        from pcquery.data.backends.conversion import from_rows

        return from_rows(self._rows(sql), schema)

    @abstractmethod
    def transaction(self) -> AbstractContextManager[bool]:
        """Keep other writers out. It yields whether a failure will roll everything back."""

    @contextmanager
    def between(self, begin: str, commit: str, *undo: str) -> Iterator[None]:
        """A block that ends with `commit` or, on any failure or Ctrl-C, with the statements of `undo`."""
        with self.reporting():
            self.run(begin)
            try:
                yield
                self.run(commit)
            except BaseException:
                with suppress(DatabaseError, *self.errors):
                    for statement in undo:
                        self.run(statement)
                raise

    # The catalogue

    @abstractmethod
    def home(self) -> Name:
        """Where a name that is not qualified is created."""

    @abstractmethod
    def relations(self, qualifier: Name = ()) -> list[Relation]:
        """At least those under the qualifier; with none, at least those that a bare name can mean."""

    def schema(self, place: Name) -> Name | None:
        """A schema as the catalogue spells it, if there is one."""
        alike = [
            each for each in self.schemas() if list(map(str.casefold, each)) == list(map(str.casefold, place))
        ]
        return place if place in alike else next(iter(alike), None)

    @abstractmethod
    def schemas(self) -> list[Name]: ...

    def search_path(self) -> list[Name]:
        return [self.home()]

    def find(self, name: Name) -> Relation | None:
        """What a name means in a query. Letter case counts only where it must."""
        listed = self.relations(name[:-1])
        places = self.places(name[:-1]) if len(name) > 1 else self.search_path()
        for spell in (str, str.casefold):
            for place in places:
                for relation in listed:
                    if list(map(spell, relation.name)) == list(map(spell, (*place, name[-1]))):
                        return relation
        return None

    def places(self, qualifier: Name) -> list[Name]:
        """The full names that a qualifier can stand for."""
        return [(*self.home()[: -len(qualifier)], *qualifier)]

    def locate(self, table: str) -> Relation:
        """A table by the name that a user gave."""
        name = split_name(table)
        if found := self.find(name) or self.find((table,)):
            return found
        known = [self.short(relation.name) for relation in self.relations(name[:-1])]
        known = [each for each in known if not each.endswith(CONCEPTS_TABLE)]
        listed = f"it has {', '.join(map(repr, sorted(known)[:8]))}." if known else "it has no tables."
        raise InputError(f"The database has no table {table!r}; {suggestion(table, known, listed)}")

    def short(self, name: Name) -> str:
        """A full name, without the parts that go without saying."""
        return join_name(self.relative(name, self.home()))

    def relative(self, name: Name, place: Name) -> Name:
        while place and name[0] == place[0]:
            name, place = name[1:], place[1:]
        return name

    @abstractmethod
    def columns(self, name: Name) -> list[ColumnReader]: ...

    def column_names(self, name: Name) -> list[str]:
        return [column.field.name for column in self.columns(name)]

    def read_as(self, stored: ColumnReader, column: Column) -> ColumnReader:
        """A column as the type that a rule expects, where this engine keeps that type in another."""
        return stored

    def primary_key(self, name: Name) -> tuple[str, ...]:
        return ()

    def foreign_keys(self, place: Name) -> list[ForeignKey]:
        """At least those from and to the tables of a schema."""
        return []

    def columns_in(self, place: Name) -> dict[str, list[str]]:
        """The names of the columns of each table and view in a schema, apart from views that are broken."""
        found = {}
        for relation in self.relations(place):
            if relation.name[:-1] == place:
                with suppress(DatabaseError):
                    found[relation.name[-1]] = self.column_names(relation.name)
        return found

    def _by_table(self, query: str) -> dict[str, list[str]]:
        """`columns_in`, from a query for tables and their columns."""
        found: dict[str, list[str]] = {}
        for table, column in self.rows(query):
            found.setdefault(table, []).append(column)
        return found

    # Pieces of queries

    @abstractmethod
    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        """A hash of these cells and the seed, as a whole number below `DRAWS`."""

    def fold(self, text: Node) -> Node:
        """Text in lower case, without outer spaces."""
        from pcquery.sql.nodes import call, string

        return call("REPLACE", call("LOWER", call("TRIM", text)), self.dialect.text("ß"), string("ss"))

    # Views

    @abstractmethod
    def definition(self, view: Name) -> str:
        """The view's query as the engine keeps it, which changes only when the view does."""

    def reference(self, table: Relation, view: Name) -> Name:
        """How a view names its table, so that both can move together."""
        if table.temporary:
            raise DatabaseError(
                f"{table.name[-1]!r} is temporary, so a view of it would not outlive this connection; "
                "copy it into a table first."
            )
        if self.attaches and table.name[0] != view[0]:
            raise DatabaseError(
                f"{table.name[-1]!r} is in another database, {table.name[0]!r}, so this view would not "
                "outlive the connection; create the view in that database."
            )
        if self.attaches and table.name[:-1] == view[:-1]:
            return table.name[-1:]
        return table.name[-1:] if table.name[:-1] == view[:-1] == self.home() else table.name[-2:]

    def stage(self, prefix: str) -> str:
        """A name for a view on trial. Under a lock, one name does for all, and clears up after a crash."""
        return prefix

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """A view that is replaced keeps its options and grants."""
        from pcquery.sql.write.statements import creation

        self.rows(creation(view, query.sql, self.dialect, replace))

    def has_row_security(self, relation: Name) -> bool:
        """Whether this table, or one that this view reads, shows some users only some rows."""
        return False

    def passes_row_security(self, view: Name) -> bool:
        """Whether a view shows its readers such rows, without anyone having chosen that."""
        return False

    def grantee(self) -> str | None:
        """The user, as GRANT names them, on an engine that has users."""
        return None

    def drop_view(self, view: Name) -> None:
        self.rows(f"DROP VIEW IF EXISTS {self.quoted(view)}")

    def put_macro(self, view: Name, query: Query | None) -> None:  # noqa: B027
        """Store the rule as a function of a row, or drop that, where the engine has such things."""


def foreign_keys_of(pairs: Iterable[tuple[object, Name, str, Name, str]]) -> list[ForeignKey]:
    """From each constraint's pairs of columns in order, as (constraint, child, column, parent, column)."""
    keys: dict[tuple[object, Name, Name], list[tuple[str, str]]] = {}
    for constraint, child, own, parent, other in pairs:
        keys.setdefault((constraint, child, parent), []).append((own, other))
    return [
        ForeignKey(child, tuple(own for own, _ in each), parent, tuple(other for _, other in each))
        for (_, child, parent), each in keys.items()
    ]


def first_line(error: Exception, secrets: Sequence[str] = ()) -> str:
    text = str(error.args[-1] if len(error.args) == 2 and isinstance(error.args[0], int) else error)
    for secret in secrets:
        text = text.replace(secret, "***")
    lines = text.strip().splitlines() or [type(error).__name__]
    return printable(lines[0][:400]).rstrip(".!") + "."


def guarded(url: str) -> tuple[str, list[str]]:
    """The URL with its password escaped, so that no driver takes a part of that for a host."""
    secrets = re.findall(r"(?:password|token)=([^&;]+)", url)
    found = re.match(
        r"(\w+://[^:/?]*:)(.*)(@[^@]*)$", url.partition("?")[0] if re.search(r"\?\w+=", url) else url
    )
    if found:
        secrets.append(found[2])
        url = found[1] + quote(unquote(found[2]), safe="") + url[found.end(2) :]
    spellings = {
        spelling
        for secret in secrets
        for spelling in (secret, unquote(secret), quote(unquote(secret), safe=""))
    }
    return url, sorted(filter(None, spellings), key=len, reverse=True)


def unreachable(engine: str, error: Exception, secrets: list[str]) -> DatabaseError:
    reason = first_line(error, secrets).rstrip(".")
    return DatabaseError(f"Cannot connect to {engine} ({reason}); check the URL, and that the server is up.")
