"""A hand-written WHERE clause as a rule about one table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import pyarrow as pa

from pcquery.arrow.cells import column_type, present
from pcquery.concept.records import Origin
from pcquery.features.names import resolve
from pcquery.features.roles import feature_for
from pcquery.logic.features import Feature
from pcquery.logic.rule import Rule
from pcquery.sources.source import Source
from pcquery.sqlgen.parse import parse_rule
from pcquery.sqlgen.reading import named_columns, read_predicate, tag_columns

_GLIMPSE = 5_000  # rows, to tell whether a text holds tags or dates


def parse_where(source: Source, predicate: str, known: Sequence[Feature] = ()) -> Rule:
    """A column is read through its `known` features, or else as a sample of it suggests."""
    test = read_predicate(predicate, "duckdb")
    as_tags, features = tag_columns(test), []

    @cache
    def glimpse() -> pa.Table:
        return source.sample(_GLIMPSE)

    for name in dict.fromkeys(resolve(name, source.schema) for name, _ in named_columns(test)):
        field = source.schema.field(name)
        cells = glimpse()[name] if column_type(field) == "text" else None
        found = [feature for feature in known if name in (column.name for column in feature.columns)]
        found.sort(key=lambda feature: feature.name != name)  # a bare column means the stored one, if any
        if not found:
            found.append(_with_values(feature_for(field, cells), source))
        if name.lower() in as_tags and all(feature.role != "tags" for feature in found):
            found.insert(0, feature_for(field, cells, "tags"))
        features += found
    return parse_rule(predicate, features)


def _with_values(feature: Feature, source: Source) -> Feature:
    """The categories there are now, by which entropy is measured and later ones are known to be new."""
    if feature.role != "category":
        return feature
    cells = present(source.distinct(feature.expression.column.name, _GLIMPSE)["value"]).unique()
    values = tuple(sorted(cells.drop_null().to_pylist())) if len(cells) < _GLIMPSE else ()
    return replace(feature, values=values, size=max(len(cells), 2))


def population_of(source: Source, origin: Origin) -> Source:
    """The rows that learning chose from. A rule that was edited since may reach past them."""
    where = origin.options and not origin.edited and origin.options.where
    return source.within(parse_where(source, where)) if where else source
