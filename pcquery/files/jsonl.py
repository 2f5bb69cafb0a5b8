"""Read JSON Lines, or one JSON array of objects, which may lie under a key.

Python parses the text, and Arrow infers each column's type from the values. No ready reader does both
safely: Arrow's refuses a column whose type changes, DuckDB's turns the string ``"01-02-03"`` into a date
and names the wrong line in its errors, and msgspec's refuses the NaN that Python programs write.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from pcquery.errors import InputError
from pcquery.limits import BATCH_BYTES, check_columns
from pcquery.notices import warn

Records = list[dict[str, Any]]

_BATCH_ROWS = 20_000
_BLOCK_ROWS = 100  # The first of so many objects stands for their size.


def read_records(path: Path, open_text: Callable[[], TextIO]) -> Iterator[Records]:
    """Yield a file's objects, some thousands at a time, or fewer if they are long."""
    with open_text() as file:
        objects = _objects(file, path)
        chunk: Records = []
        size = 0
        while block := list(islice(objects, _BLOCK_ROWS)):
            chunk += block
            size += len(repr(block[0])) * len(block)
            if len(chunk) >= _BATCH_ROWS or size >= BATCH_BYTES:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk


def schema_of(chunks: Iterable[Records]) -> pa.Schema:
    """Return types that hold every row. A column with values of several kinds is text."""
    types: dict[str, pa.DataType] = {}
    for chunk in chunks:
        names = dict.fromkeys(chain.from_iterable(chunk))
        check_columns(len(types.keys() | names))
        for name in names:
            try:
                seen = types.get(name, pa.null()), pa.array([row.get(name) for row in chunk]).type
                schemas = [pa.schema({name: kind}) for kind in seen]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            except (pa.ArrowException, OverflowError):
                types[name] = pa.string()
    return pa.schema(types)


def batch_of(chunk: Records, schema: pa.Schema) -> pa.RecordBatch:
    """Convert records to Arrow. In a column of text, any other value is spelled as JSON."""
    columns = {name: [row.get(name) for row in chunk] for name in schema.names}
    for name in (field.name for field in schema if field.type == pa.string()):
        columns[name] = [
            cell if cell is None or isinstance(cell, str) else json.dumps(cell, default=str)
            for cell in columns[name]
        ]
    return pa.record_batch(columns, schema=schema)


def _objects(file: TextIO, path: Path) -> Iterator[dict[str, Any]]:
    """Yield an object for each line or, if the file is one JSON value, the rows inside that."""
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    first = list(islice(lines, 2))
    if first and (len(first) == 1 or not isinstance(_parsed(first[0][1]), dict)):
        (start, opening), *more = first
        rest = "".join("\n" * (number - start - 1) + line for number, line in more) + file.read()
        try:
            yield from _rows_in(json.loads(opening + rest), start, path)
        except (json.JSONDecodeError, RecursionError) as error:
            if opening.strip()[0] != "[" and opening.strip() != "{":  # meant as JSON Lines
                raise _no_object_error(start, path) from None
            faulty = start + getattr(error, "lineno", 1) - 1
            raise InputError(
                f"Line {faulty} of {str(path)!r} is not valid JSON; correct it, or export the file again."
            ) from None
        return
    for number, line in chain(first, lines):
        if not isinstance(row := _parsed(line), dict):
            raise _no_object_error(number, path)
        yield row


def _parsed(line: str) -> Any:
    """Return a line's value, or None if it is no JSON."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _rows_in(document: Any, line: int, path: Path) -> Records:
    """Return the rows of a JSON value: the array that it is, or the longest array of objects inside it."""
    if isinstance(document, dict):
        if document.get("format") == "pcquery-concept":
            raise InputError(f"{str(path)!r} is a concept, not a table; give a file of rows.")
        arrays = sorted(_arrays(document), key=lambda keyed: -len(keyed[1]))
        if len(arrays) > 1:
            warn(f"Of {str(path)!r}, only the longest list, {arrays[0][0]!r}, is read; save another alone.")
        return arrays[0][1] if arrays else [document]
    if not (isinstance(document, list) and all(isinstance(row, dict) for row in document)):
        raise _no_object_error(line, path)
    return document


def _arrays(document: dict[str, Any]) -> Iterator[tuple[str, Records]]:
    """Yield each array of objects, at any depth, with its key."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _arrays(value)
        elif value and isinstance(value, list) and all(isinstance(row, dict) for row in value):
            yield key, value


def _no_object_error(line: int, path: Path) -> InputError:
    return InputError(f"Line {line} of {str(path)!r} is not a JSON object; write one row on each line.")
