"""Proposing the features that read linked tables: lookups in a parent, and summaries of many rows.

A route's *stem* runs to the last table with many rows, and its *tail* looks up parents from there. All the
routes with one stem are summarised together, so that a filter on order lines can test their product.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import doubles
from pcquery.arrow.arrays import Cells
from pcquery.arrow.joins import LinkedRows, feature_values
from pcquery.arrow.moments import has_cutoffs, without_cutoffs
from pcquery.concept.options import AskedRole, Options
from pcquery.data.profile.column_names import name_words
from pcquery.learning.features.choice import LinkedFeatures, choose_features
from pcquery.learning.features.cuts import axis
from pcquery.learning.features.linked.coding import CellVariable, Owners, SearchedRows, SharedCells, cost_of
from pcquery.learning.features.linked.filters import TotalSearch, WitnessSearch
from pcquery.learning.features.linked.shortlist import Shortlist
from pcquery.learning.features.linked.windows import in_windows, is_clock, up_to_the_day
from pcquery.notices import progress
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Expression, Field, Lookup, RowExpression, StoredColumn, Summary
from pcquery.rules.expressions.cells import ParsedDate, ParsedNumber
from pcquery.rules.expressions.dates import Age, Dated, DatePart, is_dated
from pcquery.rules.expressions.linked import Function, innermost
from pcquery.rules.expressions.texts import Quantity, TextPieces
from pcquery.rules.links import JoinPath, Route
from pcquery.rules.rule import Feature, Role
from pcquery.rules.text import printable
from pcquery.rules.time_index import TimeIndex
from pcquery.rules.typed_names import matching_names

_MAX_SUMMARIES = 40  # no more are handed on, since each makes learning slower

# Each step looks at so many linked rows, or at those of so many owners if that is more.
_GLIMPSE_SIZE = (5_000, 100)  # to tell what the columns hold
_WITNESS_SIZE = (60_000, 3_000)
_TOTAL_SIZE = (15_000, 1_500)

# A measure is a number that a linked row holds. So many are tried of a table, and of each of its parents.
_MAX_MEASURES = 40
_MAX_PARENT_MEASURES = 8
# A parent's measures are added up only from a table with no more than this of its own, as the tracks' length
# is for a playlist. From any other, such a sum is a roundabout count.
_BRIDGE_MEASURES = 1

_MIN_NAMED = 0.8  # a parent's column names it if it has this many distinct texts for each key
# Of these, the highest and the lowest say what one bound does.
_HAS_EXTREMES = (StoredColumn, Field, ParsedDate, ParsedNumber, Quantity)
_EXTREMES: tuple[Function, ...] = ("min", "max")
_ROLES: dict[Function, Role] = {"exists": "category", "tags": "tags"}

_YEARS = (1800, 2100)
_YEAR_WORDS = {"year", "yr", "season"}
_CALENDAR_WORDS = {*_YEAR_WORDS, "quarter", "month", "week", "date"}
# Numbers with these words in their name label or place a thing. Their order may matter, but not their sum.
_LABEL_WORDS = {
    *_CALENDAR_WORDS, "id", "key", "code", "no", "zip", "postcode", "phone", "weekday", "day", "hour",
    "minute", "rank", "position", "stint", "version", "lat", "latitude", "lon", "lng", "longitude", "age",
}  # fmt: skip


@dataclass(frozen=True)
class _LinkedTable:
    """The table at the end of a route, with a fair glimpse of its rows and their own features."""

    route: Route
    glimpse: pa.Table
    features: list[Feature]

    def from_stem(self, feature: Feature) -> RowExpression | Lookup:
        """Return one of the features as a row at the end of the route's stem reads it."""
        assert not isinstance(feature.expression, Lookup | Summary)
        return Lookup(self.route.tail, feature.expression) if self.route.tail else feature.expression


class _Proposal(NamedTuple):
    summary: Summary
    ranked_by: Summary | None  # a number that stands for it on the shortlist; with None, it skips that list
    cost: float


@dataclass(kw_only=True)
class LinkedChooser:
    """One search for the features across links."""

    linked: LinkedRows
    sample: pa.Table
    examples: pa.Table
    weights: np.ndarray  # how many examples each example counts as
    options_of: Callable[[str], Options]  # gives the options for a table
    keys_of: Callable[[str], Collection[str]]  # gives a table's columns that only refer to other tables
    pointers_of: Callable[[str], Collection[str]]  # gives those too whose link is not followed
    time_indexes: Sequence[TimeIndex] = ()  # of the tables, if the examples have dates
    _found: LinkedFeatures = field(default_factory=LinkedFeatures)

    def choose(self, routes: Sequence[Route]) -> LinkedFeatures:
        found, shortlist = self._found, Shortlist(self.weights)
        by_table: dict[str, dict[JoinPath, list[Route]]] = defaultdict(dict)
        for route in routes:
            if route.stem:
                by_table[route.stem[-1].table].setdefault(route.stem, []).append(route)
            else:
                self._add_lookups(route)
        found.plain_tried = len(found.plain)
        for number, (table, stems) in enumerate(by_table.items(), 1):
            progress(f"Summarising {printable(table)} ({number} of {len(by_table)})")
            for stem, branches in stems.items():
                self._add_summaries(stem, branches, shortlist)
        for feature in shortlist.leaders(_MAX_SUMMARIES):
            (found.plain if _is_plain(feature.expression) else found.summaries).append(feature)
        return found

    def _add_lookups(self, route: Route) -> None:
        """Add a parent's columns. They are profiled once for each child, so that a genre's name repeats."""
        reached = self.linked.reached(route.path)
        owners = self.linked.owners_of(route.path, self.sample)
        owners = owners[np.r_[reached.counts, 0][owners] > 0]
        rows = reached.table.take(reached.places[reached.starts[owners]])
        for feature in self._row_features(route, rows):
            assert not isinstance(feature.expression, Lookup | Summary)
            self._found.plain.append(replace(feature, expression=Lookup(route.path, feature.expression)))
            is_text = isinstance(feature.expression, StoredColumn) and feature.type == "text"
            if is_text and len(route.path) == len(route.path[0].own) == 1:
                names = pc.count_distinct(rows[feature.name]).as_py()
                if names >= _MIN_NAMED * len(np.unique(owners)):
                    self._found.named_keys.add(route.path[0].own[0].name)

    def _add_summaries(self, stem: JoinPath, routes: Sequence[Route], shortlist: Shortlist) -> None:
        """Try the summaries of one stem's rows. The first of the `routes` is the stem itself."""
        owners = Owners.of(self.linked, stem, self.sample, self.examples, self.weights)
        tables = [self._glimpse(route, owners) for route in routes]
        for summary, ranked_by, cost in self._propose(stem, tables, owners):
            if _is_plain(summary):
                self._found.plain_tried += 1
            else:
                self._found.summaries_tried += 1
            feature = Feature(summary, _ROLES.get(summary.function, "range"))
            if ranked_by is None:
                self._found.plain.append(feature)
            else:
                shortlist.add(feature, self._points(ranked_by), owners, cost)

    def _propose(self, stem: JoinPath, tables: Sequence[_LinkedTable], owners: Owners) -> Iterator[_Proposal]:
        is_bridge = sum(map(_is_measure, tables[0].features)) <= _BRIDGE_MEASURES
        unfiltered = [Summary(stem, "exists"), Summary(stem, "count")]
        for table in tables:
            unfiltered += _unfiltered_summaries(table, sums=table is tables[0] or is_bridge)
        clocks = (table.from_stem(one) for table in tables for one in table.features)
        clock = next(filter(is_clock, clocks), None)
        if clock:
            unfiltered += [*in_windows(unfiltered, clock), *(Summary(stem, end, clock) for end in _EXTREMES)]
        # Tags take no filter, so they cannot be kept to the rows up to a pinned day.
        is_pinned = clock is not None and self.options_of(stem[-1].table).today is not None

        def proposal(summary: Summary, cost: float) -> _Proposal:
            return _Proposal(up_to_the_day(summary, clock) if clock and is_pinned else summary, summary, cost)

        for summary in unfiltered:
            if summary.function != "tags":
                yield proposal(summary, summary.reading_cost)
            elif summary.of and summary.of.type == "list" and not is_pinned:
                yield _Proposal(summary, None, 0.0)
        for summary, cost in self._filtered_summaries(stem, tables, owners):
            [first, *others] = summary.where
            is_bound = isinstance(first.condition, Range)
            if summary in unfiltered:
                continue
            if others or summary.function != "exists" or not first.condition.constants:
                yield proposal(summary, cost)
            elif (tags := Summary(stem, "tags", first.expression)).is_valid and not is_pinned:
                yield _Proposal(tags, summary, cost)  # all of a column's texts are ranked by the best few
            elif not (is_bound and isinstance(innermost(first.expression), _HAS_EXTREMES)):
                yield proposal(summary, cost)

    def _points(self, summary: Summary) -> np.ndarray:
        """Return each owner's value as a number, or NaN."""
        values = self.linked.values_by_key(summary)
        points = np.full(len(values), np.nan)
        points[np.asarray(values.is_valid())] = axis(Feature(summary, "range"), values.drop_null())
        return points

    def _glimpse(self, route: Route, owners: Owners) -> _LinkedTable:
        reached = self.linked.reached(route.path)
        rows = reached.table.take(reached.places[owners.draw(reached, *_GLIMPSE_SIZE)[reached.owners]])
        liked = reached.table.take(reached.places[owners.liked[reached.owners] > 0])
        most = _MAX_PARENT_MEASURES if route.tail else _MAX_MEASURES
        return _LinkedTable(route, rows, _limit_measures(self._row_features(route, rows), rows, liked, most))

    def _row_features(self, route: Route, rows: pa.Table) -> list[Feature]:
        """Choose the features of a linked table's rows as if it stood alone, leaving out its keys."""
        if not len(rows):
            return []
        last = route.path[-1]
        keys = {*self.keys_of(last.table), *(column.name for column in last.other)} & {*rows.schema.names}
        years: dict[str, AskedRole] = {  # yearID holds years, although its name says ids
            column.name: "range"
            for column in rows.schema
            if pa.types.is_integer(column.type)
            and _has_word(column.name, _YEAR_WORDS)
            and _are_years(rows[column.name])
        }
        options = self.options_of(last.table)
        chosen = choose_features(
            without_cutoffs(rows), replace(options, roles={**years, **options.roles}), sorted(keys)
        )
        self._found.rolling += [(route.path, age) for age in chosen.ages]
        pointers = {*self.pointers_of(last.table)} - {*years, *options.roles}
        features = [
            replace(feature, role="category")
            if _is_measure(feature) and feature.expression.label in pointers
            else feature
            for feature in (*chosen.given, *chosen.tried)
        ]
        return self._as_of_features(route, rows, features, options) if options.as_of else features

    def _as_of_features(
        self, route: Route, rows: pa.Table, features: list[Feature], options: Options
    ) -> list[Feature]:
        """Drop the features that would fix a date, and give the rows of a stem their clock."""
        if not has_cutoffs(rows):
            return [feature for feature in features if not isinstance(feature.expression, Age | DatePart)]
        features = [feature for feature in features if not _numbers_the_calendar(feature, rows)]
        when = next(
            (one.when for one in self.time_indexes if route.stem and one.table == route.stem[-1].table), None
        )
        if when is None or route.tail != (when.path if isinstance(when, Lookup) else ()):
            return features
        cell = innermost(when)
        if not isinstance(cell, Dated) or matching_names(cell.label, options.exclude):
            return features
        age = Age(cell, today=options.today, is_past=True)
        others = (feature for feature in features if feature.expression != age)
        return [Feature(replace(age, is_index=True), "range"), *others]

    def _filtered_summaries(
        self, stem: JoinPath, tables: Sequence[_LinkedTable], owners: Owners
    ) -> Iterator[tuple[Summary, float]]:
        """Yield the best witnesses and totals, each with the cost of its filter."""
        reached = self.linked.reached(stem)
        is_liked = owners.liked > 0
        drawn = owners.draw(reached, *_WITNESS_SIZE)
        kept = (drawn | is_liked)[reached.owners]
        owner_of, places = reached.owners[kept], reached.places[kept]
        liked = np.where(is_liked[owner_of], owner_of, -1)
        coded = (variable for table in tables for variable in self._variables(table, places, liked))
        if not (variables := [variable for variable in coded if variable.has_tests]):
            return
        searched = SearchedRows(owners.thinned(drawn), owner_of, variables)
        for tests in WitnessSearch(searched).best():
            yield Summary(stem, "exists", None, searched.row_tests(tests)), cost_of(tests)

        if reached.counts.max() < 2:  # a total of one row says no more than that row
            return
        drawn = owners.draw(reached, *_TOTAL_SIZE)
        fewer = (drawn | is_liked)[owner_of]
        variables = [replace(variable, codes=variable.codes[fewer]) for variable in variables]
        searched = SearchedRows(owners.thinned(drawn), owner_of[fewer], variables)
        own = tables[0]
        summed = [feature for feature in own.features if _is_summable(feature, own.glimpse)]
        measures = [np.ones(fewer.sum())]
        for feature in summed:
            cells = feature_values(feature, reached.table).take(places[fewer])
            measures.append(doubles(cells).fill_null(0).to_numpy())
        for total in TotalSearch(searched, measures).best():
            of = own.from_stem(summed[total.measure - 1]) if total.measure else None
            summary = Summary(stem, "sum" if of else "count", of, searched.row_tests(total.tests))
            yield summary, cost_of(total.tests)

    def _variables(
        self, table: _LinkedTable, places: np.ndarray, liked: np.ndarray
    ) -> Iterator[CellVariable]:
        """Code a table's features for the searched rows, which have these `places` at the end of the stem."""
        stem, tail = table.route.stem, table.route.tail
        rows = self.linked.reached(stem).table
        if tail:
            there = self.linked.at(stem)
            parents = there.reached(tail)
            firsts = np.r_[np.where(parents.counts > 0, np.r_[parents.places, -1][parents.starts], -1), -1]
            rows, places = parents.table, firsts[there.owners_of(tail, rows)[places]]
        used, places = np.unique(places, return_inverse=True)
        if len(used) and used[0] < 0:  # some rows have no parent, and keep the place -1
            used, places = used[1:], places - 1
        rows = rows.take(used)
        for feature in table.features:
            if feature.role == "tags":
                continue
            cells = SharedCells(feature, table.from_stem(feature), feature_values(feature, rows), places)
            if cells.distinct.null_count and _is_whole_cell(feature.expression):
                yield cells.as_presence()
            if feature.role == "range":
                yield cells.as_range(feature_values(feature, table.glimpse), _is_period(feature))
            else:
                yield cells.as_category(liked)


def _unfiltered_summaries(table: _LinkedTable, sums: bool) -> Iterator[Summary]:
    """Yield the tags, extremes, means and perhaps `sums` of a table's features."""
    route = table.route
    if len(route.links) > 1 and route.links[-1] == route.links[-2] and not route.to_many[-1]:
        return  # this route turns back to rows that a shorter one summarises
    categories = [feature.expression for feature in table.features if feature.role == "category"]
    for feature in table.features:
        cell = feature.expression
        if isinstance(cell, TextPieces) and cell.piece == "words" and cell.of in categories:
            continue  # some row of many has almost any word, and the whole name is the better reason
        functions: list[Function] = []
        if feature.role == "tags" or (feature.role, feature.type) == ("category", "text"):
            functions = ["tags"]
        elif isinstance(cell, Age) and cell.is_past and not cell.is_index:
            functions = ["min"]
        elif _is_date(feature) or _is_measure(feature):
            functions = ["max", "min"]
            if _is_summable(feature, table.glimpse):
                functions += ["mean", "sum"] if sums else ["mean"]
        yield from (Summary(route.stem, function, table.from_stem(feature)) for function in functions)


def _limit_measures(features: Sequence[Feature], rows: pa.Table, liked: pa.Table, most: int) -> list[Feature]:
    """Drop all but the `most` measures in which the examples' linked rows differ most from all `rows`."""

    def kolmogorov_distance(feature: Feature) -> float:
        usual, own = (
            np.sort(axis(feature, feature_values(feature, part).drop_null())) for part in (rows, liked)
        )
        below = [np.searchsorted(points, usual, "right") / max(len(points), 1) for points in (usual, own)]
        return float(np.abs(below[0] - below[1]).max(initial=0))

    measures = list(filter(_is_measure, features))
    dropped = sorted(measures, key=kolmogorov_distance, reverse=True)[most:] if len(measures) > most else []
    return [feature for feature in features if feature not in dropped]


def _is_whole_cell(expression: Expression) -> bool:
    """Tell whether an expression stands for its cell, so that a cell is tested for missing only once."""
    is_age = isinstance(expression, Age) and not expression.is_index
    return is_age or isinstance(expression, StoredColumn | Field | ParsedDate | ParsedNumber)


def _is_plain(expression: Expression) -> bool:
    if not isinstance(expression, Summary):
        return False
    return not expression.filters and expression.function in ("exists", "count", "tags")


def _is_measure(feature: Feature) -> bool:
    """Tell whether it is a number that a row holds, and not one that is worked out, like a text's length."""
    is_held = isinstance(feature.expression, StoredColumn | Field | ParsedNumber | Quantity)
    return is_held and feature.role == "range" and feature.type in NUMBER_TYPES


def _is_summable(feature: Feature, rows: pa.Table) -> bool:
    if not _is_measure(feature) or _has_word(feature.expression.label, _LABEL_WORDS):
        return False
    values = feature_values(feature, rows)
    return not (_are_years(values) and pc.all(pc.equal(pc.floor(values), values)).as_py())


def _is_date(feature: Feature) -> bool:
    return isinstance(feature.expression, StoredColumn | Field | ParsedDate) and is_dated(feature.expression)


def _is_period(feature: Feature) -> bool:
    """Tell whether a range of the feature is a stretch of time."""
    is_calendar = _has_word(feature.expression.label, _CALENDAR_WORDS)
    return _is_date(feature) or is_calendar or isinstance(feature.expression, Age | DatePart)


def _numbers_the_calendar(feature: Feature, rows: pa.Table) -> bool:
    """Tell whether it is a whole number such as a year or a week, which is a date in all but its type."""
    if not isinstance(feature.expression, StoredColumn) or feature.type != "integer":
        return False
    words = set(name_words(feature.expression.label)) - {"id", "no", "number", "num", "key", "of"}
    return bool(words & _CALENDAR_WORDS) and (words <= _CALENDAR_WORDS or _are_years(rows[feature.name]))


def _has_word(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(name_words(name))


def _are_years(cells: Cells) -> bool:
    ends = pc.min_max(cells).as_py()
    return ends["min"] is not None and _YEARS[0] <= ends["min"] and ends["max"] <= _YEARS[1]
