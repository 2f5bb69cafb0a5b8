"""Each kind of expression on Arrow data."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import TAGS, Cells, by_value, can_hold, column_type, plain, present
from pcquery.arrow.compare import among
from pcquery.arrow.texts import json_lists, keep_items, parse_times, split
from pcquery.logic.columns import Column
from pcquery.logic.expressions import ISO, Expression, ParsedDate, SplitText, StoredColumn
from pcquery.logic.features import Feature

_MAX_TAGS_IN_PATTERN = 50  # up to here, one regular expression is quicker than splitting the text


def feature_values(feature: Feature, rows: pa.Table) -> pa.Array:
    """The feature's value for each row: null where it is missing, and a list where it is tags."""
    return expression_values(feature.expression, rows[feature.expression.column.name])


def expression_values(expression: Expression, cells: Cells) -> pa.Array:
    """The same, from the cells of the expression's column."""
    array = present(cells)
    match expression:
        case StoredColumn() if expression.type == "list":
            lists = array if array.type == TAGS else by_value(array, json_lists)
            return keep_items(lists, lists.flatten().is_valid())
        case StoredColumn():
            return array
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


def arrow_operand(expression: Expression, cells: pa.Array) -> ArrowOperand:
    match expression:
        case StoredColumn() if expression.column.storage != "json":
            return ArrowOperand(plain(cells), _list_has_any)
        case SplitText():
            return ArrowOperand(plain(cells), partial(_text_has_any, expression))
        case StoredColumn() | ParsedDate():
            return ArrowOperand(expression_values(expression, cells), _list_has_any)
        case _:
            assert_never(expression)


def can_read(expression: Expression, column: Column, field: pa.Field) -> bool:
    """Whether the expression can take one of its columns from this field."""
    match expression:
        case ParsedDate() if expression.format == ISO and column_type(field) == "date":
            return True  # whoever loaded the data has parsed it already
        case StoredColumn() | SplitText() | ParsedDate():
            return can_hold(field, column)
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
