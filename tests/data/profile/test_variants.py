"""Spellings of one value are one value to the learner and to a ban, while identifiers stay apart."""

import json
from unicodedata import normalize

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.data import respelling
from pcquery.data.profile.variants import Variants
from pcquery.learning import training
from pcquery.rules.columns import Column
from pcquery.rules.expressions import StoredColumn

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

ROWS = 900
COMMON = ["forr\u00f3", "rock", "soul", "folk", "punk", "funk"]
RARE = {0: "Forr\u00f3", 6: "FORR\u00d3", 12: normalize("NFD", COMMON[0]), 1: "forro", 2: "no forr\u00f3"}
STYLES = [RARE.get(number, COMMON[number % 6]) for number in range(ROWS)]
WANTED = list(range(0, ROWS, 6))
TAGS = [[style, f"mood{number % 7}"][:: 1 if number % 5 else -1] for number, style in enumerate(STYLES)]
FORMS = {
    "category": STYLES,
    "list": TAGS,
    "split": ["; ".join(tags) for tags in TAGS],
    "field": [json.dumps({"name": style, "side": number % 7}) for number, style in enumerate(STYLES)],
}


def songs(form):
    return pa.table({"id": range(ROWS), "style": FORMS[form]})


@pytest.mark.parametrize(
    ("name", "texts", "values"),
    [
        ("genre", ["Jazz", "jazz", "jazz ", "JaZz", "folk", "rock"], 3),
        ("city", ["K\u00f6ln", "KO\u0308LN", "Koln", "Stra\u00dfe", "STRASSE"], 3),
        ("country_code", ["us", "US", "de"], 2),
        ("platform", ["iOS", "ios", "macOS", "Android"], 3),
        ("batch", ["aB3x", "Ab3x", "q9Zt"], 3),
        ("batch", ["aBcd", "AbCd", "qrSt", "QRst"], 4),
        ("owner_id", ["ann", "Ann", "ren\u00e9", "rene\u0301"], 3),
    ],
)
def test_which_texts_are_one_value(name, texts, values):
    variants = Variants.among(StoredColumn(Column(name, "text")), pa.array(texts))
    assert len(variants.merged(pa.array(texts)).unique()) == values


@pytest.mark.parametrize("sampled", [ROWS, 200])
@pytest.mark.parametrize("form", FORMS)
def test_a_rule_takes_spellings_that_no_example_has(form, sampled, monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", sampled)
    concept = pcquery.learn(songs(form), WANTED[5:45], key="id")
    assert concept.filter(songs(form))["id"].to_pylist() == WANTED
    assert concept.rule.size == 1 and concept.report.selected == len(WANTED)
    scores = concept.score(songs(form)).to_pylist()
    assert min(scores[key] for key in WANTED[:3]) >= min(scores[key] for key in WANTED[3:])


def test_examples_in_many_spellings_count_together():
    cased = ["".join(c.upper() if n >> at & 1 else c for at, c in enumerate("bebop")) for n in range(32)]
    styles = [cased[number // 20 % 32] if number % 20 == 0 else COMMON[number % 6] for number in range(ROWS)]
    table = pa.table({"id": range(ROWS), "style": styles})
    assert pcquery.learn(table, list(range(0, 300, 20)), key="id").report.selected == ROWS // 20


def test_identifiers_stay_apart():
    table = pa.table({"id": range(ROWS), "batch": ["aB3x", "Ab3x", "q9Zt"] * (ROWS // 3)})
    assert str(pcquery.learn(table, WANTED[:30], key="id")) == 'batch is "aB3x"'


@pytest.mark.parametrize("most", [1000, 25, 3])
@pytest.mark.parametrize("form", FORMS)
def test_a_ban_takes_every_spelling(engine, form, most, monkeypatch):
    monkeypatch.setattr(respelling, "_MAX_DISTINCT", most)
    engine.load("songs", songs(form)[:120])
    with pcquery.connect(engine.target) as db:
        db.create_view("v", "id >= 0", table="songs")
        db.refine("v", never={"style.name" if form == "field" else "style": "fORR\u00f3"})
    assert engine.ids("v") == [key for key in range(120) if key not in WANTED]


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_linked_columns(engine, monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 300)
    engine.load("users", pa.table({"id": range(ROWS), "age": [number % 7 for number in range(ROWS)]}))
    engine.load("plays", pa.table({"user_id": [*range(ROWS)] * 2, "style": STYLES + ["pop"] * ROWS}))
    with pcquery.connect(engine.target) as db:
        db.create_view("v", db.learn("users", WANTED[5:45], key="id", related=True))
        db.create_view("others", "id >= 0", table="users")
        db.refine("others", never={"plays.style": COMMON[0]})
    assert engine.ids("v") == WANTED
    assert engine.ids("others") == [key for key in range(ROWS) if key not in WANTED]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_a_later_spelling_fails_the_check_until_the_next_refine(engine, form):
    engine.load("songs", songs(form)[13:])
    engine.load("later", songs(form)[:13])
    with pcquery.connect(engine.target) as db:
        db.create_view("v", "id >= 0", table="songs")
        db.refine("v", never={"style.name" if form == "field" else "style": COMMON[0]})
        engine.run("INSERT INTO songs FROM later")
        [problem] = db.check("v")["problems"]
        assert problem["kind"] == "ban" and "3 rows" in problem["message"]
        db.refine("v", remove=[1])
        assert db.check("v")["ok"]
    assert not set(engine.ids("v")) & set(WANTED)


def test_relearning_takes_up_a_later_spelling():
    with duckdb.connect() as connection:
        connection.from_arrow(songs("category")[13:]).create("songs")
        db = pcquery.connect(connection)
        db.create_view("v", db.learn("songs", WANTED[5:45], key="id"))
        connection.from_arrow(songs("category")[:13]).insert_into("songs")
        db.refine("v", relearn=True)
        assert [key for (key,) in connection.sql("SELECT id FROM v ORDER BY 1").fetchall()] == WANTED
