"""Where the table is in a text file or a sheet: its encoding, delimiter, header and rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, takewhile, zip_longest
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa

from pcquery.errors import InputError, warn
from pcquery.files.spellings import GAPS
from pcquery.limits import MAX_ROW_BYTES

Row = Sequence[str | None]

TAIL = 60  # rows, among which a footer is looked for
_MAX_PREAMBLE = 40  # rows above the header
_ENCODING_SAMPLE = 32 << 20  # bytes
# Left to itself, the guess takes short Western text for Central European. Others have to be named.
_GUESSED_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def open_bytes(path: Path) -> pa.NativeFile:
    """A file's bytes, unpacked if its name ends in ``.gz``, ``.zst`` or the like."""
    return pa.input_stream(str(path))


def encoding_of(path: Path, encoding: str | None) -> str:
    """The encoding that was asked for, or else the one that the file's bytes suggest."""
    encoding = encoding or _guessed(path)
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}; try utf-8, utf-16 or cp1252.") from None
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def _guessed(path: Path) -> str:
    with open_bytes(path) as file:
        sample = file.read(_ENCODING_SAMPLE)
        while (pair := file.read(2)) >= b"\x80":  # do not stop inside a character
            sample += pair
    fits = charset_normalizer.from_bytes(sample, cp_isolation=_GUESSED_ENCODINGS, preemptive_behaviour=False)
    if not fits:
        raise InputError(f"{str(path)!r} is not text in a known encoding; name its encoding with --encoding.")
    return min(fits, key=lambda fit: fit.encoding != "utf_8").encoding  # no file is UTF-8 by accident


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), encoding=encoding, newline="")


def lines_of(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def parse(text: str, delimiter: str, quoted: bool = True) -> list[list[str]]:
    return list(rows_of(lines_of(text), delimiter, quoted))


def rows_of(
    lines: Iterable[str], delimiter: str, quoted: bool = True, *, strict: bool = False, padded: bool = False
) -> Any:
    """Python's CSV reader over some lines."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    quote = '"' if quoted else None
    return csv.reader(lines, delimiter=delimiter, quotechar=quote, strict=strict, skipinitialspace=padded)


def quoting_fault(text: str, delimiter: str) -> tuple[int, csv.Error] | None:
    """The first line where quotes do not enclose a cell, as in ``"Heroes" (live)``."""
    if '"' not in text:
        return None
    reader, line = rows_of(lines_of(text), delimiter, strict=True), 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error as error:
        return line + 1, error
    return None


def mended(lines: Iterable[str], delimiter: str, width: int | None = None) -> Iterator[str]:
    """With the quotes inside quoted cells doubled, on each line that needs it and then has this width."""
    mark = re.escape(delimiter)
    inner = re.compile(rf'(?<!^)(?<!{mark})"(?!{mark}(?! )|\r?\n?$)')
    for line in lines:
        fault = quoting_fault(line, delimiter)
        doubled = inner.sub('""', line) if fault and "expected after" in str(fault[1]) else line
        fits = doubled != line and not quoting_fault(doubled, delimiter)
        yield doubled if fits and width in (None, len(parse(doubled, delimiter)[0])) else line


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


def is_padded(text: str, delimiter: str) -> bool:
    """Whether the first rows have a space next to nearly every delimiter, as typed tables do."""
    rows = [row for row in islice(rows_of(lines_of(text), delimiter), 20) if len(row) > 1]
    spaced = [
        left.endswith(" ") or right.startswith(" ")
        for row in rows
        for left, right in pairwise(row)
        if left and right
    ]
    return sum(spaced) > 0.6 * len(spaced)


def delimiter_of(text: str) -> str:
    """The delimiter that gives the most rows the same number of cells, with a header to match."""
    if text[:4].lower() == "sep=" and text[5:6] in ("\r", "\n"):
        return text[4]

    def merit(delimiter: str) -> float:
        widths = [len(row) for row in islice(rows_of(lines_of(text), delimiter), 200) if any(row)]
        width = max(widths[:12], key=lambda width: (width > 1) * (1 + widths.count(width)), default=1)
        if width == 1:
            return 0
        headed = 0.3 * (widths[0] >= width)
        return headed + sum(1 if each == width else 0.5 * (1 < each < width) for each in widths) / len(widths)

    def rank(delimiter: str) -> tuple[float, bool, int]:
        """Of two that fit alike, the one that is no punctuation of the header, as in ``mood; place``."""
        header = next((line for line in islice(lines_of(text), 12) if delimiter in line), "")
        tight = header.count(delimiter) - header.count(f"{delimiter} ")
        return round(merit(delimiter), 1) or 0.01 * (delimiter == ","), delimiter == "\t", tight

    return max("\t;,|", key=rank)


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
    return not any(map(_is_figure, _filled(row))) and (words > 1 or 0 < words == len(_filled(row)))


def footer_length(rows: Sequence[Row]) -> int:
    """How many of a table's last rows are a blank one, and then only notes."""
    fullest = max((len(_filled(row)) for row in rows), default=0)
    notes = len(list(takewhile(lambda row: len(_filled(row)) <= min(2, fullest / 2), reversed(rows))))
    length = next((count for count in range(notes, 0, -1) if not _filled(rows[-count])), 0)
    has_prose = any(" " in cell for row in rows[len(rows) - length :] for cell in _filled(row))
    return length if has_prose and length < len(rows) else 0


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
    """Whether a supposed header has figures wherever the rows do, and some that could name no column."""
    cells = [first[at] or "" for at in _figure_columns(below) if at < len(first)]
    shapes = {re.sub(r"\d+", "0", cell) for cell in cells if cell}
    return len(shapes) > 1 and all(_is_figure(cell) or not cell for cell in cells)


def is_data(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a supposed header looks like the rows below it: numbers, or values that come back."""
    below = {cell for row in rows if row != header for cell in enumerate(row)}
    alike = [
        name
        for at, name in enumerate(header)
        if name and ((at, name) in below or re.fullmatch(r"-?[\d.]+", name))
    ]
    return len(alike) > len(header) / 2 and not all(name.isdigit() for name in header[1:])


def clean_names(header: Sequence[str | None]) -> list[str]:
    """Names without stray spaces, none empty and none twice."""
    names: dict[str, str] = {}
    for place, cell in enumerate(header, 1):
        name = stem = " ".join((cell or "").replace("\ufeff", "").split()) or f"column{place}"
        copy = 1
        while name.casefold() in names:
            name = f"{stem}_{(copy := copy + 1)}"
        names[name.casefold()] = name
    return list(names.values())
