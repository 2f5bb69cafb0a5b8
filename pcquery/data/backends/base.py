"""Define what pcquery asks of a database engine: run SQL, read the catalogue, and change views.

Every statement goes through `Backend.rows` or `Backend.arrow`, which turn the driver's errors into ours.
This module loads neither Arrow nor sqlglot, so that reading a stored concept stays quick.
"""

from __future__ import annotations

import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pcquery.data.backends.cache import OperationCache, Topic, cached
from pcquery.errors import DatabaseError, InputError, suggestion
from pcquery.rules.columns import Column
from pcquery.rules.links import Link
from pcquery.rules.scorecard import Query
from pcquery.rules.text import listed, printable
from pcquery.sql.dialects import dialect_named
from pcquery.sql.names import Name, join_name, split_name

if TYPE_CHECKING:
    import pyarrow as pa

    from pcquery.data.backends.batching import Answers
    from pcquery.sql.dialects.base import Dialect
    from pcquery.sql.nodes import Node

CONCEPTS_TABLE = "pcquery_concepts"
DRAWS = 2**40  # `Backend.draw` is uniform below this
ROWS_A_PART = 10_000  # of a stream
_PATIENCE = 60  # seconds for which a write is tried again while its view is in use
Result = TypeVar("Result")

# The arguments of `Backend.block`: the statements that begin it, end it and undo it.
TRANSACTION = ("BEGIN", "COMMIT", "ROLLBACK")
SAVEPOINT = ("SAVEPOINT pcquery", "RELEASE pcquery", "ROLLBACK TO pcquery", "RELEASE pcquery")

# What a statement may change, by its first word. Any other statement may change anything.
_CHANGED_BY: dict[str, tuple[Topic, ...]] = {
    **dict.fromkeys(("SELECT", "FROM", "WITH", "SHOW", "DESCRIBE", "REFRESH", "DO"), ()),
    **dict.fromkeys(("INSERT", "UPDATE", "DELETE"), (Topic.ROWS,)),
    **dict.fromkeys(("CREATE", "ALTER", "DROP", "COMMENT", "GRANT", "REVOKE"), (Topic.CATALOGUE, Topic.ROWS)),
}


class Forbidden(DatabaseError):
    """The engine refused because the user lacks a right."""


class Busy(DatabaseError):
    """The engine gave up waiting for a lock that another connection holds."""


@dataclass(frozen=True)
class Relation:
    """A table or view, as the catalogue spells it."""

    name: Name  # fully qualified
    kind: Literal["table", "view"]
    temporary: bool = False


@dataclass(frozen=True)
class ColumnReader:
    """How a column is fetched: the field that it becomes in Arrow, and the SQL that reads it as that."""

    field: pa.Field
    read: Node
    hashable: Node | None = None  # hashed in place of `read`, if the engine cannot hash that
    vectors: Node | None = None  # takes the place of `read`, which is NULL, once a rule needs the vectors


def reader(name: str, kind: pa.DataType, read: Node, storage: str | None = None) -> ColumnReader:
    """Describe a column, and note in its field how the engine stores it, such as "enum" or "collated"."""
    import pyarrow as pa

    metadata = {"pcquery.storage": storage} if storage else None
    return ColumnReader(pa.field(name, kind, metadata=metadata), read)


@dataclass(frozen=True)
class ViewQuery:
    sql: str
    reader_rights: bool = False  # whether it is to run with the rights of whoever reads the view
    new_tables: tuple[Name, ...] | None = None  # only for a correction: those that the view did not read


class Backend(ABC):
    """One connection to one engine."""

    dialect_name: str
    name_type = text_type = "TEXT"  # the types of the columns of pcquery_concepts
    vector_type = "TEXT"  # the type of the vectors that `embed` makes; in text, they are JSON
    whole_type = "BIGINT"
    table_options = ""  # what follows the columns in CREATE TABLE
    hashes_texts = True  # whether a view can work out the SHA-256 of a text
    longest_name = 255  # the most bytes in a view's name
    attaches = False  # whether other databases can be attached for as long as the connection lasts
    updates_rows = True  # whether every table has UPDATE and DELETE
    is_server = False  # whether others read a view while it is replaced; such an engine also expands `*`
    stores_view_text = True  # whether a view is parsed anew when read, and so may mean something else
    lock_wait = 0.0  # the most seconds for which a write waits for a view, and new readers behind it
    enforces_keys = True  # whether a declared foreign key can be trusted
    takes_arrow = False  # whether a query can read Arrow data from our memory
    batches = False  # whether queries that were announced travel as one statement; see `announce`
    bills_bytes = False  # whether a scan costs money, while the engine's memory is no concern of ours
    longest_statement: int | None = None  # in bytes, if the engine has a limit that a list of keys may reach
    longest_insert = math.inf  # in bytes
    read_only = False

    def __init__(self, connection: Any, owned: bool, secrets: Sequence[str] = ()) -> None:
        self.connection = connection
        self.owned = owned  # whether pcquery opened the connection, and so may close it
        self.secrets = secrets  # texts that no message may show
        self.on_close: Callable[[], None] | None = None  # gives a borrowed connection back
        self.cache = OperationCache()

    @property
    def dialect(self) -> Dialect:
        """Load the dialect on first use: sqlglot takes longer to import than `pcquery show` takes to run."""
        return dialect_named(self.dialect_name)

    def close(self) -> None:
        if self.owned:
            self.connection.close()
        elif self.on_close:
            self.on_close()

    # Operations and transactions

    @contextmanager
    def operation(self) -> Iterator[None]:
        """Within this block, read the catalogue and count the same rows only once. Blocks may nest.

        Our own statements forget what they change. Other people's changes are seen once the outermost block
        has ended, or a `transaction` has begun, or `expect_changes` was called.
        """
        with self.cache.opened():
            yield

    def expect_changes(self) -> None:
        """Forget whatever another client can change. Call this after a wait, such as one at a prompt."""
        self.cache.forget(Topic.CATALOGUE, Topic.STORE, Topic.ROWS)

    def write(self, work: Callable[[bool], Result]) -> Result:
        """Do some work in a `transaction`. While its view is in use, stand back for readers and try again."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                with self.transaction() as is_atomic:
                    return work(is_atomic)
            except Busy as error:
                if time.monotonic() > deadline:
                    raise DatabaseError(
                        "Another connection's query or open transaction keeps the view in use, so nothing "
                        "was changed; try again when it has ended."
                    ) from error
            time.sleep(2 * self.lock_wait)

    @contextmanager
    def transaction(self) -> Iterator[bool]:
        """Keep pcquery's other writers out, and yield whether a failure will roll everything back."""
        try:
            with self._locked() as is_atomic:
                self.expect_changes()  # another writer may have finished just before we got the lock
                yield is_atomic
        except BaseException:
            self.cache.forget(*Topic)  # what was read in the block may have been rolled back
            raise

    @abstractmethod
    def _locked(self) -> AbstractContextManager[bool]:
        """Take this engine's lock or begin its transaction, and yield what `transaction` yields."""

    @contextmanager
    def block(self, begin: str, commit: str, *undo: str) -> Iterator[None]:
        """Run `begin`, and end with `commit` or, on any failure or Ctrl-C, with the statements of `undo`."""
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

    # Running SQL

    def rows(self, statement: Node | str) -> list[tuple]:
        """Run a statement and return its rows, if it has any."""
        sql = self.text(statement)
        self.cache.forget(*changed_by(sql))
        with self.reporting():
            return self._rows(sql)

    def arrow(self, query: Node | str, schema: pa.Schema, reuse: bool = False) -> pa.Table:
        """Run a query and return its rows with the names and types of the schema.

        With `reuse`, a small result is kept for the rest of the operation. A query that is a tree takes along
        those that were announced.
        """
        return self._answers().rows(query, schema, reuse)

    def figures(self, query: Node) -> tuple:
        """Return the one row of a query for whole numbers, which an operation runs only once."""
        found = self.arrow(self.text(query), _figures_of(query), reuse=True)
        return tuple(column[0].as_py() for column in found.columns)

    @property
    def is_batching(self) -> bool:
        return self.batches and self.cache.is_open()

    def announce(self, query: Node, schema: pa.Schema | None = None) -> None:
        """Say that the operation will soon ask for a query's rows or, without a schema, for its `figures`.

        On an engine that `batches`, it then travels with the next query, and its rows are kept until
        something is written. Elsewhere this does nothing.
        """
        if self.is_batching:
            self._answers().announce(query, schema or _figures_of(query))

    def _answers(self) -> Answers:
        from pcquery.data.backends.batching import Answers

        def run(sql: str, schema: pa.Schema) -> pa.Table:
            with self.reporting():
                return self._arrow(sql, schema)

        return self.cache.get(
            Topic.ROWS, "answers", lambda: Answers(run, self.dialect, self.blank, self.longest_statement)
        )

    @contextmanager
    def stream(self, query: Node, schema: pa.Schema) -> Iterator[pa.RecordBatchReader]:
        """Run a query, and give its rows a batch at a time. No other statement may run within the block."""
        import pyarrow as pa

        with self.reporting(), closing(self._parts(self.text(query), schema)) as parts:
            yield pa.RecordBatchReader.from_batches(schema, self._batches(parts))

    def _batches(self, parts: Iterator[pa.Table]) -> Iterator[pa.RecordBatch]:
        with self.reporting():
            for part in parts:
                yield from part.to_batches()

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        yield self._arrow(sql, schema)

    def interrupt(self) -> None:  # noqa: B027
        """From another thread, end the running statement with an error, if the driver can."""

    def text(self, statement: Node | str) -> str:
        return statement if isinstance(statement, str) else self.dialect.sql(statement)

    def quoted(self, name: Name) -> str:
        return self.text(self.dialect.table(name))

    def literal(self, text: str) -> str:
        """Spell a string of any length. The result need not be readable, so it is not for a view's SQL."""
        return self.text(self.dialect.quoted(text))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn the driver's errors into ours."""
        try:
            yield
        except self.errors as error:
            kind = Forbidden if self.forbids(error) else Busy if self.is_busy(error) else DatabaseError
            raise kind(f"The database answered: {first_line(error, self.secrets)}") from error

    @property
    @abstractmethod
    def errors(self) -> tuple[type[Exception], ...]:
        """Return the exceptions that the driver raises."""

    @abstractmethod
    def forbids(self, error: Exception) -> bool:
        """Return whether this error says that the user lacks a right."""

    def is_busy(self, error: Exception) -> bool:
        """Return whether this error says that the wait for a lock has run out."""
        return False

    @abstractmethod
    def run(self, sql: str) -> list[tuple]:
        """Hand one statement to the driver. Callers use `rows`, which reports its errors."""

    def _rows(self, sql: str) -> list[tuple]:
        """Run a statement under the settings that our SQL assumes, and hold it to `read_only`."""
        return self.run(sql)

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        from pcquery.data.backends.conversion import from_rows

        return from_rows(self._rows(sql), schema)

    # Finding schemas and tables

    @abstractmethod
    def home(self) -> Name:
        """Return the schema in which an unqualified name is created."""

    @abstractmethod
    def schemas(self) -> list[Name]: ...

    def choose_home(self, place: Name) -> None:  # noqa: B027
        """Take this schema for the `home`, if the engine's connections have none of their own."""

    def new_name(self, name: str) -> str:
        """Return the name under which the catalogue lists what was created with this one."""
        return name

    def refresh(self, table: Name) -> None:  # noqa: B027
        """See the rows that others have added to a table, if the engine caches its files."""

    def search_path(self) -> list[Name]:
        """Return the schemas in which an unqualified name is looked for, in order."""
        return [self.home()]

    def places(self, qualifier: Name) -> list[Name]:
        """Return the full names of the schemas that a qualifier can stand for."""
        return [(*self.home()[: -len(qualifier)], *qualifier)]

    def schema(self, place: Name) -> Name | None:
        """Return a schema's name as the catalogue spells it, or None if there is no such schema."""
        alike = [schema for schema in self.schemas() if _casefolded(schema) == _casefolded(place)]
        return place if place in alike else next(iter(alike), None)

    @abstractmethod
    def relations(self, qualifier: Name = ()) -> list[Relation]:
        """List at least the relations under a qualifier, or with none, those that a bare name can mean."""

    def find(self, name: Name) -> Relation | None:
        """Return what a name means in a query. Letter case counts only between names that differ in it."""
        relations = self.relations(name[:-1])
        places = self.places(name[:-1]) if len(name) > 1 else self.search_path()
        for spell in (tuple, _casefolded):
            for place in places:
                wanted = spell((*place, name[-1]))
                for relation in relations:
                    if spell(relation.name) == wanted:
                        return relation
        return None

    def locate(self, table: str) -> Relation:
        """Find a table by the name that a user typed, or refuse with the names that there are."""
        if found := self.find(split_name(table)) or self.find((table,)):
            return found
        raise self.no_table(table)

    def no_table(self, table: str) -> InputError:
        names = [self.short(relation.name) for relation in self.relations(split_name(table)[:-1])]
        known = [other for other in names if not other.endswith(CONCEPTS_TABLE)]
        held = f"it has {listed(list(map(repr, sorted(known))), 8)}." if known else "it has no tables."
        return InputError(f"The database has no table {table!r}; {suggestion(table, known, held)}")

    def short(self, name: Name) -> str:
        """Spell a full name without the leading parts that it shares with the home schema."""
        for part in self.home():
            if name[0] != part:
                break
            name = name[1:]
        return join_name(name)

    # Describing tables

    def columns(self, name: Name) -> list[ColumnReader]:
        """Describe the columns of a table or view."""
        version = self._table_version(name)
        topic = Topic.CATALOGUE if version is None else Topic.SESSION  # a version in the key cannot go stale
        return self.cache.get(topic, ("columns", name, version), lambda: self._columns(name))

    @abstractmethod
    def _columns(self, name: Name) -> list[ColumnReader]: ...

    def _table_version(self, name: Name) -> tuple | None:
        """Return a value that changes whenever the table's columns may have, if one is cheap to get."""
        return None

    def column_names(self, name: Name) -> list[str]:
        """Name the columns that `*` stands for."""
        return [column.field.name for column in self.columns(name)]

    def read_as(self, stored: ColumnReader, column: Column) -> ColumnReader:
        """Read a column as the type that a rule expects, where this engine keeps that type in another."""
        return stored

    def primary_key(self, name: Name) -> tuple[str, ...]:
        return ()

    def foreign_keys(self, place: Name) -> list[Link]:
        """List at least the foreign keys from and to the tables of a schema, with full names."""
        return []

    def _declared_links(self, pairs: Iterable[tuple[object, Name, str, Name, str]]) -> list[Link]:
        """Assemble foreign keys from ordered rows of (constraint, child, its column, parent, its column)."""
        keys: dict[tuple[object, Name, Name], tuple[list[str], list[str]]] = {}
        for constraint, child, own, parent, other in pairs:
            child_key, parent_key = keys.setdefault((constraint, child, parent), ([], []))
            child_key.append(own)
            parent_key.append(other)
        links = (
            Link(join_name(child), tuple(child_key), join_name(parent), tuple(parent_key), "declared")
            for (_, child, parent), (child_key, parent_key) in keys.items()
        )
        return list(dict.fromkeys(links))

    @cached(Topic.CATALOGUE)
    def columns_in(self, place: Name) -> dict[str, list[str]]:
        """Return the column names of each table and view in a schema, apart from views that are broken."""
        found = {}
        for relation in self.relations(place):
            if relation.name[:-1] == place:
                with suppress(DatabaseError):
                    found[relation.name[-1]] = self.column_names(relation.name)
        return found

    @cached(Topic.CATALOGUE)
    def _columns_by_table(self, query: str) -> dict[str, list[str]]:
        """Group the rows of a query for (table, column) pairs as `columns_in` returns them."""
        found: dict[str, list[str]] = {}
        for table, column in self.rows(query):
            found.setdefault(table, []).append(column)
        return found

    # Pieces of queries

    @abstractmethod
    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        """Build a hash of these cells and the seed, as a whole number below `DRAWS`."""

    def text_bytes(self, text: Node) -> Node:
        """Build SQL that counts the bytes of a text."""
        from pcquery.sql.nodes import call

        return call("OCTET_LENGTH", text)

    def nested_text(self, cell: Node) -> Node:
        """Build SQL that spells a list, a struct or a map as text, in any notation."""
        from pcquery.sql.nodes import cast

        return cast(cell, self.dialect.text_type)

    def blank(self, kind: pa.DataType) -> Node:
        """Build a value that can stand beside any of this type, in a CASE or a UNION."""
        from pcquery.sql.nodes import word

        return word("NULL")

    def expect_long_rows(self, row_bytes: float, rows: int) -> None:  # noqa: B027
        """Prepare to scan a table of so many rows of this size, if the engine runs in our own memory."""

    def fold(self, text: Node) -> Node:
        """Build SQL that puts text in lower case and strips its outer spaces."""
        from pcquery.sql.nodes import call, string

        return call("REPLACE", call("LOWER", call("TRIM", text)), self.dialect.text("ß"), string("ss"))

    # Tables of vectors

    def create_table(self, name: Name, types: Mapping[str, str], indexed: str) -> None:
        """Create a table of these columns. If the engine needs that to find a row, one is `indexed`."""
        columns = ", ".join(f"{self.quoted((column,))} {kind}" for column, kind in types.items())
        self.rows(f"CREATE TABLE {self.quoted(name)} ({columns}){self.table_options}")
        if statement := self._index_sql(name, self.quoted((indexed,))):
            self.rows(statement)

    def _index_sql(self, table: Name, column: str) -> str | None:
        return None

    def empty_table(self, name: Name) -> None:
        self.rows(f"{'DELETE FROM' if self.updates_rows else 'TRUNCATE TABLE'} {self.quoted(name)}")

    def append(self, name: Name, rows: pa.Table) -> None:
        """Insert rows of texts, whole numbers and vectors, in one statement if they fit."""

        def spelled(cell: str | int | list[int]) -> str:
            if isinstance(cell, list):
                return self._vector_literal(",".join(map(str, cell)))
            return self.literal(cell) if isinstance(cell, str) else str(cell)

        values = ", ".join(f"({', '.join(map(spelled, row.values()))})" for row in rows.to_pylist())
        if len(rows) > 1 and len(values.encode()) > self.longest_insert:
            self.append(name, rows[: len(rows) // 2])
            self.append(name, rows[len(rows) // 2 :])
        else:
            self.rows(f"INSERT INTO {self.quoted(name)} VALUES {values}")

    def _vector_literal(self, numbers: str) -> str:
        return f"'[{numbers}]'"

    # Views

    @abstractmethod
    def definition(self, view: Name) -> str:
        """Return the view's query as the engine keeps it, which changes only when the view does."""

    def exact_query(self, view: Name) -> str:
        """Return a query from which `put_view` makes the same view again, where there is no rollback."""
        return self.definition(view)

    def reference(self, table: Relation, view: Name) -> Name:
        """Return the name by which a view reads a table: in a file a short one, as both move together."""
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
        return table.name[-1:] if self.attaches and table.name[:-1] == view[:-1] else table.name[-2:]

    def columns_for_any_client(self, table: Name) -> list[tuple[Node | str, str]]:
        """List what a view must select, each with its name, if some clients could not read it with `*`."""
        return []

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Create or replace a view. One that is replaced keeps its owner, options, grants and so on."""
        from pcquery.sql.write.statements import creation

        self.rows(creation(view, query.sql, self.dialect, replace))

    def drop_view(self, view: Name) -> None:
        self.rows(f"DROP VIEW IF EXISTS {self.quoted(view)}")

    def put_macro(self, view: Name, query: Query | None, linked: Mapping[str, Name]) -> None:  # noqa: B027
        """Store the rule as a function of a row, or with None drop that, if the engine has macros."""

    # Rights

    def has_row_security(self, relation: Name) -> bool:
        """Return whether this table, or one that this view reads, shows some users only some rows."""
        return False

    def passes_row_security(self, view: Name) -> bool:
        """Return whether a view shows rows that row-level security hides, without anyone having chosen so."""
        return False

    def grantee(self) -> str | None:
        """Return the user as GRANT names them, or None if the engine has no users."""
        return None


def parts_of(fetch: Callable[[int], Sequence[tuple]], schema: pa.Schema) -> Generator[pa.Table, None, None]:
    """Yield the rows of a cursor as tables. `fetch` gives at most so many further rows."""
    from pcquery.data.backends.conversion import from_rows

    while rows := fetch(ROWS_A_PART):
        yield from_rows(rows, schema)


def _figures_of(query: Node) -> pa.Schema:
    import pyarrow as pa

    return pa.schema((f"figure {place}", pa.int64()) for place in range(len(query.expressions)))


def changed_by(sql: str) -> tuple[Topic, ...]:
    """Return what a statement may change, which for a query is nothing."""
    first_word = re.search(r"\w+", sql)
    return _CHANGED_BY.get(first_word[0].upper() if first_word else "", tuple(Topic))


@contextmanager
def overridden(connection: Any, **attributes: Any) -> Iterator[None]:
    """Set some attributes of a connection, which may be the caller's, only for the length of a block."""
    before = {name: getattr(connection, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(connection, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(connection, name, value)


def first_line(error: Exception, secrets: Sequence[str] = ()) -> str:
    """Shorten a driver's error to one printable sentence that shows no secret."""
    has_code = len(error.args) == 2 and isinstance(error.args[0], int)
    text = str(error.args[-1] if has_code else error)
    for secret in secrets:
        text = text.replace(secret, "***")
    lines = text.strip().splitlines() or [type(error).__name__]
    return printable(lines[0][:400]).rstrip(".!") + "."


def _casefolded(name: Name) -> Name:
    return tuple(map(str.casefold, name))
