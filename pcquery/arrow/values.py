"""Evaluate each kind of expression within a row on Arrow data, and test a condition on it.

An expression is evaluated in two stages: `input_cells` gets what its last step starts from, and
`expression_values` takes that step. In between, `passes` can test a dictionary once instead of every row.
"""

import re
from collections.abc import Iterable
from functools import partial, reduce
from typing import TypeAlias, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import date_part, days_between, doubles, formula_values
from pcquery.arrow.arrays import TAGS, Cells, by_value, can_hold, column_type, plain, present
from pcquery.arrow.compare import among, beyond
from pcquery.arrow.moments import has_cutoffs, known_dates, moved_to
from pcquery.arrow.nested import field_values, has_field
from pcquery.arrow.strings import (
    has_pieces,
    json_lists,
    keep_items,
    numbers_in,
    parse_times,
    pieces_of,
    quantities,
    split,
    tags_of,
)
from pcquery.arrow.vectors import closeness_values
from pcquery.rules.columns import NUMBER_TYPES, Column, ValueType
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import (
    ISO,
    Closeness,
    Formula,
    ParsedDate,
    ParsedNumber,
    SplitText,
    StoredColumn,
    TextMatch,
)
from pcquery.rules.expressions.cells import Field
from pcquery.rules.expressions.dates import Age, DatePart, is_dated, utc_today
from pcquery.rules.expressions.linked import RowExpression
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces

_MAX_TAGS_IN_PATTERN = 50  # up to here, one regular expression is quicker than splitting the text
_EMPTY_TYPES: dict[ValueType, pa.DataType] = {
    "boolean": pa.bool_(), "list": TAGS, "text": pa.string(),
    "date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us", "UTC"),
}  # fmt: skip
ArrowRows: TypeAlias = pa.Table | pa.RecordBatch


def values_of(expression: RowExpression, rows: ArrowRows) -> pa.Array:
    return expression_values(expression, input_cells(expression, rows))


def input_cells(expression: RowExpression, rows: ArrowRows) -> Cells:
    """Return what the last step of an expression starts from. Where that is missing, so is the value."""
    match expression:
        case StoredColumn() | Field():
            return rows[expression.column.name]
        case Formula():
            return formula_values(expression, lambda operand: _known_values(operand, rows), len(rows))
        case Closeness():
            return closeness_values(expression, rows)
        case (
            SplitText()
            | ParsedDate()
            | ParsedNumber()
            | TextPieces()
            | TextLength()
            | TextMatch()
            | Quantity()
        ):
            inner = expression.of
            return input_cells(inner, rows) if isinstance(inner, StoredColumn) else typed_values(inner, rows)
        case Age() if has_cutoffs(rows):
            return moved_to(expression.today or utc_today(), _known_values(expression.of, rows), rows)
        case DatePart() | Age():
            return _known_values(expression.of, rows)
        case _:
            assert_never(expression)


def _known_values(expression: RowExpression, rows: ArrowRows) -> pa.Array:
    """Return an expression's values. In rows that have cutoffs, a date is missing until it has passed."""
    values = typed_values(expression, rows)
    return known_dates(values, rows) if is_dated(expression) and values.null_count < len(values) else values


def typed_values(expression: RowExpression, rows: ArrowRows) -> pa.Array:
    """Return an expression's values, and give them a type if they are all missing and came without one."""
    values = values_of(expression, rows)
    is_empty = values.null_count == len(values)
    return pa.nulls(len(values), _EMPTY_TYPES.get(expression.type, pa.float64())) if is_empty else values


def expression_values(expression: RowExpression, cells: Cells) -> pa.Array:
    """Compute an expression's values from its `input_cells`."""
    array = present(cells)
    match expression:
        case StoredColumn() if expression.type == "list":
            lists = array if array.type == TAGS else by_value(array, json_lists)
            return keep_items(lists, lists.flatten().is_valid())
        case StoredColumn() | Formula() | Closeness():
            return array
        case Field():
            return field_values(expression, array)
        case TextPieces():
            return pieces_of(expression, array)
        case TextLength():
            return pc.utf8_length(array).cast(pa.int64())
        case Quantity():
            return by_value(array, partial(quantities, expression))
        case ParsedNumber() if array.type != pa.string():
            return doubles(array)
        case ParsedNumber():
            return by_value(array, partial(numbers_in, expression))
        case TextMatch():
            return pc.match_substring_regex(
                pc.utf8_lower(array) if expression.any_case else array, expression.regex
            )
        case DatePart():
            return date_part(expression.part, array, expression.zone)
        case Age():
            days = days_between(array, pa.repeat(expression.today or utc_today(), len(array)))
            return pc.if_else(pc.less(days, 0), None, days) if expression.is_past else days
        case SplitText():
            return tags_of(expression, array)
        case ParsedDate() if expression.format == ISO:
            texts = array.cast(pa.string())
            return pc.if_else(pc.and_(pc.greater_equal(texts, "0"), pc.less(texts, ":")), texts, None)
        case ParsedDate():
            return by_value(array, lambda texts: parse_times(texts, expression.format).cast(pa.date32()))
        case _:
            assert_never(expression)


def _tested_values(expression: RowExpression, cells: pa.Array) -> pa.Array:
    """Return what a condition runs on, skipping the parts of `expression_values` that a test does not need.

    A missing value is null or NaN.
    """
    is_stored = isinstance(expression, StoredColumn) and expression.column.storage != "json"
    is_searched = isinstance(expression, SplitText | TextPieces)
    values = plain(cells) if is_stored or is_searched else expression_values(expression, cells)
    is_widened = expression.type == "float32" and values.type == pa.float64()
    return values.cast(pa.float32()) if is_widened else values


def can_read(expression: RowExpression, column: Column, field: pa.Field) -> bool:
    """Tell whether the expression can take one of its columns from this field."""
    match expression:
        case StoredColumn() | Closeness():
            return can_hold(field, column)
        case Field():
            if column_type(field) == "text":
                return expression.with_columns(lambda _: Column(column.name, "text")).is_valid
            return has_field(field.type, expression)
        case Formula():
            read = (step.operand for step in expression.steps if step.operand)
            return all(can_read(operand, column, field) for operand in read if column in operand.columns)
        case ParsedDate(of=StoredColumn()) if expression.format == ISO and column_type(field) == "date":
            return True  # whoever loaded the data has parsed it already
        case ParsedNumber(of=StoredColumn()) if column_type(field) in NUMBER_TYPES:
            return True
        case _:
            return can_read(expression.of, column, field)


def _text_has_any(expression: SplitText, texts: pa.Array, tags: tuple[str, ...]) -> pa.Array:
    if len(pieces := expression.pieces_for(tags)) > _MAX_TAGS_IN_PATTERN:
        return _list_has_any(split(texts, expression.separator), tuple(pieces))
    choices = "|".join(map(re.escape, pieces))
    mark = re.escape(expression.separator)
    pattern = f"(?:^|{mark}) *(?:{choices}) *(?:{mark}|$)"
    return pc.match_substring_regex(texts, pattern) if choices else pa.repeat(False, len(texts))


def _list_has_any(lists: pa.Array, tags: tuple[str, ...]) -> pa.Array:
    offsets = lists.offsets.to_numpy()
    items = lists.values[offsets[0] : offsets[-1]]
    hits = pc.indices_nonzero(among(items, tags)).to_numpy().astype(offsets.dtype) + offsets[0]
    found = np.zeros(len(lists), bool)
    found[np.searchsorted(offsets, hits, side="right") - 1] = True
    return pc.and_(pa.array(found), lists.is_valid())


def join_masks(masks: Iterable[Cells]) -> pa.ChunkedArray:
    chunks = [chunk for piece in masks for chunk in getattr(piece, "chunks", [piece])]
    return pa.chunked_array(chunks, pa.bool_())


def passes(expression: RowExpression, condition: Condition, cells: Cells) -> Cells:
    """Tell which cells pass a condition. As in SQL, null stands for false: no negation could turn it."""
    if isinstance(cells, pa.ChunkedArray):
        return join_masks(passes(expression, condition, chunk) for chunk in cells.chunks)
    if cells.null_count == len(cells):
        return pa.repeat(condition.missing, len(cells))
    if isinstance(cells, pa.DictionaryArray) and len(cells.dictionary) <= len(cells):
        passed = passes(expression, condition, cells.dictionary).take(cells.indices)
        return pc.or_kleene(passed, cells.indices.is_null()) if condition.missing else passed
    values = _tested_values(expression, cells)
    if values.null_count == len(cells):
        return pa.repeat(condition.missing, len(cells))
    described = _described(expression, condition, values)
    passed = pc.invert(described) if condition.excludes else described
    if condition.missing:
        return pc.or_kleene(passed, values.is_null(nan_is_null=True))
    return pc.and_not(passed, values.is_null(nan_is_null=True)) if condition.excludes else passed


def _described(expression: RowExpression, condition: Condition, values: pa.Array) -> pa.Array:
    """Tell which present values are in the condition's set or range, or have its tags."""
    match condition:
        case OneOf() | NoneOf():
            return among(values, condition.values)
        case HasAny() | HasNone():
            if isinstance(expression, SplitText):
                return _text_has_any(expression, values, condition.tags)
            if isinstance(expression, TextPieces):
                return has_pieces(expression, values, condition.tags)
            return _list_has_any(values, condition.tags)
        case Range():
            sides = []
            if condition.low is not None:
                sides.append(beyond(values, condition.low, above=True, inclusive=condition.includes_low))
            if condition.high is not None:
                sides.append(beyond(values, condition.high, above=False, inclusive=condition.includes_high))
            return reduce(pc.and_, sides) if sides else pc.equal(values, values)
        case _:
            assert_never(condition)
