"""One condition on the cells of a row, with Arrow's own kernels."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import assert_never

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells
from pcquery.arrow.compare import among, beyond
from pcquery.arrow.expressions import ArrowOperand, arrow_operand
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions.within_row import RowExpression


def join_masks(masks: Iterable[Cells]) -> pa.ChunkedArray:
    chunks = [chunk for piece in masks for chunk in getattr(piece, "chunks", [piece])]
    return pa.chunked_array(chunks, pa.bool_())


def passes(expression: RowExpression, condition: Condition, cells: Cells) -> Cells:
    """As in SQL, null stands for false here: a rule has no negation that could turn it."""
    if isinstance(cells, pa.ChunkedArray):
        return join_masks(passes(expression, condition, chunk) for chunk in cells.chunks)
    if cells.null_count == len(cells):
        return pa.repeat(condition.missing, len(cells))
    if isinstance(cells, pa.DictionaryArray) and len(cells.dictionary) <= len(cells):
        passed = passes(expression, condition, cells.dictionary).take(cells.indices)
        return pc.or_kleene(passed, cells.indices.is_null()) if condition.missing else passed
    operand = arrow_operand(expression, cells)
    if expression.type == "float32" and operand.values.type == pa.float64():
        operand = replace(operand, values=operand.values.cast(pa.float32()))
    if operand.values.null_count == len(cells):
        return pa.repeat(condition.missing, len(cells))
    described = _described(condition, operand)
    passed = pc.invert(described) if condition.excludes else described
    if condition.missing:
        return pc.or_kleene(passed, operand.values.is_null(nan_is_null=True))
    return pc.and_not(passed, operand.values.is_null(nan_is_null=True)) if condition.excludes else passed


def _described(condition: Condition, operand: ArrowOperand) -> pa.Array:
    """Which of the values that are not missing are in the condition's set or range, or have its tags."""
    values = operand.values
    match condition:
        case OneOf() | NoneOf():
            return among(values, condition.values)
        case HasAny() | HasNone():
            return operand.has_any(values, condition.tags)
        case Range():
            ends = (
                (condition.low, True, condition.includes_low),
                (condition.high, False, condition.includes_high),
            )
            sides = [beyond(values, at, above=up, inclusive=on) for at, up, on in ends if at is not None]
            return reduce(pc.and_, sides) if sides else pc.equal(values, values)
        case _:
            assert_never(condition)
