"""The ways to get a value from a row. docs/architecture.md says how to add one.

An expression here knows its name, wording, type and columns. Its Arrow form is in
`arrow/expressions.py`, and its SQL in `sqlgen/expressions.py`.
"""

from pcquery.logic.expressions.cells import ISO, Cell, Field, ParsedDate, SplitText, StoredColumn
from pcquery.logic.expressions.dates import Age, Dated, DatePart
from pcquery.logic.expressions.formulas import Formula
from pcquery.logic.expressions.texts import Quantity, TextLength, TextPieces

Expression = (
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

__all__ = [
    "ISO", "Age", "Cell", "DatePart", "Dated", "Expression", "Field", "Formula", "ParsedDate", "Quantity",
    "SplitText", "StoredColumn", "TextLength", "TextPieces",
]  # fmt: skip
