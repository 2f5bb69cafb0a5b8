"""The dialect of Databricks."""

from pcquery.sql.dialects.spark import SparkDialect


class DatabricksDialect(SparkDialect):
    name = "databricks"
    lacks = ("time",)
