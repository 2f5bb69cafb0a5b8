"""A file's rows for a DuckDB view, so that any client finds them from any folder."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pyarrow.dataset as ds
from sqlglot import exp

from pcquery.backends.base import CONCEPTS_TABLE, Backend, Relation
from pcquery.backends.duckdb import DuckDB
from pcquery.errors import DatabaseError
from pcquery.files.opening import open_table
from pcquery.logic.rule import Rule
from pcquery.sources.memory import scannable
from pcquery.sources.source import Source
from pcquery.sqlgen.names import Name
from pcquery.sqlgen.nodes import Node, call, spaced, string

_ROWS = "pcquery_file"


@contextmanager
def file_rows(
    backend: Backend, path: str, encoding: str | None, rule: Rule, view: Name
) -> Iterator[Source | Relation]:
    """Parquet is read where it lies. Any other file is imported as pcquery reads it, cleaned and typed."""
    if not isinstance(backend, DuckDB):
        raise DatabaseError(
            f"Only DuckDB can hold a view of a file; load {path!r} into a table, and name that table."
        )
    table = open_table(path, encoding, expected=rule.features)
    if isinstance(table, ds.FileSystemDataset) and isinstance(table.format, ds.ParquetFileFormat):
        relation = _parquet(path, table.files)
        stored = {column.field.name: column for column in backend.columns_of(relation)}
        if all(column.name in stored for column in rule.inputs):
            yield Source(backend, path, relation, stored)
            return
    with backend.registered(_ROWS, scannable(table)):
        name, is_new = _import(backend, view, Path(path).name.split(".")[0].strip("*?") or "imported")
    try:
        yield Relation(name, "table")
    except BaseException:
        if is_new:  # the caller's transaction does not roll back for us
            with suppress(DatabaseError):
                backend.rows(f"DROP TABLE {backend.quoted(name)}")
        raise


def _parquet(path: str, files: list[str]) -> Node:
    """A folder or a pattern stays one, so that later files join. Statistics leave NaN out."""
    if os.path.isfile(path):
        where: Node = string(glob.escape(path))
    else:
        pattern = os.path.join(glob.escape(path), "**", "*.parquet") if os.path.isdir(path) else path
        listed = sorted(map(os.path.abspath, files))
        same = sorted(glob.glob(pattern, recursive=True, include_hidden=True)) == listed
        where = (
            string(pattern) if same else exp.Array(expressions=[string(glob.escape(each)) for each in listed])
        )
    options = [
        "can_have_nan = true",
        "hive_partitioning = false" if os.path.isfile(path) else "union_by_name = true",
    ]
    return exp.Table(this=call("read_parquet", where, *map(spaced, options)))


def _import(backend: DuckDB, view: Name, stem: str) -> tuple[Name, bool]:
    """A table named after the file: a new one, or an earlier import that holds the same rows."""
    for number in count(1):
        name = (*view[:-1], stem if number == 1 else f"{stem}_{number}")
        taken = backend.find(name)
        if taken is None and name[-1].casefold() not in (view[-1].casefold(), CONCEPTS_TABLE):
            break
        if taken and taken.kind == "table" and _holds_file(backend, taken.name):
            return taken.name, False
    backend.rows(f"CREATE TABLE {backend.quoted(name)} AS FROM {_ROWS}")
    return name, True


def _holds_file(backend: DuckDB, name: Name) -> bool:
    table = backend.quoted(name)
    if len({tuple(row[:2] for row in backend.rows(f"DESCRIBE {each}")) for each in (table, _ROWS)}) > 1:
        return False
    differing = f"(FROM {table} EXCEPT ALL FROM {_ROWS}) UNION ALL (FROM {_ROWS} EXCEPT ALL FROM {table})"
    return not backend.rows(f"SELECT 1 FROM ({differing}) LIMIT 1")
