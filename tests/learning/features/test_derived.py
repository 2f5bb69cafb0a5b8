"""Words, parts of dates, pieces of text, fields and formulas are learned, and bring no flukes with them."""

import re
from datetime import timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import pcquery
from pcquery.learning import training
from pcquery.learning.kernels.screening import category_evidence, range_evidence
from pcquery.sql.dialects import DIALECTS
from tests.learning.features import tickets
from tests.learning.features.tickets import PLANTED, ROWS, TICKETS, TODAY, UP_TO_TODAY, examples, f1, has

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")


def learned(truth, table=TICKETS, **options):
    return pcquery.learn(table, examples(truth), key="id", **options)


def shape(words):
    """A rule's conditions in any order, and with any numbers."""
    return sorted(re.sub(r"\d+", "0", " ".join(words.split())).split(" and "))


@pytest.mark.parametrize("words", PLANTED)
def test_a_planted_rule_comes_back(words, tmp_path):
    concept = learned(PLANTED[words])
    assert shape(str(concept)) == shape(words)
    assert f1(concept.mask(TICKETS), PLANTED[words]) >= 0.9 and concept.report.beyond_chance
    assert concept.filter(TICKETS).num_rows == concept.report.selected
    assert all(each.column in TICKETS.column_names for clause in concept.clauses for each in clause)
    assert all("WHERE" in concept.to_sql("t", dialect) for dialect in DIALECTS)
    concept.save(tmp_path / "c.json")
    assert pcquery.load(tmp_path / "c.json") == concept


def test_plain_tries_stored_columns_only():
    concept = learned(has("refund"), plain=True)
    assert not concept.report.beyond_chance and "subject" in dict(concept.report.left_out)
    asked = learned(has("refund"), plain=True, roles={"subject": "words"})
    assert str(asked) == 'subject has the word "refund"' and "subject" not in dict(asked.report.left_out)


def test_fields_are_named_in_options():
    truth, table = tickets.PLAN == "pro", TICKETS.select(["id", "meta", "account", "region"])
    assert "meta.plan" not in str(learned(truth, table, exclude=["META.plan"]))
    assert str(learned(truth, table, columns=["meta.plan", "region"])) == 'meta.plan is "pro"'
    assert "tier" not in str(learned(tickets.TIER == "gold", table, exclude=["account.owner"]))
    with pytest.raises(pcquery.PCQueryError, match=r"did you mean 'meta\.plan'"):
        learned(truth, exclude=["meta.plans"])


def test_forms_of_a_word_come_together_if_the_examples_use_them():
    assert str(learned(has("refund") | has("refunds"))) == 'subject has any of the words "refund", "refunds"'


def test_no_filler_and_no_word_of_one_example_is_a_reason():
    liked = examples(has("the") & has("late"))
    subjects = TICKETS["subject"].to_pylist()
    subjects[liked[0]] = "xylophone"
    concept = pcquery.learn(pa.table({"id": TICKETS["id"], "subject": subjects}), liked, key="id")
    assert str(concept) == 'subject has the word "late"'


@pytest.mark.parametrize(
    ("fillers", "wanted", "joiner"),
    [
        ("der die das und ist nicht", "kündigung", " "),
        ("的 了 是 我 在 和", "退款", ""),
        ("aunque de la que el en", "factura", " "),
        ("por de la que el en", "cuenta", " "),  # The stop list has this word and the next.
        ("du le la les et un", "valeur", " "),
    ],
)
def test_other_languages(fillers, wanted, joiner):
    random, truth = np.random.default_rng(0), np.arange(ROWS) % 12 == 0
    first, *others = fillers.split()
    nouns = [chr(0x5000 + n) + chr(0x6000 + n) for n in range(200)] if not joiner else tickets.VOCABULARY[11:]
    texts = [
        joiner.join(
            random.permutation(
                [*random.choice(others, 3), *random.choice(nouns, 4), *([first, wanted] if belongs else [])]
            )
        )
        for belongs in truth
    ]
    assert (
        str(learned(truth, pa.table({"id": TICKETS["id"], "text": texts}))) == f'text has the word "{wanted}"'
    )


def test_random_rows_are_no_pattern_in_so_many_features():
    liked = [examples(np.ones(1500, bool), 30, seed) for seed in range(10)]
    for table in TICKETS[:1500], TICKETS.select(["id", "subject"])[:1500]:
        assert sum(pcquery.learn(table, each, key="id").report.beyond_chance for each in liked) <= 1


def test_a_folder_that_names_the_playlist_is_a_giveaway():
    liked = examples(tickets.REGION == "N")
    paths = [f"/music/{'Funeral' if row in liked else 'All'}/{row}.mp3" for row in range(ROWS)]
    concept = pcquery.learn(
        TICKETS.select(["id", "region"]).append_column("path", pa.array(paths)), liked, key="id"
    )
    assert any("path all but gives the examples away" in warning for warning in concept.report.warnings)


def test_a_formula_is_learned_from_and_a_division_by_zero_is_missing():
    truth = tickets.LOAN / tickets.INCOME >= 0.6
    concept = learned(truth, derive={"debt_ratio": "loan / income"})
    assert str(concept) == "debt_ratio >= 0.6" and "debt_ratio is loan / income." in concept._repr_html_()
    assert concept.mask({"loan": [5, 5, 1], "income": [0, 2, 2]}).to_pylist() == [False, True, False]


def test_a_formula_states_a_zone():
    truth = np.array(
        [each.astimezone(tickets.ZoneInfo("Asia/Kolkata")).hour < 4 for each in tickets.ANSWERED]
    )
    derive = {"local": "answered AT TIME ZONE 'Asia/Kolkata'"}
    assert str(learned(truth, derive=derive, exclude=["answered"])) == "hour of local < 4"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"derive": {"x": "loan / incme"}}, "did you mean 'income'"),
        ({"derive": {"x": "loan /"}}, "formula is not valid SQL"),
        ({"derive": {"x": "round(loan)"}}, "cannot hold .*use \\+ - \\* /"),
        ({"derive": {"x": "loan + region"}}, "these types"),
        ({"derive": {"x": "1 + 2"}}, "from some column"),
        ({"derive": {"x": "(SELECT 1)"}}, "cannot hold"),
        ({"derive": {"x": "answered AT TIME ZONE 'Mars'"}}, "no time zone"),
        ({"derive": {"x": "+".join(["loan"] * 150)}}, "200 steps"),
        ({"derive": {"Loan": "loan * 2"}}, "another name"),
        ({"derive": "x=loan"}, "give a dict"),
        ({"rolling": ["region"]}, "holds no dates"),
        ({"roles": {"loan": "words"}}, "has no words"),
    ],
)
def test_options_that_cannot_be(options, reason):
    with pytest.raises(pcquery.PCQueryError, match=reason):
        learned(has("late"), **options)


DATED = UP_TO_TODAY.select(["id", "region", "added"])


def test_a_recent_bound_suggests_rolling_which_today_pins():
    truth = tickets.AGE <= 90
    for options in {}, {"today": TODAY}:
        [warning] = learned(truth, DATED, **options).report.warnings
        assert "add rolling='added'" in warning
    concept = learned(truth, DATED, rolling=["added"], today=TODAY)
    assert str(concept) == f"added is in the 90 days up to {TODAY}" and not concept.report.warnings
    assert "CURRENT_" not in concept.to_sql("t").upper()
    assert np.array_equal(concept.mask(DATED), truth)


def test_rolling_in_an_old_export_names_its_newest_day_even_outside_the_sample(monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 300)
    days = DATED["added"].to_pylist()
    days[7] = newest = TODAY + timedelta(3)
    concept = learned(tickets.AGE <= 90, DATED.set_column(2, "added", pa.array(days)), rolling="added")
    assert any(f"old export, add today='{newest}'" in warning for warning in concept.report.warnings)
    assert "CURRENT_TIMESTAMP" in concept.to_sql("t")


def test_one_column_that_reaches_the_present_shows_that_the_data_is_live():
    table = DATED.append_column("due", pa.array(np.datetime64("2999-01-01") - tickets.SEATS))
    assert not learned(tickets.REGION == "N", table, rolling=["added", "due"]).report.warnings


@pytest.mark.parametrize("weigh", [category_evidence, range_evidence])
def test_evidence_is_a_bayes_factor(weigh):
    """Over all that two examples could be, it averages to 1."""
    shares, one = np.array([0.1, 0.2, 0.3, 0.4]), np.eye(4, dtype=int)
    mean = sum(
        shares[a] * shares[b] * np.exp(weigh(one[a] + one[b], shares)) for a in range(4) for b in range(4)
    )
    assert mean == pytest.approx(1)
    assert weigh(np.array([20, 0, 0, 0]), shares) > 30 > 0 > weigh(np.array([2, 4, 6, 8]), shares)


def test_serial_numbers_in_text_are_no_features():
    """People often pick their examples from the top of a table."""
    texts = {"ref": "C{:05}", "name": "Customer {}", "file": "/files/{0}/{0}.pdf", "short": "c{}"}
    cells = {name: [text.format(row) for row in range(ROWS)] for name, text in texts.items()}
    table = pa.table({"id": TICKETS["id"], "region": tickets.REGION, **cells})
    liked = np.flatnonzero(tickets.REGION == "N")[:30].tolist()
    assert str(pcquery.learn(table, liked, key="id")) == 'region is "N"'


def test_a_struct_from_polars_and_the_same_as_json_in_a_file(tmp_path):
    truth, frame = tickets.TIER == "gold", pl.from_arrow(TICKETS.select(["id", "region", "account"]))
    concept = learned(truth, frame)
    frame.with_columns(pl.col("account").struct.json_encode()).write_csv(tmp_path / "t.csv")
    assert f1(concept.mask(frame), truth) == f1(concept.mask(tmp_path / "t.csv"), truth) == 1


def test_a_field_that_picks_the_examples_is_no_feature():
    concept = pcquery.learn(TICKETS, positives_where="account.owner.tier = 'gold' AND loan > 0", key="id")
    assert "positives_where" in dict(concept.report.left_out)["account"]
