"""Find rows by what people call them: an identifier, a title, ``Artist - Title`` or a file's path."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain, islice, takewhile
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type, plain
from pcquery.data.examples.finding import Found, find, scalars
from pcquery.data.examples.identifiers import Entries, by_identifier, stored_as
from pcquery.data.examples.lists import local_path
from pcquery.data.profile.contents import FEW, Texts, are_codes
from pcquery.data.profile.roles import ID_NAME, NAMES, PATHS, identifying_columns, title_columns
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.text import folded

_DASH = re.compile(r"\s+[-\u2013\u2014]\s+")
_JOINER = re.compile(r"\s+(?:by|[/|])\s+|:\s+")
_BULLET = re.compile(r"^(#?\d{1,4}[.):]|#\d{1,4}|[(\[]\d{1,4}[)\]]|[-*\u2022](\s+\[[ xX]\])?)\s+")
_NUMBER = re.compile(r"^\d{1,4}(\s+[-\u2013\u2014]\s+|\s+|[.)](?=\D))")
_LENGTH = re.compile(r"\s+(-\s+)?[(\[]?\d{1,2}:\d\d(:\d\d)?[)\]]?$")
_YEAR = re.compile(r"\s*\((1[89]|20)\d\d\)$")
_BRACKETED = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")
_QUOTES = '"\u201c\u201d'
_MAX_PARTS = 5
_SAMPLED_CELLS = 300_000
_ANCHORS = 3  # columns in which a line's parts are looked up
_CREDITS = re.compile(r"\s*[,;]\s*|\s+(?:&|feat\.|ft\.)\s+")


class Names:
    """The ways in which the rows of a source can be named, judged from a sample on first use."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def sample(self) -> pa.Table:
        return self.source.sample(max(1000, _SAMPLED_CELLS // len(self.source.schema)))

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Map each column that identifies rows to its kind, such as names, paths or row numbers."""
        return identifying_columns(self.sample)

    @cached_property
    def titles(self) -> list[str]:
        return title_columns(self.sample)

    def of_kind(self, kind: str) -> list[str]:
        return [name for name in self.kinds if self.kinds[name] == kind]

    def is_key(self, name: str) -> bool:
        return self.kinds.get(name, NAMES) != NAMES and len(pc.unique(self.sample[name])) == len(self.sample)

    @cached_property
    def repeating(self) -> list[str]:
        """List the identifiers of something that has several rows, such as a customer among payments."""

        def identifies(name: str) -> bool:
            cells = plain(self.sample[name])
            if len(pc.unique(cells)) <= FEW:
                return False
            return bool(ID_NAME.search(name)) or (cells.type == pa.string() and are_codes(Texts.of(cells)))

        whole = (field.name for field in self.source.schema if column_type(field) in ("text", "integer"))
        return [name for name in whole if name not in self.kinds and identifies(name)]

    def by_identifier(self, column: str, entries: pa.Array) -> Found:
        """Find entries in a column of identifiers, in whatever form they are given."""
        return by_identifier(self.source, column, entries, lambda: self.sample)

    def by_words(self, lines: Entries, alone: Sequence[str]) -> Found:
        """Find lines as people write them, numbered or not. One cell may do, from a column in `alone`."""
        found = self.by_artist_and_title(lines)
        bare = _undecorated(lines)
        unnumbered = [
            stripped if stripped != line else None for stripped, line in zip(bare, lines, strict=True)
        ]
        if any(found.rest(unnumbered)):
            found = found.otherwise(self.by_artist_and_title(found.rest(unnumbered)))
            found = found.otherwise(self.by_any(pa.array(found.rest(unnumbered), pa.string()), alone)[0])
        found = found.otherwise(self.by_parts(found.rest(bare)))
        if not any(found.hits) and (undated := _without_years(bare)) != bare:
            found = self.by_any(pa.array(undated, pa.string()), alone)[0].otherwise(
                self.by_artist_and_title(undated)
            )
        return found

    def by_parts(self, lines: Entries) -> Found:
        """Find lines whose parts are cells of one row, such as ``Title (Year)`` or a full name."""
        cuts = [(entry, parts) for entry, line in enumerate(lines) if line for parts in _ways_to_cut(line)]
        wanted = pa.array([part for _, parts in cuts for part in parts], pa.string())
        best = Found.nothing(self.source, len(lines))
        if not cuts:
            return best
        texts = [field.name for field in self.source.schema if column_type(field) == "text"]
        held = {
            name: pc.is_in(pc.utf8_lower(wanted), pc.utf8_lower(plain(self.sample[name]))).true_count
            for name in texts
        }
        anchors = sorted(
            (name for name in texts if held[name] or name in self.titles),
            key=lambda name: (not held[name], -len(pc.unique(self.sample[name]))),
        )
        for anchor in anchors[:_ANCHORS]:
            found = _with_all_parts(find(self.source, pa.table({anchor: wanted})), cuts, len(lines))
            best = max(best, found, key=lambda tried: tried.score[::-1])
        return best

    def by_any(self, entries: pa.Array, columns: Sequence[str]) -> tuple[Found, tuple[str, ...]]:
        """Find entries in whichever column holds most of them. Also return that column, if it is a key."""
        tries = {
            name: find(self.source, pa.table({name: entries}))
            if name in self.titles or self.kinds.get(name) == NAMES
            else self.by_identifier(name, entries)
            for name in columns
        }
        merits = {name: (found.different, found.score) for name, found in tries.items()}
        best = [name for name in tries if merits[name] == max(merits.values())]
        if not best or not any(tries[best[0]].hits):
            return Found.nothing(self.source, len(entries)), ()
        keys = [name for name in best if self.is_key(name)]
        if len({repr(tries[name].rows.sort_by(keys[0])[keys[0]].to_pylist()) for name in keys}) > 1:
            raise InputError(f"The list fits columns {keys[0]!r} and {keys[1]!r} alike; name one as the key.")
        return tries[(keys or best)[0]], tuple(keys[:1])

    def by_artist_and_title(self, lines: Entries) -> Found:
        """Find lines with two names around a dash, in either order. A name may hold a dash itself."""
        cuts = [
            (entry, line[: dash.start()], line[dash.end() :])
            for entry, line in enumerate(lines)
            if line
            for dash in list(_DASH.finditer(line))[:4]
        ]
        if not cuts:
            return Found.nothing(self.source, len(lines))
        cuts += [(entry, right, left) for entry, left, right in cuts]
        texts = [field.name for field in self.source.schema if column_type(field) == "text"]
        tries = [Found.nothing(self.source, len(lines))]
        for title in self.titles or texts[:8]:
            found = find(self.source, pa.table({title: [right for _, _, right in cuts]}))
            tries += [
                _by_credited_artist(found, cuts, len(lines), title, other)
                for other in texts
                if other != title
            ]
        return max(tries, key=lambda found: found.score[::-1])

    def by_path(self, paths: Entries) -> Found:
        """Find files by their paths, which may start from another folder or another machine."""
        found = Found.nothing(self.source, len(paths))
        decoded = [path and unquote(local_path(path)) for path in paths]
        for name in self.of_kind(PATHS):
            known = plain(self.sample[name]).drop_null()
            is_encoded = pc.match_substring_regex(known, "^file:|%[0-9A-F]{2}").true_count > 0
            roots = (_decoded(known) if is_encoded else known).to_pylist()
            lists = [
                spelled
                for given in dict.fromkeys(map(tuple, (paths, decoded)))
                for spelled in _rerooted(given, roots)
            ]
            for spelled in chain(
                lists[:1], stored_as(self.source, name, _decoded, lists) if is_encoded else lists[1:]
            ):
                if not all(found.hits):
                    found = found.otherwise(
                        find(self.source, pa.table({name: pa.array(spelled, pa.string())}))
                    )
        return found


def _undecorated(lines: Sequence[str | None]) -> list[str | None]:
    """Strip numbers and bullets from the front of lines, and a song's length from the end.

    A plain number may belong to the name, as in ``21 Guns``, so it goes only if most lines have one.
    """
    bare = [line and _BULLET.sub("", line) for line in lines]
    for pattern in _NUMBER, _LENGTH:
        having = [line for line in lines if line and pattern.search(line)]
        if len(having) > max(1, len(lines) / 2):
            bare = [line and pattern.sub("", line) for line in bare]
    return bare


def _without_years(lines: Sequence[str | None]) -> list[str | None]:
    return [line and _YEAR.sub("", line) for line in lines]


def _ways_to_cut(line: str) -> list[list[str]]:
    """Return the ways to cut a line into several parts."""
    ways = [_DASH.split(line), line.split(", ")]
    ways += [[line[: mark.start()], line[mark.end() :]] for mark in _JOINER.finditer(line)][:_MAX_PARTS]
    if bracketed := _BRACKETED.fullmatch(line):
        ways += [[*_DASH.split(bracketed[1]), bracketed[2]], [bracketed[1], bracketed[2]]]
    if len(words := line.split()) <= _MAX_PARTS:
        ways += [[" ".join(words[:cut]), " ".join(words[cut:])] for cut in range(1, len(words))]
    ways = [way for way in ways if 1 < len(way) <= _MAX_PARTS]
    unquoted = ([part.strip(_QUOTES) for part in way] for way in ways)
    return ways + [way for way in unquoted if way not in ways]


def _decoded(paths: pa.Array) -> pa.Array:
    texts = (unquote(path) if (local := local_path(path)) == path else local for path in paths.to_pylist())
    return pa.array([unicodedata.normalize("NFC", text) for text in texts], pa.string())


def _rerooted(paths: Entries, known: list[str]) -> list[Entries]:
    """Return the paths, and then ever shorter ends of them under the folder that the known ones share."""
    parts = [re.split(r"[\\/]", unicodedata.normalize("NFC", path)) if path else [] for path in paths]
    slash = "\\" if "\\" in known[0] else "/"
    levels = zip(*(path.split(slash)[:-1] for path in known), strict=False)
    root = "".join(level[0] + slash for level in takewhile(lambda level: len(set(level)) == 1, levels))
    ends = (
        [root + slash.join(pieces[-depth:]) if len(pieces) >= depth else None for pieces in parts]
        for depth in range(min(8, max(map(len, parts))), 0, -1)
    )
    return [paths, *ends]


def _with_all_parts(found: Found, cuts: list[tuple[int, list[str]]], entries: int) -> Found:
    """Keep the rows that have all the parts of a cut as cells. A date stands for its year too.

    `found` has hits for each part of each cut.
    """
    names = [field.name for field in found.rows.schema if column_type(field) not in (None, "list")]
    columns = {name: scalars(found.rows[name]).to_pylist() for name in names}

    @cache
    def cells(row: int) -> dict[str, str]:
        texts = {
            folded(str(column[row])): name for name, column in columns.items() if column[row] is not None
        }
        return {text[:4]: name for text, name in texts.items() if re.match(r"\d{4}-\d\d", text)} | texts

    hits: list[dict[int, None]] = [{} for _ in range(entries)]
    by_part, on = iter(found.hits), Counter[tuple[str, ...]]()
    for entry, parts in cuts:
        wanted = list(map(folded, parts))
        for row in chain.from_iterable(islice(by_part, len(parts))):
            if (
                all(part in cells(row) for part in wanted)
                and len(used := {cells(row)[part]: 0 for part in wanted}) > 1
            ):
                hits[entry][row] = None
                on[tuple(used)] += 1
    return Found(found.rows, list(map(list, hits)), max(on, key=on.__getitem__, default=()))


def _by_credited_artist(
    found: Found, cuts: list[tuple[int, str, str]], entries: int, title: str, artist: str
) -> Found:
    """Keep, of the rows with a line's title, those that credit its artist most exactly."""
    titles, artists = (plain(found.rows[name]).fill_null("").to_pylist() for name in (title, artist))
    grades: list[dict[int, int]] = [{} for _ in range(entries)]
    for (entry, left, right), rows in zip(cuts, found.hits, strict=True):
        for row in rows:
            wanted, held = folded(left), folded(artists[row])
            if wanted == held:
                grades[entry][row] = 2 if (left, right) == (artists[row], titles[row]) else 1
            elif set(_CREDITS.split(wanted)) <= set(_CREDITS.split(held)):
                grades[entry].setdefault(row, 0)
    hits = [[row for row in graded if graded[row] == max(graded.values())] for graded in grades]
    return Found(found.rows, hits, (artist, title))
