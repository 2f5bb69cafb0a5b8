"""Examples with dates, on the made-up shop of linked.py.

chance    how often random rows with random dates are called a pattern
cost      the whole command with dates and without: its time, its memory, and the rule
"""

from datetime import date, timedelta
from statistics import median

import duckdb
import numpy as np
import pyarrow as pa
from linked import shop
from scale import measured
from tasks import parser_of_measures, print_table, rounds, run_measures

import pcquery

# Each customer has a day in 2024. Those in the north who had just spent much on toys have an event on it.
EVENTS = """
SELECT c.id, DATE '2024-01-01' + (hash(c.id, 9) % 360)::INT AS happened
FROM customers c JOIN countries ON countries.id = c.country_id JOIN orders o ON o.customer_id = c.id
JOIN order_lines l ON l.order_id = o.id JOIN products p ON p.id = l.product_id
WHERE region = 'North' AND category = 'toys' AND happened - placed BETWEEN 1 AND 90
GROUP BY c.id HAVING sum(value) >= 25 ORDER BY hash(c.id) LIMIT 200
"""


def chance(args):
    found = []
    with duckdb.connect(shop(args.folder, customers := args.customers[0]), read_only=True) as connection:
        for draw in range(args.draws):
            random = np.random.default_rng([args.seed, draw])
            count = random.choice([15, 30, 60, 200])
            days = [date(2023, 3, 1) + timedelta(int(each)) for each in random.integers(660, size=count)]
            events = pa.table({"id": random.choice(customers, count, replace=False), "happened": days})
            concept = pcquery.connect(connection).learn(
                "customers", events, key="id", related=True, as_of="happened"
            )
            found.append(concept.report.beyond_chance)
    print_table(["random lists", "called a pattern"], [[len(found), sum(found)]])


def cost(args):
    rows = []
    for customers in args.customers:
        path = shop(args.folder, customers)
        events, keys, output = (path.with_suffix(each) for each in (".csv", ".keys.csv", ".dated.json"))
        with duckdb.connect(path, read_only=True) as connection:
            connection.sql(EVENTS).write_csv(str(events))
            connection.sql(EVENTS).select("id").write_csv(str(keys))
        words = ["learn", path, "customers", "--key", "id", "--related", "--force", "--fresh", "-o", output]
        runs = [
            [
                *measured([*words, "--positives", keys]),
                *measured([*words, "--positives", events, "--as-of", "happened"]),
            ]
            for _ in rounds(3)
        ]
        without, _, took, peak = map(median, zip(*runs, strict=True))
        rows.append(
            [f"{customers:,}", f"{without:.1f}", f"{took:.1f}", f"{took / without:.2f}", f"{peak:.2f}"]
        )
        print(pcquery.load(output), end="\n\n")
    print_table(["customers", "seconds without dates", "with dates", "ratio", "GiB"], rows)


def main():
    parser = parser_of_measures(__doc__, chance, cost)
    parser.add_argument("--customers", type=int, nargs="+", default=[10_000, 1_000_000])
    run_measures(parser.parse_args())


if __name__ == "__main__":
    main()
