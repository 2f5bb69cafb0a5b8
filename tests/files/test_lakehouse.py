"""A Delta or Iceberg folder gives its live rows, and never those of the files that its log has retired."""

import shutil
import sys

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import pcquery
from pcquery.cli import main
from pcquery.errors import InputError
from pcquery.files.opening import open_table
from tests.data.backends.engines import songs

LIVE = songs().filter(pc.field("id") >= 100)
LIKED = LIVE.filter((pc.field("genre") == "soul") & (pc.field("tempo") < 100))["id"].to_pylist()


def delta(folder, **settings):
    from deltalake import DeltaTable, write_deltalake

    write_deltalake(folder / "songs", songs(), partition_by=["genre"], configuration=settings)
    DeltaTable(folder / "songs").delete("id < 100")
    return folder / "songs"


def delta_with_deletion_vectors(folder):
    return delta(folder, **{"delta.enableDeletionVectors": "true"})


def iceberg(folder):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri=f"sqlite:///{folder}/.catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.songs", songs().schema, location=(folder / "songs").as_uri())
    table.append(songs())
    table.delete("id < 100")
    return folder / "songs"


@pytest.fixture(params=[delta, delta_with_deletion_vectors, iceberg])
def table(request, tmp_path):
    (tmp_path / "lake").mkdir()
    return request.param(tmp_path / "lake")


def test_only_the_live_rows_are_read(table):
    rows = open_table(table).to_table().select(LIVE.column_names).cast(LIVE.schema)
    assert rows.sort_by("id").equals(LIVE)


def test_a_concept_is_learned_applied_and_viewed_on_the_live_rows(table, tmp_path):
    concept = pcquery.learn(table, LIKED, key="id")
    assert (concept.report.rows, concept.report.selected) == (len(LIVE), len(LIKED))
    assert sorted(concept.filter(table).read_all()["id"].to_pylist()) == LIKED
    (liked := tmp_path / "liked.txt").write_text("\n".join(map(str, LIKED)))
    duckdb.connect(database := str(tmp_path / "views.duckdb")).close()
    result = CliRunner().invoke(
        main, ["learn", database, str(table), "--positives", str(liked), "--view", "v"]
    )
    assert result.exit_code == 0 and "The rows were copied into the table" in result.output, result.output
    with duckdb.connect(database) as connection:
        assert connection.sql("SELECT list(id ORDER BY id) FROM v").fetchall() == [(LIKED,)]


def test_a_linked_table_is_read_by_its_log(table):
    pq.write_table(
        songs().select(["id"]).append_column("song_id", songs()["id"]),
        plays := table.parent / "plays.parquet",
    )
    concept = pcquery.learn(plays, LIKED, key="id", related=True)
    assert concept.report.selected == len(LIKED)


@pytest.mark.parametrize("inside", ["..", "**/*.parquet", "*"])
def test_a_folder_or_glob_that_reaches_into_a_table_is_refused(table, inside):
    name = next(table.rglob("*.parquet")).parent if inside == "*" else table / inside
    with pytest.raises(InputError, match=r"of the (Delta|Iceberg) table .* name that folder instead"):
        open_table(str(name))


@pytest.mark.parametrize(
    ("make", "module", "extra"), [(delta, "deltalake", "delta"), (iceberg, "pyiceberg.table", "iceberg")]
)
def test_a_missing_reader_is_named(make, module, extra, tmp_path, monkeypatch):
    table = make(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"table of {extra.title()}.*pcquery\[{extra}\]"):
        open_table(table)


def test_a_table_that_has_lost_a_file_is_refused(table):
    for file in table.rglob("*.parquet"):
        file.unlink()
    with pytest.raises(InputError, match="check that the folder is whole"):
        open_table(table)


def test_a_copy_of_an_iceberg_table_is_not_read_from_the_original(tmp_path):
    shutil.copytree(iceberg(tmp_path), tmp_path / "copy")
    with pytest.raises(InputError, match="is a copy of the Iceberg table"):
        open_table(tmp_path / "copy")


def test_of_two_latest_iceberg_versions_one_must_be_named(tmp_path):
    *_, earlier, latest = sorted((iceberg(tmp_path) / "metadata").glob("*.metadata.json"))
    shutil.copy(earlier, latest.with_name(f"{latest.name[:5]}-uncommitted.metadata.json"))
    with pytest.raises(InputError, match="2 latest versions"):
        open_table(tmp_path / "songs")
    assert [open_table(file).count_rows() for file in (earlier, latest)] == [len(songs()), len(LIVE)]


@pytest.mark.parametrize(
    ("file", "name"),
    [("ducklake-01976b8c-5e27-7c5e-a1f3-0a4fca6e7a11.parquet", "DuckLake"), ("a.parquet", "Hudi")],
)
def test_formats_without_a_reader_are_refused_by_name(file, name, tmp_path):
    pq.write_table(songs(), tmp_path / file)
    if name == "Hudi":
        (tmp_path / ".hoodie").mkdir()
    with pytest.raises(InputError, match=name):
        open_table(tmp_path)
