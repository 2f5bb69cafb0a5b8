"""A user's formula in SQL."""

from typing import assert_never

from sqlglot import exp

from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.expressions.formulas import Formula, Operation, evaluated
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import Node, all_of, any_of, call, cast, compare, grouped, is_null, when, word
from pcquery.sql.write.cells import SqlCell, SqlRow

_NUMBER, _TRUTH = Column("", "float64"), Column("", "boolean")


def formula_cell(formula: Formula, row: SqlRow) -> SqlCell:
    found = evaluated(formula.steps, lambda step, given: _step(step, given, row))
    if found.column.type != "boolean":
        return found
    test, truth = found.node, row.dialect.boolean  # SQL Server has tests, but takes none for a value
    ifs = [exp.If(this=test, true=truth(True)), exp.If(this=_negation(test), true=truth(False))]
    return SqlCell(_TRUTH, exp.Case(ifs=ifs))


def _step(step: Operation, given: list[SqlCell], row: SqlRow) -> SqlCell:
    dialect, nodes = row.dialect, [each.node for each in given]
    match operator := step.operator:
        case "read":
            assert step.operand is not None
            return _read(row.operand(step.operand), dialect)
        case "constant" if isinstance(step.constant, str):
            return SqlCell(Column("", "text"), dialect.text(step.constant))
        case "constant":
            return SqlCell(
                _NUMBER,
                word("NULL") if step.constant is None else dialect.double_constant(float(step.constant)),
            )
        case "+" | "-" | "*":
            return SqlCell(_NUMBER, grouped(nodes[0], operator, nodes[1]))
        case "/":
            return SqlCell(_NUMBER, grouped(nodes[0], "/", call("NULLIF", nodes[1], word("0"))))
        case "negate":
            return SqlCell(_NUMBER, grouped("-", nodes[0]))
        case "abs" | "coalesce":
            return SqlCell(_NUMBER, call(operator.upper(), *nodes))
        case "least" | "greatest":  # engines differ on whether theirs pass over a NULL
            second_wins = compare(nodes[1], "<" if operator == "least" else ">", nodes[0])
            return SqlCell(_NUMBER, when(second_wins, nodes[1], call("COALESCE", *nodes)))
        case "if":
            return SqlCell(_NUMBER, when(*nodes))
        case "=" | "<>" | "<" | "<=" | ">" | ">=":
            left, right = (_comparable(each, dialect) for each in given)
            return SqlCell(_TRUTH, compare(left, operator, right))
        case "and" | "or":
            return SqlCell(_TRUTH, (all_of if operator == "and" else any_of)(nodes))
        case "not":
            return SqlCell(_TRUTH, _negation(nodes[0]))
        case "is null":
            return SqlCell(_TRUTH, is_null(nodes[0]))
        case "length":
            length = dialect.length(dialect.searchable(given[0].column, nodes[0]))
            return SqlCell(_NUMBER, cast(length, dialect.double_type))
        case "days":
            return SqlCell(_NUMBER, cast(dialect.days_between(*map(row.day, given)), dialect.double_type))
        case "at zone":
            return SqlCell(Column("", "timestamp"), row.moment(given[0], str(step.constant)))
        case _:
            assert_never(operator)


def _read(cell: SqlCell, dialect: Dialect) -> SqlCell:
    kind = cell.column.type
    if kind == "boolean":
        return SqlCell(_TRUTH, compare(cell.node, "=", dialect.boolean(True)))
    if kind not in NUMBER_TYPES:
        return cell
    value = dialect.cell(cell.column, cell.node)
    double = cast(value, dialect.double_type)
    return SqlCell(_NUMBER, dialect.finite(double) if kind in dialect.nan_types else double)


def _comparable(cell: SqlCell, dialect: Dialect) -> Node:
    if cell.column.type != "text":
        return cell.node
    text = dialect.exact_text(cell.column, cell.node)
    return dialect.concatenate([text, dialect.text("|")]) if dialect.pads else text


def _negation(test: Node) -> Node:
    return exp.Not(this=exp.Paren(this=test))
