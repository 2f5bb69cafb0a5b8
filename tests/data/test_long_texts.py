"""However long the texts are, what is fetched of them is bounded in bytes."""

from random import Random

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.data import fetching, memory, source
from pcquery.data.backends import duckdb as duckdb_backend
from pcquery.data.backends.base import Backend
from pcquery.data.backends.opening import open_backend
from pcquery.data.tables import Tables
from pcquery.files import long_text
from pcquery.learning import codebook, linking, training
from pcquery.learning.features import candidates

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
    for module in source, fetching, memory, linking, training, candidates:
        monkeypatch.setattr(module, "SAMPLE_BYTES", BOUND)
    monkeypatch.setattr(codebook, "_CUT_BYTES", BOUND // 4)
    monkeypatch.setattr(long_text, "_BATCH_BYTES", BOUND)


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
        assert Tables(open_backend(connection, False)).source("notes").bounded_sample(ROWS) == notes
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


def test_duckdbs_memory_is_limited_only_for_as_long_as_that_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setattr(duckdb_backend, "_CACHE_BYTES", 1 << 20)
    setting = "SELECT current_setting('memory_limit')"
    with duckdb.connect(tmp_path / "t.duckdb") as other:
        usual = other.sql(setting).fetchall()
        for query in "SELECT 1", "SELECT len(list(range)) FROM range(3000000)":
            backend = open_backend(tmp_path / "t.duckdb", False)
            backend.expect_long_rows(100, 100_000)
            assert backend.rows(setting) != usual and backend.rows(query)
            backend.close()
            assert other.sql(setting).fetchall() == usual
