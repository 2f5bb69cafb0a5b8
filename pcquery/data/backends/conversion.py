"""Convert what a driver returns into Arrow data of the types that a source promises.

This is apart from `base` because it imports Arrow, which reading a stored concept must not load.
"""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import pyarrow as pa


def from_rows(rows: Sequence[tuple], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    arrays = [_to_array(cells, kind) for cells, kind in zip(columns, schema.types, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give the table's columns, by position, the names and types of the schema."""
    arrays = [_cast(array, kind) for array, kind in zip(table.columns, schema.types, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def _to_array(cells: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_temporal(kind):
        cells = [_parse_time(cell, kind) if isinstance(cell, str) else cell for cell in cells]
    try:
        return pa.array(cells, kind)
    except (pa.ArrowException, OverflowError):  # drivers send numbers as text, and booleans as numbers
        return _cast(pa.array(cells), kind)


def _parse_time(text: str, kind: pa.DataType) -> time | datetime | None:
    try:
        return time.fromisoformat(text) if pa.types.is_time(kind) else datetime.fromisoformat(text)
    except ValueError:
        return None


def _cast(array: Any, kind: pa.DataType) -> Any:
    if array.type == kind:
        return array
    return pa.nulls(len(array), kind) if array.null_count == len(array) else array.cast(kind, safe=False)
