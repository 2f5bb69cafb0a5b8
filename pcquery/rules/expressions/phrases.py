"""One condition on one expression, in words."""

from collections.abc import Callable
from typing import Any, assert_never

from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions.base import BaseExpression


def phrase(expression: BaseExpression, condition: Condition, name: str = "") -> str:
    """`name` stands in for the expression's own wording."""
    name = name or expression.wording
    if not condition.constants:
        accepts_present = condition.excludes or isinstance(condition, Range)
        if accepts_present == condition.missing:
            return f"{name} is anything" if accepts_present else f"{name} matches nothing"
        return f"{name} is not missing" if accepts_present else f"{name} is missing"
    words = expression.sentence(condition) or _sentence(name, condition, expression.spelled)
    return words + " (or missing)" * (condition.missing and expression.can_be_missing)


def is_choice(expression: BaseExpression, condition: Condition) -> bool:
    """Whether its phrase has an "or" in it, and so needs brackets next to an "and"."""
    return isinstance(condition, Range) and condition.outside and not expression.sentence(condition)


def _sentence(name: str, condition: Condition, spelled: Callable[[Any], str]) -> str:
    values, several = ", ".join(map(spelled, condition.constants)), len(condition.constants) > 1
    match condition:
        case OneOf():
            return f"{name} {'is one of' if several else 'is'} {values}"
        case NoneOf():
            return f"{name} {'is none of' if several else 'is not'} {values}"
        case HasAny():
            return f"{name} {'has any of' if several else 'has'} {values}"
        case HasNone():
            return f"{name} {'has none of' if several else 'does not have'} {values}"
        case Range():
            return _range(name, condition, spelled(condition.low), spelled(condition.high))
        case _:
            assert_never(condition)


def _range(name: str, condition: Range, low: str, high: str) -> str:
    from_low, to_high = "=" * condition.includes_low, "=" * condition.includes_high
    if condition.low == condition.high and from_low and to_high and not condition.outside:
        return f"{name} is {low}"
    if condition.outside:
        below, above = "=" * (not from_low), "=" * (not to_high)
        return f"{name} <{below} {low} or {name} >{above} {high}"
    if condition.high is None:
        return f"{name} >{from_low} {low}"
    upper = f"{name} <{to_high} {high}"
    return upper if condition.low is None else f"{low} <{from_low} {upper}"
