"""Each kind of expression within a row, on Arrow data."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import TAGS, Cells, by_value, can_hold, column_type, plain, present
from pcquery.arrow.compare import among
from pcquery.arrow.dates import date_part, days_between, today
from pcquery.arrow.fields import field_values, has_field
from pcquery.arrow.formulas import formula_values
from pcquery.arrow.pieces import has_pieces, pieces_of, quantities
from pcquery.arrow.texts import json_lists, keep_items, parse_times, split
from pcquery.rules.columns import Column, ValueType
from pcquery.rules.expressions import ISO, Formula, ParsedDate, SplitText, StoredColumn
from pcquery.rules.expressions.cells import Field
from pcquery.rules.expressions.dates import Age, DatePart
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces
from pcquery.rules.expressions.within_row import RowExpression

_MAX_TAGS_IN_PATTERN = 50  # up to here, one regular expression is quicker than splitting the text


_EMPTY_TYPES: dict[ValueType, pa.DataType] = {
    "boolean": pa.bool_(), "list": TAGS, "text": pa.string(),
    "date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us", "UTC"),
}  # fmt: skip
ArrowRows: TypeAlias = pa.Table | pa.RecordBatch


def values_of(expression: RowExpression, rows: ArrowRows) -> pa.Array:
    return expression_values(expression, input_cells(expression, rows))


def input_cells(expression: RowExpression, rows: ArrowRows) -> Cells:
    """What the last step of an expression starts from. Where that is missing, so is the expression."""
    match expression:
        case StoredColumn() | Field():
            return rows[expression.column.name]
        case Formula():
            return formula_values(expression, lambda operand: typed_values(operand, rows), len(rows))
        case SplitText() | ParsedDate() | TextPieces() | TextLength() | Quantity():
            inner = expression.of
            return input_cells(inner, rows) if isinstance(inner, StoredColumn) else typed_values(inner, rows)
        case DatePart() | Age():
            return typed_values(expression.of, rows)
        case _:
            assert_never(expression)


def typed_values(expression: RowExpression, rows: ArrowRows) -> pa.Array:
    """A column with no values may have come without a type."""
    values = values_of(expression, rows)
    is_empty = values.null_count == len(values)
    return pa.nulls(len(values), _EMPTY_TYPES.get(expression.type, pa.float64())) if is_empty else values


def expression_values(expression: RowExpression, cells: Cells) -> pa.Array:
    """The expression's values, from its `input_cells`."""
    array = present(cells)
    match expression:
        case StoredColumn() if expression.type == "list":
            lists = array if array.type == TAGS else by_value(array, json_lists)
            return keep_items(lists, lists.flatten().is_valid())
        case StoredColumn() | Formula():
            return array
        case Field():
            return field_values(expression, array)
        case TextPieces():
            return pieces_of(expression, array)
        case TextLength():
            return pc.utf8_length(array).cast(pa.int64())
        case Quantity():
            return by_value(array, partial(quantities, expression))
        case DatePart():
            return date_part(expression.part, array, expression.zone)
        case Age():
            return days_between(array, pa.repeat(today(), len(array)))
        case SplitText():
            return split(array, expression.separator)
        case ParsedDate() if expression.format == ISO:
            texts = array.cast(pa.string())
            return pc.if_else(pc.and_(pc.greater_equal(texts, "0"), pc.less(texts, ":")), texts, None)
        case ParsedDate():
            return by_value(array, lambda texts: parse_times(texts, expression.format).cast(pa.date32()))
        case _:
            assert_never(expression)


@dataclass(frozen=True)
class ArrowOperand:
    """What a condition runs on. It skips the parts of `expression_values` that a test does not need."""

    values: pa.Array  # null or NaN where the value is missing
    has_any: Callable[[pa.Array, tuple[str, ...]], pa.Array]  # which of the values have one of these tags


def arrow_operand(expression: RowExpression, cells: pa.Array) -> ArrowOperand:
    match expression:
        case StoredColumn() if expression.column.storage != "json":
            return ArrowOperand(plain(cells), _list_has_any)
        case SplitText():
            return ArrowOperand(plain(cells), partial(_text_has_any, expression))
        case TextPieces():
            return ArrowOperand(plain(cells), partial(has_pieces, expression))
        case (
            StoredColumn()
            | Field()
            | ParsedDate()
            | TextLength()
            | Quantity()
            | DatePart()
            | Age()
            | Formula()
        ):
            return ArrowOperand(expression_values(expression, cells), _list_has_any)
        case _:
            assert_never(expression)


def can_read(expression: RowExpression, column: Column, field: pa.Field) -> bool:
    """Whether the expression can take one of its columns from this field."""
    match expression:
        case StoredColumn():
            return can_hold(field, column)
        case Field():
            if column_type(field) == "text":
                return expression.with_columns(lambda _: Column(column.name, "text")).is_valid
            return has_field(field.type, expression)
        case Formula():
            read = (step.operand for step in expression.steps if step.operand)
            return all(can_read(each, column, field) for each in read if column in each.columns)
        case ParsedDate(of=StoredColumn()) if expression.format == ISO and column_type(field) == "date":
            return True  # whoever loaded the data has parsed it already
        case SplitText() | ParsedDate() | TextPieces() | TextLength() | Quantity() | DatePart() | Age():
            return can_read(expression.of, column, field)
        case _:
            assert_never(expression)


def _text_has_any(expression: SplitText, texts: pa.Array, tags: tuple[str, ...]) -> pa.Array:
    if len(tags) > _MAX_TAGS_IN_PATTERN:
        return _list_has_any(split(texts, expression.separator), tags)
    choices = "|".join(re.escape(tag) for tag in tags if expression.can_give(tag))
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
