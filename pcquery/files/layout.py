"""Where the table is in a text file or a sheet: its encoding, delimiter, header and rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa

from pcquery.errors import InputError
from pcquery.limits import MAX_ROW_BYTES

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


def header_row(rows: Sequence[Sequence[str | None]]) -> int:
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
