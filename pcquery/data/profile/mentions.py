"""The columns, fields and formulas that options and hand-written SQL mention."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.arrow.values import values_of
from pcquery.data.profile import roles
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.contents import fields_in
from pcquery.errors import InputError
from pcquery.rules.expressions import ParsedNumber
from pcquery.rules.rule import Feature
from pcquery.rules.text import folded
from pcquery.rules.typed_names import matching_names
from pcquery.sql.nodes import Node
from pcquery.sql.read.parse import parse_formula
from pcquery.sql.read.trees import name_parts, read_expression


def stored_names(names: Sequence[str], schema: pa.Schema) -> list[str]:
    """Resolve the names of whole columns, and pass over those of fields, such as ``meta.plan``."""
    return [resolve(name, schema) for name in names if not parent_column(name, schema)]


def parent_column(name: str, schema: pa.Schema) -> str | None:
    """Return the column that holds the field of this name, or None if the name is not that of a field."""
    if "." not in name or matching_names(name, schema.names):
        return None
    return next((column for column in schema.names if folded(name).startswith(folded(column) + ".")), None)


def cell_features(sample: pa.Table, name: str) -> list[Feature]:
    """Return a column's default feature, if a rule can test it whole, and then those of its fields."""
    column = sample.schema.field(name)
    fields = [
        roles.examine(field, values_of(field, sample), None).feature
        for field in fields_in(column, sample[name])
    ]
    if fields and column_type(column) is None:
        return fields
    own = roles.feature_for(column, sample[name])
    as_text = [Feature(own.expression.of, "category")] if isinstance(own.expression, ParsedNumber) else []
    return [own, *as_text, *fields]


def formulas(sample: pa.Table, derive: Mapping[str, str]) -> list[Feature]:
    """Parse the user's formulas, which `derive` gives as SQL by their titles."""
    found = []
    for title, sql in derive.items():
        if matching_names(title, sample.schema.names):
            raise InputError(
                f"The table has a column named {title!r} already; give the formula another name."
            )
        names = mentioned_columns(read_expression(sql), sample.schema)
        formula = parse_formula(sql, title, [cell for name in names for cell in cell_features(sample, name)])
        found.append(Feature(formula, "category" if formula.type == "boolean" else "range"))
    return found


def mentioned_columns(tree: Node, schema: pa.Schema, besides: Iterable[str] = ()) -> list[str]:
    """Return the columns that some SQL reads, whole or through their fields, other than those `besides`."""
    known, others = set(map(folded, schema.names)), set(map(folded, besides))
    names = (
        next((part for part in parts[:-1] if folded(part) in known and _may_nest(schema, part)), parts[-1])
        for parts in name_parts(tree)
    )
    return list(dict.fromkeys(resolve(name, schema) for name in names if folded(name) not in others))


def _may_nest(schema: pa.Schema, name: str) -> bool:
    return column_type(schema.field(resolve(name, schema))) in (None, "text")
