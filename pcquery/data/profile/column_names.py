"""The names of a table's columns: which one a person means, which were renamed, and their words."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

import pyarrow as pa

from pcquery.arrow.arrays import column_type, storage_of
from pcquery.rules.columns import Column, ValueType
from pcquery.rules.typed_names import resolve_name


def resolve(name: str, schema: pa.Schema) -> str:
    """Return the column that a person means, or refuse the name."""
    return name if schema.get_all_field_indices(name) else resolve_name(name, schema.names, "column")


def column_named(name: str, schema: pa.Schema) -> Column:
    """Describe the column that a person means. One that no rule can test whole counts as nested."""
    field = schema.field(resolve(name, schema))
    return Column(field.name, column_type(field) or "nested", storage_of(field))


def names_of_type(schema: pa.Schema, *types: ValueType) -> list[str]:
    return [field.name for field in schema if column_type(field) in types]


def scalar_names(schema: pa.Schema) -> list[str]:
    """Name the columns that hold single values which a rule can test."""
    return [field.name for field in schema if column_type(field) not in (None, "list")]


def column_signature(schema: pa.Schema) -> tuple[tuple[str, str], ...]:
    """Return each column's name and type, as a concept stores them."""
    return tuple((field.name, column_type(field) or "") for field in schema)


def renamings(before: Sequence[tuple[str, str]], schema: pa.Schema) -> dict[str, str]:
    """Map each column that is gone to a new one of the same type that stands in its place."""
    now, found = column_signature(schema), {}
    old_names, new_names = [name for name, _ in before], schema.names
    changes = SequenceMatcher(None, old_names, new_names, autojunk=False).get_opcodes()
    for change, old_start, old_stop, new_start, new_stop in changes:
        gone, added = before[old_start:old_stop], now[new_start:new_stop]
        # At the end of the table, further columns may have been appended after the renamed ones.
        lines_up = len(gone) == len(added) or (new_stop == len(now) and len(gone) < len(added))
        if change == "replace" and lines_up:
            for (old, old_type), (new, new_type) in zip(gone, added, strict=False):
                if old_type == new_type and old not in new_names and new not in old_names:
                    found[old] = new
    return found


def name_words(name: str) -> list[str]:
    """Split a name into lower-case words: both playerID and player_id give "player" and "id"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())
