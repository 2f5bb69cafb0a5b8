"""Tell what a report has among or below its rows of data: totals, notes, and further tables."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, takewhile

import pyarrow as pa
import pyarrow.compute as pc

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
from pcquery.files.spellings import filled, spellings
from pcquery.notices import warn

_MAX_TOTALS = 5  # rows of totals or notes that follow the data with no empty row between
_MAX_TITLES = 10  # rows above the header of a further table
_COMPARED_ROWS = 20
_MIN_SUMMED = 5  # A figure that reaches the sum of so many rows is a total, or an outlier.
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?|sum:?")
_SURE_TOTAL = re.compile(r"(?i)(grand |sub-?)totals?:?")  # Nothing else is called so.
_MAY_BE_TOTAL = re.compile(r"(?i)\b(sub)?(totals?|sum|summe|gesamt\w*|totale|totaal)\b")


def mentions_total(cells: Iterable[str]) -> bool:
    """Tell at a glance whether one of these cells may label a total."""
    text = "\n".join(cells).lower()
    return ("tota" in text or "sum" in text or "gesamt" in text) and bool(_MAY_BE_TOTAL.search(text))


def is_total(row: Row, others: Sequence[Row], is_at_edge: bool = False) -> bool:
    """Tell whether a row adds up some `others`, which are the nearest of the rows that it may stand for.

    It has figures and at most a label. Without one, it must be the table's first or last row.
    """
    words = [cell for cell in value_cells(row) if not is_figure(cell)]
    if len(words) == len(value_cells(row)) or not all(map(_MAY_BE_TOTAL.search, words)):
        return False
    if any(map(_SURE_TOTAL.fullmatch, words)):
        return True
    worded = [sum(not is_figure(cell) for cell in value_cells(other)) for other in others]
    lacks_words = bool(worded) and min(worded) > len(words)
    is_unnamed = not row[0].strip() and all(other[0].strip() for other in others)
    if not ((lacks_words or is_at_edge) if words else (is_at_edge and is_unnamed)):
        return False
    shares = [
        _share_of(cell, [other[at] for other in others]) for at, cell in enumerate(row) if is_figure(cell)
    ]
    if len(others) < _MIN_SUMMED:  # Any row may be larger than so few, so the figures must agree.
        return bool(words) and lacks_words and all(math.isclose(share, 1) for share in shares)
    return any(0 < share < 1.001 for share in shares)


def _share_of(total: str, parts: list[str]) -> float:
    """Return the share of a total that some cells add up to, or 0 unless all are numbers."""
    texts = filled(pa.array([total, *parts]))
    for spelling in spellings(texts.drop_null()):
        if (
            pa.types.is_floating(spelling.type)
            and (read := spelling.read(texts)).null_count == texts.null_count
        ):
            return (pc.sum(read[1:]).as_py() or 0) / (read[0].as_py() or math.inf)
    return 0


def until_next_table(blocks: Iterable[Block], header: Row, start: int, name: str) -> Iterator[Block]:
    """Yield the blocks of a file up to where, after the line `start`, empty rows lead to another table."""
    own: list[Row] = []  # some rows of our own table
    for (lines, rows), (_, later) in pairwise(chain(blocks, [((), [])])):
        first = sum(line <= start for line in lines) if lines[0] <= start else 0
        has_gap = not all(row and row[0].strip(BLANKS) for row in rows[first:])
        for at in range(first, len(rows) if has_gap or len(own) < _COMPARED_ROWS else 0):
            if not _is_empty(rows[at]):
                own += [rows[at]][: _COMPARED_ROWS - len(own)]
            elif own and (heading := _other_header(chain(islice(rows, at + 1, None), later), header, own)):
                warn(
                    f"{name} has another table below line {lines[at]}, headed {heading[:40]!r}, which is "
                    "left out; save that on its own if you need it."
                )
                if at:
                    yield lines[:at], rows[:at]
                return
        yield lines, rows


def _other_header(rows: Iterator[Row], header: Row, own: Sequence[Row]) -> str:
    """Return the first heading of the table that these rows start with, unless they go on with ours."""
    near = list(islice(rows, _MAX_TITLES + _COMPARED_ROWS))
    at = next((at for at, row in enumerate(near[:_MAX_TITLES]) if len(filled_cells(row)) > 1), None)
    if (
        at is None
        or any(map(is_figure, headings := filled_cells(near[at])))
        or headings == filled_cells(header)
    ):
        return ""
    below = list(takewhile(lambda row: not _is_empty(row), near[at + 1 :]))
    known = {cell for row in own for cell in enumerate(row) if value_cells([cell[1]])}
    if len(below) < 2 or not known.isdisjoint(enumerate(near[at])):
        return ""
    shares_heading = not {*headings}.isdisjoint(filled_cells(header))
    return headings[0] if shares_heading or words_over_figures(near[at], below) else ""


def _is_empty(row: Row) -> bool:
    return not "".join(row).strip(BLANKS)


def footer_of(tail: list[Row]) -> list[Row]:
    """Return those of a table's last rows that are no data. In `tail`, an empty row has no cells.

    After an empty row, any thin rows may be notes. Right under the data, a row has to show more plainly
    that it is none.
    """
    rows = [row for row in tail if row]
    end = len(rows) - _count_notes(tail)
    least = max(2, end - _MAX_TOTALS)
    usual = rows[max(end - 12, 0)] if rows else []
    while end > least and (
        _is_total_or_note(rows[end - 1], usual) or is_total(rows[end - 1], rows[: end - 1], is_at_edge=True)
    ):
        end -= 1
    return rows[end:]


def _count_notes(tail: list[Row]) -> int:
    """Count the last rows that follow an empty one, and are thin or have words in place of figures."""
    if all(tail):
        return 0
    thin = min(2, max(len(filled_cells(row)) for row in tail) / 2)
    figures = figure_columns([row for row in tail if len(filled_cells(row)) > thin][:-1])

    def is_misfit(row: Row) -> bool:
        cells = value_cells([row[at] for at in figures if at < len(row)])
        return bool(cells) and not any(map(is_figure, cells))

    last = list(takewhile(lambda row: len(filled_cells(row)) <= thin or is_misfit(row), reversed(tail)))[::-1]
    notes = last[last.index([]) :] if [] in last else []
    has_prose = any(" " in cell or cell.endswith(":") for row in notes for cell in filled_cells(row))
    is_footer = (has_prose or any(map(is_misfit, notes))) and len(notes) < len(tail)
    return sum(map(bool, notes)) if is_footer else 0


def _is_total_or_note(row: Row, usual: Row) -> bool:
    """Tell whether a row is a total, a ruled line, or a lone phrase under a column of keys."""
    cells, usual_count = [cell.strip() for cell in row if cell], sum(map(bool, usual))
    if _TOTAL.fullmatch(cells[0]):
        return len(cells) < usual_count or usual[0].isdigit()
    is_phrase = " " in row[0].strip() and bool(usual[0]) and " " not in usual[0]
    return len(cells) == 1 and usual_count > 1 and (is_phrase or not re.search(r"\w", cells[0]))
