"""``ask=True`` asks through `input`."""

import pytest

import pcquery
from pcquery.errors import InputError, PCQueryWarning


@pytest.fixture
def db(shop):
    with pcquery.connect("shop.duckdb") as database:
        yield database


@pytest.fixture
def typing(monkeypatch):
    """Return a function that sets the lines which `input` returns, or the errors that it raises."""

    def will_type(*lines):
        left = iter(lines)

        def read(question):
            assert "Does it belong?" in question
            if isinstance(line := next(left), str):
                return line
            raise line

        monkeypatch.setattr("builtins.input", read)

    return will_type


@pytest.mark.parametrize("end", ["q", EOFError, KeyboardInterrupt])
def test_an_audit_takes_the_typed_answers(db, typing, capsys, end):
    typing("n", "b", " Yes ", "what?", "", "y", "n", end)
    found = db.audit("calm", ask=True)
    assert (found["right"], found["rows"]) == (2, 3)
    printed = capsys.readouterr().out
    assert printed.count("\n1. ") == 2 and "tempo = " in printed


def test_refining_learns_what_a_function_would_have_taught(db, typing):
    typing("y", "n", "y")
    replies = iter([True, False, True])
    expected = db.refine("calm", ask=lambda row: next(replies), questions=3, dry_run=True)
    assert db.refine("calm", ask=True, questions=3)["after"] == expected["after"]
    answers = db.concept("calm").origin.answers
    assert (len(answers.yes.values), len(answers.no.values)) == (2, 1)


def test_typed_answers_outlive_an_interrupted_relearning(db, typing, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    typing("y", "n", "q")
    with monkeypatch.context() as patch:
        patch.setattr("pcquery.learning.pipeline.relearn", interrupted)
        kept = pytest.warns(PCQueryWarning, match=r"2 answers .* refine\(answers='calm-answers.csv'\)")
        with kept, pytest.raises(KeyboardInterrupt):
            db.refine("calm", ask=True)
    db.refine("calm", answers="calm-answers.csv")
    assert len(db.concept("calm").origin.answers) == 2


def test_what_cannot_ask_is_refused(db, typing):
    typing(NotImplementedError)
    for ask, said in (True, "Nobody can type"), ("yes", "give True"), (False, "one way to get its answers"):
        with pytest.raises(InputError, match=said):
            db.audit("calm", ask=ask)
    assert db.refine("calm", ask=False, remove=[db.explain("calm")["new_members"][0]["key"]["id"]])["saved"]
