"""Write one view from a concept: fit it, verify it, and store it.

On a server the query is verified before any lock is taken, because a replace keeps readers waiting until
it is committed. In a file the view itself is verified, in the transaction that writes it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from pcquery.concept.concept import Concept, with_binding
from pcquery.concept.ranking import query_of, score_of
from pcquery.data.backends.base import Relation, ViewQuery
from pcquery.data.profile.column_names import renamings
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import operation, warn
from pcquery.rules.scorecard import Query
from pcquery.rules.text import listed
from pcquery.sql.names import Name, split_name
from pcquery.sql.nodes import Node, select, word
from pcquery.sql.write.statements import Columns, creation, selection, view_sql
from pcquery.views.binding import binding_of
from pcquery.views.file_tables import file_rows, folder_tables
from pcquery.views.fitting import fitted
from pcquery.views.verify import agrees, has_same_totals, would_agree
from pcquery.views.view import View


@dataclass
class Draft:
    """A draft is a concept on its way to a view of the table or file that was `found`."""

    tables: Tables  # They go by the concept's names for them.
    found: Relation | str
    concept: Concept
    reader_rights: bool = False
    was: Concept | None = None  # Only a correction has it. Then nothing but the view's rows may change.
    undo: bool = False
    _verified: Query | None = None

    def verify_ahead(self) -> None:
        """Count and verify now, on an engine where that should not be done under a lock."""
        if self.tables.backend.is_server and isinstance(self.found, Relation):
            source = self.tables.open(self.found)
            self.concept = fitted(self.concept, source)
            if not would_agree(self.concept, source):
                raise _mismatch(self.concept, source)
            self._verified = query_of(self.concept).changed(source.fit)

    def put(self, view: View, atomic: bool) -> Concept:
        """Write the view under the lock, and return the concept as it was stored."""
        backend, found = self.tables.backend, self.found
        if isinstance(found, str) and (others := _other_tables(self.concept)):
            found = folder_tables(backend, found, self.tables.encodings.get(found), others, view.name)
        with viewed(self.tables, found, self.concept, view.name) as (source, relation):
            concept = self.concept if self._verified else fitted(self.concept, source)
            query = query_of(concept).changed(source.fit)
            if self._verified not in (None, query):
                raise DatabaseError(f"The columns of {source.name!r} were changed meanwhile; try again.")
            binding = binding_of(concept, self.tables)
            concept, reads = with_binding(concept, binding), [name for _, name in binding.tables]
            columns: Columns = (
                backend.columns_for_any_client(found.name) if isinstance(found, Relation) else []
            )
            new_tables = None
            if self.was is not None:
                read = view.tables_read()
                columns = self._kept_columns(view, source, not reads or reads[0] in read) or columns
                new_tables = tuple(name for name in reads if name not in read)
            if query.caps:
                query = replace(
                    query,
                    columns=tuple(
                        backend.column_names(found.name) if isinstance(found, Relation) else source.stored
                    ),
                )
            sql = selection(
                query, relation, backend.dialect, partial(_named_in, self.tables, view.name), columns
            )
            confirm = partial(self._confirm, concept, source, view.name)
            view.put(concept, ViewQuery(sql, self.reader_rights, new_tables), confirm, atomic, self.undo)
        return concept

    def sql_to_hand_on(self, name: str) -> str:
        """Write the statement by which someone who has the right can create the view."""
        backend, source = self.tables.backend, self.tables.open(self.found)
        concept = fitted(self.concept, source)
        read = dict(binding_of(concept, self.tables).tables).values()
        rights = self.reader_rights or any(map(backend.has_row_security, read))
        query = query_of(concept).changed(source.fit)
        if not backend.bills_bytes:
            return view_sql(query, source.name, name, backend.dialect_name, rights)
        # Whoever runs this on a warehouse may well be in another catalogue or schema.
        *qualifier, last = split_name(name)
        place = backend.places(tuple(qualifier))[0] if qualifier else backend.home()
        view = (*(backend.schema(place) or place), backend.new_name(last))
        query = replace(query, columns=tuple(source.stored))
        columns = backend.columns_for_any_client(self.found.name) if isinstance(self.found, Relation) else []
        sql = selection(query, source.relation, backend.dialect, source.row.table_named, columns)
        return creation(view, sql, backend.dialect, reader_rights=rights)

    def _confirm(self, concept: Concept, source: Source, view: Name) -> None:
        """Verify as much of the view that now stands as `verify_ahead` could not."""
        backend = source.backend
        if self._verified and not backend.stores_view_text:  # Only its owner's rights remain to be tried.
            backend.rows(select([word("1")], backend.dialect.table(view), limit=0))
        elif not (has_same_totals if self._verified else agrees)(concept, source, view):
            raise _mismatch(concept, source)

    def _kept_columns(self, view: View, source: Source, is_same_table: bool) -> list[tuple[str, str]]:
        """List the view's columns in place of `*`, which would bring in those that the table has gained."""
        assert self.was is not None
        if not source.backend.is_server:
            return []
        if is_same_table:
            shown = view.shown_columns()
        else:  # An undo goes back to another table.
            shown = [(name, name) for name, _ in self.concept.origin.columns]
        now = {name.casefold(): name for name in source.stored} | {name: name for name in source.stored}
        tested = {column.name for column in query_of(self.concept).needs.inputs}
        for old, new in renamings(self.was.origin.columns, source.schema).items():
            if new in tested or new != source.schema.names[-1]:  # The last may have been added instead.
                now.setdefault(old, new)
        kept = [(found, name) for old, name in shown if (found := now.get(old) or now.get(old.casefold()))]
        if len(kept) < len(shown):
            gone = listed([repr(name) for _, name in shown if name not in dict(kept).values()])
            again = operation("create_view", replace=True)
            if not kept:
                raise DatabaseError(
                    f"The table has none of the view's columns; create it again with {again}."
                )
            warn(f"The table has lost {gone}, and so has the view; {again} shows all of today's columns.")
        return kept


@contextmanager
def viewed(
    tables: Tables, found: Relation | str, concept: Concept, view: Name
) -> Iterator[tuple[Source, Node]]:
    """Open the rows that a view selects from, and give the name that its SQL calls them by."""
    with ExitStack() as stack:
        rows: Relation | Source
        if isinstance(found, str):
            needs = score_of(concept).needs if concept.ranking.needs_score else concept.rule
            rows = stack.enter_context(
                file_rows(tables.backend, found, tables.encodings.get(found), needs, view)
            )
        else:
            rows = found
        if isinstance(rows, Relation):
            reference = _named_in(tables, view, rows)
            yield tables.open(rows), reference
        else:
            yield rows, rows.relation


def _named_in(tables: Tables, view: Name, table: Relation | str) -> Node:
    """Return the name that a view's SQL calls a table by."""
    relation = tables.scope.locate(table) if isinstance(table, str) else table
    if relation.name == view:
        raise InputError("A view cannot select from itself; give it another name.")
    return tables.backend.dialect.table(tables.backend.reference(relation, view))


def _mismatch(concept: Concept, source: Source) -> DatabaseError:
    tested = ", ".join(repr(column.name) for column in query_of(concept).changed(source.fit).needs.inputs)
    return DatabaseError(
        "The view would not select the rows that its rule describes, so nothing was changed; "
        f"look for an unusual type or collation in {tested}."
    )


def _other_tables(concept: Concept) -> list[str]:
    """Name the other tables that the rule reads, and those that relearning would."""
    return sorted({*concept.rule.linked, *(table for link in concept.report.links for table, _ in link.ends)})
