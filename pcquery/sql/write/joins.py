"""Turn the subqueries that an engine runs badly into joins with their grouped keys.

PostgreSQL makes a join of a subquery only where that is a whole clause of WHERE. Under an OR or in a score,
it searches the subquery once for each row, unless all its keys fit into `work_mem`. Snowflake refuses it
there. So on these engines, such a test reads a LEFT JOIN instead. What is joined has one row for each key,
and so repeats no row. It groups only the keys of the rows that pass the other clauses.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    call,
    cast,
    conjuncts,
    is_null,
    no,
    number,
    select,
    spaced,
    when,
)
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.predicates import LinkedTest, equal_keys, join_keys, linked_test


class Joins:
    """These are the joins of one SELECT. `applied` makes each part of that SELECT read them."""

    def __init__(
        self, row: SqlRow, table: Node | None = None, where: Sequence[Node] = (), values: Sequence[Node] = ()
    ) -> None:
        """Plan the joins for the tests in WHERE, and for the values that are worked out for each row.

        If a value is linked, as a score is, all the tests of one path share a pass over its rows. Otherwise
        each has a join to itself, which `sql/read/` can read back. With no `table`, every key is grouped.
        """
        self.clauses: list[Node] = []
        self._row, self._table, self._sql = row, table, row.dialect.sql
        self._columns: dict[str, Node] = {}  # Under a test's SQL is the column that is NULL unless it finds.
        clauses = [clause for test in where for clause in conjuncts(test)]
        self._unjoined = [test for test in clauses if linked_test(test) or not _is_linked(test)]
        self._whole = {self._sql(test): parts for test in clauses if (parts := linked_test(test))}
        shares = any(map(_is_linked, values))
        groups: dict[str, dict[str, LinkedTest]] = defaultdict(dict)
        for node in (*values, *clauses):
            for test, parts in _linked_tests(node):
                if (sql := self._sql(test)) not in self._whole:
                    groups[self._path(parts) if shares else sql][sql] = parts
        for sql, parts in self._whole.items():
            if parts.if_found and self._path(parts) in groups:  # That join can answer it for nothing.
                groups[self._path(parts)][sql] = parts
        for tests in groups.values():
            self._join(tests)

    def applied(self, node: Node) -> Node:
        """Return clauses of WHERE, or a value, with the joins' columns in place of their subqueries.

        A test that is also a whole clause is true of every row that is selected.
        """
        if not (self._columns or self._whole) or not _is_linked(node):
            return node
        if isinstance(node, exp.And):
            return all_of(map(self.applied, conjuncts(node)))
        if parts := linked_test(node):
            return self._read(node, parts) if self._sql(node) in self._columns else node
        copy = node.copy()
        for test, parts in list(_linked_tests(copy)):
            is_true = self._sql(test) in self._whole
            test.replace(self._row.dialect.boolean(True) if is_true else self._read(test, parts))
        return copy

    def star(self) -> Node:
        """Select all the table's columns, and none of the joins'."""
        if not self.clauses:
            return exp.Star()
        return exp.Column(this=exp.Star(), table=self._row.dialect.identifier(self._row.owner or ""))

    def _read(self, test: Node, parts: LinkedTest) -> Node:
        is_absent = is_null(self._columns[self._sql(test)])
        return no(is_absent) if parts.if_found else is_absent

    def _path(self, test: LinkedTest) -> str:
        """Write the tables and keys of a test, which are the same for all the tests that can share a join."""
        own, other = grouped_keys(test)
        return self._sql(select([*own, *other], test.query.relation))

    def _join(self, tests: dict[str, LinkedTest]) -> None:
        """Add the join that answers these tests, which are all of one path."""
        first, *others = tests.values()
        query, (own, other) = first.query, grouped_keys(first)
        keys, answers = self._named("key", other), []
        if others:
            answers = self._named("test", [answer(test) for test in tests.values()])
            query = replace(query, where=self._any_filter(list(tests.values())), total=None)
        if self._table is not None and self._unjoined:
            passing = exp.Subquery(this=select(own, self._table, all_of(self._unjoined)))
            key = other[0] if len(other) == 1 else exp.Tuple(expressions=other)
            query = replace(query, where=(*query.where, exp.In(this=key, query=passing)))
        groups = query.selecting([*keys, *answers], other, groups=True)
        # Asked for this order, PostgreSQL sorts in parallel. Otherwise each of its workers hashes every row.
        groups.set("order", exp.Order(expressions=other))
        joined = exp.Paren(this=with_joins(groups, query.rows[-1], narrows=False))
        alias = self._row.dialect.identifier(first.row.unused(f"linked_{len(self.clauses) + 1}"))
        found, flags = (
            [exp.Column(this=column.args["alias"], table=alias) for column in columns]
            for columns in (keys, answers or keys[:1])
        )
        self.clauses.append(spaced("LEFT JOIN", joined, "AS", alias, "ON", all_of(equal_keys(found, own))))
        self._columns |= zip(tests, flags, strict=True)

    def _named(self, kind: str, values: Sequence[Node]) -> list[Node]:
        return [
            exp.Alias(this=value, alias=self._row.dialect.identifier(f"pcquery_{kind}_{place}"))
            for place, value in enumerate(values, 1)
        ]

    def _any_filter(self, tests: Sequence[LinkedTest]) -> tuple[Node, ...]:
        """Write a WHERE that drops the linked rows which no test counts, if that takes no further join."""
        if not all(test.query.where for test in tests):
            return ()
        filters = {self._sql(where): where for where in (all_of(test.query.where) for test in tests)}
        return () if any(map(_is_linked, filters.values())) else (any_of(filters.values()),)


def with_joins(query: Node, row: SqlRow, narrows: bool = True) -> Node:
    """Change a SELECT so that it reads joins, if its dialect needs that. `narrows` suits one of one table."""
    if not row.dialect.joins_subqueries:
        return query
    start, where, order = query.args["from_"], query.args.get("where"), query.args.get("order")
    tests, values = [where.this] if where else [], [*query.expressions, *(order.expressions if order else ())]
    if not any(map(_is_linked, (*tests, *values))):
        return query
    joins = Joins(row, start.this if narrows else None, tests, values)
    query.set(
        "expressions", [joins.star() if node.is_star else joins.applied(node) for node in query.expressions]
    )
    start.set("this", spaced(start.this, *joins.clauses))
    if where:
        where.set("this", joins.applied(where.this))
    if order:
        order.set("expressions", list(map(joins.applied, order.expressions)))
    return query


def answer(test: LinkedTest) -> Node:
    """Write the aggregate that is NULL for a key unless the test's subquery has it."""
    counts = all_of(test.query.where) if test.query.where else None
    if test.query.total is not None:
        return when(test.query.total.having(counts), number(1))
    return number(1) if counts is None else call("MAX", when(counts, number(1)))


def grouped_keys(test: LinkedTest) -> tuple[list[Node], list[Node]]:
    """Return both sides of a test's key. They are typed so that one row cannot be equal to two groups."""
    join, dialect = test.query.first, test.row.dialect
    own, other = join_keys(join, replace(test.row, qualifies=True), test.query.rows[0])
    for place, (left, right) in enumerate(zip(join.own, join.other, strict=True)):
        if left.type.startswith("float") and not right.type.startswith("float"):
            other[place] = cast(other[place], dialect.double_type)
    return own, other


def _is_linked(node: Node) -> bool:
    return any(_linked_tests(node))


def _linked_tests(node: Node) -> Iterator[tuple[Node, LinkedTest]]:
    """Yield the linked tests of a node's own query, and none that are inside a subquery."""

    def is_closed(inner: Node) -> bool:
        return (
            isinstance(inner, exp.Select) or bool(inner.args.get("query")) or linked_test(inner) is not None
        )

    for inner in node.walk(bfs=False, prune=is_closed):
        if parts := linked_test(inner):
            yield inner, parts
