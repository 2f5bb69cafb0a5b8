"""Read numbers, dates, times and lists in the ways that people and programs spell them.

Each reader takes an array of text, and gives null for a text that does not fit. `typed` uses that to
choose one spelling for a column.
"""

import ast
import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS, by_value
from pcquery.arrow.strings import json_list, null_where, parse_times

DAY = r"^(\d{1,4}[-/. ]+\w{1,9}|[A-Za-z]{3,9} \d\d?)[-/., ]+\d{1,4}\b"
_SEVERAL_UNITS = r"(?i)^(PT\d|\d+ ?[hm][a-z]* ?\d+ ?[ms])"  # a lone 5m or 80s may be no length of time

_DAYS = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"),
    *("%d/%b/%Y", "%d/%b/%y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %I:%M %p")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WEEKDAY = "mon|tue|wed|thu|fri|sat|sun"
_MONTH_NAME = f"(?:{_MONTH})[a-z]*"
NAMES_IN_DATES = f"(?i:(?:{_MONTH}|{_WEEKDAY})[a-z]*)"
_CLOCK_END = r":\d\d(?: ?[AaPp]\.?[Mm]\.?)?"
_OFFSET = r"(?:GMT|UTC|Z|(?:GMT|UTC)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)"
# These rewrite a date that is written for people into one of the forms above.
_DATE_REWRITES = (
    (r"[\s\p{Z}]+", " "),
    (rf"(?i)^({_WEEKDAY})[a-z]*\.?,? ", ""),
    (r"(?i)(\d)(st|nd|rd|th)\b", r"\1"),
    (rf"(?i)\b({_MONTH})(t\b\.?|\.)", r"\1"),
    (r"(?i),? at |, ", " "),
    (rf"(?i)(\d)[-/. ]*({_MONTH_NAME})", r"\1 \2"),
    (rf"(?i)\b({_MONTH_NAME})[-/ ]*(\d)", r"\1 \2"),
    (rf"(?i)^({_MONTH_NAME} \d\d?)[-/]", r"\1 "),
    (rf"(?i)^({_MONTH_NAME} \d\d?) (\d\d:\d\d.*) (\d{{4}})$", r"\1 \3 \2"),  # the year last, as C writes it
    (rf"(?i)^(\d{{4}}) ({_MONTH_NAME}) (\d\d?)\b", r"\3 \2 \1"),
    (rf"(?i)^({_MONTH_NAME} \d{{4}})$", r"1 \1"),
    (rf"({_CLOCK_END}) ?({_OFFSET}|[A-Z]{{2,3}}T|MSK)$", r"\1"),
    (r"(?i)(\d) ?([ap])\.?m\.?$", r"\1 \2M"),
)

# These mark a missing value among numbers or dates.
GAPS = (
    "", "-", "--", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat",
    "null", "none", "\\n", "#div/0!", "#value!", "#ref!", "#num!",
)  # fmt: skip
_GROUPING = " '\u2019"
_CURRENCIES = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|RUB|UAH|ILS|AED|SAR"
    "|ZAR|BRL|MXN|ARS|CLP|COP|IDR|MYR|THB|TWD|VND|NGN|EGP|KES|GHS|TZS|UGX|MAD|XOF|XAF|QAR|KWD|PKR|BDT|LKR|PHP"
    "|PEN|UYU|BGN|RSD|ISK|KZT"
)
_SHORT_FORMS = r"kr\.?|R[sp]\.?|z\x{142}|K\x{10d}|\x{5186}|\x{5143}"
MONEY = rf"(?:[A-Z]{{0,2}}\$|\p{{Sc}}|{_CURRENCIES}|{_SHORT_FORMS})"
_MINUS = r"\x{2212}\x{2013}"
_PHONE_OR_CODE = r"^\+\d[\d ]{6,}$|^[A-Za-z]+\d+$"  # CAD1001 is an article, and CAD 1001 a price
_YES_OR_NO = "(?i:t|f|true|false|y|n|yes|no|0|1)"
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ISO_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?"


@dataclass(frozen=True)
class Spelling:
    """One way to read text as values of a type.

    Where the same text has other readings, `style` says which this is: a decimal mark or a date's pattern.
    """

    type: pa.DataType
    read: Callable[[pa.Array], pa.Array]
    style: str = ""


def filled(texts: pa.Array) -> pa.Array:
    """Trim the texts, and put null for the marks that stand for no number or date."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(GAPS)), None, texts)


def spellings(texts: pa.Array) -> list[Spelling]:
    """Return the spellings that these `filled` texts might have, the plainest first."""
    found = list(_ALWAYS_TRIED)
    if pc.match_substring_regex(texts, _SEVERAL_UNITS).true_count:
        found.append(_IN_UNITS)
    texts = _plain_dates(texts.filter(pc.match_substring_regex(texts, r"\d\d")))
    if pc.match_substring_regex(texts, DAY).true_count:
        for pattern in (form for form in day_patterns(texts) if "%B" not in form):  # %b reads both
            kinds = [pa.timestamp("us"), pa.timestamp("us", "UTC")] if ":" in pattern else [pa.date32()]
            found += [Spelling(kind, partial(_read_dates, pattern, kind), pattern) for kind in kinds]
    return found


def cast_or_null(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast an array, with null for each value that the type cannot hold."""
    try:
        return array.cast(kind)
    except pa.ArrowNotImplementedError:
        return pa.nulls(len(array), kind)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        if len(array) < 2:
            return pa.nulls(len(array), kind)
        half = len(array) // 2
        return pa.concat_arrays([cast_or_null(array[:half], kind), cast_or_null(array[half:], kind)])


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    """Keep the texts that match a pattern whole, and put null for the others."""
    return pc.if_else(pc.match_substring_regex(texts, f"^({pattern})$"), texts, None)


def _cast_spelling(pattern: str, kind: pa.DataType) -> Spelling:
    return Spelling(kind, lambda texts: cast_or_null(_matching(texts, pattern), kind))


def _read_numbers(mark: str, kind: pa.DataType, texts: pa.Array) -> pa.Array:
    """Read numbers with a decimal mark, grouping, a currency or percent. ``007`` and ``12E3`` are codes."""
    fraction = r"(\.\d+)?" if mark == "." and pa.types.is_floating(kind) else ""
    if not pc.match_substring_regex(texts, rf"^-?(0|[1-9]\d{{0,14}}){fraction}$").false_count:
        return texts.cast(kind)
    grouping = _GROUPING + ("," if mark == "." else ".")
    grouped = rf"[1-9]\d{{0,2}}([{grouping}]\d{{3}})+"
    if mark == ".":
        grouped += r"|[1-9]\d?(,\d\d)+,\d{3}"  # in lakhs and crores
    if pa.types.is_integer(kind):
        digits = rf"(0|[1-9]\d*|{grouped})([{mark}]0)?"  # pandas writes 3.0 in a column with gaps
    else:  # longer runs of digits are identifiers, which a float would round
        exponent = r"(e\d+|[eE][+-]\d+)?"
        digits = rf"((0|[1-9]\d{{0,14}}|{grouped})([{mark}]\d*)?|[{mark}]\d+){exponent}|\d[{mark}]\d+E\d+"
        digits = rf"({digits})|(0|[1-9]\d*)([{mark}]\d+)? ?%|(?i:inf|infinity)"
    sign = f"([-+{_MINUS}] ?)?"
    amount = f"({MONEY} *)?{sign}({digits})( ?{MONEY})?"
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")  # full-width digits, and narrow spaces
    texts = null_where(texts, _PHONE_OR_CODE)
    texts = pc.replace_substring_regex(texts, f"^({MONEY}) *-$", r"\1 0")  # an accountant's zero
    texts = _matching(texts, rf"{sign}{amount}|({MONEY} *)?\({amount}\)|({digits})-")
    if mark == "," or pc.match_substring_regex(texts, r"[^-\d.]|-$").true_count:
        texts = pc.replace_substring_regex(texts, rf"{MONEY}|[{grouping})]", "")
        texts = pc.replace_substring_regex(texts, r"^\+", "")
        texts = pc.replace_substring_regex(texts, f"[({_MINUS}]|^(.*)-$", r"-\1")
        texts = pc.replace_substring(pc.replace_substring(texts, mark, "."), "%", "e-2")
    if pa.types.is_integer(kind):
        texts = pc.replace_substring(texts, ".0", "")
    return cast_or_null(texts, kind)


def _iso_timestamp(pattern: str, zone: str | None) -> Spelling:
    kind = pa.timestamp("us", zone)

    def read(texts: pa.Array) -> pa.Array:
        texts = pc.replace_substring(texts, " UTC", "Z")
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+| ([-+])", r"\1\2")
        return cast_or_null(_matching(texts, pattern), kind)

    return Spelling(kind, read)


def _plain_dates(texts: pa.Array) -> pa.Array:
    """Rewrite dates into the few forms that `day_patterns` knows, without their zones."""
    if pc.match_substring_regex(texts, r"[^ -9:]|,|  |:.*[-+]").true_count:
        for pattern, plain in _DATE_REWRITES:
            texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts


def day_patterns(texts: pa.Array) -> list[str]:
    """Return the `strptime` patterns that are worth trying on these distinct texts."""
    texts = texts.filter(pc.match_substring_regex(texts, DAY))
    probes = texts.take(pc.bottom_k_unstable(texts, 50))
    patterns = (day + clock for day in _DAYS for clock in _CLOCKS)
    return [
        form for form in patterns if pc.strptime(probes, form, "s", error_is_null=True).is_valid().true_count
    ]


def plausible_times(texts: pa.Array, pattern: str) -> pa.Array:
    """Parse dates or timestamps by a pattern, but take no version such as 1.2.3 for a date."""
    version = pc.match_substring_regex(texts, r"^\d\d?\D\d\d?\D\d$")
    return pc.if_else(version, None, parse_times(texts, pattern))


def _read_dates(pattern: str, kind: pa.DataType, texts: pa.Array) -> pa.Array:
    """Read dates or timestamps, with a month's name short or long.

    A text with an offset or in UTC fits only a `kind` with a zone. A name such as ``CST`` stands for
    several zones, so that time is taken as the clock showed it.
    """
    trimmed, both = _plain_dates(texts), {pattern, pattern.replace("%b", "%B")}
    times = pc.coalesce(*(plausible_times(trimmed, form) for form in both))
    if pa.types.is_timestamp(kind):
        zones = pc.extract_regex(texts, rf"{_CLOCK_END}[\s\p{{Z}}]?{_OFFSET}(?: \d{{4}})?$")
        if kind.tz:
            sign, hours, minutes = zones.flatten()
            times = pc.subtract(times, _duration(sign, {3600: hours, 60: minutes}))
        else:
            times = pc.if_else(zones.is_null(), times, None)
    return times.cast(kind)


def _read_iso_times(texts: pa.Array) -> pa.Array:
    dated = pc.binary_join_element_wise("1970-01-01 ", _matching(texts, _ISO_CLOCK), "")
    return cast_or_null(dated, pa.timestamp("us")).cast(pa.time64("us"))


def _read_clock_times(texts: pa.Array) -> pa.Array:
    """Read times of day such as ``9:30`` or ``9:30 PM``. A time with a zone does not fit."""
    texts = _plain_dates(null_where(texts, r"[-+]|[^\dMm.]$"))
    dated = pc.binary_join_element_wise("1970-01-01 ", texts, "")
    read = (pc.strptime(dated, f"%Y-%m-%d{clock}", "us", error_is_null=True) for clock in _CLOCKS[1:5])
    return pc.coalesce(*read).cast(pa.time64("us"))


def _read_lengths(texts: pa.Array) -> pa.Array:
    """Read ``3:23`` as minutes and seconds, ``26:03:00``, or ``1 days 02:03:00`` as pandas writes it."""
    texts = pc.replace_substring_regex(texts, r"^(\d{1,4}:[0-5]\d(\.\d+)?)$", r"0:\1")
    pattern = (
        r"^(?:(?P<d>-?\d{1,6}) days?,? )?(?P<sign>[-+]?)(?P<h>\d{1,7}):(?P<m>\d{1,4}):(?P<s>\d\d(?:\.\d+)?)$"
    )
    days, sign, hours, minutes, seconds = pc.extract_regex(texts, pattern).flatten()
    return pc.add(_duration("", {86_400: days}), _duration(sign, {3600: hours, 60: minutes, 1: seconds}))


def _read_lengths_in_units(texts: pa.Array) -> pa.Array:
    """Read ``1h 5m``, ``3 min 23 sec``, or ``PT3M23S`` as ISO 8601 has it."""
    pattern = (
        r"(?i)^(?:PT)?(?:(?P<h>\d{1,7}) ?h(?:(?:ou)?rs?)? ?)?(?:(?P<m>\d{1,7}) ?m(?:in(?:ute)?s?)? ?)?"
        r"(?:(?P<s>\d{1,9}(?:\.\d+)?) ?s(?:ec(?:ond)?s?)?)?$"
    )
    hours, minutes, seconds = pc.extract_regex(null_where(texts, r"^\D*$"), pattern).flatten()
    return _duration("", {3600: hours, 60: minutes, 1: seconds})


def _duration(sign: pa.Array | str, parts: dict[int, pa.Array]) -> pa.Array:
    """Add up counts that are given as text, each under the seconds of its unit. An empty count is 0."""
    microseconds = (
        pc.round(pc.multiply(pc.utf8_lpad(counts, 1, "0").cast(pa.float64()), seconds * 1e6)).cast(pa.int64())
        for seconds, counts in parts.items()
    )
    total = reduce(pc.add, microseconds)
    return pc.if_else(pc.equal(sign, "-"), pc.negate(total), total).cast(pa.duration("us"))


def _read_lists(texts: pa.Array) -> pa.Array:
    """Read lists as JSON, Python, DuckDB or PostgreSQL write them."""

    def items(text: str) -> list[str] | None:
        if text[0] == "{":
            return [
                item for row in csv.reader([text[1:-1]], escapechar="\\") for item in row if item != "NULL"
            ]
        if not text[1:].lstrip().startswith(("'", '"')):
            return [item.strip(" '") for item in text[1:-1].split(",") if item.strip()]
        try:
            return json_list(text) or [str(item) for item in ast.literal_eval(text) if item is not None]
        except (ValueError, SyntaxError, TypeError, RecursionError):
            return None

    item = r'("([^"\\\r\n]|\\.)*"|[^"{},:\s\d][^"{},:\s]*)'
    is_guid = pc.match_substring_regex(texts, r"^\{[\dA-Fa-f-]{36}\}$")
    listed = _matching(
        pc.if_else(is_guid, None, texts), rf"(?s)\[\s*([^\d{{\[-].*)?\]|\{{({item}(,{item})*)?\}}"
    )
    return by_value(listed, lambda values: pa.array(map(items, values.to_pylist()), TAGS, size=len(values)))


_IN_UNITS = Spelling(pa.duration("us"), _read_lengths_in_units)
_ALWAYS_TRIED = (
    *(
        Spelling(kind, partial(_read_numbers, mark, kind), mark)
        for mark in ".,"
        for kind in (pa.int64(), pa.float64())
    ),
    _cast_spelling("(?i:true|false)", pa.bool_()),
    _cast_spelling(_ISO_DAY, pa.date32()),
    _iso_timestamp(rf"{_ISO_DAY}([T ]{_ISO_CLOCK})?", None),
    _iso_timestamp(rf"{_ISO_DAY}[T ]{_ISO_CLOCK}(Z|[-+]\d\d(:?\d\d)?)", "UTC"),
    Spelling(pa.time64("us"), _read_iso_times),
    Spelling(pa.duration("us"), _read_lengths),
    Spelling(pa.time64("us"), _read_clock_times),
    Spelling(TAGS, _read_lists),
)

# This holds what a database's division gives, such as 33.3333333333333333, which a float would round.
DECIMAL_DIGITS = r"-?\d{1,18}(\.\d{1,20})?"
LONG_DECIMAL = _cast_spelling(DECIMAL_DIGITS, pa.decimal128(38, 20))

# These are tried only where a rule has fixed a column's type. Unasked, they would mangle codes and answers.
LENIENT = (
    _IN_UNITS,
    _cast_spelling(r"-?\d+", pa.int64()),
    _cast_spelling(r"\d+", pa.uint64()),
    _cast_spelling(r"-?\d{1,38}", pa.decimal128(38, 0)),
    _cast_spelling(r"-?\d{1,20}(\.\d{1,18})?", pa.decimal128(38, 18)),
    LONG_DECIMAL,
    _cast_spelling(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", pa.float64()),
    Spelling(pa.bool_(), lambda texts: pc.match_substring_regex(_matching(texts, _YES_OR_NO), "^[tTyY1]")),
)
