"""`pcquery learn` on DuckDB tables of up to 36 million rows: time, memory, rare concepts, and the view."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import duckdb
from catalogue import ROWS, Catalogue, as_sql
from speed import seconds
from tasks import print_table, rounds

import pcquery


def build(path, times):
    catalogue, partial = Catalogue(), path.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    batches = (catalogue.table(catalogue.codes(), part * ROWS) for part in range(times))
    with duckdb.connect(partial) as connection:
        connection.from_arrow(next(batches)).create("songs")
        for batch in batches:
            connection.from_arrow(batch).insert_into("songs")
    partial.rename(path)


def measured(words):
    """Run the command once, and return its seconds and its GiB at the peak."""
    # A small process in between, since a child's peak memory starts at its parent's.
    wrapper = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    began = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", wrapper, sys.executable, "-m", "pcquery", *words])
    return time.perf_counter() - began, int(peak) / 2**20


def learn(path, truth, count):
    """Learn once by the command. Return the seconds, the GiB at the peak, the F1 and the truth's share."""
    liked, output = path.with_suffix(".txt"), path.with_suffix(".json")
    with duckdb.connect(path, read_only=True) as connection:
        keys = connection.sql(
            f"SELECT id FROM songs WHERE {truth} ORDER BY hash(id) LIMIT {count}"
        ).fetchall()
    liked.write_text("".join(f"{key}\n" for (key,) in keys))
    output.unlink(missing_ok=True)
    words = ["learn", path, "songs", "--positives", liked, "--key", "id", "-o", output]
    (took, peak), concept = measured(words), pcquery.load(output)
    with duckdb.connect(path, read_only=True) as connection:
        hits, members = (
            connection.sql(f"SELECT count(*) FROM {rows} WHERE {truth}").fetchall()[0][0]
            for rows in (f"({concept.to_sql('songs')})", "songs")
        )
    return (
        took,
        peak,
        2 * hits / (members + concept.report.selected),
        members / concept.report.rows,
    )


def view(path, truth):
    """Time the view and the rule written by hand, in turns, under a further filter."""
    with duckdb.connect() as connection:
        connection.sql(f"ATTACH '{path}' AS big (READ_ONLY)")
        connection.sql(
            f"CREATE VIEW learned AS {pcquery.load(path.with_suffix('.json')).to_sql('big.songs')}"
        )
        queries = [
            f"SELECT count(*), max(c12) FROM {rows} id < {50 * ROWS}"
            for rows in ("learned WHERE", f"big.songs WHERE {truth} AND")
        ]
        times = [
            [seconds(lambda q=query: connection.sql(q).fetchall(), 1) for query in queries]
            for _ in rounds(15)
        ]
        plan = connection.sql(f"EXPLAIN (FORMAT json) {queries[0]}").fetchall()[0][1]
    pushed = f"id<{50 * ROWS}" in plan.partition('"Filters"')[2].replace(" ", "")
    figures = (f"{median(taken):.3f}" for taken in zip(*times, strict=True))
    print_table(["the view, seconds", "by hand", "filter pushed into the scan"], [[*figures, pushed]])


def top(path):
    """Time the best 500 rows, and the same sum as a person would write it, in turns."""
    concept = pcquery.load(path.with_suffix(".json"))
    card = concept.scorecard

    def test(condition):
        operator = "NOT IN" if condition.excludes else "IN"
        return f"{condition.column} {operator} ({', '.join(map(repr, condition.values))})"

    def total(start, lines):
        return " + ".join([start, *(f"if({test(line.condition)}, {line.points}, 0)" for line in lines)])

    rule = " AND ".join(f"({' OR '.join(map(test, clause))})" for clause in concept.clauses)
    score = total(f"if({rule}, {card.rule_points}, 0)", card.lines)
    if card.branches:
        score += (
            f" + greatest({', '.join(total(str(branch.base), branch.lines) for branch in card.branches)})"
        )
    queries = (
        concept.to_sql("songs", top=500),
        f"SELECT *, {score} AS s FROM songs ORDER BY s DESC, id LIMIT 500",
    )
    with duckdb.connect(path, read_only=True) as connection:
        runs = [lambda q=query: connection.sql(q).fetchall() for query in queries]
        assert runs[0]() == runs[1]()
        ours, theirs = map(median, zip(*([seconds(run, 1) for run in runs] for _ in rounds(5)), strict=True))
    row = [len(card.all_lines), f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]
    print_table(["conditions", "the top 500, seconds", "by hand", "ratio"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the databases are built, or lie from an earlier run")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10, 100], help="the catalogue's length")
    args = parser.parse_args()
    folder, longest = args.folder, max(args.times)
    os.makedirs(folder, exist_ok=True)
    catalogue = Catalogue()
    codes = catalogue.codes(3 * ROWS)
    common = as_sql(catalogue.playlist(codes, least=0.01, most=0.03))
    rare = [
        as_sql(catalogue.playlist(codes, 0.00008, 0.00012, lengths=(4, 5, 6), values=(1, 3)))
        for _ in rounds(3)
    ]
    paths = {times: folder / f"catalogue{times}.duckdb" for times in args.times}
    for times, path in paths.items():
        if not path.exists():
            build(path, times)
    rows = []
    for times, truth, count in (
        *((longest, truth, 100) for truth in rare),
        *((times, common, 200) for times in args.times),
    ):
        runs = sorted(learn(paths[times], truth, count) for _ in rounds(3 if truth == common else 1))
        took, peak, f1, share = runs[len(runs) // 2]
        rows.append([f"{times * ROWS:,}", f"{share:.3%}", count, f"{took:.1f}", f"{peak:.2f}", f"{f1:.3f}"])
    print_table(
        ["rows", "concept", "examples", "seconds", "GiB", "F1"], rows[len(rare) :] + rows[: len(rare)]
    )
    view(paths[longest], common)
    top(paths[longest])


if __name__ == "__main__":
    main()
