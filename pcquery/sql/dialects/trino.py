"""Define the dialect of Trino."""

from collections.abc import Sequence
from datetime import timedelta

from pcquery.rules.columns import Column
from pcquery.sql.dialects.base import Dialect, seconds
from pcquery.sql.nodes import Node, call, cast, spaced, string


class TrinoDialect(Dialect):
    name = "trino"
    columns_hide_tables = True
    always_quotes = True
    nan = "unordered"
    nan_function = "is_nan"
    split_function = "regexp_split"
    trims_all_whitespace = True
    match_function = "regexp_like"
    text_end = r"\z"

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", "-" if value < timedelta() else "+", string(seconds(abs(value))), "SECOND")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(call("TRY", cast(call("json_parse", stored), "ARRAY(VARCHAR)")), tags)

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        return cast(call("at_timezone", instant, string(zone)), "TIMESTAMP(6)")

    def weekday(self, moment: Node) -> Node:
        return call("day_of_week", moment)

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        return call("json_format", self._json_at("json_extract", text, keys))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        return self._json_at("json_extract_scalar", text, keys)

    def _json_at(self, function: str, text: Node, keys: Sequence[str]) -> Node:
        path = "$" + "".join(f'["{key}"]' for key in keys)
        return call(function, call("TRY", call("json_parse", text)), self.text(path))
