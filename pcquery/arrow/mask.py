"""A rule applied to Arrow data, with Arrow's own kernels."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells, can_hold, cells, column_type, plain, split
from pcquery.arrow.compare import among, beyond
from pcquery.errors import InputError, suggestion
from pcquery.files.opening import is_in_memory, open_table, stream
from pcquery.logic.columns import Column, Value
from pcquery.logic.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range, Rule

_MOST_IN_PATTERN = 50


def mask(rule: Rule, data: Any) -> pa.ChunkedArray:
    """Whether each row passes. Never null."""
    rule = rule.having(rule.clauses)
    if not isinstance(data, pa.Table):
        data = stream(data, expected=rule.columns, only_expected=True)
    check_schema(rule, data.schema)
    pieces = [data] if isinstance(data, pa.Table) else data
    return _joined(passing(rule, piece) for piece in pieces)


def filtered(rule: Rule, data: Any) -> pa.Table | pa.RecordBatch | pa.RecordBatchReader:
    """The rows that pass: a table from data in memory, and a lazy reader from anything else."""
    rule = rule.having(rule.clauses)
    if is_in_memory(data):
        table = data if isinstance(data, pa.RecordBatch) else open_table(data, expected=rule.columns)
        check_schema(rule, table.schema)
        return kept_rows(table, passing(rule, table))
    reader = stream(data, expected=rule.columns)
    check_schema(rule, reader.schema)
    kept = (kept_rows(batch, passing(rule, batch)) for batch in reader)
    return pa.RecordBatchReader.from_batches(reader.schema, kept)


def kept_rows(rows: pa.Table | pa.RecordBatch, passed: Cells) -> pa.Table | pa.RecordBatch:
    """Arrow cannot filter a table that has runs, or the string views that Polars uses throughout."""
    try:
        return rows.filter(passed)
    except pa.ArrowNotImplementedError:
        return type(rows).from_arrays([_kept(column, passed) for column in rows.columns], schema=rows.schema)


def _kept(column: Cells, passed: Cells) -> Cells:
    if pa.types.is_run_end_encoded(column.type):
        return pc.run_end_encode(_kept(pc.run_end_decode(column), passed), column.type.run_end_type)
    return column.cast(_without_views(pa.field("", column.type)).type).filter(passed).cast(column.type)


def _without_views(field: pa.Field) -> pa.Field:
    kind = field.type
    if kind in (pa.string_view(), pa.binary_view()):
        kind = pa.large_string() if kind == pa.string_view() else pa.large_binary()
    elif isinstance(kind, pa.StructType):
        kind = pa.struct(map(_without_views, kind.fields))
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        kind = pa.large_list(_without_views(kind.value_field))
    return field.with_type(kind)


def check_schema(rule: Rule, schema: pa.Schema) -> None:
    """Refuse data in which a column of the rule is missing, doubled or of another kind."""
    for column in rule.columns:
        found = schema.get_all_field_indices(column.name)
        if not found:
            step = suggestion(column.name, schema.names, "add it, or learn the rule again.")
            raise InputError(f"The rule tests column {column.name!r}, which the data lacks; {step}")
        if len(found) > 1:
            raise InputError(f"The data has {len(found)} columns named {column.name!r}; rename all but one.")
        field = schema.field(found[0])
        if not can_hold(field, column):
            raise InputError(
                f"Column {column.name!r} was {column.type} when the rule was made, and is now "
                f"{column_type(field) or field.type}; cast it back, or learn the rule again."
            )


def passing(rule: Rule, rows: pa.Table | pa.RecordBatch) -> Cells:
    """Whether each row passes, where `check_schema` has accepted the rows."""

    def test(condition: Condition) -> Cells:
        return _passes(rule.column(condition.column), condition, rows[condition.column])

    if not rule.clauses or not all(rule.clauses):
        return pa.repeat(not rule.clauses, rows.num_rows)
    return _decided(reduce(pc.and_, (reduce(pc.or_kleene, map(test, clause)) for clause in rule.clauses)))


def condition_mask(column: Column, condition: Condition, array: Cells) -> Cells:
    """Whether each stored cell passes one condition. Never null."""
    return _decided(_passes(column, condition, array))


def _decided(passed: Cells) -> Cells:
    return pc.and_kleene(passed, passed.is_valid()) if passed.null_count else passed


def _passes(column: Column, condition: Condition, array: Cells) -> Cells:
    """As in SQL, null stands for false here: a rule has no negation that could turn it."""
    if isinstance(array, pa.ChunkedArray):
        return _joined(_passes(column, condition, chunk) for chunk in array.chunks)
    if array.null_count == len(array):
        return pa.repeat(condition.missing, len(array))
    if isinstance(array, pa.DictionaryArray) and len(array.dictionary) <= len(array):
        passed = _passes(column, condition, array.dictionary).take(array.indices)
        return pc.or_kleene(passed, array.indices.is_null()) if condition.missing else passed
    array = cells(column, array) if column.date_format or column.encoding == "json" else plain(array)
    if column.type == "float32" and array.type == pa.float64():
        array = array.cast(pa.float32())
    passed = _test(condition, array, column.separator)
    if condition.missing:
        return pc.or_kleene(passed, array.is_null(nan_is_null=True))
    if isinstance(condition, NoneOf | HasNone) or getattr(condition, "outside", False):
        return pc.and_not(passed, array.is_null(nan_is_null=True))
    return passed


def _test(condition: Condition, array: pa.Array, separator: str | None) -> pa.Array:
    """Whether each cell passes, of those that are not missing."""
    match condition:
        case OneOf():
            return _is_in(array, condition.values)
        case NoneOf():
            return pc.invert(_is_in(array, condition.values))
        case HasAny():
            return _has_any(array, condition.tags, separator)
        case HasNone():
            return pc.invert(_has_any(array, condition.tags, separator))
        case Range():
            ends = (
                (condition.low, True, condition.includes_low),
                (condition.high, False, condition.includes_high),
            )
            sides = [beyond(array, at, above=up, inclusive=on) for at, up, on in ends if at is not None]
            inside = reduce(pc.and_, sides) if sides else pc.equal(array, array)
            return pc.invert(inside) if condition.outside else inside


def _is_in(array: pa.Array, values: tuple[Value, ...]) -> pa.Array:
    return among(array, tuple(values)) if values else pa.repeat(False, len(array))


def _has_any(array: pa.Array, tags: tuple[str, ...], separator: str | None) -> pa.Array:
    if separator and len(tags) <= _MOST_IN_PATTERN:  # quicker than splitting
        whole = [re.escape(tag) for tag in tags if tag and tag == tag.strip(" ") and separator not in tag]
        mark = re.escape(separator)
        pattern = f"(?:^|{mark}) *(?:{'|'.join(whole)}) *(?:{mark}|$)"
        return pc.match_substring_regex(array, pattern) if whole else pa.repeat(False, len(array))
    lists = split(array, separator) if separator else array
    offsets = lists.offsets.to_numpy()
    items = lists.values[offsets[0] : offsets[-1]]
    hits = pc.indices_nonzero(_is_in(items, tags)).to_numpy().astype(offsets.dtype) + offsets[0]
    found = np.zeros(len(lists), bool)
    found[np.searchsorted(offsets, hits, side="right") - 1] = True
    return pc.and_(pa.array(found), lists.is_valid())


def _joined(masks: Iterable[Cells]) -> pa.ChunkedArray:
    chunks = [chunk for piece in masks for chunk in getattr(piece, "chunks", [piece])]
    return pa.chunked_array(chunks, pa.bool_())
