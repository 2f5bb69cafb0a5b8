"""The expressions that need nothing but the row itself."""

from pcquery.rules.expressions.cells import Field, ParsedDate, SplitText, StoredColumn
from pcquery.rules.expressions.dates import Age, DatePart
from pcquery.rules.expressions.formulas import Formula
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces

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
