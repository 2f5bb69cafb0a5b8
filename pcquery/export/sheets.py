"""Write a sheet of rows for a colleague to judge, and read their answers when it comes back."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from pcquery.curate.bound import Row
from pcquery.curate.references import PREFIX
from pcquery.errors import InputError
from pcquery.export.table_files import write_table
from pcquery.files.opening import Untyped, open_file
from pcquery.files.paths import PathName, suffix_of
from pcquery.notices import operation, option
from pcquery.rules.text import cell_text

_ANSWER = "answer"
_REFERENCE = "pcquery_reference"
_MAX_CELLS = 60  # of a row
_MAX_TEXT = 32_000  # characters, which is about all that a spreadsheet's cell holds
# These include TRUE and FALSE as spreadsheets in other languages save them.
_WORDS = {
    True: "y yes x 1 1.0 true t ok ✓ ✔ ☑ j ja oui si sí sì sim wahr vrai verdadero vero waar",
    False: "n no 0 0.0 false f ✗ ✘ nein non nee não falsch faux falso onwaar",
    None: "s skip skipped ? - maybe unsure n/a",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}


def check_sheet(path: PathName) -> None:
    """Refuse to write where that could not work, or would destroy answers."""
    if suffix_of(path) not in (".xlsx", ".csv", ".tsv"):
        raise InputError(f"Cannot write a sheet as {os.fspath(path)!r}; end the name in .xlsx or .csv.")
    answers = []
    with suppress(InputError):
        answers = read_sheet(path)
    if any(answer is not None for _, answer in answers):
        raise InputError(
            f"{os.fspath(path)!r} holds answers; read them with {option('answers', ...)}, "
            "or choose another name."
        )


def write_sheet(path: PathName, rows: Sequence[Row], answers: Mapping[str, bool] | None = None) -> None:
    """Write rows with a column for answers. `answers` has those given already, by reference."""
    said = [(answers or {}).get(row["reference"]) for row in rows]
    columns: list[tuple[str, list[Any]]] = [
        (_ANSWER, [None if answer is None else "yes" if answer else "no" for answer in said])
    ]
    columns += [(name, [str(row["key"][name]) for row in rows]) for name in rows[0]["key"]]
    if any(row["title"] for row in rows):
        columns.append(("row", [row["title"] for row in rows]))
    shown = [name for name in rows[0]["cells"] if name not in rows[0]["key"]][:_MAX_CELLS]
    columns += [(name, _sheet_cells([row["cells"][name] for row in rows])) for name in shown]
    columns.append((_REFERENCE, [row["reference"] for row in rows]))
    names = [
        f"{name} (column)" if at and name.lower() == _ANSWER else name for at, (name, _) in enumerate(columns)
    ]
    table = pa.table([pa.array(cells) for _, cells in columns], names)
    write_table(table.to_reader(), path, for_people=True)


def read_sheet(path: PathName, encoding: str | None = None) -> list[tuple[str, bool | None]]:
    """Return each row's reference and answer. Rows and columns may have been moved, added or deleted."""
    name, file = os.fspath(path), open_file(path, encoding)
    table = (
        pa.Table.from_batches(file.batches(), file.schema) if isinstance(file, Untyped) else file.to_table()
    )
    columns = {
        heading.casefold(): ["" if cell is None else str(cell).strip() for cell in cells]
        for heading, cells in table.to_pydict().items()
    }
    references = next(
        (cells for cells in columns.values() if any(cell.startswith(PREFIX) for cell in cells)), None
    )
    if references is None or _ANSWER not in columns:
        lacking = _ANSWER if references else _REFERENCE
        raise InputError(
            f"{name!r} has no column {lacking!r}; "
            f"give a sheet that {operation('audit', sheet=...)} wrote, with it kept."
        )
    found = []
    for number, (reference, text) in enumerate(zip(references, columns[_ANSWER], strict=True), 1):
        word = text.casefold().rstrip(".!\ufe0f") or "skip"
        if reference and word not in _MEANINGS:
            raise InputError(
                f"Row {number} of {name!r} has the answer {text[:40]!r}; write yes, no or nothing."
            )
        if reference:
            found.append((reference, _MEANINGS[word]))
        elif _MEANINGS.get(word) is not None:
            raise InputError(
                f"Row {number} of {name!r} has an answer and no reference; restore or delete it."
            )
    return found


def _sheet_cells(cells: list[Any]) -> list[Any]:
    """Spell cells as short text, but keep numbers, so that the sheet can be sorted by them."""
    if all(cell is None or (type(cell) in (int, float) and abs(cell) < 1e15) for cell in cells):
        return cells
    texts = (cell if cell is None or isinstance(cell, str) else cell_text(cell) for cell in cells)
    return [text and text[:_MAX_TEXT] for text in texts]
