"""The conditions that a search may use, and the rules that are made of them.

`SearchSpace` knows which of its weighted rows pass each condition, and what the condition costs. The
functions after it convert the search's rules to a CNF over codes, and back.
"""

import math
from collections.abc import Collection, Iterator
from copy import copy
from itertools import product
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.bitsets import Bits, rows_by_code, unpack
from pcquery.learning.kernels.codes import CodeClause, Codes, Domains, Doubles, Flags
from pcquery.learning.kernels.search.scan import (
    MAX_TAGS_IN_CONDITION,
    MISSING_COST,
    OPEN_COST,
    WEIGHT,
    Choice,
    Mass,
    Objective,
    SampleSums,
    SetScratch,
    SparseRows,
    Variables,
    Weights,
    best_conditions,
    best_tags,
    set_cost,
    set_cost_steps,
    utility_of,
)
from pcquery.rules.simplify import HAS_TAG, LACKS_TAG, simplify_codes

RowSet = int  # a bit a row

DESCRIPTION_PRICE = 0.7  # of a description's full length, since many near-equal rules share the evidence
# At that price a list of just the examples' own rare values would pay. So a
# value costs this much more for each nat by which it is rarer than a common one.
_RARE_VALUE_COST = 0.4
_COMMON_SHARE = 1 / 8
_MAX_KEPT_SUMS = 1_000_000  # entries of histograms, of 24 bytes each
_ROWS_FOR_MODE = 1000  # enough to find a variable's most common code, which only speed depends on


class CodeTest(NamedTuple):
    """A condition: a variable has one of some codes.

    On tags, `variable` is the feature's first, and `codes` are the tags counted from it: the row has
    one of them or, if `lacking`, none.
    """

    variable: int
    codes: int
    lacking: bool = False


Term = tuple[CodeTest, ...]  # a clause, or a box
Terms = tuple[Term, ...]


def members(bits: int) -> list[int]:
    """List the places of the bits that are set."""
    places = []
    while bits:
        lowest = bits & -bits
        places.append(lowest.bit_length() - 1)
        bits ^= lowest
    return places


def as_int(flags: np.ndarray) -> int:
    """Pack flags into the bits of an integer."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def passes_test(test: CodeTest, codes: Codes, domains: Domains) -> Flags:
    """Flag the rows that pass a test."""
    if domains.tags[test.variable]:
        return codes[test.variable + np.array(members(test.codes))].any(axis=0) != test.lacking
    taken = np.zeros(domains.sizes[test.variable], bool)
    taken[members(test.codes)] = True
    return taken.take(codes[test.variable])


def rows_passing(clauses: Terms, codes: Codes, domains: Domains) -> Flags:
    rows = np.ones(codes.shape[1], bool)
    for clause in clauses:
        rows &= np.any([passes_test(test, codes, domains) for test in clause], axis=0)
    return rows


def code_costs(domains: Domains, shares: Doubles) -> Doubles:
    """Return the cost in nats of naming each code, given its share of the table.

    A cut costs the log of how many cuts are as round. A tag costs less the more common it is, and so does a
    value, whose cost comes on top of `set_cost`.
    """
    costs, offsets = np.zeros(len(shares)), domains.offsets
    for variable, (first, size, bins) in enumerate(
        zip(offsets, domains.sizes, domains.ordered, strict=False)
    ):
        if domains.tags[variable]:
            same_feature = offsets[:-1][domains.features == domains.features[variable]] + 1
            costs[first + 1] = math.log(2 * shares[same_feature].sum() / shares[first + 1])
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

    def __init__(
        self, codes: Codes, weights: Weights, domains: Domains, costs: Doubles, labelled: int = 0
    ) -> None:
        """Index the rows. The first `labelled` are the examples and the like, and the rest the sample."""
        self.codes, self.weights, self.domains, self.costs = codes, weights, domains, costs
        self.everything: RowSet = (1 << codes.shape[1]) - 1
        offsets = domains.offsets
        self.by_code = rows_by_code(codes, offsets)
        self._tags = {}  # by each feature's first variable, the rows that have each of its tags
        for feature in np.unique(domains.features[domains.tags]):
            variables = np.flatnonzero(domains.features == feature)
            self._tags[int(variables[0])] = self.by_code[offsets[variables] + 1]
        self.tag_variables = frozenset(self._tags)
        modes = [np.bincount(column[:_ROWS_FOR_MODE]).argmax() for column in codes]
        common = np.where(domains.tags, 0, modes)
        rare = (codes != common[:, None].astype(np.uint16)).T
        entries = (codes.T + offsets[:-1].astype(np.uint32))[rare]
        self.sparse = SparseRows(np.r_[0, rare.sum(axis=1).cumsum()].astype(np.uint64), entries)
        self.variables = Variables(
            plain=np.flatnonzero(~domains.tags),
            offsets=offsets,
            ordered=domains.ordered,
            others=domains.others,
            common=offsets[:-1] + common,
            costs=costs,
            set_costs=np.concatenate([set_cost_steps(size) for size in domains.sizes]),
        )
        self._rows: dict[CodeTest, RowSet] = {}
        self._details: dict[CodeTest, float] = {}
        # The box model runs many searches that differ only in the weights of the labelled rows, and asks
        # about the same active rows again and again. So the histograms of the other rows are kept.
        self._labelled_words = -(-labelled // 64)
        self._sample_sums: dict[RowSet, Weights] = {}

    def copy_weights(self) -> Weights:
        """Copy the weights as plain numbers, which numpy does ten times as fast as records."""
        return self.weights.view(np.float64).copy().view(WEIGHT)

    def weighted(self, weights: Weights) -> "SearchSpace":
        """Return the same rows under other weights."""
        other, sample = copy(self), slice(64 * self._labelled_words, None)
        other.weights = weights
        if not np.array_equal(weights[sample].view(np.float64), self.weights[sample].view(np.float64)):
            other._sample_sums = {}  # noqa: SLF001
        return other

    def rows(self, test: CodeTest) -> RowSet:
        if test not in self._rows:
            codes = members(test.codes)
            if test.variable in self.tag_variables:
                sets = self._tags[test.variable]
            else:
                sets = self.by_code[self.domains.offsets[test.variable] :]
            words = np.bitwise_or.reduce(sets.take(codes, axis=0))
            having = int.from_bytes(words.tobytes(), "little")
            self._rows[test] = self.everything ^ having if test.lacking else having
        return self._rows[test]

    def utility(self, objective: Objective, rows: RowSet) -> float:
        return utility_of(objective, self.weights, self._words(rows))

    def mass(self, rows: RowSet) -> Mass:
        return Mass(
            *np.einsum("r,rw", self.flags(rows), self.weights.view(np.float64).reshape(-1, 3)).tolist()
        )

    def flags(self, rows: RowSet) -> Flags:
        return unpack(self._words(rows), self.codes.shape[1])

    def detail(self, test: CodeTest) -> float:
        """Return the nats that a test costs beyond naming a stored column, as the kernels count them."""
        if test not in self._details:
            self._details[test] = self._detail(test) + self.domains.reading_costs[test.variable]
        return self._details[test]

    def best(
        self, active: RowSet, selected: RowSet, objective: Objective, taken: Collection[int], count: int = 1
    ) -> list[CodeTest]:
        """Find the `count` best tests, at most one a feature, and none on a variable in `taken`.

        The rule selects the `selected` rows, and those of the `active` rows that pass the test.
        """
        domains, words, size = self.domains, self._words(active), len(self.costs)
        by_code, chosen, values = np.zeros(size, WEIGHT), np.zeros(size, bool), np.full(len(domains), -np.inf)
        scratch = SetScratch(np.zeros(size, np.int64), np.zeros(size), np.zeros(size, bool))
        sampled = active >> 64 * self._labelled_words
        known = self._sample_sums.get(sampled)
        sample = SampleSums(
            self._labelled_words, np.zeros(size, WEIGHT) if known is None else known, known is not None
        )
        selected_mass, active_mass = best_conditions(
            objective, self.sparse, self.weights, self.variables, self._words(selected), words,
            sample, scratch, by_code, chosen, values,
        )  # fmt: skip
        if known is None and len(self._sample_sums) * size < _MAX_KEPT_SUMS:
            self._sample_sums[sampled] = sample.by_code
        choice = Choice(objective, selected_mass, active_mass, by_code)
        on_tags = {}
        for variable in self.tag_variables.difference(taken):
            values[variable], on_tags[variable] = self._best_tags(choice, words, variable)
        values -= objective.detail_price * domains.reading_costs
        for variable in taken:
            values[variable] = -np.inf
        leaders = (
            [int(values.argmax())] if count == 1 else np.argsort(-values, kind="stable")[:count].tolist()
        )
        return [
            on_tags.get(variable)
            or CodeTest(variable, as_int(chosen[domains.offsets[variable] : domains.offsets[variable + 1]]))
            for variable in leaders
            if values[variable] > -np.inf
        ]

    def _best_tags(self, choice: Choice, active: Bits, variable: int) -> tuple[float, CodeTest]:
        """Choose the better of "has any of" and "has none of", for the tags that start at `variable`."""
        found, picked = [], np.zeros(MAX_TAGS_IN_CONDITION, np.int64)
        for lacking in (False, True):
            value, count = best_tags(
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
            naming = costs[2 * np.array(codes) + 1].sum() - math.lgamma(len(codes) + 1)
            return naming + OPEN_COST if test.lacking else naming
        if bins:
            edges = (test.codes ^ test.codes << 1) & (1 << bins) - 1
            return costs[members(edges)].sum() + (MISSING_COST if test.codes >> bins else 0.0)
        named = costs[codes].sum()
        taking = set_cost(size, len(codes)) + named
        refusing = set_cost(size, size - len(codes)) + costs[:size].sum() - named + OPEN_COST
        if (other := domains.others[variable]) >= 0:
            return refusing if other in codes else taking
        return min(taking, refusing)


def as_cnf(clauses: Terms, domains: Domains) -> list[CodeClause]:
    """Convert clauses to an equivalent CNF, in which a clause takes one run of bins or all but one run."""
    cnf = []
    for clause in clauses:
        for choice in product(*(_literals(test, domains) for test in clause)):
            merged: CodeClause = {}
            for variable, codes in (literal for literals in choice for literal in literals.items()):
                merged[variable] = merged.get(variable, 0) | codes
            if all(codes != (1 << int(domains.sizes[v])) - 1 for v, codes in merged.items()):
                runs = [list(_runs(codes, int(domains.ordered[v]))) for v, codes in merged.items()]
                cnf += [dict(zip(merged, chosen, strict=True)) for chosen in product(*runs)]
    return cnf


def union_as_clauses(boxes: Terms, domains: Domains) -> Terms:
    """Convert an OR of ANDs to an AND of ORs that selects the same rows, in any table."""
    if len(boxes) == 1:
        return tuple((test,) for test in boxes[0])
    cnf = simplify_codes(as_cnf(tuple(product(*boxes)), domains), domains.sizes, domains.ordered)
    return tuple(as_term(clause, domains) for clause in cnf)


def as_term(clause: CodeClause, domains: Domains) -> Term:
    """Convert a clause to tests. The wanted tags of each feature become one test."""
    tests: list[CodeTest] = []
    wanted: dict[int, int] = {}
    for variable, codes in clause.items():
        first = int(np.searchsorted(domains.features, domains.features[variable]))
        if not domains.tags[variable]:
            tests.append(CodeTest(variable, codes))
        elif codes == LACKS_TAG:
            tests.append(CodeTest(first, 1 << variable - first, lacking=True))
        else:
            wanted[first] = wanted.get(first, 0) | 1 << variable - first
    return (*tests, *(CodeTest(first, tags) for first, tags in wanted.items()))


def _literals(test: CodeTest, domains: Domains) -> list[CodeClause]:
    """Convert one test to a CNF."""
    if not domains.tags[test.variable]:
        return [{test.variable: test.codes}]
    tags = [test.variable + tag for tag in members(test.codes)]
    return [{tag: LACKS_TAG} for tag in tags] if test.lacking else [dict.fromkeys(tags, HAS_TAG)]


def _runs(codes: int, bins: int) -> Iterator[int]:
    """Yield sets of codes that a range can express, and whose intersection is `codes`."""
    every = (1 << bins) - 1
    edges = members((codes ^ codes << 1) & every & ~1)
    if len(edges) <= 2:
        yield codes
        return
    for low, high in zip([0, *edges], [*edges, bins], strict=True):
        if not codes >> low & 1:
            yield codes | every & ~((1 << high) - (1 << low))
