"""Find a dialect by its name. Each is imported on first use, so that listing them needs no sqlglot."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from pcquery.errors import InputError, suggestion

if TYPE_CHECKING:
    from pcquery.sql.dialects.base import Dialect

# Each dialect's module, and its class there.
_CLASSES = {
    "duckdb": ("duckdb", "DuckDBDialect"),
    "sqlite": ("sqlite", "SQLiteDialect"),
    "postgres": ("postgres", "PostgresDialect"),
    "mysql": ("mysql", "MySQLDialect"),
    "spark": ("spark", "SparkDialect"),
    "databricks": ("spark", "DatabricksDialect"),
    "clickhouse": ("clickhouse", "ClickHouseDialect"),
    "trino": ("trino", "TrinoDialect"),
    "bigquery": ("bigquery", "BigQueryDialect"),
    "snowflake": ("snowflake", "SnowflakeDialect"),
    "redshift": ("postgres", "RedshiftDialect"),
    "tsql": ("tsql", "TSQLDialect"),
}
DIALECTS = tuple(_CLASSES)


@cache
def dialect_named(name: str) -> "Dialect":
    if name not in _CLASSES:
        step = suggestion(str(name), DIALECTS, f"choose from {', '.join(DIALECTS)}.")
        raise InputError(f"There is no dialect {name!r}; {step}")
    module, dialect_class = _CLASSES[name]
    return getattr(import_module(f"pcquery.sql.dialects.{module}"), dialect_class)()
