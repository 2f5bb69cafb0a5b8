"""A program as it was written for release 0.2. It may never need a change."""

import json
from pathlib import Path

import pyarrow as pa

import pcquery
from pcquery.concept.concept import from_json
from pcquery.concept.precision import fingerprint
from tests.cli.shop import LEARN, LIKED, SONGS, as_json

FIXTURE = Path(__file__).parents[1] / "fixtures" / "concept-v2.json"


def test_its_concept_file_opens_whole():
    concept = pcquery.load(FIXTURE)
    assert (concept.ranking.top, concept.promise.precision, len(concept.origin.answers)) == (20, 0.9, 2)
    assert (concept.origin.source.segment, len(concept.scorecard.branches)) == ("calm", 2)


def test_its_audits_promises_and_sheets_still_name_their_view():
    """They hold these fingerprints, which that release worked out."""
    old = json.loads(FIXTURE.read_text(encoding="utf-8"))
    assert fingerprint(from_json(json.dumps(old))) == "8cf5ec11cfff5cf0"
    del old["origin"]["answers"]
    old["origin"]["negatives"] = {"columns": ["id"], "values": []}
    assert fingerprint(from_json(json.dumps(old))) == "27ede50c6c252542"


def test_the_printed_json_has_the_fields_that_it_documented(shop):
    printed = as_json(*LEARN)
    assert printed["origin"]["examples"] == {"columns": ["id"], "values": [[key] for key in LIKED]}
    assert (
        printed["origin"]["corrections"].keys() == {"added", "removed", "bans"} and printed["audit"] is None
    )
    assert printed["rule"]["clauses"][0][0].items() >= {"feature": "style", "column": "style"}.items()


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
