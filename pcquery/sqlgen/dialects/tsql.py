"""The dialect of SQL Server."""

from collections.abc import Sequence
from datetime import date, datetime, time

from sqlglot import exp

from pcquery.errors import InputError, warn
from pcquery.logic.columns import Column, Value
from pcquery.sqlgen.dialects.base import Dialect, finite
from pcquery.sqlgen.names import Name
from pcquery.sqlgen.nodes import (
    Node,
    call,
    cast,
    compare,
    member,
    select,
    spaced,
    string,
    when,
    word,
)

_BINARY = "COLLATE Latin1_General_BIN2"


class TSQLDialect(Dialect):
    """Its usual collations ignore case, and `=` ignores trailing spaces in all of them."""

    name = "tsql"
    always_quotes = True
    nan = "never"
    lacks = ("duration",)
    character = "NCHAR"
    pads = True
    joiner = "+"
    split_keeps_null = False

    def view_heading(self, name: Name, reader_rights: bool) -> str:
        if len(name) > 2:
            warn(f"SQL Server creates a view only in the current database; run this in {name[0]!r}.")
        return super().view_heading(name[-2:], reader_rights)

    def quoted(self, value: str) -> Node:
        return exp.National(this=value)

    def boolean(self, value: bool) -> Node:
        return word(str(int(value)))

    def infinity(self, sign: str) -> Node:
        raise InputError("The tsql dialect cannot express infinity; choose another dialect.")

    def moment(self, value: date | time) -> Node:
        kind = "DATETIME2" if isinstance(value, datetime) else "DATE" if isinstance(value, date) else "TIME"
        return cast(string(str(value)), kind)

    def instant(self, value: datetime) -> Node:
        return cast(string(str(value)), "DATETIMEOFFSET")

    def exact_text(self, column: Column, stored: Node) -> Node:
        if column.storage == "uuid":  # which has no collation, and prints in capitals
            return call("LOWER", cast(stored, "CHAR(36)"))
        return spaced(stored, _BINARY)

    def unpadded(self, text: Node) -> Node:
        """ISNULL gives the trimmed text the type of the first, and so pads it again if that is a CHAR(n)."""
        text = text.this if isinstance(text, exp.Introducer) else text  # lengths need no collation
        trimmed = call("ISNULL", call("NULLIF", text, text), call("RTRIM", text))
        return compare(call("DATALENGTH", text), "=", call("DATALENGTH", trimmed))

    def possible(self, values: Sequence[Value]) -> Sequence[Value]:
        return finite(values)

    def or_false(self, test: Node) -> Node:
        return test

    def text_has_any(self, text: Node, separator: str, tags: Sequence[str]) -> Node:
        pieces = call("STRING_SPLIT", text, self.text(separator))
        return exp.Exists(
            this=select([word("1")], pieces, member(self.trim(word("value")), self.texts(tags)))
        )

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        return self.list_has_any(when(compare(call("ISJSON", stored), "=", word("1")), stored), tags)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        test = self.among(spaced("value", _BINARY), tags)
        return exp.Exists(this=select([word("1")], call("OPENJSON", stored), test))
