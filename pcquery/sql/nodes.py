"""Build small sqlglot trees that print as they were built.

sqlglot rewrites the functions and types that it knows for each dialect, and gets some of them wrong. Ours are
already chosen for the dialect, so these builders make nodes that sqlglot prints untouched.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from sqlglot import exp

if TYPE_CHECKING:
    Node = exp.Expr
else:
    Node = getattr(exp, "Expr", exp.Expression)  # sqlglot 28 has no `Expr`.

COMPARISONS = {"=": exp.EQ, "<>": exp.NEQ, "<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}
string = exp.Literal.string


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


def cast(node: Node, kind: str, function: str = "CAST") -> Node:
    return call(function, spaced(node, "AS", kind))


def replaced(text: Node, old: str, new: str) -> Node:
    return call("REPLACE", text, string(old), string(new))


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


def conjuncts(test: Node | None) -> list[Node]:
    """List the tests that AND joins in a condition or a WHERE."""
    test = test and (test.this if isinstance(test, exp.Where) else test).unnest()
    if isinstance(test, exp.And):
        return [*conjuncts(test.this), *conjuncts(test.expression)]
    return [test] if test else []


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


def exists(relation: Node, where: Node) -> Node:
    return exp.Exists(this=select([word("1")], relation, where))


def _chain(connector: type, tests: list[Node]) -> Node:
    if len(tests) == 1:
        return tests[0]
    parts = [test if isinstance(test, connector) else _bracketed(test) for test in tests]
    return reduce(lambda left, right: connector(this=left, expression=right), parts)
