"""Our views and their documents, changed together or not at all."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pcquery.concept.concept import Concept, from_json
from pcquery.concept.document import to_json
from pcquery.concept.labels import TAUGHT, Label, Rows, with_rows
from pcquery.concept.ranking import query_of, row_test
from pcquery.concept.records import Origin
from pcquery.data.backends.base import CONCEPTS_TABLE, Backend, Relation, ViewQuery
from pcquery.errors import DatabaseError, DocumentError, InputError, suggestion
from pcquery.notices import option
from pcquery.rules.wording import describe
from pcquery.sql.names import Name, split_name
from pcquery.views.store import Entry, Store, bounded, store_in

if TYPE_CHECKING:
    from pcquery.data.source import Source

_STAGE = "pcquery_staged"


@dataclass(frozen=True)
class View:
    """A view is a name, with what the catalogue and `pcquery_concepts` hold under it."""

    backend: Backend
    given: str
    name: Name  # This one is qualified in full.
    store: Store
    relation: Relation | None
    entry: Entry | None

    @classmethod
    def named(cls, backend: Backend, given: str) -> "View":
        parts = split_name(given)
        places = backend.places(parts[:-1]) if len(parts) > 1 else [backend.home()]
        place = next((found for found in map(backend.schema, places) if found is not None), None)
        if place is None:
            raise InputError(
                f"There is no schema for {given!r}; create the schema, or leave dots out of the name."
            )
        store = store_in(backend, place)
        entry = store.read(parts[-1])
        name = (*place, entry.name if entry else parts[-1])
        return cls(backend, given, name, store, backend.find(name), entry)

    def known(self) -> Entry:
        if self.entry is not None:
            return self.entry
        if self.relation is not None:
            raise InputError(
                f"pcquery did not make {self.given!r}; name one of its views, which it can list."
            )
        names = self.store.names()
        step = f"it has {', '.join(map(repr, names[:8]))}." if names else "learn one first."
        raise InputError(
            f"The database has no concept {self.given!r}; {suggestion(self.name[-1], names, step)}"
        )

    def concept(self, document: str | None = None) -> Concept:
        return from_json(document or self.known().document or "", f"The concept {self.given!r}")

    def is_changed(self) -> bool:
        """Say whether something other than the view that we wrote has the name."""
        if self.relation is None:
            return False
        if self.entry is None or self.relation.kind != "view":
            return True
        written, live = self.entry.definition, self.backend.definition(self.relation.name)
        if written == live or not (written and live):  # MySQL shows it only to those with SHOW VIEW.
            return False
        from pcquery.views.definitions import mean_the_same

        return not mean_the_same(written, live, self.backend, self.name[:-1])

    def check_ours(self, verb: str) -> None:
        if self.relation is None or not self.is_changed():
            return
        if self.entry is None or self.relation.kind != "view":
            raise DatabaseError(
                f"{self.given!r} is a {self.relation.kind} that pcquery did not make, and will not {verb}; "
                "choose another name."
            )
        raise DatabaseError(
            f"The view {self.given!r} was changed outside pcquery, which will not {verb} it; "
            "choose another name, or drop it yourself first."
        )

    def check_free(self, replace: bool) -> None:
        last = self.name[-1]
        if last.casefold() in (CONCEPTS_TABLE, _STAGE) or not last.isprintable():
            raise InputError(f"A view cannot be named {last!r}; choose another name.")
        if len(last.encode()) > self.backend.longest_name:
            raise InputError(f"The name {last!r} is over {self.backend.longest_name} bytes long; shorten it.")
        self.check_ours("replace")
        if self.relation is not None and not replace:
            raise DatabaseError(
                f"The view {self.given!r} exists already; choose another name, "
                f"or add {option('replace', True)}."
            )

    def put(self, concept: Concept, source: "Source", query: ViewQuery, atomic: bool, undo: bool) -> None:
        """Write the view and its document. The open transaction is `atomic` if it can roll back."""
        entry = self._next_entry(concept, undo)
        if atomic:
            entry = replace(entry, definition=self._create(self.name, query, concept, source))
            self.store.create()
            self.store.write(entry)
        else:
            self._put_in_steps(replace(entry, definition=self._rehearse(query, concept, source)), query)
        self.backend.put_macro(self.name, (row_test if concept.ranking.top else query_of)(concept))

    def annotate(self, concept: Concept) -> None:
        """Store a concept that has the same query. That is no new version to undo."""
        entry = self.known()
        self.store.write(replace(entry, document=to_json(concept), revision=entry.revision + 1))

    def drop(self) -> None:
        entry = self.known()
        self.check_ours("drop")
        self.store.write(entry)  # This tries the right to change the row first, as a drop may be final.
        self.backend.drop_view(self.name)
        self.backend.put_macro(self.name, None)
        self.store.delete(entry.name)

    def _next_entry(self, concept: Concept, undo: bool) -> Entry:
        document, old = to_json(concept), self.entry
        entry = Entry(self.name[-1], concept.origin.table, describe(concept.rule), document)
        if old is None:
            return entry
        earlier = old.earlier()
        history = earlier[1:] if undo else earlier if document == old.document else [old.document, *earlier]
        history = _without_needless_cells(history, concept.origin)
        return replace(entry, revision=old.revision + 1, history=bounded(history))

    def _create(self, name: Name, query: ViewQuery, concept: Concept, source: "Source") -> str:
        from pcquery.views.verify import agrees

        self.backend.put_view(name, query, replace=self.backend.find(name) is not None)
        if not agrees(concept, source, name):
            inputs = query_of(concept).changed(source.fit).needs.inputs
            tested = ", ".join(repr(column.name) for column in inputs)
            raise DatabaseError(
                "The view would not select the rows that its rule describes, so nothing was changed; "
                f"look for an unusual type or collation in {tested}."
            )
        return self.backend.definition(name)

    def _rehearse(self, query: ViewQuery, concept: Concept, source: "Source") -> str:
        """Try the view under another name, and learn how the engine will spell it."""
        stage = (*self.name[:-1], self.backend.stage(_STAGE))
        try:
            return self._create(stage, query, concept, source)
        finally:
            with suppress(DatabaseError):
                self.backend.drop_view(stage)

    def _put_in_steps(self, entry: Entry, query: ViewQuery) -> None:
        """Write the view and its entry in turn. Wherever this stops, `Store.read` finds the true entry."""
        self.store.create()
        if self.entry is not None:
            entry = replace(entry, revision=entry.revision + 1)
        self.store.write(self.entry.awaiting(entry) if self.entry else entry)
        try:
            self.backend.put_view(self.name, query, replace=self.relation is not None)
        except BaseException:
            with suppress(DatabaseError):
                self._settle(entry.revision + 1)
            raise
        if self.entry is not None:
            self.store.write(entry)

    def _settle(self, revision: int) -> None:
        """After a failed write, make the store describe the view that stands."""
        if self.entry is not None and (standing := self.store.read(self.entry.name)):
            self.store.write(replace(standing, revision=revision))
        elif self.backend.find(self.name) is None:
            self.store.delete(self.name[-1])


def _without_needless_cells(history: list[str], origin: Origin) -> list[str]:
    """Drop from earlier documents the cells that the newest does not name its rows by, and hash the rest."""
    needed = origin.examples.columns

    def fewer_cells(label: Label) -> Rows:
        has_more = label.how in TAUGHT and needed and set(needed) < set(label.rows.columns)
        return label.rows.only(needed) if has_more else label.rows

    def trimmed(document: str) -> str:
        try:
            concept = from_json(document)
        except DocumentError:
            return document
        old = concept.origin
        labels = with_rows(old.labels, fewer_cells)
        if old.table == origin.table and not old.key and labels != old.labels:
            return to_json(replace(concept, origin=replace(old, key=origin.key, labels=labels)))
        return document if old.hashed_labels == old.labels else to_json(concept)

    return list(map(trimmed, history)) if history and trimmed(history[0]) != history[0] else history
