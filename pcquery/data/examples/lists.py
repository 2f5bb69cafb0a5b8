"""Read whatever a user gives as a list of rows: Python values, a table, a playlist or a file of entries.

A text file or a sheet is cut into cells, and its table is found, just as for any other table. A list
differs in that it often has no header, its text is never typed, and a slip in one line stops no other.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import pyarrow as pa

from pcquery.data.examples.finding import column_of
from pcquery.data.sampling import sample_of
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.files.delimited import Delimited, split_lines
from pcquery.files.layout import Grid, Layout, NumberedRow, clean_names, likeliest_header, numbered_rows
from pcquery.files.opening import is_table, open_table
from pcquery.files.paths import existing, format_of, reading, text_opener
from pcquery.files.workbook import largest_sheet
from pcquery.limits import MAX_LIST_BYTES, MAX_ROW_BYTES, check_examples
from pcquery.rules.text import squashed

PLAYLIST_SUFFIXES = (".m3u", ".m3u8", ".pls", ".xspf")
LINE = "pcquery_line"  # a list that is read from a file as a table gets this column of line numbers

_USUAL_HEADINGS = ("id", "name", "title", "artist", "album")


@dataclass(frozen=True)
class Playlist:
    """The tracks of an M3U, PLS or XSPF file."""

    paths: list[str] = field(default_factory=list)
    titles: list[str | None] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # empty unless the format has a line for each track

    def __len__(self) -> int:
        return len(self.paths)

    def add(self, path: str, title: str | None, line: int | None = None) -> None:
        self.paths.append(local_path(path))
        self.titles.append(title or None)
        if line:
            self.lines.append(line)

    def spellings(self) -> list[Sequence[str | None]]:
        """Return the ways to spell the tracks as ``Artist - Title``: by title, by file and by folder."""
        parts = [["", "", *re.split(r"[\\/]", unquote(path))] for path in self.paths]
        stems = [re.sub(r"\.\w{2,4}$", "", pieces[-1]) for pieces in parts]
        bare = [re.sub(r"^(\d+-)?\d{1,3}[-. ]+", "", stem) for stem in stems]
        filed = (
            [f"{pieces[-depth]} - {stem}" for pieces, stem in zip(parts, bare, strict=True)]
            for depth in (3, 2)
        )
        return [self.titles, stems, bare, *filed]


@dataclass(frozen=True)
class Lines:
    """The lines of a file without a known header, each whole and split into cells."""

    whole: list[str]
    cells: list[list[str]]
    lines: list[int]  # their numbers

    def __len__(self) -> int:
        return len(self.whole)


def read_entries(given: Any, columns: Sequence[str], what: str, encoding: str | None) -> Any:
    """Return a table, `Lines`, a `Playlist` or a list of Python values, of a bounded length.

    A file's header is known by having some of these `columns`. `what` is the messages' word for an entry.
    """
    if isinstance(given, str | os.PathLike):
        given = _read_file(given, columns, encoding)
    elif isinstance(given, Source):
        check_examples(count := given.count(), what)
        given = sample_of(given, count + 1)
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


def _read_file(name: str | os.PathLike[str], columns: Sequence[str], encoding: str | None) -> Any:
    """Return `Lines`, a `Playlist`, or a table if the file has a header. Text stays text, so 007 is not 7."""
    kind = format_of(name)
    if kind not in (None, "text", "workbook") or os.path.isdir(name):
        return open_table(name, encoding)
    path = existing(name)
    with reading(path):
        if kind == "workbook":
            sheet = largest_sheet(path)
            return _as_table(sheet) if _has_header(sheet, columns) else _as_lines(numbered_rows(sheet), ", ")
        text, lines = _read_text(path, encoding)
        if (playlist := _read_playlist(path, text, lines)) is not None:
            return playlist
        file = replace(Delimited.of(path, lambda: split_lines(text)), keeps_stray_quotes=True)
        if _has_header(file, columns):
            return _as_table(file)
        # The space after a comma belongs to an entry such as "Tyler, The Creator".
        file = replace(file, padded=False, quoted=True)
        rows = ((number, file.split_line(line)) for number, line in lines[file.start :])
        return _as_lines(rows, file.delimiter)


def _read_text(path: Path, encoding: str | None) -> tuple[str, list[tuple[int, str]]]:
    """Return a file's text, and those of its lines that are not blank, each after its number."""
    with text_opener(path, encoding)() as file:
        text = file.read(MAX_LIST_BYTES + 1).rstrip("\x1a")
    if len(text) > MAX_LIST_BYTES:
        raise InputError(
            f"{str(path)!r} is past the limit of {MAX_LIST_BYTES >> 20} MiB for a list; shorten it."
        )
    check_examples(text.count("\n") - 1, "line")
    lines = [(number, line.strip()) for number, line in enumerate(split_lines(text), 1) if line.strip()]
    if any(len(line) > MAX_ROW_BYTES for _, line in lines):
        raise InputError(
            f"A line of {str(path)!r} is past the limit of {MAX_ROW_BYTES >> 20} MiB; "
            "put each entry on its own."
        )
    return text, lines


def _has_header(grid: Grid, columns: Sequence[str]) -> bool:
    """Tell whether the list has a header of several cells, some of which name columns of the table."""
    header, known = likeliest_header(grid), {*map(squashed, columns), *_USUAL_HEADINGS}
    return sum(map(bool, header)) > 1 and not known.isdisjoint(map(squashed, header))


def _as_table(grid: Grid) -> pa.Table:
    layout = Layout.of(grid)
    numbered = list(layout.numbered_batches(drop_extra_cells=True))
    table = pa.Table.from_batches([batch for _, batch in numbered], layout.schema)
    lines = pa.array([line for lines, _ in numbered for line in lines], pa.int64())
    return pa.table([*table.columns, lines], names=clean_names([*layout.header, LINE]))


def _as_lines(rows: Iterable[NumberedRow], delimiter: str) -> Lines:
    filled = [(number, row) for number, row in rows if "".join(row).strip()]
    return Lines(
        whole=[delimiter.join(row).strip(delimiter + " ") for _, row in filled],
        cells=[[cell.strip() for cell in row] for _, row in filled],
        lines=[number for number, _ in filled],
    )


def local_path(text: str) -> str:
    """Turn a ``file://`` address into the path that it stands for. Anything else stays as it is."""
    address = re.match(r"(?i)file://(localhost)?(/(?=\w:))?", text)
    return unquote(text[address.end() :]) if address else text


def _read_playlist(path: Path, text: str, lines: list[tuple[int, str]]) -> Playlist | None:
    """Return the file's tracks, or None if it is no playlist. `lines` are as `_read_text` gives them."""
    suffix, start = path.suffix.lower(), text.lstrip()[:10].lower()
    if suffix == ".xspf":
        return _read_xspf(path, text)
    if suffix == ".pls" or start == "[playlist]":
        return _read_pls(lines)
    return _read_m3u(lines) if suffix in PLAYLIST_SUFFIXES or start.startswith("#extm3u") else None


def _read_m3u(lines: list[tuple[int, str]]) -> Playlist:
    playlist, title = Playlist(), None
    for number, line in lines:
        if line.upper().startswith("#EXTINF:"):
            title = re.sub(r'^("[^"]*"|[^,])*,?', "", line).strip()
        elif not line.startswith("#"):
            playlist.add(line, title, number)
            title = None
    return playlist


def _read_pls(lines: list[tuple[int, str]]) -> Playlist:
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


def _read_xspf(path: Path, text: str) -> Playlist:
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
