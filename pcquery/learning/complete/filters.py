"""Move the bounds inside a summary's filter, which the search for filters knew only at some round values."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.compare import beyond
from pcquery.learning.complete.coding import Term, coded_term
from pcquery.learning.complete.pool import Pool
from pcquery.learning.features.cuts import roundest_bound
from pcquery.rules.conditions import NoneOf, OneOf, Range
from pcquery.rules.expressions import Summary
from pcquery.rules.expressions.linked import RowTest
from pcquery.rules.rule import Feature, Rule

_FIRST_STEP = 8  # The first step spans this share of the cell's distinct values: one in so many.


def tuned_summaries(rule: Rule, pool: Pool) -> Iterator[Feature]:
    """Yield a better form of each of the rule's summaries that has one."""
    for feature in rule.features:
        summary = feature.expression
        if not isinstance(summary, Summary) or summary.function == "tags":
            continue
        always, never = (
            _replaced(rule, feature, test)
            for test in (NoneOf(feature.name, (), True), OneOf(feature.name, ()))
        )
        deciding = pool.passing(always) & ~pool.passing(never)
        for _ in summary.where:  # A bound may move again once another has.
            for place, test in enumerate(summary.where):
                if isinstance(test.condition, Range) and not test.expression.domain:
                    for is_low in (True, False):
                        summary = _tuned(summary, place, is_low, deciding, pool)
        if summary != feature.expression:
            yield Feature(summary, feature.role)


def _replaced(rule: Rule, feature: Feature, by: NoneOf | OneOf) -> Rule:
    return rule.with_conditions(lambda test: by if test.feature == feature.name else test)


def _tuned(summary: Summary, place: int, is_low: bool, rows: np.ndarray, pool: Pool) -> Summary:
    """Move one bound by ever shorter steps while that mends rows, and then to the roundest value as good."""
    test = summary.where[place]
    old = test.condition
    assert isinstance(old, Range)
    if (bound := old.low if is_low else old.high) is None:
        return summary
    feature = Feature(test.expression, "range")
    reached = [
        linked.at(summary.path).values(test.expression, linked.table_at(summary.path))
        for _, linked in pool.batches
    ]
    values = coded_term(Term(feature), pa.concat_arrays([pc.unique(part) for part in reached])).values

    def with_bound(first: int, last: int) -> Summary:
        """Put the bound between two of the values."""
        new = roundest_bound(feature, values.take([first, last]), is_low=is_low).as_end_of(old, is_low)
        return replace(
            summary,
            where=(*summary.where[:place], RowTest(test.expression, new), *summary.where[place + 1 :]),
        )

    @cache
    def errors(cut: int) -> int:
        moved = with_bound(cut - 1, cut) if 0 < cut < len(values) else None
        return _least_errors(moved, rows, pool) if moved and moved.is_valid else len(rows)

    is_above = old.includes_low if is_low else not old.includes_high
    cut = len(values) - int(np.asarray(beyond(values, bound, above=True, inclusive=is_above)).sum())
    before, step = _least_errors(summary, rows, pool), len(values) // _FIRST_STEP + 1
    while step and before:
        better = min((cut, cut - step, cut + step), key=errors)
        cut, step = better, step if better != cut else step // 2
    if not before or errors(cut) >= before:
        return summary
    first = bisect_left(range(cut), True, key=lambda other: errors(other) <= errors(cut))
    last = bisect_left(range(len(values)), True, lo=cut, key=lambda other: errors(other) > errors(cut))
    return with_bound(first - 1, last)


def _least_errors(summary: Summary, rows: np.ndarray, pool: Pool) -> int:
    """Count the rows that even the best bound on a summary gets wrong. Missing values go to either side."""
    values = pool.values(summary).filter(rows)
    values = values.cast(pa.int8()) if summary.type == "boolean" else values
    codes, labels = coded_term(Term(Feature(summary, "range")), values).codes, pool.labels[rows]
    is_missing = np.asarray(values.is_null())
    signs = np.where(labels, 1, -1)[~is_missing]
    below = np.r_[0, np.bincount(codes[~is_missing], signs).cumsum()]
    wrong = (signs < 0).sum() + below  # if the rows from each cut on are taken
    missing = min(labels[is_missing].sum(), (~labels[is_missing]).sum())
    return int(min(wrong.min(), len(signs) - wrong.max()) + missing)
