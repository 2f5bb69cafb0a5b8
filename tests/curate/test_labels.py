"""The latest word on a row stands, in one ordered list."""

import random
from datetime import date

import pytest

import pcquery
from pcquery.concept.labels import Label, Rows, append
from pcquery.curate.session import Session
from tests.cli.shop import LIKED, ids, sql

HOWS = ("list", "more", "answer", "correction", "audit")


def words(labels):
    return [(label.how, label.belongs, key) for label in labels for (key,) in label.rows.values]


@pytest.mark.parametrize("seed", range(20))
def test_what_stands_of_a_row_agrees_with_the_latest_word_on_it(seed):
    draw, labels, latest = random.Random(seed), (), {}
    for _ in range(30):
        rows = Rows(("id",), tuple((key,) for key in draw.sample(range(6), 2)))
        new = Label(draw.choice(HOWS), draw.random() < 0.5, rows)
        labels = append(labels, new, lambda old, rows=rows: [row in rows.values for row in old.values])
        if new.how != "audit":
            latest |= {key: new.belongs for (key,) in rows.values}
        assert labels[-1] == new and len(set(words(labels))) == len(words(labels))
        assert {(key, belongs) for how, belongs, key in words(labels) if how != "audit"} == set(
            latest.items()
        )


def test_each_label_says_how_and_when_it_was_got(shop):
    first, (inside, unlike, *_) = date.today(), sorted(ids("calm") - set(LIKED))
    with pcquery.connect("shop.duckdb") as db:
        db.refine("calm", not_like=[unlike], more=[inside])
        db.refine("calm", remove=[LIKED[0]])
        db.audit("calm", ask=lambda row: True, questions=2)
        labels = db.concept("calm").origin.labels
    assert [(label.how, label.belongs, len(label.rows.values)) for label in labels] == [
        ("list", True, 39), ("more", True, 1), ("more", False, 1), ("correction", False, 1),
        ("audit", True, 2),
    ]  # fmt: skip
    assert all(first <= label.day <= date.today() for label in labels[1:])


def test_a_removed_example_does_not_come_back_with_its_list_and_an_added_negative_is_none(shop):
    unlike = min(ids("calm") - set(LIKED))
    with pcquery.connect("shop.duckdb") as db:
        db.refine("calm", remove=[LIKED[0]], not_like=[unlike])
        db.refine("calm", refresh=True, add=[unlike])
        origin = db.concept("calm").origin
    assert (LIKED[0],) not in origin.examples.values and not origin.negatives.values
    assert unlike in ids("calm") and LIKED[0] not in ids("calm")


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
def test_a_negative_and_a_further_example_outlive_the_absence_of_their_rows(shop):
    liked, unlike, *_ = sorted(ids("calm") - set(LIKED))

    def relearned(**options):
        with pcquery.connect("shop.duckdb") as db:
            db.refine("calm", relearn=True, **options)
            assert db.check("calm")["ok"]
            return db.concept("calm").origin

    relearned(more=[liked], not_like=[unlike])
    sql(
        f"CREATE TABLE away AS FROM songs WHERE id IN ({liked}, {unlike});"
        "DELETE FROM songs WHERE id IN (SELECT id FROM away)"
    )
    assert (liked,) not in relearned().examples.values
    sql("INSERT INTO songs FROM away")
    assert (liked,) in relearned().examples.values and unlike not in ids("calm")


def test_an_audit_that_a_later_word_contradicts_measures_nothing(shop):
    with pcquery.connect("shop.duckdb") as db:
        replies = iter([False, True, True])
        db.audit("calm", ask=lambda row: next(replies), questions=3)
        [(refused,)] = db.concept("calm").audit.answers.no.values
        db.refine("calm", more=[refused])
        assert "audit" not in db.check("calm") and len(db.concept("calm").audit.earlier) == 2


def test_a_session_goes_back_and_keeps_its_question_open():
    session = Session(dict, questions="abc", most=3)
    with pytest.raises(pcquery.PCQueryError, match="No question is open"):
        session.answer(True)
    assert session.next() == session.next() == "a"
    session.answer(True)
    session.back()
    for reply in (False, None, True):
        assert session.next()
        session.answer(reply)
    assert session.next() is None and session.answered == [("a", False), ("b", None), ("c", True)]
    assert session.finish() == {0: False, 1: None, 2: True}


def test_an_audit_outlives_a_word_that_agrees_with_it_until_it_is_learned_from(shop):
    with pcquery.connect("shop.duckdb") as db:
        db.audit("calm", ask=lambda row: True, questions=5)
        (liked,), *_ = db.concept("calm").audit.answers.yes.values
        db.refine("calm", more=[liked])
        assert db.check("calm")["audit"]["rows"] == 5
        db.refine("calm", from_audit=True)
        assert db.concept("calm").audit is None and (liked,) in db.concept("calm").origin.examples.values


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
def test_what_is_known_already_is_no_news(shop):
    outside = min(ids("songs WHERE year < 1960"))
    with pcquery.connect("shop.duckdb") as db:
        db.create_view("v", concept := db.learn("songs", LIKED, key="id", where="year >= 1960"))
        assert not db.refine("v", more=list(concept.origin.examples.values[0]))["saved"]
        db.refine("v", more=[outside])
        again = db.refine("v", relearn=True)
    assert not again["saved"] and not any("new" in sentence for sentence in again["why"])


def test_removing_one_of_very_many_listed_examples_leaves_no_sample(shop, monkeypatch):
    monkeypatch.setattr("pcquery.concept.ranking.SAMPLED_EXAMPLES", 10)
    with pcquery.connect("shop.duckdb") as db:
        db.create_view("fresh", db.concept("calm"), new_only=True)
        assert db.refine("fresh", remove=[LIKED[0]])["saved"]
    assert ids("fresh") == ids("calm") - set(LIKED)
