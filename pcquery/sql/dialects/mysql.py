"""Define the dialect of MySQL and MariaDB."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlglot import exp

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.expressions import ParsedDate
from pcquery.sql.dialects.base import (
    CONTROL,
    JAVA_END,
    Dialect,
    json_spellings,
    seconds,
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
    grouped,
    is_null,
    member,
    no,
    number,
    spaced,
    string,
    when,
    word,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)  # No zoned time of MySQL's is earlier.
_JSON_DEPTH = 90  # MySQL's regular expressions can nest little deeper,
_CHECKED_CHARACTERS = 50_000  # and fail on a text that takes them too many steps.


class MySQLDialect(Dialect):
    """Text is compared as bytes, because the usual collations ignore case, accents and trailing spaces."""

    name = "mysql"
    always_quotes = True
    nan = "never"
    has_infinity = False
    single_type = "FLOAT"
    integer_type = "SIGNED"
    text_end = JAVA_END
    length_function = "CHAR_LENGTH"
    has_structs = False
    indexes_groups = True

    def view_heading(self, name: Name, reader_rights: bool) -> str:
        heading = super().view_heading(name, reader_rights)
        return f"SQL SECURITY INVOKER {heading}" if reader_rights else heading

    def text(self, value: str) -> Node:
        """Write risky text in hex: a backslash depends on the mode, and a view may mangle an emoji."""
        if CONTROL.search(value) or re.search(r"[\\\U00010000-\U0010ffff]", value):
            return self.quoted(value)
        return string(value) if value.isascii() else spaced("_utf8mb4", string(value))

    def quoted(self, value: str) -> Node:
        return word(f"_utf8mb4 X'{value.encode().hex()}'")

    def control(self, character: str) -> Node:
        return self.quoted(character)

    def concatenate(self, pieces: Sequence[Node]) -> Node:
        return call("CONCAT", *pieces)

    def instant(self, value: datetime) -> Node:
        return word(seconds(value - _EPOCH))

    def duration(self, value: timedelta) -> Node:
        hours, rest = divmod(abs(value), timedelta(hours=1))
        sign = "-" if value < timedelta() else ""
        return spaced("TIME", string(f"{sign}{hours}:{str(rest)[2:]}"))

    def cell(self, column: Column, stored: Node) -> Node:
        if column.storage == "mixed":  # The column has 0000-00-00 among its dates.
            stored = when(compare(call("DAYOFMONTH", stored), ">", word("0")), stored)
        return (
            call("UNIX_TIMESTAMP", stored) if column.type == "timestamptz" else super().cell(column, stored)
        )

    def exact_text(self, column: Column, stored: Node) -> Node:
        return cast(call("CONVERT", spaced(stored, "USING utf8mb4")), "BINARY")

    def searchable(self, column: Column, stored: Node) -> Node:
        return spaced(call("CONVERT", spaced(stored, "USING utf8mb4")), "COLLATE utf8mb4_bin")

    def parse_date(self, parsed: ParsedDate, stored: Node) -> Node:
        """Check the text's shape first, and the day afterwards.

        STR_TO_DATE takes 84 for a year, ignores what follows a date, and accepts 30 February.
        """
        shape = self.date_pattern(
            parsed, "0?[1-9][0-9]? " * 2 + "[0-9]{4} [a-zA-Z]{3} [a-zA-Z]+ " + "[0-9]+ " * 4 + ".."
        )
        pattern = self.date_pattern(parsed, "%d %m %Y %b %M %H %h %i %s %p")
        day = call("DATE", call("STR_TO_DATE", self.trim(stored), string(pattern)))
        return when(
            spaced(self.trim(stored), "REGEXP", string(f"^{shape}$")), spaced(day, "+ INTERVAL 0 DAY")
        )

    def member(self, kind: ValueType, cell: Node, values: Sequence[Value]) -> Node:
        if kind in ("time", "duration"):  # IN would compare them as text
            return any_of(self.compare(kind, cell, "=", value) for value in values)
        return super().member(kind, cell, values)

    def indexed_test(self, column: Column, stored: Node, values: Sequence[Value]) -> Node | None:
        """Offer the test only for ASCII, which can be compared with a column of any character set."""
        is_plain = all(isinstance(value, str) and re.fullmatch(r"[ -\[\]-~]*", value) for value in values)
        return member(stored, list(map(string, values))) if is_plain and column.storage == "native" else None

    def correlates(self, key: Sequence[Column]) -> bool:
        """Refuse text keys: MariaDB would reuse a subquery's answer for text that differs only in case."""
        return all(column.type != "text" for column in key)

    def not_found(self, key: Sequence[Node], found: Node) -> Node:
        """Avoid NOT IN, for which MySQL searches all the keys again for each row that is not among them."""
        return grouped(grouped(found), "IS NOT TRUE")

    def key(self, column: Column, stored: Node, other: Column) -> list[Node]:
        """Compare text as it is stored too, so that an index can serve the join."""
        is_indexed = column.type == "text" and column.storage == other.storage == "native"
        exact = self.cell(column, stored)
        return [stored, exact] if is_indexed else [exact]

    def json_has_any(self, column: Column, stored: Node, tags: Sequence[str]) -> Node:
        is_array = compare(call("JSON_TYPE", stored), "=", string("ARRAY"))
        return all_of([is_array, self.list_has_any(stored, tags)])

    def list_has_any(self, stored: Node, tags: Sequence[str]) -> Node:
        """Look for each usual spelling of a tag, as MariaDB compares the JSON text."""
        spellings = [f'"{spelling}"' for tag in tags for spelling in json_spellings(tag)]
        return call("JSON_OVERLAPS", stored, self.text(f"[{', '.join(dict.fromkeys(spellings))}]"))

    def dot_product(self, column: Column, stored: Node, weights: Sequence[int]) -> Node:
        """Check by a pattern that the items are numbers. JSON_TABLE would convert texts and truths too."""
        is_numbers = no(self.matches(self.searchable(column, stored), self.text(r'[{"tl]|(?s)\[.*\[')))
        document = when(is_numbers, when(call("JSON_VALID", stored), stored))
        columns = "'$[*]' COLUMNS (pcquery_place FOR ORDINALITY, pcquery_item DOUBLE PATH '$')"
        items = spaced(call("JSON_TABLE", document, word(columns)), "AS items")
        product = spaced("pcquery_item *", call("ELT", word("pcquery_place"), *map(number, weights)))
        total = whole_sum_of(product, items, len(weights))
        # MySQL sees no reference to the row inside JSON_TABLE, and would work the sum out only once.
        total.this.set("where", exp.Where(this=no(is_null(stored))))
        return total

    def local_time(self, column: Column, instant: Node, zone: str) -> Node:
        """Spell out the zone's offsets. CONVERT_TZ gives NULL on the many servers that never loaded any."""
        elapsed = self.cell(column, instant)
        if zone != "UTC":
            ahead = zone_offset(zone, lambda end: compare(elapsed, "<", self.instant(end)), _EPOCH.year)
            elapsed = grouped(elapsed, "+", ahead)
        start = cast(string("1970-01-01"), "DATETIME(6)")
        return call("TIMESTAMPADD", word("MICROSECOND"), spaced(elapsed, "* 1000000"), start)

    def weekday(self, moment: Node) -> Node:
        return grouped(call("WEEKDAY", moment), "+ 1")

    def today(self) -> Node:
        return call("UTC_DATE")

    def days_between(self, first: Node, last: Node) -> Node:
        return call("DATEDIFF", last, first)

    def real_day(self, digits: Node) -> Node:
        return grouped(call("DATE", call("STR_TO_DATE", digits, string("%Y-%m-%d"))), "+ INTERVAL 0 DAY")

    def holds_only_json(self, column: Column) -> bool:
        return column.type == "nested" or column.storage == "collated"  # That is how the JSON type is stored.

    def json_document(self, column: Column, stored: Node) -> Node:
        """Keep out deep nesting, at which even JSON_VALID fails, and what only MariaDB takes for JSON."""
        marked = super().json_document(column, stored)
        valid = when(call("JSON_VALID", marked), marked)
        if self.holds_only_json(column):
            return valid
        start = call("LEFT", self.searchable(column, stored), number(_CHECKED_CHARACTERS))
        return when(self.nests_at_most(start, _JSON_DEPTH), valid)

    def json_text(self, text: Node, keys: Sequence[str]) -> Node:
        return call("CONVERT", spaced(self._json_at(text, keys), "USING utf8mb4"))

    def json_string(self, text: Node, keys: Sequence[str]) -> Node:
        return call("JSON_UNQUOTE", self._json_at(text, keys))

    def _json_at(self, text: Node, keys: Sequence[str]) -> Node:
        return self.by_any_path(keys, lambda path: call("JSON_EXTRACT", text, path))
