"""All the features across links that learning starts from.

A quick choice among very many summaries: a few that set the examples apart, and not all in one way.

Hundreds of summaries may all say "played long". So each round takes the best ones, and the next looks only
at the rows that the very best lets through, as a further condition of a rule would.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import doubles
from pcquery.arrow.joins import LinkedRows, feature_values
from pcquery.concept.options import Options
from pcquery.learning.features.choice import LinkedFeatures
from pcquery.learning.features.cuts import axis
from pcquery.learning.features.linked.coding import (
    CellVariable,
    Owners,
    SearchedRows,
    cost_of,
    divergence,
    is_date,
    is_measure,
    is_summable,
    row_features,
    with_few_measures,
)
from pcquery.learning.features.linked.filters import TotalSearch, WitnessSearch
from pcquery.notices import progress
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Expression, Field, Lookup, RowExpression, StoredColumn, Summary
from pcquery.rules.expressions.cells import ParsedDate
from pcquery.rules.expressions.linked import Function, innermost
from pcquery.rules.expressions.texts import Quantity, TextPieces
from pcquery.rules.links import JoinPath, Route
from pcquery.rules.rule import Feature, Role
from pcquery.rules.text import printable

_RANKS = np.array([0, 0.04, 0.07, 0.1, 0.2, 0.33, 0.5, 0.67, 0.8, 0.9, 0.93, 0.96, 1])  # among the examples
_MISSING = 2 * len(_RANKS) + 1  # the code after the bins, which end on either side of each of those examples
_BOUND_COST = 2.5  # nats; a bound was placed by the very examples that it is judged on
_MIN_EVIDENCE = 1.0
_TAKEN_A_ROUND = 2
# The runs of bins that start at an example or are open below, and end at one or are open above.
_FIRST, _LAST = np.array(
    [
        (first, last)
        for first in (0, *range(1, _MISSING, 2))
        for last in (*range(1, _MISSING, 2), _MISSING - 1)
        if first <= last
    ]
).T


@dataclass
class Standings:
    weights: np.ndarray  # how many examples each counts as
    features: list[Feature] = field(default_factory=list)
    _costs: list[float] = field(default_factory=list)
    _rows: list[np.ndarray] = field(default_factory=list)  # each feature's codes
    _examples: list[np.ndarray] = field(default_factory=list)
    _counts: list[np.ndarray] = field(default_factory=list)  # of the sampled rows, by code

    def add(self, feature: Feature, points: np.ndarray, owners: Owners, cost: float) -> None:
        """With a number or NaN for each owner. It is kept if its evidence by itself is worth its cost."""
        is_valid = ~np.isnan(points)
        liked = np.sort(points[owners.of_examples][is_valid[owners.of_examples]])
        if not len(liked):
            return
        marks = np.unique(liked[(_RANKS * (len(liked) - 1)).round().astype(int)])
        edges = np.sort(np.r_[marks, np.nextafter(marks, np.inf)])
        codes = np.where(is_valid, np.searchsorted(edges, points, "right"), _MISSING).astype(np.uint8)
        rows, examples = codes[owners.of_rows], codes[owners.of_examples]
        counts = _histogram(rows)
        [evidence], _ = _best_runs(_histogram(examples, self.weights)[None], counts[None])
        if evidence - cost >= _MIN_EVIDENCE:
            self._costs.append(cost)
            self.features.append(feature)
            self._rows.append(rows)
            self._examples.append(examples)
            self._counts.append(counts)

    def leaders(self, most: int) -> list[Feature]:
        if len(self.features) <= most:
            return self.features
        rows, examples = np.array(self._rows), np.array(self._examples)
        costs = np.array(self._costs)
        taken: dict[int, None] = {}
        while len(taken) < most:
            self._chain(rows, examples, costs, taken)
        return [self.features[place] for place in islice(taken, most)]

    def _chain(
        self, rows: np.ndarray, examples: np.ndarray, costs: np.ndarray, taken: dict[int, None]
    ) -> None:
        """Take features round by round, until none adds to those before it."""
        weights, counts, first = self.weights, np.array(self._counts), True
        while True:
            evidence, accepted = _best_runs(
                np.array([_histogram(each, weights) for each in examples]), counts
            )
            evidence -= costs
            evidence[list(taken)] = -np.inf
            best = [
                each
                for each in np.argsort(-evidence, kind="stable")[:_TAKEN_A_ROUND].tolist()
                if evidence[each] >= _MIN_EVIDENCE - first * 1e-6
            ]
            if not best:
                return
            taken.update(dict.fromkeys(best))
            inside, first = accepted[best[0]], False
            weights, rows = weights * inside[examples[best[0]]], rows.compress(inside[rows[best[0]]], axis=1)
            counts = np.array([_histogram(each) for each in rows])


def _histogram(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(codes, weights, _MISSING + 1).astype(float)


def _best_runs(liked: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From histograms as [feature, code]: the evidence of each feature's best run of bins, and its codes."""

    def in_runs(histograms: np.ndarray) -> np.ndarray:
        """Each run without the missing values, and then each with them."""
        below = histograms.cumsum(axis=1)
        inside = below[:, _LAST] - (below - histograms)[:, _FIRST]
        return np.hstack([inside, inside + histograms[:, _MISSING:]]) if has_missing else inside

    has_missing = bool(liked[:, _MISSING].any())
    below = counts[:, :_MISSING].cumsum(axis=1)
    bounds = (below > counts[:, :_MISSING])[:, _FIRST] * 1.0 + (below < below[:, -1:])[:, _LAST]
    shares = (in_runs(counts) + 0.5) / (counts[0].sum() + 1)
    evidence = divergence(in_runs(liked), shares, max(liked[0].sum(), 1e-9))
    evidence -= _BOUND_COST * (np.hstack([bounds, bounds + 0.5]) if has_missing else bounds)
    with_missing, run = np.divmod(evidence.argmax(axis=1), len(_FIRST))
    bins = np.arange(_MISSING)
    accepted = (_FIRST[run, None] <= bins) & (bins <= _LAST[run, None])
    return evidence.max(axis=1), np.column_stack([accepted, with_missing > 0])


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
            lambda table: progress(
                f"Summarising {printable(table)} ({tables.index(table) + 1} of {len(tables)})"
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
