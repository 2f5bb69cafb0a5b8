"""Each kind of expression in SQL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import assert_never

from pcquery.logic.columns import Column, Value, ValueType
from pcquery.logic.expressions import ISO, Expression, ParsedDate, SplitText, StoredColumn
from pcquery.sqlgen.dialects.base import FIRST_YEAR, Dialect
from pcquery.sqlgen.nodes import Node, between, call, compare, no, string, word


@dataclass(frozen=True)
class SqlOperand:
    """The pieces from which any condition on an expression is built."""

    type: ValueType
    value: Node  # what constants are compared with
    nullable: Node  # the shortest SQL that is NULL where `value` is
    # A test for values that are missing without being NULL, such as NaN, and where such values sort.
    invalid: Node | None = None
    invalid_sorts_low: bool = False
    invalid_sorts_high: bool = False
    # For values that are asked for: a looser test that an index can serve, where the engine needs one.
    indexed: Callable[[Sequence[Value]], Node | None] = lambda values: None
    # For tags: the test for having one of them, or None if no row can. It may be false for a NULL.
    has_any: Callable[[Sequence[str]], Node | None] = lambda tags: None
    has_any_keeps_null: bool = False


def sql_operand(expression: Expression, dialect: Dialect, owner: str | None = None) -> SqlOperand:
    """`owner` is the name by which the query knows the table."""
    stored = dialect.reference(expression.column.name, owner)
    match expression:
        case StoredColumn():
            return _stored(expression.column, stored, dialect)
        case SplitText():
            return _split(expression, stored, dialect)
        case ParsedDate() if expression.format == ISO:
            return _iso_date(expression.column, stored, dialect)
        case ParsedDate():
            return _parsed_date(expression, stored, dialect)
        case _:
            assert_never(expression)


def _stored(column: Column, stored: Node, dialect: Dialect) -> SqlOperand:
    if column.type in dialect.lacks:
        raise dialect.refusal(f"a {column.type}", column)
    value = dialect.cell(column, stored)
    can_be_nan = column.type in dialect.nan_types and dialect.nan != "never"
    return SqlOperand(
        column.type,
        value,
        nullable=value if column.storage == "mixed" else stored,
        invalid=dialect.is_nan(stored) if can_be_nan else None,
        invalid_sorts_high=dialect.nan == "greatest",
        indexed=lambda values: dialect.indexed_test(column, stored, values),
        has_any=lambda tags: dialect.has_any(column, stored, tags),
        has_any_keeps_null=dialect.list_keeps_null and column.storage != "json",
    )


def _split(expression: SplitText, stored: Node, dialect: Dialect) -> SqlOperand:
    def has_any(tags: Sequence[str]) -> Node | None:
        possible = list(filter(expression.can_give, tags))
        text = dialect.searchable(expression.column, stored)
        return dialect.text_has_any(text, expression.separator, possible) if possible else None

    return SqlOperand("list", stored, stored, has_any=has_any, has_any_keeps_null=dialect.split_keeps_null)


def _iso_date(column: Column, stored: Node, dialect: Dialect) -> SqlOperand:
    text = dialect.sortable(column, stored)
    first = call("SUBSTRING", text, word("1"), word("1"))
    invalid = no(between(first, string("0"), string("9")))
    return SqlOperand("text", text, stored, invalid, invalid_sorts_low=True, invalid_sorts_high=True)


def _parsed_date(expression: ParsedDate, stored: Node, dialect: Dialect) -> SqlOperand:
    day = dialect.parse_date(expression, stored)
    too_early = no(compare(day, ">=", dialect.moment(FIRST_YEAR))) if "%Y" in expression.format else None
    return SqlOperand("date", day, day, too_early, invalid_sorts_low=True)
