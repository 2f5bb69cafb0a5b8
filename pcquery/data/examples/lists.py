"""Files of examples: a key or a name on each line, rows under a header, or a playlist."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pcquery.data.examples.playlists import read_playlist
from pcquery.errors import InputError
from pcquery.files import framing, layout
from pcquery.files.opening import open_table
from pcquery.files.paths import existing, format_of, reading
from pcquery.files.workbook import sheet_rows
from pcquery.limits import MAX_LIST_BYTES, MAX_ROW_BYTES, check_examples
from pcquery.rules.folding import squashed

Numbered = list[tuple[int, list[str]]]  # rows of cells, each with its line
LINE = "pcquery_line"  # a further column of a table that was read from a file


@dataclass(frozen=True)
class Lines:
    """The lines of a file without a known header, each whole and split into cells."""

    whole: list[str]
    cells: list[list[str]]
    lines: list[int]  # their numbers

    def __len__(self) -> int:
        return len(self.whole)


def read_list(name: str | os.PathLike[str], columns: Sequence[str], encoding: str | None) -> Any:
    """`Lines`, a `Playlist`, or a table if the file has a header. Text stays text, so 007 is not 7."""
    kind = format_of(name)
    if kind not in (None, "text", "workbook") or os.path.isdir(name):
        return open_table(name, encoding)
    path = existing(name)
    with reading(path):
        if kind == "workbook":
            rows = [(number, [cell or "" for cell in row]) for number, row in enumerate(sheet_rows(path), 1)]
            table = _tabled(rows, columns)
            return _lines(rows, ", ") if table is None else table
        with layout.open_text(path, layout.encoding_of(path, encoding)) as file:
            text = file.read(MAX_LIST_BYTES + 1).rstrip("\x1a")
        if len(text) > MAX_LIST_BYTES:
            raise InputError(
                f"{str(path)!r} is past the limit of {MAX_LIST_BYTES >> 20} MiB for a list; shorten it."
            )
        check_examples(text.count("\n") - 1, "line")
        lines = [
            (number, line.strip()) for number, line in enumerate(layout.lines_of(text), 1) if line.strip()
        ]
        if max((len(line) for _, line in lines), default=0) > MAX_ROW_BYTES:
            raise InputError(
                f"A line of {str(path)!r} is past the limit of {MAX_ROW_BYTES >> 20} MiB; "
                "put each entry on its own."
            )
        if (playlist := read_playlist(path, text, lines)) is not None:
            return playlist
        delimiter = layout.delimiter_of(text[:100_000])
        lines = lines[text[:4].lower() == "sep=" :]
        if (table := _tabled(_rows(text, delimiter), columns)) is not None:
            return table
        return _lines([(number, _cells(line, delimiter)) for number, line in lines], delimiter)


def _rows(text: str, delimiter: str) -> Numbered:
    mended = "".join(layout.mended(layout.lines_of(text), delimiter)) if '"' in text else text
    quoted = not layout.quoting_fault(mended, delimiter)
    reader = layout.rows_of(layout.lines_of(mended if quoted else text), delimiter, quoted)
    return [(reader.line_num, row) for row in reader]


def _cells(line: str, delimiter: str) -> list[str]:
    """Each line stands alone, so that a stray quote cannot swallow the lines after it."""
    if '"' in line and not layout.quoting_fault(line, delimiter):
        return layout.parse(line, delimiter)[0]
    return line.split(delimiter)


def _lines(rows: Numbered, delimiter: str) -> Lines:
    rows = [(number, row) for number, row in rows if "".join(row).strip()]
    whole = [delimiter.join(row).strip(delimiter + " ") for _, row in rows]
    return Lines(whole, [[cell.strip() for cell in row] for _, row in rows], [number for number, _ in rows])


def _tabled(rows: Numbered, columns: Sequence[str]) -> pa.Table | None:
    """The rows under a header of several cells, some of which name columns of the table."""
    known = {*map(squashed, columns), "id", "name", "title", "artist", "album"}
    (_, header), *body = rows[framing.header_row([row for _, row in rows[:200]]) :] or [(0, [])]
    if sum(map(bool, header)) < 2 or not known & set(map(squashed, header)):
        return None
    body = body[: len(body) - framing.footer_length([row for _, row in body[-framing.TAIL :]])]
    body = [
        (number, row + [""] * len(header)) for number, row in body if row != header and "".join(row).strip()
    ]
    cells = [pa.array([row[at] or None for _, row in body], pa.string()) for at in range(len(header))]
    numbers = pa.array([number for number, _ in body], pa.int64())
    return pa.table([*cells, numbers], names=layout.clean_names([*header, LINE]))
