"""Concepts whose tables, keys or documents are not as they were, or should be."""

import json
import sqlite3
from pathlib import Path

import pytest

import pcquery
from tests.cli.shop import LEARN, LIKED, as_json, ids, is_readable, refusal, run, sql
from tests.curate.test_refine import REFINE, stored

CHECK = ("check", "shop.duckdb", "calm")


def edit(text, old, new):
    document = json.loads(text)
    document["rule"]["clauses"] = json.loads(json.dumps(document["rule"]["clauses"]).replace(old, new))
    return json.dumps(document)


def slower(concept):
    """Its file, with a lower bound on the tempo."""
    concept.save("calm.json")
    [bound] = [each.high for each in concept.rule.conditions() if each.column == "tempo"]
    return edit(Path("calm.json").read_text(), f'"high": {bound}', '"high": 80')


def test_blank_text_among_numbers_fails_the_check_until_the_view_is_made_again():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE songs (id INTEGER PRIMARY KEY, tempo INTEGER)")
    connection.executemany("INSERT INTO songs VALUES (?, ?)", [(n, 60 + n % 120) for n in range(600)])
    db = pcquery.connect(connection)
    db.create_view("fast", "tempo >= 150", table="songs")
    connection.execute("INSERT INTO songs VALUES (1000, '')")
    assert [each["kind"] for each in db.check("fast")["problems"]] == ["view"]
    db.create_view("fast", db.concept("fast"), replace=True)
    assert db.check("fast")["ok"]


def test_a_retyping_that_changes_the_views_rows_fails_the_check(shop):
    run("create-view", "shop.duckdb", "fast", "tempo >= 140", "--table", "songs")
    sql("ALTER TABLE songs ALTER tempo TYPE DOUBLE")
    still_runs = is_readable("fast")
    assert as_json("check", "shop.duckdb", "fast", status=int(not still_runs))["ok"] == still_runs
    sql("UPDATE songs SET tempo = 'NaN' WHERE id = 1")
    printed = run("check", "shop.duckdb", "fast", status=1).stdout
    assert ("no longer selects" if still_runs else "cannot be read") in printed


def test_an_edited_document_fails_the_check(shop):
    sql("UPDATE pcquery_concepts SET document = ? WHERE name = 'calm'", slower(stored()))
    assert "was edited" in run(*CHECK, status=1).stdout


def test_an_empty_view_fails_the_check(shop):
    run(*REFINE, "--never", "style=jazz", "--never", "style=soul")
    assert "selects no row" in run(*CHECK, status=1).stdout


def test_a_hand_edit_loses_its_figures_and_outlives_corrections(shop):
    first, second = sorted(ids("calm WHERE tempo < 70"))[:2]
    run(*REFINE, "--remove", first, "--never", "moods=sad")
    Path("calm.json").write_text(slower(stored()))
    assert "Recall" not in run("show", "calm.json").stdout
    run("create-view", "shop.duckdb", "calm", "calm.json", "--replace")
    before = ids("calm")
    run(*REFINE, "--remove", second)
    assert ids("calm") == before - {second} and not ids("calm WHERE tempo >= 80")
    assert stored().report.recall is None
    assert "written by hand" in run(*REFINE, "--relearn").stderr
    assert not ids("calm") & {first, second} and not ids("calm WHERE 'sad' IN moods")


def test_a_correction_that_a_fresh_hand_edit_takes_back_stays_out(shop):
    run(*REFINE, "--never", "moods=sad")
    run("create-view", "shop.duckdb", "calm", "style = 'jazz'", "--replace", "--fresh")
    run(*REFINE, "--remove", member := min(ids("calm")))
    assert ids("calm") == ids("songs WHERE style = 'jazz'") - {member}


def test_a_file_that_was_only_reformatted_keeps_its_figures(shop):
    stored().save("calm.json")
    Path("calm.json").write_text(json.dumps(json.loads(Path("calm.json").read_text()), sort_keys=True))
    assert pcquery.load("calm.json") == stored()


def test_a_ban_lowers_the_recall(shop):
    run(*REFINE, "--never", "style=jazz")
    report = stored().report
    assert report.recall_interval[0] < report.recall <= report.covered / report.examples < 0.7
    assert (report.fidelity, report.alternatives) == (None, ())


def test_renamed_columns_are_followed(shop):
    run(*LEARN, "--view", "calm", "--replace", "--exclude", "year", "--where", "tempo > 50")
    run(*REFINE, "--never", "moods=sad", "--remove", member := max(ids("calm WHERE 'sad' NOT IN moods")))
    before = ids("calm")
    for old, new in ("id", "number"), ("tempo", "bpm"), ("moods", "feel"), ("year", "released"):
        sql(f"ALTER TABLE songs RENAME {old} TO {new}")
    assert "taken to have been renamed" in run(*REFINE, "--relearn").stderr
    assert {key for (key,) in sql("SELECT number FROM calm")} == before and member not in before
    assert stored().origin.options.exclude == ("released",)
    run(*REFINE, "--undo")
    assert as_json(*CHECK)["ok"]


def test_a_ban_on_a_dropped_column_waits_for_it(shop):
    run(*REFINE, "--never", "moods=sad")
    sql("CREATE TABLE kept AS FROM songs; ALTER TABLE songs DROP moods")
    result = run(*REFINE, "--relearn")
    assert "no effect" in result.stderr and "not known" in result.stdout and ids("calm")
    sql("CREATE OR REPLACE TABLE songs AS FROM kept")
    run(*REFINE, "--relearn")
    assert not ids("calm WHERE 'sad' IN moods")


def test_undo_escapes_from_a_dropped_column(shop):
    before = ids("calm")
    run(*REFINE, "--never", "moods=sad")
    sql("ALTER TABLE songs DROP moods")
    run(*REFINE, "--undo")
    assert ids("calm") == before


@pytest.mark.parametrize(("key", "cause"), [("NULL", "has no id"), ("-1", "shares its id")])
def test_a_correction_never_spreads_through_a_bad_key(shop, key, cause):
    sql(f"UPDATE songs SET id = {key} WHERE style = 'metal'")
    [(title,)] = sql("SELECT min(title) FROM songs WHERE style = 'metal'")
    assert cause in refusal(*REFINE, "--add", title)
    run(*REFINE, "--not-like", title)
    assert len(stored().origin.negatives.values) == 1


def test_examples_with_a_repeated_key_stay_the_rows_that_were_given(shop):
    sql(f"ALTER TABLE songs ADD liked BOOL; UPDATE songs SET liked = id IN {tuple(LIKED)}, id = id % 1000")
    learn = ("learn", "shop.duckdb", "songs", "--positives-where", "liked", "--key", "id")
    assert "repeated" in run(*learn, "--view", "calm", "--replace").stderr
    assert as_json("explain", "shop.duckdb", "calm")["examples"] == len(LIKED)
    assert as_json(*CHECK)["ok"]


def test_a_row_of_the_store_without_a_revision_is_written_again(shop):
    sql("UPDATE pcquery_concepts SET revision = NULL")
    run(*REFINE, "--never", "moods=sad")
    assert sql("SELECT revision FROM pcquery_concepts WHERE name = 'calm'") == [(1,)]
