"""Define the parts of a date or time, and the age of a date."""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any, Literal, Self

from pcquery.rules.columns import Value
from pcquery.rules.conditions import Condition, Range
from pcquery.rules.expressions.base import BaseExpression, Derived
from pcquery.rules.expressions.cells import Field, ParsedDate, StoredColumn
from pcquery.rules.expressions.formulas import Formula
from pcquery.rules.text import counted, literal
from pcquery.rules.zones import is_zone

Dated = StoredColumn | Field | ParsedDate | Formula
DateUnit = Literal["weekday", "hour", "month", "day"]

_NAMES: dict[DateUnit, tuple[str, ...]] = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": (
        "January", "February", "March", "April", "May", "June",
        "July", "August", "September", "October", "November", "December",
    ),
}  # fmt: skip
CYCLES: dict[DateUnit, range] = {
    "weekday": range(1, 8),
    "hour": range(24),
    "month": range(1, 13),
    "day": range(1, 32),
}


def utc_today() -> date:
    """Read the wall clock. Nothing else that evaluates a rule does, outside a database."""
    return datetime.now(UTC).date()


def is_dated(expression: BaseExpression) -> bool:
    return isinstance(expression, ParsedDate) or expression.type in ("date", "timestamp", "timestamptz")


@dataclass(frozen=True)
class _OfDate(Derived):
    """ISO text is read as written, whatever zone it names, and only if it starts with a whole, real day."""

    type = "integer"

    of: Dated

    @property
    def is_valid(self) -> bool:
        return self.of.is_valid and is_dated(self.of)


@dataclass(frozen=True)
class DatePart(_OfDate):
    """The value is the weekday, hour, month or day of the month. Weekdays count from 1 for Monday."""

    kind = "date_part"
    own_cost = 3.0

    part: DateUnit
    zone: str = ""  # the zone in which a zoned time is read; empty for any other type

    @property
    def name(self) -> str:
        return f"{self.part}({self.of.argument}{f', {literal(self.zone)}' if self.zone else ''})"

    @property
    def wording(self) -> str:
        part = "day of the month" if self.part == "day" else self.part
        return f"{part} of {self.of.wording}{f' in {self.zone}' if self.zone else ''}"

    @property
    def domain(self) -> tuple[Value, ...]:
        return tuple(CYCLES[self.part])

    @property
    def is_named(self) -> bool:
        return self.part in _NAMES

    @property
    def is_valid(self) -> bool:
        zone_fits = is_zone(self.zone) if self.of.type == "timestamptz" else not self.zone
        return super().is_valid and zone_fits and (self.part, self.of.type) != ("hour", "date")

    def spelled(self, value: Value | None) -> str:
        names = _NAMES.get(self.part)
        if names and isinstance(value, int) and value in self.domain:
            return names[value - 1]
        return literal(value)

    def sentence(self, condition: Condition) -> str | None:
        """Word a range that wraps around, from after its upper bound to before its lower one."""
        if not (isinstance(condition, Range) and condition.outside):
            return None
        low, high = _whole_bounds(condition)
        if low is None or high is None or low > high:
            return None
        if low - 1 not in self.domain or high + 1 not in self.domain:
            return None
        if self.part == "hour":
            return f"{self.wording} is from {high + 1:02}:00 to {low:02}:00"
        return f"{self.wording} is from {self.spelled(high + 1)} round to {self.spelled(low - 1)}"


@dataclass(frozen=True)
class Age(_OfDate):
    """The value is the number of days from a date to today. Both are in UTC, so every client counts alike."""

    kind = "age"

    today: date | None = field(default=None, kw_only=True)  # None follows the calendar.
    is_past: bool = field(default=False, kw_only=True)  # A later date is missing, as it has not passed yet.
    # The date is its table's time index, so a summary's bound on it is worded as a window.
    is_index: bool = field(default=False, kw_only=True)

    @property
    def name(self) -> str:
        function = "row_age" if self.is_index else "past_age" if self.is_past else "age"
        return f"{function}({self.of.argument}{f', {self.today}' if self.today else ''})"

    @property
    def is_valid(self) -> bool:
        return super().is_valid and (self.is_past or not self.is_index)

    @property
    def wording(self) -> str:
        return self.days_since(self.of.wording)

    def days_since(self, moment: str) -> str:
        return f"days from {moment} to {self.today}" if self.today else f"days since {moment}"

    @property
    def notes(self) -> tuple[str, ...]:
        later = "missing" if self.is_past else "recent"
        counting = f"Days count back from {self.today or 'today'} in UTC, and a later date counts as {later}."
        return (*self.of.notes, counting)

    def span(self, condition: Condition) -> str | None:
        """Word a bound that keeps the latest days, as in "in the last 30 days". Return None for any other."""
        if not isinstance(condition, Range) or condition.outside:
            return None
        low, high = _whole_bounds(condition)
        if self.is_past and (low, high) == (0, None):
            return f"up to {self.today or 'today'}"
        if low is not None or high is None or high < 1:
            return None
        days = counted(high, "day")
        return f"in the {days} up to {self.today}" if self.today else f"in the last {days}"

    def presence(self, is_present: bool) -> str:
        if self.is_past:
            return f"{self.of.wording} has {'' if is_present else 'not '}come"
        return self.of.presence(is_present)

    def pinned(self, day: date) -> Self:
        return self if self.today else replace(self, today=day)

    def sentence(self, condition: Condition) -> str | None:
        if not isinstance(condition, Range) or condition.outside:
            return None
        low, high = _whole_bounds(condition)
        subject, ago = self.of.wording, f"before {self.today}" if self.today else "ago"
        if low is None:
            return (span := self.span(condition)) and f"{subject} is {span}"
        if low < 1:
            return None
        if high is None:
            return f"{subject} is more than {counted(low - 1, 'day')} {ago}"
        return f"{subject} is {low:,} to {counted(high, 'day')} {ago}"


def _whole_bounds(condition: Range) -> tuple[int | None, int | None]:
    """Return the first and the last whole number between a range's bounds."""
    ends: list[Any] = [condition.low, condition.high]
    low, high = (end if end is not None and math.isfinite(end) else None for end in ends)
    return (
        None if low is None else math.ceil(low) if condition.includes_low else math.floor(low) + 1,
        None if high is None else math.floor(high) if condition.includes_high else math.ceil(high) - 1,
    )
