"""The part of a `Dialect` that looks into text."""

from collections.abc import Sequence
from functools import reduce

from sqlglot import exp

from pcquery.rules.expressions import Quantity
from pcquery.rules.patterns import CAPITALS_OF_ASCII, TextPattern, escaped
from pcquery.sql.dialects.cells import CellSql
from pcquery.sql.nodes import Node, all_of, any_of, call, cast, member, no, number, spaced, string, when

JAVA_END = "(?s)(?!.)"  # there, and in ICU and PCRE, $ also matches before a last line break
DIGIT = "[0-9]"


class TextSql(CellSql):
    """The texts that these methods take are `searchable`."""

    lowers_all = False  # whether LOWER is known to lower each letter just as Arrow does
    text_end = "$"
    anything: str | None = None  # on an engine with no regular expressions: the wildcard of `like`
    length_function = "LENGTH"
    substring_function = "SUBSTRING"

    def has_pattern(self, text: Node, pattern: TextPattern) -> Node:
        if pattern.any_case:
            text = self.lower(text, "".join((*pattern.leads, *pattern.choices)))
        if not self.anything:
            return self.matches(text, self.text(pattern.regex(lowers_all=self.lowers_all, end=self.text_end)))
        before, after = ([self.text(edge.sample)] if edge else [] for edge in (pattern.before, pattern.after))
        padded = self.concatenate([*before, text, *after]) if before or after else text
        return any_of(self.like(padded, each) for each in pattern.wildcards(self.anything))

    def lower(self, text: Node, letters: str) -> Node:
        """With at least the ASCII ones among these letters in lower case."""
        for capital, small in CAPITALS_OF_ASCII.items():
            if small in letters and not self.lowers_all:
                text = call("REPLACE", text, self.control(capital), string(small))
        return call("LOWER", text)

    def like(self, text: Node, pattern: str) -> Node:
        return spaced(text, "LIKE", self.text(pattern))

    def starts_like(self, text: Node, pattern: str) -> Node:
        """The pattern has only character classes and plain characters, which every syntax spells alike."""
        if self.anything:
            return self.like(text, pattern + self.anything)
        return self.matches(text, self.text(f"^{pattern}"))

    def length(self, text: Node) -> Node:
        """In code points."""
        return call(self.length_function, text)

    def substring(self, text: Node, first: int, count: int) -> Node:
        return call(self.substring_function, text, number(first), number(count))

    def quantity(self, text: Node, units: Sequence[str]) -> Node:
        """The number before one of these units, or NULL."""
        digits = reduce(lambda rest, unit: call("REPLACE", rest, self.text(unit), string("")), units, text)
        if (star := self.anything) is None:
            pattern = f"^{Quantity.DIGITS}({'|'.join(map(escaped, units))}){self.text_end}"
            return self.double_if(self.matches(text, self.text(pattern)), digits)
        closed = [self.concatenate([digits, self.text(f"{unit}|")]) for unit in units]
        faults = (f"{star}[^0-9.-]{star}", f"{star}.{star}.{star}", f"{star}[0-9.-]-{star}", f"{star}.")
        return self.double_if(
            all_of([
                member(self.concatenate([text, self.text("|")]), closed),
                any_of(self.starts_like(digits, start) for start in (DIGIT, f"-{DIGIT}")),
                *(no(exp.Paren(this=self.like(digits, fault))) for fault in faults),
            ]),
            digits,
        )  # fmt: skip

    def double_if(self, test: Node, text: Node) -> Node:
        return when(test, cast(text, self.double_type))

    def integer_if(self, test: Node, text: Node) -> Node:
        return when(test, cast(text, "INTEGER"))
