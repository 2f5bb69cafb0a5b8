"""Tell whether cells that look like numbers with a point can be read as floats with nothing lost.

A float forgets the zeros at the end of ``3.10``, and the digits past its sixteenth. Those are mere formatting
in an amount, but they tell one version or visitor from another.
"""

import re
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.files.spellings import DECIMAL_DIGITS

_LABEL_NAME = re.compile(r"(?i:(^|[\W_])(id|code|version|release|ver)s?)$|[a-z](I[dD]|Code|Version|Release)$")
_DOTTED_COUNTS = r"^(0|[1-9]\d{0,3})(\.(0|[1-9]\d{0,2}))?$"  # No version has a sign, or a part such as .05.
_FLOAT_DIGITS = 16
_CHECKED_CELLS = 200  # of the long ones in each batch
_ID_DIGITS = 7  # An identifier has at least so many digits before its point.
_FEW = 20  # So few values lose little as categories.


@dataclass
class Numerals:
    """What the cells seen so far would lose as floats."""

    name: str  # of their column
    is_quoted: bool = False  # whether the file says that they are text, as JSON can
    rounded: str = ""  # a cell that has more digits than a float keeps
    fit_decimals: bool = True
    _dotted: set[str] | None = field(
        default_factory=set
    )  # All cells with a point, while they may be versions.

    def add(self, texts: pa.Array) -> None:
        """Take note of some distinct texts, all of which are numbers."""
        if not self.rounded:
            long = texts.filter(pc.greater(pc.binary_length(texts), _FLOAT_DIGITS))[:_CHECKED_CELLS]
            self.rounded = next(filter(_is_rounded, long.to_pylist()), "")
        if self.fit_decimals:
            self.fit_decimals = not pc.match_substring_regex(texts, f"^{DECIMAL_DIGITS}$").false_count
        if self._dotted is not None and pc.match_substring_regex(texts, _DOTTED_COUNTS).false_count:
            self._dotted = None
        if self._dotted is not None:
            self._dotted.update(texts.filter(pc.match_substring(texts, ".")).to_pylist())

    @property
    def are_labels(self) -> bool:
        """Tell whether the cells are plainly no amounts, by their column's name or by their length."""
        return bool(_LABEL_NAME.search(self.name)) or self.rounded.find(".") >= _ID_DIGITS

    @property
    def version(self) -> str:
        """Return a cell whose last zero seems to count, as that of 3.10 does beside 3.9, if there is one."""
        cells = self._dotted or set()
        parts = {cell: cell.split(".") for cell in sorted(cells)}
        shortest = min((len(minor) for _, minor in parts.values()), default=0)
        for cell, (major, minor) in parts.items():
            if len(minor) > 1 and minor.endswith("0"):
                is_counted_to = f"{major}.{int(minor) - 1}" in cells and f"{major}.{int(minor) - 2}" in cells
                if len(cells) <= _FEW and self.is_quoted:
                    return cell
                if len(minor) > shortest and (len(cells) <= _FEW or is_counted_to):
                    return cell
        return ""


def _is_rounded(text: str) -> bool:
    """Tell whether a float would round a number. That is not so if it was printed from a float."""
    if not re.fullmatch(r"-?\d+\.\d+", text):
        return False
    exact, nearest = Decimal(text), float(text)
    return exact not in (Decimal(repr(nearest)), Decimal(f"{nearest:.{len(text.partition('.')[2])}f}"))
