"""What an operation remembers of a database, and when it forgets."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import pcquery
from pcquery.data.backends.cache import OperationCache, Topic
from pcquery.data.backends.opening import open_backend
from pcquery.data.tables import Tables
from pcquery.errors import DatabaseError
from pcquery.views.store import Entry, store_in
from tests.data.backends.engines import FILES, SERVERS, SLOW, SLOW_IDS, database_on
from tests.views.statements import record_statements

not_spark = pytest.mark.parametrize("engine", [*FILES, *SERVERS], indirect=True)
atomic = pytest.mark.parametrize("engine", [*FILES, "postgres"], indirect=True)
postgres = pytest.mark.parametrize("engine", ["postgres"], indirect=True)


@pytest.fixture
def sent(stocked, monkeypatch):
    return record_statements(stocked, monkeypatch)


@pytest.fixture
def backend(stocked, sent):
    with closing(open_backend(stocked.target, read_only=False)) as backend:
        yield backend


def look(backend):
    """Return the names of the tables, and the columns and size of one."""
    songs = Tables(backend).source("songs")
    return sorted(relation.name[-1] for relation in backend.relations()), songs.schema.names, songs.count()


def change_songs(engine):
    engine.run("ALTER TABLE songs RENAME COLUMN mood TO feel")
    engine.run("DELETE FROM songs WHERE id >= 100")
    engine.run("CREATE TABLE other (id INT)")


BEFORE = ["songs"], ["id", "genre", "mood", "tempo"], 1200
AFTER = ["other", "songs"], ["id", "genre", "feel", "tempo"], 100


@not_spark
def test_answers_last_until_the_outermost_operation_ends(stocked, backend, sent):
    with backend.operation():
        with backend.operation():
            assert look(backend) == BEFORE
        sent.clear()
        assert (look(backend), sent) == (BEFORE, [])
        change_songs(stocked)
    with backend.operation():
        assert look(backend) == AFTER


@not_spark
def test_nothing_is_kept_outside_an_operation(stocked, backend):
    with pytest.raises(ZeroDivisionError), backend.operation():
        look(backend)
        raise ZeroDivisionError
    assert look(backend) == BEFORE
    change_songs(stocked)
    assert look(backend) == AFTER


@not_spark
def test_taking_the_lock_shows_what_others_changed(stocked, backend):
    with backend.operation():
        assert look(backend) == BEFORE
        change_songs(stocked)
        with backend.transaction():
            assert look(backend) == AFTER


@pytest.mark.parametrize(
    ("engine", "change", "storage"),
    [
        ("duckdb", "ALTER TABLE songs ALTER genre TYPE TEXT COLLATE NOCASE", (b"collated", None)),
        ("sqlite", "UPDATE songs SET tempo = '' WHERE id = 1", (None, b"mixed")),
    ],
    indirect=["engine"],
)
@pytest.mark.parametrize("on_same_connection", [False, True])
def test_columns_outlast_the_lock_only_if_unchanged(stocked, backend, change, storage, on_same_connection):
    def storages():
        schema = Tables(backend).source("songs").schema
        return tuple(
            (schema.field(name).metadata or {}).get(b"pcquery.storage") for name in ("genre", "tempo")
        )

    with backend.operation():
        assert storages() == (None, None)
        (backend.connection.execute if on_same_connection else stocked.run)(change)
        with backend.transaction():
            assert storages() == storage


@not_spark
def test_our_own_changes_are_seen_at_once(backend):
    with backend.operation():
        store = store_in(backend, backend.home())
        assert (look(backend), store.names()) == (BEFORE, [])
        backend.rows("DELETE FROM songs WHERE id >= 100")
        assert look(backend)[2] == 100
        for document in "first", "second":
            store.write(Entry("v", "songs", "", document))
            assert (store.names(), store.read("v").document) == (["v"], document)
        store.delete("v")
        assert (look(backend)[0], store.read("v")) == (["pcquery_concepts", "songs"], None)


@atomic
def test_what_was_rolled_back_is_forgotten(backend):
    with backend.operation():
        store = store_in(backend, backend.home())
        with pytest.raises(KeyboardInterrupt), backend.transaction():
            backend.rows("DELETE FROM songs")
            store.write(Entry("v", "songs", "", "{}"))
            assert (look(backend)[2], store.names()) == (0, ["v"])
            raise KeyboardInterrupt
        assert (look(backend), store.names()) == (BEFORE, [])


@not_spark
def test_a_correction_made_during_the_questions_stands(stocked, backend):
    def ask(row):
        with pcquery.connect(stocked.target) as other:
            other.refine("slow", remove=[SLOW_IDS[0]])
        return True

    db = database_on(backend)
    db.create_view("slow", SLOW, table="songs")
    with backend.operation(), pytest.raises(DatabaseError, match="meanwhile"):
        db.audit("slow", ask=ask, questions=1)
    assert stocked.ids("slow") == SLOW_IDS[1:]


@not_spark
def test_a_view_replaced_by_hand_during_an_operation_stands(stocked, backend):
    db = database_on(backend)
    db.create_view("slow", SLOW, table="songs")
    with backend.operation():
        assert db.check("slow")["ok"]
        stocked.run("DROP VIEW slow")
        stocked.run("CREATE VIEW slow AS SELECT * FROM songs WHERE id = 1")
        with pytest.raises(DatabaseError, match="changed outside"):
            db.refine("slow", remove=[SLOW_IDS[0]])
    assert stocked.ids("slow") == [1]


def test_threads_and_connections_share_no_answers():
    cache, other = OperationCache(), OperationCache()

    def answer(cache, fresh):
        with cache.opened():
            return cache.get(Topic.SESSION, "question", lambda: fresh)

    with cache.opened(), ThreadPoolExecutor(1) as thread:
        assert answer(cache, "mine") == "mine"
        assert thread.submit(answer, cache, "theirs").result() == answer(other, "theirs") == "theirs"
        assert answer(cache, "later") == "mine"


@postgres
def test_a_failure_under_the_lock_undoes_no_earlier_write(stocked, backend):
    with backend.transaction():
        backend.rows("DELETE FROM songs WHERE id >= 100")
        with pytest.raises(DatabaseError):
            backend.rows("SELECT nope FROM songs")
        backend.rows("DELETE FROM songs WHERE id >= 50")
    assert stocked.ids("songs") == list(range(50))


@postgres
def test_a_definition_is_the_same_everywhere_and_changes_no_setting(stocked, backend):
    stocked.run("CREATE VIEW v AS SELECT id, TIMESTAMPTZ '2020-01-01 00:00Z' AS moment FROM songs")
    backend.rows("SET TimeZone = 'Asia/Tokyo'")

    def check_definition():
        definition = backend.definition(("public", "v"))
        assert "public.songs" in definition and "2020-01-01 00:00:00+00" in definition
        assert backend.rows("SELECT current_setting('TimeZone'), current_schema()") == [
            ("Asia/Tokyo", "public")
        ]

    check_definition()
    with backend.transaction():
        check_definition()
    with backend.connection.transaction():
        check_definition()
