"""Ranked views, and the score wherever a concept goes."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import jinja2
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.errors import InputError
from tests.cli.shop import LEARN, LIKED, SONGS, TRUTH, as_json, ids, refusal, run, sql

TABLE = pa.Table.from_pylist(SONGS)


def stored(name="calm"):
    with pcquery.connect("shop.duckdb") as db:
        return db.concept(name)


def make_view(name, *flags):
    stored().save("calm.json")
    return run("create-view", "shop.duckdb", name, "calm.json", *flags)


def best_first(concept, among=None):
    scores = zip(TABLE["id"].to_pylist(), concept.score(TABLE).to_pylist(), strict=True)
    rows = [row for row in scores if among is None or row[0] in among]
    return sorted(rows, key=lambda row: (-row[1], row[0]))


def rows_of(view):
    return sql(f"SELECT id, pcquery_score FROM {view}")


def test_a_ranked_view_has_the_rules_rows_best_first(shop):
    printed = run(*LEARN, "--view", "best", "--ranked").stdout
    assert rows_of("best") == best_first(stored(), ids("calm"))
    assert "passes the rule" in printed and "best first" in printed


def test_no_line_is_too_light_to_be_worth_reading(shop):
    bounded = {test.feature for test in stored().rule.conditions() if test.kind == "range"}
    for line in stored().scorecard.lines:
        is_step = line.points == 1 and line.condition.feature in bounded
        assert is_step or abs(line.points) >= (4 if len(getattr(line.condition, "values", ())) > 1 else 2)


def test_a_top_reaches_past_the_rule_and_stays_live(shop):
    count = len(ids("calm")) + 30
    make_view("best", "--top", count)
    assert rows_of("best") == best_first(stored())[:count] and ids("calm") < ids("best")
    first, score = rows_of("best")[0]
    sql("INSERT INTO songs SELECT * REPLACE (-1 AS id) FROM songs WHERE id = ?", first)
    assert rows_of("best")[:2] == [(-1, score), (first, score)] and len(ids("best")) == count


def test_a_top_never_passes_where_a_ban_or_a_removed_row(shop):
    run(*LEARN, "--view", "best", "--top", len(SONGS), "--where", "year >= 1980")
    assert ids("best") == ids("songs WHERE year >= 1980")
    gone, unlike = sorted(ids("best WHERE 'sad' NOT IN moods") - set(LIKED))[:2]
    run("refine", "shop.duckdb", "best", "--never", "moods=sad", "--remove", gone, "--not-like", unlike)
    allowed = ids("songs WHERE year >= 1980 AND coalesce('sad' NOT IN moods, true)") - {gone, unlike}
    assert rows_of("best") == best_first(stored("best"), allowed)


def test_new_only_leaves_out_the_examples_and_later_ones(shop):
    make_view("new", "--new-only")
    assert ids("new") == ids("calm") - set(LIKED)
    Path("more.txt").write_text(f"{(more := min(ids('new')))}\n")
    run("refine", "shop.duckdb", "new", "--more", "more.txt")
    assert not ids("new") & {more, *LIKED}
    assert as_json("check", "shop.duckdb", "new")["in_view"] == len(ids("new")) > 0


def test_a_top_outlives_refine_relearning_and_undo(shop):
    make_view("best", "--top", 40, "--new-only")
    before = rows_of("best")
    change = as_json("refine", "shop.duckdb", "best", "--remove", before[0][0])
    assert rows_of("best")[:39] == before[1:] and (change["entering"], change["leaving"]) == (1, 1)
    sql("DELETE FROM songs WHERE id % 7 = 0 AND id NOT IN (SELECT unnest(?))", [*LIKED, *dict(before)])
    run("refine", "shop.duckdb", "best", "--not-like", min(ids("songs") - ids("calm") - set(LIKED)))
    assert rows_of("best") == best_first(stored("best"), ids("songs") - {*LIKED, before[0][0]})[:40]
    assert "the view has 40 rows" in run("check", "shop.duckdb", "best").stdout
    for _ in range(2):
        run("refine", "shop.duckdb", "best", "--undo")
    assert rows_of("best") == before


def test_check_notices_a_ranked_view_that_was_changed_and_a_column_that_only_the_score_reads(shop):
    make_view("best", "--top", 40)
    sql("CREATE OR REPLACE VIEW best AS " + stored().to_sql(top=41))
    assert "view" in run("check", "shop.duckdb", "best", status=1).stdout
    concept = stored()
    with pcquery.connect("shop.duckdb") as db:
        card = db.create_view("year", "year < 1990", table="songs").rule
        line = replace(concept.scorecard.lines[0], condition=card.clauses[0][0], if_missing=0)
        card = replace(concept.scorecard, lines=(line,), branches=(), features=card.features)
        db.create_view("other", replace(db.concept("hand"), scorecard=card), ranked=True)
    sql("ALTER TABLE songs DROP year")
    assert "'year'" in run("check", "shop.duckdb", "other", status=1).stdout


def test_the_points_of_a_row_add_up_to_its_score(shop):
    ranked = best_first(stored())
    for key, score in ranked[:: len(ranked) // 6]:
        found = as_json("explain", "shop.duckdb", "calm", "--row", key)
        assert found["score"] == sum(each["points"] for each in found["points"]) == score
    assert (
        f"Its score is {ranked[0][1]}" in run("explain", "shop.duckdb", "calm", "--row", ranked[0][0]).stdout
    )


def test_explain_shows_both_ends_of_the_new_members(shop):
    new = best_first(stored(), ids("calm") - set(LIKED))
    found = as_json("explain", "shop.duckdb", "calm")
    assert [(row["key"]["id"], row["score"]) for row in found["best_new_members"]] == new[:8]
    assert found["least_typical"][0]["score"] == new[-1][1]
    assert "The least typical" in run("explain", "shop.duckdb", "calm").stdout


def test_evaluate_judges_the_rows_of_the_view(shop):
    make_view("best", "--top", 20)
    found = as_json("evaluate", "shop.duckdb", "best", "--truth", TRUTH)
    assert found["recall"] == pytest.approx(len(ids("best") & ids("hand")) / len(ids("hand")))


def test_filter_adds_the_score(shop):
    sql("COPY songs TO 'songs.csv'; COPY songs TO 'songs.parquet'")
    expected = sorted(best_first(stored(), ids("calm")))
    run("filter", "shop.duckdb", "calm", "songs.csv", "-o", "out.csv", "--ranked")
    with open("out.csv", newline="") as file:
        assert sorted((int(row["id"]), int(row["pcquery_score"])) for row in csv.DictReader(file)) == expected
    run("filter", "shop.duckdb", "calm", "songs.parquet", "-o", "out.parquet", "--ranked")
    assert (
        sorted(zip(*pq.read_table("out.parquet")[:].select([0, -1]).to_pydict().values(), strict=True))
        == expected
    )
    again = "filter", "shop.duckdb", "calm", "out.csv", "-o", "twice.csv", "--ranked"
    assert "pcquery_score already" in refusal(*again)


def test_dbt_keeps_the_score_and_a_smart_playlist_says_that_it_cannot(shop):
    make_view("best", "--top", 25)
    model = run("export", "shop.duckdb", "best", "--format", "dbt").stdout
    compiled = jinja2.Template(model).render(ref=lambda name: name, config=lambda **_: "")
    assert rows_of(f"({compiled})") == rows_of("best")
    assert "cannot rank" in refusal("export", "shop.duckdb", "best", "--format", "nsp")


def test_a_concept_with_no_score_says_how_to_get_one(shop):
    assert "written by hand; learn one" in refusal("sql", "shop.duckdb", "hand", "--ranked")
    old = pcquery.load(Path(__file__).parents[2] / "fixtures" / "concept-v1.json")
    with pytest.raises(InputError, match=r"earlier release.*relearn=True"):
        old.score(TABLE)
    assert as_json("explain", "shop.duckdb", "hand")["best_new_members"] == []
    run("refine", "shop.duckdb", "hand", "--more", "liked.txt")
    assert "pcquery_score" in run("sql", "shop.duckdb", "hand", "--ranked").stdout


@pytest.mark.parametrize("top", [0, -1, 2.5, True, "10", 10**12])
def test_a_top_is_a_number_of_rows(shop, top):
    with pytest.raises(InputError, match="give a number of rows"):
        stored().to_sql(top=top)


def test_putput_gets_a_score(shop):
    concept = pcquery.learn(TABLE, LIKED, key="id", method="putput", columns=["style", "tempo", "year"])
    assert concept.scorecard.lines
    assert len({key for key, _ in best_first(concept)[:30]} & ids("hand")) >= 27


def test_the_sql_functions_rank(shop):
    sql("CREATE TABLE liked AS SELECT unnest(?) AS id", LIKED)
    with duckdb.connect("shop.duckdb") as con:
        pcquery.install(con)
        con.execute(
            "CALL pcquery_learn('songs', 'liked', key := 'id', view := 'best', top := 9, new_only := true)"
        )
        rows = con.sql("SELECT id, pcquery_score FROM best").fetchall()
        [(query,)] = con.sql("SELECT pcquery_sql('best', top := 3)").fetchall()
        assert con.sql(f"SELECT id, pcquery_score FROM ({query})").fetchall() == rows[:3]
        [(total,)] = con.sql(
            f"SELECT sum(points) FROM pcquery_scorecard('best', \"row\" := {rows[0][0]})"
        ).fetchall()
        reasons = [reason for (reason,) in con.sql("SELECT reason FROM pcquery_scorecard('best')").fetchall()]
    assert rows == best_first(stored("best"), ids("songs") - set(LIKED))[:9] and total == rows[0][1]
    assert reasons == [entry.reason for entry in stored("best").scorecard.entries()]


def test_a_score_needs_no_numba(shop):
    stored().save("calm.json")
    pq.write_table(TABLE, "songs.parquet")
    program = (
        "import sys, pcquery; scores = pcquery.load('calm.json').score('songs.parquet'); "
        "assert 'numba' not in sys.modules; print(scores.to_pylist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program])
    assert json.loads(printed) == stored().score(TABLE).to_pylist()
