"""What an operation tells its caller besides the result: warnings, progress, and advice about options.

The code that does the work calls `warn` and `progress`, and never prints. Inside `listening`, these calls
are collected as data for that thread or task alone. Outside it they become Python's own warnings and log
records, which is what a Python caller expects.
"""

import inspect
import logging
import re
import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from pcquery.errors import PCQueryWarning

Reader = Literal["python", "shell", "sql", "page"]

SECRET_SETTING = r"[?&;]\w*(?:password|passcode|token|pwd|secret|private_key)="  # in a URL

_NO_VALUE = object()
_SHELL_NAMES = {"links": "link", "roles": "role", "fields": "field", "sheet": "output"}
# The page has a control for these options. For any other, its reader is given the shell's flag.
_PAGE_NAMES = {
    "as_of": "“Dates” under Options", "complete": "“The list is complete” under Options",
    "related": "“Linked tables” under Options", "exclude": "“Columns to leave out” under Options",
    "meaning": "“Meaning” under Options", "narrow": "“Fewer, surer rows” under Options",
    "max_conditions": "“Most conditions” under Options", "force": "“Save it all the same”",
    "replace": "“Replace a view of that name”", "never": "“Ban”", "add": "“Put in”",
    "today": "that date as “The day of an old export” under Options",
}  # fmt: skip


@dataclass(frozen=True)
class Notices:
    """The warnings of one operation so far, each once and in order."""

    reader: Reader
    on_progress: Callable[[str], None]
    warnings: list[str] = field(default_factory=list)


_current: ContextVar[Notices | None] = ContextVar("pcquery_notices", default=None)
_on_advance: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("pcquery_advance", default=None)


@contextmanager
def listening(
    reader: Reader | None = None, on_progress: Callable[[str], None] | None = None
) -> Iterator[Notices]:
    """Collect the warnings of a block. An argument that is left out stays as it is around the block."""
    notices = Notices(reader or current_reader(), on_progress or _progress_handler())
    token = _current.set(notices)
    try:
        yield notices
    finally:
        _current.reset(token)


def warn(message: str) -> None:
    """Report a result that deserves a second look."""
    if (notices := _current.get()) is None:
        warnings.warn(message, PCQueryWarning, stacklevel=_callers_depth())
    elif message not in notices.warnings:
        notices.warnings.append(message)


def take_warnings() -> list[str]:
    """Remove and return the warnings that have been collected so far, to show them before the work ends."""
    notices = _current.get()
    taken = list(notices.warnings) if notices else []
    if notices:
        notices.warnings.clear()
    return taken


def progress(stage: str) -> None:
    """Report that a stage of the work begins."""
    _progress_handler()(stage)


@contextmanager
def advancing(on_advance: Callable[[str, int, int], None]) -> Iterator[None]:
    """Within this block, hand each call of `advance` to a function, such as one that draws a bar."""
    token = _on_advance.set(on_advance)
    try:
        yield
    finally:
        _on_advance.reset(token)


def advance(stage: str, done: int, total: int) -> None:
    """Report how far a long stage has come."""
    if on_advance := _on_advance.get():
        on_advance(stage, done, total)
    else:
        progress(f"{stage}: {done:,} of {total:,}")


def current_reader() -> Reader:
    notices = _current.get()
    return notices.reader if notices else "python"


def option(name: str, value: object = _NO_VALUE) -> str:
    """Spell an option as the reader of a message would type it.

    ``option("replace", True)`` is ``replace=True`` in Python, ``--replace`` in the shell and
    ``replace := true`` in SQL. Pass ``...`` for a value that the reader must choose, and no value to name
    the option alone.
    """
    return _spelled(current_reader(), name, value)


def operation(name: str, **options: object) -> str:
    """Spell a call such as ``refine(undo=True)``. A reader of SQL is given the shell's command."""
    reader = current_reader()
    if reader == "python":
        return f"{name}({', '.join(_spelled(reader, *pair) for pair in options.items())})"
    words = [name.replace("_", "-"), *(_spelled("shell", *pair) for pair in options.items())]
    return " ".join(["pcquery", *words] if reader != "shell" else words)


def command(*words: object) -> str:
    """Return a command that can be pasted into a shell."""
    return "pcquery " + shlex.join(without_passwords(str(word)) for word in words)


def without_passwords(text: str) -> str:
    text = re.sub(r"(://[^/:\s]*:)(?:\S*|.*?)@", r"\1***@", text)
    return re.sub(rf"(?i)({SECRET_SETTING})[^&;\s]*", r"\1***", text)


def _spelled(reader: Reader, name: str, value: object) -> str:
    if reader == "page" and name in _PAGE_NAMES:
        return _PAGE_NAMES[name]
    if reader in ("shell", "page"):
        flag = "--" + _SHELL_NAMES.get(name, name).replace("_", "-")
        if isinstance(value, dict):
            return " ".join(f"{flag} {shlex.quote(f'{key}={item}')}" for key, item in value.items())
        return flag if value in (_NO_VALUE, ...) or value is True else f"{flag} {shlex.quote(str(value))}"
    if value is _NO_VALUE:
        return name
    if reader == "python":
        return f"{name}={'...' if value is ... else repr(value)}"
    if isinstance(value, str):
        return f"{name} := '" + value.replace("'", "''") + "'"
    return f"{name} := {'...' if value is ... else str(value).lower()}"


def _progress_handler() -> Callable[[str], None]:
    notices = _current.get()
    return notices.on_progress if notices else logging.getLogger("pcquery").info


def _callers_depth() -> int:
    """Count the frames from `warn` up to the first one outside pcquery, so that a warning points there."""
    frame, depth = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith(("pcquery.", "contextlib")):
        frame, depth = frame.f_back, depth + 1
    return depth
