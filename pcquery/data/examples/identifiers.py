"""Find an identifier in another form: inside a link or a spreadsheet's ``="..."``, or shorter or longer."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type, plain
from pcquery.data.examples.finding import Found, find
from pcquery.data.source import Source

Entries = Sequence[str | None]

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


def by_identifier(source: Source, column: str, values: pa.Array, sample: Callable[[], pa.Table]) -> Found:
    """Look values up as they are, and the rest in whichever other form finds the most.

    `sample` draws rows of the source, and is called only if some text is not found as it is.
    """
    found = find(source, pa.table({column: values}))
    texts = [value.strip() if isinstance(value, str) else None for value in found.rest(values.to_pylist())]
    if not any(texts):
        return found

    def looked_up(entries: Entries) -> Found:
        return find(source, pa.table({column: pa.array(entries, pa.string())}))

    forms = list(_unwrapped(texts))
    tries = list(map(looked_up, forms))
    if column_type(source.schema.field(column)) == "text":
        stored, bare = plain(sample()[column]).drop_null(), forms[0] if forms else texts
        if extractors := _extractors(stored):
            for extract in extractors:
                tries += map(looked_up, stored_as(source, column, extract, [texts, *forms]))
        elif len(widths := pc.unique(pc.utf8_length(stored))) == 1:
            tries += map(looked_up, _other_lengths(source, column, bare, widths[0].as_py(), any(found.hits)))
    return found.otherwise(max(tries, key=lambda tried: tried.different)) if tries else found


def stored_as(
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
        yield from stored_as(source, column, partial(pc.utf8_slice_codeunits, start=0, stop=length), [texts])
    if not any_found and len(lengths) == 1 and min(lengths) > width >= _SHORTEST_FORM:
        yield [text and text[:width] for text in texts]
