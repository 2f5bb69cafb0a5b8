"""Write a rule as a sqlglot tree that is true for exactly the rows that `mask` accepts.

A condition on a lookup or a summary becomes a subquery, so that no row is repeated. A row passes either by
being found, with IN or EXISTS, or by not being found, with NOT EXISTS. NOT IN needs guards against NULL keys,
and PostgreSQL cannot make a join of it, so only some dialects use it. Each such test remembers its parts,
from which `joins.py` can write it in another way.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from sqlglot import exp

from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range, accepts
from pcquery.rules.expressions import (
    Closeness,
    Expression,
    Linked,
    Lookup,
    RowExpression,
    StoredColumn,
    Summary,
)
from pcquery.rules.expressions.linked import SUM_DECIMALS, SUMMED_SIZES, RowTest
from pcquery.rules.links import Join, JoinPath
from pcquery.rules.rule import Rule
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    between,
    call,
    cast,
    compare,
    exists,
    is_null,
    no,
    number,
    select,
    spaced,
    when,
)
from pcquery.sql.write.operands import SqlOperand, SqlRow, sql_operand

_GROUPS_ALIAS = "matched"
_LINKED = "pcquery_linked"  # the key of a node's `LinkedTest` in its `meta`


def predicate(rule: Rule, row: SqlRow) -> Node:
    """Write the test for a whole rule. It may be NULL, and not false, for a row that fails."""
    return all_of(clause_tests(rule, row))


def clause_tests(rule: Rule, row: SqlRow) -> list[Node]:
    expressions = {feature.name: feature.expression for feature in rule.features}
    return [
        any_of(row_sql(expressions[condition.feature], condition, row) for condition in clause)
        for clause in rule.clauses
    ]


def row_sql(expression: Expression, condition: Condition, row: SqlRow) -> Node:
    """Write the test for one condition on any expression."""
    if not isinstance(expression, Linked):
        return _condition_sql(condition, sql_operand(expression, row), row.dialect)
    sought, if_found = expression.sought(condition)
    query = _subquery_for(expression, sought, row)
    if query is None:
        return any_of([]) if if_found else all_of([])
    test = query.finds(row, if_found)
    test.meta[_LINKED] = LinkedTest(query, row, if_found, expression, sought)
    return test


def capped_sql(expression: Expression, low: int, high: int, row: SqlRow) -> Node:
    """Write by how much a closeness is above `low`, counting up to `high`. It is NULL if it is below."""
    if isinstance(expression, Lookup):
        query = Subquery.over(join := expression.path[0], row)
        if not row.dialect.correlates(join.telling):
            raise row.dialect.refusal("a score by closeness", join.own[-1], "do not rank the rows")
        own, other = join_keys(join, replace(row, qualifies=True), query.rows[0])
        highest = call("MAX", capped_sql(expression.of, low, high, query.rows[0]))
        return exp.Subquery(this=select([highest], query.relation, all_of(equal_keys(other, own))))
    assert isinstance(expression, Closeness)
    operand = sql_operand(expression, row)
    capped = cast(call(row.dialect.least_function, operand.value, number(high)), row.dialect.integer_type)
    above = spaced(capped, "+" if low < 0 else "-", number(abs(low)))
    return when(between(operand.value, number(low), number(expression.LIMIT)), above)


def linked_test(node: Node) -> "LinkedTest | None":
    """Return the parts of a test that `row_sql` wrote for a lookup or a summary, or None for any other."""
    return node.meta.get(_LINKED) if isinstance(node, exp.Predicate | exp.Not | exp.Or) else None


def _condition_sql(condition: Condition, operand: SqlOperand, dialect: Dialect) -> Node:
    """Write the test for one condition on a value, with its treatment of missing values."""
    test, null = _present_test(condition, operand, dialect), is_null(operand.nullable)
    invalid = [] if operand.invalid is None else [operand.invalid]
    if condition.missing:
        if isinstance(test, bool):
            return all_of([]) if test else any_of([null, *invalid])
        return any_of([test, null, *invalid])
    if isinstance(test, bool):
        return all_of([no(null), *map(no, invalid)]) if test else any_of([])
    if condition.on_tags and condition.excludes and not operand.has_any_keeps_null:
        return all_of([test, no(null)])
    return all_of([test, *map(no, invalid)]) if _lets_invalid_in(condition, operand) else test


def _present_test(condition: Condition, operand: SqlOperand, dialect: Dialect) -> Node | bool:
    """Write the test for values that are not missing, or return the answer if it is the same for all."""
    match condition:
        case Range():
            return _range(condition, operand, dialect)
        case OneOf() | NoneOf() if operand.truth:
            if (if_true := accepts(condition, True)) == accepts(condition, False):
                return if_true
            return operand.truth if if_true else no(exp.Paren(this=operand.truth))
        case OneOf() | NoneOf():
            values = dialect.possible(condition.values)
            found = dialect.member(operand.type, operand.value, values) if values else None
            if found is not None and not condition.excludes and (indexed := operand.indexed(values)):
                found = all_of([indexed, found])
        case HasAny() | HasNone():
            tags = list(map(str, dialect.possible(condition.tags)))
            found = operand.has_any(tags) if tags else None
        case _:
            assert_never(condition)
    if found is None:
        return condition.excludes
    return no(found) if condition.excludes else found


def _range(condition: Range, operand: SqlOperand, dialect: Dialect) -> Node | bool:
    low, high = condition.low, condition.high
    if operand.limit and isinstance(low, int) and condition.includes_low and high is None:
        inside = between(operand.value, number(max(low, -operand.limit)), number(operand.limit))
        return all_of([compare(operand.rough, ">", number(low - 1)), inside]) if operand.rough else inside
    if low is not None and high is not None and condition.includes_low and condition.includes_high:
        inside = dialect.between(operand.type, operand.value, low, high)
        return no(inside) if condition.outside else inside
    if condition.outside:
        operators = "<" if condition.includes_low else "<=", ">" if condition.includes_high else ">="
    else:
        operators = ">=" if condition.includes_low else ">", "<=" if condition.includes_high else "<"
    ends = [(operator, end) for operator, end in zip(operators, (low, high), strict=True) if end is not None]
    sides = [dialect.compare(operand.type, operand.value, operator, end) for operator, end in ends]
    return (any_of if condition.outside else all_of)(sides) if sides else True


def _lets_invalid_in(condition: Condition, operand: SqlOperand) -> bool:
    """Tell whether NaN, or text that is no date, would pass the test unless it is kept out."""
    if operand.limit:
        is_low_bound = isinstance(condition, Range) and condition.high is None and condition.includes_low
        return not (is_low_bound and isinstance(condition.constants[0], int))
    if isinstance(condition, Range) and not condition.outside:
        return (condition.low is None and operand.invalid_sorts_low) or (
            condition.high is None and operand.invalid_sorts_high
        )
    return condition.excludes


@dataclass(frozen=True)
class Total:
    """This is a summary of each key's rows, with the test that it must pass."""

    of: Callable[[Node | None], Node]  # Given a test for one row, it counts only the rows that pass.
    test: Callable[[Node], Node]  # It takes the aggregate, or a column that holds it.

    def having(self, counts: Node | None) -> Node:
        return self.test(self.of(counts))


@dataclass(frozen=True)
class Subquery:
    """This subquery selects the keys of the linked rows that pass some tests."""

    first: Join
    rows: tuple[SqlRow, ...]  # of each table in its FROM clause
    relation: Node
    where: tuple[Node, ...] = ()
    total: Total | None = None

    @classmethod
    def over(cls, join: Join, outer: SqlRow) -> "Subquery":
        row, relation = outer.entering(join)
        return cls(join, (row,), relation)

    def joined(self, path: JoinPath) -> "Subquery":
        """Join further tables, starting from the last one."""
        rows, relation = self.rows, self.relation
        for join in path:
            row, table = rows[-1].entering(join)
            own, other = join_keys(join, rows[-1], row)
            rows, relation = (
                (*rows, row),
                spaced(relation, "JOIN", table, "ON", all_of(equal_keys(other, own))),
            )
        return replace(self, rows=rows, relation=relation)

    def passing(self, tests: Iterable[RowTest]) -> "Subquery":
        found = (row_sql(test.expression, test.condition, self.rows[-1]) for test in tests)
        return replace(self, where=(*self.where, *found))

    def finds(self, outer: SqlRow, if_found: bool) -> Node:
        """Test that the outer row's key is among these keys or, if `if_found` is false, that it is not."""
        own, other = join_keys(self.first, outer, self.rows[0])
        dialect = outer.dialect
        names = [dialect.identifier(f"key_{number}") for number in range(1, len(own) + 1)]
        named = [exp.Alias(this=key, alias=name) for key, name in zip(other, names, strict=True)]
        suits_in = len(own) == 1 and (if_found or not dialect.joins_not_exists)
        if suits_in or not dialect.correlates(self.first.telling):
            key = own[0] if len(own) == 1 else exp.Tuple(expressions=own)
            guards = [] if if_found else [no(is_null(part)) for part in other]
            guarded = replace(self, where=(*self.where, *guards))
            may_clash = dialect.columns_hide_tables and self.total is not None  # GROUP BY city.city
            linked_keys = guarded.selecting(named if may_clash else other, other)
            found: Node = exp.In(this=key, query=exp.Subquery(this=linked_keys))
            return found if if_found else dialect.not_found(own, found)
        own, _ = join_keys(self.first, replace(outer, qualifies=True), self.rows[0])
        if self.total is None and not (dialect.columns_hide_tables or dialect.indexes_groups):
            found = exists(self.relation, all_of([*equal_keys(other, own), *self.where]))
        else:
            alias = dialect.identifier(outer.unused(_GROUPS_ALIAS))
            groups = spaced(exp.Paren(this=self.selecting(named, other, dialect.indexes_groups)), "AS", alias)
            keys = [exp.Column(this=name, table=alias) for name in names]
            found = exists(groups, all_of(equal_keys(keys, own)))
        return found if if_found else no(found)

    def selecting(self, columns: Sequence[Node], keys: Sequence[Node], groups: bool = False) -> Node:
        """Select from the linked rows. They are grouped by `keys` for a summary, or if `groups` asks it."""
        query = select(columns, self.relation, all_of(self.where) if self.where else None)
        if groups or self.total is not None:
            query.set("group", exp.Group(expressions=list(keys)))
        if self.total is not None:
            query.set("having", exp.Having(this=self.total.having(None)))
        return query


@dataclass(frozen=True)
class LinkedTest:
    """A row passes if the subquery has its key or, where `if_found` is false, if it has not."""

    query: Subquery
    row: SqlRow
    if_found: bool
    expression: Linked
    sought: Condition  # The subquery has the keys for which the expression passes this.

    def __deepcopy__(self, memo: object) -> "LinkedTest":
        """Share it among the copies of a tree, since it never changes."""
        return self


def _subquery_for(expression: Linked, sought: Condition, outer: SqlRow) -> Subquery | None:
    """Build the subquery for the keys whose linked rows meet `sought`. Return None if no key can."""
    first, *rest = expression.path
    query = Subquery.over(first, outer)
    if isinstance(expression, Lookup):
        return query.passing([RowTest(Lookup(tuple(rest), expression.of) if rest else expression.of, sought)])
    query = query.joined(tuple(rest))
    if expression.function in ("exists", "tags"):
        tests = expression.tests_for(sought)
        return None if tests is None else query.passing(tests)
    query, of = query.passing(expression.where), expression.of
    if isinstance(of, Lookup):
        query, of = query.joined(of.path), of.of
    dialect, value = outer.dialect, _summed_value(expression, of, query.rows[-1])
    if not dialect.aggregates_subqueries and value.find(exp.Select):
        alias, name = dialect.identifier("pcquery_each"), dialect.identifier("pcquery_value")
        worked_out = exp.Paren(this=select([exp.Alias(this=value, alias=name)]))
        query = replace(query, relation=spaced(query.relation, "CROSS APPLY", worked_out, "AS", alias))
        value = exp.Column(this=name, table=alias)

    def total(counts: Node | None) -> Node:
        each = value if counts is None else when(counts, value if of else number(1))
        return _aggregate(expression, each, dialect)

    def test(summary: Node) -> Node:
        return _condition_sql(sought, SqlOperand(expression.type, summary, summary), dialect)

    return replace(query, total=Total(total, test))


def aggregate_sql(summary: Summary, of: RowExpression | None, row: SqlRow) -> Node:
    """Write a summary's aggregate function, for its HAVING clause."""
    return _aggregate(summary, _summed_value(summary, of, row), row.dialect)


def _summed_value(summary: Summary, of: RowExpression | None, row: SqlRow) -> Node:
    """Write what each linked row gives to a summary."""
    if of is None:
        return exp.Star()
    operand = sql_operand(of, row)
    if summary.function in ("min", "max"):
        return operand.value if operand.invalid is None else when(no(operand.invalid), operand.value)
    if summary.type == "integer":
        return operand.value
    double = operand.value if operand.type == "float64" else cast(operand.value, row.dialect.double_type)
    return row.dialect.bounded(operand.type, operand.value, double, SUMMED_SIZES)


def _aggregate(summary: Summary, value: Node, dialect: Dialect) -> Node:
    if summary.function in ("count", "min", "max"):
        return call(summary.function.upper(), value)
    if summary.type == "integer":
        return dialect.whole_sum(value)
    return dialect.rounded(call("SUM" if summary.function == "sum" else "AVG", value), SUM_DECIMALS)


def join_keys(join: Join, start: SqlRow, end: SqlRow) -> tuple[list[Node], list[Node]]:
    """Return the values on either side of a join, which are all equal where two rows are linked."""
    own, other = [], []
    for left, right in zip(join.own, join.other, strict=True):
        if join.is_hashed and right == join.other[-1]:
            own.append(start.dialect.sha256(left, start.text(StoredColumn(left))))
            other.append(end.stored(right))
        else:
            own += key_values(left, start, right)
            other += key_values(right, end, left)
    return own, other


def key_values(column: Column, row: SqlRow, other: Column) -> list[Node]:
    """Return the values by which a column joins another. Bytes are joined with bytes as they are stored."""
    if column.storage != "binary":
        return row.dialect.key(column, row.stored(column), other)
    if other.storage == "binary":
        return [row.stored(column)]
    return row.dialect.key(replace(column, storage="enum"), row.dialect.hex(row.stored(column)), other)


def equal_keys(left: Sequence[Node], right: Sequence[Node]) -> list[Node]:
    return [compare(one, "=", other) for one, other in zip(left, right, strict=True)]
