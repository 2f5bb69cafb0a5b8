"""Define the dialect of Redshift."""

import json
from collections.abc import Sequence

from pcquery.rules.columns import Column
from pcquery.rules.expressions.cells import Field
from pcquery.rules.patterns import escaped
from pcquery.sql.dialects.base import Dialect, extract, from_monday
from pcquery.sql.dialects.postgres import PostgresDialect
from pcquery.sql.nodes import Node, call, cast, compare, string, when, word

_JSON_SHAPES = {
    "text": "^[^[{]",
    "float64": "^-?[0-9]+([.][0-9]+)?([eE][-+]?[0-9]+)?$",
    "boolean": "^(true|false)$",
    "list": "^[[]",
}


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
        fits = self.matches(found, self.text(_JSON_SHAPES[field.holds]))
        if field.holds == "float64":
            return self.double_if(fits, found)
        return when(fits, compare(found, "=", string("true")) if field.holds == "boolean" else found)

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = "|".join(escaped(json.dumps(tag, ensure_ascii=False)) for tag in tags)
        return self.matches(stored, self.text(f"[[,] *({items}) *[],]"))
