"""The expressions that need nothing but the row itself."""

from pcquery.logic.expressions.cells import Field, ParsedDate, SplitText, StoredColumn
from pcquery.logic.expressions.dates import Age, DatePart
from pcquery.logic.expressions.formulas import Formula
from pcquery.logic.expressions.texts import Quantity, TextLength, TextPieces

RowExpression = (
    StoredColumn
    | Field
    | SplitText
    | ParsedDate
    | TextPieces
    | TextLength
    | Quantity
    | DatePart
    | Age
    | Formula
)
