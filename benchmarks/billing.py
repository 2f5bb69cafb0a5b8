"""Work out what BigQuery would bill for the statements that pcquery sends to DuckDB.

It bills each column that a statement reads, whole and once, whatever the statement's WHERE or LIMIT.
"""

from contextlib import contextmanager
from unittest.mock import patch

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.optimizer.pushdown_projections import pushdown_projections
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope


@contextmanager
def recorded():
    """Yield a list that gains each statement that any DuckDB connection is given."""
    sent = []

    def recording(original):
        def method(self, sql, *more, **options):
            sent.append(sql)
            return original(self, sql, *more, **options)

        return method

    kind = duckdb.DuckDBPyConnection
    with (
        patch.object(kind, "execute", recording(kind.execute)),
        patch.object(kind, "sql", recording(kind.sql)),
    ):
        yield sent


class Meter:
    """This knows the bytes of each column in a DuckDB database, counted as BigQuery counts them."""

    def __init__(self, connection):
        self.connection, self.sizes = connection, {}
        tables = "SELECT table_name FROM duckdb_tables() WHERE table_name <> 'pcquery_concepts'"
        for (table,) in connection.sql(tables).fetchall():
            rows = connection.table(table)
            for name, kind in zip(rows.columns, rows.types, strict=True):
                size = {"varchar": f'2 + strlen("{name}")', "list": f'strlen("{name}"::TEXT)', "boolean": "1"}
                [(total,)] = rows.aggregate(f"sum({size.get(kind.id, '8')})").fetchall()
                self.sizes.setdefault(table.lower(), {})[name.lower()] = total or 0

    def tables_worth(self, statements, *tables):
        """Return the bytes of some statements, in units of these tables' bytes."""
        billed = sum(self.sizes[table][name] for sql in statements for table, name in self.columns_read(sql))
        return billed / sum(sum(self.sizes[table].values()) for table in tables)

    def columns_read(self, sql):
        if (
            not sql.lstrip("( \n").upper().startswith(("SELECT", "WITH"))
            or " LIMIT 0" in sql
            or "duckdb_" in sql
        ):
            return set()
        query = sqlglot.parse_one(sql, "duckdb")
        views = dict(
            self.connection.sql("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal").fetchall()
        )
        for table in list(query.find_all(exp.Table)):
            table.set("catalog", None)
            table.set("db", None)
            if table.name in views:
                table.replace(
                    sqlglot.parse_one(views[table.name], "duckdb").expression.subquery(table.alias_or_name)
                )
        schema = {table: dict.fromkeys(columns, "UNKNOWN") for table, columns in self.sizes.items()}
        query = pushdown_projections(qualify(query, "duckdb", schema=schema, validate_qualify_columns=False))
        read = set()
        for scope in traverse_scope(query):
            for column in scope.columns:
                table = scope.sources.get(column.table)
                if isinstance(table, exp.Table) and column.name in self.sizes.get(table.name, ()):
                    read.add((table.name, column.name))
        return read
