"""Define the dialects of PostgreSQL and Redshift."""

import json
from collections.abc import Sequence
from datetime import timedelta

from sqlglot import exp

from pcquery.rules.columns import Column, Value
from pcquery.rules.expressions import ParsedDate
from pcquery.rules.expressions.cells import Field
from pcquery.rules.patterns import escaped
from pcquery.sql.dialects.base import Dialect, extract, from_monday, seconds
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, compare, grouped, spaced, string, when, word

_REDSHIFT_JSON_SHAPES = {
    "text": "^[^[{]",
    "float64": "^-?[0-9]+([.][0-9]+)?([eE][-+]?[0-9]+)?$",
    "boolean": "^(true|false)$",
    "list": "^[[]",
}


class PostgresDialect(Dialect):
    name = "postgres"
    nan_types: tuple[str, ...] = ("float32", "float64", "decimal")
    nan_function = None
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

    def cell(self, column: Column, stored: Node) -> Node:
        return cast(stored, "NUMERIC") if column.storage == "money" else super().cell(column, stored)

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


class RedshiftDialect(PostgresDialect):
    name = "redshift"
    always_quotes = True
    nan_types = ("float32", "float64")
    unsupported_types = ("list",)
    split_function = None
    ignores_trailing_spaces = True
    parse_date = Dialect.parse_date
    sortable = Dialect.sortable
    matches = Dialect.matches
    lower = Dialect.lower
    real_day = Dialect.real_day
    rounded = Dialect.rounded

    def control(self, character: str) -> Node:
        """Use CHR only for ASCII, because it gives NULL for any other character."""
        if character.isascii():
            return super().control(character)
        if character.isprintable():
            return string(character)
        return call("FROM_VARBYTE", call("FROM_HEX", string(character.encode().hex())), string("utf8"))

    def exact_text(self, column: Column, stored: Node) -> Node:
        return stored

    def weekday(self, moment: Node) -> Node:
        return from_monday(extract("DOW", moment), 0)

    def today(self) -> Node:
        """Use SYSDATE, because CURRENT_TIMESTAMP runs only on the leader node."""
        return self.day(call("timezone", string("UTC"), cast(word("SYSDATE"), "TIMESTAMPTZ")))

    def json_field(self, field: Field, text: Node) -> Node:
        """Judge a value's type by its text, because Redshift's JSON functions do not tell it."""
        document = call("JSON_SERIALIZE", text) if field.column.type == "nested" else text
        found = call("JSON_EXTRACT_PATH_TEXT", document, *self.texts(field.keys), self.boolean(True))
        fits = self.matches(found, self.text(_REDSHIFT_JSON_SHAPES[field.holds]))
        if field.holds == "float64":
            return self.double_if(fits, found)
        return when(fits, compare(found, "=", string("true")) if field.holds == "boolean" else found)

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = "|".join(escaped(json.dumps(tag, ensure_ascii=False)) for tag in tags)
        return self.matches(stored, self.text(f"[[,] *({items}) *[],]"))
