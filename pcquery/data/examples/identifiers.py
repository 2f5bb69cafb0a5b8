"""An identifier in another form: inside a link or a spreadsheet's ``="..."``, or shorter or longer."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import column_type, plain
from pcquery.data.examples.finding import Found, find
from pcquery.data.source import Source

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
