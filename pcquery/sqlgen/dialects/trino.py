"""The dialect of Trino."""

from collections.abc import Sequence
from datetime import timedelta

from pcquery.logic.columns import Column
from pcquery.sqlgen.dialects.base import Dialect, seconds
from pcquery.sqlgen.nodes import Node, call, cast, spaced, string


class TrinoDialect(Dialect):
    name = "trino"
    always_quotes = True
    nan = "unordered"
    nan_test = "is_nan"
    splitter = "regexp_split"
    trims_more = True

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", "-" if value < timedelta() else "+", string(seconds(abs(value))), "SECOND")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(call("TRY", cast(call("json_parse", stored), "ARRAY(VARCHAR)")), tags)
