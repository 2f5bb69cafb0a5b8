"""Read the largest sheet of a workbook as text, which is then laid out and typed like a CSV file's."""

import logging
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.errors import InputError
from pcquery.files.cells import BLOCK_ROWS, Block
from pcquery.limits import MAX_WORKBOOK_BYTES, check_columns
from pcquery.notices import warn

_PRINTED = pa.decimal128(30, 9)  # The library prints a number to so many decimals.
# The library logs each chart sheet, which Python would print for want of a handler.
logging.getLogger("calamine").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Sheet:
    """The cells of a sheet, as text."""

    path: Path
    columns: list[pa.Array]
    delimiter: str = ""

    def blocks(self) -> Iterator[Block]:
        for start in range(0, max(map(len, self.columns), default=0), BLOCK_ROWS):
            cells = (column.slice(start, BLOCK_ROWS).to_pylist() for column in self.columns)
            rows = list(map(list, zip(*cells, strict=True)))
            yield range(start + 1, start + 1 + len(rows)), rows


def largest_sheet(path: Path) -> Sheet:
    import fastexcel

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{str(path)!r} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GiB; "
                    "save it as CSV."
                )
    try:
        book = fastexcel.read_excel(path)
        sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names]
        sheets = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
        if not sheets:
            return Sheet(path, [])
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        check_columns(sheet.width)
        if len(sheets) > 1:
            warn(
                f"Of {str(path)!r}, only the largest sheet, {sheet.name!r}, is read; save another on its own."
            )
        numbers = book.load_sheet(sheet.name, header_row=None, dtypes="float").to_arrow()
        return Sheet(path, list(map(_exact_texts, sheet.to_arrow().columns, numbers.columns)))
    except fastexcel.FastExcelError as error:
        if "password" in str(error).replace(str(path), "").lower():
            raise InputError(f"{str(path)!r} is locked with a password; save a copy without one.") from error
        raise InputError(
            f"{str(path)!r} cannot be read as a workbook; save it again as xlsx or CSV."
        ) from error


def _exact_texts(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """Undo what the library does to cells as text: it rounds numbers, and gives each date a time."""
    may_be_rounded = pc.match_substring_regex(texts, r"^-?((0|[1-9]\d{0,19})\.\d{5,8}[1-9]|0)$")
    # A cell of text, such as a long identifier, has digits that printing its number would not give.
    shown, held = (pc.if_else(may_be_rounded, cells, None).cast(_PRINTED) for cells in (texts, numbers))
    rounded = pc.less_equal(pc.abs(pc.subtract(shown, held)), Decimal("1e-9"))
    texts = pc.coalesce(pc.if_else(rounded, numbers.cast(pa.string()), None), texts).fill_null("")
    return pc.replace_substring_regex(texts, r"^(\d{4}-\d\d-\d\d) 00:00:00$|^1899-12-31 (\d\d:)", r"\1\2")
