"""Read back the tests of closeness that pcquery wrote, in which a person may have moved the cut."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import sqlglot
from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.conditions import Range
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.nodes import Node
from pcquery.sql.read.recognising import duckdb_row
from pcquery.sql.write.predicates import row_sql


def closeness_tests(test: Node, known: Sequence[Feature], table: str) -> Iterator[tuple[Node, Rule]]:
    """Yield each part of a typed condition that tests the closeness of an earlier rule, with its rule."""
    features = [feature for feature in known if closeness_in(feature.expression)]
    for bounds in list(test.find_all(exp.Between)) if features else ():
        if bounds.find(exp.Floor) and bounds.args["low"].is_number:
            node = bounds.find_ancestor(exp.In, exp.Exists) or bounds
            rules = (Rule.single(Range(one.name, int(bounds.args["low"].to_py())), one) for one in features)
            if found := next((rule for rule in rules if _is_written_as(rule, node, table)), None):
                yield node, found


def _is_written_as(rule: Rule, node: Node, table: str) -> bool:
    row = replace(duckdb_row(), owner=table)
    ours = row.dialect.sql(row_sql(rule.features[0].expression, rule.clauses[0][0], row))
    return _without_tables(sqlglot.parse_one(ours, dialect="duckdb")) == _without_tables(node.copy())


def _without_tables(node: Node) -> Node:
    for column in node.find_all(exp.Column):
        column.set("table", None)
    return node


def unless_negated(rule: Rule, outcome: bool) -> Rule:
    if not outcome:
        raise InputError("A test of closeness cannot be negated; move its cut, or drop it.")
    return rule
