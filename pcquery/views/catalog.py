"""The views that pcquery keeps in one database."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pcquery.concept.concept import Concept, with_binding
from pcquery.concept.ranking import AskedRanking, query_of, score_of
from pcquery.data.backends.base import Forbidden, Relation, ViewQuery
from pcquery.data.tables import Tables
from pcquery.declarations import declare, part
from pcquery.errors import DatabaseError, InputError, PCQueryError
from pcquery.notices import operation, option, progress
from pcquery.rules.wording import describe
from pcquery.sql.names import Name
from pcquery.views.store import StoreForbidden, stores_of
from pcquery.views.view import View

if TYPE_CHECKING:
    from pcquery.data.source import Source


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

    def __init__(self, tables: Tables, read_only: bool = False) -> None:
        self.tables = tables
        self.backend = tables.backend
        self.read_only = read_only

    # Reading

    def names(self) -> list[str]:
        backend, home = self.backend, self.backend.home()
        stores = [store for store in stores_of(backend) if store.name[:-2] == home[:-1]]
        return sorted(backend.short((*store.name[:-1], name)) for store in stores for name in store.names())

    def concept(self, name: str) -> Concept:
        return self._with_cells(self.stored(name))

    def stored(self, name: str) -> Concept:
        """Return the concept as its document has it, which takes no look at its table."""
        return View.named(self.backend, name).concept()

    def portable(self, name: str) -> Concept:
        """Return a view's concept to hand out. Its names mean what they do wherever it is used."""
        return with_binding(self.concept(name), None)

    def table(self, name: str) -> str:
        """Name the table or file that a view selects from, as this connection would."""
        origin = self.stored(name).origin
        found = self.tables.of(origin).locate(origin.table)
        return found if isinstance(found, str) else self.backend.short(found.name)

    def previous(self, name: str) -> Concept:
        """Return the concept that an undo would bring back."""
        view = View.named(self.backend, name)
        if not (earlier := view.known().earlier()):
            raise InputError(f"{name!r} has no earlier version, so there is nothing to undo.")
        return self._with_cells(view.concept(earlier[0]))

    def _with_cells(self, concept: Concept) -> Concept:
        """Find the cells of which the document holds only hashes, if the table is still there."""
        if all(all(label.rows.are_readable()) for label in concept.origin.labels):
            return concept
        from pcquery.data.examples.hashes import with_cells_found

        with suppress(PCQueryError):
            return with_cells_found(concept, self.tables.of(concept.origin).source(concept.origin.table))
        return concept

    def fault(self, name: str) -> str | None:
        """Say how the view fails to be what its concept says, if it does."""
        from pcquery.views.verify import agrees

        view = View.named(self.backend, name)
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
            with self._viewed(self.tables.locate(concept.origin.table), concept, view.name) as (source, _):
                if not agrees(concept, source, view.name):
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
            view, source = self.backend.locate(name), self.tables.source(concept.origin.table)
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
            View.named(self.backend, name).check_free(replace)

    # Writing. Each method returns the concept as it was stored.

    def create(
        self, name: str, concept: Concept, options: ViewOptions, was: Concept | None = None
    ) -> Concept:
        """Create a view. One that it replaces must still have the concept that it `was` read with."""
        return self._put(name, concept, options, was)

    def update(self, name: str, concept: Concept, was: Concept, undo: bool = False) -> Concept:
        """Replace a view, unless its concept is no longer the one that was read. `undo` pops the history."""
        return self._put(name, concept, ViewOptions(replace=True), was, undo)

    def annotate(self, name: str, concept: Concept, was: Concept) -> None:
        """Store what has been measured of a view, and leave the view as it is."""
        with self._writing():
            view = View.named(self.backend, name)
            _check_unchanged(view, was)
            view.annotate(concept)

    def check_writable(self, name: str) -> None:
        """Refuse before a person answers any question what would be refused after."""
        if self.read_only:
            raise Forbidden("The database was opened read-only.")
        View.named(self.backend, name).check_ours("replace")

    def drop(self, name: str) -> None:
        with self._writing():
            View.named(self.backend, name).drop()

    def _put(
        self,
        name: str,
        concept: Concept,
        options: ViewOptions,
        was: Concept | None = None,
        undo: bool = False,
    ) -> Concept:
        from pcquery.sql.write.statements import selection, view_sql
        from pcquery.views.file_tables import folder_tables
        from pcquery.views.fitting import fitted

        concept = options.ranking.applied(concept)
        if concept.ranking.needs_score:
            score_of(concept)
        if not (options.table or concept.origin.table):
            raise InputError(
                "This concept was learned from data with no name; "
                f"name its table with {option('table', ...)}."
            )
        found = self.tables.locate(options.table or concept.origin.table)
        progress("Creating the view")
        try:
            with self._writing() as atomic:
                view = View.named(self.backend, name)
                view.check_free(options.replace)
                if was is not None:
                    _check_unchanged(view, was)
                if isinstance(found, str) and (others := _other_tables(concept)):
                    encoding = self.tables.encodings.get(found)
                    found = folder_tables(self.backend, found, encoding, others, view.name)
                with self._viewed(found, concept, view.name) as (source, relation):
                    concept = fitted(concept, source)
                    query = query_of(concept).changed(source.fit)
                    sql = selection(query, relation, self.backend.dialect, partial(self._named_in, view.name))
                    view.put(concept, source, ViewQuery(sql, options.reader_rights), atomic, undo)
        except Forbidden as error:
            if isinstance(found, str) or isinstance(error, StoreForbidden):
                raise
            source = self.tables.open(found)
            query = query_of(fitted(concept, source)).changed(source.fit)
            read = [found, *map(self.backend.locate, query.needs.linked)]
            rights = options.reader_rights or any(self.backend.has_row_security(table.name) for table in read)
            sql = view_sql(query, source.name, name, self.backend.dialect_name, rights)
            raise Forbidden(f"{error} Ask someone who may create views to run this:\n\n{sql};") from error
        return concept

    @contextmanager
    def _viewed(self, found: Relation | str, concept: Concept, view: Name) -> Iterator[tuple["Source", Any]]:
        """Open the rows that a view selects from, and give the name that its SQL calls them by."""
        from pcquery.views.file_tables import file_rows

        with ExitStack() as stack:
            rows: Any = found
            if isinstance(found, str):
                needs = score_of(concept).needs if concept.ranking.needs_score else concept.rule
                encoding = self.tables.encodings.get(found)
                rows = stack.enter_context(file_rows(self.backend, found, encoding, needs, view))
            if isinstance(rows, Relation):
                reference = self._named_in(view, rows)
                yield self.tables.open(rows), reference
            else:
                yield rows, rows.relation

    def _named_in(self, view: Name, table: Relation | str) -> Any:
        """Return the name that a view's SQL calls a table by."""
        relation = self.backend.locate(table) if isinstance(table, str) else table
        if relation.name == view:
            raise InputError("A view cannot select from itself; give it another name.")
        return self.backend.dialect.table(self.backend.reference(relation, view))

    @contextmanager
    def _writing(self) -> Iterator[bool]:
        if self.read_only:
            raise Forbidden("The database was opened read-only.")
        with self.backend.transaction() as atomic:
            yield atomic


def _check_unchanged(view: View, was: Concept) -> None:
    if view.concept() != was:
        raise DatabaseError(f"Someone changed {view.given!r} meanwhile, and that change stands; try again.")


def _other_tables(concept: Concept) -> list[str]:
    """Name the other tables that the rule reads, and those that relearning would."""
    return sorted({*concept.rule.linked, *(table for link in concept.report.links for table, _ in link.ends)})
