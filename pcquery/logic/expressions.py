"""The ways to get a value from a row. docs/architecture.md says how to add one.

An expression here knows its name, wording, type and columns. Its Arrow form is in
`arrow/expressions.py`, and its SQL in `sqlgen/expressions.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from pcquery.logic.columns import Column, ValueType
from pcquery.logic.text import column_name, literal

ISO = "iso"


@dataclass(frozen=True)
class _OfColumn(ABC):
    """An expression over one stored column."""

    kind: ClassVar[str]  # its tag in a concept's document
    reading_cost: ClassVar[float] = 0.0  # nats that the search pays for it, beyond a stored column

    column: Column

    @property
    @abstractmethod
    def name(self) -> str:
        """What conditions call it. Two expressions share a name only if they mean the same."""

    @property
    @abstractmethod
    def type(self) -> ValueType:
        """The type of its values."""

    @property
    def is_valid(self) -> bool:
        """Whether its fields fit each other. Those of a damaged document may not."""
        return True

    @property
    def wording(self) -> str:
        """How a printed rule refers to it."""
        return column_name(self.column.name)

    @property
    def label(self) -> str:
        """The heading of its values, where rows are shown."""
        return self.column.name

    @property
    def columns(self) -> tuple[Column, ...]:
        """The stored columns that it reads."""
        return (self.column,)

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        """The same expression, over the columns as another table stores them."""
        return replace(self, column=change(self.column))


@dataclass(frozen=True)
class StoredColumn(_OfColumn):
    """A cell as it is stored."""

    kind = "column"

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def type(self) -> ValueType:
        return self.column.type


@dataclass(frozen=True)
class SplitText(_OfColumn):
    """Text as a list of tags: the pieces between separators, without outer spaces or empty pieces."""

    kind = "split"

    separator: str

    @property
    def name(self) -> str:
        return f"split({column_name(self.column.name)}, {literal(self.separator)})"

    @property
    def type(self) -> ValueType:
        return "list"

    @property
    def is_valid(self) -> bool:
        return self.column.type == "text" and bool(self.separator)

    def can_give(self, tag: str) -> bool:
        """Whether any text could hold this tag."""
        return tag == tag.strip(" ") != "" and self.separator not in tag


@dataclass(frozen=True)
class ParsedDate(_OfColumn):
    """Text as a date, which is missing where the text does not fit `format`, a `strptime` pattern.

    The format `ISO` takes partial dates too, so its values stay text: a cell fits if it starts with a
    digit, and is compared with bounds such as ``'1990'`` or ``'1990-04'``.
    """

    kind = "parsed_date"

    format: str

    @property
    def name(self) -> str:
        return f"date({column_name(self.column.name)}, {literal(self.format)})"

    @property
    def type(self) -> ValueType:
        return "text" if self.format == ISO else "date"

    @property
    def is_valid(self) -> bool:
        return self.column.type == "text" and bool(self.format)


Expression = StoredColumn | SplitText | ParsedDate
