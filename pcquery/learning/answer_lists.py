"""Tell which linked tables only list the answers, and so are no evidence.

A rule that reads a copy of the examples finds the examples and little else, yet held-out examples pass it
too, so its recall looks high. No name gives such a table away. It is known by two things together: it has the
shape of a list, and its rows are mostly those of a list that pcquery knows. A table of facts, such as
refunds with their amounts, is evidence even where all its rows are examples.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.concept.concept import Concept, from_json
from pcquery.concept.ranking import query_of
from pcquery.data.fetching import members, passing_in
from pcquery.data.link_graph import LinkGraph
from pcquery.data.profile.column_names import name_words
from pcquery.data.source import Source
from pcquery.errors import InputError, PCQueryError
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions import Summary
from pcquery.rules.links import Join
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import SCORE_COLUMN
from pcquery.rules.text import folded
from pcquery.views.store import stores_of

_MIN_DISTINCT = 0.7  # a list names a row about once
_ORDER_WORDS = {"id", "no", "number", "position", "rank", "index", "order", "version", "score"}

# A table copies a known list if this share of its rows are on that list, beyond those that chance puts there.
_WITH_NOTES = 0.8  # It has columns of its own.
_BARE = 0.5
_BARE_NAMESAKE = 0.2  # It is also named after a table of examples, as won_2023 is after won.

_MIN_OF_VIEW = 0.6  # a snapshot has this share of its view's rows, unless it has all the view's columns
_MAX_DRIFT = 4  # and the view had no more than this many times as many rows when it was stored, or as few


@dataclass(frozen=True)
class LabelledRows:
    """These are the examples, negatives and answers among the rows of a population."""

    population: Source
    rows: pa.Table
    weight: float  # Each row stands for so many, if the examples are a sample.


@dataclass(frozen=True)
class AnswerLists:
    """These are the lists that pcquery knows: labelled rows, the tables that they came from, and views."""

    graph: LinkGraph
    labelled: LabelledRows
    tables: Collection[str]  # They gave the examples, or were excluded.

    def copies(self) -> Iterator[str]:
        """Name the tables that copy one of the lists. One whose link a person gave is taken on trust."""
        for edge in self.graph.edges(self.graph.main):
            if edge.link.basis == "given" or edge.join.table == self.graph.main:
                continue
            if edge.to_many or self.graph.distinct_share(edge.link.child, edge.link.child_key) == 1:
                with suppress(PCQueryError):
                    if self._is_copy(edge.join):
                        yield edge.join.table

    def _is_copy(self, join: Join) -> bool:
        table, key = self.graph.table(join.table), tuple(column.name for column in join.other)
        if SCORE_COLUMN in (columns := _names(table)):
            return True
        originals = [other for other in self._tables if {*map(folded, key)} <= _names(other) <= columns]
        own = columns.difference(map(folded, key), _names(self.graph.source), *map(_names, originals))
        numbers = (column.name for column in table.schema if column_type(column) in NUMBER_TYPES)
        if any(folded(name) in own and _ORDER_WORDS.isdisjoint(name_words(name)) for name in numbers):
            return False
        is_like_original = any(_names(other) == columns for other in originals)
        if not is_like_original and (
            self.graph.source.count() < _MIN_DISTINCT * table.count()
            or self.graph.distinct_share(join.table, key) < _MIN_DISTINCT
        ):
            return False
        is_namesake = any({*name_words(other.name)} < {*name_words(table.name)} for other in originals)
        least = _WITH_NOTES if own else _BARE_NAMESAKE if is_namesake else _BARE
        has_all_columns = len(_names(self.graph.source) - columns) <= len(key) < len(columns) - len(own)
        return any(share >= least for share in self._shares_on_lists(join, originals)) or any(
            self._is_snapshot(join, view, has_all_columns) for view in self._views
        )

    def _shares_on_lists(self, join: Join, originals: list[Source]) -> Iterator[float]:
        """Yield the share of a table's rows that are labelled, and that are in each of the `originals`."""
        population, rows, weight = self.labelled.population, self.labelled.rows, self.labelled.weight
        if shared := sum(passing_in(population, _has_row(join), rows).to_pylist()):
            yield self._share(join, weight * len(rows), weight * shared)
        for other in originals:
            known = population.within(_has_row(replace(join, table=other.name)))
            yield self._share(join, known.count(), known.within(_has_row(join)).count())

    def _is_snapshot(self, join: Join, view: Concept, has_all_columns: bool) -> bool:
        """Tell whether a table holds a view's rows. If the view reads the table, that is no wonder."""
        population, then = self.labelled.population, view.report.in_view or view.report.selected
        if join.table in view.rule.linked or not population.fits(view.rule):
            return False
        rows = max(population.within(_has_row(join)).count(), 1)
        if not (has_all_columns or 1 / _MAX_DRIFT <= then / rows <= _MAX_DRIFT):
            return False
        inside = members(population, query_of(view))
        now, shared = inside.count(), inside.within(_has_row(join)).count()
        is_large = has_all_columns or shared >= _MIN_OF_VIEW * min(then, now)
        return is_large and self._share(join, now, shared) >= _WITH_NOTES

    def _share(self, join: Join, known: float, shared: float) -> float:
        """Return the share of a table's rows that are `shared` with a list of `known` rows, beyond chance."""
        rows = self.labelled.population.within(_has_row(join)).count()
        by_chance = rows * known / self.labelled.population.count()
        return (shared - by_chance) / (rows - by_chance) if rows > by_chance else 0.0

    @cached_property
    def _tables(self) -> list[Source]:
        return [self.graph.table(name) for name in sorted(self.tables)]

    @cached_property
    def _views(self) -> list[Concept]:
        """Return the concepts of the table's views, with their earlier versions that had another rule."""
        found = {}
        for store in stores_of(self.graph.source.backend):
            with suppress(PCQueryError):
                for entry in filter(None, map(store.read, store.names())):
                    for concept in map(from_json, (*reversed(entry.earlier()), entry.document)):
                        if concept.origin.table == self.graph.source.name:
                            found[concept.rule.clauses, concept.ranking] = concept
        return list(found.values())


def tables_beside(source: Source, names: Iterable[str]) -> tuple[str, ...]:
    """Resolve those of some names that mean a table beside the source."""
    found = []
    for name in names:
        with suppress(InputError):
            if source.siblings and (table := source.siblings.named(name)) != source.siblings.own_name():
                found.append(table)
    return tuple(dict.fromkeys(found))


def _names(source: Source) -> set[str]:
    return set(map(folded, source.schema.names))


def _has_row(join: Join) -> Rule:
    exists = Feature(Summary((join,), "exists"), "category")
    return Rule.single(OneOf(exists.name, (True,)), exists)
