"""How far the report can be trusted, and what wrong examples do to a rule."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tasks

import pcquery

TABLES = ["mushroom", "splice", "fma", "library", "spotify", "adult", "letter", "covertype_sample"]


def in_random_groups(task, random):
    """Learn from six whole groups of about ten alike rows, as albums are, under an excluded column."""
    column = task.table.column_names[-1 - random.integers(task.table.num_columns - 1)]
    table = task.table
    places = (
        np.arange(len(table)) if pa.types.is_nested(table[column].type) else pc.sort_indices(table[column])
    )
    groups = np.argsort(places) // 10
    liked = np.flatnonzero(np.isin(groups, random.choice(groups.max(), 6, replace=False))).tolist()
    table = table.append_column("batch", pa.array(random.permutation(groups.max() + 1)[groups].astype(str)))
    return pcquery.learn(table, liked, key="id", exclude=["batch"])


def measure(task):
    random, liked = np.random.default_rng([task.seed, *task.label.encode()]), task.positives
    concept, unseen = task.learn(), task.truth.copy()
    unseen[liked] = False
    recall, report = np.asarray(concept.mask(task.table))[unseen].mean(), concept.report
    f1 = task.f1(concept.mask(task.scored))
    wrong = random.choice(np.flatnonzero(~task.truth), 4, replace=False).tolist()
    noisy = task.learn(random.permutation(liked)[4:].tolist() + wrong)
    by_chance = task.learn(random.choice(len(unseen), random.integers(10, 51), replace=False).tolist())
    return {
        "40 real examples are beyond chance": report.beyond_chance,
        "10 to 50 random rows are beyond chance": by_chance.report.beyond_chance,
        "six random groups of ten alike rows are beyond chance": in_random_groups(
            task, random
        ).report.beyond_chance,
        "estimated recall less the true recall": report.recall - recall,
        "the 90% interval holds the true recall": report.recall_interval[0]
        <= recall
        <= report.recall_interval[1],
        "the interval's width": report.recall_interval[1] - report.recall_interval[0],
        "F1 from 40 examples": f1,
        "change in F1 if 4 of them are wrong": task.f1(noisy.mask(task.scored)) - f1,
    }


def main():
    parser = tasks.parser(__doc__, [], classes=3, draws=2)
    parser.set_defaults(tables=TABLES)
    results = tasks.run(measure, parser.parse_args(), ["40"])
    columns = {what: np.array([found[what] for _, found in results], float) for what in results[0][1]}
    tasks.print_table(
        [f"over {len(results)} tasks", "mean", "standard error"],
        [
            [what, f"{values.mean():.3f}", f"{values.std() / len(values) ** 0.5:.3f}"]
            for what, values in columns.items()
        ],
    )


if __name__ == "__main__":
    main()
