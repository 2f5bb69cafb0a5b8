"""`export` writes a view's rows whole, in their order, and with no cell that would run."""

import csv
import zipfile

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.data.backends import base
from tests.cli.shop import run
from tests.data.backends.engines import SLOW, SLOW_IDS


@pytest.fixture
def odd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("t.duckdb") as connection:
        connection.execute("""
            CREATE TABLE t AS SELECT 99 - range AS id,
                ['=1+1', '@sum(A1)', 'plain'][range % 3 + 1] AS "=note",
                -range AS debt, 'ab'::BLOB AS photo, [0.5, range]::FLOAT[2] AS vec, {'a': range} AS more
            FROM range(100)
        """)
        pcquery.connect(connection).create_view("few", "id < 9", table="t")


def test_each_engine_streams_the_rows_by_key(stocked, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "ROWS_A_PART", 7)
    with pcquery.connect(stocked.target) as db:
        db.create_view("slow", SLOW, table="songs")
        assert db.export("slow", output=tmp_path / "rows.parquet") == str(tmp_path / "rows.parquet")
        assert db.check("slow")["ok"]
    assert pq.read_table(tmp_path / "rows.parquet")["id"].to_pylist() == SLOW_IDS


def test_no_cell_is_a_formula_and_none_is_lost(odd):
    for suffix in "csv", "xlsx", "parquet":
        assert f"Wrote rows.{suffix}" in run("export", "t.duckdb", "few", "-o", f"rows.{suffix}").stdout
    with open("rows.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[1] == "'=note" and rows[0] == ["0", "'=1+1", "-99", "6162", "[0.5,99.0]", '{"a":99}']
    assert b"<f>" not in zipfile.ZipFile("rows.xlsx").read("xl/worksheets/sheet1.xml")
    with duckdb.connect("t.duckdb") as connection:
        wanted = pa.table(connection.sql("FROM few ORDER BY id").to_arrow_table())
    assert pq.read_table("rows.parquet").to_pylist() == wanted.to_pylist()
    assert run("export", "t.duckdb", "few", "--format", "csv").stdout.startswith("id,'=note")


@pytest.mark.parametrize(
    "words", [["--format", "xlsx"], ["--format", "csv", "-o", "rows.xlsx"], ["-o", "rows.doc"]]
)
def test_a_format_must_fit_its_file(odd, words):
    assert "Error: A" in run("export", "t.duckdb", "few", *words, status=2).stderr
