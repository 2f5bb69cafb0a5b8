"""Define the dialect of BigQuery."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from sqlglot import exp

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.expressions.cells import Field
from pcquery.sql.dialects.base import Dialect, extract, seconds, whole_sum_of
from pcquery.sql.nodes import (
    Node,
    call,
    cast,
    compare,
    exists,
    grouped,
    is_null,
    member,
    no,
    number,
    select,
    spaced,
    string,
    when,
    word,
)

_ROUNDING = word("wide_number_mode => 'round'")


class BigQueryDialect(Dialect):
    name = "bigquery"
    like_escapes = True
    hex_function = "TO_HEX"
    views_need_schemas = True
    columns_hide_tables = True
    always_quotes = True
    sorts_lists = False
    list_length_function = "ARRAY_LENGTH"
    nan = "unordered"
    nan_function = "IS_NAN"
    text_type = "STRING"
    double_type = "FLOAT64"
    single_type = None
    integer_type = "INT64"
    sum_type = "BIGNUMERIC"
    datetime_type = "DATETIME"
    try_cast_function = "SAFE_CAST"
    match_function = "REGEXP_CONTAINS"

    def constant(self, kind: ValueType, value: Value, operator: str = "=") -> Node:
        """Mark a long decimal as exact, because a bare number with a point is read as a double."""
        if isinstance(value, Decimal) and len(value.as_tuple().digits) > 15:
            return spaced("BIGNUMERIC", string(format(value, "f")))
        return super().constant(kind, value, operator)

    def remainder(self, whole: Node, divisor: int) -> Node:
        return call("MOD", whole, number(divisor))

    def exact_text(self, column: Column, stored: Node) -> Node:
        if column.storage == "document":  # It may have the type STRING or JSON.
            return when(no(is_null(stored)), call("FORMAT", string("%t"), stored))
        is_collated = column.storage == "collated"
        return call("COLLATE", stored, string("")) if is_collated else super().exact_text(column, stored)

    def duration(self, value: timedelta) -> Node:
        return cast(string(f"PT{seconds(value)}S"), "INTERVAL")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        items = spaced(call("UNNEST", call("JSON_QUERY_ARRAY", _parsed(stored))), "AS pcquery_tag")
        return exists(items, member(call("SAFE.STRING", word("pcquery_tag")), self.texts(tags)))

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        items = spaced(call("UNNEST", stored), "AS pcquery_tag")
        return exists(items, member(word("pcquery_tag"), self.texts(tags)))

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        if column.storage == "json":
            return self.json_dot_product(column, stored, weights)
        items = spaced(call("UNNEST", stored), "AS pcquery_item WITH OFFSET AS pcquery_place")
        weight = spaced(grouped(self.weight_list(weights)), "[SAFE_OFFSET(pcquery_place)]")
        return whole_sum_of(spaced(cast(word("pcquery_item"), "FLOAT64"), "*", weight), items, len(weights))

    def sha256(self, column: Column, text: Node) -> Node:
        return self.hex(call("SHA256", text))

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        return call("DATETIME", instant, string(zone))

    def weekday(self, moment: Node) -> Node:
        return grouped(call("MOD", spaced(extract("DAYOFWEEK", moment), "+ 5"), number(7)), "+ 1")

    def days_between(self, first: Node, last: Node) -> Node:
        return call("DATE_DIFF", last, first, word("DAY"))

    def map_value(self, field: Field, entries: Node, key: str) -> Node:
        """Search a list of keys and values. BigQuery has no maps, and loads one from Parquet that way."""
        pairs = spaced(call("UNNEST", exp.Dot(this=entries, expression=word("key_value"))), "AS pcquery_pair")
        is_key = compare(word("pcquery_pair.key"), "=", self.text(key))
        return exp.Paren(this=select([word("pcquery_pair.value")], pairs, is_key, 1))

    def json_document(self, column: Column, stored: Node) -> Node:
        """Take the cell's text, whether the column has the type STRING or JSON."""
        return super().json_document(Column(column.name, "text"), call("FORMAT", string("%t"), stored))

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        return call("TO_JSON_STRING", super().json_text(_parsed(text), keys))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        return super().json_string(_parsed(text), keys)


def _parsed(text: Node) -> Node:
    """Parse JSON text. Given the text itself, the JSON functions stop at the key and accept broken JSON."""
    return call("SAFE.PARSE_JSON", text, _ROUNDING)
