"""Look up time zones by name, and find when their clocks change."""

from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

# For engines that know no zones, the changes are spelled out. None came before the first of these years.
# After the second, clocks change by the weekday, except where they follow Ramadan, which is listed further.
FIRST_CHANGE, _LAST_YEAR, _LAST_IRREGULAR_YEAR = 1840, 2037, 2099
_STRIDE = timedelta(days=7)  # no clock changes twice in a week
_SECOND = timedelta(seconds=1)


@cache
def is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


def offset(zone: str, instant: datetime) -> int:
    """Return the seconds by which the zone's clocks are ahead of UTC at an instant."""
    return (instant.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()) // _SECOND


def like_years(last: int) -> dict[int, int]:
    """Map each `year_kind` to the latest year of that kind, up to the `last`."""
    return {year_kind(year): year for year in range(last - 11, last + 1)}


def year_kind(year: int) -> int:
    """Return a number that two years share if, from March on, their days fall on the same weekdays."""
    return (year + year // 4 - year // 100 + year // 400) % 7


@cache
def last_year(zone: str) -> int:
    """Return a year after which the clocks change just as they did in an earlier year of the same kind."""
    like = like_years(_LAST_YEAR)
    days = [datetime(_LAST_YEAR + 1, 1, 1, tzinfo=UTC) + week * _STRIDE for week in range(104)]
    repeats = all(offset(zone, day) == offset(zone, day.replace(like[year_kind(day.year)])) for day in days)
    return _LAST_YEAR if repeats else _LAST_IRREGULAR_YEAR


@cache
def periods(zone: str, first_year: int) -> tuple[tuple[int, datetime | None], ...]:
    """List each offset in turn, with the instant at which it ends. The last has no end."""
    found: list[tuple[int, datetime | None]] = []
    start = datetime(first_year, 1, 1, tzinfo=UTC)
    while start.year <= last_year(zone):
        ahead, end = offset(zone, start), start + _STRIDE
        if offset(zone, end) != ahead:
            while end - start > _SECOND:
                middle = start + (end - start) // _SECOND // 2 * _SECOND
                start, end = (middle, end) if offset(zone, middle) == ahead else (start, middle)
            found.append((ahead, end))
        start = end
    return (*found, (offset(zone, start), None))
