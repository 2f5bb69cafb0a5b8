"""What answers are worth: F1 against their number, and how often an audit's interval and a promise hold."""

import time
from unittest.mock import patch

import duckdb
import numpy as np
import tasks

import pcquery
from pcquery.learning.kernels.asking import Questions

COUNTS = (10, 30, 50)
PRECISION = 0.8


class Trial:
    """A task's view, and a person who knows the truth."""

    def __init__(self, task, connection):
        connection.from_arrow(task.table).create("rows")
        self.task, self.connection, self.db = task, connection, pcquery.connect(connection)
        self.concept, self.waits = self.db.learn("rows", task.positives, key="id"), []

    def restart(self):
        self.db.create_view("v", self.concept, replace=True, fresh=True)  # Earlier answers are dropped.
        self.fresh, self.answered = ~np.isin(np.arange(len(self.task.truth)), self.task.positives), None
        return self.selected()

    def ask(self, row):
        if self.answered:
            self.waits.append(time.perf_counter() - self.answered)
        self.fresh[row["key"]["id"]], self.answered = False, time.perf_counter()
        return self.task.truth[row["key"]["id"]]

    def selected(self):
        return np.isin(np.arange(len(self.fresh)), self.connection.sql("SELECT id FROM v").fetchnumpy()["id"])

    def f1(self, selected):
        selected, truth = selected[self.fresh], self.task.truth[self.fresh]
        return 2 * (selected & truth).sum() / (selected.sum() + truth.sum())

    def gain(self, count):
        before = self.restart()
        self.db.refine("v", ask=self.ask, questions=count, force=True)
        return self.f1(self.selected()) - self.f1(before)


def at_random(questions, said):
    """Pick a row of the table, each as likely as any other."""
    draws = np.random.default_rng(0).exponential(size=len(questions.shares)) / questions.shares
    return next((int(place) for place in draws.argsort() if place not in said), None)


def measure(task):
    with duckdb.connect() as connection:
        trial = Trial(task, connection)
        figures = {"chosen": [trial.gain(count) for count in COUNTS], "wait": max(trial.waits)}
        with patch.object(Questions, "next", at_random):
            figures["random"] = [trial.gain(count) for count in COUNTS]

        new = trial.restart() & trial.fresh
        low, high = trial.db.audit("v", ask=trial.ask)["interval"]
        figures |= {"holds": low <= task.truth[new].mean() <= high, "width": high - low}

        trial.restart()
        new = trial.fresh.copy()
        try:
            trial.db.refine("v", ask=trial.ask, questions=100, precision=PRECISION, force=True)
            kept = trial.selected() & new
        except pcquery.PCQueryError:
            kept = np.zeros(len(new), bool)
    return figures | {
        "promised": kept.sum() >= 20,
        "broken": kept.any() and task.truth[kept].mean() < PRECISION,
        "recall": kept[task.truth & new].mean(),
        "asked": (new & ~trial.fresh).sum(),
    }


def main():
    args = tasks.parser(__doc__, ["paper", "music", "business"], classes=3, draws=2).parse_args()
    results = tasks.run(measure, args, ["20"])
    rows = []
    for what, label in ("chosen", "rows that `--ask` picks"), ("random", "random rows"):
        gains = np.array([found[what] for _, found in results])
        errors = gains.std(axis=0) / len(gains) ** 0.5
        rows.append(
            [
                label,
                *(
                    f"{mean:+.3f} ± {error:.3f}"
                    for mean, error in zip(gains.mean(axis=0), errors, strict=True)
                ),
            ]
        )
    tasks.print_table(
        [f"gain in F1, over {len(results)} tasks", *(f"{count} answers" for count in COUNTS)], rows
    )
    labels = {
        "holds": "an audit's 90% interval, from 50 rows, holds the true precision",
        "width": "its width",
        "promised": f"a precision of {PRECISION} is promised for 20 new rows or more, within 100 answers",
        "broken": "the promise is broken",
        "recall": "recall of the narrowed view, or 0 after a refusal",
        "asked": "answers taken",
    }
    means = [
        [label, f"{np.mean([found[what] for _, found in results]):.2f}"] for what, label in labels.items()
    ]
    wait = [
        "the longest wait between two questions, in seconds",
        f"{max(found['wait'] for _, found in results):.2f}",
    ]
    tasks.print_table(["", "mean"], [*means, wait])


if __name__ == "__main__":
    main()
