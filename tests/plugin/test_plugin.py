import gc
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

import pcquery
from pcquery.cli import main
from tests.data.backends.engines import SLOW_IDS, songs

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
    left = one(second, "SELECT function_name FROM duckdb_functions() WHERE function_name LIKE '_pcquery%run'")
    del first
    gc.collect()
    assert "closed" in one(second, f"""SELECT {left}('{{"function": "pcquery_show"}}').error""")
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
