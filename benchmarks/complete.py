"""Complete lists.

queries   random queries on a made-up table, from clean lists and from lists with 1% of strays, beside a tree
noise     how often a random list has a driver, or is called a pattern
cost      the whole command on the long catalogue of scale.py, against an ordinary `learn`
"""

from statistics import median

import duckdb
import numpy as np
import pandas as pd
from catalogue import ROWS, Catalogue, as_sql
from reasons import keys, shop
from scale import build, learn, measured
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier
from tasks import parser_of_measures, print_table, rounds, run_measures

import pcquery


def random_query(random):
    """Return an AND of ORs, or an OR of ANDs, of up to six conditions, and their number."""

    def some(*values):
        return ", ".join(
            f"'{value}'" for value in random.choice(values, random.integers(1, 3), replace=False)
        )

    low = random.integers(20, 50)
    conditions = [
        f"plan IN ({some('free', 'pro', 'team', 'trial')})",
        f"region {random.choice(['IN', 'NOT IN'])} ({some('north', 'south', 'east', 'west', 'centre')})",
        f"age BETWEEN {low} AND {low + random.integers(8, 30)}",
        f"income {random.choice(['<', '>='])} {random.integers(250, 800) * 100}",
        f"visits {random.choice(['<=', '>'])} {random.integers(3, 8)}",
        f"joined {random.choice(['<', '>='])} DATE '2020-01-01' + {random.integers(300, 1200)}",
        random.choice(["newsletter", "NOT newsletter"]),
    ]
    count, (inner, outer) = random.integers(1, 7), random.permutation([" AND ", " OR "])
    parts = np.array_split(
        random.choice(conditions, count, replace=False), random.integers(1, min(count, 3) + 1)
    )
    return outer.join(f"({inner.join(part)})" for part in parts), count


def learned(connection, listed, **options):
    return pcquery.connect(connection).learn("customers", listed.tolist(), key="id", complete=True, **options)


def by_tree(connection, listed):
    """Return the keys that a decision tree selects, and its splits. Cross-validation picks its size."""
    rows = connection.sql("SELECT * REPLACE (epoch(joined) AS joined) FROM customers ORDER BY id").df()
    features, labels = pd.get_dummies(rows.drop(columns="id")), rows["id"].isin(listed)
    sizes = {"max_leaf_nodes": [2, 3, 4, 6, 8, 12, 16, 24, 32, 64]}
    tree = GridSearchCV(DecisionTreeClassifier(random_state=0), sizes, cv=3).fit(features, labels)
    return rows["id"][tree.predict(features)], tree.best_estimator_.get_n_leaves() - 1


def queries(args):
    found = []
    for draw in range(args.draws):
        random = np.random.default_rng([args.seed, draw])
        query, count = random_query(random)
        with duckdb.connect() as connection:
            shop(connection, random, 10_000)
            true = keys(connection, f"customers WHERE {query}")
            sides = true, np.setdiff1d(np.arange(10_000), true)
            strays = [random.choice(side, min(map(len, sides)) // 100 + 1, replace=False) for side in sides]
            for listed in true, np.setxor1d(true, np.concatenate(strays)):
                concept = learned(connection, listed)
                wrong = len(np.setxor1d(keys(connection, f"({concept.to_sql()})"), true))
                is_short = len(set(concept.rule.conditions())) <= count
                selected, splits = by_tree(connection, listed)
                is_same = np.array_equal(selected, true)
                found.append((not wrong, not wrong and is_short, is_same, is_same and splits <= count))
                if args.show and not found[-1][1]:
                    print(f"{query}; {len(true)} rows, {wrong} wrong\n{concept}\n", flush=True)
    rows = [
        [name, args.draws, *(f"{share:.0%}" for share in np.mean(found[first::2], axis=0))]
        for first, name in enumerate(["clean", "with strays"])
    ]
    figures = ["the same rows come back", "and by no more conditions", "from a tree", "and by no more splits"]
    print_table(["list", "queries", *figures], rows)


def noise(args):
    found = []
    for draw in range(args.draws):
        random = np.random.default_rng([args.seed, draw])
        with duckdb.connect() as connection:
            shop(connection, random, 4000)
            listed = random.choice(4000, random.choice([20, 100, 500, 2500]), replace=False)
            report = learned(connection, listed, related=bool(draw % 2)).report
        found.append((bool(report.drivers), report.beyond_chance))
    print_table(["random lists", "with a driver", "called a pattern"], [[args.draws, *np.sum(found, axis=0)]])


def cost(args):
    catalogue, path = Catalogue(), args.folder / f"catalogue{args.times}.duckdb"
    truth = as_sql(catalogue.playlist(catalogue.codes(3 * ROWS), least=0.01, most=0.03))
    if not path.exists():
        build(path, args.times)
    with duckdb.connect(path) as connection:
        connection.execute(f"CREATE OR REPLACE TABLE segment AS SELECT id FROM songs WHERE {truth}")
        connection.table("segment").write_csv(str(listed := path.with_suffix(".keys.csv")))
    usual, output, rows = (
        median(learn(path, truth, 200)[0] for _ in rounds(3)),
        path.with_suffix(".all.json"),
        [],
    )
    for name, given in (
        ("a table", ["--positives", "segment"]),
        ("a file", ["--positives", listed]),
        ("a predicate", ["--positives-where", "id IN (SELECT id FROM segment)"]),
    ):
        took, peak = measured(["learn", path, "songs", *given, "--key", "id", "--complete", "-o", output])
        report = pcquery.load(output).report
        figures = f"{took:.1f}", f"{took / usual:.1f}", f"{peak:.2f}"
        rows.append([name, f"{report.examples:,}", report.complete.is_exact, *figures])
    print_table(["the list is", "rows", "exact", "seconds", "times an ordinary learn", "GiB"], rows)


def main():
    parser = parser_of_measures(__doc__, queries, noise, cost)
    parser.add_argument("--times", type=int, default=100, help="the catalogue's length")
    parser.add_argument("--show", action="store_true", help="print the rules that fall short")
    run_measures(parser.parse_args())


if __name__ == "__main__":
    main()
