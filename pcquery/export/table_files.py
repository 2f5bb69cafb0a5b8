"""Write rows as text, JSON, a workbook, Parquet or Arrow, to a file that appears whole or not at all."""

import codecs
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, starmap
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pcquery.arrow.arrays import column_type, plain
from pcquery.arrow.mask import check_schema, kept_rows, points, selected
from pcquery.atomic import replacing
from pcquery.concept.applying import linked_tables
from pcquery.data.examples.finding import python_values
from pcquery.data.fetching import check_scoreless
from pcquery.errors import InputError
from pcquery.files.opening import Untyped, open_file, stream
from pcquery.files.paths import PathName, format_of, suffix_of
from pcquery.files.typed import typed, typed_schema
from pcquery.notices import warn
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Query, Score
from pcquery.rules.text import counted

_MAX_SHEET_ROWS = 1_048_575  # under the header
_MAX_SHEET_TEXT = 32_767  # characters of a cell
_EXACT_DIGITS = 15  # a sheet rounds a number with more
_PROSE_WIDTH = 80  # characters, for a column whose long texts are wrapped
_COLUMN_WIDTH = 16  # characters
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
            _write_workbook(scratch, reader.schema.names, chain.from_iterable(cells))
        return rows
    with replacing(Path(path)) as scratch, pa.output_stream(str(scratch)) as file:
        try:
            if kind == "text":
                usual = {".csv": ",", ".psv": "|"}.get(suffix, "\t")
                _write_text(file, reader.schema.names, batches(), delimiter or usual, for_people)
            elif suffix == ".json":
                _write_json_array(file, batches())
            elif kind == "json":
                file.writelines(_JSON.encode_lines(_as_objects(batch)) for batch in batches())
            elif kind == "parquet":
                _write_parquet(file, reader.schema, batches())
            else:
                _write_arrow(file, reader.schema, batches(), as_stream=suffix == ".arrows")
        except pa.ArrowException as error:
            raise InputError(f"These rows cannot be written as {suffix} ({error}); try .arrows.") from None
    return rows


def check_table_format(path: PathName) -> None:
    kind = format_of(path)
    if kind in (None, "library") or (kind == "workbook" and Path(path).suffix.lower() != ".xlsx"):
        raise InputError(
            f"Cannot write a table as {str(path)!r}; end it in .csv, .tsv, .parquet, .jsonl, .xlsx or .arrow."
        )


def _write_text(
    file: pa.NativeFile, names: list[str], batches: Iterator[pa.RecordBatch], delimiter: str, for_people: bool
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
        is_formula = pc.and_not(
            pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER)
        )
        formulas += is_formula.true_count
        if not for_people:
            return texts
        return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)

    def write(columns: Iterable[pa.Array]) -> None:
        columns = map(guarded, columns)
        lines = pc.binary_join_element_wise(*map(quoted, columns), delimiter, null_handling="replace")
        file.write("".join((line or '""') + "\n" for line in lines.to_pylist()).encode())

    if for_people:
        file.write(codecs.BOM_UTF8)
    write(pa.array([name]) for name in names)
    for batch in batches:
        write(_as_text(plain(column)) for column in batch.columns)
    if formulas and not for_people:
        warn(
            f"The output has {counted(formulas, 'cell')} that a spreadsheet would run as a formula; "
            "to open it in one, write .xlsx."
        )


def _write_workbook(path: Path, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write an xlsx workbook, in which text stays text and is never a formula."""
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        prose, widened = book.add_format({"text_wrap": True, "valign": "top"}), set()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(names) - 1, _COLUMN_WIDTH)
        for place, name in enumerate(names):
            sheet.write_string(0, place, name, bold)
        for number, row in enumerate(rows, 1):
            if number > _MAX_SHEET_ROWS:
                raise InputError(f"A sheet holds up to {_MAX_SHEET_ROWS:,} rows; write .csv or .parquet.")
            for place, cell in enumerate(row):
                if isinstance(cell, bool):
                    sheet.write_boolean(number, place, cell)
                elif _is_exact_number(cell):
                    sheet.write_number(number, place, cell)
                elif isinstance(cell, date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
                    sheet.write_datetime(number, place, cell, moment if isinstance(cell, datetime) else day)
                elif cell is not None:
                    if is_long := len(text := str(cell)) > 2 * _COLUMN_WIDTH:
                        widened.add(place)
                    if sheet.write_string(number, place, text, prose if is_long else None):
                        raise InputError(
                            f"Row {number:,} has over {_MAX_SHEET_TEXT:,} characters in {names[place]!r}, "
                            "which a sheet cannot hold; write .csv or .parquet."
                        )
        for place in widened:
            sheet.set_column(place, place, _PROSE_WIDTH)


def _is_exact_number(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isfinite(cell)
    return isinstance(cell, int | Decimal) and len(Decimal(cell).as_tuple().digits) <= _EXACT_DIGITS


def _as_cells(column: pa.Array) -> list[Any]:
    """Convert a column to what a sheet holds: numbers, booleans, dates or text."""
    column = plain(column)
    is_plain = column_type(pa.field("", column.type)) not in (None, "list", "time", "duration")
    return python_values(column) if is_plain else _as_text(column).to_pylist()


def _as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if kind == pa.string() or (pa.types.is_primitive(kind) and not pa.types.is_duration(kind)):
        return column.cast(pa.string())
    spell = (lambda cell: _JSON.encode(cell).decode()) if pa.types.is_nested(kind) else str
    return pa.array([cell if cell is None else spell(cell) for cell in _as_json(column)], pa.string())


def _write_json_array(file: pa.NativeFile, batches: Iterator[pa.RecordBatch]) -> None:
    file.write(b"[")
    for number, batch in enumerate(batches):
        if number:
            file.write(b",\n")
        file.write(b",\n".join(map(_JSON.encode, _as_objects(batch))))
    file.write(b"]\n")


def _as_objects(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    names, columns = batch.schema.names, (_as_json(plain(column)) for column in batch.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _as_json(column: pa.Array) -> list[Any]:
    """Convert cells for JSON. Times, bytes and infinity, which it lacks, become text that reads back."""
    cells = column.to_pylist()
    if pa.types.is_nested(column.type) or column.type == pa.string():
        return cells
    return list(map(_json_cell, cells))


def _json_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.hex()
    return str(cell) if isinstance(cell, _TIMES) or cell in _INFINITIES else cell


def _write_parquet(file: pa.NativeFile, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    """Gather batches into row groups, which would be tiny where a rule leaves few rows of each batch."""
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
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in schema
        )
    with (pa.ipc.new_stream if as_stream else pa.ipc.new_file)(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))


def filter_file(
    test: Query | Rule,
    data: PathName,
    path: PathName,
    encoding: str | None = None,
    related: Any = None,
    score: Score | None = None,
) -> int:
    """Copy the rows that pass, and count them. In text or the same format, cells keep their spelling.

    With a `score`, the rows get it as a last column. They are streamed, so they stay in their order.
    """
    check_table_format(path)
    query, file = Query.of(test), open_file(data, encoding)
    rule = query.needs.having(query.needs.clauses)
    needs = score.needs & rule if score else rule
    linked, delimiter = linked_tables(needs, related, encoding), ""
    if isinstance(file, Untyped) and format_of(path) in ("text", file.kind) and format_of(path) != "workbook":
        schema, file = file.schema, file.renamed_for(needs.features)
        chosen = file.spellings(needs.features, (column.name for column in needs.inputs))
        check_schema(needs, typed_schema(file.schema, chosen))
        headings = schema.names
        pairs = ((batch.rename_columns(headings), typed(batch, chosen)) for batch in file.batches())
        if suffix_of(data) == suffix_of(path):
            delimiter = file.delimiter
    else:
        reader = stream(file if isinstance(file, Untyped) else data, expected=needs.features)
        check_schema(needs, reader.schema)
        schema, pairs = reader.schema, ((batch, batch) for batch in reader)
    if score:
        check_scoreless(schema.names)
        schema = schema.append(pa.field(SCORE_COLUMN, pa.int64()))

    def kept(written: pa.RecordBatch, read: pa.RecordBatch) -> pa.RecordBatch:
        rows = kept_rows(written, passed := selected(query, read, linked))
        if score is None:
            return rows
        return rows.append_column(SCORE_COLUMN, pa.array(points(score, kept_rows(read, passed), linked)))

    return write_table(pa.RecordBatchReader.from_batches(schema, starmap(kept, pairs)), path, delimiter)
