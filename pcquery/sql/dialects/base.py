"""Define `Dialect`, which spells every name, constant and test that a rule's SQL is made of.

Each engine's subclass overrides what that engine does differently. sqlglot could translate from one dialect
to another, but its translations do not keep the exact meaning for NULL, NaN, collations and time zones. What
an engine cannot say exactly, its dialect refuses with `Dialect.refusal`.
"""

import json
import math
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import reduce
from typing import ClassVar, Literal

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.columns import Column, Value, ValueType, as_datetime
from pcquery.rules.expressions import Field, ParsedDate, ParsedNumber, Quantity, TextMatch
from pcquery.rules.expressions.dates import DateUnit
from pcquery.rules.expressions.formulas import Sizes
from pcquery.rules.patterns import CAPITALS_OF_ASCII, TextPattern, capitals_of, escaped
from pcquery.rules.rule import Rule
from pcquery.rules.zones import FIRST_CHANGE, last_year, like_years, periods
from pcquery.sql.names import Name, needs_quotes
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    between,
    call,
    cast,
    compare,
    grouped,
    is_null,
    member,
    no,
    number,
    replaced,
    select,
    spaced,
    string,
    when,
    word,
)

FIRST_YEAR = date(1000, 1, 1)  # a year of fewer digits does not fit %Y
_DATE_CODES = ("%d", "%m", "%Y", "%b", "%B", "%H", "%I", "%M", "%S", "%p")  # engines differ on %y
CONTROL = re.compile(r"([\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069])")
JAVA_END = "(?s)(?!.)"  # In Java, ICU and PCRE, $ also matches before a last line break.
_DIGIT = "[0-9]"
_DECIMAL_DIGITS = 77  # No engine's decimal has so many, except PostgreSQL's.
# Python writes NaN into JSON, which few engines parse. This takes its place: outside a string it is an empty
# object, and so no value that a rule can test, and inside one it is turned back afterwards.
_NAN, _NAN_MARK = "NaN", "{       }"
# This matches one level of nesting, in two halves, and also where the text breaks off.
_JSON_LEVEL = (
    r'(?:[^\[\]{}".]++|\.(?!\D)|"(?:[^"\\]++|\\["\\/bfnrtu])*+(?:"|\\?$)|[\[{]',
    r"(?:[\]}]|$))*+",
)


class Dialect:
    """A dialect spells each part of a rule for one engine. This base class is close to standard SQL."""

    name: ClassVar[str]  # as sqlglot knows it

    # What the engine calls its types, functions and operators
    text_type = "VARCHAR"
    double_type = "DOUBLE"
    single_type: str | None = "REAL"
    integer_type = "INTEGER"
    sum_type: str | None = None  # for adding whole numbers in, if SUM does not widen them by itself
    datetime_type = "TIMESTAMP"
    zoned_type = "TIMESTAMP"
    concat_operator = "||"
    character_function = "CHR"
    greatest_function = "GREATEST"
    least_function = "LEAST"
    list_length_function = "CARDINALITY"
    hex_function = "HEX"
    length_function = "LENGTH"
    substring_function = "SUBSTRING"
    nan_function: str | None = "isnan"  # None if NaN equals itself, and is found that way
    try_cast_function = "TRY_CAST"
    overlap_function = "ARRAYS_OVERLAP"
    split_function: str | None = None  # splits text at a regular expression
    match_function: str | None = None  # finds a regular expression in text
    text_end = "$"  # matches the very end of a text
    wildcard: str | None = None  # matches any text in `like`; set only if there are no regular expressions

    # How the engine behaves
    always_quotes = False
    unsupported_types: tuple[str, ...] = ()
    nan: Literal["greatest", "unordered", "never"] = "greatest"  # how NaN compares, if it can be stored
    nan_types: tuple[str, ...] = ("float32", "float64")
    has_infinity = True
    ignores_trailing_spaces = False  # when it compares texts with =
    trims_all_whitespace = False  # and not only spaces, when TRIM is given no characters
    like_escapes = False  # whether a backslash is the escape character of LIKE, without an ESCAPE
    lowers_all = False  # whether LOWER is known to lower each letter just as Arrow does
    list_keeps_null = False  # whether `list_has_any` is NULL for a NULL cell
    split_keeps_null = True  # whether `text_has_any` is NULL for a NULL cell
    has_structs = True  # an engine without them is taken to keep such a column as JSON
    parses_nan = False  # whether its JSON functions take NaN for a number
    subscripts_fields = False  # whether `cell['key']` reads both a struct and a map
    joins_not_exists = True  # whether it makes a join of NOT EXISTS, and does not run it for each row
    indexes_groups = False  # whether EXISTS is quick without an index only if it reads grouped keys
    joins_subqueries = False  # whether a subquery under OR, or in a score, must be written as a join
    joins_give_nulls = True  # whether a LEFT JOIN that finds no row gives NULL, whatever the settings
    as_inlined = "AS"  # what follows the name of a common table expression that must not be copied first
    ranks_rule_first = False  # whether a linked top may skip the rows that fail the rule, by a computed LIMIT
    aggregates_subqueries = True  # whether a subquery may stand inside SUM and the like
    sorts_lists = True  # whether ORDER BY takes a list
    star_excludes = False  # whether it has `* EXCLUDE`
    views_need_schemas = False  # whether a view must name each table with its schema
    columns_hide_tables = False  # whether, in a subquery, its column `city` hides an outer table `city`

    # Names and statements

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

    def source(self, name: Name, needs: Rule) -> Node:
        """Name the table that a printed statement selects from. `needs` tests all that it reads there."""
        return self.table(name)

    def view_heading(self, name: Name, reader_rights: bool) -> str:
        """Return the text between CREATE and AS. Only some engines offer a choice of rights."""
        return f"VIEW {self.sql(self.table(name))}"

    def reference(self, name: str, owner: str | None = None) -> Node:
        """Refer to a column. `owner` is the name of its table, for the engines that need it."""
        return exp.Column(this=self.identifier(name))

    def qualified(self, name: str, owner: str) -> Node:
        return exp.Column(this=self.identifier(name), table=self.identifier(owner))

    def aliased(self, value: Node, name: str) -> Node:
        return exp.Alias(this=value, alias=self.identifier(name))

    def subquery(self, query: Node, name: str) -> Node:
        return exp.Subquery(this=query, alias=exp.TableAlias(this=self.identifier(name)))

    def remainder(self, whole: Node, divisor: int) -> Node:
        return spaced(whole, "%", number(divisor))

    def limit_lines(self, top: int | None) -> list[str]:
        """Return the lines that follow ORDER BY."""
        return [] if top is None else [f"LIMIT {top}"]

    # Constants

    def text(self, value: str) -> Node:
        """Write a string. Control characters are spelled out, so that the SQL is safe to print."""
        pieces = [piece for piece in CONTROL.split(value) if piece] or [""]
        nodes = [self.control(piece) if CONTROL.match(piece) else self.quoted(piece) for piece in pieces]
        return nodes[0] if len(nodes) == 1 else self.concatenate(nodes)

    def quoted(self, value: str) -> Node:
        return string(value)

    def control(self, character: str) -> Node:
        return call(self.character_function, word(str(ord(character))))

    def concatenate(self, pieces: Sequence[Node]) -> Node:
        return exp.Paren(this=reduce(lambda left, right: spaced(left, self.concat_operator, right), pieces))

    def constant(self, kind: ValueType, value: Value, operator: str = "=") -> Node:
        """Write a value so that a cell of this type can be compared with it by this operator."""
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
        """Write a number with an exponent, so that the engine calculates in doubles."""
        text = repr(value).removesuffix(".0")
        return word(text if "e" in text else f"{text}e0")

    def infinity(self, sign: str) -> Node:
        if not self.has_infinity:
            raise InputError(f"The {self.name} dialect cannot express infinity; choose another dialect.")
        return cast(string(f"{sign}Infinity"), self.double_type)

    def single(self, value: float, operator: str) -> Node:
        """Write a bound for a float32. It is cast only if widening the cells would move one across it."""
        rounded = _nearest_float32(value)
        if rounded == value or operator in ((">=", "<") if rounded > value else ("<=", ">")):
            return self.number(value)
        if self.single_type is None and operator != "=" and math.isfinite(rounded):
            away = ROUND_FLOOR if rounded < value else ROUND_CEILING  # nine digits tell any two float32 apart
            return self.number(float(Context(9, away).create_decimal(rounded)))
        if self.single_type is None or math.isinf(rounded) or abs(value) < 1e-37:
            return self.number(rounded)
        return cast(self.number(value), self.single_type)

    def moment(self, value: date | time) -> Node:
        return spaced(self.moment_type(value), string(str(value)))

    def moment_type(self, value: date | time) -> str:
        if isinstance(value, datetime):
            return self.datetime_type
        return "DATE" if isinstance(value, date) else "TIME"

    def instant(self, value: datetime) -> Node:
        return spaced(self.zoned_type, string(str(value)))

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", string(seconds(value)), "SECOND")

    # Cells

    def cell(self, column: Column, stored: Node) -> Node:
        """Prepare a stored cell for comparison with constants. A missing value is NULL or NaN."""
        return self.exact_text(column, stored) if column.type == "text" else stored

    def exact_text(self, column: Column, stored: Node) -> Node:
        """Make a text equal only to the same code points, whatever the column's collation."""
        return cast(stored, self.text_type) if column.storage in ("enum", "uuid", "document") else stored

    def hex(self, stored: Node) -> Node:
        """Spell bytes in lower-case hex."""
        return call("LOWER", call(self.hex_function, stored))

    def sortable(self, column: Column, stored: Node) -> Node:
        """Make a text compare exactly, and also sort by code point."""
        return self.exact_text(column, stored)

    def searchable(self, column: Column, stored: Node) -> Node:
        """Make a text compare exactly, in a type that patterns can be run on."""
        return self.exact_text(column, stored)

    def equatable(self, column: Column, stored: Node) -> Node:
        """Make a text compare exactly with another cell's, trailing spaces included."""
        text = self.exact_text(column, stored)
        return self.concatenate([text, self.text("|")]) if self.ignores_trailing_spaces else text

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        raise self.refusal(f"dates written as {parsed.format}", parsed.of.column)

    def date_pattern(self, parsed: ParsedDate, codes: str) -> str:
        """Translate a date's format into the engine's `codes`, which are in the order of `_DATE_CODES`."""
        own = dict(zip(_DATE_CODES, codes.split(), strict=True))
        if not re.fullmatch(f"({'|'.join(own)}|[-/.,: ])+", pattern := parsed.format):
            raise self.refusal(f"dates written as {pattern}", parsed.of.column)
        return re.sub("%.", lambda code: own[code[0]], pattern)

    def is_nan(self, stored: Node) -> Node:
        if self.nan_function is None:
            return compare(stored, "=", cast(string("NaN"), self.double_type))
        return call(self.nan_function, stored)

    def finite(self, double: Node) -> Node:
        """Turn NaN and infinity into NULL."""
        if not self.has_infinity:
            return double
        return when(compare(call("ABS", double), "<", self.infinity("")), double)

    def bounded(self, kind: ValueType, value: Node, double: Node, sizes: Sizes) -> Node:
        """Make a value's `double` safe to calculate with. NaN and infinity become NULL too."""
        if kind == "integer" or (kind == "decimal" and sizes.too_large > 10**_DECIMAL_DIGITS):
            return double
        return within_sizes(double, double, sizes)

    # Tests of cells that are not missing

    def compare(self, kind: ValueType, cell: Node, operator: str, value: Value) -> Node:
        return compare(cell, operator, self.constant(kind, value, operator))

    def between(self, kind: ValueType, cell: Node, low: Value, high: Value) -> Node:
        return between(cell, self.constant(kind, low, ">="), self.constant(kind, high, "<="))

    def member(self, kind: ValueType, cell: Node, values: Sequence[Value]) -> Node:
        if isinstance(values[0], str):
            return self.among(cell, [str(value) for value in values])
        return member(cell, [self.constant(kind, value) for value in values])

    def among(self, text: Node, values: Sequence[str]) -> Node:
        """Test whether a text is exactly one of the values, trailing spaces included."""
        if not self.ignores_trailing_spaces:
            return member(text, self.texts(values))
        plain = [value for value in values if not value.endswith(" ")]
        closed = [f"{value}|" for value in values if value.endswith(" ")]
        tests = [all_of([member(text, self.texts(plain)), self.unpadded(text)])] if plain else []
        if closed:
            tests.append(member(self.concatenate([text, self.text("|")]), self.texts(closed)))
        return any_of(tests)

    def unpadded(self, text: Node) -> Node:
        """Test that a text has no trailing spaces, other than those that fill up a CHAR(n)."""
        return compare(call("LENGTH", text), "=", call("LENGTH", call("RTRIM", text)))

    def indexed_test(self, column: Column, stored: Node, values: Sequence[Value]) -> Node | None:
        """Return a looser test for these values that can use an index, if the exact test cannot."""
        return None

    def possible(self, values: Sequence[Value]) -> Sequence[Value]:
        """Keep the values that this engine can store."""
        return values if self.has_infinity else [value for value in values if not _is_infinite(value)]

    def has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        """Test whether a list has one of these tags. If it is JSON, it comes from `json_document`."""
        if column.storage == "json":
            marked = [] if self.parses_nan else [tag.replace(_NAN, _NAN_MARK) for tag in tags if _NAN in tag]
            return self.or_false(self.json_has_any(column, stored, [*tags, *marked]))
        return self.list_has_any(stored, tags)

    def text_has_any(self, text: Node, separator: str, tags: Sequence[str]) -> Node:
        """Test whether a text, split at a separator, has one of these tags."""
        mark = escaped(separator)
        if self.split_function:
            return self.overlap(call(self.split_function, self.trim(text), self.text(f" *{mark} *")), tags)
        enclosed = self.concatenate([self.text(separator), text, self.text(separator)])
        return self.matches(enclosed, self.text(f"{mark} *({'|'.join(map(escaped, tags))}) *{mark}"))

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        raise self.refusal("tags in JSON text", column)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        """Test a native list for these tags. A NULL item would make the bare overlap NULL."""
        return self.or_false(self.overlap(stored, tags))

    def overlap(self, items: Node, tags: Sequence[str]) -> Node:
        return call(self.overlap_function, items, exp.Array(expressions=self.texts(tags)))

    def matches(self, text: Node, pattern: Node) -> Node:
        """Test whether a regular expression occurs anywhere in the text."""
        if self.match_function:
            return call(self.match_function, text, pattern)
        return compare(call("REGEXP_INSTR", text, pattern), "<>", number(0))

    def trim(self, text: Node) -> Node:
        """Remove outer spaces, but no other white space."""
        return call("TRIM", text, string(" ")) if self.trims_all_whitespace else call("TRIM", text)

    def or_false(self, test: Node) -> Node:
        return call("COALESCE", test, self.boolean(False))

    def texts(self, values: Sequence[str]) -> list[Node]:
        return [self.text(value) for value in values]

    # Patterns and pieces of text. Each text that these methods take is `searchable`.

    def has_pattern(self, text: Node, pattern: TextPattern) -> Node:
        if pattern.any_case:
            text = self.lower(text, "".join((*pattern.leads, *pattern.choices)))
        if not self.wildcard:
            return self.matches(text, self.text(pattern.regex(lowers_all=self.lowers_all, end=self.text_end)))
        before, after = ([self.text(edge.sample)] if edge else [] for edge in (pattern.before, pattern.after))
        padded = self.concatenate([*before, text, *after]) if before or after else text
        return any_of(self.like(padded, like_pattern) for like_pattern in pattern.wildcards(self.wildcard))

    def lower(self, text: Node, letters: str) -> Node:
        """Lower the case of a text. Of `letters`, at least the ASCII ones are sure to come out right."""
        for capital, small in CAPITALS_OF_ASCII.items():
            if small in letters and not self.lowers_all:
                text = call("REPLACE", text, self.control(capital), string(small))
        return call("LOWER", text)

    def like(self, text: Node, pattern: str) -> Node:
        return spaced(text, "LIKE", self.text(pattern))

    def is_like(self, text: Node, match: TextMatch) -> Node:
        """Test a whole text against a pattern. Capitals that the engine may not lower are replaced."""
        tokens = match.tokens
        if match.any_case:
            for small in (
                () if self.lowers_all else sorted({token for token in tokens if not token.isascii()})
            ):
                for capital in capitals_of(small):
                    text = call("REPLACE", text, self.text(capital), self.text(small))
            text = self.lower(text, match.pattern)
        if self.ignores_trailing_spaces and tokens[-1:] != ["%"]:
            text, tokens = self.concatenate([text, self.text("|")]), [*tokens, "|"]
        if star := self.wildcard:
            wild, special = {"%": star, "_": "?" if star == "*" else "_"}, "*?[" if star == "*" else "%_["
            spelled = (
                wild.get(token) or (f"[{token[-1]}]" if token[-1] in special else token[-1])
                for token in tokens
            )
            return self.like(text, "".join(spelled))
        if self.like_escapes or "\\" not in match.pattern:
            return self.like(text, "".join(tokens))
        spelled = (f"!{token[-1]}" if token in ("\\%", "\\_", "!") else token[-1] for token in tokens)
        return spaced(self.like(text, "".join(spelled)), "ESCAPE", string("!"))

    def starts_like(self, text: Node, pattern: str) -> Node:
        """Test the start of a text against a pattern of plain characters and character classes.

        Regular expressions, GLOB and LIKE all spell such a pattern alike.
        """
        if self.wildcard:
            return self.like(text, pattern + self.wildcard)
        return self.matches(text, self.text(f"^{pattern}"))

    def length(self, text: Node) -> Node:
        """Count the code points of a text."""
        return call(self.length_function, text)

    def repeated(self, text: Node, times: int) -> Node:
        return call("REPEAT", text, number(times))

    def substring(self, text: Node, first: int, count: int) -> Node:
        return call(self.substring_function, text, number(first), number(count))

    def quantity(self, text: Node, units: Sequence[str]) -> Node:
        """Read the number that stands before one of these units. Any other text gives NULL."""
        digits = reduce(lambda rest, unit: call("REPLACE", rest, self.text(unit), string("")), units, text)
        if (star := self.wildcard) is None:
            pattern = f"^{Quantity.DIGITS}({'|'.join(map(escaped, units))}){self.text_end}"
            return self.double_if(self.matches(text, self.text(pattern)), digits)
        closed = [self.concatenate([digits, self.text(f"{unit}|")]) for unit in units]
        faults = (f"{star}[^0-9.-]{star}", f"{star}.{star}.{star}", f"{star}[0-9.-]-{star}", f"{star}.")
        return self.double_if(
            all_of([
                member(self.concatenate([text, self.text("|")]), closed),
                any_of(self.starts_like(digits, start) for start in (_DIGIT, f"-{_DIGIT}")),
                *(no(exp.Paren(this=self.like(digits, fault))) for fault in faults),
            ]),
            digits,
        )  # fmt: skip

    def parse_number(self, parsed: ParsedNumber, text: Node) -> Node:
        """Read the number that a text is. Any other text gives NULL, and never an error."""
        digits = reduce(
            lambda rest, pair: call("REPLACE", rest, *self.texts(pair)), parsed.replacements, text
        )
        tests = [self.is_number(digits), compare(self.length(text), "<=", number(parsed.MAX_LENGTH))]
        closed = self.concatenate([text, self.text(" ")])
        if star := self.wildcard:
            tests += [no(grouped(self.like(closed, f"{star}{fault}{star}"))) for fault in parsed.misgrouped]
        elif parsed.misgrouped:
            tests.append(no(self.matches(closed, self.text("|".join(parsed.misgrouped)))))
        return self.plain_double_if(all_of(tests), digits)

    def is_number(self, text: Node) -> Node:
        """Test a text against `ParsedNumber.PATTERN`. This needs regular expressions."""
        return self.matches(text, self.text(f"^{ParsedNumber.PATTERN}{self.text_end}"))

    def plain_double_if(self, test: Node, text: Node) -> Node:
        """Cast a text that the test shows to be within the range of a double."""
        return self.double_if(test, text)

    def double_if(self, test: Node, text: Node) -> Node:
        return when(test, cast(text, self.double_type))

    def integer_if(self, test: Node, text: Node) -> Node:
        return when(test, cast(text, self.integer_type))

    # Dates and times. Nothing here depends on the session's time zone.

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        """Convert a zoned time to what the clocks of a zone showed."""
        return call("timezone", string(zone), instant)

    def calendar(self, column: Column, moment: Node) -> Node:
        """Prepare a date or a time for having its parts taken, or its days counted."""
        return self.cell(column, moment)

    def day(self, moment: Node) -> Node:
        """Take the date of a time that has no zone."""
        return cast(moment, "DATE")

    def part(self, part: DateUnit, moment: Node) -> Node:
        return self.weekday(moment) if part == "weekday" else extract(part.upper(), moment)

    def weekday(self, moment: Node) -> Node:
        """Number the day of the week, from 1 for Monday."""
        return extract("ISODOW", moment)

    def today(self) -> Node:
        """Read today's date in UTC from the engine's clock."""
        return self.day(self.local_time(Column("", "timestamptz"), word("CURRENT_TIMESTAMP"), "UTC"))

    def fixed_day(self, day: date) -> Node:
        """Write a date that can stand wherever `today` does."""
        return self.moment(day)

    def days_between(self, first: Node, last: Node) -> Node:
        return call("date_diff", string("day"), first, last)

    def iso_day(self, text: Node) -> Node:
        """Read the day that ISO text starts with. Any other text gives NULL."""
        is_whole = self.starts_like(text, f"[12]{_DIGIT * 3}-{_DIGIT * 2}-{_DIGIT * 2}")
        return when(is_whole, self.real_day(self.substring(text, 1, 10)))

    def real_day(self, digits: Node) -> Node:
        """Convert text such as 2024-02-29 to a date, or to NULL if there is no such day."""
        return cast(digits, "DATE", self.try_cast_function)

    def iso_hour(self, text: Node) -> Node:
        has_hour = self.starts_like(text, f"{_DIGIT * 4}-{_DIGIT * 2}-{_DIGIT * 2}[T ]{_DIGIT * 2}:")
        return self.integer_if(has_hour, self.substring(text, 12, 2))

    # Fields of structs, maps and JSON objects

    def nested_field(self, field: Field, stored: Node) -> Node:
        for place, key in enumerate(field.keys):
            if self.subscripts_fields:
                stored = exp.Bracket(this=stored, expressions=[self.text(key)])
            elif place in field.map_keys:
                stored = self.map_value(field, stored, key)
            else:
                stored = self.struct_field(stored, key)
        return stored

    def struct_field(self, struct: Node, key: str) -> Node:
        return exp.Dot(this=struct, expression=self.identifier(key))

    def map_value(self, field: Field, entries: Node, key: str) -> Node:
        return call("element_at", entries, self.text(key))

    def in_json(self, field: Field, stored: Node) -> Node:
        """Read a field of a cell as `parse_json` would, or NULL. A list stays JSON text."""
        document = self.json_document(field.column, stored)
        if not self._marks_nan(field.column):
            return self.json_field(field, document)
        keys = tuple(key.replace(_NAN, _NAN_MARK) for key in field.keys)
        value = self.json_field(replace(field, keys=keys), document)
        return replaced(value, _NAN_MARK, _NAN) if field.holds == "text" else value

    def json_document(self, column: Column, stored: Node) -> Node:
        """Prepare a cell for the engine's JSON functions, so that they judge it as `parse_json` does."""
        if not self._marks_nan(column):
            return stored
        return replaced(self.searchable(column, stored), _NAN, _NAN_MARK)

    def nests_at_most(self, text: Node, depth: int) -> Node:
        """Test the depth of JSON, or of its start. This needs regular expressions that are like Java's."""
        opening, closing = (self.repeated(self.text(half), depth + 1) for half in _JSON_LEVEL)
        return self.matches(text, self.concatenate([string("^"), opening, string("$"), closing, string("$")]))

    def holds_only_json(self, column: Column) -> bool:
        """Tell whether the engine has checked each cell of the column when it stored it."""
        return column.type == "nested"

    def _marks_nan(self, column: Column) -> bool:
        return not (self.parses_nan or self.holds_only_json(column))

    def json_field(self, field: Field, text: Node) -> Node:
        """Read a field of a `json_document`, or NULL if it has another type."""
        written = self.json_text(text, field.keys)
        first = self.substring(written, 1, 1)
        if field.holds == "float64":
            return self.double_if(member(first, [string(symbol) for symbol in "-0123456789"]), written)
        if field.holds == "boolean":
            truths = [
                exp.If(this=string(str(value).lower()), true=self.boolean(value)) for value in (True, False)
            ]
            return exp.Case(this=written, ifs=truths)
        if field.holds == "list":
            return when(compare(first, "=", string("[")), written)
        return when(compare(first, "=", string('"')), self.json_string(text, field.keys))

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        """Read what lies under the keys as JSON text. A missing key or invalid JSON gives NULL."""
        return call("JSON_QUERY", text, self.text(json_path(keys)))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        """Read the string that lies under the keys, without its quotes and escapes."""
        return call("JSON_VALUE", text, self.text(json_path(keys)))

    def by_any_path(self, keys: Sequence[str], read: Callable[[Node], Node]) -> Node:
        """Try each usual spelling of a path, as some engines compare keys as they are written."""
        paths = dict.fromkeys(map(json_path, zip(*map(json_spellings, keys), strict=True)))
        found = [read(self.text(path)) for path in paths]
        return call("COALESCE", *found) if len(found) > 1 else found[0]

    # Vectors

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        """Multiply a vector with weights, in doubles. Give NULL unless it has a number for each of them."""
        if column.storage == "json":
            return self.json_dot_product(column, stored, weights)
        is_whole = compare(call(self.list_length_function, stored), "=", number(len(weights)))
        return when(is_whole, self.list_dot_product(column, stored, self.weight_list(weights)))

    def whole_dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        """Do the same for the vectors that `embed` made, in which no item is NULL."""
        return self.dot_product(column, stored, weights)

    def weight_list(self, weights: Sequence[int]) -> Node:
        return exp.Array(expressions=list(map(number, weights)))

    def list_dot_product(self, column: Column, stored: Node, weights: Node) -> Node:
        """Multiply two lists of one length. A NULL item makes the result NULL or NaN."""
        raise self.refusal("closeness in meaning", column, "learn without meaning")

    def json_dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        raise self.refusal("vectors in JSON text", column, "store them as lists of numbers")

    def rough_dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node | None:
        """Multiply in single precision, if the engine does that far more quickly."""
        return None

    def floor(self, double: Node) -> Node:
        return call("FLOOR", double)

    def sha256(self, column: Column, text: Node) -> Node:
        """Hash a `searchable` text's bytes in UTF-8, and spell the hash in lower-case hex."""
        return call("SHA2", text, number(256))

    # Links between tables, and sums of linked rows

    def correlates(self, key: Sequence[Column]) -> bool:
        """Tell whether a subquery may name these columns of the query around it."""
        return True

    def not_found(self, key: Sequence[Node], found: Node) -> Node:
        """Negate the test that a key is IN some keys, none of which is NULL."""
        return any_of([*map(is_null, key), no(found)])

    def key(self, column: Column, stored: Node, other: Column) -> list[Node]:
        """Turn a key's cell into the values that must all equal those of the `other` column's cell."""
        if column.storage == other.storage == "uuid":
            return [stored]
        if column.type == "text":
            return [self.equatable(column, stored)]
        value = self.cell(column, stored)
        return [self.finite(value) if column.type.startswith("float") and self.nan != "never" else value]

    def whole_sum(self, value: Node) -> Node:
        """Add up whole numbers in a type that they cannot overflow."""
        return call("SUM", cast(value, self.sum_type) if self.sum_type else value)

    def rounded(self, double: Node, decimals: int) -> Node:
        return call("ROUND", double, number(decimals))


def whole_sum_of(products: Node, relation: Node, length: int) -> Node:
    """Add up one product for each row of a relation. Give NULL unless it has so many, and none is NULL."""
    is_whole = all_of(
        compare(call("COUNT", counted), "=", number(length)) for counted in (exp.Star(), products)
    )
    return exp.Paren(this=select([when(is_whole, call("SUM", products))], relation))


def json_list(numbers: Sequence[int]) -> Node:
    return string(json.dumps(numbers, separators=(",", ":")))


def seconds(value: timedelta) -> str:
    """Write a duration as an exact number of seconds."""
    return format(Decimal(value // timedelta(microseconds=1)).scaleb(-6).normalize(), "f")


def _is_infinite(value: Value) -> bool:
    return isinstance(value, float) and math.isinf(value)


def extract(part: str, moment: Node) -> Node:
    return call("EXTRACT", spaced(part, "FROM", moment))


def from_monday(from_sunday: Node, sunday: int) -> Node:
    """Renumber a weekday so that Monday is 1. `sunday` is the number that the engine's week starts with."""
    return grouped(grouped(from_sunday, f"+ {6 - sunday}"), "% 7 + 1")


def like_year(zone: str, year: Node) -> Node:
    """Turn a year past those that `zone_offset` spells out into one in which the clocks change alike."""
    last = last_year(zone)
    kind = spaced(grouped(year, "+", year, "/ 4 -", year, "/ 100 +", year, "/ 400"), "% 7")
    ifs = [exp.If(this=number(key), true=number(like)) for key, like in sorted(like_years(last).items())]
    return when(compare(year, ">", number(last)), exp.Case(this=kind, ifs=ifs), year)


def zone_offset(zone: str, is_before: Callable[[datetime], Node], first_year: int = FIRST_CHANGE) -> Node:
    """Spell out a zone's offset from UTC in seconds, for an engine that knows no zones by name."""
    *earlier, (last, _) = periods(zone, first_year)
    ifs = [exp.If(this=is_before(end), true=number(ahead)) for ahead, end in earlier if end]
    return exp.Case(ifs=ifs, default=number(last)) if ifs else number(last)


def within_sizes(value: Node, double: Node, sizes: Sizes) -> Node:
    """Give `double`, or what stands for it if the `value` that it comes from is too large or too small."""
    outcomes = [(sizes.too_small, number(0)), (sizes.too_large, double)]
    size = call("ABS", value)
    return exp.Case(
        ifs=[exp.If(this=compare(size, "<", word(repr(end))), true=then) for end, then in outcomes if end]
    )


def without_nul(json_text: Node) -> Node:
    """Turn each NUL that JSON spells into the next character, for an engine whose strings end at one."""
    return replaced(replaced(json_text, "\\\\", "\\u005c"), "\\u0000", "\\u0001")


def json_spellings(text: str) -> list[str]:
    """List how programs write a text in JSON: as it is, or with its accents or its slashes escaped."""
    plain, small = (json.dumps(text, ensure_ascii=escapes)[1:-1] for escapes in (False, True))
    capital = re.sub(r"\\(?:u(....)|.)", lambda code: f"\\u{code[1].upper()}" if code[1] else code[0], small)
    return [spelling.replace("/", slash) for slash in ("/", "\\/") for spelling in (plain, small, capital)]


def json_path(keys: Sequence[str]) -> str:
    return "$" + "".join(f".{key}" if key.isascii() and key.isidentifier() else f'."{key}"' for key in keys)


def _nearest_float32(value: float) -> float:
    try:
        return struct.unpack("<f", struct.pack("<f", value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)
