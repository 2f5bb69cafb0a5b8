"""The work behind one request, which the page can watch and cancel."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from pcquery.data.backends.base import Backend
from pcquery.notices import listening


class Cancelled(Exception):
    """It is no `PCQueryError`, so that no flow takes it for a fault that it can work around."""


@dataclass
class Work:
    stage: str = "Working"
    is_cancelled: bool = False
    backends: list[Backend] = field(default_factory=list)  # Those that it has open.

    def begin(self, stage: str) -> None:
        self.check()
        self.stage = stage

    def check(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    def cancel(self) -> None:
        """End the running statement. Anything else ends when the next stage begins."""
        self.is_cancelled = True
        for backend in list(self.backends):
            with suppress(*backend.errors):
                backend.interrupt()


current_work: ContextVar[Work] = ContextVar("pcquery_work")


@contextmanager
def working(running: dict[str, Work], name: str) -> Iterator[Work]:
    """Run a block as the work of this name, and collect its warnings."""
    running[name] = work = Work()
    token = current_work.set(work)
    try:
        with listening("page", work.begin):
            yield work
    finally:
        current_work.reset(token)
        running.pop(name, None)
