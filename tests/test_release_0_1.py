"""A database as release 0.1 left it, which every later release must open."""

import json

import pcquery
from pcquery.concept.concept import from_json
from tests.cli.shop import LIKED, ids, sql

STYLE = {"kind": "one_of", "column": "style", "values": ["jazz", "soul"], "missing": False}
SAD = {"kind": "has_none", "column": "joined", "tags": ["sad"], "missing": True}
PLAIN = {"type": "text", "date_format": None, "encoding": "native", "values": [], "size": 2}
COLUMNS = {
    "style": {"name": "style", "role": "category", "separator": None, **PLAIN},
    "joined": {"name": "joined", "role": "tags", "separator": ",", **PLAIN},
}


def rule(*conditions):
    return {"clauses": [[c] for c in conditions], "columns": [COLUMNS[c["column"]] for c in conditions]}


def document(bans):
    """Format 1, of a learned concept with these bans."""
    nobody = {"columns": [], "values": []}
    origin = {
        "table": "songs",
        "key": ["id"],
        "examples": {"columns": ["id"], "values": [[key] for key in LIKED]},
        "negatives": nobody,
        "options": {
            "columns": None,
            "exclude": ["moods"],
            "roles": {},
            "narrow": False,
            "circuit": {"elbow": 0.3},
        },
        "uncorrected": rule(STYLE) if bans else None,
        "corrections": {"added": nobody, "removed": nobody, "bans": rule(*bans)},
    }
    stored = {"rule": rule(STYLE, *bans), "report": {}, "origin": origin}
    return json.dumps({"format": "pcquery-concept", "version": 1, **stored})


def test_a_stored_concept_keeps_its_corrections_and_its_history(shop):
    sql("ALTER TABLE songs ADD joined TEXT; UPDATE songs SET joined = array_to_string(moods, ', ')")
    with pcquery.connect("shop.duckdb") as db:
        db.create_view("old", from_json(document([SAD])))
        sql(
            "UPDATE pcquery_concepts SET document = ?, history = ? WHERE name = 'old'",
            document([SAD]),
            json.dumps([document([])]),
        )
        first = ids("old")
        assert first == ids("songs WHERE style IN ('jazz', 'soul') AND 'sad' NOT IN moods")
        db.refine("old", relearn=True)
        assert ids("old") < first
        db.refine("old", undo=True)
        assert ids("old") == first
        db.refine("old", undo=True)
        assert ids("old") == ids("songs WHERE style IN ('jazz', 'soul')")


def test_an_edit_by_hand_is_seen_without_a_checksum(shop):
    sql("ALTER TABLE songs ADD joined TEXT; UPDATE songs SET joined = array_to_string(moods, ', ')")
    old = json.loads(document([SAD]))
    old["report"] = {"rows": 4000, "selected": 500, "examples": 40, "covered": 30, "recall": 0.7}
    assert from_json(json.dumps(old)).report.recall == 0.7
    old["rule"]["clauses"][0][0]["values"] = ["jazz"]
    edited = from_json(json.dumps(old))
    assert edited.report.recall is None and edited.origin.edited and edited.origin.bans.clauses
    with pcquery.connect("shop.duckdb") as db:
        db.create_view("old", edited)
        db.refine("old", remove=[first := min(ids("old"))])
    assert ids("old") == ids("songs WHERE style = 'jazz' AND 'sad' NOT IN moods") - {first}
