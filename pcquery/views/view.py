"""Our views and their documents, changed together or not at all."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from pcquery.concept.concept import Concept, from_json, with_binding
from pcquery.concept.document import to_json
from pcquery.concept.labels import TAUGHT, Label, Rows, with_rows
from pcquery.concept.ranking import query_of, row_test
from pcquery.concept.records import Origin
from pcquery.data.backends.base import CONCEPTS_TABLE, Backend, Relation, ViewQuery
from pcquery.errors import DatabaseError, DocumentError, InputError, suggestion
from pcquery.notices import option
from pcquery.rules.scorecard import SCORE_COLUMN
from pcquery.rules.text import listed
from pcquery.rules.wording import describe
from pcquery.sql.names import Name, split_name
from pcquery.views.binding import absolute, inferred, relative
from pcquery.views.store import Entry, Store, bounded, store_in


@dataclass(frozen=True)
class View:
    """A view is a name, with what the catalogue and `pcquery_concepts` hold under it."""

    backend: Backend
    given: str
    name: Name  # This one is qualified in full.
    store: Store
    relation: Relation | None
    entry: Entry | None
    is_disowned: bool = False  # Its entry has no definition, and it does not select the entry's rows.

    @classmethod
    def named(cls, backend: Backend, given: str) -> "View":
        parts = split_name(given)
        places = backend.places(parts[:-1]) if len(parts) > 1 else [backend.home()]
        place = next((found for found in map(backend.schema, places) if found is not None), None)
        if place is None and not all(places[0]):
            raise InputError(
                f"The connection has no schema; choose one, or name the view as SCHEMA.{parts[-1]}."
            )
        if place is None:
            raise InputError(
                f"There is no schema for {given!r}; create the schema, or leave dots out of the name."
            )
        store = store_in(backend, place)
        last = backend.new_name(parts[-1])
        entry = store.read(last)
        name = (*place, entry.name if entry else last)
        return cls(backend, given, name, store, backend.find(name), entry)

    def known(self) -> Entry:
        if self.entry is not None:
            return self.entry
        if self.relation is not None:
            raise InputError(
                f"pcquery did not make {self.given!r}; name one of its views, which it can list."
            )
        names = self.store.names()
        step = f"it has {listed(list(map(repr, names)), 8)}." if names else "learn one first."
        raise InputError(
            f"The database has no concept {self.given!r}; {suggestion(self.name[-1], names, step)}"
        )

    def stored(self, document: str | None = None) -> Concept:
        return from_json(document or self.known().document or "", f"The concept {self.given!r}")

    def concept(self, document: str | None = None) -> Concept:
        """Return the view's concept, or an earlier one, bound to the tables that it was made for."""
        concept, place = self.stored(document), self.name[:-1]
        if binding := concept.origin.binding:
            return with_binding(concept, absolute(binding, place))
        return with_binding(concept, inferred(concept, self.tables_read(), self.backend, place))

    def definition(self) -> str:
        """Return the query as the engine has it now or, if that is hidden or not ours, as it was written."""
        live = self.relation and not self.is_changed() and self.backend.definition(self.relation.name)
        return live or self.known().definition or ""

    def tables_read(self) -> list[Name]:
        from pcquery.views.definitions import tables_read

        return tables_read(self.definition(), self.backend, self.name[:-1])

    def shown_columns(self) -> list[tuple[str, str]]:
        """Pair each column of the table that the view has with its name there. Where `*` stays, list none."""
        from pcquery.views.definitions import shown_columns

        if not self.backend.is_server:
            return []
        if (listed := shown_columns(self.definition(), self.backend)) or self.relation is None:
            return listed
        return [(name, name) for name in self.backend.column_names(self.name) if name != SCORE_COLUMN]

    def is_unconfirmed(self) -> bool:
        """Say whether a writer died before it had stored the definition of the view that it made."""
        if not (self.entry and self.relation and self.relation.kind == "view") or self.entry.definition:
            return False
        return bool(self.backend.definition(self.relation.name))

    def is_changed(self) -> bool:
        """Say whether something other than the view that we wrote has the name."""
        if self.relation is None:
            return False
        if self.entry is None or self.relation.kind != "view" or self.is_disowned:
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
        if last.casefold() == CONCEPTS_TABLE or not last.isprintable():
            raise InputError(f"A view cannot be named {last!r}; choose another name.")
        if len(last.encode()) > self.backend.longest_name:
            raise InputError(f"The name {last!r} is over {self.backend.longest_name} bytes long; shorten it.")
        self.check_ours("replace")
        if self.relation is not None and not replace:
            raise DatabaseError(
                f"The view {self.given!r} exists already; choose another name, "
                f"or add {option('replace', True)}."
            )

    def put(
        self, concept: Concept, query: ViewQuery, confirm: Callable[[], None], atomic: bool, undo: bool
    ) -> None:
        """Write the view and its bound concept, unless `confirm` refuses the view once it stands.

        The open transaction is `atomic` if it can roll back.
        """
        assert concept.origin.binding is not None
        entry = self._next_entry(concept, undo)
        if atomic:
            self.backend.put_view(self.name, query, replace=self.relation is not None)
            confirm()
            entry = replace(entry, definition=self.backend.definition(self.name))
            self.store.write(entry)
        else:
            self._put_in_steps(entry, query, confirm)
        test = (row_test if concept.ranking.goes_by_place else query_of)(concept)
        self.backend.put_macro(self.name, test, dict(concept.origin.binding.tables))

    def annotate(self, concept: Concept) -> None:
        """Store a concept that has the same query. That is no new version to undo."""
        entry = self.known()
        self.store.write(replace(entry, document=self._document(concept), revision=entry.revision + 1))

    def drop(self) -> None:
        entry = self.known()
        self.check_ours("drop")
        self.store.write(entry)  # This tries the right to change the row first, as a drop may be final.
        self.backend.drop_view(self.name)
        self.backend.put_macro(self.name, None, {})
        self.store.delete(entry.name)

    def _document(self, concept: Concept) -> str:
        binding = concept.origin.binding
        return to_json(with_binding(concept, binding and relative(binding, self.name[:-1])))

    def _next_entry(self, concept: Concept, undo: bool) -> Entry:
        document, old = self._document(concept), self.entry
        entry = Entry(self.name[-1], concept.origin.table, describe(concept.rule), document)
        if old is None:
            return entry
        earlier = old.earlier()
        history = earlier[1:] if undo else earlier if document == old.document else [old.document, *earlier]
        history = _without_needless_cells(history, concept.origin)
        return replace(entry, revision=old.revision + 1, history=bounded(history))

    def _put_in_steps(self, entry: Entry, query: ViewQuery, confirm: Callable[[], None]) -> None:
        """Write the view and its entry in turn. Wherever this stops, `Store.read` finds the true entry."""
        old = self.entry and replace(self.entry, definition=self.definition())
        old_query = self.backend.exact_query(self.name) if self.relation else None
        self.store.write(old.awaiting(replace(entry, revision=entry.revision + 1)) if old else entry)
        revision, is_replaced = entry.revision + 1, False
        try:
            self.backend.put_view(self.name, query, replace=self.relation is not None)
            is_replaced = True
            confirm()
        except BaseException:
            with suppress(DatabaseError):
                if is_replaced:
                    self._restore(old, old_query, revision)
                else:
                    self._settle(revision)
            raise
        self.store.write(replace(entry, revision=revision, definition=self.backend.definition(self.name)))

    def _restore(self, old: Entry | None, query: str | None, revision: int) -> None:
        """Take back a view that was not confirmed."""
        if old is None or query is None:
            self.backend.drop_view(self.name)
            self._settle(revision)
        else:
            self.backend.put_view(self.name, ViewQuery(query), replace=True)
            self.store.write(replace(old, revision=revision, definition=self.backend.definition(self.name)))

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
