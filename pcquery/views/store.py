"""Read and write `pcquery_concepts`, the table that describes each of our views in its schema.

Its columns are a stored format, described in docs/databases.md. Later releases may add columns that
accept NULL, and must keep these.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, cast

from pcquery.data.backends.base import CONCEPTS_TABLE, Backend, Forbidden
from pcquery.data.backends.cache import Topic
from pcquery.errors import DatabaseError, DocumentError
from pcquery.sql.names import Name

_MAX_VERSIONS = 20
_MAX_HISTORY = 2_000_000  # characters; the latest earlier version is kept at any size


@dataclass(frozen=True)
class Entry:
    name: str
    table_name: str
    rule: str
    document: str
    revision: int = 1  # rises with each write
    definition: str = ""  # the view's query as the engine gave it back; empty until it has
    history: str = "[]"  # earlier documents as a JSON array of texts, the latest first
    pending: str | None = None  # the next entry as JSON, during a change that could not be rolled back

    def earlier(self) -> list[str]:
        """Return the earlier documents, the latest first."""
        try:
            documents = json.loads(self.history)
        except (TypeError, ValueError, RecursionError):
            documents = None
        if not (isinstance(documents, list) and all(isinstance(text, str) for text in documents)):
            raise DocumentError(
                f"The history of {self.name!r} is damaged; set it to '[]' in {CONCEPTS_TABLE}."
            )
        return documents

    def awaiting(self, following: "Entry") -> "Entry":
        """Return this entry with the next one pending, to be stored while the view is replaced."""
        return replace(self, revision=self.revision + 1, pending=json.dumps(asdict(following)))


_COLUMNS = [column.name for column in fields(Entry)]


def bounded(documents: list[str]) -> str:
    """Return as many of the latest documents as a history may hold, as JSON."""
    kept = documents[:_MAX_VERSIONS]
    while len(kept) > 1 and sum(map(len, kept)) > _MAX_HISTORY:
        kept.pop()
    return json.dumps(kept)


class Overtaken(DatabaseError):
    """Someone else changed a view between the reading of its concept and the writing of the next."""


class StoreForbidden(Forbidden):
    """Someone else made the table of concepts, and has not shared it."""


class Store:
    """The table of concepts in one schema. An operation reads it again after each write or lock."""

    def __init__(self, backend: Backend, place: Name) -> None:
        self.backend = backend
        self.name = (*place, CONCEPTS_TABLE)
        self.table = backend.quoted(self.name)

    def exists(self) -> bool:
        return self.backend.cache.get(Topic.STORE, ("exists", self.name), self._exists)

    def _exists(self) -> bool:
        if self.backend.find(self.name) is None:
            return False
        self.backend.cache.get(Topic.SESSION, ("has our columns", self.name), self._check_columns)
        return True

    def _check_columns(self) -> None:
        if not set(_COLUMNS) <= set(map(str.lower, self.backend.column_names(self.name))):
            raise DatabaseError(f"The table {CONCEPTS_TABLE} was not made by pcquery; give it another name.")

    def names(self) -> list[str]:
        return sorted({name for (name,) in self._select(f"SELECT name FROM {self.table}")})

    def read(self, name: str) -> Entry | None:
        """Return the entry that describes the view as it is, also after a change that was cut short."""
        entry = self._latest(name)
        if entry is None:
            alike = [known for known in self.names() if known.casefold() == name.casefold()]
            entry = self._latest(alike[0]) if alike else None
        return entry and self._settled(entry)

    def _latest(self, name: str) -> Entry | None:
        for row in self._select(f"SELECT {self._columns()} FROM {self.table} WHERE {self._named(name)}"):
            cells = dict(zip(_COLUMNS, row, strict=True))
            if cells["name"] == name:  # MySQL's = ignores trailing spaces
                return replace(Entry(**cells), revision=cells["revision"] or 0)
        return None

    def _settled(self, entry: Entry) -> Entry:
        """Choose between an entry and its pending one, by the definition that the view has."""
        if entry.pending is None:
            return entry
        try:
            cells = json.loads(entry.pending)
            following = Entry(**{name: cell for name, cell in cells.items() if name in _COLUMNS})
        except (TypeError, ValueError, AttributeError):
            raise DocumentError(
                f"The row of {entry.name!r} is damaged; set its pending to NULL in {CONCEPTS_TABLE}."
            ) from None
        view = self.backend.find((*self.name[:-1], entry.name))
        live = self.backend.definition(view.name) if view and view.kind == "view" else None
        is_replaced = live and live != entry.definition and following.definition in ("", live)
        return following if is_replaced else replace(entry, pending=None)

    def _create(self) -> None:
        types = dict.fromkeys(_COLUMNS, self.backend.text_type)
        types |= {"name": self.backend.name_type, "revision": self.backend.whole_type}
        columns = [f"{self._column(name)} {kind}" for name, kind in types.items()]
        if self.backend.is_server and self.backend.enforces_keys:  # Replication may need one.
            columns.append("PRIMARY KEY (name)")
        self.backend.cache.forget(Topic.STORE)
        self.backend.rows(
            f"CREATE TABLE IF NOT EXISTS {self.table} ({', '.join(columns)}){self.backend.table_options}"
        )

    def write(self, entry: Entry) -> None:
        """Insert or update the row in one statement, so that no reader finds it gone."""
        cache, has_row = self.backend.cache, ("has row", self.name, entry.name)
        if cache.get(Topic.STORE, has_row, lambda: self._latest(entry.name) is not None):
            changed = [(name, cell) for name, cell in asdict(entry).items() if name != "name"]
            cells = ", ".join(f"{self._column(name)} = {self._cell(cell)}" for name, cell in changed)
            self._change(f"UPDATE {self.table} SET {cells} WHERE {self._named(entry.name)}")
        else:
            self._insert(entry)
        cache.get(Topic.STORE, has_row, lambda: True)  # so that a second write need not look

    def delete(self, name: str) -> None:
        self._change(f"DELETE FROM {self.table} WHERE {self._named(name)}")

    def _insert(self, entry: Entry) -> None:
        if not self.exists():
            self._create()
        cells = ", ".join(map(self._cell, asdict(entry).values()))
        self._change(f"INSERT INTO {self.table} ({self._columns()}) VALUES ({cells})")

    def _select(self, query: str) -> list[tuple]:
        """Run a query on the table, which finds no rows if there is no table yet."""
        return self.backend.cache.get(Topic.STORE, query, lambda: self._rows(query) if self.exists() else [])

    def _change(self, statement: str) -> None:
        self.backend.cache.forget(Topic.STORE)
        self._rows(statement)

    def _rows(self, statement: str) -> list[tuple]:
        """Run a statement. If the user may not use the table, say which grant they need."""
        try:
            return self.backend.rows(statement)
        except Forbidden as error:
            if CONCEPTS_TABLE not in str(error) or not (user := self.backend.grantee()):
                raise
            grant = f"GRANT SELECT, INSERT, UPDATE, DELETE ON {self.table} TO {user};"
            raise StoreForbidden(
                f"You may not use {CONCEPTS_TABLE}; ask its owner to run: {grant}"
            ) from error

    def _columns(self) -> str:
        return ", ".join(map(self._column, _COLUMNS))

    def _column(self, name: str) -> str:
        return self.backend.quoted((self.backend.new_name(name),))

    def _named(self, name: str) -> str:
        return f"name = {self.backend.literal(name)}"

    def _cell(self, cell: str | int | None) -> str:
        return "NULL" if cell is None else self.backend.literal(cell) if isinstance(cell, str) else str(cell)


class _AppendedStore(Store):
    """The table on a warehouse, where rows are only ever inserted.

    A view's row with the highest revision counts, and one without a document says that the view was dropped.
    So that a row stays small, its history gives the revisions that hold the earlier documents.
    """

    def __init__(self, backend: Backend, place: Name) -> None:
        super().__init__(backend, place)
        self._revisions: dict[str, int] = {}  # the highest of each view, when it was last read
        self._holders: dict[str, int] = {}  # for each document that has been seen, a revision that has it

    def _exists(self) -> bool:
        if found := super()._exists():
            self.backend.refresh(self.name)
        return found

    def names(self) -> list[str]:
        live = "MAX(CASE WHEN document IS NOT NULL THEN revision END) = MAX(revision)"
        return sorted(
            name for (name,) in self._select(f"SELECT name FROM {self.table} GROUP BY name HAVING {live}")
        )

    def _latest(self, name: str) -> Entry | None:
        if not (rows := self._newest_rows(name)):
            self._revisions[name] = 0
            return None
        entry = Entry(*rows[0])
        self._revisions[name] = entry.revision
        if entry.document is None:
            return None
        self._holders[entry.document] = entry.revision
        return self._with_histories(entry, partial(self._documents, name))

    def _newest_rows(self, name: str) -> list[tuple]:
        """Return the rows of the highest revision. If two writers met, the one that finished is first."""
        own = f"FROM {self.table} WHERE {self._named(name)}"
        rows = self._select(f"SELECT {self._columns()} {own} AND revision = (SELECT MAX(revision) {own})")
        return sorted(
            rows, key=lambda row: (Entry(*row).pending is not None, not Entry(*row).definition, str(row))
        )

    def _documents(self, name: str, history: list[Any]) -> list[Any]:
        if not (revisions := sorted({item for item in history if isinstance(item, int)})):
            return history
        wanted = f"{self._named(name)} AND revision IN ({', '.join(map(str, revisions))})"
        found = dict(self._select(f"SELECT revision, document FROM {self.table} WHERE {wanted}"))
        self._holders |= {document: revision for revision, document in found.items()}
        return [found.get(item, item) for item in history if item in found or not isinstance(item, int)]

    def _with_histories(self, entry: Entry, change: Callable[[list[Any]], list[Any]]) -> Entry:
        """Change the history of an entry, and of its pending one. A damaged one is reported when used."""
        with suppress(TypeError, ValueError, KeyError, RecursionError):
            entry = replace(entry, history=json.dumps(change(json.loads(entry.history))))
            following = json.loads(entry.pending or "")
            following["history"] = json.dumps(change(json.loads(following["history"])))
            entry = replace(entry, pending=json.dumps(following))
        return entry

    def write(self, entry: Entry) -> None:
        """Insert the next revision. If another writer has done so too, this one stands back."""
        if entry.name not in self._revisions:
            self._latest(entry.name)
        revision = self._revisions.get(entry.name, 0) + 1
        self._holders.setdefault(entry.document, revision)
        row = self._with_histories(entry, lambda history: [self._holders.get(item, item) for item in history])
        self._insert(replace(row, revision=revision))
        self._revisions[entry.name] = revision
        newest = self._select(
            f"SELECT COUNT(*) FROM {self.table} WHERE {self._named(entry.name)} AND revision >= {revision}"
        )
        if newest[0][0] > 1:
            raise Overtaken(f"Someone changed {entry.name!r} meanwhile; try again.")

    def _change(self, statement: str) -> None:
        if len(statement.encode()) > self.backend.longest_insert:
            raise DatabaseError(
                "The concept is too large for one statement here; give fewer examples, or keep it in a file."
            )
        super()._change(statement)

    def delete(self, name: str) -> None:
        """Mark a view as dropped, and remove its documents where the table allows that."""
        self.write(Entry(name, "", "", cast(str, None)))
        with suppress(DatabaseError):
            self._change(
                f"DELETE FROM {self.table} WHERE {self._named(name)} AND revision < {self._revisions[name]}"
            )


def store_in(backend: Backend, place: Name) -> Store:
    """Return the table of concepts in a schema, whether or not it exists yet."""
    return (Store if backend.updates_rows else _AppendedStore)(backend, place)


def stores_of(backend: Backend) -> list[Store]:
    """List the tables of concepts that exist, in any schema."""
    names = (relation.name for relation in backend.relations())
    return [store_in(backend, name[:-1]) for name in names if name[-1] == CONCEPTS_TABLE]
