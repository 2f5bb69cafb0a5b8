"""Define the five kinds of condition.

Each tests the feature that it names, and says with `missing` whether it accepts a missing value. Sets
are sorted tuples. Code that treats the kinds differently ends its ``match`` with `assert_never`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, assert_never

from pcquery.rules.columns import Value


@dataclass(frozen=True)
class _OnFeature(ABC):
    kind: ClassVar[str]  # its tag in a concept's document

    feature: str
    # The stored column that the feature reads, for programs that show or export a rule. `Rule` sets it.
    column: str = field(default="", kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "column", self.column or self.feature)

    @property
    @abstractmethod
    def constants(self) -> tuple[Value, ...]:
        """Return the values, bounds or tags that the condition mentions."""

    @property
    @abstractmethod
    def excludes(self) -> bool:
        """Tell whether the condition describes the values that fail, so that all others pass."""

    @property
    @abstractmethod
    def on_tags(self) -> bool:
        """Tell whether the condition tests a list of tags, rather than a single value."""

    @abstractmethod
    def negated(self) -> "Condition":
        """Return the condition that accepts exactly what this one refuses, missing values included."""

    @property
    def is_open(self) -> bool:
        """Tell whether the condition lets in categories that were never seen."""
        return False


@dataclass(frozen=True)
class OneOf(_OnFeature):
    """The value is in a set. With no values and `missing`, this reads "is missing"."""

    kind = "one_of"
    excludes = on_tags = False

    values: tuple[Value, ...]
    missing: bool = False

    @property
    def constants(self) -> tuple[Value, ...]:
        return self.values

    def negated(self) -> "NoneOf":
        return NoneOf(self.feature, self.values, not self.missing)


@dataclass(frozen=True)
class NoneOf(_OnFeature):
    """The value is outside a set, so values never seen pass. With no values: "is not missing"."""

    kind = "none_of"
    excludes, on_tags = True, False

    values: tuple[Value, ...]
    missing: bool = False

    @property
    def constants(self) -> tuple[Value, ...]:
        return self.values

    @property
    def is_open(self) -> bool:
        return any(not isinstance(value, bool) for value in self.values)

    def negated(self) -> OneOf:
        return OneOf(self.feature, self.values, not self.missing)


@dataclass(frozen=True)
class Range(_OnFeature):
    """The value lies between two bounds or, with `outside`, beyond either. `None` is an open end.

    `outside` needs both bounds, and accepts just the present values that the plain range refuses.
    """

    kind = "range"
    on_tags = False

    low: Value | None = None
    high: Value | None = None
    missing: bool = False
    includes_low: bool = True
    includes_high: bool = False
    outside: bool = False

    @property
    def constants(self) -> tuple[Value, ...]:
        return tuple(bound for bound in (self.low, self.high) if bound is not None)

    @property
    def excludes(self) -> bool:
        return self.outside

    def negated(self) -> "Range | OneOf":
        name, missing = self.feature, not self.missing
        if self.low is None and self.high is None:
            return OneOf(name, (), missing)
        if self.low is None:
            return Range(name, low=self.high, missing=missing, includes_low=not self.includes_high)
        if self.high is None:
            return Range(name, high=self.low, missing=missing, includes_high=not self.includes_low)
        return replace(self, missing=missing, outside=not self.outside)


@dataclass(frozen=True)
class HasAny(_OnFeature):
    """The row has at least one of these tags."""

    kind = "has_any"
    excludes, on_tags = False, True

    tags: tuple[str, ...]
    missing: bool = False

    @property
    def constants(self) -> tuple[str, ...]:
        return self.tags

    def negated(self) -> "HasNone":
        return HasNone(self.feature, self.tags, not self.missing)


@dataclass(frozen=True)
class HasNone(_OnFeature):
    """The row has none of these tags."""

    kind = "has_none"
    excludes = on_tags = True

    tags: tuple[str, ...]
    missing: bool = False

    @property
    def constants(self) -> tuple[str, ...]:
        return self.tags

    def negated(self) -> HasAny:
        return HasAny(self.feature, self.tags, not self.missing)


Condition = OneOf | NoneOf | Range | HasAny | HasNone
Clause = tuple[Condition, ...]  # holds when one of its conditions does


def accepts(condition: Condition, value: Any) -> bool:
    """Tell whether a condition accepts this single value, which is not missing."""
    match condition:
        case Range(low=low, high=high):
            described = (low is None or value > low or (value == low and condition.includes_low)) and (
                high is None or value < high or (value == high and condition.includes_high)
            )
        case OneOf() | NoneOf() | HasAny() | HasNone():
            described = value in condition.constants
        case _:
            assert_never(condition)
    return described != condition.excludes
