"""Cut CSV and its kin into rows of cells. `layout` finds the table among them, and `typed` its types.

Python's `csv` does all the cutting, for tables and for lists of examples. Arrow's reader is several times as
fast, but it stops at a short row, passes over a stray quote and knows no line numbers. DuckDB's drops the
rest of a file after an unclosed quote without a word.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise, tee
from pathlib import Path
from typing import Any, TextIO

from pcquery.errors import InputError
from pcquery.files.cells import BLOCK_ROWS, Block, Row
from pcquery.limits import MAX_ROW_BYTES
from pcquery.notices import option

_QUOTING_SAMPLE = 16 << 20  # characters that show whether quotes enclose cells
_DELIMITER_SAMPLE = 1 << 19  # characters that show the delimiter
_SEP_LINE = re.compile(r"(?i)sep=(.)[\r\n]")  # Excel's way to name the delimiter


@dataclass(frozen=True)
class Delimited:
    """A text file, and how it separates and quotes its cells."""

    path: Path
    open: Callable[[], TextIO]
    delimiter: str
    start: int = 0  # lines before the first row
    padded: bool = False  # spaces around cells only line them up
    quoted: bool = True  # quotes enclose cells, and are not part of them
    keeps_stray_quotes: bool = False  # a quote that cannot be mended is text, and no error

    @classmethod
    def of(cls, path: Path, open_text: Callable[[], TextIO]) -> "Delimited":
        """Judge the delimiter and the quoting from the start of the file."""
        with open_text() as stream:
            text = stream.read(_QUOTING_SAMPLE)
        head = text[:_DELIMITER_SAMPLE]
        if head[:1000].count("\0") > 3:
            raise InputError(
                f"{str(path)!r} is not a text table; check its format, or give {option('encoding', ...)}."
            )
        declared = _SEP_LINE.match(head)
        delimiter = declared[1] if declared else _likeliest_delimiter(head)
        may_be_unquoted = _may_be_unquoted(text, delimiter)
        file = cls(
            path,
            open_text,
            delimiter,
            start=1 if declared else 0,
            padded=_is_padded(head, delimiter),
            keeps_stray_quotes=may_be_unquoted or delimiter == "\t",
        )
        return replace(file, quoted=False) if may_be_unquoted and file._has_stray_quote(text) else file

    def blocks(self) -> Iterator[Block]:
        """Yield the rows, numbered by their last lines. A blank line is a row without cells."""
        with self.open() as stream:
            lines, done = self._tightened(islice(stream, self.start, None)), self.start
            width = 0
            while True:
                lines, replay = tee(lines)
                reader, fault = self._reader(lines), None
                rows: list[Row] = []
                try:
                    rows.extend(islice(reader, BLOCK_ROWS))
                except csv.Error as error:
                    fault = error
                spans = [1] * len(rows) if reader.line_num == len(rows) else list(map(_count_lines, rows))
                width = len(rows[-1]) if rows else width
                if fault:  # go back to where the refused row starts, and take that line alone
                    lines, read = replay, sum(spans)
                    rows.append(self._mend(next(islice(lines, read, None)), done + read + 1, width, fault))
                    spans.append(1)
                if not rows:
                    return
                numbers = list(accumulate(spans, initial=done))[1:]
                done = numbers[-1]
                yield numbers, [[cell.strip() for cell in row] for row in rows] if self.padded else rows

    def split_line(self, line: str) -> Row:
        """Cut a line that stands alone, so that a stray quote cannot swallow the lines after it."""
        return ('"' in line and self._parse_line(line)) or line.split(self.delimiter)

    def _mend(self, line: str, number: int, width: int, error: csv.Error) -> Row:
        """Cut a line that the reader refused. `width` is the number of cells in the row before it."""
        if len(line) <= MAX_ROW_BYTES:
            mark = re.escape(self.delimiter)
            if self.padded:
                inner_quote = rf'(?<!^)(?<!{mark})(?<!{mark} )"(?!{mark}|\r?\n?$)'
            else:  # a delimiter that a space follows is punctuation, as in "Say "Hi", Joe"
                inner_quote = rf'(?<!^)(?<!{mark})"(?!{mark}(?! )|\r?\n?$)'
            cells = self._parse_line(re.sub(inner_quote, '""', line))
            if cells and len(cells) >= width:
                return cells
            if self.keeps_stray_quotes:
                return line.rstrip("\r\n").split(self.delimiter)
        place = f"Line {number} of {str(self.path)!r}"
        if "limit" in str(error):
            raise InputError(
                f"{place} is past the limit of {MAX_ROW_BYTES >> 20} MiB a row; "
                "check its quotes, or save the table as Parquet."
            ) from None
        raise InputError(f'{place} has a stray or unclosed quote; inside a cell, write it as "".') from None

    def _parse_line(self, line: str) -> Row | None:
        """Return the cells of one line, or None if its quotes do not pair up."""
        try:
            return next(self._reader([line]))
        except csv.Error:
            return None

    def _has_stray_quote(self, text: str) -> bool:
        """Tell whether a quote starts a cell that it does not enclose, as in ``"Heroes" (live)``."""
        if '"' not in text:
            return False
        try:
            for _ in self._reader(self._tightened(split_lines(text))):
                pass
        except csv.Error as error:
            is_cut_short = len(text) == _QUOTING_SAMPLE and "end of data" in str(error)
            return not is_cut_short
        return False

    def _tightened(self, lines: Iterator[str]) -> Iterator[str]:
        """Remove the padding after closing quotes, which the reader would refuse."""
        if not self.padded:
            return lines
        padding = re.compile(rf'" +(?={re.escape(self.delimiter)}|\r?\n?$)')
        return (padding.sub('"', line) for line in lines)

    def _reader(self, lines: Iterable[str]) -> Any:
        quote = '"' if self.quoted else None
        return _csv_reader(lines, self.delimiter, quotechar=quote, skipinitialspace=self.padded, strict=True)


def split_lines(text: str) -> io.StringIO:
    """Split at LF, CR and CRLF only. `str.splitlines` would also split at characters that a cell may hold."""
    return io.StringIO(text, newline="")


def _count_lines(row: Row) -> int:
    text = ",".join(row)
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n")


def _csv_reader(lines: Iterable[str], delimiter: str, **options: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    return csv.reader(lines, delimiter=delimiter, **options)


def _likeliest_delimiter(text: str) -> str:
    """Return the delimiter that gives the most rows the same number of cells, with a header to match."""

    def evenness(delimiter: str) -> float:
        widths = [len(row) for row in islice(_csv_reader(split_lines(text), delimiter), 200) if any(row)]
        usual = max(widths[:12], key=lambda width: 1 + widths.count(width) if width > 1 else 0, default=1)
        if usual == 1:
            return 0
        header_bonus = 0.3 if widths[0] >= usual else 0
        short_rows = sum(1 < width < usual for width in widths)
        return header_bonus + (widths.count(usual) + short_rows / 2) / len(widths)

    def rank(delimiter: str) -> tuple[float, bool, int]:
        """Break a tie against a mark that only punctuates the header, as in ``mood; place``."""
        header = next((line for line in islice(split_lines(text), 12) if delimiter in line), "")
        unspaced = header.count(delimiter) - header.count(f"{delimiter} ")
        least = 0.01 if delimiter == "," else 0  # a file with one column counts as comma-separated
        return round(evenness(delimiter), 1) or least, delimiter == "\t", unspaced

    return max("\t;,|", key=rank)


def _is_padded(text: str, delimiter: str) -> bool:
    """Tell whether the first rows have a space next to most delimiters, or any before a quoted cell."""
    rows = list(islice(_csv_reader(split_lines(text), delimiter), 20))
    spaced = [
        left.endswith(" ") or right.startswith(" ")
        for row in rows
        for left, right in pairwise(row)
        if left and right
    ]
    has_late_quote = any(re.fullmatch(r' +"[^"]*("\s*)?', cell) for row in rows for cell in row)
    return has_late_quote or sum(spaced) > 0.6 * len(spaced)


def _may_be_unquoted(text: str, delimiter: str) -> bool:
    """Tell whether nothing shows that quotes enclose cells. Music players write tabs and never quote."""
    if f'"{delimiter}"' in text or f'"{delimiter} "' in text:
        return False
    if delimiter == "\t":
        return True
    whole_lines = text[: text.rfind("\n")] if len(text) == _QUOTING_SAMPLE else text
    counts = (line.count(delimiter) for line in whole_lines.splitlines() if delimiter in line)
    first = next(counts, None)
    return first is not None and all(count == first for count in counts)
