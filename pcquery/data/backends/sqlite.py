"""SQLite, whose columns have no fixed type: one scan finds out what each holds."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import pyarrow as pa

from pcquery.data.backends.base import (
    SAVEPOINT,
    Backend,
    ColumnReader,
    ForeignKey,
    Relation,
    ViewQuery,
    foreign_keys_of,
)
from pcquery.data.backends.conversion import field
from pcquery.errors import DatabaseError
from pcquery.rules.columns import Column
from pcquery.sql.nodes import Name, Node, call, cast, spaced, word

_PATIENCE = 10.0  # seconds, for another writer to finish
_MAX_ARGUMENTS = 100
_NUMERIC = ("INT", "REAL", "FLOA", "DOUB", "NUM", "DEC")
_READ_AS = {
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

    def __init__(self, connection: Any, owned: bool) -> None:
        super().__init__(connection, owned)
        with suppress(sqlite3.Error):  # it has them already, and a statement of the caller's is running
            connection.create_function("pcquery_draw", -1, _hash, deterministic=True)
            connection.create_function("pcquery_fold", 1, lambda text: str(text).strip().casefold())

    @classmethod
    def open(cls, path: str, read_only: bool) -> "SQLite":
        address = f"{Path(path).absolute().as_uri()}?mode={'ro' if read_only else 'rw'}"
        return cls(sqlite3.connect(address, _PATIENCE, uri=True, isolation_level=None), owned=True)

    def forbids(self, error: Exception) -> bool:
        return "readonly database" in str(error)

    def run(self, sql: str) -> list[tuple]:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        try:
            return cursor.execute(sql).fetchall()
        except sqlite3.OperationalError as error:
            if "is locked" in str(error):
                raise DatabaseError(
                    "The database is locked by another program; let it finish, and try again."
                ) from error
            raise

    @contextmanager
    def transaction(self) -> Iterator[bool]:
        nested = self.connection.in_transaction
        with self.between(*(SAVEPOINT if nested else ("BEGIN IMMEDIATE", "COMMIT", "ROLLBACK"))):
            yield True

    def home(self) -> Name:
        return ("main",)

    def schemas(self) -> list[Name]:
        return self.rows("SELECT name FROM pragma_database_list WHERE name <> 'temp'")

    def search_path(self) -> list[Name]:
        return [("temp",), *self.schemas()]

    def relations(self, qualifier: Name = ()) -> list[Relation]:
        return [
            Relation((*schema, name), kind, schema == ("temp",))
            for schema in self.search_path()
            for name, kind in self.rows(f"SELECT name, type FROM {self.quoted((*schema, 'sqlite_master'))}")
            if kind in ("table", "view") and not name.startswith("sqlite_")
        ]

    def column_names(self, name: Name) -> list[str]:
        return [row[0] for row in self._described(name)]

    def primary_key(self, name: Name) -> tuple[str, ...]:
        return tuple(row[0] for row in sorted(self._described(name), key=lambda row: row[2]) if row[2])

    def foreign_keys(self, place: Name) -> list[ForeignKey]:
        """A key that names no columns of its parent refers to the primary key."""
        pairs = self.rows(
            'SELECT k.id, t.name, k."from", k."table", k."to", k.seq '
            f"FROM {self.quoted((*place, 'sqlite_master'))} t "
            f"JOIN pragma_foreign_key_list(t.name, {self.literal(place[0])}) k "
            "WHERE t.type = 'table' ORDER BY k.seq"
        )
        return foreign_keys_of(
            (
                key,
                (*place, child),
                own,
                (*place, parent),
                other or "".join(self.primary_key((*place, parent))[at : at + 1]),
            )
            for key, child, own, parent, other, at in pairs
        )

    def _described(self, name: Name) -> list[tuple]:
        table = ", ".join(map(self.literal, reversed(name)))
        return self.rows(f"SELECT name, upper(type), pk FROM pragma_table_xinfo({table}) WHERE hidden <> 1")

    def columns(self, name: Name) -> list[ColumnReader]:
        described, table = self._described(name), self.quoted(name)
        names = [self.quoted((row[0],)) for row in described]
        [held] = self.rows(
            f"SELECT {', '.join(f'group_concat(DISTINCT typeof({each}))' for each in names)} FROM {table}"
        )
        # A compound query takes its collations from its first part.
        probes = f"SELECT {', '.join(names)} FROM {table} WHERE 0 UNION ALL SELECT " + ", ".join(
            ["'a'"] * len(names)
        )
        [loose] = self.rows(
            "SELECT " + ", ".join(f"{each} IN ('A', 'a ')" for each in names) + f" FROM ({probes})"
        )
        return [
            self._stored(table, row[0], row[1], set((kinds or "null").split(",")) - {"null"}, collated)
            for row, kinds, collated in zip(described, held, loose, strict=True)
        ]

    def _stored(self, table: str, name: str, declared: str, kinds: set[str], collated: bool) -> ColumnReader:
        column = self.dialect.reference(name)
        numeric = any(part in declared for part in _NUMERIC)
        if "blob" in kinds:
            return ColumnReader(field(name, pa.binary()), word("NULL"))
        if kinds <= {"integer"} and "BOOL" in declared:
            return ColumnReader(field(name, pa.bool_()), column)
        if kinds == {"text"} or not (kinds or numeric):
            return ColumnReader(
                field(name, pa.string(), "collated" if collated else None), spaced("+", column)
            )
        real = "real" in kinds or any(part in declared for part in ("REAL", "FLOA", "DOUB"))
        kind = pa.float64() if real else pa.int64()
        if "text" not in kinds:
            return ColumnReader(field(name, kind), column)
        cell = self.text(column)
        [(words, numbers)] = self.rows(
            f"SELECT total(typeof({cell}) = 'text' AND {cell} <> ''), "
            f"total(typeof({cell}) IN ('integer', 'real')) FROM {table}"
        )
        if words > numbers or "DATE" in declared:
            return ColumnReader(field(name, pa.string(), "enum"), cast(column, "TEXT"))
        return ColumnReader(
            field(name, kind, "mixed"),
            self.dialect.cell(Column(name, "integer", "mixed"), column),
        )

    def read_as(self, stored: ColumnReader, column: Column) -> ColumnReader:
        if column.type == "list" and stored.field.type == pa.string():
            return ColumnReader(field(column.name, pa.string(), "json"), stored.read)
        return ColumnReader(
            stored.field.with_type(_READ_AS.get((column.type, stored.field.type), stored.field.type)),
            stored.read,
        )

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        node = word(str(seed))
        for start in range(0, len(columns), _MAX_ARGUMENTS):
            node = call("pcquery_draw", node, *columns[start : start + _MAX_ARGUMENTS])
        return node

    def fold(self, text: Node) -> Node:
        return call("pcquery_fold", text)

    def definition(self, view: Name) -> str:
        master = self.quoted((view[0], "sqlite_master"))
        return self.rows(f"SELECT sql FROM {master} WHERE type = 'view' AND name = {self.literal(view[1])}")[
            0
        ][0]

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        self.drop_view(view)
        super().put_view(view, query, replace=False)


def _hash(*cells: object) -> int:
    return int.from_bytes(blake2b(repr(cells).encode(), digest_size=5).digest())
