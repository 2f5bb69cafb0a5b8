"""The tables of one database by name, and the files that stand in for tables."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from pcquery.data.backends.base import Backend, Relation
from pcquery.errors import InputError

if TYPE_CHECKING:
    from pcquery.data.source import Source


class Tables:
    """Reading a stored concept opens no table, so Arrow and sqlglot are imported only where one is."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.encodings: dict[str, str] = {}  # that were named for files, by their paths
        self._files = ExitStack()

    def close(self) -> None:
        self._files.close()
        self.backend.close()

    def source(self, table: str | os.PathLike[str], encoding: str | None = None) -> "Source":
        """A table or a file. An encoding that is named holds whenever that file is read again."""
        found = self.locate(table)
        if isinstance(found, str) and encoding:
            self.encodings[found] = encoding
        return self.open(found)

    def locate(self, table: str | os.PathLike[str]) -> Relation | str:
        """A table here, or else a file's absolute path."""
        from pcquery.files.opening import is_table_file

        if not isinstance(table, str | os.PathLike):
            raise InputError(
                f"A {type(table).__name__} is not a table's name; pass data to pcquery.learn instead."
            )
        if isinstance(table, str) and not os.path.isabs(table):
            try:
                return self.backend.locate(table)
            except InputError:
                if not is_table_file(table):
                    raise
        return os.path.abspath(os.path.expanduser(table))

    def open(self, found: Relation | str) -> "Source":
        from pcquery.data.memory import open_source
        from pcquery.data.source import Source

        if isinstance(found, str):
            return self._files.enter_context(open_source(found, self.encodings.get(found)))
        return Source.of(self.backend, found)

    def examples(self, given: Any) -> Any:
        """A table's name, or a query, as its rows. Anything else, such as a path, is left for matching."""
        from pcquery.data.queries import is_query, query_rows

        if not isinstance(given, str):
            return given
        if is_query(given) and not os.path.exists(given):
            return query_rows(self.backend, given)
        try:
            return self.open(self.backend.locate(given))
        except InputError:
            if os.path.exists(given) or os.sep in given or "." in given:
                return given
            raise
