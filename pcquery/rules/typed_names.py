"""Which of some known names a person means by what they typed.

The exact name wins, so that two names that differ only in letter case can both be reached. Otherwise names
are compared `folded`. A near miss is only ever suggested, since a guess would quietly use the wrong thing.
"""

from collections.abc import Callable, Iterable

from pcquery.errors import InputError, suggestion
from pcquery.rules.text import folded

_MAX_LISTED = 12  # names in a message


def matching_names(
    typed: str, known: Iterable[str], loosely: Callable[[str], str] | None = None
) -> list[str]:
    """Return the known names that fit best: the exact one, or else all that are the same when folded.

    If none is, `loosely` gives a last spelling in which the folded names are compared.
    """
    names = list(dict.fromkeys(known))
    if typed in names:
        return [typed]
    wanted = folded(typed)
    found = [name for name in names if folded(name) == wanted]
    if found or loosely is None:
        return found
    return [name for name in names if loosely(folded(name)) == loosely(wanted)]


def find_name(typed: str, known: Iterable[str], loosely: Callable[[str], str] | None = None) -> str | None:
    """Return the known name that is meant, or None if none fits or several do."""
    found = matching_names(typed, known, loosely)
    return found[0] if len(found) == 1 else None


def resolve_name(
    typed: str, known: Iterable[str], noun: str, loosely: Callable[[str], str] | None = None
) -> str:
    """Return the known name that is meant, or refuse with a suggestion. `noun` is "column" or the like."""
    names = list(known)
    found = matching_names(typed, names, loosely)
    if len(found) > 1:
        choices = " or ".join(map(repr, found))
        raise InputError(f"{noun.capitalize()} {typed!r} could be {choices}; spell it exactly.")
    if not found:
        raise unknown_name(typed, names, noun)
    return found[0]


def unknown_name(typed: str, known: Iterable[str], noun: str) -> InputError:
    """Build the refusal of a name that fits nothing. It suggests the nearest name, or lists the first few."""
    names = list(dict.fromkeys(known))
    shown = ", ".join(map(repr, names[:_MAX_LISTED])) + (" and more" if len(names) > _MAX_LISTED else "")
    otherwise = f"choose from {shown}." if names else "there are none."
    return InputError(f"There is no {noun} {typed!r}; {suggestion(typed, names, otherwise)}")


def without_schema(table: str) -> str:
    """Return the last part of a table's name. As `loosely`, it lets ``orders`` find ``shop.orders``."""
    return table.rpartition(".")[2].strip('"')


def find_table(typed: str, known: Iterable[str]) -> str | None:
    """Return the one table with this name, if need be in another letter case or without its schema."""
    return find_name(typed, known, without_schema)
