"""Names of columns, as people type them."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.errors import InputError, suggestion
from pcquery.rules.text import folded


def resolve(name: str, schema: pa.Schema) -> str:
    """The column that a person means: the one of that name, or else the only one in another case."""
    if schema.get_all_field_indices(name):
        return name
    alike = [other for other in schema.names if folded(other) == folded(name)]
    if len(alike) > 1:
        raise InputError(f"Column {name!r} could be {' or '.join(map(repr, alike))}; spell it exactly.")
    if not alike:
        shown = ", ".join(map(repr, schema.names[:12])) + (" and more" if len(schema) > 12 else "")
        raise InputError(
            f"There is no column {name!r}; {suggestion(name, schema.names, f'choose from {shown}.')}"
        )
    return alike[0]


def column_signature(schema: pa.Schema) -> tuple[tuple[str, str], ...]:
    """Each column's name and type."""
    return tuple((field.name, column_type(field) or "") for field in schema)


def renamings(before: Sequence[tuple[str, str]], schema: pa.Schema) -> dict[str, str]:
    """The new name of each column that is gone, where a new one of its type stands in its place."""
    now, found = column_signature(schema), {}
    old_names, new_names = [name for name, _ in before], schema.names
    for change, start, stop, first, last in SequenceMatcher(None, old_names, new_names, False).get_opcodes():
        if change == "replace" and (
            stop - start == last - first or (last == len(now) and stop - start < last - first)
        ):
            for (old, old_type), (new, new_type) in zip(before[start:stop], now[first:last], strict=False):
                if old_type == new_type and old not in new_names and new not in old_names:
                    found[old] = new
    return found


def name_words(name: str) -> list[str]:
    """In lower case: "player" and "id" for playerID or player_id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())
