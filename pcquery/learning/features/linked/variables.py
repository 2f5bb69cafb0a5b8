"""The cells of linked rows as small codes, and the tests of them that a filter is made of."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.learning.features.cuts import axis, choose_cuts
from pcquery.learning.features.linked.cells import is_period
from pcquery.learning.features.linked.owners import Owners
from pcquery.rules.columns import Value
from pcquery.rules.conditions import OneOf, Range
from pcquery.rules.expressions.linked import Lookup, RowTest
from pcquery.rules.expressions.within_row import RowExpression
from pcquery.rules.features import Feature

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
