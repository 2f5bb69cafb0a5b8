"""JSON Lines, or one JSON array of objects, which may lie under a key.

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
from pcquery.notices import warn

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
            cells = [
                cell if cell is None or isinstance(cell, str) else json.dumps(cell, default=str)
                for cell in cells
            ]
        columns.append(pa.array(cells, field.type))
    return pa.record_batch(columns, schema=schema)


def _objects(file: Any, path: Path) -> Iterator[dict[str, Any]]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    first = list(islice(lines, 2))
    if first and (len(first) == 1 or not isinstance(_parsed(first[0][1]), dict)):
        (start, opening), *more = first
        rest = "".join("\n" * (number - start - 1) + line for number, line in more) + file.read()
        try:
            yield from _rows_in(json.loads(opening + rest), start, path)
        except (json.JSONDecodeError, RecursionError) as error:
            if opening.strip()[0] != "[" and opening.strip() != "{":  # meant as JSON Lines
                raise _no_object(start, path) from None
            line = start + getattr(error, "lineno", 1) - 1
            raise InputError(
                f"Line {line} of {str(path)!r} is not valid JSON; correct it, or export the file again."
            ) from None
        return
    for number, line in chain(first, lines):
        if not isinstance(row := _parsed(line), dict):
            raise _no_object(number, path)
        yield row


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _rows_in(document: Any, line: int, path: Path) -> list[dict[str, Any]]:
    """Of a file that is one value: an array, or else the longest array of objects inside."""
    if isinstance(document, dict):
        if document.get("format") == "pcquery-concept":
            raise InputError(f"{str(path)!r} is a concept, not a table; give a file of rows.")
        arrays = sorted(_arrays(document), key=lambda each: -len(each[1]))
        if len(arrays) > 1:
            warn(f"Of {str(path)!r}, only the longest list, {arrays[0][0]!r}, is read; save another alone.")
        return arrays[0][1] if arrays else [document]
    if not (isinstance(document, list) and all(isinstance(row, dict) for row in document)):
        raise _no_object(line, path)
    return document


def _arrays(document: dict[str, Any]) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _arrays(value)
        elif value and isinstance(value, list) and all(isinstance(row, dict) for row in value):
            yield key, value


def _no_object(line: int, path: Path) -> InputError:
    return InputError(f"Line {line} of {str(path)!r} is not a JSON object; write one row on each line.")
