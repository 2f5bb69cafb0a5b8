"""Entries without column names: single values, rows of cells, a file's lines, or a playlist's tracks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import not_
from typing import Any

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.data.examples.finding import Found, column_of, find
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
    found: Found
    label: Callable[[int], str]  # an entry, as its author would know it
    key: tuple[str, ...] = ()  # that the entries turned out to be
    start: int = 0  # entries before this one are headings
    lines: Sequence[int] = ()  # of the entries, in a file
    heading: str = ""  # as in `Matching`
    further: pa.Table | None = None  # the entries' cells that the table has no column for


def by_value(names: Names, values: pa.Array, key: tuple[str, ...], guess: bool) -> Attempt:
    """Single values: keys if they are, and else whatever names rows. With `guess`, any identifier may."""
    texts = [value if isinstance(value, str) else None for value in values.to_pylist()]
    worded = [None if not text or text.strip().isdigit() else text for text in texts]
    found = Found.nothing(names.source, len(values))
    inferred: tuple[str, ...] = ()
    if len(key) == 1:
        found = names.by_identifier(key[0], values)
    if not any(found.hits) and guess:
        found, inferred = names.by_any(values, list(names.kinds))
    elif not any(found.hits):
        found = names.by_any(pa.array(worded, pa.string()), names.of_kind(NAMES) + names.of_kind(PATHS))[0]
    if not any(found.hits) and any(worded):
        found = names.by_any(pa.array(worded, pa.string()), [*names.repeating, *names.titles])[0]
    if any(rest := found.rest(worded)):
        alone = dict.fromkeys([*(key if len(key) == 1 else ()), *names.kinds, *names.titles])
        found = found.otherwise(names.by_words(rest, list(alone)))
    paths = [text if text and re.search(r"[\\/]", text) else None for text in found.rest(texts)]
    if any(paths) and (not any(found.hits) or set(found.on) & set(names.of_kind(PATHS))):
        found = found.otherwise(names.by_path(found.rest(texts)))
    return Attempt(found, lambda entry: str(values[entry].as_py()), inferred)


def by_position(names: Names, rows: Sequence[Sequence[Any]], key: tuple[str, ...], guess: bool) -> Attempt:
    """Rows of cells without names: a composite key, a key among other cells, or two parts of a name."""
    width = max(map(len, rows))
    columns = [column_of([row[at] if at < len(row) else None for row in rows]) for at in range(width)]
    if len(key) == width > 0:
        found = (
            names.by_identifier(key[0], columns[0])
            if width == 1
            else find(names.source, pa.table(columns, names=key))
        )
        return Attempt(found, lambda entry: joined(rows[entry]))
    told = [at for at in range(min(width, _TRIED_COLUMNS)) if not counts_rows(columns[at])]
    pairs = [[str(row[at]) for at in told[:2] if at < len(row)] for row in rows]
    tries = [Attempt(names.by_artist_and_title([" - ".join(each) for each in pairs]), str)]
    tries += [by_value(names, columns[at], key, guess) for at in told]
    if len(told) > 1 and not any(all(each.found.hits[1:]) for each in tries):
        tries.append(by_value(names, pa.array([" ".join(each) for each in pairs]), key, guess))
    # A column that only counts the entries fits any row numbers, so it is the last resort.
    if max(each.found.different for each in tries) <= len(rows) / 2:
        tries += [
            by_value(names, columns[at], key, guess)
            for at in range(min(width, _TRIED_COLUMNS))
            if at not in told
        ]
    best = max(tries, key=lambda each: (each.found.different, each.found.score))
    alike = [
        each.found
        for each in tries
        if (each.found.on, each.found.different) == (best.found.on, best.found.different)
    ]
    if guess and best.found.different > 1 and any(not each.rows.equals(best.found.rows) for each in alike):
        raise InputError(
            f"Two columns of the list fit {best.found.on[0]!r} alike; delete one, or add a header."
        )
    return replace(best, label=lambda entry: joined(rows[entry]))


def counts_rows(column: pa.Array | pa.ChunkedArray, from_any: bool = False) -> bool:
    """Whether the cells, but for a heading, are a run of whole numbers from 0 or 1, or else `from_any`."""
    cells = [str(cell).strip().rstrip(".)") for cell in column.to_pylist()]
    numbers = sorted(int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19)
    if len(numbers) < max(len(cells) - 2, 2) or not (from_any or numbers[0] <= 1):
        return False
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def by_line(names: Names, lines: Lines, key: tuple[str, ...], guess: bool) -> Attempt:
    """A file of single entries. Its first lines are headings if they look so and fit no row."""
    whole, label = pa.array(lines.whole, pa.string()), lines.whole.__getitem__
    columns = {squashed(field.name): field.name for field in names.source.schema if column_type(field)}
    if (heading := columns.get(squashed(lines.whole[0]))) and (heading,) != key:
        found = names.by_identifier(heading, whole)
        if found.score[heading in (*names.repeating, *names.titles)] > len(lines) / 4:
            return Attempt(found, label, (heading,) * names.is_key(heading), 1, lines.lines)
    attempt = by_value(names, whole, key, guess)
    if not any(attempt.found.hits) and max(map(len, lines.cells)) > 1:
        if len(lines) == 1 and len(key) < 2:  # keys side by side
            return by_value(names, pa.array(lines.cells[0], pa.string()), key, guess)
        attempt = by_position(names, lines.cells, key, guess)
    unmatched = len(list(takewhile(not_, attempt.found.hits[:5])))
    headings = [
        any(squashed(text) in columns or HEADING.fullmatch(text) for text in (line, *cells))
        for line, cells in zip(lines.whole[:unmatched], lines.cells, strict=False)
    ]
    start = headings.index(True) + 1 if any(headings) else 0
    return Attempt(attempt.found, label, attempt.key, start, lines.lines)


def by_track(names: Names, playlist: Playlist) -> Attempt:
    found = names.by_path(playlist.paths)
    for spelled in playlist.spellings():
        if not all(found.hits):
            found = found.otherwise(names.by_artist_and_title(spelled))
    for spelled in playlist.paths, *playlist.spellings():
        if not any(found.hits):
            found = names.by_any(pa.array(spelled, pa.string()), list(names.kinds))[0]
    return Attempt(found, lambda entry: playlist.titles[entry] or playlist.paths[entry], lines=playlist.lines)


def joined(cells: Sequence[Any]) -> str:
    return ", ".join("" if cell is None else str(cell) for cell in cells[:6]) + ", ..." * (len(cells) > 6)
