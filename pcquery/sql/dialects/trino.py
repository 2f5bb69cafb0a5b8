"""Define the dialect of Trino."""

from collections.abc import Sequence
from datetime import timedelta

from pcquery.rules.columns import Column
from pcquery.rules.expressions.cells import MAX_JSON_DEPTH
from pcquery.sql.dialects.base import Dialect, json_list, seconds
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, is_null, member, no, spaced, string, when, word


class TrinoDialect(Dialect):
    name = "trino"
    hex_function = "to_hex"
    columns_hide_tables = True
    sum_type = "DECIMAL(38, 0)"
    always_quotes = True
    nan = "unordered"
    nan_function = "is_nan"
    split_function = "regexp_split"
    trims_all_whitespace = True
    match_function = "regexp_like"
    text_end = r"\z"

    def view_heading(self, name: Name, reader_rights: bool) -> str:
        return super().view_heading(name, reader_rights) + " SECURITY INVOKER" * reader_rights

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", "-" if value < timedelta() else "+", string(seconds(abs(value))), "SECOND")

    def exact_text(self, column: Column, stored: Node) -> Node:
        if (
            column.storage == "document"
        ):  # It may have the type VARCHAR or JSON, and a cast refuses an object.
            return when(no(is_null(stored)), call("format", string("%s"), stored))
        return super().exact_text(column, stored)

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        """Compare the items as JSON, because a cast to text would take the number 1 for the tag "1"."""
        items = call("TRY", cast(call("json_parse", stored), "ARRAY(JSON)"))
        item = word("pcquery_item")
        is_wanted = member(item, [cast(tag, "JSON") for tag in self.texts(tags)])
        return call("any_match", items, spaced(item, "->", is_wanted))

    def list_dot_product(self, column: Column, stored: Node, weights: Node) -> Node:
        products = call("zip_with", stored, weights, word("(x, w) -> CAST(x AS DOUBLE) * w"))
        return call("reduce", products, word("0e0"), word("(total, x) -> total + x"), word("total -> total"))

    def weight_list(self, weights: Sequence[int]) -> Node:
        """Parse the list from text, because ARRAY takes no more than 254 items."""
        return cast(call("json_parse", json_list(weights)), "ARRAY(INTEGER)")

    def sha256(self, column: Column, text: Node) -> Node:
        return self.hex(call("sha256", call("to_utf8", text)))

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        return cast(call("at_timezone", instant, string(zone)), "TIMESTAMP(6)")

    def weekday(self, moment: Node) -> Node:
        return call("day_of_week", moment)

    def repeated(self, text: Node, times: int) -> Node:
        return call("array_join", super().repeated(text, times), string(""))

    def json_document(self, column: Column, stored: Node) -> Node:
        """Keep out deep nesting, which overflows the parser's stack even inside TRY."""
        text = self.exact_text(column, stored)
        return when(self.nests_at_most(text, MAX_JSON_DEPTH), super().json_document(column, stored))

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        return call("json_format", self._json_at("json_extract", text, keys))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        return self._json_at("json_extract_scalar", text, keys)

    def _json_at(self, function: str, text: Node, keys: Sequence[str]) -> Node:
        path = "$" + "".join(f'["{key}"]' for key in keys)
        return call(function, call("TRY", call("json_parse", text)), self.text(path))
