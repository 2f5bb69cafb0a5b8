"""Is each condition a reason? Planted concepts say so exactly, and columns of noise say so for real labels.

crisp     rules with a condition on a feature that the planted concept lacks, on one table and across links
parts     a strong reason that covers only a part of the examples, beside a broad and weak proxy
"""

import duckdb
import numpy as np
import pyarrow as pa
from tasks import parser_of_measures, print_table, run_measures

import pcquery

PRODUCTS = ["tea", "coffee", "cake", "bread", "juice", "soup"]
# Each truth comes with the words that the conditions of its rule may have.
ON_ONE_TABLE = {
    "plan = 'pro' AND age < 40": ["plan", "age"],
    "region IN ('north', 'west') AND income >= 60000": ["region", "income"],
    "age >= 30 AND age < 50 AND newsletter": ["age", "newsletter"],
    "plan = 'team' AND visits >= 5 AND region <> 'south'": ["plan", "visits", "region"],
    "plan = 'pro' AND age < 30 OR region = 'east' AND visits >= 8": ["plan", "age", "region", "visits"],
}
ACROSS_LINKS = {
    "id IN (SELECT customer_id FROM orders WHERE product = 'tea' AND total >= 100)": ['"tea"'],
    "plan = 'pro' AND id IN (SELECT customer_id FROM orders WHERE channel = 'app')": ["plan", '"app"'],
    "id IN (SELECT customer_id FROM orders GROUP BY 1 HAVING count(*) >= 6)": ["count of orders >"],
    "age < 45 AND id NOT IN (SELECT customer_id FROM orders)": ["age", "no row in orders"],
    "id IN (SELECT customer_id FROM tickets WHERE topic = 'refund') AND newsletter": [
        '"refund"',
        "newsletter",
    ],
}


def shop(connection, random, customers):
    def table(name, **columns):
        connection.from_arrow(pa.table(columns)).create(name)

    table(
        "customers",
        id=np.arange(customers),
        plan=random.choice(["free", "pro", "team", "trial"], customers),
        region=random.choice(["north", "south", "east", "west", "centre"], customers),
        age=random.integers(18, 80, customers),
        income=random.lognormal(10.7, 0.5, customers).round(-2),
        visits=random.poisson(5, customers),
        newsletter=random.random(customers) < 0.4,
        joined=np.datetime64("2020-01-01") + random.integers(0, 1500, customers),
    )
    buyers = np.repeat(np.arange(customers), random.poisson(random.gamma(2, 1.4, customers)))
    table(
        "orders",
        id=np.arange(len(buyers)),
        customer_id=buyers,
        product=random.choice(PRODUCTS, len(buyers)),
        channel=random.choice(["web", "app", "shop"], len(buyers), p=[0.5, 0.2, 0.3]),
        total=random.lognormal(3.9, 0.8, len(buyers)).round(2),
    )
    table(
        "tickets",
        customer_id=random.integers(0, customers, customers),
        topic=random.choice(["refund", "login", "delivery", "other"], customers),
    )


def keys(connection, query):
    return connection.sql(f"SELECT id FROM {query} ORDER BY 1").fetchnumpy()["id"]


def f1(selected, true):
    return 2 * len(np.intersect1d(selected, true)) / (len(selected) + len(true))


def learned(connection, examples, related):
    concept = pcquery.connect(connection).learn("customers", examples.tolist(), key="id", related=related)
    return concept, keys(connection, f"({concept.to_sql()})")


def crisp(args):
    rows = []
    for name, truths in ("one table", ON_ONE_TABLE), ("across links", ACROSS_LINKS):
        found = []
        for draw in range(args.draws):
            random = np.random.default_rng([args.seed, draw])
            truth, words = list(truths.items())[draw % len(truths)]
            with duckdb.connect() as connection:
                shop(connection, random, 4000)
                true = keys(connection, f"customers WHERE {truth}")
                examples = random.choice(true, random.choice([20, 30, 50]), replace=False)
                concept, selected = learned(connection, examples, truths is ACROSS_LINKS)
            lines = [part for line in str(concept).splitlines() for part in line.split(" or ")]
            is_padded = any(
                not any(word in line for word in words) for line in lines if len(line.split()) > 1
            )
            found.append((is_padded, f1(selected, true)))
            if args.show and is_padded:
                print(f"{truth}; {len(examples)} examples; F1 {found[-1][1]:.2f}\n{concept}\n", flush=True)
        padded, quality = np.mean(found, axis=0)
        rows.append([name, args.draws, f"{padded:.1%}", f"{quality:.3f}"])
    print_table(["planted", "draws", "with a condition that the truth lacks", "F1"], rows)


def parts(args):
    """All the rows of a small part belong, and so do a few others, most of them in one broad group."""
    rows, part = [], "id IN (SELECT customer_id FROM tickets WHERE topic = 'prize')"
    for customers, size, count in (350, 14, 15), (4000, 100, 20), (4000, 100, 50):
        found = []
        for draw in range(args.draws // 5 + 1):
            random = np.random.default_rng([args.seed, draw])
            with duckdb.connect() as connection:
                shop(connection, random, customers)
                inside = random.choice(customers, size, replace=False)
                connection.execute("INSERT INTO tickets SELECT unnest(?), 'prize'", [inside.tolist()])
                liking = 1 + 4 * np.isin(np.arange(customers), keys(connection, "customers WHERE age < 40"))
                others = random.choice(customers, size * 6 // 5, replace=False, p=liking / liking.sum())
                true = np.union1d(inside, others)
                concept, selected = learned(connection, random.choice(true, count, replace=False), True)
                found.append(('"prize"' in str(concept), f1(selected, true), f1(inside, true)))
            if args.show and found[-1][1] < found[-1][2] - 0.1:
                print(f"{part}; {count} examples; F1 {found[-1][1]:.2f}\n{concept}\n", flush=True)
        named, quality, alone = np.mean(found, axis=0)
        rows.append([f"{size} of {customers:,}", count, f"{named:.0%}", f"{quality:.2f}", f"{alone:.2f}"])
    print_table(["rows in the part", "examples", "the rule names it", "F1", "F1 of the part alone"], rows)


def main():
    parser = parser_of_measures(__doc__, crisp, parts, folder=False)
    parser.add_argument("--show", action="store_true", help="print the rules that fall short")
    run_measures(parser.parse_args())


if __name__ == "__main__":
    main()
