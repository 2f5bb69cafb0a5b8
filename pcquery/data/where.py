"""A hand-written WHERE clause as a rule about one table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.arrays import column_type, present
from pcquery.concept.options import Options
from pcquery.concept.records import Origin
from pcquery.data.profile.mentions import cell_features, formulas, mentioned_columns
from pcquery.data.profile.roles import feature_for
from pcquery.data.source import Source
from pcquery.data.subqueries import SubqueryReader
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.formulas import Formula
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.expressions.texts import TextPieces
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.nodes import Node
from pcquery.sql.read.parse import rule_of
from pcquery.sql.read.subquery import outermost_subqueries
from pcquery.sql.read.trees import read_predicate, tag_columns

_GLIMPSE = 5_000  # rows, to tell whether a text holds tags or dates


def parse_where(
    source: Source, predicate: str, known: Sequence[Feature] = (), derive: Mapping[str, str] | None = None
) -> Rule:
    """A column is read through its `known` features, or else as a sample of it suggests."""
    return _read_where(source, read_predicate(predicate, "duckdb"), known, derive)


def _read_where(
    source: Source, test: Node, known: Sequence[Feature], derive: Mapping[str, str] | None = None
) -> Rule:
    test, reader, subqueries = exp.Paren(this=test), SubqueryReader(source, known, _read_where), {}
    for number, node in enumerate(outermost_subqueries(test)):
        subqueries[f"q{number}"] = partial(reader.rule, node)
        node.replace(exp.Placeholder(this=f"q{number}"))
    as_tags, schema = tag_columns(test), source.schema

    @cache
    def glimpse() -> pa.Table:
        return source.sample(_GLIMPSE)

    known = [each for each in known if not isinstance(each.expression, Linked)]
    titled = [each for each in known if isinstance(each.expression, Formula)]
    titled += formulas(glimpse(), derive) if derive else []
    features = []
    for name in mentioned_columns(test, schema, besides=(each.expression.label for each in titled)):
        rows = glimpse() if column_type(schema.field(name)) in (None, "text") else schema.empty_table()
        found = [feature for feature in known if name in (column.name for column in feature.columns)]
        found.sort(key=lambda feature: feature.name != name)  # a bare column means the stored one, if any
        read = {each.expression.label for each in found if not isinstance(each.expression, TextPieces)}
        found += [
            _with_values(each, source)
            for each in cell_features(rows, name)
            if each.expression.label not in read
        ]
        is_split = any(each.role == "tags" and not isinstance(each.expression, TextPieces) for each in found)
        if name.lower() in as_tags and not is_split:
            found.insert(0, feature_for(schema.field(name), rows[name], "tags"))
        features += found
    return rule_of(test, [*features, *titled], subqueries)


def population_rule(source: Source, options: Options) -> Rule:
    if not options.where:
        return Rule()
    return parse_where(source, options.where, derive=options.derive).pinned(options.today)


def _with_values(feature: Feature, source: Source) -> Feature:
    """The categories there are now, by which entropy is measured and later ones are known to be new."""
    if feature.role != "category" or not isinstance(feature.expression, StoredColumn):
        return feature
    cells = present(source.distinct(feature.expression.column.name, _GLIMPSE)["value"]).unique()
    values = tuple(sorted(cells.drop_null().to_pylist())) if len(cells) < _GLIMPSE else ()
    return replace(feature, values=values, size=max(len(cells), 2))


def population_of(source: Source, origin: Origin) -> Source:
    """The rows that learning chose from. A rule that was edited since may reach past them."""
    return (
        source.within(population_rule(source, origin.options))
        if origin.options and not origin.edited
        else source
    )
