"""Remember what one operation has read from a database, so that it asks each question once.

Nothing is kept between operations, because other people may change the database at any time. Within an
operation, each answer has a topic, and a change forgets the topics that it may have touched.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import wraps
from typing import Any, TypeVar, cast

Answer = TypeVar("Answer")
Method = TypeVar("Method", bound=Callable[..., Any])


class Topic(Enum):
    """What an answer is about, which decides when it is forgotten."""

    SESSION = auto()  # the schemas, the search path and the user; these last for the whole operation
    CATALOGUE = auto()  # tables, views, columns, keys and rights; forgotten after any DDL
    STORE = auto()  # the table of concepts and its rows; forgotten after a write to that table
    ROWS = auto()  # counts and small samples; forgotten after any write


class OperationCache:
    """The answers of the operation that each thread is running on one connection."""

    def __init__(self) -> None:
        self._by_thread: dict[int, defaultdict[Topic, dict[Hashable, Any]]] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Keep answers until the outermost of this thread's blocks ends."""
        thread = threading.get_ident()
        if thread in self._by_thread:
            yield
            return
        self._by_thread[thread] = defaultdict(dict)
        try:
            yield
        finally:
            del self._by_thread[thread]

    def is_open(self) -> bool:
        return threading.get_ident() in self._by_thread

    def get(self, topic: Topic, key: Hashable, read: Callable[[], Answer]) -> Answer:
        """Return the answer that is kept under a key, or else read it."""
        topics = self._by_thread.get(threading.get_ident())
        if topics is None:
            return read()
        if key in topics[topic]:
            return topics[topic][key]
        answer = read()
        topics[topic][key] = answer
        return answer

    def forget(self, *topics: Topic) -> None:
        if kept := self._by_thread.get(threading.get_ident()):
            for topic in topics:
                kept.pop(topic, None)


def cached(topic: Topic) -> Callable[[Method], Method]:
    """Make a backend's method run once an operation for the same positional arguments."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def remembering(backend: Any, *arguments: Hashable) -> Any:
            return backend.cache.get(topic, (method, arguments), lambda: method(backend, *arguments))

        return cast(Method, remembering)

    return decorate
