"""Where a table starts and ends among a file's rows: its header, and the titles and notes around it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from pathlib import Path

from pcquery.files.spellings import GAPS
from pcquery.notices import warn

Row = Sequence[str | None]
TAIL = 60  # rows, among which a footer is looked for
_MAX_PREAMBLE = 40  # rows above the header


def table_start(rows: Sequence[Row], path: Path) -> tuple[list[str], int]:
    """From a file's first rows: the header, and the place of the first row of data."""
    at = header_row(rows)
    header, below = [cell or "" for cell in rows[at]], rows[at + 1 :]
    if lacks_header(header, below):
        warn(f"{str(path)!r} has no header, so its columns are column1, column2 and so on; add one.")
        return [""] * len(header), at
    if is_data(header, [[cell or "" for cell in row] for row in below]):
        warn(f"{str(path)!r} seems to have no header, so its first row names the columns; add one.")
    elif len(below) > 3 and is_units(below[0], below[1:]):
        warn(
            f"The row under the header of {str(path)!r}, with {_filled(below[0])[0][:40]!r}, "
            "is taken for units, and left out."
        )
        return header, at + 2
    return header, at + 1


def header_row(rows: Sequence[Row]) -> int:
    """Past any titles, notes, and small tables that a blank row parts from the real one."""
    rows = rows[:200]
    first = _first_header(rows)
    for at in range(min(len(rows) - 3, _MAX_PREAMBLE), first + 1, -1):
        cells, below = _filled(rows[at]), [row for row in rows[at + 1 :] if _filled(row)]
        is_wider = len(cells) > max(len(_filled(row)) for row in rows[:at])
        if (
            not _filled(rows[at - 1])
            and len(cells) > 1
            and not any(map(_is_figure, cells))
            and cells not in map(_filled, rows[:at])
            and len(below) > sum(bool(_filled(row)) for row in rows[first + 1 : at])
            and (is_wider or _words_over_figures(rows[at], below))
        ):
            return at
    return first


def is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row under the header has words, and no figure, where the rows below it have figures."""
    words = _words_over_figures(row, below)
    cells = [cell for cell in _filled(row) if cell.lower() not in GAPS]
    return not any(map(_is_figure, cells)) and (words > 1 or 0 < words == len(cells))


def footer_length(rows: Sequence[Row]) -> int:
    """How many of a table's last rows are a blank one, and then only notes."""
    sparse = min(2, max((len(_filled(row)) for row in rows), default=0) / 2)
    if all(map(_filled, rows)):
        return 0
    figures = _figure_columns([row for row in rows if len(_filled(row)) > sparse][:-1])

    def is_misfit(row: Row) -> bool:
        """Whether it has words, and no figure, where the rows above have figures."""
        cells = _filled([row[at] for at in figures if at < len(row)])
        cells = [cell for cell in cells if cell.lower() not in GAPS]
        return bool(cells) and not any(map(_is_figure, cells))

    notes = list(takewhile(lambda row: len(_filled(row)) <= sparse or is_misfit(row), reversed(rows)))
    length = next((count for count in range(len(notes), 0, -1) if not _filled(rows[-count])), 0)
    has_prose = any(" " in cell or cell.endswith(":") for row in notes[:length] for cell in _filled(row))
    return length if (has_prose or any(map(is_misfit, notes[:length]))) and length < len(rows) else 0


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def _is_figure(cell: str | None) -> bool:
    """A number, an amount, a date or a time."""
    return bool(re.fullmatch(r"[-+$\u20ac\u00a3 ]*\d[-+\d.,/:TZ% ]*", (cell or "").strip()))


def _figure_columns(rows: Sequence[Row]) -> list[int]:
    columns = (_filled(column) for column in zip_longest(*rows[:50]))
    return [
        at
        for at, cells in enumerate(columns)
        if len(cells) > 1 and sum(map(_is_figure, cells)) > 0.9 * len(cells)
    ]


def _words_over_figures(row: Row, below: Sequence[Row]) -> int:
    """In how many columns. A mark for a missing value is no word."""
    cells = [row[at] or "" for at in _figure_columns(below) if at < len(row)]
    return sum(not _is_figure(cell) and cell.strip().lower() not in GAPS for cell in cells)


def _first_header(rows: Sequence[Row]) -> int:
    """The first row that is about as full as the table's rows, which passes over titles and notes."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows[:200]]
    usual = Counter(count for count in filled[1:] if count).most_common(1)
    enough = max(0.6 * usual[0][0], min(2, usual[0][0])) if usual else 1
    full = [row for row, count in enumerate(filled) if count >= enough]
    if len(full) < 3:
        return min(full, default=0)
    first, second, *later = full[:12]
    numeric = [any(re.fullmatch(r"[-\d.,]+", cell or "") for cell in row) for row in rows[:200]]
    # A title with a comma in it, or a row of group headings, is less full than the header below it.
    headed = not numeric[second] and all(numeric[row] for row in later)
    return second if headed and filled[first] < filled[second] else first


def lacks_header(first: Row, below: Sequence[Row]) -> bool:
    """Whether a supposed header has figures wherever the rows do, and cells that could name no column.

    Those are figures of different kinds, or words that come back as values.
    """
    cells = [first[at] or "" for at in _figure_columns(below) if at < len(first)]
    if not all(_is_figure(cell) or not cell for cell in cells):
        return False
    shapes = {re.sub(r"\d+", "0", cell) for cell in cells if cell}
    values = Counter(cell for row in below if list(row) != list(first) for cell in enumerate(row))
    returning = sum(values[at, cell] > 1 for at, cell in enumerate(first) if cell and not _is_figure(cell))
    return len(shapes) > 1 or returning > (0 if shapes else len(first) / 2)


def is_data(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a supposed header looks like the rows below it: numbers, or values that come back."""
    below = {cell for row in rows if row != header for cell in enumerate(row)}
    alike = [
        name
        for at, name in enumerate(header)
        if name and ((at, name) in below or re.fullmatch(r"-?[\d.]+", name))
    ]
    return len(alike) > len(header) / 2 and not all(name.isdigit() for name in header[1:])
