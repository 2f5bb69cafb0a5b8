"""Define patterns in text that every engine matches alike, by regular expression, GLOB or LIKE."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import product

# Engines lower other capitals into ASCII letters or leave them be, so these are replaced beforehand.
CAPITALS_OF_ASCII = {"\u0130": "i", "\u212a": "k"}
_SIGMAS = "\u03c3\u03c2"  # some engines lower a capital sigma by its place in the word


@dataclass(frozen=True)
class Edge:
    """An edge says which characters may stand next to a match. The end of the text always may."""

    characters: str  # the inside of a character class, with no escapes
    sample: str  # one such character


@dataclass(frozen=True)
class TextPattern:
    """A text matches if it holds one of the `choices`."""

    choices: tuple[str, ...]
    leads: tuple[str, ...] = ()  # If there are any, the text must start with one, and then the match.
    before: Edge | None = None
    after: Edge | None = None
    at_end: bool = False
    any_case: bool = False  # if so, the choices are in lower case, and the text is to be lowered

    def regex(self, *, lowers_all: bool, end: str = "$") -> str:
        """Write the pattern as a regular expression.

        `lowers_all` says that the engine lowers letters beyond ASCII too, one by one, as Arrow does.
        """
        choices = ["".join(self._letters(choice, lowers_all, "regex")) for choice in self.choices]
        start = "^" if self.leads else ""
        if any(self.leads):
            start += f"({'|'.join(map(escaped, self.leads))})"
        before = f"(^|{_regex_class(self.before)})" if self.before else ""
        after = end if self.at_end else ""
        if self.after:
            after = f"({_regex_class(self.after)}|{end})"
        return f"{start}{before}({'|'.join(choices)}){after}"

    def wildcards(self, wildcard: str) -> list[str]:
        """Write GLOB or LIKE patterns. Pad the text with each edge's sample before matching them."""
        before, after = (f"[{edge.characters}]" if edge else "" for edge in (self.before, self.after))
        if not self.at_end:
            after += wildcard
        return [
            f"{lead}{before}{''.join(self._letters(choice, False, wildcard))}{after}"
            for lead, choice in product(self.leads or (wildcard,), self.choices)
        ]

    def _letters(self, choice: str, lowers_all: bool, syntax: str) -> list[str]:
        def letter(character: str) -> str:
            if self.any_case and len(forms := _lowered_forms(character, lowers_all)) > 1:
                return f"[{forms}]"
            if syntax == "regex":
                return escaped(character)
            return f"[{character}]" if character in {"*": "*?[", "%": "%_["}[syntax] else character

        return list(map(letter, choice))


def escaped(text: str) -> str:
    """Escape a text so that any engine's regular expressions match it literally."""
    return re.sub(r"[|.*+?(){}$]", r"[\g<0>]", re.sub(r"[\\^[\]]", r"\\\g<0>", text))


def lowered(text: str) -> str:
    """Lower the case of a text letter by letter, so that its length stays the same."""
    return "".join(character.lower()[0] for character in text)


def _regex_class(edge: Edge) -> str:
    return "[" + edge.characters.replace("\\", "\\\\") + "]"


def _lowered_forms(letter: str, lowers_all: bool) -> str:
    """List the forms that a letter may have after the engine has lowered the text."""
    small = _SIGMAS if letter in _SIGMAS else letter
    return small if lowers_all or letter.isascii() else small + "".join(_capitals()[form] for form in small)


def capitals_of(letter: str) -> str:
    """List the letters beyond ASCII that are lowered to this one."""
    return _capitals().get(letter, "")


@cache
def _capitals() -> dict[str, str]:
    found: dict[str, str] = defaultdict(str)
    for character in map(chr, range(0x80, 0xD800)):
        if (small := character.lower()[0]) != character:
            found[small] += character
    return found
