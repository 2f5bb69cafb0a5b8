"""A rule applied to Arrow data, with Arrow's own kernels."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import assert_never

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells, column_type, is_nested, without_views
from pcquery.arrow.compare import among, beyond
from pcquery.arrow.expressions import ArrowOperand, arrow_operand, can_read, input_cells
from pcquery.errors import InputError, suggestion
from pcquery.logic.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.logic.expressions import Expression
from pcquery.logic.rule import Rule


def kept_rows(rows: pa.Table | pa.RecordBatch, passed: Cells) -> pa.Table | pa.RecordBatch:
    """Arrow cannot filter a table that has runs, or the string views that Polars uses throughout."""
    try:
        return rows.filter(passed)
    except pa.ArrowNotImplementedError:
        return type(rows).from_arrays([_kept(column, passed) for column in rows.columns], schema=rows.schema)


def _kept(column: Cells, passed: Cells) -> Cells:
    if pa.types.is_run_end_encoded(column.type):
        return pc.run_end_encode(_kept(pc.run_end_decode(column), passed), column.type.run_end_type)
    filterable = without_views(pa.field("", column.type)).type
    if filterable == column.type:
        return column.filter(passed)
    views = pa.table({"": column.cast(filterable).filter(passed).cast(column.type)})
    # Arrow 24 crashes on exporting views that its own cast has made, but not on those that it has read.
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), views.schema) as writer:
        writer.write_table(views)
    return pa.ipc.open_stream(sink.getvalue()).read_all()[0].combine_chunks()


def check_schema(rule: Rule, schema: pa.Schema) -> None:
    """Refuse data in which a column of the rule is missing, doubled or of another kind."""
    for feature in rule.features:
        for column in feature.columns:
            field = _only_field(column.name, schema)
            if can_read(feature.expression, column, field):
                continue
            if is_nested(field.type):
                raise InputError(
                    f"Column {column.name!r} no longer holds {feature.expression.wording} as it did when the "
                    "rule was made; restore that, or learn the rule again."
                )
            raise InputError(
                f"Column {column.name!r} was {column.type} when the rule was made, and is now "
                f"{column_type(field) or field.type}; cast it back, or learn the rule again."
            )


def _only_field(name: str, schema: pa.Schema) -> pa.Field:
    found = schema.get_all_field_indices(name)
    if not found:
        step = suggestion(name, schema.names, "add it, or learn the rule again.")
        raise InputError(f"The rule tests column {name!r}, which the data lacks; {step}")
    if len(found) > 1:
        raise InputError(f"The data has {len(found)} columns named {name!r}; rename all but one.")
    return schema.field(found[0])


def passing(rule: Rule, rows: pa.Table | pa.RecordBatch) -> Cells:
    """Whether each row passes, where `check_schema` has accepted the rows. Never null."""

    def test(condition: Condition) -> Cells:
        expression = rule.feature(condition.feature).expression
        return _passes(expression, condition, input_cells(expression, rows))

    if not rule.clauses or not all(rule.clauses):
        return pa.repeat(not rule.clauses, rows.num_rows)
    passed = reduce(pc.and_, (reduce(pc.or_kleene, map(test, clause)) for clause in rule.clauses))
    return pc.and_kleene(passed, passed.is_valid()) if passed.null_count else passed


def join_masks(masks: Iterable[Cells]) -> pa.ChunkedArray:
    chunks = [chunk for piece in masks for chunk in getattr(piece, "chunks", [piece])]
    return pa.chunked_array(chunks, pa.bool_())


def _passes(expression: Expression, condition: Condition, cells: Cells) -> Cells:
    """As in SQL, null stands for false here: a rule has no negation that could turn it."""
    if isinstance(cells, pa.ChunkedArray):
        return join_masks(_passes(expression, condition, chunk) for chunk in cells.chunks)
    if cells.null_count == len(cells):
        return pa.repeat(condition.missing, len(cells))
    if isinstance(cells, pa.DictionaryArray) and len(cells.dictionary) <= len(cells):
        passed = _passes(expression, condition, cells.dictionary).take(cells.indices)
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
