"""Engines that get their tables as literals: Trino, and ZetaSQL, which is BigQuery's own analyser."""

import json
import math
import uuid
from contextlib import closing
from datetime import UTC, timedelta
from urllib.parse import urlsplit

import pyarrow as pa

from pcquery.arrow.arrays import column_type, is_vector
from tests.data.backends.engines import Engine, enabled

_FEW_ROWS, _LOADED_BYTES = 200, 700_000
_TYPES = {
    "text": ("VARCHAR", "STRING"),
    "boolean": ("BOOLEAN", "BOOL"),
    "integer": ("BIGINT", "INT64"),
    "float32": ("REAL", "FLOAT64"),
    "float64": ("DOUBLE", "FLOAT64"),
    "decimal": ("DECIMAL(18, 2)", "NUMERIC"),
    "date": ("DATE", "DATE"),
    "timestamp": ("TIMESTAMP(6)", "DATETIME"),
    "timestamptz": ("TIMESTAMP(6) WITH TIME ZONE", "TIMESTAMP"),
    "time": ("TIME(6)", "TIME"),
    "duration": ("INTERVAL DAY TO SECOND", "INTERVAL"),
    "list": ("ARRAY(VARCHAR)", "ARRAY<STRING>"),
    "vector": ("ARRAY(DOUBLE)", "ARRAY<FLOAT64>"),
}


class Literals(Engine):
    """Each table is a common table expression in front of every query."""

    def __init__(self, folder):
        self.tables = {}

    def load(self, name, table):
        kinds = [
            "vector" if is_vector(field.type) else column_type(field) or field.type for field in table.schema
        ]
        self.tables[name] = self.relation(
            table.schema.names, [list(map(self.literal, row.values(), kinds)) for row in table.to_pylist()]
        )

    def run(self, sql):
        used = ", ".join(f"{name} AS ({rows})" for name, rows in self.tables.items() if name in sql)
        return self.execute(f"WITH {used} {sql}" if used else sql)

    def nested(self, value, kind):
        """A struct or a map. BigQuery has a map as Parquet spells it."""
        if pa.types.is_map(kind) and self.number == 0:
            entries = ", ".join(f"ROW({self.text(key)}, {self.text(item)})" for key, item in value or [])
            sql = "NULL" if value is None else f"map_from_entries(ARRAY[{entries}])" if value else "MAP()"
            return f"CAST({sql} AS MAP(VARCHAR, VARCHAR))"
        if pa.types.is_map(kind):
            entries = ", ".join(f"('{key}', '{item}')" for key, item in value or [])
            return f"STRUCT(ARRAY<STRUCT<key STRING, value STRING>>[{entries}] AS key_value)"
        cells = (self.literal(value[each.name], column_type(each) or each.type) for each in kind)
        sql = "NULL" if value is None else f"{('ROW', 'STRUCT')[self.number]}({', '.join(cells)})"
        return f"CAST({sql} AS {self.type_name(kind)})"

    def type_name(self, kind):
        if isinstance(kind, str):
            return _TYPES[kind][self.number]
        quote = '"`'[self.number]
        fields = ", ".join(
            f"{quote}{each.name}{quote} {self.type_name(column_type(each) or each.type)}" for each in kind
        )
        return (f"ROW({fields})", f"STRUCT<{fields}>")[self.number]

    def literal(self, value, kind):
        if not isinstance(kind, str):
            return self.nested(value, kind)
        if value is None:
            sql = "NULL"
        elif kind in ("list", "vector"):
            items = (self.literal(item, "text" if kind == "list" else "float64") for item in value)
            sql = f"ARRAY[{', '.join(items)}]"
        elif kind == "text":
            sql = self.text(value)
        elif kind == "duration":
            sql = self.duration(value)
        elif isinstance(value, float) and not math.isfinite(value):
            sql = f"'{repr(value).replace('inf', 'Infinity').replace('nan', 'NaN')}'"
        else:
            sql = f"'{value.astimezone(UTC) if kind == 'timestamptz' else value}'"
        return f"CAST({sql} AS {_TYPES[kind][self.number]})"


class Trino(Literals):
    number = 0

    def __init__(self, folder):
        super().__init__(folder)
        self.server, self.database = urlsplit(enabled("trino")), f"pcquery_{uuid.uuid4().hex[:8]}"
        self.target = f"trino://pcquery@{self.server.netloc}/memory/{self.database}?timezone=Asia/Tokyo"
        self.execute(f"CREATE SCHEMA {self.database}")

    def load(self, name, table):
        if len(table) <= _FEW_ROWS:
            super().load(name, table)
            self.execute(f"CREATE TABLE {name} AS {self.tables.pop(name)}")
            return
        # Trino plans each literal apart, so many rows go as JSON, in parts that a statement has room for.
        kinds = [
            self.type_name("vector" if is_vector(f.type) else column_type(f) or f.type) for f in table.schema
        ]
        cells = (
            f"CAST(r[{at}] AS {kind})"
            if kind.startswith(("ARRAY", "ROW"))
            else f"CAST(CAST(r[{at}] AS VARCHAR) AS {kind})"
            for at, kind in enumerate(kinds, 1)
        )
        selected = ", ".join(
            f'{cell} AS "{column}"' for cell, column in zip(cells, table.schema.names, strict=True)
        )
        rows = [
            json.dumps([cell if isinstance(cell, list | dict | None) else str(cell) for cell in row.values()])
            for row in table.to_pylist()
        ]
        step = max(_LOADED_BYTES * len(rows) // sum(map(len, rows)), 1)
        for start in range(0, len(rows), step):
            text = ",".join(rows[start : start + step]).replace("'", "''")
            query = (
                f"SELECT {selected} FROM UNNEST(CAST(json_parse('[{text}]') AS ARRAY(ARRAY(JSON)))) AS t(r)"
            )
            self.execute(f"INSERT INTO {name} {query}" if start else f"CREATE TABLE {name} AS {query}")

    def reconnect(self):
        """Each statement has a connection of its own anyway."""

    def close(self):
        self.execute(f"DROP SCHEMA {self.database} CASCADE")

    def relation(self, names, rows):
        columns = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        values = ", ".join(f"ROW({', '.join(row)})" for row in rows)
        return f"SELECT * FROM (VALUES {values}) AS t({columns})"

    def text(self, value):
        return f"from_utf8(X'{value.encode().hex()}')"

    def duration(self, value):
        return f"INTERVAL '1' SECOND * {value / timedelta(seconds=1)}e0"

    def connect(self, user="pcquery"):
        from trino.dbapi import connect

        place = {"catalog": "memory", "schema": self.database, "timezone": "Asia/Tokyo"}
        return connect(self.server.hostname, self.server.port, user=user, **place)

    def execute(self, sql):
        with closing(self.connect()) as connection:
            return [tuple(row) for row in connection.cursor().execute(sql).fetchall()]


class BigQuery(Literals):
    number, registered = 1, None

    def __init__(self, folder):
        super().__init__(folder)
        enabled("zetasql")

    def relation(self, names, rows):
        columns = ["`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`" for name in names]
        structs = (
            ", ".join(f"{cell} AS {name}" for cell, name in zip(row, columns, strict=True)) for row in rows
        )
        return f"SELECT * FROM UNNEST([{', '.join(f'STRUCT({each})' for each in structs)}])"

    def text(self, value):
        return f"FROM_HEX('{value.encode().hex()}')"

    def duration(self, value):
        return f"'PT{value.total_seconds()}S'"

    def options(self):
        from zetasql.types import AnalyzerOptions, LanguageOptions

        language = LanguageOptions.maximum_features()
        language.supported_statement_kinds = []  # That allows all of them.
        return AnalyzerOptions(language_options=language)

    def catalog(self):
        from zetasql.api import CatalogBuilder
        from zetasql.types import ZetaSQLBuiltinFunctionOptions

        functions = ZetaSQLBuiltinFunctionOptions(language_options=self.options().language_options)
        return CatalogBuilder("test").with_builtin_functions(functions).build()

    def prepared(self, sql):
        """Registering the catalogue once saves most of each statement's time."""
        from zetasql.api import PreparedQuery
        from zetasql.core import ZetaSqlLocalService

        if BigQuery.registered is None:
            service = ZetaSqlLocalService.get_instance()
            BigQuery.registered = service.register_catalog(simple_catalog=self.catalog()).registered_id
        builder = PreparedQuery.builder().set_sql(sql).set_analyzer_options(self.options())
        return builder.set_registered_catalog_id(BigQuery.registered).prepare()

    def execute(self, sql):
        with self.prepared(sql) as query:
            rows = query.execute().content.table_data.row
        return [tuple(cell.int64_value for cell in row.cell) for row in rows]


LITERAL_ENGINES = {"trino": Trino, "bigquery": BigQuery}
