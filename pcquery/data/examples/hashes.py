"""Find again, in its table, the cells of which a stored concept holds only hashes."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type
from pcquery.concept.corrections import AnyConcept
from pcquery.concept.labels import Cell, Hashed, Rows, rows_by_columns, with_rows
from pcquery.data.backends.base import DRAWS
from pcquery.data.examples.finding import scalars
from pcquery.data.source import Source
from pcquery.rules.columns import Value
from pcquery.sql.nodes import compare, number

_PAGE_BYTES = 64 * 2**20
_MEASURED_ROWS = 200  # So many cells of a column tell how large its cells are.
_MAX_LOOKED_UP = 10_000  # With more cells than this, a lookup by them is no quicker than reading the column.

Found = dict[
    tuple[str, Hashed], Cell
]  # For a column and a hash, it has the cell, or the hash marked as absent.


def with_cells_found(concept: AnyConcept, source: Source) -> AnyConcept:
    """Give a concept's labels their cells back. Those that the table no longer holds stay hashes."""
    found: Found = {}
    for rows in rows_by_columns(concept.origin.labels):
        found |= {place: cell for place, cell in _search(rows, source).items() if _is_new(place, found)}
    if not found:
        return concept
    labels = with_rows(concept.origin.labels, lambda label: _filled(label.rows, found).in_order())
    return replace(concept, origin=replace(concept.origin, labels=labels))


def cells_found(rows: Rows, source: Source) -> Rows:
    return _filled(rows, _search(rows, source))


def _is_new(place: tuple[str, Hashed], found: Found) -> bool:
    return place not in found or isinstance(found[place], Hashed)


def _filled(rows: Rows, found: Found) -> Rows:
    values = (
        tuple(
            found.get((name, cell), cell) if isinstance(cell, Hashed) else cell
            for name, cell in zip(rows.columns, row, strict=True)
        )
        for row in rows.values
    )
    return Rows(rows.columns, tuple(values))


def _search(rows: Rows, source: Source) -> Found:
    """Hash the table's cells, a column at a time. The cells of one column narrow the search in the next."""
    found: Found = {}
    for place, name in enumerate(rows.columns):
        held = [row[place] for row in rows.values]
        wanted = {cell for cell in held if isinstance(cell, Hashed) and not cell.is_absent}
        if (
            not wanted
            or name not in source.stored
            or column_type(source.schema.field(name)) in (None, "list")
        ):
            continue
        cells: dict[Hashed, Value] = {}
        for cell in _distinct_cells(source.only([name])):
            if (hashed := Hashed.of(cell)) in wanted:
                cells[hashed] = cell
                if len(cells) == len(wanted):
                    break
        found |= {(name, one): cells.get(one, replace(one, is_absent=True)) for one in wanted}
        is_whole = all(cell in cells for cell in held)
        if is_whole and len(cells) <= _MAX_LOOKED_UP:
            narrowed = source.lookup(name, list(cells.values()))
            source = narrowed if narrowed.fits_a_statement() else source
    return found


def _distinct_cells(column: Source) -> Iterator[Value]:
    """Yield the values of a source of one column, which is read in pages of a bounded size."""
    first = column.head(_MEASURED_ROWS)
    pages = ceil(column.count() * first.nbytes / max(len(first), 1) / _PAGE_BYTES)
    [stored] = column.stored.values()
    draw = column.backend.draw([stored.hashable or stored.read], 0)
    for page in range(pages):
        start, end = (number(DRAWS * part // pages) for part in (page, page + 1))
        rows = (
            column if pages == 1 else column.where(compare(draw, ">=", start)).where(compare(draw, "<", end))
        )
        yield from pc.unique(scalars(rows.head(None).column(0))).drop_null().to_pylist()
