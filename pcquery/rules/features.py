"""The feature: what a condition tests."""

from dataclasses import dataclass, field
from typing import Literal

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.conditions import Condition, Range
from pcquery.rules.expressions import Expression, StoredColumn

Role = Literal["category", "range", "tags"]


@dataclass(frozen=True)
class Feature:
    """A value of each row, and its role: which conditions suit it. One column may have several."""

    name: str = field(init=False)  # the expression's
    expression: Expression
    role: Role
    values: tuple[Value, ...] = ()  # from learning: the categories or tags seen, or a range's cuts
    size: int = 2  # from learning: how many categories or bins there were; missing counts as one

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.expression.name)

    @classmethod
    def stored(cls, column: Column, role: Role) -> "Feature":
        """A column's cells as they are."""
        return cls(StoredColumn(column), role)

    @classmethod
    def tested(cls, expression: Expression, *conditions: Condition) -> "Feature":
        """In a role that suits these conditions."""
        is_ordered = any(isinstance(each, Range) for each in conditions)
        return cls(expression, "tags" if expression.type == "list" else "range" if is_ordered else "category")

    @property
    def type(self) -> ValueType:
        return self.expression.type

    @property
    def columns(self) -> tuple[Column, ...]:
        """The stored columns that it reads."""
        return self.expression.columns

    @property
    def is_iso_date(self) -> bool:
        """Whether its values are dates as ISO text. No other text has an order that a rule may use."""
        return self.type == "text" and self.role == "range"
