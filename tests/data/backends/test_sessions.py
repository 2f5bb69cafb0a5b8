"""A session's settings change no result, `read_only` holds in the engine, and Ctrl-C stops a query."""

import os
import signal
import threading
import time
from contextlib import closing

import pytest

import pcquery
from pcquery.data.sampling import sample_of
from pcquery.errors import PCQueryError
from tests.data.backends.engines import SLOW, SLOW_IDS, opened
from tests.data.backends.test_servers import mysql, postgres, servers

ODD_POSTGRES = {
    "DateStyle": "German, DMY",
    "IntervalStyle": "sql_standard",
    "extra_float_digits": "-9",
    "standard_conforming_strings": "off",
    "bytea_output": "escape",
    "client_encoding": "LATIN1",
    "quote_all_identifiers": "on",
    "default_transaction_isolation": "serializable",
    "TimeZone": "Asia/Kathmandu",
    "lock_timeout": "77s",
}
TEXT = "a\\'ü漢"
RULE = f"note = '{TEXT.replace(chr(39), chr(39) * 2)}' AND share > 0.30000000001 AND NOT id IN (9)"


def fill(engine, moment):
    engine.run(
        f"CREATE TABLE t (id INT PRIMARY KEY, note CHAR(9), share DOUBLE PRECISION, seen {moment} NULL)"
    )
    rows = [(n, TEXT if n < 5 else "", 0.3 + n * 1e-11, f"2024-03-0{n + 1} 10:00:00") for n in range(8)]
    engine.run("INSERT INTO t VALUES (%s, %s, %s, %s)", rows)
    with opened(engine.target) as views:
        source = views.tables.source("t")
        return sample_of(source, 10), sample_of(source, 4, key=source.schema.names)


def correct(target, samples):
    with opened(target) as views:
        source = views.tables.source("t")
        assert (sample_of(source, 10), sample_of(source, 4, key=source.schema.names)) == samples
    with pcquery.connect(target) as db:
        db.create_view("v", RULE, table="t")
        db.refine("v", remove=[3])
    with pcquery.connect(target, read_only=True) as db:
        assert db.check("v")["ok"]


def assert_corrected(engine):
    assert engine.ids("v") == [2, 4]
    with pcquery.connect(engine.target) as db:
        assert db.check("v")["ok"] and TEXT in db.concept("v").rule.feature("note").values


@postgres
@pytest.mark.parametrize("way", ["url", "autocommit", "idle", "transaction"])
def test_postgres_settings(engine, way):
    samples = fill(engine, "TIMESTAMPTZ")
    settings = [f"{name} = '{value}'" for name, value in ODD_POSTGRES.items()]
    if way == "url":
        engine.run("; ".join(f"ALTER DATABASE {engine.database} SET {setting}" for setting in settings))
        correct(engine.target, samples)
        engine.run(f"ALTER DATABASE {engine.database} RESET ALL")
    else:
        with engine.connect(autocommit=way == "autocommit") as connection:
            connection.execute("; ".join(f"SET {setting}" for setting in settings))
            before = connection.execute("SHOW ALL").fetchall()
            if way == "idle":
                connection.commit()
            status = connection.info.transaction_status
            correct(connection, samples)
            assert connection.info.transaction_status == status
            after = connection.execute("SHOW ALL").fetchall()
            assert {row[0] for row in {*before} ^ {*after}} <= {"transaction_isolation"}
    assert_corrected(engine)


@mysql
@pytest.mark.parametrize("autocommit", [True, False])
def test_mysql_settings(engine, autocommit):
    samples = fill(engine, "TIMESTAMP")
    modes = "ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH"
    if "MariaDB" in engine.run("SELECT VERSION()")[0][0]:
        modes += ",ORACLE,EMPTY_STRING_IS_NULL"
    with closing(engine.connect(autocommit)) as connection, connection.cursor() as cursor:

        def variables():
            cursor.execute(
                "SELECT @@sql_mode, @@sql_select_limit, @@character_set_client, @@character_set_results, "
                "@@collation_connection, @@lock_wait_timeout"
            )
            return cursor.fetchall(), connection.encoding, connection.use_unicode

        connection.set_character_set("latin1", "latin1_german1_ci")
        connection.use_unicode = False
        cursor.execute(
            f"SET sql_select_limit = 2, time_zone = '+05:45', sql_safe_updates = 1, sql_mode = '{modes}'"
        )
        before = variables()
        correct(connection, samples)
        assert variables() == before
    assert_corrected(engine)


def with_writing_function(engine, connection):
    """Make `logged` a function that writes, and return a query for the number of its writes."""
    if engine.name == "duckdb":
        connection.execute("CREATE SEQUENCE log; CREATE MACRO logged(n) AS n + 0 * nextval('log')")
        return "SELECT nextval('log') - 1"
    engine.run("CREATE TABLE log (n INT)")
    if engine.name == "sqlite":
        connection.create_function(
            "logged", 1, lambda n: connection.execute("INSERT INTO log VALUES (1)") and n
        )
    elif engine.name == "postgres":
        engine.run(
            "CREATE FUNCTION logged(BIGINT) RETURNS INT LANGUAGE sql "
            "AS 'INSERT INTO log VALUES ($1) RETURNING n'"
        )
    else:
        engine.run(
            "CREATE FUNCTION logged(n INT) RETURNS INT DETERMINISTIC "
            "BEGIN INSERT INTO log VALUES (n); RETURN n; END"
        )
    return "SELECT count(*) FROM log"


def try_to_write(target):
    """Return how many of the ways to run a person's SQL were refused."""
    refused = 0
    with pcquery.connect(target, read_only=True) as db:
        for examples in (
            {"positives": "SELECT logged(id) AS id FROM songs WHERE id < 3"},
            {"positives_where": "logged(id) < 3"},
        ):
            try:
                db.learn("songs", **examples, key="id")
            except PCQueryError as error:
                refused += "read" in str(error).lower()
    return refused


@servers
def test_read_only_holds_on_a_server(stocked):
    writes = with_writing_function(stocked, None)
    assert (try_to_write(stocked.target), stocked.run(writes)) == (2, [(0,)])


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
@servers
@pytest.mark.parametrize("way", ["autocommit", "idle", "transaction"])
def test_read_only_holds_on_the_callers_connection_and_leaves_it_writable(stocked, way):
    writes = with_writing_function(stocked, None)
    with closing(stocked.connect(autocommit=way == "autocommit")) as connection:
        if way == "transaction":
            connection.cursor().execute("INSERT INTO log VALUES (-1)")
        try_to_write(connection)
        connection.cursor().execute("INSERT INTO log VALUES (-2)")
        connection.commit()
    assert stocked.run(writes) == [(2 if way == "transaction" else 1,)]


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"], indirect=True)
def test_read_only_holds_on_a_file_that_is_open_for_writing(stocked):
    with closing(stocked.connect()) as connection:
        writes = with_writing_function(stocked, connection)
        try_to_write(connection)
        if stocked.name == "duckdb":  # The process has the file open for writing, and so pcquery has too.
            assert try_to_write(stocked.target) == 2
        assert connection.execute(writes).fetchall() == [(0,)]
        connection.execute("DELETE FROM songs")


@postgres
def test_adbc_is_held_to_read_only_too(stocked):
    from adbc_driver_postgresql import dbapi

    writes = with_writing_function(stocked, None)
    with dbapi.connect(stocked.target, autocommit=True) as connection:
        assert (try_to_write(connection), stocked.run(writes)) == (2, [(0,)])


@mysql
@pytest.mark.parametrize("is_callers", [False, True])
def test_ctrl_c_ends_the_query_on_the_server(stocked, is_callers):
    endless = "SELECT max(a.id ^ b.id ^ c.id ^ d.id) AS id FROM songs a, songs b, songs c, songs d"
    running = (
        "SELECT id FROM information_schema.processlist "
        "WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info LIKE '%pcquery_examples%'"
    )

    def press_when_running():
        while not stocked.run(running):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pcquery.connect(stocked.connect(autocommit=False) if is_callers else stocked.target) as db:
            threading.Thread(target=press_when_running, daemon=True).start()
            with pytest.raises(KeyboardInterrupt):
                db.learn("songs", endless)
            assert any(time.sleep(0.02) or not stocked.run(running) for _ in range(500))
            if not is_callers:
                assert db.create_view("slow", SLOW, table="songs").report.selected == len(SLOW_IDS)
    finally:
        signal.signal(signal.SIGINT, handler)
        for (session,) in stocked.run(running):
            stocked.run(f"KILL {session}")
