"""Find each table's time index: the column that says when its rows came to be."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.arrow.moments import Moments, day_of, moments_of
from pcquery.arrow.values import typed_values
from pcquery.data.profile.column_names import name_words, names_of_type
from pcquery.data.profile.roles import feature_for
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import option
from pcquery.rules.columns import ValueType
from pcquery.rules.expressions import Dated, Lookup, ParsedDate, StoredColumn
from pcquery.rules.expressions.dates import is_dated
from pcquery.rules.links import Join, Route
from pcquery.rules.text import listed
from pcquery.rules.time_index import TimeIndex
from pcquery.rules.typed_names import find_name

_MAY_BE_DATES: tuple[ValueType, ...] = ("date", "timestamp", "timestamptz", "text")
_GLIMPSE_ROWS = 2000
_GLIMPSE_BYTES = 4 << 20
_MIN_FILLED = 0.9  # A row has its time index from the start, so few rows lack it.
_MIN_EARLIER = (
    0.95  # One date comes before another if it does so in this share of the rows where they differ.
)

_BEGINNINGS = {
    "create", "created", "creation", "inserted", "added", "placed", "ordered", "opened", "joined", "signup",
    "signed", "registered", "occurred", "happened", "recorded", "logged", "hired",
}  # fmt: skip
_LATER_STEPS = {
    "updated", "update", "modified", "changed", "edited", "last", "latest", "next", "due", "expires",
    "expiry", "expired", "renews", "renewal", "shipped", "delivered", "cancelled", "canceled", "closed",
    "resolved", "deleted", "left", "churned", "end", "ended", "ends", "final", "until",
}  # fmt: skip
_BIRTHDAYS = {"birth", "birthday", "birthdate", "born", "dob"}


def date_cells(rows: pa.Table) -> list[Dated]:
    """Return how to read each column of these rows that holds dates, also as text."""
    cells = (
        feature_for(one, rows[one.name]).expression
        for one in rows.schema
        if column_type(one) in _MAY_BE_DATES
    )
    return [cell for cell in cells if isinstance(cell, StoredColumn | ParsedDate) and is_dated(cell)]


def glimpse_of_dates(source: Source) -> pa.Table:
    """Fetch a few rows of the columns that may hold dates. The first few show which texts do."""
    if not (names := names_of_type(source.schema, *_MAY_BE_DATES)):
        return pa.table({})
    first = source.only(names).head(_GLIMPSE_ROWS // 100)
    short = [name for name in names if first[name].nbytes * 100 <= _GLIMPSE_BYTES]
    return source.only(short).head(_GLIMPSE_ROWS) if short else pa.table({})


def find_time_indexes(
    glimpses: Mapping[str, pa.Table],
    main: str,
    routes: Sequence[Route],
    given: Mapping[str, Sequence[str]],
    size_of: Callable[[str], int],
    may_guess: bool = False,
) -> tuple[TimeIndex, ...]:
    """Return the time indexes of the tables that have one, given a glimpse of each table's dates.

    `given` has the columns that a person named, by table. A choice between two dates that are as likely is
    refused, unless the caller `may_guess`.
    """
    children = {route.path[-1].table for route in routes if route.to_many[-1]} - {main}
    own = {
        table: cell
        for table, rows in glimpses.items()
        if (cell := _time_index(table, rows, given.get(table, ()), table in children, may_guess))
    }
    found = [TimeIndex(table, cell) for table, cell in own.items()]
    for table in sorted(children - own.keys()):
        # Of its parents, the one with the most rows is the event: an order, and not a product.
        if parents := list(_dated_parents(table, routes, own.keys() - {main})):
            join = max(parents, key=lambda join: (size_of(join.table), join.text))
            found.append(TimeIndex(table, Lookup((join,), own[join.table])))
    return tuple(found)


def _dated_parents(table: str, routes: Sequence[Route], dated: set[str]) -> Iterator[Join]:
    for route in routes:
        if len(route.tail) == 1 and route.stem and route.stem[-1].table == table:
            yield from (join for join in route.tail if join.table in dated)


def _time_index(
    table: str, rows: pa.Table, given: Sequence[str], is_child: bool, may_guess: bool
) -> Dated | None:
    """Choose among a table's dates by their names, and then by their order."""
    cells = date_cells(rows)
    if given:
        return _named(table, cells, given)
    moments = {cell: moments_of(typed_values(cell, rows)) for cell in cells if not _says(cell, _BIRTHDAYS)}
    filled = [cell for cell, found in moments.items() if (~np.isnat(found)).sum() >= _MIN_FILLED * len(found)]
    likely = [cell for cell in filled if not _says(cell, _LATER_STEPS)]
    # The rows of a child are events, so even a date such as `shipped` is better than none.
    likely = likely or ((filled or list(moments)) if is_child else [])
    likely = [cell for cell in likely if _says(cell, _BEGINNINGS)] or likely
    first = [one for one in likely if not any(_is_earlier(moments[other], moments[one]) for other in likely)]
    if not may_guess and any(not _are_same_days(moments[first[0]], moments[cell]) for cell in first[1:]):
        names = [cell.label for cell in first]
        raise InputError(
            f"Any of {listed(list(map(repr, names)), 4)} could say when the rows of {table or 'the data'!r} "
            f"came to be; name one, as in {option('time_index', _full_name(table, names[0]))}."
        )
    return max(first, key=lambda cell: (len(np.unique(moments[cell])), cell.name), default=None)


def _named(table: str, cells: Sequence[Dated], given: Sequence[str]) -> Dated:
    if len(given) > 1:
        raise InputError(f"A table has one time index, and {table!r} is given {len(given)}; name just one.")
    labels = {cell.label: cell for cell in cells}
    if (label := find_name(given[0], labels)) is None:
        others = f"name one of {listed(list(map(repr, labels)), 4)}" if labels else "cast one to a date"
        raise InputError(
            f"There is no column of dates {_full_name(table, given[0])!r} to be a time index; {others}."
        )
    return labels[label]


def _full_name(table: str, column: str) -> str:
    return f"{table}.{column}" if table else column


def _says(cell: Dated, words: set[str]) -> bool:
    return not words.isdisjoint(name_words(cell.label))


def _is_earlier(one: Moments, other: Moments) -> bool:
    earlier, later = (day_of(one) < day_of(other)).sum(), (day_of(one) > day_of(other)).sum()
    return bool(earlier) and earlier >= _MIN_EARLIER * (earlier + later)


def _are_same_days(one: Moments, other: Moments) -> bool:
    return not ((day_of(one) < day_of(other)) | (day_of(one) > day_of(other))).any()
