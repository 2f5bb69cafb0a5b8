"""Compiling kernels, and spreading them over threads.

Kernels release the GIL and run on a plain thread pool: numba's own `parallel=True` aborts the process when
two threads enter it, and breaks forked children. Each task runs in a copy of its caller's context, so that
its progress and warnings reach the right listener.

numba keeps one random state for each thread. A kernel that draws from it must seed it first, and then gives
the same result on any thread.
"""

import logging
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache, update_wrapper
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


class CompilationListener(event.Listener):
    """Calls a function whenever one of pcquery's kernels is compiled, rather than loaded from the cache.

    numba compiles under one lock for the whole process, so these calls never overlap.
    """

    def __init__(self, on_compile: Callable[[], None]) -> None:
        self._on_compile = on_compile

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("pcquery."):
            self._on_compile()

    def on_end(self, ended: event.Event) -> None:
        pass


@cache  # so that it is said once, however many kernels are compiled
def _announce_compilation() -> None:
    progress("Compiling the kernels (first run only)")


event.register("numba:compile", CompilationListener(_announce_compilation))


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
        """Run the kernel. It raises nothing itself, so any error comes from the cache, before it starts."""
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
        """Empty the cache's index, which `recompile` does first. A new dispatcher has no more to do."""
        with suppress(OSError, RuntimeError):
            numba.njit(self._function, cache=True, **_JIT_OPTIONS).recompile()

    def _stop_caching(self) -> None:
        self.compiled = numba.njit(self._function, **_JIT_OPTIONS)


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. A wrapper for Python would double the time to compile it."""
    options: dict[str, Any] = {**_JIT_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(function, **options)


def thread_count() -> int:
    """Return the number of cores, unless NUMBA_NUM_THREADS says otherwise."""
    cores = numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or cores))


def map_in_threads(function: Callable[[Item], Mapped], items: Iterable[Item]) -> list[Mapped]:
    """Map over a thread pool, in order. Callers split work by size, never by thread count."""
    work = list(items)
    workers = min(thread_count(), len(work))
    if workers < 2:
        return [function(item) for item in work]
    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(copy_context().run, function, item) for item in work]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def run_side_by_side(first: Callable[[], Item], second: Callable[[], Mapped]) -> tuple[Item, Mapped]:
    """Run two functions, the second on a thread of its own if there is a core for it."""
    if thread_count() < 2:
        return first(), second()
    pool = ThreadPoolExecutor(1)
    try:
        later = pool.submit(copy_context().run, second)
        return first(), later.result()
    finally:
        pool.shutdown(wait=False)  # on Ctrl-C, nobody waits for the result
