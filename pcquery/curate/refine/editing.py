"""Change one condition of a rule by hand: move its bounds, or drop it. A condition is named by its words."""

from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from typing import Any

from pcquery.concept.validity import fits
from pcquery.errors import InputError
from pcquery.rules.columns import Value
from pcquery.rules.conditions import Condition, Range
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.wording import describe_condition


def can_move(condition: Condition) -> bool:
    return isinstance(condition, Range) and all(
        isinstance(bound, int | float | Decimal | date | time | str) for bound in condition.constants
    )


def with_bound_moved(rule: Rule, condition: str, low: str = "", high: str = "") -> Rule:
    old = _named(rule, condition)
    if not isinstance(old, Range):
        raise InputError("That condition has no bound to move; choose another.")
    feature = rule.feature(old.feature)
    ends: list[Any] = [
        was if was is None else _bound(text, was, feature) for text, was in ((low, old.low), (high, old.high))
    ]
    if None not in ends and ends[0] > ends[1]:
        raise InputError("The low bound is above the high one; swap them.")
    new = replace(old, low=ends[0], high=ends[1])
    return simplify(rule.with_conditions(lambda test: new if test == old else test))


def without_condition(rule: Rule, condition: str) -> Rule:
    """Drop a condition. A clause of nothing else goes with it."""
    old = _named(rule, condition)
    clauses = tuple(
        rest for clause in rule.clauses if (rest := tuple(test for test in clause if test != old))
    )
    if not clauses:
        raise InputError("That is the rule's only condition, so every row would pass; change it instead.")
    return simplify(rule.having(clauses))


def _named(rule: Rule, words: str) -> Condition:
    for condition in rule.conditions():
        if describe_condition(rule, condition) == words:
            return condition
    raise InputError(f"The rule no longer has the condition {words}; look at it again.")


def _bound(text: str, was: Value, feature: Feature) -> Value:
    """Read a bound that is to take the place of another, as a value of the same kind."""
    try:
        if isinstance(was, date | time):
            value: Value = type(was).fromisoformat(text.strip())
        elif isinstance(was, str):
            value = text.strip() if text.strip()[:4].isdecimal() else float("nan")
        else:
            number = Decimal(text.strip())
            value = (
                int(number)
                if number == int(number)
                else number
                if isinstance(was, Decimal)
                else float(number)
            )
        if fits(value, feature.type) and getattr(value, "tzinfo", None) == getattr(was, "tzinfo", None):
            return value
    except (ValueError, ArithmeticError):
        pass
    raise InputError(f"{text!r} cannot be a bound of {feature.expression.wording}; write it like {was}.")
