"""Define a stored column, and the types of value that a rule can test."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Literal

Value = str | bool | int | float | Decimal | date | datetime | time | timedelta

ValueType = Literal[
    "text", "boolean", "integer", "float32", "float64", "decimal",
    "date", "timestamp", "timestamptz", "time", "duration", "list",
    "nested",  # a struct or a map, of which a rule can test only the fields
    "vector",  # a list of numbers, of which a rule can test only the closeness
]  # fmt: skip
NUMBER_TYPES = frozenset({"integer", "float32", "float64", "decimal"})

# How an engine stores a column. "json" is a list kept as JSON text; "document" is DuckDB's JSON type or
# PostgreSQL's JSONB; "collated" is text that the engine compares loosely, such as NOCASE or citext;
# "mixed" is numbers or dates with invalid cells among them; "money" is PostgreSQL's type; "binary" is a key
# of bytes, which is read as text in lower-case hex; "pgvector" is a type of that extension.
Storage = Literal[
    "native", "enum", "uuid", "json", "document", "collated", "mixed", "money", "binary", "pgvector",
]  # fmt: skip


@dataclass(frozen=True)
class Column:
    """A column of a table.

    NULL and NaN are missing. Text is compared exactly, by code point. A float32 is compared with
    its bound rounded to float32, so a cell that shows as 0.7 passes ``>= 0.7``. A zoned timestamp
    is an instant, with bounds in UTC. A list holds text, and an empty list is not missing.
    """

    name: str
    type: ValueType
    storage: Storage = "native"

    @property
    def parts(self) -> tuple[str, ...]:
        """Return the names by which a rule reaches the column: its own, after those of any linked tables."""
        return (self.name,)


def as_datetime(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time.min)
