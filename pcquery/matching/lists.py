"""Files of examples: a key or a name on each line, rows under a header, or a playlist."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pcquery.errors import InputError
from pcquery.features.names import folded
from pcquery.files import layout
from pcquery.files.opening import open_table
from pcquery.files.paths import existing, format_of, reading
from pcquery.files.workbook import sheet_rows
from pcquery.limits import MAX_LIST_BYTES, MAX_ROW_BYTES, check_examples


@dataclass(frozen=True)
class Lines:
    """The lines of a file without a known header, each whole and split into cells."""

    whole: list[str]
    cells: list[list[str]]

    def __len__(self) -> int:
        return len(self.whole)


@dataclass(frozen=True)
class Playlist:
    paths: list[str]
    titles: list[str | None]

    def __len__(self) -> int:
        return len(self.paths)

    def spellings(self) -> list[Sequence[str | None]]:
        """Each track as ``Artist - Title``: as the playlist has it, and as its file and folders suggest."""
        parts = [["", "", *re.split(r"[\\/]", path)] for path in self.paths]
        stems = [re.sub(r"\.\w{2,4}$", "", each[-1]) for each in parts]
        bare = [re.sub(r"^(\d+-)?\d{1,3}[-. ]+", "", stem) for stem in stems]
        filed = (
            [f"{each[-depth]} - {stem}" for each, stem in zip(parts, bare, strict=True)] for depth in (3, 2)
        )
        return [self.titles, stems, bare, *filed]


def squashed(name: str) -> str:
    """A column's name without what differs between programs: ``Track Name`` is ``track_name``."""
    return re.sub(r"[\W_]", "", folded(name)) or name


def read_list(name: str | os.PathLike[str], columns: Sequence[str], encoding: str | None) -> Any:
    """`Lines`, a `Playlist`, or a table if the file has a header. Text stays text, so 007 is not 7."""
    kind = format_of(name)
    if kind not in (None, "text", "workbook") or os.path.isdir(name):
        return open_table(name, encoding)
    path = existing(name)
    with reading(path):
        if kind == "workbook":
            rows = [[cell or "" for cell in row] for row in sheet_rows(path)]
            table = _tabled(rows, columns)
            return _lines(rows, ", ") if table is None else table
        with layout.open_text(path, layout.encoding_of(path, encoding)) as file:
            text = file.read(MAX_LIST_BYTES + 1).rstrip("\x1a")
        if len(text) > MAX_LIST_BYTES:
            raise InputError(
                f"{str(path)!r} is past the limit of {MAX_LIST_BYTES >> 20} MiB for a list; shorten it."
            )
        check_examples(text.count("\n") - 1, "line")
        lines = [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]
        if max(map(len, lines), default=0) > MAX_ROW_BYTES:
            raise InputError(
                f"A line of {str(path)!r} is past the limit of {MAX_ROW_BYTES >> 20} MiB; "
                "put each entry on its own."
            )
        if path.suffix.lower() in (".m3u", ".m3u8") or text.startswith("#EXTM3U"):
            return _playlist(lines)
        delimiter = layout.delimiter_of(text[:100_000])
        lines = lines[text[:4].lower() == "sep=" :]
        rows = layout.parse(text, delimiter, not layout.quoting_fault(text, delimiter))
        table = _tabled(rows, columns)
        return _lines([_cells(line, delimiter) for line in lines], delimiter) if table is None else table


def _cells(line: str, delimiter: str) -> list[str]:
    """Each line stands alone, so that a stray quote cannot swallow the lines after it."""
    if '"' in line and not layout.quoting_fault(line, delimiter):
        return layout.parse(line, delimiter)[0]
    return line.split(delimiter)


def _lines(rows: list[list[str]], delimiter: str) -> Lines:
    rows = [row for row in rows if "".join(row).strip()]
    whole = [delimiter.join(row).strip(delimiter + " ") for row in rows]
    return Lines(whole, [[cell.strip() for cell in row] for row in rows])


def _tabled(rows: list[list[str]], columns: Sequence[str]) -> pa.Table | None:
    """The rows under a header of several cells, some of which name columns of the table."""
    known = {*map(squashed, columns), "id", "name", "title", "artist", "album"}
    rows = [row for row in rows if "".join(row).strip()]
    header, *body = rows[layout.header_row(rows) :] or [[]]
    if sum(map(bool, header)) < 2 or not known & set(map(squashed, header)):
        return None
    body = [row + [""] * len(header) for row in body if row != header]
    cells = [pa.array([row[at] or None for row in body], pa.string()) for at in range(len(header))]
    return pa.table(cells, names=layout.clean_names(header))


def _playlist(lines: list[str]) -> Playlist:
    playlist, title = Playlist([], []), None
    for line in lines:
        if line.upper().startswith("#EXTINF:"):
            title = re.sub(r'^("[^"]*"|[^,])*,?', "", line).strip() or None
        elif not line.startswith("#"):
            address = re.match(r"(?i)file://(localhost)?(/(?=\w:))?", line)
            playlist.paths.append(unquote(line[address.end() :]) if address else line)
            playlist.titles.append(title)
            title = None
    return playlist
