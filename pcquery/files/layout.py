"""Find the table among the cells of a text file or a sheet: its header, its rows and its footer.

People put titles above a table, units under its header, empty rows inside it, and totals and notes below.
Most of these are told by figures (numbers, amounts, dates and times): where a column is full of figures,
a row with a word there is no row of data.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile, zip_longest
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.errors import InputError
from pcquery.files.spellings import GAPS
from pcquery.limits import BATCH_BYTES, check_columns
from pcquery.notices import warn

Row = list[str]
NumberedRow = tuple[int, Row]
Block = tuple[Sequence[int], list[Row]]  # the line numbers of some rows, and the rows

BLOCK_ROWS = 250  # few enough to become Arrow while they are still in the processor's cache
_HEAD_ROWS = 200  # the header is judged from these
_MAX_PREAMBLE = 40  # rows above the header
_TAIL_ROWS = 60  # the footer is looked for among these
_MAX_TOTALS = 5  # rows of totals or notes that follow the data with no empty row between
_BATCH_CELLS = 500_000
_BLANKS = " \t\u00a0\x1a"  # the last one ends files from DOS
_FIGURE = re.compile(r"[-+$\u20ac\u00a3 ]*\d[-+\d.,/:TZ% ]*")
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")


class Grid(Protocol):
    """A text file or a sheet, whose rows of cells can be read again and again."""

    @property
    def path(self) -> Path: ...

    @property
    def delimiter(self) -> str: ...

    def blocks(self) -> Iterator[Block]: ...


@dataclass(frozen=True)
class Layout:
    """The place of the table in a grid."""

    grid: Grid
    header: Row
    start: int  # lines before the first row of data

    @classmethod
    def of(cls, grid: Grid) -> "Layout":
        name, head = repr(str(grid.path)), list(islice(numbered_rows(grid), _HEAD_ROWS))
        lines, rows = [line for line, _ in head], [row for _, row in head]
        if not any(map(_filled, rows)):
            raise InputError(f"{name} is empty; give a file with a header and some rows.")
        check_columns(max(map(len, rows)))
        at = _header_place(rows)
        header, below = rows[at], rows[at + 1 :]
        if _is_data(header, below):
            warn(f"{name} has no header, so its columns are column1, column2 and so on; add one.")
            return cls(grid, [""] * len(header), lines[at - 1] if at else 0)
        if len(below) > 3 and _is_units(below[0], below[1:]):
            unit = _filled(below[0])[0][:40]
            warn(f"The row under the header of {name}, with {unit!r}, is taken for units, and left out.")
            return cls(grid, header, lines[at + 1])
        return cls(grid, header, lines[at])

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(dict.fromkeys(clean_names(self.header), pa.string()))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows of data as text, with null for an empty cell."""
        return (batch for _, batch in self.numbered_batches())

    def numbered_batches(self, drop_extra_cells: bool = False) -> Iterator[tuple[list[int], pa.RecordBatch]]:
        """Yield each batch after the line numbers of its rows.

        Empty rows, repeats of the header and a footer are left out, and short rows are filled.
        """
        schema, size = self.schema, 0
        lines: list[int] = []
        converted: list[pa.Array] = []
        waiting: list[Row] = []  # the last rows are held back, as they may be a footer
        tail = deque[Row](maxlen=_TAIL_ROWS)
        for block in self.grid.blocks():
            numbers, rows = self._data_rows(block, tail, drop_extra_cells)
            lines += numbers
            waiting += rows
            converted.append(_all_cells(waiting[:-_TAIL_ROWS]))
            del waiting[:-_TAIL_ROWS]
            size, count = size + converted[-1].nbytes, len(lines) - len(waiting)
            if count * len(schema) >= _BATCH_CELLS or size >= BATCH_BYTES:
                yield lines[:count], _batch(converted, schema)
                del lines[:count], converted[:]
                size = 0
        if footer := _footer(list(tail)):
            note = next(filter(None, footer[0]))
            warn(f"The footer of {str(self.grid.path)!r}, from {note[:60]!r} on, is left out.")
            del lines[-len(footer) :], waiting[-len(footer) :]
        if lines:
            yield lines, _batch([*converted, _all_cells(waiting)], schema)

    def _data_rows(self, block: Block, tail: deque[Row], drop_extra_cells: bool) -> Block:
        """Return a block's rows of data, at the header's width.

        They are also added to `tail`, with one row without cells for each run of empty rows.
        """
        if self._is_all_data(block):
            tail.extend(block[1])
            return block
        width = len(self.header)
        named = [(at, name) for at, name in enumerate(self.header) if name][:4]
        lines, rows = [], []
        for line, cells in zip(*block, strict=True):
            if line <= self.start:
                continue
            if len(cells) > width and not drop_extra_cells and _filled(cells[width:]):
                raise InputError(
                    f"Line {line} of {str(self.grid.path)!r} has {len(cells)} cells, and the header {width}; "
                    f"put quotes around a cell that holds {self.grid.delimiter!r}."
                )
            row = cells[:width] + [""] * (width - len(cells))
            if not "".join(row).strip(_BLANKS):
                if not tail or tail[-1]:
                    tail.append([])
            elif len(named) < 2 or any(row[at] != name for at, name in named):
                lines.append(line)
                rows.append(row)
                tail.append(row)
        return lines, rows

    def _is_all_data(self, block: Block) -> bool:
        """Tell at a glance that no row needs a closer look, as is so in most blocks of a large file."""
        lines, rows = block
        if lines[0] <= self.start or set(map(len, rows)) != {len(self.header)}:
            return False
        firsts = {row[0].strip(_BLANKS) for row in rows}
        return firsts.isdisjoint(("", self.header[0].strip(_BLANKS)))


def numbered_rows(grid: Grid) -> Iterator[NumberedRow]:
    return chain.from_iterable(zip(*block, strict=True) for block in grid.blocks())


def likeliest_header(grid: Grid) -> Row:
    """Return the row that is the header if the grid has one."""
    rows = [row for _, row in islice(numbered_rows(grid), _HEAD_ROWS)]
    return rows[_header_place(rows)] if rows else []


def clean_names(header: Sequence[str | None]) -> list[str]:
    """Return column names without stray spaces, of which none is empty and no two are alike."""
    names: dict[str, str] = {}
    for place, cell in enumerate(header, 1):
        name = stem = " ".join((cell or "").replace("\ufeff", "").split()) or f"column{place}"
        copy = 1
        while name.casefold() in names:
            name = f"{stem}_{(copy := copy + 1)}"
        names[name.casefold()] = name
    return list(names.values())


def _all_cells(rows: list[Row]) -> pa.Array:
    return pa.array(rows, pa.list_(pa.string())).values


def _batch(parts: list[pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    """Deal cells that come row after row into columns."""
    cells = pa.concat_arrays(parts)
    if (is_empty := pc.equal(cells, "")).true_count:
        cells = pc.if_else(is_empty, None, cells)
    starts = np.arange(0, len(cells), len(schema))
    return pa.record_batch([cells.take(starts + at) for at in range(len(schema))], schema)


def _header_place(rows: Sequence[Row]) -> int:
    """Find the header, past any titles, notes, and small tables that an empty row parts from the real one."""
    first = _first_full_row(rows)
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


def _first_full_row(rows: Sequence[Row]) -> int:
    """Find the first row that is about as full as the table's rows, which passes over titles and notes."""
    filled = [len(_filled(row)) for row in rows]
    usual = Counter(count for count in filled[1:] if count).most_common(1)
    enough = max(0.6 * usual[0][0], min(2, usual[0][0])) if usual else 1
    full = [at for at, count in enumerate(filled) if count >= enough]
    if len(full) < 3:
        return min(full, default=0)
    first, second, *later = full[:12]
    has_number = [any(re.fullmatch(r"[-\d.,]+", cell) for cell in row) for row in rows]
    # A title with a comma in it, or a row of group headings, is less full than the header below it.
    second_is_header = not has_number[second] and all(has_number[at] for at in later)
    return second if second_is_header and filled[first] < filled[second] else first


def _is_data(header: Row, below: Sequence[Row]) -> bool:
    """Tell whether a supposed header is really a row of data.

    It then has figures wherever the rows do. As years or a numbering may name columns, it must also have
    figures of different shapes, or cells that look like the values below them.
    """
    if _words_over_figures(header, below):
        return False
    figures = [header[at] for at in _figure_columns(below) if at < len(header) and _is_figure(header[at])]
    shapes = {re.sub(r"\d+", "0", figure) for figure in figures}
    values = Counter(cell for row in below if row != header for cell in enumerate(row))
    named = [(cell, values[at, cell]) for at, cell in enumerate(header) if cell]
    if len(shapes) > 1 or (shapes and any(times > 1 and not _is_figure(cell) for cell, times in named)):
        return True
    numbers = [cell for cell in header if re.fullmatch(r"-?[\d.]+", cell)]
    if (len(header) > 1 and all(map(str.isdigit, header[1:]))) or (
        numbers and all(map(_YEAR.fullmatch, numbers))
    ):
        return False
    return sum(times > 0 or cell in numbers for cell, times in named) > len(header) / 2


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Tell whether the row under the header has words, and no figure, where the rows below have figures."""
    words, cells = _words_over_figures(row, below), _values(row)
    return not any(map(_is_figure, cells)) and (words > 1 or 0 < words == len(cells))


def _footer(tail: list[Row]) -> list[Row]:
    """Return those of a table's last rows that are no data. In `tail`, an empty row has no cells.

    After an empty row, any thin rows may be notes. Right under the data, a row has to show more plainly
    that it is none.
    """
    rows = [row for row in tail if row]
    end = len(rows) - _count_notes(tail)
    least = max(2, end - _MAX_TOTALS)
    usual = rows[max(end - 12, 0)] if rows else []
    while end > least and _is_total_or_note(rows[end - 1], usual):
        end -= 1
    return rows[end:]


def _count_notes(tail: list[Row]) -> int:
    """Count the last rows that follow an empty one, and are thin or have words in place of figures."""
    if all(tail):
        return 0
    thin = min(2, max(len(_filled(row)) for row in tail) / 2)
    figures = _figure_columns([row for row in tail if len(_filled(row)) > thin][:-1])

    def is_misfit(row: Row) -> bool:
        cells = _values([row[at] for at in figures if at < len(row)])
        return bool(cells) and not any(map(_is_figure, cells))

    last = list(takewhile(lambda row: len(_filled(row)) <= thin or is_misfit(row), reversed(tail)))[::-1]
    notes = last[last.index([]) :] if [] in last else []
    has_prose = any(" " in cell or cell.endswith(":") for row in notes for cell in _filled(row))
    is_footer = (has_prose or any(map(is_misfit, notes))) and len(notes) < len(tail)
    return sum(map(bool, notes)) if is_footer else 0


def _is_total_or_note(row: Row, usual: Row) -> bool:
    """Tell whether a row is a total, a ruled line, or a lone phrase under a column of keys."""
    cells, usual_count = [cell.strip() for cell in row if cell], sum(map(bool, usual))
    if _TOTAL.fullmatch(cells[0]):
        return len(cells) < usual_count or usual[0].isdigit()
    is_phrase = " " in row[0].strip() and bool(usual[0]) and " " not in usual[0]
    return len(cells) == 1 and usual_count > 1 and (is_phrase or not re.search(r"\w", cells[0]))


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _values(cells: Sequence[str]) -> list[str]:
    """Return the cells that are neither empty nor a mark for a missing value."""
    return [cell for cell in _filled(cells) if cell.lower() not in GAPS]


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def _figure_columns(rows: Sequence[Row]) -> list[int]:
    """Return the places of the columns in which nearly all cells are figures."""
    columns = map(_filled, zip_longest(*rows[:50], fillvalue=""))
    return [
        at
        for at, cells in enumerate(columns)
        if len(cells) > 1 and sum(map(_is_figure, cells)) > 0.9 * len(cells)
    ]


def _words_over_figures(row: Row, below: Sequence[Row]) -> int:
    """Count the columns in which `row` has a word and the rows below it have figures."""
    cells = _values([row[at] for at in _figure_columns(below) if at < len(row)])
    return sum(not _is_figure(cell) for cell in cells)
