"""The dialects by name. Each is loaded when it is first asked for."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from pcquery.errors import InputError, suggestion

if TYPE_CHECKING:
    from pcquery.sql.dialects.base import Dialect

# Each class is in the file that has the dialect's name.
_CLASSES = {
    "duckdb": "DuckDBDialect",
    "sqlite": "SQLiteDialect",
    "postgres": "PostgresDialect",
    "mysql": "MySQLDialect",
    "spark": "SparkDialect",
    "databricks": "DatabricksDialect",
    "clickhouse": "ClickHouseDialect",
    "trino": "TrinoDialect",
    "bigquery": "BigQueryDialect",
    "snowflake": "SnowflakeDialect",
    "redshift": "RedshiftDialect",
    "tsql": "TSQLDialect",
}
DIALECTS = tuple(_CLASSES)


@cache
def dialect_named(name: str) -> "Dialect":
    if name not in _CLASSES:
        step = suggestion(str(name), DIALECTS, f"choose from {', '.join(DIALECTS)}.")
        raise InputError(f"There is no dialect {name!r}; {step}")
    return getattr(import_module(f"pcquery.sql.dialects.{name}"), _CLASSES[name])()
