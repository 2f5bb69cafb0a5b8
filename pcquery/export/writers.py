"""Writing rows to a file that appears whole or not at all."""

import codecs
import math
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pcquery.arrow.cells import column_type, plain
from pcquery.atomic import replacing
from pcquery.data.examples.finding import python_values
from pcquery.errors import InputError, warn
from pcquery.export.workbook import write_workbook
from pcquery.files.paths import PathName, format_of, suffix_of
from pcquery.rules.text import counted

_ROW_GROUP_BYTES = 32 << 20
_JSON = msgspec.json.Encoder(enc_hook=str)  # NaN becomes null
_FORMULA = r"^[=+\-@\t\r]."
_NUMBER = r"^[+-]([\d.,]+([eE][+-]?\d+)?%?|inf)$"
_TIMES = (date, time, timedelta)
_INFINITIES = (math.inf, -math.inf)


def write_table(
    reader: pa.RecordBatchReader, path: PathName, delimiter: str = "", for_people: bool = False
) -> int:
    """Write rows in the format that the name's suffix gives, and count them.

    Text that is `for_people` to open in a spreadsheet says that it is UTF-8, and has no cell that would run.
    """
    check_table_format(path)
    kind, suffix, rows = format_of(path), suffix_of(path), 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in filter(len, reader):
            rows += len(batch)
            yield batch

    if kind == "workbook":
        with replacing(Path(path)) as scratch:
            cells = (zip(*map(_as_cells, batch.columns), strict=True) for batch in batches())
            write_workbook(scratch, reader.schema.names, chain.from_iterable(cells))
        return rows
    with replacing(Path(path)) as scratch, pa.output_stream(str(scratch)) as file:
        try:
            if kind == "text":
                usual = {".csv": ",", ".psv": "|"}.get(suffix, "\t")
                _write_text(file, reader.schema, batches(), delimiter or usual, for_people)
            elif kind == "json":
                _write_json(file, batches(), as_array=suffix == ".json")
            elif kind == "parquet":
                _write_parquet(file, reader.schema, batches())
            else:
                _write_arrow(file, reader.schema, batches(), as_stream=suffix == ".arrows")
        except pa.ArrowException as error:
            raise InputError(f"These rows cannot be written as {suffix} ({error}); try .arrows.") from None
    return rows


def check_table_format(path: PathName) -> None:
    if format_of(path) in (None, "library") or (
        format_of(path) == "workbook" and Path(path).suffix.lower() != ".xlsx"
    ):
        raise InputError(
            f"Cannot write a table as {str(path)!r}; end it in .csv, .tsv, .parquet, .jsonl, .xlsx or .arrow."
        )


def _write_text(
    file: pa.NativeFile,
    schema: pa.Schema,
    batches: Iterator[pa.RecordBatch],
    delimiter: str,
    for_people: bool,
) -> None:
    """Arrow's kernels quote and join the cells, since no ready writer keeps them as they were.

    Arrow's quotes every text, DuckDB's renames columns that differ only in case, and Python's leaves a
    carriage return unquoted.
    """

    def quoted(texts: pa.Array) -> pa.Array:
        enclosed = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(texts, f'["\r\n{delimiter}]'), enclosed, texts)

    formulas = 0

    def guarded(texts: pa.Array) -> pa.Array:
        nonlocal formulas
        runs = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
        formulas += runs.true_count
        return pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts) if for_people else texts

    def write(columns: Iterable[pa.Array]) -> None:
        columns = map(guarded, columns)
        lines = pc.binary_join_element_wise(*map(quoted, columns), delimiter, null_handling="replace")
        file.write("".join((line or '""') + "\n" for line in lines.to_pylist()).encode())

    file.write(codecs.BOM_UTF8 * for_people)
    write(pa.array([name]) for name in schema.names)
    for batch in batches:
        write(_as_text(plain(column)) for column in batch.columns)
    if formulas and not for_people:
        warn(
            f"The output has {counted(formulas, 'cell')} that a spreadsheet would run as a formula; "
            "to open it in one, write .xlsx."
        )


def _as_cells(column: pa.Array) -> list[Any]:
    column = plain(column)
    is_plain = column_type(pa.field("", column.type)) not in (None, "list", "time", "duration")
    return python_values(column) if is_plain else _as_text(column).to_pylist()


def _as_text(column: pa.Array) -> pa.Array:
    if column.type == pa.string() or (
        pa.types.is_primitive(column.type) and not pa.types.is_duration(column.type)
    ):
        return column.cast(pa.string())
    spell = (lambda cell: _JSON.encode(cell).decode()) if pa.types.is_nested(column.type) else str
    return pa.array([cell if cell is None else spell(cell) for cell in _as_json(column)], pa.string())


def _write_json(file: pa.NativeFile, batches: Iterator[pa.RecordBatch], as_array: bool) -> None:
    file.write(b"[" * as_array)
    for number, batch in enumerate(batches):
        cells = zip(*(_as_json(plain(column)) for column in batch.columns), strict=True)
        rows = [dict(zip(batch.schema.names, row, strict=True)) for row in cells]
        file.write(
            b",\n" * (number > 0) + b",\n".join(map(_JSON.encode, rows))
            if as_array
            else _JSON.encode_lines(rows)
        )
    file.write(b"]\n" * as_array)


def _as_json(column: pa.Array) -> list[Any]:
    """Cells for which JSON has no word become text that pcquery reads back: times, bytes and infinity."""
    cells = column.to_pylist()
    if pa.types.is_nested(column.type) or column.type == pa.string():
        return cells
    return [
        cell.hex()
        if isinstance(cell, bytes)
        else str(cell)
        if isinstance(cell, _TIMES) or cell in _INFINITIES
        else cell
        for cell in cells
    ]


def _write_parquet(file: pa.NativeFile, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    """A narrow rule leaves a few rows of each batch: gather them, so that row groups are not tiny."""
    with pq.ParquetWriter(file, schema) as writer:
        held, size = [], 0
        for batch in batches:
            held.append(batch)
            if (size := size + batch.nbytes) > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held, size = [], 0
        writer.write_table(pa.Table.from_batches(held, schema))


def _write_arrow(
    file: pa.NativeFile, schema: pa.Schema, batches: Iterator[pa.RecordBatch], as_stream: bool
) -> None:
    if not as_stream:  # the file format allows a column only one dictionary
        schema = pa.schema(
            [f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema]
        )
    with (pa.ipc.new_stream if as_stream else pa.ipc.new_file)(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))
