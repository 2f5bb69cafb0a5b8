"""The dialect of Databricks."""

from pcquery.sqlgen.dialects.spark import SparkDialect


class DatabricksDialect(SparkDialect):
    name = "databricks"
    lacks = ("time",)
