import os
import signal
import subprocess
import sys
from pathlib import Path
from random import Random

import duckdb
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.curate.row_text import wrapped
from pcquery.learning import pipeline
from tests.cli.shop import LEARN, LIKED, SONGS, as_json, ids, refusal, run, sql


def snapshot():
    views = sql("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal ORDER BY ALL")
    return sorted(os.listdir()), views, sql("FROM pcquery_concepts ORDER BY ALL")


def test_learn_prints_what_an_analyst_wants_to_read(shop):
    Path("liked.txt").write_text("".join(f"{key}\n" for key in (*LIKED, 999_999)))
    result = run(*LEARN, "--view", "night")
    for words in (
        'style is one of "jazz", "soul"',
        f"{len(ids('night'))} of 4,000 rows",
        "of 40 examples",
        "Recall",
        "90% interval",
        "Lift",
        "fair draw",
        "40 of 41 matched",
        "999999",
        "id: the key",
        "pcquery explain shop.duckdb night",
    ):
        assert words in result.stdout
    assert "Fidelity" not in result.output and "Entropy" not in result.output
    detailed = run("show", "shop.duckdb", "night", "--details").stdout
    assert "It is not accuracy" in detailed and "Entropy" in detailed
    assert "Reading the table" in result.stderr and "Reading the table" not in result.stdout


def test_without_a_view_the_database_is_only_read(shop):
    before = Path("shop.duckdb").read_bytes()
    printed = run(*LEARN, "-o", "c.json", "--json").stdout
    assert Path("shop.duckdb").read_bytes() == before
    Path("printed.json").write_text(printed)
    assert pcquery.load("printed.json") == pcquery.load("c.json")


def test_options_reach_the_library(shop):
    words = (
        "--exclude",
        "year, artist",
        "--role",
        "year=category",
        "--where",
        "year >= 1950",
        "--closed",
        "--narrow",
    )
    found = as_json(*LEARN, *words, "--max-conditions", 1, "--seed", 3)
    options = found["origin"]["options"]
    assert (options["exclude"], options["roles"]) == (["year", "artist"], {"year": "category"})
    assert (options["closed"], options["narrow"], options["seed"]) == (True, True, 3)
    assert "year >= 1950" in found["summary"]["words"] and found["summary"]["conditions"] == 2


def test_the_papers_knobs_go_with_the_papers_method(shop):
    circuit = as_json(*LEARN, "--method", "putput", "--rows", 300, "--columns", "style,tempo")["origin"][
        "options"
    ]["circuit"]
    assert (circuit["threshold"], circuit["rows"]) == ("rows", 300)
    assert "putput" in refusal(*LEARN, "--states", 4)


def test_a_rule_no_better_than_chance_needs_force(shop):
    Path("liked.txt").write_text("\n".join(str(song["id"]) for song in Random(0).sample(SONGS, 30)))
    before = snapshot()
    assert "--force" in refusal(*LEARN, "--view", "noise")
    assert snapshot() == before
    assert "Warning:" in run(*LEARN, "--view", "noise", "--force").stderr
    assert ids("noise")


@pytest.mark.parametrize("database", [(), ("--database", "other.duckdb")])
def test_a_files_view_gets_a_database_and_works_from_any_folder(shop, monkeypatch, database):
    sql("COPY songs TO 'songs.parquet'")
    name = database[1] if database else "songs.duckdb"
    assert name in run("learn", "songs.parquet", *LEARN[3:], "--view", "night", *database).stdout
    expected = ids("calm")
    monkeypatch.chdir(shop.parent)
    assert {key for (key,) in sql("SELECT id FROM night", database=shop / name)} == expected


def test_a_file_may_stand_in_for_the_table(shop):
    sql("COPY (SELECT * REPLACE (array_to_string(moods, ', ') AS moods) FROM songs) TO 'export.csv'")
    assert (
        "into the table export"
        in run("learn", "shop.duckdb", "export.csv", *LEARN[3:], "--view", "night").stdout
    )
    assert ids("night") == ids("calm")


def test_list_show_sql_create_and_drop(shop):
    assert [entry["name"] for entry in as_json("list", "shop.duckdb")] == ["calm", "hand"]
    Path("calm.json").write_text(run("show", "shop.duckdb", "calm", "--json").stdout)
    assert run("show", "calm.json").stdout == run("show", "shop.duckdb", "calm").stdout
    assert ids(f"({run('sql', 'calm.json').stdout.strip().rstrip(';')})") == ids("calm")
    sql(run("sql", "shop.duckdb", "calm", "--view", "pasted").stdout)
    sql("CREATE TABLE old AS FROM songs WHERE year < 1970")
    run("create-view", "shop.duckdb", "old_calm", "calm.json", "--table", "old")
    assert ids("old_calm") == ids("pasted") & ids("old")
    run("drop-view", "shop.duckdb", "old_calm")
    assert "old_calm" not in run("list", "shop.duckdb").stdout


def test_a_rule_is_edited_by_hand(shop):
    Path("rule.sql").write_text(
        run("sql", "shop.duckdb", "calm").stdout + " AND year < 1970;", encoding="utf-8-sig"
    )
    expected = ids("calm WHERE year < 1970")
    run("create-view", "shop.duckdb", "calm", "rule.sql", "--replace")
    assert ids("calm") == expected
    assert as_json("explain", "shop.duckdb", "calm")["examples"] == len(LIKED)
    assert as_json("check", "shop.duckdb", "calm")["ok"]


def test_one_damaged_concept_does_not_hide_the_others(shop):
    sql("UPDATE pcquery_concepts SET document = '{' WHERE name = 'calm'")
    result = run("list", "shop.duckdb")
    assert "hand" in result.stdout and "damaged" in result.stderr
    assert "damaged" in refusal("show", "shop.duckdb", "calm")


def test_filter_takes_a_concept_file_or_a_stored_concept(shop):
    sql("COPY songs TO 'songs.parquet'")
    Path("calm.json").write_text(run("show", "shop.duckdb", "calm", "--json").stdout)
    for concept in (["calm.json"], ["shop.duckdb", "calm"]):
        assert as_json("filter", *concept, "songs.parquet", "-o", "out.parquet")["rows"] == len(ids("calm"))
        assert set(pq.read_table("out.parquet")["id"].to_pylist()) == ids("calm")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("learn", "shpo.duckdb", *LEARN[2:], "--view", "v"), "shpo.duckdb"),
        (("learn", "snogs.csv", *LEARN[3:], "--view", "v"), "snogs.csv"),
        (("learn", "shop.duckdb", "snogs", *LEARN[3:]), "'songs'"),
        ((*LEARN, "--exclude", "temp"), "'tempo'"),
        ((*LEARN[:3], "--positives", "likde.txt"), "likde.txt"),
        ((*LEARN[:3], "--positives-where", "year > 3000", "--view", "v"), "No example"),
        ((*LEARN[:3], "--positives-where", "year > 0", "--view", "v"), "Every row"),
        ((*LEARN, "--max-conditions", 0), "1 or more"),
        (("show", "shop.duckdb", "clam"), "'calm'"),
        (("show", "liked.txt"), "no concept"),
        (("sql", "shop.duckdb", "calm", "--dialect", "postgress"), "postgres"),
        (("create-view", "shop.duckdb", "v", "none.json"), "none.json"),
        (("create-view", "shop.duckdb", "calm", "year > 1990", "--table", "songs"), "replace"),
        (("drop-view", "shop.duckdb", "songs"), "songs"),
        (("demo", "shop.duckdb"), "overwrites nothing"),
    ],
)
def test_a_mistake_gets_one_sentence_and_changes_nothing(shop, words, cause):
    before = snapshot()
    assert cause in refusal(*words)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--view", "calm"), "replace"),
        (("--view", "songs", "--replace"), "songs"),
        (("-o", "nowhere/c.json"), "folder"),
        (("-o", "shop.duckdb"), "overwrite"),
        (("-o", "liked.txt"), "overwrite"),
    ],
)
def test_what_can_be_known_early_is_refused_before_learning(shop, monkeypatch, words, cause):
    monkeypatch.setattr(pipeline, "load_training_data", lambda *_: pytest.fail("learning started"))
    assert cause in refusal(*LEARN, *words)


@pytest.mark.parametrize(
    "words",
    [
        LEARN[:3],
        (*LEARN, "--positives-where", "1"),
        ("learn", "shop.duckdb", *LEARN[3:]),
        ("show", "shop.duckdb"),
    ],
)
def test_usage_errors_exit_2(shop, words):
    assert "Usage:" in run(*words, status=2).stderr


@pytest.mark.parametrize("words", [(*LEARN, "--view", "v", "-o", "c.json"), ("demo",)])
def test_ctrl_c_leaves_nothing_behind_even_where_a_library_hides_it(shop, monkeypatch, words):
    def interrupted(*_):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise RuntimeError("Query interrupted") from None

    monkeypatch.setattr(pipeline, "load_training_data", interrupted)
    before = snapshot()
    assert "Interrupted" in run(*words, status=130).stderr
    assert snapshot() == before


@pytest.mark.parametrize("url", ["nosuch://ann:s3cr@t-word@db/shop", "nosuch://db/shop?password=s3cr@t-word"])
def test_passwords_appear_in_no_output(url):
    outputs = [run("list", url, status=1), run("list", "a", url, status=2), run(url, status=2)]
    assert not any(part in result.output for result in outputs for part in ("s3cr", "t-word"))


def test_text_from_a_table_cannot_drive_the_terminal(shop):
    sql("UPDATE songs SET title = title || ?, style = style || ?", "\x1b[2J[red]\n", "\x1b]0;x\x07")
    outputs = [
        run(*LEARN, "--view", "night"),
        run("explain", "shop.duckdb", "night"),
        run("sql", "shop.duckdb", "night"),
    ]
    assert not any(mark in result.output for result in outputs for mark in "\x1b\x07")
    assert r"\x1b[2J[red]\n" in outputs[1].stdout


def test_a_terminal_wraps_a_long_rule_between_values(monkeypatch):
    monkeypatch.setenv("COLUMNS", "32")
    assert wrapped(r'and x is one of "a b c", "d \" e f g", "h"').splitlines() == [
        'and x is one of "a b c",',
        r'      "d \" e f g", "h"',
    ]


def test_the_demo_shows_a_new_song_join_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pcquery-demo.duckdb").write_text("mine")
    printed = run("demo").stdout
    assert "made-up" in printed and printed.count("Last Tram Home") == 2
    assert Path("pcquery-demo.duckdb").read_text() == "mine"
    with duckdb.connect("pcquery-demo-2.duckdb") as connection:
        assert connection.sql("SELECT count(*) FROM late_night WHERE id = 9001").fetchall() == [(1,)]
    lines = map(str.split, printed.partition("\n6. ")[2].splitlines())
    *suggested, last = (words[1:] for words in lines if words[:1] == ["pcquery"])
    assert last == ["ui", "pcquery-demo-2.duckdb"]
    assert [run(*words, input="").exit_code for words in suggested] == [0] * 5
    assert 'count of plays where device is "car" >= 3' in printed


@pytest.mark.parametrize(
    ("words", "heavy"),
    [
        (["--help"], {"numba", "duckdb", "pyarrow", "sqlglot", "numpy"}),
        (["show", "shop.duckdb", "calm"], {"numba"}),
    ],
)
def test_reading_loads_nothing_heavy(shop, words, heavy):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pcquery", *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not heavy & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_the_first_screen_leaves_the_papers_figures_to_details(shop):
    plain, detailed = (run("show", "shop.duckdb", "calm", *flags).stdout for flags in ([], ["--details"]))
    assert "fair draw" in plain
    for words in "Fidelity", "It is not accuracy", "Entropy", "Shorter and longer":
        assert words in detailed and words not in plain


def test_a_refusal_prints_no_rule_and_no_recall(shop):
    Path("liked.txt").write_text("\n".join(map(str, range(7, 4000, 131))))
    for printed in run(*LEARN).stdout, run(*LEARN, "--view", "noise", status=1).stdout:
        assert "No pattern found in 31 examples" in printed
        assert "Rows of" not in printed and "ecall" not in printed
    forced = run(*LEARN, "--force").stdout
    assert "Rows of songs where" in forced and "ecall" not in forced


def test_a_line_of_megabytes_is_refused(shop):
    Path("liked.txt").write_text("1\n" + "x" * 5_000_000)
    assert "past the limit" in refusal(*LEARN)
