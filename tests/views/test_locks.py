"""A correction on a server, while others read the view."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import pcquery
from pcquery.data.backends import base
from pcquery.data.backends.postgres import Postgres
from pcquery.errors import DatabaseError
from pcquery.views import verify
from tests.data.backends.engines import SLOW_IDS
from tests.data.backends.test_servers import postgres, servers
from tests.views.statements import record_statements
from tests.views.test_corrections import refine
from tests.views.test_rights import create, problems

_WAITING = {
    "postgres": "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND wait_event_type = 'Lock'",
    "mysql": "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() "
    "AND state LIKE '%metadata lock'",
}


@pytest.fixture
def dashboard(stocked, monkeypatch):
    """Return a connection that has read the view, and has left its transaction open."""
    monkeypatch.setattr(Postgres, "lock_wait", 0.1)
    create(stocked)
    with closing(stocked.connect(autocommit=False)) as connection:
        connection.cursor().execute("SELECT count(*) FROM slow")
        yield connection


@servers
def test_readers_pass_a_correction_that_waits(stocked, dashboard):
    with ThreadPoolExecutor() as threads:
        try:
            correction = threads.submit(refine, stocked.target)
            while not (correction.done() or stocked.run(_WAITING[stocked.name])[0][0]):
                time.sleep(0.01)
            assert threads.submit(stocked.ids, "slow").result(30) == SLOW_IDS
        finally:
            dashboard.rollback()
        correction.result()
    assert (stocked.ids("slow"), problems(stocked.target)) == (SLOW_IDS[1:], [])


@servers
def test_a_correction_gives_up_in_the_end(stocked, dashboard, monkeypatch):
    monkeypatch.setattr(base, "_PATIENCE", 0)
    with pytest.raises(DatabaseError, match="keeps the view in use"):
        refine(stocked.target)
    assert stocked.run("SELECT history, pending FROM pcquery_concepts") == [("[]", None)]


@servers
def test_nothing_is_locked_or_written_until_the_rows_are_verified(stocked, monkeypatch):
    create(stocked)
    sent, passing_in, seen = record_statements(stocked, monkeypatch), verify.passing_in, []
    monkeypatch.setattr(verify, "passing_in", lambda *given: seen.extend(sent) or passing_in(*given))
    refine(stocked.target)
    words = ("BEGIN", "CREATE", "UPDATE", "_LOCK(")
    assert seen and not [sql for sql in seen if any(word in str(sql).upper() for word in words)]


@postgres
def test_a_column_that_changes_after_the_verifying_is_noticed(stocked, monkeypatch):
    passing_in = verify.passing_in
    change = "CREATE EXTENSION citext; ALTER TABLE songs ALTER genre TYPE citext"
    monkeypatch.setattr(verify, "passing_in", lambda *given: stocked.run(change) or passing_in(*given))
    with pcquery.connect(stocked.target) as db, pytest.raises(DatabaseError, match="changed meanwhile"):
        db.create_view("jazz", "genre = 'jazz'", table="songs")
