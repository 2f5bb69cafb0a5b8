"""All the features across links that learning starts from."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.formulas import doubles
from pcquery.arrow.linked import LinkedRows, feature_values
from pcquery.concept.options import Options
from pcquery.learning.features.choice import LinkedFeatures
from pcquery.learning.features.cuts import axis
from pcquery.learning.features.linked.cells import (
    is_date,
    is_measure,
    is_summable,
    row_features,
    with_few_measures,
)
from pcquery.learning.features.linked.owners import Owners
from pcquery.learning.features.linked.standings import Standings
from pcquery.learning.features.linked.totals import TotalSearch
from pcquery.learning.features.linked.variables import CellVariable, SearchedRows, cost_of
from pcquery.learning.features.linked.witnesses import WitnessSearch
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Expression, Field, Lookup, RowExpression, StoredColumn, Summary
from pcquery.rules.expressions.cells import ParsedDate
from pcquery.rules.expressions.linked import Function, innermost
from pcquery.rules.expressions.texts import Quantity, TextPieces
from pcquery.rules.features import Feature, Role
from pcquery.rules.joins import JoinPath, Route
from pcquery.rules.text import printable

log = logging.getLogger("pcquery")

MAX_SUMMARIES = 40  # numbers that are handed on; each makes learning slower

# How many linked rows are looked at, or else those of how many owners, if that is more.
_GLIMPSE = (5_000, 100)  # to tell what the columns hold
_WITNESSES = (60_000, 3_000)
_TOTALS = (15_000, 1_500)

# Of a table's numbers, and of those of a parent of it, so many are tried.
_MAX_MEASURES = 40
_MAX_PARENT_MEASURES = 8

_MIN_NAMED = 0.8  # a parent's column names it if it has this many different texts for each key
_SUMMARISED = (StoredColumn, Field, ParsedDate, Quantity)  # their highest and lowest say what one bound does
# A parent's numbers are added up only from a table with few of its own: the tracks' length for a playlist.
# From any other, such a sum is a roundabout count.
_BRIDGE_MEASURES = 1
_ROLES: dict[Function, Role] = {"exists": "category", "tags": "tags"}


@dataclass(frozen=True)
class _Reach:
    """A table at the end of a route, with the features of its own rows."""

    route: Route
    glimpse: pa.Table
    features: list[Feature]

    def from_stem(self, feature: Feature) -> RowExpression | Lookup:
        """As a row at the end of the route's stem sees it."""
        assert not isinstance(feature.expression, Lookup | Summary)
        return Lookup(self.route.tail, feature.expression) if self.route.tail else feature.expression


@dataclass
class LinkedChooser:
    linked: LinkedRows
    sample: pa.Table
    examples: pa.Table
    weights: np.ndarray  # how many examples each counts as
    options_of: Callable[[str], Options]  # for each table
    keys_of: Callable[[str], Collection[str]]  # its columns that only refer to other tables
    found: LinkedFeatures = field(default_factory=LinkedFeatures)

    def choose(self, routes: Sequence[Route]) -> LinkedFeatures:
        standings, stems = Standings(self.weights), defaultdict(list)
        for route in routes:
            stems[route.stem].append(route)
        for route in stems.pop((), ()):
            self._look_up(route)
        tried = Counter({True: len(self.found.plain)})  # by whether they are plain
        tables = list(dict.fromkeys(stem[-1].table for stem in stems))
        announce = cache(
            lambda table: log.info(
                "Summarising %s (%d of %d)", printable(table), tables.index(table) + 1, len(tables)
            )
        )
        for stem, branches in sorted(stems.items(), key=lambda each: tables.index(each[0][-1].table)):
            announce(stem[-1].table)
            owners = Owners.of(self.linked, stem, self.sample, self.examples, self.weights)
            reaches = [self._reach(route, owners) for route in branches]
            for summary, standing_in, cost in self._tried(stem, reaches, owners):
                tried[_is_plain(summary)] += 1
                feature = Feature(summary, _ROLES.get(summary.function, "range"))
                if standing_in is None:
                    self.found.plain.append(feature)
                else:
                    standings.add(feature, self._points(standing_in), owners, cost)
        for feature in standings.leaders(MAX_SUMMARIES):
            (self.found.plain if _is_plain(feature.expression) else self.found.summaries).append(feature)
        return replace(self.found, plain_tried=tried[True], summaries_tried=tried[False])

    def _tried(
        self, stem: JoinPath, reaches: Sequence[_Reach], owners: Owners
    ) -> Iterator[tuple[Summary, Summary | None, float]]:
        """Each summary, with the number by which it is ranked and its cost. Tags go by their best few."""
        is_bridge = sum(map(is_measure, reaches[0].features)) <= _BRIDGE_MEASURES
        plain = (
            Summary(stem, "exists"),
            Summary(stem, "count"),
            *chain.from_iterable(_summaries(each, sums=each is reaches[0] or is_bridge) for each in reaches),
        )
        for summary in plain:
            if summary.function != "tags":
                yield summary, summary, summary.reading_cost
            elif summary.of and summary.of.type == "list":
                yield summary, None, 0.0
        for summary, cost in self._filtered(stem, reaches, owners):
            [first, *others] = summary.where
            if others or summary.function != "exists":
                yield summary, summary, cost
            elif (tags := Summary(stem, "tags", first.expression)).is_valid:
                yield tags, summary, cost
            elif not isinstance(innermost(first.expression), _SUMMARISED) or not isinstance(
                first.condition, Range
            ):
                yield summary, summary, cost

    def _points(self, summary: Summary) -> np.ndarray:
        """Each owner's value as a number, or NaN."""
        values = self.linked.values_by_key(summary)
        points = np.full(len(values), np.nan)
        points[np.asarray(values.is_valid())] = axis(Feature(summary, "range"), values.drop_null())
        return points

    def _look_up(self, route: Route) -> None:
        """A parent's columns are judged as the rows see them, so that a genre's name is a category."""
        reached = self.linked.reached(route.path)
        owners = self.linked.owners_of(route.path, self.sample)
        owners = owners[np.r_[reached.counts, 0][owners] > 0]
        rows = reached.table.take(reached.places[reached.starts[owners]])
        for feature in self._row_features(route, rows):
            assert not isinstance(feature.expression, Lookup | Summary)
            self.found.plain.append(replace(feature, expression=Lookup(route.path, feature.expression)))
            is_text = isinstance(feature.expression, StoredColumn) and feature.type == "text"
            if is_text and len(route.path) == len(route.path[0].own) == 1:
                names = pc.count_distinct(rows[feature.name]).as_py()
                if names >= _MIN_NAMED * len(np.unique(owners)):
                    self.found.named.add(route.path[0].own[0].name)

    def _reach(self, route: Route, owners: Owners) -> _Reach:
        reached = self.linked.reached(route.path)
        rows = reached.table.take(reached.places[owners.some(reached, *_GLIMPSE)[reached.owners]])
        liked = reached.table.take(reached.places[owners.examples[reached.owners] > 0])
        most = _MAX_MEASURES if route.stem == route.path else _MAX_PARENT_MEASURES
        return _Reach(route, rows, with_few_measures(self._row_features(route, rows), rows, liked, most))

    def _row_features(self, route: Route, rows: pa.Table) -> list[Feature]:
        last = route.path[-1]
        keys = {*self.keys_of(last.table), *(column.name for column in last.other)} & {*rows.schema.names}
        return row_features(rows, self.options_of(last.table), keys) if len(rows) else []

    def _filtered(
        self, stem: JoinPath, reaches: Sequence[_Reach], owners: Owners
    ) -> Iterator[tuple[Summary, float]]:
        """Each with the cost of its filter."""
        reached = self.linked.reached(stem)
        is_liked = owners.examples > 0
        drawn = owners.some(reached, *_WITNESSES)
        kept = (drawn | is_liked)[reached.owners]
        owner_of, places = reached.owners[kept], reached.places[kept]
        liked = np.where(is_liked[owner_of], owner_of, -1)
        variables = [
            each for reach in reaches for each in self._variables(reach, places, liked) if each.values
        ]
        if not variables:
            return
        searched = SearchedRows(owners.thinned(drawn), owner_of, variables)
        for tests in WitnessSearch(searched).best():
            yield Summary(stem, "exists", None, searched.row_tests(tests)), cost_of(tests)

        if reached.counts.max() < 2:  # a total of one row says no more than that row
            return
        drawn = owners.some(reached, *_TOTALS)
        fewer = (drawn | is_liked)[owner_of]
        searched = SearchedRows(
            owners.thinned(drawn),
            owner_of[fewer],
            [replace(each, codes=each.codes[fewer]) for each in variables],
        )
        own = reaches[0]
        summed = [each for each in own.features if is_summable(each, own.glimpse)]
        cells = (doubles(feature_values(each, reached.table).take(places[fewer])) for each in summed)
        measures = [np.ones(fewer.sum()), *(each.fill_null(0).to_numpy() for each in cells)]
        for total in TotalSearch(searched, measures).best():
            of = own.from_stem(summed[total.measure - 1]) if total.measure else None
            yield (
                Summary(stem, "sum" if of else "count", of, searched.row_tests(total.tests)),
                cost_of(total.tests),
            )

    def _variables(self, reach: _Reach, places: np.ndarray, liked: np.ndarray) -> Iterator[CellVariable]:
        """`places` are those of the searched rows in the table at the end of the stem."""
        table = self.linked.reached(reach.route.stem).table
        if reach.route.tail:
            there = self.linked.at(reach.route.stem)
            parents = there.reached(reach.route.tail)
            firsts = np.r_[np.where(parents.counts > 0, np.r_[parents.places, -1][parents.starts], -1), -1]
            table, places = parents.table, firsts[there.owners_of(reach.route.tail, table)[places]]
        used, places = np.unique(places, return_inverse=True)
        if len(used) and used[0] < 0:
            used, places = used[1:], places - 1
        rows = table.take(used)
        for feature in reach.features:
            expression = reach.from_stem(feature)
            if feature.role == "range":
                glimpse = feature_values(feature, reach.glimpse)
                yield CellVariable.of_range(
                    feature, expression, glimpse, feature_values(feature, rows), places
                )
            elif feature.role == "category":
                yield CellVariable.of_category(expression, feature_values(feature, rows), places, liked)


def _summaries(reach: _Reach, sums: bool) -> Iterator[Summary]:
    """With no filter. The rows that a grandchild belongs to are summarised by themselves, and not again."""
    route = reach.route
    if len(route.links) > 1 and route.links[-1] == route.links[-2] and not route.to_many[-1]:
        return
    categories = [each.expression for each in reach.features if each.role == "category"]
    for feature in reach.features:
        cell = feature.expression
        if isinstance(cell, TextPieces) and cell.piece == "words" and cell.of in categories:
            continue  # some row of many has almost any word, and the whole name is the better reason
        functions: list[Function] = []
        if feature.role == "tags" or (feature.role, feature.type) == ("category", "text"):
            functions = ["tags"]
        elif is_date(feature) or is_measure(feature):
            functions = ["max", "min"]
            if is_summable(feature, reach.glimpse):
                functions += ["mean", "sum"] if sums else ["mean"]
        yield from (Summary(route.stem, function, reach.from_stem(feature)) for function in functions)


def _is_plain(expression: Expression) -> bool:
    return (
        isinstance(expression, Summary)
        and not expression.where
        and expression.function in ("exists", "count", "tags")
    )
