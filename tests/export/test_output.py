"""What `filter` and `export` write for spreadsheets and players, and what they leave behind."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import duckdb
import fastexcel
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.atomic import replacing, write_text
from tests.cli.shop import run

FILTER = ("filter", "shop.duckdb", "hand")
ROW = {
    "style": "jazz",
    "tempo": 80,
    "note": "=1+1",
    "markup": "<r><t>bold</t></r>",
    "zip": "007",
    "big": 2**60,
    "gain": -1.5,
    "at": datetime(2024, 2, 1, 9),
}


def test_a_workbook_keeps_text_as_text(shop):
    pq.write_table(pa.Table.from_pylist([ROW | {"tags": ["a"]}]), "in.parquet")
    run(*FILTER, "in.parquet", "-o", "out.xlsx")
    rows = fastexcel.read_excel("out.xlsx").load_sheet(0).to_arrow().to_pylist()
    assert rows == [ROW | {"big": str(2**60), "tags": '["a"]'}]


def test_formulas_in_a_csv_are_kept_with_one_warning(shop):
    Path("in.csv").write_text("Style,TEMPO,note\njazz,80,=1+1\njazz,80,@x\njazz,80,-1.5\n")
    said = run(*FILTER, "in.csv", "-o", "out.csv").stderr
    assert (
        said.count("Warning") == 1
        and "2 cells" in said
        and Path("out.csv").read_text() == Path("in.csv").read_text()
    )


def test_the_next_run_clears_what_a_killed_one_left_but_not_a_living_one(tmp_path):
    killed = "import os, pcquery.atomic as a\nwith a.replacing('a.csv') as p: p.touch(); os._exit(9)"
    subprocess.run([sys.executable, "-c", killed], cwd=tmp_path, check=False)
    assert os.listdir(tmp_path)
    with replacing(tmp_path / "b.csv") as scratch:
        scratch.touch()
        write_text(tmp_path / "c.csv", "")
    assert sorted(os.listdir(tmp_path)) == ["b.csv", "c.csv"]


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_playlist_from_paths_kept_as_bytes(connect):
    with closing(connect(":memory:")) as connection:
        connection.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, path BLOB, bpm INTEGER)")
        connection.executemany(
            "INSERT INTO items VALUES (?, ?, ?)", [(n, f"/m/é{n}.mp3".encode(), n) for n in range(5)]
        )
        db = pcquery.connect(connection)
        db.create_view("slow", "bpm < 2", table="items")
        assert db.export("slow", "m3u").splitlines()[2::2] == ["/m/é0.mp3", "/m/é1.mp3"]
