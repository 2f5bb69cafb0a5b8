"""Find the table among the cells of a text file or a sheet: its header, its rows and its footer.

People put titles above a table, units under its header, empty rows inside it, and totals and notes below.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.errors import InputError
from pcquery.files.cells import (
    BLANKS,
    Block,
    Row,
    figure_columns,
    filled_cells,
    is_figure,
    value_cells,
    words_over_figures,
)
from pcquery.files.non_data import footer_of, is_total, mentions_total, until_next_table
from pcquery.limits import BATCH_BYTES, check_columns
from pcquery.notices import warn
from pcquery.rules.text import listed

NumberedRow = tuple[int, Row]

_HEAD_ROWS = 200  # the header is judged from these
_MAX_PREAMBLE = 40  # rows above the header
_TAIL_ROWS = 60  # the footer is looked for among these
_BATCH_CELLS = 500_000
_YEAR = re.compile(r"(19|20)\d\d")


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
        if not any(map(filled_cells, rows)):
            raise InputError(f"{name} is empty; give a file with a header and some rows.")
        check_columns(max(map(len, rows)))
        at = _header_place(rows)
        header, below = rows[at], rows[at + 1 :]
        if _is_data(header, below):
            warn(f"{name} has no header, so its columns are column1, column2 and so on; add one.")
            return cls(grid, [""] * len(header), lines[at - 1] if at else 0)
        if len(below) > 3 and _is_units(below[0], below[1:]):
            unit = filled_cells(below[0])[0][:40]
            warn(f"The row under the header of {name}, with {unit!r}, is taken for units, and left out.")
            return cls(grid, header, lines[at + 1])
        data = [_at_width(row, len(header)) for row in below[1:] if filled_cells(row)]
        if below and is_total(_with_its_label(below[0], len(header)), data, is_at_edge=True):
            warn(f"The row under the header of {name} is taken for totals, and left out.")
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

        Empty rows, repeats of the header, totals, a footer and any further table are left out. Short rows
        are filled.
        """
        schema, size = self.schema, 0
        lines: list[int] = []
        converted: list[pa.Array] = []
        waiting: list[Row] = []  # the last rows are held back, as they may be a footer
        tail = deque[Row](maxlen=_TAIL_ROWS)
        name, totals = repr(str(self.grid.path)), list[int]()
        for block in until_next_table(self.grid.blocks(), self.header, self.start, name):
            numbers, rows = self._data_rows(block, tail, totals, drop_extra_cells)
            lines += numbers
            waiting += rows
            converted.append(_all_cells(waiting[:-_TAIL_ROWS]))
            del waiting[:-_TAIL_ROWS]
            size, count = size + converted[-1].nbytes, len(lines) - len(waiting)
            if count * len(schema) >= _BATCH_CELLS or size >= BATCH_BYTES:
                yield lines[:count], _batch(converted, schema)
                del lines[:count], converted[:]
                size = 0
        if totals:
            places = f"Line{'s' * (len(totals) > 1)} {listed(list(map(str, totals)), 3)}"
            warn(f"{places} of {name} {'are' if totals[1:] else 'is'} taken for totals, and left out.")
        if footer := footer_of(list(tail)):
            note = next(filter(None, footer[0]))
            warn(f"The footer of {name}, from {note[:60]!r} on, is left out.")
            del lines[-len(footer) :], waiting[-len(footer) :]
        if lines:
            yield lines, _batch([*converted, _all_cells(waiting)], schema)

    def _data_rows(self, block: Block, tail: deque[Row], totals: list[int], drop_extra_cells: bool) -> Block:
        """Return a block's rows of data, at the header's width.

        They are also added to `tail`, with one row without cells for each run of empty rows. The lines of
        any totals are added to `totals`.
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
            if mentions_total([next(filter(None, cells), ""), *cells[width:]]):
                # A subtotal stands for the rows since the one before it, and a total for all.
                since = [other for other in tail if other][max(totals, default=self.start) - line + 1 :]
                if is_total(_with_its_label(cells, width), since):
                    totals.append(line)
                    continue
            if len(cells) > width and not drop_extra_cells and filled_cells(cells[width:]):
                raise InputError(
                    f"Line {line} of {str(self.grid.path)!r} has {len(cells)} cells, and the header {width}; "
                    f"put quotes around a cell that holds {self.grid.delimiter!r}."
                )
            row = _at_width(cells, width)
            if not "".join(row).strip(BLANKS):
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
        firsts = {row[0].strip(BLANKS) for row in rows}
        return firsts.isdisjoint(("", self.header[0].strip(BLANKS))) and not mentions_total(firsts)


def _at_width(cells: Row, width: int) -> Row:
    return cells[:width] + [""] * (width - len(cells))


def _with_its_label(cells: Row, width: int) -> Row:
    """Bring a row to the table's width. A total's label that stands past the end moves to the front."""
    row, extra = _at_width(cells, width), filled_cells(cells[width:])
    return [" ".join([row[0], *extra]).strip(), *row[1:]]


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
        cells, below = filled_cells(rows[at]), [row for row in rows[at + 1 :] if filled_cells(row)]
        is_wider = len(cells) > max(len(filled_cells(row)) for row in rows[:at])
        if (
            not filled_cells(rows[at - 1])
            and len(cells) > 1
            and not any(map(is_figure, cells))
            and cells not in map(filled_cells, rows[:at])
            and len(below) > sum(bool(filled_cells(row)) for row in rows[first + 1 : at])
            and (is_wider or words_over_figures(rows[at], below))
        ):
            return at
    return first


def _first_full_row(rows: Sequence[Row]) -> int:
    """Find the first row that is about as full as the table's rows, which passes over titles and notes."""
    filled = [len(filled_cells(row)) for row in rows]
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
    if words_over_figures(header, below):
        return False
    figures = [header[at] for at in figure_columns(below) if at < len(header) and is_figure(header[at])]
    shapes = {re.sub(r"\d+", "0", figure) for figure in figures}
    values = Counter(cell for row in below if row != header for cell in enumerate(row))
    named = [(cell, values[at, cell]) for at, cell in enumerate(header) if cell]
    if len(shapes) > 1 or (shapes and any(times > 1 and not is_figure(cell) for cell, times in named)):
        return True
    numbers = [cell for cell in header if re.fullmatch(r"-?[\d.]+", cell)]
    if (len(header) > 1 and all(map(str.isdigit, header[1:]))) or (
        numbers and all(map(_YEAR.fullmatch, numbers))
    ):
        return False
    return sum(times > 0 or cell in numbers for cell, times in named) > len(header) / 2


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Tell whether the row under the header has words, and no figure, where the rows below have figures."""
    words, cells = words_over_figures(row, below), value_cells(row)
    return not any(map(is_figure, cells)) and (words > 1 or 0 < words == len(cells))
