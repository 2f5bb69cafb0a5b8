"""Whatever a user gives as a list of rows, in one of a few forms."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from pcquery.data.examples.finding import column_of
from pcquery.data.examples.lists import Lines, read_list
from pcquery.data.examples.playlists import Playlist
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.files.opening import is_table, open_table
from pcquery.limits import check_examples


def read_entries(given: Any, columns: Sequence[str], what: str, encoding: str | None) -> Any:
    """A table, a file's lines, a playlist or a list of Python values, of a bounded length.

    A file's header is known by having some of these `columns`.
    """
    if isinstance(given, str | os.PathLike):
        given = read_list(given, columns, encoding)
    elif isinstance(given, Source):
        check_examples(count := given.count(), what)
        given = given.sample(count + 1)
    elif isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    elif hasattr(given, "to_list") or hasattr(given, "tolist"):  # a pandas or Polars series, or numpy's array
        given = given.to_list() if hasattr(given, "to_list") else given.tolist()
    if is_table(given):
        given = open_table(given, encoding)
        if not isinstance(given, pa.Table):
            check_examples(given.count_rows(), what)
            given = given.to_table()
    elif not isinstance(given, Lines | Playlist):
        if isinstance(given, bytes) or not isinstance(given, Iterable):
            raise InputError(f"The {what}s cannot be {given!r}; give a list of keys, a table or a file.")
        given = list(given)
    check_examples(len(given), what)
    if isinstance(given, list) and given:
        if all(isinstance(entry, Mapping) for entry in given):
            names = dict.fromkeys(name for entry in given for name in entry)
            return pa.table({str(name): column_of([entry.get(name) for entry in given]) for name in names})
        if len(given) > 2 and all(isinstance(entry, bool) for entry in given):
            raise InputError(
                f"The {what}s are true and false, not keys; give the rows or keys that they pick."
            )
    return given
