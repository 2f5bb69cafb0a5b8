"""How the examples and the table spread over a feature, as the bars of the report."""

from typing import TypedDict

import pyarrow as pa

from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.bins import bins, in_bins
from pcquery.data.fetching import linked_rows
from pcquery.rules.algebra import failing
from pcquery.rules.conditions import Clause, Condition, HasAny, NoneOf, Range
from pcquery.rules.features import Feature
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import literal


class Bar(TypedDict):
    label: str
    examples: float  # the share of the examples in this bin
    table: float
    accepted: bool  # by the clauses on this feature alone or, if there are none, by some condition


def distribution(bound: BoundConcept, rule: Rule, feature: Feature) -> list[Bar]:
    """How the examples and the table spread over a feature, and which part the rule accepts."""
    conditions = tuple(condition for condition in rule.conditions() if condition.feature == feature.name)
    required = [clause for clause in rule.clauses if {c.feature for c in clause} == {feature.name}]
    linked = linked_rows(
        bound.source, Rule(features=(feature,)), pa.concat_tables([bound.sample, bound.examples])
    )
    within = bins(feature, bound.sample, conditions, linked)
    table, examples = (
        in_bins(feature, within, rows, linked).sum(axis=1) / max(len(rows), 1)
        for rows in (bound.sample, bound.examples)
    )
    return [
        Bar(
            label=_label(feature, part),
            examples=float(liked),
            table=float(usual),
            accepted=_wanted(part, conditions)
            if feature.role == "tags" and not part.missing
            else all(_implies(feature, part, clause) for clause in required or [conditions]),
        )
        for part, liked, usual in zip(within, examples, table, strict=True)
        if liked or usual or (not isinstance(part, Range | NoneOf) and part.constants)
    ]


def _implies(feature: Feature, part: Condition, clause: Clause) -> bool:
    if part.missing:
        return any(condition.missing for condition in clause)
    return simplify(Rule(((part,), *failing(clause)), (feature,))).clauses == ((),)


def _wanted(tag: Condition, conditions: Clause) -> bool:
    """A tag that the rule asks for or, where it asks for none, one that it does not refuse."""
    asking = [condition for condition in conditions if isinstance(condition, HasAny)]
    named = {name for condition in asking or conditions for name in condition.constants}
    return (tag.constants[0] in named) == bool(asking)


def _label(feature: Feature, part: Condition) -> str:
    if isinstance(part, Range):
        return _span(_whole(part) if feature.type == "integer" else part)
    return (
        "any other"
        if isinstance(part, NoneOf)
        else feature.expression.spelled(next(iter(part.constants), None))
    )


def _span(part: Range) -> str:
    low, high = literal(part.low), literal(part.high)
    if part.low is None:
        return "any value" if part.high is None else f"{'up to' if part.includes_high else 'under'} {high}"
    if part.high is None:
        return f"{low} or more" if part.includes_low else f"over {low}"
    return low if low == high else f"{low} to {high}"


def _whole(part: Range) -> Range:
    """A bin of whole numbers, by its first and last."""
    if isinstance(part.low, int) and isinstance(part.high, int):
        return Range(part.feature, part.low + (not part.includes_low), part.high - (not part.includes_high))
    return part
