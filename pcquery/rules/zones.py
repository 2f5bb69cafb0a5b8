"""Look up time zones by name, and find when their clocks change."""

from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

# For engines that know no zones, the changes between these years are spelled out.
_FIRST_YEAR, _LAST_YEAR = 1970, 2037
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


@cache
def periods(zone: str) -> tuple[tuple[int, datetime | None], ...]:
    """List each offset in turn, with the instant at which it ends. The last has no end."""
    found: list[tuple[int, datetime | None]] = []
    start = datetime(_FIRST_YEAR, 1, 1, tzinfo=UTC)
    while start.year <= _LAST_YEAR:
        ahead, end = offset(zone, start), start + _STRIDE
        if offset(zone, end) != ahead:
            while end - start > _SECOND:
                middle = start + (end - start) // _SECOND // 2 * _SECOND
                start, end = (middle, end) if offset(zone, middle) == ahead else (start, middle)
            found.append((ahead, end))
        start = end
    return (*found, (offset(zone, start), None))
