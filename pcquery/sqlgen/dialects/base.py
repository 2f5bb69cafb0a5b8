"""How a rule's names, constants and cells are spelled. Each engine overrides what it does otherwise."""

import math
import re
import struct
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import reduce
from typing import ClassVar, Literal

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.logic.columns import ISO, Column, Value
from pcquery.sqlgen.names import Name, needs_quotes
from pcquery.sqlgen.nodes import (
    Node,
    all_of,
    beside,
    between,
    call,
    cast,
    compare,
    member,
    no,
    string,
    word,
)

FIRST_YEAR = date(1000, 1, 1)  # a year of fewer digits does not fit %Y
_DATE_CODES = ("%d", "%m", "%Y", "%b", "%B", "%H", "%I", "%M", "%S", "%p")  # engines differ on %y
CONTROL = re.compile(r"([\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069])")


class Dialect:
    """Standard SQL, near enough."""

    name: ClassVar[str]
    always_quotes = False
    nan: Literal["greatest", "unordered", "never"] = "greatest"  # how it compares, if it can be stored
    nan_test = "isnan"
    text_type = "VARCHAR"
    double_type = "DOUBLE"
    single_type: str | None = "REAL"
    zoned_type = "TIMESTAMP"
    character = "CHR"
    lacks: tuple[str, ...] = ()  # column types
    pads = False  # whether = ignores trailing spaces
    joiner = "||"
    splitter: str | None = None  # the function that splits text at a pattern
    matcher: str | None = None  # the function that finds a pattern in text
    overlapper = "ARRAYS_OVERLAP"
    trims_more = False  # than spaces, unless told
    nan_types: tuple[str, ...] = ("float32", "float64")

    def sql(self, node: Node) -> str:
        return node.sql(self.name, copy=False, normalize_functions=False, comments=False)

    def refusal(self, what: str, column: Column) -> InputError:
        return InputError(
            f"The {self.name} dialect cannot express {what} (column {column.name!r}); "
            "exclude that column and learn again, or choose another dialect."
        )

    def identifier(self, name: str) -> Node:
        return exp.Identifier(this=name, quoted=self.always_quotes or needs_quotes(name))

    def table(self, name: Name) -> Node:
        parts = map(self.identifier, reversed(name))
        return exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))

    def reference(self, name: str, owner: str | None = None) -> Node:
        """A column. `owner` is its table's name, for the engines that need it."""
        return exp.Column(this=self.identifier(name))

    # Constants

    def text(self, value: str) -> Node:
        """A string. Control characters are spelled out, so that the SQL is safe to print."""
        pieces = [piece for piece in CONTROL.split(value) if piece] or [""]
        nodes = [self.control(piece) if CONTROL.match(piece) else self.quoted(piece) for piece in pieces]
        return nodes[0] if len(nodes) == 1 else self.concatenate(nodes)

    def quoted(self, value: str) -> Node:
        return string(value)

    def control(self, character: str) -> Node:
        return call(self.character, word(str(ord(character))))

    def concatenate(self, pieces: Sequence[Node]) -> Node:
        return exp.Paren(this=reduce(lambda left, right: beside(left, self.joiner, right), pieces))

    def constant(self, column: Column, value: Value, operator: str = "=") -> Node:
        """A value, for a cell of this column to be compared with."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bool):
            return self.boolean(value)
        if isinstance(value, int | float | Decimal):
            return self.single(float(value), operator) if column.type == "float32" else self.number(value)
        if isinstance(value, timedelta):
            return self.duration(value)
        if isinstance(value, date) and column.type == "timestamptz":
            moment = as_datetime(value)
            return self.instant(moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))
        return self.moment(value)

    def boolean(self, value: bool) -> Node:
        return word("TRUE" if value else "FALSE")

    def number(self, value: int | float | Decimal) -> Node:
        if not isinstance(value, float):
            return word(format(Decimal(value), "f"))
        if math.isinf(value):
            return self.infinity("-" if value < 0 else "")
        short = repr(value).removesuffix(".0")
        # Many digits without an exponent are read as a decimal, which may miss the equal double.
        return word(short if float(f"{value:.15g}") == value and len(short) < 17 else f"{value:.16e}")

    def infinity(self, sign: str) -> Node:
        return cast(string(f"{sign}Infinity"), self.double_type)

    def single(self, value: float, operator: str) -> Node:
        """A float32's bound, with a cast only where widening the cells would move one across it."""
        rounded = _rounded(value)
        safe = rounded == value or operator in ((">=", "<") if rounded > value else ("<=", ">"))
        if safe:
            return self.number(value)
        if self.single_type is None and operator != "=" and math.isfinite(rounded):
            away = ROUND_FLOOR if rounded < value else ROUND_CEILING  # nine digits tell any two float32 apart
            return self.number(float(Context(9, away).create_decimal(rounded)))
        if self.single_type is None or math.isinf(rounded) or abs(value) < 1e-37:
            return self.number(rounded)
        return cast(self.number(value), self.single_type)

    def moment(self, value: date | time) -> Node:
        kind = "TIMESTAMP" if isinstance(value, datetime) else "DATE" if isinstance(value, date) else "TIME"
        return beside(kind, string(str(value)))

    def instant(self, value: datetime) -> Node:
        return beside(self.zoned_type, string(str(value)))

    def duration(self, value: timedelta) -> Node:
        return beside("INTERVAL", string(seconds(value)), "SECOND")

    # Cells

    def cell(self, column: Column, stored: Node) -> Node:
        """What a constant is compared with. It is NULL where the cell is missing, but for `stray` ones."""
        if column.date_format and column.date_format != ISO:
            return self.parse_date(column, stored)
        return self.exact(column, stored) if column.type == "text" and column.role != "tags" else stored

    def nullable(self, column: Column, stored: Node) -> Node:
        """The shortest expression that is NULL where `cell` is."""
        plain = column.date_format in (None, ISO) and column.encoding != "mixed"
        return stored if plain else self.cell(column, stored)

    def exact(self, column: Column, stored: Node) -> Node:
        """Text that compares by code point."""
        return cast(stored, self.text_type) if column.encoding in ("enum", "uuid") else stored

    def parse_date(self, column: Column, stored: Node) -> Node:
        raise self.refusal(f"dates written as {column.date_format}", column)

    def date_pattern(self, column: Column, codes: str) -> str:
        """The column's pattern in the engine's codes, which are given in the order of `_DATE_CODES`."""
        own = dict(zip(_DATE_CODES, codes.split(), strict=True))
        if not re.fullmatch(f"({'|'.join(own)}|[-/.,: ])+", pattern := column.date_format or ""):
            raise self.refusal(f"dates written as {pattern}", column)
        return re.sub("%.", lambda code: own[code[0]], pattern)

    def stray(self, column: Column, stored: Node) -> Node | None:
        """A test for the cells that are missing without being NULL, if there can be any."""
        if column.type in self.nan_types and self.nan != "never":
            return self.is_nan(stored)
        if column.date_format == ISO:
            first = call("SUBSTRING", self.exact(column, stored), word("1"), word("1"))
            return no(between(first, string("0"), string("9")))
        if "%Y" in (column.date_format or ""):
            return no(compare(self.cell(column, stored), ">=", self.moment(FIRST_YEAR)))
        return None

    def is_nan(self, stored: Node) -> Node:
        return call(self.nan_test, stored)

    # Tests of cells that are not missing

    def compare(self, column: Column, stored: Node, operator: str, value: Value) -> Node:
        return compare(self.cell(column, stored), operator, self.constant(column, value, operator))

    def between(self, column: Column, stored: Node, low: Value, high: Value) -> Node:
        ends = self.constant(column, low, ">="), self.constant(column, high, "<=")
        return between(self.cell(column, stored), *ends)

    def member(self, column: Column, stored: Node, values: Sequence[Value]) -> Node:
        cell = self.cell(column, stored)
        if isinstance(values[0], str):
            return self.among(cell, [str(value) for value in values])
        return member(cell, [self.constant(column, value) for value in values])

    def among(self, text: Node, values: Sequence[str]) -> Node:
        if not self.pads:
            return member(text, self.texts(values))
        if any(value.endswith(" ") for value in values):
            return member(
                self.concatenate([text, self.text("|")]), self.texts([f"{value}|" for value in values])
            )
        return all_of([member(text, self.texts(values)), beside(text, "NOT LIKE", string("% "))])

    def possible(self, values: Sequence[Value]) -> Sequence[Value]:
        """The values that this engine can store."""
        return values

    def has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        if column.separator:
            return self.text_has_any(self.exact(column, stored), column.separator, tags)
        if column.encoding == "json":
            return self.or_false(self.json_has_any(column, stored, tags))
        return self.list_has_any(stored, tags)

    def keeps_null(self, column: Column) -> bool:
        """Whether `has_any` is NULL for a NULL cell."""
        return bool(column.separator)

    def text_has_any(self, text: Node, separator: str, tags: Sequence[str]) -> Node:
        mark = regex(separator)
        if self.splitter:
            return self.overlap(call(self.splitter, self.trim(text), self.text(f" *{mark} *")), tags)
        enclosed = self.concatenate([self.text(separator), text, self.text(separator)])
        return self.matches(enclosed, self.text(f"{mark} *({'|'.join(map(regex, tags))}) *{mark}"))

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        raise self.refusal("tags in JSON text", column)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        """The overlap is NULL, not false, where a list holds a NULL."""
        return self.or_false(self.overlap(stored, tags))

    def overlap(self, items: Node, tags: Sequence[str]) -> Node:
        return call(self.overlapper, items, exp.Array(expressions=self.texts(tags)))

    def matches(self, text: Node, pattern: Node) -> Node:
        """Whether the pattern occurs anywhere in the text."""
        return (
            call(self.matcher, text, pattern)
            if self.matcher
            else no(member(call("REGEXP_INSTR", text, pattern), [word("0")]))
        )

    def trim(self, text: Node) -> Node:
        """Without outer spaces, but with other white space."""
        return call("TRIM", text, string(" ")) if self.trims_more else call("TRIM", text)

    def or_false(self, test: Node) -> Node:
        return call("COALESCE", test, self.boolean(False))

    def texts(self, values: Sequence[str]) -> list[Node]:
        return [self.text(value) for value in values]


def as_datetime(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time.min)


def seconds(value: timedelta) -> str:
    return format(Decimal(value // timedelta(microseconds=1)).scaleb(-6).normalize(), "f")


def regex(text: str) -> str:
    """A pattern for just this text, in any engine's regular expressions."""
    return re.sub(r"[|.*+?(){}$]", r"[\g<0>]", re.sub(r"[\\^[\]]", r"\\\g<0>", text))


def _rounded(value: float) -> float:
    try:
        return struct.unpack("<f", struct.pack("<f", value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)


def finite(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if not (isinstance(value, float) and math.isinf(value))]
