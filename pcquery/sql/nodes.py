"""Build small sqlglot trees that print as they were built, and read the names of tables.

sqlglot rewrites the functions and types that it knows for each dialect, and gets some of them wrong. Ours are
already chosen for the dialect, so these builders make nodes that sqlglot prints untouched.
"""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from pcquery.errors import InputError

Name = tuple[str, ...]  # the parts of a qualified name, outermost first

_BARE_NAME = re.compile(r"[a-z][a-z0-9_]*")
_PART = re.compile(r'"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|([^.]+)')
_KEYWORDS = """
    abort account add after all alter analyse analyze and anti any array as asc asof asymmetric at
    authorization autoincrement between binary both by case cast check collate collation column columns
    commit concurrently connect connection constraint create cross cube current database default
    deferrable delete desc describe distinct do drop else end escape except exists false fetch filter for
    foreign freeze from full generated glob grant group gscluster having ilike in increment index
    initially inner insert intersect interval into is isnull issue join lambda lateral leading left like
    limit localtime localtimestamp map minus natural not nothing notnull null of offset on only or order
    organization outer over overlaps pivot pivot_longer pivot_wider placing positional primary qualify
    raise references regexp returning revoke right rlike rollup row rows sample schema select semi
    session_user set show similar some start struct summarize symmetric system_user table tablesample
    then time to trailing transaction trigger true try_cast union unique unknown unpack unpivot update
    user using values variadic verbose view when whenever where window with
"""
_RESERVED = frozenset(_KEYWORDS.split())

Node = Any  # a sqlglot expression; its base class moves between releases
COMPARISONS = {"=": exp.EQ, "<>": exp.NEQ, "<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}
string = exp.Literal.string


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


def word(text: str) -> Node:
    """Make a node that prints this text verbatim. Never pass it text from a user."""
    return exp.Var(this=text)


def number(value: int) -> Node:
    return word(str(value))


def call(function: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=function, expressions=list(arguments))


def spaced(*parts: Node | str) -> Node:
    """Join nodes and keywords with spaces, as in ``DATE '2024-01-01'``."""
    nodes = [word(part) if isinstance(part, str) else part for part in parts]
    return reduce(lambda left, right: exp.Introducer(this=left, expression=right), nodes)


def grouped(*parts: Node | str) -> Node:
    """Join nodes and keywords with spaces, and put brackets around them."""
    return exp.Paren(this=spaced(*parts))


def cast(node: Node, kind: str) -> Node:
    return call("CAST", spaced(node, "AS", kind))


def compare(left: Node, operator: str, right: Node) -> Node:
    return COMPARISONS[operator](this=left, expression=right)


def between(node: Node, low: Node, high: Node) -> Node:
    return exp.Between(this=node, low=low, high=high)


def member(node: Node, values: Sequence[Node]) -> Node:
    return compare(node, "=", values[0]) if len(values) == 1 else exp.In(this=node, expressions=list(values))


def is_null(node: Node) -> Node:
    return exp.Is(this=node, expression=exp.Null())


def when(test: Node, then: Node, otherwise: Node | None = None) -> Node:
    return exp.Case(ifs=[exp.If(this=test, true=then)], default=otherwise)


def no(test: Node) -> Node:
    """Negate a test, with NOT where a person would put it."""
    if isinstance(test, exp.EQ):
        return compare(test.this, "<>", test.expression)
    if isinstance(test, exp.Is):
        return spaced(test.this, "IS NOT NULL")
    if isinstance(test, exp.In | exp.Between):
        negated = isinstance(test.this, exp.Introducer) and test.this.expression == word("NOT")
        return type(test)(**{**test.args, "this": test.this.this if negated else spaced(test.this, "NOT")})
    return test.this if isinstance(test, exp.Not) else exp.Not(this=_bracketed(test))


def all_of(tests: Iterable[Node]) -> Node:
    return _chain(exp.And, list(tests) or [compare(word("1"), "=", word("1"))])


def any_of(tests: Iterable[Node]) -> Node:
    return _chain(exp.Or, list(tests) or [compare(word("1"), "=", word("0"))])


def _bracketed(test: Node) -> Node:
    return exp.Paren(this=test) if isinstance(test, exp.Connector) else test


def select(
    columns: Sequence[Node], relation: Node | None = None, where: Node | None = None, limit: int | None = None
) -> Node:
    return exp.Select(
        expressions=list(columns),
        from_=exp.From(this=relation) if relation is not None else None,
        where=exp.Where(this=where) if where is not None else None,
        limit=exp.Limit(expression=word(str(limit))) if limit is not None else None,
    )


def _chain(connector: type, tests: list[Node]) -> Node:
    if len(tests) == 1:
        return tests[0]
    parts = [test if isinstance(test, connector) else _bracketed(test) for test in tests]
    return reduce(lambda left, right: connector(this=left, expression=right), parts)
