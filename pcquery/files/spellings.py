"""The ways in which files spell numbers, dates and lists, each with a reader that gives null for a misfit."""

import ast
import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import TAGS, by_value
from pcquery.arrow.texts import json_list, parse_times

DAY = r"^(\d{1,4}[-/. ]+\w{1,9}|[A-Za-z]{3,9} \d\d?)[-/., ]+\d{1,4}\b"

GAPS = (
    "", "-", "--", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat",
    "null", "none", "\\n", "#div/0!", "#value!", "#ref!", "#num!",
)  # fmt: skip
_DAYS = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"),
    *("%d/%b/%Y", "%d/%b/%y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %I:%M %p")
_GROUPING = " '\u2019"
_CURRENCIES = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|RUB|UAH|ILS|AED|SAR"
    "|ZAR|BRL|MXN|ARS|CLP|COP|IDR|MYR|THB|TWD|VND|NGN|EGP"
)
MONEY = rf"(?:[A-Z]{{0,2}}\$|\p{{Sc}}|{_CURRENCIES}|kr\.?|z\x{{142}})"
_PHONE = r"^\+\d[\d ]{6,}$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What varies in dates that are written for people, and what it becomes.
_DATE_TRIMMINGS = (
    (r"[\s\p{Z}]+", " "),
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"(?i)(\d)(st|nd|rd|th)\b", r"\1"),
    (rf"(?i)\b{_MONTH}(t\b\.?|\.)", r"\1"),
    (r"(?i),? at |, ", " "),
    (r"(?i)(\d) ?([ap])\.?m\.?$", r"\1 \2M"),
)
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ISO_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?"


@dataclass(frozen=True)
class Spelling:
    """`style` is a number's decimal mark or a date's pattern, where the same text has other readings."""

    type: pa.DataType
    read: Callable[[pa.Array], pa.Array]
    style: str = ""


def filled(texts: pa.Array) -> pa.Array:
    """The texts without outer spaces, and null for the marks that stand for no number or date."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(GAPS)), None, texts)


def spellings(texts: pa.Array) -> list[Spelling]:
    """The spellings that these `filled` texts might have, the plainest first."""
    if not pc.match_substring_regex(texts := _trimmed_dates(texts), DAY).true_count:
        return list(_FIXED)
    patterns = [pattern for pattern in day_patterns(texts) if "%B" not in pattern]  # see _day
    return [*_FIXED, *map(_day, patterns)]


def _trimmed_dates(texts: pa.Array) -> pa.Array:
    if pc.match_substring_regex(texts, r"[^ -9:]|,|  ").true_count:
        for pattern, plain in _DATE_TRIMMINGS:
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


def cast_or_null(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """A cast that gives null for each value that the type cannot hold."""
    try:
        return array.cast(kind)
    except pa.ArrowNotImplementedError:
        return pa.nulls(len(array), kind)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        if len(array) < 2:
            return pa.nulls(len(array), kind)
        half = len(array) // 2
        return pa.concat_arrays([cast_or_null(array[:half], kind), cast_or_null(array[half:], kind)])


def _fitting(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, f"^({pattern})$"), texts, None)


def _cast(pattern: str, kind: pa.DataType) -> Spelling:
    return Spelling(kind, lambda texts: cast_or_null(_fitting(texts, pattern), kind))


def _number(mark: str, kind: pa.DataType, texts: pa.Array) -> pa.Array:
    """Numbers with a decimal mark, grouping, currency or percent. ``007`` and ``12E3`` are codes."""
    fraction = r"(\.\d+)?" if mark == "." and pa.types.is_floating(kind) else ""
    if not pc.match_substring_regex(texts, rf"^-?(0|[1-9]\d{{0,14}}){fraction}$").false_count:
        return texts.cast(kind)
    grouping = _GROUPING + ("," if mark == "." else ".")
    grouped = rf"[1-9]\d{{0,2}}([{grouping}]\d{{3}})+"
    if pa.types.is_integer(kind):
        digits = rf"(0|[1-9]\d*|{grouped})([{mark}]0)?"  # pandas writes 3.0 in a column with gaps
    else:  # longer runs of digits are identifiers, which a float would round
        exponent = r"(e\d+|[eE][+-]\d+)?"
        digits = rf"((0|[1-9]\d{{0,14}}|{grouped})([{mark}]\d*)?|[{mark}]\d+){exponent}|\d[{mark}]\d+E\d+"
        digits = rf"({digits})|(0|[1-9]\d*)([{mark}]\d+)? ?%|(?i:inf|infinity)"
    amount = rf"({MONEY} ?)?([-+\x{{2212}}] ?)?({digits})( ?{MONEY})?"
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")  # full-width digits, and narrow spaces
    texts = pc.if_else(pc.match_substring_regex(texts, _PHONE), None, texts)
    texts = _fitting(texts, rf"([-+\x{{2212}}] ?)?{amount}|\({amount}\)|({digits})-")
    if mark == "," or pc.match_substring_regex(texts, r"[^-\d.]|-$").true_count:
        texts = pc.replace_substring_regex(texts, rf"{MONEY}|[{grouping})]", "")
        texts = pc.replace_substring_regex(texts, r"^\+", "")
        texts = pc.replace_substring_regex(texts, r"[(\x{2212}]|^(.*)-$", r"-\1")
        texts = pc.replace_substring(pc.replace_substring(texts, mark, "."), "%", "e-2")
    if pa.types.is_integer(kind):
        texts = pc.replace_substring(texts, ".0", "")
    return cast_or_null(texts, kind)


def _moment(pattern: str, zone: str | None) -> Spelling:
    kind = pa.timestamp("us", zone)

    def read(texts: pa.Array) -> pa.Array:
        texts = pc.replace_substring(texts, " UTC", "Z")
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+| ([-+])", r"\1\2")
        return cast_or_null(_fitting(texts, pattern), kind)

    return Spelling(kind, read)


def _day(pattern: str) -> Spelling:
    kind = pa.timestamp("us") if ":" in pattern else pa.date32()
    both = {pattern, pattern.replace("%b", "%B")}

    def read(texts: pa.Array) -> pa.Array:
        texts = _trimmed_dates(texts)
        return pc.coalesce(*(plausible_times(texts, each) for each in both)).cast(kind)

    return Spelling(kind, read, pattern)


def _clock(texts: pa.Array) -> pa.Array:
    """``9:30``, or ``9:30 PM``."""
    dated = pc.binary_join_element_wise("1970-01-01 ", _trimmed_dates(texts), "")
    read = (pc.strptime(dated, f"%Y-%m-%d{clock}", "us", error_is_null=True) for clock in _CLOCKS[1:5])
    return pc.coalesce(*read).cast(pa.time64("us"))


def _duration(texts: pa.Array) -> pa.Array:
    """``3:23`` in minutes and seconds, ``26:03:00``, or ``1 days 02:03:00`` as pandas and DuckDB write it."""
    texts = pc.replace_substring_regex(texts, r"^(\d{1,4}:[0-5]\d(\.\d+)?)$", r"0:\1")
    pattern = (
        r"^(?:(?P<d>-?\d{1,6}) days?,? )?(?P<sign>[-+]?)(?P<h>\d{1,7}):(?P<m>\d{1,4}):(?P<s>\d\d(?:\.\d+)?)$"
    )
    days, sign, *clock = pc.extract_regex(texts, pattern).flatten()

    def microseconds(part: pa.Array, seconds: int) -> pa.Array:
        return pc.round(pc.multiply(pc.utf8_lpad(part, 1, "0").cast(pa.float64()), seconds * 1e6)).cast(
            pa.int64()
        )

    rest = reduce(pc.add, map(microseconds, clock, (3600, 60, 1)))
    rest = pc.if_else(pc.equal(sign, "-"), pc.negate(rest), rest)
    return pc.add(microseconds(days, 86_400), rest).cast(pa.duration("us"))


def _bracketed(texts: pa.Array) -> pa.Array:
    """Lists as JSON, Python, DuckDB or PostgreSQL write them."""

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
    listed = _fitting(
        pc.if_else(is_guid, None, texts), rf"(?s)\[\s*([^\d{{\[-].*)?\]|\{{({item}(,{item})*)?\}}"
    )
    return by_value(listed, lambda values: pa.array(map(items, values.to_pylist()), TAGS, size=len(values)))


_FIXED = (
    *(
        Spelling(kind, partial(_number, mark, kind), mark)
        for mark in ".,"
        for kind in (pa.int64(), pa.float64())
    ),
    _cast("(?i:true|false)", pa.bool_()),
    _cast(_ISO_DAY, pa.date32()),
    _moment(rf"{_ISO_DAY}([T ]{_ISO_CLOCK})?", None),
    _moment(rf"{_ISO_DAY}[T ]{_ISO_CLOCK}(Z|[-+]\d\d(:?\d\d)?)", "UTC"),
    Spelling(
        pa.time64("us"),
        lambda texts: cast_or_null(
            pc.binary_join_element_wise("1970-01-01 ", _fitting(texts, _ISO_CLOCK), ""), pa.timestamp("us")
        ).cast(pa.time64("us")),
    ),
    Spelling(pa.duration("us"), _duration),
    Spelling(pa.time64("us"), _clock),
    Spelling(TAGS, _bracketed),
)

# Only for a column whose type a rule has fixed: unasked, these would mangle codes and answers.
LENIENT = (
    _cast(r"-?\d+", pa.int64()),
    _cast(r"\d+", pa.uint64()),
    _cast(r"-?\d{1,38}", pa.decimal128(38, 0)),
    _cast(r"-?\d{1,20}(\.\d{1,18})?", pa.decimal128(38, 18)),
    _cast(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", pa.float64()),
    Spelling(
        pa.bool_(),
        lambda texts: pc.match_substring_regex(
            _fitting(texts, "(?i:t|f|true|false|y|n|yes|no|0|1)"), "^[tTyY1]"
        ),
    ),
)
