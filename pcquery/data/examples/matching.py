"""Match examples, as people give them, with the rows of a table. None is dropped in silence."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.arrow.moments import Moments
from pcquery.concept.records import Matching, Rows
from pcquery.data.examples.dates import listed_moments
from pcquery.data.examples.finding import (
    Found,
    announce_find,
    column_of,
    find,
    row_labels,
    scalars,
    sorted_by,
)
from pcquery.data.examples.flagged import Flagged
from pcquery.data.examples.lists import LINE, Lines, Playlist, read_entries
from pcquery.data.examples.naming import Names, likely_key, undecorated
from pcquery.data.examples.nearest import HINTED, Titles, described
from pcquery.data.examples.readings import by_columns
from pcquery.data.examples.unnamed import Attempt, by_line, by_position, by_track, by_value, joined
from pcquery.data.profile.column_names import resolve, scalar_names
from pcquery.data.profile.roles import ID_NAME, NAMES, PATHS
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.links import Link
from pcquery.rules.text import listed, squashed
from pcquery.rules.typed_names import find_name


@dataclass(frozen=True)
class Matched:
    """The rows that a list names, and the report on how they were found."""

    rows: pa.Table
    matching: Matching
    key: tuple[str, ...]  # given, declared or inferred
    several: tuple[str, ...] = ()  # the columns that an entry's rows share, where some entry has several
    further: pa.Table | None = None  # for each row, its entry's cells that the table has no column for
    dates: Moments | None = None  # for each row, its earliest entry's date, if the list has that column
    all_keys: pa.Table | None = None  # of a complete list, if `rows` are only a sample of it
    candidates: tuple[pa.Table | None, ...] = ()  # for each missed and each ambiguous entry, what it may mean


def match_examples(
    source: Source,
    given: Any,
    key: Sequence[str] = (),
    *,
    what: str = "example",
    encoding: str | None = None,
    private: Collection[str] = (),
    links: Sequence[Link] = (),
    dated_by: str | None = None,
) -> Matched:
    """Find the rows that `given` names: keys, rows, a file's path, `Rows`, `Flagged` or another source.

    A list of examples of which none is found is refused. Other lists are only reported on, and
    the report quotes no cell of a `private` column. `links` are as `declared_links` gives them.
    `dated_by` names a column of dates that the list may have.
    """
    key = tuple(resolve(name, source.schema) for name in key)
    for name in key:
        if column_type(source.schema.field(name)) in (None, "list"):
            raise InputError(f"Column {name!r} cannot be a key, as it holds no single values; name another.")
    if isinstance(given, Rows):
        return _find_remembered(source, given, key)
    if isinstance(given, Flagged):
        rows = given.rows_of(source)
        return Matched(rows, Matching(len(rows), len(rows)), key or source.primary_key)
    names = Names(source, key or source.primary_key, is_key_given=bool(key))
    entries = read_entries(given, [*source.schema.names, *filter(None, [dated_by])], what, encoding)
    dates = None
    if (
        isinstance(entries, pa.Table)
        and dated_by
        and (heading := find_name(dated_by, entries.schema.names, squashed))
    ):
        if not {*entries.schema.names} - {heading, LINE}:
            raise InputError(f"The {what}s have only their {heading!r}; add a column that names each row.")
        entries, dates = entries.drop_columns(heading), listed_moments(heading, entries[heading])
    if not len(entries):
        attempt = Attempt(Found.nothing(source, 0), str)
    elif isinstance(entries, pa.Table):
        links = links or declared_links(given, source)
        attempt = by_columns(names, entries, links=links, what=what, private=private)
    elif isinstance(entries, Playlist):
        attempt = by_track(names, entries)
    elif isinstance(entries, Lines):
        attempt = by_line(names, entries)
    elif all(isinstance(entry, tuple | list) for entry in entries):
        attempt = by_position(names, entries)
    else:
        attempt = by_value(names, column_of(entries))
    if titles := _titles_for_the_rest(attempt, names):
        attempt = replace(attempt, found=attempt.found.otherwise(titles.found(len(attempt.found.hits))))
    matched = _choose_rows(attempt, names, titles, private, one_each=what == "row", dates=dates)
    if what == "example" and not matched.matching.matched:
        raise InputError(_no_match_message(matched.matching, names.key))
    return matched


def declared_links(given: Any, source: Source) -> list[Link]:
    """Return the foreign keys from a table of examples to the table that they are about."""
    if not (isinstance(given, Source) and source.siblings and given.backend is source.backend):
        return []
    ends = given.name, source.name
    return [
        link
        for link in source.siblings.declared()
        if (link.child, link.parent) == ends and ends[0] != ends[1]
    ]


def remember(rows: pa.Table, key: Sequence[str]) -> Rows:
    """Record rows by their key or, without one, by all their single values."""
    columns = tuple(key or scalar_names(rows.schema))
    return Rows(columns, tuple(zip(*(scalars(rows[name]).to_pylist() for name in columns), strict=True)))


def announce_match(source: Source, entries: Any, key: Sequence[str] = ()) -> tuple[str, ...]:
    """Tell the backend of the lookup that is likely to find some `Rows`, or what `read_entries` has returned.

    Return the key that it goes by. A wrong guess costs only a further scan.
    """
    key = tuple(key) or source.primary_key
    if isinstance(entries, Rows):
        if entries.values:
            announce_find(source, _remembered_cells(source, entries))
        return key
    guess = key or likely_key(source.schema)
    cells = _key_cells(entries, guess) if guess and len(entries) else []
    if not cells or any(column_type(source.schema.field(name)) in (None, "list") for name in guess):
        return key
    if not key and " " in str(cells[0][-1]):  # These are titles.
        return key
    announce_find(source, pa.table(cells, names=guess))
    return guess


def _key_cells(entries: Any, key: tuple[str, ...]) -> list[Any]:
    """Return what a list seems to hold for each column of a key, or else nothing."""
    if isinstance(entries, pa.Table):
        headings = [find_name(name, entries.schema.names, squashed) for name in key]
        if not all(headings):
            headings = [name for name in entries.schema.names if ID_NAME.search(name)][:1]
        cells = [entries[name] for name in headings if column_type(entries.schema.field(name))]
    elif isinstance(entries, Lines):
        cells = [column_of(entries.whole)]
    else:
        are_values = isinstance(entries, list) and not isinstance(entries[0], tuple | list)
        cells = [column_of(entries)] if are_values else []
    return cells if len(cells) == len(key) else []


def _remembered_cells(source: Source, rows: Rows) -> pa.Table:
    columns = zip(rows.columns, zip(*rows.values, strict=True), strict=True)
    return pa.table({resolve(name, source.schema): column_of(held) for name, held in columns})


def _find_remembered(source: Source, rows: Rows, key: tuple[str, ...]) -> Matched:
    found = find(source, _remembered_cells(source, rows)) if rows.values else Found.nothing(source, 0)
    # A row was stored once for each time that it was an example, so later look-alikes do not join.
    times_stored: Counter[tuple] = Counter()
    hits = []
    for row, candidates in zip(rows.values, found.hits, strict=True):
        hits.append(candidates[times_stored[row] : times_stored[row] + 1])
        times_stored[row] += 1
    missed = tuple(joined(row) for row, hit in zip(rows.values, hits, strict=True) if not hit)
    taken = pa.array([place for hit in hits for place in hit], pa.int64())
    return Matched(found.rows.take(taken), Matching(len(hits), len(taken), missed, on=found.on), key)


def _titles_for_the_rest(attempt: Attempt, names: Names) -> Titles | None:
    """Return the titles to compare the entries without a row with, unless the list is one of identifiers."""
    found = attempt.found
    if all(found.hits[attempt.start :]) or not names.titles:
        return None
    if any(found.hits) and {*found.on}.isdisjoint([*names.titles, *names.of_kind(PATHS)]):
        return None
    texts = undecorated([attempt.label(entry) for entry in range(len(found.hits))])
    rest = {
        entry: text
        for entry, text in enumerate(found.rest(texts))
        if entry >= attempt.start and text and re.search(r"[^\W\d_]", text)
    }
    return Titles(names, rest) if rest else None


def _choose_rows(
    attempt: Attempt,
    names: Names,
    titles: Titles | None,
    private: Collection[str],
    *,
    one_each: bool,
    dates: Moments | None,
) -> Matched:
    """Take the rows that the entries name. An entry that fits several different entities is ambiguous."""
    found = attempt.found
    testable = [field.name for field in found.rows.schema if column_type(field)]
    twin = row_labels(found.rows.select(testable), found.rows[:0]).tolist()  # no rule can tell twins apart
    distinct = [{twin[row]: row for row in rows} for rows in found.hits]
    may_group = not one_each and any(len(rows) > 1 for rows in distinct)
    entity_key = _entity_key(found, names) if may_group else ()
    entities = row_labels(found.rows.select(entity_key), found.rows[:0]) if entity_key else twin
    # A row that is named twice is taken twice only if the table holds it twice.
    chosen: dict[tuple[int, int], tuple[int, int]] = {}  # (twin label, copy) -> (row, entry)
    times_named: Counter[int] = Counter()
    missed, ambiguous, several = [], [], False
    for entry, rows in enumerate(found.hits[attempt.start :], attempt.start):
        if not rows:
            missed.append(entry)
        elif len({entities[row] for row in rows}) > 1:
            ambiguous.append(entry)
        else:
            several |= len(distinct[entry]) > 1
            copies = Counter(twin[row] for row in rows)
            for label, row in distinct[entry].items():
                place = label, times_named[label] % copies[label]
                if dates is None or place not in chosen or _is_earlier(dates[entry], dates[chosen[place][1]]):
                    chosen[place] = row, entry
                times_named[label] += 1
    given, faults = len(found.hits) - attempt.start, [*missed, *ambiguous]
    meant = (
        titles.nearest([entry for entry in missed[:HINTED] if entry in titles.entries], found.on)
        if titles
        else {}
    )
    meant |= {
        entry: sorted_by(found.rows.take(found.hits[entry]), scalar_names(found.rows.schema))
        for entry in ambiguous[:HINTED]
    }
    matching = Matching(
        given=given,
        matched=given - len(faults),
        missed=tuple(map(attempt.label, missed)),
        ambiguous=tuple(map(attempt.label, ambiguous)),
        on=found.on,
        heading=attempt.heading,
        lines=tuple(attempt.lines[entry] for entry in faults if attempt.lines),
        hints=tuple(described(meant[entry], names, private) if entry in meant else "" for entry in faults),
    )
    places, entries = (pa.array([pair[at] for pair in chosen.values()], pa.int64()) for at in (0, 1))
    further = attempt.further.take(entries) if attempt.further and attempt.further.num_columns else None
    key, shared = names.key or attempt.key, entity_key if several else ()
    dates = None if dates is None else dates[entries.to_numpy()]
    return Matched(
        found.rows.take(places),
        matching,
        key=key,
        several=shared,
        further=further,
        dates=dates,
        candidates=tuple(map(meant.get, faults)),
    )


def _is_earlier(moment: np.datetime64, other: np.datetime64) -> bool:
    return bool(moment < other or np.isnat(other))


def _entity_key(found: Found, names: Names) -> tuple[str, ...]:
    """Return the columns in which the rows of one customer or song agree; none if each row is its own."""
    on = found.on
    if on == names.key or all(
        name in names.repeating or names.kinds.get(name, NAMES) != NAMES for name in on
    ):
        return on
    if len(on) > 1 and set(on) <= set(names.titles) and any("artist" in name.lower() for name in on):
        return on
    single, fitting = found.score
    is_history = single < fitting / 2 and set(on) & set(names.titles)
    return tuple(dict.fromkeys([*on, *names.titles])) if is_history else ()


def _no_match_message(matching: Matching, key: tuple[str, ...]) -> str:
    if not matching.given:
        return "The list of examples is empty; give at least a few rows that you like."
    if matching.ambiguous:
        rows = matching.hints[len(matching.missed)]
        return (
            f"No example matched a single row ({_quote_some(matching.ambiguous)} fit several"
            f"{rows and f', the first of them {rows}'}); give a key that tells rows apart."
        )
    place = f"in {_quote_some(key)}" if key else "in the table"
    step = "check the list and the key" if key else "name the column that holds them as the key"
    if any(matching.hints):
        return f"No example matched: {listed(matching.faults()[0][1], 3)} not found; check the spelling."
    return f"No example matched: {_quote_some(matching.missed)} not found {place}; {step}."


def _quote_some(entries: Sequence[str]) -> str:
    return listed([repr(entry[:80]) for entry in entries], 3)
