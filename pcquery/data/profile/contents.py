"""Finding the fields in a column of structs, maps or JSON objects.

What a column of text holds: dates, tags, paths, prose, names or categories.

Every test looks at the different values and their counts, so none depends on the order of rows.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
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
from pcquery.rules.expressions.cells import JSON_KEY

FEW = 20  # so few different values are categories, whatever they look like
MOSTLY = 0.9
# Marks between tags. Those that names, addresses and paths hold too need more evidence.
_RARE_MARKS = ("\\\u2400", "\\\\", "\x1f", ";", "|", "::", "\u2022", "\u00b7", "\u3001", "\uff0c")
SEPARATORS = (*_RARE_MARKS, ",", "/", "\\", "\n")

PHRASE = 4  # words, from which the pieces are prose and no tags
_ISO_PATTERN = r"^\d{4}(-(0\d|1[0-2])(-[0-3]\d([T ]\d\d:\d\d.*)?)?)?$"
_FIGURE = rf"^\W*({MONEY}|PT|{NAMES_IN_DATES})?[^\pL\d]*\d.{{0,40}}$|^{NAMES_IN_DATES},? {NAMES_IN_DATES} \d"
_PROBES = 100
_YEAR_OR_MORE = r"^(1[89]|20)\d\d$|^\d{4}-"
_PATH = r"^([A-Za-z][\w+.-]*://|[A-Za-z]:[\\/]|[~.]{0,2}[\\/]\S)|[\\/].*\.[A-Za-z]\w{1,4}$"


@dataclass(frozen=True)
class Texts:
    """The different values of a column that are neither null nor empty, and the rows that hold each."""

    values: pa.Array
    counts: np.ndarray

    @classmethod
    def of(cls, array: Cells) -> "Texts":
        counted = pc.value_counts(array)
        counted = counted.filter(pc.not_equal(counted.field("values"), ""))
        return cls(counted.field("values"), counted.field("counts").to_numpy())

    @cached_property
    def rows(self) -> int:
        return int(self.counts.sum())

    def share(self, marked: pa.Array) -> float:
        """The share of the rows whose value is marked."""
        return float(self.counts[np.asarray(marked)].sum()) / max(self.rows, 1)

    def mostly(self, pattern: str) -> bool:
        # Enough rows that fail settle the matter, and the first fifth of the values often holds them.
        head = len(self.values) // 5 + 1
        failed = ~np.asarray(pc.match_substring_regex(self.values[:head], pattern))
        if self.counts[:head][failed].sum() > (1 - MOSTLY) * self.rows + 1:
            return False
        return self.share(pc.match_substring_regex(self.values, pattern)) >= MOSTLY


def date_formats(texts: Texts) -> list[str]:
    """The formats that fit the most rows, if they fit nearly all. Two leave day and month in doubt."""
    if texts.mostly(_ISO_PATTERN):
        dated = texts.share(pc.match_substring_regex(texts.values, _YEAR_OR_MORE)) >= MOSTLY
        return [ISO] if dated else []
    if not texts.mostly(DAY):
        return []
    patterns = day_patterns(texts.values)
    shares = {each: texts.share(plausible_times(texts.values, each).is_valid()) for each in patterns}
    best = [each for each, share in shares.items() if share == max(shares.values()) >= MOSTLY]
    return best if any("%m" in each for each in best) else best[:1]  # May is short and long


def are_figures(texts: Texts) -> bool:
    """Amounts, lengths or dates that a file's reader would have typed, but that a rule cannot read as text.

    Plain digits may be codes, and so may decimals that are all as long before their point, like ``250.01``.
    """
    if len(texts.values) <= FEW or not texts.mostly(_FIGURE) or texts.mostly(r"^[\d ]+$"):
        return False
    probes = texts.values.sort()[:: len(texts.values) // _PROBES + 1]
    points = pc.find_substring(probes.filter(pc.match_substring(probes, ".")), ".")
    if texts.mostly(r"^\d+(\.\d+)?$") and len(pc.unique(points)) < 2:
        return False
    probes = filled(probes).drop_null()
    return any(
        each.read(probes).null_count < (1 - MOSTLY) * len(probes)
        for each in spellings(probes)
        if pa.types.is_floating(each.type) or pa.types.is_temporal(each.type)
    )


def holds_json_lists(texts: Texts) -> bool:
    if not texts.mostly(r'^\[\s*("|\])'):
        return False
    return all(json_list(text) is not None for text in texts.values.to_pylist())


def are_documents(texts: Texts) -> bool:
    """JSON objects, or arrays of anything but text."""
    return texts.rows > 0 and texts.mostly(r'(?s)^\s*(\{\s*("[^"]*"\s*:.*)?\}|\[\s*([\[{\d-].*)?\])\s*$')


def separator(texts: Texts) -> str | None:
    """The mark between tags, if the column holds tags."""
    if not texts.rows:
        return None
    written = texts.values.buffers()[2].to_pybytes()
    return next((mark for mark in SEPARATORS if mark.encode() in written and _joins_tags(texts, mark)), None)


def _joins_tags(texts: Texts, mark: str) -> bool:
    """Tags come back alone and in other company, while each part of ``Smith, John`` keeps its place."""
    if texts.share(pc.match_substring(texts.values, mark)) < 0.02:
        return False
    lists = split(texts.values, mark)
    tags = lists.flatten().dictionary_encode()
    codes, vocabulary = tags.indices.to_numpy().astype(np.int64), len(tags.dictionary)
    if not vocabulary or vocabulary > max(len(lists), len(codes) / 2, 10 * FEW):
        return False  # names with a guest now and then: splitting them would gain nothing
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
    return (len(texts.values) > FEW or len(texts.values) == texts.rows) and texts.mostly(_PATH)


def are_prose(texts: Texts) -> bool:
    if len(texts.values) <= FEW or pc.mean(pc.binary_length(texts.values)).as_py() < 50:
        return False
    return pc.mean(pc.count_substring(texts.values, " ")).as_py() >= 9


def seldom_repeat(texts: Texts, rows: int) -> bool:
    """Whether values belong to single rows, as titles and identifiers do, of so many `rows` in all."""
    different = len(texts.values)
    if different <= FEW:
        return different == rows
    return different > 0.75 * texts.rows and texts.counts[texts.counts >= 5].sum() < 0.1 * texts.rows


def are_codes(texts: Texts) -> bool:
    """Whether the values are identifiers, rather than names that a person reads."""
    return texts.mostly(r"^[^\s]*[\d:][^\s]*$|^[^\s]{20,}$")


MAX_FIELDS = 100  # of a column, the most often filled
_MAX_DEPTH = 4
_READ_OBJECTS = 5000  # different ones, which show every key that is common enough to learn from
_JSON_TYPES: dict[type, ValueType] = {str: "text", float: "float64", bool: "boolean", list: "list"}


def fields_in(column: pa.Field, cells: Cells) -> list[Field]:
    """Empty for any other column."""
    if is_nested(column.type):
        found = Counter(dict(_nested(Field(Column(column.name, "nested"), (), "nested"), plain(cells))))
    elif column_type(column) == "text" and b"{" in bytes((texts := plain(cells)).buffers()[2] or b""):
        found = _in_json(Column(column.name, "text", storage_of(column)), Texts.of(texts))
    else:
        return []
    ranked = sorted(found, key=lambda field: (-found[field], field.name))
    one_type_each = {field.keys: field for field in reversed(ranked)}
    return [field for field in ranked if one_type_each[field.keys] == field][:MAX_FIELDS]


def _nested(parent: Field, cells: pa.Array) -> Iterator[tuple[Field, int]]:
    """Each field under a struct or a map, with the number of rows that have it."""
    if pa.types.is_struct(cells.type):
        children = zip((each.name for each in cells.type), cells.flatten(), strict=True)
    else:
        parent = replace(parent, map_keys=(*parent.map_keys, len(parent.keys)))
        keys = pc.value_counts(
            plain(cells.cast(pa.list_(cells.type.field(0))).flatten().field(0))
        ).to_pylist()
        common = [
            each["values"]
            for each in sorted(keys, key=lambda each: (-each["counts"], each["values"]))[:MAX_FIELDS]
        ]
        children = zip(common, (under(cells, key) for key in common), strict=True)
    for key, child in children:
        field = replace(parent, keys=(*parent.keys, key))
        if is_nested(child.type) and len(field.keys) < _MAX_DEPTH:
            yield from _nested(field, child)
        elif (kind := column_type(pa.field("", child.type))) and child.null_count < len(child):
            yield replace(field, holds=kind), len(child) - child.null_count


def _in_json(column: Column, texts: Texts) -> Counter[Field]:
    if not texts.rows or not texts.mostly(r"^\s*\{\s*[\"}]"):
        return Counter()
    ordered = texts.values.sort()
    objects = list(map(json_object, ordered[:: len(ordered) // _READ_OBJECTS + 1].to_pylist()))
    if objects.count(None) > (1 - MOSTLY) * len(objects) + 1:
        return Counter()
    paths = Counter(path for each in objects if each for path in _leaves(each, ()))
    return Counter({Field(column, keys, kind): count for (keys, kind), count in paths.items()})


def _leaves(node: dict[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], ValueType]]:
    for key, value in node.items():
        if not JSON_KEY.fullmatch(key):
            continue
        if isinstance(value, dict) and len(keys) + 1 < _MAX_DEPTH:
            yield from _leaves(value, (*keys, key))
        elif type(value) in _JSON_TYPES:
            yield (*keys, key), _JSON_TYPES[type(value)]
