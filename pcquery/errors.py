"""Expected failures. Each message is one sentence that names the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class PCQueryError(Exception):
    """The parent of every failure that pcquery expects. Its message says what to do next.

    Example:
        >>> try:
        ...     pcquery.learn(songs, liked, key="id", exclude=["temp"])
        ... except pcquery.PCQueryError as error:
        ...     print(error)
        There is no column 'temp'; did you mean 'tempo'?
    """


class InputError(PCQueryError):
    """A table, file, column, example or option that cannot be used."""


class UsageError(InputError):
    """Options that do not go together, or one that is missing. The command exits with 2 for it."""


class DatabaseError(PCQueryError):
    """A database that cannot be opened, read or changed as asked."""


class DocumentError(PCQueryError):
    """A stored concept that is damaged, or comes from a newer release."""


class PCQueryWarning(UserWarning):
    """A result that deserves a second look. Those of learning also stay in `concept.report.warnings`.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=pcquery.PCQueryWarning):
        ...     guess = pcquery.learn(songs, liked[:5], key="id")
        >>> "A rule from just 5 examples is a guess; 10 or more make a better one." in guess.report.warnings
        True
    """


def suggestion(name: str, known: Iterable[str], otherwise: str = "check the spelling.") -> str:
    """End a sentence about an unknown name with the nearest known one, or else with another next step."""
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), folded, n=1)
    return f"did you mean {folded[nearest[0]]!r}?" if nearest else otherwise
