"""Finding the fields in a column of structs, maps or JSON objects."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells, column_type, is_nested, plain, storage_of
from pcquery.arrow.fields import json_object, under
from pcquery.data.profile.texts import MOSTLY, Texts
from pcquery.rules.columns import Column, ValueType
from pcquery.rules.expressions import Field
from pcquery.rules.expressions.cells import JSON_KEY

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
