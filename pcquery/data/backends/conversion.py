"""What drivers return, as Arrow of the types that a source promises."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import pyarrow as pa


def field(name: str, kind: pa.DataType, storage: str | None = None) -> pa.Field:
    return pa.field(name, kind, metadata={"pcquery.storage": storage} if storage else None)


def from_rows(rows: Sequence[tuple], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    arrays = [_array(cells, each.type) for cells, each in zip(columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    arrays = [_cast(array, each.type) for array, each in zip(table.columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def _array(cells: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_temporal(kind):
        cells = [_moment(cell, kind) if isinstance(cell, str) else cell for cell in cells]
    try:
        return pa.array(cells, kind)
    except (pa.ArrowException, OverflowError):  # numbers as text, booleans as numbers, and the like
        return _cast(pa.array(cells), kind)


def _moment(text: str, kind: pa.DataType) -> Any:
    try:
        return time.fromisoformat(text) if pa.types.is_time(kind) else datetime.fromisoformat(text)
    except ValueError:
        return None


def _cast(array: Any, kind: pa.DataType) -> Any:
    if array.type == kind:
        return array
    return pa.nulls(len(array), kind) if array.null_count == len(array) else array.cast(kind, safe=False)
