"""JSON Lines, or one JSON array of objects.

Python's parser reads them. Arrow's refuses a column whose type changes, DuckDB's names the wrong line
in its errors, and msgspec's refuses the NaN that Python programs write.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from pcquery.errors import InputError
from pcquery.files import layout
from pcquery.limits import check_columns

_BATCH_ROWS = 20_000


def records(path: Path, encoding: str | None) -> Iterator[list[dict[str, Any]]]:
    """A file's objects, some thousands at a time."""
    with layout.open_text(path, layout.encoding_of(path, encoding)) as file:
        objects = _objects(file, path)
        while chunk := list(islice(objects, _BATCH_ROWS)):
            yield chunk


def schema_of(chunks: Iterable[list[dict[str, Any]]]) -> pa.Schema:
    """Types that hold every row. A column with values of several kinds is text."""
    types: dict[str, pa.DataType] = {}
    for chunk in chunks:
        names = dict.fromkeys(chain.from_iterable(chunk))
        check_columns(len(types.keys() | names))
        for name in names:
            try:
                seen = types.get(name, pa.null()), pa.array([row.get(name) for row in chunk]).type
                both = pa.unify_schemas(
                    [pa.schema({name: kind}) for kind in seen], promote_options="permissive"
                )
                types[name] = both.types[0]
            except (pa.ArrowException, OverflowError):
                types[name] = pa.string()
    return pa.schema(types)


def batch_of(chunk: Sequence[dict[str, Any]], schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for field in schema:
        cells = [row.get(field.name) for row in chunk]
        if field.type == pa.string():
            cells = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
        columns.append(pa.array(cells, field.type))
    return pa.record_batch(columns, schema=schema)


def _objects(file: Any, path: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(file, 1):
        if not (start := line.lstrip()[:1]):
            continue
        try:
            held = json.loads(line + file.read()) if start == "[" else [json.loads(line)]
        except (ValueError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1 if start == "[" else 0
            held = [None]
        if not all(isinstance(row, dict) for row in held):
            raise InputError(
                f"Line {number} of {str(path)!r} is not a JSON object; write one row on each line."
            )
        yield from held
