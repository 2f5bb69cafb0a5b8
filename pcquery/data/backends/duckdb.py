"""Run on DuckDB, in a file or on the caller's connection."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import duckdb

from pcquery.data.backends.base import (
    DRAWS,
    ROWS_A_PART,
    TRANSACTION,
    Backend,
    ColumnReader,
    Relation,
    ViewQuery,
    first_line,
    reader,
)
from pcquery.data.backends.cache import Topic, cached
from pcquery.errors import DatabaseError
from pcquery.rules.links import Link
from pcquery.rules.scorecard import Query
from pcquery.sql.names import Name

if TYPE_CHECKING:
    import pyarrow as pa

    from pcquery.sql.nodes import Node

Result = TypeVar("Result")

_PATIENCE = 3.0  # seconds to wait for another program to let go of a file
_WRITING = threading.RLock()  # a file has one process, and its threads would conflict rather than wait
_STORAGE_OF_CAST_TYPES = {"enum": "enum", "uuid": "uuid", "json": "document"}  # these are read as text
_MACRO_PARAMETER = "pcquery_row"  # tells our macros from the user's own
_CACHE_BYTES = 192 << 20  # of a table with long texts
_ROW_GROUP = 122_880  # rows, which one thread scans
_SCANNED_ROWS = 3 * 2048
_MEMORY_QUERY = """
    SELECT current_setting('threads'), current_setting('memory_limit'), path
    FROM duckdb_databases() WHERE database_name = current_database()
"""
_SESSION_QUERY = """
    SELECT current_database(), current_schema(), current_schemas(false),
           (SELECT list([database_name, schema_name]) FROM duckdb_schemas() WHERE database_name <> 'temp')
"""
_RELATIONS_QUERY = """
    SELECT database_name, schema_name, table_name, 'table', temporary, table_oid, sql, comment
    FROM duckdb_tables() UNION ALL
    SELECT database_name, schema_name, view_name, 'view', temporary, view_oid, sql, comment
    FROM duckdb_views() WHERE NOT internal
"""


class _Session(NamedTuple):
    database: str
    schema: str
    search_path: list[str]
    schemas: list[list[str]]


class _Listed(NamedTuple):
    """What the catalogue says of a table or view."""

    relation: Relation
    oid: int
    sql: str
    comment: str | None


class DuckDB(Backend):
    dialect_name = "duckdb"
    errors = (duckdb.Error,)
    attaches = takes_arrow = batches = True
    vector_type = "SMALLINT[]"
    _has_read_only_file = _is_operating = False
    _usual_memory: str | None = None  # the setting to go back to, while `expect_long_rows` has lowered it

    @classmethod
    def open(cls, path: str, read_only: bool) -> DuckDB:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                backend = cls(duckdb.connect(os.path.abspath(path), read_only=read_only), owned=True)
                backend._has_read_only_file = read_only
                return backend
            except duckdb.Error as error:
                if read_only and "different configuration" in str(error):
                    return cls.open(path, read_only=False)  # this process has it open for writing
                if not re.search("Could not set lock|used by another process|already open in", str(error)):
                    raise DatabaseError(f"{path!r} cannot be opened: {first_line(error)}") from error
                if time.monotonic() > deadline:
                    holder = re.search(r"\(PID \d+\)", str(error))
                    program = f"another program {holder[0]}" if holder else "another program"
                    raise DatabaseError(
                        f"{path!r} is locked by {program}; close it there, and try again."
                    ) from error
                time.sleep(0.1)

    @classmethod
    def in_memory(cls, **settings: Any) -> DuckDB:
        return cls(duckdb.connect(config=settings), owned=True)

    @classmethod
    def create(cls, file: str | os.PathLike[str]) -> DuckDB:
        """Create a file in a format that DuckDB 1.0 reads too."""
        path = os.fspath(file)
        if os.path.lexists(path):
            raise DatabaseError(f"{path!r} exists already; choose another name.")
        scratch = cls.in_memory()
        with scratch.connection:
            quoted = scratch.literal(os.path.abspath(path))
            scratch.rows(f"ATTACH {quoted} AS created (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")
        return cls.open(path, read_only=False)

    def quoted(self, name: Name) -> str:
        """Quote a name by hand, as `literal` does a text, so that reading a concept needs no sqlglot."""
        return ".".join('"' + part.replace('"', '""') + '"' for part in name)

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def forbids(self, error: Exception) -> bool:
        return "read-only" in str(error)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            with super().reporting():
                yield
        except RuntimeError as error:  # DuckDB passes Ctrl-C on as this
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise

    def run(self, sql: str) -> list[tuple]:
        return self.connection.execute(sql).fetchall()  # a cursor would be another connection

    def relation(self, sql: str) -> duckdb.DuckDBPyRelation:
        return self.connection.sql(sql)

    def _rows(self, sql: str) -> list[tuple]:
        return self._query(lambda: self.run(sql))

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        from pcquery.data.backends.conversion import conform

        return conform(self._query(lambda: self.relation(sql).to_arrow_table()), schema)

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        import pyarrow as pa

        from pcquery.data.backends.conversion import conform

        self._restore_memory()  # Sorting needs it, and a stream cannot start over.
        result = self.relation(sql)
        # DuckDB 1.4 has another name for this method.
        name = "to_arrow_reader" if hasattr(type(result), "to_arrow_reader") else "fetch_arrow_reader"
        with closing(getattr(result, name)(ROWS_A_PART)) as reader:
            yield from (conform(pa.Table.from_batches([batch]), schema) for batch in reader)

    def interrupt(self) -> None:
        self.connection.interrupt()

    def _query(self, work: Callable[[], Result]) -> Result:
        """Do some work. If it needs more memory than `expect_long_rows` left, do it again with the usual."""
        try:
            with self._kept_read_only():
                return work()
        except duckdb.OutOfMemoryException:
            if not self._restore_memory():
                raise
        return self._query(work)

    def write(self, work: Callable[[bool], Result]) -> Result:
        """Start over if the lowered memory limit was too low, which only the rollback lets us put back."""
        try:
            return super().write(work)
        except DatabaseError as error:
            if not (isinstance(error.__cause__, duckdb.OutOfMemoryException) and self._restore_memory()):
                raise
        return super().write(work)

    @contextmanager
    def operation(self) -> Iterator[None]:
        was_open, self._is_operating = self._is_operating, True
        try:
            with super().operation():
                yield
        finally:
            if not was_open:
                self._restore_memory()
                self._is_operating, self._usual_memory = False, None

    def expect_long_rows(self, row_bytes: float, rows: int) -> None:
        """Limit the cache for the rest of the operation, since DuckDB would keep all the text that it reads.

        Each thread needs room for a few vectors of rows. A caller's connection keeps its settings, and a
        transaction keeps the memory that its commit may need.
        """
        if not self.owned or row_bytes * rows <= _CACHE_BYTES:
            return
        with suppress(duckdb.Error):
            self.run("SET disable_parquet_prefetching = true")  # It would read a column's whole row group.
            if not self._is_operating or self._usual_memory is not None or self._in_transaction():
                return
            [(threads, usual, path)] = self.run(_MEMORY_QUERY)
            needed = _CACHE_BYTES + min(threads, 1 + rows // _ROW_GROUP) * _SCANNED_ROWS * row_bytes
            if path and needed < row_bytes * rows:
                self.run(f"SET memory_limit = '{int(needed)} B'")
                self._usual_memory = usual

    def _restore_memory(self) -> bool:
        """Put a lowered memory limit back for the rest of the operation, and say whether that was done."""
        if usual := self._usual_memory:
            with suppress(duckdb.Error):
                # On DuckDB 1.4, RESET alone changes the setting and leaves the limit in force.
                self.run(f"SET memory_limit = {self.literal(usual)}")
                self.run("RESET memory_limit")
                if self.run(_MEMORY_QUERY)[0][1] != usual:  # Someone had set it, to about this.
                    self.run(f"SET memory_limit = {self.literal(usual)}")
                self._usual_memory = ""
                return True
        return False

    def _kept_read_only(self) -> AbstractContextManager[None]:
        """Keep a query from advancing a sequence, on a connection that could write."""
        if not self.read_only or self._has_read_only_file:
            return nullcontext()
        if self.cache.get(Topic.ROWS, "in a transaction", self._in_transaction):
            return nullcontext()
        return self.block("BEGIN TRANSACTION READ ONLY", "COMMIT", "ROLLBACK")

    @contextmanager
    def registered(self, name: str, data: Any) -> Iterator[None]:
        """Within the block, give Arrow data a name that only this connection knows."""
        with self.reporting():
            self.connection.register(name, data)
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                self.connection.unregister(name)

    def script(self, text: str, limit: int | None) -> Iterator[tuple[list[str], list[tuple]]]:
        """Run a user's statements in turn, and give the column names and the cells of each result."""
        with self.reporting():
            try:
                for statement in self.connection.extract_statements(text):
                    self.cache.forget(*Topic)
                    if (result := self.connection.sql(statement.query)) is not None:
                        cells = result.project("coalesce(CAST(COLUMNS(*) AS VARCHAR), 'NULL')")
                        yield result.columns, (cells.limit(limit) if limit else cells).fetchall()
            except duckdb.Error as error:  # keep the whole message, with the line that it points to
                raise DatabaseError(str(error).removeprefix("Invalid Input Error: ").strip()) from error

    def _in_transaction(self) -> bool:
        """Ask for the transaction's id twice: outside a transaction, each statement has its own."""
        with self.reporting():
            return self.run("SELECT txid_current()") == self.run("SELECT txid_current()")

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        with _WRITING:
            if self._in_transaction():  # it is the caller's, and DuckDB has no savepoints
                yield False
                return
            with self.block(*TRANSACTION):
                yield True

    @cached(Topic.SESSION)
    def _session(self) -> _Session:
        return _Session(*self.rows(_SESSION_QUERY)[0])

    def home(self) -> Name:
        session = self._session()
        return session.database, session.schema

    def schemas(self) -> list[Name]:
        return list(map(tuple, self._session().schemas))

    def search_path(self) -> list[Name]:
        session = self._session()
        return [("temp", "main"), *((session.database, schema) for schema in (*session.search_path, "main"))]

    def places(self, qualifier: Name) -> list[Name]:
        return [*super().places(qualifier), (*qualifier, "main")]

    @cached(Topic.CATALOGUE)
    def _listing(self) -> dict[Name, _Listed]:
        return {
            tuple(name): _Listed(Relation(tuple(name), kind, temporary), oid, sql, comment)
            for *name, kind, temporary, oid, sql, comment in self.rows(_RELATIONS_QUERY)
        }

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        return [listed.relation for listed in self._listing().values()]

    def _table_version(self, name: Name) -> tuple | None:
        """A view has no version, because its columns change with the tables that it reads."""
        listed = self._listing().get(name)
        return (listed.oid, listed.sql) if listed and listed.relation.kind == "table" else None

    def _columns(self, name: Name) -> list[ColumnReader]:
        return self.columns_of(self.dialect.table(name))

    @cached(Topic.CATALOGUE)
    def column_names(self, name: Name) -> list[str]:
        return [row[0] for row in self.rows(f"DESCRIBE {self.quoted(name)}")]  # without loading Arrow

    def columns_of(self, relation: Node) -> list[ColumnReader]:
        """Describe the columns of whatever may follow FROM, such as a call of read_parquet."""
        import pyarrow as pa

        from pcquery.arrow.arrays import plain_type
        from pcquery.sql.nodes import call, cast

        with self.reporting():
            empty = self.relation(f"FROM {self.text(relation)} LIMIT 0")
            kinds = ["json" if str(kind) == "JSON" else kind.id for kind in empty.types]
            schema = empty.to_arrow_table().schema
        texts = [name for name, kind in zip(schema.names, kinds, strict=True) if kind == "varchar"]
        collated = self._collated(relation, texts) if texts else set()
        columns = []
        for kind, arrow in zip(kinds, schema, strict=True):
            read, held = self.dialect.reference(arrow.name), plain_type(arrow.type)
            storage = "collated" if arrow.name in collated else _STORAGE_OF_CAST_TYPES.get(kind)
            if kind in _STORAGE_OF_CAST_TYPES:
                read, held = cast(read, "VARCHAR"), pa.string()
            elif kind == "blob":
                storage = "binary"
            elif kind == "interval":
                read, held = call("epoch_us", read), pa.duration("us")
            elif kind == "timestamp with time zone":
                held = pa.timestamp("us", "UTC")
            columns.append(reader(arrow.name, held, read, storage))
        return columns

    def _collated(self, relation: Node, texts: Sequence[str]) -> set[str]:
        """Find the text columns that ignore case, accents or Unicode form.

        No catalogue tells a view's collations. But a column lends its collation to a constant that it is
        coalesced with, so this compares such constants on one row of NULLs.
        """
        probe = "coalesce({}, 'aé') IN ('Aé', 'ae', 'ae\u0301')"
        cells = ", ".join(probe.format(self.quoted((name,))) for name in texts)
        nulls = f"range(1) AS one(pcquery_one) LEFT JOIN (FROM {self.text(relation)} LIMIT 0) ON true"
        [loose] = self.rows(f"SELECT {cells} FROM {nulls}")
        return {name for name, is_loose in zip(texts, loose, strict=True) if is_loose}

    @cached(Topic.CATALOGUE)
    def primary_key(self, name: Name) -> tuple[str, ...]:
        keys = self.rows(
            "SELECT database_name, schema_name, table_name, constraint_column_names "
            "FROM duckdb_constraints() WHERE constraint_type = 'PRIMARY KEY'"
        )
        return next((tuple(row[3]) for row in keys if row[:3] == name), ())

    @cached(Topic.CATALOGUE)
    def foreign_keys(self, place: Name) -> list[Link]:
        keys = self.rows(
            "SELECT database_name, schema_name, table_name, constraint_column_names, referenced_table, "
            "referenced_column_names FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'"
        )
        return self._declared_links(
            (constraint, row[:3], own, (*place, row[4]), other)
            for constraint, row in enumerate(keys)
            if row[:2] == place
            for own, other in zip(row[3], row[5], strict=True)
        )

    def columns_in(self, place: Name) -> dict[str, list[str]]:
        database, schema = map(self.literal, place)
        return self._columns_by_table(
            "SELECT table_name, column_name FROM duckdb_columns() "
            f"WHERE database_name = {database} AND schema_name = {schema} AND NOT internal "
            "ORDER BY column_index"
        )

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        """Hash twice: as a further argument of one hash, the seed would only shift the draws."""
        from pcquery.sql.nodes import call, number, spaced

        seeded = call("xor", call("hash", *columns), call("hash", number(seed)))
        return spaced(call("hash", seeded), f"% {DRAWS}")

    def text_bytes(self, text: Node) -> Node:
        from pcquery.sql.nodes import call

        return call("strlen", text)

    def append(self, name: Name, rows: pa.Table) -> None:
        with self.registered("pcquery_rows", rows):
            self.rows(f"INSERT INTO {self.quoted(name)} FROM pcquery_rows")

    def definition(self, view: Name) -> str:
        return re.sub(r'^CREATE VIEW (?:"[^"]*"|[^" ])+ (?:AS )?', "", self._listing()[view].sql)

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Repeat the comments on a view and on its columns, which a replace drops."""
        old = self._listing().get(view)
        comments = self._column_comments(view) if old else {}
        super().put_view(view, query, replace)
        self._comment("VIEW", view, old.comment if old else None)
        for column in comments.keys() & self.column_names(view) if comments else ():
            self._comment("COLUMN", (*view, column), comments[column])

    def _column_comments(self, view: Name) -> dict[str, str]:
        database, schema, name = map(self.literal, view)
        query = (
            "SELECT column_name, comment FROM duckdb_columns() WHERE comment IS NOT NULL "
            f"AND database_name = {database} AND schema_name = {schema} AND table_name = {name}"
        )
        return dict(self.rows(query))

    def _comment(self, kind: str, name: Name, comment: str | None) -> None:
        if comment:
            self.rows(f"COMMENT ON {kind} {self.quoted(name)} IS {self.literal(comment)}")

    def put_macro(self, view: Name, query: Query | None, linked: Mapping[str, Name]) -> None:
        from sqlglot import exp

        from pcquery.sql.nodes import all_of
        from pcquery.sql.write.operands import SqlRow
        from pcquery.sql.write.statements import row_tests

        name = (*view[:-1], f"is_{view[-1]}")
        found = self.rows(
            "SELECT database_name, schema_name, parameters, comment FROM duckdb_functions() "
            f"WHERE lower(function_name) = lower({self.literal(name[-1])})"
        )
        found = [row for row in found if row[:2] == name[:2]]
        if any(row[2] != [_MACRO_PARAMETER] for row in found):
            return  # the user has a function of that name
        if query is None:
            self.rows(f"DROP MACRO IF EXISTS {self.quoted(name)}")
            return
        # A table is named with its schema, because a macro looks for tables from where it is called.
        parameter = SqlRow(
            self.dialect,
            _MACRO_PARAMETER,
            lambda table: self.dialect.table(linked[table][-2:]),
            qualifies=True,
        )
        test = all_of(row_tests(query, parameter))
        for inner in list(test.find_all(exp.Exists)):  # in there, DuckDB takes row.column for table.column
            for column in [node for node in inner.find_all(exp.Column) if node.table == _MACRO_PARAMETER]:
                key = self.dialect.text(column.name)
                column.replace(exp.Bracket(this=exp.column(_MACRO_PARAMETER), expressions=[key]))
        self.rows(
            f"CREATE OR REPLACE MACRO {self.quoted(name)}({_MACRO_PARAMETER}) "
            f"AS coalesce({self.text(test)}, false)"
        )
        self._comment("MACRO", name, found[0][3] if found else None)
