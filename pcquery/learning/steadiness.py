"""Relearning: start from the current rule, and change it only as far as the evidence calls for.

Two runs on nearly the same data give rules that are about as good and yet far apart, and each looks better
by its own chances. So a change must gain more than such a run does by accident.

It must gain far more if the data is unchanged. The data counts as changed if the examples or negatives
differ, if there is a new column, or if the rule selects a clearly different share of the table or covers
clearly fewer of the examples. While it is unchanged, the scorecard stays too.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from pcquery.concept.applying import mask
from pcquery.concept.options import Options
from pcquery.data.fetching import linked_rows
from pcquery.learning.codebook import Encoded
from pcquery.learning.fit import CurrentRule
from pcquery.learning.kernels.codes import Flags
from pcquery.learning.kernels.scoring.chances import Chances, best_cut, fidelity
from pcquery.learning.kernels.search.distil import Distiller
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions import Expression
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import percent

Clauses = tuple[Clause, ...]


class _MinGains(NamedTuple):
    """The gains in expected F1, as shares, that it takes to change the current rule."""

    new_rule: float
    one_change: float


_MIN_GAINS_IF_DATA_CHANGED = _MinGains(new_rule=0.05, one_change=0.025)
# These are finite only because a real change in the data may go unnoticed.
_MIN_GAINS_IF_DATA_UNCHANGED = _MinGains(new_rule=0.6, one_change=0.6)


@dataclass(frozen=True)
class Revision:
    """The rule that relearning settles on, and why."""

    rule: Rule | None  # None where the new rule is taken as it is
    reason: str
    fidelity: float | None = None


def revise_rule(
    current: CurrentRule,
    fresh: Rule,
    chances: Chances,
    encoded: Encoded,
    data: TrainingData,
    options: Options,
) -> Revision:
    """Keep the current rule, change parts of it toward the `fresh` one, or let that one replace it."""
    old = _learned_part(_with_new_weights(current, encoded), encoded, data)
    if old.clauses == fresh.clauses:
        return Revision(None, "Learning afresh gives the same rule.")
    both, rows = old & fresh, encoded.rows_of(chances.rows)
    linked, distiller = linked_rows(data.source, both, rows), Distiller.of(chances.target, options.beta)

    @cache
    def rows_passing(condition: Condition) -> Flags:
        return np.asarray(mask(both.having(((condition,),)), rows, linked))

    def selected(clauses: Clauses) -> Flags:
        passed = np.ones(len(rows), bool)
        for clause in clauses:
            passed &= np.any(list(map(rows_passing, clause)), axis=0)
        return passed

    def worth(clauses: Clauses) -> float:
        size = sum(map(len, clauses))
        return (
            distiller.worth(selected(clauses), size)
            if size <= (options.max_conditions or size)
            else -math.inf
        )

    needed = _MIN_GAINS_IF_DATA_CHANGED if current.has_news else _MIN_GAINS_IF_DATA_UNCHANGED
    revised = _move_toward(old.clauses, fresh.clauses, worth, math.log1p(needed.one_change))

    def describe_gain(clauses: Clauses) -> str:
        rise = percent(min(math.expm1(min(max(worth(clauses) - worth(old.clauses), 0), 5)), 1))
        return "at least twice as high" if rise == percent(1) else f"{rise} higher"

    if worth(fresh.clauses) - worth(revised) > math.log1p(needed.new_rule):
        return Revision(
            None, f"The old rule no longer fits: a new one's expected F1 is {describe_gain(fresh.clauses)}."
        )
    if revised == old.clauses:
        rule, reason = old, "No other rule is clearly better, so this one stands."
    else:
        rule = simplify(both.having(revised))
        reason = f"Only what clearly pays was changed: the expected F1 is {describe_gain(revised)}."
    cut = best_cut(
        chances.values, chances.rows.space.weights["table"], distiller.search.objective.concept_share
    )
    return Revision(rule, reason, fidelity(chances, cut, selected(revised)))


def _with_new_weights(current: CurrentRule, encoded: Encoded) -> Rule:
    """Give each closeness today's weights, if anything has changed. Its scale stays, and so can its cut."""
    fresh = {
        closeness.subject: feature.expression
        for feature in encoded.codebook.all_features.features
        if (closeness := closeness_in(feature.expression))
    }

    def renewed(expression: Expression) -> Expression:
        old = closeness_in(expression)
        return fresh.get(old.subject, expression) if old and current.has_news else expression

    return current.rule.with_expressions(renewed) if fresh else current.rule


def _learned_part(rule: Rule, encoded: Encoded, data: TrainingData) -> Rule:
    """Drop the population's clauses and those that name negatives. The pipeline adds them again."""
    coded = {feature.name: feature for feature in encoded.codebook.all_features.features}
    naming = set(data.identity) - coded.keys()
    clauses = tuple(
        clause
        for clause in rule.clauses
        if clause not in data.population.clauses and not {condition.feature for condition in clause} <= naming
    )
    return (rule & encoded.codebook.all_features).having(clauses)


def _move_toward(
    clauses: Clauses, fresh: Clauses, worth: Callable[[Clauses], float], least_gain: float
) -> Clauses:
    """Take the best single change toward the new rule, for as long as it gains enough."""
    while (
        worth(best := max(_single_changes(clauses, fresh), key=worth, default=clauses))
        > worth(clauses) + least_gain
    ):
        clauses = best
    return clauses


def _single_changes(clauses: Clauses, fresh: Clauses) -> Iterator[Clauses]:
    """Yield each rule that differs by one clause or condition, which is dropped or taken from `fresh`."""
    offered = list(dict.fromkeys(condition for clause in fresh for condition in clause))
    for place, clause in enumerate(clauses):
        others: list[Clauses] = [(), *((new_clause,) for new_clause in fresh)]
        for new in offered:
            others.append(((*(kept for kept in clause if kept.feature != new.feature), new),))
        others += [(clause[:at] + clause[at + 1 :],) for at in range(len(clause)) if len(clause) > 1]
        yield from (clauses[:place] + other + clauses[place + 1 :] for other in others)
    yield from ((*clauses, new_clause) for new_clause in fresh)
