"""Open a database's tables by name, and the files that stand in for tables.

Reading a stored concept opens no table, so Arrow and sqlglot are imported only where one is opened.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Any

from pcquery.concept.records import Origin
from pcquery.data.backends.base import Backend, Relation
from pcquery.data.scope import Scope
from pcquery.errors import InputError
from pcquery.rules.links import Link
from pcquery.sql.names import join_name, split_name

if TYPE_CHECKING:
    from pcquery.data.source import Source


class Tables:
    """The tables of one database, and the files that were opened beside it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.scope = Scope(backend)
        self.encodings: dict[str, str] = {}  # the encodings that the user named, by the file's path
        self.read_file: Callable[..., Any] | None = None  # may remember what `open_table` gives
        self._files = ExitStack()

    def close(self) -> None:
        self._files.close()
        self.backend.close()

    def of(self, origin: Origin) -> "Tables":
        """Return the same tables, under the names by which a concept knows them."""
        tables = copy(self)
        tables.scope = Scope(self.backend, origin.binding)
        return tables

    def source(self, table: str | os.PathLike[str], encoding: str | None = None) -> "Source":
        """Open a table or a file. An encoding that is named holds whenever that file is read again."""
        found = self.locate(table)
        if isinstance(found, str) and encoding:
            self.encodings[found] = encoding
        return self.open(found)

    def locate(self, table: str | os.PathLike[str]) -> Relation | str:
        """Find a table of the database, or else return a file's absolute path."""
        from pcquery.files.opening import is_table_file

        if not isinstance(table, str | os.PathLike):
            raise InputError(
                f"A {type(table).__name__} is not a table's name; pass data to pcquery.learn instead."
            )
        if isinstance(table, str) and not os.path.isabs(table):
            try:
                return self.scope.locate(table)
            except InputError:
                if not is_table_file(table):
                    raise
        return os.path.abspath(os.path.expanduser(table))

    def open(self, found: Relation | str) -> "Source":
        """Open what `locate` has found."""
        from pcquery.data.memory import open_source
        from pcquery.files.opening import open_table

        if isinstance(found, str):
            return self._files.enter_context(
                open_source(found, self.encodings.get(found), read=self.read_file or open_table)
            )
        return _open_relation(self.scope, found)

    def examples(self, given: Any, today: date | None = None) -> Any:
        """Turn a table's name or a query into its rows. Anything else, such as a path, stays as it is."""
        from pcquery.data.queries import is_query, qualified, query_rows

        if not isinstance(given, str):
            return given
        if is_query(given) and not os.path.exists(given):
            return query_rows(self.backend, qualified(given, self.scope), today)
        try:
            return self.open(self.scope.locate(given))
        except InputError:
            if os.path.exists(given) or os.sep in given or "." in given:
                return given
            raise


def _open_relation(scope: Scope, relation: Relation) -> "Source":
    from pcquery.data.cells import readable
    from pcquery.data.source import Source

    backend = scope.backend
    name = join_name(relation.name[-1:]) if relation.temporary else scope.short(relation.name)
    primary_key = cache(lambda: backend.primary_key(relation.name))

    def declared_keys() -> set[str]:
        ends = (end for link in backend.foreign_keys(relation.name[:-1]) for end in link.ends)
        own = (key for table, key in ends if split_name(table)[-1].casefold() == relation.name[-1].casefold())
        return {*primary_key()}.union(*own)

    return Source(
        backend,
        name,
        backend.dialect.table(relation.name),
        readable(backend.columns(relation.name), backend, cache(declared_keys)),
        read_primary_key=primary_key,
        siblings=_DatabaseTables(scope, relation, name),
    )


@dataclass(frozen=True)
class _DatabaseTables:
    """The `Siblings` of a table in a database."""

    scope: Scope
    relation: Relation
    name: str
    _opened: dict[str, "Source"] = field(default_factory=dict)

    def own_name(self) -> str:
        return self.name

    def named(self, given: str) -> str:
        beside = self.scope.backend.find((*self.relation.name[:-1], given))
        return self.scope.short((beside or self.scope.locate(given)).name)

    def source(self, name: str) -> "Source":
        if name not in self._opened:
            self._opened[name] = _open_relation(self.scope, self.scope.locate(name))
        return self._opened[name]

    def columns(self) -> dict[str, list[str]]:
        """List the table's own schema. Views count only beside a view, as one may be built on the answer."""
        backend, place = self.scope.backend, self.relation.name[:-1]
        left_out = set()
        if self.relation.kind != "view":
            left_out = {relation.name for relation in backend.relations(place) if relation.kind == "view"}
        return {
            self.scope.short((*place, table)): names
            for table, names in sorted(backend.columns_in(place).items())
            if (*place, table) not in left_out
        }

    def declared(self) -> list[Link]:
        short = cache(lambda table: self.scope.short(split_name(table)))
        links = self.scope.backend.foreign_keys(self.relation.name[:-1])
        return [replace(link, child=short(link.child), parent=short(link.parent)) for link in links]
