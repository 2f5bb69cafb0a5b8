"""The dialect of Databricks."""

from pcquery.sqlgen.dialects.spark import Spark


class Databricks(Spark):
    name = "databricks"
    lacks = ("time",)
