"""Scan Parquet files with long texts in bounded memory.

Arrow's scanner decodes a whole row group at a time, and reads several ahead, which for documents may be
gigabytes. Its plain reader streams, on one thread. So that is used for the scans that need such a column.
"""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

_LONG_CELL = 64  # bytes, on average in some row group
_BATCH_BYTES = 8 << 20


class _Streamed(ds.FileSystemDataset):
    """DuckDB scans a dataset through its method `scanner`, and asks the result only for a reader."""

    cell_bytes: dict[str, float]

    def scanner(self, columns: Sequence[str] | None = None, filter: Any = None) -> Any:
        names = list(columns or self.schema.names)
        row_bytes = sum(self.cell_bytes.get(name, 0) for name in names)
        if filter is not None or not row_bytes:
            return super().scanner(columns=columns, filter=filter)
        schema = pa.schema(map(self.schema.field, names))
        batches = self._batches(schema, max(int(_BATCH_BYTES / row_bytes), 1))
        return SimpleNamespace(to_reader=lambda: pa.RecordBatchReader.from_batches(schema, batches))

    def _batches(self, schema: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
        for fragment in self.get_fragments():
            by_folder = ds.get_partition_keys(fragment.partition_expression)
            held = [name for name in schema.names if name in fragment.physical_schema.names]
            with pq.ParquetFile(fragment.open(), buffer_size=_BATCH_BYTES, pre_buffer=False) as file:
                groups = [group.id for group in fragment.row_groups]
                for batch in file.iter_batches(rows, groups, held, use_threads=False):
                    cells = (
                        batch[name] if name in held else pa.repeat(by_folder.get(name), len(batch))
                        for name in schema.names
                    )
                    yield pa.record_batch(list(cells), schema.names).cast(schema)


def streamed(dataset: ds.Dataset) -> ds.Dataset:
    """Return a dataset for DuckDB to scan in place of this one. It is the same unless it has long cells."""
    if not isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        return dataset
    fragments, sizes = list(dataset.get_fragments()), dict[str, float]()
    for group in (group for fragment in fragments for group in fragment.row_groups):
        if group.total_byte_size > _LONG_CELL * group.num_rows > 0:
            for chunk in map(group.metadata.column, range(group.metadata.num_columns)):
                if (size := chunk.total_uncompressed_size / group.num_rows) > _LONG_CELL:
                    path = chunk.path_in_schema
                    name = path if path in dataset.schema.names else path.partition(".")[0]
                    sizes[name] = max(size, sizes.get(name, 0))
    if not sizes or sum(sizes.values()) * dataset.count_rows() <= _BATCH_BYTES:
        return dataset
    found = _Streamed(fragments, dataset.schema, dataset.format, dataset.filesystem)
    found.cell_bytes = sizes
    return found
