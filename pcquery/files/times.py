"""Dates, times of day and lengths as people and programs write them. Each reader gives null for a misfit."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.texts import null_where, parse_times

DAY = r"^(\d{1,4}[-/. ]+\w{1,9}|[A-Za-z]{3,9} \d\d?)[-/., ]+\d{1,4}\b"
SEVERAL_UNITS = r"(?i)^(PT\d|\d+ ?[hm][a-z]* ?\d+ ?[ms])"  # a lone 5m or 80s may be no length of time

_DAYS = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"),
    *("%d/%b/%Y", "%d/%b/%y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %I:%M %p")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WEEKDAY = "mon|tue|wed|thu|fri|sat|sun"
_NAME = f"(?:{_MONTH})[a-z]*"
NAMES_IN_DATES = f"(?i:(?:{_MONTH}|{_WEEKDAY})[a-z]*)"
_CLOCK_END = r":\d\d(?: ?[AaPp]\.?[Mm]\.?)?"
_OFFSET = r"(?:GMT|UTC|Z|(?:GMT|UTC)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)"
# What varies in dates that are written for people, and what it becomes.
_TRIMMINGS = (
    (r"[\s\p{Z}]+", " "),
    (rf"(?i)^({_WEEKDAY})[a-z]*\.?,? ", ""),
    (r"(?i)(\d)(st|nd|rd|th)\b", r"\1"),
    (rf"(?i)\b({_MONTH})(t\b\.?|\.)", r"\1"),
    (r"(?i),? at |, ", " "),
    (rf"(?i)(\d)[-/. ]*({_NAME})", r"\1 \2"),
    (rf"(?i)\b({_NAME})[-/ ]*(\d)", r"\1 \2"),
    (rf"(?i)^({_NAME} \d\d?)[-/]", r"\1 "),
    (rf"(?i)^({_NAME} \d\d?) (\d\d:\d\d.*) (\d{{4}})$", r"\1 \3 \2"),  # the year last, as C writes it
    (rf"(?i)^(\d{{4}}) ({_NAME}) (\d\d?)\b", r"\3 \2 \1"),
    (rf"(?i)^({_NAME} \d{{4}})$", r"1 \1"),
    (rf"({_CLOCK_END}) ?({_OFFSET}|[A-Z]{{2,3}}T|MSK)$", r"\1"),
    (r"(?i)(\d) ?([ap])\.?m\.?$", r"\1 \2M"),
)


def trimmed_dates(texts: pa.Array) -> pa.Array:
    """In the few forms that `day_patterns` knows, and without their zones."""
    if pc.match_substring_regex(texts, r"[^ -9:]|,|  |:.*[-+]").true_count:
        for pattern, plain in _TRIMMINGS:
            texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts


def day_patterns(texts: pa.Array) -> list[str]:
    """The `strptime` patterns that are worth trying on these different texts."""
    texts = texts.filter(pc.match_substring_regex(texts, DAY))
    probes = texts.take(pc.bottom_k_unstable(texts, 50))
    patterns = (day + clock for day in _DAYS for clock in _CLOCKS)
    return [
        each for each in patterns if pc.strptime(probes, each, "s", error_is_null=True).is_valid().true_count
    ]


def plausible_times(texts: pa.Array, pattern: str) -> pa.Array:
    """As `parse_times`, but version 1.2.3 is no date."""
    version = pc.match_substring_regex(texts, r"^\d\d?\D\d\d?\D\d$")
    return pc.if_else(version, None, parse_times(texts, pattern))


def moments(pattern: str, kind: pa.DataType, texts: pa.Array) -> pa.Array:
    """Dates or timestamps, with a month's name short or long.

    A text with an offset or in UTC fits only a `kind` with a zone. A name such as ``CST`` stands for
    several zones, so that time is taken as the clock showed it.
    """
    trimmed, both = trimmed_dates(texts), {pattern, pattern.replace("%b", "%B")}
    times = pc.coalesce(*(plausible_times(trimmed, each) for each in both))
    if pa.types.is_timestamp(kind):
        zones = pc.extract_regex(texts, rf"{_CLOCK_END}[\s\p{{Z}}]?{_OFFSET}(?: \d{{4}})?$")
        if kind.tz:
            sign, hours, minutes = zones.flatten()
            times = pc.subtract(times, _length(sign, {3600: hours, 60: minutes}))
        else:
            times = pc.if_else(zones.is_null(), times, None)
    return times.cast(kind)


def clock_times(texts: pa.Array) -> pa.Array:
    """``9:30``, or ``9:30 PM``. One with a zone is none."""
    texts = trimmed_dates(null_where(texts, r"[-+]|[^\dMm.]$"))
    dated = pc.binary_join_element_wise("1970-01-01 ", texts, "")
    read = (pc.strptime(dated, f"%Y-%m-%d{clock}", "us", error_is_null=True) for clock in _CLOCKS[1:5])
    return pc.coalesce(*read).cast(pa.time64("us"))


def lengths(texts: pa.Array) -> pa.Array:
    """``3:23`` in minutes and seconds, ``26:03:00``, or ``1 days 02:03:00`` as pandas and DuckDB write it."""
    texts = pc.replace_substring_regex(texts, r"^(\d{1,4}:[0-5]\d(\.\d+)?)$", r"0:\1")
    pattern = (
        r"^(?:(?P<d>-?\d{1,6}) days?,? )?(?P<sign>[-+]?)(?P<h>\d{1,7}):(?P<m>\d{1,4}):(?P<s>\d\d(?:\.\d+)?)$"
    )
    days, sign, hours, minutes, seconds = pc.extract_regex(texts, pattern).flatten()
    return pc.add(_length("", {86_400: days}), _length(sign, {3600: hours, 60: minutes, 1: seconds}))


def lengths_in_units(texts: pa.Array) -> pa.Array:
    """``1h 5m``, ``3 min 23 sec``, or ``PT3M23S`` as ISO 8601 has it."""
    pattern = (
        r"(?i)^(?:PT)?(?:(?P<h>\d{1,7}) ?h(?:(?:ou)?rs?)? ?)?(?:(?P<m>\d{1,7}) ?m(?:in(?:ute)?s?)? ?)?"
        r"(?:(?P<s>\d{1,9}(?:\.\d+)?) ?s(?:ec(?:ond)?s?)?)?$"
    )
    hours, minutes, seconds = pc.extract_regex(null_where(texts, r"^\D*$"), pattern).flatten()
    return _length("", {3600: hours, 60: minutes, 1: seconds})


def _length(sign: pa.Array | str, parts: dict[int, pa.Array]) -> pa.Array:
    """`parts` are counts as text, each under the seconds of its unit. An empty one is 0."""
    microseconds = (
        pc.round(pc.multiply(pc.utf8_lpad(counts, 1, "0").cast(pa.float64()), seconds * 1e6)).cast(pa.int64())
        for seconds, counts in parts.items()
    )
    total = reduce(pc.add, microseconds)
    return pc.if_else(pc.equal(sign, "-"), pc.negate(total), total).cast(pa.duration("us"))
