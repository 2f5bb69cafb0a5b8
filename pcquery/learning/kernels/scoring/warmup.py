"""Halving the first run's wait: a second process compiles the score model's kernels into the cache.

A thread would not do, since numba compiles under one lock. If the process fails, the kernels are compiled
when they are first called.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numba.core import event

from pcquery.learning.kernels.circuit.inference import (
    fit_circuit,
    log_likelihood,
)
from pcquery.learning.kernels.codes import Domains, Examples
from pcquery.learning.kernels.runtime import CompilationListener, thread_count
from pcquery.learning.kernels.scoring.forest import forest_scores
from pcquery.learning.kernels.scoring.neighbours import nearest_neighbours, smooth_scores


class _Compiler:
    """The second process. All the threads that are learning share it, and the last to finish ends it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._process: subprocess.Popen | None = None

    def start(self) -> None:
        is_embedded = not Path(sys.executable or "").name.startswith("python")
        with self._lock, suppress(OSError):
            if self._users and self._process is None and thread_count() > 1 and not is_embedded:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )

    def wait(self) -> None:
        if process := self._process:
            process.wait()

    def enter(self) -> None:
        with self._lock:
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if self._process and not self._users:
                self._process.kill()
                self._process.wait()
                self._process = None


# numba's listeners belong to the whole process, so one is registered for good, rather than one for each run.
_compiler = _Compiler()
event.register("numba:compile", CompilationListener(_compiler.start))


@contextmanager
def warming_up() -> Iterator[Callable[[], None]]:
    """Start the second process if the block has to compile, and yield a function that waits for it."""
    _compiler.enter()
    try:
        yield _compiler.wait
    finally:
        _compiler.leave()


def _compile() -> None:
    codes, flat = np.eye(4, dtype=np.uint16), np.zeros(4, np.int64)
    domains = Domains(flat + 2, flat, np.arange(4), flat > 0, others=flat - 1)
    log_likelihood(fit_circuit(codes, domains, states=2, epochs=1), codes)
    forest_scores(codes, [Examples.of(codes)], codes[:, :0], codes, domains, 0)
    smooth_scores(np.zeros((2, 4)), nearest_neighbours(codes, 0), 0.5)


if __name__ == "__main__":
    _compile()
