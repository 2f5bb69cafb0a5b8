"""A program as it was written for release 0.2. It may never need a change."""

from pathlib import Path

import pyarrow as pa

import pcquery
from tests.cli.shop import LIKED, SONGS


def test_its_concept_file_opens_whole():
    concept = pcquery.load(Path(__file__).parents[1] / "fixtures" / "concept-v2.json")
    assert (concept.ranking.top, concept.promise.precision, len(concept.origin.answers)) == (20, 0.9, 2)
    assert (concept.origin.source.segment, len(concept.scorecard.branches)) == ("calm", 2)


def test_its_calls_keep_working(shop):
    seeds = pa.table({"id": LIKED, "segment": ["calm"] * len(LIKED)})
    with pcquery.connect("shop.duckdb") as db:
        concept = db.learn_each("songs", seeds, by="segment", key="id")["calm"]
        db.create_view("best", concept, top=30, new_only=True)
        assert len(concept.score(pa.Table.from_pylist(SONGS))) == len(SONGS)
        assert db.audit("best", ask=lambda row: True, questions=10).keys() >= {
            "precision",
            "interval",
            "rows",
            "date",
        }
        assert db.audit("best", sheet="check.xlsx")["rows"] == 20
        assert db.refine("calm", ask=lambda row: True, questions=100, precision=0.8)["saved"]
        assert not db.refine("calm", refresh=True, dry_run=True)["leaving"]
        assert db.diff("best", "calm")["selected_before"] == 30
        concept.save("calm.json")
        assert db.check()["ok"] and db.check("calm.json", view="calm")["ok"]
