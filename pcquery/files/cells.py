"""Rows of cells as text, and the figures among them: numbers, amounts, dates and times.

Figures show the shape of a table. Where a column is full of them, a row with a word there is no row of data.
"""

import re
from collections.abc import Sequence
from itertools import zip_longest

from pcquery.files.spellings import GAPS

Row = list[str]
Block = tuple[Sequence[int], list[Row]]  # the line numbers of some rows, and the rows

BLOCK_ROWS = 250  # few enough to become Arrow while they are still in the processor's cache
BLANKS = " \t\u00a0\x1a"  # the last one ends files from DOS
_FIGURE = re.compile(r"[-+$\u20ac\u00a3 ]*\d[-+\d.,/:TZ% ]*")


def filled_cells(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def value_cells(cells: Sequence[str]) -> list[str]:
    """Return the cells that are neither empty nor a mark for a missing value."""
    return [cell for cell in filled_cells(cells) if cell.lower() not in GAPS]


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def figure_columns(rows: Sequence[Row]) -> list[int]:
    """Return the places of the columns in which nearly all cells are figures."""
    columns = map(filled_cells, zip_longest(*rows[:50], fillvalue=""))
    return [
        at
        for at, cells in enumerate(columns)
        if len(cells) > 1 and sum(map(is_figure, cells)) > 0.9 * len(cells)
    ]


def words_over_figures(row: Row, below: Sequence[Row]) -> int:
    """Count the columns in which `row` has a word and the rows below it have figures."""
    cells = value_cells([row[at] for at in figure_columns(below) if at < len(row)])
    return sum(not is_figure(cell) for cell in cells)
