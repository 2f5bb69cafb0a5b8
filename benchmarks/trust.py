"""How far the report can be trusted, and what wrong examples and true negatives do to a rule.

chance     how often examples are beyond chance, and what wrong ones cost
recall     the recall's interval, from 10 examples to 10,000, also with words and across links
negatives  the change in F1 from few or many negatives, picked at random or among the rule's mistakes
ties       how much of a top is taken by key alone
"""

import zlib
from unittest.mock import patch

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tasks
from cases import Case, among

import pcquery
from pcquery.concept.applying import mask
from pcquery.learning.kernels.ranking import steps

TABLES = ["mushroom", "splice", "fma", "library", "spotify", "adult", "letter", "covertype_sample"]
EXAMPLES = (10, 30, 100, 300, 1000, 3000, 10_000)
LEAST_UNSEEN = 100  # members, on which the true recall is measured
TOPS = (20, 200, 1000)


def on(data, truth, answers="label"):
    return Case(data, data.rpartition("/")[2], "id", truth, answers)


def on_flights(data, truth, answers=""):
    return Case(f"linked/nycflights13{data}", "flights", "flight_id", truth, answers)


class Messages(Case):
    """Made-up messages, as no public text has 10,000 rows of one class. A third use some words more."""

    def is_in(self, folder):
        return not tasks.IS_SMOKE_RUN

    def load(self, folder, connection):
        random, rows = np.random.default_rng(0), 45_000
        words = np.array(["".join(random.choice(list("bdfgklmnaeiou"), 6)) for _ in range(3000)])
        drawn = random.zipf(1.2, (rows, 12)) % len(words)
        belongs = random.random(rows) < 1 / 3
        is_topical = belongs[:, None] & (random.random(drawn.shape) < 0.15)
        drawn[is_topical] = 1000 + random.zipf(1.4, is_topical.sum()) % 200
        texts = list(map(" ".join, words[drawn]))
        connection.from_arrow(pa.table({"id": range(rows), "text": texts})).create(self.table)
        return np.flatnonzero(belongs).tolist()


OUTCOMES = "dep_time dep_delay arr_time arr_delay air_time"
BESIDES_TEXT = "listed_in type title director country date_added release_year rating duration"
CRISP = [
    on(
        "adult",
        "occupation = 'Exec-managerial' AND age < 45 OR education = 'Masters' AND hours_per_week > 40",
    ),
    on("adult", "marital_status <> 'Never-married' AND age BETWEEN 30 AND 49 AND hours_per_week >= 40"),
    on("spotify", "danceability >= 0.72 AND loudness > -7 AND tempo < 125"),
    on("covertype_sample", "slope >= 20 AND elevation < 2800"),
    on("bank_marketing", "job = 'technician' AND month IN ('may', 'jun')"),
]
CASES = {
    "one table": [
        *CRISP[:3],
        on("adult", "relationship = 'Not-in-family'", "label relationship"),
        on("bank_marketing", "marital = 'single'", "label marital"),
        on("covertype_sample", "label = (SELECT min(label) FROM covertype_sample)"),
        on("letter", "label IN ('A', 'E', 'I', 'O', 'U')"),
        on("spotify", "list_contains(label, 'rock')"),
        on_flights("/flights", "arr_delay > dep_delay + 20"),
        on_flights("/flights", "arr_delay > 15", OUTCOMES),
    ],
    "words": [
        *(on("text/banking77", f"label LIKE '{name}'") for name in ("change_pin", "%transfer%", "%top_up%")),
        on("text/screening", "included = 1", "included"),
        *(
            on("text/netflix", f"contains(listed_in, '{genre}')", BESIDES_TEXT)
            for genre in ("Action", "Music", "Thrillers", "Children")
        ),
        Messages("messages", "messages", "id", "", ""),
    ],
    "links": [
        Case("linked/lahman", "people", "playerID", among("allstar", "true"), "allstar awards hall_of_fame"),
        Case("linked/lahman", "people", "playerID", among("pitching", "SO >= 50 AND yearID >= 1950"), ""),
        Case("linked/chinook", "Track", "TrackId", "Milliseconds < 200000", "Milliseconds Bytes"),
        on_flights("", "dep_delay > 15", OUTCOMES),
        on_flights("", "origin <> 'LGA' AND tailnum IN (SELECT tailnum FROM planes WHERE seats >= 150)"),
    ],
}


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


def measure_chance(task):
    random, liked = np.random.default_rng([task.seed, *task.label.encode()]), task.positives
    concept = task.learn()
    f1 = task.f1(concept.mask(task.scored))
    wrong = random.choice(np.flatnonzero(~task.truth), 4, replace=False).tolist()
    noisy = task.learn(random.permutation(liked)[4:].tolist() + wrong)
    by_chance = task.learn(random.choice(len(task.truth), random.integers(10, 51), replace=False).tolist())
    return {
        "40 real examples are beyond chance": concept.report.beyond_chance,
        "10 to 50 random rows are beyond chance": by_chance.report.beyond_chance,
        "six random groups of ten alike rows are beyond chance": in_random_groups(
            task, random
        ).report.beyond_chance,
        "F1 from 40 examples": f1,
        "change in F1 if 4 of them are wrong": task.f1(noisy.mask(task.scored)) - f1,
    }


def chance(args):
    results = tasks.run(measure_chance, args, ["40"])
    columns = {what: np.array([found[what] for _, found in results], float) for what in results[0][1]}
    tasks.print_table(
        [f"over {len(results)} tasks", "mean", "standard error"],
        [
            [what, f"{values.mean():.3f}", f"{values.std() / len(values) ** 0.5:.3f}"]
            for what, values in columns.items()
        ],
    )


def draws_of(case, args, amounts):
    """Yield the database, the members and some examples, for each amount that leaves enough unseen."""
    if not case.is_in(args.folder) or (tasks.IS_SMOKE_RUN and case.data != "text/screening"):
        return
    with duckdb.connect() as connection:
        true = case.load(args.folder, connection)
        for amount in amounts:
            for seed in range(args.draws if len(true) - amount >= max(LEAST_UNSEEN, amount / 4) else 0):
                random = np.random.default_rng([seed, amount, zlib.crc32(case.truth.encode())])
                yield connection, true, random.choice(true, amount, replace=False).tolist()


def measure_recall(case, args):
    """Yield the number of examples, whether the interval holds, the estimate's error and the width."""
    for connection, true, liked in draws_of(case, args, EXAMPLES):
        links = case.links(args.folder)
        concept = pcquery.connect(connection).learn(case.table, liked, key=case.key, links=links)
        if concept.report.beyond_chance:  # otherwise no recall is shown
            unseen, (low, high) = set(true) - set(liked), concept.report.recall_interval
            found = len(unseen.intersection(case.keys(connection, concept.to_sql()))) / len(unseen)
            yield len(liked), low <= found <= high, concept.report.recall - found, high - low


def recall(args):
    found = {
        kind: np.array([draw for case in cases for draw in measure_recall(case, args)]).reshape(-1, 4)
        for kind, cases in CASES.items()
    }
    found["all"] = np.concatenate(list(found.values()))

    def cell(draws):
        if not len(draws):
            return ""
        _, holds, error, width = draws.mean(axis=0)
        return f"{holds:.2f}, {error:+.3f}, {width:.2f} ({len(draws)})"

    rows = [[f"{n:,}", *(cell(draws[draws[:, 0] == n]) for draws in found.values())] for n in EXAMPLES]
    tasks.print_table(["examples", *found], [*rows, ["all", *map(cell, found.values())]])


def measure_negatives(task):
    """Measure F1 without the keys that the rule names, on the half of the table that gives no negatives."""
    random = np.random.default_rng([task.seed, *task.label.encode()])
    is_tested = random.random(len(task.truth)) < 0.5

    def selected(negatives):
        rule = task.learn(negatives=negatives or None).rule
        learned = tuple(clause for clause in rule.clauses if clause[0].feature != "id")
        return np.asarray(mask(rule.having(learned), task.table))

    def f1(rows):
        return (
            2 * (rows & task.truth)[is_tested].sum() / (rows[is_tested].sum() + task.truth[is_tested].sum())
        )

    plain, others = selected(None), ~task.truth & ~is_tested
    anywhere, near = (random.permutation(np.flatnonzero(rows)).tolist() for rows in (others, others & plain))
    kinds = {
        "10 random": anywhere[:10],
        "300 random": anywhere[:300],
        "half of all there are": anywhere,
        "5 of the rule's mistakes": near[:5],
        "30 of them": near[:30],
        "500 of them": near[:500],
    }
    return {kind: f1(selected(negatives)) - f1(plain) for kind, negatives in kinds.items()}


def negatives(args):
    results = tasks.run(measure_negatives, args, ["20", "100"])
    changes = {kind: np.array([found[kind] for _, found in results]) for kind in results[0][1]}
    tasks.print_table(
        [f"negatives, over {len(results)} tasks", "change in F1", "the worst", "the best"],
        [
            [
                kind,
                f"{gaps.mean():+.3f} ± {gaps.std() / len(gaps) ** 0.5:.3f}",
                f"{gaps.min():+.2f}",
                f"{gaps.max():+.2f}",
            ]
            for kind, gaps in changes.items()
        ],
    )


def measure_ties(case, args):
    """Yield the share of each top that lies in a tie which it cuts through."""
    for connection, _, liked in draws_of(case, args, [40]):
        table = connection.table(case.table).to_arrow_table()
        scores = np.sort(pcquery.learn(table, liked, key=case.key).score(table))[::-1]
        yield [(scores[:top] == scores[top]).mean() for top in TOPS]


def ties(args):
    rows = []
    for name, cases in (
        ("crisp concepts", CRISP),
        ("vague ones", CASES["one table"][3:]),
        ("words", CASES["words"][:-1]),
    ):
        for most in 0, steps.MAX_STEPS:
            with patch.object(steps, "MAX_STEPS", most):
                shares = [draw for case in cases for draw in measure_ties(case, args)]
            if shares:
                rows.append(
                    [name, "yes" if most else "no", *(f"{share:.2f}" for share in np.mean(shares, axis=0))]
                )
    tasks.print_table(["", "steps", *(f"top {top:,}" for top in TOPS)], rows)


def main():
    experiments = {experiment.__name__: experiment for experiment in (chance, recall, negatives, ties)}
    parser = tasks.parser(__doc__, [], classes=3, draws=2)
    parser.add_argument("experiment", choices=experiments)
    parser.set_defaults(tables=TABLES)
    args = parser.parse_args()
    experiments[args.experiment](args)


if __name__ == "__main__":
    main()
