"""Read the links that a person types, such as ``orders.customer_id=customers.id``."""

import re
from collections.abc import Sequence

from pcquery.data.profile.column_names import resolve
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import option, warn
from pcquery.rules.links import Link
from pcquery.rules.typed_names import find_name, without_schema
from pcquery.sql.names import join_name, split_name

_QUOTED = r'"(?:[^"]|"")*"|`(?:[^`]|``)*`'
_USAGE = "write it as orders.customer_id=customers.id, or with several columns as a.(x,y)=b.(x,y)"


def given_links(texts: Sequence[str], source: Source) -> list[Link]:
    """Parse and resolve the links that a person typed.

    Data in memory has no name, so it goes by whichever name in the links is not that of another table.
    """
    assert source.siblings is not None
    siblings = source.siblings
    own, links = siblings.own_name(), []

    def resolved(table: str, key: Sequence[str]) -> tuple[str, tuple[str, ...]]:
        nonlocal own
        if not find_name(table, [own]):
            try:
                name = siblings.named(table)
                return name, _resolve_key(name, siblings.source(name), key)
            except InputError:
                if own or find_name(table, siblings.columns(), without_schema):
                    raise
                own = table
        return siblings.own_name(), _resolve_key(table, source, key)

    for text in texts:
        child, parent = (resolved(*side) for side in _parse_link(text))
        if child == parent:
            raise InputError(f"The link {text!r} joins a column with itself; {_USAGE}.")
        if not (child[0] or parent[0]):
            raise InputError(
                f"The link {text!r} leads back to the data; "
                f"pass that among {option('related')} too, as {own!r}."
            )
        links.append(Link(*child, *parent, "given"))
    return links


def is_readable(link: str, source: Source) -> bool:
    """Tell whether a link that a concept remembers can still be resolved, and warn if not."""
    try:
        return bool(given_links([link], source))
    except InputError:
        warn(f"The link {link} names a table or a column that is gone, so it is not followed; restore that.")
        return False


def _resolve_key(table: str, source: Source, key: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(resolve(name, source.schema) for name in key)
    except InputError as error:
        raise InputError(f"In a link to {table!r}: {error}") from None


def _parse_link(text: str) -> list[tuple[str, list[str]]]:
    """Return the table and the columns on each side. SQL's ``a.x = b.x AND a.y = b.y`` is read too."""
    pairs = [_split(text, "=")]
    if len(pairs[0]) != 2:
        pairs = [_split(equation, "=") for equation in _split(text, r",|&|\s(?i:and)\s")]
    if all(len(pair) == 2 for pair in pairs):
        left, right = map(_parse_side, zip(*pairs, strict=True))
        if left and right and len(left[1]) == len(right[1]):
            return [left, right]
    raise InputError(f"The link {text!r} cannot be read; {_USAGE}.")


def _parse_side(texts: Sequence[str]) -> tuple[str, list[str]] | None:
    """Return the table and its columns, or None unless the texts name exactly one table."""
    bare = re.sub(rf"({_QUOTED})|[()]", r"\1", ",".join(texts))
    names = [_split(name, r"\.") for name in _split(bare, "[,+]")]
    tables = {".".join(parts[:-1]) for parts in names if parts[1:]}
    if len(tables) != 1 or not all(all(parts) for parts in names):
        return None
    table = join_name(split_name(tables.pop()))
    return (table, [split_name(parts[-1])[0] for parts in names]) if table else None


def _split(text: str, separator: str) -> list[str]:
    """Split a text at the separators that are not in quotes."""
    masked = re.sub(_QUOTED, lambda found: "q" * len(found[0]), text)
    edges = [0, *(edge for found in re.finditer(separator, masked) for edge in found.span()), len(text)]
    return [text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True)]
