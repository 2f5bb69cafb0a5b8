"""The rows and the figures of a view that a score cuts, or that leaves its examples out."""

from dataclasses import replace

import pytest

import pcquery
from pcquery.concept.records import Ranking
from tests.cli.shop import LEARN, SONGS, as_json, ids, run
from tests.curate.vague import TRUE, Person, examples, first_concept
from tests.data.backends.engines import SLOW_IDS

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")


def true_recall(rows):
    return TRUE[list(rows)].sum() / TRUE.sum()


@pytest.mark.parametrize("top", [20, 200, 3000])
def test_the_recall_of_a_top_is_that_of_its_own_rows(vague, top):
    report = vague.db.create_view("v", first_concept(), replace=True, top=top).report
    low, high = report.recall_interval
    assert low <= true_recall(vague.rows()) <= high and abs(report.recall - true_recall(vague.rows())) < 0.2
    assert report.lift == pytest.approx(report.recall * len(TRUE) / top)
    whole = vague.db.create_view("v", vague.db.concept("v"), replace=True, ranked=False).report
    assert whole == first_concept().report


def test_narrowing_lowers_the_recall_and_an_added_row_need_not_reach_the_least_score(vague):
    vague.db.refine("v", ask=Person(), precision=0.8)
    concept, before = vague.db.concept("v"), vague.rows()
    assert concept.ranking.least_score and concept.report.recall < first_concept().report.recall
    assert concept.report.recall_interval[0] <= true_recall(before) <= concept.report.recall_interval[1]
    [(worst,)] = vague.connection.sql("SELECT arg_min(id, x + y) FROM things").fetchall()
    assert vague.db.refine("v", add=[worst])["entering"] == 1 and vague.rows() == before | {worst}
    masked = vague.db.concept("v").filter(vague.connection.table("things").to_arrow_table())
    assert {*masked["id"].to_pylist()} == vague.rows("things WHERE is_v(things)") == vague.rows()


def test_added_rows_are_in_a_top_and_in_a_view_without_the_examples(vague):
    vague.db.create_view("v", first_concept(), replace=True, top=2, new_only=True)
    worst = [
        key for (key,) in vague.connection.sql("SELECT id FROM things ORDER BY x + y LIMIT 2").fetchall()
    ]
    vague.db.refine("v", add=worst[:1])
    assert worst[0] in vague.rows() and len(vague.rows()) == 2
    vague.db.refine("v", add=[worst[1], examples()[0]])
    assert vague.rows() == {*worst, examples()[0]} and vague.db.check("v")["ok"]


def test_an_added_row_is_in_a_top_and_passes_a_least_score_on_every_engine(stocked):
    with pcquery.connect(stocked.target) as db:
        concept = db.learn("songs", SLOW_IDS[:40], key="id")
        ranking = Ranking(ranked=True, top=5, least_score=concept.scorecard.rule_points)
        db.create_view("v", replace(concept, ranking=ranking))
        db.refine("v", add=[2])
        assert db.explain("v", row=2)["in_view"] and db.check("v")["ok"]


def test_a_top_says_how_many_rows_it_took_by_key_alone(shop):
    report = as_json(*LEARN, "--view", "all", "--top", len(SONGS))["report"]
    assert report["by_key"] == 0
    with pcquery.connect("shop.duckdb") as db:
        scores = sorted(
            db.concept("all").score({name: [song[name] for song in SONGS] for name in SONGS[0]}).to_pylist()
        )
    tied = max(set(scores), key=scores.count)
    top = sum(score > tied for score in scores) + 3
    assert "3 of them tie with rows left out, and were taken by key alone" in run(*LEARN, "--top", top).stdout


def test_check_fails_a_view_that_has_no_rows_but_its_examples(shop):
    with open("liked.txt", "w") as file:
        file.writelines(f"{key}\n" for key in ids("songs WHERE style = 'jazz'"))
    run(*LEARN, "--view", "new", "--new-only")
    assert "The view is empty" in run("check", "shop.duckdb", "new", status=1).stdout
