"""Read a typed WHERE clause against a real table, with its subqueries as lookups and summaries.

`parse.py` needs to be told the features of the row. This module finds them by asking a `ReadableTable`,
and follows subqueries into other tables. It reads the subqueries that pcquery itself writes, and their plain
equivalents. Any other is refused, since a guess at its meaning could select other rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition, HasAny, NoneOf, OneOf, accepts
from pcquery.rules.expressions import (
    Expression,
    Formula,
    Linked,
    Lookup,
    ParsedDate,
    ParsedNumber,
    RowExpression,
    Summary,
    TextMatch,
    TextPieces,
)
from pcquery.rules.expressions.linked import Function, RowTest, closeness_in
from pcquery.rules.links import Join, JoinPath, Route
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import complement, either
from pcquery.sql.nodes import Node, all_of
from pcquery.sql.read.closeness import closeness_tests, unless_negated
from pcquery.sql.read.parse import rule_of
from pcquery.sql.read.recognising import CellNames, cells_of, derivable, duckdb_row
from pcquery.sql.read.trees import (
    WrittenSubquery,
    excerpt,
    outermost_subqueries,
    own_columns,
    split_subquery,
    table_of,
    tag_columns,
    unreadable,
)
from pcquery.sql.write.predicates import aggregate_sql, key_values

_FUNCTIONS: dict[type, Function] = {
    exp.Count: "count",
    exp.Sum: "sum",
    exp.Avg: "mean",
    exp.Min: "min",
    exp.Max: "max",
}
_AGGREGATE = "value"  # the column that stands in for the aggregate while a HAVING clause is read


class ReadableTable(Protocol):
    """This is all that reading a WHERE clause needs to know about a table."""

    @property
    def name(self) -> str:
        """Return the table's name as a rule stores it."""

    def sibling(self, name: str) -> "ReadableTable":
        """Open another table of the same database."""

    def column(self, name: str) -> Column:
        """Find the column that a typed name means, or raise `InputError`."""

    def mentioned_columns(self, test: Node, besides: Iterable[str]) -> list[str]:
        """List the columns that a test reads. The names in `besides` are not columns."""

    def cell_features(self, column: str) -> list[Feature]:
        """Return the feature that a column is read as by default, and then those of its fields."""

    def tag_feature(self, column: str) -> Feature:
        """Return the feature that reads a column as tags."""

    def with_values(self, feature: Feature) -> Feature:
        """Give a category the values that the table has now."""

    def route(self, names: Sequence[str]) -> tuple[Route, int] | None:
        """Return the route that a dotted name starts with, if any, and how many of its parts name that."""

    def is_unique(self, key: Sequence[Column]) -> bool:
        """Tell whether a key seems to find one row at most."""


def read_where(
    table: ReadableTable, test: Node, known: Sequence[Feature] = (), derived: Sequence[Feature] = ()
) -> Rule:
    """Read a condition as a rule. It may use the `derived` formulas by their names.

    A column is read through its `known` features, those of an earlier rule, before any others.
    """
    test, subqueries = exp.Paren(this=test), {}
    for number, (node, rule) in enumerate(list(closeness_tests(test, known, table.name))):
        subqueries[f"c{number}"] = partial(unless_negated, rule)
        node.replace(exp.Placeholder(this=f"c{number}"))
    known = [feature for feature in known if not closeness_in(feature.expression)]
    reader = _SubqueryReader(table, known)
    for number, node in enumerate(outermost_subqueries(test)):
        subqueries[f"q{number}"] = partial(reader.rule, node)
        node.replace(exp.Placeholder(this=f"q{number}"))
    for number, (node, parts) in enumerate(list(_linked_tests(test.this, table))):
        subqueries[f"t{number}"] = partial(reader.joined, parts)
        node.replace(exp.Placeholder(this=f"t{number}"))
        for other, _ in parts[1:]:
            other.replace(exp.true())
    own = [feature for feature in known if not isinstance(feature.expression, Linked)]
    formulas = [feature for feature in own if isinstance(feature.expression, Formula)]
    formulas += derived
    as_tags, features = tag_columns(test), []
    for column in table.mentioned_columns(test, (formula.expression.label for formula in formulas)):
        features += _column_features(table, column, own, as_tags=column.lower() in as_tags)
    return rule_of(test, [*features, *formulas], subqueries)


_Joined = list[
    tuple[Node, Route]
]  # tests that one linked row must all pass, each with the route to its table


def _linked_tests(node: Node, table: ReadableTable) -> Iterator[tuple[Node, _Joined]]:
    """Yield the parts of a condition that test linked tables by name, as ``orders.status = 'lost'`` does.

    They mean what they would after a join. So the tests of one table that AND joins are about one row of it.
    """
    parts = list(node.flatten()) if isinstance(node := node.unnest(), exp.Connector) else [node]
    by_stem: dict[object, _Joined] = {}
    for place, part in enumerate(parts):
        found = (table.route([name.name for name in column.parts]) for column in part.find_all(exp.Column))
        routes = {route and route[0] for route in found}
        if len(routes) == 1 and (route := routes.pop()) and not part.find(exp.Placeholder):
            is_shared = isinstance(node, exp.And) and bool(route.stem)
            by_stem.setdefault(route.stem if is_shared else place, []).append((part, route))
        elif isinstance(inner := part.this if isinstance(part, exp.Not) else part, exp.Connector | exp.Paren):
            yield from _linked_tests(inner, table)
        elif any(routes):
            raise InputError(f"A rule cannot hold {excerpt(part)}; test the columns of one table at a time.")
    yield from ((tests[0][0], tests) for tests in by_stem.values())


def _column_features(
    table: ReadableTable, name: str, known: Sequence[Feature], as_tags: bool
) -> list[Feature]:
    """List the features that a test of this column may be about, in the order in which to try them."""
    found = [feature for feature in known if name in (column.name for column in feature.columns)]
    found = [feature for feature in found if not isinstance(feature.expression, TextMatch)]
    found += [
        Feature(one.expression.of, "category") for one in found if isinstance(one.expression, ParsedNumber)
    ]
    # A bare column means its number, or else the stored one, if the rule has those.
    found.sort(key=lambda one: (not isinstance(one.expression, ParsedNumber), one.name != name))
    covered = {
        feature.expression.label for feature in found if not isinstance(feature.expression, TextPieces)
    }
    found += [
        table.with_values(cell) for cell in table.cell_features(name) if cell.expression.label not in covered
    ]
    has_tags = any(
        feature.role == "tags" and not isinstance(feature.expression, TextPieces) for feature in found
    )
    return [table.tag_feature(name), *found] if as_tags and not has_tags else found


@dataclass(frozen=True)
class _SubqueryReader:
    table: ReadableTable
    known: Sequence[Feature]  # the features of an earlier rule

    def rule(self, test: Node, outcome: bool) -> Rule:
        """Return the rule for the rows on which an IN or EXISTS has this outcome."""
        if isinstance(test, exp.In) and not outcome:
            raise InputError("NOT IN with a subquery fails on a NULL key; write it with NOT EXISTS.")
        found = self._rows_found(split_subquery(test), test)
        return found if outcome else complement(found)

    def joined(self, tests: _Joined, outcome: bool) -> Rule:
        """Return the rule for the rows that have a linked row on which the tests have this outcome."""
        if not outcome and len(tests) > 1:
            return reduce(either, (self.joined([test], outcome) for test in tests))
        where: list[RowTest] = []
        for test, route in tests:
            name, bare = route.path[-1].table, exp.Paren(this=test.copy())
            for column in list(bare.find_all(exp.Column)):
                names: list[Any] = [part.name for part in column.parts]
                _, used = self.table.route(names) or (route, 0)
                column.replace(exp.column(*reversed(names[used:]), quoted=True))
            rule = read_where(
                self.table.sibling(name), bare if outcome else exp.Not(this=bare), self._known_in(name)
            )
            if route.tail:
                rule = rule.with_expressions(partial(_looked_up, route.tail, test=test))
            if not route.stem:
                return rule
            where += _row_tests(rule, test)
        return _exists(route.stem, tuple(where))

    def _rows_found(self, written: WrittenSubquery, test: Node) -> Rule:
        path = self._path(written)
        stem = path[: _tested_table(written, test) + 1]
        inner = Rule()
        if written.tests:
            name = stem[-1].table
            inner = read_where(
                self.table.sibling(name), _unqualified(all_of(written.tests)), self._known_in(name)
            )
        if written.having is not None:
            return self._read_having(
                written.having, written.joins[-1].alias, stem, path[len(stem) :], _row_tests(inner, test)
            )
        if stem != path:
            raise unreadable(test)
        conditions = list(inner.conditions())
        if (
            conditions
            and not any(condition.missing for condition in conditions)
            and all(map(self._finds_one, path))
        ):
            return inner.with_expressions(lambda expression: _looked_up(path, expression, test))
        where = _row_tests(inner, test)
        if len(where) == 1 and (tags := Summary(path, "tags", where[0].expression)).is_valid:
            condition = where[0].condition
            if isinstance(condition, OneOf | HasAny) and not condition.missing:
                return _single(tags, HasAny(tags.name, tuple(map(str, condition.constants))))
        return _exists(path, where)

    def _read_having(
        self, typed: Node, alias: str, stem: JoinPath, tail: JoinPath, where: tuple[RowTest, ...]
    ) -> Rule:
        """Read a HAVING clause as conditions on one summary of the table that is called `alias`."""
        having = exp.Paren(this=typed.copy())
        calls = [
            call.parent if isinstance(call.parent, exp.Round) else call
            for call in having.find_all(exp.AggFunc)
        ]
        if len(set(calls)) != 1:
            raise unreadable(typed)
        summary = self._read_aggregate(calls[0], alias, stem, tail, where)
        for call in calls:
            call.replace(exp.column(_AGGREGATE))
        tests = rule_of(having, [Feature.stored(Column(_AGGREGATE, summary.type), "range")])
        tests_more = any(feature.name != _AGGREGATE for feature in tests.features)
        if tests_more or any(condition.missing for condition in tests.conditions()):
            raise unreadable(typed)
        rule = tests.with_expressions(lambda _: summary)
        if summary.function in ("count", "sum") and _accepts_zero(tests):
            # Where our count or sum is 0 for lack of values, SQL has no group, or a NULL.
            highest = replace(summary, function="max")
            rule &= _single(highest, NoneOf(highest.name, ())) if summary.of else _exists(stem, where)
        return rule

    def _read_aggregate(
        self, typed: Node, alias: str, stem: JoinPath, tail: JoinPath, where: tuple[RowTest, ...]
    ) -> Summary:
        """Recognise an aggregate as pcquery writes it, or as a plain function of a column."""
        call = typed.find(exp.AggFunc) or typed
        function, columns = _FUNCTIONS.get(type(call)), own_columns(typed)
        counts_rows = function == "count" and call.this in (exp.Star(), exp.Literal.number(1))
        if counts_rows and call is typed and not tail:
            return Summary(stem, "count", None, where)
        if function is None or not columns or table_of(typed) not in ("", alias.casefold()):
            raise unreadable(typed)
        name = (stem + tail)[-1].table
        column = self.table.sibling(name).column(columns[0].name).name
        for of in self._expressions_of(name, column, typed):
            summary = Summary(stem, function, Lookup(tail, of) if tail else of, where)
            is_plain = call is typed and isinstance(call.this, exp.Column) and of.label == column
            if summary.is_valid and (is_plain or _same(typed, aggregate_sql(summary, of, duckdb_row()))):
                return summary
        raise unreadable(typed)

    def _expressions_of(self, table: str, column: str, typed: Node) -> Iterator[RowExpression]:
        """Yield each expression on a linked table's column that an aggregate may be summarising."""
        stored = self.table.sibling(table).cell_features(column)
        cells = [cell for feature in stored for cell in cells_of(feature.expression)]
        derived = [feature for cell in cells for feature in derivable(cell, typed)]
        for feature in (*stored, *self._known_in(table), *derived):
            if (
                not isinstance(expression := feature.expression, Linked)
                and expression.columns[0].name == column
            ):
                yield expression

    def _path(self, written: WrittenSubquery) -> JoinPath:
        path, start = [], self.table
        for typed in written.joins:
            end = self.table.sibling(typed.table)
            keys = [
                _key_columns(start, own, end, other)
                for own, other in zip(typed.own, typed.other, strict=True)
            ]
            own_key, other_key = zip(*keys, strict=True)
            join = Join(end.name, typed.alias, own_key, other_key)
            if not join.is_valid:
                raise InputError(
                    f"The keys that join {typed.table!r} are of different types; cast one in a view."
                )
            path.append(join)
            start = end
        return tuple(path)

    def _finds_one(self, join: Join) -> bool:
        """Tell whether a join finds one row at most. The earlier rule decides, if it has that join."""
        for feature in self.known:
            linked = feature.expression
            if isinstance(linked, Linked) and join.text in (known.text for known in linked.joins):
                return isinstance(linked, Lookup) or join.text not in (known.text for known in linked.path)
        return self.table.sibling(join.table).is_unique(join.other)

    def _known_in(self, table: str) -> list[Feature]:
        """List how the earlier rule read a table, and then its linked features, for `_finds_one`."""
        earlier = Rule(features=tuple(self.known)).linked.get(table, Rule())
        read = [
            replace(feature, role="range")
            if isinstance(feature.expression, ParsedDate | ParsedNumber)
            else feature
            for feature in earlier.features
        ]
        return [*read, *(feature for feature in self.known if isinstance(feature.expression, Linked))]


def _tested_table(written: WrittenSubquery, test: Node) -> int:
    """Find the place of the one table that a subquery's WHERE tests. With no tests, it is the last."""
    aliases = [join.alias.casefold() for join in written.joins]
    tested = {table_of(part) for part in written.tests}
    if not tested or (len(aliases) == 1 and tested <= {"", aliases[0]}):
        return len(aliases) - 1
    if len(tested) > 1 or not tested <= {*aliases}:
        raise unreadable(test)
    return aliases.index(tested.pop() or "")


def _key_columns(start: ReadableTable, own: Node, end: ReadableTable, other: Node) -> tuple[Column, Column]:
    """Find the two columns of an equality. Each side must be bare, or wrapped as pcquery wraps a key."""

    def column(table: ReadableTable, key: Node) -> Column:
        if not (named := own_columns(key)):
            raise unreadable(key)
        return table.column(named[0].name)

    left, right, row = column(start, own), column(end, other), duckdb_row()
    for key, one, another in (own, left, right), (other, right, left):
        if not (isinstance(key, exp.Column) or _same(key, key_values(one, row, another)[0])):
            raise unreadable(key)
    return left, right


def _accepts_zero(rule: Rule) -> bool:
    return all(any(accepts(condition, 0) for condition in clause) for clause in rule.clauses)


def _same(typed: Node, ours: Node) -> bool:
    names = CellNames([])
    return names.same(names.plain(typed.copy()), ours, by_name=True)


def _unqualified(test: Node) -> Node:
    """Drop the table's name from each column of a test, but not inside its subqueries."""
    test = exp.Paren(this=test.copy())
    for column in own_columns(test):
        names: list[Any] = column.parts[1:] or column.parts
        column.replace(exp.column(*reversed(names)))
    return test


def _row_tests(rule: Rule, test: Node) -> tuple[RowTest, ...]:
    """Turn a rule into a summary's filter, which can hold no OR and no other summary."""
    tests = []
    for clause in rule.clauses:
        if len(clause) != 1 or isinstance(expression := rule.feature(clause[0].feature).expression, Summary):
            raise unreadable(test)
        tests.append(RowTest(expression, replace(clause[0], column="")))
    return tuple(tests)


def _looked_up(path: JoinPath, expression: Expression, test: Node) -> Lookup:
    if isinstance(expression, Summary):
        raise unreadable(test)
    if isinstance(expression, Lookup):
        return Lookup(path + expression.path, expression.of)
    return Lookup(path, expression)


def _single(summary: Summary, condition: Condition) -> Rule:
    return Rule.single(condition, Feature.tested(summary, condition))


def _exists(path: JoinPath, where: tuple[RowTest, ...]) -> Rule:
    exists = Summary(path, "exists", None, where)
    return _single(exists, OneOf(exists.name, (True,)))
