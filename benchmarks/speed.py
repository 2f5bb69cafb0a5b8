"""Learning, filtering and starting up, each against what it should match. Run it on a quiet machine."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial, reduce
from pathlib import Path
from statistics import median
from unittest.mock import patch

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tasks
from catalogue import ROWS, SIZES, Catalogue, selects

import pcquery

warnings.simplefilter("ignore")


def seconds(run, repeats=3):
    return median(timeit.repeat(run, number=1, repeat=len(tasks.rounds(repeats))))


def planted(count=200, sizes=SIZES):
    catalogue = Catalogue(sizes=sizes)
    codes = catalogue.codes()
    rule = catalogue.playlist(codes, least=0.01, most=0.03)
    return catalogue.table(codes), rule, np.flatnonzero(selects(rule, codes))[:count].tolist()


def peers():
    """Time a warm `learn`, encoding included, against the Rocchio tree on ready features."""
    from peers import Peers, codes_of

    rows = []
    for name, labels in ("playlists", "ABC"), ("unions", ["AB", "CD"]):
        for examples in "5%", "20":
            found = []
            for task in (tasks.Task(Path(), name, label, examples, 0) for label in labels):
                problem, codebook = task.encoded(fine=True)
                rivals = Peers(problem)
                features = rivals.features(codes_of(codebook, task.table))
                if not found:
                    task.learn()
                tree = seconds(lambda r=rivals, x=features: r.tree(r.rocchio()).predict(x))
                found.append((seconds(task.learn), tree))
            ours, theirs = np.mean(found, axis=0)
            rows.append([name, examples, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"])
    tasks.print_table(["seconds", "examples", "pcquery", "Rocchio tree", "ratio"], rows)


def growth():
    rows = []
    for count, copies in (200, 1), (2000, 1), (200, 10):
        table, _, liked = planted(count, SIZES * copies)
        took = seconds(lambda t=table, p=liked: pcquery.learn(t, positives=p, key="id"))
        rows.append([len(SIZES) * copies, len(liked), f"{took:.2f}"])
    tasks.print_table(["columns", "examples", "seconds"], rows)


def text():
    """Time learning on messages of 15 words, in DuckDB. The concept is two of the words."""
    random, rows = np.random.default_rng(0), []
    words = pa.array(["".join(letters) for letters in random.choice(list("bdklmnprstaeiou"), (5000, 6))])
    odds = 1 / np.arange(10, 10 + len(words))
    for count in ROWS // 6, 10 * (ROWS // 6):
        drawn = random.choice(len(words), (count, 15), p=odds / odds.sum())
        lists = pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * 15, words.take(drawn.ravel()))
        liked = np.flatnonzero(np.isin(drawn, [100, 200]).any(axis=1))[:40].tolist()
        with duckdb.connect() as connection:
            connection.from_arrow(
                pa.table({"id": np.arange(count), "body": pc.binary_join(lists, " ")})
            ).create("t")
            learn = partial(pcquery.connect(connection).learn, "t", liked, key="id")
            rows.append([f"{count:,}", learn().rule.size, f"{seconds(learn):.2f}"])
    tasks.print_table(["rows of text", "conditions", "seconds"], rows)


def stream():
    table, rule, liked = planted()
    concept, batches = pcquery.learn(table, positives=liked, key="id"), table.to_batches(65_536)
    sets = {f"c{column}": pa.array([f"v{v}" for v in values]) for column, values in rule.items()}

    def reader():
        return pa.RecordBatchReader.from_batches(table.schema, (b for _ in range(30) for b in batches))

    def by_hand():
        for batch in reader():
            yield batch.filter(
                reduce(pc.and_, (pc.is_in(batch[name], values) for name, values in sets.items()))
            )

    rows = []
    for name, filtered in ("by hand", by_hand), ("`concept.filter`", lambda: concept.filter(reader())):
        before = pa.total_allocated_bytes()
        counts, held = zip(*((len(b), pa.total_allocated_bytes() - before) for b in filtered()), strict=True)
        took = seconds(lambda f=filtered: sum(map(len, f())), 5)
        rows.append([name, f"{sum(counts):,}", f"{took:.2f}", f"{max(held) / 2**20:.1f}"])
    tasks.print_table([f"a stream of {30 * len(table):,} rows", "selected", "seconds", "MiB held"], rows)


def score():
    """Time what the scorecard adds to learning, and `concept.score` against the same sum by hand."""
    table, _, liked = planted()
    learn = partial(pcquery.learn, table, positives=liked[:20], key="id")
    concept, card = learn(), learn().scorecard

    def without_card():
        with patch("pcquery.learning.scorecard.learn_scorecard"):
            learn()

    def by_hand(batch):
        def passes(condition):
            found = pc.is_in(batch[condition.column], pa.array(condition.values))
            return pc.invert(found) if condition.excludes else found

        def total(lines, start):
            return reduce(
                pc.add, (pc.if_else(passes(line.condition), line.points, 0) for line in lines), start
            )

        passed = reduce(pc.and_, (reduce(pc.or_, map(passes, clause)) for clause in concept.clauses))
        shared = total(card.lines, pc.if_else(passed, card.rule_points, 0))
        return pc.max_element_wise(
            *[total(branch.lines, pc.add(shared, branch.base)) for branch in card.branches] or [shared]
        )

    assert by_hand(table).to_pylist() == concept.score(table).to_pylist()
    long, rows = pa.concat_tables([table] * 10), []
    for name, *runs in (
        ("`learn`, against itself without the scorecard", learn, without_card),
        (
            f"`score` of {len(long):,} rows, against Arrow by hand",
            lambda: concept.score(long),
            lambda: by_hand(long),
        ),
    ):
        ours, other = np.median([[seconds(run, 1) for run in runs] for _ in tasks.rounds(11)], axis=0)
        rows.append([name, f"{ours:.2f}", f"{other:.2f}", f"{ours / other:.2f}"])
    tasks.print_table([f"{len(card.all_lines)} conditions", "seconds", "the other", "ratio"], rows)


def start():
    table, _, liked = planted()
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect(f"{folder}/db.duckdb") as connection:
            connection.from_arrow(table).create("songs")
        Path(folder, "liked.txt").write_text("\n".join(map(str, liked)))
        environment = None if tasks.IS_SMOKE_RUN else {**os.environ, "NUMBA_CACHE_DIR": f"{folder}/empty"}
        learn, rows = "learn db.duckdb songs --positives liked.txt --key id --view v --replace -o v.json", []
        for name, words, repeats in (
            ("the first `learn`, which compiles", learn, 1),
            ("`--help`", "--help", 7),
            ("`show` of a file", "show v.json", 7),
            ("`show` from a database", "show db.duckdb v", 7),
        ):
            command = [sys.executable, "-m", "pcquery", *words.split()]
            options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
            rows.append(
                [name, f"{seconds(lambda c=command, o=options: subprocess.run(c, **o), repeats):.2f}"]
            )
    tasks.print_table(["command", "seconds"], rows)


def command():
    """Time the whole command and the import of its libraries, in turns."""
    table, _, liked = planted()
    learn = "-m pcquery learn db.duckdb songs --positives liked.txt --key id --view v --replace"
    commands = [["-c", "import duckdb, numba, pyarrow, rich, sqlglot"], learn.split()]
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect(f"{folder}/db.duckdb") as connection:
            connection.from_arrow(table).create("songs")
        Path(folder, "liked.txt").write_text("\n".join(map(str, liked)))
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        times = [
            [seconds(partial(run, [sys.executable, *words]), 1) for words in commands]
            for _ in tasks.rounds(9)
        ]
    imports, whole = np.median(times, axis=0)
    tasks.print_table(
        ["importing the libraries", "`pcquery learn`", "ratio"],
        [[f"{figure:.2f}" for figure in (imports, whole, whole / imports)]],
    )


def segments():
    """Time ten views made by one command, and by ten."""
    catalogue = Catalogue()
    codes = catalogue.codes()
    seeds = {
        f"s{n}": np.flatnonzero(selects(catalogue.playlist(codes), codes))[:40] for n in tasks.rounds(10)
    }
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect(f"{folder}/db.duckdb") as connection:
            connection.from_arrow(catalogue.table(codes)).create("songs")
        for name, keys in seeds.items():
            Path(folder, f"{name}.txt").write_text("\n".join(map(str, keys)))
        lines = (f"{key},{name}\n" for name, keys in seeds.items() for key in keys)
        Path(folder, "all.csv").write_text("id,segment\n" + "".join(lines))

        def learn(words):
            words = f"-m pcquery learn db.duckdb songs --key id --replace --force --positives {words}"
            subprocess.run([sys.executable, *words.split()], cwd=folder, check=True, capture_output=True)

        one = seconds(lambda: learn("all.csv --by segment --view by_{}"))
        ten = seconds(lambda: [learn(f"{name}.txt --view {name}") for name in seeds], 1)
    tasks.print_table(
        ["ten segments, seconds", "ten commands", "ratio"],
        [[f"{figure:.2f}" for figure in (one, ten, one / ten)]],
    )


def spark():
    import pyarrow.parquet as pq
    from pyspark.sql import SparkSession

    from pcquery.data.backends.spark import Spark

    table, _, liked = planted()
    crossed = []

    def counting(fetch):
        return lambda *args: crossed.append(len(found := fetch(*args))) or found

    Spark.run, Spark._arrow = counting(Spark.run), counting(Spark._arrow)
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(table, f"{folder}/songs.parquet", row_group_size=90_000)
        builder = SparkSession.builder.master("local[*]").config("spark.sql.warehouse.dir", folder)
        session = (
            builder.config("spark.ui.enabled", False).config("spark.driver.host", "127.0.0.1").getOrCreate()
        )
        session.read.parquet(f"{folder}/songs.parquet").write.saveAsTable("songs")
        began = time.perf_counter()
        concept = pcquery.connect(session).learn("songs", positives=liked, key="id")
        took = time.perf_counter() - began
        session.stop()
    row = [f"{len(table):,}", f"{took:.1f}", f"{sum(crossed):,}", concept.rule.size]
    tasks.print_table(["rows in Spark", "seconds", "rows that crossed to Python", "conditions"], [row])


def main():
    parts = {
        part.__name__: part for part in (peers, growth, text, stream, score, start, command, segments, spark)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
