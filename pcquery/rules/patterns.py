"""Patterns in text, simple enough for every engine to match alike: by regular expression, GLOB or LIKE."""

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
    """What may stand next to a match, other than the end of the text."""

    characters: str  # as between the brackets of a character class, with no escapes
    sample: str  # one of them


@dataclass(frozen=True)
class TextPattern:
    """A text holds one of the `choices`."""

    choices: tuple[str, ...]
    leads: tuple[str, ...] = ()  # if there are any: at the start of the text, after one of these
    before: Edge | None = None
    after: Edge | None = None
    at_end: bool = False
    any_case: bool = False  # if so, the choices are in lower case, and the text is to be lowered

    def regex(self, *, lowers_all: bool, end: str = "$") -> str:
        """`lowers_all` says that lowering a text reaches past ASCII, letter by letter, as Arrow's does."""
        choices = ["".join(self._letters(each, lowers_all, "regex")) for each in self.choices]
        start = "^" + f"({'|'.join(map(escaped, self.leads))})" * any(self.leads) if self.leads else ""
        before = f"(^|{_regex_class(self.before)})" if self.before else ""
        after = f"({_regex_class(self.after)}|{end})" if self.after else end * self.at_end
        return f"{start}{before}({'|'.join(choices)}){after}"

    def wildcards(self, anything: str) -> list[str]:
        """GLOB or LIKE patterns, of which one matches the text once it has an edge's sample at that end."""
        before, after = (f"[{edge.characters}]" if edge else "" for edge in (self.before, self.after))
        after += anything * (not self.at_end)
        return [
            f"{lead}{before}{''.join(self._letters(choice, False, anything))}{after}"
            for lead, choice in product(self.leads or (anything,), self.choices)
        ]

    def _letters(self, choice: str, lowers_all: bool, syntax: str) -> list[str]:
        def letter(character: str) -> str:
            if self.any_case and len(forms := _forms(character, lowers_all)) > 1:
                return f"[{forms}]"
            if syntax == "regex":
                return escaped(character)
            return f"[{character}]" if character in {"*": "*?[", "%": "%_["}[syntax] else character

        return list(map(letter, choice))


def escaped(text: str) -> str:
    """A pattern for just this text, in any engine's regular expressions."""
    return re.sub(r"[|.*+?(){}$]", r"[\g<0>]", re.sub(r"[\\^[\]]", r"\\\g<0>", text))


def lowered(text: str) -> str:
    """In lower case, letter by letter."""
    return "".join(character.lower()[0] for character in text)


def _regex_class(edge: Edge) -> str:
    return "[" + edge.characters.replace("\\", "\\\\") + "]"


def _forms(letter: str, lowers_all: bool) -> str:
    """What a letter in any case may be, after the engine has lowered it."""
    small = _SIGMAS if letter in _SIGMAS else letter
    return small if lowers_all or letter.isascii() else small + "".join(_capitals()[each] for each in small)


@cache
def _capitals() -> dict[str, str]:
    found: dict[str, str] = defaultdict(str)
    for character in map(chr, range(0x80, 0xD800)):
        if (small := character.lower()[0]) != character:
            found[small] += character
    return found
