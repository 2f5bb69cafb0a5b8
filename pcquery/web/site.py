"""The database, folder or file that the page is about.

It is opened for each request and closed after it, so that a DuckDB file is free while the page is idle. What
is slow to read, such as a sample, is remembered for as long as the files stay as they are.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pcquery.concept.concept import Concept
from pcquery.curate.bound import table_of
from pcquery.data.backends.base import CONCEPTS_TABLE
from pcquery.data.source import Source
from pcquery.data.vectors.table import vector_tables
from pcquery.errors import InputError
from pcquery.files.opening import is_table_file, open_table
from pcquery.files.paths import existing, table_name, tables_in
from pcquery.service.drafts import Draft, Drafts
from pcquery.service.workspace import Workspace, database_for, is_database, opened_for_a_view
from pcquery.web.work import current_work

_SERVER_MEMORY = 30  # seconds for which a server's rows are taken not to change
_MAX_REMEMBERED = 200  # counts and samples


class Site:
    def __init__(self, target: str) -> None:
        self.target = target
        self.is_files = not is_database(target) and is_table_file(target)
        self.database = database_for(target) if self.is_files else target  # It holds the views.
        self._turns = _ReadersOrWriter()
        self._memory: Callable[..., dict[Any, Any]] = lru_cache(3)(lambda *key: {})
        self._read_file = lru_cache(2)(lambda version, *arguments: open_table(*arguments))
        self.tables()  # A target that cannot be opened is refused before anything is stored.
        self.drafts = Drafts(target)

    def tables(self) -> dict[str, str]:
        """Map each table that a person may choose to its name in the database, or to its path."""
        if self.is_files:
            path = existing(self.target).absolute()
            files = tables_in(path) if path.is_dir() else {table_name(path): path}
            return {name: str(file) for name, file in files.items()}
        with self.opened() as workspace:
            backend, views = workspace.tables.backend, set(workspace.names())
            own = vector_tables(backend)
            names = (
                backend.short(one.name)
                for one in backend.relations()
                if one.name not in own and one.name[-1] != CONCEPTS_TABLE
            )
            return {name: name for name in sorted(names) if name not in views}

    def views(self) -> dict[str, Concept | None]:
        if self.is_files and not os.path.exists(self.database):
            return {}
        with self.opened() as workspace:
            return workspace.concepts()

    def known_view(self, name: str) -> str:
        if name not in self.views():
            raise InputError(f"There is no view {name!r} of pcquery's; reload the page.")
        return name

    @contextmanager
    def opened(self, *, writes: bool = False, only_files: bool = False) -> Iterator[Workspace]:
        """Open the database for one operation. With `only_files`, an empty one in memory will do."""
        with self._turns.writing() if writes else self._turns.reading():
            if writes:
                opening: AbstractContextManager[Workspace] = opened_for_a_view(
                    self.database, may_create=self.is_files
                )
            else:
                opening = (
                    Workspace.in_memory() if only_files else Workspace.open(self.database, read_only=True)
                )
            with opening as workspace, workspace.tables.backend.operation():
                workspace.tables.read_file = lambda path, *rest: self._read_file(_version(path), path, *rest)
                backends = work.backends if (work := current_work.get(None)) else []
                backends.append(workspace.tables.backend)
                try:
                    yield workspace
                finally:
                    backends.remove(workspace.tables.backend)

    def opened_for(self, draft: Draft) -> AbstractContextManager[Workspace]:
        return self.opened(only_files=self.is_files and draft.view is None)

    def source_of(self, workspace: Workspace, concept: Concept) -> Source:
        """Open a concept's table, which remembers its samples from one request to the next."""
        origin = concept.origin
        place = origin.table if os.path.isabs(origin.table) else self.database
        memory = self._memory(
            origin.table, repr((origin.options, origin.binding)), _version(place), _version(self.target)
        )
        if len(memory) > _MAX_REMEMBERED:
            memory.clear()
        return replace(table_of(workspace.tables, concept), memory=memory)


def _version(place: str) -> Any:
    """Return a value that changes when the rows of a database, a folder or a file may have."""
    if "://" in place:
        return time.monotonic() // _SERVER_MEMORY
    path = Path(place)
    files = path.rglob("*") if path.is_dir() else (Path(place + suffix) for suffix in ("", ".wal", "-wal"))
    return tuple(
        (stat.st_mtime_ns, stat.st_size) for file in files if file.exists() and (stat := file.stat()).st_size
    )


class _ReadersOrWriter:
    """One process cannot have a DuckDB file open both for reading and for writing."""

    def __init__(self) -> None:
        self._changed, self._readers = threading.Condition(), 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._changed:
            self._readers += 1
        try:
            yield
        finally:
            with self._changed:
                self._readers -= 1
                self._changed.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._readers)
            yield
