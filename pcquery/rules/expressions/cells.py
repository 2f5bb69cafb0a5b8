"""Define the expressions that read one cell: as it is stored, a field in it, or its tags, date or number."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

from pcquery.rules.columns import Column, ValueType
from pcquery.rules.expressions.base import BaseExpression, Derived
from pcquery.rules.text import column_name, dotted, literal

ISO = "iso"
QUOTES, BETWEEN_QUOTES = ('"', "'"), (",", ";", "|")
JSON_TYPES: tuple[ValueType, ...] = ("text", "float64", "boolean", "list")
MAX_JSON_DEPTH = 100  # Text that is nested deeper counts as no JSON, as it does for MySQL.
JSON_KEY = re.compile(r"[\w .:/@#+-]+")  # every engine's JSON paths can name such a key


@dataclass(frozen=True)
class _InColumn(BaseExpression):
    column: Column

    @property
    def columns(self) -> tuple[Column, ...]:
        return (self.column,)

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        return replace(self, column=change(self.column))


@dataclass(frozen=True)
class StoredColumn(_InColumn):
    """The value is the cell as it is stored."""

    kind = "column"

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def type(self) -> ValueType:
        return self.column.type

    @property
    def wording(self) -> str:
        return dotted(self.column.parts)

    @property
    def label(self) -> str:
        return ".".join(self.column.parts)

    @property
    def argument(self) -> str:
        return self.wording

    @property
    def is_valid(self) -> bool:
        return self.type not in ("nested", "vector")


@dataclass(frozen=True)
class Field(_InColumn):
    """The value lies under some keys in a struct, a map, or text that is a JSON object.

    It is missing where a key is missing. In JSON, a value of another type than `holds` is missing too.
    """

    kind = "field"
    reading_cost = 0.5

    keys: tuple[str, ...]
    holds: ValueType
    map_keys: tuple[int, ...] = ()  # the places of the keys that are a map's, and not a struct's

    @property
    def name(self) -> str:
        return f"field({column_name(self.column.name)}, {literal(self.keys)}, {self.holds})"

    @property
    def type(self) -> ValueType:
        return self.holds

    @property
    def wording(self) -> str:
        return dotted((*self.column.parts, *self.keys))

    @property
    def label(self) -> str:
        return ".".join((*self.column.parts, *self.keys))

    @property
    def is_json(self) -> bool:
        return self.column.type == "text"

    @property
    def is_valid(self) -> bool:
        if self.is_json:
            return bool(self.keys) and self.holds in JSON_TYPES and all(map(JSON_KEY.fullmatch, self.keys))
        return bool(self.keys) and self.column.type == "nested" and self.holds not in ("nested", "vector")


Cell = StoredColumn | Field


@dataclass(frozen=True)
class OfText(Derived):
    """This is a function of a cell's text."""

    of: Cell

    @property
    def is_valid(self) -> bool:
        return self.of.is_valid and self.of.type == "text"


@dataclass(frozen=True)
class _TextReading(OfText):
    """This reads a text as something else, which people still call by the text's name."""

    @property
    def wording(self) -> str:
        return self.of.wording

    @property
    def label(self) -> str:
        return self.of.label


@dataclass(frozen=True)
class SplitText(_TextReading):
    """The tags are the pieces of a text between separators, without outer spaces or empty pieces.

    A piece may be enclosed in `quote`, which is no part of its tag. Where every tag is, the quote itself can
    be the separator, so that a tag may hold a comma. What lies between two tags is then no tag.
    """

    kind = "split"
    type = "list"

    separator: str
    _: KW_ONLY
    quote: str = field(default="", metadata={"only_if_set": True})

    @property
    def name(self) -> str:
        quote = f", {literal(self.quote)}" if self.quote else ""
        return f"split({self.of.argument}, {literal(self.separator)}{quote})"

    @property
    def is_valid(self) -> bool:
        return super().is_valid and bool(self.separator) and self.quote in ("", *QUOTES)

    def can_give(self, tag: str) -> bool:
        is_between = self.separator in QUOTES and tag in BETWEEN_QUOTES
        is_enclosed = bool(self.quote) and len(tag) > 2 and tag[0] == tag[-1] == self.quote
        return tag == tag.strip(" ") != "" and self.separator not in tag and not (is_between or is_enclosed)

    def pieces_for(self, tags: Sequence[str]) -> list[str]:
        """List the pieces of a text that stand for one of these tags."""
        quotes = dict.fromkeys(("", self.quote))
        return [f"{quote}{tag}{quote}" for tag in tags if self.can_give(tag) for quote in quotes]


@dataclass(frozen=True)
class ParsedDate(_TextReading):
    """The value is the date in a text. It is missing unless the text fits `format`, a `strptime` pattern.

    The format `ISO` takes partial dates too, so its values stay text: a cell fits if it starts with a digit,
    and is compared with bounds such as ``'1990'`` or ``'1990-04'``.
    """

    kind = "parsed_date"

    format: str

    @property
    def name(self) -> str:
        return f"date({self.of.argument}, {literal(self.format)})"

    @property
    def type(self) -> ValueType:
        return "text" if self.format == ISO else "date"

    @property
    def is_valid(self) -> bool:
        return super().is_valid and bool(self.format)


@dataclass(frozen=True)
class ParsedNumber(_TextReading):
    """The value is the number in a text such as ``42`` or ``$1,200.50``. Any other text makes it missing.

    The text must fit `PATTERN` after its `replacements`, and have three digits after each grouping mark.
    """

    kind = "parsed_number"
    type = "float64"
    # With these two limits, no engine's cast can fail.
    PATTERN = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?)?"
    MAX_LENGTH = 99

    ignored: tuple[str, ...] = ()  # a currency and spaces. With ")", a number in brackets is negative.
    grouping: str = ""
    decimal_mark: str = "."

    @property
    def name(self) -> str:
        marks = (*self.ignored, self.grouping, self.decimal_mark)
        return f"number({self.of.argument}{f', {literal(marks)}' if self.replacements else ''})"

    @property
    def replacements(self) -> list[tuple[str, str]]:
        pairs = [(old, "") for old in (*self.ignored, self.grouping) if old]
        return pairs + [("(", "-")] * (")" in self.ignored) + [(",", ".")] * (self.decimal_mark == ",")

    @property
    def misgrouped(self) -> list[str]:
        """List the signs of a misplaced grouping mark, in a text that has a space appended.

        Each is a pattern of character classes, which regular expressions, GLOB and LIKE spell alike.
        """
        mark, digit = f"[{self.grouping}]", "[0-9]"
        short = [f"{mark}{digit * count}[^0-9]" for count in range(3)]
        return [*short, mark + digit * 4, f"[{self.decimal_mark}]{digit * 3}{mark}"] if self.grouping else []

    @property
    def is_valid(self) -> bool:
        are_signs = all(re.fullmatch(r"[^\d\x00-\x1f+-]+", sign) for sign in self.ignored)
        marks = self.grouping, self.decimal_mark
        return super().is_valid and are_signs and marks in (("", "."), (",", "."), ("", ","), (".", ","))
