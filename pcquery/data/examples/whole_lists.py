"""Take in a complete list, which may be far too long to look up or to store.

Only a sample of its entries is matched with rows. That shows where the entries have their key, and the other
entries are then read as keys, in Arrow.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.data.examples.finding import as_in, column_of, columns_of, is_among, scalars
from pcquery.data.examples.identity import may_store
from pcquery.data.examples.lists import LINE, Lines, Playlist, read_entries
from pcquery.data.examples.matching import Matched, declared_links, match_examples
from pcquery.data.profile.column_names import scalar_names
from pcquery.data.source import Source
from pcquery.limits import SAMPLED_EXAMPLES
from pcquery.rules.links import Link

_HEADING_LINES = 5  # The first lines of a file may be headings, so a sample has them.
_MIN_AGREEMENT = 0.9  # Columns of the entries are the key if they have this share of the matched rows' keys.
_HELD_OUT_EVERY = 3


def match_whole_list(
    source: Source,
    given: Any,
    key: Sequence[str],
    *,
    encoding: str | None,
    links: Sequence[Link],
    private: Collection[str] = (),
    **more: Any,
) -> Matched:
    """Match a list as `match_examples` does. Of a long one, give a sample of the rows, and `all_keys`."""
    more |= {"encoding": encoding, "private": private, "links": links or declared_links(given, source)}
    entries = read_entries(given, source.schema.names, "example", encoding)
    if (
        len(entries) <= SAMPLED_EXAMPLES
        or isinstance(entries, Playlist)
        or not (cells := _possible_keys(entries))
    ):
        return match_examples(source, entries, key, **more)
    places = _shuffled(cells)[:SAMPLED_EXAMPLES]
    places = np.union1d(places, np.arange(_HEADING_LINES if isinstance(entries, Lines) else 0))
    sample = match_examples(source, _taken(entries, places), key, **more)
    is_by_key = set(sample.matching.on) == set(sample.key) and not sample.matching.ambiguous
    is_storable = key or all(may_store(source.schema.field(name), private) for name in sample.key)
    if not (is_by_key and is_storable) or (found := _key_columns(source, sample, cells, places)) is None:
        return match_examples(source, entries, key, **more)
    keys = as_in(source, found)
    headings = len(places) - sample.matching.given
    unread = np.any([np.asarray(column.is_null()) for column in keys.columns], axis=0)
    unread[places] = False  # The sample's own are named already.
    missed = (*sample.matching.missed, *map(str, found[0].filter(unread).to_pylist()))
    count = len(entries) - headings
    matching = replace(sample.matching, given=count, matched=count - len(missed), missed=missed)
    return replace(sample, matching=matching, all_keys=keys.drop_null())


def held_out(rows: pa.Table, identity: Sequence[str], seed: int) -> np.ndarray:
    """Flag a third of the rows, whatever their order. They choose nothing, and so can measure the choice."""
    flags = np.zeros(len(rows), bool)
    names = scalar_names(rows.select(identity).schema)
    order = _shuffled([scalars(rows[name]) for name in names] or [pa.array(np.arange(len(rows)))], seed)
    flags[order[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]] = True
    return flags


def _shuffled(cells: Sequence[pa.Array], seed: int = 0) -> np.ndarray:
    """Put some rows in a seeded order that depends on their cells alone."""
    rows = pa.table(list(cells), names=list(map(str, range(len(cells)))))
    order = pc.sort_indices(rows, [(name, "ascending") for name in rows.column_names]).to_numpy()
    return np.random.default_rng(seed).permutation(order.astype(np.int64))


def _possible_keys(entries: Any) -> list[Any]:
    """Return the entries' single values as columns, any of which may be the key."""
    if isinstance(entries, Lines):
        entries = entries.cells if any(len(cells) > 1 for cells in entries.cells) else entries.whole
    if not isinstance(entries, pa.Table):
        are_rows = all(isinstance(entry, tuple | list) for entry in entries)
        columns = columns_of(entries) if are_rows else [column_of(entries)]
        entries = pa.table({str(at): column for at, column in enumerate(columns)})
    return [scalars(entries[name]) for name in scalar_names(entries.schema) if name != LINE]


def _taken(entries: Any, places: np.ndarray) -> Any:
    if isinstance(entries, Lines):
        return Lines(*(_taken(part, places) for part in (entries.whole, entries.cells, entries.lines)))
    return entries.take(places) if isinstance(entries, pa.Table) else [entries[at] for at in places]


def _key_columns(
    source: Source, sample: Matched, cells: Sequence[Any], places: np.ndarray
) -> pa.Table | None:
    """Return the columns of the entries that gave the matched rows their key, under the key's names."""

    def agreement(columns: pa.Table) -> float:
        wanted, typed = sample.rows.select(columns.column_names), as_in(source, columns.take(places))
        return float(is_among(wanted, typed).mean())

    fitting = (
        [one for one in cells if agreement(pa.table({name: one})) >= _MIN_AGREEMENT] for name in sample.key
    )
    choices = (pa.table(list(columns), names=sample.key) for columns in product(*fitting))
    return next((columns for columns in choices if agreement(columns) >= _MIN_AGREEMENT), None)
