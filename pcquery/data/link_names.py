"""Links as people type them.

Links that the names of tables and columns suggest. Whether their values fit is checked later.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pcquery.data.profile.column_names import name_words, resolve
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.files.paths import table_called
from pcquery.notices import warn
from pcquery.rules.links import Link
from pcquery.sql.nodes import join_name, split_name

_KEY_WORDS = ("id", "key", "code", "no", "num", "number", "uuid")
_TABLE_PREFIXES = ("dim", "fact", "fct", "stg", "tbl", "raw")
_SELF_ROLES = ("parent", "manager", "supervisor", "boss", "referrer", "referredby", "reportsto", "replyto")


def links_by_name(tables: Mapping[str, Sequence[str]]) -> list[Link]:
    """For each column, the likelier parents first. A table with no name has the empty one."""
    by_noun, by_column = defaultdict(list), defaultdict(list)
    for table, columns in tables.items():
        if key := _own_key(table, columns):
            by_noun[_noun(table)].append((table, key))
        for place, column in enumerate(columns):
            words = name_words(column)
            if words != ["id"] and (not place or (words and words[-1] in _KEY_WORDS)):
                by_column["".join(words)].append((table, column))

    def parents(table: str, column: str) -> Iterator[tuple[str, str]]:
        words = name_words(column)
        is_key = len(words) > 1 and words[-1] in _KEY_WORDS
        nouns = words[:-1] if is_key else words
        # As in customer_id, customerid or customer, and then billing_address_id.
        endings = ["".join(nouns[start:]) for start in range(len(nouns) if is_key else 1)]
        named = [
            each
            for noun in (*endings, endings[0].removesuffix("id"))
            if noun
            for each in by_noun.get(noun, ())
        ]
        yield from named
        if "".join(nouns) in _SELF_ROLES and (key := _own_key(table, tables[table])):
            yield table, key
        elif named:  # as campaign_descriptions may be, where campaigns is only a bridge
            alike = by_column.get("".join(words), ())
            yield from (
                each
                for each in alike
                if _noun(each[0]).startswith(endings[0]) and tables[each[0]][0] == each[1]
            )
        else:
            yield from by_column.get("".join(words), ())
            yield from by_noun.get("", ()) if is_key and table else ()

    found = (
        Link(table, (column,), parent, (key,), "guessed")
        for table, columns in tables.items()
        for column in columns
        for parent, key in parents(table, column)
        if (parent, key) != (table, column)
    )
    return list(dict.fromkeys(found))


def is_plain_guess(link: Link) -> bool:
    """Whether the names alone leave little doubt."""
    noun = _noun(link.parent)
    return link.child != link.parent and bool(noun) and f"{noun}id" in "".join(name_words(link.child_key[0]))


def _own_key(table: str, columns: Sequence[str]) -> str | None:
    """Such as id, customer_id or code."""
    spelled = {"".join(name_words(column)): column for column in columns}
    names = (f"{lead}{word}" for word in _KEY_WORDS for lead in (_noun(table), ""))
    return next((spelled[name] for name in names if name in spelled), None)


def _noun(table: str) -> str:
    """What one row of a table is: "customer" for dim_customers."""
    words = name_words(table.rpartition(".")[2])
    plural = "".join(words[1:] if words[1:] and words[0] in _TABLE_PREFIXES else words)
    return re.sub(r"ies$", "y", re.sub(r"(?<=ss|ch|sh|us)es$|(?<=x)es$|(?<![su])(?<!ie)s$", "", plural))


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
