"""Copy the rows of a file that a rule selects to another file."""

from itertools import starmap
from typing import Any

import pyarrow as pa

from pcquery.arrow.mask import check_schema, kept_rows, points, selected
from pcquery.concept.applying import linked_tables
from pcquery.data.ranked import check_scoreless
from pcquery.export.table_files import check_table_format, write_table
from pcquery.files.opening import Untyped, open_file, stream
from pcquery.files.paths import PathName, format_of, suffix_of
from pcquery.files.typed import typed, typed_schema
from pcquery.rules.query import Query, Score
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN


def filter_file(
    test: Query | Rule,
    data: PathName,
    path: PathName,
    encoding: str | None = None,
    related: Any = None,
    score: Score | None = None,
) -> int:
    """Copy the rows that pass, and count them. In text or the same format, cells keep their spelling.

    With a `score`, the rows get it as a last column. They are streamed, so they stay in their order.
    """
    check_table_format(path)
    query, file = Query.of(test), open_file(data, encoding)
    rule = query.needs.having(query.needs.clauses)
    needs = score.needs & rule if score else rule
    linked, delimiter = linked_tables(needs, related, encoding), ""
    if isinstance(file, Untyped) and format_of(path) in ("text", file.kind) and format_of(path) != "workbook":
        schema, file = file.schema, file.renamed_for(needs.features)
        chosen = file.spellings(needs.features, (column.name for column in needs.inputs))
        check_schema(needs, typed_schema(file.schema, chosen))
        headings = schema.names
        pairs = ((batch.rename_columns(headings), typed(batch, chosen)) for batch in file.batches())
        if suffix_of(data) == suffix_of(path):
            delimiter = file.delimiter
    else:
        reader = stream(file if isinstance(file, Untyped) else data, expected=needs.features)
        check_schema(needs, reader.schema)
        schema, pairs = reader.schema, ((batch, batch) for batch in reader)
    if score:
        check_scoreless(schema.names)
        schema = schema.append(pa.field(SCORE_COLUMN, pa.int64()))

    def kept(written: pa.RecordBatch, read: pa.RecordBatch) -> pa.RecordBatch:
        rows = kept_rows(written, passed := selected(query, read, linked))
        if score is None:
            return rows
        return rows.append_column(SCORE_COLUMN, pa.array(points(score, kept_rows(read, passed), linked)))

    return write_table(pa.RecordBatchReader.from_batches(schema, starmap(kept, pairs)), path, delimiter)
