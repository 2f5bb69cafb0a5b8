"""The linked rows that the search for filters works on, as small integer codes.

The *owner* of a linked row is the key of the main table that leads to it, such as an order's customer. The
search weighs owners, and not rows, because it is customers that the examples name.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.joins import LinkedRows, Reached
from pcquery.data.profile.variants import Variants
from pcquery.learning.features.coders import CategoryCoder, RangeCoder, once_per_owner
from pcquery.learning.features.cuts import axis, choose_cuts
from pcquery.learning.features.linked.windows import WINDOW_CUTS, WINDOWS, is_clock
from pcquery.rules.conditions import NoneOf, OneOf
from pcquery.rules.expressions.linked import Lookup, RowExpression, RowTest
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Feature

_DRAW_SEED = 0

# A filter may name the values that the most examples have, and the commonest, which the examples may avoid.
# The search takes longer with each value, so these are fewer than a column of the main table gets.
_LIKED_VALUES = 80
_COMMON_VALUES = 20
_MIN_HOLDERS = 2  # so many examples must have a value for it to count as liked

# A bound on a column that few rows fill is a roundabout way to name those rows: only catchers have passed
# balls. So it costs this many times what naming them would.
_SPARSE_COST = 2.0

Side = Literal["among", "from", "below"]


class CellTest(NamedTuple):
    """A test of one cell of a linked row."""

    variable: int
    side: Side
    codes: tuple[int, ...]  # the values; or the one bin from which, or below which, rows pass
    cost: float  # the nats that it takes to describe the test


Filter = frozenset[CellTest]


def cost_of(tests: Filter) -> float:
    return math.fsum(test.cost for test in tests)


@dataclass(frozen=True, kw_only=True)
class Owners:
    """The distinct keys by which a path is entered. One more, the last, stands for keys that find no row."""

    of_rows: np.ndarray  # the owner of each sampled row
    of_examples: np.ndarray  # the owner of each example
    shares: np.ndarray  # each owner's share of the table
    liked: np.ndarray  # how many examples each owner counts as
    floor: float  # added to any share of the table, since a sample cannot show that a region is empty

    @classmethod
    def of(
        cls, linked: LinkedRows, path: JoinPath, sample: pa.Table, examples: pa.Table, weights: np.ndarray
    ) -> "Owners":
        size = linked.reached(path[:1]).size + 1
        of_rows, of_examples = (linked.owners_of(path, rows) % size for rows in (sample, examples))
        return cls(
            of_rows=of_rows,
            of_examples=of_examples,
            shares=np.bincount(of_rows, minlength=size) / len(sample),
            liked=np.bincount(of_examples, weights, size),
            floor=0.5 / len(sample),
        )

    def draw(self, reached: Reached, rows: int, owners: int) -> np.ndarray:
        """Flag a fair draw of so many sampled `owners`, or of more until they have so many linked `rows`."""
        sampled = np.random.default_rng(_DRAW_SEED).permutation(np.flatnonzero(self.shares[:-1]))
        count = max(owners, int(np.searchsorted(reached.counts[sampled].cumsum(), rows)) + 1)
        flags = np.zeros(len(self.shares), bool)
        flags[sampled[:count]] = True
        return flags

    def thinned(self, drawn: np.ndarray) -> "Owners":
        """Reweigh the drawn owners so that they stand for all that have linked rows."""
        scale = self.shares[:-1].sum() / max(self.shares[drawn].sum(), self.floor)
        shares = np.r_[np.where(drawn, self.shares * scale, 0)[:-1], self.shares[-1]]
        return replace(self, shares=shares, floor=self.floor * scale)


@dataclass(frozen=True)
class CellVariable:
    """A coded feature of the linked rows. The last code, for missing or rare values, passes no test."""

    expression: RowExpression | Lookup  # how a searched row reads the feature, which may be its parent's
    coder: CategoryCoder | RangeCoder | None  # With None, code 0 is for any value, and code 1 for missing.
    codes: np.ndarray  # the code of each searched row
    costs: np.ndarray  # by code, the nats that it takes to name that value, or the cut below that bin
    is_period: bool  # whether a range of it is a stretch of time

    @property
    def size(self) -> int:
        return len(self.costs)

    @property
    def is_range(self) -> bool:
        return isinstance(self.coder, RangeCoder)

    @property
    def sides(self) -> tuple[Side, ...]:
        """Return the kinds of test that it may have. A time index is only cut to the latest days."""
        if not self.is_range:
            return ("among",)
        return ("below",) if is_clock(self.expression) else ("from", "below")

    @property
    def has_tests(self) -> bool:
        return bool(np.isfinite(self.costs).any())

    def accepted(self, test: CellTest) -> np.ndarray:
        """Flag the codes that pass a test."""
        flags = np.zeros(self.size, bool)
        if test.side == "among":
            flags[list(test.codes)] = True
        elif test.side == "from":
            flags[test.codes[0] : -1] = True
        else:
            flags[: test.codes[0]] = True
        return flags

    def row_test(self, tests: Iterable[CellTest]) -> RowTest:
        """Turn this variable's tests into one condition on real values. Two bounds become one range."""
        codes = np.flatnonzero(np.all([self.accepted(test) for test in tests], axis=0)).tolist()
        if self.coder is None:
            kind = NoneOf if 0 in codes else OneOf
            return RowTest(self.expression, kind(self.expression.name, (), missing=1 in codes))
        condition = self.coder.condition(sum(1 << code for code in codes))
        return RowTest(self.expression, replace(condition, feature=self.expression.name))


@dataclass(frozen=True)
class SharedCells:
    """A feature's values for the searched rows. Many rows may share a parent, whose cell is held once."""

    feature: Feature
    expression: RowExpression | Lookup
    distinct: pa.Array
    places: np.ndarray  # where each searched row's cell is among those, or -1 if it has no parent

    def as_range(self, glimpse: pa.Array, is_period: bool) -> CellVariable:
        """Code the cells with cuts that are fitted to a fair `glimpse` of the table."""
        if is_clock(self.expression):
            costs = np.r_[np.inf, np.full(len(WINDOWS), math.log(len(WINDOWS))), np.inf]
            return self._coded(RangeCoder(self.feature, WINDOW_CUTS, has_missing=True), costs, is_period)
        points = axis(self.feature, glimpse.drop_null())
        cuts = choose_cuts(self.feature, points, points[:0], fine=True)
        as_round = (cuts.steps >= cuts.steps[:, None]).sum(axis=1)  # how many cuts are as round as each
        filled = max(len(points), 1) / max(len(glimpse), 1)
        costs = np.r_[np.inf, np.log(2 * as_round) - _SPARSE_COST * math.log(filled), np.inf]
        return self._coded(RangeCoder(self.feature, cuts, has_missing=True), costs, is_period)

    def as_category(self, liked_owners: np.ndarray) -> CellVariable:
        """Code the cells by value. `liked_owners` has each row's owner if that is an example, or else -1."""
        values = pc.unique(self.distinct).drop_null()
        variants = Variants.among(self.feature.expression, values)
        values, cells = pc.unique(variants.merged(values)).sort(), variants.merged(self.distinct)
        size, is_liked = len(values), liked_owners >= 0
        found = self._per_row(pc.index_in(cells, values).fill_null(size).to_numpy(), size)
        rows, holders = (
            np.bincount(numbers, minlength=size + 1)[:-1]
            for numbers in (found, once_per_owner(found[is_liked], liked_owners[is_liked]))
        )
        liked = np.argsort(-holders, kind="stable")[:_LIKED_VALUES]
        common = np.argsort(-rows, kind="stable")[:_COMMON_VALUES]
        kept = np.union1d(liked[holders[liked] >= _MIN_HOLDERS], common)
        coder = CategoryCoder(
            self.feature, values.take(kept), has_other=True, has_missing=False, variants=variants
        )
        return self._coded(coder, np.r_[np.log(rows.sum() / rows[kept]) + 1, np.inf], is_period=False)

    def as_presence(self) -> CellVariable:
        """Code the cells by whether they are missing, as a row is in force while its deleted_at is."""
        codes = self._per_row(np.asarray(self.distinct.is_null(), np.uint8), 1)
        rows = np.bincount(codes, minlength=2)
        costs = np.log(rows.sum() / rows) + 1 if rows.all() else np.full(2, np.inf)
        return CellVariable(self.expression, None, codes, np.r_[costs, np.inf], is_period=False)

    def _coded(self, coder: CategoryCoder | RangeCoder, costs: np.ndarray, is_period: bool) -> CellVariable:
        codes = self._per_row(coder.encode(self.distinct)[0].astype(np.uint8), coder.size - 1)
        return CellVariable(self.expression, coder, codes, costs, is_period)

    def _per_row(self, numbers: np.ndarray, missing: int) -> np.ndarray:
        """Turn a number for each distinct cell into one for each searched row."""
        return np.append(numbers, np.array(missing, numbers.dtype))[self.places]


@dataclass(frozen=True)
class SearchedRows:
    """Some owners' linked rows, in the order of the owners."""

    owners: Owners
    owner_of: np.ndarray  # the owner of each row
    variables: Sequence[CellVariable]

    def rows_passing(self, tests: Filter) -> np.ndarray:
        rows = np.arange(len(self.owner_of))
        for test in tests:
            variable = self.variables[test.variable]
            rows = rows[variable.accepted(test)[variable.codes[rows]]]
        return rows

    def group_by_owner(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows' distinct owners, where each one's rows start, and each row's place among them."""
        owners = self.owner_of[rows]
        is_first = np.r_[True, owners[1:] != owners[:-1]]
        return owners[is_first], np.flatnonzero(is_first), is_first.cumsum() - 1

    def naming_cost(self, variable: int) -> float:
        """Return the nats that it takes to choose a variable, and to read its name."""
        return math.log(len(self.variables)) + self.variables[variable].expression.reading_cost

    def row_tests(self, tests: Filter) -> tuple[RowTest, ...]:
        """Turn a filter into conditions on real values. Categories come before ranges, as people say it."""
        numbers = {test.variable for test in tests}
        return tuple(
            self.variables[number].row_test(test for test in tests if test.variable == number)
            for number in sorted(numbers, key=lambda number: (self.variables[number].is_range, number))
        )
