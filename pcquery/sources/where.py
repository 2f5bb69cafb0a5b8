"""A hand-written WHERE clause as a rule about one table."""

from collections.abc import Sequence
from dataclasses import replace

from pcquery.arrow.cells import column_type, present
from pcquery.features.roles import describe_column, resolve
from pcquery.logic.columns import Column
from pcquery.logic.conditions import Rule
from pcquery.sources.source import Source
from pcquery.sqlgen.parse import parse_rule
from pcquery.sqlgen.reading import named_columns, read_predicate, tag_columns

_GLIMPSE = 5_000  # rows, to tell whether a text holds tags or dates


def parse_where(source: Source, predicate: str, known: Sequence[Column] = ()) -> Rule:
    """`known` describes some columns already; the others are described from a sample."""
    described = {column.name: column for column in known}
    test = read_predicate(predicate, "duckdb")
    names = dict.fromkeys(resolve(name, source.schema) for name, _ in named_columns(test))
    fields = [source.schema.field(name) for name in names if name not in described]
    sample = source.sample(_GLIMPSE) if any(column_type(field) == "text" for field in fields) else None
    for field in fields:
        cells = None if sample is None else sample[field.name]
        column = describe_column(field, cells, "tags" if field.name.lower() in tag_columns(test) else None)
        described[field.name] = _with_values(column, source) if column.role == "category" else column
    return parse_rule(predicate, [described[name] for name in names])


def _with_values(column: Column, source: Source) -> Column:
    """The categories there are now, by which entropy is measured and later ones are known to be new."""
    cells = present(source.distinct(column.name, _GLIMPSE)["value"]).unique()
    values = tuple(sorted(cells.drop_null().to_pylist())) if len(cells) < _GLIMPSE else ()
    return replace(column, values=values, size=max(len(cells), 2))
