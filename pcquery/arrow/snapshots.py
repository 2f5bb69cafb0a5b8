"""Give rows that have cutoffs their linked rows as those stood then.

A linked row is copied once for each cutoff with which it is reached, if it existed by then. The cutoff then
counts as a part of every key. So the owner of a summary becomes a key and a day, and nothing that works out
or searches for summaries has to know about dates.
"""

from collections.abc import Collection, Sequence
from functools import cache

import pyarrow as pa

from pcquery.arrow.joins import LinkedRows, Reached, distinct_keys, leaving_keys
from pcquery.arrow.moments import came_before, has_cutoffs, moments_of, with_cutoffs
from pcquery.rules.expressions import Lookup
from pcquery.rules.links import JoinPath
from pcquery.rules.time_index import TimeIndex


def as_they_stood(
    rows: pa.Table, today: LinkedRows, indexes: Sequence[TimeIndex], timeless: Collection[JoinPath] = ()
) -> LinkedRows:
    """Return the linked rows of `rows` as they stood at each one's cutoff, given them as they are `today`.

    The `timeless` paths have no date at their end or beyond it, so their rows need no copies.
    """
    by_table = {index.table: index.when for index in indexes}

    @cache
    def table_at(path: JoinPath) -> pa.Table:
        if not path:
            return rows
        before, table = table_at(path[:-1]), today.table_at(path)
        if path in timeless or not has_cutoffs(before):
            return table
        *key, cutoffs = distinct_keys(leaving_keys(before, path[-1]))
        owners, places = Reached.by_key(table, path[-1].other).rows_with(key)
        moments = moments_of(cutoffs)[owners]
        when = by_table.get(path[-1].table)
        came_from_parent = isinstance(when, Lookup) and len(path) > 1 and when.path[0].table == path[-2].table
        if (
            when
            and not came_from_parent
            and {column.name for column in when.columns} <= {*table.schema.names}
        ):
            existed = came_before(moments_of(today.at(path).values(when, table))[places], moments)
            places, moments = places[existed], moments[existed]
        return with_cutoffs(table.take(places), moments)

    return LinkedRows(table_at)
