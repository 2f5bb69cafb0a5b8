"""The ways to get a value from a row. docs/architecture.md says how to add one.

An expression here knows its name, wording, type and columns. Its Arrow form is in
`arrow/expressions.py`, and its SQL in `sqlgen/expressions.py`; for those that follow links to other
tables, in `linked.py` beside each.
"""

from pcquery.rules.expressions.cells import ISO, Cell, Field, ParsedDate, SplitText, StoredColumn
from pcquery.rules.expressions.dates import Age, Dated, DatePart
from pcquery.rules.expressions.formulas import Formula
from pcquery.rules.expressions.linked import Linked, Lookup, RowExpression, Summary
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces

Expression = RowExpression | Linked

__all__ = [
    "ISO", "Age", "Cell", "DatePart", "Dated", "Expression", "Field", "Formula", "Linked", "Lookup",
    "ParsedDate", "Quantity", "RowExpression", "SplitText", "StoredColumn", "Summary", "TextLength",
    "TextPieces",
]  # fmt: skip
