"""The habits of pandas and Polars: a mask selects a frame's rows, and a boolean Series names examples."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.errors import InputError
from tests.cli.shop import LIKED, SONGS

TABLE = pa.Table.from_pylist(SONGS)
FRAME = TABLE.to_pandas()
SHUFFLED = FRAME.sample(frac=1, random_state=0)
IS_LIKED = FRAME.id.isin(LIKED).to_numpy()


@pytest.fixture(scope="module")
def concept():
    return pcquery.learn(TABLE, LIKED, key="id")


@pytest.mark.parametrize(
    "frame",
    [FRAME, SHUFFLED, SHUFFLED.set_index("title"), FRAME.set_index(["style", "year"]), FRAME[:0]],
    ids=["plain", "shuffled", "named", "repeated", "empty"],
)
def test_a_mask_selects_the_rows_of_a_pandas_frame(concept, frame):
    mask, wanted = concept.mask(frame), set(concept.filter(TABLE)["id"].to_pylist()) & set(frame.id)
    assert set(frame[mask].id) == set(frame.loc[mask].id) == wanted
    assert set(frame[~mask].id) == set(frame.id) - wanted
    assert mask.dtype == bool and mask.index.equals(frame.index)
    assert pa.array(mask).to_pylist() == np.asarray(mask).tolist() == frame.id.isin(wanted).tolist()


def test_a_mask_selects_the_rows_of_a_polars_frame(concept):
    frame, wanted = pl.from_arrow(TABLE), concept.filter(TABLE)["id"].to_pylist()
    mask = concept.mask(frame)
    assert frame.filter(mask)["id"].to_list() == frame[mask.arg_true()]["id"].to_list() == wanted
    assert len(frame.filter(~mask)) == len(frame) - len(wanted)
    assert frame.lazy().filter(concept.mask(frame.lazy())).collect()["id"].to_list() == wanted
    assert frame[:0].filter(concept.mask(frame[:0])).is_empty()
    assert isinstance(arrow := concept.mask(TABLE), pa.ChunkedArray)
    assert pa.array(mask).to_pylist() == np.asarray(mask).tolist() == arrow.to_pylist()


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (FRAME, FRAME.id.isin(LIKED)),
        (SHUFFLED, FRAME.id.isin(LIKED)),
        (FRAME, SHUFFLED.id.isin(LIKED).astype("boolean").replace(False, pd.NA)),
        (FRAME, pd.Series([True if flag else None for flag in IS_LIKED])),
        (FRAME, IS_LIKED),
        (pl.from_arrow(TABLE), pl.Series(IS_LIKED)),
        (pa.Table.from_batches(TABLE.to_batches(999)), pa.chunked_array([IS_LIKED[:7], IS_LIKED[7:]])),
    ],
)
def test_a_series_teaches_what_its_keys_do(concept, data, flags):
    found = pcquery.learn(data, flags, key="id")
    assert found.origin.examples == concept.origin.examples and found.rule.clauses == concept.rule.clauses


def test_a_series_goes_with_a_file_and_names_negatives_too(concept, tmp_path):
    pq.write_table(TABLE, tmp_path / "songs.parquet", row_group_size=500)
    found = pcquery.learn(tmp_path / "songs.parquet", IS_LIKED, key="id", negatives=FRAME.id.isin([1, 2]))
    assert found.origin.examples == concept.origin.examples and found.origin.negatives.values == ((1,), (2,))
    assert not pcquery.learn(FRAME, LIKED, key="id", negatives=FRAME.id < 0).origin.negatives.values


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("complete", [False, True])
def test_the_column_that_flags_the_rows_is_not_learned_from(kind, complete):
    tempo = FRAME.tempo.to_numpy()
    frame = kind({"tempo": tempo, "year": FRAME.year.to_numpy(), "slow": tempo < 100, "old": IS_LIKED})
    for flags in frame["slow"], ~frame["slow"], frame["tempo"] < 100:
        found = pcquery.learn(frame, flags, complete=complete)
        assert found.origin.options.exclude == ("slow",) and found.report.examples == flags.sum()
        assert found.mask(frame).to_list() == flags.to_list()


@pytest.mark.parametrize(
    ("data", "flags", "said"),
    [
        (FRAME, IS_LIKED[1:], "length 3,999, and the table's is 4,000"),
        (FRAME[:50], FRAME.tempo > 3, "length 4,000, and the table's is 50"),
        (FRAME.set_index("title"), FRAME.tempo < 100, "does not line up"),
        (FRAME.set_axis(FRAME.index + 1), FRAME.tempo < 100, "does not line up"),
        (FRAME, FRAME.tempo < 0, "true for no row"),
        (FRAME, FRAME.id >= 0, "Every row is an example"),
    ],
)
def test_a_series_that_does_not_fit_is_refused(data, flags, said):
    with pytest.raises(InputError, match=said):
        pcquery.learn(data, flags)


def test_a_series_names_no_rows_in_a_database():
    with duckdb.connect() as connection:
        connection.from_arrow(TABLE).create("songs")
        for lists in {"positives": FRAME.tempo < 100}, {"positives": LIKED, "negatives": ~IS_LIKED}:
            with pytest.raises(InputError, match="cannot name rows in a database"):
                pcquery.connect(connection).learn("songs", **lists)
