"""Compiling, and numba's cache. Each test has a cache of its own."""

import os
import subprocess
import sys

import pytest

LEARN = """
import logging, numpy as np, pyarrow as pa, pcquery
from pcquery.learning.kernels.circuit import passes
from pcquery.learning.kernels.scoring import forest
from pcquery.learning.kernels.search import scan
table = pa.table({"id": range(300), "x": np.arange(300) % 7, "y": np.arange(300) % 11})
logging.basicConfig(level="INFO")
pcquery.learn(table, positives=range(0, 140, 7), key="id")
for kernel in scan.best_conditions, forest.grow_trees, passes.upward, passes.up_and_down:
    print(len(kernel.compiled.stats.cache_misses), end="")
"""
DOUBLE = """
from pcquery.learning.kernels.runtime import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), "loaded" if double.compiled.stats.cache_hits else "compiled")
"""


def test_a_second_process_compiles_the_score_models_kernels(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", LEARN], env=environment, capture_output=True, text=True)
    assert done.stdout == "1000", done.stderr
    assert done.stderr.count("Compiling the engine (first run only)") == 1


@pytest.fixture
def double(tmp_path):
    """Runs a small kernel in a new process, after some lines of shell."""
    (tmp_path / "double.py").write_text(DOUBLE)

    def run(before=""):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = ["bash", "-c", f'{before}"$0" -B double.py', sys.executable]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return run


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again_and_mended(double, tmp_path, suffix):
    double()
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:100])
    assert [double(), double()] == ["42 compiled", "42 loaded"]


def test_a_full_disk_only_means_compiling_again(double, tmp_path):
    full = "trap '' XFSZ; ulimit -f 0; "
    assert double(full) == "42 compiled"
    double()
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert double(full) == "42 compiled"
