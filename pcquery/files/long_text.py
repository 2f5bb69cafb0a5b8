"""Read files with long texts in bounded memory.

Arrow's scanner decodes a whole row group of Parquet at a time, and reads far ahead, which for documents
may be gigabytes. Its plain readers stream, on one thread. So those are used for the scans that need such a
column. A text file with long cells is parsed into a temporary file, and not into memory.
"""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pcquery.errors import InputError
from pcquery.limits import BATCH_BYTES

_LONG_CELL = 64  # bytes, on average in some row group
_HELD_BYTES = 64 << 20  # of long cells, which may be in memory


def unless_long(batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch] | None:
    """Collect the batches, or return None as soon as their long cells take too much memory."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += sum(cells.nbytes for cells in batch.columns if cells.nbytes > _LONG_CELL * len(batch))
        if size > _HELD_BYTES:
            return None
    return held


def spilled(reader: pa.RecordBatchReader) -> ds.Dataset:
    """Write the rows to a private temporary file, which lasts as long as the dataset that is returned."""
    folder = tempfile.TemporaryDirectory(prefix="pcquery-", ignore_cleanup_errors=True)
    try:
        with pa.ipc.new_file(path := os.path.join(folder.name, "rows.arrow"), reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
    except OSError as error:
        raise InputError(
            f"The rows do not fit in {tempfile.gettempdir()!r}; make room there, or set TMPDIR."
        ) from error
    dataset = ds.dataset(path, reader.schema, format="ipc")
    weakref.finalize(dataset, folder.cleanup)
    return dataset


class _Streamed(ds.FileSystemDataset):
    """DuckDB scans a dataset through its method `scanner`, and asks the result only for a reader."""

    cell_bytes: dict[str, float]

    def scanner(self, columns: Sequence[str] | None = None, filter: Any = None, **options: Any) -> Any:
        names = list(columns or self.schema.names)
        row_bytes = sum(self.cell_bytes.get(name, 0) for name in names)
        if filter is not None or options or not row_bytes:
            return super().scanner(columns=columns, filter=filter, **options)
        schema = pa.schema(map(self.schema.field, names))
        batches = self._batches(schema, max(int(BATCH_BYTES / row_bytes), 1))
        return SimpleNamespace(to_reader=lambda: pa.RecordBatchReader.from_batches(schema, batches))

    def _batches(self, schema: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
        for fragment in self.get_fragments():
            by_folder = ds.get_partition_keys(fragment.partition_expression)
            held = [name for name in schema.names if name in fragment.physical_schema.names]
            for batch in _read(fragment, held, rows):
                cells = (
                    batch[name] if name in held else pa.repeat(by_folder.get(name), len(batch))
                    for name in schema.names
                )
                yield pa.record_batch(list(cells), schema.names).cast(schema)


def _read(fragment: ds.FileFragment, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    """Yield Parquet in batches of so many rows, and an Arrow file in the batches that it has."""
    with fragment.open() as file:
        if isinstance(fragment, ds.ParquetFileFragment):
            parquet = pq.ParquetFile(file, buffer_size=BATCH_BYTES, pre_buffer=False)
            groups = [group.id for group in fragment.row_groups]
            yield from parquet.iter_batches(rows, groups, columns, use_threads=False)
        else:
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))


def streamed(dataset: ds.Dataset) -> ds.Dataset:
    """Return a dataset for DuckDB to scan in place of this one. It is the same unless it has long cells."""
    try:
        fragments = list(dataset.get_fragments())
    except (ValueError, NotImplementedError):  # The caller has filtered it, or made it of other datasets.
        return dataset
    sizes = _long_cells(dataset)
    if not sizes or sum(sizes.values()) * dataset.count_rows() <= BATCH_BYTES:
        return dataset
    found = _Streamed(fragments, dataset.schema, dataset.format, dataset.filesystem)
    found.cell_bytes = sizes
    return found


def _long_cells(dataset: ds.Dataset) -> dict[str, float]:
    """Return the bytes of a cell in each column that has long ones. An Arrow file tells only its own size."""
    kind, sizes = getattr(dataset, "format", None), dict[str, float]()
    if isinstance(kind, ds.IpcFileFormat):
        total = sum(file.size for file in dataset.filesystem.get_file_info(dataset.files))
        size = total / max(dataset.count_rows(), 1) if total > _HELD_BYTES else 0
        texts = [column.name for column in dataset.schema if not pa.types.is_primitive(column.type)]
        short = 8 * (len(dataset.schema) - len(texts)) + _LONG_CELL * len(texts)
        return dict.fromkeys(texts, size) if size > short else {}
    fragments = dataset.get_fragments() if isinstance(kind, ds.ParquetFileFormat) else ()
    for group in (group for fragment in fragments for group in fragment.row_groups):
        if group.total_byte_size > _LONG_CELL * group.num_rows > 0:
            for chunk in map(group.metadata.column, range(group.metadata.num_columns)):
                if (size := chunk.total_uncompressed_size / group.num_rows) > _LONG_CELL:
                    path = chunk.path_in_schema
                    name = path if path in dataset.schema.names else path.partition(".")[0]
                    sizes[name] = max(size, sizes.get(name, 0))
    return sizes
