"""Writing rows to a file that appears whole or not at all."""

import math
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pcquery.arrow.cells import plain
from pcquery.atomic import replacing
from pcquery.errors import InputError
from pcquery.files.paths import PathName, format_of, suffix_of

_ROW_GROUP_BYTES = 32 << 20
_JSON = msgspec.json.Encoder(enc_hook=str)  # NaN becomes null
_TIMES = (date, time, timedelta)
_INFINITIES = (math.inf, -math.inf)


def write_table(reader: pa.RecordBatchReader, path: PathName, delimiter: str = "") -> int:
    """Write rows in the format that the name's suffix gives, and count them."""
    check_table_format(path)
    kind, suffix, rows = format_of(path), suffix_of(path), 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in filter(len, reader):
            rows += len(batch)
            yield batch

    with replacing(Path(path)) as scratch, pa.output_stream(str(scratch)) as file:
        try:
            if kind == "text":
                usual = {".csv": ",", ".psv": "|"}.get(suffix, "\t")
                _write_text(file, reader.schema, batches(), delimiter or usual)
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
    if format_of(path) in (None, "workbook"):
        raise InputError(
            f"Cannot write a table as {str(path)!r}; end the name in .csv, .tsv, .parquet, .jsonl or .arrow."
        )


def _write_text(
    file: pa.NativeFile, schema: pa.Schema, batches: Iterator[pa.RecordBatch], delimiter: str
) -> None:
    """Arrow's kernels quote and join the cells, since no ready writer keeps them as they were.

    Arrow's quotes every text, DuckDB's renames columns that differ only in case, and Python's leaves a
    carriage return unquoted.
    """

    def quoted(texts: pa.Array) -> pa.Array:
        enclosed = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(texts, f'["\r\n{delimiter}]'), enclosed, texts)

    def write(columns: Iterable[pa.Array]) -> None:
        lines = pc.binary_join_element_wise(*map(quoted, columns), delimiter, null_handling="replace")
        file.write("".join((line or '""') + "\n" for line in lines.to_pylist()).encode())

    write(pa.array([name]) for name in schema.names)
    for batch in batches:
        write(_as_text(plain(column)) for column in batch.columns)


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
