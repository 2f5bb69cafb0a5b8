"""Whose rights a view runs with, and what a replace keeps."""

import pytest

import pcquery
from pcquery.data.backends.postgres import Postgres
from pcquery.errors import DatabaseError
from pcquery.views.definitions import mean_the_same
from tests.data.backends.engines import SERVERS, SLOW, SLOW_IDS, opened
from tests.data.backends.test_servers import as_user, mysql, postgres, servers


@pytest.fixture
def reader(stocked):
    """A second user who may read the songs: the name for GRANT, and a URL."""
    name, is_postgres = f"reader_{stocked.database}", stocked.name == "postgres"
    user = name if is_postgres else f"{name}@'127.0.0.1'"
    stocked.run(f"CREATE USER {user} {'PASSWORD' if is_postgres else 'IDENTIFIED BY'} 'secret'")
    stocked.run(f"GRANT SELECT ON songs TO {user}")
    yield user, as_user(stocked, name, "secret")
    if is_postgres:
        stocked.run(f"DROP OWNED BY {user} CASCADE")
    stocked.run(f"DROP USER {user}")


def create(engine, rule=SLOW, **options):
    with pcquery.connect(engine.target) as db:
        db.create_view("slow", rule, replace=True, table="songs", **options)


def problems(target):
    with pcquery.connect(target) as db:
        return [each["message"] for each in db.check("slow")["problems"]]


def secure(engine):
    engine.run("ALTER TABLE songs ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON songs USING (id < 100)")


@postgres
def test_a_view_does_not_pass_row_level_security(stocked, reader):
    create(stocked)
    secure(stocked)
    assert "row-level security" in problems(stocked.target)[0]
    create(stocked)
    stocked.run(f"GRANT SELECT ON slow TO {reader[0]}")
    with pcquery.connect(stocked.target) as db:
        db.refine("slow", remove=[SLOW_IDS[0]])
    with opened(reader[1]) as views:
        assert views.tables.source("slow").count() == sum(key < 100 for key in SLOW_IDS[1:])
    assert problems(stocked.target) == []


@postgres
def test_an_old_server_gets_no_view_past_row_level_security(stocked, monkeypatch):
    monkeypatch.setattr(Postgres, "_version", lambda self: 140_000)
    secure(stocked)
    with pytest.raises(DatabaseError, match="Before PostgreSQL 15"):
        create(stocked)
    with pytest.raises(DatabaseError, match="needs PostgreSQL 15"):
        create(stocked, reader_rights=True)


@postgres
@pytest.mark.parametrize("change", ["SELECT 1", "ALTER TABLE songs RENAME mood TO feel"])
def test_postgres_keeps_options_and_grants(stocked, reader, change):
    create(stocked, reader_rights=True)
    stocked.run(
        f"ALTER VIEW slow SET (security_barrier); COMMENT ON VIEW slow IS 'it''s slow'; {change}; "
        f"GRANT SELECT ON slow TO {reader[0]} WITH GRANT OPTION; GRANT UPDATE (tempo) ON slow TO PUBLIC"
    )
    state = (
        "SELECT reloptions, relacl::text, obj_description(oid), "
        "has_column_privilege('public', 'slow', 'tempo', 'UPDATE') FROM pg_class WHERE relname = 'slow'"
    )
    before = stocked.run(state)
    create(stocked, "tempo < 70")
    assert stocked.run(state) == before and "security_invoker=true" in before[0][0]


@mysql
def test_mysql_keeps_options(stocked):
    create(stocked, reader_rights=True)
    state = "SELECT security_type, check_option FROM information_schema.views WHERE table_schema = DATABASE()"
    [(query,)] = stocked.run("SELECT definition FROM pcquery_concepts")
    assert stocked.run(state) == [("INVOKER", "NONE")]
    stocked.run(f"ALTER ALGORITHM=MERGE SQL SECURITY INVOKER VIEW slow AS {query} WITH LOCAL CHECK OPTION")
    create(stocked, "tempo < 70")
    assert stocked.run(state) == [("INVOKER", "LOCAL")]
    assert "ALGORITHM=MERGE" in stocked.run("SHOW CREATE VIEW slow")[0][1]


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_duckdb_keeps_a_comment(stocked):
    create(stocked)
    stocked.run("COMMENT ON VIEW slow IS 'for the lobby'")
    create(stocked, "tempo < 70")
    assert stocked.run("SELECT comment FROM duckdb_views() WHERE view_name = 'slow'") == [("for the lobby",)]


@servers
def test_a_user_who_may_only_read_can_check(stocked, reader):
    create(stocked)
    for table in "slow", "pcquery_concepts":
        stocked.run(f"GRANT SELECT ON {table} TO {reader[0]}")
    assert problems(reader[1]) == []


@postgres
def test_a_second_user_is_told_which_grant_is_needed(stocked, reader):
    create(stocked)
    stocked.run(f"GRANT CREATE ON SCHEMA public TO {reader[0]}")
    with pcquery.connect(reader[1]) as db:
        with pytest.raises(DatabaseError, match="GRANT") as refusal:
            db.create_view("mine", SLOW, table="songs")
        stocked.run(str(refusal.value).partition("run: ")[2])
        db.create_view("mine", SLOW, table="songs")
    assert stocked.ids("mine") == SLOW_IDS


@pytest.mark.parametrize("engine", ["sqlite", *SERVERS[:1]], indirect=True)
def test_a_view_that_its_engine_rewrote_is_still_ours(stocked):
    create(stocked)
    stocked.run("ALTER TABLE songs RENAME COLUMN tempo TO bpm")
    stocked.run("ALTER TABLE songs RENAME TO tunes")
    with pcquery.connect(stocked.target) as db:
        db.create_view("slow", "bpm < 70", replace=True, table="tunes")
    assert stocked.ids("slow") == stocked.ids("tunes WHERE bpm < 70")


@postgres
def test_a_newer_server_spells_the_same_view_otherwise(stocked):
    old = "SELECT songs.id, songs.tempo FROM public.songs WHERE (songs.tempo < 100);"
    new = "SELECT id, tempo FROM public.songs WHERE (tempo < 100);"
    others = [new.replace("100", "101"), new.replace("(tempo", "(id"), new.replace("<", ">"), "SELECT ("]
    with opened(stocked.target) as views:
        found = [mean_the_same(old, each, views.backend, ("public",)) for each in (new, *others)]
    assert found == [True, False, False, False, False]
