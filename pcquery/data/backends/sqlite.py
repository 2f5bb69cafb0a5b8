"""Run on SQLite. Its columns have no fixed type, so one scan of a table finds out what each holds."""

import re
import sqlite3
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

import pyarrow as pa

from pcquery.data.backends.base import (
    SAVEPOINT,
    Backend,
    ColumnReader,
    Relation,
    ViewQuery,
    overridden,
    parts_of,
    reader,
)
from pcquery.data.backends.cache import Topic, cached
from pcquery.errors import DatabaseError
from pcquery.rules.columns import Column
from pcquery.rules.links import Link
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, spaced, word

_PATIENCE = 10.0  # seconds to wait for another writer to finish
_MAX_ARGUMENTS = 100  # of one call of a function
_NUMERIC_WORDS = ("INT", "REAL", "FLOA", "DOUB", "NUM", "DEC")
_READ_AS = {  # by the type that a rule expects and the one that is stored
    ("boolean", pa.int64()): pa.bool_(),
    ("integer", pa.bool_()): pa.int64(),
    ("float32", pa.float64()): pa.float32(),
    ("date", pa.string()): pa.date32(),
    ("time", pa.string()): pa.time64("us"),
    ("timestamp", pa.string()): pa.timestamp("us"),
    ("timestamptz", pa.string()): pa.timestamp("us", "UTC"),
}


class SQLite(Backend):
    dialect_name = "sqlite"
    errors = (sqlite3.Error,)
    attaches = True
    hashes_texts = False

    def __init__(self, connection: Any, owned: bool) -> None:
        super().__init__(connection, owned)
        self._lacking: set[str] = set()  # the collations that only the program which made the file has
        with suppress(sqlite3.Error):  # fails if they exist and a statement of the caller's is running
            connection.create_function("pcquery_draw", -1, _hash, deterministic=True)
            connection.create_function("pcquery_fold", 1, lambda text: str(text).strip().casefold())

    @classmethod
    def open(cls, path: str, read_only: bool) -> "SQLite":
        address = f"{Path(path).absolute().as_uri()}?mode={'ro' if read_only else 'rw'}"
        return cls(sqlite3.connect(address, _PATIENCE, uri=True, isolation_level=None), owned=True)

    def forbids(self, error: Exception) -> bool:
        return "readonly database" in str(error)

    def run(self, sql: str) -> list[tuple]:
        return self._run(sql, may_collate=False)

    def _run(self, sql: str, may_collate: bool) -> list[tuple]:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        try:
            with overridden(self.connection, text_factory=str), self._stand_ins(may_collate):
                return cursor.execute(sql).fetchall()
        except sqlite3.OperationalError as error:
            if "is locked" in str(error):
                raise DatabaseError(
                    "The database is locked by another program; let it finish, and try again."
                ) from error
            known = len(self._lacking)
            if found := re.match("no such collation sequence: (.+)|no query solution", str(error)):
                self._lacking |= {found[1]} if found[1] else self._lacking_collations()
            if len(self._lacking) == known:
                raise
        return self._run(sql, may_collate)

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        self.rows(f"EXPLAIN {sql}")  # That finds any collations which are lacking.
        with (
            closing(self.connection.cursor()) as cursor,
            overridden(self.connection, text_factory=str),
            self._stand_ins(may_collate=False),
        ):
            cursor.row_factory = None
            yield from parts_of(cursor.execute(sql).fetchmany, schema)

    def interrupt(self) -> None:
        self.connection.interrupt()

    def _lacking_collations(self) -> set[str]:
        """Name the collations that the file's columns have, and this connection has not."""
        lacking = set()
        for (name,) in self.run("SELECT name FROM pragma_collation_list"):
            try:
                self.connection.execute(f"SELECT 'a' = 'b' COLLATE {self.quoted((name,))}").fetchall()
            except sqlite3.OperationalError:
                lacking.add(name)
        return lacking

    @contextmanager
    def _stand_ins(self, may_collate: bool) -> Iterator[None]:
        """Define the lacking collations for one statement, since SQLite looks them up even if it needs none.

        Under a stand-in all texts are equal. So a statement that does compare by one is refused.
        """
        used: set[str] = set()

        def stand_in(name: str, one: str, other: str) -> int:
            used.add(name)
            return 0

        for name in self._lacking:
            self.connection.create_collation(name, partial(stand_in, name))
        try:
            yield
        finally:
            for name in self._lacking:
                self.connection.create_collation(name, None)
        if used and not may_collate:
            raise DatabaseError(
                f"Only the program that made this database can compare texts by {min(used)!r}; "
                "write COLLATE BINARY after the column."
            )

    def _rows(self, sql: str) -> list[tuple]:
        if self.owned or not self.read_only or self.run("PRAGMA query_only") == [(1,)]:
            return self.run(sql)
        with self.block("PRAGMA query_only = ON", "PRAGMA query_only = OFF", "PRAGMA query_only = OFF"):
            return self.run(sql)

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        nested = self.connection.in_transaction
        with self.block(*(SAVEPOINT if nested else ("BEGIN IMMEDIATE", "COMMIT", "ROLLBACK"))):
            yield True

    def home(self) -> Name:
        return ("main",)

    @cached(Topic.SESSION)
    def schemas(self) -> list[Name]:
        return self.rows("SELECT name FROM pragma_database_list WHERE name <> 'temp'")

    def search_path(self) -> list[Name]:
        return [("temp",), *self.schemas()]

    @cached(Topic.CATALOGUE)
    def _master(self) -> list[tuple]:
        """Return the schema, name, kind, table and SQL of everything in the catalogue."""
        queries = [
            f"SELECT {self.literal(schema)}, name, type, tbl_name, sql "
            f"FROM {self.quoted((schema, 'sqlite_master'))}"
            for (schema,) in self.search_path()
        ]
        return self.rows(" UNION ALL ".join(queries))

    @cached(Topic.CATALOGUE)
    def _listing(self) -> dict[Relation, str]:
        """Return every table and view, with the SQL that created it."""
        return {
            Relation((schema, name), kind, schema == "temp"): sql
            for schema, name, kind, _, sql in self._master()
            if kind in ("table", "view") and not name.startswith("sqlite_")
        }

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        return list(self._listing())

    def _table_version(self, name: Name) -> tuple | None:
        """Any write counts as a new version, because a column's type is told from its cells."""
        return (*self._file_versions(), self.connection.total_changes) if name[0] == "main" else None

    @cached(Topic.CATALOGUE)
    def _file_versions(self) -> tuple:
        """Return the main file's counters of DDL, and of other connections' commits."""
        return self.rows("SELECT * FROM pragma_schema_version, pragma_data_version")[0]

    def column_names(self, name: Name) -> list[str]:
        return [column for column, _, _ in self._declared_columns(name)]

    def primary_key(self, name: Name) -> tuple[str, ...]:
        places = {column: place for column, _, place in self._declared_columns(name) if place}
        return tuple(sorted(places, key=places.__getitem__))

    @cached(Topic.CATALOGUE)
    def foreign_keys(self, place: Name) -> list[Link]:
        listed = self.rows(
            'SELECT k.id, t.name, k."from", k."table", k."to", k.seq '
            f"FROM {self.quoted((*place, 'sqlite_master'))} t "
            f"JOIN pragma_foreign_key_list(t.name, {self.literal(place[0])}) k "
            "WHERE t.type = 'table' ORDER BY k.seq"
        )
        pairs = []
        for constraint, child, own, parent, other, position in listed:
            if not other:  # a key that names no columns of its parent refers to the primary key
                parent_key = self.primary_key((*place, parent))
                other = parent_key[position] if position < len(parent_key) else ""
            pairs.append((constraint, (*place, child), own, (*place, parent), other))
        return self._declared_links(pairs)

    @cached(Topic.CATALOGUE)
    def _declared_columns(self, name: Name) -> list[tuple]:
        """Return each column's name, declared type, and place in the primary key (0 if it has none)."""
        table = ", ".join(map(self.literal, reversed(name)))
        return self.rows(f"SELECT name, upper(type), pk FROM pragma_table_xinfo({table}) WHERE hidden <> 1")

    def _columns(self, name: Name) -> list[ColumnReader]:
        """Ask for two rows: the storage classes of each column's cells, and if its collation is loose."""
        declared, table = self._declared_columns(name), self.quoted(name)
        names = [self.quoted((column,)) for column, _, _ in declared]
        classes = ", ".join(f"group_concat(DISTINCT typeof({column}))" for column in names)
        probe = self._probe(name, "IN ('A', 'a ')")
        held, loose = self._rows_by_any_collation(f"SELECT {classes} FROM {table} UNION ALL {probe}")
        return [
            self._describe(table, column, type_name, set((kinds or "null").split(",")) - {"null"}, collated)
            for (column, type_name, _), kinds, collated in zip(declared, held, loose, strict=True)
        ]

    def _probe(self, name: Name, test: str) -> str:
        """Write a query that puts the text 'a' to a test, under the collation of each column."""
        names = [self.quoted((column,)) for column in self.column_names(name)]
        # A compound query takes its collations from its first part, so each 'a' gets that of a column.
        letters = ", ".join("'a'" for _ in names)
        probes = f"SELECT {', '.join(names)} FROM {self.quoted(name)} WHERE 0 UNION ALL SELECT {letters}"
        return f"SELECT {', '.join(f'{column} {test}' for column in names)} FROM ({probes})"

    def _rows_by_any_collation(self, sql: str) -> list[tuple]:
        with self.reporting():
            return self._run(sql, may_collate=True)

    def columns_for_any_client(self, table: Name) -> list[tuple[Node | str, str]]:
        """Take the lacking collations off, or no other program than the file's own could read the view."""
        [is_lacking] = self._rows_by_any_collation(self._probe(table, "= 'b'")) if self._lacking else [()]
        if not any(is_lacking):
            return []
        return [
            (spaced(self.dialect.reference(name, table[-1]), "COLLATE BINARY") if lacks else name, name)
            for name, lacks in zip(self.column_names(table), is_lacking, strict=True)
        ]

    def _describe(self, table: str, name: str, declared: str, kinds: set[str], loose: bool) -> ColumnReader:
        """Choose a column's type from the storage classes (`kinds`) of its cells and from its declaration."""
        column = self.dialect.reference(name)
        numeric = any(part in declared for part in _NUMERIC_WORDS)
        if "blob" in kinds or (not kinds and "BLOB" in declared):
            return reader(name, pa.binary(), word("NULL"), "binary" if kinds <= {"blob"} else None)
        if kinds <= {"integer"} and "BOOL" in declared:
            return reader(name, pa.bool_(), column)
        if kinds == {"text"} or not (kinds or numeric):
            return reader(name, pa.string(), spaced("+", column), "collated" if loose else None)
        real = "real" in kinds or any(part in declared for part in ("REAL", "FLOA", "DOUB"))
        kind = pa.float64() if real else pa.int64()
        if "text" not in kinds:
            return reader(name, kind, column)
        cell = self.text(column)
        [(words, numbers)] = self.rows(
            f"SELECT total(typeof({cell}) = 'text' AND {cell} <> ''), "
            f"total(typeof({cell}) IN ('integer', 'real')) FROM {table}"
        )
        if words > numbers or "DATE" in declared:
            return reader(name, pa.string(), cast(column, "TEXT"), "enum")
        return reader(name, kind, self.dialect.cell(Column(name, "integer", "mixed"), column), "mixed")

    def read_as(self, stored: ColumnReader, column: Column) -> ColumnReader:
        if column.type == "list" and stored.field.type == pa.string():
            return reader(column.name, pa.string(), stored.read, "json")
        kind = _READ_AS.get((column.type, stored.field.type), stored.field.type)
        return ColumnReader(stored.field.with_type(kind), stored.read)

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        node = word(str(seed))
        for start in range(0, len(columns), _MAX_ARGUMENTS):
            node = call("pcquery_draw", node, *columns[start : start + _MAX_ARGUMENTS])
        return node

    def text_bytes(self, text: Node) -> Node:
        return call("length", cast(text, "BLOB"))

    def fold(self, text: Node) -> Node:
        return call("pcquery_fold", text)

    def _index_sql(self, table: Name, column: str) -> str:
        index = self.quoted((*table[:-1], f"{table[-1]}_index"))
        return f"CREATE INDEX {index} ON {self.quoted(table[-1:])} ({column})"

    def definition(self, view: Name) -> str:
        return next(sql for relation, sql in self._listing().items() if relation.name == view)

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Replace a view by dropping it, and bring back the triggers that went with it."""
        triggers = self._triggers_on(view[-1])
        self.drop_view(view)
        super().put_view(view, query, replace=False)
        left = self._triggers_on(view[-1]) if triggers else []
        for schema, sql in triggers:
            if (schema, sql) not in left:
                self.rows(sql.replace("CREATE TRIGGER ", f"CREATE TRIGGER {self.quoted((schema,))}.", 1))

    def _triggers_on(self, name: str) -> list[tuple[str, str]]:
        """Return the schema and the SQL of each trigger on anything of this name, in any schema."""
        return [
            (schema, sql)
            for schema, _, kind, table, sql in self._master()
            if kind == "trigger" and table.casefold() == name.casefold()
        ]


def _hash(*cells: object) -> int:
    return int.from_bytes(blake2b(repr(cells).encode(), digest_size=5).digest())
