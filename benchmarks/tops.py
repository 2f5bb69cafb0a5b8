"""How true is the recall that a top is given, and how many of its rows does a tie leave to the key?

python benchmarks/tops.py FOLDER
"""

import duckdb
import numpy as np
from tasks import parser, print_table, run

import pcquery

SIZES = (0.1, 0.5, 2.0)  # A top has so many times the rule's rows.


def measure(task):
    found = {}
    with duckdb.connect() as connection:
        connection.from_arrow(task.table).create("t")
        db = pcquery.connect(connection)
        concept = db.learn("t", task.positives, key="id")
        for size in SIZES if concept.report.beyond_chance else ():
            top = max(round(size * concept.report.selected), 1)
            report = db.create_view("v", concept, replace=True, top=top).report
            true = task.truth[connection.sql("SELECT id FROM v").fetchnumpy()["id"]].sum() / task.truth.sum()
            low, high = report.recall_interval
            found[size] = (
                low <= true <= high,
                report.recall - true,
                high - low,
                report.by_key / report.in_view,
            )
    return found


def main():
    args = parser(__doc__, ["catalogue", "music", "business"], classes=3, draws=1).parse_args()
    results = [found for _, found in run(measure, args, ["20", "100"]) if found]
    rows = []
    for size in SIZES:
        holds, error, width, by_key = np.array([found[size] for found in results], float).reshape(-1, 4).T
        figures = f"{error.mean():+.2f}", f"{abs(error).mean():.2f}", f"{width.mean():.2f}"
        rows.append([f"{size:g}", f"{holds.mean():.0%}", *figures, f"{by_key.mean():.0%}"])
    print(f"{len(results)} tasks\n")
    print_table(["top, in rules", "interval holds", "bias", "mean error", "width", "taken by key"], rows)


if __name__ == "__main__":
    main()
