"""The part of a `Dialect` that reads the fields of structs, maps and JSON objects."""

import json
from collections.abc import Callable, Sequence

from sqlglot import exp

from pcquery.rules.expressions import Field
from pcquery.sql.dialects.texts import TextSql
from pcquery.sql.nodes import Node, call, compare, member, string, when


class FieldSql(TextSql):
    has_structs = True  # an engine without them is taken to keep such a column as JSON

    def nested_field(self, field: Field, stored: Node) -> Node:
        for place, key in enumerate(field.keys):
            stored = (self.map_value if place in field.map_keys else self.struct_field)(field, stored, key)
        return stored

    def struct_field(self, field: Field, struct: Node, key: str) -> Node:
        return exp.Dot(this=struct, expression=self.identifier(key))

    def map_value(self, field: Field, entries: Node, key: str) -> Node:
        return call("element_at", entries, self.text(key))

    def json_field(self, field: Field, text: Node) -> Node:
        """Its value, or NULL where the JSON has none of its type. A list stays JSON text."""
        written = self.json_text(text, field.keys)
        first = self.substring(written, 1, 1)
        if field.holds == "float64":
            return self.double_if(member(first, [string(each) for each in "-0123456789"]), written)
        if field.holds == "boolean":
            truths = [
                exp.If(this=string(str(each).lower()), true=self.boolean(each)) for each in (True, False)
            ]
            return exp.Case(this=written, ifs=truths)
        if field.holds == "list":
            return when(compare(first, "=", string("[")), written)
        return when(compare(first, "=", string('"')), self.json_string(text, field.keys))

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        """What lies under the keys, as JSON text. Where that is nothing or the text is no JSON, NULL."""
        return call("JSON_QUERY", text, self.text(json_path(keys)))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        """The string that lies under the keys, without its quotes and escapes."""
        return call("JSON_VALUE", text, self.text(json_path(keys)))

    def by_any_path(self, keys: Sequence[str], read: Callable[[Node], Node]) -> Node:
        """For engines that compare a key as it is written, in which an accent may or may not be escaped."""
        paths = dict.fromkeys([json_path(keys), json_path([json.dumps(key)[1:-1] for key in keys])])
        found = [read(self.text(path)) for path in paths]
        return call("COALESCE", *found) if len(found) > 1 else found[0]


def json_path(keys: Sequence[str]) -> str:
    return "$" + "".join(f".{key}" if key.isascii() and key.isidentifier() else f'."{key}"' for key in keys)
