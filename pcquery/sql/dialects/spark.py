"""Define the dialects of Spark and Databricks."""

import re
from collections.abc import Sequence
from datetime import datetime

from pcquery.rules.columns import Column
from pcquery.rules.expressions import ParsedDate
from pcquery.sql.dialects.base import JAVA_END, Dialect, extract
from pcquery.sql.nodes import Node, call, cast, compare, grouped, number, spaced, string, when, word


class SparkDialect(Dialect):
    """Spark replaces ``${x}`` anywhere in a statement, even between quotes."""

    name = "spark"
    like_escapes = True
    columns_hide_tables = True
    text_type = "STRING"
    single_type = "FLOAT"
    sum_type = "DECIMAL(38, 0)"
    datetime_type = "TIMESTAMP_NTZ"
    subscripts_fields = True
    split_function = "SPLIT"
    match_function = "REGEXP_LIKE"
    text_end = JAVA_END

    def reference(self, name: str, owner: str | None = None) -> Node:
        if "${" not in name:
            return super().reference(name)
        return call("IDENTIFIER", self.quoted(self.sql(self.identifier(name))))

    def qualified(self, name: str, owner: str) -> Node:
        column = super().qualified(name, owner)
        return call("IDENTIFIER", self.quoted(self.sql(column))) if "${" in name + owner else column

    def quoted(self, value: str) -> Node:
        pieces = [string(piece) for piece in re.split(r"(?<=\$)(?=\{)", value)]
        return pieces[0] if len(pieces) == 1 else self.concatenate(pieces)

    def control(self, character: str) -> Node:
        return word(f"'\\u{ord(character):04x}'")

    def exact_text(self, column: Column, stored: Node) -> Node:
        return spaced(stored, "COLLATE UTF8_BINARY") if column.storage == "collated" else stored

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        pattern = self.date_pattern(parsed, "d M yyyy MMM MMMM H h m s a")
        return cast(call("TRY_TO_TIMESTAMP", self.trim(stored), string(pattern)), "DATE")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        """Test each item's type, because a cast to text would take the number 1 for the tag "1"."""
        item, items = word("pcquery_item"), cast(call("TRY_PARSE_JSON", stored), "ARRAY<VARIANT>", "TRY_CAST")
        text = when(compare(call("SCHEMA_OF_VARIANT", item), "=", string("STRING")), cast(item, "STRING"))
        return self.overlap(call("TRANSFORM", items, spaced(item, "->", text)), tags)

    def list_dot_product(self, column: Column, stored: Node, weights: Node) -> Node:
        products = call("ZIP_WITH", stored, weights, word("(x, w) -> CAST(x AS DOUBLE) * w"))
        return call("AGGREGATE", products, self.double_constant(0.0), word("(total, x) -> total + x"))

    def floor(self, double: Node) -> Node:
        """Bring the number within what a BIGINT holds. NULL and NaN become one that is as far out."""
        return super().floor(call("GREATEST", call("LEAST", double, word("1e9")), word("-1e9")))

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        """Convert by way of a count of microseconds, as any cast would go through the session's zone."""
        elapsed = spaced(cast(call("UNIX_MICROS", instant), "DECIMAL(18, 0)"), "* 0.000001")
        interval = call("MAKE_DT_INTERVAL", number(0), number(0), number(0), elapsed)
        utc = grouped(self.moment(datetime(1970, 1, 1)), "+", interval)
        return utc if zone == "UTC" else call("CONVERT_TIMEZONE", string("UTC"), string(zone), utc)

    def weekday(self, moment: Node) -> Node:
        return extract("DAYOFWEEK_ISO", moment)

    def days_between(self, first: Node, last: Node) -> Node:
        return call("DATEDIFF", last, first)

    def json_document(self, column: Column, stored: Node) -> Node:
        """Check that a mark can follow the value, because Spark's parser ignores whatever does."""
        marked, end = super().json_document(column, stored), "pcquery_end"
        pair = call("TRY_PARSE_JSON", self.concatenate([string("["), marked, string(f', "{end}"]')]))
        second = call("TRY_VARIANT_GET", pair, string("$[1]"), string("STRING"))
        return when(compare(second, "=", string(end)), marked)

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        return call("TO_JSON", self._json_at(text, keys, "VARIANT"))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        return self._json_at(text, keys, "STRING")

    def _json_at(self, text: Node, keys: Sequence[str], kind: str) -> Node:
        path = "$" + "".join(f'["{key}"]' for key in keys)
        return call("TRY_VARIANT_GET", call("TRY_PARSE_JSON", text), self.text(path), string(kind))


class DatabricksDialect(SparkDialect):
    name = "databricks"
    unsupported_types = ("time",)
