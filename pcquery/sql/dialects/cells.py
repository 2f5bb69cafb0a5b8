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
from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.expressions import ParsedDate
from pcquery.rules.patterns import escaped
from pcquery.sql.names import Name, needs_quotes
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    between,
    call,
    cast,
    compare,
    member,
    no,
    spaced,
    string,
    when,
    word,
)

FIRST_YEAR = date(1000, 1, 1)  # a year of fewer digits does not fit %Y
_DATE_CODES = ("%d", "%m", "%Y", "%b", "%B", "%H", "%I", "%M", "%S", "%p")  # engines differ on %y
CONTROL = re.compile(r"([\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069])")


class CellSql:
    """The first part of a `Dialect`."""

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
    list_keeps_null = False  # whether `list_has_any` is NULL for a NULL cell
    split_keeps_null = True  # the same, for `text_has_any`

    def sql(self, node: Node) -> str:
        return node.sql(self.name, copy=False, normalize_functions=False, comments=False)

    def refusal(
        self, what: str, column: Column, step: str = "exclude that column and learn again"
    ) -> InputError:
        return InputError(
            f"The {self.name} dialect cannot express {what} (column {column.name!r}); "
            f"{step}, or choose another dialect."
        )

    def identifier(self, name: str) -> Node:
        return exp.Identifier(this=name, quoted=self.always_quotes or needs_quotes(name))

    def table(self, name: Name) -> Node:
        parts = map(self.identifier, reversed(name))
        return exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))

    def view_heading(self, name: Name, reader_rights: bool) -> str:
        """What stands between CREATE and AS. Only some engines have a choice of rights."""
        return f"VIEW {self.sql(self.table(name))}"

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
        return exp.Paren(this=reduce(lambda left, right: spaced(left, self.joiner, right), pieces))

    def constant(self, kind: ValueType, value: Value, operator: str = "=") -> Node:
        """A value, for a cell of this type to be compared with."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bool):
            return self.boolean(value)
        if isinstance(value, int | float | Decimal):
            return self.single(float(value), operator) if kind == "float32" else self.number(value)
        if isinstance(value, timedelta):
            return self.duration(value)
        if isinstance(value, date) and kind == "timestamptz":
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

    def double_constant(self, value: float) -> Node:
        """With an exponent, which keeps an engine from calculating in decimals or whole numbers."""
        text = repr(value).removesuffix(".0")
        return word(text if "e" in text else f"{text}e0")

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
        return spaced(kind, string(str(value)))

    def instant(self, value: datetime) -> Node:
        return spaced(self.zoned_type, string(str(value)))

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", string(seconds(value)), "SECOND")

    # Cells

    def cell(self, column: Column, stored: Node) -> Node:
        """A stored cell as constants are compared with it. It is NULL where it is missing, but for NaN."""
        return self.exact_text(column, stored) if column.type == "text" else stored

    def exact_text(self, column: Column, stored: Node) -> Node:
        """Text that equals only the same code points, whatever the column's collation."""
        return cast(stored, self.text_type) if column.storage in ("enum", "uuid", "document") else stored

    def sortable(self, column: Column, stored: Node) -> Node:
        """Text that also sorts by code point."""
        return self.exact_text(column, stored)

    def searchable(self, column: Column, stored: Node) -> Node:
        """Exact text that patterns can be run on."""
        return self.exact_text(column, stored)

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        raise self.refusal(f"dates written as {parsed.format}", parsed.of.column)

    def date_pattern(self, parsed: ParsedDate, codes: str) -> str:
        """The date's pattern in the engine's codes, which are given in the order of `_DATE_CODES`."""
        own = dict(zip(_DATE_CODES, codes.split(), strict=True))
        if not re.fullmatch(f"({'|'.join(own)}|[-/.,: ])+", pattern := parsed.format):
            raise self.refusal(f"dates written as {pattern}", parsed.of.column)
        return re.sub("%.", lambda code: own[code[0]], pattern)

    def is_nan(self, stored: Node) -> Node:
        return call(self.nan_test, stored)

    def finite(self, double: Node) -> Node:
        """NULL for NaN and infinity."""
        return when(compare(call("ABS", double), "<", self.infinity("")), double)

    # Tests of cells that are not missing

    def compare(self, kind: ValueType, cell: Node, operator: str, value: Value) -> Node:
        return compare(cell, operator, self.constant(kind, value, operator))

    def between(self, kind: ValueType, cell: Node, low: Value, high: Value) -> Node:
        ends = self.constant(kind, low, ">="), self.constant(kind, high, "<=")
        return between(cell, *ends)

    def member(self, kind: ValueType, cell: Node, values: Sequence[Value]) -> Node:
        if isinstance(values[0], str):
            return self.among(cell, [str(value) for value in values])
        return member(cell, [self.constant(kind, value) for value in values])

    def among(self, text: Node, values: Sequence[str]) -> Node:
        if not self.pads:
            return member(text, self.texts(values))
        plain = [value for value in values if not value.endswith(" ")]
        closed = [f"{value}|" for value in values if value.endswith(" ")]
        tests = [all_of([member(text, self.texts(plain)), self.unpadded(text)])] if plain else []
        if closed:
            tests.append(member(self.concatenate([text, self.text("|")]), self.texts(closed)))
        return any_of(tests)

    def unpadded(self, text: Node) -> Node:
        """Whether a text has no trailing spaces, other than those that fill up a CHAR(n)."""
        return compare(call("LENGTH", text), "=", call("LENGTH", call("RTRIM", text)))

    def indexed_test(self, column: Column, stored: Node, values: Sequence[Value]) -> Node | None:
        """A looser test for these values that can use an index, where the exact one cannot."""
        return None

    def possible(self, values: Sequence[Value]) -> Sequence[Value]:
        """The values that this engine can store."""
        return values

    def has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        """Whether a stored list has one of these tags."""
        if column.storage == "json":
            return self.or_false(self.json_has_any(column, stored, tags))
        return self.list_has_any(stored, tags)

    def text_has_any(self, text: Node, separator: str, tags: Sequence[str]) -> Node:
        mark = escaped(separator)
        if self.splitter:
            return self.overlap(call(self.splitter, self.trim(text), self.text(f" *{mark} *")), tags)
        enclosed = self.concatenate([self.text(separator), text, self.text(separator)])
        return self.matches(enclosed, self.text(f"{mark} *({'|'.join(map(escaped, tags))}) *{mark}"))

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


def _rounded(value: float) -> float:
    try:
        return struct.unpack("<f", struct.pack("<f", value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)


def finite(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if not (isinstance(value, float) and math.isinf(value))]
