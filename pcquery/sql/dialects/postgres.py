"""Define the dialects of PostgreSQL and Redshift."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from sqlglot import exp

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.expressions import ParsedDate
from pcquery.rules.expressions.cells import MAX_JSON_DEPTH, Field
from pcquery.rules.expressions.formulas import Sizes
from pcquery.rules.patterns import escaped
from pcquery.sql.dialects.base import (
    Dialect,
    extract,
    from_monday,
    json_list,
    json_spellings,
    seconds,
    whole_sum_of,
    within_sizes,
    without_nul,
)
from pcquery.sql.dialects.postgres_json import is_json
from pcquery.sql.names import Name
from pcquery.sql.nodes import (
    Node,
    all_of,
    call,
    cast,
    compare,
    exists,
    grouped,
    member,
    no,
    number,
    select,
    spaced,
    string,
    when,
    word,
)

_JSON_TYPES = {"text": "string", "float64": "number", "boolean": "boolean", "list": "array"}
_TOO_DEEP = f'strict $.**{{{MAX_JSON_DEPTH}}} ? (@.type() == "object" || @.type() == "array")'
_REDSHIFT_JSON_SHAPES = {
    "float64": "^-?[0-9]+([.][0-9]+)?([eE][-+]?[0-9]+)?$",
    "boolean": "^(true|false)$",
    "list": "^[[]",
}


class PostgresDialect(Dialect):
    name = "postgres"
    like_escapes = True
    nan_types: tuple[str, ...] = ("float32", "float64", "decimal")
    nan_function = None
    text_type = "TEXT"
    double_type = "FLOAT"
    zoned_type = "TIMESTAMPTZ"
    split_function: str | None = "regexp_split_to_array"
    list_keeps_null = True
    has_structs = False
    joins_subqueries = True
    ranks_rule_first = True
    as_inlined = "AS NOT MATERIALIZED"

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

    def hex(self, stored: Node) -> Node:
        return call("encode", stored, string("hex"))

    def sortable(self, column: Column, stored: Node) -> Node:
        """Sort in the C locale. Any other tells unequal texts apart, but sorts them in its own way."""
        text = self.exact_text(column, stored)
        return text if column.storage == "collated" else spaced(text, 'COLLATE "C"')

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        """Parse with a JSON path, which gives NULL for a cell that does not fit, where to_date fails."""
        pattern = self.date_pattern(parsed, "DD MM YYYY Mon Month HH24 HH12 MI SS AM")
        return self._try_date(self.trim(stored), pattern)

    def _try_date(self, text: Node, pattern: str) -> Node:
        path = self._silent_path(f'$.datetime("{pattern}")')
        found = call("jsonb_path_query_first", call("to_jsonb", text), *path)
        return cast(spaced(found, "#>>", string("{}")), "DATE")

    def _silent_path(self, path: str) -> list[Node]:
        """Write the arguments for a JSON path that gives NULL where it would fail."""
        return [string(path), string("{}"), self.boolean(True)]

    def possible(self, values: Sequence[Value]) -> Sequence[Value]:
        return [value for value in values if not (isinstance(value, str) and "\0" in value)]

    def bounded(self, kind: ValueType, value: Node, double: Node, sizes: Sizes) -> Node:
        """Test the number before it is cast, as a NUMERIC may be beyond any double."""
        return double if kind == "integer" else within_sizes(value, double, sizes)

    def double_if(self, test: Node, text: Node) -> Node:
        """Round what is beyond a double to zero or infinity, where a cast would fail."""
        fits = call("jsonb_path_exists", call("to_jsonb", text), *self._silent_path("$.double()"))
        outcomes = [
            (fits, cast(text, self.double_type)),
            (self.matches(text, string("[eE]-|^-?0*[.][0-9]*$")), number(0)),
            (self.like(text, "-%"), self.infinity("-")),
        ]
        ifs = [exp.If(this=applies, true=value) for applies, value in outcomes]
        return when(test, exp.Case(ifs=ifs, default=self.infinity("")))

    plain_double_if = Dialect.double_if

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = call("json_array_elements", cast(stored, "JSON"))
        return exists(items, member(self._json_value("text"), self.texts(tags)))

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(cast(stored, "TEXT[]"), tags)

    def overlap(self, items: Node, tags: Sequence[str]) -> Node:
        return exp.Paren(this=spaced(items, "&&", exp.Array(expressions=self.texts(tags))))

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        if column.storage == "json":
            return self.json_dot_product(column, stored, weights)
        numbers = cast(stored, "REAL[]") if column.storage == "pgvector" else stored
        flat = when(compare(call("array_ndims", numbers), "=", number(1)), numbers)
        listed = cast(string(f"{{{','.join(map(str, weights))}}}"), "FLOAT[]")
        # In a list of columns, unnest hands its rows on at once. After FROM, it would store them first.
        pairs = select([spaced(call("unnest", flat), "*", call("unnest", listed), "AS pcquery_product")])
        return whole_sum_of(word("pcquery_product"), spaced(grouped(pairs), "AS products"), len(weights))

    def rough_dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node | None:
        if column.storage != "pgvector":
            return None
        is_whole = compare(call("vector_dims", stored), "=", number(len(weights)))
        return when(is_whole, call("inner_product", stored, json_list(weights)))

    def sha256(self, column: Column, text: Node) -> Node:
        return self.hex(call("sha256", call("convert_to", text, string("UTF8"))))

    def matches(self, text: Node, pattern: Node) -> Node:
        return grouped(text, "~", pattern)

    def lower(self, text: Node, letters: str) -> Node:
        """Lower in the C locale, because in a Turkish one I would not become i."""
        return super().lower(grouped(text, 'COLLATE "C"'), letters)

    def calendar(self, column: Column, moment: Node) -> Node:
        """Take infinity, from which no days can be counted, for the nearest day that Python can hold."""
        first, last = (cast(string(day), column.type) for day in ("0001-01-03", "9999-12-29"))
        ifs = [exp.If(this=compare(moment, side, end), true=end) for side, end in (("<", first), (">", last))]
        return exp.Case(ifs=ifs, default=moment)

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        return super().local_time(column, self.calendar(column, instant), zone)

    def days_between(self, first: Node, last: Node) -> Node:
        return grouped(last, "-", first)

    def real_day(self, digits: Node) -> Node:
        return self._try_date(digits, "YYYY-MM-DD")

    def holds_only_json(self, column: Column) -> bool:
        return column.type == "nested" or column.storage == "document"

    def json_document(self, column: Column, stored: Node) -> Node:
        text = spaced(cast(stored, "TEXT"), 'COLLATE "C"')
        marked = super().json_document(replace(column, storage="native"), text)
        return when(is_json(marked, "[" if column.type == "list" else "{"), without_nul(marked))

    def in_json(self, field: Field, stored: Node) -> Node:
        if not self.holds_only_json(field.column):
            return super().in_json(field, stored)
        document = cast(stored, "JSONB")
        value = grouped(document, *(part for key in field.keys for part in ("->", self.text(key))))
        too_deep = call("jsonb_path_exists", document, string(_TOO_DEEP))
        return when(no(too_deep), self._json_value(field.holds, value, "jsonb_typeof"))

    def json_field(self, field: Field, text: Node) -> Node:
        """Search the entries, because of a key that is there twice, `->` would take the last."""
        found, value = self._json_value(field.holds), word("value")
        inner = when(compare(call("json_typeof", value), "=", string("object")), value)
        for place, key in reversed(list(enumerate(field.keys))):
            entries = call("json_each", inner if place else cast(text, "JSON"))
            found = grouped(select([found], entries, compare(word("key"), "=", self.text(key)), 1))
        return found

    def _json_value(self, holds: ValueType, value: Node | None = None, type_of: str = "json_typeof") -> Node:
        """Convert a JSON value, by default the column `value`, or give NULL if it has another type."""
        value = word("value") if value is None else value
        is_typed = compare(call(type_of, value), "=", string(_JSON_TYPES[holds]))
        text = grouped(value, "#>>", string("{}"))
        if holds == "float64":
            return self.double_if(is_typed, text)
        return when(is_typed, cast(text, "BOOLEAN") if holds == "boolean" else text)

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
    ranks_rule_first = False
    as_inlined = "AS"
    parse_date = Dialect.parse_date
    hex_function = "TO_HEX"
    hex = Dialect.hex
    sortable = Dialect.sortable
    matches = Dialect.matches
    lower = Dialect.lower
    real_day = Dialect.real_day
    rounded = Dialect.rounded
    calendar = Dialect.calendar
    double_if = Dialect.double_if
    holds_only_json = Dialect.holds_only_json
    json_document = Dialect.json_document
    in_json = Dialect.in_json
    dot_product = Dialect.dot_product
    sha256 = Dialect.sha256
    sum_type = "DECIMAL(38, 0)"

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
        """Find out a value's type, which Redshift's JSON functions do not tell.

        The value is a string if it changes when each string under its key gets a letter more.
        """
        document = call("JSON_SERIALIZE", text) if field.column.type == "nested" else text
        key = f'"{field.keys[-1]}"'
        start = self.text(f'{escaped(key)}[[:space:]]*:[[:space:]]*"')
        found, lengthened = (
            call("JSON_EXTRACT_PATH_TEXT", version, *self.texts(field.keys), self.boolean(True))
            for version in (document, call("REGEXP_REPLACE", document, start, self.text(f'{key}:"x')))
        )
        if field.holds == "text":
            return when(compare(lengthened, "=", self.concatenate([string("x"), found])), found)
        fits = self.matches(lengthened, self.text(_REDSHIFT_JSON_SHAPES[field.holds]))
        if field.holds == "float64":
            return self.double_if(fits, found)
        return when(fits, compare(found, "=", string("true")) if field.holds == "boolean" else found)

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = "|".join(escaped(spelling) for tag in tags for spelling in dict.fromkeys(json_spellings(tag)))
        has_item = self.matches(stored, self.text(f'[[,][[:space:]]*"({items})"[[:space:]]*[],]'))
        return all_of([call("IS_VALID_JSON_ARRAY", stored), has_item])
