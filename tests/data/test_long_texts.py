"""However long the texts are, what is fetched of them is bounded in bytes."""

import json
import os
from contextlib import closing
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import pcquery
from pcquery.data import fetching, memory, sampling
from pcquery.data.backends import duckdb as duckdb_backend
from pcquery.data.backends.base import Backend
from pcquery.data.backends.opening import open_backend
from pcquery.data.sampling import bounded_sample
from pcquery.data.tables import Tables
from pcquery.files import jsonl, layout, long_text
from pcquery.files.opening import open_table
from pcquery.learning import codebook, linking, training
from pcquery.learning.features import candidates
from pcquery.views import verify

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

ROWS, BOUND = 1500, 30_000
WORDS = [f"w{chr(97 + number % 26)}{chr(97 + number // 26)}" for number in range(97)]
DRAWN = [Random(number).sample(WORDS, 40) for number in range(ROWS)]
BODIES = [" ".join(words if number % 10 else [*words[1:], "wet"]) for number, words in enumerate(DRAWN)]
LETTERS = pa.table({"id": range(ROWS), "desk": [number % 7 for number in range(ROWS)], "body": BODIES})
WET = Random(0).sample(range(0, ROWS, 10), ROWS // 10)
RULE = 'body has the word "wet"'


@pytest.fixture(autouse=True)
def small_bound(monkeypatch):
    for module in sampling, verify, fetching, memory, linking, training, candidates:
        monkeypatch.setattr(module, "SAMPLE_BYTES", BOUND)
    monkeypatch.setattr(codebook, "_CUT_BYTES", BOUND // 4)
    monkeypatch.setattr(long_text, "BATCH_BYTES", BOUND)


@pytest.fixture
def fetched(monkeypatch):
    """Record the bytes of text in each result."""
    sizes, arrow = [], Backend.arrow

    def recorded(backend, *arguments, **keywords):
        rows = arrow(backend, *arguments, **keywords)
        texts = (cells for cells in rows.columns if cells.type == pa.string())
        sizes.append(sum(len(text or "") for cells in texts for text in cells.to_pylist()))
        return rows

    monkeypatch.setattr(Backend, "arrow", recorded)
    return sizes


def test_no_step_fetches_much_text(engine, fetched):
    engine.load("letters", LETTERS)
    with pcquery.connect(engine.target) as db:
        concept = db.create_view("v", db.learn("letters", WET[:40]))
        db.refine("v", remove=[0])
    assert str(concept) == RULE and engine.ids("v") == sorted(WET)[1:]
    assert BOUND / 2 < max(fetched) < 1.5 * BOUND


def test_linked_texts_are_bounded_too(fetched):
    with duckdb.connect() as connection:
        connection.from_arrow(LETTERS.select(["id", "desk"])).create("users")
        connection.from_arrow(LETTERS.select(["id", "body"]).rename_columns({"id": "user_id"})).create(
            "notes"
        )
        db = pcquery.connect(connection)
        concept = db.create_view("v", db.learn("users", WET[:40], key="id", related=True))
    assert str(concept) == f"notes.{RULE}" and max(fetched) < 2.5 * BOUND


def test_the_rule_does_not_depend_on_the_order_of_the_rows(monkeypatch):
    monkeypatch.setattr(candidates, "SAMPLE_BYTES", BOUND // 2)  # The examples are thinned too.
    tables = LETTERS, LETTERS.sort_by("body")
    one, other = (pcquery.learn(table, WET[:120], key="id") for table in tables)
    assert str(one) == RULE and (one.rule, one.scorecard) == (other.rule, other.scorecard)


def test_a_few_long_cells_and_excluded_ones_cost_the_sample_no_rows(monkeypatch):
    notes = pa.table({"id": range(ROWS), "note": ["x" * 9000] + ["y"] * (ROWS - 1), "tags": [["a"]] * ROWS})
    with duckdb.connect() as connection:
        connection.from_arrow(notes).create("notes")
        assert bounded_sample(Tables(open_backend(connection, False)).source("notes"), ROWS) == notes
    sampled, choose = [], training.choose_features
    monkeypatch.setattr(
        training, "choose_features", lambda rows, *rest: sampled.append(len(rows)) or choose(rows, *rest)
    )
    pcquery.learn(LETTERS, WET[:40], key="id", exclude=["body"])
    assert sampled == [ROWS]


def test_a_streamed_folder_has_the_rows_of_a_scanned_one(tmp_path):
    for year, rows in (2023, LETTERS[:700]), (2024, LETTERS[700:].drop_columns("desk")):
        (tmp_path / f"year={year}").mkdir()
        pq.write_table(rows, tmp_path / f"year={year}" / "part.parquet")
    dataset = ds.dataset(tmp_path, partitioning="hive")
    batches = list(long_text.streamed(dataset).scanner().to_reader())
    assert pa.Table.from_batches(batches) == dataset.to_table()
    assert max(batch.nbytes for batch in batches) < 1.5 * BOUND
    assert str(pcquery.learn(tmp_path, WET[:40], key="id")) == RULE


@pytest.mark.parametrize("rows", [1, 3_000_000])
@pytest.mark.parametrize("in_transaction", [False, True])
def test_duckdbs_memory_is_limited_only_while_that_does_no_harm(tmp_path, monkeypatch, rows, in_transaction):
    monkeypatch.setattr(duckdb_backend, "_CACHE_BYTES", 1 << 20)
    duckdb.connect(tmp_path / "t.duckdb").close()
    setting, query = "SELECT current_setting('memory_limit')", f"SELECT len(list(range)) FROM range({rows})"
    with closing(open_backend(tmp_path / "t.duckdb", False)) as backend:
        usual = backend.rows(setting)
        with backend.operation():
            backend.expect_long_rows(100, 100_000)
            assert backend.rows(setting) != usual
            found = backend.write(lambda _: backend.rows(query)) if in_transaction else backend.rows(query)
        assert (found, backend.rows(setting)) == ([(rows,)], usual)


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_text_file_with_long_cells_is_kept_on_disk(tmp_path, monkeypatch, name):
    monkeypatch.setattr(long_text, "_HELD_BYTES", BOUND)
    for module in layout, jsonl:
        monkeypatch.setattr(module, "BATCH_BYTES", BOUND)
    csv.write_csv(LETTERS, tmp_path / "t.csv")
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, LETTERS.to_pylist())))
    dataset = open_table(path := tmp_path / name)
    assert dataset.to_table() == LETTERS and max(batch.nbytes for batch in dataset.to_batches()) < 2 * BOUND
    [file] = dataset.files
    del dataset
    assert not os.path.exists(file)
    with pcquery.connect(duckdb.connect()) as db:
        assert db.create_view("v", db.learn(path, WET[:40], key="id")).report.selected == len(WET)


def test_a_filtered_dataset_keeps_its_filter(tmp_path):
    pq.write_table(LETTERS, tmp_path / "t.parquet")
    dataset = ds.dataset(tmp_path / "t.parquet").filter(ds.field("id") < 700)
    assert long_text.streamed(dataset).scanner().to_reader().read_all() == LETTERS[:700]
