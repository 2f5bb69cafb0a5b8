"""Define the dialect of SQLite."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

from sqlglot import exp

from pcquery.rules.columns import Column, Value, ValueType, as_datetime
from pcquery.rules.expressions import ParsedDate
from pcquery.rules.expressions.cells import Field
from pcquery.rules.expressions.dates import DateUnit
from pcquery.sql.dialects.base import Dialect, from_monday, like_year, without_nul, zone_offset
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    call,
    cast,
    compare,
    exists,
    grouped,
    is_null,
    member,
    no,
    select,
    spaced,
    string,
    when,
    word,
)

_TIME_TYPES = ("timestamp", "timestamptz", "time")
# json_each has columns of these names, which hide those of the table.
_JSON_EACH_COLUMNS = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path", "json", "root")
_JSON_TYPES = {
    "text": ("text",),
    "float64": ("integer", "real"),
    "boolean": ("true", "false"),
    "list": ("array",),
}


class SQLiteDialect(Dialect):
    """SQLite keeps dates and times as ISO text, and lists as JSON arrays."""

    name = "sqlite"
    greatest_function = "MAX"
    least_function = "MIN"
    nan = "never"
    text_type = "TEXT"
    single_type = None
    character_function = "char"
    unsupported_types = ("duration",)
    split_keeps_null = False
    wildcard = "*"
    substring_function = "substr"
    has_structs = False
    joins_not_exists = False
    indexes_groups = True

    def reference(self, name: str, owner: str | None = None) -> Node:
        """Name the table of a quoted column, or SQLite would take a missing column for a string."""
        column = self.identifier(name)
        needs_table = column.args["quoted"] or name in _JSON_EACH_COLUMNS
        return exp.Column(this=column, table=self.identifier(owner) if owner and needs_table else None)

    def infinity(self, sign: str) -> Node:
        return word(f"{sign}9e999")

    def moment(self, value: date | time) -> Node:
        """Write the shortest text that sorts as this moment, however many digits the cells have."""
        text = str(value)
        if "." in text:
            return string(text.rstrip("0"))
        return string(text.removesuffix(" 00:00:00").removesuffix(":00"))

    def instant(self, value: datetime) -> Node:
        return self.moment(value.astimezone(UTC).replace(tzinfo=None))

    def cell(self, column: Column, stored: Node) -> Node:
        if column.storage == "mixed":
            is_number = member(call("typeof", stored), [string("integer"), string("real")])
            return when(is_number, stored)
        if column.type == "timestamp":
            return call("replace", stored, string("T"), string(" "))
        if column.type == "timestamptz":  # datetime() moves it to UTC, but would round the fraction
            rest = call("substr", stored, word("20"))
            zone = call("ltrim", rest, string(".0123456789"))
            whole = call("datetime", self.concatenate([call("substr", stored, word("1"), word("19")), zone]))
            return self.concatenate([whole, call("rtrim", rest, string("Z"))])
        return super().cell(column, stored)

    def exact_text(self, column: Column, stored: Node) -> Node:
        if column.storage == "collated":
            return spaced(stored, "COLLATE BINARY")
        return cast(stored, "TEXT") if column.storage == "enum" else stored

    def hex(self, stored: Node) -> Node:
        """Keep NULL, of which SQLite would make an empty text."""
        return when(no(is_null(stored)), super().hex(stored))

    def sortable(self, column: Column, stored: Node) -> Node:
        """Cast to text, or a DATE column would read '1990' as a number."""
        return self.exact_text(column, stored) if column.storage == "collated" else cast(stored, "TEXT")

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        """Pick the three numbers out of a numeric date, and keep them if they name a real day."""
        if not (found := re.fullmatch(r"(%[dmY])([-/.])(%[dmY])\2(%[dmY])( .*)?", parsed.format)):
            return super().parse_date(parsed, stored)
        parts, rest = {}, stored
        for code in found.group(1, 3, 4):
            parts[code] = rest
            rest = call("substr", rest, spaced(call("instr", rest, string(found[2])), "+ 1"))
        day = call("printf", string("%04d-%02d-%02d"), parts["%Y"], parts["%m"], parts["%d"])
        is_real = compare(word("pcquery_day"), "=", call("date", word("pcquery_day"), string("+0 days")))
        inner = exp.Paren(this=select([spaced(day, "AS pcquery_day")]))
        return exp.Paren(this=select([word("pcquery_day")], inner, is_real))

    def compare(self, kind: ValueType, cell: Node, operator: str, value: Value) -> Node:
        if kind in _TIME_TYPES and operator in ("<=", ">"):
            return super().compare(kind, cell, "<" if operator == "<=" else ">=", _microsecond_after(value))
        return super().compare(kind, cell, operator, value)

    def between(self, kind: ValueType, cell: Node, low: Value, high: Value) -> Node:
        if kind not in _TIME_TYPES:
            return super().between(kind, cell, low, high)
        return all_of([self.compare(kind, cell, ">=", low), self.compare(kind, cell, "<=", high)])

    def member(self, kind: ValueType, cell: Node, values: Sequence[Value]) -> Node:
        if kind not in _TIME_TYPES:
            return super().member(kind, cell, values)
        return any_of(self.between(kind, cell, value, value) for value in values)

    def or_false(self, test: Node) -> Node:
        return test

    def text_has_any(self, text: Node, separator: str, tags: Sequence[str]) -> Node:
        """Rewrite the text as a JSON array, because SQLite has no function that splits it."""
        quoted, mark = call("json_quote", text), json.dumps(separator, ensure_ascii=False)[1:-1]
        if "\\" in mark:  # so that a backslash of the text cannot be taken for the start of an escape
            quoted = call("replace", quoted, string("\\\\"), string("\\u005c"))
            mark = mark.replace("\\\\", "\\u005c")
        pieces = call("replace", quoted, self.text(mark), string('","'))
        array = self.concatenate([string("["), pieces, string("]")])
        return _any_item(array, member(call("trim", word("value")), self.texts(tags)))

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return _any_item(stored, member(word("value"), self.texts(tags)))

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        is_item = compare(call("typeof", word("key")), "=", string("integer"))
        is_text = compare(word("type"), "=", string("text"))
        test = all_of([is_item, is_text, member(word("value"), self.texts(tags))])
        return _any_item(when(call("json_valid", stored), stored), test)

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        """Cut each weight out of a row of bytes, four to a weight. That takes no search through a list."""
        row = cast(string("".join(f"{weight:4}" for weight in weights)), "BLOB")
        weight = cast(call("substr", row, word("4 * key + 1"), word("4")), "REAL")
        is_number = word("type IN ('integer', 'real') AND typeof(key) = 'integer'")
        items = call("json_each", when(call("json_valid", stored), stored))
        counts = (call("COUNT", counted) for counted in (exp.Star(), when(is_number, word("1"))))
        is_whole = all_of(compare(count, "=", word(str(len(weights)))) for count in counts)
        return grouped(select([when(is_whole, call("SUM", spaced("value *", weight)))], items))

    def floor(self, double: Node) -> Node:
        """Round down by a cast, since a build of SQLite need not have FLOOR. A cast rounds toward zero."""
        return grouped(cast(spaced(double, "+ 1048576"), "INTEGER"), "- 1048576")

    def sha256(self, column: Column, text: Node) -> Node:
        raise self.refusal("the hash of a text", column, "embed and learn in SQLite")

    def like(self, text: Node, pattern: str) -> Node:
        return spaced(text, "GLOB", self.text(pattern))

    def is_number(self, text: Node) -> Node:
        """Compare the text with its cast. SQLite then takes it for a number only if all of it is one."""
        faults = (no(grouped(self.like(text, fault))) for fault in ("*[^0-9.eE+-]*", "*[eE]*[0-9][0-9][0-9]"))
        return all_of([compare(cast(text, self.double_type), "=", text), *faults])

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        utc = self.cell(column, instant)
        if zone == "UTC":
            return utc
        own, alike = word("pcquery_utc"), word("pcquery_alike")
        year = like_year(zone, cast(self.substring(own, 1, 4), "INTEGER"))
        moved = call("printf", string("%04d%s"), year, call("substr", own, word("5")))
        both = select([own, spaced(moved, "AS", alike)], exp.Paren(this=select([spaced(utc, "AS", own)])))
        ahead = zone_offset(zone, lambda end: compare(alike, "<", self.instant(end)))
        whole = call("datetime", self.substring(own, 1, 19), self.concatenate([ahead, string(" seconds")]))
        local = self.concatenate([whole, call("substr", own, word("20"))])
        return exp.Paren(this=select([local], exp.Paren(this=both)))

    def day(self, moment: Node) -> Node:
        return self.substring(moment, 1, 10)

    def part(self, part: DateUnit, moment: Node) -> Node:
        code = {"weekday": "%w", "hour": "%H", "month": "%m", "day": "%d"}[part]
        found = cast(call("strftime", string(code), self.substring(moment, 1, 19)), "INTEGER")
        return from_monday(found, 0) if part == "weekday" else found

    def today(self) -> Node:
        return call("date", string("now"))

    def days_between(self, first: Node, last: Node) -> Node:
        return grouped(call("julianday", last), "-", call("julianday", first))

    def real_day(self, digits: Node) -> Node:
        return when(compare(call("date", digits, string("+0 days")), "=", digits), digits)

    def json_document(self, column: Column, stored: Node) -> Node:
        return without_nul(super().json_document(column, stored))

    def whole_sum(self, value: Node) -> Node:
        """Add in doubles, because SUM fails past 64 bits."""
        return call("TOTAL", value)

    def json_field(self, field: Field, text: Node) -> Node:
        document = when(call("json_valid", text), text)
        kinds = list(map(string, _JSON_TYPES[field.holds]))
        return self.by_any_path(
            field.keys,
            lambda path: when(
                member(call("json_type", document, path), kinds), call("json_extract", document, path)
            ),
        )


def _any_item(array: Node, test: Node) -> Node:
    return exists(call("json_each", array), test)


def _microsecond_after(value: Value) -> Value:
    step = timedelta(microseconds=1)
    if isinstance(value, time):
        return "24" if value == time.max else (datetime.combine(date.min, value) + step).time()
    return as_datetime(value) + step if isinstance(value, date) else value
