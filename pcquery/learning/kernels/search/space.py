"""The conditions that a search may use over some weighted rows: which rows pass each, and what it costs."""

import math
from collections.abc import Collection
from copy import copy
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.bitsets import Bits, rows_by_code, unpack
from pcquery.learning.kernels.codes import Codes, Domains, Doubles, Flags
from pcquery.learning.kernels.search import scan
from pcquery.learning.kernels.search.objective import (
    MISSING_COST,
    OPEN_COST,
    WEIGHT,
    Objective,
    Weights,
    set_cost,
)

RowSet = int  # a bit a row

# Descriptions are discounted, at which price a list of just the examples' own rare values would pay. So a
# value costs this much more for each nat by which it is rarer than a common one.
_RARE_VALUE_COST = 0.4
_COMMON_SHARE = 1 / 8
_ROWS_FOR_MODE = 1000  # enough to find a variable's most common code, which only speed depends on


class CodeTest(NamedTuple):
    """A condition: a variable has one of some codes.

    On tags, `variable` is the feature's first, and `codes` are the tags counted from it: the row has
    one of them or, if `lacking`, none.
    """

    variable: int
    codes: int
    lacking: bool = False


def members(bits: int) -> list[int]:
    """The places of the bits that are set."""
    return [place for place, digit in enumerate(reversed(f"{bits:b}")) if digit == "1"]


def as_int(flags: np.ndarray) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def passes_test(test: CodeTest, codes: Codes, domains: Domains) -> Flags:
    """Which rows pass a test."""
    if domains.tags[test.variable]:
        return codes[test.variable + np.array(members(test.codes))].any(axis=0) != test.lacking
    taken = np.zeros(domains.sizes[test.variable], bool)
    taken[members(test.codes)] = True
    return taken.take(codes[test.variable])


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
            fellows = offsets[:-1][domains.features == domains.features[variable]] + 1
            costs[first + 1] = math.log(2 * shares[fellows].sum() / shares[first + 1])
        elif bins > 2:
            steps = domains.roundness[first + 1 : first + bins]
            costs[first + 1 : first + bins] = np.log(2 * (steps >= steps[:, None]).sum(axis=1))
        elif not bins:
            usual = size * shares[first : first + size]
            costs[first : first + size] = -np.log(usual if domains.others[variable] >= 0 else (usual + 1) / 2)
            rarity = np.log(_COMMON_SHARE / shares[first : first + size])
            costs[first : first + size] += _RARE_VALUE_COST * np.maximum(rarity, 0)
    costs[offsets[:-1] + 1] += domains.choice_costs
    return costs


class SearchSpace:
    """Weighted rows, indexed so that the best test of each variable is found in one pass."""

    def __init__(self, codes: Codes, weights: Weights, domains: Domains, costs: Doubles) -> None:
        self.codes, self.weights, self.domains, self.costs = codes, weights, domains, costs
        self.everything: RowSet = (1 << codes.shape[1]) - 1
        offsets = domains.offsets
        self.by_code = rows_by_code(codes, offsets)
        self._tags = {}  # by each feature's first variable, the rows that have each of its tags
        for feature in np.unique(domains.features[domains.tags]):
            variables = np.flatnonzero(domains.features == feature)
            self._tags[int(variables[0])] = self.by_code[offsets[variables] + 1]
        common = np.array([np.bincount(each[:_ROWS_FOR_MODE]).argmax() for each in codes]) * ~domains.tags
        rare = (codes != common[:, None].astype(np.uint16)).T
        entries = (codes.T + offsets[:-1].astype(np.uint32))[rare]
        self.sparse = scan.SparseRows(np.r_[0, rare.sum(axis=1).cumsum()], entries)
        self.variables = scan.Variables(
            np.flatnonzero(~domains.tags),
            offsets,
            domains.ordered,
            domains.others,
            offsets[:-1] + common,
            costs,
        )
        self._rows: dict[CodeTest, RowSet] = {}
        self._details: dict[CodeTest, float] = {}

    def weighted(self, weights: Weights) -> "SearchSpace":
        """The same rows under other weights."""
        other = copy(self)
        other.weights = weights
        return other

    def repriced(self, costs: Doubles) -> "SearchSpace":
        """The same rows, with other costs for naming each code."""
        other = copy(self)
        other.costs, other.variables, other._details = costs, self.variables._replace(costs=costs), {}  # noqa: SLF001
        return other

    def rows(self, test: CodeTest) -> RowSet:
        if test not in self._rows:
            first, codes = self.domains.offsets[test.variable], np.array(members(test.codes), np.int64)
            on_tags = self.domains.tags[test.variable]
            words = np.bitwise_or.reduce(self.by_code[first + (2 * codes + 1 if on_tags else codes)])
            self._rows[test] = int.from_bytes(words.tobytes(), "little") ^ (self.everything * test.lacking)
        return self._rows[test]

    def utility(self, objective: Objective, rows: RowSet) -> float:
        return scan.utility_of(objective, self.weights, self._words(rows))

    def flags(self, rows: RowSet) -> Flags:
        return unpack(self._words(rows), self.codes.shape[1])

    def detail(self, test: CodeTest) -> float:
        """In nats, what a test costs beyond naming a stored column. The kernels count alike."""
        if test not in self._details:
            self._details[test] = self._detail(test) + self.domains.reading_costs[test.variable]
        return self._details[test]

    def best(
        self, active: RowSet, selected: RowSet, objective: Objective, taken: Collection[int], count: int = 1
    ) -> list[CodeTest]:
        """The best tests, one a feature, for a rule of the `selected` rows and the `active` ones that pass.

        The variables in `taken` are not used.
        """
        domains, words, size = self.domains, self._words(active), len(self.costs)
        by_code, chosen, values = np.zeros(size, WEIGHT), np.zeros(size, bool), np.full(len(domains), -np.inf)
        scratch = scan.SetScratch(np.zeros(size, np.int64), np.zeros(size), np.zeros(size, bool))
        selected_mass, active_mass = scan.best_conditions(
            objective, self.sparse, self.weights, self.variables, self._words(selected), words,
            scratch, by_code, chosen, values,
        )  # fmt: skip
        choice = scan.Choice(objective, selected_mass, active_mass, by_code)
        on_tags = {}
        for variable in self._tags.keys() - taken:
            values[variable], on_tags[variable] = self._best_tags(choice, words, variable)
        values -= objective.detail_price * domains.reading_costs
        values[list(taken)] = -np.inf
        leaders = (
            [int(values.argmax())] if count == 1 else np.argsort(-values, kind="stable")[:count].tolist()
        )
        return [
            on_tags.get(variable)
            or CodeTest(variable, as_int(chosen[domains.offsets[variable] : domains.offsets[variable + 1]]))
            for variable in leaders
            if values[variable] > -np.inf
        ]

    def _best_tags(self, choice: scan.Choice, active: Bits, variable: int) -> tuple[float, CodeTest]:
        """The better of "has any of" and "has none of", for the tags that start at a variable."""
        found, picked = [], np.zeros(scan.MAX_TAGS_IN_CONDITION, np.int64)
        for lacking in (False, True):
            value, count = scan.best_tags(
                choice._replace(by_code=choice.by_code.copy()), self.sparse, self.weights, lacking,
                self.domains.offsets[variable], self._tags[variable], self.costs,
                active.copy(), active.copy(), picked,
            )  # fmt: skip
            found.append(
                (value, CodeTest(variable, sum(1 << tag for tag in picked[:count].tolist()), lacking))
            )
        return max(found, key=itemgetter(0))

    def _words(self, rows: RowSet) -> Bits:
        return np.frombuffer(bytearray(rows.to_bytes(-(-self.codes.shape[1] // 64) * 8, "little")), np.uint64)

    def _detail(self, test: CodeTest) -> float:
        domains, variable, codes = self.domains, test.variable, members(test.codes)
        size, bins = int(domains.sizes[variable]), int(domains.ordered[variable])
        costs = self.costs[domains.offsets[variable] :]
        if domains.tags[variable]:
            return (
                costs[2 * np.array(codes) + 1].sum() - math.lgamma(len(codes) + 1) + OPEN_COST * test.lacking
            )
        if bins:
            edges = (test.codes ^ test.codes << 1) & (1 << bins) - 1
            return costs[members(edges)].sum() + MISSING_COST * (test.codes >> bins)
        refused = members(~test.codes & (1 << size) - 1)
        taking = set_cost(size, len(codes)) + costs[codes].sum()
        refusing = set_cost(size, len(refused)) + costs[refused].sum() + OPEN_COST
        if (other := domains.others[variable]) >= 0:
            return refusing if other in codes else taking
        return min(taking, refusing)
