"""An expression is a way to get a value from a row. docs/architecture.md says how to add one.

Each kind here knows its name, wording, type and columns. `arrow/values.py` evaluates it, and
`sql/write/operands.py` writes its SQL. Lookups and summaries are in `arrow/joins.py` and
`sql/write/predicates.py`.
"""

from pcquery.rules.expressions.cells import (
    ISO,
    Cell,
    Field,
    ParsedDate,
    ParsedNumber,
    SplitText,
    StoredColumn,
)
from pcquery.rules.expressions.closeness import Closeness
from pcquery.rules.expressions.dates import Age, Dated, DatePart
from pcquery.rules.expressions.formulas import Formula
from pcquery.rules.expressions.linked import Linked, Lookup, RowExpression, Summary
from pcquery.rules.expressions.matches import TextMatch
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces

Expression = RowExpression | Linked

__all__ = [
    "ISO", "Age", "Cell", "Closeness", "DatePart", "Dated", "Expression", "Field", "Formula", "Linked",
    "Lookup", "ParsedDate", "ParsedNumber", "Quantity", "RowExpression", "SplitText", "StoredColumn",
    "Summary", "TextLength", "TextMatch", "TextPieces",
]  # fmt: skip
