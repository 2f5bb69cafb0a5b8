"""Put a file's rows where a DuckDB view can read them, from any client and any folder."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow.dataset as ds
from sqlglot import exp

from pcquery.data.backends.base import CONCEPTS_TABLE, Backend, Relation
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.cells import readable
from pcquery.data.memory import scannable
from pcquery.data.source import Source
from pcquery.errors import DatabaseError
from pcquery.files.opening import open_table
from pcquery.files.paths import file_of_table, table_name
from pcquery.rules.rule import Rule
from pcquery.sql.names import Name, join_name
from pcquery.sql.nodes import Node, call, spaced, string

_REGISTERED = "pcquery_file"  # the name of a file's rows while they are imported


@contextmanager
def file_rows(
    backend: Backend, path: str, encoding: str | None, rule: Rule, view: Name
) -> Iterator[Source | Relation]:
    """Yield what a view of a file selects from.

    Parquet is read where it lies. Any other file is imported as pcquery reads it, cleaned and typed.
    """
    if not isinstance(backend, DuckDB):
        raise DatabaseError(
            f"Only DuckDB can hold a view of a file; load {path!r} into a table, and name that table."
        )
    table = open_table(path, encoding, expected=rule.features)
    if _is_parquet(table):
        relation = _read_parquet(path, table.files)
        stored = readable(backend.columns_of(relation), backend)
        if all(column.name in stored for column in rule.inputs):
            yield Source(backend, path, relation, stored)
            return
    with backend.registered(_REGISTERED, scannable(table)):
        name, is_new = _import_file(backend, view, Path(path).name.split(".")[0].strip("*?") or "imported")
    try:
        yield Relation(name, "table")
    except BaseException:
        if is_new:  # the caller's transaction does not roll back for us
            with suppress(DatabaseError):
                backend.rows(f"DROP TABLE {backend.quoted(name)}")
        raise


def folder_tables(
    backend: Backend, path: str, encoding: str | None, others: Iterable[str], view: Name
) -> Relation:
    """Give a file, and these others of its folder, each its own name in a database, and return the first.

    If all the files are Parquet, each becomes a view. Otherwise each is imported.
    """
    if not isinstance(backend, DuckDB) or view[:-1] != backend.home():
        raise DatabaseError(
            f"Only DuckDB's main schema can hold a view of linked files; load {path!r} and the others into "
            "tables, and name the table."
        )
    files = {table_name(path): path} | {name: file_of_table(Path(path).parent, name) for name in others}
    opened = {name: open_table(file, encoding) for name, file in files.items()}
    in_place = all(map(_is_parquet, opened.values()))
    for stem, table in opened.items():
        name = (*view[:-1], stem)
        with backend.registered(_REGISTERED, scannable(table)):
            taken = backend.find(name)
            if stem.casefold() == view[-1].casefold() or (taken and not _holds_file(backend, taken.name)):
                raise DatabaseError(
                    f"The name {stem!r} is taken by other rows than those of {files[stem]!r}; "
                    "drop them, or name another database or view."
                )
            if not taken:
                kind, rows = "TABLE", _REGISTERED
                if in_place:
                    parquet = _read_parquet(os.path.abspath(files[stem]), table.files)
                    kind, rows = "VIEW", backend.text(parquet)
                backend.rows(f"CREATE {kind} {backend.quoted(name)} AS FROM {rows}")
    return backend.locate(join_name((table_name(path),)))


def _is_parquet(table: Any) -> bool:
    return isinstance(table, ds.FileSystemDataset) and isinstance(table.format, ds.ParquetFileFormat)


def _read_parquet(path: str, files: list[str]) -> Node:
    """Build the call that reads Parquet. A folder or a pattern stays one, so that later files join the view.

    Parquet's statistics leave NaN out, so DuckDB is told not to rule it out by them.
    """
    where: Node = string(glob.escape(path))
    layout = "hive_partitioning = false"
    if not os.path.isfile(path):
        pattern = os.path.join(glob.escape(path), "**", "*.parquet") if os.path.isdir(path) else path
        listed = sorted(map(os.path.abspath, files))
        where, layout = string(pattern), "union_by_name = true"
        if sorted(glob.glob(pattern, recursive=True, include_hidden=True)) != listed:
            where = exp.Array(expressions=[string(glob.escape(file)) for file in listed])
    return exp.Table(this=call("read_parquet", where, spaced("can_have_nan = true"), spaced(layout)))


def _import_file(backend: DuckDB, view: Name, stem: str) -> tuple[Name, bool]:
    """Return a table named after the file and whether it is new. An import of the same rows is reused."""
    for number in count(1):
        name = (*view[:-1], stem if number == 1 else f"{stem}_{number}")
        taken = backend.find(name)
        if taken is None and name[-1].casefold() not in (view[-1].casefold(), CONCEPTS_TABLE):
            break
        if taken and taken.kind == "table" and _holds_file(backend, taken.name):
            return taken.name, False
    backend.rows(f"CREATE TABLE {backend.quoted(name)} AS FROM {_REGISTERED}")
    return name, True


def _holds_file(backend: DuckDB, name: Name) -> bool:
    """Return whether a table has just the columns and rows of the registered file."""
    table = backend.quoted(name)
    own, files = ([row[:2] for row in backend.rows(f"DESCRIBE {rows}")] for rows in (table, _REGISTERED))
    if own != files:
        return False
    differing = (
        f"(FROM {table} EXCEPT ALL FROM {_REGISTERED}) UNION ALL (FROM {_REGISTERED} EXCEPT ALL FROM {table})"
    )
    return not backend.rows(f"SELECT 1 FROM ({differing}) LIMIT 1")
