"""Define the dialect of PostgreSQL."""

from collections.abc import Sequence
from datetime import timedelta

from sqlglot import exp

from pcquery.rules.columns import Column, Value
from pcquery.rules.expressions import ParsedDate
from pcquery.sql.dialects.base import Dialect, seconds
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, compare, grouped, spaced, string, when


class PostgresDialect(Dialect):
    name = "postgres"
    nan_types: tuple[str, ...] = ("float32", "float64", "decimal")
    text_type = "TEXT"
    double_type = "FLOAT"
    zoned_type = "TIMESTAMPTZ"
    split_function: str | None = "regexp_split_to_array"
    list_keeps_null = True
    has_structs = False

    def view_heading(self, name: Name, reader_rights: bool) -> str:
        heading = super().view_heading(name, reader_rights)
        return f"{heading} WITH (security_invoker = true)" if reader_rights else heading

    def duration(self, value: timedelta) -> Node:
        return spaced("INTERVAL", string(f"{seconds(value)} seconds"))

    def exact_text(self, column: Column, stored: Node) -> Node:
        text = stored if column.storage == "native" else cast(stored, "TEXT")
        return spaced(text, 'COLLATE "C"') if column.storage == "collated" else text

    def sortable(self, column: Column, stored: Node) -> Node:
        """Sort in the C locale. Any other tells unequal texts apart, but sorts them in its own way."""
        text = self.exact_text(column, stored)
        return text if column.storage == "collated" else spaced(text, 'COLLATE "C"')

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        """Parse with a JSON path, which gives NULL for a cell that does not fit, where to_date fails."""
        pattern = self.date_pattern(parsed, "DD MM YYYY Mon Month HH24 HH12 MI SS AM")
        return self._try_date(self.trim(stored), pattern)

    def _try_date(self, text: Node, pattern: str) -> Node:
        path = string(f'$.datetime("{pattern}")')
        found = call("jsonb_path_query_first", call("to_jsonb", text), path, string("{}"), self.boolean(True))
        return cast(spaced(found, "#>>", string("{}")), "DATE")

    def is_nan(self, stored: Node) -> Node:
        return compare(stored, "=", cast(string("NaN"), self.double_type))

    def possible(self, values: Sequence[Value]) -> Sequence[Value]:
        return [value for value in values if not (isinstance(value, str) and "\0" in value)]

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        is_array = spaced(self.trim(cast(stored, "TEXT")), "LIKE", string("[%]"))
        return when(
            is_array, call("jsonb_exists_any", cast(stored, "JSONB"), exp.Array(expressions=self.texts(tags)))
        )

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(cast(stored, "TEXT[]"), tags)

    def overlap(self, items: Node, tags: Sequence[str]) -> Node:
        return exp.Paren(this=spaced(items, "&&", exp.Array(expressions=self.texts(tags))))

    def matches(self, text: Node, pattern: Node) -> Node:
        return grouped(text, "~", pattern)

    def lower(self, text: Node, letters: str) -> Node:
        """Lower in the C locale, because in a Turkish one I would not become i."""
        return super().lower(grouped(text, 'COLLATE "C"'), letters)

    def days_between(self, first: Node, last: Node) -> Node:
        return grouped(last, "-", first)

    def real_day(self, digits: Node) -> Node:
        return self._try_date(digits, "YYYY-MM-DD")

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        return cast(self._json_at(text, keys, "->"), "TEXT")

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        return self._json_at(text, keys, "->>")

    def _json_at(self, text: Node, keys: Sequence[str], last_step: str) -> Node:
        """Follow the keys in any text within braces. Before version 16 there is no test for valid JSON."""
        is_object = self.matches(cast(text, "TEXT"), string("^[[:space:]]*[{].*[}][[:space:]]*$"))
        steps = [part for key in keys for part in ("->", self.text(key))]
        return grouped(when(is_object, cast(text, "JSONB")), *steps[:-2], last_step, steps[-1])

    def rounded(self, double: Node, decimals: int) -> Node:
        return super().rounded(cast(double, "NUMERIC"), decimals)

    def double_constant(self, value: float) -> Node:
        return cast(self.number(value), self.double_type)
