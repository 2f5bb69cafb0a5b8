"""Open a file or a frame as a `Source`, through a private DuckDB in memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from sqlglot import exp

from pcquery.arrow.arrays import (
    column_type,
    is_binary,
    is_nested,
    plain,
    plain_type,
    storage_of,
    without_views,
)
from pcquery.data.backends.base import ColumnReader, reader
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.cells import readable
from pcquery.data.source import NUMBER, Fetched, Source
from pcquery.errors import DatabaseError, InputError, suggestion
from pcquery.files.long_text import streamed
from pcquery.files.opening import open_table
from pcquery.files.paths import named_tables, suffix_of, table_name, tables_in
from pcquery.limits import SAMPLE_BYTES
from pcquery.notices import warn
from pcquery.rules.links import Link
from pcquery.rules.rule import Feature
from pcquery.rules.text import listed
from pcquery.rules.typed_names import find_table
from pcquery.rules.zones import is_zone
from pcquery.sql.nodes import Node, call, cast, word

# Filters pushed into Arrow's scanner would treat NaN and some types otherwise than SQL does.
_DUCKDB_SETTINGS: dict[str, Any] = {
    "disabled_optimizers": "filter_pushdown",
    "autoinstall_known_extensions": False,
}
_ROW_NUMBER = "pcquery_row_number"
_ROWS_A_BATCH = 65_536  # DuckDB scans each batch on one thread
_TRIED_ROWS = 100
_SHORT_ROW = 2000  # bytes
_UNSCANNABLE = (pa.types.is_float16, pa.types.is_decimal256, pa.types.is_run_end_encoded, pa.types.is_null)


@contextmanager
def open_source(
    data: Any,
    encoding: str | None = None,
    expected: Sequence[Feature] = (),
    related: Any = None,
    read: Callable[..., Any] = open_table,
) -> Iterator[Source]:
    """Open a file or a frame for the length of the block.

    A text file is typed as the `expected` features of a rule need. `related` has the tables that links may
    lead to. For a file, they are by default those in its folder.
    """
    table = read(data, encoding, expected)
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else ""
    with ExitStack() as stack:
        backend = DuckDB(_scratch_database(os.getpid()).connection.cursor(), owned=True)
        stack.callback(backend.close)
        source = stack.enter_context(_registered_source(backend, "data", name, table))
        yield replace(source, siblings=_FilesAndFrames(backend, source, related, encoding, stack))


@dataclass(frozen=True)
class _TableSource(Source):
    """A table in memory. DuckDB only says which rows it picks: copying them through it takes far longer."""

    table: pa.Table = None

    def _count(self) -> int:
        is_whole = not self.filters and isinstance(self.relation, exp.Table)  # a top is a subquery
        return len(self.table) if is_whole else super()._count()

    def _carried(self) -> list[str]:
        return [*self.stored, _ROW_NUMBER]

    def fetch(
        self, limit: int | None, value: Node, order: Sequence[Node] = (), reuse: bool = False
    ) -> Fetched:
        schema = pa.schema([("row", pa.int64()), ("number", pa.int64())])
        query = self.query([word(_ROW_NUMBER), self.backend.dialect.aliased(value, NUMBER)], limit, order)
        rows, numbers = self.backend.arrow(query, schema).columns
        return self.table.select(self.schema.names).take(rows), numbers


@cache
def _scratch_database(process: int) -> DuckDB:
    """Start DuckDB once a process: that takes longer than a small task, and a fork must not share it."""
    return DuckDB.in_memory(**_DUCKDB_SETTINGS)


@contextmanager
def _registered_source(backend: DuckDB, alias: str, name: str, table: Any) -> Iterator[Source]:
    """Register a table or a dataset with DuckDB under an alias, and yield it as a source."""
    _check_names(table.schema.names)
    stored = readable((_column_reader(column, backend) for column in table.schema), backend)
    source = Source(backend, name, backend.dialect.table((alias,)), stored)
    if isinstance(table, pa.Table) and table.schema.types == source.schema.types and _takes_quickly(table):
        source = _TableSource(
            backend, name, source.relation, stored, is_in_memory=True, table=table.cast(source.schema)
        )
        numbered = table.append_column(_ROW_NUMBER, pa.array(np.arange(len(table))))
        table = pa.Table.from_batches(numbered.to_batches(_ROWS_A_BATCH), numbered.schema)
    scanned = scannable(table)  # `table` itself must live on, as it may own a temporary file.
    with _registered(backend, alias, scanned):
        if not (
            refused := _refused(source, [column.name for column in source.schema if _may_be_refused(column)])
        ):
            yield source
            return
    # DuckDB reads some column even to count the rows, so it must not see these at all.
    kept = pa.schema([column for column in scanned.schema if column.name not in refused])
    stored |= {name: reader(name, pa.list_(pa.int8()), word("NULL")) for name in refused}
    with _registered(
        backend,
        alias,
        scanned.select(kept.names) if isinstance(scanned, pa.Table) else scanned.replace_schema(kept),
    ):
        yield Source(backend, name, source.relation, stored)


def _registered(backend: DuckDB, alias: str, table: Any) -> AbstractContextManager[None]:
    return backend.registered(alias, table if isinstance(table, pa.Table) else streamed(table))


def _may_be_refused(column: pa.Field) -> bool:
    return is_nested(column.type) or pa.types.is_duration(column.type)


def _refused(source: Source, names: list[str]) -> list[str]:
    """Name those of these columns that DuckDB refuses in the first rows, such as a map with a key twice."""
    try:
        if names:
            source.only(names).try_reading(_TRIED_ROWS)
    except (DatabaseError, pa.ArrowException):
        half = len(names) // 2
        return [*_refused(source, names[:half]), *_refused(source, names[half:])] if half else names
    return []


@dataclass(frozen=True)
class _FilesAndFrames:
    """The `Siblings` of data that is in no database. Each is read when it is first needed."""

    backend: DuckDB
    main: Source
    related: Any
    encoding: str | None
    stack: ExitStack
    _opened: dict[str, Source] = field(default_factory=dict)

    @cached_property
    def _given(self) -> dict[str, Any]:
        if self.related is None and self.main.name:
            return dict(tables_in(Path(self.main.name).expanduser().absolute().parent))
        return named_tables(self.related)

    def own_name(self) -> str:
        return table_name(self.main.name)

    def named(self, given: str) -> str:
        if (name := find_table(given, self._given)) is None:
            otherwise = f"there are {listed(list(map(repr, self._given)), 8) or 'none'}."
            step = suggestion(given, self._given, otherwise)
            raise InputError(f"There is no linked table {given!r}; {step}")
        return name

    def source(self, name: str) -> Source:
        if self.main.name and name == self.own_name():
            return self.main
        if (name := self.named(name)) not in self._opened:
            table = open_table(self._given[name], self.encoding)
            opened = _registered_source(self.backend, f"pcquery_{len(self._opened)}", name, table)
            self._opened[name] = self.stack.enter_context(opened)
        return self._opened[name]

    def columns(self) -> dict[str, list[str]]:
        """Leave out the files of a folder that are not tables, such as concepts."""
        found = {}
        for name in self._given:
            try:
                found[name] = self.source(name).schema.names
            except InputError as error:
                if self.related is not None:
                    raise
                if suffix_of(self._given[name]) != ".json":
                    warn(f"The table {name!r} is left out. {error}")
        return found

    def declared(self) -> list[Link]:
        return []


def _takes_quickly(table: pa.Table) -> bool:
    """Return whether `take` is cheap. It would join several chunks each time, and copy long texts."""
    is_short = table.nbytes <= max(SAMPLE_BYTES, _SHORT_ROW * len(table))
    return is_short and all(
        column_type(column) and table[column.name].num_chunks == 1 for column in table.schema
    )


def scannable(table: Any) -> Any:
    """Cast the few Arrow types that DuckDB cannot scan to the nearest that it can."""
    schema = pa.schema([column.with_type(_scanned_type(column.type)) for column in table.schema])
    if schema == table.schema:
        return table
    if isinstance(table, ds.FileSystemDataset):
        with suppress(ValueError):  # The caller may have filtered it.
            return ds.FileSystemDataset(list(table.get_fragments()), schema, table.format, table.filesystem)
    table = table if isinstance(table, pa.Table) else table.to_table()
    for number, column in enumerate(schema):
        if column.type != (cells := table[number]).type:
            cells = plain(cells) if pa.types.is_run_end_encoded(cells.type) else cells
            table = table.set_column(number, column.name, cells.cast(column.type))
    return table


def _scanned_type(kind: pa.DataType) -> pa.DataType:
    """Return the nearest type that DuckDB scans and gives back. It takes every nested field for optional."""

    def scanned(field: pa.Field) -> pa.Field:
        return field.with_type(_scanned_type(field.type)).with_nullable(True)

    if pa.types.is_struct(kind):
        return pa.struct(map(scanned, kind.fields))
    if pa.types.is_map(kind):
        return pa.map_(kind.key_field, scanned(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(scanned(kind.value_field), getattr(kind, "list_size", -1))
    if pa.types.is_large_list(kind):
        return pa.large_list(scanned(kind.value_field))
    if pa.types.is_timestamp(kind) and kind.tz and not (is_zone(kind.tz) or kind.tz[0] in "+-"):
        return pa.timestamp(kind.unit, "UTC")
    if not any(is_unscannable(kind) for is_unscannable in _UNSCANNABLE):
        return kind
    kind = plain_type(kind)
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.float64()
    return kind


def _column_reader(column: pa.Field, backend: DuckDB) -> ColumnReader:
    kind, storage = plain_type(_scanned_type(column.type)), storage_of(column)
    read = backend.dialect.reference(column.name)
    if pa.types.is_duration(kind):
        kind, read = pa.duration("us"), call("epoch_us", read)
    elif pa.types.is_timestamp(kind) and kind.tz:
        kind = pa.timestamp("us", kind.tz)
    elif storage in ("uuid", "document"):
        read = cast(read, "VARCHAR")
    elif is_nested(kind):
        kind = without_views(column.with_type(kind)).type
    elif is_binary(kind):
        storage = "binary"
    return reader(column.name, kind, read, None if storage == "native" else storage)


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("The table has no columns; check that it is the right one.")
    seen: dict[str, str] = {}
    for name in names:
        if not name or name.lower() in seen:
            what = f"columns named {seen[name.lower()]!r} and {name!r}" if name else "a column with no name"
            raise InputError(f"The table has {what}, which SQL cannot tell apart; rename it.")
        seen[name.lower()] = name
