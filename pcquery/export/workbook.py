"""Rows as an xlsx workbook, in which text stays text and is never a formula."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

from pcquery.errors import InputError

_MAX_ROWS = 1_048_575  # under the header
_MAX_TEXT = 32_767  # characters of a cell
_EXACT_DIGITS = 15  # of a number
_WIDTH = 16  # of a column, in characters


def write_workbook(path: Path, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The cells are numbers, truths, dates or text."""
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        day, moment = (
            book.add_format({"num_format": each}) for each in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
        )
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(names) - 1, _WIDTH)
        for place, name in enumerate(names):
            sheet.write_string(0, place, name, bold)
        for number, row in enumerate(rows, 1):
            if number > _MAX_ROWS:
                raise InputError(f"A sheet holds up to {_MAX_ROWS:,} rows; write .csv or .parquet.")
            for place, cell in enumerate(row):
                if isinstance(cell, bool):
                    sheet.write_boolean(number, place, cell)
                elif _is_exact_number(cell):
                    sheet.write_number(number, place, cell)
                elif isinstance(cell, date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
                    sheet.write_datetime(number, place, cell, moment if isinstance(cell, datetime) else day)
                elif cell is not None and sheet.write_string(number, place, str(cell)):
                    raise InputError(
                        f"Row {number:,} has over {_MAX_TEXT:,} characters in {names[place]!r}, "
                        "which a sheet cannot hold; write .csv or .parquet."
                    )


def _is_exact_number(cell: Any) -> bool:
    if isinstance(cell, float):
        return isfinite(cell)
    return isinstance(cell, int | Decimal) and len(Decimal(cell).as_tuple().digits) <= _EXACT_DIGITS
