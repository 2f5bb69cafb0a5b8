"""Links as people type them."""

import re
from collections.abc import Sequence

from pcquery.data.profile.column_names import resolve
from pcquery.data.source import Source
from pcquery.errors import InputError, warn
from pcquery.files.folders import table_called
from pcquery.rules.links import Link
from pcquery.sql.names import join_name, split_name

_QUOTED = r'"(?:[^"]|"")*"|`(?:[^`]|``)*`'
_USAGE = "write it as orders.customer_id=customers.id, or with several columns as a.(x,y)=b.(x,y)"


def given_links(texts: Sequence[str], source: Source) -> list[Link]:
    """Data with no name goes by whichever name in the links is not that of another table."""
    assert source.siblings is not None
    siblings = source.siblings
    own, links = siblings.own_name(), []

    def resolved(table: str, key: Sequence[str]) -> tuple[str, tuple[str, ...]]:
        nonlocal own
        if table.casefold() != own.casefold():
            try:
                name = siblings.named(table)
                return name, _columns(name, siblings.source(name), key)
            except InputError:
                if own or table_called(table, siblings.columns()):
                    raise
                own = table
        return siblings.own_name(), _columns(table, source, key)

    for text in texts:
        child, parent = (resolved(*side) for side in _sides(text))
        if child == parent:
            raise InputError(f"The link {text!r} joins a column with itself; {_USAGE}.")
        if not (child[0] or parent[0]):
            raise InputError(
                f"The link {text!r} leads back to the data; pass that among related too, as {own!r}."
            )
        links.append(Link(*child, *parent, "given"))
    return links


def is_readable(link: str, source: Source) -> bool:
    """Of a link that a concept remembers."""
    try:
        return bool(given_links([link], source))
    except InputError:
        warn(f"The link {link} names a table or a column that is gone, so it is not followed; restore that.")
        return False


def _columns(table: str, source: Source, key: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(resolve(name, source.schema) for name in key)
    except InputError as error:
        raise InputError(f"In a link to {table!r}: {error}") from None


def _sides(text: str) -> list[tuple[str, list[str]]]:
    """The table and the columns on each side. Also as in SQL: ``a.x = b.x AND a.y = b.y``."""
    halves = _split(text, "=")
    pairs = (
        [halves] if len(halves) == 2 else [_split(each, "=") for each in _split(text, r",|&|\s(?i:and)\s")]
    )
    sides = [_side([pair[place] for pair in pairs]) for place in (0, 1)] if {*map(len, pairs)} == {2} else []
    if not sides or not all(table for table, _ in sides) or len(sides[0][1]) != len(sides[1][1]):
        raise InputError(f"The link {text!r} cannot be read; {_USAGE}.")
    return sides


def _side(texts: Sequence[str]) -> tuple[str, list[str]]:
    bare = re.sub(rf"({_QUOTED})|[()]", r"\1", ",".join(texts))
    names = [_split(each, r"\.") for each in _split(bare, "[,+]")]
    tables = {".".join(parts[:-1]) for parts in names if parts[1:]}
    if len(tables) != 1 or not all(all(parts) for parts in names):
        return "", []
    return join_name(split_name(tables.pop())), [split_name(parts[-1])[0] for parts in names]


def _split(text: str, separator: str) -> list[str]:
    """At the separators that are not in quotes."""
    masked = re.sub(_QUOTED, lambda found: "q" * len(found[0]), text)
    edges = [0, *(edge for found in re.finditer(separator, masked) for edge in found.span()), len(text)]
    return [text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True)]
