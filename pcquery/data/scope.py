"""Find the tables that a concept names, and name the tables that it may come to read.

A concept names tables as briefly as its author could, so `songs` means another table under another search
path. That makes a concept file portable. A view's concept has a `Binding`, which fixes what its names mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pcquery.concept.records import Binding
from pcquery.data.backends.base import Backend, Relation
from pcquery.sql.names import Name, join_name, split_name


@dataclass(frozen=True)
class Scope:
    """A scope gives names the meaning that a binding does or, without one, that the connection does."""

    backend: Backend
    binding: Binding | None = None

    def locate(self, table: str) -> Relation:
        """Find a table. One that the binding lacks is never replaced by its namesake in another schema."""
        if self.binding is None:
            return self.backend.locate(table)
        if table not in dict(self.binding.tables):
            own = self.backend.find(split_name(table))
            if own and own.temporary:  # It hid its namesakes from the concept's author too.
                return own
        meanings = list(self._meanings(table))
        if found := next(filter(None, map(self.backend.find, meanings)), None):
            return found
        raise self.backend.no_table(self.backend.short(meanings[0]))

    def short(self, name: Name) -> str:
        """Spell a table's full name as the concept does, or else as briefly as it can be spelled."""
        if self.binding is None:
            return self.backend.short(name)
        tables = self.binding.tables
        spellings = [
            *(given for given, table in tables if table == name),
            *(join_name((*split_name(given)[:-1], name[-1])) for given, _ in tables),
            *(join_name(name[-parts:]) for parts in range(1, len(name))),
        ]
        fitting = (spelling for spelling in spellings if next(self._meanings(spelling)) == name)
        return next(fitting, join_name(name))

    def _meanings(self, table: str) -> Iterator[Name]:
        """Yield the full names that a name may stand for, the likeliest first."""
        assert self.binding is not None
        parts, path, bound = split_name(table), self.binding.path, dict(self.binding.tables)
        if table in bound:
            yield bound[table]
        elif len(parts) == 1:
            yield from ((*schema, *parts) for schema in path)
        else:  # A qualifier means what it does in a bound name, though the database may have a new alias.
            alike = [name[:-1] for given, name in bound.items() if split_name(given)[:-1] == parts[:-1]]
            yield *(alike[0] if alike else (*path[0][: 1 - len(parts)], *parts[:-1])), parts[-1]
            yield parts
