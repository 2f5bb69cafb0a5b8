import os
import subprocess
import sys

LEARN = """
import logging, numpy as np, pyarrow as pa, pcquery
from pcquery.engine.scoring import forest
from pcquery.engine.scoring import neighbours
from pcquery.engine.circuit import passes
from pcquery.engine.search import scan
from pcquery.engine.circuit import tree
table = pa.table({"id": range(300), "x": np.arange(300) % 7, "y": np.arange(300) % 11})
logging.basicConfig(level="INFO")
pcquery.learn(table, positives=range(0, 140, 7), key="id")
circuit = passes.upward, passes.up_and_down, tree._joint_entropies
for kernel in scan.tally, forest._tree, neighbours._nearest, *circuit:
    print(len(kernel.stats.cache_misses), end="")
"""


def test_a_second_process_compiles_half_of_the_kernels(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", LEARN], env=environment, capture_output=True, text=True)
    assert done.stdout == "100000"
    assert done.stderr.count("Compiling the engine (first run only)") == 1
