"""How a text file spells its rows: its encoding, its delimiter and its quotes."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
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


def mended(lines: Iterable[str], delimiter: str, width: int | None = None) -> Iterator[str]:
    """With the quotes inside quoted cells doubled, on each line that needs it and then has this width."""
    mark = re.escape(delimiter)
    inner = re.compile(rf'(?<!^)(?<!{mark})"(?!{mark}(?! )|\r?\n?$)')
    for line in lines:
        fault = quoting_fault(line, delimiter)
        doubled = inner.sub('""', line) if fault and "expected after" in str(fault[1]) else line
        fits = doubled != line and not quoting_fault(doubled, delimiter)
        yield doubled if fits and width in (None, len(parse(doubled, delimiter)[0])) else line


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
