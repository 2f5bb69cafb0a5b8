"""Compiling kernels, and spreading them over threads.

Kernels release the GIL and run on a plain thread pool: numba's own `parallel=True` aborts the
process when two threads enter it, and breaks forked children.
"""

import logging
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import update_wrapper
from typing import Any, TypeVar

import numba
from numba.core import event

from pcquery.notices import progress

log = logging.getLogger("pcquery")

Item = TypeVar("Item")
Mapped = TypeVar("Mapped")

_JIT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},  # sums vectorise, and infinity and NaN still work
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class Compilation(event.Listener):
    """Acts once, when a kernel is compiled. One that numba loads from its cache does not count."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._actions = [action]

    def on_start(self, started: event.Event) -> None:
        if self._actions and started.data["dispatcher"].py_func.__module__.startswith("pcquery."):
            self._actions.pop()()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", Compilation(lambda: progress("Compiling the engine (first run only)")))


class Kernel:
    """A function that is compiled on first use, and cached on disk where that is possible.

    Python calls it. A function that kernels call is a `helper`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        try:
            self.compiled = numba.njit(function, cache=True, **_JIT_OPTIONS)
        except RuntimeError:  # there is no folder to write a cache to
            self._stop_caching()

    def __call__(self, *arguments: Any) -> Any:
        """Kernels raise nothing themselves, so a failure comes from the cache, before the kernel starts."""
        for remedy in (self._empty_cache, self._stop_caching):
            try:
                return self.compiled(*arguments)
            except SystemError:  # how numba passes Ctrl-C on
                raise
            except Exception:
                log.debug("numba's cache failed", exc_info=True)
                remedy()
        return self.compiled(*arguments)

    def _empty_cache(self) -> None:
        """Recompiling starts by emptying the cache's index. A new dispatcher has nothing else to do."""
        with suppress(OSError, RuntimeError):
            numba.njit(self._function, cache=True, **_JIT_OPTIONS).recompile()

    def _stop_caching(self) -> None:
        self.compiled = numba.njit(self._function, **_JIT_OPTIONS)


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function)


def helper(function: Callable[..., Any]) -> Any:
    """A part of kernels. It has no way in from Python, which would take as long again to compile."""
    options: dict[str, Any] = {**_JIT_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(function, **options)


def threads() -> int:
    """One a core, unless NUMBA_NUM_THREADS says otherwise."""
    cores = numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or cores))


def spread(function: Callable[[Item], Mapped], items: Iterable[Item]) -> list[Mapped]:
    """Map over a thread pool, in order. Callers split work by size, never by thread count."""
    work = list(items)
    workers = min(threads(), len(work))
    if workers < 2:
        return [function(item) for item in work]
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, work))
    finally:
        pool.shutdown(cancel_futures=True)


def side_by_side(first: Callable[[], Item], second: Callable[[], Mapped]) -> tuple[Item, Mapped]:
    """Run two functions, the second on a thread of its own if there is a core for it."""
    if threads() < 2:
        return first(), second()
    pool = ThreadPoolExecutor(1)
    try:
        later = pool.submit(second)
        return first(), later.result()
    finally:
        pool.shutdown(wait=False)  # on Ctrl-C, nobody waits for the result
