import json
from dataclasses import replace
from pathlib import Path

import pytest

import pcquery
from pcquery.atomic import replacing
from pcquery.concept import document
from pcquery.concept.concept import Concept, from_json
from pcquery.concept.document import to_json
from pcquery.concept.options import Options
from pcquery.concept.summary import details, figures, provenance
from pcquery.errors import DocumentError, InputError
from pcquery.rules.rule import Rule
from tests.concept.every_kind import CONCEPT, PINNED, RANKED, RULE
from tests.sql.derived import FEATURES as DERIVED_FEATURES
from tests.sql.derived import derived_rules

FIXTURES = Path(__file__).parents[2] / "fixtures"
# Format 2 gave this top the recall of its rule, which reading sets aside.
MENDED = replace(RANKED, report=replace(RANKED.report.uncounted(RANKED.ranking), in_view=20))


def test_every_value_comes_back_with_its_type(tmp_path):
    RANKED.save(tmp_path / "concept.json")
    loaded = pcquery.load(tmp_path / "concept.json")
    assert loaded == RANKED
    assert repr(loaded.rule) == repr(RULE)


def test_each_format_version_has_a_fixture_that_still_opens(monkeypatch):
    # The first fixture's rule does not follow from its corrections, so it would be taken for an edited one.
    monkeypatch.setattr(document, "mended", lambda concept, version: concept)
    opened = [pcquery.load(FIXTURES / f"concept-v{number + 1}.json") for number in range(document.VERSION)]
    assert opened == [CONCEPT, RANKED, PINNED]


def test_the_lists_of_format_2_are_views_of_the_labels():
    old = json.loads((FIXTURES / "concept-v2.json").read_text(encoding="utf-8"))
    printed = document.with_views_of_labels(pcquery.load(FIXTURES / "concept-v2.json"))
    for name in ("examples", "negatives", "answers", "corrections", "source"):
        assert printed["origin"][name] == old["origin"][name]
    assert printed["audit"] == old["audit"]
    assert from_json(json.dumps(printed | {"summary": {}})) == MENDED


def test_a_further_example_that_format_2_had_lost_is_set_aside_and_a_refused_one_is_dropped():
    old = json.loads((FIXTURES / "concept-v2.json").read_text(encoding="utf-8"))
    old["origin"]["source"]["more"]["values"] = [[3], [8], [99]]
    labels = from_json(json.dumps(old)).origin.labels
    assert [(one.rows.values, one.set_aside) for one in labels if one.how == "more"] == [
        (((3,),), False),
        (((99,),), True),
    ]


def test_the_json_that_release_0_2_printed_opens():
    old = json.loads((FIXTURES / "concept-v2.json").read_text(encoding="utf-8"))
    for rule in (old["rule"], old["origin"]["corrections"]["bans"], old["report"]["alternatives"][0]["rule"]):
        rule["columns"] = [{"name": "style"}]
    assert from_json(json.dumps(old | {"summary": {"view": None}})) == MENDED
    assert MENDED.report.recall is None and MENDED.report.rule_recall == RANKED.report.recall


def test_a_recall_that_corrections_had_made_false_is_dropped():
    old = json.loads((FIXTURES / "concept-v2.json").read_text(encoding="utf-8"))
    old["report"]["covered"] = 0
    assert from_json(json.dumps(old)).report == replace(
        RANKED.report, covered=0, recall=None, recall_interval=None
    )


def test_the_fixture_of_this_format_is_what_is_written():
    assert to_json(PINNED) == (FIXTURES / f"concept-v{document.VERSION}.json").read_text(encoding="utf-8")


def test_format_1_keeps_its_meaning_and_its_columns():
    old = json.loads((FIXTURES / "concept-v1.json").read_text(encoding="utf-8"))
    concept = from_json(json.dumps(old))
    assert [[c.column for c in clause] for clause in concept.clauses] == [
        [c["column"] for c in clause] for clause in old["rule"]["clauses"]
    ]
    described = [(f.columns[0].name, f.columns[0].type, f.role, f.size) for f in concept.rule.features]
    assert described == [(c["name"], c["type"], c["role"], c["size"]) for c in old["rule"]["columns"]]
    assert from_json(json.dumps(document.to_document(concept))) == concept


@pytest.mark.parametrize(
    ("stored", "options"), [({}, None), ({"narrow": 1, "where": None}, Options(narrow=True))]
)
def test_format_1_held_options_as_they_were_given(stored, options):
    old = json.loads((FIXTURES / "concept-v1.json").read_text(encoding="utf-8"))
    old["origin"]["options"] = stored
    concept = from_json(json.dumps(old))
    assert concept.origin.options == options
    assert from_json(to_json(concept)) == concept


def test_a_field_that_came_later_may_be_absent_and_one_that_decides_may_not():
    whole = json.loads(to_json(CONCEPT))
    del whole["origin"]["options"]["closed"], whole["report"]["fidelity"]
    assert from_json(json.dumps(whole)).origin == CONCEPT.origin
    del whole["rule"]["clauses"][0][0]["missing"]
    with pytest.raises(DocumentError, match="required field 'missing'"):
        from_json(json.dumps(whole))


def test_a_newer_version_is_refused_by_name():
    with pytest.raises(DocumentError, match=r"version 7.*upgrade"):
        from_json(json.dumps({"format": "pcquery-concept", "version": 7, "rule": "as yet unknown"}))


def test_a_file_saved_by_a_windows_editor_opens(tmp_path):
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "c.json").write_text(to_json(CONCEPT), encoding=encoding, newline="\r\n")
        assert pcquery.load(tmp_path / "c.json") == CONCEPT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        (to_json(CONCEPT)[:500], "not valid JSON"),
        (b"\x80\x04\x95pickle", "not valid JSON"),
        ("[1, 2]", "does not say"),
        ("[" * 100_000, "nested too deeply"),
        (
            to_json(CONCEPT).replace('"seed": 0', '"seed": [[0]]'),
            r"Expected 'int', got 'array'.*options\.seed",
        ),
        (to_json(CONCEPT).replace('"seed": 0', '"seed": -1'), "seed cannot be -1"),
        (to_json(CONCEPT).replace('"kind": "split"', '"kind": "spilt"'), "'spilt'"),
        (to_json(CONCEPT).replace('"version": 3', '"version": true'), "no version"),
        (to_json(CONCEPT).replace('"outside"', '"outsde"'), "unknown field 'outsde'"),
        (to_json(CONCEPT).replace('"feature": "live"', '"feature": "dead"'), "'dead' without describing"),
        (to_json(CONCEPT).replace('"column": "live"', '"column": "dead"'), "names another column, 'dead'"),
        (to_json(CONCEPT).replace('"low": -0.1', '"low": "-0.1"'), "does not suit the feature 'gain'"),
        (to_json(CONCEPT).replace('"low": -0.1', '"low": NaN'), "does not suit the feature 'gain'"),
        (to_json(CONCEPT).replace("1990-04-25", "1990-04-31"), "cannot be read"),
        (to_json(CONCEPT).replace("jazz", "\\ud800"), "cannot be read"),
        (to_json(CONCEPT).replace('"recall": 0.6', '"recall": 6'), "out of range"),
        (to_json(RANKED).replace('"points": 40', '"points": 4000000000'), "over 100,000 points"),
        (to_json(RANKED).replace('"top": 20', '"top": 0'), "no number of ranked rows"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damage_is_named_in_one_sentence(text, cause):
    with pytest.raises(DocumentError, match=cause) as refusal:
        from_json(text)
    assert "\n" not in str(refusal.value)


def test_limits_hold_for_reading_and_writing(tmp_path, monkeypatch):
    long = replace(CONCEPT, rule=RULE.having(RULE.clauses * 400))
    with pytest.raises(DocumentError, match="limit of 2,000 clauses"):
        long.save(tmp_path / "long.json")
    CONCEPT.save(tmp_path / "c.json")
    monkeypatch.setattr(document, "MAX_DOCUMENT_BYTES", 1000)
    with pytest.raises(DocumentError, match="too large"):
        pcquery.load(tmp_path / "c.json")
    assert [path.name for path in tmp_path.iterdir()] == ["c.json"]


def places(node, path=()):
    yield path
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for name, child in children:
        yield from places(child, (*path, name))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_any_one_change_is_refused_or_gives_a_concept_that_prints(version):
    whole, refused = json.loads((FIXTURES / f"concept-v{version}.json").read_text(encoding="utf-8")), 0
    junks = (None, "x", -1, 10**400, [], {}, True, 0.5)
    for number, (*parents, name) in enumerate(list(places(whole))[1:]):
        node = whole
        for parent in parents:
            node = node[parent]
        # The formats share most of their fields, so each tries its own third of the junk on those.
        for junk in junks[(number + version) % 3 :: 3]:
            was, node[name] = node[name], junk
            text, node[name] = json.dumps(whole), was
            try:
                concept = from_json(text)
            except DocumentError:
                refused += 1
            else:
                assert str(concept) and str(concept.scorecard)
                assert figures(concept) + provenance(concept) + details(concept)
    assert refused > 500


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "c.json"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="folder does not exist"):
        CONCEPT.save(tmp_path / "nowhere" / "c.json")


def test_every_derived_feature_is_stored_whole():
    rule = Rule(tuple(each.clauses[0] for each in derived_rules(singles=1, mixed=0)), DERIVED_FEATURES)
    assert from_json(to_json(Concept(rule))) == Concept(rule)


def test_a_notebook_shows_hostile_text_as_text():
    report = replace(CONCEPT.report, warnings=("<script>alert(1)</script>",), left_out=(("<img>", "<b>"),))
    html = replace(CONCEPT, report=report)._repr_html_()
    assert "&lt;script&gt;" in html and "Selects" in html and "hour &gt;= 23:59:59.999999" in html
    assert not any(tag in html for tag in ("<script", "<img", "<b>"))
