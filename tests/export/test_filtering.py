"""Writing rows, and filtering a file."""

import gzip
import json
from datetime import datetime, time, timedelta
from decimal import Decimal
from math import inf, nan

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pcquery.concept.applying import mask
from pcquery.errors import InputError
from pcquery.export.table_files import filter_file, write_table
from pcquery.files.opening import stream
from pcquery.rules.conditions import Range
from pcquery.rules.rule import Rule
from tests.files.test_reading import RULE
from tests.rules.shorthand import feature, on_columns


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "json", "parquet", "arrow", "arrows"])
def test_what_is_written_reads_back(tmp_path, suffix):
    table = pa.table({"n": [1, None], "x": [0.1, 2.0], "text": ['a,"b"\n\tc', "é"], "tags": [["a"], []]})
    assert write_table(table.to_reader(max_chunksize=1), tmp_path / f"t.{suffix}") == 2
    assert stream(tmp_path / f"t.{suffix}").read_all().to_pydict() == table.to_pydict()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json"])
def test_values_that_text_has_no_word_for_read_back(tmp_path, suffix):
    table = pa.table(
        {
            "at": [datetime(2024, 2, 1, 10, 30), None],
            "hour": [time(9, 30), None],
            "span": [timedelta(seconds=90), timedelta(days=2)],
            "note": ["a\rb", None],
        }
    )
    write_table(table.to_reader(), tmp_path / f"t.{suffix}")
    assert stream(tmp_path / f"t.{suffix}").read_all().to_pydict() == table.to_pydict()


def test_written_json_is_strict_even_without_rows(tmp_path):
    table = pa.table({"x": [nan, -inf], "raw": [b"\xff", None], "price": [Decimal("0.10"), None]})
    for rows, expected in (
        (table, [{"x": None, "raw": "ff", "price": "0.10"}, {"x": "-inf", "raw": None, "price": None}]),
        (table[:0], []),
    ):
        write_table(rows.to_reader(), tmp_path / "t.json")
        assert json.loads((tmp_path / "t.json").read_text()) == expected


def test_filtering_text_leaves_its_cells_as_they_were(saved, tmp_path):
    kept = 'code;price;year;other;note\n7;2,50;1999;007;"a;b"\n7;3;2001-01-01;NA;TRUE\n'
    assert filter_file(RULE, saved(kept + "7;1,5;1999;1;x\n"), tmp_path / "out.csv.gz") == 2
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == kept
    filter_file(RULE, tmp_path / "t.csv", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["price"].to_pylist() == [2.5, 3]


def test_a_failure_midway_leaves_the_old_output(saved, tmp_path):
    old = saved("old", "out.csv")
    with pytest.raises(InputError, match="Line 5"):
        filter_file(Rule(), saved("a,b\n1,2\n1,2\n1,2\n1,2,3\n"), old)
    assert old.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "t.csv"]


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("integer", [2**64 - 3, 2**64 - 2]),
        ("integer", [-(10**25) - 2, -(10**25) - 1]),
        ("decimal", [Decimal("123456789012345.671"), Decimal("123456789012345.672")]),
    ],
)
def test_numbers_too_long_for_a_float_are_told_apart(saved, kind, cells):
    rule = on_columns([[Range("x", high=cells[1])]], [feature("x", kind, "range")])
    assert mask(rule, saved(f"id,x\n1,{cells[0]}\n2,{cells[1]}\n")).to_pylist() == [True, False]
