"""Writing rows to a file that appears whole or not at all."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pcquery.arrow.cells import plain
from pcquery.arrow.mask import check_schema, kept_rows, passing
from pcquery.atomic import replacing
from pcquery.concept.applying import filtered
from pcquery.errors import InputError
from pcquery.files.opening import Untyped, open_file, stream
from pcquery.files.paths import Name, format_of, suffix_of
from pcquery.files.typed import typed, typed_schema
from pcquery.logic.rule import Rule

_ROW_GROUP_BYTES = 32 << 20


def filter_file(rule: Rule, data: Name, path: Name, encoding: str | None = None) -> int:
    """Copy the rows that pass, and count them. Into text or the same format, cells keep their spelling."""
    _check_format(path)
    rule, file = rule.having(rule.clauses), open_file(data, encoding)
    if not isinstance(file, Untyped):
        return write_table(filtered(rule, data), path)
    if format_of(path) not in ("text", file.kind):
        return write_table(filtered(rule, stream(file, expected=rule.features)), path)
    chosen = file.spellings(rule.features, (column.name for column in rule.inputs))
    check_schema(rule, typed_schema(file.schema, chosen))
    kept = (kept_rows(batch, passing(rule, typed(batch, chosen))) for batch in file.batches())
    same_kind = suffix_of(data) == suffix_of(path)
    return write_table(pa.RecordBatchReader.from_batches(file.schema, kept), path, file.delimiter * same_kind)


def write_table(reader: pa.RecordBatchReader, path: Name, delimiter: str = "") -> int:
    """Write rows in the format that the name's suffix gives, and count them."""
    _check_format(path)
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


def _check_format(path: Name) -> None:
    if format_of(path) in (None, "workbook"):
        raise InputError(
            f"Cannot write a table as {str(path)!r}; end the name in .csv, .tsv, .parquet, .jsonl or .arrow."
        )


def _write_text(
    file: pa.NativeFile, schema: pa.Schema, batches: Iterator[pa.RecordBatch], delimiter: str
) -> None:
    """Arrow's CSV writer quotes every text and refuses lists, so the lines are joined here."""

    def write(columns: list[pa.Array]) -> None:
        cells = [_quoted(column, delimiter) for column in columns]
        lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
        file.write("".join((line or '""') + "\n" for line in lines.to_pylist()).encode())

    write([pa.array([name]) for name in schema.names])
    for batch in batches:
        write(list(map(_as_text, batch.columns)))


def _as_text(column: pa.Array) -> pa.Array:
    column = plain(column)
    if pa.types.is_nested(column.type):
        return pa.array([cell if cell is None else _dumps(cell) for cell in column.to_pylist()], pa.string())
    if pa.types.is_duration(column.type) or not (
        pa.types.is_primitive(column.type) or column.type == pa.string()
    ):
        return pa.array(
            [cell if cell is None else _spelled(cell) for cell in column.to_pylist()], pa.string()
        )
    return column.cast(pa.string())


def _quoted(texts: pa.Array, delimiter: str) -> pa.Array:
    needed = pc.match_substring_regex(texts, f'["\r\n{delimiter}]')
    if not needed.true_count:
        return texts
    return pc.if_else(
        needed, pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', ""), texts
    )


def _write_json(file: pa.NativeFile, batches: Iterator[pa.RecordBatch], as_array: bool) -> None:
    before = "[" * as_array
    for batch in batches:
        lines = (",\n" if as_array else "\n").join(map(_dumps, batch.to_pylist()))
        file.write((before + lines + "\n" * (not as_array)).encode())
        before = ",\n" * as_array
    if as_array:
        file.write(b"[]\n" if before == "[" else b"]\n")


def _dumps(value: Any) -> str:
    return json.dumps(_finite(value), ensure_ascii=False, default=_spelled)


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity: the one becomes null, and the other text."""
    if isinstance(value, dict):
        return {name: _finite(cell) for name, cell in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _spelled(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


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
