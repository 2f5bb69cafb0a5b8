"""CSV and its kin as batches of text. Typing the text is a separate step.

Arrow splits the cells, and Python's `csv` where rows are uneven. DuckDB's reader would do both, but
drops the rest of a file after an unclosed quote without a word.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pcquery.errors import InputError
from pcquery.files import framing, layout
from pcquery.limits import MAX_ROW_BYTES, check_columns
from pcquery.notices import warn

_CHECKED_FOR_QUOTES = 16 << 20
_LOOKED_AT = 1 << 19
_BATCH_CELLS = 500_000
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")


@dataclass(frozen=True)
class Delimited:
    path: Path
    encoding: str
    delimiter: str
    quoted: bool  # quotes enclose cells, and are not part of them
    mended: bool  # some quotes inside quoted cells are not doubled
    padded: bool  # spaces around cells only line them up
    header: list[str]
    start: int  # lines before the first row

    @classmethod
    def of(cls, path: Path, encoding: str | None) -> "Delimited":
        encoding = layout.encoding_of(path, encoding)
        with layout.open_text(path, encoding) as file:
            text = file.read(_CHECKED_FOR_QUOTES)
        head = text[:_LOOKED_AT]
        if head[:1000].count("\0") > 3:
            raise InputError(f"{str(path)!r} is not a text table; check its format, or give --encoding.")
        delimiter = layout.delimiter_of(head)
        padded = layout.is_padded(head, delimiter)
        quoted, mended = (True, False) if padded else _quoting(path, text, delimiter)
        head = "".join(layout.mended(layout.lines_of(head), delimiter)) if mended else head
        reader = layout.rows_of(layout.lines_of(head), delimiter, quoted, padded=padded)
        skipped = int(head[:4].lower() == "sep=")
        rows = [(row, reader.line_num) for row in islice(reader, 200)][skipped:]
        if not any("".join(row).strip() for row, _ in rows):
            raise InputError(f"{str(path)!r} is empty; give a file with a header and some rows.")
        check_columns(max(len(row) for row, _ in rows))
        header, first = framing.table_start([row for row, _ in rows], path)
        start = rows[first - 1][1] if first else skipped
        return cls(path, encoding, delimiter, quoted, mended, padded, header, start)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(dict.fromkeys(layout.clean_names(self.header), pa.string()))

    def batches(self) -> Iterator[pa.RecordBatch]:
        return table_rows(self._all_rows(), self.header, self.path)

    def _all_rows(self) -> Iterator[pa.RecordBatch]:
        """Arrow's reader is quick, but stops at a row of another length. Python's takes over from there."""
        done = 0
        if not (self.padded or self.mended):
            try:
                for batch in self._even_rows():
                    done += len(batch)
                    yield batch
                return
            except pa.ArrowInvalid:
                pass
        rows = self._uneven_rows(done)
        while chunk := list(islice(rows, _BATCH_CELLS // len(self.header))):
            columns = [pa.array(cells, pa.string()) for cells in zip(*chunk, strict=True)]
            yield pa.record_batch(
                list(map(pc.utf8_trim_whitespace, columns)) if self.padded else columns, self.schema
            )

    def _even_rows(self) -> Iterator[pa.RecordBatch]:
        reading = pyarrow.csv.ReadOptions(
            column_names=self.schema.names,
            skip_rows=self.start,
            block_size=MAX_ROW_BYTES,
            encoding=self.encoding.removesuffix("-sig"),
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, quote_char=self.quoted and '"', newlines_in_values=True
        )
        converting = pyarrow.csv.ConvertOptions(column_types=self.schema)
        with layout.open_bytes(self.path) as file:
            yield from pyarrow.csv.open_csv(file, reading, parsing, converting)

    def _uneven_rows(self, done: int) -> Iterator[list[str]]:
        """After so many that are not empty lines, which Arrow passes over."""
        width = len(self.header)
        with layout.open_text(self.path, self.encoding) as file:
            lines: Iterable[str] = islice(file, self.start, None)
            lines = layout.mended(lines, self.delimiter, width) if self.mended else lines
            reader = layout.rows_of(
                lines, self.delimiter, self.quoted, strict=not self.padded, padded=self.padded
            )
            try:
                for _ in islice(filter(None, reader), done):
                    pass
                for row in reader:
                    if "".join(row[width:]).strip():
                        raise InputError(
                            f"Line {self.start + reader.line_num} of {str(self.path)!r} has {len(row)} "
                            f"cells, and the header {width}; "
                            f"put quotes around a cell that holds {self.delimiter!r}."
                        )
                    yield row[:width] + [""] * (width - len(row))
            except csv.Error as error:
                raise _broken(self.path, self.start + reader.line_num, error) from None


def table_rows(
    batches: Iterable[pa.RecordBatch], header: Sequence[str | None], path: Path
) -> Iterator[pa.RecordBatch]:
    """Rows of text with empty cells as null, less empty rows, repeats of the header, and a footer."""
    held, tail = None, list[framing.Row]()
    for batch in batches:
        columns = [pc.if_else(pc.equal(column, ""), None, column) for column in batch.columns]
        batch = pa.record_batch(columns, batch.schema)
        named = [(column, name) for column, name in zip(columns, header, strict=True) if name][:4]
        idle = reduce(pc.and_, (column.is_null() for column in columns[1:]), _blank(columns[0]))
        if len(named) > 1:
            repeated = reduce(pc.and_, (pc.equal(column, name) for column, name in named))
            idle = pc.or_(idle, repeated.fill_null(False))
        last = zip(*(column[-framing.TAIL :].to_pylist() for column in columns), strict=True)
        tail = [*tail, *last][-framing.TAIL :]
        if not idle.false_count:
            continue
        if held is not None:
            yield held
        held = batch.filter(pc.invert(idle)) if idle.true_count else batch
    if held is not None:
        notes = tail[len(tail) - framing.footer_length(tail) :]
        yield _without_footer(held, sum(any(cell and cell.strip() for cell in row) for row in notes), path)


def _blank(column: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_trim(column, " \t\u00a0\x1a"), "").fill_null(True)


def _without_footer(batch: pa.RecordBatch, notes: int, path: Path) -> pa.RecordBatch:
    """Without so many last `notes`, nor a line of totals or a note under a column of keys before them."""
    rows = list(zip(*(column[-12 - notes :].to_pylist() for column in batch.columns), strict=True))
    end = max(len(rows) - notes, 0)
    least = max(2, end - 5)
    while end > least and _is_footer(rows[end - 1], rows[0]):
        end -= 1
    if end < len(rows):
        note = next(filter(None, rows[end]))
        warn(f"The footer of {str(path)!r}, from {note[:60]!r} on, is left out.")
    return batch[: len(batch) - len(rows) + end]


def _is_footer(row: Sequence[str | None], usual: Sequence[str | None]) -> bool:
    cells = [cell.strip() for cell in row if cell]
    if _TOTAL.fullmatch(cells[0]):
        return len(cells) < sum(map(bool, usual)) or (usual[0] or "").isdigit()
    alone = len(cells) == 1 and sum(map(bool, usual)) > 1
    note = " " in (row[0] or "").strip() and " " not in (usual[0] or " ")
    return alone and (note or not re.search(r"\w", cells[0]))


def _quoting(path: Path, text: str, delimiter: str) -> tuple[bool, bool]:
    """Whether cells are quoted, and whether quotes need mending. Players write tabs and no quoting."""

    def fault_in(checked: str) -> tuple[int, csv.Error] | None:
        fault = layout.quoting_fault(checked, delimiter)
        return (
            None if fault and len(text) == _CHECKED_FOR_QUOTES and "end of data" in str(fault[1]) else fault
        )

    if fault_in(text) is None:
        return True, False
    widths = {line.count(delimiter) for line in text.splitlines() if delimiter in line}
    encloses = f'"{delimiter}"' in text
    if not encloses and (delimiter == "\t" or len(widths) == 1):
        return False, False
    if (fault := fault_in("".join(layout.mended(layout.lines_of(text), delimiter)))) is None:
        return True, True
    if delimiter == "\t":
        return False, False
    raise _broken(path, *fault)


def _broken(path: Path, line: int, error: csv.Error) -> InputError:
    if "limit" in str(error):
        return InputError(
            f"Line {line} of {str(path)!r} is past the limit of {MAX_ROW_BYTES >> 20} MiB a row; "
            "check its quotes, or save the table as Parquet."
        )
    return InputError(
        f'Line {line} of {str(path)!r} has a stray or unclosed quote; inside a cell, write it as "".'
    )
