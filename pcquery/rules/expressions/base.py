"""One condition on one expression, in words.

What every kind of expression knows about itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, ClassVar, Self, assert_never

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.text import literal


@dataclass(frozen=True)
class BaseExpression(ABC):
    kind: ClassVar[str]  # its tag in a concept's document

    @property
    @abstractmethod
    def name(self) -> str:
        """What conditions call it. Two expressions share a name only if they mean the same."""

    @property
    @abstractmethod
    def type(self) -> ValueType:
        """The type of its values."""

    @property
    @abstractmethod
    def wording(self) -> str:
        """How a printed rule refers to it."""

    @property
    @abstractmethod
    def columns(self) -> tuple[Column, ...]:
        """The stored columns that it reads."""

    @abstractmethod
    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        """The same expression, over the columns as another table stores them."""

    def pinned(self, day: date) -> Self:
        """Return the expression with `day` in place of today's date. One that is pinned keeps its day."""
        return self

    @property
    def label(self) -> str:
        """The heading of its values, where rows are shown, and its name in options."""
        return self.wording

    @property
    def argument(self) -> str:
        """How it stands in the name of an expression that is built on it."""
        return self.name

    @property
    def reading_cost(self) -> float:
        """The nats that the search pays for it, beyond a stored column, for being harder to read."""
        return 0.0

    @property
    def is_valid(self) -> bool:
        """Whether its fields fit each other. Those of a damaged document may not."""
        return True

    @property
    def can_be_missing(self) -> bool:
        return True

    @property
    def domain(self) -> tuple[Value, ...]:
        """All the values that it can ever have, if those are a few, such as the weekdays."""
        return ()

    @property
    def note(self) -> str:
        """What the reader of a rule has to be told about it."""
        return ""

    def can_give(self, tag: str) -> bool:
        """Whether any row could have this tag."""
        return True

    def spelled(self, value: Value | None) -> str:
        """One of its values in a printed rule."""
        return literal(value)

    def sentence(self, condition: Condition) -> str | None:
        """A condition that names some constants, where the usual wording would not do."""
        return None


@dataclass(frozen=True)
class Derived(BaseExpression):
    """A function of one other expression. Each kind narrows the type of `of`."""

    of: Any

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.of.columns

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        return replace(self, of=self.of.with_columns(change))

    @property
    def reading_cost(self) -> float:
        return self.of.reading_cost

    @property
    def note(self) -> str:
        return self.of.note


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
