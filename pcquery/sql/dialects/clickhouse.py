"""Define the dialect of ClickHouse."""

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.expressions.cells import Field
from pcquery.rules.expressions.dates import DateUnit
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import Node, call, cast, compare, spaced, string, when, word


class ClickHouseDialect(Dialect):
    name = "clickhouse"
    joins_give_nulls = False
    like_escapes = True
    always_quotes = True
    nan = "unordered"
    nan_function = "isNaN"
    text_type = "Nullable(String)"
    double_type = "Nullable(Float64)"
    sum_type = "Nullable(Int128)"
    single_type = "Float32"
    unsupported_types = ("time", "duration")
    match_function = "match"
    overlap_function = "hasAny"
    length_function = "lengthUTF8"
    list_length_function = "length"
    integer_type = "Nullable(Int32)"

    def correlates(self, key: Sequence[Column]) -> bool:
        return False

    def control(self, character: str) -> Node:
        return call("char", *(word(str(byte)) for byte in character.encode()))

    def constant(self, kind: ValueType, value: Value, operator: str = "=") -> Node:
        """Mark a decimal as exact, because a bare number with a point is read as a double."""
        if kind != "decimal" or not isinstance(value, Decimal | float) or value == int(value):
            return super().constant(kind, value, operator)
        digits = format(Decimal(str(value)), "f")
        return call("toDecimal128", string(digits), word(str(len(digits.partition(".")[2]))))

    def moment(self, value: date | time) -> Node:
        """Write a bare string, which takes the type and the zone of the column that it is compared with."""
        return string(str(value))

    def instant(self, value: datetime) -> Node:
        return call("toDateTime64", string(str(value.replace(tzinfo=None))), word("6"), string("UTC"))

    def key(self, column: Column, stored: Node, other: Column) -> list[Node]:
        """Widen a number that is joined with a float, because ClickHouse joins a float only with a float."""
        is_widened = other.type.startswith("float") and not column.type.startswith("float")
        return [cast(stored, self.double_type)] if is_widened else super().key(column, stored, other)

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        """Read the items one by one, because a list of strings would take the number 1 for the tag "1"."""
        item, items = word("pcquery_item"), call("JSONExtractArrayRaw", call("ifNull", stored, string("")))
        text = when(call("startsWith", item, string('"')), call("JSONExtractString", item))
        return self.overlap(call("arrayMap", spaced(item, "->", text), items), tags)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(stored, tags)

    def list_dot_product(self, column: Column, stored: Node, weights: Node) -> Node:
        """Resize the vector, because ClickHouse may work this out for one of another length too."""
        product = word("(x, w) -> ifNull(toFloat64(x), nan) * w")
        total = call("arraySum", product, call("arrayResize", stored, call("length", weights)), weights)
        return call("ifNotFinite", total, word("NULL"))

    def sha256(self, column: Column, text: Node) -> Node:
        return self.hex(call("SHA256", text))

    def double_if(self, test: Node, text: Node) -> Node:
        return when(test, call("toFloat64OrNull", text))

    def integer_if(self, test: Node, text: Node) -> Node:
        return when(test, call("toInt32OrNull", text))

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        """Give the local time as one in UTC, because ClickHouse has no times without a zone."""
        return call("toDateTime64", call("toString", instant, string(zone)), word("6"), string("UTC"))

    def day(self, moment: Node) -> Node:
        return call("toDate32", moment)

    def part(self, part: DateUnit, moment: Node) -> Node:
        names = {"weekday": "toDayOfWeek", "hour": "toHour", "month": "toMonth", "day": "toDayOfMonth"}
        return call(names[part], moment)

    def today(self) -> Node:
        return self.day(call("now", string("UTC")))

    def fixed_day(self, day: date) -> Node:
        return self.day(self.moment(day))

    def days_between(self, first: Node, last: Node) -> Node:
        return call("dateDiff", string("day"), first, last)

    def real_day(self, digits: Node) -> Node:
        day = call("toDate32OrNull", digits)
        return when(compare(call("toString", day), "=", digits), day)

    def struct_field(self, struct: Node, key: str) -> Node:
        return call("tupleElement", struct, self.text(key))

    def map_value(self, field: Field, entries: Node, key: str) -> Node:
        value = call("arrayElement", entries, self.text(key))
        return value if field.holds == "list" else when(call("mapContains", entries, self.text(key)), value)

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        return call("JSONExtractRaw", text, *self.texts(keys))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        return call("JSONExtractString", text, *self.texts(keys))
