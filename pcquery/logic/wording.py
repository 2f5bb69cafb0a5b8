"""Rules in words."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, assert_never

from pcquery.logic.conditions import Clause, Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.logic.features import Feature
from pcquery.logic.outline import Either, Part, outline
from pcquery.logic.rule import Rule

OPEN = "[open]"


def describe(rule: Rule) -> str:
    """The whole rule, a line a clause or alternative."""
    if not rule.clauses:
        return "every row"
    return "\n".join(_all_of(rule, outline(rule)))


def hang(line: str) -> int:
    """How far to indent the rest of a line of `describe` that has to be wrapped."""
    return len(line) - len(line.lstrip().removeprefix("and ")) + 2


def legend(rule: Rule) -> list[str]:
    """What a reader needs to know along with the rule."""
    notes = ["A missing value passes only where the rule says so."] if rule.size else []
    if any(is_open(rule, condition) for condition in rule.conditions()):
        notes.append(f"{OPEN} marks a condition that lets in values never seen before.")
    return [*notes, *dict.fromkeys(each.expression.note for each in rule.features if each.expression.note)]


def is_open(rule: Rule, condition: Condition) -> bool:
    return condition.is_open and not rule.feature(condition.feature).expression.domain


def describe_clause(rule: Rule, clause: Clause) -> str:
    return " or ".join(describe_condition(rule, condition) for condition in clause) or "no row"


def describe_condition(rule: Rule, condition: Condition) -> str:
    """One condition on a feature of the rule."""
    feature = rule.feature(condition.feature)
    name, expression = _feature_words(rule, feature), feature.expression
    if not condition.constants:
        accepts_present = condition.excludes or isinstance(condition, Range)
        if accepts_present == condition.missing:
            return f"{name} is anything" if accepts_present else f"{name} matches nothing"
        return f"{name} is not missing" if accepts_present else f"{name} is missing"
    words = expression.sentence(condition) or _sentence(name, condition, expression.spelled)
    return words + " (or missing)" * condition.missing + f" {OPEN}" * is_open(rule, condition)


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


def _feature_words(rule: Rule, feature: Feature) -> str:
    """A feature's wording, or its full name where another feature of the rule would read the same."""
    expression = feature.expression
    shared = sum(other.expression.wording == expression.wording for other in rule.features) > 1
    return expression.argument if shared else expression.wording


def _range(name: str, condition: Range, low: str, high: str) -> str:
    from_low, to_high = "=" * condition.includes_low, "=" * condition.includes_high
    if condition.outside:
        below, above = "=" * (not from_low), "=" * (not to_high)
        return f"{name} <{below} {low} or {name} >{above} {high}"
    if condition.high is None:
        return f"{name} >{from_low} {low}"
    upper = f"{name} <{to_high} {high}"
    return upper if condition.low is None else f"{low} <{from_low} {upper}"


def _all_of(rule: Rule, parts: Sequence[Part]) -> Iterator[str]:
    for number, part in enumerate(parts):
        lines = (
            list(_either(rule, part))
            if isinstance(part, Either)
            else [_bracketed(rule, part, len(parts) > 1)]
        )
        yield from _hanging("and " if number else "    " * (len(parts) > 1), lines)


def _either(rule: Rule, part: Either) -> Iterator[str]:
    for number, parts in enumerate(part.alternatives):
        yield "or" if number else "either"
        yield from _hanging("    " if len(parts) > 1 else "        ", list(_all_of(rule, parts)))


def _bracketed(rule: Rule, clause: Clause, among_others: bool) -> str:
    is_choice = len(clause) > 1 or any(
        isinstance(c, Range) and c.outside and not rule.feature(c.feature).expression.sentence(c)
        for c in clause
    )
    return (
        f"({describe_clause(rule, clause)})" if among_others and is_choice else describe_clause(rule, clause)
    )


def _hanging(lead: str, lines: Sequence[str]) -> Iterator[str]:
    return ((" " * len(lead) if number else lead) + line for number, line in enumerate(lines))
