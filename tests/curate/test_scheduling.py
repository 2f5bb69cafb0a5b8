"""What a weekly job relies on: steady relearning, refreshed examples, and concept files."""

import json
import os
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery import PCQueryError, PCQueryWarning
from tests.cli.shop import LEARN, LIKED, TRUTH, as_json, ids, refusal, run, sql
from tests.curate.vague import ROWS, drawn, examples
from tests.data.backends.engines import SLOW_IDS


def keys(concept):
    return {key for (key,) in concept.origin.examples.values}


def test_the_rule_holds_still_while_the_table_grows(vague):
    selections, before = [vague.rows()], vague.stored()
    for week in range(1, 6):
        more = drawn(ROWS // 50, week)[0]
        vague.connection.from_arrow(
            more.set_column(0, "id", pa.array(np.arange(len(more)) + week * ROWS))
        ).insert_into("things")
        change = vague.db.refine("v", relearn=True)
        selections.append(vague.rows(f"v WHERE id < {ROWS}"))
    assert all(old == new for old, new in pairwise(selections)) and vague.stored() == before
    assert not change["saved"] and "The table has 6,600 rows, where it had 6,000." in change["why"]


def test_the_rule_follows_other_examples(vague):
    vague.connection.sql("CREATE OR REPLACE TABLE liked AS SELECT id FROM things WHERE z > 1.5 LIMIT 30")
    with pytest.warns(PCQueryWarning, match="source of the examples has changed"):
        assert not vague.db.refine("v", relearn=True)["saved"]
    change = vague.db.refine("v", refresh=True)
    assert change["after"].startswith("z >=") and "30 examples: 30 new, and 20 gone" in change["why"][0]


def test_the_rule_follows_a_changed_table(vague):
    vague.connection.sql("UPDATE things SET x = x + 10")
    old = vague.rows()
    assert vague.db.refine("v", relearn=True)["saved"] and len(vague.rows()) < 0.7 * len(old)


def test_only_the_condition_that_has_to_is_changed(shop):
    Path("liked.txt").write_text("".join(f"{key}\n" for key in LIKED))
    run(*LEARN, "--view", "calm", "--replace")
    blues = sorted(ids("songs WHERE style = 'blues' AND tempo < 90"))[:25]
    Path("liked.txt").write_text("".join(f"{key}\n" for key in [*LIKED, *blues]))
    change = as_json("refine", "shop.duckdb", "calm", "--refresh")
    assert '"blues"' in change["after"] and change["leaving"] == 0
    assert change["after"].splitlines()[1:] == change["before"].splitlines()[1:]


@pytest.mark.parametrize(
    "given",
    [
        {"positives": "liked"},
        {"positives": "SELECT * FROM liked"},
        {"positives_where": "id IN (SELECT id FROM liked)"},
    ],
)
def test_refresh_reads_the_source_again_and_keeps_the_corrections(vague, given):
    first, second, third, *rest = examples(40)
    vague.connection.execute(
        "CREATE OR REPLACE TABLE liked AS SELECT unnest(?) AS id", [[first, second, *rest[:20]]]
    )
    vague.db.create_view("v", vague.db.learn("things", key="id", **given), replace=True)
    vague.db.refine("v", not_like=[first], more=[third], never={"kind": "f"})
    vague.connection.execute("CREATE OR REPLACE TABLE liked AS SELECT unnest(?) AS id", [[first, *rest]])
    vague.db.refine("v", refresh=True)
    assert keys(vague.db.concept("v")) == {third, *rest} and not vague.rows(
        f"v WHERE kind = 'f' OR id = {first}"
    )
    assert not vague.db.refine("v", refresh=True)["saved"]


def test_refresh_needs_a_source(vague):
    vague.db.create_view("w", vague.db.learn("things", examples(), key="id"))
    with pytest.raises(PCQueryError, match="does not know where its examples came from"):
        vague.db.refine("w", refresh=True)


def test_a_query_as_the_examples_on_every_engine(stocked):
    query = f"SELECT s.id AS song_id FROM songs s WHERE s.id IN {tuple(SLOW_IDS[::3])} AND mood <> 'x';"
    with pcquery.connect(stocked.target) as db:
        concept = db.learn("songs", query, key="id")
        assert keys(concept) <= set(SLOW_IDS[::3]) and "mood" in dict(concept.report.left_out)
        assert keys(db.learn("songs", "SELECT * FROM songs WHERE id < 30", key="id")) == set(range(30))
        for wrong, cause in (
            ("SELECT nope FROM songs", "does not run"),
            ("SELECT 1; DROP TABLE songs", "one SELECT"),
        ):
            with pytest.raises(PCQueryError, match=cause):
                db.learn("songs", wrong)


def test_a_file_is_refined_and_audited_against_a_read_only_database(shop):
    run(*LEARN, "-o", "calm.json")
    database = Path("shop.duckdb").read_bytes()
    text = Path("calm.json").read_text()
    assert "Nothing was changed" in run("refine", "shop.duckdb", "calm.json", "--refresh").stdout
    assert Path("calm.json").read_text() == text
    run("refine", "shop.duckdb", "calm.json", "--never", "moods=sad")
    run("audit", "shop.duckdb", "calm.json", input="y\ny\n")
    shown = run("show", "calm.json").stdout
    assert '"sad"' in shown and "from 2 rows" in shown and Path("shop.duckdb").read_bytes() == database
    assert "git" in refusal("refine", "shop.duckdb", "calm.json", "--undo")


def test_a_file_diffs_well_and_moves_with_its_examples(shop):
    os.mkdir("repo")
    texts = []
    for order in LIKED, LIKED[::-1]:
        Path("repo/liked.txt").write_text("\n".join(map(str, order)))
        run(
            "learn",
            "shop.duckdb",
            "songs",
            "--positives",
            "repo/liked.txt",
            "--key",
            "id",
            "-o",
            "repo/calm.json",
        )
        texts.append(Path("repo/calm.json").read_text())
    assert (
        texts[0] == texts[1] and "style is one of" in texts[0].splitlines()[4] and str(shop) not in texts[0]
    )
    shutil.move("repo", "clone")
    Path("clone/liked.txt").write_text("\n".join(map(str, LIKED[1:])))
    run("refine", "shop.duckdb", "clone/calm.json", "--refresh")
    assert keys(pcquery.load("clone/calm.json")) == set(LIKED[1:])


def test_editing_only_the_words_is_noticed(shop):
    run(*LEARN, "-o", "calm.json")
    Path("calm.json").write_text(
        json.dumps(json.loads(Path("calm.json").read_text()) | {"words": ["tempo < 5"]})
    )
    assert "which is what runs" in run("show", "calm.json").stderr


def test_diff_gives_the_rules_and_the_rows(shop):
    sql("UPDATE songs SET title = '<b>@all | [x](y)' WHERE style = 'blues'")
    run("create-view", "shop.duckdb", "wide", TRUTH.replace("'jazz'", "'blues'"), "--table", "songs")
    found = as_json("diff", "shop.duckdb", "hand", "wide")
    assert (found["entering"], found["leaving"]) == (
        len(ids("wide") - ids("hand")),
        len(ids("hand") - ids("wide")),
    )
    markdown = run("diff", "shop.duckdb", "hand", "wide", "--markdown").stdout
    assert '+     style is one of "blues", "soul"' in markdown and "\n  and tempo < 100\n" in markdown
    assert r"\<b\>@<!---->all \| \[x\](y)" in markdown


def test_check_takes_every_view_and_one_that_another_tool_built(shop):
    assert list(as_json("check", "shop.duckdb")["views"]) == ["calm", "hand"]
    run(*LEARN, "-o", "calm.json")
    sql("CREATE VIEW built AS " + run("sql", "calm.json").stdout)
    assert "OK" in run("check", "shop.duckdb", "calm.json", "--view", "built").stdout
    assert "does not select" in run("check", "shop.duckdb", "calm.json", "--view", "hand", status=1).stdout
    assert "cannot be read" in run("check", "shop.duckdb", "calm.json", "--view", "nope", status=1).stdout
    sql("UPDATE pcquery_concepts SET document = '{' WHERE name = 'calm'")
    found = as_json("check", "shop.duckdb", status=1)["views"]
    assert (found["calm"]["ok"], found["hand"]["ok"]) == (False, True)


def test_real_dbt_builds_the_exported_models(shop, dbt):
    os.mkdir("models")
    Path("dbt_project.yml").write_text(
        "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}\n"
    )
    Path("profiles.yml").write_text(
        "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}\n"
    )
    Path("models/sources.yml").write_text("sources: [{name: raw, schema: main, tables: [{name: songs}]}]\n")
    run(*LEARN, "--top", 25, "-o", "best.json")
    run("create-view", "shop.duckdb", "odd", "style <> '{{ 1 / 0 }}\n{# */'", "--table", "songs")
    run(
        "create-view", "shop.duckdb", "own", "id IN (SELECT other.tempo FROM songs other)", "--table", "songs"
    )
    with pcquery.connect("shop.duckdb") as db:
        db.concept("odd").save("braces.json")
        db.concept("own").save("linked.json")
    for name in "best", "braces", "linked":
        run("export", f"{name}.json", "--format", "dbt", "--source", "raw", "-o", f"models/{name}.sql")
    assert '--     style is one of "jazz", "soul"' in Path("models/best.sql").read_text()
    for words in ["run", "--empty"], ["show", "--select", "best"], ["build"]:
        done = subprocess.run(
            [dbt, *words], capture_output=True, text=True, env=os.environ | {"DO_NOT_TRACK": "1"}
        )
        assert done.returncode == 0, done.stdout
    for name in "best", "braces", "linked":
        run("check", "shop.duckdb", f"{name}.json", "--view", name)
    assert len(ids("best")) == 25 and ids("braces") == ids("odd")


@pytest.mark.parametrize("positives", ["liked", "SELECT id FROM liked"])
def test_what_the_sql_function_learned_is_refreshed_too(vague, positives):
    pcquery.install(vague.connection)
    vague.connection.execute("CALL pcquery_learn('things', positives := ?, view := 'w')", [positives])
    vague.connection.execute("DELETE FROM liked WHERE id = ?", examples()[:1])
    vague.db.refine("w", refresh=True)
    assert keys(vague.db.concept("w")) == set(examples()[1:])
