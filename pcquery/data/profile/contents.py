"""What a column's cells hold beyond their type: dates, tags, paths, prose, names, or fields of their own.

Every test looks at the distinct values and their counts, so none depends on the order of rows.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import digits
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, column_type, is_nested, plain, storage_of
from pcquery.arrow.nested import json_object, under
from pcquery.arrow.strings import json_list, split
from pcquery.files.spellings import (
    DAY,
    MONEY,
    NAMES_IN_DATES,
    day_patterns,
    filled,
    plausible_times,
    spellings,
)
from pcquery.rules.columns import Column, ValueType
from pcquery.rules.expressions import ISO, Field
from pcquery.rules.expressions.cells import BETWEEN_QUOTES, JSON_KEY, QUOTES

FEW = 20  # so few distinct values are categories, whatever they look like
MOSTLY = 0.9  # the share of the rows that must look alike for the whole column to count as such
PHRASE = 4  # pieces of a text that have this many words on average are prose, and not tags

# These marks may separate tags. The common ones also occur in names and paths, so they need more evidence.
_RARE_MARKS = ("\\\u2400", "\\\\", "\x1f", ";", "|", "::", "\u2022", "\u00b7", "\u3001", "\uff0c")
SEPARATORS = (*_RARE_MARKS, ",", "/", "\\", "\n")

_ISO_PATTERN = r"^\d{4}(-(0\d|1[0-2])(-[0-3]\d([T ]\d\d:\d\d.*)?)?)?$"
_FIGURE = rf"^\W*({MONEY}|PT|{NAMES_IN_DATES})?[^\pL\d]*\d.{{0,40}}$|^{NAMES_IN_DATES},? {NAMES_IN_DATES} \d"
_YEAR_OR_MORE = r"^(1[89]|20)\d\d$|^\d{4}-"
_PATH = r"^([A-Za-z][\w+.-]*://|[A-Za-z]:[\\/]|[~.]{0,2}[\\/]\S)|[\\/].*\.[A-Za-z]\w{1,4}$"
_PROBES = 100  # values that are parsed to tell whether a column holds figures
_MANY_VALUES = 1000  # with fewer, compiling a pattern takes longer than matching it

_MAX_FIELDS = 100  # of one column; the most often filled are kept
_MAX_DEPTH = 4
_READ_OBJECTS = 5000  # so many distinct JSON objects show every key that is common enough to learn from
_JSON_TYPES: dict[type, ValueType] = {str: "text", float: "float64", bool: "boolean", list: "list"}


@dataclass(frozen=True)
class Texts:
    """The distinct values of a column that are neither null nor empty, and how many rows hold each."""

    values: pa.Array
    counts: np.ndarray
    _verdicts: dict[str, bool] = field(default_factory=dict)  # what `mostly` found, by pattern

    @classmethod
    def of(cls, array: Cells) -> "Texts":
        counted = pc.value_counts(array)
        counted = counted.filter(pc.not_equal(counted.field("values"), ""))
        return cls(counted.field("values"), counted.field("counts").to_numpy())

    @cached_property
    def rows(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def _bytes(self) -> bytes:
        return bytes(self.values.buffers()[2] or b"")

    def may_contain(self, mark: str) -> bool:
        """Search all the values at once. False is certain, while True may be a match across two values."""
        return mark.encode() in self._bytes

    def share(self, marked: pa.Array) -> float:
        """Return the share of the rows whose value is marked."""
        return float(self.counts[marked.to_numpy(zero_copy_only=False)].sum()) / max(self.rows, 1)

    def mostly(self, pattern: str, needs: str = "") -> bool:
        """Tell whether nearly all the rows match a pattern.

        `needs` lists characters of which every match has at least one. A column without them is not searched.
        """
        if needs and not any(map(self.may_contain, needs)):
            return False
        if pattern not in self._verdicts:
            self._verdicts[pattern] = self._mostly_match(pattern)
        return self._verdicts[pattern]

    def _mostly_match(self, pattern: str) -> bool:
        if len(self.values) > _MANY_VALUES:
            # Enough rows that fail settle the matter, and the first fifth of the values often holds them.
            head = len(self.values) // 5 + 1
            failed = ~np.asarray(pc.match_substring_regex(self.values[:head], pattern))
            if self.counts[:head][failed].sum() > (1 - MOSTLY) * self.rows + 1:
                return False
        return self.share(pc.match_substring_regex(self.values, pattern)) >= MOSTLY


def date_formats(texts: Texts) -> list[str]:
    """Return the date formats that fit the most rows, if nearly all. Two leave day and month in doubt."""
    if texts.mostly(_ISO_PATTERN, needs=digits):
        dated = texts.share(pc.match_substring_regex(texts.values, _YEAR_OR_MORE)) >= MOSTLY
        return [ISO] if dated else []
    if not texts.mostly(DAY, needs=digits):
        return []
    patterns = day_patterns(texts.values)
    shares = {form: texts.share(plausible_times(texts.values, form).is_valid()) for form in patterns}
    best = [form for form, share in shares.items() if share == max(shares.values()) >= MOSTLY]
    # "May" fits both the short and the long names of months, which is no real doubt.
    return best if any("%m" in form for form in best) else best[:1]


def are_figures(texts: Texts) -> bool:
    """Tell whether the texts are amounts, lengths or dates that only a file's reader knows how to parse.

    Plain numbers that come this far are codes or versions.
    """
    if (
        len(texts.values) <= FEW
        or not texts.mostly(_FIGURE, needs=digits)
        or texts.mostly(r"^[\d ]+(\.\d+)?$")
    ):
        return False
    probes = texts.values.sort()[:: len(texts.values) // _PROBES + 1]
    probes = filled(probes).drop_null()
    return any(
        spelling.read(probes).null_count < (1 - MOSTLY) * len(probes)
        for spelling in spellings(probes)
        if pa.types.is_floating(spelling.type) or pa.types.is_temporal(spelling.type)
    )


def holds_json_lists(texts: Texts) -> bool:
    if not texts.mostly(r'^\[\s*("|\])', needs="["):
        return False
    return all(json_list(text) is not None for text in texts.values.to_pylist())


def are_documents(texts: Texts) -> bool:
    """Tell whether the texts are JSON objects, or JSON arrays of anything but text."""
    return texts.mostly(r'(?s)^\s*(\{\s*("[^"]*"\s*:.*)?\}|\[\s*([\[{\d-].*)?\])\s*$', needs="{[")


def separator(texts: Texts, is_asked: bool = False) -> str | None:
    """Return the mark between tags, if the column holds tags. `is_asked` says that it is known to."""
    for quote in filter(texts.may_contain, QUOTES):
        tag = f"{quote}[^{quote}]+{quote}"
        more = f" *[{''.join(BETWEEN_QUOTES)}]? *{tag}"
        if not pc.match_substring_regex(texts.values, f"^{tag}({more})*$").false_count:
            is_list = is_asked or texts.share(pc.match_substring_regex(texts.values, f"^{tag}{more}")) > 0.02
            return quote if is_list else None
    marks = (mark for mark in SEPARATORS if texts.may_contain(mark) and _joins_tags(texts, mark))
    return next(marks, None) or (" " if _are_spaced_tags(texts, is_asked) else None)


def quote_around_tags(texts: Texts, mark: str) -> str:
    """Return the quote that encloses some of the tags, or an empty text."""
    for quote in filter(texts.may_contain, () if mark in QUOTES else QUOTES):
        if pc.match_substring_regex(split(texts.values, mark).flatten(), f"^{quote}.+{quote}$").true_count:
            return quote
    return ""


def _are_spaced_tags(texts: Texts, is_asked: bool) -> bool:
    """Tell whether spaces separate tags. Unasked, some must be joined up, as login_issue and non-vip are.

    Plain words may as well be those of a name or a phrase, which are searched as words.
    """
    if not texts.may_contain(" ") or not (is_asked or texts.mostly(r"^[^A-Z,;!?]*$", needs="_-:")):
        return False
    pieces = pc.unique(split(texts.values, " ").flatten())
    joined = pc.match_substring_regex(pieces, r"\pL[-_:][\pL\d]").true_count
    return (is_asked or joined >= 0.1 * len(pieces)) and _joins_tags(texts, " ")


def _joins_tags(texts: Texts, mark: str) -> bool:
    """Tell whether a mark separates tags.

    A tag recurs alone and at various places in a list, while each part of ``Smith, John`` keeps its place.
    """
    if texts.share(pc.match_substring(texts.values, mark)) < 0.02:
        return False
    lists = split(texts.values, mark)
    tags = lists.flatten().dictionary_encode()
    codes, vocabulary = tags.indices.to_numpy().astype(np.int64), len(tags.dictionary)
    if not vocabulary or vocabulary > max(len(lists), len(codes) / 2, 10 * FEW):
        return False  # these are names, a few of them with a guest, so splitting would gain nothing
    if pc.mean(pc.count_substring(lists.flatten(), " ")).as_py() + 1 >= PHRASE:
        return False
    if mark in _RARE_MARKS:  # it is enough that pieces come back
        return vocabulary <= 0.9 * len(codes)
    lengths = pc.list_value_length(lists).to_numpy()
    positions = np.arange(len(codes)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    places = np.minimum(positions, 15) * 16 + np.minimum(np.repeat(lengths, lengths), 15)
    pairs, counts = np.unique(codes * 256 + places, return_counts=True)
    in_usual_place = np.zeros(vocabulary, np.int64)
    np.maximum.at(in_usual_place, pairs // 256, counts)
    return bool(in_usual_place.sum() <= (0.93 if lengths.mean() > 2.2 else 0.85) * len(codes))


def are_paths(texts: Texts) -> bool:
    return (len(texts.values) > FEW or len(texts.values) == texts.rows) and texts.mostly(_PATH, needs="/\\")


def are_prose(texts: Texts) -> bool:
    if len(texts.values) <= FEW or pc.mean(pc.binary_length(texts.values)).as_py() < 50:
        return False
    return pc.mean(pc.count_substring(texts.values, " ")).as_py() >= 9


def seldom_repeat(texts: Texts, rows: int) -> bool:
    """Tell whether values belong to single rows, as titles do. `rows` counts the empty cells too."""
    different = len(texts.values)
    if different <= FEW:
        return different == rows
    return different > 0.75 * texts.rows and texts.counts[texts.counts >= 5].sum() < 0.1 * texts.rows


def are_codes(texts: Texts) -> bool:
    """Tell whether the values are identifiers, rather than names that a person reads."""
    return texts.mostly(r"^[^\s]*[\d:][^\s]*$|^[^\s]{20,}$")


def fields_in(column: pa.Field, cells: Cells) -> list[Field]:
    """Find the fields in a column of structs, maps or JSON objects. Any other column has none."""
    if is_nested(column.type):
        found = Counter(dict(_in_nested(Field(Column(column.name, "nested"), (), "nested"), plain(cells))))
    elif column_type(column) == "text" and b"{" in bytes((texts := plain(cells)).buffers()[2] or b""):
        found = _in_json(Column(column.name, "text", storage_of(column)), Texts.of(texts))
    else:
        return []
    ranked = sorted(found, key=lambda inner: (-found[inner], inner.name))
    in_commonest_type = {inner.keys: inner for inner in reversed(ranked)}
    return [inner for inner in ranked if in_commonest_type[inner.keys] == inner][:_MAX_FIELDS]


def _in_nested(parent: Field, cells: pa.Array) -> Iterator[tuple[Field, int]]:
    """Yield each field under a struct or a map, with the number of rows that have it."""
    if pa.types.is_struct(cells.type):
        children = zip((member.name for member in cells.type), cells.flatten(), strict=True)
    else:
        parent = replace(parent, map_keys=(*parent.map_keys, len(parent.keys)))
        keys = plain(cells.cast(pa.list_(cells.type.field(0))).flatten().field(0))
        counts = {entry["values"]: entry["counts"] for entry in pc.value_counts(keys).to_pylist()}
        common = sorted(counts, key=lambda key: (-counts[key], key))[:_MAX_FIELDS]
        children = zip(common, (under(cells, key) for key in common), strict=True)
    for key, child in children:
        inner = replace(parent, keys=(*parent.keys, key))
        if is_nested(child.type) and len(inner.keys) < _MAX_DEPTH:
            yield from _in_nested(inner, child)
        elif (kind := column_type(pa.field("", child.type))) and child.null_count < len(child):
            yield replace(inner, holds=kind), len(child) - child.null_count


def _in_json(column: Column, texts: Texts) -> Counter[Field]:
    if not texts.rows or not texts.mostly(r"^\s*\{\s*[\"}]"):
        return Counter()
    ordered = texts.values.sort()
    objects = list(map(json_object, ordered[:: len(ordered) // _READ_OBJECTS + 1].to_pylist()))
    if objects.count(None) > (1 - MOSTLY) * len(objects) + 1:
        return Counter()
    paths = Counter(path for parsed in objects if parsed for path in _leaves(parsed, ()))
    return Counter({Field(column, keys, kind): count for (keys, kind), count in paths.items()})


def _leaves(node: dict[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], ValueType]]:
    for key, value in node.items():
        if not JSON_KEY.fullmatch(key):
            continue
        if isinstance(value, dict) and len(keys) + 1 < _MAX_DEPTH:
            yield from _leaves(value, (*keys, key))
        elif type(value) in _JSON_TYPES:
            yield (*keys, key), _JSON_TYPES[type(value)]
