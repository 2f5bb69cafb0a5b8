"""Lists as programs export them and people type them. The rows meant are always the last ten of sixty."""

import json
import sqlite3
from contextlib import closing
from random import Random
from urllib.parse import quote

import pyarrow as pa
import pytest

import pcquery
from pcquery import PCQueryError, PCQueryWarning
from pcquery.concept.summary import matching_lines
from pcquery.data.examples.matching import match_examples
from pcquery.data.memory import open_source

CODES = ["".join(Random(n).choices("abcdefghXYZ0123456789", k=17)) + "7" for n in range(61)]
ROWS = [
    {"id": n, "code": CODES[n], "artist": f"Band {n % 23}", "album": f"Record {n % 29}"}
    | {"title": f"Tune (no. {n})", "year": 1970 + n % 9, "path": f"/music/Band {n % 23}/Tune #{n} é.mp3"}
    | {"first": f"Ann{n % 7}", "last": f"de Roe{n % 11}"}
    for n in range(1, 61)
]
MEANT = list(range(51, 61))


def matched(given, rows=ROWS, **options):
    with open_source(pa.Table.from_pylist(rows)) as source:
        return match_examples(source, given, **options)


def ids(found):
    return sorted(found.rows["id"].to_pylist())


def lines(form, header=""):
    return header + "".join(
        form.format(n=n, **row, quoted=quote(row["path"])) + "\n" for n, row in enumerate(ROWS[50:], 1)
    )


@pytest.mark.parametrize(
    ("header", "form", "on"),
    [
        ("id,title\n", "{n},{title}", "title"),
        ("id,Name,Year\n", "{n},{title},{year}", "title"),
        ("id,track_id\n", "{n},{id}", "id"),
        ("id,user_id,song_id,year\n", "{n},{n},{id},{year}", "id"),
        ("Position,Link\n", "{n},https://example.com/t/{code}", "code"),
        (
            "List export\nDate,Name,Tags\n2024-01-01,Best,\n\nPosition,Name,Year\n",
            "{n},{title},{year}",
            "title",
        ),
        ("", "{n}\t{title}", "title"),
        ("", "{n},{id}", "id"),
        ("", "{n};{artist};{title}", "artist title"),
        ("", "{n}. {artist} - {title}", "artist title"),
        ("", "{n}) {title}", "title"),
        ("", "{n:02} - {artist} - {title} [3:25]", "artist title"),
        ("", "{n} {title}", "title"),
        ("", "- [x] {title}", "title"),
        ("", '"{title}" by {artist}', "artist title"),
        ("", "{artist}: {title}", "artist title"),
        ("", "<example.com/#/track/{code}>", "code"),
        ("", "{artist} - {album} - {title}", "artist album title"),
        ("", "{title} ({year})", "title year"),
        ("", "{first} {last}", "first last"),
        ("", "{last}, {first}", "last first"),
        ("", "app:track:{code}", "code"),
        ("", "https://example.com/track/{code}/view?si=1", "code"),
        ("", "https://example.com/watch?v={code}&t=3", "code"),
        ("", "https://example.com/show/{id}-some-title", "id"),
        ("", '="{code}"', "code"),
        ("", "{code:.15}", "code"),
        ("", "{code}AAA", "code"),
        ("", "file://{quoted}", "path"),
        ("#EXTM3U\n", "..{quoted}", "path"),
        ("[playlist]\n", "File{n}={path}\nTitle{n}=x", "path"),
    ],
)
def test_the_right_rows_are_found_and_it_says_by_what(saved, header, form, on):
    found = matched(saved(lines(form, header), "list.txt"))
    assert (ids(found), found.matching.given, set(found.matching.on)) == (MEANT, 10, set(on.split()))


@pytest.mark.parametrize(
    ("column", "stored", "form"),
    [
        ("code", "app:track:{}", "https://example.com/track/{code}?si=1"),
        ("code", "https://example.com/track/{}", "{code}"),
        ("code", "https://example.com/watch?v={}&t=3", "{code}"),
        ("code", "https://example.com/account/{}/view", "{code}"),
        ("code", '="{}"', "{code}"),
        ("path", "file://localhost{}", "D:{path}"),
    ],
)
def test_the_table_may_have_the_other_form(saved, column, stored, form):
    rows = [row | {column: stored.format(quote(row[column]))} for row in ROWS]
    assert ids(matched(saved(lines(form), "list.txt"), rows)) == MEANT


def test_xspf_by_location_or_by_title(saved):
    for track in "<location>file://{quoted}</location>", "<creator>{artist}</creator><title>{title}</title>":
        tracks = lines(f"<track>{track}</track>")
        text = f'<playlist xmlns="http://xspf.org/ns/0/"><trackList>{tracks}</trackList></playlist>'
        assert ids(matched(saved(text, "a.xspf"))) == MEANT
    with pytest.raises(PCQueryError, match="not valid XML"):
        matched(saved("<playlist>", "a.xspf"))


def test_a_declared_foreign_key_decides(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript(
            "CREATE TABLE songs (id INTEGER PRIMARY KEY, slow);"
            "CREATE TABLE entries (id INTEGER PRIMARY KEY, item REFERENCES songs (id));"
        )
        connection.executemany("INSERT INTO songs VALUES (?, ?)", [(n, n > 50) for n in range(1, 61)])
        connection.executemany("INSERT INTO entries VALUES (?, ?)", [(3 * n - 150, n) for n in MEANT])
        connection.commit()
    with pcquery.connect(tmp_path / "a.db") as db:
        concept = db.learn("songs", "entries")
    assert [key for (key,) in concept.origin.examples.values] == MEANT
    assert matching_lines("", concept.report.matching)[0][1] == "10 of 10 matched, on id (the list's item)"


@pytest.mark.parametrize("heading", ["song", "SongID"])
def test_a_column_that_is_called_after_the_table_wins(saved, heading):
    songs = saved("id,slow\n" + "".join(f"{n},{n > 50}\n" for n in range(1, 61)), "songs.csv")
    entries = pa.table({"id": [3 * n - 150 for n in MEANT], heading: MEANT})
    assert [key for (key,) in pcquery.learn(songs, entries).origin.examples.values] == MEANT


def test_a_title_that_repeats_outweighs_a_numbering(saved):
    history = [row | {"id": 60 * play + row["id"]} for play in range(3) for row in ROWS]
    found = matched(saved(lines("{n},{title}", "id,title\n")), history)
    assert {(key - 1) % 60 + 1 for key in ids(found)} == set(MEANT)


def test_where_readings_stay_likely_it_asks(saved):
    two = pa.table({"id": [3, 9, 20, 41], "item_id": [51, 58, 53, 60]})
    with pytest.raises(PCQueryError, match="Either 'id' or 'item_id'"):
        matched(two)
    assert ids(matched(two, key=["id"])) == [3, 9, 20, 41]
    with pytest.raises(PCQueryError, match="Two columns of the list"):
        matched(saved("3,51\n9,58\n20,53\n"))
    foreign = saved(lines("{n},Elsewhere {n}", "id,title\n"))
    with pytest.raises(PCQueryError, match="have another 'title'"):
        matched(foreign)
    with pytest.warns(PCQueryWarning, match="own numbering"):
        matched(foreign, key=["id"])


@pytest.mark.parametrize("playlists", [None, [3] * 10, [3, 7] * 5])
def test_a_numbering_is_not_believed_beside_a_column_of_keys(playlists):
    entries = {"id": range(1, 11), "item": [3, 58, 9, 60, 51, 22, 41, 17, 35, 29]}
    with pytest.raises(PCQueryError, match="or 'item' of the examples"):
        matched(pa.table(entries | ({"playlist_id": playlists} if playlists else {})))


def test_a_named_key_is_believed_with_a_warning():
    with pytest.warns(PCQueryWarning, match="if 'plays' names the rows"):
        assert ids(matched(pa.table({"id": [1, 2, 3], "plays": [9, 41, 17]}), key=["id"])) == [1, 2, 3]


def test_identifiers_that_look_like_amounts():
    rows = [row | {"code": f"{row['id']}.345.678"} for row in ROWS]
    assert ids(matched([row["code"] for row in rows[50:]], rows)) == MEANT


def test_a_numbering_that_the_titles_bear_out_is_the_key():
    entries = [{"id": row["id"], "title": row["title"], "plays": 50 - 3 * row["id"]} for row in ROWS[:10]]
    assert ids(matched(entries)) == list(range(1, 11))


def test_a_number_that_starts_one_title_is_no_numbering():
    given = [*(row["title"] for row in ROWS[50:]), f"21 {ROWS[0]['title']}"]
    assert matched(given).matching.missed == (given[-1],)


def test_names_inside_the_entries_of_a_json_list(saved):
    items = [{"track": {"trackName": row["title"]}, "added": "2024-01-01"} for row in ROWS[50:]]
    assert ids(matched(saved(json.dumps({"items": items}), "list.json"))) == MEANT


def test_letter_case_counts_only_among_identifiers_that_differ_by_it():
    given = [CODES[1], CODES[2].swapcase()]
    assert ids(matched(given, key=["code"])) == [1, 2]
    twin = ROWS[0] | {"id": 61, "code": CODES[9].swapcase()}
    assert matched(given, [*ROWS, twin], key=["code"]).matching.missed == (given[1],)


@pytest.mark.parametrize("form", ["{code}", "{artist} - {title}", "{title}"])
def test_a_song_with_several_rows_is_one_group(saved, form):
    history = [row | {"id": 60 * play + row["id"], "hour": play} for play in range(3) for row in ROWS]
    report = pcquery.learn(pa.Table.from_pylist(history), saved(lines(form), "list.txt")).report
    assert (report.matching.matched, report.examples, report.groups) == (10, 30, 10)


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [("a.txt", "\n51\n\n999\n", 4), ("a.csv", "Mine\n\nid,year\n51,1976\n999,1\n", 5)],
)
def test_an_entry_that_is_not_found_is_named_with_its_line(saved, name, text, line):
    assert matching_lines("", matched(saved(text, name)).matching)[1][1] == f"not found: '999' (line {line})"
