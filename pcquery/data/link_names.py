"""Links that come from names: those that a person types, and those that tables' and columns' names suggest.

Nothing here reads a value. `link_graph` checks whether the values fit.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pcquery.data.profile.column_names import name_words, resolve
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import option, warn
from pcquery.rules.links import Link
from pcquery.rules.typed_names import find_name, without_schema
from pcquery.sql.names import join_name, split_name

_KEY_WORDS = ("id", "key", "code", "no", "num", "number", "uuid")
_TABLE_PREFIXES = ("dim", "fact", "fct", "stg", "tbl", "raw")
_SELF_ROLES = ("parent", "manager", "supervisor", "boss", "referrer", "referredby", "reportsto", "replyto")

_QUOTED = r'"(?:[^"]|"")*"|`(?:[^`]|``)*`'
_USAGE = "write it as orders.customer_id=customers.id, or with several columns as a.(x,y)=b.(x,y)"


def links_by_name(tables: Mapping[str, Sequence[str]]) -> list[Link]:
    """Guess links from the tables' column names, each column's likelier parents first.

    Data in memory has no name, and is listed under the empty one.
    """
    by_noun, by_column = defaultdict(list), defaultdict(list)
    for table, columns in tables.items():
        if key := _own_key(table, columns):
            by_noun[_noun(table)].append((table, key))
        for place, column in enumerate(columns):
            words = name_words(column)
            if words != ["id"] and (not place or (words and words[-1] in _KEY_WORDS)):
                by_column["".join(words)].append((table, column))

    def parents(table: str, column: str) -> Iterator[tuple[str, str]]:
        """Yield each table and key that a column may refer to."""
        words = name_words(column)
        is_key = len(words) > 1 and words[-1] in _KEY_WORDS
        nouns = words[:-1] if is_key else words
        # customer_id, customerid and customer all name customers, and billing_address_id names addresses.
        endings = ["".join(nouns[start:]) for start in range(len(nouns) if is_key else 1)]
        wanted = filter(None, (*endings, endings[0].removesuffix("id")))
        named = [parent for noun in wanted for parent in by_noun.get(noun, ())]
        yield from named
        if "".join(nouns) in _SELF_ROLES and (key := _own_key(table, tables[table])):
            yield table, key
        elif named:  # campaigns may be a mere bridge, while campaign_descriptions has the key
            for parent, key in by_column.get("".join(words), ()):
                if _noun(parent).startswith(endings[0]) and tables[parent][0] == key:
                    yield parent, key
        else:
            yield from by_column.get("".join(words), ())
            if is_key and table:
                yield from by_noun.get("", ())

    found = (
        Link(table, (column,), parent, (key,), "guessed")
        for table, columns in tables.items()
        for column in columns
        for parent, key in parents(table, column)
        if (parent, key) != (table, column)
    )
    return list(dict.fromkeys(found))


def is_plain_guess(link: Link) -> bool:
    """Tell whether the names alone leave little doubt, as with customer_id and customers."""
    noun = _noun(link.parent)
    return link.child != link.parent and bool(noun) and f"{noun}id" in "".join(name_words(link.child_key[0]))


def _own_key(table: str, columns: Sequence[str]) -> str | None:
    """Return the column that is named like the table's key, such as id, customer_id or code."""
    spelled = {"".join(name_words(column)): column for column in columns}
    names = (f"{lead}{word}" for word in _KEY_WORDS for lead in (_noun(table), ""))
    return next((spelled[name] for name in names if name in spelled), None)


def _noun(table: str) -> str:
    """Return what one row of a table is called: "customer" for dim_customers."""
    words = name_words(table.rpartition(".")[2])
    plural = "".join(words[1:] if words[1:] and words[0] in _TABLE_PREFIXES else words)
    return re.sub(r"ies$", "y", re.sub(r"(?<=ss|ch|sh|us)es$|(?<=x)es$|(?<![su])(?<!ie)s$", "", plural))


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
