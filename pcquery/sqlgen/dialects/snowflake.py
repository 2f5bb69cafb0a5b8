"""The dialect of Snowflake."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time

from sqlglot import exp

from pcquery.logic.columns import Column
from pcquery.sqlgen.dialects.base import Dialect
from pcquery.sqlgen.names import needs_quotes
from pcquery.sqlgen.nodes import Node, call, cast, compare, string


class SnowflakeDialect(Dialect):
    """A name that could be written bare is usually stored in capitals there, so it must find that one."""

    name = "snowflake"
    double_type = "FLOAT"
    single_type = None
    lacks = ("duration",)

    def identifier(self, name: str) -> Node:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            return exp.Identifier(this=name, quoted=True)
        is_reserved = needs_quotes(name.lower().lstrip("_"))
        return exp.Identifier(this=name.upper() if is_reserved else name, quoted=is_reserved)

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
