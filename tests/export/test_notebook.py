"""What IPython shows of the results that review a concept."""

import json
import pickle
from html.parser import HTMLParser

import pytest
from IPython.core.formatters import DisplayFormatter

import pcquery
from tests.cli.shop import LIKED, sql

HOSTILE = " <img src=x>{{7}}"
OUR_TAGS = {"div", "p", "b", "pre", "span", "table", "thead", "tbody", "tr", "th", "td"}


class Page(HTMLParser):
    """This holds the tags and the texts that a notebook shows of a result, which must be a plain dict."""

    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        shown, _ = DisplayFormatter().format(result)
        self.feed(shown["text/html"])
        assert "table" in self.tags and self.tags <= OUR_TAGS and shown["text/plain"].startswith("{")
        bare = pickle.loads(pickle.dumps(result))
        assert isinstance(result, dict) and type(bare) is dict and result == bare
        assert json.dumps(result) == json.dumps(bare) and repr(result) == repr(bare)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)

    def __contains__(self, words):
        return any(words in text for text in self.texts)


@pytest.fixture
def db(shop):
    sql("UPDATE songs SET title = title || ?", HOSTILE)
    with pcquery.connect("shop.duckdb") as database:
        database.create_view("odd", "style <> '<script>'", table="songs")
        yield database


def test_explain_shows_each_clause_and_some_rows(db):
    page = Page(found := db.explain("calm"))
    assert all(step["rule"] in page and f"{step['rows_left']:,}" in page for step in found["waterfall"])
    assert all(row["title"] in page for row in found["near_misses"]) and HOSTILE in page
    assert '"<script>"' in Page(db.explain("odd"))
    page = Page(found := db.explain("calm", row=LIKED[0]))
    assert f"Its score is {found['score']}" in page and "passes" in page and HOSTILE in page


def test_a_change_shows_the_rules_and_the_rows(db):
    page = Page(found := db.diff("calm", "odd"))
    assert '"<script>"' in page and f"of {found['entering']:,})" in page and HOSTILE in page
    assert "stays the same" in Page(db.diff("calm", "calm"))
    assert "Leaving" in Page(db.refine("calm", remove=[LIKED[0]], dry_run=True))


def test_a_check_shows_problems_and_unseen_values(shop):
    with pcquery.connect("shop.duckdb") as db:
        db.create_view("<i>", "tempo < 100", table="songs")
        db.create_view("open", "style <> 'rock'", table="songs")
    sql("UPDATE songs SET style = '<u>' WHERE style IN ('jazz', 'soul')")
    with pcquery.connect("shop.duckdb") as db:
        page = Page(found := db.check("calm"))
        assert "FAILED" in page and found["problems"][0]["message"] in page
        assert '"<u>"' in Page(db.check("open"))
        assert all(words in Page(db.check()) for words in ("<i>", "calm: FAILED", "open: OK"))


def test_a_backtest_shows_its_figures(db):
    dated = f"SELECT id, DATE '2010-01-01' + id::INT AS liked_on FROM songs WHERE id IN {tuple(LIKED)}"
    page = Page(found := db.backtest(db.learn("songs", dated, as_of="liked_on", key="id")))
    assert found["rule"] in page and f"{found['lift']:,.1f} times" in page


def test_a_result_that_has_lost_a_key_shows_as_a_dict(db):
    del (found := db.explain("calm"))["waterfall"]
    assert DisplayFormatter().format(found)[0].keys() == {"text/plain"}
