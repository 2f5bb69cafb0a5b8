"""Whatever a user gives as a list of rows, in one of a few forms.

Playlist files: M3U, PLS and XSPF.

Files of examples: a key or a name on each line, rows under a header, or a playlist.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import pyarrow as pa

from pcquery.data.examples.finding import column_of
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.files import framing, layout
from pcquery.files.opening import is_table, open_table
from pcquery.files.paths import existing, format_of, reading
from pcquery.files.workbook import sheet_rows
from pcquery.limits import MAX_LIST_BYTES, MAX_ROW_BYTES, check_examples
from pcquery.rules.text import squashed

PLAYLIST_SUFFIXES = (".m3u", ".m3u8", ".pls", ".xspf")


@dataclass(frozen=True)
class Playlist:
    paths: list[str] = field(default_factory=list)
    titles: list[str | None] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # where the format has a line for each track

    def __len__(self) -> int:
        return len(self.paths)

    def add(self, path: str, title: str | None, line: int | None = None) -> None:
        self.paths.append(local_path(path))
        self.titles.append(title or None)
        self.lines.extend([line] if line else [])

    def spellings(self) -> list[Sequence[str | None]]:
        """Each track as ``Artist - Title``: as the playlist has it, and as its file and folders suggest."""
        parts = [["", "", *re.split(r"[\\/]", unquote(path))] for path in self.paths]
        stems = [re.sub(r"\.\w{2,4}$", "", each[-1]) for each in parts]
        bare = [re.sub(r"^(\d+-)?\d{1,3}[-. ]+", "", stem) for stem in stems]
        filed = (
            [f"{each[-depth]} - {stem}" for each, stem in zip(parts, bare, strict=True)] for depth in (3, 2)
        )
        return [self.titles, stems, bare, *filed]


def local_path(text: str) -> str:
    """A ``file://`` address as the path that it stands for. Anything else stays as it is."""
    address = re.match(r"(?i)file://(localhost)?(/(?=\w:))?", text)
    return unquote(text[address.end() :]) if address else text


def read_playlist(path: Path, text: str, lines: list[tuple[int, str]]) -> Playlist | None:
    """`lines` are those that are not blank, each with its number. None for a file that is no playlist."""
    suffix, start = path.suffix.lower(), text.lstrip()[:10].lower()
    if suffix == ".xspf":
        return _xspf(path, text)
    if suffix == ".pls" or start == "[playlist]":
        return _pls(lines)
    return _m3u(lines) if suffix in PLAYLIST_SUFFIXES or start.startswith("#extm3u") else None


def _m3u(lines: list[tuple[int, str]]) -> Playlist:
    playlist, title = Playlist(), None
    for number, line in lines:
        if line.upper().startswith("#EXTINF:"):
            title = re.sub(r'^("[^"]*"|[^,])*,?', "", line).strip()
        elif not line.startswith("#"):
            playlist.add(line, title, number)
            title = None
    return playlist


def _pls(lines: list[tuple[int, str]]) -> Playlist:
    found = {
        (setting[1].lower(), setting[2]): (number, setting[3])
        for number, line in lines
        if (setting := re.fullmatch(r"(?i)(file|title)(\d+)\s*=\s*(.*)", line))
    }
    playlist = Playlist()
    for (name, track), (number, path) in found.items():
        if name == "file":
            playlist.add(path, found.get(("title", track), (0, None))[1], number)
    return playlist


def _xspf(path: Path, text: str) -> Playlist:
    try:
        tracks = ElementTree.fromstring(text.lstrip()).findall("{*}trackList/{*}track")
    except ElementTree.ParseError as error:
        raise InputError(
            f"Line {error.position[0]} of {str(path)!r} is not valid XML; save it again."
        ) from None
    playlist = Playlist()
    for track in tracks:
        location, identifier, artist, title = (
            track.findtext("{*}" + tag, "").strip() for tag in ("location", "identifier", "creator", "title")
        )
        playlist.add(location or identifier, " - ".join(filter(None, (artist, title))))
    return playlist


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


def read_entries(given: Any, columns: Sequence[str], what: str, encoding: str | None) -> Any:
    """A table, a file's lines, a playlist or a list of Python values, of a bounded length.

    A file's header is known by having some of these `columns`.
    """
    if isinstance(given, str | os.PathLike):
        given = read_list(given, columns, encoding)
    elif isinstance(given, Source):
        check_examples(count := given.count(), what)
        given = given.sample(count + 1)
    elif isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    elif hasattr(given, "to_list") or hasattr(given, "tolist"):  # a pandas or Polars series, or numpy's array
        given = given.to_list() if hasattr(given, "to_list") else given.tolist()
    if is_table(given):
        given = open_table(given, encoding)
        if not isinstance(given, pa.Table):
            check_examples(given.count_rows(), what)
            given = given.to_table()
    elif not isinstance(given, Lines | Playlist):
        if isinstance(given, bytes) or not isinstance(given, Iterable):
            raise InputError(f"The {what}s cannot be {given!r}; give a list of keys, a table or a file.")
        given = list(given)
    check_examples(len(given), what)
    if isinstance(given, list) and given:
        if all(isinstance(entry, Mapping) for entry in given):
            names = dict.fromkeys(name for entry in given for name in entry)
            return pa.table({str(name): column_of([entry.get(name) for entry in given]) for name in names})
        if len(given) > 2 and all(isinstance(entry, bool) for entry in given):
            raise InputError(
                f"The {what}s are true and false, not keys; give the rows or keys that they pick."
            )
    return given
