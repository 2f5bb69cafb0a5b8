"""`allow` and `ignore` steer a rule, outlive relearning, and `explain` suggests words."""

from dataclasses import replace
from random import Random

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.concept.options import Options
from pcquery.data.memory import open_source
from pcquery.learning.codebook import encode
from pcquery.learning.keeping import with_defining_words
from pcquery.learning.request import GivenExamples
from pcquery.learning.training import load_training_data
from pcquery.rules.steering import with_constants
from tests.cli.shop import run
from tests.data.tickets import THEFTS, tickets

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
RANDOM = Random(0)
OTHERS = [
    "fee",
    "rate",
    "limit",
    "parcel",
    "login",
    "cash",
    "bill",
    "loan",
    "branch",
    "cheque",
    "bonus",
    "tax",
]


def ticket(key):
    """A fifth of the tickets are about thefts, in three words, and mostly mention the police."""
    words = RANDOM.sample(OTHERS, 4)
    if key % 5 == 0:
        words[:2] = (
            ["stolen", "lost", "stolen", "lost", "vanished"][key // 5 % 5],
            RANDOM.choice(["police"] * 4 + ["tax"]),
        )
        words += ["wallet"] * (RANDOM.random() < 0.7)
    words += ["police"] * (key % 5 == 1 and key % 2) + ["wallet"] * (key % 5 == 2 and key % 2)
    return key, "my " + " ".join(words), ["email", "chat", "phone", "letter"][key % 4]


TICKETS = pa.table(list(zip(*map(ticket, range(1500)), strict=True)), names=["id", "body", "channel"])


def having(word):
    return {row["id"] for row in TICKETS.to_pylist() if word in row["body"].split()}


EXAMPLES = sorted(having("stolen") | having("lost"))[:40]


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lost.txt").write_text("\n".join(map(str, EXAMPLES)))
    with duckdb.connect("help.duckdb") as connection:
        connection.from_arrow(TICKETS).create("tickets")
        db = pcquery.connect(connection)
        db.create_view("lost", db.learn("tickets", "lost.txt", key="id"))
        db.ids = lambda view="lost": {key for (key,) in connection.sql(f"SELECT id FROM {view}").fetchall()}
        yield db


WEEKLY = (
    "learn",
    "help.duckdb",
    "tickets",
    "--positives",
    "lost.txt",
    "--key",
    "id",
    "--view",
    "lost",
    "--replace",
)


def test_an_allowed_word_joins_the_condition_and_outlives_relearning(db):
    before, wanted = db.ids(), db.ids() | having("vanished")
    change = db.refine("lost", allow={"body": "Vanished"})
    assert change["after"] == 'body has any of the words "lost", "stolen", "vanished"' and db.ids() == wanted
    for relearn in (
        lambda: db.refine("lost", relearn=True),
        lambda: db.refine("lost", ask=lambda row: row["key"]["id"] in wanted),
        lambda: db.create_view("lost", db.learn("tickets", EXAMPLES, key="id"), replace=True),
        lambda: run(*WEEKLY),
    ):
        relearn()
        assert db.ids() == wanted and db.check("lost")["ok"]
    assert '"vanished" allowed' in run("show", "help.duckdb", "lost").stdout
    run(*WEEKLY, "--fresh")
    assert db.ids() == before


def test_an_ignored_word_is_never_a_reason_and_bans_no_row(db):
    db.refine("lost", ignore={"body": "lost"})
    assert db.ids() == having("stolen")
    for relearn in lambda: db.refine("lost", more=sorted(having("lost"))[-20:]), lambda: run(*WEEKLY):
        relearn()
        concept = db.concept("lost")
        assert '"lost"' not in f"{concept}{concept.scorecard}" and db.ids() & having("lost")
    db.refine("lost", allow={"body": "lost"})
    assert '"lost"' in str(db.concept("lost")) and not db.concept("lost").origin.steering.ignore.clauses


def test_a_rule_that_rests_on_an_ignored_word_finds_another_reason_and_undo_goes_back(db):
    before = db.ids()
    assert "wallet" in db.refine("lost", ignore={"body": ["lost", "stolen"]})["after"]
    db.refine("lost", undo=True)
    assert db.ids() == before and not db.concept("lost").origin.steering


@pytest.mark.parametrize(
    ("where", "steer", "after"),
    [
        ("channel = 'chat'", {"allow": {"channel": "EMAIL"}}, 'channel is one of "chat", "email"'),
        ("channel NOT IN ('chat', 'email')", {"allow": {"channel": "email"}}, 'channel is not "chat" [open]'),
        ("channel IN ('chat', 'email')", {"ignore": {"channel": "email"}}, 'channel is "chat"'),
        ("channel <> 'chat' AND id < 90", {"ignore": {"channel": "chat"}}, "id < 90"),
        ("id < 90", {"allow": {"id": 100}}, "id < 90 or id is 100"),
    ],
)
def test_values(db, where, steer, after):
    db.create_view("v", where, table="tickets")
    assert db.refine("v", **steer)["after"] == after


def test_an_ignored_category_is_not_learned_again(db):
    db.create_view(
        "v", db.learn("tickets", [key for key in range(400) if key % 4 < 2 and key % 5 == 0], key="id")
    )
    db.refine("v", ignore={"channel": "chat"})
    db.refine("v", relearn=True)
    assert '"chat"' not in f"{db.concept('v')}{db.concept('v').scorecard}"


def test_the_later_word_stands_between_a_ban_and_an_allowance(db):
    db.refine("lost", allow={"body": "vanished"})
    db.refine("lost", never={"body": "vanished"})
    assert not db.ids() & having("vanished")
    db.refine("lost", allow={"body": "vanished"})
    assert db.ids() >= having("vanished")


def test_of_two_conditions_the_word_joins_the_one_where_it_brings_in_most(db):
    words = db.concept("lost").to_sql().partition("WHERE ")[2]
    db.create_view("v", f"{words} AND {words.replace('lost|stolen', 'police')}", table="tickets")
    db.refine("v", allow={"body": "vanished"})
    assert db.ids("v") == having("police") & (having("lost") | having("stolen") | having("vanished"))


def test_where_is_not_widened_and_bad_input_changes_nothing(db):
    db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", where="channel <> 'chat'"), replace=True)
    before = db.ids()
    db.create_view("v", "channel = 'chat'", table="tickets")
    db.create_view("w", "id < 90", table="tickets")
    for view, steer, sentence in (
        ("lost", {"allow": {"channel": "chat"}}, "no condition on 'channel'"),
        ("lost", {"allow": {"body": "tax"}, "ignore": {"body": "TAX"}}, "both allowed and ignored"),
        ("lost", {"allow": {"bdy": "tax"}}, "did you mean 'body'"),
        ("w", {"ignore": {"id": 5}}, "names no value of it"),
        ("v", {"ignore": {"channel": "chat"}}, "no other reason"),
    ):
        with pytest.raises(pcquery.PCQueryError, match=sentence):
            db.refine(view, **steer)
    assert db.ids() == before


def test_a_concept_file_is_steered_and_a_renamed_column_followed(db):
    db.concept("lost").save("lost.json")
    db.refine("lost.json", allow={"body": "vanished"}, ignore={"body": "police"})
    with duckdb.connect("help.duckdb") as connection:
        connection.execute("ALTER TABLE tickets RENAME body TO note")
    assert (
        db.refine("lost.json", relearn=True)["after"]
        == 'note has any of the words "lost", "stolen", "vanished"'
    )


def test_explain_suggests_a_word_with_the_rows_that_it_would_bring(db):
    best = db.explain("lost")["words_to_allow"][0]
    assert best == {"column": "body", "word": "vanished", "rows": len(having("vanished"))}
    assert "--allow body=vanished" in run("explain", "help.duckdb", "lost").stdout
    assert db.refine("lost", allow={"body": "vanished"})["entering"] == best["rows"]


def test_a_word_joins_a_closeness(model_folder):
    with duckdb.connect() as connection:
        connection.from_arrow(tickets()).create("tickets")
        db = pcquery.connect(connection)
        db.embed("tickets", "body", model=model_folder)
        for column in "body", "vec":
            db.create_view(column, db.learn("tickets", sorted(THEFTS)[:30], key="id", meaning=column))
            change = db.refine(column, allow={"body": "parcel"})
            assert change["entering"] == sum("parcel" in body for body in tickets()["body"].to_pylist())


def test_a_defining_word_leaves_only_if_the_answers_speak_against_it():
    old = pcquery.learn(TICKETS, EXAMPLES, key="id").rule
    new = old.with_conditions(lambda test: with_constants(test, ["stolen"]))
    with open_source(TICKETS) as source:
        data = load_training_data(source, GivenExamples(positives=EXAMPLES, key=("id",)), Options())
        codebook = encode(data, 0, fine=True).codebook
    assert with_defining_words(old, new, codebook, data).clauses == old.clauses
    for count, wanted in (3, old), (30, new):
        refused = replace(data, no=TICKETS.take(sorted(having("lost"))[-count:]))
        assert with_defining_words(old, new, codebook, refused).clauses == wanted.clauses
