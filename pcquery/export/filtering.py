"""Copying the rows of a file that a rule selects."""

from typing import Any

import pyarrow as pa

from pcquery.arrow.mask import check_schema, kept_rows, passing
from pcquery.concept.applying import filtered, linked_tables
from pcquery.export.writers import check_table_format, write_table
from pcquery.files.opening import Untyped, open_file, stream
from pcquery.files.paths import PathName, format_of, suffix_of
from pcquery.files.typed import typed, typed_schema
from pcquery.logic.rule import Rule


def filter_file(
    rule: Rule, data: PathName, path: PathName, encoding: str | None = None, related: Any = None
) -> int:
    """Copy the rows that pass, and count them. Into text or the same format, cells keep their spelling."""
    check_table_format(path)
    rule, file = rule.having(rule.clauses), open_file(data, encoding)
    linked = linked_tables(rule, related, encoding)
    if not isinstance(file, Untyped):
        return write_table(filtered(rule, data, linked), path)
    if format_of(path) not in ("text", file.kind):
        return write_table(filtered(rule, stream(file, expected=rule.features), linked), path)
    chosen = file.spellings(rule.features, (column.name for column in rule.inputs))
    check_schema(rule, typed_schema(file.schema, chosen))
    kept = (kept_rows(batch, passing(rule, typed(batch, chosen), linked)) for batch in file.batches())
    same_kind = suffix_of(data) == suffix_of(path)
    return write_table(pa.RecordBatchReader.from_batches(file.schema, kept), path, file.delimiter * same_kind)
