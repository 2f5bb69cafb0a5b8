"""The ways in which files spell numbers, dates and lists, each with a reader that gives null for a misfit."""

import ast
import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import TAGS, by_value
from pcquery.arrow.texts import json_list, null_where
from pcquery.files import times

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
    found = list(_FIXED)
    if pc.match_substring_regex(texts, times.SEVERAL_UNITS).true_count:
        found.append(_IN_UNITS)
    texts = times.trimmed_dates(texts.filter(pc.match_substring_regex(texts, r"\d\d")))
    if pc.match_substring_regex(texts, times.DAY).true_count:
        for pattern in (each for each in times.day_patterns(texts) if "%B" not in each):  # %b reads both
            kinds = [pa.timestamp("us"), pa.timestamp("us", "UTC")] if ":" in pattern else [pa.date32()]
            found += [Spelling(kind, partial(times.moments, pattern, kind), pattern) for kind in kinds]
    return found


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
    grouped += r"|[1-9]\d?(,\d\d)+,\d{3}" * (mark == ".")  # in lakhs and crores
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
    texts = _fitting(texts, rf"{sign}{amount}|({MONEY} *)?\({amount}\)|({digits})-")
    if mark == "," or pc.match_substring_regex(texts, r"[^-\d.]|-$").true_count:
        texts = pc.replace_substring_regex(texts, rf"{MONEY}|[{grouping})]", "")
        texts = pc.replace_substring_regex(texts, r"^\+", "")
        texts = pc.replace_substring_regex(texts, f"[({_MINUS}]|^(.*)-$", r"-\1")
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


_IN_UNITS = Spelling(pa.duration("us"), times.lengths_in_units)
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
    Spelling(pa.duration("us"), times.lengths),
    Spelling(pa.time64("us"), times.clock_times),
    Spelling(TAGS, _bracketed),
)

# Only for a column whose type a rule has fixed: unasked, these would mangle codes and answers.
LENIENT = (
    _IN_UNITS,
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
