"""Asking a person about rows, one at a time.

A session holds the questions and what was answered so far, and does nothing until it is told. So a callback,
a prompt or a page can each drive it at their own pace.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from pcquery.curate.results import Row
from pcquery.errors import InputError

Result = TypeVar("Result")
Other = TypeVar("Other")

Reply = bool | Literal["back", "stop"] | None
Ask = Callable[[Row], Reply]
Replies = Mapping[int, bool | None]  # Each row that was asked about is under its place. A skip is None.


@dataclass
class Session(Generic[Result]):
    """Call `next` and `answer` in turns, `back` to take an answer back, and `finish` at any time."""

    conclude: Callable[[Replies], Result]
    questions: Sequence[Row] = ()
    choose: Callable[[Replies], int | None] = len  # It gives the next question's place, or None to end.
    most: int = 0
    _replies: dict[int, bool | None] = field(default_factory=dict, init=False)
    _open: int | None = field(default=None, init=False)

    @classmethod
    def finished(cls, result: Result) -> "Session[Result]":
        """Return a session with no questions, for an operation that needs no answers."""
        return cls(lambda replies: result)

    @property
    def answered(self) -> list[tuple[Row, bool | None]]:
        """Return the rows that were asked about, in order, each with its answer."""
        return [(self.questions[place], reply) for place, reply in self._replies.items()]

    def next(self) -> Row | None:
        """Return the row to judge now, or `None` if there are no more. It stays until it is answered."""
        if self._open is None and len(self._replies) < self.most:
            self._open = self.choose(self._replies)
        return None if self._open is None else self.questions[self._open]

    def answer(self, belongs: bool | None) -> None:
        """Say whether the row of `next` belongs. `None` skips it."""
        if self._open is None:
            raise InputError("No question is open; get the next one first.")
        self._replies[self._open], self._open = belongs, None

    def back(self) -> None:
        """Take the last answer back, if there is one."""
        if self._replies:
            self._replies.popitem()
        self._open = None

    def finish(self) -> Result:
        """Use the answers so far, and return what the operation made of them."""
        return self.conclude(self._replies)

    def then(self, step: Callable[[Result], Other]) -> "Session[Other]":
        """Return a new session with the same questions, whose result goes through a further step."""
        return Session(lambda replies: step(self.conclude(replies)), self.questions, self.choose, self.most)


def run_session(session: Session[Result], ask: Ask | None) -> Result:
    """Put each question to a callback, and finish. Ctrl-C only ends the asking."""
    import numpy as np

    with suppress(KeyboardInterrupt):
        while ask and (row := session.next()) is not None:
            reply = ask(row)
            if reply is None or isinstance(reply, bool | np.bool_):
                session.answer(None if reply is None else bool(reply))
            elif reply == "back":
                session.back()
            elif reply == "stop":
                break
            else:
                raise InputError(f"ask returned {reply!r}; return True, False, None, 'back' or 'stop'.")
    return session.finish()
