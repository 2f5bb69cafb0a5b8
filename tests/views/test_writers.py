"""Processes that die in the middle of a change, and processes that write at once."""

import multiprocessing
import os
import signal
from itertools import count

import pytest

import pcquery
from tests.data.backends.engines import FILES, SERVERS, database_on, opened, songs

pytestmark = pytest.mark.parametrize("engine", [*FILES, *SERVERS], indirect=True)
processes = multiprocessing.get_context("forkserver")
_SLOW_TO_IMPORT = [
    *("pandas", "psycopg", "pymysql", "pcquery.api", "pcquery.data.where", "pcquery.views.file_tables"),
    *("pcquery.views.fitting", "pcquery.views.verify", "pcquery.sql.write.statements"),
    *(f"sqlglot.dialects.{name}" for name in ("duckdb", "sqlite", "postgres", "mysql")),
]
processes.set_forkserver_preload([*_SLOW_TO_IMPORT, __name__])
WRITES = ("CREATE", "DROP", "INSERT", "UPDATE", "DELETE", "COMMIT")


def replace_until_killed(target, predicate, fatal):
    with opened(target) as views, database_on(views.backend) as db:
        run, writes = views.backend.run, count(1)

        def run_then_die(sql):
            rows = run(sql)
            if sql.startswith(WRITES) and next(writes) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return rows

        views.backend.run = run_then_die
        db.create_view("v", predicate, replace=True)


def patiently(target):
    """One process at a time can have a DuckDB file, and the other is told so."""
    for _ in range(20):
        try:
            return pcquery.connect(target)
        except pcquery.PCQueryError as error:
            assert "is locked" in str(error)


def write(target, writer, start):
    start.wait()
    for turn in range(3):
        with patiently(target) as db:
            db.create_view(f"own_{writer}_{turn}", f"tempo < {70 + turn}", table="songs")
            db.create_view("shared", f"tempo > {100 + 10 * writer + turn}", replace=True, table="songs")


def agrees(engine, name):
    with opened(engine.target) as views, database_on(views.backend) as db:
        concept, drift = db.concept(name), views.fault(name)
    return drift is None and engine.ids(name) == concept.filter(songs())["id"].to_pylist()


def test_a_kill_after_any_write_leaves_one_view_with_its_own_document(stocked):
    with pcquery.connect(stocked.target) as db:
        db.create_view("v", "tempo < 70", table="songs")
    for fatal in range(1, 20):
        process = processes.Process(
            target=replace_until_killed, args=(stocked.target, f"tempo < {70 + fatal}", fatal)
        )
        process.start()
        process.join()
        assert agrees(stocked, "v")
        if process.exitcode != -signal.SIGKILL:
            break
    assert process.exitcode == 0
    assert fatal > 3


def test_two_writers_lose_nothing(stocked):
    start = processes.Barrier(2)
    writers = [processes.Process(target=write, args=(stocked.target, writer, start)) for writer in range(2)]
    for process in writers:
        process.start()
    for process in writers:
        process.join()
    assert [process.exitcode for process in writers] == [0, 0]
    with pcquery.connect(stocked.target) as db:
        names = db.concepts()
    assert len(names) == 7
    assert all(agrees(stocked, name) for name in names)
    assert (
        stocked.run("SELECT history FROM pcquery_concepts WHERE name = 'shared'")[0][0].count(
            "pcquery-concept"
        )
        == 5
    )
