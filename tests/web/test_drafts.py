"""What a person can do with a concept on the page, and that none of it is lost."""

import csv
import html
import io
import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.concept.concept import from_json
from pcquery.web import changes
from tests.cli.shop import run
from tests.data import tickets
from tests.web.visitor import CALM, LIKED, SONGS, Visitor, ids_in, words_of

BY_ID = {song["id"]: song for song in SONGS}


def ids(names):
    return [json.loads(name)[0] for name in names]


def listed(visitor):
    rows = csv.DictReader(io.StringIO(visitor.downloaded("rows.csv").decode("utf-8-sig")))
    return [int(row["id"]) for row in rows]


def tempo_condition(visitor):
    return re.search(r"tempo <=? \d+", visitor.read("adjust"))[0]


def test_a_search_finds_each_word_in_any_case_and_sorts_and_pages(visitor):
    wanted = [one for one in SONGS if one["style"] == "jazz" and "Lullaby" in one["review"]]
    wanted.sort(key=lambda song: (-song["tempo"], song["id"]))
    pages = [visitor.rows("search", q="JAZZ lullab", sort="tempo", down=1, start=start) for start in (0, 10)]
    assert ids(pages[0] + pages[1]) == [song["id"] for song in wanted[:20]]
    assert "No row has" in visitor.read("search", q="%")


def test_a_search_finds_tags_puts_titles_first_and_hides_the_tables_order(serve, tmp_path):
    titles = ["Calm Sea" if row == 300 else f"Song {row}" for row in range(400)]
    moods = [["Very calm" if row % 2 else "loud"] for row in range(400)]
    pq.write_table(
        pa.table({"id": range(400), "title": titles, "moods": moods}), path := tmp_path / "songs.parquet"
    )
    first, *others = ids(Visitor(serve(path)).choose(table="songs").rows("search", q="calm"))
    assert (first, {row % 2 for row in others}) == (300, {1})
    assert max(others) - min(others) > 200


def test_a_few_ticks_give_no_rule_but_likely_rows(visitor):
    for row in LIKED[:3]:
        visitor.say("tick", row)
    assert "Too few examples" in visitor.learn()
    likely = ids(visitor.rows("likely"))
    assert len(likely) == 6
    assert not set(likely) & set(LIKED[:3])
    for row in LIKED[:3]:
        visitor.say("untick", row)
    assert "No rule yet" in visitor.learn()


def test_likely_rows_are_by_other_artists(serve, tmp_path):
    songs = [song | {"artist": f"The {song['style']} band of {song['tempo'] // 5}"} for song in SONGS[1:]]
    pq.write_table(pa.Table.from_pylist(songs), path := tmp_path / "songs.parquet")
    visitor, artists = Visitor(serve(path)).choose(table="songs"), {one["id"]: one["artist"] for one in songs}
    visitor.paste(LIKED[:5])
    offered = {artists[row] for row in ids(visitor.rows("likely"))}
    assert len(offered - {artists[row] for row in LIKED[:5]}) == 6


def test_a_rule_that_is_no_better_than_chance_is_saved_only_on_request(visitor, music):
    assert "No rule is better than chance" in visitor.paste(range(100, 125))
    assert "Save it all the same" in visitor.refused("save", name="calm")
    visitor.post("save", name="calm", force="on")
    assert ids_in(music, "calm")


def test_ticks_give_the_rule_that_learn_gives(visitor, music):
    for row in LIKED:
        visitor.say("tick", row)
    shown = visitor.learn()
    with pcquery.connect(str(music)) as database:
        concept = database.learn("songs", LIKED, key="id")
    assert from_json(visitor.downloaded("concept.json").decode()).rule == concept.rule
    assert f"{concept.report.selected} of 900 rows" in shown
    assert "alone keeps out" in visitor.read("clauses")


def test_what_a_list_leaves_open_can_be_settled(visitor):
    names = [f"{BY_ID[row]['artist']} - {BY_ID[row]['title']}" for row in LIKED[:20]]
    visitor.paste([*names, "The Nobodies - Nothing at all"])
    assert "The Nobodies - Nothing at all was not found" in visitor.read("ticked")
    assert "Your 20 examples" in visitor.read("ticked")
    visitor.post("steps", kind="dismiss", entry="The Nobodies - Nothing at all")
    assert "to settle" not in visitor.read("ticked")
    assert "empty" in visitor.refused("list", text="\n")


def test_members_come_best_first_and_the_others_with_their_reason(visitor):
    visitor.paste([*LIKED, stray := next(one["id"] for one in SONGS if one["style"] == "metal")])
    pages = [visitor.read("rows", start=start) for start in (0, 20)]
    scores = [int(score) for score in re.findall(r"score (-?\d+)", " ".join(pages))]
    assert len(scores) == 40
    assert scores == sorted(scores, reverse=True)
    assert visitor.read("rows", which="near").count("Fails:") == 20
    assert stray in ids(visitor.rows("rows", which="left"))


def test_long_text_is_whole_with_the_rules_words_marked(visitor):
    assert '"lullaby"' in visitor.paste(range(9, 400, 9))
    markup = visitor.get("parts/rows").text
    assert re.search(r'class="value named"[^>]*>Lullaby<', markup)
    assert BY_ID[ids(visitor.rows("rows"))[0]]["review"] in re.sub(r"<[^>]*>", "", markup)


def test_a_change_is_shown_before_it_is_kept_and_any_step_can_be_undone(visitor):
    visitor.paste()
    before = listed(visitor)
    sad = [row for row in before if BY_ID[row]["mood"] == "sad"]
    assert f"0 entering, {len(sad)} leaving" in visitor.preview(kind="never", column="mood", value="sad")
    assert listed(visitor) == before
    visitor.post("keep", trial=visitor.trial)
    visitor.say("remove", gone := next(row for row in before if row not in sad))
    visitor.learn()
    assert set(listed(visitor)) == set(before) - {*sad, gone}
    visitor.post("undo", step=visitor.steps()[1])
    visitor.learn()
    assert set(listed(visitor)) == set(before) - {gone}


def test_values_can_be_allowed_and_ignored(visitor):
    visitor.paste()
    visitor.keep(kind="allow", column="style", value="folk")
    assert {BY_ID[row]["style"] for row in listed(visitor)} == {"folk", "jazz", "soul"}
    visitor.keep(kind="ignore", column="style", value="soul")
    assert '"soul"' not in visitor.read("adjust")


def test_a_rule_that_was_changed_by_hand_stays_until_it_is_relearned(visitor, music):
    visitor.paste()
    assert "cannot be a bound" in visitor.refused(
        "try", kind="move", condition=tempo_condition(visitor), high="x"
    )
    visitor.keep(kind="move", condition=tempo_condition(visitor), high="80")
    visitor.say("tick", CALM[1])
    assert "set by hand" in visitor.learn()
    assert tempo_condition(visitor).endswith(" 80")
    visitor.keep(kind="drop", condition=tempo_condition(visitor))
    visitor.post("save", name="calm")
    assert sorted(ids_in(music, "calm")) == [one["id"] for one in SONGS if one["style"] in ("jazz", "soul")]
    visitor.keep(kind="relearn")
    assert "tempo <" in visitor.read("rule")


def test_no_row_is_asked_about_twice_and_answers_are_saved(visitor, music):
    visitor.paste()
    asked = []
    for kind in ("skip", "", "", "", ""):
        asked += ids(visitor.rows("question"))
        visitor.say(kind or ("yes" if asked[-1] in CALM else "no"), asked[-1])
    assert len(set(asked) - set(LIKED)) == 5
    visitor.post("save", name="calm")
    with pcquery.connect(str(music)) as database:
        answers = database.concept("calm").origin.answers
    assert sorted(row[0] for row in (*answers.yes.values, *answers.no.values)) == sorted(asked[1:])


def test_an_audit_gives_the_precision(visitor, music):
    visitor.paste()
    for kind in ("right", "right", "unsure", "right", "wrong"):
        fingerprint = re.search(r'name="fingerprint" value="(\w+)"', visitor.get("parts/audit").text)[1]
        visitor.say(kind, *visitor.rows("audit"), fingerprint=fingerprint)
        visitor.learn()
    assert re.search("75%.* from 4 rows", visitor.read("precision"))
    visitor.post("save", name="calm")
    assert "75%" in visitor.get("/check", view="calm").text


def test_options_have_their_effect(visitor):
    visitor.paste(CALM)
    visitor.keep(kind="options", complete="on")
    assert "Exact: these" in visitor.read("rule")
    visitor.keep(kind="options", shown="tempo", exclude="tempo")
    assert "tempo <" not in visitor.read("rule")
    assert 'value="tempo" checked' in visitor.get("parts/options").text
    assert "no whole number" in visitor.refused("try", kind="options", max_conditions="many")


def test_linked_tables_and_dates(serve, tmp_path):
    start = date(2024, 1, 1)
    left = {number: start + timedelta(100 + number % 200) for number in range(0, 600, 10)}
    opened = [(number, start + timedelta(number * 7 % 360)) for number in range(600)]
    opened += [(number, day - timedelta(back)) for number, day in left.items() for back in (2, 4, 6, 8)]
    (folder := tmp_path / "crm").mkdir()
    pq.write_table(pa.table({"id": range(600), "plan": list("abc") * 200}), folder / "accounts.parquet")
    columns = dict(zip(("account_id", "created"), zip(*opened, strict=True), strict=True))
    pq.write_table(pa.table(columns), folder / "tickets.parquet")
    visitor = Visitor(serve(folder)).choose(table="accounts")
    visitor.keep(kind="options", related="on", today="2024-12-31")
    visitor.post(
        "list",
        text="id,left_on\n" + "".join(f"{row},{day}\n" for row, day in left.items()),
        dated_by="left_on",
    )
    assert re.search("count of tickets.*as they stood", visitor.learn())
    assert not list(tmp_path.glob("*.duckdb"))
    visitor.post("save", name="at_risk")
    assert "count of tickets" in words_of(visitor.get("/contents").text)
    assert "as they stood" in visitor.learn()


def test_meaning(serve, tmp_path):
    vectors = [
        [float(row % 8 == axis) + row * (axis + 3) % 7 / 20 for axis in range(32)] for row in range(400)
    ]
    pq.write_table(pa.table({"id": range(400), "vec": vectors}), path := tmp_path / "items.parquet")
    visitor = Visitor(serve(path)).choose(table="items")
    visitor.post("list", text="\n".join(map(str, range(0, 200, 8))))
    assert "No usable column" in visitor.refused("learn")
    assert 'name="meaning" value="vec"' in visitor.get("parts/options").text
    visitor.keep(kind="options", meaning="vec")
    assert "in meaning" in visitor.read("rule")
    assert {row % 8 for row in ids(visitor.rows("rows"))} == {0}


def test_a_text_can_be_embedded_and_then_used(serve, tmp_path, model_folder, monkeypatch):
    monkeypatch.setattr(changes, "EmbedRequest", partial(changes.EmbedRequest, model=str(model_folder)))
    with duckdb.connect(path := str(tmp_path / "help.duckdb")) as connection:
        connection.from_arrow(tickets.tickets().select(["id", "body"])).create("tickets")
    visitor = Visitor(serve(path)).choose(table="tickets")
    visitor.paste(tickets.EXAMPLES)
    assert "Embed body" in visitor.read("options")
    assert "Embedded 900 rows" in visitor.post("embed", column="body")
    assert 'name="meaning" value="body"' in visitor.get("parts/options").text
    visitor.keep(kind="options", meaning="body")
    visitor.post("save", name="thefts")
    assert "in meaning" in visitor.learn()
    assert tickets.f1(ids_in(path, "thefts")) > 0.9
    assert list(visitor.server.shared.site.tables()) == ["tickets"]


def test_what_is_downloaded_is_what_is_saved_and_nothing_changes_before(visitor, music):
    untouched = music.read_bytes()
    visitor.paste()
    visitor.keep(kind="ranking", top="12", cap_column="artist", cap_most="1", new_only="on")
    rows = listed(visitor)
    assert len({BY_ID[row]["artist"] for row in rows}) == 12
    assert pq.read_table(io.BytesIO(visitor.downloaded("rows.parquet")))["id"].to_pylist() == rows
    assert re.findall(r"music/(\d+)", visitor.downloaded("playlist.m3u8").decode()) == list(map(str, rows))
    assert visitor.downloaded("rows.xlsx").startswith(b"PK")
    assert b"What each clause does" in visitor.downloaded("report.html")
    sql = html.unescape(re.search(r'id="statement".*?>(.*?)</pre>', visitor.get("parts/sql").text, re.S)[1])
    assert "`songs`" in visitor.read("sql", dialect="mysql")
    assert music.read_bytes() == untouched
    visitor.post("save", name="calm")
    assert ids_in(music, "calm") == rows
    with duckdb.connect(str(music)) as connection:
        assert [row[0] for row in connection.sql(sql).fetchall()] == rows
    assert "OK:" in visitor.get("/check", view="calm").text


@pytest.mark.parametrize("removes", [False, True])
def test_the_command_that_is_shown_does_the_same(visitor, music, removes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visitor.paste()
    visitor.keep(kind="options", shown="mood", exclude="mood")
    visitor.keep(kind="ranking", top="20", cap_column="artist", cap_most="2")
    visitor.keep(kind="never", column="style", value="soul")
    if removes:
        visitor.say("remove", listed(visitor)[0])
        visitor.learn()
    for name in "examples.csv", "concept.json":
        Path(name).write_bytes(visitor.downloaded(name))
    rows, markup = listed(visitor), visitor.get("parts/save").text
    for line in html.unescape(re.search(r'id="commands">(.*?)</pre>', markup, re.S)[1]).splitlines():
        run(*shlex.split(line)[1:])
    assert ids_in(music, "NAME") == rows


def test_a_restart_loses_no_step_even_if_none_was_learned_from(visitor, serve, music):
    visitor.post("list", text="\n".join(map(str, LIKED)))
    visitor.say("no", 2)
    again = Visitor(serve(music), visitor.draft)
    assert "2 steps" in again.get("/contents").text
    assert "0 yes and 1 no" in again.learn()
    again.post("discard")
    assert "discarded" in again.refused("learn")


def test_two_tabs_lose_nothing(visitor, serve, music):
    visitor.paste()
    visitor.post("save", name="calm")
    tabs = [Visitor(server).choose(view="calm") for server in (visitor.server, serve(music))]
    before = ids_in(music, "calm")
    tabs[0].preview(kind="never", column="mood", value="sad")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda place: tabs[place % 2].say("remove", before[place]), range(8)))
    tabs[0].post("keep", trial=tabs[0].trial)
    run("refine", music, "calm", "--remove", before[8])
    tabs[1].post("save", name="calm")
    assert set(ids_in(music, "calm")) == {row for row in before[9:] if BY_ID[row]["mood"] != "sad"}
    assert "as it was saved" in tabs[0].read("history")
    tabs[0].keep(kind="earlier")
    tabs[0].post("save", name="calm")
    assert set(ids_in(music, "calm")) == set(before) - {before[8]}


def test_a_taken_name_is_replaced_only_on_request_and_a_view_can_be_dropped(visitor, music):
    run("learn", music, "songs", "--positives-where", "id % 9 = 0", "--view", "calm")
    visitor.paste()
    assert "Replace a view" in visitor.refused("save", name="calm")
    assert "songs" in visitor.refused("save", name="songs", replace="on")
    visitor.post("save", name="calm", replace="on")
    assert set(LIKED) <= set(ids_in(music, "calm"))
    visitor.post("/views/drop", view="calm")
    assert "Saved views" not in visitor.get("/contents").text


def test_a_file_without_a_key(serve, tmp_path):
    pyarrow.csv.write_csv(
        pa.Table.from_pylist(SONGS).select(["artist", "style", "mood", "tempo"]), tmp_path / "songs.csv"
    )
    visitor = Visitor(serve(tmp_path / "songs.csv")).choose(table="songs")
    for start in 0, 10, 20:
        for row in visitor.rows("search", q="jazz", sort="tempo", start=start):
            visitor.say("tick", row)
    assert '"jazz"' in visitor.learn()
    assert "Not like this" in visitor.read("rows")
    visitor.say("no", visitor.rows("rows")[0])
    visitor.say("remove", visitor.rows("rows")[1])
    assert "has no effect" in visitor.post("save", name="calm")
    assert "0 yes and 1 no" in visitor.learn()
    assert "OK:" in visitor.get("/check", view="calm").text


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "mysql"], indirect=True)
def test_other_databases(engine, serve):
    engine.load("songs", pa.Table.from_pylist(SONGS))
    visitor = Visitor(serve(engine.target)).choose(table="songs")
    assert ids(visitor.rows("search", q="JAZZ", sort="tempo"))[0] in CALM
    visitor.paste()
    visitor.say("no", *visitor.rows("question"))
    visitor.keep(kind="never", column="mood", value="sad")
    assert all(visitor.rows(part) for part in ("rows", "likely", "audit"))
    assert "Fails" in visitor.read("rows", which="near")
    visitor.post("save", name="calm")
    assert {BY_ID[row]["mood"] for row in listed(visitor)} == {"calm", "bright"}
    assert "OK:" in visitor.get("/check", view="calm").text
