"""The dialect of Snowflake."""

from collections.abc import Sequence
from datetime import date, datetime, time

from pcquery.logic.columns import Column
from pcquery.sqlgen.dialects.base import Dialect
from pcquery.sqlgen.nodes import Node, call, cast, compare, string


class SnowflakeDialect(Dialect):
    """A plain lower-case name is left bare, so that it finds the upper-case one that is usual there."""

    name = "snowflake"
    double_type = "FLOAT"
    single_type = None
    lacks = ("duration",)

    def moment(self, value: date | time) -> Node:
        return (
            cast(string(str(value)), "TIMESTAMP_NTZ")
            if isinstance(value, datetime)
            else super().moment(value)
        )

    def instant(self, value: datetime) -> Node:
        return cast(string(str(value)), "TIMESTAMP_TZ")

    def infinity(self, sign: str) -> Node:
        return cast(string(f"{sign}inf"), self.double_type)

    def is_nan(self, stored: Node) -> Node:
        return compare(stored, "=", cast(string("NaN"), self.double_type))

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(call("AS_ARRAY", call("TRY_PARSE_JSON", stored)), tags)
