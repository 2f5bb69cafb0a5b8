"""Apply a rule or a score to whatever a user passes as data: a table, a frame, a stream or a file.

Each call pins the rule to today's date first, so that a stream which runs past midnight is judged by one day.
"""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from pcquery.arrow.joins import UNLINKED, LinkedRows
from pcquery.arrow.mask import check_schema, kept_rows, points, selected
from pcquery.arrow.values import join_masks
from pcquery.errors import InputError
from pcquery.files.opening import is_in_memory, open_table, stream
from pcquery.files.paths import named_tables
from pcquery.notices import current_reader, option
from pcquery.rules.expressions.dates import utc_today
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Query, Score
from pcquery.rules.typed_names import find_table


def linked_tables(rule: Rule, related: Any, encoding: str | None = None) -> LinkedRows:
    """Load the columns that the rule reads in other tables, which are given by name or as a folder."""
    if not (needed := rule.having(rule.clauses).linked):
        return UNLINKED
    given, tables = named_tables({} if related is None else related), {}
    for name, part in needed.items():
        if (known := find_table(name, given)) is None:
            how = f"pass it as {option('related')}={{{name!r}: ...}}, or name a folder that has it"
            if current_reader() != "python":
                how = f"name a folder that has it with {option('related')}"
            raise InputError(f"The rule reads the table {name!r} too; {how}.")
        rows = stream(given[known], encoding, part.features, only_expected=True).read_all()
        check_schema(part, rows.schema, name)
        tables[name] = rows.select([column.name for column in part.inputs])
    return LinkedRows(lambda path: tables[path[-1].table])


def mask(test: Query | Rule, data: Any, linked: LinkedRows = UNLINKED) -> pa.ChunkedArray:
    """Tell whether each row passes. The answer is never null."""
    query = Query.of(test).pinned(utc_today())
    return join_masks(selected(query, piece, linked) for piece in _checked_batches(query.needs, data))


def scores(score: Score, data: Any, linked: LinkedRows = UNLINKED) -> pa.ChunkedArray:
    """Compute each row's score. It is never null."""
    score = score.pinned(utc_today())
    found = [points(score, piece, linked) for piece in _checked_batches(score.needs, data)]
    return pa.chunked_array(found, pa.int64())


def filtered(
    test: Query | Rule, data: Any, linked: LinkedRows = UNLINKED
) -> pa.Table | pa.RecordBatch | pa.RecordBatchReader:
    """Keep the rows that pass, as a table for data in memory, and as a lazy reader for anything else."""
    query = Query.of(test).pinned(utc_today())
    rule = query.needs.having(query.needs.clauses)
    if is_in_memory(data):
        table = data if isinstance(data, pa.RecordBatch) else open_table(data, expected=rule.features)
        check_schema(rule, table.schema)
        return kept_rows(table, selected(query, table, linked))
    reader = stream(data, expected=rule.features)
    check_schema(rule, reader.schema)
    kept = (kept_rows(batch, selected(query, batch, linked)) for batch in reader)
    return pa.RecordBatchReader.from_batches(reader.schema, kept)


def _checked_batches(rule: Rule, data: Any) -> Iterable[pa.Table | pa.RecordBatch]:
    """Return a table whole, and any other data as batches of the columns that the rule reads."""
    rule = rule.having(rule.clauses)
    if not isinstance(data, pa.Table):
        data = stream(data, expected=rule.features, only_expected=True)
    check_schema(rule, data.schema)
    return [data] if isinstance(data, pa.Table) else data
