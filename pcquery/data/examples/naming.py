"""Finding rows by what people call them: an identifier, a title, ``Artist - Title`` or a file's path.

Lines as people write them: what stands around a name, and how a line falls into parts.

An identifier in another form: inside a link or a spreadsheet's ``="..."``, or shorter or longer.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain, islice, takewhile
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type, plain
from pcquery.data.examples.finding import Found, find, scalars
from pcquery.data.examples.lists import local_path
from pcquery.data.profile.contents import FEW, Texts, are_codes
from pcquery.data.profile.roles import ID_NAME, NAMES, PATHS, identifying_columns, title_columns
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.text import folded

DASH = re.compile(r"\s+[-\u2013\u2014]\s+")
_JOINER = re.compile(r"\s+(?:by|[/|])\s+|:\s+")
_MARKER = re.compile(r"^(#?\d{1,4}[.):]|#\d{1,4}|[(\[]\d{1,4}[)\]]|[-*\u2022](\s+\[[ xX]\])?)\s+")
_NUMBER = re.compile(r"^\d{1,4}(\s+[-\u2013\u2014]\s+|\s+|[.)](?=\D))")
_LENGTH = re.compile(r"\s+(-\s+)?[(\[]?\d{1,2}:\d\d(:\d\d)?[)\]]?$")
_YEAR = re.compile(r"\s*\((1[89]|20)\d\d\)$")
_BRACKETED = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")
_QUOTES = '"\u201c\u201d'
_MAX_PARTS = 5


def undecorated(lines: Sequence[str | None]) -> list[str | None]:
    """Without numbers and bullets in front, and a song's length at the end.

    A plain number may belong to the name, as in ``21 Guns``, so it goes only if most lines have one.
    """
    bare = [line and _MARKER.sub("", line) for line in lines]
    for pattern in _NUMBER, _LENGTH:
        having = [line for line in lines if line and pattern.search(line)]
        if len(having) > max(1, len(lines) / 2):
            bare = [line and pattern.sub("", line) for line in bare]
    return bare


def without_years(lines: Sequence[str | None]) -> list[str | None]:
    return [line and _YEAR.sub("", line) for line in lines]


def partings(line: str) -> list[list[str]]:
    """The ways to cut a line into several parts."""
    ways = [DASH.split(line), line.split(", ")]
    ways += [[line[: mark.start()], line[mark.end() :]] for mark in _JOINER.finditer(line)][:_MAX_PARTS]
    if bracketed := _BRACKETED.fullmatch(line):
        ways += [[*DASH.split(bracketed[1]), bracketed[2]], [bracketed[1], bracketed[2]]]
    if len(words := line.split()) <= _MAX_PARTS:
        ways += [[" ".join(words[:cut]), " ".join(words[cut:])] for cut in range(1, len(words))]
    ways = [each for each in ways if 1 < len(each) <= _MAX_PARTS]
    unquoted = ([part.strip(_QUOTES) for part in each] for each in ways)
    return ways + [each for each in unquoted if each not in ways]


Entries = Sequence[str | None]

MAX_SCANNED = 2_000_000  # rows, of which one column is fetched to be compared here
_WRAPPED = r'^="(.*)"$'
_LINK = r"^([A-Za-z][\w+.-]*://|([a-z\d-]+\.)+[a-z]{2,}/|[a-z]+:[a-z]+:)"
# Where a stored link has its identifier: in its last piece, at the start of that, before it, or in the query.
_CORES = (
    r"^[^?#]*[/:]([^/:?#]+)/?([?#].*)?$",
    r"^[^?#]*/(\d+)[-.][^/?#]+/?([?#].*)?$",
    r"^[^?#]*/([^/?#]+)/[^/?#]+/?([?#].*)?$",
    r"^[^?#]*\?[^=]*=([^&#]+).*$",
)
_PLACES = 4  # of a link's pieces, from its end
_SHORTEST_FORM = 7  # characters; a shorter start would fit other identifiers by accident


def by_identifier(source: Source, column: str, values: pa.Array, sample: Callable[[], pa.Table]) -> Found:
    """As they are; and those that are not found so, in whichever other form finds the most."""
    found = find(source, pa.table({column: values}))
    texts = [each.strip() if isinstance(each, str) else None for each in found.rest(values.to_pylist())]
    if not any(texts):
        return found

    def looked_up(entries: Entries) -> Found:
        return find(source, pa.table({column: pa.array(entries, pa.string())}))

    forms = list(_unwrapped(texts))
    tries = list(map(looked_up, forms))
    if column_type(source.schema.field(column)) == "text":
        stored, bare = plain(sample()[column]).drop_null(), forms[0] if forms else texts
        if cores := _cores(stored):
            for core in cores:
                tries += map(looked_up, stored_as(source, column, core, [texts, *forms]))
        elif len(widths := pc.unique(pc.utf8_length(stored))) == 1:
            tries += map(looked_up, _other_lengths(source, column, bare, widths[0].as_py(), any(found.hits)))
    return found.otherwise(max(tries, key=lambda each: each.different)) if tries else found


def stored_as(
    source: Source, column: str, form: Callable[[pa.Array], pa.Array], lists: Sequence[Entries]
) -> Iterator[Entries]:
    """Each list with its entries as the column spells them, where just one of its values has that form."""
    if source.count() <= MAX_SCANNED:
        stored = pc.unique(plain(source.only([column]).head(None)[column])).drop_null()
        forms = form(stored)
        counts = pc.value_counts(forms)
        alone = pc.is_in(forms, counts.field("values").filter(pc.equal(counts.field("counts"), 1)))
        for entries in lists:
            places = pc.index_in(pa.array(entries, pa.string()), forms.filter(alone))
            yield stored.filter(alone).take(places).to_pylist()


def _cores(stored: pa.Array) -> list[Callable[[pa.Array], pa.Array]]:
    """The ways to cut these values short that still tell most of them apart."""
    if not pc.match_substring_regex(stored, f"{_LINK}|{_WRAPPED}").true_count:
        return []
    cores: list[Callable[[pa.Array], pa.Array]] = []
    seen = [stored]
    for core in (partial(_core, pattern) for pattern in _CORES):
        short = core(stored)
        if len(pc.unique(short)) > len(pc.unique(stored)) / 2 and not any(map(short.equals, seen)):
            cores.append(core)
            seen.append(short)
    return cores


def _core(pattern: str, texts: pa.Array) -> pa.Array:
    """Without a wrapper, and of a link just one piece."""
    texts = pc.replace_substring_regex(texts, _WRAPPED, r"\1")
    piece = pc.replace_substring_regex(texts, pattern, r"\1")
    return pc.if_else(pc.match_substring_regex(texts, _LINK), piece, texts)


def _unwrapped(texts: Entries) -> Iterator[Entries]:
    """The entries without wrappers, and each link as the same one of its pieces."""
    pieces = [_pieces(text) if text else [] for text in texts]
    for place in range(max(map(len, pieces))):
        form = [each[min(place, len(each) - 1)] if each else None for each in pieces]
        if form != list(texts):
            yield form


def _pieces(text: str) -> list[str]:
    """The likeliest first: the path from its end, the start of its last part, and the query's values."""
    text = re.sub(_WRAPPED, r"\1", text).removeprefix("'").removeprefix("<").removesuffix(">")
    if not re.match(_LINK, text):
        return [text]
    path, _, query = re.sub("#!?/", "", text).partition("#")[0].partition("?")  # a web app's path follows #
    parts = [unquote(each) for each in reversed(re.split("[/:]", path)) if each][:_PLACES]
    start = re.split(r"(?<=\d)[-.]" if re.search(r"\d[-.]", parts[0]) else r"[-.]", parts[0])[0]
    return [*parts, start, *map(unquote, re.findall("=([^&]+)", query)[:_PLACES])]


def _other_lengths(
    source: Source, column: str, texts: Entries, width: int, any_found: bool
) -> Iterator[Entries]:
    """For identifiers of one width. Letter case counts here, as a short form often rests on it."""
    lengths = {len(text) for text in texts if text and " " not in text}
    for length in sorted(each for each in lengths if _SHORTEST_FORM <= each < width)[:_PLACES]:
        yield from stored_as(source, column, partial(pc.utf8_slice_codeunits, start=0, stop=length), [texts])
    if not any_found and len(lengths) == 1 and min(lengths) > width >= _SHORTEST_FORM:
        yield [text and text[:width] for text in texts]


_NAMING_CELLS = 300_000
_ANCHORS = 3  # columns in which a line's parts are looked up
_CREDITS = re.compile(r"\s*[,;]\s*|\s+(?:&|feat\.|ft\.)\s+")


class Names:
    """The ways in which the rows of a source can be named, judged from a sample on first use."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def sample(self) -> pa.Table:
        return self.source.sample(max(1000, _NAMING_CELLS // len(self.source.schema)))

    @cached_property
    def kinds(self) -> dict[str, str]:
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
        """Identifiers of something that has several rows, as a customer has in a table of payments."""

        def identifies(name: str) -> bool:
            cells = plain(self.sample[name])
            if len(pc.unique(cells)) <= FEW:
                return False
            return bool(ID_NAME.search(name)) or (cells.type == pa.string() and are_codes(Texts.of(cells)))

        whole = (each.name for each in self.source.schema if column_type(each) in ("text", "integer"))
        return [name for name in whole if name not in self.kinds and identifies(name)]

    def by_identifier(self, column: str, entries: pa.Array) -> Found:
        """The sample is drawn only if some text is not found as it is."""
        return by_identifier(self.source, column, entries, lambda: self.sample)

    def by_words(self, lines: Entries, alone: Sequence[str]) -> Found:
        """Lines as people write them, numbered or not. One cell may do, if it is of a column in `alone`."""
        found = self.by_artist_and_title(lines)
        bare = undecorated(lines)
        unnumbered = [each if each != line else None for each, line in zip(bare, lines, strict=True)]
        if any(found.rest(unnumbered)):
            found = found.otherwise(self.by_artist_and_title(found.rest(unnumbered)))
            found = found.otherwise(self.by_any(pa.array(found.rest(unnumbered), pa.string()), alone)[0])
        found = found.otherwise(self.by_parts(found.rest(bare)))
        if not any(found.hits) and (undated := without_years(bare)) != bare:
            found = self.by_any(pa.array(undated, pa.string()), alone)[0].otherwise(
                self.by_artist_and_title(undated)
            )
        return found

    def by_parts(self, lines: Entries) -> Found:
        """Lines whose parts are cells of one row: ``Artist - Album - Title``, ``Title (Year)``, a name."""
        cuts = [(entry, parts) for entry, line in enumerate(lines) if line for parts in partings(line)]
        wanted = pa.array([part for _, parts in cuts for part in parts], pa.string())
        best = Found.nothing(self.source, len(lines))
        if not cuts:
            return best
        texts = [each.name for each in self.source.schema if column_type(each) == "text"]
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
            best = max(best, found, key=lambda each: each.score[::-1])
        return best

    def by_any(self, entries: pa.Array, columns: Sequence[str]) -> tuple[Found, tuple[str, ...]]:
        """By whichever column holds most of the entries, and that column if it is a key."""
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
        """Entries of two names around a dash, in either order. A name may hold a dash of its own."""
        cuts = [
            (entry, line[: dash.start()], line[dash.end() :])
            for entry, line in enumerate(lines)
            if line
            for dash in list(DASH.finditer(line))[:4]
        ]
        if not cuts:
            return Found.nothing(self.source, len(lines))
        cuts += [(entry, right, left) for entry, left, right in cuts]
        texts = [field.name for field in self.source.schema if column_type(field) == "text"]
        tries = [Found.nothing(self.source, len(lines))]
        for title in self.titles or texts[:8]:
            found = find(self.source, pa.table({title: [right for _, _, right in cuts]}))
            tries += [_credited(found, cuts, len(lines), title, other) for other in texts if other != title]
        return max(tries, key=lambda found: found.score[::-1])

    def by_path(self, paths: Entries) -> Found:
        """Files by their path, which may start from another folder or another machine."""
        found = Found.nothing(self.source, len(paths))
        decoded = [path and unquote(local_path(path)) for path in paths]
        for name in self.of_kind(PATHS):
            known = plain(self.sample[name]).drop_null()
            is_encoded = pc.match_substring_regex(known, "^file:|%[0-9A-F]{2}").true_count > 0
            roots = (_decoded(known) if is_encoded else known).to_pylist()
            lists = [
                each
                for given in dict.fromkeys(map(tuple, (paths, decoded)))
                for each in _rerooted(given, roots)
            ]
            for spelled in chain(
                lists[:1], stored_as(self.source, name, _decoded, lists) if is_encoded else lists[1:]
            ):
                if not all(found.hits):
                    found = found.otherwise(
                        find(self.source, pa.table({name: pa.array(spelled, pa.string())}))
                    )
        return found


def _decoded(paths: pa.Array) -> pa.Array:
    texts = (unquote(path) if (local := local_path(path)) == path else local for path in paths.to_pylist())
    return pa.array([unicodedata.normalize("NFC", text) for text in texts], pa.string())


def _rerooted(paths: Entries, known: list[str]) -> list[Entries]:
    """The paths, and then ever less of their ends under the folder that the known ones share."""
    parts = [re.split(r"[\\/]", unicodedata.normalize("NFC", path)) if path else [] for path in paths]
    slash = "\\" if "\\" in known[0] else "/"
    levels = zip(*(path.split(slash)[:-1] for path in known), strict=False)
    root = "".join(level[0] + slash for level in takewhile(lambda level: len(set(level)) == 1, levels))
    ends = (
        [root + slash.join(each[-depth:]) if len(each) >= depth else None for each in parts]
        for depth in range(min(8, max(map(len, parts))), 0, -1)
    )
    return [paths, *ends]


def _with_all_parts(found: Found, cuts: list[tuple[int, list[str]]], entries: int) -> Found:
    """`found` has hits for each part of each cut. A date stands for its year too."""
    names = [each.name for each in found.rows.schema if column_type(each) not in (None, "list")]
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


def _credited(found: Found, cuts: list[tuple[int, str, str]], entries: int, title: str, artist: str) -> Found:
    """Of the rows with a line's title, those that credit its artist most exactly."""
    titles, artists = (plain(found.rows[name]).fill_null("").to_pylist() for name in (title, artist))
    grades: list[dict[int, int]] = [{} for _ in range(entries)]
    for (entry, left, right), rows in zip(cuts, found.hits, strict=True):
        for row in rows:
            wanted, held = folded(left), folded(artists[row])
            if wanted == held:
                grades[entry][row] = 2 if (left, right) == (artists[row], titles[row]) else 1
            elif set(_CREDITS.split(wanted)) <= set(_CREDITS.split(held)):
                grades[entry].setdefault(row, 0)
    hits = [[row for row in each if each[row] == max(each.values())] for each in grades]
    return Found(found.rows, hits, (artist, title))
