"""Define the dialect of DuckDB."""

import re
from collections.abc import Sequence
from datetime import timedelta

from sqlglot import exp

from pcquery.rules.columns import Column
from pcquery.rules.expressions import ParsedDate
from pcquery.rules.expressions.cells import MAX_JSON_DEPTH, Field
from pcquery.rules.expressions.dates import DateUnit
from pcquery.rules.rule import Rule
from pcquery.sql.dialects.base import Dialect, json_path, seconds
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, all_of, call, cast, compare, member, number, spaced, string, when

_JSON_TYPES = {
    "text": ("VARCHAR",), "float64": ("UBIGINT", "BIGINT", "DOUBLE"),
    "boolean": ("BOOLEAN",), "list": ("ARRAY",),
}  # fmt: skip
# One level of nesting, in two halves. A comma must have a value after it, and only these words are values.
_OPENING = r'(?:[\s,:]*(?:"(?:\\.|[^"\\])*"|-?\d[-+.\deE]*|true|false|null|NaN|[[{]'
_CLOSING = r"\s*[]}]))*"


class DuckDBDialect(Dialect):
    name = "duckdb"
    single_type = "FLOAT"
    zoned_type = "TIMESTAMPTZ"
    split_function = "regexp_split_to_array"
    overlap_function = "list_has_any"
    trims_all_whitespace = True
    list_keeps_null = True
    lowers_all = True
    star_excludes = True
    parses_nan = True
    subscripts_fields = True  # A dot would refer to a table that has the column's name.
    match_function = "regexp_matches"
    length_function = "length"
    list_length_function = "len"

    def source(self, name: Name, needs: Rule) -> Node:
        """Warn of NaN in a Parquet file. Its statistics leave NaN out, and DuckDB would go by them."""
        has_floats = any(column.type in (*self.nan_types, "nested") for column in needs.inputs)
        if len(name) > 1 or not name[0].lower().endswith(".parquet") or not has_floats or needs.linked:
            return self.table(name)
        return exp.Table(this=call("read_parquet", string(name[0]), spaced("can_have_nan = true")))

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
        """Compare the items as JSON if a tag could be the text of another type's value, as "1" is."""
        document = cast(stored, "JSON", "TRY_CAST")
        if not any(re.fullmatch(r"[-\d[{].*|true|false|NaN", tag, re.DOTALL) for tag in tags):
            return self.overlap(call("from_json", document, string('["VARCHAR"]')), tags)
        wanted = exp.Array(expressions=[call("to_json", tag) for tag in self.texts(tags)])
        return call(self.overlap_function, call("from_json", document, string('["JSON"]')), wanted)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(stored, tags)

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        """Try again on a copy of the vector, as a NULL item makes DuckDB fail for the rows around it too."""
        if column.storage == "json":
            is_numbers = call("regexp_full_match", stored, string(r"[][\s\d,.eE+-]*\d\s*\]\s*"))
            stored = when(is_numbers, call("try", cast(cast(stored, "JSON"), "DOUBLE[]")))
        counts = (call(function, stored) for function in ("len", "list_count"))
        is_whole = all_of(compare(count, "=", number(len(weights))) for count in counts)
        at_once, copied = (
            self.whole_dot_product(column, one, weights) for one in (stored, call("list_concat", stored))
        )
        return call("COALESCE", at_once, when(is_whole, copied))

    def whole_dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        return call("try", call("list_dot_product", stored, cast(self.weight_list(weights), "DOUBLE[]")))

    def sha256(self, column: Column, text: Node) -> Node:
        return call("sha256", text)

    def finite(self, double: Node) -> Node:
        return when(call("isfinite", double), double)

    def part(self, part: DateUnit, moment: Node) -> Node:
        return call("isodow" if part == "weekday" else part, moment)

    def json_document(self, column: Column, stored: Node) -> Node:
        """Keep out what only DuckDB takes for JSON: a trailing comma, infinity, and nesting of any depth."""
        opening, closing = (
            call("repeat", string(half), number(MAX_JSON_DEPTH + 1)) for half in (_OPENING, _CLOSING)
        )
        pattern = call("concat", opening, string("$"), closing, string(r"\s*"))
        return when(call("regexp_full_match", stored, pattern), stored)

    def in_json(self, field: Field, stored: Node) -> Node:
        path, checked = self.text(json_path(field.keys)), self.json_document(field.column, stored)
        kind = call("json_type", cast(checked, "JSON", "TRY_CAST"), path)
        is_typed = member(kind, list(map(string, _JSON_TYPES[field.holds])))
        value = call("json_extract_string", cast(stored, "JSON", "TRY_CAST"), path)
        if field.holds == "float64":
            return self.double_if(is_typed, value)
        return when(is_typed, cast(value, "BOOLEAN") if field.holds == "boolean" else value)
