"""A rule as a sqlglot tree that is true for exactly the rows that `mask` accepts."""

from pcquery.logic.rule import Rule
from pcquery.sqlgen.cells import SqlRow
from pcquery.sqlgen.linked import row_sql
from pcquery.sqlgen.nodes import Node, all_of, any_of


def predicate(rule: Rule, row: SqlRow) -> Node:
    """It may be NULL for a row that fails."""
    return all_of(clause_tests(rule, row))


def clause_tests(rule: Rule, row: SqlRow) -> list[Node]:
    expressions = {feature.name: feature.expression for feature in rule.features}
    return [
        any_of(row_sql(expressions[each.feature], each, row) for each in clause) for clause in rule.clauses
    ]
