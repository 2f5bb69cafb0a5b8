"""`embed` keeps a table of vectors current, on every engine, and views and `check` follow it."""

import sqlite3

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.data.vectors import updating
from pcquery.data.vectors.model import NORM, SentenceModel
from pcquery.notices import advancing
from tests.cli.shop import as_json, refusal, run
from tests.data.backends.engines import FILES, SERVERS, enabled
from tests.data.tickets import EXAMPLES, f1, tickets, word_vectors, write_model

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
TEXTS = tickets().drop_columns("vec")


@pytest.fixture
def connection():
    with duckdb.connect() as connection:
        connection.from_arrow(TEXTS).create("tickets")
        yield connection


def test_a_vector_is_the_mean_of_its_tokens_whatever_its_batch(model_folder):
    texts = ["card stolen", "fee " * 300 + "stolen", "Rate", *TEXTS["body"].to_pylist()[:300]]
    words, wanted = word_vectors(), []
    for text in texts:
        total = sum(words.get(word, words["[UNK]"]) for word in text.lower().split()[:256])
        wanted.append(NORM * total / np.linalg.norm(total))
    assert abs(SentenceModel(model_folder).vectors(texts) - wanted).max() < 0.51


def test_embed_learn_and_rank_on_each_engine(engine, model_folder):
    engine.load("tickets", TEXTS)
    with pcquery.connect(engine.target) as db:
        done = db.embed("tickets", "body", key="id", model=model_folder)
        assert done == {"table": "tickets_body_vectors", "model": model_folder, "embedded": 900}
        concept = db.learn("tickets", EXAMPLES, key="id", meaning="body")
        concept = db.create_view("lost", concept, ranked=engine.name != "clickhouse")  # It has no such score.
        assert "body is close in meaning to the examples (closeness >= " in str(concept)
        assert db.embed("tickets", "body")["embedded"] == 0 and db.check("lost")["ok"]
    assert f1(engine.ids("lost")) > 0.9


@pytest.mark.parametrize("engine", [*FILES, *SERVERS], indirect=True)
def test_a_new_or_changed_row_is_out_until_it_is_embedded(engine, model_folder):
    engine.load("tickets", TEXTS)
    with pcquery.connect(engine.target) as db:
        db.embed("tickets", "body", model=model_folder)
        db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning="body"))
    changed, gone = sorted(set(engine.ids("lost")) - set(EXAMPLES))[:2]
    engine.run(f"UPDATE tickets SET body = 'stolen card' WHERE id = {changed}")
    engine.run(f"DELETE FROM tickets WHERE id = {gone}")
    engine.run(
        "INSERT INTO tickets VALUES (1000, 'it''s robbed \u00e9', 'chat'), (1001, NULL, 'chat'), (1002, '', "
        "'chat')"
    )
    assert not {changed, 1000} & set(engine.ids("lost"))
    with pcquery.connect(engine.target) as db:
        [fault] = db.check("lost")["problems"]
        assert (
            fault["kind"] == "vectors"
            and "2 new or changed rows" in fault["message"]
            and "embed(" in fault["message"]
        )
        assert db.embed("tickets", "body")["embedded"] == 2 and db.check("lost")["ok"]
    assert {changed, 1000} <= set(engine.ids("lost"))
    assert engine.ids("tickets_body_vectors") == sorted({*range(900), 1000} - {gone})


def test_it_resumes_where_it_was_stopped(connection, model_folder, monkeypatch):
    def stop(stage, done, total):
        assert total == 900
        if done >= 200:
            raise KeyboardInterrupt

    monkeypatch.setattr(updating, "_ROWS_A_WRITE", 100)
    db = pcquery.connect(connection)
    with advancing(stop), pytest.raises(KeyboardInterrupt):
        db.embed("tickets", "body", model=model_folder)
    assert db.embed("tickets", "body")["embedded"] == 700
    assert connection.sql("SELECT count(*), count(DISTINCT id) FROM tickets_body_vectors").fetchall() == [
        (900, 900)
    ]


def test_two_models_are_never_mixed(connection, model_folder, tmp_path):
    db, other = pcquery.connect(connection), write_model(tmp_path, seed=1)
    db.embed("tickets", "body", model=model_folder)
    db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning="body"))
    with pytest.raises(pcquery.PCQueryError, match="cannot be mixed with them; add replace=True"):
        db.embed("tickets", "body", model=other)
    with pytest.warns(pcquery.PCQueryWarning, match="learned from the earlier vectors"):
        assert db.embed("tickets", "body", model=other, replace=True)["embedded"] == 900
    assert not connection.sql("FROM lost").fetchall()
    assert "another model's" in db.check("lost")["problems"][0]["message"]
    db.refine("lost", relearn=True)
    assert f1([key for (key,) in connection.sql("SELECT id FROM lost").fetchall()]) > 0.9


def test_lost_vectors_are_named_by_check(connection, model_folder):
    db = pcquery.connect(connection)
    db.embed("tickets", "body", model=model_folder)
    db.create_view("lost", db.learn("tickets", EXAMPLES, key="id", meaning="body"))
    connection.execute("DROP TABLE tickets_body_vectors")
    assert "are gone; run embed(" in db.check("lost")["problems"][0]["message"]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_odd_names_another_schema_and_no_key(kind, model_folder):
    connection = duckdb.connect() if kind == "duckdb" else sqlite3.connect(":memory:")
    connection.execute("CREATE SCHEMA help" if kind == "duckdb" else "ATTACH ':memory:' AS help")
    connection.execute('CREATE TABLE help."My; tickets" ("Bod\'y" TEXT, n INTEGER)')
    rows = [(text, number % 6) for number, text in enumerate(TEXTS["body"].to_pylist()[:300])] * 2
    connection.executemany('INSERT INTO help."My; tickets" VALUES (?, ?)', rows)
    db, table = pcquery.connect(connection), 'help."My; tickets"'
    assert db.embed(table, "bod'y", model=model_folder)["table"].startswith("help.my__tickets_bod_y_")
    db.create_view("help.lost", db.learn(table, positives_where="n = 0", meaning="Bod'y"))
    assert connection.execute("SELECT count(*), max(n) FROM help.lost").fetchall() == [(100, 0)]


def test_the_vectors_are_no_linked_table(connection, model_folder):
    db = pcquery.connect(connection)
    db.embed("tickets", "body", model=model_folder)
    assert not db.learn("tickets", EXAMPLES, key="id").report.unread
    assert not db.learn("tickets", EXAMPLES, key="id", related=True).report.links


def test_bad_input_gets_a_sentence_and_leaves_no_table(connection, model_folder, tmp_path):
    db = pcquery.connect(connection)
    (tmp_path / "model.onnx").write_text("x")
    (tmp_path / "tokenizer.json").write_text("x")
    (empty := tmp_path / "empty").mkdir()
    for sentence, column, options in (
        ("holds no text to embed", "id", {}),
        ("did you mean 'body'", "bdy", {}),
        ("cannot embed a text", "body", {"model": tmp_path}),
        ("neither a folder with model.onnx", "body", {"model": empty}),
        ("leave key out", "body", {"key": "body"}),
    ):
        with pytest.raises(pcquery.PCQueryError, match=sentence):
            db.embed("tickets", column, **{"model": model_folder} | options)
    with pytest.raises(pcquery.PCQueryError, match=r"no vectors yet; run embed\('tickets', 'body'\)"):
        db.learn("tickets", EXAMPLES, meaning="body")
    assert connection.sql("SHOW TABLES").fetchall() == [("tickets",)]
    connection.execute("CREATE TABLE tickets_body_vectors AS SELECT 1 AS id")
    with pytest.raises(pcquery.PCQueryError, match="was not made by pcquery"):
        db.embed("tickets", "body", model=model_folder, replace=True)


def test_the_shell(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("help.duckdb") as connection:
        connection.from_arrow(TEXTS).create("tickets")
    (tmp_path / "lost.txt").write_text("\n".join(map(str, EXAMPLES)))
    learning = "learn", "help.duckdb", "tickets", "--positives", "lost.txt", "--meaning", "body"
    assert "pcquery embed DB tickets body" in refusal(*learning)
    first = run("embed", "help.duckdb", "tickets", "body", "--model", model_folder, "--key", "id")
    assert "Embedded 900 rows" in first.stdout and "Embedding: 900 of 900" in first.stderr
    assert as_json("embed", "help.duckdb", "tickets", "body", "--replace")["embedded"] == 900
    for printed in run(*learning, "--view", "lost").stdout, run("explain", "help.duckdb", "lost").stdout:
        assert all(
            part in printed for part in ("In words, roughly:", "most typical", "Just inside", "Just outside")
        )


@pytest.mark.model
def test_the_default_model_knows_that_taken_means_stolen():
    enabled("model")
    others = [
        "What is the exchange rate for {}?", "How do I reset my password on {}?", "Why is there a fee for "
        "{}?",
        "When will my transfer to {} arrive?", "Can I open a savings account in {}?", "Is the app down in "
        "{}?",
    ]  # fmt: skip
    thefts = [
        "My card was stolen in {}.",
        "Someone robbed me of my wallet in {}.",
        "A thief has taken my card in {}.",
    ]
    places = [
        "Paris",
        "Rome",
        "Lima",
        "Oslo",
        "Cairo",
        "Delhi",
        "Tokyo",
        "Quito",
        "Accra",
        "Perth",
        "Miami",
        "Porto",
        "Seoul",
        "Hanoi",
        "Dakar",
        "Bern",
    ]
    texts = [form.format(place) for form in (*thefts, *others) for place in places]
    with duckdb.connect() as connection:
        connection.from_arrow(pa.table({"id": range(len(texts)), "body": texts})).create("tickets")
        db = pcquery.connect(connection)
        db.embed("tickets", "body")
        concept = db.learn("tickets", list(range(0, 32, 2)), key="id", meaning="body", exclude="body")
        best = connection.sql(f"SELECT id FROM ({concept.to_sql(top=48)})").fetchall()
    assert "close in meaning" in str(concept) and f1([key for (key,) in best], range(48)) > 0.85
