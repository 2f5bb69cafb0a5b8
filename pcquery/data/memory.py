"""Arrow data and files as a `Source`, through a private DuckDB in memory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type, is_nested, plain, plain_type, storage_of, without_views
from pcquery.data.backends import conversion
from pcquery.data.backends.base import ColumnReader
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.source import NUMBER, Source
from pcquery.errors import InputError, suggestion
from pcquery.files.opening import open_table
from pcquery.files.paths import named_tables, suffix_of, table_called, table_name, tables_in
from pcquery.notices import warn
from pcquery.rules.links import Link
from pcquery.rules.rule import Feature
from pcquery.rules.text import listed
from pcquery.sql.nodes import Node, call, cast, word

# Filters pushed into Arrow's scanner would treat NaN and some types otherwise than SQL does.
_DUCKDB_SETTINGS: dict[str, Any] = {
    "disabled_optimizers": "filter_pushdown",
    "autoinstall_known_extensions": False,
}
_ROW_NUMBER = "pcquery_row_number"
_ROWS_A_THREAD = 65_536  # DuckDB scans each batch on one thread
_UNREAD = (pa.types.is_float16, pa.types.is_decimal256, pa.types.is_run_end_encoded, pa.types.is_null)


@dataclass(frozen=True)
class _TableSource(Source):
    """A table in memory. DuckDB only says which rows it picks: copying them through it takes far longer."""

    table: pa.Table = None

    def fetch(
        self, limit: int | None, number: Node, order: Sequence[Node] = ()
    ) -> tuple[pa.Table, pa.ChunkedArray]:
        schema = pa.schema([("row", pa.int64()), ("number", pa.int64())])
        query = self.query([word(_ROW_NUMBER), self._as(number, NUMBER)], limit, order)
        rows, numbers = self.backend.arrow(query, schema).columns
        return self.table.select(self.schema.names).take(rows), numbers


@cache
def _scratch_database(process: int) -> DuckDB:
    """Starting DuckDB takes longer than a small task does. A forked child must not share its parent's."""
    return DuckDB.in_memory(**_DUCKDB_SETTINGS)


@contextmanager
def open_source(
    data: Any, encoding: str | None = None, expected: Sequence[Feature] = (), related: Any = None
) -> Iterator[Source]:
    """`expected` are the features of a rule, so that a text file is typed as that rule needs.

    `related` has the tables that links may lead to. For a file, they are by default those in its folder.
    """
    table = open_table(data, encoding, expected)
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else ""
    with ExitStack() as stack:
        backend = DuckDB(_scratch_database(os.getpid()).connection.cursor(), owned=True)
        stack.callback(backend.close)
        source = stack.enter_context(_registered(backend, "data", name, table))
        yield replace(source, siblings=_LooseTables(backend, source, related, encoding, stack))


@contextmanager
def _registered(backend: DuckDB, alias: str, name: str, table: Any) -> Iterator[Source]:
    _check_names(table.schema.names)
    stored = {each.name: _stored(each, backend) for each in table.schema}
    source = Source(backend, name, backend.dialect.table((alias,)), stored)
    if isinstance(table, pa.Table) and table.schema.types == source.schema.types and _takes_quickly(table):
        source = _TableSource(backend, name, source.relation, stored, table=table.cast(source.schema))
        numbered = table.append_column(_ROW_NUMBER, pa.array(np.arange(len(table))))
        table = pa.Table.from_batches(numbered.to_batches(_ROWS_A_THREAD), numbered.schema)
    with backend.registered(alias, scannable(table)):
        yield source


@dataclass(frozen=True)
class _LooseTables:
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
        if (name := table_called(given, self._given)) is None:
            step = suggestion(
                given, self._given, f"there are {listed(list(map(repr, self._given)), 8) or 'none'}."
            )
            raise InputError(f"There is no linked table {given!r}; {step}")
        return name

    def source(self, name: str) -> Source:
        if self.main.name and name == self.own_name():
            return self.main
        if (name := self.named(name)) not in self._opened:
            table = open_table(self._given[name], self.encoding)
            opened = _registered(self.backend, f"pcquery_{len(self._opened)}", name, table)
            self._opened[name] = self.stack.enter_context(opened)
        return self._opened[name]

    def columns(self) -> dict[str, list[str]]:
        """A folder may hold other files too, such as concepts."""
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
    """Arrow joins a column's chunks each time that it takes rows."""
    return all(column_type(each) and table[each.name].num_chunks == 1 for each in table.schema)


def scannable(table: Any) -> Any:
    """The table with the few Arrow types that DuckDB cannot scan as their nearest."""
    if not isinstance(table, pa.Table):
        return table.replace_schema(pa.schema([each.with_type(_scanned(each)) for each in table.schema]))
    for number, each in enumerate(table.schema):
        if (kind := _scanned(each)) != each.type:
            cells = plain(table[number]).cast(kind)
            table = table.set_column(number, each.name, cells)
    return table


def _scanned(each: pa.Field) -> pa.DataType:
    if not any(unread(each.type) for unread in _UNREAD):
        return each.type
    kind = plain_type(each.type)
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.float64()
    return kind


def _stored(each: pa.Field, backend: DuckDB) -> ColumnReader:
    kind, storage, read = plain_type(_scanned(each)), storage_of(each), backend.dialect.reference(each.name)
    if pa.types.is_duration(kind):
        kind, read = pa.duration("us"), call("epoch_us", read)
    elif pa.types.is_timestamp(kind) and kind.tz:
        kind = pa.timestamp("us", kind.tz)
    elif storage in ("uuid", "document"):
        read = cast(read, "VARCHAR")
    elif is_nested(kind):
        kind = without_views(each).type
    elif column_type(each) is None:  # no rule can test it, so it need not be copied
        read = word("NULL")
    return ColumnReader(conversion.field(each.name, kind, None if storage == "native" else storage), read)


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("The table has no columns; check that it is the right one.")
    seen: dict[str, str] = {}
    for name in names:
        if not name or name.lower() in seen:
            what = f"columns named {seen[name.lower()]!r} and {name!r}" if name else "a column with no name"
            raise InputError(f"The table has {what}, which SQL cannot tell apart; rename it.")
        seen[name.lower()] = name
