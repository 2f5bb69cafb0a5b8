"""Rules in words."""

from collections.abc import Iterator, Sequence

from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions.phrases import is_choice, phrase
from pcquery.rules.features import Feature
from pcquery.rules.outline import Either, Part, outline
from pcquery.rules.rule import Rule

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
    words = phrase(feature.expression, condition, _feature_words(rule, feature))
    return words + f" {OPEN}" * is_open(rule, condition)


def _feature_words(rule: Rule, feature: Feature) -> str:
    """A feature's wording, or its full name where another feature of the rule would read the same."""
    expression = feature.expression
    shared = sum(other.expression.wording == expression.wording for other in rule.features) > 1
    return expression.argument if shared else expression.wording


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
    has_or = len(clause) > 1 or any(is_choice(rule.feature(each.feature).expression, each) for each in clause)
    return f"({describe_clause(rule, clause)})" if among_others and has_or else describe_clause(rule, clause)


def _hanging(lead: str, lines: Sequence[str]) -> Iterator[str]:
    return ((" " * len(lead) if number else lead) + line for number, line in enumerate(lines))
