"""Read the fields of structs, maps and JSON objects."""

from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS, by_value, can_hold, is_nested, present
from pcquery.arrow.strings import keep_items, parse_json
from pcquery.rules.columns import Column
from pcquery.rules.expressions import Field

_JSON_TYPES = {
    "text": (str, pa.string()),
    "float64": (float, pa.float64()),
    "boolean": (bool, pa.bool_()),
    "list": (list, TAGS),
}
_REMEMBERED_OBJECTS = 1 << 16  # a batch of rows, so that its text is parsed once for all the fields


def field_values(field: Field, cells: pa.Array) -> pa.Array:
    if cells.type == pa.string():
        return present(by_value(cells, lambda texts: _json_values(field, texts)))
    for key in field.keys:
        cells = under(cells, key)
    if pa.types.is_null(cells.type):
        return cells
    values = present(cells)
    return keep_items(values, values.flatten().is_valid()) if values.type == TAGS else values


def has_field(kind: pa.DataType, field: Field) -> bool:
    """Tell whether a struct or map of this type holds the field."""
    for key in field.keys:
        if not is_nested(kind):
            return kind == pa.null()
        if pa.types.is_struct(kind) and kind.get_field_index(key) < 0:
            return False
        kind = kind.field(key).type if pa.types.is_struct(kind) else kind.item_type
    return can_hold(pa.field("", kind), Column("", field.holds))


@lru_cache(_REMEMBERED_OBJECTS)
def json_object(text: str) -> dict[str, Any] | None:
    """Parse a JSON object, with every number as a float. Any other text gives None."""
    found = parse_json(text)
    return found if isinstance(found, dict) else None


def under(cells: pa.Array, key: str) -> pa.Array:
    """Return what each struct or map holds under a key."""
    if pa.types.is_map(cells.type):
        return pc.map_lookup(cells, pa.scalar(key, cells.type.key_type), "first")
    return (
        cells if pa.types.is_null(cells.type) else pc.struct_field(cells, [cells.type.get_field_index(key)])
    )


def _json_values(field: Field, texts: pa.Array) -> pa.Array:
    wanted, kind = _JSON_TYPES[field.holds]

    def value(text: str) -> Any:
        node: Any = json_object(text)
        for key in field.keys:
            node = node.get(key) if isinstance(node, dict) else None
        if not isinstance(node, wanted):
            return None
        return [item for item in node if isinstance(item, str)] if isinstance(node, list) else node

    return pa.array(list(map(value, texts.to_pylist())), kind)
