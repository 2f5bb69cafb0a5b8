"""The gap around each bound of a rule: the stretch in which the bound could lie, and select the same rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pcquery.concept.records import Gap
from pcquery.data.examples.finding import python_values
from pcquery.data.fetching import linked_rows
from pcquery.data.sampling import bounded_sample
from pcquery.learning.complete.pool import Batch, Pool
from pcquery.learning.features.cuts import Bound, axis, roundest_bound
from pcquery.rules.conditions import Condition, NoneOf, OneOf, Range
from pcquery.rules.rule import Rule
from pcquery.sql.nodes import any_of

_NEAR_ROWS = 20_000  # are fetched at a time
_MAX_FETCHES = 4


class _Cut(NamedTuple):
    """A bound on a feature. Several conditions may have it, on either side."""

    feature: str
    bound: Bound


def rounded(rule: Rule, pool: Pool) -> Rule:
    """Move each bound to the roundest value in the gap that the pool's rows leave."""
    for cut in _cuts(rule):
        if (ends := _ends(rule, cut, pool)) is not None:
            to = roundest_bound(rule.feature(cut.feature), ends, is_low=True in _sides(rule, cut))
            rule = _changed(rule, cut, to.as_end_of)
    return rule


def gaps(rule: Rule, pool: Pool) -> Iterator[Gap]:
    """Yield each bound's gap in the whole table. For that, fetch the rows that lie within the pool's gaps."""
    source = pool.data.source
    for _ in range(_MAX_FETCHES if len(pool.labels) < pool.data.rows else 0):
        ends = ((cut, _ends(rule, cut, pool)) for cut in _cuts(rule))
        if not (tests := [source.test(part) for cut, two in ends if two for part in _within(rule, cut, two)]):
            break
        near = source.where(any_of(tests), few=True)
        rows = bounded_sample(near, _NEAR_ROWS, key=pool.data.key)
        pool = replace(pool, batches=(*pool.batches, Batch(rows, linked_rows(source, rule, rows))))
        if near.count() == len(rows):
            break
    for cut in _cuts(rule):
        if (two := _ends(rule, cut, pool)) is not None:
            yield Gap(rule.feature(cut.feature).expression.wording, cut.bound.value, *python_values(two))


def _cuts(rule: Rule) -> list[_Cut]:
    ranges = (test for test in rule.conditions() if isinstance(test, Range))
    return list(dict.fromkeys(cut for test in ranges for cut in _cuts_of(test) if cut))


def _cuts_of(test: Range) -> tuple[_Cut | None, _Cut | None]:
    return (
        None if test.low is None else _Cut(test.feature, Bound(test.low, test.includes_low)),
        None if test.high is None else _Cut(test.feature, Bound(test.high, not test.includes_high)),
    )


def _ends(rule: Rule, cut: _Cut, pool: Pool) -> pa.Array | None:
    """Return the nearest values below and above a bound, among the rows whose fate it decides."""
    feature = rule.feature(cut.feature)
    above = Range(cut.feature, low=cut.bound.value, includes_low=cut.bound.is_above)
    decides = pool.passing(_as_if(rule, cut, is_above=True)) != pool.passing(
        _as_if(rule, cut, is_above=False)
    )
    is_above, ends = pool.passing(rule.having(((above,),))), []
    for side, nearest in (~is_above, np.argmax), (is_above, np.argmin):
        if not len(values := pool.values(feature.expression).filter(decides & side).drop_null()):
            return None
        ends.append(values.take([nearest(axis(feature, values))]))
    return pa.concat_arrays(ends)


def _within(rule: Rule, cut: _Cut, ends: pa.Array) -> Iterator[Rule]:
    """Yield rules for the rows inside a gap that pass on one side of the bound or on the other."""
    low, high = python_values(ends)
    between = rule.having(((Range(cut.feature, low, high, includes_low=False),),))
    return (between & _as_if(rule, cut, is_above=side) for side in sorted(_sides(rule, cut)))


def _sides(rule: Rule, cut: _Cut) -> set[bool]:
    """Say of each condition that has the cut whether it accepts the values just above it."""
    ranges = (test for test in rule.conditions() if isinstance(test, Range))
    return {(cut == _cuts_of(test)[0]) != test.outside for test in ranges if cut in _cuts_of(test)}


def _as_if(rule: Rule, cut: _Cut, *, is_above: bool) -> Rule:
    """Return the rule as it would be if every value lay on one side of a cut."""

    def change(test: Range, is_low: bool) -> Condition:
        inside: Condition = OneOf(test.feature, (), test.missing != test.outside)
        if is_low == is_above:
            inside = replace(test, low=None) if is_low else replace(test, high=None)
            inside = replace(inside, outside=False, missing=test.missing != test.outside)
            inside = inside if inside.constants else NoneOf(test.feature, (), inside.missing)
        return inside.negated() if test.outside else inside

    return _changed(rule, cut, change)


def _changed(rule: Rule, cut: _Cut, change: Callable[[Range, bool], Condition]) -> Rule:
    """Change each condition that has a cut. `change` is told whether the cut is its low end."""

    def changed(test: Condition) -> Condition:
        if not isinstance(test, Range) or cut not in (cuts := _cuts_of(test)):
            return test
        return change(test, cuts[0] == cut)

    return rule.with_conditions(changed)
