"""Halving the first run's wait: a second process compiles the smooth account's kernels into the cache."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numba.core import event

from pcquery.engine.circuit import em
from pcquery.engine.circuit.inference import log_likelihood
from pcquery.engine.codes import Domains
from pcquery.engine.runtime import Compilation, threads
from pcquery.engine.scoring.forest import forest
from pcquery.engine.scoring.neighbours import neighbours


@contextmanager
def warming_up() -> Iterator[None]:
    """If the block has to compile, start that process, and wait for it at the end. It may safely fail."""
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

    try:
        with event.install_listener("numba:compile", Compilation(start)):
            yield
        for process in started:
            process.wait()
    finally:
        for process in started:
            process.kill()
            process.wait()


def _compile() -> None:
    codes, flat = np.eye(4, dtype=np.uint16), np.zeros(4, np.int64)
    domains = Domains(flat + 2, flat, np.arange(4), flat > 0, others=flat - 1)
    log_likelihood(em.fit(codes, domains, states=2, epochs=1), codes)
    forest(codes, [codes], codes[:, :0], codes, domains, 0)
    neighbours(codes, 0)


if __name__ == "__main__":
    _compile()
