"""A rule as a sqlglot tree that is true for exactly the rows that `mask` accepts."""

from pcquery.rules.rule import Rule
from pcquery.sql.nodes import Node, all_of, any_of
from pcquery.sql.write.cells import SqlRow
from pcquery.sql.write.linked import row_sql


def predicate(rule: Rule, row: SqlRow) -> Node:
    """It may be NULL for a row that fails."""
    return all_of(clause_tests(rule, row))


def clause_tests(rule: Rule, row: SqlRow) -> list[Node]:
    expressions = {feature.name: feature.expression for feature in rule.features}
    return [
        any_of(row_sql(expressions[each.feature], each, row) for each in clause) for clause in rule.clauses
    ]
