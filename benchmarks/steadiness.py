"""Whether relearning holds still while a table grows, and follows when the examples or the table change."""

from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import tasks

import pcquery

STEPS = 5
GROWTH = 1.02


def overlap(one, other):
    return len(one & other) / max(len(one | other), 1)


class Weeks:
    """A task whose table starts with its examples and nine tenths of its other rows."""

    def __init__(self, task, connection):
        self.task, self.connection, self.db = task, connection, pcquery.connect(connection)
        others = np.random.default_rng(task.seed).permutation(np.setdiff1d(task.table["id"], task.positives))
        self.order = np.r_[task.positives, others]
        self.load(0)
        self.like(task.positives)
        self.concept = self.db.learn("rows", "liked", key="id")

    def load(self, step, table=None):
        self.size = int(len(self.order) * GROWTH ** (step - STEPS))
        self.connection.sql("DROP TABLE IF EXISTS rows")
        self.connection.from_arrow((table or self.task.table).take(self.order[: self.size])).create("rows")

    def like(self, keys):
        self.connection.sql("DROP TABLE IF EXISTS liked")
        self.connection.from_arrow(pa.table({"id": keys})).create("liked")

    def selected(self, concept):
        return set(self.connection.sql(concept.to_sql()).fetchnumpy()["id"].tolist())

    def refined(self, **request):
        self.db.refine("v", force=True, **request)
        return self.db.concept("v")

    def afresh(self):
        return self.db.learn("rows", "liked", key="id")

    def f1(self, concept, truth):
        true = set(self.order[: self.size][truth[self.order[: self.size]]].tolist())
        selected = self.selected(concept)
        return 2 * len(selected & true) / (len(selected) + len(true))


def measure(task):
    with duckdb.connect() as connection:
        weeks = Weeks(task, connection)
        weeks.db.create_view("v", weeks.concept)
        earlier, overlaps = (weeks.concept, weeks.concept), []
        for step in range(1, STEPS + 1):
            weeks.load(step)
            later = weeks.refined(relearn=True), weeks.afresh()
            overlaps.append(
                [overlap(*map(weeks.selected, pair)) for pair in zip(earlier, later, strict=True)]
            )
            earlier = later
        figures = {"overlap": np.mean(overlaps, axis=0), "least": np.min(overlaps, axis=0)}

        def followed(truth, **request):
            weeks.db.create_view("v", weeks.concept, replace=True)
            return [
                weeks.f1(concept, truth)
                for concept in (weeks.refined(**request), weeks.afresh(), weeks.concept)
            ]

        weeks.like(sorted({*task.positives, *replace(task, examples="60", seed=task.seed + 9).positives}))
        figures["more"] = followed(task.truth, refresh=True)
        other = task.other_class()
        weeks.like(other.positives)
        figures["other"] = followed(other.truth, refresh=True)
        # The examples' keys now lead to rows of the other class.
        keys = np.arange(len(task.table))
        keys[task.positives], keys[other.positives] = other.positives, task.positives
        weeks.like(task.positives)
        weeks.load(
            STEPS,
            task.table.take(keys).set_column(task.table.column_names.index("id"), "id", task.table["id"]),
        )
        figures["table"] = followed(other.truth[keys], relearn=True)
    return figures


def main():
    args = tasks.parser(__doc__, ["paper", "music", "business"], classes=2, draws=1).parse_args()
    results = tasks.run(measure, args, ["20"])
    least = np.min([found["least"] for _, found in results], axis=0)
    labels = {
        "overlap": "the table grows by 2%: overlap with the step before",
        "more": "60 more examples: F1",
        "other": "the examples are of another class: F1 for that",
        "table": "the examples' rows change to another class: F1 for that",
    }
    rows = [
        [label, *(f"{figure:.3f}" for figure in tasks.mean(results, what))] for what, label in labels.items()
    ]
    rows[:1] = [[*rows[0], "1"], ["the least of any step", *(f"{figure:.3f}" for figure in least), "1"]]
    tasks.print_table([f"over {len(results)} tasks", "`refine`", "learning afresh", "the first rule"], rows)


if __name__ == "__main__":
    main()
