"""The report."""

from html.parser import HTMLParser
from pathlib import Path

import pytest

from pcquery.curate.bound import BoundConcept
from pcquery.export.report import distribution
from tests.cli.shop import LEARN, run, sql
from tests.data.backends.engines import database_on, opened

HOSTILE = "<script>alert(1)</script><img src=x onerror='y'>\"{{ 7 * 7 }}{% endraw %}{#"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_report_has_every_part_and_needs_no_network(shop):
    run("report", "shop.duckdb", "calm", "-o", "calm.html")
    page = Page("calm.html")
    for words in (
        '"jazz", "soul"',
        "What each clause does",
        "threshold",
        "Length against recall",
        "Near misses",
        "passes the rule",
        "SELECT",
    ):
        assert words in page.text
    assert page.tags.count("polyline") == 3
    assert not {"src", "href"} & page.attributes and "url(" not in page.text


def test_hostile_text_stays_text_in_the_report(shop):
    sql("UPDATE songs SET title = title || '<u>', style = style || ?", HOSTILE)
    sql('ALTER TABLE songs RENAME tempo TO "<b onclick=x>"')
    run(*LEARN, "--view", "<i>")
    run("report", "shop.duckdb", "<i>", "-o", "r.html")
    page = Page("r.html")
    assert not {"script", "img", "i", "u"} & set(page.tags) and not {"onerror", "onclick"} & page.attributes
    assert "<script>alert(1)</script>" in page.text and "<u>" in page.text and "<b onclick=x>" in page.text


def test_the_shaded_part_of_a_distribution_is_what_the_rule_accepts(shop):
    with opened("shop.duckdb") as views, database_on(views.backend) as db:
        for number, predicate in enumerate(
            ["tempo BETWEEN 80 AND 95", "tempo > 130 AND tempo <> 140", "year = 1970", "style <> 'pop'"]
        ):
            concept = db.create_view(f"v{number}", predicate, table="songs")
            bars = distribution(
                BoundConcept.of(views.tables, concept), concept.rule, concept.rule.features[0]
            )
            assert sum(bar["table"] for bar in bars) == pytest.approx(1)
            assert sum(bar["table"] for bar in bars if bar["accepted"]) == pytest.approx(concept.report.share)
            assert "The SQL" in db.report(f"v{number}")
