"""A correction changes a view's rows, and leaves its columns and all that hangs on it."""

from contextlib import closing

import pytest

import pcquery
from pcquery.errors import DatabaseError
from pcquery.views import writing
from tests.data.backends.engines import FILES, SERVERS, SLOW, SLOW_IDS
from tests.data.backends.test_servers import mysql, postgres, servers
from tests.views.test_rights import create, problems, reader, secure  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
COLUMNS = ["id", "genre", "mood", "tempo"]


def columns(engine):
    with closing(engine.connect()) as connection:
        (cursor := connection.cursor()).execute("SELECT * FROM slow")
        return [column[0] for column in cursor.description]


def refine(target, **correction):
    with pcquery.connect(target) as db:
        db.refine("slow", **(correction or {"remove": [SLOW_IDS[0]]}))


def create_ranked(engine, **options):
    with pcquery.connect(engine.target) as db:
        db.create_view(
            "slow", db.learn("songs", SLOW_IDS[::2], key="id"), replace=True, ranked=True, **options
        )


@servers
@pytest.mark.parametrize("top", [None, 20])
def test_a_new_column_stays_out_even_if_a_ban_tests_it(stocked, top):
    if top:
        create_ranked(stocked, top=top)
    else:
        create(stocked)
    before, first = columns(stocked), stocked.ids("slow")[0]
    stocked.run("CREATE VIEW onward AS SELECT * FROM slow")
    stocked.run("ALTER TABLE songs ADD secret VARCHAR(9) DEFAULT 'plain'")
    stocked.run(f"UPDATE songs SET secret = 'it''s' WHERE id = {first}")
    for correction, has_first in ({"never": {"secret": "it's"}}, False), ({"undo": True}, True):
        refine(stocked.target, **correction)
        assert (columns(stocked), first in stocked.ids("onward")) == (before, has_first)
        assert problems(stocked.target) == []
    stocked.run("DROP VIEW onward")
    create(stocked, "tempo < 70")
    assert "secret" in columns(stocked)


@postgres
def test_check_compares_a_view_that_lacks_a_tested_column(stocked):
    create(stocked)
    stocked.run("ALTER TABLE songs ADD secret INT; UPDATE songs SET secret = id")
    refine(stocked.target, never={"secret": SLOW_IDS[0]})
    [(definition,)] = stocked.run("SELECT definition FROM pcquery_concepts")
    stocked.run(
        f"CREATE OR REPLACE VIEW slow AS {definition.replace(f'<> {SLOW_IDS[0]}', f'<> {SLOW_IDS[1]}')}"
    )
    stocked.run("UPDATE pcquery_concepts SET definition = pg_get_viewdef('slow')")
    assert len(stocked.ids("slow")) == len(SLOW_IDS) - 1
    assert "no longer selects" in problems(stocked.target)[0]


@servers
def test_a_renamed_column_keeps_its_name_in_the_view(stocked):
    create(stocked)
    stocked.run("ALTER TABLE songs RENAME COLUMN tempo TO bpm")
    refine(stocked.target)
    assert (columns(stocked), stocked.ids("slow"), problems(stocked.target)) == (COLUMNS, SLOW_IDS[1:], [])


@mysql
def test_a_dropped_column_does_not_let_a_new_one_in(stocked):
    create(stocked, "genre = 'rock'")
    stocked.run("ALTER TABLE songs DROP tempo, ADD salary BIGINT")
    with pytest.warns(pcquery.PCQueryWarning, match="lost 'tempo'"):
        refine(stocked.target, remove=[2])
    assert columns(stocked) == COLUMNS[:-1]


@postgres
@pytest.mark.parametrize("is_replaced", [False, True])
def test_postgres_keeps_what_hangs_on_a_view(stocked, reader, is_replaced):  # noqa: F811
    create_ranked(stocked)
    stocked.run(
        f"ALTER VIEW slow OWNER TO {reader[0]}; ALTER VIEW slow SET (security_barrier); "
        "GRANT SELECT (id) ON slow TO PUBLIC; ALTER VIEW slow ALTER tempo SET DEFAULT 80; "
        "CREATE FUNCTION ignore() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; "
        "CREATE TRIGGER t INSTEAD OF INSERT ON slow FOR EACH ROW EXECUTE FUNCTION ignore(); "
        "CREATE RULE r AS ON DELETE TO slow DO INSTEAD NOTHING; COMMENT ON TRIGGER t ON slow IS 'a'; "
        "COMMENT ON RULE r ON slow IS 'b'; COMMENT ON COLUMN slow.mood IS 'c'; "
        "ALTER TABLE songs ADD note TEXT"
    )
    state = """
        SELECT relowner, reloptions, col_description(c.oid, 3),
               has_column_privilege('public', c.oid, 'id', 'SELECT'),
               obj_description(t.oid), obj_description(r.oid), pg_get_expr(adbin, adrelid)
        FROM pg_class c JOIN pg_trigger t ON tgrelid = c.oid JOIN pg_attrdef ON adrelid = c.oid
        JOIN pg_rewrite r ON ev_class = c.oid AND rulename = 'r'
    """
    [before] = stocked.run(state)
    if is_replaced:
        create_ranked(stocked)
    else:
        refine(stocked.target)
    assert stocked.run(state) == [before] and all(before)
    assert ("note" in columns(stocked)) == is_replaced


@postgres
def test_a_replace_that_would_break_a_dependent_view_is_refused(stocked):
    create_ranked(stocked)
    stocked.run("CREATE VIEW onward AS SELECT * FROM slow")
    with pytest.raises(DatabaseError, match="depends on it"):
        create(stocked, ranked=False)
    assert stocked.ids("onward") == stocked.ids("slow")


@postgres
def test_a_correction_does_not_decide_about_row_level_security(stocked):
    create(stocked)
    secure(stocked)
    refine(stocked.target)
    assert stocked.run("SELECT reloptions FROM pg_class WHERE relname = 'slow'") == [(None,)]
    stocked.run("CREATE TABLE plays AS SELECT id AS song_id, mood AS place FROM songs")
    stocked.run("ALTER TABLE plays ENABLE ROW LEVEL SECURITY")
    with pytest.raises(DatabaseError, match="past its row-level security"):
        refine(stocked.target, never={"plays.place": "dark"})


@servers
def test_a_correction_that_the_views_owner_could_not_run_is_refused(stocked, reader):  # noqa: F811
    create(stocked)
    give_away(stocked, reader[0])
    stocked.run("CREATE TABLE plays AS SELECT id AS song_id, mood AS place FROM songs")
    with pytest.raises(DatabaseError):
        refine(stocked.target, never={"plays.place": "dark"})
    assert (stocked.ids("slow"), problems(stocked.target)) == (SLOW_IDS, [])


def give_away(engine, user):
    if engine.name == "postgres":
        engine.run(f"ALTER VIEW slow OWNER TO {user}")
    else:
        [(query,)] = engine.run("SELECT definition FROM pcquery_concepts")
        engine.run(f"ALTER DEFINER = {user} VIEW slow AS {query}")


@mysql
def test_mysql_keeps_the_definer_or_refuses(stocked, reader):  # noqa: F811
    create(stocked)
    stocked.run(f"GRANT ALL ON {stocked.database}.* TO {reader[0]}")
    with pytest.raises(DatabaseError, match="has the definer"):
        refine(reader[1])
    assert (stocked.ids("slow"), problems(stocked.target)) == (SLOW_IDS, [])
    give_away(stocked, reader[0])
    refine(stocked.target)
    [(definer,)] = stocked.run("SELECT definer FROM information_schema.views WHERE table_schema = DATABASE()")
    assert (definer, stocked.ids("slow")) == (reader[0].replace("'", ""), SLOW_IDS[1:])


@mysql
def test_a_view_that_the_server_garbled_is_taken_back(stocked, monkeypatch):
    stocked.run("UPDATE songs SET genre = 'it''s é😀' WHERE genre = 'soul'")
    create(stocked, SLOW.replace("soul", "it''s é😀"))
    selection = writing.selection
    monkeypatch.setattr(writing, "selection", lambda *given: selection(*given).replace("< 100", "< 90"))
    with pytest.raises(DatabaseError, match="would not select"):
        refine(stocked.target)
    assert (stocked.ids("slow"), problems(stocked.target)) == (SLOW_IDS, [])


@mysql
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_view_whose_writer_died_is_known_by_its_rows(stocked, monkeypatch, is_edited):
    create(stocked)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(
            writing.Draft,
            "_confirm",
            lambda *given: patch.setattr("pcquery.data.backends.mysql.MySQL.definition", die),
        )
        refine(stocked.target)
    if is_edited:
        stocked.run("ALTER VIEW slow AS SELECT * FROM songs WHERE id = 1")
        with pytest.raises(DatabaseError, match="changed outside"):
            refine(stocked.target, remove=[SLOW_IDS[1]])
    else:
        refine(stocked.target, remove=[SLOW_IDS[1]])
    assert stocked.ids("slow") == ([1] if is_edited else SLOW_IDS[2:])


def die(*arguments):
    raise SystemExit


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_sqlite_keeps_triggers(stocked):
    create(stocked)
    stocked.run(
        "create trigger gone INSTEAD OF DELETE ON slow BEGIN DELETE FROM songs WHERE id = old.id; END"
    )
    with closing(stocked.connect()) as connection:
        connection.execute("CREATE TEMP TRIGGER still INSTEAD OF UPDATE ON slow BEGIN SELECT 1; END")
        refine(connection)
        connection.executescript("UPDATE slow SET tempo = 0; DELETE FROM slow")
    assert set(SLOW_IDS) & set(stocked.ids("songs")) == {SLOW_IDS[0]}


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_duckdb_keeps_comments_on_columns_and_on_the_macro(stocked):
    create(stocked)
    stocked.run("COMMENT ON COLUMN slow.mood IS 'a'; COMMENT ON MACRO is_slow IS 'b'")
    refine(stocked.target)
    comments = (
        "SELECT comment FROM duckdb_columns() UNION SELECT comment FROM duckdb_functions() WHERE NOT internal"
    )
    assert set(stocked.run(comments)) == {("a",), ("b",), (None,)}


@pytest.mark.parametrize("engine", [*FILES, *SERVERS], indirect=True)
def test_a_dependent_view_follows(stocked):
    create(stocked)
    stocked.run("CREATE VIEW onward AS SELECT id FROM slow")
    refine(stocked.target)
    assert stocked.ids("onward") == SLOW_IDS[1:]


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_a_mismatch_in_the_callers_transaction_is_taken_back(stocked, monkeypatch):
    create(stocked)
    monkeypatch.setattr(writing, "agrees", lambda *given: False)
    with stocked.connect() as connection:
        connection.execute("BEGIN")
        with pytest.raises(DatabaseError, match="would not select"):
            refine(connection)
        connection.execute("COMMIT")
    assert (stocked.ids("slow"), problems(stocked.target)) == (SLOW_IDS, [])
