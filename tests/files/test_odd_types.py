"""No column of a valid Parquet file stops pcquery."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from tests.files.odd_types import ODD_COLUMNS, ROWS

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

KINDS = ["abcd"[n % 4] for n in range(ROWS)]
LIKED = list(range(0, ROWS, 4))
REFUSED = ["map with a key twice", "fields alike", "long lengths"]  # by DuckDB


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_a_rule_is_learned_beside_an_odd_column(name, tmp_path):
    table = pa.table({"extra": ODD_COLUMNS[name], "n": [n * 7 % ROWS for n in range(ROWS)], "kind": KINDS})
    pq.write_table(table, path := tmp_path / "t.parquet")
    for data in path, table:
        concept = pcquery.learn(data, table.take(LIKED))
        assert str(concept) == 'kind is "a"'
        assert name not in REFUSED or "extra" in dict(concept.report.left_out)


def test_a_view_of_such_a_file_has_all_its_columns(tmp_path):
    usable = {name: cells for name, cells in ODD_COLUMNS.items() if name not in REFUSED}
    pq.write_table(pa.table({"id": range(ROWS), "kind": KINDS, **usable}), path := tmp_path / "t.parquet")
    with duckdb.connect() as connection:
        db = pcquery.connect(connection)
        db.create_view("v", db.learn(path, LIKED, key="id"))
        db.refine("v", remove=[4])
        assert db.check("v")["ok"] and db.explain("v")
        assert connection.table("v").shape == (len(LIKED) - 1, len(usable) + 2)


def test_a_table_of_nothing_but_lists_needs_a_key():
    table = pa.table({"tags": [[kind, "xyz"[n % 3]] for n, kind in enumerate(KINDS)]})
    with pytest.raises(pcquery.PCQueryError, match="add a key"):
        pcquery.learn(table, table.take(LIKED))
