"""Define the test of a text against a pattern of LIKE. People type such tests, and learning tries none."""

import re
from dataclasses import dataclass

from pcquery.rules.conditions import Condition, accepts
from pcquery.rules.expressions.cells import OfText
from pcquery.rules.patterns import escaped, lowered
from pcquery.rules.text import literal

ANY_TEXT, ANY_CHARACTER = "%", "_"
# By whether a pattern starts and ends with %, these say that a text matches and that it does not.
_VERBS = {
    (True, True): ("contains", "does not contain"),
    (False, True): ("starts with", "does not start with"),
    (True, False): ("ends with", "does not end with"),
    (False, False): ("is", "is not"),
}


def literally(text: str) -> str:
    """Return the pattern that matches just this text."""
    return re.sub(r"[%_\\]", r"\\\g<0>", text)


@dataclass(frozen=True)
class TextMatch(OfText):
    """The value says whether the whole text matches. In `pattern`, a backslash escapes the next character."""

    kind = "match"
    type = "boolean"

    pattern: str
    any_case: bool  # If so, the pattern is in lower case.

    @property
    def tokens(self) -> list[str]:
        """Split the pattern into wildcards and characters, each of which may have a backslash before it."""
        return re.findall(r"(?s)\\.|.", self.pattern)

    @property
    def regex(self) -> str:
        """Write the pattern as a regular expression for the text, once that is lowered if need be."""
        wild = {ANY_TEXT: ".*", ANY_CHARACTER: "."}
        return f"(?s)^{''.join(wild.get(token) or escaped(token[-1]) for token in self.tokens)}$"

    @property
    def name(self) -> str:
        return f"{'ilike' if self.any_case else 'like'}({self.of.argument}, {literal(self.pattern)})"

    @property
    def wording(self) -> str:
        return self._worded(holds=True)

    @property
    def is_valid(self) -> bool:
        is_in_case = not self.any_case or self.pattern == lowered(self.pattern)
        return super().is_valid and is_in_case and "\0" not in self.pattern and "\\" not in self.tokens

    def sentence(self, condition: Condition) -> str | None:
        holds = accepts(condition, True)
        return self._worded(holds) if holds != accepts(condition, False) else None

    def _worded(self, holds: bool) -> str:
        tokens = self.tokens
        ends = tokens[:1] == [ANY_TEXT], tokens[1:][-1:] == [ANY_TEXT]
        inner = tokens[ends[0] : len(tokens) - ends[1]]
        verbs, text = _VERBS[ends], "".join(token[-1] for token in inner)
        if ANY_TEXT in inner or ANY_CHARACTER in inner:
            verbs, text = ("is like", "is not like"), self.pattern
        return f"{self.of.wording} {verbs[not holds]} {literal(text)}{' in any case' * self.any_case}"
