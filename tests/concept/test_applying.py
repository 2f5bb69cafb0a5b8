import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

from pcquery.concept.applying import filtered, mask
from pcquery.errors import InputError
from pcquery.rules.conditions import HasAny, HasNone, OneOf, Range
from pcquery.rules.rule import Rule
from tests.rules.shorthand import feature, on_columns

SONGS = pa.table({"style": ["jazz", "rock", "jazz", None], "bpm": [130, 140, None, 150], "n": [1, 2, 3, 4]})
FAST_JAZZ = Rule(
    ((OneOf("style", ("jazz",), missing=True),), (Range("bpm", 120),)),
    (feature("style", "text", "category"), feature("bpm", "integer", "range")),
)
FORMS = {
    "table": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "reordered": lambda table: table.select(["n", "bpm", "style"]),
    "reader": lambda table: table.to_reader(max_chunksize=1),
    "dataset": ds.dataset,
    "pandas": lambda table: table.to_pandas(),
    "pandas with an index": lambda table: table.to_pandas().set_index("style"),
    "pandas categories": lambda table: table.to_pandas().astype({"style": "category"}),
    "polars": pl.from_arrow,
    "polars categories": lambda table: pl.from_arrow(table).cast({"style": pl.Categorical}),
    "lazy polars": lambda table: pl.from_arrow(table).lazy(),
    "relation": duckdb.from_arrow,
    "dict": pa.Table.to_pydict,
    "records": pa.Table.to_pylist,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_table(form):
    passed = np.asarray(mask(FAST_JAZZ, form(SONGS)))
    assert passed.dtype == bool
    assert passed.tolist() == [True, False, False, True]
    assert pa.table(filtered(FAST_JAZZ, form(SONGS)))["n"].to_pylist() == [1, 4]


def test_a_reader_is_read_one_batch_at_a_time():
    batches = iter(SONGS.to_batches(max_chunksize=1))
    kept = filtered(FAST_JAZZ, pa.RecordBatchReader.from_batches(SONGS.schema, batches))
    assert kept.read_next_batch()["n"].to_pylist() == [1]
    assert len(list(batches)) == 3


@pytest.mark.parametrize("apply", [mask, filtered])
@pytest.mark.parametrize("form", ["table", "reader", "dataset", "pandas"])
@pytest.mark.parametrize(
    ("table", "said"),
    [
        (SONGS.rename_columns(["style", "BPM", "n"]), "'bpm'.*did you mean 'BPM'"),
        (SONGS.set_column(1, "bpm", SONGS["bpm"].cast("string")), "'bpm' was integer.*now text"),
        (SONGS.set_column(0, "style", SONGS["n"]), "'style' was text.*now integer"),
    ],
)
def test_a_missing_or_retyped_column_is_named_at_once(apply, form, table, said):
    with pytest.raises(InputError, match=said):
        apply(FAST_JAZZ, FORMS[form](table))


def test_no_rows_no_clauses_and_an_empty_clause():
    assert np.asarray(mask(FAST_JAZZ, SONGS[:0])).dtype == bool
    assert mask(Rule(), SONGS).to_pylist() == [True] * 4
    assert mask(Rule(((),)), SONGS.to_reader()).to_pylist() == [False] * 4


def test_rows_with_view_types_can_be_filtered():
    views = SONGS.append_column("tags", pa.array([["a"], None, [], ["b"]], pa.list_(pa.string_view())))
    views = views.set_column(0, "style", SONGS["style"].cast(pa.string_view()))
    views = views.append_column("runs", pc.run_end_encode(SONGS["n"]))
    for data in views, views.to_reader():
        kept = pa.table(filtered(FAST_JAZZ, data))
        assert (kept.schema, kept["tags"].to_pylist()) == (views.schema, [["a"], ["b"]])


def test_a_mixed_pandas_column_that_the_rule_ignores_does_no_harm():
    frame = SONGS.to_pandas().assign(note=pd.Series([1, "x", None, 2.5], dtype=object))
    assert filtered(FAST_JAZZ, frame)["n"].to_pylist() == [1, 4]


def test_what_is_no_table_is_refused():
    with pytest.raises(InputError, match="int cannot be read as a table"):
        mask(FAST_JAZZ, 3)


@pytest.mark.parametrize(
    ("cells", "clauses", "expected"),
    [
        ([["Jazz", "Lofi"], ["Jazz"]], [HasNone("g", ("Lofi",))], [False, True]),
        (
            ["Classical; Chamber", "Classical"],
            [HasAny("g", ("Classical",)), HasAny("g", ("Chamber",))],
            [True, False],
        ),
        (["rap", "trap"], [HasAny("g", ("rap",))], [True, False]),
    ],
)
def test_tags_are_tested_whole(cells, clauses, expected):
    column = feature("g", "text", "tags", ";") if isinstance(cells[0], str) else feature("g", "list", "tags")
    rule = on_columns([[condition] for condition in clauses], [column])
    assert mask(rule, pa.table({"g": cells})).to_pylist() == expected


@pytest.mark.parametrize("others", [0, 200])
def test_few_tags_and_many_mean_the_same(others):
    tags = ("r.p", " x", "a,b", "", *(f"tag {n}" for n in range(others)))
    rule = on_columns(((HasAny("g", tags),),), (feature("g", "text", "tags", ","),))
    cells = ["a, r.p ", "rap", "a, x", "a,b", ",", "r.p\n", None]
    assert mask(rule, pa.table({"g": cells})).to_pylist() == [True] + [False] * 6


def test_an_empty_pandas_column_is_missing_whatever_its_type():
    frame = pd.DataFrame({"style": [np.nan, np.nan], "bpm": [130, 90]})
    assert mask(FAST_JAZZ, frame).to_pylist() == [True, False]
    assert len(filtered(FAST_JAZZ, frame)) == 1
