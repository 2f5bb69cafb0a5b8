"""The features that learning derives from a cell without being asked: parts of a date, pieces of a text.

They are only proposals. `candidates` keeps those in which the examples stand out.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from string import digits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import date_part, days_of
from pcquery.data.profile.contents import FEW, MOSTLY, Texts, are_figures, are_paths
from pcquery.data.profile.roles import ROW_NUMBERS, examine
from pcquery.rules.columns import Column
from pcquery.rules.expressions import Cell, Dated, DatePart, Quantity, StoredColumn, TextLength, TextPieces
from pcquery.rules.expressions.dates import DateUnit
from pcquery.rules.expressions.texts import UNSPACED, Piece
from pcquery.rules.rule import Feature
from pcquery.rules.zones import is_zone

# A part is tried once the dates span about two of its cycles, or one year. In less, a range says the same.
_MIN_DAYS: dict[DateUnit, int] = {"hour": 2, "weekday": 14, "day": 60, "month": 330}
_PLAUSIBLE_DAYS = (-350_000, 2_500_000)  # years 1012 to 8814; any other is a placeholder, or infinity
_MIN_VALUES = 6  # with fewer different texts, naming them is plainer than any piece
_MAX_UNITS = 3
_MAIL = r"^[^@\s]+@[^@\s]+\.[^@\s]+$"
_LINK = r"(?i)^https?://"
_CODE = r"^\S*[\d_:/.-]\S*( \S+)?$|^[A-Z]{4,}$"
_RANDOM_CODE = r"^[\w:-]{20,}$"  # a hash or a UUID, whose start means nothing
_QUANTITY = (
    rf"^{Quantity.DIGITS.replace('(', '(?:')}(?P<unit> ?[\pL%\x{{b0}}][\pL/\x{{b2}}\x{{b3}}]{{0,11}})$"
)
_SEVERAL_WORDS = rf"\S\s+\S|[{UNSPACED}]{{3}}"


def date_parts(dated: Dated, values: pa.Array, units: Collection[DateUnit]) -> Iterator[Feature]:
    """Yield these parts of a date, as far as the values span enough time for them."""
    days = days_of(values).drop_null().cast(pa.int32()).to_numpy()
    if len(days) < max(2, (len(values) - values.null_count) / 2):  # mostly years, or years and months
        return
    if days.min() < _PLAUSIBLE_DAYS[0] or days.max() > _PLAUSIBLE_DAYS[1]:
        return
    zone = _named_zone(getattr(values.type, "tz", None) or "") if dated.type == "timestamptz" else ""
    for part, least in _MIN_DAYS.items():
        expression = DatePart(dated, part, zone)
        is_wanted = part in units and np.ptp(days) >= least
        if is_wanted and expression.is_valid and (part != "hour" or _has_times(values)):
            yield Feature(expression, "category" if expression.is_named else "range")


def _has_times(values: pa.Array) -> bool:
    """Tell whether the times of day vary. Midnight in a zone with summer time makes two hours in UTC."""
    hours = date_part("hour", values, "UTC" if getattr(values.type, "tz", None) else "")
    return len(pc.unique(hours).drop_null()) > 2


def _named_zone(zone: str) -> str:
    """Turn an offset into a zone's name, since engines disagree on what the sign of an offset means."""
    if whole := re.fullmatch(r"([+-])(\d\d):?00", zone):
        zone = f"Etc/GMT{'-' if whole[1] == '+' else '+'}{int(whole[2])}"
    is_utc = zone in ("Etc/UTC", "Etc/GMT-0", "Etc/GMT+0")
    return zone if "/" in zone and not is_utc and is_zone(zone) else "UTC"


def text_features(cell: Cell, texts: Texts, is_free_text: bool) -> Iterator[Feature]:
    """Yield a text's quantities, or else its pieces and length. Free text is titles or prose."""
    if len(texts.values) < _MIN_VALUES or cell.column.storage == "uuid":
        return
    if numbers := _quantities(cell, texts):
        yield from numbers
        return
    if are_figures(texts):  # "starts with $1" is no way to say how much
        return
    pieces = _pieces(texts, is_free_text)
    yield from (Feature(TextPieces(cell, piece), "tags") for piece in pieces)
    is_measured = pieces == ["prefix"] or (is_free_text and pieces == ["words"])
    if is_measured and len(pc.unique(pc.utf8_length(_without_numbers(texts)))) > 1:
        yield Feature(TextLength(cell), "range")


def _pieces(texts: Texts, is_free_text: bool) -> list[Piece]:
    """Choose how to cut up the texts, by what they look like."""
    if texts.mostly(_MAIL, needs="@"):
        return ["mail_domain"]
    if texts.mostly(_LINK, needs=":"):
        return ["link_domain", "folder", "suffix"]
    if are_paths(texts):
        is_windows = texts.share(pc.match_substring(texts.values, "\\")) > 0.5
        return ["windows_folder" if is_windows else "folder", "suffix"]
    if texts.mostly(r"^[^/\\]+\.[A-Za-z]\w{1,4}$", needs="."):  # the names of files or hosts
        return ["suffix", "words"]
    if texts.mostly(_CODE):
        is_random = texts.mostly(_RANDOM_CODE) and not texts.mostly(r"^[A-Za-z]+[_:-]")
        return [] if is_random or _are_serial(texts) else ["prefix"]
    has_phrases = texts.share(pc.match_substring_regex(texts.values, _SEVERAL_WORDS)) >= 0.5
    return ["words"] if is_free_text or (has_phrases and len(texts.values) > FEW) else []


def _without_numbers(texts: Texts) -> pa.Array:
    """Replace each number by 0. The length of a serial number would only tell where in the table a row is."""
    return pc.replace_substring_regex(texts.values, r"\d+", "0")


def _are_serial(texts: Texts) -> bool:
    """Tell whether the codes only count things off, in a fixed text such as C0017 or v12."""
    if not texts.mostly(r"^\D*\d{1,15}\D*$") or len(pc.unique(_without_numbers(texts))) > 1:
        return False
    numerals = pc.replace_substring_regex(texts.values, r"\D", "")
    numbers = numerals.filter(pc.less(pc.utf8_length(numerals), 16)).cast(pa.int64())
    widths = pc.min_max(pc.utf8_length(numerals)).as_py()
    if pc.min(numbers).as_py() < 10 and (widths["min"] < widths["max"] or widths["max"] < 3):
        return True
    is_unique = len(texts.values) == texts.rows
    return is_unique and examine(StoredColumn(Column("", "integer")), numbers, None).reason == ROW_NUMBERS


def _quantities(cell: Cell, texts: Texts) -> list[Feature]:
    """Return a feature for each common unit, if the texts are like ``90 min`` and ``2 Seasons``."""
    if not (texts.mostly(r"^-?\d", needs=digits) and texts.mostly(_QUANTITY)):  # the first is cheap
        return []
    spellings = pc.struct_field(pc.extract_regex(texts.values, _QUANTITY), 0).to_pylist()
    rows: Counter[str] = Counter()
    for spelling, count in zip(spellings, texts.counts.tolist(), strict=True):
        rows[_unit(spelling or "")] += count
    common = [unit for unit in sorted(rows, key=lambda unit: (-rows[unit], unit)) if unit][:_MAX_UNITS]
    if sum(rows[unit] for unit in common) < MOSTLY * texts.rows:
        return []
    if len(common) > 1 and all(len(spelling or "") < 2 for spelling in spellings):  # seats, such as 12A
        return []
    written = sorted(set(filter(None, spellings)), key=lambda spelling: (-len(spelling), spelling))
    return [
        Feature(Quantity(cell, tuple(s for s in written if _unit(s) == unit)), "range") for unit in common
    ]


def _unit(spelling: str) -> str:
    """Merge the spellings of a unit, such as "Season" and "seasons". Short ones, like "m" and "M", differ."""
    bare = spelling.strip()
    return bare.lower().removesuffix("s") if len(bare) > 2 else bare
