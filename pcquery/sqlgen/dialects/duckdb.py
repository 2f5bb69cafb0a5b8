"""The dialect of DuckDB."""

from collections.abc import Sequence
from datetime import timedelta

from pcquery.logic.columns import Column
from pcquery.sqlgen.dialects.base import Dialect, seconds
from pcquery.sqlgen.nodes import (
    Node,
    beside,
    call,
    cast,
    string,
)


class DuckDB(Dialect):
    name = "duckdb"
    single_type = "FLOAT"
    zoned_type = "TIMESTAMPTZ"
    splitter = "regexp_split_to_array"
    overlapper = "list_has_any"
    trims_more = True

    def single(self, value: float, operator: str) -> Node:
        """DuckDB rounds a short decimal to the column's type by itself."""
        short = repr(value)
        return self.number(value) if len(short) <= 8 and "e" not in short else super().single(value, "=")

    def duration(self, value: timedelta) -> Node:
        return beside("INTERVAL", string(f"{seconds(value)} seconds"))

    def exact(self, column: Column, stored: Node) -> Node:
        if column.encoding == "collated":
            return beside(stored, "COLLATE", self.identifier("binary"))
        return (
            stored
            if column.encoding == "enum" and column.role == "category"
            else super().exact(column, stored)
        )

    def parse_date(self, column: Column, stored: Node) -> Node:
        return cast(call("try_strptime", stored, self.text(column.date_format or "")), "DATE")

    def keeps_null(self, column: Column) -> bool:
        return column.encoding != "json"

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = call("from_json", call("TRY_CAST", beside(stored, "AS JSON")), string('["VARCHAR"]'))
        return self.overlap(items, tags)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(stored, tags)
