"""Features as flat descriptions of columns: the shape that format 1 stores and `Rule.columns` gives.

Programs written for release 0.1 read this shape. pcquery itself works on features.
"""

from dataclasses import dataclass
from typing import assert_never

from pcquery.logic.columns import Column, Storage, Value, ValueType
from pcquery.logic.expressions import Formula, ParsedDate, SplitText, StoredColumn
from pcquery.logic.expressions.cells import Field
from pcquery.logic.expressions.dates import Age, DatePart
from pcquery.logic.expressions.linked import Lookup, Summary
from pcquery.logic.expressions.texts import Quantity, TextLength, TextPieces
from pcquery.logic.features import Feature, Role


@dataclass(frozen=True)
class FlatColumn:
    name: str
    type: ValueType
    role: Role
    separator: str | None
    date_format: str | None
    encoding: Storage  # format 1's name for `Column.storage`
    values: tuple[Value, ...]
    size: int

    @classmethod
    def of(cls, feature: Feature) -> "FlatColumn":
        separator = date_format = None
        match expression := feature.expression:
            case (
                StoredColumn()
                | Field()
                | TextPieces()
                | TextLength()
                | Quantity()
                | DatePart()
                | Age()
                | Formula()
                | Lookup()
                | Summary()
            ):
                pass
            case SplitText():
                separator = expression.separator
            case ParsedDate():
                date_format = expression.format
            case _:
                assert_never(expression)
        column = expression.columns[0]
        return cls(
            column.name, column.type, feature.role, separator, date_format,
            column.storage, feature.values, feature.size,
        )  # fmt: skip

    def feature(self) -> Feature:
        column = StoredColumn(Column(self.name, self.type, self.encoding))
        if self.separator:
            return Feature(SplitText(column, self.separator), self.role, self.values, self.size)
        if self.date_format:
            return Feature(ParsedDate(column, self.date_format), self.role, self.values, self.size)
        return Feature(column, self.role, self.values, self.size)
