"""The loadable extension, in DuckDB's real command line at the oldest and the newest version."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest

import pcquery
from pcquery.errors import InputError
from pcquery.plugin.extension import building, installing
from tests.data.backends.engines import SLOW_IDS, enabled, songs
from tests.sql.derived import derived_table
from tests.sql.hostile import hostile_table

pytestmark = pytest.mark.duckdb_cli
LEARN = "CALL pcquery.learn('songs', positives := 'liked', view := 'calm');"
# The engine needs minutes for these examples.
SLOW_LEARN = LEARN.replace("'liked'", "'SELECT max(hash(range)) % 1200 AS id FROM range(1e12::BIGINT)'")


def binary(environment):
    """Return the program itself, and not the Python script in front of it."""
    files = [
        Path(environment, "bin", "duckdb"),
        *Path(environment).glob("lib/*/site-packages/duckdb_cli/duckdb"),
    ]
    return str(files[-1])


def command(home, *words, **more):
    variables = {
        **os.environ,
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        **more,
    }
    return subprocess.run(
        [sys.executable, "-m", "pcquery", *words], env=variables, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Return a home folder in which `pcquery extension` has run."""
    enabled("duckdb_cli")
    result = command(folder := tmp_path_factory.mktemp("home"), "extension")
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="module")
def sanitized(home):
    """Return the relay as cc builds it with the sanitizers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(building, "find_spec", lambda name: None)
        library = building.compiled(["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"])
    (file := home / installing.FILE).write_bytes(
        building.signed(library, duckdb.sql("PRAGMA platform").fetchall()[0][0])[0]
    )
    return file


class Prompt:
    """This is a command line with the extension. Like a program with windows, it has no PATH."""

    def __init__(self, words, load, variables, path):
        self.words, self.load, self.variables, self.path = words, load, variables, path

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        words = [*self.words, "-init", os.devnull, "-list", "-noheader", self.path]
        self.process = subprocess.Popen(words, env=self.variables, text=True, cwd=self.path.parent, **pipes)
        return self.ask(self.load)

    def send(self, sql):
        self.process.stdin.write(f"{sql}\nSELECT 'the end';\n")
        self.process.stdin.flush()

    def read(self):
        lines = iter(self.process.stdout.readline, "")
        return "".join(iter(lambda: next(lines, "the end\n"), "the end\n")).strip()

    def ask(self, sql):
        self.send(sql)
        return self.read()

    def child(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        [pid] = " ".join(file.read_text() for file in tasks).split()
        return int(pid)

    def end(self):
        printed = self.process.communicate(timeout=30)[0]
        assert "Sanitizer" not in printed and self.process.returncode in (0, 1), printed


@pytest.fixture(params=["newest", "oldest", "sanitized"])
def prompt(request, home, tmp_path):
    with duckdb.connect(config={"storage_compatibility_version": "v1.4.0"}) as connection:
        connection.execute(
            f"ATTACH '{tmp_path / 'shop.duckdb'}' AS shop (STORAGE_VERSION 'v1.4.0'); USE shop"
        )
        connection.from_arrow(songs()).create("songs")
        connection.execute("CREATE TABLE liked AS SELECT unnest(?) AS id", [SLOW_IDS[::2]])
    words, load, variables = [binary(sys.prefix)], "LOAD pcquery FROM pcquery;", {"HOME": str(home)}
    if request.param == "oldest":
        words, load = (
            [binary(enabled("duckdb_cli")), "-unsigned"],
            f"LOAD '~/.duckdb/pcquery/{installing.FILE}';",
        )
    if request.param == "sanitized":
        words, load = [*words, "-unsigned"], f"LOAD '{request.getfixturevalue('sanitized')}';"
        runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
        cplusplus = subprocess.check_output(["cc", "-print-file-name=libstdc++.so.6"], text=True).strip()
        variables |= {"LD_PRELOAD": f"{runtime} {cplusplus}", "ASAN_OPTIONS": "detect_leaks=0"}
    prompt = Prompt(words, load, variables, tmp_path / "shop.duckdb")
    yield prompt
    prompt.process.kill()


def views_in(path):
    """Open the file from this process, which fails if another still has its lock."""
    with duckdb.connect(path) as connection:
        return [
            name
            for (name,) in connection.sql(
                "SELECT view_name FROM duckdb_views() WHERE NOT internal"
            ).fetchall()
        ]


def wait_until(test):
    deadline = time.monotonic() + 30
    while not test():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    return not os.path.exists(stat := f"/proc/{pid}/stat") or ") Z " in Path(stat).read_text()


def test_an_analyst_need_not_leave_the_prompt(prompt):
    assert prompt.start() == ""
    assert "tempo < 100" in prompt.ask(LEARN)
    assert (
        prompt.ask(f"SELECT leaving, saved FROM pcquery.refine('calm', remove := [{SLOW_IDS[1]}]);")
        == "1|true"
    )
    assert (
        prompt.ask("SELECT ok, selected = (SELECT count(*) FROM calm) FROM pcquery.check('calm');")
        == "true|true"
    )
    assert prompt.ask("SELECT pcquery.sql(name, 'trino') FROM pcquery_concepts;").startswith("SELECT *")
    assert "exists already" in prompt.ask(LEARN)
    assert "not committed" in prompt.ask(f"CREATE TEMP TABLE t AS FROM songs; {LEARN.replace('songs', 't')}")
    prompt.ask("CREATE VIEW nested AS SELECT clause AS id FROM pcquery.show('calm');")
    assert "cannot call pcquery" in prompt.ask(
        "CALL pcquery.learn('songs', positives := 'SELECT id FROM nested');"
    )
    prompt.ask("DROP VIEW nested; INSERT INTO liked VALUES (-1);")
    child = prompt.child()
    prompt.end()
    assert is_gone(child) and [file.name for file in prompt.path.parent.iterdir()] == [
        "shop.duckdb"
    ]  # No log is left.
    with pcquery.connect(prompt.path) as db:
        assert db.check("calm")["ok"]


def test_an_interrupt_stops_the_learning_and_makes_no_view(prompt):
    prompt.start()
    for call in SLOW_LEARN, LEARN:  # The host is busy in the first, and the child in the second.
        if call == LEARN:
            prompt.start()
        child = prompt.child()
        prompt.send(call)
        time.sleep(2 if call == SLOW_LEARN else 0.5)
        prompt.process.send_signal(signal.SIGINT)
        prompt.end()
        assert is_gone(child) and views_in(prompt.path) == []


def test_the_host_outlives_whatever_becomes_of_the_child(prompt):
    prompt.start()
    prompt.ask("INSERT INTO songs VALUES (5000, 'rock', 'dark', 170);")
    os.kill(prompt.child(), signal.SIGKILL)  # It is started again for the next call.
    time.sleep(0.3)
    assert "no concept" in prompt.ask("FROM pcquery.show('calm');")
    prompt.send(LEARN)
    time.sleep(0.5)
    os.kill(prompt.child(), signal.SIGKILL)
    assert "process has ended" in prompt.read()
    assert "tempo < 100" in prompt.ask(LEARN)
    os.kill(child := prompt.child(), signal.SIGSTOP)
    prompt.end()
    assert is_gone(child) and views_in(prompt.path) == ["calm"]
    with duckdb.connect(prompt.path) as connection:
        assert connection.sql("SELECT max(id) FROM songs").fetchall() == [(5000,)]


def test_the_file_is_let_go_when_the_host_closes_it(prompt):
    prompt.start()
    child = prompt.child()
    prompt.ask(
        f"{LEARN} INSERT INTO liked VALUES (-1);\n.open shop.duckdb\nINSERT INTO liked VALUES (-2);\n.open"
    )
    with duckdb.connect(prompt.path) as connection:
        assert connection.sql("FROM liked WHERE id < 0 ORDER BY id").fetchall() == [(-2,), (-1,)]
    wait_until(lambda: is_gone(child))
    prompt.end()


def test_a_child_ends_with_a_host_that_is_killed(prompt):
    prompt.start()
    child = prompt.child()
    prompt.process.kill()
    prompt.process.wait()
    wait_until(lambda: is_gone(child))
    assert views_in(prompt.path) == []


def test_what_it_cannot_do_is_refused_in_a_sentence(prompt):
    prompt.start()
    assert "enable_external_access forbids" in prompt.ask(f"SET enable_external_access = false; {LEARN}")
    prompt.end()
    prompt.path = prompt.path.rename(prompt.path.with_name("pcquery.duckdb"))
    assert "attach the file under another name" in prompt.start()
    assert prompt.ask("SELECT count(*) FROM pcquery.songs;") == "1200"
    prompt.end()


@pytest.mark.parametrize("prompt", ["newest", "oldest"], indirect=True)
@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
def test_links_files_and_odd_types_give_the_rules_of_python(prompt):
    with duckdb.connect(prompt.path) as connection:
        connection.from_arrow(hostile_table()).create("hostile")
        connection.from_arrow(derived_table()).create("derived")
        connection.execute("CREATE TYPE size AS ENUM ('s', 'l')")
        connection.execute("CREATE TABLE plays AS SELECT id AS song_id, 's'::size AS size FROM liked")
        connection.table("songs").to_csv(str(prompt.path.with_name("tunes.csv")))
    keys = list(range(0, 60, 3))
    calls = {
        "hostile": f"{keys}, key := 'id'",
        "derived": f"{keys}, key := 'id'",
        "songs": "'liked', related := true",
        "tunes.csv": "'liked'",
    }
    prompt.start()
    learned = [
        prompt.ask(
            f"SELECT sql FROM pcquery.learn('{table}', positives := {given}, force := true, view := 'v{n}');"
        )
        for n, (table, given) in enumerate(calls.items())
    ]
    prompt.end()
    with pcquery.connect(prompt.path) as db:
        assert learned[:2] == [db.learn(table, keys, key="id").to_sql() for table in ("hostile", "derived")]
        assert learned[2] == db.learn("songs", "liked", related=True).to_sql()
        assert db.check()["ok"] and db.concepts() == ["v0", "v1", "v2", "v3"]


def test_python_as_the_host_is_interrupted_goes_on_and_ends_cleanly(home, tmp_path):
    script = f"""
import duckdb, threading, pyarrow as pa
con = duckdb.connect("shop.duckdb")
con.execute("LOAD pcquery FROM pcquery")
con.create_function("twice", lambda x: 2 * x, ["BIGINT"], "BIGINT")
con.register("rows", pa.table({{"id": range(900), "tempo": [n % 90 for n in range(900)]}}))
con.execute("CREATE TABLE songs AS FROM rows; CREATE TABLE liked AS SELECT id FROM songs WHERE tempo < 9")
threading.Timer(2, con.interrupt).start()
try:
    con.execute({SLOW_LEARN!r})
except duckdb.InterruptException:
    print(con.cursor().execute({LEARN!r}).fetchall()[0][1])
"""
    variables = {**os.environ, "HOME": str(home)}
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
        timeout=90,
    )
    # DuckDB may have printed a progress bar before the rule.
    assert (result.returncode, result.stdout.splitlines()[-1:]) == (0, ["tempo < 9"]), result.stderr
    assert views_in(tmp_path / "shop.duckdb") == ["calm"]


def test_the_command_says_what_it_adds_and_takes_it_back(home, tmp_path):
    (own := tmp_path / ".duckdb" / "extensions" / "mine.txt").parent.mkdir(parents=True)
    own.write_text("kept")
    added = command(tmp_path, "extension", "--for", "2.9.9").stdout
    files = [file for file in tmp_path.glob(".duckdb/**/*") if file.is_file() and file != own]
    assert "LOAD pcquery FROM pcquery;" in added and any("v2.9.9" in str(file) for file in files)
    assert all(any(f"  {path}\n" in added for path in (file, *file.parents)) for file in files)
    assert not any(b"PRIVATE KEY" in file.read_bytes() for file in files)
    assert "Removed" in command(tmp_path, "extension", "--remove").stdout
    assert [file for file in tmp_path.glob(".duckdb/**/*") if file.is_file()] == [own]


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(building, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"no C compiler.*pcquery\[compiler\]"):
        installing.install()
    assert not (tmp_path / ".duckdb").exists()
