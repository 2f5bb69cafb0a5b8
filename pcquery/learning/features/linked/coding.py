"""The cells of linked rows as small codes, and the tests of them that a filter is made of.

The features of a linked table's own rows, and which of its numbers can be added up.

The sampled rows and the examples, as the owners of linked rows.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells
from pcquery.arrow.joins import LinkedRows, Reached, feature_values
from pcquery.concept.options import AskedRole, Options
from pcquery.data.profile.column_names import name_words
from pcquery.learning.features.choice import choose_features
from pcquery.learning.features.cuts import axis, choose_cuts
from pcquery.rules.columns import NUMBER_TYPES, Value
from pcquery.rules.conditions import OneOf, Range
from pcquery.rules.expressions.cells import Field, ParsedDate, StoredColumn
from pcquery.rules.expressions.dates import Age, DatePart, is_dated
from pcquery.rules.expressions.linked import Lookup, RowExpression, RowTest
from pcquery.rules.expressions.texts import Quantity
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Feature

_YEARS = (1800, 2100)
_CALENDAR_WORDS = {"year", "yr", "season", "quarter", "month", "week", "date"}
# Numbers that name or place a thing. Their order may matter, but their sum is nonsense.
_LABEL_WORDS = {
    *_CALENDAR_WORDS, "id", "key", "code", "no", "zip", "postcode", "phone", "weekday", "day", "hour",
    "minute", "rank", "position", "stint", "version", "lat", "latitude", "lon", "lng", "longitude", "age",
}  # fmt: skip


def row_features(rows: pa.Table, options: Options, keys: Collection[str]) -> list[Feature]:
    """As for a table by itself, apart from its `keys`. A column such as yearID holds years, and no ids."""
    years: dict[str, AskedRole] = {
        each.name: "range"
        for each in rows.schema
        if pa.types.is_integer(each.type) and _is_year(each.name, rows[each.name])
    }
    found = choose_features(rows, replace(options, roles={**years, **options.roles}), sorted(keys))
    return [*found.given, *found.tried]


def with_few_measures(
    features: Sequence[Feature], rows: pa.Table, liked: pa.Table, most: int
) -> list[Feature]:
    """Of too many numbers, those in which the examples' linked rows differ most from all `rows`."""

    def distance(feature: Feature) -> float:
        """Kolmogorov and Smirnov's."""
        usual, own = (
            np.sort(axis(feature, feature_values(feature, each).drop_null())) for each in (rows, liked)
        )
        below = [np.searchsorted(each, usual, "right") / max(len(each), 1) for each in (usual, own)]
        return float(np.abs(below[0] - below[1]).max(initial=0))

    measures = list(filter(is_measure, features))
    dropped = sorted(measures, key=distance, reverse=True)[most:] if len(measures) > most else []
    return [each for each in features if each not in dropped]


def is_measure(feature: Feature) -> bool:
    """Whether it is a number that a row holds, as against one that is worked out, such as a text's length."""
    is_held = isinstance(feature.expression, StoredColumn | Field | Quantity)
    return is_held and feature.role == "range" and feature.type in NUMBER_TYPES


def is_summable(feature: Feature, rows: pa.Table) -> bool:
    if not is_measure(feature) or _LABEL_WORDS & {*name_words(feature.expression.label)}:
        return False
    values = feature_values(feature, rows)
    return not (_are_years(values) and pc.all(pc.equal(pc.floor(values), values)).as_py())


def is_date(feature: Feature) -> bool:
    return isinstance(feature.expression, StoredColumn | Field | ParsedDate) and is_dated(feature.expression)


def is_period(feature: Feature) -> bool:
    """Whether a range of it is a stretch of time."""
    is_calendar = bool(_CALENDAR_WORDS & {*name_words(feature.expression.label)})
    return is_date(feature) or is_calendar or isinstance(feature.expression, Age | DatePart)


def _is_year(name: str, cells: Cells) -> bool:
    return bool({"year", "yr", "season"} & {*name_words(name)}) and _are_years(cells)


def _are_years(cells: Cells) -> bool:
    ends = pc.min_max(cells).as_py()
    return ends["min"] is not None and _YEARS[0] <= ends["min"] and ends["max"] <= _YEARS[1]


_ORDER_SEED = 0


@dataclass(frozen=True)
class Owners:
    """Each different key by which a path is entered, and then one for the rows whose key finds nothing."""

    of_rows: np.ndarray  # the owner of each sampled row
    of_examples: np.ndarray
    rows: np.ndarray  # each owner's share of the table
    examples: np.ndarray  # and how many examples it counts as
    floor: float  # added to a share of the table, since a sample cannot show that a region is empty

    @classmethod
    def of(
        cls, linked: LinkedRows, path: JoinPath, sample: pa.Table, examples: pa.Table, weights: np.ndarray
    ) -> "Owners":
        size = linked.reached(path[:1]).size + 1
        of_rows, of_examples = (linked.owners_of(path, each) % size for each in (sample, examples))
        shares = np.bincount(of_rows, minlength=size) / len(sample)
        return cls(of_rows, of_examples, shares, np.bincount(of_examples, weights, size), 0.5 / len(sample))

    def some(self, reached: Reached, rows: int, owners: int) -> np.ndarray:
        """Flags for a fair draw of so many sampled owners, or of more if they have fewer linked rows."""
        sampled = np.random.default_rng(_ORDER_SEED).permutation(np.flatnonzero(self.rows[:-1]))
        count = max(owners, int(np.searchsorted(reached.counts[sampled].cumsum(), rows)) + 1)
        flags = np.zeros(len(self.rows), bool)
        flags[sampled[:count]] = True
        return flags

    def thinned(self, kept: np.ndarray) -> "Owners":
        """Where the `kept` ones stand for all that have linked rows."""
        scale = self.rows[:-1].sum() / max(self.rows[kept].sum(), self.floor)
        return replace(
            self, rows=np.r_[(self.rows * kept * scale)[:-1], self.rows[-1]], floor=self.floor * scale
        )


def divergence(liked: np.ndarray, shares: np.ndarray, examples: float) -> np.ndarray:
    """In nats, how well regions explain the examples: with so many of them, and these shares of the table.

    It is negative for a region that the examples avoid.
    """
    rates, shares = (np.minimum(np.maximum(each, 1e-9), 1 - 1e-9) for each in (liked / examples, shares))
    nats = examples * (rates * np.log(rates / shares) + (1 - rates) * np.log((1 - rates) / (1 - shares)))
    return np.where(rates > shares, nats, -nats)


_LIKED_VALUES = 80  # of a category: those that the most examples have,
_COMMON_VALUES = 20  # and the commonest, which the examples may avoid
_MIN_HOLDERS = 2
# A bound on a column that few rows fill is a roundabout way to name those rows: only catchers have passed
# balls. So it costs this many times what naming them would.
_SPARSE_COST = 2.0

Side = Literal["among", "from", "below"]


class CellTest(NamedTuple):
    variable: int
    side: Side
    codes: tuple[int, ...]  # the values; or the one bin from which, or below which, rows pass
    cost: float  # in nats, of describing it


Filter = frozenset[CellTest]


@dataclass(frozen=True)
class CellVariable:
    """Code 0 is for a missing value, or one that no filter names. The bins of a range count from 1."""

    expression: RowExpression | Lookup
    codes: np.ndarray  # of each searched row
    values: tuple[Value, ...]  # by code, from 1; of a range, the cut below each bin, from 2
    costs: np.ndarray  # of naming each code
    is_range: bool
    is_period: bool = False

    @classmethod
    def of_range(
        cls,
        feature: Feature,
        expression: RowExpression | Lookup,
        glimpse: pa.Array,
        cells: pa.Array,
        places: np.ndarray,
    ) -> "CellVariable":
        """`cells` are those of a table, in which the searched rows have these `places`, or -1."""
        points = axis(feature, glimpse.drop_null())
        cuts = choose_cuts(feature, points, points[:0], fine=True)
        codes = np.zeros(len(cells) + 1, np.uint8)
        found = np.searchsorted(cuts.points, axis(feature, cells.drop_null()), "right") + 1
        codes[:-1][np.asarray(cells.is_valid())] = found
        as_round = (cuts.steps >= cuts.steps[:, None]).sum(axis=1)
        filled = max(len(points), 1) / max(len(glimpse), 1)
        costs = np.r_[np.inf, np.inf, np.log(2 * as_round) - _SPARSE_COST * math.log(filled)]
        return cls(expression, codes[places], cuts.values, costs, True, is_period(feature))

    @classmethod
    def of_category(
        cls, expression: RowExpression | Lookup, cells: pa.Array, places: np.ndarray, liked_owners: np.ndarray
    ) -> "CellVariable":
        """`liked_owners` has the owner of each searched row if that is an example, and else -1."""
        values = pc.unique(cells).drop_null().sort()
        found = np.r_[pc.index_in(cells, values).fill_null(-1).to_numpy() + 1, 0][places]
        rows = np.bincount(found, minlength=len(values) + 1)
        pairs = np.unique(liked_owners[liked_owners >= 0] << 32 | found[liked_owners >= 0])
        holders = np.bincount(pairs & 0xFFFFFFFF, minlength=len(rows))
        rows[0] = holders[0] = 0
        liked = np.argsort(-holders, kind="stable")[:_LIKED_VALUES]
        common = np.argsort(-rows, kind="stable")[:_COMMON_VALUES]
        kept = np.union1d(liked[holders[liked] >= _MIN_HOLDERS], common[rows[common] > 0])
        codes = np.zeros(len(rows), np.uint8)
        codes[kept] = np.arange(1, len(kept) + 1)
        costs = np.r_[np.inf, np.log(rows.sum() / rows[kept]) + 1]
        return cls(expression, codes[found], tuple(values.take(kept - 1).to_pylist()), costs, False)

    @property
    def size(self) -> int:
        return len(self.costs)

    def accepted(self, test: CellTest) -> np.ndarray:
        """A flag for each code."""
        codes = np.arange(self.size)
        if test.side == "among":
            return (codes[:, None] == test.codes).any(axis=1)
        return codes >= test.codes[0] if test.side == "from" else (codes > 0) & (codes < test.codes[0])

    def row_test(self, tests: Iterable[CellTest]) -> RowTest:
        """Two bounds become one range."""
        name, sides = self.expression.name, {test.side: test.codes for test in tests}
        if not self.is_range:
            return RowTest(
                self.expression, OneOf(name, tuple(self.values[code - 1] for code in sides["among"]))
            )
        low, high = (self.values[sides[side][0] - 2] if side in sides else None for side in ("from", "below"))
        return RowTest(self.expression, Range(name, low, high))


@dataclass(frozen=True)
class SearchedRows:
    """Some owners' linked rows, in the order of the owners."""

    owners: Owners
    owner_of: np.ndarray
    variables: Sequence[CellVariable]

    def passing(self, tests: Filter) -> np.ndarray:
        rows = np.arange(len(self.owner_of))
        for test in tests:
            variable = self.variables[test.variable]
            rows = rows[variable.accepted(test)[variable.codes[rows]]]
        return rows

    def grouped(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The different owners of these rows, where each one starts, and each row's place among them."""
        owners = self.owner_of[rows]
        is_first = np.r_[True, owners[1:] != owners[:-1]]
        return owners[is_first], np.flatnonzero(is_first), is_first.cumsum() - 1

    def naming_cost(self, variable: int) -> float:
        return math.log(len(self.variables)) + self.variables[variable].expression.reading_cost

    def row_tests(self, tests: Filter) -> tuple[RowTest, ...]:
        """Kinds before ranges, as people say it."""
        places = sorted(
            {test.variable for test in tests}, key=lambda place: (self.variables[place].is_range, place)
        )
        return tuple(
            self.variables[place].row_test(t for t in tests if t.variable == place) for place in places
        )


def cost_of(tests: Filter) -> float:
    return math.fsum(test.cost for test in tests)
