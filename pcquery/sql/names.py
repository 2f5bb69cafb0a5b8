"""Split and join qualified names, and tell which names need quotes.

This is apart from `nodes` because reading a stored concept needs names, and must not load sqlglot.
"""

import re

from pcquery.errors import InputError

Name = tuple[str, ...]  # the parts of a qualified name, outermost first

_BARE_NAME = re.compile(r"[a-z][a-z0-9_]*")
_PART = re.compile(r'"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|([^.]+)')
_KEYWORDS = """
    abort account add after all alter analyse analyze and anti any array as asc asof asymmetric at
    authorization autoincrement between binary both by case cast check collate collation column columns
    commit concurrently connect connection constraint create cross cube current database default deferrable
    delete desc describe distinct do drop else end escape except exists false fetch filter following for
    foreign freeze from full generated glob grant group gscluster having ilike in increment index initially
    inner insert intersect interval into is isnull issue join lambda lateral leading left like limit
    localtime localtimestamp map minus natural not nothing notnull null of offset on only or order
    organization outer over overlaps pivot pivot_longer pivot_wider placing positional primary qualify raise
    references regexp returning revoke right rlike rollup row rows sample schema select semi session_user
    set show similar some start struct summarize symmetric system_user table tablesample then time to
    trailing transaction trigger true try_cast union unique unknown unpack unpivot update user using values
    variadic verbose view when whenever where window with
"""
_RESERVED = frozenset(_KEYWORDS.split())


def needs_quotes(name: str) -> bool:
    """Tell whether a name needs quotes. Only a lower-case word that no engine reserves does not."""
    return not _BARE_NAME.fullmatch(name) or name.startswith("current_") or name in _RESERVED


def split_name(text: str) -> Name:
    """Split ``schema.table`` into its parts. A part in double quotes or backticks may hold dots."""
    found = list(_PART.finditer(text))
    if not text.strip() or "\0" in text or len(found) > 3 or ".".join(part[0] for part in found) != text:
        raise InputError(f"{text!r} is not a table's or view's name; write it as name or schema.name.")
    return tuple(
        part[3] or (part[1] or "").replace('""', '"') or part[2].replace("``", "`") for part in found
    )


def join_name(name: Name) -> str:
    """Join the parts of a name into text that `split_name` reads back."""
    return ".".join(
        '"' + part.replace('"', '""') + '"' if re.search(r'^["`]|\.', part) else part for part in name
    )
