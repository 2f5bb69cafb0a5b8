from pathlib import Path
from random import Random

import pytest

import pcquery
from pcquery.concept.corrections import corrected
from pcquery.concept.labels import Rows
from pcquery.concept.records import Corrections
from tests.cli.shop import LIKED, SONGS, as_json, ids, refusal, run, sql
from tests.rules.naive import CELLS, FEATURES, every_row, holds, random_rule

REFINE = ("refine", "shop.duckdb", "calm")


def stored():
    with pcquery.connect("shop.duckdb") as db:
        return db.concept("calm")


def test_corrections_mean_what_they_say_for_any_key():
    for seed in range(100):
        random = Random(seed)
        key = tuple(random.sample(["style", "stars", "live"], random.randint(1, 3)))
        rule, bans = random_rule(random, ["tags", "style"], 2, 2), random_rule(random, ["tags"], 1, 1)
        added, removed = (
            Rows(key, tuple({tuple(random.choice(CELLS[name]) for name in key) for _ in range(count)}))
            for count in (random.randint(0, 3), random.randint(0, 3))
        )
        result = corrected(rule, Corrections(added, removed, bans), FEATURES)
        for row in every_row(["tags", "style", "stars", "live"]):
            own = tuple(row[name] for name in key)
            kept = holds(rule.clauses + bans.clauses, row) and own not in removed.values
            assert holds(result.clauses, row) == (kept or own in added.values)


def test_one_row_goes_and_one_comes(shop):
    before = ids("calm")
    member, outsider = max(before), min(ids("songs") - before)
    found = as_json(*REFINE, "--remove", member, "--add", outsider)
    assert ids("calm") == before - {member} | {outsider}
    assert [[row["key"]["id"] for row in found[name]] for name in ("entering_rows", "leaving_rows")] == [
        [outsider],
        [member],
    ]
    assert stored().report.selected == len(before)
    run(*REFINE, "--add", member, "--remove", outsider)
    assert ids("calm") == before


def test_a_ban_outlives_relearning_holds_for_later_rows_and_yields_to_an_added_row(shop):
    sad, plain = max(ids("calm WHERE 'sad' IN moods")), max(ids("calm WHERE 'sad' NOT IN moods"))
    printed = run(*REFINE, "--never", "moods=sad", "--add", sad, "--remove", plain).stdout
    assert "+ " in printed and 'moods does not have "sad"' in printed and "Leaving" in printed
    run(*REFINE, "--relearn")
    sql(
        "INSERT INTO songs SELECT * REPLACE (9000 AS id, ['sad', 'calm'] AS moods) FROM songs WHERE id = ?",
        plain,
    )
    sql("INSERT INTO songs SELECT * REPLACE (9001 AS id, NULL AS moods) FROM songs WHERE id = ?", plain)
    assert ids("calm WHERE 'sad' IN moods") == {sad}
    assert 9001 in ids("calm") and plain not in ids("calm")


def test_a_ban_on_a_number_or_on_a_value_not_yet_seen(shop):
    year = sql("SELECT min(year) FROM calm")[0][0]
    result = run(*REFINE, "--never", f"year={year}", "--never", "style=soull")
    assert not ids(f"calm WHERE year = {year}")
    assert "did you mean 'soul'" in result.stderr


def test_dry_run_previews_and_undo_walks_back(shop):
    first = stored()
    preview = as_json(*REFINE, "--never", "style=soul", "--dry-run")
    assert stored() == first and preview["leaving"] == len(ids("calm WHERE style = 'soul'"))
    assert as_json(*REFINE, "--never", "style=soul") == preview | {"saved": True}
    second = stored()
    run(*REFINE, "--never", "moods=sad")
    run(*REFINE, "--undo")
    assert stored() == second
    assert as_json(*REFINE, "--undo")["entering"] == preview["leaving"]
    assert stored() == first
    assert "nothing to undo" in refusal(*REFINE, "--undo")


def test_more_examples_widen_the_rule_and_misses_are_named(shop):
    blues = [song["id"] for song in SONGS if song["style"] == "blues" and song["tempo"] < 100]
    Path("more.txt").write_text("\n".join(map(str, [*blues[:25], 999_999])))
    assert "25 of 26 matched" in run(*REFINE, "--more", "more.txt").stderr
    assert len(ids("calm") & set(blues)) > 0.8 * len(blues)
    assert len(stored().origin.examples.values) == len(LIKED) + 25


def test_a_negative_stays_out_through_relearning(shop):
    unlike = [LIKED[0], min(ids("calm WHERE tempo < 80") - set(LIKED))]
    run(*REFINE, *(f"--not-like={key}" for key in unlike))
    run(*REFINE, "--relearn")
    assert not ids("calm") & set(unlike)
    origin = stored().origin
    assert {key for (key,) in origin.negatives.values} == set(unlike) and (
        LIKED[0],
    ) not in origin.examples.values


def test_a_rule_written_by_hand_is_corrected_too(shop):
    member = min(ids("hand"))
    run("refine", "shop.duckdb", "hand", "--remove", member)
    assert member not in ids("hand")
    assert "--more" in refusal("refine", "shop.duckdb", "hand", "--relearn")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--remove", 1, "--remove", 999_999), "999999"),
        (("--add", 1, "--remove", 1), "both"),
        (("--never", "styl=pop"), "'style'"),
        (("--never", "year=old"), "integer"),
        (("--more", "none.txt"), "none.txt"),
        (("--ask", "--questions", 0), "1 or more"),
    ],
)
def test_a_bad_correction_changes_nothing(shop, words, cause):
    before = stored()
    assert cause in refusal(*REFINE, *words)
    assert stored() == before
