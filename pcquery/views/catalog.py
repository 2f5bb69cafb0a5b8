"""The views that pcquery keeps in one database."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from pcquery.concept.concept import Concept, with_binding
from pcquery.concept.ranking import AskedRanking, query_of, score_of
from pcquery.data.backends.base import Forbidden, Relation, Result
from pcquery.data.tables import Tables
from pcquery.declarations import declare, part
from pcquery.errors import DatabaseError, InputError, PCQueryError
from pcquery.notices import operation, option, progress
from pcquery.rules.wording import describe
from pcquery.sql.names import join_name
from pcquery.views.store import Overtaken, StoreForbidden, stores_of
from pcquery.views.view import View


@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    """These say how a view is made, apart from its rule. `Database.create_view` describes each of them."""

    ranking: AskedRanking = part(AskedRanking)
    replace: bool = declare("flag", "Replace a view that pcquery made earlier.", default=False)
    fresh: bool = declare("flag", "Drop the corrections and answers of what is replaced.", default=False)
    reader_rights: bool = declare(
        "flag", "On a server, the view runs with its reader's rights, not yours.", default=False
    )
    table: str | None = None  # The view selects from it, in place of the table that was learned on.


class Views:
    """Only a view that pcquery made, and that nobody has changed since, is ever replaced or dropped."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.backend = tables.backend

    # Reading

    def names(self) -> list[str]:
        backend, home = self.backend, self.backend.home()
        stores = [store for store in stores_of(backend) if store.name[:-2] == home[:-1]]
        return sorted(backend.short((*store.name[:-1], name)) for store in stores for name in store.names())

    def concept(self, name: str) -> Concept:
        """Return a view's concept, bound to the view's own tables."""
        return self._with_cells(View.named(self.backend, name).concept())

    def stored(self, name: str) -> Concept:
        """Return the concept as its document has it, but unbound. That takes no look at any table."""
        return with_binding(View.named(self.backend, name).stored(), None)

    def portable(self, name: str) -> Concept:
        """Return a view's concept to hand out. Its names mean what they do wherever it is used."""
        concept = self.stored(name)
        return with_binding(self.concept(name), None) if _has_hashes(concept) else concept

    def table(self, name: str) -> str:
        """Name the table or file that a view selects from, as this connection would."""
        found = self._table_of(View.named(self.backend, name).concept())
        return found if isinstance(found, str) else self.backend.short(found.name)

    def previous(self, name: str) -> Concept:
        """Return the concept that an undo would bring back."""
        view = View.named(self.backend, name)
        if not (earlier := view.known().earlier()):
            raise InputError(f"{name!r} has no earlier version, so there is nothing to undo.")
        return self._with_cells(view.concept(earlier[0]))

    def _with_cells(self, concept: Concept) -> Concept:
        """Find the cells of which the document holds only hashes, if the table is still there."""
        if not _has_hashes(concept):
            return concept
        from pcquery.data.examples.hashes import with_cells_found

        with suppress(PCQueryError):
            return with_cells_found(concept, self.tables.of(concept.origin).source(concept.origin.table))
        return concept

    def fault(self, name: str) -> str | None:
        """Say how the view fails to be what its concept says, if it does."""
        view = self._view(name)
        again = f"create it again with {operation('create_view', replace=True)}"
        if view.relation is None:
            return f"The view {name!r} is gone; create it again from its concept."
        if view.is_changed():
            return f"The view {name!r} was changed outside pcquery; drop it, then create it again."
        concept = self._with_cells(view.concept())
        # Reading a document whose rule was edited drops its report.
        if not concept.report.rows and describe(concept.rule) != view.known().rule:
            return f"The stored concept of {name!r} was edited, and the view was not; {again}."
        try:
            if elsewhere := self._binding_fault(view, concept):
                return elsewhere
            if not self._agrees(view, concept):
                return f"The view {name!r} no longer selects the rows that its rule describes; {again}."
        except DatabaseError as error:
            return f"The view {name!r} cannot be read; {again}. {error}"
        if self.backend.passes_row_security(view.name):
            return f"The view {name!r} shows rows that row-level security hides from its readers; {again}."
        return None

    def foreign_fault(self, name: str, concept: Concept) -> str | None:
        """Say how a view or table that another tool, such as dbt, built from a concept fails to match it."""
        from pcquery.views.verify import agrees

        again = "export the concept and build it again"
        try:
            view = self.backend.locate(name)
            source = self.tables.of(concept.origin).source(concept.origin.table)
            if source.backend is not self.backend:
                return (
                    f"The concept is of a file, and {name!r} is in a database; "
                    f"name its table with {option('table', ...)}."
                )
            if not agrees(concept, source, view.name):
                return f"The view {name!r} does not select the rows that the concept describes; {again}."
        except PCQueryError as error:
            return f"The view {name!r} cannot be read; {again}. {error}"
        return None

    def check_free(self, name: str, replace: bool) -> None:
        """Refuse before learning what `create` would refuse after it."""
        with suppress(Forbidden):
            self._view(name).check_free(replace)

    def _view(self, name: str) -> View:
        """Look a view up. If it seems changed, another writer may have come between two readings."""
        view = self._confirmed(name)
        while view.is_changed():
            self.backend.expect_changes()
            view, seen = self._confirmed(name), view
            if view.entry == seen.entry:
                break
        return view

    def _confirmed(self, name: str) -> View:
        """Look a view up. One whose writer died before storing its definition is known by its rows."""
        view = View.named(self.backend, name)
        if view.is_unconfirmed():
            with suppress(PCQueryError):
                if self._agrees(view, self._with_cells(view.concept())):
                    return view
            return replace(view, is_disowned=True)
        return view

    def _table_of(self, concept: Concept) -> Relation | str:
        return self.tables.of(concept.origin).locate(concept.origin.table)

    def _agrees(self, view: View, concept: Concept) -> bool:
        from pcquery.views.verify import agrees
        from pcquery.views.writing import viewed

        with viewed(self.tables.of(concept.origin), self._table_of(concept), concept, view.name) as (
            source,
            _,
        ):
            return agrees(concept, source, view.name, view.shown_columns())

    def _binding_fault(self, view: View, concept: Concept) -> str | None:
        """Say which table a view reads that is not its concept's, even if the two have the same rows."""
        tables = self.tables.of(concept.origin)
        own: list[Relation | str | None] = []
        for name in (concept.origin.table, *query_of(concept).needs.linked):
            with suppress(InputError):  # Relearning can do without a linked table that is gone.
                own.append(tables.locate(name))
        for read in view.tables_read():
            if self.backend.find(read) not in own:
                return (
                    f"The view {view.given!r} reads {join_name(read)!r}, and its concept does not; "
                    f"create it again with {operation('create_view', replace=True)}."
                )
        return None

    # Writing. Each method returns the concept as it was stored, but portable.

    def create(
        self, name: str, concept: Concept, options: ViewOptions, was: Concept | None = None
    ) -> Concept:
        """Create a view. One that it replaces must still have the concept that it `was` read with."""
        return self._put(name, concept, options, was)

    def update(self, name: str, concept: Concept, was: Concept, undo: bool = False) -> Concept:
        """Change a view's rows, unless its concept is no longer the one that was read.

        `undo` pops the history.
        """
        concept = with_binding(concept, concept.origin.binding or was.origin.binding)
        return self._put(name, concept, ViewOptions(replace=True), was, corrects=True, undo=undo)

    def annotate(self, name: str, concept: Concept, was: Concept) -> None:
        """Store what has been measured of a view, and leave the view as it is."""

        def store(atomic: bool) -> None:
            view = View.named(self.backend, name)
            _check_unchanged(view, was)
            view.annotate(with_binding(concept, was.origin.binding))

        self._write(store)

    def check_writable(self, name: str) -> None:
        """Refuse before a person answers any question what would be refused after."""
        self._check_not_read_only()
        self._view(name).check_ours("replace")

    def drop(self, name: str) -> None:
        self._write(lambda atomic: self._view(name).drop())

    def _put(
        self,
        name: str,
        concept: Concept,
        options: ViewOptions,
        was: Concept | None,
        *,
        corrects: bool = False,
        undo: bool = False,
    ) -> Concept:
        from pcquery.views.writing import Draft

        def free_view() -> View:
            view = self._view(name)
            view.check_free(options.replace)
            if was is not None:
                _check_unchanged(view, was)
                if corrects and not undo and (elsewhere := self._binding_fault(view, was)):
                    raise DatabaseError(elsewhere)
            return view

        concept = options.ranking.applied(concept)
        if concept.ranking.needs_score:
            score_of(concept)
        if not (options.table or concept.origin.table):
            raise InputError(
                "This concept was learned from data with no name; "
                f"name its table with {option('table', ...)}."
            )
        tables = self.tables.of(concept.origin)
        found = tables.locate(options.table or concept.origin.table)
        draft = Draft(tables, found, concept, options.reader_rights, was if corrects else None, undo)
        progress("Creating the view")
        try:
            self._check_not_read_only()
            free_view()
            draft.verify_ahead()
            return with_binding(self._write(lambda atomic: draft.put(free_view(), atomic)), None)
        except Forbidden as error:
            if isinstance(found, str) or isinstance(error, StoreForbidden) or corrects:
                raise
            sql = draft.sql_to_hand_on(name)
            raise Forbidden(f"{error} Ask someone who may create views to run this:\n\n{sql};") from error

    def _write(self, work: Callable[[bool], Result]) -> Result:
        self._check_not_read_only()
        return self.backend.write(work)

    def _check_not_read_only(self) -> None:
        if self.backend.read_only:
            raise Forbidden("The database was opened read-only.")


def _has_hashes(concept: Concept) -> bool:
    return not all(all(label.rows.are_readable()) for label in concept.origin.labels)


def _check_unchanged(view: View, was: Concept) -> None:
    if view.stored() != was:
        raise Overtaken(f"Someone changed {view.given!r} meanwhile, and that change stands; try again.")
