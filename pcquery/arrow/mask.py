"""A rule applied to Arrow data, with Arrow's own kernels."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells, column_type, is_nested, without_views
from pcquery.arrow.expressions import can_read
from pcquery.arrow.linked import UNLINKED, LinkedRows
from pcquery.errors import InputError, suggestion
from pcquery.rules.conditions import Condition
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.rule import Rule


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


def passing(rule: Rule, rows: pa.Table | pa.RecordBatch, linked: LinkedRows = UNLINKED) -> Cells:
    """Whether each row passes, where `check_schema` has accepted the rows. Never null."""

    def test(condition: Condition) -> Cells:
        return linked.passes(rule.feature(condition.feature).expression, condition, rows)

    if not rule.clauses or not all(rule.clauses):
        return pa.repeat(not rule.clauses, rows.num_rows)
    passed = reduce(pc.and_, (reduce(pc.or_kleene, map(test, clause)) for clause in rule.clauses))
    return pc.and_kleene(passed, passed.is_valid()) if passed.null_count else passed
