"""Code a pool's features without loss, so that a bound may lie between any two values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.data.examples.finding import python_values
from pcquery.learning.complete.pool import Pool
from pcquery.learning.features.candidates import piece_of
from pcquery.learning.features.coders import CategoryCoder, coder_for, find_tags
from pcquery.learning.features.cuts import Bound, axis, roundest_bound
from pcquery.learning.kernels.exact.scan import Variables
from pcquery.learning.kernels.exact.union import CodeTest, Union, variables_of
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import Field, Linked, ParsedDate, ParsedNumber, SplitText, StoredColumn
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import either, simplify

_DERIVED_COST = 5.0  # nats
_LINKED_COST = 2.0


class Term(NamedTuple):
    """A feature, or one of its tags, that the search may test."""

    feature: Feature
    tag: str | None = None
    cost: float = 0.0  # the nats that it took to choose it among others of its kind


class Coded(NamedTuple):
    term: Term
    codes: np.ndarray
    values: pa.Array  # one for each code, but for that of a missing value
    is_ordered: bool


# Each box maps the name and the tag of each of its terms to a rule of one condition.
Boxes = list[list[tuple[tuple[str, str | None], Rule]]]


@dataclass(frozen=True)
class Coding:
    pool: Pool
    coded: tuple[Coded, ...]

    @classmethod
    def of(cls, pool: Pool, terms: Sequence[Term]) -> "Coding":
        """Code the terms that vary, in the order of their names."""
        ordered = sorted(terms, key=lambda term: (term.feature.name, term.tag or ""))
        coded = (coded_term(term, pool.values(term.feature.expression)) for term in ordered)
        return cls(pool, tuple(one for one in coded if one.codes.min() < one.codes.max()))

    @cached_property
    def variables(self) -> Variables:
        return as_variables(self.coded)

    def decode(self, union: Union, *, is_negated: bool) -> Boxes:
        """Turn each test into a condition. With `is_negated`, it accepts the rows that the test refuses."""

        def decoded(test: CodeTest) -> tuple[tuple[str, str | None], Rule]:
            coded = self.coded[test.variable]
            feature = coded.term.feature
            condition = _condition(coded, test.accepted != is_negated)
            return (feature.name, coded.term.tag), Rule.single(condition, feature)

        return [list(map(decoded, sorted(box))) for box in union]

    def encode(self, boxes: Boxes, *, is_negated: bool) -> Union:
        """Turn conditions back into tests. They may come from a coding of fewer rows."""
        places = {(one.term.feature.name, one.term.tag): place for place, one in enumerate(self.coded)}

        def encoded(place: int, rule: Rule) -> CodeTest:
            coded = self.coded[place]
            accepted = np.zeros(len(coded.values) + 1, bool)
            accepted[coded.codes[self.pool.passing(rule)]] = True
            return CodeTest(place, (accepted != is_negated).tobytes())

        return tuple(frozenset(encoded(places[name], rule) for name, rule in box) for box in boxes)

    def described(self, rule: Rule) -> Rule:
        """Give a rule's features the values and the sizes that any learned rule's have."""

        def described(feature: Feature) -> Feature:
            if feature.role == "tags":
                tests = (test for test in rule.conditions() if test.feature == feature.name)
                return replace(
                    feature, values=tuple(sorted({tag for test in tests for tag in test.constants}))
                )
            values = self.pool.values(feature.expression)
            coder = coder_for(feature, values, values[:0], np.zeros(0, int), fine=True)
            return coder.feature if coder else feature

        return Rule(rule.clauses, tuple(map(described, rule.features)))


def as_rule(boxes: Boxes, *, is_negated: bool) -> Rule:
    """Write decoded boxes as a CNF. Negated ones are its clauses already, and others are multiplied out."""
    parts = [reduce(Rule.__and__, (rule for _, rule in box), Rule()) for box in boxes]
    if not is_negated:
        return reduce(either, parts, Rule(((),)))
    return simplify(
        reduce(Rule.__and__, parts, Rule()).having(tuple(tuple(part.conditions()) for part in parts))
    )


def coded_term(term: Term, values: pa.Array) -> Coded:
    feature, is_present = term.feature, np.asarray(values.is_valid())
    if term.tag is not None:
        codes = np.where(is_present, 0, 2)
        codes[find_tags([[term.tag]], values)[0]] = 1
        return Coded(term, codes, pa.array([False, True]), True)
    if feature.role != "range":
        distinct = pc.unique(values).drop_null().sort()
        return Coded(term, pc.index_in(values, distinct).fill_null(len(distinct)).to_numpy(), distinct, False)
    present = values.drop_null()
    _, firsts, ranks = np.unique(axis(feature, present), return_index=True, return_inverse=True)
    codes = np.full(len(values), len(firsts))
    codes[is_present] = ranks
    return Coded(term, codes, present.take(firsts), True)


def as_variables(coded: Sequence[Coded]) -> Variables:
    costs = [one.term.cost + _reading_cost(one.term.feature) for one in coded]
    return variables_of(
        [one.codes for one in coded],
        [len(one.values) for one in coded],
        [one.is_ordered for one in coded],
        costs,
    )


def _reading_cost(feature: Feature) -> float:
    """Charge enough that a stored column wins over a derived feature that happens to select the same rows."""
    expression: Any = feature.expression
    while isinstance(expression, Linked) and expression.of:
        expression = expression.of
    is_plain = isinstance(expression, StoredColumn | Field | ParsedDate | ParsedNumber | SplitText | Linked)
    cost = math.log1p(feature.expression.reading_cost) + _LINKED_COST * isinstance(feature.expression, Linked)
    return cost if is_plain or piece_of(feature) == "words" else cost + _DERIVED_COST


def _condition(coded: Coded, accepted: np.ndarray) -> Condition:
    feature, tag, missing = coded.term.feature, coded.term.tag, bool(accepted[-1])
    name, present = feature.name, accepted[:-1]
    if present.all() or not present.any():
        return (NoneOf if present.all() else OneOf)(name, (), missing)
    if tag is not None:
        return (HasAny if present[1] else HasNone)(name, (tag,), missing)
    if not coded.is_ordered:
        bits = int.from_bytes(np.packbits(accepted, bitorder="little").tobytes(), "little")
        return CategoryCoder(feature, coded.values, has_other=False, has_missing=True).condition(bits)
    cuts = (np.flatnonzero(np.diff(present)) + 1).tolist()
    is_one_value = len(cuts) == 2 and cuts[1] - cuts[0] == 1 and feature.type == "integer"
    if is_one_value or (len(present) == 2 and feature.type in NUMBER_TYPES):  # People write "is not 2019".
        place = cuts[0] if is_one_value else int(present.argmax())
        return (OneOf if present[place] else NoneOf)(name, (python_values(coded.values)[place],), missing)
    bounds: list[Bound | None] = [
        roundest_bound(feature, coded.values[cut - 1 : cut + 1], is_low=present[cut]) for cut in cuts
    ]
    low, high = bounds if len(cuts) == 2 else (None, bounds[0]) if present[0] else (bounds[0], None)
    return Range(
        name,
        low.value if low else None,
        high.value if high else None,
        missing,
        includes_low=low.is_above if low else True,
        includes_high=not high.is_above if high else False,
        outside=len(cuts) == 2 and bool(present[0]),
    )
