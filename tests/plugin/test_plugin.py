import gc
import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

import pcquery
from pcquery.cli import main
from tests.data.backends.engines import SLOW_IDS, enabled, songs

LEARN = "CALL pcquery_learn('songs', positives := 'liked', key := 'id', view := 'calm')"
WALKTHROUGHS = sorted((Path(__file__).parents[2] / "sql").glob("*.sql"))


@pytest.fixture
def path(tmp_path):
    with duckdb.connect(path := str(tmp_path / "shop.duckdb")) as connection:
        connection.from_arrow(songs()).create("songs")
        connection.execute("CREATE TABLE liked AS SELECT unnest(?) AS id", [SLOW_IDS[::2]])
    return path


@pytest.fixture
def con(path):
    with duckdb.connect(path) as connection:
        pcquery.install(connection)
        yield connection


def one(con, sql):
    return con.sql(sql).fetchall()[0][0]


def test_the_whole_loop_in_sql(con, caplog):
    pcquery.install(con)
    with caplog.at_level(logging.INFO, "pcquery"):
        con.execute(f"EXPLAIN {LEARN.replace('CALL', 'FROM')}")
        [learned] = con.sql(LEARN).to_arrow_table().to_pylist()
    assert caplog.messages.count("Reading the table") == 1
    concept = pcquery.connect(con).concept("calm")
    assert (learned["rule"], learned["selected"]) == (str(concept), one(con, "SELECT count(*) FROM calm"))
    assert con.sql("SELECT name, rule FROM pcquery_concepts").fetchall() == [("calm", str(concept))]
    assert one(con, "SELECT pcquery_sql('calm', 'postgres')") == concept.to_sql(dialect="postgres")
    assert one(con, "SELECT pcquery_sql(name) FROM pcquery_concepts") == concept.to_sql()
    assert one(con, "SELECT count(*) FROM pcquery_show('calm')") == len(concept.clauses)
    assert one(con, "SELECT min(rows_left) FROM pcquery_explain('calm')") == learned["selected"]
    assert one(con, """SELECT bool_and(passes) FROM pcquery_explain('calm', "row" := 2)""") is False
    with pytest.raises(duckdb.Error, match="exists already"):
        con.execute(LEARN)
    con.execute("CALL pcquery_drop('calm')")
    assert con.sql("FROM pcquery_concepts").fetchall() == []


def test_a_cursor_learns_refines_and_checks(con):
    cursor = con.cursor()
    assert cursor.execute(LEARN.replace("pcquery_", "pcquery.")).fetchall()[0][0] == "calm"
    size, change = one(cursor, "SELECT count(*) FROM calm"), "never := {'mood': 'dark'}"
    assert one(cursor, f"SELECT saved FROM pcquery.refine('calm', {change}, dry_run := true)") is False
    assert (
        one(cursor, f"SELECT selected + leaving FROM pcquery.refine('calm', {change}, add := [2])")
        == size + 1
    )
    assert cursor.sql("SELECT DISTINCT id FROM calm WHERE mood = 'dark' OR id = 2").fetchall() == [(2,)]
    cursor.execute("CALL pcquery.refine('calm', undo := true)")
    assert con.sql("SELECT ok, selected FROM pcquery_check('calm')").fetchall() == [(True, size)]
    cursor.execute(f"CREATE TEMP TABLE further AS SELECT unnest({SLOW_IDS[1:9:2]}) AS id")
    cursor.execute("CALL pcquery.refine('calm', more := 'further')")
    assert pcquery.connect(con).concept("calm").report.examples == len(SLOW_IDS[::2]) + 4
    con.execute("DELETE FROM songs WHERE tempo < 100")
    assert "lost" in one(
        cursor, "SELECT problems[1] FROM pcquery.check('calm', tolerance := 0.9) WHERE NOT ok"
    )


@pytest.mark.parametrize("setup", ["CREATE SCHEMA pcquery", "ATTACH ':memory:' AS pcquery"])
def test_a_name_of_the_users_is_left_to_them(path, setup):
    with duckdb.connect(path) as connection:
        connection.execute(f"{setup}; CREATE TABLE pcquery.mine AS SELECT 1")
        with pytest.warns(pcquery.PCQueryWarning, match="Only pcquery_learn"):
            pcquery.install(connection)
        connection.execute(LEARN)
        assert one(connection, "FROM pcquery.mine") == 1


def test_installing_writes_nothing_and_leaves_a_transaction_alone(path):
    with duckdb.connect(path, read_only=True) as connection:
        pcquery.install(connection)
        assert "tempo" in one(connection, "SELECT rule FROM pcquery.learn('songs', positives := 'liked')")
    with duckdb.connect(path) as connection:
        connection.execute("BEGIN; DELETE FROM liked")
        pcquery.install(connection)
        connection.execute("ROLLBACK")
        assert one(connection, "SELECT count(*) FROM liked") == len(SLOW_IDS[::2])


@pytest.mark.clients
def test_jupysql_sees_the_functions(path):
    enabled("clients")
    cells = (
        f"import duckdb, pcquery; con = duckdb.connect({path!r}); pcquery.install(con)\n%load_ext sql\n%sql "
        "con\n"
        "found = %sql SELECT rule FROM pcquery.learn('songs', positives := 'liked')\nprint(found[0][0])"
    )
    variables = os.environ | {
        "HOME": str(Path(path).parent),
        "PLOOMBER_STATS_ENABLED": "false",
        "PLOOMBER_VERSION_CHECK_DISABLED": "true",
    }
    assert "tempo < 100" in subprocess.check_output(
        [sys.executable, "-m", "IPython", "-c", cells], text=True, env=variables
    )


def test_a_dbt_model_calls_the_functions(path, dbt, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "learned.sql").write_text(
        "SELECT rule FROM pcquery.learn('songs', positives := 'liked')"
    )
    (tmp_path / "dbt_project.yml").write_text(
        "{name: shop, profile: shop, models: {shop: {+materialized: table}}}"
    )
    output = {"type": "duckdb", "path": path, "plugins": [{"module": "pcquery.plugin.dbt"}]}
    (tmp_path / "profiles.yml").write_text(
        json.dumps({"shop": {"target": "dev", "outputs": {"dev": output}}})
    )
    subprocess.run(
        [dbt, "run", "--no-send-anonymous-usage-stats", "--no-version-check"], cwd=tmp_path, check=True
    )
    with duckdb.connect(path) as connection:
        assert "tempo < 100" in one(connection, "FROM learned")


@pytest.mark.filterwarnings("ignore:The where condition")
def test_it_takes_the_options_of_python(con):
    options = {"exclude": ["mood"], "where": "tempo > 65", "max_conditions": 3, "seed": 4, "narrow": True}
    options |= {"negatives": [0, 1], "roles": {"genre": "category"}, "positives": SLOW_IDS[2::2], "key": "id"}
    arguments = ", ".join(f'"{name}" := {value!r}' for name, value in options.items())
    assert one(con, f"SELECT sql FROM pcquery_learn('songs', {arguments})") == (
        pcquery.connect(con).learn("songs", **options).to_sql()
    )


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
def test_a_rule_by_chance_needs_force(con):
    call = "CALL pcquery_learn('songs', positives_where := 'hash(id) % 40 = 0', view := 'luck'"
    with pytest.raises(duckdb.Error, match="force := true"):
        con.execute(f"{call})")
    con.execute(f"{call}, force := true)")
    assert pcquery.connect(con).concepts() == ["luck"]


def test_examples_that_only_the_caller_sees(con):
    con.execute("CREATE TEMP TABLE few AS FROM liked LIMIT 50")
    assert one(con, "SELECT examples FROM pcquery_learn('songs', positives := 'few', key := 'id')") == 50
    con.execute("BEGIN; DELETE FROM liked WHERE id NOT IN (FROM liked LIMIT 40)")
    assert one(con, "SELECT examples FROM pcquery_learn('songs', positives := 'liked', key := 'id')") == 40


@pytest.mark.parametrize(
    ("setup", "table", "reason"),
    [
        ("BEGIN; UPDATE songs SET tempo = 0 WHERE id = 5", "songs", "uncommitted"),
        ("CREATE TEMP TABLE songs AS FROM songs LIMIT 900", "songs", "temporary"),
        ("CREATE TEMP TABLE other AS FROM songs", "other", "temporary"),
        ("BEGIN; CREATE TABLE other AS FROM songs", "other", "not committed"),
        ("SELECT 1", "sogns", "songs"),
    ],
)
def test_never_stale_rows(con, setup, table, reason):
    con.execute(setup)
    with pytest.raises(duckdb.Error, match=reason) as refusal:
        con.execute(LEARN.replace("songs", table))
    assert "Traceback" not in str(refusal.value)


def test_it_follows_use(con):
    con.execute("CREATE SCHEMA s; CREATE TABLE s.songs AS FROM songs LIMIT 900; USE s")
    con.execute(f"CALL pcquery_learn('songs', positives := {SLOW_IDS[:60]}, key := 'id', view := 'calm')")
    assert one(con, "SELECT max(id) FROM s.calm") < 900


def test_a_closed_connection_leaves_no_crash_and_no_lock(path):
    first, second = duckdb.connect(path), duckdb.connect(path)
    pcquery.install(first)
    del first
    gc.collect()
    with pytest.raises(duckdb.Error, match="is closed; install it on this one"):
        second.execute("FROM pcquery.show('calm')")
    pcquery.install(second)
    second.execute(LEARN)
    del second
    gc.collect()
    subprocess.run(
        [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", path], check=True
    )


def test_the_plain_client_needs_no_python(con, path):
    client = shutil.which("duckdb", path=Path(sys.executable).parent) or pytest.skip(
        "duckdb-cli is not installed"
    )
    con.execute(LEARN)
    selected = one(con, "SELECT count(*) FROM calm")
    con.close()
    query = "SELECT (SELECT count(*) FROM calm), (SELECT count(*) FROM songs WHERE is_calm(songs)), name"
    command = [client, "-csv", "-noheader", path, f"{query} FROM pcquery_concepts"]
    assert subprocess.check_output(command, text=True).strip() == f"{selected},{selected},calm"


@pytest.mark.parametrize("script", WALKTHROUGHS, ids=lambda script: script.stem)
def test_walkthroughs(script):
    result = CliRunner().invoke(main, ["shell", ":memory:", "-f", str(script)])
    assert result.exit_code == 0, result.output
    assert {"first_concept": "Late Arrival", "lookalike_customers": 'plan is "team"'}[
        script.stem
    ] in result.stdout


def test_a_script_stops_at_its_first_error(path):
    script = "SELECT 'a;' || chr(27) AS x, now() AS t; FROM pcquery_show('nope'); DROP TABLE liked;"
    result = CliRunner().invoke(main, ["shell", path], input=script)
    assert (result.exit_code, "a;" in result.stdout, "\x1b" in result.output) == (1, True, False)
    assert "no concept 'nope'" in result.stderr
    with duckdb.connect(path) as connection:
        assert one(connection, "SELECT count(*) FROM liked")


def test_the_prompt_outlives_an_error(path, monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: self.name == "<stdin>")
    result = CliRunner().invoke(
        main, ["shell", path], input="SELEC 1;\nSELECT id\nFROM songs;\n.quit\nSELECT 4242;\n"
    )
    assert (result.exit_code, "syntax error" in result.stderr) == (0, True)
    assert "The first 40 rows" in result.stdout
    assert "4242" not in result.stdout
