"""How quickly `pcquery ui` answers on the made-up catalogue, and how much memory it takes."""

import argparse
import html
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import duckdb
from catalogue import ROWS, Catalogue, as_sql
from scale import build
from tasks import print_table

EXAMPLES = 30


class Page:
    """It sends what a browser would, and notes how long each kind of action takes."""

    def __init__(self, address):
        self.root, _, self.token = address.partition("/?token=")
        self.times = defaultdict(list)
        self.draft = self.ask("/drafts", table="songs").partition("/examples")[0]

    def ask(self, path, is_post=True, **values):
        address, form = f"{self.root}{path}?token={self.token}", urlencode(values)
        request = (address, form.encode()) if is_post else (f"{address}&{form}",)
        with build_opener(ProxyHandler({})).open(*request) as response:
            return response.read().decode()

    def timed(self, action, *requests):
        start = time.perf_counter()
        answers = [self.ask(f"{self.draft}/{path}", "/" not in path, **values) for path, values in requests]
        self.times[action].append(time.perf_counter() - start)
        return answers[-1]


def work(page, liked, words, steps):
    page.timed("the first rule", ("list", {"text": "\n".join(map(str, liked[:EXAMPLES]))}), ("learn", {}))
    for step, row in enumerate(liked[EXAMPLES:]):
        page.timed("a search", ("parts/search", {"q": words[step]}))
        page.timed("a search that finds nothing", ("parts/search", {"q": f"nothing{step}"}))
        page.timed("a sorted search", ("parts/search", {"q": words[step], "sort": "id", "down": 1}))
        page.timed(
            "a tick and its rule", ("steps", {"kind": "tick", "row": f"[{row}]", "label": ""}), ("learn", {})
        )
        page.timed("likely rows", ("parts/likely", {}))
        page.timed("a page of members", ("parts/rows", {"start": 20 * step}))
    question = page.timed("the first question", ("parts/question", {}))
    for _ in range(steps):
        row = html.unescape(re.search(r'name="row" value="(.*?)"', question)[1])
        answer = "steps", {"kind": "no", "row": row, "label": ""}
        question = page.timed("an answer and the next question", answer, ("parts/question", {}))
        page.ask(f"{page.draft}/learn")


def measure(path, truth, steps):
    with duckdb.connect(path, read_only=True) as connection:
        rows = connection.sql(
            f"SELECT * FROM songs WHERE {truth} ORDER BY hash(id) LIMIT {EXAMPLES + steps}"
        ).fetchall()
    command = [sys.executable, "-m", "pcquery", "ui", str(path), "--no-browser"]
    environment = os.environ | {"PCQUERY_DRAFTS": str(path.with_suffix(".drafts"))}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            page = Page(server.stdout.readline().split()[1])
            work(page, [row[0] for row in rows], [f"{row[1]} {row[2]}" for row in rows], steps)
            peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
        finally:
            server.terminate()
    figures = {action: f"{median(times):.2f} ({max(times):.2f})" for action, times in page.times.items()}
    return figures | {"peak GiB": f"{peak / 2**20:.2f}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 100], help="the catalogue's length")
    parser.add_argument("--steps", type=int, default=9, help="of each kind")
    args = parser.parse_args()
    catalogue = Catalogue()
    truth, columns = as_sql(catalogue.playlist(catalogue.codes(), least=0.01, most=0.03)), []
    with tempfile.TemporaryDirectory() as folder:
        for times in args.times:
            build(path := Path(folder, f"catalogue{times}.duckdb"), times)
            columns.append(measure(path, truth, args.steps))
    headings = ["median seconds (most)", *(f"{times * ROWS:,} rows" for times in args.times)]
    print_table(headings, [[action, *(column[action] for column in columns)] for action in columns[0]])


if __name__ == "__main__":
    main()
