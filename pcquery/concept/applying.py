"""A rule applied to whatever a user passes as data: a table, a frame, a stream or a file."""

from typing import Any

import pyarrow as pa

from pcquery.arrow.mask import check_schema, join_masks, kept_rows, passing
from pcquery.files.opening import is_in_memory, open_table, stream
from pcquery.logic.rule import Rule


def mask(rule: Rule, data: Any) -> pa.ChunkedArray:
    """Whether each row passes. Never null."""
    rule = rule.having(rule.clauses)
    if not isinstance(data, pa.Table):
        data = stream(data, expected=rule.features, only_expected=True)
    check_schema(rule, data.schema)
    pieces = [data] if isinstance(data, pa.Table) else data
    return join_masks(passing(rule, piece) for piece in pieces)


def filtered(rule: Rule, data: Any) -> pa.Table | pa.RecordBatch | pa.RecordBatchReader:
    """The rows that pass: a table from data in memory, and a lazy reader from anything else."""
    rule = rule.having(rule.clauses)
    if is_in_memory(data):
        table = data if isinstance(data, pa.RecordBatch) else open_table(data, expected=rule.features)
        check_schema(rule, table.schema)
        return kept_rows(table, passing(rule, table))
    reader = stream(data, expected=rule.features)
    check_schema(rule, reader.schema)
    kept = (kept_rows(batch, passing(rule, batch)) for batch in reader)
    return pa.RecordBatchReader.from_batches(reader.schema, kept)
