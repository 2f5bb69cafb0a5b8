"""Every option has its effect, and the same one, by every way in.

Each case gives some arguments, of which the last is the option under test. Python's result must differ from
its result without that option, and every other way in must give the same result as Python.
"""

import inspect
import json
import random
import shutil
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.concept.concept import from_json
from pcquery.concept.options import CircuitOptions, Options
from pcquery.declarations import build, declarations
from pcquery.learning.request import GivenExamples
from pcquery.service.requests import AuditRequest, ExportRequest, LearnRequest, RefineRequest
from pcquery.views.catalog import ViewOptions
from tests.cli.shop import as_json, run, sql

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

ROWS = 300
WORDS = ["warm", "live", "rare", "long", "loud", "slow", "demo", "mono", "cover", "tape", "vinyl", "radio"]
RANDOM = random.Random(0)
SONGS = pa.table({
    "id": range(ROWS),
    "shelf": RANDOM.sample(range(ROWS), ROWS),
    "title": [f"Песня {number}" for number in range(ROWS)],
    "genre": RANDOM.choices(["jazz", "soul", "rock", "pop", "folk", "ska", "dub", "funk"], k=ROWS),
    "bpm": [RANDOM.randrange(60, 180) for _ in range(ROWS)],
    "year": [RANDOM.randrange(1990, 2020, 2) for _ in range(ROWS)],
    "added": [date(2020, 12, 31) - timedelta(RANDOM.randrange(700)) for _ in range(ROWS)],
    "last_played": [date(2020, 12, 31) - timedelta(number * 7 % 300) for number in range(ROWS)],
    "note": [" ".join(RANDOM.sample(WORDS, 4)) for _ in range(ROWS)],
    "path": [f"music/{number}.mp3" for number in range(ROWS)],
    "link": [f"https://example.org/{number}.mp3" for number in range(ROWS)],
    "sound": [[float(number % 7 == 0), number * 37 % 11 / 20] for number in range(ROWS)],
})  # fmt: skip
LINKED = {
    "reviews": pa.table({"song_id": range(ROWS), "stars": RANDOM.choices("ABCDE", k=ROWS)}),
    "plays": pa.table({"heard": range(ROWS), "device": RANDOM.choices(["car", "tv", "bed", "gym"], k=ROWS)}),
}
JOINED = "songs JOIN reviews ON id = song_id JOIN plays ON id = heard"


def picked(predicate, count=30):
    with duckdb.connect() as connection:
        for name, table in {"songs": SONGS, **LINKED}.items():
            connection.register(name, table)
        query = f"SELECT id FROM {JOINED} WHERE {predicate} ORDER BY shelf"
        return [key for (key,) in connection.sql(query).fetchall()][:count]


LISTS = {
    "calm": picked("genre IN ('jazz', 'soul') AND bpm < 130"),
    "vague": picked("id * 37 % 100 < 100 * exp((60 - bpm) / 40) * if(genre < 'k', 1, 0.4)", ROWS),
    "recent": picked("added > '2020-10-01'"),
    "worded": picked("note LIKE '%vinyl%'", 40),
    "starred": picked("stars = 'A'"),
    "driven": picked("device = 'car'"),
    "most": picked("genre <> 'ska' AND bpm < 110", 90),
    "dated": picked("year IN (1994, 2006, 2012)"),
    "paced": picked("bpm / (year - 1980) > 7"),
    "unlike": picked("genre = 'soul' AND bpm < 130", 99)[-3:],
    "alike": picked("sound[1] = 1", 20),
    "random": RANDOM.sample(range(ROWS), 20),
}
LISTS["calm"] = [key for key in LISTS["calm"] if key not in LISTS["unlike"]]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    with duckdb.connect(folder / "shop.duckdb") as connection:
        for name, table in {"songs": SONGS, **LINKED}.items():
            connection.from_arrow(table).create(name)
        with pcquery.connect(connection) as db:
            db.create_view("old", db.learn("songs", LISTS["dated"], key="id"))
            db.create_view("banning", "bpm < 100", table="songs")
            db.refine("banning", never={"genre": "soul"})
            db.learn("songs", LISTS["calm"], key="id").save(folder / "calm.json")
    for name, keys in LISTS.items():
        (folder / f"{name}.txt").write_text("".join(f"{key}\n" for key in keys))
    (folder / "titles.txt").write_text("".join(f"Песня {key}\n" for key in LISTS["calm"]), "koi8-r")
    return folder


@pytest.fixture
def afresh(template, tmp_path, monkeypatch):
    """Each call moves to a new copy of the folder, which has the same path every time."""

    def enter():
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(tmp_path / "work", ignore_errors=True)
        monkeypatch.chdir(shutil.copytree(template, tmp_path / "work"))

    enter()
    return enter


def flags(arguments):
    """Spell arguments for the shell, by their names alone."""
    words = []
    for name, value in arguments.items():
        flag = {"sheet": "-o", "fields": "--field"}.get(name, "--" + name.replace("_", "-"))
        if name == "circuit":
            words += flags(value)
        elif isinstance(value, dict):
            words += [word for key, item in value.items() for word in (flag, f"{key}={item}")]
        elif isinstance(value, list):
            words += [word for item in value for word in (flag, item)]
        else:
            words += [flag] if value is True or callable(value) else [flag, value]
    return words


def literal(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def in_sql(arguments):
    with duckdb.connect("shop.duckdb") as connection:
        pcquery.install(connection)
        named = ", ".join(f'"{name}" := {literal(value)}' for name, value in arguments.items())
        connection.execute(f"CALL pcquery_learn('songs', {named})")
        return pcquery.connect(connection).concept(arguments["view"])


def outcome(way, arguments):
    try:
        return way(arguments)
    except pcquery.PCQueryError:
        return None


def but_the_last(arguments):
    return dict(list(arguments.items())[:-1])


def last_name(arguments):
    name, value = list(arguments.items())[-1]
    return f"{name}.{list(value)[-1]}" if name == "circuit" else name


CALM, VAGUE = {"positives": "calm.txt", "key": "id"}, {"positives": "vague.txt", "key": "id"}
PUTPUT = VAGUE | {"columns": ["genre", "bpm", "year"], "method": "putput"}
LEARNING = [
    {"key": "id", "positives": "calm.txt"},
    {"positives_where": "bpm < 80"},
    {"positives": "calm.txt", "key": "shelf"},
    CALM | {"negatives": "unlike.txt"},
    {"positives": "titles.txt", "encoding": "koi8-r"},
    CALM | {"columns": ["bpm", "year"]},
    CALM | {"exclude": ["genre"]},
    {"key": "id", "positives": "dated.txt", "roles": {"year": "category"}},
    {"key": "id", "positives": "paced.txt", "derive": {"pace": "bpm / (year - 1980)"}},
    {"key": "id", "positives": "recent.txt", "today": "2021-01-01", "rolling": ["added"]},
    {"key": "id", "positives": "recent.txt", "rolling": ["added"], "today": "2021-01-01"},
    {"key": "id", "positives": "worded.txt", "plain": True},
    {"key": "id", "positives": "starred.txt", "related": True},
    {"key": "id", "positives": "driven.txt", "links": ["plays.heard=songs.id"]},
    CALM | {"as_of": "2020-10-01"},
    CALM | {"as_of": "2020-10-01", "lead": 200},
    CALM | {"as_of": "2020-10-01", "time_index": ["songs.last_played"]},
    {"key": "id", "positives": "paced.txt", "columns": ["bpm", "year"], "complete": True},
    {"key": "id", "positives": "alike.txt", "meaning": ["sound"]},
    CALM | {"group": ["year"]},
    CALM | {"where": "year > 1995"},
    CALM | {"max_conditions": 1},
    VAGUE | {"narrow": True},
    VAGUE | {"broad": True},
    {"key": "id", "positives": "most.txt", "where": "year > 0", "closed": True},
    VAGUE | {"seed": 7},
    PUTPUT,
    PUTPUT | {"circuit": {"states": 1}},
    PUTPUT | {"circuit": {"epochs": 1}},
    PUTPUT | {"circuit": {"threshold": "elbow"}},
    PUTPUT | {"circuit": {"threshold": "elbow", "elbow": 5.0}},
    PUTPUT | {"circuit": {"threshold": "probability", "probability": 0.002}},
    PUTPUT | {"circuit": {"threshold": "rows", "rows": 40}},
    PUTPUT | {"circuit": {"pruning": "significance"}},
    PUTPUT | CALM | {"circuit": {"search": "exhaustive"}},
]


def learned(concept):
    """Return what learning found, without what it was told or what only a database knows."""
    report = replace(concept.report, warnings=(), unread=(), links=(), skipped=())
    return concept.rule, concept.scorecard, report


def on_a_database(arguments):
    return learned_once(json.dumps(arguments))


@cache
def learned_once(arguments):
    """Many cases are compared with the same result, and every test's folder holds the same files."""
    with pcquery.connect("shop.duckdb", read_only=True) as db:
        return learned(db.learn("songs", **json.loads(arguments)))


@pytest.mark.parametrize("arguments", LEARNING, ids=last_name)
def test_an_option_of_learning(afresh, arguments):
    without = but_the_last(arguments)
    if "circuit" in arguments:
        without |= {"circuit": rest} if (rest := but_the_last(arguments["circuit"])) else {}
    expected = on_a_database(arguments)
    assert expected != outcome(on_a_database, without)

    linked = {"related": LINKED} if {"related", "links"} & arguments.keys() else {}
    assert learned(pcquery.learn(SONGS, **arguments | linked)) == expected
    run("learn", "shop.duckdb", "songs", *flags(arguments), "-o", "found.json")
    assert learned(pcquery.load("found.json")) == expected
    assert learned(in_sql(arguments | {"view": "v", "force": True})) == expected
    if "positives" in arguments:
        Path("lists").mkdir()
        shutil.copy(arguments["positives"], "lists/only.txt")
        with pcquery.connect("shop.duckdb") as db:
            assert learned(db.learn_each("songs", **arguments | {"positives": "lists"})["only"]) == expected


@pytest.mark.parametrize("form", ["positives", "positives_where"])
def test_today_pins_the_sql_that_picks_the_examples(afresh, form):
    recent = "added > current_date - 60"
    given = {form: f"SELECT id FROM songs WHERE {recent}" if form == "positives" else recent}
    with pcquery.connect("shop.duckdb") as db:
        db.create_view("v", db.learn("songs", **given, today=date(2021, 1, 1)))
        db.refine("v", refresh=True, force=True)
        examples = {key for (key,) in db.concept("v").origin.examples.values}
    assert examples == set(picked("added > DATE '2021-01-01' - 60", ROWS))


VIEWING = [
    {"ranked": True},
    {"top": 20},
    {"new_only": True},
    {"most_per": {"genre": 2}},
    {"view": "old", "replace": True},
    {"view": "banning", "replace": True, "fresh": True},
]


@pytest.mark.parametrize("arguments", VIEWING, ids=last_name)
def test_an_option_of_a_view(afresh, arguments):
    def rows(make):
        def made(given):
            afresh()
            given = {"view": "v"} | given
            make(given["view"], {name: value for name, value in given.items() if name != "view"})
            return sorted(sql(f"FROM {given['view']}"))

        return made

    @rows
    def in_python(name, given):
        with pcquery.connect("shop.duckdb") as db:
            db.create_view(name, pcquery.load("calm.json"), **given)

    @rows
    def from_a_file(name, given):
        run("create-view", "shop.duckdb", name, "calm.json", *flags(given))

    expected = in_python(arguments)
    assert expected != outcome(in_python, but_the_last(arguments))
    assert from_a_file(arguments) == expected
    by_learning = rows(
        lambda name, given: run("learn", "shop.duckdb", "songs", "--view", name, *flags(CALM | given))
    )
    assert by_learning(arguments) == expected
    assert rows(lambda name, given: in_sql(CALM | {"view": name} | given))(arguments) == expected


def test_force_keeps_a_rule_that_is_no_better_than_chance(afresh):
    given = {"key": "id", "positives": "random.txt", "view": "v"}
    assert "add --force" in run("learn", "shop.duckdb", "songs", *flags(given), status=1).stderr
    with pytest.raises(duckdb.Error, match="add force := true"):
        in_sql(given)
    run("learn", "shop.duckdb", "songs", *flags(given), "--force")
    assert not in_sql(given | {"view": "w", "force": True}).report.beyond_chance
    assert sorted(sql("FROM v")) == sorted(sql("FROM w"))


def test_no_way_in_gives_the_rule_or_the_recall_that_the_terminal_withholds(afresh):
    given = {"key": "id", "positives": "random.txt"}
    withheld, forced = (
        as_json("learn", "shop.duckdb", "songs", *flags(given), *more) for more in ([], ["--force"])
    )
    assert withheld.keys() == forced.keys() and withheld["report"]["beyond_chance"] is False
    assert withheld["rule"] is withheld["summary"]["words"] is None and forced["summary"]["words"]
    assert withheld["report"]["recall"] is forced["report"]["recall"] is forced["summary"]["lift"] is None
    with duckdb.connect("shop.duckdb") as connection:
        pcquery.install(connection)
        call = "SELECT rule, recall FROM pcquery_learn('songs', positives := 'random.txt', key := 'id'{})"
        assert connection.sql(call.format("")).fetchall() == [(None, None)]
        assert connection.sql(call.format(", force := true")).fetchall() == [
            (forced["summary"]["words"], None)
        ]


def test_by_gives_the_same_segments(afresh):
    lines = [
        f"{key},{name}"
        for name in ("calm", "paced")
        for key in LISTS[name]
        if name == "calm" or key not in LISTS["calm"]
    ]
    Path("seeds.csv").write_text("\n".join(["id,kind", *lines]))
    printed = as_json("learn", "shop.duckdb", "songs", "--positives", "seeds.csv", "--by", "kind")
    with pcquery.connect("shop.duckdb") as db:
        found = db.learn_each("songs", "seeds.csv", by="kind")
    assert {one["segment"]: from_json(json.dumps(one["concept"])).rule for one in printed} == {
        name: concept.rule for name, concept in found.items()
    }
    assert list(found) == ["calm", "paced"]


def agrees(row):
    return True


INSIDE = [key for key in picked("year IN (1994, 2006, 2012)", ROWS) if key not in LISTS["dated"]]
OUTSIDE = picked("year = 1990")
RELEARN, REMOVE = {"relearn": True}, {"remove": [INSIDE[0]]}
REFINING = [
    ("refine", REMOVE),
    ("refine", {"add": [OUTSIDE[0]]}),
    ("refine", {"never": {"genre": "jazz"}}),
    ("refine", {"allow": {"year": 2000}}),
    ("refine", {"ignore": {"year": 2006}}),
    ("refine", {"more": "calm.txt"}),
    ("refine", {"more": "titles.txt", "encoding": "koi8-r"}),
    ("refine", {"not_like": [INSIDE[0]]}),
    ("refine", RELEARN),
    ("refine", RELEARN | {"refresh": True}),
    ("refine", {"ask": agrees}),
    ("refine", {"ask": agrees, "questions": 2}),
    ("refine", {"ask": agrees, "precision": 0.5}),
    ("refine", {"answers": "sheet.csv"}),
    ("refine", {"from_audit": True}),
    ("refine", {"undo": True}),
    ("refine", REMOVE | {"dry_run": True}),
    ("refine", {"refresh": True, "force": True}),
    ("audit", {"sheet": "new.csv"}),
    ("audit", {"sheet": "new.csv", "questions": 3}),
    ("audit", {"sheet": "new.csv", "show": ["shelf"]}),
    ("audit", {"answers": "sheet.csv"}),
    ("audit", {"answers": "ebcdic.csv", "encoding": "cp500"}),
    ("export", {"format": "dbt"}),
    ("export", {"output": "rows.csv"}),
    ("export", {"format": "dbt", "table": "tracks"}),
    ("export", {"format": "dbt", "source": "raw"}),
    ("export", {"format": "m3u", "path_column": "link"}),
    ("export", {"format": "nsp", "fields": {"year": "playcount"}}),
]


@pytest.fixture(scope="module")
def lived_in(template):
    """Give the view `kept` a source of examples, an earlier version, an audit and a filled sheet."""
    shutil.copy(template / "dated.txt", template / "source.txt")
    with pcquery.connect(template / "shop.duckdb") as db:
        db.create_view("kept", "year > 2010", table="songs")
        concept = db.learn("songs", template / "dated.txt", key="id", roles={"year": "category"})
        source = replace(concept.origin.source, text="source.txt")
        db.create_view("kept", replace(concept, origin=replace(concept.origin, source=source)), replace=True)
        db.audit("kept", ask=agrees, questions=2)
        db.audit("kept", sheet=template / "sheet.csv", questions=5)
    text = (template / "sheet.csv").read_text("utf-8-sig").replace("\n,", "\nn,")
    (template / "sheet.csv").write_text(text, "utf-8")
    (template / "ebcdic.csv").write_text(text, "cp500", "replace")


@pytest.mark.parametrize(
    ("command", "arguments"), REFINING, ids=lambda one: one if isinstance(one, str) else last_name(one)
)
def test_an_option_of_refine_audit_or_export(lived_in, afresh, command, arguments):
    def result(way, given):
        afresh()
        shutil.copy("random.txt" if "force" in arguments else "calm.txt", "source.txt")
        found = way(given)
        with pcquery.connect("shop.duckdb", read_only=True) as db:
            stored = db.concept("kept")
        sheet = Path(given["sheet"]).read_text("utf-8") if "sheet" in given else ""
        return json.loads(json.dumps(found)), sheet, stored.rule, stored.origin.labels, stored.ranking

    def in_python(given):
        with pcquery.connect("shop.duckdb") as db:
            return getattr(db, command)("kept", **{"format": None} | given if command == "export" else given)

    def in_the_shell(given):
        found = as_json(command, "shop.duckdb", "kept", *flags(given), input="y\n" * 99)
        return found.get("text", found.get("output")) if command == "export" else found

    expected = result(in_python, arguments)
    assert expected != outcome(lambda given: result(in_python, given), but_the_last(arguments))
    assert result(in_the_shell, arguments) == expected


def test_no_option_lacks_its_case():
    circuit = {f"circuit.{name}" for name in declarations(CircuitOptions)}
    elsewhere = {
        "view",
        "output",
        "force",
        "by",
        "reader_rights",
    }  # The last takes a server: see test_rights.
    wanted = {*declarations(LearnRequest)} - {"circuit"} - elsewhere | circuit
    assert {*map(last_name, LEARNING + VIEWING)} == wanted
    for command, request in ("refine", RefineRequest), ("audit", AuditRequest), ("export", ExportRequest):
        assert {last_name(given) for name, given in REFINING if name == command} == {*declarations(request)}


def test_the_two_signatures_have_every_option_with_its_default():
    on_data, on_table, each = (
        inspect.signature(one).parameters
        for one in (pcquery.learn, pcquery.Database.learn, pcquery.Database.learn_each)
    )
    names = {*declarations(GivenExamples), *declarations(Options)}
    assert on_data.keys() - {"data"} == on_table.keys() - {"self", "table"} == names
    assert each.keys() - {"self", "table", "by"} == names - {"positives_where"}
    assert all(on_table[name] == on_data[name] for name in names - {"related"})
    assert all(f"{name}:" in pcquery.learn.__doc__ for name in names)
    assert build(Options, {name: on_data[name].default for name in declarations(Options)}) == Options()


def test_no_two_parts_of_a_request_share_a_name():
    parts = [*declarations(GivenExamples), *declarations(Options), *declarations(ViewOptions)]
    assert len({*parts, *declarations(CircuitOptions)}) == len(parts) + len(declarations(CircuitOptions))


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"exlude": ["a"]}, "did you mean 'exclude'"),
        ({"circuit": {"state": 2}}, "did you mean 'states'"),
        ({"today": "01/02/2021"}, "today cannot be '01/02/2021'; give a day such as"),
        ({"exclude": 3}, "give a column's name"),
        ({"roles": "a"}, "give a dict"),
    ],
)
def test_a_mistake_in_an_option_gets_one_sentence(given, sentence):
    with pytest.raises(pcquery.PCQueryError, match=sentence):
        pcquery.learn({"a": [1, 2]}, [1], **given)
