"""Take the rows that a boolean Series flags. They are known by their places, so no matching is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from pcquery.arrow.mask import kept_rows
from pcquery.data.memory import open_source
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.files.frames import flags_for
from pcquery.files.opening import stream
from pcquery.limits import check_examples


@dataclass(frozen=True)
class Flagged:
    """These are some rows of a frame or a file."""

    part: Source  # It has those rows alone.
    columns: tuple[str, ...]  # These columns of the table are the Series itself, or its opposite.

    def rows_of(self, source: Source) -> pa.Table:
        """Fetch the rows as the whole table's source reads them."""
        return Source(self.part.backend, self.part.name, self.part.relation, source.stored).head(None)


@contextmanager
def flagged(data: Any, table: pa.Table | ds.Dataset, given: Any, what: str) -> Iterator[Any]:
    """Open the rows that a boolean Series flags in the `table` of `data`. Other lists stay as they are."""
    if (flags := flags_for(data, table, given, what)) is None:
        yield given
        return
    if what == "example" and not flags.true_count:
        raise InputError("The examples are a boolean Series that is true for no row; check its condition.")
    check_examples(flags.true_count, what)
    parts, start = [], 0
    for batch in stream(table):
        parts.append(kept_rows(batch, flags.slice(start, len(batch))))
        start += len(batch)
    with open_source(pa.Table.from_batches(parts, table.schema)) as part:
        yield Flagged(part, _columns_like(table, flags))


def _columns_like(table: pa.Table | ds.Dataset, flags: pa.Array) -> tuple[str, ...]:
    """Name the columns that hold these flags, or their opposites. An array has no name to go by."""
    names = [field.name for field in table.schema if field.type == pa.bool_()]
    cells = table if isinstance(table, pa.Table) else table.to_table(columns=names)
    return tuple(
        name
        for name in names
        for column in (cells[name], pc.invert(cells[name]))
        if flags.true_count and column.fill_null(False).equals(pa.chunked_array([flags]))
    )
