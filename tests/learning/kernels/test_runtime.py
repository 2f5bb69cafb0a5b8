"""Threads, compiling, and numba's cache. Each test that compiles has a cache of its own."""

import json
import os
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location

import numba
import pytest

from pcquery.learning.kernels.runtime import map_in_threads, run_side_by_side
from pcquery.notices import listening, progress

LEARN_TWICE = """
import json, numpy as np, pyarrow as pa, pcquery
from concurrent.futures import ThreadPoolExecutor
from pcquery.learning.kernels.circuit import inference
from pcquery.learning.kernels.scoring import forest
from pcquery.learning.kernels.search import scan
from pcquery.notices import listening
table, said = pa.table({"id": range(300), "x": np.arange(300) % 7, "y": np.arange(300) % 11}), []
def learn(step):
    with listening(on_progress=said.append):
        return str(pcquery.learn(table, positives=range(0, 20 * step, step), key="id"))
with ThreadPoolExecutor(2) as pool:
    rules = list(pool.map(learn, [7, 11]))
kernels = scan.best_conditions, forest.grow_trees, inference.upward, inference.up_and_down
print(json.dumps([rules, said, [len(kernel.compiled.stats.cache_misses) for kernel in kernels]]))
"""
DOUBLE = """
from pcquery.learning.kernels.runtime import kernel

@kernel
def double(number):
    return 2 * number

RESULT = f"{double(21)} {'loaded' if double.compiled.stats.cache_hits else 'compiled'}"
print(RESULT)
"""


def test_two_first_runs_share_a_second_process_that_compiles_the_score_models_kernels(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    rules, said, compiled = json.loads(
        subprocess.check_output([sys.executable, "-c", LEARN_TWICE], env=environment)
    )
    assert [rule[0] for rule in rules] == ["x", "y"]
    assert compiled == [1, 0, 0, 0]
    assert said.count("Compiling the kernels (first run only)") == 1


def test_work_on_other_threads_reports_to_its_callers_listener(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    said = []
    with listening(on_progress=said.append):
        run_side_by_side(lambda: None, lambda: map_in_threads(progress, "abc"))
    assert sorted(said) == ["a", "b", "c"]


@pytest.fixture
def double(tmp_path, monkeypatch):
    """Makes a small kernel anew, as a new process would, and says whether it was compiled or loaded."""
    (tmp_path / "double.py").write_text(DOUBLE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run():
        spec = spec_from_file_location("double", tmp_path / "double.py")
        monkeypatch.setitem(sys.modules, "double", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.RESULT

    return run


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again_and_mended(double, tmp_path, suffix):
    double()
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:100])
    assert [double(), double()] == ["42 compiled", "42 loaded"]


def test_a_full_disk_only_means_compiling_again(double, tmp_path):
    def on_full_disk():
        command = ["bash", "-c", """trap '' XFSZ; ulimit -f 0; "$0" -B double.py""", sys.executable]
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert on_full_disk() == "42 compiled"
    double()
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert on_full_disk() == "42 compiled"
