"""A rule as a sqlglot tree that is true for exactly the rows that `mask` accepts."""

from pcquery.logic.columns import ISO, Column
from pcquery.logic.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range, Rule
from pcquery.sqlgen.dialects.base import Dialect
from pcquery.sqlgen.nodes import Node, all_of, any_of, is_null, no


def predicate(rule: Rule, dialect: Dialect, owner: str | None = None) -> Node:
    """It may be NULL for a row that fails. `owner` is the name by which the query knows the table."""
    return all_of(clause_tests(rule, dialect, owner))


def clause_tests(rule: Rule, dialect: Dialect, owner: str | None = None) -> list[Node]:
    columns = {column.name: column for column in rule.columns}

    def test(condition: Condition) -> Node:
        return _condition(
            condition, columns[condition.column], dialect.reference(condition.column, owner), dialect
        )

    return [any_of(map(test, clause)) for clause in rule.clauses]


def _condition(condition: Condition, column: Column, stored: Node, dialect: Dialect) -> Node:
    if column.type in dialect.lacks:
        raise dialect.refusal(f"a {column.type}", column)
    test = _test(condition, column, stored, dialect)
    null, stray = is_null(dialect.nullable(column, stored)), dialect.stray(column, stored)
    strays = [] if stray is None else [stray]
    if condition.missing:
        return all_of([]) if test is True else any_of([*([] if test is False else [test]), null, *strays])
    if isinstance(test, bool):
        return all_of([no(null), *map(no, strays)]) if test else any_of([])
    if isinstance(condition, HasNone) and not dialect.keeps_null(column):
        return all_of([test, no(null)])
    return all_of([test, *map(no, strays)]) if _lets_strays_in(condition, column, dialect) else test


def _test(condition: Condition, column: Column, stored: Node, dialect: Dialect) -> Node | bool:
    """The test for cells that are not missing, or the answer if it is the same for all."""
    found: Node | bool
    match condition:
        case Range():
            return _range(condition, column, stored, dialect)
        case OneOf() | NoneOf():
            values = dialect.possible(condition.values)
            found = dialect.member(column, stored, values) if values else False
        case HasAny() | HasNone():
            tags = [str(tag) for tag in dialect.possible(condition.tags) if _is_tag(str(tag), column)]
            found = dialect.has_any(column, stored, tags) if tags else False
    if isinstance(condition, OneOf | HasAny):
        return found
    return True if found is False else no(found)


def _is_tag(text: str, column: Column) -> bool:
    return not column.separator or (text == text.strip(" ") != "" and column.separator not in text)


def _range(condition: Range, column: Column, stored: Node, dialect: Dialect) -> Node | bool:
    low, high = condition.low, condition.high
    if low is not None and high is not None and condition.includes_low and condition.includes_high:
        inside = dialect.between(column, stored, low, high)
        return no(inside) if condition.outside else inside
    if condition.outside:
        operators = "<" if condition.includes_low else "<=", ">" if condition.includes_high else ">="
    else:
        operators = ">=" if condition.includes_low else ">", "<=" if condition.includes_high else "<"
    ends = [(operator, end) for operator, end in zip(operators, (low, high), strict=True) if end is not None]
    sides = [dialect.compare(column, stored, operator, end) for operator, end in ends]
    return (any_of if condition.outside else all_of)(sides) if sides else True


def _lets_strays_in(condition: Condition, column: Column, dialect: Dialect) -> bool:
    """Whether NaN, or text that is no date, would pass the test unless it is kept out."""
    if not isinstance(condition, Range) or condition.outside:
        return not isinstance(condition, OneOf)
    if column.date_format:
        return condition.low is None or (column.date_format == ISO and condition.high is None)
    return condition.high is None and dialect.nan == "greatest"
