"""The features that are worth trying on a cell, unaided: pieces of its text, or parts of its date."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.dates import date_part, days_of
from pcquery.data.profile import texts as text
from pcquery.data.profile.roles import ROW_NUMBERS, examine
from pcquery.data.profile.texts import FEW, Texts
from pcquery.rules.columns import Column
from pcquery.rules.expressions import Cell, Dated, DatePart, Quantity, TextLength, TextPieces
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.dates import DateUnit
from pcquery.rules.expressions.texts import UNSPACED, Piece
from pcquery.rules.features import Feature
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


def date_parts(dated: Dated, values: pa.Array, zone: str) -> Iterator[Feature]:
    """`zone` is the one that the values came with, if any."""
    days = days_of(values).drop_null().cast(pa.int32()).to_numpy()
    if len(days) < max(2, (len(values) - values.null_count) / 2):  # mostly years, or years and months
        return
    if days.min() < _PLAUSIBLE_DAYS[0] or days.max() > _PLAUSIBLE_DAYS[1]:
        return
    for part, least in _MIN_DAYS.items():
        expression = DatePart(dated, part, _named_zone(zone) if dated.type == "timestamptz" else "")
        if np.ptp(days) >= least and expression.is_valid and (part != "hour" or _has_times(values)):
            yield Feature(expression, "category" if expression.is_named else "range")


def _has_times(values: pa.Array) -> bool:
    """Midnight in a zone with summer time is two hours in UTC."""
    return (
        len(
            pc.unique(
                date_part("hour", values, "UTC" if getattr(values.type, "tz", None) else "")
            ).drop_null()
        )
        > 2
    )


def _named_zone(zone: str) -> str:
    """Engines agree on names, and not on what the sign of an offset means."""
    if whole := re.fullmatch(r"([+-])(\d\d):?00", zone):
        zone = f"Etc/GMT{'-' if whole[1] == '+' else '+'}{int(whole[2])}"
    return (
        zone if "/" in zone and zone not in ("Etc/UTC", "Etc/GMT-0", "Etc/GMT+0") and is_zone(zone) else "UTC"
    )


def text_features(cell: Cell, texts: Texts, is_free_text: bool) -> Iterator[Feature]:
    """`is_free_text` says that the texts are titles or prose, and no categories."""
    if len(texts.values) < _MIN_VALUES or cell.column.storage == "uuid":
        return
    if numbers := quantities(cell, texts):
        yield from numbers
        return
    if text.are_figures(texts):  # "starts with $1" is no way to say how much
        return
    pieces = _pieces(texts, is_free_text)
    yield from (Feature(TextPieces(cell, piece), "tags") for piece in pieces)
    is_measured = pieces == ["prefix"] or (is_free_text and pieces == ["words"])
    if is_measured and len(pc.unique(pc.utf8_length(_without_numbers(texts)))) > 1:
        yield Feature(TextLength(cell), "range")


def _pieces(texts: Texts, is_free_text: bool) -> list[Piece]:
    if texts.mostly(_MAIL):
        return ["mail_domain"]
    if texts.mostly(_LINK):
        return ["link_domain", "folder", "suffix"]
    if text.are_paths(texts):
        is_windows = texts.share(pc.match_substring(texts.values, "\\")) > 0.5
        return ["windows_folder" if is_windows else "folder", "suffix"]
    if texts.mostly(r"^[^/\\]+\.[A-Za-z]\w{1,4}$"):  # files' names, or hosts
        return ["suffix", "words"]
    if texts.mostly(_CODE):
        is_random = texts.mostly(_RANDOM_CODE) and not texts.mostly(r"^[A-Za-z]+[_:-]")
        return [] if is_random or _are_serial(texts) else ["prefix"]
    has_phrases = texts.share(pc.match_substring_regex(texts.values, _SEVERAL_WORDS)) >= 0.5
    return ["words"] if is_free_text or (has_phrases and len(texts.values) > FEW) else []


def _without_numbers(texts: Texts) -> pa.Array:
    """A serial number only tells where in the table a row is, and so would its length."""
    return pc.replace_substring_regex(texts.values, r"\d+", "0")


def _are_serial(texts: Texts) -> bool:
    """Whether the codes only count things off, with a fixed text around the number, such as C0017 or v12."""
    if not texts.mostly(r"^\D*\d{1,15}\D*$") or len(pc.unique(_without_numbers(texts))) > 1:
        return False
    digits = pc.replace_substring_regex(texts.values, r"\D", "")
    numbers = digits.filter(pc.less(pc.utf8_length(digits), 16)).cast(pa.int64())
    widths = pc.min_max(pc.utf8_length(digits)).as_py()
    if pc.min(numbers).as_py() < 10 and (widths["min"] < widths["max"] or widths["max"] < 3):
        return True
    is_unique = len(texts.values) == texts.rows
    return is_unique and examine(StoredColumn(Column("", "integer")), numbers, None)[1] == ROW_NUMBERS


def quantities(cell: Cell, texts: Texts) -> list[Feature]:
    """One for each common unit, where the texts are such as ``90 min`` and ``2 Seasons``."""
    if not (texts.mostly(r"^-?\d") and texts.mostly(_QUANTITY)):  # the second is slow to compile
        return []
    spellings = pc.struct_field(pc.extract_regex(texts.values, _QUANTITY), 0).to_pylist()
    rows: Counter[str] = Counter()
    for spelling, count in zip(spellings, texts.counts.tolist(), strict=True):
        rows[_unit(spelling or "")] += count
    common = [unit for unit in sorted(rows, key=lambda unit: (-rows[unit], unit)) if unit][:_MAX_UNITS]
    if sum(rows[unit] for unit in common) < text.MOSTLY * texts.rows:
        return []
    if len(common) > 1 and all(len(each or "") < 2 for each in spellings):  # seats such as 12A and 12B
        return []
    written = sorted(set(filter(None, spellings)), key=lambda each: (-len(each), each))
    return [
        Feature(Quantity(cell, tuple(s for s in written if _unit(s) == unit)), "range") for unit in common
    ]


def _unit(spelling: str) -> str:
    bare = spelling.strip()
    return bare.lower().removesuffix("s") if len(bare) > 2 else bare
