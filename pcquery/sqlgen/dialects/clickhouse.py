"""The dialect of ClickHouse."""

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal

from pcquery.logic.columns import Column, Value, ValueType
from pcquery.sqlgen.dialects.base import Dialect
from pcquery.sqlgen.nodes import Node, call, string, word


class ClickHouseDialect(Dialect):
    name = "clickhouse"
    always_quotes = True
    nan = "unordered"
    nan_test = "isNaN"
    text_type = "Nullable(String)"
    double_type = "Float64"
    single_type = "Float32"
    lacks = ("time", "duration")
    matcher = "match"
    overlapper = "hasAny"

    def control(self, character: str) -> Node:
        return call("char", *(word(str(byte)) for byte in character.encode()))

    def constant(self, kind: ValueType, value: Value, operator: str = "=") -> Node:
        """A number with a point would be read as a double."""
        if kind != "decimal" or not isinstance(value, Decimal | float) or value == int(value):
            return super().constant(kind, value, operator)
        digits = format(Decimal(str(value)), "f")
        return call("toDecimal128", string(digits), word(str(len(digits.partition(".")[2]))))

    def moment(self, value: date | time) -> Node:
        """A bare string takes the type and the zone of its column."""
        return string(str(value))

    def instant(self, value: datetime) -> Node:
        return call("toDateTime64", string(str(value.replace(tzinfo=None))), word("6"), string("UTC"))

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(
            call("JSONExtract", call("ifNull", stored, string("")), string("Array(String)")), tags
        )

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(stored, tags)
