"""A view keeps its own tables, whatever the same names mean to whoever corrects it."""

import json
import sqlite3
from contextlib import closing, contextmanager

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.errors import DatabaseError, InputError
from tests.data.backends.engines import FILES, SERVERS, songs

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
schemas = pytest.mark.parametrize("engine", ["duckdb", *SERVERS], indirect=True)
ages = pytest.mark.parametrize("is_old", [False, True], ids=["bound", "stored unbound"])
PLAYED = "genre = 'rock' AND id IN (SELECT song_id FROM plays)"
PLAYED_IDS = [2, 8, 14, 20, 26]


class Tenants:
    """Two schemas have tables of the same names. The view's has the ids below 300, and the other has more."""

    def __init__(self, engine):
        self.engine, self.other = engine, f"other_{getattr(engine, 'database', 'schema')}"
        self.own = {"duckdb": "main", "postgres": "public"}.get(engine.name) or engine.database
        self.view = f"{self.own}.v"
        engine.run(f"CREATE SCHEMA {self.other}")
        engine.load("songs", songs(300))
        engine.load("plays", pa.table({"song_id": range(30)}))
        engine.run(f"CREATE TABLE {self.other}.songs AS SELECT id + 1 AS id, genre, mood, tempo FROM songs")
        engine.run(f"CREATE TABLE {self.other}.plays AS SELECT song_id + 60 AS song_id FROM plays")

    @contextmanager
    def in_other(self):
        with closing(self.engine.connect()) as connection:
            use = "SET search_path = {}, public" if self.engine.name == "postgres" else "USE {}"
            (connection.cursor() if self.engine.name == "mysql" else connection).execute(
                use.format(self.other)
            )
            yield pcquery.connect(connection)


@pytest.fixture
def tenants(engine):
    yield (tenants := Tenants(engine))
    if engine.name == "mysql":
        engine.run(f"DROP SCHEMA {tenants.other}")


def edit_origin(engine, change):
    [(text,)] = engine.run("SELECT document FROM pcquery_concepts")
    change((document := json.loads(text))["origin"])
    engine.run(f"UPDATE pcquery_concepts SET document = {engine.mark}", [[json.dumps(document)]])


def create(engine, rule=PLAYED, is_old=False):
    with pcquery.connect(engine.target) as db:
        db.create_view("v", rule, table="songs")
    if is_old:  # Releases 0.1 and 0.2 stored only the names.
        edit_origin(engine, lambda origin: origin.pop("binding"))


@schemas
@ages
def test_a_view_is_read_and_corrected_on_its_own_tables(engine, tenants, is_old):
    create(engine, is_old=is_old)
    with tenants.in_other() as db:
        assert db.check(tenants.view)["ok"] and db.explain(tenants.view)["selected"] == len(PLAYED_IDS)
        db.refine(tenants.view, remove=[8])
        asked = []
        db.audit(tenants.view, ask=lambda row: asked.append(row["key"]["id"]) or True)
    assert engine.ids("v") == sorted(asked) == [2, 14, 20, 26]
    with tenants.in_other() as db:
        db.refine(tenants.view, undo=True)
        db.create_view(tenants.view, db.concept(tenants.view), replace=True)
    assert engine.ids("v") == PLAYED_IDS
    with tenants.in_other() as db:
        db.create_view(tenants.view, f"{PLAYED} AND id < 10", replace=True)
    assert engine.ids("v") == [2, 8]


@schemas
@pytest.mark.parametrize(
    "examples",
    [
        {"positives": "liked"},
        {"positives": "SELECT id FROM liked"},
        {"positives_where": "id IN (SELECT id FROM liked)"},
    ],
    ids=["table", "query", "predicate"],
)
def test_relearning_reads_the_views_own_examples_and_links(engine, tenants, examples):
    engine.run("CREATE TABLE liked AS SELECT id FROM songs WHERE genre = 'rock' AND id < 150")
    engine.run(f"CREATE TABLE {tenants.other}.liked AS SELECT id FROM songs WHERE genre = 'pop'")
    with pcquery.connect(engine.target) as db:
        db.create_view("v", db.learn("songs", **examples, key="id", links=["plays.song_id=songs.id"]))
    engine.run("INSERT INTO liked VALUES (296)")
    with tenants.in_other() as db:
        db.refine(tenants.view, refresh=True)
        concept = db.concept(tenants.view)
    assert [key for (key,) in concept.origin.examples.values] == engine.ids("liked")
    assert (concept.origin.table, [link.child for link in concept.report.links]) == ("songs", ["plays"])
    assert engine.ids("v") == list(range(2, 300, 6))


@schemas
def test_undo_goes_back_to_the_table_that_the_version_had(engine, tenants):
    create(engine)
    with tenants.in_other() as db:
        db.create_view(tenants.view, PLAYED, replace=True, table="songs")
    assert engine.ids("v") == [63, 69, 75, 81, 87]
    with tenants.in_other() as db:
        db.refine(tenants.view, undo=True)
    assert engine.ids("v") == PLAYED_IDS


@schemas
def test_a_concept_that_leaves_its_view_is_portable(engine, tenants, tmp_path):
    create(engine)
    with pcquery.connect(engine.target) as db:
        (concept := db.concept("v")).save(tmp_path / "saved.json")
    (tmp_path / "copied.json").write_text(engine.run("SELECT document FROM pcquery_concepts")[0][0])
    assert "binding" not in (tmp_path / "saved.json").read_text()
    for number, given in enumerate([concept, *map(pcquery.load, tmp_path.glob("*.json"))]):
        with tenants.in_other() as db:
            db.create_view(f"copy_{number}", given)
        assert engine.ids(f"{tenants.other}.copy_{number}") == [63, 69, 75, 81, 87]


@schemas
@ages
def test_a_table_that_is_gone_is_not_replaced_by_its_namesake(engine, tenants, is_old):
    create(engine, is_old=is_old)
    engine.run("ALTER TABLE songs RENAME TO tunes")
    with tenants.in_other() as db:
        assert not db.check(tenants.view)["ok"]
        with pytest.raises(InputError, match="no table"):
            db.refine(tenants.view, remove=[9])


@pytest.mark.parametrize("engine", [*FILES, *SERVERS], indirect=True)
def test_check_notices_a_view_of_another_table_with_the_same_rows(stocked):
    create(stocked, "genre = 'rock'")
    stocked.run("CREATE TABLE twin AS SELECT * FROM songs")
    edit_origin(stocked, lambda origin: origin.update(table="twin"))
    with pcquery.connect(stocked.target) as db:
        assert "songs', and its concept does not" in db.check("v")["problems"][0]["message"]
        with pytest.raises(DatabaseError, match="its concept does not"):
            db.refine("v", remove=[2])


@pytest.mark.parametrize("engine", FILES, indirect=True)
@ages
@pytest.mark.parametrize("made_as", [None, "first"])
def test_a_file_keeps_its_tables_under_any_alias(engine, is_old, made_as):
    @contextmanager
    def attached(alias):
        with closing((duckdb if engine.name == "duckdb" else sqlite3).connect(":memory:")) as connection:
            connection.execute(f"ATTACH '{engine.target}' AS {alias}")
            connection.execute("CREATE TABLE songs AS SELECT 8 AS id, 'rock' AS genre")
            connection.execute("CREATE TABLE plays AS SELECT 8 AS song_id")
            yield pcquery.connect(connection)

    engine.load("songs", songs(300))
    engine.load("plays", pa.table({"song_id": range(30)}))
    if made_as:
        with attached(made_as) as db:
            db.create_view("first.v", PLAYED.replace("plays", "first.plays"), table="first.songs")
    else:
        create(engine)
    if is_old:
        edit_origin(engine, lambda origin: origin.pop("binding"))
    with attached("second") as db:
        assert db.check("second.v")["ok"]
        db.refine("second.v", remove=[8])
    with pcquery.connect(engine.target) as db:
        db.refine("v", remove=[14])
        assert db.check("v")["ok"]
    assert engine.ids("v") == [2, 20, 26]


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
@ages
def test_a_renamed_schema_and_a_temporary_namesake_change_nothing(stocked, is_old):
    create(stocked, "genre = 'rock' AND id < 10", is_old)
    stocked.run("ALTER SCHEMA public RENAME TO shop")
    with stocked.connect() as connection:
        connection.execute("SET search_path = shop; CREATE TEMP TABLE songs AS SELECT * FROM songs LIMIT 0")
        pcquery.connect(connection).refine("v", remove=[2])
    assert stocked.ids("shop.v") == [8]


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_spark_keeps_its_table_and_its_columns(stocked):
    view, db = f"{stocked.database}.v", pcquery.connect(stocked.target)
    db.create_view("v", "genre = 'rock' AND id < 10", table="songs")
    stocked.run("ALTER TABLE songs ADD COLUMN secret STRING")
    stocked.run("USE default")
    db.refine(view, never={"id": 2})
    assert stocked.run(f"SELECT * FROM {view}") == [tuple(songs().to_pylist()[8].values())]
