"""Decide which cells of a table are read, and have the engine measure them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.arrays import MAX_KEY_BYTES, TAGS, column_type, is_binary, is_nested, is_vector, storage_of
from pcquery.data.backends.base import Backend, ColumnReader, reader
from pcquery.sql.nodes import Node, call, grouped, number

_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|hash)|[gu]uid|ulid)$|[a-z](I[dD]|Key|Hash)$")


def readable(
    columns: Iterable[ColumnReader], backend: Backend, declared_keys: Callable[[], Collection[str]] = tuple
) -> dict[str, ColumnReader]:
    """Return a table's `stored` columns. Cells that no rule can test, such as images, are read as NULL.

    They may be large. Bytes are only read if they are a key: by declaration, by name, or by a fixed width.
    """
    stored, dialect = {}, backend.dialect
    for column in columns:
        name, kind = column.field.name, column.field.type
        holds_bytes = is_binary(kind) and storage_of(column.field) == "binary"
        is_short = pa.types.is_fixed_size_binary(kind) and kind.byte_width <= MAX_KEY_BYTES
        if holds_bytes and (is_short or _KEY_NAME.search(name) or name in declared_keys()):
            column = reader(name, pa.string(), dialect.hex(dialect.reference(name)), "binary")
        elif is_vector(kind):
            column = replace(column, read=backend.blank(kind), hashable=number(0), vectors=column.read)
        elif (
            column_type(column.field) is None and not is_nested(kind) and isinstance(column.read, exp.Column)
        ):
            column = replace(column, read=backend.blank(kind))
        stored[name] = column
    return stored


def row_size(columns: Mapping[str, ColumnReader], backend: Backend) -> Node | None:
    """Build the number of bytes in those of a row's cells whose type does not fix that, if it has any."""
    sizes = [size for column in columns.values() if (size := cell_size(column, backend))]
    return _sum([call("COALESCE", size, number(0)) for size in sizes]) if sizes else None


def cell_size(column: ColumnReader, backend: Backend) -> Node | None:
    kind = column.field.type
    if kind == pa.string():
        return backend.text_bytes(column.read)
    if kind == TAGS or is_nested(kind):
        return backend.text_bytes(backend.nested_text(column.read))
    if column.read is column.vectors:
        length = call(backend.dialect.list_length_function, column.read)
        return grouped(length, "*", number(kind.value_type.byte_width))
    return None


def _sum(parts: Sequence[Node]) -> Node:
    """Add up parts as a balanced tree, because engines limit the depth of an expression."""
    if (half := len(parts) // 2) == 0:
        return parts[0]
    return grouped(_sum(parts[:half]), "+", _sum(parts[half:]))
