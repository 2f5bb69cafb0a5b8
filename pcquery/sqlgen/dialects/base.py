"""All that one engine's SQL needs. Each dialect overrides what its engine does otherwise."""

from pcquery.sqlgen.dialects.dates import DateSql
from pcquery.sqlgen.dialects.fields import FieldSql


class Dialect(DateSql, FieldSql):
    """Standard SQL, near enough."""
