"""Names of columns, as people type them."""

import unicodedata

import pyarrow as pa

from pcquery.errors import InputError, suggestion

STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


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


def folded(name: str) -> str:
    """A name without its letter case, spare spaces, Unicode form and typographer's punctuation."""
    return " ".join(
        unicodedata.normalize("NFKC", unicodedata.normalize("NFD", name).casefold()).split()
    ).translate(STRAIGHT)
