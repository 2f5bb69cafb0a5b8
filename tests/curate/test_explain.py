import json
from pathlib import Path

import pytest

import pcquery
from tests.cli.shop import LIKED, SONGS, TRUTH, as_json, ids, refusal, run, sql

STYLE, SLOW = "style IN ('jazz', 'soul')", "tempo < 100"


def keys(rows):
    return {row["key"]["id"] for row in rows}


def count(predicate):
    return len(ids(f"songs WHERE {predicate}"))


def test_the_waterfall_counts_what_sql_counts(shop):
    found = as_json("explain", "shop.duckdb", "hand")
    assert [(s["rows_left"], s["removes_alone"], s["fails"]) for s in found["waterfall"]] == [
        (count(STYLE), count(f"{SLOW} AND NOT {STYLE}"), count(f"NOT {STYLE}")),
        (count(TRUTH), count(f"{STYLE} AND NOT {SLOW}"), count(f"NOT {SLOW}")),
    ]
    assert keys(found["new_members"]) <= ids("hand")
    for number, alone in (1, f"{SLOW} AND NOT {STYLE}"), (2, f"{STYLE} AND NOT {SLOW}"):
        near = keys(row for row in found["near_misses"] if row["fails"] == [number])
        assert near and near <= ids(f"songs WHERE {alone}")


def test_examples_left_out_are_named_with_the_reason(shop):
    sql("UPDATE songs SET tempo = NULL WHERE id = ?", LIKED[0])
    found = as_json("explain", "shop.duckdb", "calm")
    assert keys(found["examples_left_out"]) == set(LIKED) - ids("calm")
    assert found["waterfall"][-1]["examples_left"] == found["covered"] == len(set(LIKED) & ids("calm"))
    assert found["new_members"] and keys(found["new_members"]) <= ids("calm") - set(LIKED)
    printed = run("explain", "shop.duckdb", "calm").stdout
    assert SONGS[LIKED[0] - 1]["title"] in printed and "tempo = missing" in printed


def test_one_row_by_key_or_by_name(shop):
    song = next(song for song in SONGS if song["style"] == "jazz" and song["tempo"] > 120)
    found = as_json("explain", "shop.duckdb", "hand", "--row", song["id"])
    assert [(v["passes"], v["cells"]) for v in found["clauses"]] == [
        (True, {"style": "jazz"}),
        (False, {"tempo": song["tempo"]}),
    ]
    assert not found["selected"]
    assert (
        "is out"
        in run("explain", "shop.duckdb", "calm", "--row", f"{song['artist']} - {song['title']}").stdout
    )
    assert "999999" in refusal("explain", "shop.duckdb", "calm", "--row", 999_999)


def test_the_python_twins_return_what_json_prints(shop):
    with pcquery.connect("shop.duckdb") as db:
        twins = [db.explain("calm"), db.explain("calm", row=3), db.evaluate("calm", LIKED), db.check("calm")]
    commands = [["explain"], ["explain", "--row", 3], ["evaluate", "--truth", "liked.txt"], ["check"]]
    assert twins == [as_json(verb, "shop.duckdb", "calm", *rest) for verb, *rest in commands]


def test_a_concept_file_is_explained_on_a_database_or_a_file(shop):
    sql("COPY songs TO 'songs.parquet'")
    Path("calm.json").write_text(json.dumps(as_json("show", "shop.duckdb", "calm")))
    run("learn", "songs.parquet", "--positives", "liked.txt", "--key", "id", "-o", "own.json")
    expected = as_json("explain", "shop.duckdb", "calm")["waterfall"]
    for words in (["shop.duckdb", "calm.json"], ["songs.parquet", "calm.json"], ["own.json"]):
        assert as_json("explain", *words)["waterfall"] == expected
    assert "database or file" in refusal("explain", "calm.json")


@pytest.mark.parametrize("truth", ["style = 'jazz' AND year < 1975", "truth", "truth.txt"])
def test_evaluate_against_a_predicate_a_table_or_a_file(shop, truth):
    sql("CREATE TABLE truth AS SELECT id FROM songs WHERE style = 'jazz' AND year < 1975")
    true, chosen = ids("truth"), ids("hand")
    Path("truth.txt").write_text("\n".join(map(str, true)))
    found = as_json("evaluate", "shop.duckdb", "hand", "--truth", truth)
    hits = len(true & chosen)
    assert [found[name] for name in ("precision", "recall", "f1")] == pytest.approx(
        [hits / len(chosen), hits / len(true), 2 * hits / (len(true) + len(chosen))]
    )
    assert keys(found["missed"]) <= true - chosen and len(found["missed"]) == 8
    assert keys(found["wrongly_selected"]) <= ids("hand WHERE style = 'soul' AND year >= 1975")
    assert "Precision" in run("evaluate", "shop.duckdb", "hand", "--truth", truth).stdout


@pytest.mark.parametrize(
    ("truth", "cause"), [("year > 3000", "No row"), ("snogs", "'songs'"), ("no.csv", "no.csv")]
)
def test_evaluate_needs_some_truth(shop, truth, cause):
    assert cause in refusal("evaluate", "shop.duckdb", "hand", "--truth", truth)


def test_an_evaluation_fits_a_screen(shop):
    sql("ALTER TABLE songs ADD cost DOUBLE; UPDATE songs SET cost = id * 0.1 + 0.2")
    sql("UPDATE songs SET moods = moods || list_transform(range(40), lambda n: 'tag' || n)")
    run("create-view", "shop.duckdb", "v", "cost < 99 AND list_contains(moods, 'sad')", "--table", "songs")
    lines = run("evaluate", "shop.duckdb", "v", "--truth", "tempo < 90").stdout.splitlines()
    assert len(lines) <= 24 and not [line for line in lines if "00000" in line or "tag9" in line]
