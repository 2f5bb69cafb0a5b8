"""The dialect of DuckDB."""

from collections.abc import Sequence
from datetime import timedelta

from pcquery.logic.columns import Column
from pcquery.logic.expressions import ParsedDate
from pcquery.sqlgen.dialects.base import Dialect, seconds
from pcquery.sqlgen.nodes import (
    Node,
    call,
    cast,
    spaced,
    string,
)


class DuckDBDialect(Dialect):
    name = "duckdb"
    single_type = "FLOAT"
    zoned_type = "TIMESTAMPTZ"
    splitter = "regexp_split_to_array"
    overlapper = "list_has_any"
    trims_more = True
    list_keeps_null = True

    def single(self, value: float, operator: str) -> Node:
        """DuckDB rounds a short decimal to the column's type by itself."""
        short = repr(value)
        return self.number(value) if len(short) <= 8 and "e" not in short else super().single(value, "=")

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", string(f"{seconds(value)} seconds"))

    def cell(self, column: Column, stored: Node) -> Node:
        """An enum is compared with any text, even with one that it lacks."""
        return stored if column.storage == "enum" else super().cell(column, stored)

    def exact_text(self, column: Column, stored: Node) -> Node:
        if column.storage == "collated":
            return spaced(stored, "COLLATE", self.identifier("binary"))
        return super().exact_text(column, stored)

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        return cast(call("try_strptime", stored, self.text(parsed.format)), "DATE")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = call("from_json", call("TRY_CAST", spaced(stored, "AS JSON")), string('["VARCHAR"]'))
        return self.overlap(items, tags)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(stored, tags)
