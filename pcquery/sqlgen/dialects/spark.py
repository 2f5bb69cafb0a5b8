"""The dialect of Spark."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time

from pcquery.logic.columns import Column
from pcquery.logic.expressions import ParsedDate
from pcquery.sqlgen.dialects.base import Dialect
from pcquery.sqlgen.nodes import Node, call, cast, spaced, string, word


class SparkDialect(Dialect):
    """Spark replaces ``${x}`` anywhere in a statement, even between quotes."""

    name = "spark"
    text_type = "STRING"
    single_type = "FLOAT"
    splitter = "SPLIT"

    def reference(self, name: str, owner: str | None = None) -> Node:
        if "${" not in name:
            return super().reference(name)
        return call("IDENTIFIER", self.quoted(self.sql(self.identifier(name))))

    def quoted(self, value: str) -> Node:
        pieces = [string(piece) for piece in re.split(r"(?<=\$)(?=\{)", value)]
        return pieces[0] if len(pieces) == 1 else self.concatenate(pieces)

    def control(self, character: str) -> Node:
        return word(f"'\\u{ord(character):04x}'")

    def moment(self, value: date | time) -> Node:
        return (
            spaced("TIMESTAMP_NTZ", string(str(value)))
            if isinstance(value, datetime)
            else super().moment(value)
        )

    def exact_text(self, column: Column, stored: Node) -> Node:
        return spaced(stored, "COLLATE UTF8_BINARY") if column.storage == "collated" else stored

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        pattern = self.date_pattern(parsed, "d M yyyy MMM MMMM H h m s a")
        return cast(call("TRY_TO_TIMESTAMP", self.trim(stored), string(pattern)), "DATE")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(call("FROM_JSON", stored, string("ARRAY<STRING>")), tags)
