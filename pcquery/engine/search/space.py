"""The conditions that a search may use over some weighted rows: which rows pass each, and what it costs."""

import math
from collections.abc import Collection
from copy import copy
from typing import NamedTuple

import numpy as np

from pcquery.engine.bitsets import Bits, rows_by_code
from pcquery.engine.codes import Codes, Domains
from pcquery.engine.search import scan
from pcquery.engine.search.scan import Doubles, Goal, Sparse

RowSet = int  # a bit a row


class Test(NamedTuple):
    """A condition: a variable has one of some codes.

    On tags, `variable` is the column's first, and `codes` are the tags counted from it: the row has
    one of them or, if `lacking`, none.
    """

    variable: int
    codes: int
    lacking: bool = False


def members(bits: int) -> list[int]:
    return [place for place in range(bits.bit_length()) if bits >> place & 1]


def as_int(flags: np.ndarray) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def passing(test: Test, codes: Codes, domains: Domains) -> np.ndarray:
    if domains.tags[test.variable]:
        return codes[test.variable + np.array(members(test.codes))].any(axis=0) != test.lacking
    taken = np.zeros(domains.sizes[test.variable], bool)
    taken[members(test.codes)] = True
    return taken[codes[test.variable]]


def code_costs(domains: Domains, shares: Doubles) -> Doubles:
    """In nats, of naming each code, given its share of the table.

    A cut costs the log of how many cuts are as round. A tag costs less the more common it is, and so
    does a value, whose cost comes on top of `set_cost`.
    """
    costs, offsets = np.zeros(len(shares)), domains.offsets
    for variable, (first, size, bins) in enumerate(
        zip(offsets, domains.sizes, domains.ordered, strict=False)
    ):
        if domains.tags[variable]:
            fellows = offsets[:-1][domains.columns == domains.columns[variable]] + 1
            costs[first + 1] = math.log(2 * shares[fellows].sum() / shares[first + 1])
        elif bins > 2:
            steps = domains.roundness[first + 1 : first + bins]
            costs[first + 1 : first + bins] = np.log(2 * (steps >= steps[:, None]).sum(axis=1))
        elif not bins:
            usual = size * shares[first : first + size]
            costs[first : first + size] = -np.log(usual if domains.others[variable] >= 0 else (usual + 1) / 2)
    return costs


class Space:
    def __init__(self, codes: Codes, weights: Doubles, domains: Domains, costs: Doubles) -> None:
        self.codes, self.domains, self.costs = codes, domains, costs
        self.everything: RowSet = (1 << codes.shape[1]) - 1
        self._offsets = offsets = domains.offsets
        self.by_code = rows_by_code(codes, offsets)
        self._plain = np.flatnonzero(~domains.tags)
        self._tags = {}  # by each tag column's first variable, the rows that have each tag
        for column in np.unique(domains.columns[domains.tags]):
            variables = np.flatnonzero(domains.columns == column)
            self._tags[int(variables[0])] = self.by_code[offsets[variables] + 1]
        common = np.array([np.bincount(variable[:1000]).argmax() for variable in codes]) * ~domains.tags
        rare = (codes != common[:, None].astype(np.uint16)).T
        entries = (codes.T + offsets[:-1].astype(np.uint32))[rare]
        self._table = Sparse(
            np.r_[0, rare.sum(axis=1).cumsum()], entries, weights, offsets, offsets[:-1] + common
        )
        self._rows: dict[Test, RowSet] = {}
        self._details: dict[Test, float] = {}

    @property
    def weights(self) -> Doubles:
        return self._table.weights

    def weighted(self, weights: Doubles) -> "Space":
        """The same rows under other weights."""
        other = copy(self)
        other._table = self._table._replace(weights=weights)
        return other

    def rows(self, test: Test) -> RowSet:
        if test not in self._rows:
            self._rows[test] = as_int(passing(test, self.codes, self.domains))
        return self._rows[test]

    def mass(self, rows: RowSet) -> tuple[float, float, float]:
        return scan.total(self.weights, self._words(rows))

    def flags(self, rows: RowSet) -> np.ndarray:
        return (
            np.unpackbits(self._words(rows).view(np.uint8), count=self.codes.shape[1], bitorder="little") == 1
        )

    def detail(self, test: Test) -> float:
        """In nats, what a test costs beyond naming its column. The kernels count alike."""
        if test not in self._details:
            self._details[test] = self._detail(test)
        return self._details[test]

    def best(
        self, active: RowSet, base: RowSet, goal: Goal, taken: Collection[int], count: int = 1
    ) -> list[Test]:
        """The best tests, one a column, for a rule that selects `base` and the `active` rows that pass.

        The variables in `taken` are not used.
        """
        domains, words = self.domains, self._words(active)
        masses = np.zeros((len(self.costs), 3))
        scan.tally(self._table, words, 1.0, masses)
        whole, start = np.array(scan.total(self.weights, words)), np.array(self.mass(base))
        chosen, values = np.zeros(len(self.costs), bool), np.full(len(domains), -np.inf)
        scratch = np.zeros(len(chosen), np.int64), np.zeros(len(chosen)), chosen.copy()
        scan.best_conditions(
            self._table, masses, whole, start, goal,
            self._plain, domains.ordered, domains.others, self.costs, chosen, values, scratch,
        )  # fmt: skip
        on_tags, picked = {}, np.zeros(scan.MOST_TAGS, np.int64)
        for variable, tagged in self._tags.items():
            for lacking in (False, True):
                value, length = scan.best_tags(
                    self._table, masses.copy(), start + lacking * whole, 1.0 - 2 * lacking, goal,
                    words.copy(), words.copy(), tagged, self._offsets[variable], self.costs, picked,
                )  # fmt: skip
                if value > values[variable]:
                    values[variable] = value
                    on_tags[variable] = Test(
                        variable, sum(1 << tag for tag in picked[:length].tolist()), lacking
                    )
        values[list(taken)] = -np.inf
        leaders = (
            [int(values.argmax())] if count == 1 else np.argsort(-values, kind="stable")[:count].tolist()
        )
        return [
            on_tags.get(variable)
            or Test(variable, as_int(chosen[self._offsets[variable] : self._offsets[variable + 1]]))
            for variable in leaders
            if values[variable] > -np.inf
        ]

    def _words(self, rows: RowSet) -> Bits:
        return np.frombuffer(bytearray(rows.to_bytes(-(-self.codes.shape[1] // 64) * 8, "little")), np.uint64)

    def _detail(self, test: Test) -> float:
        domains, variable, codes = self.domains, test.variable, members(test.codes)
        first, size, bins = (
            self._offsets[variable],
            int(domains.sizes[variable]),
            int(domains.ordered[variable]),
        )
        costs = self.costs[first:]
        if domains.tags[variable]:
            return (
                costs[2 * np.array(codes) + 1].sum()
                - math.lgamma(len(codes) + 1)
                + scan.OPEN_COST * test.lacking
            )
        if bins:
            edges = (test.codes ^ test.codes << 1) & (1 << bins) - 1
            return costs[members(edges)].sum() + scan.MISSING_COST * (test.codes >> bins)
        refused = members(~test.codes & (1 << size) - 1)
        taking = scan.set_cost(size, len(codes)) + costs[codes].sum()
        refusing = scan.set_cost(size, len(refused)) + costs[refused].sum() + scan.OPEN_COST
        if (other := domains.others[variable]) >= 0:
            return refusing if other in codes else taking
        return min(taking, refusing)
