"""All that one engine's SQL needs. Each dialect overrides what its engine does otherwise."""

from pcquery.sql.dialects.dates import DateSql
from pcquery.sql.dialects.fields import FieldSql
from pcquery.sql.dialects.joins import JoinSql


class Dialect(DateSql, FieldSql, JoinSql):
    """Standard SQL, near enough."""

    greatest = "GREATEST"

    def limiting(self, top: int | None) -> list[str]:
        """The lines that follow ORDER BY."""
        return [] if top is None else [f"LIMIT {top}"]
