"""Examples as people give them, matched with the rows of a table. None is dropped in silence."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import not_
from typing import Any

import pyarrow as pa

from pcquery.arrow.cells import column_type, present
from pcquery.concept.records import Matching, Rows
from pcquery.errors import InputError
from pcquery.features.names import resolve
from pcquery.features.roles import NAMES, PATHS
from pcquery.files.opening import is_table, open_table
from pcquery.limits import check_examples
from pcquery.matching.finding import Found, column_of, find, narrowed, scalars, twins
from pcquery.matching.identity import may_store
from pcquery.matching.lists import Lines, Playlist, read_list, squashed
from pcquery.matching.naming import Names
from pcquery.sources.source import Source

_HEADING = re.compile(
    r"(?i)([^\W\d]+[\W_]*)??(?<![a-z])(id|key|name|title|uri|url|path|code|number)s?|(?-i:[A-Za-z]+I[dD])"
)


@dataclass(frozen=True)
class Matched:
    rows: pa.Table
    matching: Matching
    key: tuple[str, ...]  # given, declared or inferred


@dataclass(frozen=True)
class _Attempt:
    found: Found
    label: Callable[[int], str]  # an entry, as its author would know it
    key: tuple[str, ...] = ()  # that the entries turned out to be
    start: int = 0  # entries before this one are headings


def match_examples(
    source: Source,
    given: Any,
    key: Sequence[str] = (),
    *,
    what: str = "example",
    encoding: str | None = None,
    private: Collection[str] = (),
) -> Matched:
    """The rows that `given` names: keys, rows, a file's path, remembered `Rows` or another source.

    A list of examples of which none is found is refused. Other lists are only reported on, and
    the report quotes no cell of a `private` column.
    """
    key = tuple(resolve(name, source.schema) for name in key)
    for name in key:
        if column_type(source.schema.field(name)) in (None, "list"):
            raise InputError(f"Column {name!r} cannot be a key, as it holds no single values; name another.")
    if isinstance(given, Rows):
        return _recall(source, given, key)
    names, known = Names(source), key or source.primary_key
    entries = _entries(given, source, what, encoding)
    if not len(entries):
        attempt = _Attempt(Found.nothing(source, 0), str)
    elif isinstance(entries, pa.Table):
        attempt = _by_columns(names, entries, known, what, private)
    elif isinstance(entries, Playlist):
        attempt = _by_track(names, entries)
    elif isinstance(entries, Lines):
        attempt = _by_line(names, entries, known, guess=not key)
    elif all(isinstance(entry, tuple | list) for entry in entries):
        attempt = _by_position(names, entries, known, guess=not key)
    else:
        attempt = _by_value(names, column_of(entries), known, guess=not key)
    rows, matching = _settle(attempt)
    if what == "example" and not matching.matched:
        raise InputError(_none_matched(matching, known))
    return Matched(rows, matching, known or attempt.key)


def remember(rows: pa.Table, key: Sequence[str]) -> Rows:
    """Rows by their key or, without one, by all their single values."""
    columns = tuple(key) or tuple(f.name for f in rows.schema if column_type(f) not in (None, "list"))
    return Rows(columns, tuple(zip(*(scalars(rows[name]).to_pylist() for name in columns), strict=True)))


def _recall(source: Source, rows: Rows, key: tuple[str, ...]) -> Matched:
    found = Found.nothing(source, 0)
    if rows.values:
        columns = zip(rows.columns, zip(*rows.values, strict=True), strict=True)
        found = find(
            source, pa.table({resolve(name, source.schema): column_of(held) for name, held in columns})
        )
    # A row was stored once for each time that it was an example, so later look-alikes do not join.
    times_stored: Counter[tuple] = Counter()
    hits = []
    for row, candidates in zip(rows.values, found.hits, strict=True):
        hits.append(candidates[times_stored[row] : times_stored[row] + 1])
        times_stored[row] += 1
    missed = tuple(_joined(row) for row, hit in zip(rows.values, hits, strict=True) if not hit)
    taken = pa.array([place for hit in hits for place in hit], pa.int64())
    return Matched(found.rows.take(taken), Matching(len(hits), len(taken), missed), key)


def _entries(given: Any, source: Source, what: str, encoding: str | None) -> Any:
    """A table, a file's lines, a playlist or a list of Python values, of a bounded length."""
    if isinstance(given, str | os.PathLike):
        given = read_list(given, source.schema.names, encoding)
    elif hasattr(given, "satisfying"):
        check_examples(count := given.count(), what)
        given = given.sample(count + 1)
    elif isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    elif hasattr(given, "to_list") or hasattr(given, "tolist"):  # a pandas or Polars series, or numpy's array
        given = given.to_list() if hasattr(given, "to_list") else given.tolist()
    if is_table(given):
        given = open_table(given, encoding)
        if not isinstance(given, pa.Table):
            check_examples(given.count_rows(), what)
            given = given.to_table()
    elif not isinstance(given, Lines | Playlist):
        if isinstance(given, bytes) or not isinstance(given, Iterable):
            raise InputError(f"The {what}s cannot be {given!r}; give a list of keys, a table or a file.")
        given = list(given)
    check_examples(len(given), what)
    if isinstance(given, list) and given:
        if all(isinstance(entry, Mapping) for entry in given):
            columns = dict.fromkeys(name for entry in given for name in entry)
            return pa.table({str(name): column_of([entry.get(name) for entry in given]) for name in columns})
        if len(given) > 2 and all(isinstance(entry, bool) for entry in given):
            raise InputError(
                f"The {what}s are true and false, not keys; give the rows or keys that they pick."
            )
    return given


def _by_value(names: Names, values: pa.Array, key: tuple[str, ...], guess: bool) -> _Attempt:
    """Single values: keys if they are, and else whatever names rows. With `guess`, any identifier may."""
    texts = [value if isinstance(value, str) else None for value in values.to_pylist()]
    found = Found.nothing(names.source, len(values))
    inferred: tuple[str, ...] = ()
    if len(key) == 1:
        found = find(names.source, pa.table({key[0]: values}))
    if not any(found.hits) and guess:
        found, inferred = names.by_any(values, list(names.kinds))
    elif not any(found.hits):
        worded = pa.array(
            [None if not text or text.strip().isdigit() else text for text in texts], pa.string()
        )
        found = names.by_any(worded, names.of_kind(NAMES) + names.of_kind(PATHS))[0]
    rest = [None if rows else text for text, rows in zip(texts, found.hits, strict=True)]
    found = found.otherwise(names.by_artist_and_title(rest))
    if not any(found.hits) and any(text and re.search(r"[\\/]", text) for text in texts):
        found = names.by_path(texts)
    return _Attempt(found, lambda entry: str(values[entry].as_py()), inferred)


def _by_position(names: Names, rows: Sequence[Sequence[Any]], key: tuple[str, ...], guess: bool) -> _Attempt:
    """Rows of cells without names: a composite key, a key among other cells, or an artist and a title."""
    width = max(map(len, rows))
    columns = [column_of([row[at] if at < len(row) else None for row in rows]) for at in range(width)]
    inferred: tuple[str, ...] = ()
    if len(key) == width > 0:
        found = find(names.source, pa.table(columns, names=key))
    else:
        pairs = [" - ".join(map(str, row[:2])) for row in rows]
        tries = [_by_value(names, column, key, guess) for column in columns[:8]]
        tries.insert(0, _Attempt(names.by_artist_and_title(pairs), str))
        best = max(tries, key=lambda attempt: attempt.found.score)
        found, inferred = best.found, best.key
    return _Attempt(found, lambda entry: _joined(rows[entry]), inferred)


def _by_line(names: Names, lines: Lines, key: tuple[str, ...], guess: bool) -> _Attempt:
    """A file of single entries. Its first lines are headings if they look so and fit no row."""
    whole = pa.array(lines.whole, pa.string())
    columns = {squashed(field.name): field.name for field in names.source.schema if column_type(field)}
    if (heading := columns.get(squashed(lines.whole[0]))) and (heading,) != key:
        found = find(names.source, pa.table({heading: whole}))
        if found.score[0] > len(lines) / 4:
            return _Attempt(found, lines.whole.__getitem__, (heading,) * names.is_key(heading), start=1)
    attempt = _by_value(names, whole, key, guess)
    if not any(attempt.found.hits) and max(map(len, lines.cells)) > 1:
        if len(lines) == 1 and len(key) < 2:  # keys side by side
            return _by_value(names, pa.array(lines.cells[0], pa.string()), key, guess)
        attempt = _by_position(names, lines.cells, key, guess)
    unmatched = len(list(takewhile(not_, attempt.found.hits[:5])))
    headings = [
        squashed(line) in columns or bool(_HEADING.fullmatch(line)) for line in lines.whole[:unmatched]
    ]
    start = headings.index(True) + 1 if any(headings) else 0
    return _Attempt(attempt.found, lines.whole.__getitem__, attempt.key, start)


def _by_track(names: Names, playlist: Playlist) -> _Attempt:
    found = names.by_path(playlist.paths)
    for spelled in playlist.spellings():
        if not all(found.hits):
            found = found.otherwise(names.by_artist_and_title(spelled))
    for spelled in playlist.paths, *playlist.spellings():
        if not any(found.hits):
            found = names.by_any(pa.array(spelled, pa.string()), list(names.kinds))[0]
    return _Attempt(found, lambda entry: playlist.titles[entry] or playlist.paths[entry])


def _by_columns(
    names: Names, table: pa.Table, key: tuple[str, ...], what: str, private: Collection[str]
) -> _Attempt:
    """Rows with named columns: by key, else by identifier, else by names, else by every shared cell."""
    source = names.source
    shared = _shared(source, table)
    if not key or not shared.keys() >= set(key):
        if table.num_columns > 1:
            shared |= _same_titles(names, table, shared)
        if not shared.keys() & names.kinds.keys() and (renamed := _renamed_key(table, shared, key)):
            attempt = _by_position(names, remember(table, renamed).values, key, guess=not key)
            if any(attempt.found.hits):
                return attempt
        key = tuple(name for name in shared if names.is_key(name))[:1]
    if not shared:
        raise InputError(
            f"The {what}s share no column with the table (they have {_some(table.schema.names)}); "
            "name a column as the table does, or give the key."
        )
    wanted = pa.table(shared)
    named = [name for name in shared if not key and (name in names.titles or name in names.kinds)]
    by = list(key) or (named if names.kinds.keys() & named else list(shared))
    found = narrowed(source, find(source, wanted.select(by)), wanted.drop_columns(by))
    quoted = [name for name in by if may_store(source.schema.field(name), private)]

    def label(entry: int) -> str:
        return _joined([wanted[name][entry].as_py() for name in quoted]) if quoted else f"row {entry + 1}"

    return _Attempt(found, label, key)


def _shared(source: Source, table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The examples' columns under the source's names, forgiving case, spaces and punctuation."""
    usable = {field.name: table[at] for at, field in enumerate(table.schema) if column_type(field)}
    alike = {squashed(name): name for name in usable if name not in source.schema.names}
    theirs = {
        f.name: f.name if f.name in usable else alike.get(squashed(f.name))
        for f in source.schema
        if column_type(f)
    }
    return {mine: usable[name] for mine, name in theirs.items() if name is not None}


def _renamed_key(table: pa.Table, shared: Mapping[str, Any], key: tuple[str, ...]) -> list[str]:
    """The columns that may hold the key under another name, as ``song_id`` may hold ``id``."""
    usable = [field.name for field in table.schema if column_type(field) not in (None, "list")]
    keylike = [name for name in usable if name not in shared and _HEADING.fullmatch(name)]
    if len(keylike) == 1 and len(key) < 2:
        return keylike
    return usable if not shared or len(key) == len(usable) > 1 else []


def _same_titles(names: Names, table: pa.Table, shared: Mapping[str, Any]) -> dict[str, pa.ChunkedArray]:
    """Columns that hold the table's titles under another name, as a player's export has them."""
    taken = set(map(squashed, shared))
    spare = [
        table[at]
        for at, f in enumerate(table.schema)
        if column_type(f) == "text" and squashed(f.name) not in taken
    ]
    same = {}
    for name in names.titles if spare else ():
        if name not in shared and spare:
            heads = [present(column)[:50] for column in spare]
            hits = find(names.source, pa.table({name: pa.concat_arrays(heads)})).hits
            size = len(heads[0])
            counts = [sum(map(bool, hits[at * size : (at + 1) * size])) for at in range(len(heads))]
            if max(counts) > size / 2:
                same[name] = spare.pop(counts.index(max(counts)))
    return same


def _settle(attempt: _Attempt) -> tuple[pa.Table, Matching]:
    """The rows that the entries name. One that fits different rows is ambiguous."""
    found = attempt.found
    twin = twins(found.rows)
    chosen: dict[tuple[int, int], int] = {}
    times_named: Counter[int] = Counter()
    missed, ambiguous = [], []
    for entry, rows in enumerate(found.hits[attempt.start :], attempt.start):
        different = {twin[row]: row for row in rows}
        if not rows:
            missed.append(attempt.label(entry))
        elif len(different) > 1:
            ambiguous.append(attempt.label(entry))
        else:
            [(kind, row)] = different.items()
            chosen[kind, times_named[kind] % len(rows)] = row  # twice only if the table holds it twice
            times_named[kind] += 1
    given = len(found.hits) - attempt.start
    matching = Matching(given, given - len(missed) - len(ambiguous), tuple(missed), tuple(ambiguous))
    return found.rows.take(pa.array(chosen.values(), pa.int64())), matching


def _none_matched(matching: Matching, key: tuple[str, ...]) -> str:
    if not matching.given:
        return "The list of examples is empty; give at least a few rows that you like."
    if matching.ambiguous:
        return (
            f"No example matched a single row ({_some(matching.ambiguous)} fit several); "
            "give a key that tells rows apart."
        )
    place = f"in {_some(key)}" if key else "in the table"
    step = "check the list and the key" if key else "name the column that holds them as the key"
    return f"No example matched: {_some(matching.missed)} not found {place}; {step}."


def _some(entries: Sequence[str]) -> str:
    more = f" and {len(entries) - 3:,} more" if len(entries) > 3 else ""
    return ", ".join(repr(entry[:80]) for entry in entries[:3]) + more


def _joined(cells: Sequence[Any]) -> str:
    return ", ".join("" if cell is None else str(cell) for cell in cells[:6]) + (
        ", ..." if len(cells) > 6 else ""
    )
