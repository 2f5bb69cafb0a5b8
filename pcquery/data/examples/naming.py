"""Find rows by what people call them: an identifier, a title, ``Artist - Title`` or a file's path.

An identifier may come in another form: inside a link or a spreadsheet's ``="..."``, or shorter or longer.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, islice, takewhile
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type, plain
from pcquery.data.examples.finding import Found, find, scalars
from pcquery.data.examples.lists import local_path
from pcquery.data.profile.column_names import names_of_type, scalar_names
from pcquery.data.profile.contents import FEW, Texts, are_codes
from pcquery.data.profile.roles import ID_NAME, NAMES, PATHS, identifying_columns, title_columns
from pcquery.data.sampling import any_sample
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.text import folded

Entries = Sequence[str | None]  # with None for an entry that is not to be looked up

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

_MAX_SCANNED = 2_000_000  # up to so many rows, a whole column may be fetched to be compared here
_WRAPPED = r'^="(.*)"$'
_LINK = r"^([A-Za-z][\w+.-]*://|([a-z\d-]+\.)+[a-z]{2,}/|[a-z]+:[a-z]+:)"
# A stored link has its identifier as its last piece, at the start of that, before it, or in its query.
_ID_IN_LINK = (
    r"^[^?#]*[/:]([^/:?#]+)/?([?#].*)?$",
    r"^[^?#]*/(\d+)[-.][^/?#]+/?([?#].*)?$",
    r"^[^?#]*/([^/?#]+)/[^/?#]+/?([?#].*)?$",
    r"^[^?#]*\?[^=]*=([^&#]+).*$",
)
_MAX_PIECES = 4  # that are tried, from the end of a link
_SHORTEST_FORM = 7  # characters; a shorter start would fit other identifiers by accident


@dataclass(frozen=True)
class Names:
    """The ways in which the rows of a source can be named, judged from a sample on first use."""

    source: Source
    key: tuple[str, ...]  # given or declared
    is_key_given: bool  # if so, no other identifier is guessed at

    @cached_property
    def sample(self) -> pa.Table:
        return any_sample(self.source, max(1000, _SAMPLED_CELLS // len(self.source.schema)))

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

        whole = names_of_type(self.source.schema, "text", "integer")
        return [name for name in whole if name not in self.kinds and identifies(name)]

    def _in_column(self, column: str, texts: Entries) -> Found:
        return find(self.source, pa.table({column: pa.array(texts, pa.string())}))

    def by_identifier(self, column: str, values: pa.Array) -> Found:
        """Look values up as they are, and the rest in whichever other form finds the most."""
        source = self.source
        found = find(source, pa.table({column: values}))
        texts = [cell.strip() if isinstance(cell, str) else None for cell in found.rest(values.to_pylist())]
        if not any(texts):
            return found
        forms = list(_unwrapped(texts))
        others = forms.copy()
        if column_type(source.schema.field(column)) == "text":
            stored, bare = plain(self.sample[column]).drop_null(), forms[0] if forms else texts
            if extractors := _extractors(stored):
                for extract in extractors:
                    others += _stored_as(source, column, extract, [texts, *forms])
            elif len(widths := pc.unique(pc.utf8_length(stored))) == 1:
                others += _other_lengths(source, column, bare, widths[0].as_py(), any(found.hits))
        tries = [self._in_column(column, entries) for entries in others]
        return found.otherwise(max(tries, key=lambda tried: tried.different)) if tries else found

    def by_words(self, lines: Entries, alone: Sequence[str]) -> Found:
        """Find lines as people write them, numbered or not. One cell may do, from a column in `alone`."""
        found = self.by_artist_and_title(lines)
        bare = undecorated(lines)
        unnumbered = [text if text != line else None for text, line in zip(bare, lines, strict=True)]
        if any(found.rest(unnumbered)):
            found = found.otherwise(self.by_artist_and_title(found.rest(unnumbered)))
            found = found.otherwise(self.by_texts(found.rest(unnumbered), alone))
        found = found.otherwise(self.by_parts(found.rest(bare)))
        undated = [line and _YEAR.sub("", line) for line in bare]
        if not any(found.hits) and undated != bare:
            found = self.by_texts(undated, alone).otherwise(self.by_artist_and_title(undated))
        return found

    def by_parts(self, lines: Entries) -> Found:
        """Find lines whose parts are cells of one row, such as ``Title (Year)`` or a full name."""
        cuts = [(entry, parts) for entry, line in enumerate(lines) if line for parts in _ways_to_cut(line)]
        wanted = pa.array([part for _, parts in cuts for part in parts], pa.string())
        best = Found.nothing(self.source, len(lines))
        if not cuts:
            return best
        texts = names_of_type(self.source.schema, "text")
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
        tries: dict[str, Found] = {}
        if not len(entries):
            return Found.nothing(self.source, 0), ()
        texts = [cell if isinstance(cell, str) else None for cell in entries.to_pylist()]
        is_bare, to_beat = not any(_unwrapped(texts)), 0
        for name in sorted(columns, key=lambda name: (name,) != likely_key(self.source.schema)):
            wanted = pa.table({name: entries})
            # Once a key has found all but some numbers, only another key can rival it, as its own column
            # shows.
            if to_beat and not (
                self.is_key(name) and find(self.source.only([name]), wanted).different >= to_beat
            ):
                continue
            is_name = name in self.titles or self.kinds.get(name) == NAMES
            tries[name] = find(self.source, wanted) if is_name else self.by_identifier(name, entries)
            rest = tries[name].rest(texts)
            if is_bare and self.is_key(name) and tries[name].different > len(entries) / 2 and not any(rest):
                to_beat = max(to_beat, tries[name].different)
        merits = {name: (found.different, found.score) for name, found in tries.items()}
        best = [name for name in columns if name in tries and merits[name] == max(merits.values())]
        if not best or not any(tries[best[0]].hits):
            return Found.nothing(self.source, len(entries)), ()
        keys = [name for name in best if self.is_key(name)]
        if len({repr(tries[name].rows.sort_by(keys[0])[keys[0]].to_pylist()) for name in keys}) > 1:
            raise InputError(f"The list fits columns {keys[0]!r} and {keys[1]!r} alike; name one as the key.")
        return tries[(keys or best)[0]], tuple(keys[:1])

    def by_texts(self, texts: Entries, columns: Sequence[str]) -> Found:
        return self.by_any(pa.array(texts, pa.string()), columns)[0]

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
        texts = names_of_type(self.source.schema, "text")
        tries = [Found.nothing(self.source, len(lines))]
        for title in self.titles or texts[:8]:
            found = self._in_column(title, [right for _, _, right in cuts])
            artists = (name for name in texts if name != title)
            tries += [_by_credited_artist(found, cuts, len(lines), title, artist) for artist in artists]
        return max(tries, key=lambda found: found.score[::-1])

    def by_path(self, paths: Entries) -> Found:
        """Find files by their paths, which may start from another folder or another machine."""
        found = Found.nothing(self.source, len(paths))
        decoded = [path and unquote(local_path(path)) for path in paths]
        for name in self.of_kind(PATHS):
            known = plain(self.sample[name]).drop_null()
            is_encoded = pc.match_substring_regex(known, "^file:|%[0-9A-F]{2}").true_count > 0
            roots = (_decoded(known) if is_encoded else known).to_pylist()
            forms = dict.fromkeys(map(tuple, (paths, decoded)))
            lists = [spelled for form in forms for spelled in _rerooted(form, roots)]
            others = _stored_as(self.source, name, _decoded, lists) if is_encoded else lists[1:]
            for spelled in chain(lists[:1], others):
                if not all(found.hits):
                    found = found.otherwise(self._in_column(name, spelled))
        return found


def likely_key(schema: pa.Schema) -> tuple[str, ...]:
    """Guess the key by the names of the columns alone."""
    named = [name for name in names_of_type(schema, "text", "integer") if ID_NAME.search(name)]
    return tuple(sorted(named, key=lambda name: name.lower() != "id")[:1])


def _stored_as(
    source: Source, column: str, form: Callable[[pa.Array], pa.Array], lists: Sequence[Entries]
) -> Iterator[Entries]:
    """Yield each list with its entries as the column spells them, where just one value has that `form`."""
    if source.count() <= _MAX_SCANNED:
        stored = pc.unique(plain(source.only([column]).head(None)[column])).drop_null()
        forms = form(stored)
        counts = pc.value_counts(forms)
        alone = pc.is_in(forms, counts.field("values").filter(pc.equal(counts.field("counts"), 1)))
        for entries in lists:
            places = pc.index_in(pa.array(entries, pa.string()), forms.filter(alone))
            yield stored.filter(alone).take(places).to_pylist()


def _extractors(stored: pa.Array) -> list[Callable[[pa.Array], pa.Array]]:
    """Return the ways to cut identifiers out of these values that still tell most of them apart."""
    if not pc.match_substring_regex(stored, f"{_LINK}|{_WRAPPED}").true_count:
        return []
    extractors: list[Callable[[pa.Array], pa.Array]] = []
    seen = [stored]
    for extract in (partial(_extract_id, pattern) for pattern in _ID_IN_LINK):
        short = extract(stored)
        if len(pc.unique(short)) > len(pc.unique(stored)) / 2 and not any(map(short.equals, seen)):
            extractors.append(extract)
            seen.append(short)
    return extractors


def _extract_id(pattern: str, texts: pa.Array) -> pa.Array:
    """Strip any wrapper, and keep of a link just the piece that the pattern picks."""
    texts = pc.replace_substring_regex(texts, _WRAPPED, r"\1")
    piece = pc.replace_substring_regex(texts, pattern, r"\1")
    return pc.if_else(pc.match_substring_regex(texts, _LINK), piece, texts)


def _unwrapped(texts: Entries) -> Iterator[Entries]:
    """Yield the entries without wrappers, once for each place in a link where an identifier may be."""
    pieces = [_link_pieces(text) if text else [] for text in texts]
    for place in range(max(map(len, pieces))):
        form = [parts[min(place, len(parts) - 1)] if parts else None for parts in pieces]
        if form != list(texts):
            yield form


def _link_pieces(text: str) -> list[str]:
    """List a link's pieces, likeliest first: its path from the end, a slug's start, its query's values."""
    text = re.sub(_WRAPPED, r"\1", text).removeprefix("'").removeprefix("<").removesuffix(">")
    if not re.match(_LINK, text):
        return [text]
    path, _, query = re.sub("#!?/", "", text).partition("#")[0].partition("?")  # a web app's path follows #
    parts = [unquote(part) for part in reversed(re.split("[/:]", path)) if part][:_MAX_PIECES]
    start = re.split(r"(?<=\d)[-.]" if re.search(r"\d[-.]", parts[0]) else r"[-.]", parts[0])[0]
    return [*parts, start, *map(unquote, re.findall("=([^&]+)", query)[:_MAX_PIECES])]


def _other_lengths(
    source: Source, column: str, texts: Entries, width: int, any_found: bool
) -> Iterator[Entries]:
    """Yield the entries completed or cut to the `width` that all the column's identifiers have.

    Letter case counts here, as a short form often rests on it.
    """
    lengths = {len(text) for text in texts if text and " " not in text}
    for length in sorted(size for size in lengths if _SHORTEST_FORM <= size < width)[:_MAX_PIECES]:
        yield from _stored_as(source, column, partial(pc.utf8_slice_codeunits, start=0, stop=length), [texts])
    if not any_found and len(lengths) == 1 and min(lengths) > width >= _SHORTEST_FORM:
        yield [text and text[:width] for text in texts]


def undecorated(lines: Entries) -> list[str | None]:
    """Strip numbers and bullets from the front of lines, and a song's length from the end.

    A plain number may belong to the name, as in ``21 Guns``, so it goes only if most lines have one.
    """
    bare = [line and _BULLET.sub("", line) for line in lines]
    for pattern in _NUMBER, _LENGTH:
        having = [line for line in lines if line and pattern.search(line)]
        if len(having) > max(1, len(lines) / 2):
            bare = [line and pattern.sub("", line) for line in bare]
    return bare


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
    columns = {name: scalars(found.rows[name]).to_pylist() for name in scalar_names(found.rows.schema)}

    @cache
    def cells(row: int) -> dict[str, str]:
        texts = {
            folded(str(column[row])): name for name, column in columns.items() if column[row] is not None
        }
        return {text[:4]: name for text, name in texts.items() if re.match(r"\d{4}-\d\d", text)} | texts

    hits: list[dict[int, None]] = [{} for _ in range(entries)]
    by_part, on = iter(found.hits), Counter[tuple]()
    for entry, parts in cuts:
        wanted = list(map(folded, parts))
        for row in chain.from_iterable(islice(by_part, len(parts))):
            used = dict.fromkeys(cells(row).get(part) for part in wanted)
            if len(used) > 1 and None not in used:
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
