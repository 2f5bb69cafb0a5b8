"""Write the value of each kind of expression within a row as SQL.

`SqlRow` reads the cells of a row, and `sql_operand` builds an expression on them. What differs between
engines is left to the `Dialect`. `predicates.py` turns these values into tests, and follows links.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.notices import option
from pcquery.rules.columns import NUMBER_TYPES, Column, Value, ValueType
from pcquery.rules.expressions import (
    ISO,
    Cell,
    Closeness,
    Field,
    Formula,
    ParsedDate,
    ParsedNumber,
    SplitText,
    StoredColumn,
    TextMatch,
)
from pcquery.rules.expressions.cells import JSON_KEY, JSON_TYPES
from pcquery.rules.expressions.dates import Age, Dated, DatePart
from pcquery.rules.expressions.formulas import Operand, Operation, Sizes, evaluated
from pcquery.rules.expressions.linked import RowExpression
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces
from pcquery.rules.links import Join
from pcquery.sql.dialects.base import FIRST_YEAR, Dialect
from pcquery.sql.names import split_name
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    between,
    call,
    cast,
    compare,
    grouped,
    is_null,
    no,
    number,
    spaced,
    string,
    when,
    word,
)

_NUMBER, _TRUTH = Column("", "float64"), Column("", "boolean")
_MAX_ROUGH_SHIFT = 1000  # Vectors that lie farther from the origin lose too much in single precision.


@dataclass(frozen=True)
class SqlCell:
    """This is a value in SQL, with the type and storage that the engine holds it in."""

    column: Column  # its type and storage, under the name of the column that it comes from
    node: Node
    is_iso_date: bool = False
    is_checked_json: bool = False  # whether it comes from JSON that was checked as a whole


@dataclass(frozen=True)
class SqlRow:
    """This is one table's row in a query. It knows how its columns must be named there."""

    dialect: Dialect
    owner: str | None = None  # the name by which the query knows the table
    table_named: Callable[[str], Node] | None = None  # overrides how a linked table is named
    qualifies: bool = False  # whether each column is named with its table, as it must be in a subquery
    enclosing: tuple[str, ...] = ()  # the names of the other tables in sight

    def stored(self, column: Column) -> Node:
        if self.qualifies and self.owner:
            return self.dialect.qualified(column.name, self.owner)
        return self.dialect.reference(column.name, self.owner)

    def entering(self, join: Join) -> tuple["SqlRow", Node]:
        """Follow a join. Return the linked table's row, and that table as FROM or JOIN names it."""
        table = (
            self.table_named(join.table) if self.table_named else self.dialect.table(split_name(join.table))
        )
        name = self.unused(join.name)
        relation = table if table.name == name else spaced(table, "AS", self.dialect.identifier(name))
        return replace(
            self, owner=name, qualifies=True, enclosing=(*self.enclosing, self.owner or "")
        ), relation

    def unused(self, name: str) -> str:
        """Return this name for a table, with a number added if it would hide another table."""
        taken = {candidate.casefold() for candidate in (*self.enclosing, self.owner or "")}
        names = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
        return next(candidate for candidate in names if candidate.casefold() not in taken)

    def cell(self, cell: Cell) -> SqlCell:
        dialect, column = self.dialect, cell.column
        stored = self.stored(column)
        if isinstance(cell, StoredColumn):
            if column.type in dialect.unsupported_types:
                raise dialect.refusal(f"a {column.type}", column)
            if column.storage == "binary":
                return SqlCell(replace(column, storage="native"), dialect.hex(stored))
            return SqlCell(column, stored)
        if dialect.has_structs and not cell.is_json:
            if cell.holds in dialect.unsupported_types:
                raise self._field_refusal(f"the {cell.holds} {cell.wording}", cell)
            return SqlCell(Column(column.name, cell.holds), dialect.nested_field(cell, stored))
        return self._in_json(cell, stored)

    def _in_json(self, field: Field, stored: Node) -> SqlCell:
        read = replace(field, holds="float64") if field.holds in NUMBER_TYPES else field
        if read.holds not in JSON_TYPES or not all(map(JSON_KEY.fullmatch, field.keys)):
            raise self._field_refusal(f"the field {field.wording} as JSON", field)
        column = Column(field.column.name, read.holds, "json" if read.holds == "list" else "native")
        return SqlCell(column, self.dialect.in_json(read, stored), is_checked_json=True)

    def _field_refusal(self, what: str, field: Field) -> InputError:
        return self.dialect.refusal(what, field.column, f"learn again with {option('plain', True)}")

    def text(self, cell: Cell) -> Node:
        found = self.cell(cell)
        return self.dialect.searchable(found.column, found.node)

    def operand(self, operand: Operand) -> SqlCell:
        """Read a cell, or the date or number in its text."""
        if isinstance(operand, ParsedNumber):
            number = self.dialect.parse_number(operand, self.text(operand.of))
            return SqlCell(Column(operand.of.column.name, "float64"), number)
        if not isinstance(operand, ParsedDate):
            return self.cell(operand)
        if operand.format == ISO:
            return SqlCell(operand.of.column, self.text(operand.of), is_iso_date=True)
        day = self.dialect.parse_date(operand, self.cell(operand.of).node)
        if "%Y" in operand.format:
            day = when(compare(day, ">=", self.dialect.moment(FIRST_YEAR)), day)
        return SqlCell(Column(operand.of.column.name, "date"), day)

    def moment(self, dated: SqlCell, zone: str = "UTC") -> Node:
        """Convert a cell to a date, or to a time with no zone."""
        if dated.is_iso_date:
            return self.dialect.iso_day(dated.node)
        if dated.column.type == "timestamptz":
            return self.dialect.local_time(dated.column, dated.node, zone)
        return self.dialect.calendar(dated.column, dated.node)

    def day(self, dated: SqlCell) -> Node:
        """Cut a cell to its day. Even a column that was learned as dates may hold times by now."""
        return self.moment(dated) if dated.is_iso_date else self.dialect.day(self.moment(dated))


@dataclass(frozen=True)
class SqlOperand:
    """These are the pieces of SQL from which any condition on an expression is built."""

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
    truth: Node | None = None  # For the outcome of a test: that test.
    # A value larger than this in size is missing. So a bound is written as BETWEEN, and works it out once.
    limit: int | None = None
    rough: Node | None = None  # a far quicker estimate of the value, which is off by less than 1


def sql_operand(expression: RowExpression, row: SqlRow) -> SqlOperand:
    dialect = row.dialect
    match expression:
        case StoredColumn():
            return _stored(row.cell(expression), dialect)
        case Field():
            return replace(_stored(row.cell(expression), dialect), indexed=lambda values: None)
        case SplitText() | TextPieces():
            return _tags_in_text(expression, row)
        case ParsedDate() if expression.format == ISO:
            return _iso_date(row.cell(expression.of), dialect)
        case ParsedDate():
            return _parsed_date(expression, row.cell(expression.of).node, dialect)
        case TextLength():
            return _computed("integer", dialect.length(row.text(expression.of)))
        case ParsedNumber():
            return _computed("float64", row.operand(expression).node)
        case TextMatch():
            test = dialect.is_like(row.text(expression.of), expression)
            return SqlOperand("boolean", _as_value(test, dialect), row.cell(expression.of).node, truth=test)
        case Quantity():
            return _computed("float64", dialect.quantity(row.text(expression.of), expression.units))
        case DatePart():
            dated = _dated(expression.of, row)
            if dated.is_iso_date and expression.part == "hour":
                return _computed("integer", dialect.iso_hour(dated.node))
            return _computed("integer", dialect.part(expression.part, row.moment(dated, expression.zone)))
        case Age():
            today = dialect.fixed_day(expression.today) if expression.today else dialect.today()
            days = dialect.days_between(row.day(_dated(expression.of, row)), today)
            is_later = compare(days, "<", word("0")) if expression.is_past else None
            return SqlOperand("integer", days, days, is_later, invalid_sorts_low=expression.is_past)
        case Formula():
            return _computed(expression.type, _formula_cell(expression, row).node)
        case Closeness():
            return _closeness(expression, row)
        case _:
            assert_never(expression)


def _computed(kind: ValueType, value: Node) -> SqlOperand:
    return SqlOperand(kind, value, value)


def _closeness(closeness: Closeness, row: SqlRow) -> SqlOperand:
    dialect, column, limit = row.dialect, closeness.column, closeness.LIMIT

    def scaled(dot: Node) -> Node:
        scale, shift = map(dialect.double_constant, (closeness.scale, abs(closeness.shift)))
        return spaced(dot, "*", scale, "-" if closeness.shift < 0 else "+", shift)

    multiply = dialect.whole_dot_product if closeness.embedding else dialect.dot_product
    dot = multiply(column, row.stored(column), closeness.weights)
    if made := closeness.embedding:
        model = dialect.cell(made.model_column, row.stored(made.model_column))
        dot = when(compare(model, "=", dialect.text(made.model)), dot)
    value = dialect.floor(scaled(dot))
    rough = dialect.rough_dot_product(column, row.stored(column), closeness.weights)
    is_precise = abs(closeness.shift) < _MAX_ROUGH_SHIFT
    invalid = no(between(value, number(-limit), number(limit)))
    return SqlOperand(
        "integer", value, value, invalid, limit=limit, rough=scaled(rough) if rough and is_precise else None
    )


def _dated(expression: Dated, row: SqlRow) -> SqlCell:
    return _formula_cell(expression, row) if isinstance(expression, Formula) else row.operand(expression)


def _tags_in_text(expression: SplitText | TextPieces, row: SqlRow) -> SqlOperand:
    stored, dialect = row.cell(expression.of).node, row.dialect

    def has_any(tags: Sequence[str]) -> Node | None:
        if not (possible := list(filter(expression.can_give, tags))):
            return None
        if isinstance(expression, SplitText):
            return dialect.text_has_any(
                row.text(expression.of), expression.separator, expression.pieces_for(tags)
            )
        patterns = expression.patterns(possible)
        return any_of(dialect.has_pattern(row.text(expression.of), pattern) for pattern in patterns)

    keeps_null = isinstance(expression, TextPieces) or dialect.split_keeps_null
    return SqlOperand("list", stored, stored, has_any=has_any, has_any_keeps_null=keeps_null)


def _stored(cell: SqlCell, dialect: Dialect) -> SqlOperand:
    column, stored = cell.column, cell.node
    value = dialect.cell(column, stored)
    is_unchecked = column.storage == "json" and not cell.is_checked_json
    items = dialect.json_document(column, stored) if is_unchecked else stored
    can_be_nan = column.type in dialect.nan_types and dialect.nan != "never" and column.storage != "money"
    return SqlOperand(
        column.type,
        value,
        nullable=value if column.storage == "mixed" else stored,
        invalid=dialect.is_nan(stored) if can_be_nan else None,
        invalid_sorts_high=dialect.nan == "greatest",
        indexed=lambda values: dialect.indexed_test(column, stored, values),
        has_any=lambda tags: dialect.has_any(column, items, tags),
        has_any_keeps_null=dialect.list_keeps_null and column.storage != "json",
    )


def _iso_date(cell: SqlCell, dialect: Dialect) -> SqlOperand:
    stored, text = cell.node, dialect.sortable(cell.column, cell.node)
    first = call("SUBSTRING", text, word("1"), word("1"))
    invalid = no(between(first, string("0"), string("9")))
    return SqlOperand("text", text, stored, invalid, invalid_sorts_low=True, invalid_sorts_high=True)


def _parsed_date(expression: ParsedDate, stored: Node, dialect: Dialect) -> SqlOperand:
    day = dialect.parse_date(expression, stored)
    too_early = no(compare(day, ">=", dialect.moment(FIRST_YEAR))) if "%Y" in expression.format else None
    return SqlOperand("date", day, day, too_early, invalid_sorts_low=True)


def _formula_cell(formula: Formula, row: SqlRow) -> SqlCell:
    found = evaluated(formula.steps, lambda step, given: _formula_step(step, given, row, formula.sizes))
    if found.column.type != "boolean":
        return found
    return SqlCell(_TRUTH, _as_value(found.node, row.dialect))


def _as_value(test: Node, dialect: Dialect) -> Node:
    """Turn a test into a value. SQL Server has tests, but takes none for a value."""
    outcomes = (test, True), (_negation(test), False)
    return exp.Case(ifs=[exp.If(this=this, true=dialect.boolean(truth)) for this, truth in outcomes])


def _formula_step(step: Operation, given: list[SqlCell], row: SqlRow, sizes: Sizes) -> SqlCell:
    dialect, nodes = row.dialect, [cell.node for cell in given]
    match operator := step.operator:
        case "read":
            assert step.operand is not None
            return _formula_input(row.operand(step.operand), dialect, sizes)
        case "constant" if isinstance(step.constant, str):
            return SqlCell(Column("", "text"), dialect.text(step.constant))
        case "constant":
            value = word("NULL") if step.constant is None else dialect.double_constant(float(step.constant))
            return SqlCell(_NUMBER, value)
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
            if given[0].column.type == "text":
                nodes = [dialect.equatable(cell.column, cell.node) for cell in given]
            return SqlCell(_TRUTH, compare(nodes[0], operator, nodes[1]))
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


def _formula_input(cell: SqlCell, dialect: Dialect, sizes: Sizes) -> SqlCell:
    kind = cell.column.type
    if kind == "boolean":
        return SqlCell(_TRUTH, compare(cell.node, "=", dialect.boolean(True)))
    if kind not in NUMBER_TYPES:
        return cell
    value = dialect.cell(cell.column, cell.node)
    return SqlCell(_NUMBER, dialect.bounded(kind, value, cast(value, dialect.double_type), sizes))


def _negation(test: Node) -> Node:
    return exp.Not(this=exp.Paren(this=test))
