"""The `pcquery_concepts` table: one row for each of our views, in the schema of those views.

Its columns are a stored format, described in docs/databases.md. Later releases may add columns that
accept NULL, and must keep these.
"""

import json
from dataclasses import asdict, dataclass, fields, replace

from pcquery.data.backends.base import CONCEPTS_TABLE, Backend, Forbidden
from pcquery.errors import DatabaseError, DocumentError
from pcquery.sql.nodes import Name

MAX_VERSIONS = 20
_MAX_HISTORY = 2_000_000  # characters; the latest earlier version is kept at any size


@dataclass(frozen=True)
class Entry:
    name: str
    table_name: str
    rule: str
    document: str
    revision: int = 1  # rises with each write
    definition: str = ""  # the view's query as the engine gave it back
    history: str = "[]"  # earlier documents as a JSON array of texts, the latest first
    pending: str | None = None  # the next entry as JSON, during a change that could not be rolled back

    def earlier(self) -> list[str]:
        try:
            documents = json.loads(self.history)
        except (TypeError, ValueError, RecursionError):
            documents = None
        if not (isinstance(documents, list) and all(isinstance(each, str) for each in documents)):
            raise DocumentError(
                f"The history of {self.name!r} is damaged; set it to '[]' in {CONCEPTS_TABLE}."
            )
        return documents

    def awaiting(self, following: "Entry") -> "Entry":
        return replace(self, revision=self.revision + 1, pending=json.dumps(asdict(following)))


_COLUMNS = [column.name for column in fields(Entry)]


def bounded(documents: list[str]) -> str:
    kept = documents[:MAX_VERSIONS]
    while len(kept) > 1 and sum(map(len, kept)) > _MAX_HISTORY:
        kept.pop()
    return json.dumps(kept)


class StoreForbidden(Forbidden):
    """Someone else made the table of concepts, and has not shared it."""


class Store:
    def __init__(self, backend: Backend, place: Name) -> None:
        self.backend = backend
        self.name = (*place, CONCEPTS_TABLE)
        self.table = backend.quoted(self.name)

    def exists(self) -> bool:
        if self.backend.find(self.name) is None:
            return False
        if not set(_COLUMNS) <= set(self.backend.column_names(self.name)):
            raise DatabaseError(f"The table {CONCEPTS_TABLE} was not made by pcquery; give it another name.")
        return True

    def names(self) -> list[str]:
        return sorted(
            {name for (name,) in self._rows(f"SELECT name FROM {self.table}")} if self.exists() else ()
        )

    def read(self, name: str) -> Entry | None:
        """The entry that describes the view as it is, also after a change that was cut short."""
        names = self.names()
        known = (
            name
            if name in names
            else next((each for each in names if each.casefold() == name.casefold()), None)
        )
        query = f"SELECT {self._columns()} FROM {self.table} WHERE {self._named(known or '')}"
        rows = self._rows(f"{query} ORDER BY revision DESC") if known else []
        if not rows:
            return None
        entry = Entry(*rows[0])
        entry = replace(entry, revision=entry.revision or 0)
        if entry.pending is None:
            return entry
        try:
            following = Entry(
                **{key: value for key, value in json.loads(entry.pending).items() if key in _COLUMNS}
            )
        except (TypeError, ValueError, AttributeError):
            raise DocumentError(
                f"The row of {name!r} is damaged; set its pending to NULL in {CONCEPTS_TABLE}."
            ) from None
        view = self.backend.find((*self.name[:-1], entry.name))
        live = self.backend.definition(view.name) if view and view.kind == "view" else None
        return following if live == following.definition != entry.definition else replace(entry, pending=None)

    def create(self) -> None:
        if not self.exists():
            self.backend.rows(
                f"CREATE TABLE IF NOT EXISTS {self.table} ({self._declarations()}, PRIMARY KEY (name))"
            )

    def write(self, entry: Entry) -> None:
        """One statement, so that no reader finds the row gone."""
        if entry.name not in self.names():
            return self._insert(entry)
        changed = [(name, cell) for name, cell in asdict(entry).items() if name != "name"]
        cells = ", ".join(f"{self.backend.quoted((name,))} = {self._cell(cell)}" for name, cell in changed)
        self._rows(f"UPDATE {self.table} SET {cells} WHERE {self._named(entry.name)}")

    def delete(self, name: str) -> None:
        self._rows(f"DELETE FROM {self.table} WHERE {self._named(name)}")

    def _insert(self, entry: Entry) -> None:
        cells = ", ".join(map(self._cell, asdict(entry).values()))
        self._rows(f"INSERT INTO {self.table} ({self._columns()}) VALUES ({cells})")

    def _rows(self, statement: str) -> list[tuple]:
        try:
            return self.backend.rows(statement)
        except Forbidden as error:
            if CONCEPTS_TABLE not in str(error) or not (user := self.backend.grantee()):
                raise
            grant = f"GRANT SELECT, INSERT, UPDATE, DELETE ON {self.table} TO {user};"
            raise StoreForbidden(
                f"You may not use {CONCEPTS_TABLE}; ask its owner to run: {grant}"
            ) from error

    def _declarations(self) -> str:
        types = dict.fromkeys(_COLUMNS, self.backend.text_type)
        types |= {"name": self.backend.name_type, "revision": "INTEGER"}
        return ", ".join(f"{self.backend.quoted((name,))} {kind}" for name, kind in types.items())

    def _columns(self) -> str:
        return ", ".join(self.backend.quoted((name,)) for name in _COLUMNS)

    def _named(self, name: str) -> str:
        return f"name = {self.backend.literal(name)}"

    def _cell(self, cell: str | int | None) -> str:
        return "NULL" if cell is None else self.backend.literal(cell) if isinstance(cell, str) else str(cell)


class _PartitionedStore(Store):
    """Spark cannot update a row. So each is a partition, and the next is there before the last goes."""

    def exists(self) -> bool:
        found = super().exists()
        if found:
            self.backend.rows(f"REFRESH TABLE {self.table}")
        return found

    def create(self) -> None:
        self.backend.rows(
            f"CREATE TABLE IF NOT EXISTS {self.table} ({self._declarations()}) "
            "USING parquet PARTITIONED BY (name, revision)"
        )

    def write(self, entry: Entry) -> None:
        self._insert(entry)
        self._drop(entry.name, f"revision < {entry.revision}")

    def delete(self, name: str) -> None:
        self._drop(name, "TRUE")

    def _drop(self, name: str, test: str) -> None:
        revisions = self.backend.rows(
            f"SELECT revision FROM {self.table} WHERE {self._named(name)} AND {test}"
        )
        text = self.backend.text(self.backend.dialect.text(name))
        for (revision,) in sorted(set(revisions)):
            self.backend.rows(
                f"ALTER TABLE {self.table} DROP IF EXISTS PARTITION (name = {text}, revision = {revision})"
            )


def store_in(backend: Backend, place: Name) -> Store:
    """The table of concepts in a schema, whether or not it exists yet."""
    return (Store if backend.updates_rows else _PartitionedStore)(backend, place)
