"""`refine --ask`, with and without a precision."""

import _thread
import os
import pty
import select
import sys
import threading
from pathlib import Path

import duckdb
import numpy as np
import pytest

import pcquery
from pcquery import PCQueryError, PCQueryWarning
from pcquery.cli.asking import _at_the_prompt
from pcquery.curate.precision import betting
from pcquery.curate.results import Row
from pcquery.curate.session import Session
from tests.cli.shop import LIKED, ids, run, sql
from tests.curate.vague import TABLE, TRUE, Person, examples
from tests.data.backends.engines import songs
from tests.learning import store

ASK = ("refine", "shop.duckdb", "calm", "--ask")


def f1(rows, among):
    selected, truth = np.isin(among, list(rows)), TRUE[among]
    return 2 * (selected & truth).sum() / (selected.sum() + truth.sum())


def answers_of(name="calm"):
    with pcquery.connect("shop.duckdb") as db:
        return db.concept(name).origin.answers


def test_answers_improve_the_rule_on_other_rows(vague):
    gains = []
    for seed in range(4):
        vague.db.create_view("w", vague.db.learn("things", examples(12, seed), key="id"), replace=True)
        before, person = vague.rows("w"), Person()
        vague.db.refine("w", ask=person, questions=30)
        others = np.setdiff1d(TABLE["id"], [*person.asked, *examples(12, seed)])
        gains.append(f1(vague.rows("w"), others) - f1(before, others))
    assert np.mean(gains) > 0.02


@pytest.mark.parametrize("options", [{}, {"method": "putput"}])
def test_an_answer_is_no_example_and_a_refused_row_is_never_in_the_view(vague, options):
    person = Person()
    vague.db.create_view("v", vague.db.learn("things", "liked", key="id", **options), replace=True, top=3000)
    for _ in range(2):
        vague.db.refine("v", ask=person, questions=15, force=True)
    vague.db.refine("v", more=examples(30, 1), force=True)
    refused, concept = {key for key in person.asked if not TRUE[key]}, vague.db.concept("v")
    assert len(set(person.asked)) == 30 and refused == {key for (key,) in concept.origin.answers.no.values}
    assert not refused & {*vague.rows(), *concept.filter(TABLE)["id"].to_pylist()}
    assert {key for (key,) in concept.origin.examples.values} == {*examples(), *examples(30, 1)}
    vague.db.refine("v", add=[min(refused)])
    assert vague.rows() & refused == {min(refused)}


def test_going_back_stopping_and_ctrl_c(vague):
    def scripted(*replies):
        rest = iter(replies)

        def ask(row):
            asked.append(row["key"]["id"])
            if isinstance(reply := next(rest), type):
                raise reply
            return reply

        return ask

    asked = []
    vague.db.refine("v", ask=scripted("back", True, True, "back", False, KeyboardInterrupt))
    answers = vague.db.concept("v").origin.answers
    assert asked[0] == asked[1] and asked[2] == asked[4]
    assert (answers.yes.values, answers.no.values) == (((asked[1],),), ((asked[2],),))
    assert not vague.db.refine("v", ask=scripted(None, "stop"))["saved"]
    with pytest.raises(PCQueryError, match="ask returned 'y'"):
        vague.db.refine("v", ask=scripted("y"))


def test_a_question_shows_linked_values():
    with duckdb.connect() as connection:
        store.fill(connection)
        db, rows = pcquery.connect(connection), []
        concept = db.create_view(
            "v", db.learn("customers", store.examples(store.PARENTS), key="id", related=True)
        )
        db.refine("v", ask=rows.append, questions=3)
    assert len(rows) == 3 and concept.rule.linked
    assert all(set(concept.rule.labels().values()) < set(row["cells"]) for row in rows)


def test_the_prompt_in_a_real_terminal(shop):
    process, terminal = pty.fork()
    if not process:
        os.execv(sys.executable, [sys.executable, "-m", "pcquery", *ASK])
    screen = ""

    def wait_for(text, times):
        nonlocal screen
        while screen.count(text) < times:
            assert select.select([terminal], [], [], 300)[0], screen
            screen += os.read(terminal, 65536).decode(errors="replace")

    for number, keys in enumerate(["y\n", "what\n", "y\n", "b\n", "N\n", "s\n", "\x03"], 1):
        wait_for("[q]uit: ", number)
        os.write(terminal, keys.encode())
    wait_for("--undo", 1)
    assert os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]) == 0
    os.close(terminal)
    answers = answers_of()
    assert (len(answers.yes.values), len(answers.no.values)) == (1, 1) and screen.count("2. The") == 2
    assert "year = " in screen and answers.no.values[0][0] not in ids("calm") | set(LIKED)


def test_a_ctrl_c_that_does_not_interrupt_the_read_still_ends_the_asking(monkeypatch):
    """Such a signal only leaves a note for Python, as one does that comes just before the read."""
    keyboard, terminal = pty.openpty()
    session = Session(len, [Row(key={"id": 1}, title="", cells={}, fails=[])], most=1)
    with open(terminal) as stdin, open(keyboard, "w"):
        monkeypatch.setattr(sys, "stdin", stdin)
        threading.Timer(0.2, _thread.interrupt_main).start()
        assert _at_the_prompt(session, "audit", "calm") == 0


def test_answers_outlive_an_interrupted_relearning(shop, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("pcquery.learning.pipeline.relearn", interrupted)
        assert "Kept your 2 answers in calm-answers.csv" in run(*ASK, input="y\nn\nq\n", status=130).stderr
    assert not answers_of()
    run("refine", "shop.duckdb", "calm", "--answers", "calm-answers.csv")
    assert len(answers_of()) == 2


@pytest.mark.parametrize("rows", [30, 200, 100_000])
def test_a_precision_that_just_fails_is_seldom_proven(rows):
    truth, random = np.arange(rows) < np.ceil(0.8 * rows) - 1, np.random.default_rng(0)
    draws = (random.choice(truth, min(rows, 200), replace=False).tolist() for _ in range(1000))
    assert np.mean([bool(betting.verdict(each, 0.8, rows)) for each in draws]) <= 0.11


def test_the_fewest_answers_are_just_enough():
    for precision in 0.5, 0.9, 0.99:
        fewest = betting.fewest_answers(precision)
        assert [betting.verdict([True] * n, precision, 1e9) for n in (fewest - 1, fewest)] == [None, True]
        assert betting.supported([True] * fewest, 1e9) >= precision


def test_a_promised_precision_narrows_the_view_everywhere(vague):
    before, person = vague.rows(), Person()
    change = vague.db.refine("v", ask=person, questions=150, precision=0.9)
    rows, concept = vague.rows(), vague.db.concept("v")
    assert 20 < len(rows) == change["selected"] and rows < before and change["leaving"] == len(before - rows)
    assert (
        TRUE[list(rows)].mean() >= 0.9 > TRUE[list(before)].mean()
        and TRUE[list(rows & set(person.asked))].all()
    )
    assert set(concept.filter(TABLE)["id"].to_pylist()) == vague.rows("things WHERE is_v(things)") == rows
    assert np.flatnonzero(concept.mask(TABLE)).tolist() == sorted(rows)
    checked = vague.db.check("v")
    assert checked["ok"] and checked["in_view"] == len(rows) and "at least 90%" in checked["precision"][0]
    assert not vague.db.refine("v", relearn=True)["saved"]
    with pytest.warns(PCQueryWarning, match="no longer narrowed"):
        vague.db.refine("v", more=examples(5, 3))
    assert "precision" not in vague.db.check("v")


def test_a_refusal_says_what_is_supported_and_changes_nothing(vague):
    before, replies = vague.stored(), iter([True, True, False] * 50)
    with pytest.raises(
        PCQueryError, match=r"support a precision of only [1-6]\d% for the best \d+ rows, not 95%"
    ):
        vague.db.refine("v", ask=lambda row: next(replies), precision=0.95)
    for arguments, cause in (
        ({"precision": 0.9, "questions": 10}, r"takes \d+ answers even if all are yes"),
        ({"precision": 90}, "such as 0.9"),
        ({"precision": 0.9, "relearn": True}, "no other correction"),
    ):
        with pytest.raises(PCQueryError, match=cause):
            vague.db.refine("v", ask=Person(), **arguments)
    assert vague.stored() == before


def test_the_command_says_beforehand_how_many_answers_it_takes(shop):
    said = run(*ASK, "--precision", 0.9, input="y\n" * 300).stderr
    assert said.index("takes at least") < said.index("Does it belong?")
    sql("COPY songs TO 'songs.csv'")
    run("filter", "shop.duckdb", "calm", "songs.csv", "-o", "out.csv")
    assert len(Path("out.csv").read_text().splitlines()) == len(ids("calm")) + 1


def test_a_narrowed_view_on_every_engine(stocked):
    with pcquery.connect(stocked.target) as db:
        table = songs()
        liked = [
            row["id"]
            for row in table.to_pylist()
            if row["tempo"] < 130 and row["id"] % (row["tempo"] // 10) == 0
        ]
        concept = db.create_view("v", db.learn("songs", liked, key="id"))
        scores = concept.score(table).to_numpy()
        middle = np.median(scores[concept.mask(table).to_numpy()])
        db.refine("v", ask=lambda row: scores[row["key"]["id"]] >= middle, precision=0.8)
        narrowed = db.concept("v")
        assert narrowed.ranking.least_score and db.check("v")["ok"]
    assert stocked.ids("v") == narrowed.filter(table)["id"].to_pylist()
