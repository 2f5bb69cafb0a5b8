"""Every backend from end to end."""

import json
import subprocess
import sys

import pyarrow as pa
import pytest

import pcquery
from pcquery.data.sampling import sample_of
from pcquery.errors import DatabaseError, InputError
from pcquery.views import verify
from pcquery.views.store import store_in
from tests.data.backends.engines import FILES, SERVERS, SLOW, SLOW_IDS, WAREHOUSES, database_on, opened, songs

ROCK, ROCK_IDS = "genre = 'rock'", list(range(2, 1200, 6))
not_spark = pytest.mark.parametrize("engine", [*FILES, *SERVERS, *WAREHOUSES], indirect=True)


def stored(engine, columns):
    """Return these cells of the newest row that `pcquery_concepts` has for each view."""
    rows = engine.run(
        f"SELECT name, {columns} FROM pcquery_concepts WHERE document IS NOT NULL ORDER BY revision"
    )
    return list({name: tuple(cells) for name, *cells in rows}.values())


def state(engine, views):
    entries = map(store_in(views.backend, views.backend.home()).read, views.names())
    return engine.ids("slow"), [
        (entry.name, entry.document, entry.history, entry.pending) for entry in entries
    ]


def test_learn_view_insert_replace_and_drop(stocked):
    stocked.load("liked", pa.table({"id": SLOW_IDS[::2]}))
    with pcquery.connect(stocked.target) as db:
        concept = db.learn("songs", positives="liked", key="id")
        assert concept.to_sql() == pcquery.learn(songs(), SLOW_IDS[::2], key="id").to_sql("songs")
        assert db.create_view("slow", concept) == concept == db.concept("slow")
        assert db.concepts() == ["slow"]
    selected = concept.filter(songs())["id"].to_pylist()
    assert stocked.ids("slow") == selected
    meant = stocked.ids("songs WHERE lower(genre) IN ('jazz', 'soul') AND tempo < 100")
    assert len({*selected} ^ {*meant}) < len(meant) / 5

    stocked.run("INSERT INTO songs VALUES (5000, 'jazz', 'calm', 70), (5001, NULL, NULL, 70)")
    assert stocked.ids("slow") == [*selected, 5000]
    [(table, words, document)] = stored(stocked, "table_name, rule, document")
    assert (table, words, json.loads(document)["format"]) == ("songs", str(concept), "pcquery-concept")

    with opened(stocked.target) as views, database_on(views.backend) as db:
        with pytest.raises(DatabaseError, match="exists already"):
            db.create_view("slow", ROCK)
        db.create_view("slow", ROCK, replace=True)
        assert stocked.ids("slow") == ROCK_IDS
        assert (views.previous("slow"), views.fault("slow")) == (concept, None)
        if views.backend.updates_rows:
            assert stocked.run("SELECT count(*) FROM pcquery_concepts") == [(1,)]
        db.drop_view("slow")
        assert db.concepts() == []
        assert sorted(each.name[-1] for each in views.backend.relations()) == [
            "liked",
            "pcquery_concepts",
            "songs",
        ]


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_spark_connect(stocked):
    url = f"sc://127.0.0.1:{stocked.target.conf.get('spark.connect.grpc.binding.port')}"
    table, view = f"{stocked.database}.songs", f"{stocked.database}.slow"
    arguments = ["learn", url, table, "--positives-where", f"id IN {tuple(SLOW_IDS[::2])}", "--view", view]
    subprocess.run([sys.executable, "-c", "from pcquery.cli import main; main()", *arguments], check=True)
    assert (
        stocked.ids("slow")
        == pcquery.connect(stocked.target).concept("slow").filter(songs())["id"].to_pylist()
    )


def test_sampling_and_lookups_run_in_the_engine(stocked):
    with opened(stocked.target) as views:
        source = views.tables.source("songs")
        drawn = [
            sorted(sample_of(source, 300, seed, key)["id"].to_pylist())
            for seed, key in [(0, ["id"]), (1, ()), (1, ())]
        ]
        assert all(230 < len(ids) < 370 and 450 < sum(ids) / len(ids) < 750 for ids in drawn)
        assert drawn[0] != drawn[1] == drawn[2]
        assert source.lookup("genre", ["jazz"]).count() == 200
        assert source.lookup("genre", [" JAZZ", "É"], forgiving=True).count() == 400
        assert sorted(sample_of(source.lookup("id", [3, 7, -1]), 10)["id"].to_pylist()) == [3, 7]
        tempo = "tempo" if stocked.name == "clickhouse" else "TEMPO"
        matching, named = source.satisfying(f"{tempo} > 0 AND id IN (SELECT id FROM songs WHERE id < 10)")
        assert (matching.count(), named) == (10, ("tempo", "id"))
        stocked.run("CREATE VIEW genres AS SELECT genre FROM songs")
        equal_rows = (
            sample_of(views.tables.source("genres"), 120)["genre"].value_counts().field("counts").to_pylist()
        )
        assert equal_rows == [20] * 6


def test_names_with_a_schema(stocked):
    other = {"sqlite": "main", "mysql": getattr(stocked, "database", "")}.get(stocked.name, "elsewhere")
    if other == "elsewhere":
        other += getattr(stocked, "database", "")
        stocked.run(f"CREATE {'DATABASE' if stocked.name == 'clickhouse' else 'SCHEMA'} {other}")
    stocked.load(f"{other}.tunes", songs(60))
    with opened(stocked.target) as views, database_on(views.backend) as db:
        for view in (f"{other}.rock", "rock2"):
            db.create_view(view, ROCK, table=f"{other}.tunes")
            assert stocked.ids(view) == ROCK_IDS[:10]
            assert views.tables.source(db.concept(view).origin.table).count() == 60
        db.drop_view(f"{other}.rock")
        assert db.concepts() == ["rock2"]
        with pytest.raises(InputError, match="no schema"):
            db.create_view("nowhere.rock", ROCK, table="songs")


@pytest.mark.parametrize("fault", ["mismatch", "view", "document", "interrupt"])
@not_spark
def test_a_failed_replace_leaves_the_earlier_view_and_document(stocked, fault, monkeypatch):
    def fail(*arguments):
        raise KeyboardInterrupt if fault == "interrupt" else DatabaseError("broken")

    with opened(stocked.target) as views, database_on(views.backend) as db:
        db.create_view("slow", SLOW, table="songs")
        before, kind = state(stocked, views), type(views.backend)
        put_view = kind.put_view
        if fault == "mismatch":
            monkeypatch.setattr(verify, "passing_in", lambda source, rule, rows: pa.repeat(True, len(rows)))
        elif fault == "document":
            monkeypatch.setattr(type(store_in(views.backend, ())), "write", fail)
        else:
            monkeypatch.setattr(
                kind, "put_view", lambda *a, **k: fail() if a[1][-1] == "slow" else put_view(*a, **k)
            )
        for name in ("slow", "fresh")[: 1 + (fault in ("mismatch", "document"))]:
            with pytest.raises((DatabaseError, KeyboardInterrupt)):
                db.create_view(name, ROCK, replace=True, table="songs")
        assert state(stocked, views) == before
        assert sorted(each.name[-1] for each in views.backend.relations()) == [
            "pcquery_concepts",
            "slow",
            "songs",
        ]


def test_what_pcquery_did_not_make_is_left_alone(stocked):
    stocked.run("CREATE VIEW mine AS SELECT * FROM songs WHERE id = 1")
    with opened(stocked.target) as views, database_on(views.backend) as db:
        db.create_view("slow", SLOW, table="songs")
        stocked.run("DROP VIEW slow")
        assert "gone" in views.fault("slow")
        stocked.run("CREATE VIEW slow AS SELECT * FROM songs WHERE id = 1")
        assert "changed outside" in views.fault("slow")
        for name in ("mine", "slow", "songs"):
            with pytest.raises(DatabaseError, match="will not replace"):
                db.create_view(name, ROCK, replace=True, table="songs")
            with pytest.raises(pcquery.PCQueryError, match=r"did not make|will not drop"):
                db.drop_view(name)
        assert stocked.ids("mine") == stocked.ids("slow") == [1]


@not_spark
def test_undo_walks_back_and_a_stale_change_is_refused(stocked):
    with opened(stocked.target) as views, database_on(views.backend) as db:
        first, second, _ = (
            db.create_view("v", f"tempo < {cut}", True, table="songs") for cut in (70, 80, 90)
        )
        with pytest.raises(DatabaseError, match="meanwhile"):
            views.update("v", first, was=second)
        for earlier in second, first:
            db.refine("v", undo=True)
            assert db.concept("v") == earlier
        with pytest.raises(InputError, match="nothing to undo"):
            db.refine("v", undo=True)


@not_spark
def test_a_view_moves_to_a_table_with_other_columns(stocked):
    stocked.load("tunes", songs(60).select(["genre", "id"]))
    with pcquery.connect(stocked.target) as db:
        concept = db.create_view("slow", SLOW, table="songs")
        with pytest.raises(InputError, match="'tempo'"):
            db.create_view("slow", concept, replace=True, table="tunes")
        assert db.create_view("slow", ROCK, replace=True, table="tunes").report.selected == 10
    assert stocked.ids("slow") == ROCK_IDS[:10]


@pytest.mark.parametrize("engine", [*FILES, "postgres"], indirect=True)
def test_the_callers_transaction_is_theirs_to_end(stocked):
    connection = stocked.connect()
    connection.execute("BEGIN")
    connection.execute("INSERT INTO songs VALUES (5000, 'rock', 'calm', 70)")
    with pcquery.connect(connection) as db:
        assert db.create_view("rock", ROCK, table="songs").report.selected == 201
        with pytest.raises(InputError):
            db.create_view("other", "tempi > 1", table="songs")
    assert connection.execute("SELECT count(*) FROM rock").fetchall() == [(201,)]
    connection.execute("ROLLBACK")
    assert pcquery.connect(connection).concepts() == []
    connection.close()
    assert len(stocked.ids("songs")) == 1200


@pytest.mark.parametrize("engine", [*FILES, "postgres"], indirect=True)
def test_a_view_of_a_temporary_table_is_refused(stocked):
    connection = stocked.connect()
    connection.execute("CREATE TEMPORARY TABLE passing AS SELECT * FROM songs")
    with pytest.raises(DatabaseError, match="would not outlive"):
        pcquery.connect(connection).create_view("rock", ROCK, table="passing")
    connection.close()


@not_spark
def test_without_the_right_to_write_the_sql_is_handed_on(stocked):
    with pcquery.connect(stocked.target, read_only=True) as db, pytest.raises(DatabaseError) as refusal:
        db.create_view("slow", SLOW, table="songs")
    stocked.run(str(refusal.value).partition("\n\n")[2].removesuffix(";"))
    assert stocked.ids("slow") == SLOW_IDS
