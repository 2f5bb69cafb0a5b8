"""The dialect of Redshift."""

from pcquery.logic.columns import Column
from pcquery.sqlgen.dialects.base import Dialect
from pcquery.sqlgen.dialects.postgres import PostgresDialect
from pcquery.sqlgen.nodes import Node


class RedshiftDialect(PostgresDialect):
    name = "redshift"
    always_quotes = True
    nan_types = ("float32", "float64")
    lacks = ("list",)
    splitter = None
    pads = True
    parse_date = Dialect.parse_date
    sortable = Dialect.sortable

    def exact_text(self, column: Column, stored: Node) -> Node:
        return stored
