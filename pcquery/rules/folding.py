"""Text without what varies in how people type it."""

import re
import unicodedata

STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def folded(name: str) -> str:
    """A name without its letter case, spare spaces, Unicode form and typographer's punctuation."""
    return " ".join(
        unicodedata.normalize("NFKC", unicodedata.normalize("NFD", name).casefold()).split()
    ).translate(STRAIGHT)


def squashed(name: str) -> str:
    """A column's name without what differs between programs: ``Track Name`` is ``track_name``."""
    return re.sub(r"[\W_]", "", folded(name)) or name
