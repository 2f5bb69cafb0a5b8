"""Links that the names of tables and columns suggest. Whether their values fit is checked later."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pcquery.data.profile.column_names import name_words
from pcquery.rules.links import Link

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
