"""Export the rows of a concept's view as a list for people, in their order and a batch at a time."""

import tempfile
from dataclasses import replace
from pathlib import Path

from pcquery.curate.bound import BoundConcept
from pcquery.data.fetching import in_order
from pcquery.data.profile.column_names import column_named
from pcquery.export.table_files import write_table
from pcquery.files.paths import PathName
from pcquery.notices import warn
from pcquery.rules.text import column_name, listed


def write_rows(bound: BoundConcept, path: PathName) -> int:
    """Write the view's rows, with all their columns, and count them. No cell would run in a spreadsheet."""
    rows = bound.members.with_all_cells()
    if lost := [name for name in bound.source.stored if name not in rows.stored]:
        warn(
            f"The list lacks {listed(list(map(column_name, lost)), 8)}, which pcquery cannot read; cast that "
            "in a view."
        )
    query = bound.query
    if query.score is None:  # Such a view has no order of its own.
        query = replace(query, ties=tuple(column_named(name, bound.source.schema) for name in bound.key))
    with in_order(rows, query) as reader:
        return write_table(reader, path, for_people=True)


def rows_as_csv(bound: BoundConcept) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_rows(bound, path := Path(folder, "rows.csv"))
        return path.read_bytes().decode("utf-8-sig")
