"""Define the dialect of DuckDB."""

from collections.abc import Sequence
from datetime import timedelta

from pcquery.rules.columns import Column
from pcquery.rules.expressions import ParsedDate
from pcquery.rules.expressions.cells import Field
from pcquery.rules.expressions.dates import DateUnit
from pcquery.sql.dialects.base import Dialect, json_path, seconds
from pcquery.sql.nodes import Node, call, cast, member, spaced, string, when

_JSON_TYPES = {
    "text": ("VARCHAR",), "float64": ("UBIGINT", "BIGINT", "DOUBLE"),
    "boolean": ("BOOLEAN",), "list": ("ARRAY",),
}  # fmt: skip


class DuckDBDialect(Dialect):
    name = "duckdb"
    single_type = "FLOAT"
    zoned_type = "TIMESTAMPTZ"
    split_function = "regexp_split_to_array"
    overlap_function = "list_has_any"
    trims_all_whitespace = True
    list_keeps_null = True
    lowers_all = True
    subscripts_fields = True  # A dot would refer to a table that has the column's name.
    match_function = "regexp_matches"
    length_function = "length"

    def single(self, value: float, operator: str) -> Node:
        """Leave a short decimal bare, because DuckDB rounds it to the column's type by itself."""
        short = repr(value)
        return self.number(value) if len(short) <= 8 and "e" not in short else super().single(value, "=")

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", string(f"{seconds(value)} seconds"))

    def cell(self, column: Column, stored: Node) -> Node:
        """Leave an enum uncast. DuckDB compares it with any text, even with one that the enum lacks."""
        return stored if column.storage == "enum" else super().cell(column, stored)

    def exact_text(self, column: Column, stored: Node) -> Node:
        if column.storage == "collated":
            return spaced(stored, "COLLATE", self.identifier("binary"))
        return super().exact_text(column, stored)

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        return cast(call("try_strptime", stored, self.text(parsed.format)), "DATE")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = call("from_json", cast(stored, "JSON", "TRY_CAST"), string('["VARCHAR"]'))
        return self.overlap(items, tags)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(stored, tags)

    def finite(self, double: Node) -> Node:
        return when(call("isfinite", double), double)

    def part(self, part: DateUnit, moment: Node) -> Node:
        return call("isodow" if part == "weekday" else part, moment)

    def json_field(self, field: Field, text: Node) -> Node:
        document, path = cast(text, "JSON", "TRY_CAST"), self.text(json_path(field.keys))
        is_typed = member(call("json_type", document, path), list(map(string, _JSON_TYPES[field.holds])))
        value = call("json_extract_string", document, path)
        if field.holds == "float64":
            return self.double_if(is_typed, value)
        return when(is_typed, cast(value, "BOOLEAN") if field.holds == "boolean" else value)
