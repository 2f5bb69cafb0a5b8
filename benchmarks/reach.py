"""Concepts that lie in linked tables or in free text: pcquery, itself on stored columns alone, and a forest.

With --meaning, the texts are embedded with the default model, and the peers get the same vectors.
cases.py says what FOLDER holds. Cases whose data is not there are passed over.
"""

import argparse
import warnings
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from cases import Case, among
from peers import UNLABELED, Bagging
from sklearn.feature_extraction.text import TfidfVectorizer
from tasks import print_table

import pcquery

EXAMPLES = 30
TEXTS = {"banking77": "text", "screening": "abstract", "netflix": "description"}

CASES = [
    Case("linked/lahman", "people", "playerID", among("hall_of_fame", "inducted = 'Y'"), "hall_of_fame"),
    Case("linked/lahman", "people", "playerID", among("allstar", "true"), "allstar awards hall_of_fame"),
    Case(
        "linked/completejourney",
        "households",
        "household_id",
        "kids_count <> '0'",
        "kids_count household_comp household_size",
    ),
    Case("linked/completejourney", "households", "household_id", "age = '65+'", "age"),
    Case(
        "linked/nycflights13",
        "flights",
        "flight_id",
        "dep_time IS NULL",
        "dep_time dep_delay arr_time arr_delay air_time",
    ),
    *(
        Case("text/banking77", "banking77", "id", f"label = '{intent}'", "label")
        for intent in ("age_limit", "change_pin", "failed_transfer", "terminate_account", "top_up_reverted")
    ),
    Case("text/screening", "screening", "id", "included = 1", "included"),
    *(
        Case("text/netflix", "netflix", "id", f"contains(listed_in, '{genre}')", "listed_in")
        for genre in ("Music & Musicals", "Romantic Movies", "Crime TV")
    ),
]


def numbers(frame, words=0):
    """Keep numbers, turn few categories into indicators, and turn prose into TF-IDF of `words` words."""
    parts = [frame.select_dtypes(["number", "bool"]).astype("float32")]
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime"]):
        cells = frame[name].fillna("").astype(str)
        if cells.nunique() <= 40:
            parts.append(pd.get_dummies(cells, prefix=name, dtype="float32"))
        elif words and cells.str.count(" ").mean() > 2:
            weights = TfidfVectorizer(max_features=words, dtype=np.float32).fit_transform(cells)
            parts.append(pd.DataFrame(weights.toarray(), frame.index))
    return pd.concat(parts, axis=1)


def wide(connection, table, links, seen=()):
    """Join the table with its parents' columns, and with the counts, sums and means of its children's."""
    frame = connection.table(table).df()
    parts = [numbers(frame, words=0 if seen else 1000)]
    for child, column, parent, key in links if len(seen) < 2 else ():
        if child == table and parent not in (*seen, table):
            rows, features = wide(connection, parent, [], (*seen, table))
            parts.append(features.groupby(rows[key]).first().reindex(frame[column]).set_axis(frame.index))
        elif parent == table and not seen and child != table:
            rows, features = wide(connection, child, links, (table,))
            groups = features.groupby(rows[column])
            totals = pd.concat([groups.size(), groups.sum(), groups.mean()], axis=1)
            parts.append(totals.reindex(frame[key]).set_axis(frame.index))
    joined = pd.concat(parts, axis=1)
    return frame, joined.set_axis(range(joined.shape[1]), axis=1)


def draws_of(true, rows, draws):
    """Yield the keys of some examples, and the places of some unlabeled rows."""
    for seed in range(draws):
        liked = true.sample(EXAMPLES, random_state=seed).tolist()
        yield liked, np.random.default_rng(seed).permutation(rows)[:UNLABELED]


def f1(selected, true):
    return 2 * selected.isin(true).sum() / (len(selected) + len(true))


def by_words_and_links(folder, case, draws):
    links = case.links(folder)
    with duckdb.connect() as connection:
        true, db = pd.Series(case.load(folder, connection)), pcquery.connect(connection)
        rows, features = wide(connection, case.table, [link.replace("=", ".").split(".") for link in links])
        features, keys = features.fillna(0).to_numpy(np.float32), rows[case.key]
        for liked, others in draws_of(true, len(keys), draws):
            whole = db.learn(case.table, liked, key=case.key, links=links)
            by_forest = keys[Bagging(features[keys.isin(liked)], features[others]).forest(features)]
            try:
                plain = db.learn(case.table, liked, key=case.key, plain=True).to_sql()
            except pcquery.PCQueryError:  # it has nothing but text, so every row is as good
                plain = f"FROM {case.table}"
            ours, stored = (connection.sql(query).df()[case.key] for query in (whole.to_sql(), plain))
            yield whole.rule.size, *(f1(selected, true) for selected in (ours, stored, by_forest))


@cache
def embedded(folder, data, table, key):
    """Embed a table once, for all of its cases. Return the name and the rows of the table of vectors."""
    with duckdb.connect() as connection:
        connection.read_parquet(str(folder / f"{data}.parquet")).create(table)
        name = pcquery.connect(connection).embed(table, TEXTS[table], key=key)["table"]
        return name, connection.table(name).to_arrow_table()


def by_meaning(folder, case, draws):
    name, stored = embedded(folder, case.data, case.table, case.key)
    keys = stored[case.key].to_pandas()
    vectors = np.stack(stored["pcquery_vector"].to_numpy()).astype(np.float32)
    with duckdb.connect() as connection:
        true, db = pd.Series(case.load(folder, connection)), pcquery.connect(connection)
        connection.from_arrow(stored).create(name)
        for liked, others in draws_of(true, len(keys), draws):
            close = db.learn(case.table, liked, key=case.key, meaning=TEXTS[case.table])
            words = db.learn(case.table, liked, key=case.key)
            peers = Bagging(vectors[keys.isin(liked)], vectors[others])
            found = [connection.sql(concept.to_sql()).df()[case.key] for concept in (close, words)]
            found += [keys[peers.forest(vectors)], keys[peers.nearest(vectors)]]
            yield close.rule.size, *(f1(selected, true) for selected in found)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=2, help="of examples, for each case")
    parser.add_argument("--meaning", action="store_true", help="measure the texts by their vectors")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.meaning:
        measure, peers = by_meaning, ["by words", "forest on the vectors", "nearest to the mean"]
    else:
        measure, peers = by_words_and_links, ["on stored columns alone", "forest on a wide table"]
    found = {}
    for case in CASES:
        if case.is_in(args.folder) and (case.table in TEXTS or not args.meaning):
            found.setdefault(case.data, []).extend(measure(args.folder, case, args.draws))
    rows = []
    for data, draws in found.items():
        size, ours, *others = np.mean(draws, axis=0)
        rows.append([data, len(draws), f"{ours:.3f} ({size:.0f})", *(f"{other:.3f}" for other in others)])
    print_table(["data", "tasks", "pcquery", *peers], rows)


if __name__ == "__main__":
    main()
