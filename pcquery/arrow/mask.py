"""Apply rules and scores to Arrow data, with Arrow's own kernels."""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, column_type, is_nested, without_views
from pcquery.arrow.joins import UNLINKED, LinkedRows
from pcquery.arrow.values import ArrowRows, can_read
from pcquery.errors import InputError, suggestion
from pcquery.rules.conditions import Condition
from pcquery.rules.expressions import Expression
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Line, Query, Score, Scorecard


def kept_rows(rows: ArrowRows, passed: Cells) -> ArrowRows:
    """Filter rows, even with run-end encoding or Polars's string views, which Arrow cannot filter."""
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


def check_schema(rule: Rule, schema: pa.Schema, table: str = "") -> None:
    """Refuse data in which a column of the rule is missing, doubled or of another kind.

    `table` is the name of the data, if it is a linked table.
    """
    for feature in rule.features:
        for column in feature.columns:
            field, name = _only_field(column.name, schema, table), _full_name(column.name, table)
            read = StoredColumn(column) if isinstance(feature.expression, Linked) else feature.expression
            if can_read(read, column, field):
                continue
            if is_nested(field.type):
                raise InputError(
                    f"Column {name!r} no longer holds {feature.expression.wording} as it did when the "
                    "rule was made; restore that, or learn the rule again."
                )
            raise InputError(
                f"Column {name!r} was {column.type} when the rule was made, and is now "
                f"{column_type(field) or field.type}; cast it back, or learn the rule again."
            )


def _full_name(column: str, table: str) -> str:
    return f"{table}.{column}" if table else column


def _only_field(name: str, schema: pa.Schema, table: str) -> pa.Field:
    found = schema.get_all_field_indices(name)
    if not found:
        step = suggestion(name, schema.names, "add it, or learn the rule again.")
        raise InputError(f"The rule tests column {_full_name(name, table)!r}, which the data lacks; {step}")
    if len(found) > 1:
        raise InputError(f"The data has {len(found)} columns named {name!r}; rename all but one.")
    return schema.field(found[0])


def passing(rule: Rule, rows: ArrowRows, linked: LinkedRows = UNLINKED) -> Cells:
    """Tell whether each row passes, never with a null. `check_schema` must have accepted the rows."""

    def test(condition: Condition) -> Cells:
        return linked.passes(rule.feature(condition.feature).expression, condition, rows)

    if not rule.clauses or not all(rule.clauses):
        return pa.repeat(not rule.clauses, rows.num_rows)
    passed = reduce(pc.and_, (reduce(pc.or_kleene, map(test, clause)) for clause in rule.clauses))
    return pc.and_kleene(passed, passed.is_valid()) if passed.null_count else passed


def points(score: Score, rows: ArrowRows, linked: LinkedRows = UNLINKED) -> np.ndarray:
    """Compute each row's score. `check_schema` must have accepted the rows."""
    card, tally = score.card, Tally(score.card, rows, linked)
    total = tally.total(card.lines, 0)
    total += np.asarray(passing(score.rule, rows, linked)) * np.int32(card.rule_points)
    if card.branches:
        total += np.max([tally.total(branch.lines, branch.base) for branch in card.branches], axis=0)
    return total.astype(np.int64)


def selected(query: Query, rows: ArrowRows, linked: LinkedRows = UNLINKED) -> Cells:
    """Tell whether each row passes the query's rule, and reaches its floor or was added."""
    passed = passing(query.rows, rows, linked)
    if query.floor is None:
        return passed
    reaches = pa.array(points(query.floor.score, rows, linked) >= query.floor.least)
    return pc.and_(passed, pc.or_(reaches, passing(query.added, rows, linked)) if query.added else reaches)


class Tally:
    """A tally adds up the points that some rows get from a scorecard's lines."""

    def __init__(self, card: Scorecard, rows: ArrowRows, linked: LinkedRows) -> None:
        @cache  # lines on one feature share their test for a missing value
        def passed(expression: Expression, condition: Condition) -> np.ndarray:
            found = linked.passes(expression, condition, rows)
            return np.asarray(found.fill_null(False) if found.null_count else found, bool)

        self._card, self._rows, self._linked, self._passed = card, rows, linked, passed

    def of_line(self, line: Line) -> np.ndarray:
        expression = self._card.feature(line).expression
        found = self._passed(expression, line.condition) * np.int32(line.points)
        if span := line.span:
            values = self._linked.values(expression, self._rows).fill_null(0).to_numpy()
            found *= (np.minimum(values, span[1]) - span[0]).astype(np.int32)
        if line.if_missing and (missing := self._passed(expression, self._card.absence(line))).any():
            found[missing] = line.if_missing
        return found

    def total(self, lines: Sequence[Line], base: int) -> np.ndarray:
        total = np.full(len(self._rows), base, np.int32)
        for line in lines:
            total += self.of_line(line)
        return total
