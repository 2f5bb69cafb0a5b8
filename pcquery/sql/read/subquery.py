"""A hand-written IN or EXISTS, taken apart: its tables, the keys that join them, and its tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.sql.nodes import Node, join_name

_PARTS = {"expressions", "from_", "joins", "where", "group", "having"}


@dataclass(frozen=True)
class WrittenJoin:
    table: str
    alias: str
    own: tuple[Node, ...]  # the key in the table before it
    other: tuple[Node, ...]


@dataclass(frozen=True)
class WrittenSubquery:
    joins: tuple[WrittenJoin, ...]  # the first is from the outer table
    tests: tuple[Node, ...]  # that the linked rows must all pass
    having: Node = None


def unreadable(node: Node) -> InputError:
    return InputError(
        f"A rule cannot hold {node.sql('duckdb', comments=False)[:80]!r}; write a subquery as `pcquery sql` "
        "prints them: key IN (SELECT ...) or EXISTS, with each column named by its table."
    )


def outermost_subqueries(test: Node) -> list[Node]:
    def is_one(node: Node) -> bool:
        return isinstance(node, exp.Exists) or (isinstance(node, exp.In) and bool(node.args.get("query")))

    return list(filter(is_one, test.walk(prune=is_one)))


def read_subquery(test: Node) -> WrittenSubquery:
    query = (test.this if isinstance(test, exp.Exists) else test.args["query"]).unnest()
    start, alias = _start(query)
    tests = _conjuncts(query.args.get("where"))
    if isinstance(test, exp.In):
        own = test.this.expressions if isinstance(test.this, exp.Tuple) else [test.this]
        pairs = list(zip(own, query.expressions, strict=False))
    else:
        inside = {alias, *(each.this.alias_or_name for each in query.args.get("joins") or ())}
        found = [_pair(each, alias, inside) for each in tests]
        pairs, tests = (
            list(filter(None, found)),
            [each for each, pair in zip(tests, found, strict=True) if not pair],
        )
        if isinstance(start, exp.Subquery) and not tests and len(inside) == 1 and not query.args.get("group"):
            query = start.unnest()
            keys = {each.alias_or_name: each.unalias() for each in query.expressions}
            pairs = [(own, keys.get(other.name, exp.null())) for own, other in pairs]
            (start, alias), tests = _start(query), _conjuncts(query.args.get("where"))
        elif query.args.get("having") or any(each.find(exp.AggFunc) for each in query.expressions):
            raise unreadable(test)
    group, having = query.args.get("group"), query.args.get("having")
    is_by_key = group and {*group.expressions} in ({other for _, other in pairs}, {exp.Literal.number(1)})
    if (
        not pairs
        or len(query.expressions) < len(pairs) * isinstance(test, exp.In)
        or (having and not is_by_key)
    ):
        raise unreadable(test)
    joins = [_join(start, pairs)]
    for each in query.args.get("joins") or ():
        name = each.this.alias_or_name
        on = [_pair(part, name, {name}) for part in _conjuncts(each.args.get("on"))]
        if each.side or each.kind not in ("", "INNER") or not on or None in on:
            raise unreadable(each)
        joins.append(_join(each.this, list(filter(None, on))))
        if any(table_of(key) != joins[-2].alias.casefold() for key in joins[-1].own):
            raise unreadable(each)
    if any(table_of(key) not in ("", alias.casefold()) for key in joins[0].other):
        raise unreadable(test)
    return WrittenSubquery(tuple(joins), tuple(tests), having and having.this)


def own_columns(node: Node) -> list[Node]:
    """Those of the node's own query: with the key of an IN, but nothing from within a subquery."""
    return [
        each
        for each in node.walk(prune=lambda each: isinstance(each, exp.Select))
        if isinstance(each, exp.Column)
    ]


def table_of(node: Node) -> str | None:
    """The one table by which its columns are named, in lower case. Empty if they are bare."""
    tables = {each.table.casefold() for each in own_columns(node)}
    return tables.pop() if len(tables) == 1 else None


def _start(query: Node) -> tuple[Node, str]:
    parts = {name for name, part in query.args.items() if part} - {"distinct"}
    if not isinstance(query, exp.Select) or "from_" not in parts or not parts <= _PARTS:
        raise unreadable(query)
    return query.args["from_"].this, query.args["from_"].this.alias_or_name


def _conjuncts(test: Node) -> list[Node]:
    test = test and (test.this if isinstance(test, exp.Where) else test).unnest()
    if isinstance(test, exp.And):
        return [*_conjuncts(test.this), *_conjuncts(test.expression)]
    return [test] if test else []


def _pair(test: Node, alias: str, inside: set[str]) -> tuple[Node, Node] | None:
    """An equality of a key from outside with one of the table with this alias, in that order."""
    known = {None, "", *map(str.casefold, inside)}
    for own, other in permutations((test.this, test.expression)) if isinstance(test, exp.EQ) else ():
        if table_of(own) not in known and table_of(other) in ("", alias.casefold()):
            return own, other
    return None


def _join(table: Node, pairs: Sequence[tuple[Node, Node]]) -> WrittenJoin:
    if not (isinstance(table, exp.Table) and table.name):
        raise unreadable(table)
    own, other = zip(*pairs, strict=True)
    return WrittenJoin(join_name(tuple(part.name for part in table.parts)), table.alias_or_name, own, other)
