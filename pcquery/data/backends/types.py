"""Turn a warehouse's name for a column's type, such as ``array(varchar)``, into an Arrow type."""

from collections.abc import Mapping

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

# The keys are sqlglot's names for the types.
_PLAIN: dict[str, pa.DataType] = {
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), pa.string()),
    **dict.fromkeys(("BINARY", "VARBINARY", "FIXEDSTRING"), pa.binary()),
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT", "BIGINT", "UTINYINT", "USMALLINT", "UINT"), pa.int64()),
    **dict.fromkeys(("DATE", "DATE32"), pa.date32()),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"), pa.timestamp("us")),
    **dict.fromkeys(("TIMESTAMPTZ", "TIMESTAMPLTZ"), pa.timestamp("us", "UTC")),
    "UBIGINT": pa.uint64(),
    "BOOLEAN": pa.bool_(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "TIME": pa.time64("us"),
}
_MAX_DIGITS = 38


def parsed_type(written: str, dialect: str) -> exp.DataType:
    """Parse a type's name. One that sqlglot does not know becomes UNKNOWN."""
    try:
        kind = exp.DataType.build(written, dialect)
    except (SqlglotError, ValueError):
        return exp.DataType.build("UNKNOWN")
    if isinstance(kind.this, exp.Interval):
        is_exact = not any(unit in written.upper() for unit in ("YEAR", "MONTH"))
        return exp.DataType.build("INTERVAL" if is_exact else "UNKNOWN")
    return kind.expressions[0] if kind.this.name == "LOWCARDINALITY" else kind


def arrow_type(kind: exp.DataType, own: Mapping[str, pa.DataType]) -> pa.DataType | None:
    """Return the type that cells are fetched in, or None if there is none. `own` overrules the usual ones."""
    name, parts = getattr(kind.this, "name", ""), kind.expressions
    if name == "DECIMAL" and parts:
        digits, places = [*(int(part.name) for part in parts), 0][:2]
        return pa.decimal128(digits, places) if digits <= _MAX_DIGITS else None
    if name not in ("LOWCARDINALITY", "ARRAY", "MAP", "STRUCT"):
        return own.get(name) or _PLAIN.get(name)
    inner = [
        arrow_type(part.args.get("kind") or part, own)
        for part in parts
        if not isinstance(part, exp.Identifier)
    ]
    if not inner or None in inner:
        return None
    if name == "STRUCT":
        is_named = all(isinstance(part, exp.ColumnDef) for part in parts)
        return pa.struct(zip((part.name for part in parts), inner, strict=True)) if is_named else None
    return inner[0] if name == "LOWCARDINALITY" else pa.list_(*inner) if name == "ARRAY" else pa.map_(*inner)
