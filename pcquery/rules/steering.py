"""Define the values that a person wants in a rule, and those that may never be a reason."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from pcquery.rules.columns import Value
from pcquery.rules.conditions import Condition, HasAny, HasNone, Range
from pcquery.rules.expressions import Expression, Summary
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Branch, Line, Scorecard
from pcquery.rules.text import folded


def subject_of(expression: Expression) -> str:
    """Name the column that a condition is about, as a person would in an option."""
    return folded(closeness.subject if (closeness := closeness_in(expression)) else expression.label)


@dataclass(frozen=True)
class Values:
    """These values or words of some columns are those that a rule names. Any spelling of one counts."""

    rule: Rule = field(default_factory=Rule)

    @cached_property
    def _named(self) -> set[tuple[str, str]]:
        return {
            (subject_of(self.rule.feature(condition.feature).expression), _spelling(value))
            for condition in self.rule.conditions()
            if not isinstance(condition, Range)
            for value in condition.constants
        }

    def has(self, expression: Expression, value: Value) -> bool:
        return bool(self._named) and (subject_of(expression), _spelling(value)) in self._named

    def filter_by(self, expression: Expression) -> bool:
        """Tell whether a summary picks its linked rows by one of the values."""
        return isinstance(expression, Summary) and any(
            self.has(Summary(expression.path, "tags", test.expression), value)
            for test in expression.filters
            for value in test.condition.constants
        )

    def taken_from(self, condition: Condition, expression: Expression) -> Condition | None:
        """Take the values out of a condition. Return None if it then has nothing left to say."""
        if self.filter_by(expression):
            return None
        if isinstance(condition, Range):
            return condition
        kept = [value for value in condition.constants if not self.has(expression, value)]
        if len(kept) == len(condition.constants):
            return condition
        return (
            with_constants(condition, kept)
            if kept or (condition.missing and not condition.excludes)
            else None
        )

    def taken_out(self, rule: Rule, only_refusals: bool = False) -> Rule:
        """Take the values out of a rule. A clause that they alone could pass is left empty."""
        clauses = []
        for clause in rule.clauses:
            left = [
                self.taken_from(test, rule.feature(test.feature).expression)
                if test.excludes or not only_refusals
                else test
                for test in clause
            ]
            if not any(test.excludes and rest is None for test, rest in zip(clause, left, strict=True)):
                clauses.append(tuple(filter(None, left)))
        return rule if tuple(clauses) == rule.clauses else rule.having(tuple(clauses))

    def taken_off(self, card: Scorecard) -> Scorecard:
        """Take the values off a scorecard, so that they earn no points."""

        def kept(lines: tuple[Line, ...]) -> tuple[Line, ...]:
            tests = (self.taken_from(line.condition, card.feature(line).expression) for line in lines)
            return tuple(
                replace(line, condition=test) for line, test in zip(lines, tests, strict=True) if test
            )

        branches = tuple(Branch(branch.base, kept(branch.lines)) for branch in card.branches)
        return Scorecard(kept(card.lines), branches, card.features).changed(
            lambda tests: tests.having(tests.clauses)
        )


def with_constants(condition: Condition, values: Iterable[Value]) -> Condition:
    assert not isinstance(condition, Range)
    if isinstance(condition, HasAny | HasNone):
        return replace(condition, tags=tuple(sorted(map(str, set(values)))))
    return replace(condition, values=tuple(sorted(set(values))))


def _spelling(value: Value) -> str:
    return folded(value).strip() if isinstance(value, str) else repr(value).removesuffix(".0")


@dataclass(frozen=True)
class Steering:
    """Each clause of these two rules is one condition, which names one value in all its spellings."""

    allow: Rule = field(default_factory=Rule)
    ignore: Rule = field(default_factory=Rule)

    def __bool__(self) -> bool:
        return bool(self.allow.clauses or self.ignore.clauses)

    def then(self, later: "Steering") -> "Steering":
        """Add what was said later, which stands where both speak of a value."""
        spoken = Values(later.allow & later.ignore)
        allow, ignore = (_without_empty(spoken.taken_out(rule)) for rule in (self.allow, self.ignore))
        return Steering(allow & later.allow, ignore & later.ignore) if later else self

    def honoured_by(self, rule: Rule) -> "Steering":
        """Keep what a rule that was edited by hand still agrees with."""
        named = Values(rule)
        lacking = named.taken_out(self.allow).clauses
        allow = tuple(old for old, new in zip(self.allow.clauses, lacking, strict=True) if not new)
        return Steering(self.allow.having(allow), _without_empty(named.taken_out(self.ignore)))

    def changed(self, change: Callable[[Rule], Rule]) -> "Steering":
        return Steering(change(self.allow), change(self.ignore))


def _without_empty(rule: Rule) -> Rule:
    return rule.having(tuple(filter(None, rule.clauses)))
