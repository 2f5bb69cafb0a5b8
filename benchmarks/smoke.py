"""Run every benchmark on small made-up tables, to see that it still runs. The figures mean nothing.

To be quick, they all run in this process, and nothing is repeated. Spark and a first run's compiling are
left to the tests.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from density import REFERENCES

TASKS = ". --tables adult --classes 1 --draws 1 --jobs 1"
RUNS = [
    f"ablation.py {TASKS}",
    f"answers.py {TASKS}",
    "complete.py . queries noise cost --draws 1 --times 1",
    "dated.py . chance cost --customers 2000 --draws 1",
    "density.py .",
    "kernels.py --rows 2000 --repeats 1",
    "linked.py . --customers 2000 --tables 10",
    "linked_views.py shop.sqlite --customers 1000 --repeats 1",
    "meaning.py scale chance --rows 3000 --draws 2",
    "page.py --times 1 --steps 2",
    f"paper.py {TASKS} -- table1",
    f"paper.py {TASKS} -- table2",
    f"paper.py {TASKS} -- experiment3",
    f"quality.py {TASKS}",
    f"ranking.py {TASKS}",
    "reasons.py crisp parts --draws 1",
    "reach.py . --draws 1",
    "reach.py . --draws 1 --meaning",
    "scale.py . --times 1 10",
    "speed.py peers growth text stream score start command segments",
    f"steadiness.py {TASKS}",
    f"tops.py {TASKS}",
    "triggers.py --customers 1000 --draws 1",
    f"trust.py {TASKS} -- chance",
    f"trust.py {TASKS} -- recall",
    f"trust.py {TASKS} -- negatives",
    f"trust.py {TASKS} -- ties",
    "warehouse.py bytes adult.parquet --where size>0.8",
    "warehouse.py clickhouse --rows 100000",
]
HELPERS = {"billing.py", "cases.py", "catalogue.py", "peers.py", "smoke.py", "tasks.py"}


def make_tables(folder, rows=1500):
    random = np.random.default_rng(0)
    size, kind = random.random(rows), random.choice(list("abcde"), rows)
    label = np.where((size > 0.4) & (kind < "c"), "yes", "no")
    pq.write_table(
        pa.table({"id": range(rows), "size": size, "kind": kind, "label": label}), folder / "adult.parquet"
    )
    with closing(sqlite3.connect(folder / "shop.sqlite")) as connection:
        connection.execute("VACUUM")
    (folder / "text").mkdir()
    notes = [f"a study of {word} in mice" for word in random.choice([f"word{n}" for n in range(60)], rows)]
    included = [int("word1" in note) for note in notes]
    pq.write_table(
        pa.table({"id": range(rows), "kind": kind, "abstract": notes, "included": included}),
        folder / "text" / "screening.parquet",
    )
    for name in REFERENCES:
        bits = {f"x{number}": random.integers(2, size=300) for number in range(4)}
        pq.write_table(
            pa.table({"split": ["train", "valid", "test"] * 100, **bits}), folder / f"{name}.parquet"
        )


def main():
    here = Path(__file__).resolve().parent
    if forgotten := {path.name for path in here.glob("*.py")} - HELPERS - {run.split()[0] for run in RUNS}:
        raise SystemExit(f"Add {', '.join(sorted(forgotten))} to RUNS.")
    os.environ.update(CATALOGUE_ROWS="20000", BENCHMARK_SMOKE="1")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_tables(Path(folder))
        for script, *words in map(str.split, RUNS):
            print(script, *words, flush=True)
            with patch.object(sys, "argv", [script, *words]), patch.dict(os.environ):
                if import_module(script.removesuffix(".py")).main():
                    raise SystemExit(f"{script} failed.")


if __name__ == "__main__":
    main()
