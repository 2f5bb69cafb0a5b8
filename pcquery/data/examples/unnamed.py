"""Match entries that have no column names: values, rows of cells, a file's lines or a playlist's tracks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import not_
from typing import Any

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.data.examples.finding import Found, columns_of, find
from pcquery.data.examples.lists import Lines, Playlist
from pcquery.data.examples.naming import Names
from pcquery.data.profile.roles import NAMES, PATHS
from pcquery.errors import InputError
from pcquery.rules.text import squashed

HEADING = re.compile(
    r"(?i)([^\W\d]+[\W_]*)??(?<![a-z])(id|key|name|title|uri|url|link|path|code|number)s?|(?-i:[A-Za-z]+I[dD])"
)
_TRIED_COLUMNS = 8


@dataclass(frozen=True)
class Attempt:
    """The rows that one way of reading a list finds, and what a report needs to name its entries."""

    found: Found
    label: Callable[[int], str]  # spells an entry as its author would know it
    key: tuple[str, ...] = ()  # the key that the entries turned out to hold
    start: int = 0  # entries before this one are headings
    lines: Sequence[int] = ()  # the entries' line numbers, if they come from a file
    heading: str = ""  # the list's name for the column that named the rows, if the table has another
    further: pa.Table | None = None  # the entries' cells that the table has no column for


def by_value(names: Names, values: pa.Array) -> Attempt:
    """Match single values as keys, or else as whatever names rows."""
    texts = [value if isinstance(value, str) else None for value in values.to_pylist()]
    worded = [None if not text or text.strip().isdigit() else text for text in texts]
    key, found = names.key, Found.nothing(names.source, len(values))
    inferred: tuple[str, ...] = ()
    if len(key) == 1:
        found = names.by_identifier(key[0], values)
    if not any(found.hits) and not names.is_key_given:
        found, inferred = names.by_any(values, list(names.kinds))
    elif not any(found.hits):
        found = names.by_texts(worded, names.of_kind(NAMES) + names.of_kind(PATHS))
    if not any(found.hits) and any(worded):
        found = names.by_texts(worded, [*names.repeating, *names.titles])
    if any(rest := found.rest(worded)):
        alone = dict.fromkeys([*(key if len(key) == 1 else ()), *names.kinds, *names.titles])
        found = found.otherwise(names.by_words(rest, list(alone)))
    paths = [text if text and re.search(r"[\\/]", text) else None for text in found.rest(texts)]
    if any(paths) and (not any(found.hits) or set(found.on) & set(names.of_kind(PATHS))):
        found = found.otherwise(names.by_path(found.rest(texts)))
    return Attempt(found, lambda entry: str(values[entry].as_py()), inferred)


def by_position(names: Names, rows: Sequence[Sequence[Any]]) -> Attempt:
    """Match rows of cells as a composite key, a key among other cells, or two parts of a name."""
    key, columns = names.key, columns_of(rows)
    width = len(columns)
    if len(key) == width == 1:
        return Attempt(names.by_identifier(key[0], columns[0]), lambda entry: joined(rows[entry]))
    if len(key) == width > 1:
        return Attempt(find(names.source, pa.table(columns, names=key)), lambda entry: joined(rows[entry]))
    places = range(min(width, _TRIED_COLUMNS))
    telling = [at for at in places if not counts_rows(columns[at])]
    pairs = [[str(row[at]) for at in telling[:2] if at < len(row)] for row in rows]
    tries = [Attempt(names.by_artist_and_title([" - ".join(pair) for pair in pairs]), str)]
    tries += [by_value(names, columns[at]) for at in telling]
    if len(telling) > 1 and not any(all(attempt.found.hits[1:]) for attempt in tries):
        tries.append(by_value(names, pa.array([" ".join(pair) for pair in pairs])))
    # A column that only counts the entries fits any row numbers, so it is the last resort.
    if max(attempt.found.different for attempt in tries) <= len(rows) / 2:
        tries += [by_value(names, columns[at]) for at in places if at not in telling]
    best = max(tries, key=lambda attempt: (attempt.found.different, attempt.found.score))
    on, different = best.found.on, best.found.different
    alike = [tried.found for tried in tries if (tried.found.on, tried.found.different) == (on, different)]
    is_in_doubt = different > 1 and any(not found.rows.equals(best.found.rows) for found in alike)
    if is_in_doubt and not names.is_key_given:
        raise InputError(f"Two columns of the list fit {on[0]!r} alike; delete one, or add a header.")
    return replace(best, label=lambda entry: joined(rows[entry]))


def counts_rows(column: pa.Array | pa.ChunkedArray, from_any: bool = False) -> bool:
    """Tell whether the cells, but for a heading, count up from 0 or 1, or with `from_any` from anywhere."""
    cells = [str(cell).strip().rstrip(".)") for cell in column.to_pylist()]
    numbers = sorted(int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19)
    if len(numbers) < max(len(cells) - 2, 2) or not (from_any or numbers[0] <= 1):
        return False
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def by_line(names: Names, lines: Lines) -> Attempt:
    """Match a file's lines. The first ones are headings if they look so and fit no row."""
    whole, label = pa.array(lines.whole, pa.string()), lines.whole.__getitem__
    columns = {squashed(field.name): field.name for field in names.source.schema if column_type(field)}
    if (heading := columns.get(squashed(lines.whole[0]))) and (heading,) != names.key:
        found = names.by_identifier(heading, whole)
        if found.score[heading in (*names.repeating, *names.titles)] > len(lines) / 4:
            key = (heading,) if names.is_key(heading) else ()
            return Attempt(found, label, key=key, start=1, lines=lines.lines)
    attempt = by_value(names, whole)
    if not any(attempt.found.hits) and max(map(len, lines.cells)) > 1:
        if len(lines) == 1 and len(names.key) < 2:  # keys side by side
            return by_value(names, pa.array(lines.cells[0], pa.string()))
        attempt = by_position(names, lines.cells)
    unmatched = len(list(takewhile(not_, attempt.found.hits[:5])))
    headings = [
        any(squashed(text) in columns or HEADING.fullmatch(text) for text in (line, *cells))
        for line, cells in zip(lines.whole[:unmatched], lines.cells, strict=False)
    ]
    start = headings.index(True) + 1 if any(headings) else 0
    return Attempt(attempt.found, label, key=attempt.key, start=start, lines=lines.lines)


def by_track(names: Names, playlist: Playlist) -> Attempt:
    """Match a playlist's tracks by their paths, and failing that by their titles and file names."""
    found = names.by_path(playlist.paths)
    for spelled in playlist.spellings():
        if not all(found.hits):
            found = found.otherwise(names.by_artist_and_title(spelled))
    for spelled in playlist.paths, *playlist.spellings():
        if not any(found.hits):
            found = names.by_texts(spelled, list(names.kinds))
    return Attempt(found, lambda entry: playlist.titles[entry] or playlist.paths[entry], lines=playlist.lines)


def joined(cells: Sequence[Any]) -> str:
    """Spell an entry's first cells for a message."""
    text = ", ".join("" if cell is None else str(cell) for cell in cells[:6])
    return f"{text}, ..." if len(cells) > 6 else text
