"""A score as sqlglot trees that give exactly the numbers of `arrow/points.py`."""

from collections.abc import Sequence
from functools import reduce

from sqlglot import exp

from pcquery.rules.columns import Column
from pcquery.rules.query import Query, Score
from pcquery.rules.scorecard import Branch, Line, Scorecard
from pcquery.sql.nodes import Node, call, compare, number, when
from pcquery.sql.write.cells import SqlRow
from pcquery.sql.write.linked import row_sql
from pcquery.sql.write.predicate import clause_tests, predicate


def score_sql(score: Score, row: SqlRow) -> Node:
    terms = shared_terms(score, row)
    if branches := [_sum(branch_terms(score.card, each, row)) for each in score.card.branches]:
        terms.append(call(row.dialect.greatest, *branches))
    return _sum(terms)


def row_tests(query: Query, row: SqlRow) -> list[Node]:
    """What a row must pass to be among the query's: each clause, and the floor."""
    floor = (
        [compare(score_sql(query.floor.score, row), ">=", number(query.floor.least))] if query.floor else []
    )
    return [*clause_tests(query.rows, row), *floor]


def shared_terms(score: Score, row: SqlRow) -> list[Node]:
    """For the rule, and for each line outside the branches."""
    card = score.card
    passes = when(predicate(score.rule, row), number(card.rule_points), number(0))
    return [passes, *(_term(card, line, row) for line in card.lines)]


def branch_terms(card: Scorecard, branch: Branch, row: SqlRow) -> list[Node]:
    base = [number(branch.base)] if branch.base or not branch.lines else []
    return [*base, *(_term(card, line, row) for line in branch.lines)]


def tie_breakers(columns: Sequence[Column], row: SqlRow) -> list[Node]:
    """Text sorts by code point, so that every engine takes the same rows."""
    dialect = row.dialect
    return [(dialect.sortable if c.type == "text" else dialect.cell)(c, row.stored(c)) for c in columns]


def _term(card: Scorecard, line: Line, row: SqlRow) -> Node:
    expression = card.feature(line).expression
    cases = [(line.condition, line.points), *[(card.absence(line), line.if_missing)] * bool(line.if_missing)]
    ifs = [exp.If(this=row_sql(expression, test, row), true=number(points)) for test, points in cases]
    return exp.Case(ifs=ifs, default=number(0))


def _sum(terms: Sequence[Node]) -> Node:
    return reduce(lambda left, right: exp.Add(this=left, expression=right), terms)
