"""Measure closeness in meaning: its cost on a large table, its false alarms, and the speed of `embed`.

python meaning.py scale chance
python meaning.py embed --texts tickets.parquet body
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pcquery
from pcquery.rules.expressions.linked import closeness_in

LENGTH, TOPICS, EXAMPLES = 384, 50, 30
LEARN = """
import re, sys, time, pcquery
start = time.perf_counter()
with pcquery.connect(sys.argv[1]) as db:
    concept = db.learn("items", list(range(0, 1500, 50)), key="id", meaning="vec")
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
    print(f"{time.perf_counter() - start:.1f} s, {peak} MiB", file=sys.stderr)
    db.create_view("close", concept, replace=True)
"""


def items(rows, first=0):
    """Make vectors that lie around some topics. A row's topic is its key modulo their number."""
    topics = np.random.default_rng(0).standard_normal((TOPICS, LENGTH), np.float32)
    keys = np.arange(first, first + rows)
    vectors = 0.3 * topics[keys % TOPICS] + np.random.default_rng(first).standard_normal(
        (rows, LENGTH), np.float32
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cells = pa.FixedSizeListArray.from_arrays(vectors.ravel(), LENGTH)
    return pa.table({"id": keys, "kind": keys * 7919 % 13, "vec": cells})


def best_time(work, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def scale(args):
    """Learn in a process of its own, so that its peak memory is learning's alone."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "items.duckdb")
        with duckdb.connect(path) as connection:
            connection.from_arrow(items(1)[:0]).create("items")
            for first in range(0, args.rows, 50_000):
                connection.from_arrow(items(min(50_000, args.rows - first), first)).insert_into("items")
        cost = subprocess.run(
            [sys.executable, "-c", LEARN, path], capture_output=True, text=True, check=True
        ).stderr.strip()
        print(f"learning on {args.rows:,} rows: {cost}")
        with duckdb.connect(path) as connection:
            concept = pcquery.connect(connection).concept("close")
            [closeness] = filter(None, (closeness_in(one.expression) for one in concept.rule.features))
            cut = (concept.clauses[0][0].low - closeness.shift) / closeness.scale
            by_hand = (
                f"items WHERE array_inner_product(vec, {list(closeness.weights)}::FLOAT[{LENGTH}]) >= {cut}"
            )
            view, hand = (
                best_time(lambda rows=rows: connection.sql(f"SELECT sum(id) FROM {rows}").fetchall())
                for rows in ("close", by_hand)
            )
        print(f"{concept}: {concept.report.selected:,} rows")
        print(f"the view: {view:.2f} s, {view / hand:.2f} times a hand-written dot product")


def chance(args):
    for rows in 300, 3000:
        table, random = items(rows), np.random.default_rng(rows)
        drawn = (
            random.choice(rows, random.choice([10, EXAMPLES]), replace=False).tolist()
            for _ in range(args.draws)
        )
        passed = sum(
            pcquery.learn(table, keys, key="id", meaning="vec").report.beyond_chance for keys in drawn
        )
        print(f"random rows of {rows:,}: {passed} of {args.draws} draws pass as a pattern")


def embed(args):
    from pcquery.data.vectors.model import DEFAULT_MODEL, SentenceModel

    file, column = args.texts
    texts = pq.read_table(file, columns=[column]).drop_null()[: args.rows]
    bare = best_time(lambda: SentenceModel(DEFAULT_MODEL).vectors(texts[column].to_pylist()), 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(os.path.join(folder, "t.duckdb")) as connection,
    ):
        connection.from_arrow(texts.append_column("id", pa.array(range(len(texts))))).create("texts")
        whole = best_time(lambda: pcquery.connect(connection).embed("texts", column), 1)
    print(f"embed: {len(texts) / whole:.0f} texts a second, {whole / bare:.2f} times the bare model's time")


def main():
    parts = {part.__name__: part for part in (scale, chance, embed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--texts", nargs=2, metavar=("FILE.parquet", "COL"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", pcquery.PCQueryWarning)
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
