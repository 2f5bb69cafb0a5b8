"""Each kind of expression within a row, in SQL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from pcquery.rules.columns import Value, ValueType
from pcquery.rules.expressions import ISO, Formula, ParsedDate, SplitText, StoredColumn
from pcquery.rules.expressions.cells import Field
from pcquery.rules.expressions.dates import Age, Dated, DatePart
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces
from pcquery.rules.expressions.within_row import RowExpression
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.dialects.cells import FIRST_YEAR
from pcquery.sql.nodes import Node, any_of, between, call, compare, no, string, word
from pcquery.sql.write.cells import SqlCell, SqlRow
from pcquery.sql.write.formulas import formula_cell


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


def sql_operand(expression: RowExpression, row: SqlRow) -> SqlOperand:
    dialect = row.dialect
    match expression:
        case StoredColumn():
            return _stored(row.cell(expression), dialect)
        case Field():
            return replace(_stored(row.cell(expression), dialect), indexed=lambda values: None)
        case SplitText():
            return _split(expression, row)
        case ParsedDate() if expression.format == ISO:
            return _iso_date(row.cell(expression.of), dialect)
        case ParsedDate():
            return _parsed_date(expression, row.cell(expression.of).node, dialect)
        case TextPieces():
            return _pieces(expression, row)
        case TextLength():
            return _computed("integer", dialect.length(row.text(expression.of)))
        case Quantity():
            return _computed("float64", dialect.quantity(row.text(expression.of), expression.units))
        case DatePart():
            dated = _dated(expression.of, row)
            if dated.is_iso_date and expression.part == "hour":
                return _computed("integer", dialect.iso_hour(dated.node))
            return _computed("integer", dialect.part(expression.part, row.moment(dated, expression.zone)))
        case Age():
            return _computed(
                "integer", dialect.days_between(row.day(_dated(expression.of, row)), dialect.today())
            )
        case Formula():
            return _computed(expression.type, formula_cell(expression, row).node)
        case _:
            assert_never(expression)


def _computed(kind: ValueType, value: Node) -> SqlOperand:
    return SqlOperand(kind, value, value)


def _dated(expression: Dated, row: SqlRow) -> SqlCell:
    return formula_cell(expression, row) if isinstance(expression, Formula) else row.operand(expression)


def _pieces(expression: TextPieces, row: SqlRow) -> SqlOperand:
    def has_any(tags: Sequence[str]) -> Node | None:
        if not (possible := list(filter(expression.can_give, tags))):
            return None
        return any_of(
            row.dialect.has_pattern(row.text(expression.of), each) for each in expression.patterns(possible)
        )

    stored = row.cell(expression.of).node
    return SqlOperand("list", stored, stored, has_any=has_any, has_any_keeps_null=True)


def _stored(cell: SqlCell, dialect: Dialect) -> SqlOperand:
    column, stored = cell.column, cell.node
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


def _split(expression: SplitText, row: SqlRow) -> SqlOperand:
    stored, dialect = row.cell(expression.of).node, row.dialect

    def has_any(tags: Sequence[str]) -> Node | None:
        possible = list(filter(expression.can_give, tags))
        text = row.text(expression.of)
        return dialect.text_has_any(text, expression.separator, possible) if possible else None

    return SqlOperand("list", stored, stored, has_any=has_any, has_any_keeps_null=dialect.split_keeps_null)


def _iso_date(cell: SqlCell, dialect: Dialect) -> SqlOperand:
    stored, text = cell.node, dialect.sortable(cell.column, cell.node)
    first = call("SUBSTRING", text, word("1"), word("1"))
    invalid = no(between(first, string("0"), string("9")))
    return SqlOperand("text", text, stored, invalid, invalid_sorts_low=True, invalid_sorts_high=True)


def _parsed_date(expression: ParsedDate, stored: Node, dialect: Dialect) -> SqlOperand:
    day = dialect.parse_date(expression, stored)
    too_early = no(compare(day, ">=", dialect.moment(FIRST_YEAR))) if "%Y" in expression.format else None
    return SqlOperand("date", day, day, too_early, invalid_sorts_low=True)
