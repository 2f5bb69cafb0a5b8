"""Define the dialect of Snowflake."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time

from sqlglot import exp

from pcquery.rules.columns import Column
from pcquery.rules.expressions.cells import Field
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.names import needs_quotes
from pcquery.sql.nodes import Node, call, cast, compare, number, spaced, string, when, word

OWN_PREFIX = "pcquery_"


class SnowflakeDialect(Dialect):
    """Snowflake stores a bare name in capitals, so a name that could be bare is looked for that way."""

    name = "snowflake"
    hex_function = "HEX_ENCODE"
    double_type = "FLOAT"
    single_type = None
    nan_function = None
    unsupported_types = ("duration",)
    has_structs = False
    joins_subqueries = True
    parses_nan = True

    def identifier(self, name: str) -> Node:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            return exp.Identifier(this=name, quoted=True)
        is_reserved = needs_quotes(name.lower().lstrip("_"))
        return exp.Identifier(this=name.upper() if is_reserved else name, quoted=is_reserved)

    def moment(self, value: date | time) -> Node:
        if isinstance(value, datetime):
            return cast(string(str(value)), "TIMESTAMP_NTZ")
        return super().moment(value)

    def instant(self, value: datetime) -> Node:
        return cast(string(str(value)), "TIMESTAMP_TZ")

    def infinity(self, sign: str) -> Node:
        return cast(string(f"{sign}inf"), self.double_type)

    def exact_text(self, column: Column, stored: Node) -> Node:
        is_collated = column.storage == "collated"
        return call("COLLATE", stored, string("")) if is_collated else super().exact_text(column, stored)

    def equatable(self, column: Column, stored: Node) -> Node:
        """Drop any collation, under which a key could be equal to two others."""
        return call("COLLATE", super().equatable(column, stored), string(""))

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.overlap(call("AS_ARRAY", call("TRY_PARSE_JSON", stored)), tags)

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        """Add up the products one by one, because VECTOR_INNER_PRODUCT works in single precision."""
        items = (
            call("AS_ARRAY", call("TRY_PARSE_JSON", stored))
            if column.storage == "json"
            else cast(stored, "ARRAY")
        )
        item, weight = (
            call("AS_DOUBLE", call("GET", of, word("place"))) for of in (items, self.weight_list(weights))
        )
        places = call("ARRAY_GENERATE_RANGE", number(0), number(len(weights)))
        total = call(
            "REDUCE", places, cast(number(0), "FLOAT"), spaced("(total, place) -> total +", item, "*", weight)
        )
        return when(compare(call("ARRAY_SIZE", items), "=", number(len(weights))), total)

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        return cast(call("CONVERT_TIMEZONE", string(zone), instant), "TIMESTAMP_NTZ")

    def weekday(self, moment: Node) -> Node:
        return call("DAYOFWEEKISO", moment)

    def days_between(self, first: Node, last: Node) -> Node:
        return call("DATEDIFF", word("DAY"), first, last)

    def json_field(self, field: Field, text: Node) -> Node:
        found = text if field.column.type == "nested" else call("TRY_PARSE_JSON", text)
        for key in field.keys:
            found = call("GET", found, self.text(key))
        if field.holds == "list":
            return when(call("IS_ARRAY", found), call("TO_JSON", found))
        return call(
            {"text": "AS_VARCHAR", "float64": "AS_DOUBLE", "boolean": "AS_BOOLEAN"}[field.holds], found
        )


class CatalogueDialect(SnowflakeDialect):
    """This dialect is for names as the catalogue spells them, where ``genre`` is not ``GENRE``.

    pcquery's own names stay bare, so that people can type them in any letter case.
    """

    def identifier(self, name: str) -> Node:
        if name.startswith(OWN_PREFIX) or name == name.upper():
            return super().identifier(name)
        return exp.Identifier(this=name, quoted=True)
