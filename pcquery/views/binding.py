"""Tie a view's concept to the view's own tables.

The stored document has the binding, in names that start from the view's schema, so that a database can be
renamed or attached under another name. A document without one gets it from the view's definition.
"""

import os
from collections.abc import Callable, Iterable

from pcquery.concept.concept import Concept
from pcquery.concept.ranking import query_of
from pcquery.concept.records import Binding
from pcquery.data.backends.base import Backend, Relation
from pcquery.data.tables import Tables
from pcquery.sql.names import Name, split_name


def binding_of(concept: Concept, tables: Tables) -> Binding:
    """Fix what a concept's names mean among these tables."""
    found = {name: tables.locate(name) for name in (concept.origin.table, *query_of(concept).needs.linked)}
    bound = {name: table.name for name, table in found.items() if isinstance(table, Relation)}
    earlier = tables.scope.binding
    return Binding(tuple(bound.items()), earlier.path if earlier else _path(tables.backend))


def inferred(concept: Concept, read: Iterable[Name], backend: Backend, place: Name) -> Binding:
    """Match a concept's names with the tables that its view, which is in the schema `place`, reads.

    A bare name tells which schema was its author's home. Or else it was the view's, unless that is named.
    """
    card, table = concept.scorecard, concept.origin.table
    names = {*concept.rule.linked, *(card.tests.linked if card else ())}
    unmatched = list(read)
    bound: dict[str, Name] = {}
    if table and not os.path.isabs(table):  # A file has an absolute path.
        names.add(table)
    for name in sorted(names, key=lambda name: (-len(split_name(name)), name != table, name)):
        tail = split_name(name)[-len(place) :] if backend.attaches else split_name(name)  # without an alias
        if found := next((full for full in unmatched if full[-len(tail) :] == tail), None):
            unmatched.remove(bound.setdefault(name, found))
    homes = [full[:-1] for name, full in bound.items() if len(split_name(name)) == 1]
    if not homes and place not in (full[:-1] for full in bound.values()):
        homes = [place]
    if table in names and table not in bound and len(split_name(table)) == 1:
        bound[table] = (*(homes or [place])[0], *split_name(table))  # It is gone, and no namesake will do.
    return Binding(tuple(bound.items()), tuple(dict.fromkeys([*homes[:1], *_path(backend)])))


def relative(binding: Binding, place: Name) -> Binding:
    """Drop from each name the leading parts that it shares with a view's schema."""

    def without_shared(schema: Name) -> Name:
        return () if schema == place else schema[-1:] if schema[:-1] == place[:-1] else schema

    return _with_schemas(binding, without_shared)


def absolute(binding: Binding, place: Name) -> Binding:
    """Undo `relative`, for a view that is in this schema now."""
    return _with_schemas(binding, lambda schema: (*place[: max(len(place) - len(schema), 0)], *schema))


def _with_schemas(binding: Binding, change: Callable[[Name], Name]) -> Binding:
    tables = tuple((name, (*change(full[:-1]), *full[-1:])) for name, full in binding.tables)
    return Binding(tables, tuple(map(change, binding.path or [()])))


def _path(backend: Backend) -> tuple[Name, ...]:
    """Return the connection's home schema, and the rest of its search path that has lasting tables."""
    used = {relation.name[:-1] for relation in backend.relations() if not relation.temporary}
    return tuple(dict.fromkeys([backend.home(), *filter(used.__contains__, backend.search_path())]))
