"""Define the words and other pieces of a text, its length, and the number in it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, assert_never

from pcquery.rules.conditions import Condition
from pcquery.rules.expressions.cells import OfText
from pcquery.rules.patterns import Edge, TextPattern, lowered
from pcquery.rules.text import literal

Piece = Literal["words", "mail_domain", "link_domain", "prefix", "folder", "windows_folder", "suffix"]

# A word is a run of digits, letters and combining marks. They are named by code point, since engines do not
# agree on what a letter is. The second range holds the alphabets, from Latin to Greek with accents.
# Engines lower different capitals, so these ranges hold the other case of each letter that is in those.
OTHER_CASES = "\u2c60-\u2d2d\ua722-\ua7ff\uab30-\uabbf"
LETTERS = f"0-9a-z\u00c0-\u1ffc\u2125-\u212c{OTHER_CASES}"
# That range also holds the punctuation of Arabic and Indic scripts, which ends only their own words.
OWN_PUNCTUATION = "\u060c\u061b\u061f\u06d4\u0964\u0965"
PUNCTUATED = "\u0620-\u0dff"
_LETTERS_ONLY = f"0-9a-z\u00c0-\u05f2\u0620-\u06d3\u06d5-\u0963\u0966-\u1ffc\u2125-\u212c{OTHER_CASES}"
# Chinese, Japanese and Korean set few spaces or none, so a word of theirs counts wherever it occurs.
UNSPACED = "\u3041-\u30fa\u30fc-\u9fff\uac00-\ud7a3"
LINK_LEADS = ("http://", "https://", "http://www.", "https://www.")
FOLDER_MARKS = {"folder": "/", "windows_folder": "\\"}


@dataclass(frozen=True)
class _Phrases:
    """These words make a condition on one kind of piece. In `subject`, {} stands for the text."""

    noun: str
    subject: str
    has: tuple[str, str]  # one value, and several
    lacks: tuple[str, str]


_IS, _IS_NOT = ("is", "is one of"), ("is not", "is none of")
_DOMAIN = _Phrases("domain", "domain of {}", _IS, _IS_NOT)
_FOLDER = _Phrases(
    "folders", "{}",
    ("is in the folder", "is in any of the folders"), ("is not in the folder", "is in none of the folders"),
)  # fmt: skip
_PHRASES: dict[Piece, _Phrases] = {
    "words": _Phrases(
        "words", "{}",
        ("has the word", "has any of the words"), ("does not have the word", "has none of the words"),
    ),
    "mail_domain": _DOMAIN,
    "link_domain": _DOMAIN,
    "prefix": _Phrases(
        "start", "{}", ("starts with", "starts with any of"), ("does not start with", "starts with none of")
    ),
    "folder": _FOLDER,
    "windows_folder": _FOLDER,
    "suffix": _Phrases("suffix", "suffix of {}", _IS, _IS_NOT),
}  # fmt: skip


@dataclass(frozen=True)
class TextPieces(OfText):
    """The tags are pieces of a text. A text has a tag if it matches that tag's pattern."""

    kind = "pieces"
    type = "list"
    own_cost = 2.0

    piece: Piece

    @property
    def name(self) -> str:
        return f"{self.piece}({self.of.argument})"

    @property
    def wording(self) -> str:
        return f"{_PHRASES[self.piece].noun} of {self.of.wording}"

    @property
    def label(self) -> str:
        """Use the text's own label, because rows show the whole text."""
        return self.of.label

    @property
    def any_case(self) -> bool:
        return self.piece not in ("prefix", *FOLDER_MARKS)

    @property
    def notes(self) -> tuple[str, ...]:
        return ("Words match whole, in any letter case.",) if self.piece == "words" else ()

    def can_give(self, tag: str) -> bool:
        return bool(tag) and "\0" not in tag and (tag == lowered(tag) or not self.any_case)

    def sentence(self, condition: Condition) -> str:
        phrases, tags = _PHRASES[self.piece], condition.constants
        verb = (phrases.lacks if condition.excludes else phrases.has)[len(tags) > 1]
        return f"{phrases.subject.format(self.of.wording)} {verb} {', '.join(map(literal, tags))}"

    def patterns(self, tags: Sequence[str]) -> list[TextPattern]:
        """Return patterns such that a text has one of these tags if it matches one of the patterns."""
        match self.piece:
            case "words":
                by_edge: dict[Edge | None, list[str]] = defaultdict(list)
                for tag in tags:
                    edge = _word_edge(tag)
                    by_edge[edge] += _spellings(tag) if edge else [tag]
                return [
                    TextPattern(tuple(words), (), edge, edge, any_case=True)
                    for edge, words in by_edge.items()
                ]
            case "mail_domain" | "suffix":
                mark = "@" if self.piece == "mail_domain" else "."
                return [TextPattern(tuple(mark + tag for tag in tags), at_end=True, any_case=True)]
            case "link_domain":
                return [TextPattern(tuple(tags), LINK_LEADS, after=Edge("/:?#", "/"), any_case=True)]
            case "prefix":
                return [TextPattern(tuple(tags), leads=("",))]
            case "folder" | "windows_folder":
                mark = FOLDER_MARKS[self.piece]
                folders = tuple(spelling + mark for tag in tags for spelling in _spellings(tag))
                return [TextPattern(folders, before=Edge(mark, mark))]
            case _:
                assert_never(self.piece)


def _spellings(text: str) -> list[str]:
    """List a text with its accents composed, and as marks of their own, as in file names on a Mac."""
    return list(dict.fromkeys([text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))]))


def _word_edge(word: str) -> Edge | None:
    if re.match(f"[{UNSPACED}]", word):
        return None
    return Edge("^" + (_LETTERS_ONLY if re.search(f"[{PUNCTUATED}]", word) else LETTERS), " ")


@dataclass(frozen=True)
class TextLength(OfText):
    """The value is the number of code points."""

    kind = "length"
    type = "integer"
    own_cost = 8.0  # A length correlates with much else, and is seldom the real reason.

    @property
    def name(self) -> str:
        return f"length({self.of.argument})"

    @property
    def wording(self) -> str:
        return f"length of {self.of.wording}"


@dataclass(frozen=True)
class Quantity(OfText):
    """The value is the number in a text such as ``90 min``. Any other unit or text makes it missing."""

    kind = "quantity"
    type = "float64"
    own_cost = 2.5
    DIGITS = "-?[0-9]+([.][0-9]+)?"

    units: tuple[str, ...]  # its spellings, with any space before them, the longest first

    @property
    def name(self) -> str:
        return f"number({self.of.argument}, {literal(self.units)})"

    @property
    def wording(self) -> str:
        return f"{self.of.wording} in {self.units[0].strip()}"

    @property
    def is_valid(self) -> bool:
        are_words = all(
            re.fullmatch(r" ?[^\d\s.-][^\d]*(?<!\s)", unit) and unit.isprintable() for unit in self.units
        )
        in_order = list(self.units) == sorted(self.units, key=len, reverse=True)
        return super().is_valid and bool(self.units) and are_words and in_order
