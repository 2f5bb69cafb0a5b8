"""The part of a `Dialect` that takes dates and times apart. Nothing here depends on a session's zone."""

from collections.abc import Callable
from datetime import datetime

from sqlglot import exp

from pcquery.rules.columns import Column
from pcquery.rules.expressions.dates import DateUnit
from pcquery.rules.zones import periods
from pcquery.sql.dialects.texts import DIGIT, TextSql
from pcquery.sql.nodes import Node, call, cast, grouped, number, spaced, string, when, word


class DateSql(TextSql):
    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        """A zoned time as the clocks of a zone showed it."""
        return call("timezone", string(zone), instant)

    def day(self, moment: Node) -> Node:
        """The date of a time with no zone."""
        return cast(moment, "DATE")

    def part(self, part: DateUnit, moment: Node) -> Node:
        return self.weekday(moment) if part == "weekday" else extract(part.upper(), moment)

    def weekday(self, moment: Node) -> Node:
        """From 1 for Monday."""
        return extract("ISODOW", moment)

    def today(self) -> Node:
        """In UTC."""
        return self.day(self.local_time(Column("", "timestamptz"), word("CURRENT_TIMESTAMP"), "UTC"))

    def days_between(self, first: Node, last: Node) -> Node:
        return call("date_diff", string("day"), first, last)

    def iso_day(self, text: Node) -> Node:
        """The day that ISO text starts with, or NULL."""
        is_whole = self.starts_like(text, f"[12]{DIGIT * 3}-{DIGIT * 2}-{DIGIT * 2}")
        return when(is_whole, self.real_day(self.substring(text, 1, 10)))

    def real_day(self, digits: Node) -> Node:
        """Text such as 2024-02-29 as a date, or NULL if there is no such day."""
        return call("TRY_CAST", spaced(digits, "AS DATE"))

    def iso_hour(self, text: Node) -> Node:
        has_hour = self.starts_like(text, f"{DIGIT * 4}-{DIGIT * 2}-{DIGIT * 2}[T ]{DIGIT * 2}:")
        return self.integer_if(has_hour, self.substring(text, 12, 2))


def extract(part: str, moment: Node) -> Node:
    return call("EXTRACT", spaced(part, "FROM", moment))


def from_monday(from_sunday: Node, sunday: int) -> Node:
    """A weekday that is counted from this number for Sunday."""
    return grouped(grouped(from_sunday, f"+ {6 - sunday}"), "% 7 + 1")


def zone_offset(zone: str, is_before: Callable[[datetime], Node]) -> Node:
    """In seconds, for an engine that knows no zones by their names."""
    *earlier, (last, _) = periods(zone)
    ifs = [exp.If(this=is_before(end), true=number(ahead)) for ahead, end in earlier if end]
    return exp.Case(ifs=ifs, default=number(last)) if ifs else number(last)
