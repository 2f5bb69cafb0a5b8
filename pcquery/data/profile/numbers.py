"""Tell whether a column of text holds numbers or amounts, as after a shell has imported a CSV file."""

from collections import Counter
from string import digits

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.strings import numbers_in
from pcquery.data.profile.contents import FEW, Texts
from pcquery.files.numerals import Numerals
from pcquery.files.spellings import MONEY, filled, spellings
from pcquery.rules.expressions import Cell, ParsedNumber

_PROBES = 100  # values from which the spelling is told
_STRAY_SHARE = 0.02  # of the rows may have a word in place of a number
_CODE = r"^[-+]?0\d|^\+?\d{16}"  # A float would lose such a number's first or last digits.
_FILLERS = (" ", "\u00a0", "\u202f", "'", "\u2019", ")")
_MARKS = (("", "."), (",", "."), ("", ","), (".", ","))  # for grouping and for decimals


def best_reading(cell: Cell, texts: Texts) -> tuple[ParsedNumber, float]:
    """Return the way to read the texts as numbers that suits the most rows, and their share."""
    signs = Counter(
        pc.extract_regex(texts.values, f"(?P<sign>{MONEY})").drop_null().field("sign").to_pylist()
    )
    # Another currency than the commonest makes a cell missing, as its amount is not to be compared.
    ignored = (
        *sorted(signs, key=lambda sign: (-signs[sign], sign))[:1],
        *filter(texts.may_contain, _FILLERS),
    )
    readings = [ParsedNumber(cell, ignored, *marks) for marks in _MARKS[: 4 if texts.may_contain(",") else 1]]
    shares = {reading: texts.share(numbers_in(reading, texts.values).is_valid()) for reading in readings}
    return max(shares.items(), key=lambda pair: pair[1])


def numbers_held(cell: Cell, texts: Texts) -> ParsedNumber | None:
    """Return how to read the texts, if a file's reader would take them for numbers too."""
    if len(texts.values) < 3 or not any(map(texts.may_contain, digits)):
        return None
    if (
        texts.share(pc.match_substring_regex(texts.values, r"^.{0,8}\d[\d., ]*[^\pL]*(\pL{1,3}\W*\d*)?$"))
        < 0.05
    ):
        return None
    cells = filled(texts.values)
    has_digit = pc.match_substring_regex(cells, r"\d")
    numerals = cells.filter(has_digit).sort()
    if texts.share(pc.invert(has_digit).fill_null(False)) > _STRAY_SHARE or not _are_numbers(cell, numerals):
        return None
    reading, _ = best_reading(cell, texts)
    if reading.decimal_mark == "," and len(numerals) <= FEW:  # These may be short lists, such as 1,2.
        return None
    # A cell such as 90+ is no stray. It would be missing, though it has a size.
    return None if numbers_in(reading, texts.values.filter(has_digit)).null_count else reading


def _are_numbers(cell: Cell, texts: pa.Array) -> bool:
    probes = texts[:: len(texts) // _PROBES + 1]
    ways = (spelling for spelling in spellings(probes) if pa.types.is_floating(spelling.type))
    if all(way.read(probes).null_count for way in ways) or pc.match_substring_regex(texts, _CODE).true_count:
        return False
    (numerals := Numerals(cell.label)).add(texts)
    return not (numerals.are_labels or numerals.version)
