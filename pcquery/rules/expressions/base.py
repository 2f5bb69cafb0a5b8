"""Define what every kind of expression knows about itself, and put a condition on one into words."""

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
        """Return the name that conditions use. Two expressions share a name only if they mean the same."""

    @property
    @abstractmethod
    def type(self) -> ValueType:
        """Return the type of the values."""

    @property
    @abstractmethod
    def wording(self) -> str:
        """Return the words by which a printed rule refers to the expression."""

    @property
    @abstractmethod
    def columns(self) -> tuple[Column, ...]:
        """Return the stored columns that the expression reads."""

    @abstractmethod
    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        """Return the same expression over the columns as another table stores them."""

    def pinned(self, day: date) -> Self:
        """Return the expression with `day` in place of today's date. One that is pinned keeps its day."""
        return self

    @property
    def label(self) -> str:
        """Return the heading for its values where rows are shown, which is also its name in options."""
        return self.wording

    @property
    def argument(self) -> str:
        """Return how it is written inside the name of an expression that is built on it."""
        return self.name

    @property
    def reading_cost(self) -> float:
        """Return the nats that the search pays because it is harder to read than a stored column."""
        return 0.0

    @property
    def is_valid(self) -> bool:
        """Tell whether its fields fit each other. Those of a damaged document may not."""
        return True

    @property
    def can_be_missing(self) -> bool:
        return True

    @property
    def domain(self) -> tuple[Value, ...]:
        """List all the values that it can ever have, if those are only a few, such as the weekdays."""
        return ()

    @property
    def notes(self) -> tuple[str, ...]:
        """Return the sentences that the reader of a rule has to be told about the expression."""
        return ()

    def can_give(self, tag: str) -> bool:
        """Tell whether any row could have this tag."""
        return True

    def spelled(self, value: Value | None) -> str:
        """Write one of its values for a printed rule."""
        return literal(value)

    def sentence(self, condition: Condition) -> str | None:
        """Word a condition that names some constants. Return None where the usual wording will do."""
        return None

    def presence(self, is_present: bool) -> str:
        """Word the test of whether there is a value."""
        return f"{self.wording} is {'not ' * is_present}missing"


@dataclass(frozen=True)
class Derived(BaseExpression):
    """This is a function of one other expression. Each kind narrows the type of `of`."""

    own_cost: ClassVar[float] = 0.0  # what it adds to the reading cost of `of`

    of: Any

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.of.columns

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        return replace(self, of=self.of.with_columns(change))

    @property
    def reading_cost(self) -> float:
        return self.of.reading_cost + self.own_cost

    @property
    def notes(self) -> tuple[str, ...]:
        return self.of.notes


def underived(expression: BaseExpression) -> BaseExpression:
    """Return what an expression is built on in the end, as a date's weekday is on the date."""
    while isinstance(expression, Derived):
        expression = expression.of
    return expression


def phrase(expression: BaseExpression, condition: Condition, name: str = "") -> str:
    """Put a condition on an expression into words. `name` replaces the expression's own wording."""
    name = name or expression.wording
    if not condition.constants:
        accepts_present = condition.excludes or isinstance(condition, Range)
        if accepts_present == condition.missing:
            return f"{name} is anything" if accepts_present else f"{name} matches nothing"
        if name == expression.wording:
            return expression.presence(accepts_present)
        return f"{name} is not missing" if accepts_present else f"{name} is missing"
    words = expression.sentence(condition) or usual_sentence(name, condition, expression.spelled)
    return f"{words} (or missing)" if condition.missing and expression.can_be_missing else words


def is_choice(expression: BaseExpression, condition: Condition) -> bool:
    """Tell whether a condition's phrase has an "or" in it, and so needs brackets next to an "and"."""
    return isinstance(condition, Range) and condition.outside and not expression.sentence(condition)


def usual_sentence(name: str, condition: Condition, spelled: Callable[[Any], str]) -> str:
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
            return _range_sentence(name, condition, spelled(condition.low), spelled(condition.high))
        case _:
            assert_never(condition)


def _range_sentence(name: str, condition: Range, low: str, high: str) -> str:
    from_low, to_high = condition.includes_low, condition.includes_high
    if condition.outside:
        return f"{name} {'<' if from_low else '<='} {low} or {name} {'>' if to_high else '>='} {high}"
    if condition.low == condition.high and from_low and to_high:
        return f"{name} is {low}"
    if condition.high is None:
        return f"{name} {'>=' if from_low else '>'} {low}"
    upper = f"{name} {'<=' if to_high else '<'} {high}"
    return upper if condition.low is None else f"{low} {'<=' if from_low else '<'} {upper}"
