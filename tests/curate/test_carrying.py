"""A person's word outlives a replacement, an undo and a row's absence."""

from pathlib import Path

import pytest

import pcquery
from pcquery.concept.records import Corrections
from tests.cli.shop import LEARN, LIKED, as_json, ids, refusal, run, sql
from tests.curate.vague import TRUE, Person, examples, first_concept

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

REPLACEMENTS = {
    "learned": (*LEARN, "--view", "calm", "--replace"),
    "from a file": ("create-view", "shop.duckdb", "calm", "calm.json", "--replace"),
    "by hand": ("create-view", "shop.duckdb", "calm", "tempo < 110", "--replace"),
}
SAD = "calm WHERE list_contains(moods, 'sad')"


@pytest.fixture
def corrected(shop):
    """Save the view's concept, then correct the view alone. Give the added and the removed row."""
    Path("calm.json").write_text(run("show", "shop.duckdb", "calm", "--json").stdout)
    added, removed = min(ids("songs WHERE tempo > 150 AND NOT list_contains(moods, 'sad')")), LIKED[0]
    run("refine", "shop.duckdb", "calm", "--never", "moods=sad", "--add", added, "--remove", removed)
    return added, removed


@pytest.mark.parametrize("replacement", REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_corrections_outlive_a_replacement_unless_it_is_fresh(corrected, replacement):
    added, removed = corrected
    assert "(1 row added, 1 row removed, a ban on moods); --fresh drops" in run(*replacement).stderr
    assert added in ids("calm") and removed not in ids("calm") and not ids(SAD)
    run("check", "shop.duckdb", "calm")
    run(*replacement, "--fresh")
    assert added not in ids("calm") and removed in ids("calm") and ids(SAD)
    with pcquery.connect("shop.duckdb") as db:
        assert db.concept("calm").origin.corrections == Corrections()


def test_the_weekly_job_keeps_the_corrections_of_the_file_and_of_the_view(corrected):
    added, removed = corrected
    for week, unwanted in enumerate(LIKED[1:3], 2):
        run("refine", "shop.duckdb", "calm.json", "--refresh", "--remove", unwanted)
        run(*REPLACEMENTS["from a file"])
        run("check", "shop.duckdb", "calm.json", "--view", "calm")
        assert added in ids("calm") and not ids("calm") & {removed, *LIKED[:week]} and not ids(SAD)


def test_the_later_word_stands_whether_the_file_or_the_view_has_it(corrected):
    added, removed = corrected
    run("refine", "shop.duckdb", "calm.json", "--add", removed)
    run(*REPLACEMENTS["from a file"])
    assert {added, removed} <= ids("calm")
    run("refine", "shop.duckdb", "calm", "--remove", removed)
    run(*REPLACEMENTS["from a file"])
    assert removed not in ids("calm")


def test_learning_into_a_corrected_file_keeps_its_corrections(corrected):
    run("refine", "shop.duckdb", "calm.json", "--never", "moods=sad")
    run(*LEARN, "-o", "calm.json")
    assert '"sad"' in str(pcquery.load("calm.json"))
    run(*LEARN, "-o", "calm.json", "--fresh")
    assert '"sad"' not in str(pcquery.load("calm.json"))


def test_corrections_follow_a_copy_of_the_table_and_no_other(corrected):
    sql("CREATE TABLE next_year AS FROM songs; CREATE TABLE bands AS SELECT id, tempo FROM songs")
    run(*REPLACEMENTS["from a file"], "--table", "next_year")
    assert not ids(SAD)
    assert "drop them with --fresh" in refusal(*REPLACEMENTS["by hand"], "--table", "bands")
    assert as_json("show", "shop.duckdb", "calm")["origin"]["table"] == "next_year"


@pytest.mark.parametrize("is_corrected_itself", [False, True])
def test_a_mere_copy_hands_no_correction_on_to_an_unrelated_concept(corrected, is_corrected_itself):
    with pcquery.connect("shop.duckdb") as db:
        db.create_view("copy", db.concept("calm"))
        db.create_view("copy", db.learn("songs", LIKED[5:], key="id"), replace=True)
        assert db.concept("copy").origin.bans.clauses
        if is_corrected_itself:
            db.refine("copy", remove=[LIKED[9]])
        db.create_view("copy", db.learn("songs", positives_where="style = 'metal'"), replace=True)
        assert bool(db.concept("copy").origin.bans.clauses) == is_corrected_itself


def test_answers_and_further_examples_outlive_a_replacement(vague):
    person, more = Person(), examples(10, seed=5)
    vague.db.refine("v", ask=person, questions=12, more=more)
    vague.db.audit("v", ask=Person(), questions=5)
    vague.db.create_view("v", first_concept(), replace=True)
    refused, concept = {key for key in person.asked if not TRUE[key]}, vague.db.concept("v")
    assert refused and not refused & vague.rows() and len(concept.audit.answers) == 5
    assert concept.origin.examples == first_concept().origin.examples and vague.db.check("v")["ok"]
    vague.db.refine("v", relearn=True)
    assert {(key,) for key in more} <= {*vague.db.concept("v").origin.examples.values}


def test_an_undo_restores_the_rows_and_the_audit_and_keeps_the_later_answers(vague):
    person = Person()
    before, first = vague.rows(), vague.db.audit("v", ask=person, questions=10)
    vague.db.refine("v", ask=person, questions=6)
    vague.db.audit("v", ask=person, questions=7)
    vague.db.refine("v", undo=True)
    assert vague.rows() == before and vague.db.check("v")["audit"] == first
    vague.db.refine("v", from_audit=True)
    assert len(person.asked) == 10 + 6 + 7  # A row of the first audit may have come up again as a question.
    assert len(vague.db.concept("v").origin.answers) == len(set(person.asked))


@pytest.mark.parametrize("way", ["not_like", "negatives"])
def test_a_refused_row_stays_out_on_the_day_that_it_comes_back(vague, way):
    key = vague.db.explain("v")["best_new_members"][0]["key"]["id"]
    if way == "not_like":
        vague.db.refine("v", not_like=[key])
    else:
        vague.db.create_view("v", vague.db.learn("things", "liked", key="id", negatives=[key]), replace=True)
    vague.connection.execute(f"CREATE TABLE away AS FROM things WHERE id = {key}")
    vague.connection.execute(f"DELETE FROM things WHERE id = {key}")
    vague.db.refine("v", relearn=True)
    vague.connection.execute("INSERT INTO things FROM away")
    assert key not in vague.rows()


def test_check_fails_once_a_refused_row_has_changed_its_way_in(vague):
    key = min({*range(50)} - vague.rows())
    vague.db.refine("v", not_like=[key])
    vague.connection.execute(f"UPDATE things SET x = 3, y = 3, kind = 'a' WHERE id = {key}")
    assert "1 row that a person refused" in vague.db.check("v")["problems"][0]["message"]
    vague.db.refine("v", relearn=True)
    assert key not in vague.rows()
