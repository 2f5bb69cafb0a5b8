"""Learning with closeness in meaning, alone and together with the other features."""

import json
from datetime import date, timedelta
from random import Random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.concept.concept import from_json
from pcquery.concept.document import to_json
from pcquery.learning.kernels.closeness import FOLDS, fit_weights, logistic_weights
from pcquery.rules.expressions.linked import closeness_in
from tests.data.backends.engines import BACKENDS
from tests.data.tickets import EXAMPLES, THEFTS, f1, tickets

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
TICKETS = tickets()


def selected(concept, table=TICKETS):
    return concept.filter(table)["id"].to_pylist()


def weights(concept):
    [found] = filter(None, (closeness_in(feature.expression) for feature in concept.rule.features))
    return found.weights


@pytest.fixture(scope="module")
def concept():
    return pcquery.learn(TICKETS, EXAMPLES, key="id", meaning="vec")


@pytest.fixture(params=["vec", "body"])
def stocked(request, model_folder):
    """Yield a connection, its database, and the column of meaning: the table's own vectors, or its text."""
    with duckdb.connect() as connection:
        days = [date(2024, 1, 1) + timedelta(key % 50) for key in range(900)]
        connection.from_arrow(TICKETS.append_column("opened", pa.array(days))).create("tickets")
        db = pcquery.connect(connection)
        db.embed("tickets", "body", model=model_folder)
        yield connection, db, request.param


def ids(connection, view="lost"):
    return {key for (key,) in connection.sql(f"SELECT id FROM {view}").fetchall()}


def test_the_regression_agrees_with_newtons_method():
    random = np.random.default_rng(0)
    rows, shares = random.standard_normal((200, 6)), random.random((200, 3)) / 5
    belongs = (rows[:, :1] + random.standard_normal((200, 1)) > 1) * 1.0
    for found, own in zip(logistic_weights(rows, belongs, shares).T, shares.T, strict=True):
        wanted = np.zeros(6)
        for _ in range(30):
            chances = 1 / (1 + np.exp(-rows @ wanted))
            curvature = rows.T @ (rows * (own * chances * (1 - chances))[:, None]) + np.eye(6)
            wanted -= np.linalg.solve(curvature, rows.T @ (own * (chances - belongs[:, 0])) + wanted)
        assert found == pytest.approx(wanted, abs=2e-3)


def test_a_folds_weights_are_those_of_the_other_rows():
    random = np.random.default_rng(0)
    table, labelled, folds = (
        random.standard_normal((300, 8)),
        random.standard_normal((20, 8)) + 1,
        np.arange(20) % FOLDS,
    )
    alone = fit_weights(table, labelled[folds != 3], np.ones(18), folds[folds != 3])[:, 0]
    assert fit_weights(table, labelled, np.ones(20), folds)[:, 4] == pytest.approx(alone, abs=0.02)


def test_meaning_finds_what_words_miss_and_is_never_used_unasked(concept):
    by_words = pcquery.learn(TICKETS, EXAMPLES[:12], key="id")
    by_meaning = pcquery.learn(TICKETS, EXAMPLES[:12], key="id", meaning="vec")
    assert "close" not in str(by_words) and ("vec", "vectors") in by_words.report.left_out
    assert f1(selected(by_meaning)) > max(0.9, f1(selected(by_words)) + 0.1)
    low, high = concept.report.recall_interval
    assert low <= len(THEFTS & set(selected(concept))) / len(THEFTS) <= high + 0.01


def test_it_is_offered_beside_the_other_columns():
    truth = [row["id"] for row in TICKETS.to_pylist() if row["id"] in THEFTS and row["channel"] == "email"]
    concept = pcquery.learn(TICKETS, truth[:25], key="id", meaning="vec")
    assert 'channel is "email"' in str(concept) and "vec is close in meaning" in str(concept)
    assert f1(selected(concept), truth) > 0.85
    emails = [row["id"] for row in TICKETS.to_pylist() if row["channel"] == "email"]
    assert str(pcquery.learn(TICKETS, emails[:40], key="id", meaning="vec")) == 'channel is "email"'


def test_random_rows_are_no_pattern_even_with_more_numbers_than_rows():
    random = np.random.default_rng(0)
    table = pa.table({"id": range(200), "vec": random.standard_normal((200, 256)).tolist()})
    drawn = (random.choice(200, 25, replace=False).tolist() for _ in range(10))
    assert (
        sum(pcquery.learn(table, keys, key="id", meaning="vec").report.beyond_chance for keys in drawn) <= 1
    )


@pytest.mark.parametrize("seed", range(3))
def test_texts_that_repeat_give_a_rule_for_all_of_the_examples(seed):
    random = np.random.default_rng(seed)
    vectors, subjects = random.standard_normal((60, 64)), random.integers(60, size=1500)
    vectors[:10] += 0.7 * random.standard_normal(64)
    table = pa.table(
        {
            "id": range(1500),
            "subject": [f"subject{number}" for number in subjects],
            "channel": random.choice(list("abcde"), 1500),
            "vec": vectors[subjects].tolist(),
        }
    )
    truth = np.flatnonzero(subjects < 10).tolist()
    concept = pcquery.learn(table, random.choice(truth, 30, replace=False).tolist(), key="id", meaning="vec")
    assert f1(selected(concept, table), truth) > 0.85 and "channel" not in str(concept)


def test_the_order_of_the_rows_changes_nothing(concept):
    shuffled = TICKETS.take(Random(1).sample(range(900), 900))
    again = pcquery.learn(shuffled, EXAMPLES[::-1], key="id", meaning="vec")
    assert again.to_sql("t", ranked=True) == concept.to_sql("t", ranked=True)


def test_the_document_has_weights_and_no_text(concept):
    text, [meaning] = to_json(concept), concept.report.meanings
    assert from_json(text) == concept and not any(body in text for body in TICKETS["body"].to_pylist())
    closeness = [
        [row["cells"]["closeness of vec"] for row in meaning[kind]]
        for kind in ("most_typical", "just_inside", "just_outside")
    ]
    assert min(closeness[0]) > max(closeness[1]) >= min(closeness[1]) >= meaning["cut"] > max(closeness[2])
    [words] = concept.report.in_words
    assert words.precision > 0.9 and words.recall > 0.7
    document = json.loads(text)
    document["rule"]["features"][0]["expression"]["weights"][0] = 1000
    with pytest.raises(pcquery.PCQueryError, match="damaged"):
        from_json(json.dumps(document))


def test_the_score_rises_in_proportion(concept):
    assert "in proportion to closeness of vec" in str(concept.scorecard)
    assert len(set(concept.score(concept.filter(TICKETS)).to_pylist())) > 20


def test_a_missing_vector_or_one_of_another_length_is_missing():
    vectors = TICKETS["vec"].to_pylist()
    vectors[0], vectors[600], vectors[606], vectors[612] = None, None, vectors[606][:-1], [float("nan")] * 16
    table = TICKETS.set_column(3, "vec", pa.array(vectors))
    found = selected(pcquery.learn(table, EXAMPLES, key="id", meaning="vec", exclude="body"), table)
    assert f1(found) > 0.9 and not {0, 600, 606, 612} & set(found)


@pytest.mark.parametrize("form", ["fixed", "pandas", "polars", "parquet", "csv", "jsonl"])
def test_every_form_of_data_gives_the_same_rows(concept, form, tmp_path):
    data = tmp_path / f"tickets.{form}"
    if form == "fixed":
        data = TICKETS.set_column(3, "vec", TICKETS["vec"].cast(pa.list_(pa.float32(), 16)))
    elif form in ("pandas", "polars"):
        data = TICKETS.to_pandas() if form == "pandas" else pytest.importorskip("polars").from_arrow(TICKETS)
    elif form == "parquet":
        pq.write_table(TICKETS, data)
    elif form == "csv":
        pa.csv.write_csv(
            TICKETS.set_column(3, "vec", pa.array(map(json.dumps, TICKETS["vec"].to_pylist()))), data
        )
    else:
        data.write_text("\n".join(map(json.dumps, TICKETS.to_pylist())))
    learned = pcquery.learn(data, EXAMPLES, key="id", meaning="vec")
    assert weights(learned) == weights(concept)
    assert (
        np.asarray(learned.mask(data)).tolist()
        == np.asarray(concept.mask(data)).tolist()
        == np.asarray(learned.mask(TICKETS)).tolist()
        == np.asarray(concept.mask(TICKETS)).tolist()
    )


@pytest.mark.parametrize("engine", [*BACKENDS, "pgvector"], indirect=True)
def test_a_view_of_own_vectors_agrees_with_mask(engine, concept):
    engine.load("tickets", TICKETS)
    with pcquery.connect(engine.target) as db:
        learned = db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning="vec"), ranked=True)
    with pcquery.connect(engine.target) as db:
        assert weights(learned) == weights(concept) and db.check("lost")["ok"]
        db.refine("lost", remove=[EXAMPLES[0]])
    assert engine.ids("lost") == selected(learned)[1:]


def test_answers_and_negatives_move_the_weights(stocked):
    connection, db, column = stocked
    first = db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning=column))
    assert not db.refine("lost", relearn=True)["saved"]
    db.refine("lost", not_like=[1, 7, 13])
    second = db.concept("lost")
    db.refine("lost", ask=lambda row: row["key"]["id"] in THEFTS)
    assert len({weights(first), weights(second), weights(db.concept("lost"))}) == 3
    assert f1(ids(connection)) > 0.9


def test_reviewing_and_handing_on(stocked):
    connection, db, column = stocked
    concept = db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning=column), top=100)
    vectors = {"tickets_body_vectors": connection.sql("FROM tickets_body_vectors").to_arrow_table()}
    scores = concept.score(TICKETS, related=vectors).to_pylist()
    assert all(
        scores[key] == score for key, score in connection.sql("SELECT id, pcquery_score FROM lost").fetchall()
    )
    assert db.explain("lost", row=6)["score"] == scores[6]
    assert (
        db.evaluate("lost", "id % 6 = 0")["precision"]
        == db.audit("lost", ask=lambda row: True)["precision"]
        == 1
    )
    assert "Just inside the cut" in db.report("lost") and "list_dot_product" in db.export("lost", "dbt")
    assert connection.sql("SELECT count(*) FROM tickets t WHERE is_lost(t)").fetchall() == [
        (concept.report.selected,)
    ]
    with pytest.raises(pcquery.PCQueryError):
        db.export("lost", "nsp")


def test_the_cut_can_be_moved_in_the_printed_sql(stocked):
    connection, db, column = stocked
    concept = db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning=column))
    before, cut = ids(connection), concept.clauses[0][0].low
    text = concept.to_sql().replace(f"BETWEEN {cut} AND", "BETWEEN 100 AND") + " AND channel = 'chat'"
    assert "(closeness >= 100)" in str(db.create_view("lost", text, replace=True))
    assert set() < ids(connection) < before


def test_an_excluded_text_is_in_no_report(stocked):
    _, db, column = stocked
    concept = db.learn("tickets", EXAMPLES, key="id", meaning=column, exclude="body")
    page = db.report(concept)
    assert not concept.report.in_words and "stolen" not in page and "robbed" not in page


@pytest.mark.parametrize(
    "options",
    [
        {"as_of": "2024-03-01"},
        {"method": "putput"},
        {"where": "id < 600"},
        {"related": True},
        {"group": "opened"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_with_other_options(stocked, options):
    connection, db, column = stocked
    connection.execute(
        "CREATE TABLE replies AS SELECT range % 900 AS ticket_id, range % 7 AS stars FROM range(2000)"
    )
    concept = db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning=column, **options))
    assert "close in meaning" in str(concept) and len(ids(connection) & THEFTS) > 0.8 * len(ids(connection))


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"meaning": "id"}, "holds neither text nor vectors"),
        ({"meaning": "body"}, "load the table into one and embed it there"),
        ({"meaning": "vex"}, "did you mean 'vec'"),
        ({"meaning": "vec", "complete": True}, "does not go with meaning"),
    ],
)
def test_bad_input(options, sentence):
    with pytest.raises(pcquery.PCQueryError, match=sentence):
        pcquery.learn(TICKETS, EXAMPLES, key="id", **options)
