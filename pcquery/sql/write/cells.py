"""The cells of one row in SQL: stored ones, their fields, and the dates that they hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.expressions import ISO, Cell, Field, ParsedDate, StoredColumn
from pcquery.rules.expressions.cells import JSON_KEY, JSON_TYPES
from pcquery.rules.expressions.formulas import Operand
from pcquery.rules.joins import Join
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.dialects.cells import FIRST_YEAR
from pcquery.sql.names import split_name
from pcquery.sql.nodes import Node, compare, spaced, when

PLAIN = "learn again with --plain"


@dataclass(frozen=True)
class SqlCell:
    """A value as an engine holds it."""

    column: Column  # its type and storage, under the name of the column that it comes from
    node: Node
    is_iso_date: bool = False


@dataclass(frozen=True)
class SqlRow:
    dialect: Dialect
    owner: str | None = None  # the name by which the query knows the table
    table_named: Callable[[str], Node] | None = None  # a linked table, if not as the rule names it
    qualifies: bool = False  # whether each column is named with its table, as it must be in a subquery
    enclosing: tuple[str, ...] = ()  # the names of the other tables in sight

    def stored(self, column: Column) -> Node:
        if self.qualifies and self.owner:
            return self.dialect.qualified(column.name, self.owner)
        return self.dialect.reference(column.name, self.owner)

    def entering(self, join: Join) -> tuple["SqlRow", Node]:
        """A row of a linked table, and that table as FROM or JOIN names it."""
        table = (
            self.table_named(join.table) if self.table_named else self.dialect.table(split_name(join.table))
        )
        name = self.unused(join.name)
        relation = table if table.name == name else spaced(table, "AS", self.dialect.identifier(name))
        return replace(
            self, owner=name, qualifies=True, enclosing=(*self.enclosing, self.owner or "")
        ), relation

    def unused(self, name: str) -> str:
        """This name for a table, or one like it that hides no other."""
        taken = {each.casefold() for each in (*self.enclosing, self.owner or "")}
        names = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
        return next(each for each in names if each.casefold() not in taken)

    def cell(self, cell: Cell) -> SqlCell:
        dialect, column = self.dialect, cell.column
        stored = self.stored(column)
        if isinstance(cell, StoredColumn):
            if column.type in dialect.lacks:
                raise dialect.refusal(f"a {column.type}", column)
            return SqlCell(column, stored)
        if dialect.has_structs and not cell.is_json:
            if cell.holds in dialect.lacks:
                raise dialect.refusal(f"the {cell.holds} {cell.wording}", column, PLAIN)
            return SqlCell(Column(column.name, cell.holds), dialect.nested_field(cell, stored))
        return self._in_json(cell, stored)

    def _in_json(self, field: Field, stored: Node) -> SqlCell:
        read = replace(field, holds="float64") if field.holds in NUMBER_TYPES else field
        if read.holds not in JSON_TYPES or not all(map(JSON_KEY.fullmatch, field.keys)):
            raise self.dialect.refusal(f"the field {field.wording} as JSON", field.column, PLAIN)
        column = Column(field.column.name, read.holds, "json" if read.holds == "list" else "native")
        return SqlCell(column, self.dialect.json_field(read, stored))

    def text(self, cell: Cell) -> Node:
        found = self.cell(cell)
        return self.dialect.searchable(found.column, found.node)

    def operand(self, operand: Operand) -> SqlCell:
        """A cell, or the date in its text."""
        if not isinstance(operand, ParsedDate):
            return self.cell(operand)
        if operand.format == ISO:
            return SqlCell(operand.of.column, self.text(operand.of), is_iso_date=True)
        day = self.dialect.parse_date(operand, self.cell(operand.of).node)
        if "%Y" in operand.format:
            day = when(compare(day, ">=", self.dialect.moment(FIRST_YEAR)), day)
        return SqlCell(Column(operand.of.column.name, "date"), day)

    def moment(self, dated: SqlCell, zone: str = "UTC") -> Node:
        """A date, or a time with no zone."""
        if dated.is_iso_date:
            return self.dialect.iso_day(dated.node)
        if dated.column.type == "timestamptz":
            return self.dialect.local_time(dated.column, dated.node, zone)
        return self.dialect.cell(dated.column, dated.node)

    def day(self, dated: SqlCell) -> Node:
        """A column that was learned as dates may hold times by now, so it is always cut to the day."""
        return self.moment(dated) if dated.is_iso_date else self.dialect.day(self.moment(dated))
