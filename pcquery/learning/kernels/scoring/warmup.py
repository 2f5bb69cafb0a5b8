"""Halving the first run's wait: a second process compiles the score model's kernels into the cache."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numba.core import event

from pcquery.learning.kernels.circuit import em
from pcquery.learning.kernels.circuit.inference import log_likelihood
from pcquery.learning.kernels.codes import Domains, Examples
from pcquery.learning.kernels.runtime import Compilation, threads
from pcquery.learning.kernels.scoring.forest import forest_scores
from pcquery.learning.kernels.scoring.neighbours import nearest_neighbours, smoothed


@contextmanager
def warming_up() -> Iterator[Callable[[], None]]:
    """Start that process if the block has to compile. It may safely fail. Yields a way to wait for it."""
    started: list[subprocess.Popen] = []

    def start() -> None:
        if threads() > 1 and Path(sys.executable or "").name.startswith("python"):  # not if embedded
            paths = os.pathsep.join(map(str, sys.path))
            started.append(
                subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    env={**os.environ, "PYTHONPATH": paths},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
            )

    def wait() -> None:
        for process in started:
            process.wait()

    try:
        with event.install_listener("numba:compile", Compilation(start)):
            yield wait
    finally:
        for process in started:
            process.kill()
            process.wait()


def _compile() -> None:
    codes, flat = np.eye(4, dtype=np.uint16), np.zeros(4, np.int64)
    domains = Domains(flat + 2, flat, np.arange(4), flat > 0, others=flat - 1)
    log_likelihood(em.fit(codes, domains, states=2, epochs=1), codes)
    forest_scores(codes, [Examples.of(codes)], codes[:, :0], codes, domains, 0)
    smoothed(np.zeros((2, 4)), nearest_neighbours(codes, 0), 0.5)


if __name__ == "__main__":
    _compile()
