"""The dialect of BigQuery."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from sqlglot import exp

from pcquery.logic.columns import Column, Value, ValueType
from pcquery.sqlgen.dialects.base import Dialect, seconds
from pcquery.sqlgen.nodes import Node, call, cast, member, select, spaced, string, word


class BigQueryDialect(Dialect):
    name = "bigquery"
    always_quotes = True
    nan = "unordered"
    nan_test = "IS_NAN"
    text_type = "STRING"
    double_type = "FLOAT64"
    single_type = None
    matcher = "REGEXP_CONTAINS"

    def constant(self, kind: ValueType, value: Value, operator: str = "=") -> Node:
        """A number with a point would be read as a double."""
        if isinstance(value, Decimal) and len(value.as_tuple().digits) > 15:
            return spaced("BIGNUMERIC", string(format(value, "f")))
        return super().constant(kind, value, operator)

    def moment(self, value: date | time) -> Node:
        return (
            spaced("DATETIME", string(str(value))) if isinstance(value, datetime) else super().moment(value)
        )

    def duration(self, value: timedelta) -> Node:
        return cast(string(f"PT{seconds(value)}S"), "INTERVAL")

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.list_has_any(call("JSON_VALUE_ARRAY", stored), tags)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        items = spaced(call("UNNEST", stored), "AS pcquery_tag")
        return exp.Exists(this=select([word("1")], items, member(word("pcquery_tag"), self.texts(tags))))
