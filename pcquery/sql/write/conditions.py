"""One condition on a value, as a sqlglot tree."""

from typing import assert_never

from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import Node, all_of, any_of, is_null, no
from pcquery.sql.write.expressions import SqlOperand


def condition_sql(condition: Condition, operand: SqlOperand, dialect: Dialect) -> Node:
    test, null = _test(condition, operand, dialect), is_null(operand.nullable)
    invalid = [] if operand.invalid is None else [operand.invalid]
    if condition.missing:
        return all_of([]) if test is True else any_of([*([] if test is False else [test]), null, *invalid])
    if isinstance(test, bool):
        return all_of([no(null), *map(no, invalid)]) if test else any_of([])
    if condition.on_tags and condition.excludes and not operand.has_any_keeps_null:
        return all_of([test, no(null)])
    return all_of([test, *map(no, invalid)]) if _lets_invalid_in(condition, operand) else test


def _test(condition: Condition, operand: SqlOperand, dialect: Dialect) -> Node | bool:
    """The test for values that are not missing, or the answer if it is the same for all."""
    match condition:
        case Range():
            return _range(condition, operand, dialect)
        case OneOf() | NoneOf():
            values = dialect.possible(condition.values)
            found = dialect.member(operand.type, operand.value, values) if values else None
            if values and not condition.excludes and (indexed := operand.indexed(values)):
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
    """Whether NaN, or text that is no date, would pass the test unless it is kept out."""
    if isinstance(condition, Range) and not condition.outside:
        return (condition.low is None and operand.invalid_sorts_low) or (
            condition.high is None and operand.invalid_sorts_high
        )
    return condition.excludes
