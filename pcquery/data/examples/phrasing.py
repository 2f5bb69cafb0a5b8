"""Lines as people write them: what stands around a name, and how a line falls into parts."""

import re
from collections.abc import Sequence

DASH = re.compile(r"\s+[-\u2013\u2014]\s+")
_JOINER = re.compile(r"\s+(?:by|[/|])\s+|:\s+")
_MARKER = re.compile(r"^(#?\d{1,4}[.):]|#\d{1,4}|[(\[]\d{1,4}[)\]]|[-*\u2022](\s+\[[ xX]\])?)\s+")
_NUMBER = re.compile(r"^\d{1,4}(\s+[-\u2013\u2014]\s+|\s+|[.)](?=\D))")
_LENGTH = re.compile(r"\s+(-\s+)?[(\[]?\d{1,2}:\d\d(:\d\d)?[)\]]?$")
_YEAR = re.compile(r"\s*\((1[89]|20)\d\d\)$")
_BRACKETED = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")
_QUOTES = '"\u201c\u201d'
_MAX_PARTS = 5


def undecorated(lines: Sequence[str | None]) -> list[str | None]:
    """Without numbers and bullets in front, and a song's length at the end.

    A plain number may belong to the name, as in ``21 Guns``, so it goes only if most lines have one.
    """
    bare = [line and _MARKER.sub("", line) for line in lines]
    for pattern in _NUMBER, _LENGTH:
        having = [line for line in lines if line and pattern.search(line)]
        if len(having) > max(1, len(lines) / 2):
            bare = [line and pattern.sub("", line) for line in bare]
    return bare


def without_years(lines: Sequence[str | None]) -> list[str | None]:
    return [line and _YEAR.sub("", line) for line in lines]


def partings(line: str) -> list[list[str]]:
    """The ways to cut a line into several parts."""
    ways = [DASH.split(line), line.split(", ")]
    ways += [[line[: mark.start()], line[mark.end() :]] for mark in _JOINER.finditer(line)][:_MAX_PARTS]
    if bracketed := _BRACKETED.fullmatch(line):
        ways += [[*DASH.split(bracketed[1]), bracketed[2]], [bracketed[1], bracketed[2]]]
    if len(words := line.split()) <= _MAX_PARTS:
        ways += [[" ".join(words[:cut]), " ".join(words[cut:])] for cut in range(1, len(words))]
    ways = [each for each in ways if 1 < len(each) <= _MAX_PARTS]
    unquoted = ([part.strip(_QUOTES) for part in each] for each in ways)
    return ways + [each for each in unquoted if each not in ways]
