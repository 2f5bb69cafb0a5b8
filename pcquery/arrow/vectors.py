"""Read vectors from Arrow data, and work out their closeness."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, is_vector, plain
from pcquery.rules.expressions import Closeness

_NUMBERS_AT_ONCE = 1 << 20
_decoder = msgspec.json.Decoder(list[float])


def vectors_in(cells: Cells) -> Cells:
    """Return lists of numbers as they are, and read a text as a JSON array. Any other text is missing."""
    if is_vector(cells.type):
        return cells
    return pa.array(map(_json_vector, plain(cells).to_pylist()), pa.list_(pa.float64()), size=len(cells))


def _json_vector(text: str | None) -> list[float] | None:
    with suppress(msgspec.DecodeError, RecursionError):
        return _decoder.decode(text or "null")
    return None


def matrix_of(cells: Cells, length: int) -> np.ndarray:
    """Return the vectors as [row, number]. NaN stands for a missing number, or fills an unusable row."""
    vectors = vectors_in(cells)
    fits = np.asarray(pc.equal(pc.list_value_length(vectors), length).fill_null(False))
    numbers = pc.list_flatten(vectors if fits.all() else vectors.filter(fits))
    found = np.full((len(cells), length), np.nan)
    found[fits] = np.asarray(numbers.cast(pa.float64(), safe=False)).reshape(-1, length)
    return found


def matrices(cells: Cells, length: int) -> Iterator[np.ndarray]:
    """Yield the `matrix_of` a few rows at a time, since doubles take several times the cells' memory."""
    rows = _NUMBERS_AT_ONCE // length + 1
    return (matrix_of(cells[start : start + rows], length) for start in range(0, len(cells), rows))


def closeness_of(closeness: Closeness, vectors: np.ndarray) -> np.ndarray:
    """Work out the closeness of each row of a matrix. It is NaN where it is missing."""
    with np.errstate(all="ignore"):
        dots = np.einsum("ij,j", vectors, np.array(closeness.weights, float))
        values = np.floor(dots * closeness.scale + closeness.shift)
    return np.where(abs(values) <= closeness.LIMIT, values, np.nan)


def closeness_values(closeness: Closeness, rows: pa.Table | pa.RecordBatch) -> pa.Array:
    parts = matrices(rows[closeness.column.name], len(closeness.weights))
    values = np.concatenate([np.zeros(0), *(closeness_of(closeness, part) for part in parts)])
    if made := closeness.embedding:
        is_its_own = pc.equal(plain(rows[made.model_column.name]), made.model).fill_null(False)
        values[~np.asarray(is_its_own)] = np.nan
    return whole_numbers(values)


def whole_numbers(values: np.ndarray) -> pa.Array:
    return pa.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values))
