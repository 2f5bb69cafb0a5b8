"""Define the dialect of SQL Server."""

from collections.abc import Sequence
from datetime import date, datetime, time

from sqlglot import exp

from pcquery.notices import warn
from pcquery.rules.columns import Column
from pcquery.rules.expressions.cells import Field
from pcquery.rules.expressions.dates import DateUnit
from pcquery.sql.dialects.base import (
    Dialect,
    from_monday,
    json_list,
    json_path,
    like_year,
    whole_sum_of,
    zone_offset,
)
from pcquery.sql.names import Name
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    call,
    cast,
    compare,
    exists,
    grouped,
    member,
    no,
    number,
    select,
    spaced,
    string,
    when,
    word,
)

_BINARY = "COLLATE Latin1_General_BIN2"
_JSON_TYPES = {"text": 1, "float64": 2, "boolean": 3, "list": 4}  # as OPENJSON numbers them


class TSQLDialect(Dialect):
    """SQL Server's usual collations ignore case, and `=` ignores trailing spaces in all of them."""

    name = "tsql"
    always_quotes = True
    nan = "never"
    has_infinity = False
    unsupported_types = ("duration",)
    character_function = "NCHAR"
    ignores_trailing_spaces = True
    concat_operator = "+"
    split_keeps_null = False
    double_type = "FLOAT"
    sum_type = "DECIMAL(38, 0)"
    datetime_type = "DATETIME2"
    aggregates_subqueries = False
    wildcard = "%"
    has_structs = False

    def view_heading(self, name: Name, reader_rights: bool) -> str:
        if len(name) > 2:
            warn(f"SQL Server creates a view only in the current database; run this in {name[0]!r}.")
        return super().view_heading(name[-2:], reader_rights)

    def limit_lines(self, top: int | None) -> list[str]:
        """Always give an offset, without which a view may not have ORDER BY."""
        return ["OFFSET 0 ROWS" + ("" if top is None else f" FETCH NEXT {top} ROWS ONLY")]

    def quoted(self, value: str) -> Node:
        return exp.National(this=value)

    def boolean(self, value: bool) -> Node:
        return word(str(int(value)))

    def moment(self, value: date | time) -> Node:
        return cast(string(str(value)), self.moment_type(value))

    def instant(self, value: datetime) -> Node:
        return cast(string(str(value)), "DATETIMEOFFSET")

    def exact_text(self, column: Column, stored: Node) -> Node:
        """Cast before collating, or a VARCHAR would lose each character that the Latin code page lacks."""
        if column.storage == "uuid":  # A UUID has no collation, and prints in capitals.
            return call("LOWER", cast(stored, "CHAR(36)"))
        return spaced(cast(stored, "NVARCHAR(MAX)"), _BINARY)

    def hex(self, stored: Node) -> Node:
        return call("LOWER", call("CONVERT", word("VARCHAR(MAX)"), stored, number(2)))

    def unpadded(self, text: Node) -> Node:
        """Compare lengths. ISNULL gives the trimmed text its first type back, which pads a CHAR(n) again."""
        text = text.this if isinstance(text, exp.Introducer) else text  # Lengths need no collation.
        if isinstance(text, exp.Anonymous) and text.name == "CAST":  # The cast would hide a CHAR(n).
            text = text.expressions[0].this.this
        trimmed = call("ISNULL", call("NULLIF", text, text), call("RTRIM", text))
        return compare(call("DATALENGTH", text), "=", call("DATALENGTH", trimmed))

    def or_false(self, test: Node) -> Node:
        return test

    def text_has_any(self, text: Node, separator: str, tags: Sequence[str]) -> Node:
        if len(separator) > 1:  # it splits at one character only
            text, separator = call("REPLACE", text, self.text(separator), self.text("\x1f")), "\x1f"
        pieces = call("STRING_SPLIT", text, self.text(separator))
        return exists(pieces, member(self.trim(word("value")), self.texts(tags)))

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        starts_right = self.starts_like(call("JSON_QUERY", _valid(stored)), "[[]")
        return self.list_has_any(when(starts_right, stored), tags)

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        is_text = compare(word("type"), "=", number(_JSON_TYPES["text"]))
        return exists(call("OPENJSON", stored), all_of([is_text, self.among(spaced("value", _BINARY), tags)]))

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        items, listed = call("OPENJSON", _valid(stored)), call("OPENJSON", json_list(weights))
        pairs = spaced(items, "AS items LEFT JOIN", listed, "AS weights ON weights.[key] = items.[key]")
        item = self.double_if(
            compare(word("items.type"), "=", number(_JSON_TYPES["float64"])), word("items.value")
        )
        return whole_sum_of(spaced(item, "*", cast(word("weights.value"), "FLOAT")), pairs, len(weights))

    def sha256(self, column: Column, text: Node) -> Node:
        utf8 = cast(spaced(grouped(text), "COLLATE Latin1_General_100_BIN2_UTF8"), "VARCHAR(MAX)")
        return self.hex(call("HASHBYTES", string("SHA2_256"), utf8))

    def length(self, text: Node) -> Node:
        """Add a mark and a collation: LEN skips trailing spaces, and usually counts an emoji twice."""
        closed = spaced(self.concatenate([text, self.text("|")]), "COLLATE Latin1_General_100_CS_AS_SC")
        return grouped(call("LEN", closed), "- 1")

    def is_number(self, text: Node) -> Node:
        """Rule out what TRY_CAST would take for a number, such as a lone sign. It refuses the rest itself."""
        faults = ("%[^0-9.eE+-]%", "%[eE]%[0-9][0-9][0-9]", "%[eE+-]", "%[0-9.][-+]%")
        starts = (
            self.starts_like(text, f"{sign}{point}[0-9]") for sign in ("", "[-+]") for point in ("", ".")
        )
        return all_of([any_of(starts), *(no(grouped(self.like(text, fault))) for fault in faults)])

    def double_if(self, test: Node, text: Node) -> Node:
        return when(test, cast(text, "FLOAT", "TRY_CAST"))

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        """Spell out the zone's offsets, because SQL Server knows zones only by their Windows names."""
        utc = cast(call("SWITCHOFFSET", instant, string("+00:00")), "DATETIME2")
        if zone == "UTC":
            return utc
        year, alike = call("YEAR", utc), word("pcquery_alike")
        moved = call("DATEADD", word("YEAR"), spaced(like_year(zone, year), "-", year), utc)
        ahead = zone_offset(zone, lambda end: compare(alike, "<", self.moment(end.replace(tzinfo=None))))
        found = select([ahead], spaced(grouped(select([spaced(moved, "AS", alike)])), "AS pcquery_moved"))
        return call("DATEADD", word("SECOND"), exp.Paren(this=found), utc)

    def part(self, part: DateUnit, moment: Node) -> Node:
        found = call("DATEPART", word(part.upper()), moment)
        return from_monday(spaced(found, "+ @@DATEFIRST"), 1) if part == "weekday" else found

    def today(self) -> Node:
        return self.day(call("SYSUTCDATETIME"))

    def days_between(self, first: Node, last: Node) -> Node:
        return call("DATEDIFF", word("DAY"), first, last)

    def json_field(self, field: Field, text: Node) -> Node:
        """Read the field with OPENJSON, the only function that tells a value's type."""
        entries = call("OPENJSON", _valid(text), self.text(json_path(field.keys[:-1])))
        is_wanted = all_of([
            compare(spaced("[key]", _BINARY), "=", self.text(field.keys[-1])),
            compare(word("type"), "=", number(_JSON_TYPES[field.holds])),
        ])  # fmt: skip
        found = exp.Paren(this=select([call("MAX", word("value"))], entries, is_wanted))
        kind = {"float64": "FLOAT", "boolean": "BIT"}.get(field.holds)
        return cast(found, kind, "TRY_CAST") if kind else found


def _valid(text: Node) -> Node:
    return when(compare(call("ISJSON", text), "=", word("1")), text)
