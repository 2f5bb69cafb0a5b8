"""Read a typed WHERE clause as a rule about a table. This shows a `Source` to the readers in `sql/read/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from pcquery.arrow.arrays import column_type, present
from pcquery.arrow.joins import distinct_keys, keys_of
from pcquery.concept.options import Options
from pcquery.concept.records import Origin
from pcquery.data.link_graph import LinkGraph, find_routes
from pcquery.data.link_names import given_links
from pcquery.data.profile.column_names import column_named
from pcquery.data.profile.contents import fields_in
from pcquery.data.profile.mentions import cell_features, formulas, mentioned_columns
from pcquery.data.profile.roles import feature_for
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import option
from pcquery.rules.columns import Column
from pcquery.rules.expressions import StoredColumn
from pcquery.rules.links import Route, path_names
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import dotted, folded
from pcquery.rules.typed_names import find_name, matching_names
from pcquery.sql.names import split_name
from pcquery.sql.nodes import Node
from pcquery.sql.read.on_table import read_where
from pcquery.sql.read.trees import read_predicate

_SAMPLE_ROWS = 5_000  # enough to tell whether a text holds tags or dates, and whether a key repeats


def parse_where(
    source: Source,
    predicate: str,
    known: Sequence[Feature] = (),
    derive: Mapping[str, str] | None = None,
    links: Sequence[str] = (),
) -> Rule:
    """Read a condition in DuckDB's SQL. It may use the formulas in `derive` by their names.

    A column is read through its `known` features, or else as a sample of the table suggests. A linked
    table is reached as learning would reach it, given these `links`.
    """
    test, table = read_predicate(predicate, "duckdb"), _SampledTable(source, links)
    return read_where(table, test, known, formulas(table.sample, derive) if derive else ())


def population_rule(source: Source, options: Options) -> Rule:
    """Return the rule for the rows that the option `where` admits, pinned to `today` if that is set."""
    if not options.where:
        return Rule()
    return parse_where(source, options.where, derive=options.derive, links=options.links).pinned(
        options.today
    )


def population_of(source: Source, origin: Origin) -> Source:
    """Narrow a table to the rows that learning chose from, unless an edited rule may reach past them."""
    if origin.options and not origin.edited:
        return source.within(population_rule(source, origin.options))
    return source


@dataclass(frozen=True)
class _SampledTable:
    """This is a `ReadableTable` that fetches a sample only if a column's type does not tell enough."""

    source: Source
    links: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.source.name

    @cached_property
    def sample(self) -> pa.Table:
        return bounded_sample(self.source, _SAMPLE_ROWS)

    def sibling(self, name: str) -> "_SampledTable":
        return _SampledTable(self.source.sibling(name))

    def column(self, name: str) -> Column:
        return column_named(name, self.source.schema)

    def mentioned_columns(self, test: Node, besides: Iterable[str]) -> list[str]:
        return mentioned_columns(test, self.source.schema, besides)

    def cell_features(self, column: str) -> list[Feature]:
        return cell_features(self._rows_to_judge(column), column)

    def tag_feature(self, column: str) -> Feature:
        return feature_for(self.source.schema.field(column), self._rows_to_judge(column)[column], "tags")

    def with_values(self, feature: Feature) -> Feature:
        """Note today's categories. Entropy is measured by them, and later ones are known to be new."""
        if feature.role != "category" or not isinstance(feature.expression, StoredColumn):
            return feature
        cells = present(self.source.distinct(feature.expression.column.name, _SAMPLE_ROWS)["value"]).unique()
        values = tuple(sorted(cells.drop_null().to_pylist())) if len(cells) < _SAMPLE_ROWS else ()
        return replace(feature, values=values, size=max(len(cells), 2))

    @cached_property
    def _routes(self) -> list[Route]:
        graph = LinkGraph(self.source, given_links(self.links, self.source), barred=())
        return find_routes(graph, lambda link: True)

    def route(self, names: Sequence[str]) -> tuple[Route, int] | None:
        """Find a route by the names of its joins, as a rule prints them, or by its last table."""
        siblings, typed = self.source.siblings, [folded(name) for name in names[:-1]]
        if not typed or siblings is None or folded(split_name(siblings.own_name() or "data")[-1]) in typed:
            return None
        if matching_names(names[0], self.source.schema.names) and self._has_fields(names[0]):
            return None
        for count in range(len(typed), 0, -1):
            by_path = [one for one in self._routes if [*map(folded, path_names(one.path))] == typed[:count]]
            by_table = [
                one
                for one in self._routes
                if [*map(folded, split_name(one.path[-1].table))][-count:] == typed[:count]
            ]
            found = by_path or [one for one in by_table if len(one.path) == len(by_table[0].path)]
            if len(found) > 1:
                ways = " or ".join(dotted(path_names(one.path)) for one in found[:2])
                raise InputError(f"Several links lead to {names[count - 1]!r}; name one, as {ways}.")
            if found:
                return found[0], count
        if len(names) == 2 and find_name(names[0], siblings.columns()):
            raise InputError(f"No link is known to the table {names[0]!r}; name one with {option('links')}.")
        return None

    def _has_fields(self, name: str) -> bool:
        column = self.column(name).name
        return bool(fields_in(self.source.schema.field(column), self._rows_to_judge(column)[column]))

    def is_unique(self, key: Sequence[Column]) -> bool:
        rows = self.source.only([column.name for column in key]).head(_SAMPLE_ROWS).drop_null()
        return len(distinct_keys(keys_of(rows, key))[0]) == len(rows)

    def _rows_to_judge(self, column: str) -> pa.Table:
        schema = self.source.schema
        return self.sample if column_type(schema.field(column)) in (None, "text") else schema.empty_table()
