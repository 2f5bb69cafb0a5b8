"""Reduce Arrow's many types and layouts to the few that a rule knows."""

import uuid
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.rules.columns import NUMBER_TYPES, Column, Storage, ValueType

Cells: TypeAlias = pa.Array | pa.ChunkedArray
TAGS = pa.list_(pa.string())
MAX_KEY_BYTES = 64  # of a binary key

# Types that stand in for each other: pandas holds integers with gaps as floats, and dates as timestamps.
_ALIKE = (NUMBER_TYPES, {"date", "timestamp"})
_TEXTS = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_SIMPLE: dict[ValueType, Callable[[pa.DataType], bool]] = {
    "integer": pa.types.is_integer,
    "float64": pa.types.is_float64,
    "float32": pa.types.is_floating,
    "boolean": pa.types.is_boolean,
    "decimal": pa.types.is_decimal,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "duration": pa.types.is_duration,
}


def column_type(field: pa.Field) -> ValueType | None:
    """Return a field's type, or None if a rule cannot test it."""
    kind = plain_type(field.type)
    if kind == pa.string():
        return "list" if storage_of(field) == "json" else "text"
    if kind == TAGS:
        return "list"
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    return next((name for name, fits in _SIMPLE.items() if fits(kind)), None)


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def is_nested(kind: pa.DataType) -> bool:
    """Tell whether a type has fields by name, as a struct or a map with text keys does."""
    return pa.types.is_struct(kind) or (pa.types.is_map(kind) and plain_type(kind.key_type) == pa.string())


def is_vector(kind: pa.DataType) -> bool:
    """Tell whether a type is a list of numbers."""
    numbers = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    return isinstance(kind, _LISTS) and any(is_number(kind.value_type) for is_number in numbers)


def can_hold(field: pa.Field, column: Column) -> bool:
    """Tell whether a rule's column can be read from this field."""
    kind = column_type(field)
    if column.type == "vector":
        return is_vector(field.type) or plain_type(field.type) == pa.string()
    if column.type == "nested" and is_nested(field.type):
        return True
    if (column.storage, kind) == ("json", "text") or (column.type == "text" and is_binary(field.type)):
        return column.storage in ("json", "binary")
    alike = any({kind, column.type} <= kinds for kinds in _ALIKE)
    return kind == column.type or alike or field.type == pa.null()


def storage_of(field: pa.Field) -> Storage:
    """Return how the engine stores a column, which a backend notes in the field's metadata."""
    default = {pa.UuidType: b"uuid", pa.JsonType: b"document"}.get(type(field.type), b"native")
    return (field.metadata or {}).get(b"pcquery.storage", default).decode()


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the one type that stands for all the layouts in which Arrow can hold the same values."""
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return plain_type(kind.value_type)
    if kind in _TEXTS or isinstance(kind, pa.UuidType | pa.JsonType):
        return pa.string()
    if isinstance(kind, _LISTS) and plain_type(kind.value_type) == pa.string():
        return TAGS
    if isinstance(kind, pa.Decimal32Type | pa.Decimal64Type):
        return pa.decimal128(kind.precision, kind.scale)
    if isinstance(kind, pa.Bool8Type):
        return pa.bool_()
    return pa.float32() if kind == pa.float16() else kind


def without_views(field: pa.Field) -> pa.Field:
    """Replace the string views in a field's type. Arrow can neither filter them nor take from them."""
    kind = field.type
    if kind in (pa.string_view(), pa.binary_view()):
        kind = pa.large_string() if kind == pa.string_view() else pa.large_binary()
    elif isinstance(kind, pa.StructType):
        kind = pa.struct(map(without_views, kind.fields))
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        kind = pa.large_list(without_views(kind.value_field))
    return field.with_type(kind)


def plain(array: Cells) -> pa.Array:
    """Return the same values in one piece, in their `plain_type`. Bytes become text in hex, as a key's do."""
    kind = plain_type(array.type)
    if is_binary(kind):
        return pa.array([None if cell is None else cell.hex() for cell in array.to_pylist()], pa.string())
    if isinstance(array, pa.ChunkedArray):
        chunks = [plain(chunk) for chunk in array.chunks]
        return chunks[0] if len(chunks) == 1 else pa.chunked_array(chunks, kind).combine_chunks()
    if array.type == kind:
        return array
    if isinstance(array, pa.DictionaryArray):
        return plain(array.dictionary).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        return plain(pc.run_end_decode(array))
    if isinstance(array, pa.UuidArray):
        return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in array.storage.to_pylist()], kind)
    if isinstance(array, pa.ExtensionArray):
        return array.storage.cast(kind)
    if kind == TAGS:
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        return tag_lists(lengths, plain(array.flatten()), array.is_null())
    return array.cast(kind)


def present(array: Cells) -> pa.Array:
    """Return the `plain` values, with NaN as null."""
    array = plain(array)
    return pc.if_else(pc.is_nan(array), None, array) if pa.types.is_floating(array.type) else array


def by_value(array: pa.Array, compute: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply a costly function to each cell, computing it once for each distinct value."""
    encoded = array.dictionary_encode()
    return compute(encoded.dictionary).take(encoded.indices)


def tag_lists(lengths: np.ndarray, items: pa.Array, missing: pa.Array | None) -> pa.Array:
    """Cut items into lists of these lengths."""
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, TAGS, mask=missing)
