"""Database files, views of data files, and Arrow data as a source."""

import os
import sqlite3
import subprocess
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.memory import open_source
from pcquery.data.sampling import sample_of
from pcquery.errors import DatabaseError, DocumentError, InputError
from pcquery.sql.names import needs_quotes
from tests.data.backends.engines import SLOW, SLOW_IDS, database_on, songs
from tests.sql.hostile import hostile_table

duck = pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
lite = pytest.mark.parametrize("engine", ["sqlite"], indirect=True)


def test_a_mistyped_path_creates_nothing(tmp_path):
    DuckDB.create(tmp_path / "shop.duckdb").close()
    (tmp_path / "notes.txt").write_text("not a database")
    with pytest.raises(DatabaseError, match=r"did you mean 'shop\.duckdb'"):
        pcquery.connect(tmp_path / "shpo.duckdb")
    for target, reason in [
        ("notes.txt", "not a DuckDB or SQLite"),
        (".", "cannot be read"),
        ("a/b.db", "no database"),
    ]:
        with pytest.raises(DatabaseError, match=reason):
            pcquery.connect(tmp_path / target)
    assert sorted(os.listdir(tmp_path)) == ["notes.txt", "shop.duckdb"]


def test_a_new_file_is_in_the_first_stable_format(tmp_path):
    pq.write_table(songs(), tmp_path / "songs.parquet")
    with database_on(DuckDB.create(tmp_path / "new.duckdb")) as db:
        db.create_view("slow", SLOW, table=str(tmp_path / "songs.parquet"))
    assert int.from_bytes((tmp_path / "new.duckdb").read_bytes()[12:20], "little") == 64


@duck
def test_reading_a_concept_loads_nothing_heavy(stocked):
    with pcquery.connect(stocked.target) as db:
        db.create_view("it's", SLOW, table="songs")
    code = "import sys, pcquery; pcquery.connect(sys.argv[1]).concept(sys.argv[2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, stocked.target, "it's"], text=True).split()
    assert not {"sqlglot", "pyarrow", "numba"} & {*loaded}


@duck
def test_a_locked_file(stocked, monkeypatch):
    monkeypatch.setattr("pcquery.data.backends.duckdb._PATIENCE", 0.2)
    holding = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holding, stocked.target], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        with pytest.raises(DatabaseError, match=f"locked by another program .PID {holder.pid}"):
            pcquery.connect(stocked.target)
        holder.communicate(b"\n")


@duck
def test_unknown_names_and_damaged_documents(stocked):
    with pcquery.connect(stocked.target) as db:
        db.create_view("slow", SLOW, table="songs")
        with pytest.raises(InputError, match="did you mean 'songs'"):
            db.learn("song", [1])
        with pytest.raises(InputError, match="no table 'likes'"):
            db.learn("songs", "likes")
        with pytest.raises(InputError, match="did you mean 'slow'"):
            db.concept("slwo")
        with pytest.raises(InputError, match="select from itself"):
            db.create_view("slow", SLOW, replace=True, table="slow")
        stocked.run("UPDATE pcquery_concepts SET document = '{'")
        with pytest.raises(DocumentError):
            db.concept("slow")
        db.drop_view("SLOW")
        assert db.concepts() == []


@duck
def test_a_view_and_its_macro_survive_a_move(stocked, tmp_path):
    stocked.run("CREATE MACRO is_mine(x) AS 42")
    with pcquery.connect(stocked.target) as db:
        for name in ("slow", "mine", "gone"):
            db.create_view(name, SLOW, table="songs")
        db.drop_view("gone")
    os.rename(stocked.target, moved := tmp_path / "moved.duckdb")
    with duckdb.connect() as other:
        other.execute(f"ATTACH '{moved}' AS m")
        counts = (
            "(SELECT count(*) FROM m.slow), (SELECT count(*) FROM m.songs s WHERE m.is_slow(s)), m.is_mine(0)"
        )
        assert other.sql(f"SELECT {counts}").fetchall() == [(len(SLOW_IDS), len(SLOW_IDS), 42)]
        assert other.sql("FROM duckdb_functions() WHERE function_name = 'is_gone'").fetchall() == []
        with pytest.raises(DatabaseError, match="another database"):
            pcquery.connect(other).create_view("slow", SLOW, table="m.songs")


@duck
def test_collations_enums_and_uuids(engine):
    engine.run(
        "CREATE TABLE t (id INT, g TEXT COLLATE NOCASE, a TEXT COLLATE NOACCENT, e ENUM('x', 'y'), u UUID);"
        "INSERT INTO t VALUES (1, 'Jazz', 'é', 'x', uuid()), (2, 'jazz', 'e', 'y', NULL);"
        "CREATE VIEW seen AS FROM t"
    )
    with pcquery.connect(engine.target) as db:
        for test in ("g = 'Jazz'", "a = 'é'", "e IN ('x', 'new')", "u <> 'x'"):
            db.create_view("v", test, replace=True, table="seen")
            assert engine.ids("v") == [1]


@lite
def test_sqlite_columns_of_no_fixed_type(engine):
    engine.run(
        'CREATE TABLE t (id INTEGER PRIMARY KEY, g TEXT COLLATE NOCASE, n INT, d DATE, "a b", raw BLOB)'
    )
    rows = [
        (1, "Jazz", 9, "1990-05-01", "x", b"0"),
        (2, "jazz", "", "1984", 1, None),
        (3, "pop", 2, "", "y", None),
    ]
    engine.run("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", rows)
    with pcquery.connect(engine.target) as db:
        for test in ("g = 'Jazz'", "n > 5", "\"a b\" NOT IN ('1', 'y')"):
            concept = db.create_view("v", test, replace=True, table="t")
            assert engine.ids("v") == [1]
    engine.run("CREATE TABLE other (id)")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        engine.run(concept.to_sql("other", "sqlite"))


@pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)
def test_every_keyword_is_quoted_where_it_must_be(engine):
    listed = {
        "duckdb": "SELECT keyword_name FROM duckdb_keywords()",
        "postgres": "SELECT word FROM pg_get_keywords()",
    }
    bare = [word for (word,) in engine.run(listed[engine.name]) if not needs_quotes(word)]
    for connection in (engine.connect(), sqlite3.connect(":memory:")):
        for word in bare:
            row = f'(SELECT 1 AS "{word}") AS t'
            assert connection.execute(
                f"SELECT {word} FROM {row} WHERE {word} IN (1) AND {word} > 0"
            ).fetchall() == [(1,)]
        connection.close()


@duck
@pytest.mark.parametrize("name", ["songs.csv", "it's [1].parquet", "folder"])
def test_a_view_of_a_file_works_from_another_folder(engine, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engine.run("CREATE TABLE songs AS SELECT 1 AS id")
    if name.endswith(".csv"):
        lines = [f"{row['id']};{row['genre']};{row['tempo']},5" for row in songs().to_pylist()]
        (tmp_path / name).write_text(
            "\n".join(["My export", "", "id;genre;tempo", *lines]), encoding="utf-16"
        )
    else:
        pq.write_table(songs(3), "it's 1.parquet")
        pq.write_table(songs(), name) if "." in name else pq.write_to_dataset(songs(), name, ["genre"])
    with pcquery.connect(engine.target) as db:
        concept = db.learn(name, SLOW_IDS[::2], key="id")
        for _ in range(2):
            db.create_view("slow", concept, replace=True)
    selected = sorted(pa.table(concept.filter(name))["id"].to_pylist())
    monkeypatch.chdir("/")
    assert engine.ids("slow") == selected
    assert len(selected) > 100
    assert engine.ids("songs") == [1]
    assert len(engine.run("FROM duckdb_tables()")) == 2 + name.endswith(".csv")


@duck
def test_nan_in_parquet_is_missing(engine, tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "x": [1.0, float("nan")]}), tmp_path / "t.parquet")
    with pcquery.connect(engine.target) as db:
        db.create_view("v", "x < 5", table=str(tmp_path / "t.parquet"))
    assert engine.ids("v") == [1]


def test_arrow_comes_back_as_it_went_in():
    table = hostile_table()
    with open_source(table) as source:
        rows = sample_of(source, 100).sort_by("id")
    assert (rows.schema, str(rows.to_pylist())) == (table.schema, str(table.to_pylist()))
    with pytest.raises(InputError, match="cannot tell apart"), open_source(pa.table({"a": [1], "A": [2]})):
        pass


@pytest.mark.parametrize("columns", [["id", "genre"], ["genre", "mood"]])
def test_a_sample_ignores_the_order_of_rows(columns):
    table, samples = songs(5000).select(columns), []
    for rows in (table, table.take(list(range(4999, -1, -1)))):
        with open_source(rows) as source:
            samples.append(sample_of(source, 500, seed=3).sort_by([(name, "ascending") for name in columns]))
    assert samples[0] == samples[1]
    assert 400 < len(samples[0]) < 600


def test_a_json_column_of_duckdb_is_text_or_tags():
    with duckdb.connect() as connection:
        connection.execute(
            """CREATE TABLE t AS SELECT range AS id, to_json({'kind': range % 5}) AS meta,
            to_json(['t' || range % 7, 'all']) AS tags FROM range(700)"""
        )
        db = pcquery.connect(connection)
        db.create_view("tagged", db.learn("t", list(range(0, 700, 21)), key="id"))
        db.create_view("kinds", """meta IN ('{"kind":1}', 'no JSON')""", table="t")
        assert connection.sql("SELECT (SELECT count(*) FROM tagged), count(*) FROM kinds").fetchall() == [
            (100, 140)
        ]


def test_a_file_that_windows_reports_as_in_use_is_locked(monkeypatch):
    def in_use(*arguments, **options):
        raise duckdb.IOException("Cannot open file: it is being used by another process.")

    monkeypatch.setattr(duckdb, "connect", in_use)
    monkeypatch.setattr("pcquery.data.backends.duckdb._PATIENCE", 0)
    with pytest.raises(DatabaseError, match="locked by another program"):
        pcquery.data.backends.duckdb.DuckDB.open("shop.duckdb", read_only=False)
