"""Write names, values and counts for people to read, and fold names for comparing them.

Whatever comes from a table is quoted and escaped, so that it never reads as pcquery's own words.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")

_RULE_WORDS = {
    "and", "or", "either", "is", "not", "has", "one", "any", "none", "of", "missing", "true", "false",
}  # fmt: skip


def folded(name: str) -> str:
    """Remove the letter case, spare spaces, Unicode form and typographer's punctuation from a name."""
    return " ".join(
        unicodedata.normalize("NFKC", unicodedata.normalize("NFD", name).casefold()).split()
    ).translate(STRAIGHT)


def squashed(name: str) -> str:
    """Remove what differs between programs from a name, so that ``Track Name`` equals ``track_name``."""
    return re.sub(r"[\W_]", "", folded(name)) or name


def printable(text: str) -> str:
    """Spell out the line breaks, control characters and invisible marks in a text."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def column_name(name: str) -> str:
    """Write a column's name for a printed rule, in backticks unless it is a plain word."""
    is_plain = name.isidentifier() and name.isprintable() and name.lower() not in _RULE_WORDS
    return name if is_plain else _quoted(name, "`")


def dotted(names: Iterable[str]) -> str:
    return ".".join(map(column_name, names))


def heading_of(label: str) -> str:
    """Write a feature's label as a heading. A phrase or a path already has its names quoted."""
    is_ours = re.match(
        r"(has a row in|(count|sum|mean) of|lowest|highest|first|latest|days (since|from)) \S|\w+\.\w", label
    )
    return printable(label) if is_ours else column_name(label)


def literal(value: object) -> str:
    """Write a cell or a constant exactly."""
    match value:
        case None:
            return "missing"
        case str():
            return _quoted(value, '"')
        case bool():
            return str(value).lower()
        case float():
            return repr(float(value)).removesuffix(".0")
        case Decimal():
            return f"{value:f}"
        case datetime() if value.tzinfo:
            return f"{literal(value.astimezone(UTC).replace(tzinfo=None))} UTC"
        case datetime() if value.time() == time():
            return str(value.date())
        case timedelta() if value < timedelta():
            return f"-{-value}"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
    return printable(str(value))


def tidy(cell: object) -> object:
    """Round away the noise that arithmetic leaves in a float's last digits, as in 1080.3000000000004."""
    return float(f"{cell:.12g}") if isinstance(cell, float) and not cell.is_integer() else cell


def cell_text(cell: object) -> str:
    """Write a cell for a table of rows, where text needs no quotes."""
    if isinstance(cell, list):
        return ", ".join(map(cell_text, cell)) or "no tags"
    return printable(cell) if isinstance(cell, str) and cell.strip() else literal(tidy(cell))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Write a share with two or three figures, and never as 0% or 100% unless it is exactly that."""
    if 0.995 <= share < 1:
        return f"{min(share, 0.999):.1%}"
    return f"{share:.0%}" if share == 0 or share >= 0.0995 else f"{Decimal(f'{100 * share:.2g}'):f}%"


def listed(items: Sequence[str], most: int = 25) -> str:
    """Join the first `most` items with commas, and count the rest."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def _quoted(text: str, quote: str) -> str:
    return quote + printable(text.replace("\\", "\\\\").replace(quote, "\\" + quote)) + quote
