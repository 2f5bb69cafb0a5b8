"""Choose the columns by which a concept remembers rows.

People commit concept files, so the fewer cells these hold, the better.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type, plain, storage_of
from pcquery.data.examples.finding import MAX_FETCHED, fits_python, row_labels, scalars
from pcquery.data.profile.column_names import scalar_names
from pcquery.data.profile.roles import ID_NAME, IDENTIFIERS, ROW_NUMBERS, identifying_columns
from pcquery.data.sampling import sample_of
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.columns import Column


def may_store(field: pa.Field, excluded: Collection[str]) -> bool:
    """Tell whether a concept may hold this column's cells.

    An excluded column may be a secret, but a number that is just called ``id`` is none.
    """
    return field.name not in excluded or (field.name.lower() == "id" and column_type(field) == "integer")


def identifier(sample: pa.Table, excluded: Collection[str] = ()) -> tuple[str, ...]:
    """Return a column that looks like a key and says nothing else about a row, if there is one."""
    whole = [
        field.name
        for field in sample.schema
        if column_type(field) in ("integer", "text") and may_store(field, excluded)
        and not sample[field.name].null_count and len(pc.unique(plain(sample[field.name]))) == len(sample)
    ]  # fmt: skip
    kinds = identifying_columns(sample.select(whole))
    named = [
        name
        for name in whole
        if ID_NAME.search(name) or storage_of(sample.schema.field(name)) in ("uuid", "binary")
    ]
    found = [name for name in named if kinds.get(name, IDENTIFIERS) in (IDENTIFIERS, ROW_NUMBERS)]
    found.sort(key=lambda name: name.lower() != "id")
    return tuple([*found, *(name for name in whole if kinds.get(name) == ROW_NUMBERS)][:1])


def telling_columns(
    source: Source, sample: pa.Table, rows: pa.Table, key: Sequence[str], excluded: Collection[str]
) -> tuple[str, ...]:
    """Return the key, and as few more columns as tell these rows from the table's others.

    Rows that differ only in excluded columns are not told apart: to a rule, one is as good as the other.
    """
    if key and tuple(key) == source.primary_key:
        return tuple(key)
    keys = rows.select(key)
    if key and _tell_apart(source, sample, keys):
        return tuple(key)
    chosen, pool = list(key), rows_sharing(source, sample, keys) if key else None
    spare = _most_varied_first(sample, [*excluded, *key])
    if not (chosen or spare):
        raise InputError(
            "No column of single values is left to tell the rows apart by; add a key, such as id."
        )
    while spare and (pool is None or len(pool) >= MAX_FETCHED):
        chosen.append(spare.pop(0))
        if pool is None and _tell_apart(source, sample, rows.select(chosen)):
            return tuple(chosen)
        pool = rows_sharing(source, sample, rows.select(chosen))
    least = _count_sharing(rows.select([*chosen, *spare]), pool)
    for name in spare:
        found = _count_sharing(rows.select(chosen), pool)
        is_blank = np.all([np.asarray(scalars(rows[column]).is_null()) for column in chosen], axis=0).any()
        if found == least and not is_blank:
            break
        if is_blank or _count_sharing(rows.select([*chosen, name]), pool) < found:
            chosen.append(name)
    return tuple(chosen)


def _tell_apart(source: Source, sample: pa.Table, cells: pa.Table) -> bool:
    """Tell whether these cells are all filled, and no other row has them. That reads only their columns."""
    if any(scalars(column).null_count for column in cells.columns):
        return False
    return _count_sharing(cells, rows_sharing(source, sample, cells, whole=False)) <= len(cells)


def rows_sharing(source: Source, sample: pa.Table, cells: pa.Table, whole: bool = True) -> pa.Table:
    """Fetch at least the rows that have the same cells as one of these, or a sample if they are many.

    Unless the rows are wanted `whole`, their other columns may be left out.
    """
    if len(sample) >= source.count():
        return sample
    if not whole:
        source = source.only(cells.schema.names)
    first, *others = ((name, pc.unique(scalars(cells[name])).to_pylist()) for name in cells.schema.names)
    parts = source.lookups(*first)
    for name, values in others:
        parts = [
            narrowed if (narrowed := part.lookup(name, values)).fits_a_statement() else part for part in parts
        ]
    return pa.concat_tables([sample_of(part, 2 * MAX_FETCHED) for part in parts])


def _count_sharing(cells: pa.Table, pool: pa.Table) -> int:
    """Count the rows of the pool that have the same cells as one of these."""
    own, others = np.split(row_labels(cells, pool), [len(cells)])
    return int(np.isin(others, own).sum())


def _most_varied_first(sample: pa.Table, without: Collection[str]) -> list[str]:
    """Order columns by distinct count, with e-mail columns last so that they are seldom stored."""

    def rank(name: str) -> tuple[bool, int, str]:
        cells = scalars(sample[name])
        is_mail = cells.type == pa.string() and pc.match_substring(cells, "@").true_count > len(cells) / 2
        return is_mail, -len(pc.unique(cells)), name

    names = (name for name in scalar_names(sample.schema) if name not in without)
    return sorted((name for name in names if fits_python(sample[name])), key=rank)


def identity_columns(schema: pa.Schema, names: Sequence[str]) -> tuple[Column, ...]:
    """Describe the columns that tell rows apart, as a query needs them to name or order rows."""
    fields = (schema.field(name) for name in dict.fromkeys(names))
    kinds = ((field, column_type(field)) for field in fields)
    return tuple(
        Column(field.name, kind, storage_of(field)) for field, kind in kinds if kind and kind != "list"
    )
