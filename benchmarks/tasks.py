"""Learning tasks: a table, a few of the rows of one class, and that class as the hidden truth.

A public table is FOLDER/NAME.parquet, with an integer `id` that runs from 0 and a `label` column, which is
a list where a row has several.
"""

import argparse
import os
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from catalogue import Catalogue, selects

import pcquery
from pcquery.concept.options import Options
from pcquery.data.memory import open_source
from pcquery.learning.codebook import encode
from pcquery.learning.request import GivenExamples
from pcquery.learning.training import load_training_data

SUITES = {
    "paper": ["mushroom", "splice", "mnist", "fashion_mnist", "emnist_letters", "fma"],
    "catalogue": ["playlists", "unions"],
    "music": ["library", "spotify"],
    "business": ["adult", "bank_marketing", "letter", "covertype_sample"],
}
_SCORED_ROWS = 60_000
IS_SMOKE_RUN = bool(os.environ.get("BENCHMARK_SMOKE"))  # see smoke.py

warnings.simplefilter("ignore")


@dataclass(frozen=True)
class Task:
    folder: Path
    name: str
    label: str
    examples: str  # a count, or a percentage of the class
    seed: int

    @property
    def table(self):
        return _classes(self.folder, self.name)[0]

    @property
    def truth(self):
        return _classes(self.folder, self.name)[1][self.label]

    @property
    def positives(self):
        members, amount = np.flatnonzero(self.truth), float(self.examples.removesuffix("%"))
        count = round(amount * len(members) / 100 if self.examples.endswith("%") else amount)
        return sorted(
            np.random.default_rng([self.seed, count]).choice(members, count, replace=False).tolist()
        )

    @property
    def scored(self):
        """Return the rows that F1 is measured on: all, or the first of a long table in random order."""
        return self.table[:_SCORED_ROWS]

    def other_class(self):
        """Return the task of the class that shares the fewest rows with this one."""
        classes = _classes(self.folder, self.name)[1]
        return replace(
            self, label=min(sorted(classes), key=lambda label: (classes[label] & self.truth).sum())
        )

    def f1(self, selected):
        selected, truth = np.asarray(selected), self.truth[:_SCORED_ROWS]
        return 2 * (selected & truth).sum() / (selected.sum() + truth.sum())

    def learn(self, positives=None, **options):
        return pcquery.learn(self.table, positives=positives or self.positives, key="id", **options)

    def encoded(self, *, fine):
        """Return the task as the kernels see it, and its codebook."""
        with open_source(self.table) as source:
            data = load_training_data(source, GivenExamples(positives=self.positives, key=("id",)), Options())
            encoded = encode(data, 0, fine=fine)
        return replace(encoded.problem, rows_within=None), encoded.codebook


@lru_cache(1)
def _classes(folder, name):
    """Load the table without its labels, and flag each class of 100 rows or more and under 55% of all."""
    if name in SUITES["catalogue"]:
        catalogue = Catalogue()
        codes = catalogue.codes()
        truths = {letter: selects(catalogue.playlist(codes), codes) for letter in "ABCDE"}
        if name == "unions":
            truths = {a + b: truths[a] | truths[b] for a, b in combinations(truths, 2)}
        return catalogue.table(codes), truths
    table = pq.read_table(folder / f"{name}.parquet")
    members = {}
    for row, labels in enumerate(table["label"].to_pylist()):
        for label in labels if pa.types.is_list(table["label"].type) else [labels]:
            members.setdefault(label, set()).add(row)
    return table.drop_columns("label"), {
        str(label): np.isin(np.arange(len(table)), list(rows))
        for label, rows in members.items()
        if label is not None and 100 <= len(rows) < 0.55 * len(table)
    }


def parser(doc, suites, *, classes, draws):
    found = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    found.add_argument("folder", type=Path, help="of the public tables")
    found.add_argument("--tables", nargs="+", default=[name for suite in suites for name in SUITES[suite]])
    found.add_argument(
        "--classes", type=int, default=classes, help="of each table, at most, picked at random"
    )
    found.add_argument("--draws", type=int, default=draws, help="of examples, for each class")
    found.add_argument("--jobs", type=int, default=os.cpu_count())
    return found


def parser_of_measures(doc, *measures, folder=True):
    """Return the command line of a benchmark on made-up data, which `run_measures` then runs."""
    found = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    if folder:
        found.add_argument("folder", type=Path, help="where the databases are kept")
    by_name = {measure.__name__: measure for measure in measures}
    found.add_argument("measures", nargs="+", choices=list(by_name))
    found.add_argument("--draws", type=int, default=100)
    found.add_argument("--seed", type=int, default=0)
    found.set_defaults(by_name=by_name)
    return found


def run_measures(args):
    warnings.simplefilter("ignore")
    for name in args.measures:
        args.by_name[name](args)


def run(measure, args, examples):
    """Run `measure` on every task, and pair each task with its result."""
    tasks = []
    for name in args.tables:
        if name not in SUITES["catalogue"] and not (args.folder / f"{name}.parquet").is_file():
            raise SystemExit(f"{args.folder} has no {name}.parquet; add it, or choose others with --tables.")
        labels = np.random.default_rng(0).permutation(sorted(_classes(args.folder, name)[1])).tolist()
        tasks += [
            Task(args.folder, name, label, amount, seed)
            for label in labels[: args.classes]
            for amount in examples
            for seed in range(args.draws)
        ]
    os.environ["NUMBA_NUM_THREADS"] = "1"
    if args.jobs == 1:
        return [(task, measure(task)) for task in tasks]
    with get_context("spawn").Pool(args.jobs) as pool:
        return list(zip(tasks, pool.map(measure, tasks, chunksize=1), strict=True))


def mean(results, what, names=None, examples=None):
    """Average one figure over some of the tables, each of which weighs the same."""
    by_table = {}
    for task, found in results:
        if task.name in (names or [task.name]) and examples in (None, task.examples):
            by_table.setdefault(task.name, []).append(found[what])
    return np.mean([np.mean(figures, axis=0) for figures in by_table.values()], axis=0)


def suites_in(results):
    return {suite: names for suite, names in SUITES.items() if any(task.name in names for task, _ in results)}


def rounds(count):
    """Count the rounds of a timing, of which a smoke run has only one."""
    return range(1 if IS_SMOKE_RUN else count)


def print_table(header, rows):
    """Print a Markdown table."""
    for cells in header, ["---"] * len(header), *rows:
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)
