"""Arrow's many types as the few that a rule knows, and cells as a rule reads them."""

import json
import uuid
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.logic.columns import ISO, Column, ColumnType

Cells: TypeAlias = pa.Array | pa.ChunkedArray
TAGS = pa.list_(pa.string())

# Types that stand in for each other: pandas holds integers with gaps as floats, and dates as timestamps.
_ALIKE = ({"integer", "float32", "float64", "decimal"}, {"date", "timestamp"})
_TEXTS = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_SIMPLE: dict[ColumnType, Callable[[pa.DataType], bool]] = {
    "integer": pa.types.is_integer,
    "float64": pa.types.is_float64,
    "float32": pa.types.is_floating,
    "boolean": pa.types.is_boolean,
    "decimal": pa.types.is_decimal,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "duration": pa.types.is_duration,
}


def column_type(field: pa.Field) -> ColumnType | None:
    """A field's type, or None if a rule cannot test it."""
    kind = plain_type(field.type)
    if kind == pa.string():
        return "list" if stored_as(field) == "json" else "text"
    if kind == TAGS:
        return "list"
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    return next((name for name, fits in _SIMPLE.items() if fits(kind)), None)


def can_hold(field: pa.Field, column: Column) -> bool:
    """Whether a rule's column can be read from this field."""
    kind = column_type(field)
    if (column.encoding, kind) == ("json", "text") or (column.date_format, kind) == (ISO, "date"):
        return True
    alike = any({kind, column.type} <= kinds for kinds in _ALIKE)
    return kind == column.type or alike or field.type == pa.null()


def stored_as(field: pa.Field) -> str:
    """How the engine stores a text or a list: the field's `Column.encoding`."""
    default = b"uuid" if isinstance(field.type, pa.UuidType) else b"native"
    return (field.metadata or {}).get(b"pcquery.encoding", default).decode()


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One type for all the layouts in which Arrow can hold the same values."""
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


def plain(array: Cells) -> pa.Array:
    """The same values in one piece, in their `plain_type`."""
    kind = plain_type(array.type)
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
        return _lists(lengths, plain(array.flatten()), array.is_null())
    return array.cast(kind)


def present(array: Cells) -> pa.Array:
    """The `plain` values, with NaN as null."""
    array = plain(array)
    return pc.if_else(pc.is_nan(array), None, array) if pa.types.is_floating(array.type) else array


def cells(column: Column, array: Cells) -> pa.Array:
    """The cells as the rule reads them: missing ones null, tags as lists, dates in text as dates."""
    array = present(array)
    if column.role == "tags":
        if array.type != TAGS:
            array = split(array, column.separator) if column.separator else by_value(array, _json_lists)
        return _keeping(array, array.flatten().is_valid())
    if column.date_format == ISO:
        array = array.cast(pa.string())
        return pc.if_else(pc.and_(pc.greater_equal(array, "0"), pc.less(array, ":")), array, None)
    if pattern := column.date_format:
        return by_value(array, lambda texts: parse_times(texts, pattern).cast(pa.date32()))
    return array


def by_value(array: pa.Array, compute: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """A costly function of each cell, computed once for each different value."""
    encoded = array.dictionary_encode()
    return compute(encoded.dictionary).take(encoded.indices)


def split(texts: pa.Array, separator: str) -> pa.Array:
    """The pieces between separators, without outer spaces. An empty piece is no tag."""
    lists = pc.split_pattern(texts, separator)
    pieces = pc.ascii_trim(lists.flatten(), " ")
    lists = _lists(pc.list_value_length(lists).fill_null(0).to_numpy(), pieces, texts.is_null())
    return _keeping(lists, pc.not_equal(pieces, ""))


def parse_times(texts: pa.Array, pattern: str) -> pa.Array:
    """Timestamps by a `strptime` pattern; null where a text does not fit, or names no day since 1000."""
    texts = pc.ascii_trim_whitespace(texts)
    times = pc.strptime(texts, pattern, "s", error_is_null=True)
    # Arrow takes 31 February for a day in March, and April for Apr. SQL does not: so spell it back.
    both = (pc.ascii_lower(text) for text in (pc.strftime(times, pattern), texts))
    same = pc.equal(*(pc.replace_substring_regex(text, r"\b0+|( ) +", r"\1") for text in both))
    return pc.if_else(pc.and_(same, pc.greater_equal(pc.year(times), 1000)), times, None)


def json_list(text: str) -> list[str] | None:
    """The texts in a JSON array, or None for anything else."""
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return [item for item in items if isinstance(item, str)] if isinstance(items, list) else None


def _json_lists(texts: pa.Array) -> pa.Array:
    return pa.array([json_list(text) or [] for text in texts.to_pylist()], TAGS)


def _lists(lengths: np.ndarray, items: pa.Array, missing: pa.Array) -> pa.Array:
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, TAGS, mask=missing)


def _keeping(lists: pa.Array, kept: pa.Array) -> pa.Array:
    """The lists with only the items marked as kept."""
    if not kept.false_count:
        return lists
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())
    lengths = np.bincount(rows[np.asarray(kept)], minlength=len(lists))
    return _lists(lengths, lists.flatten().filter(kept), lists.is_null())
