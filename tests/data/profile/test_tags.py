"""Tags as real libraries join them, and what only looks like tags."""

import json
import sqlite3
from contextlib import closing
from random import Random

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.concept.options import Options
from pcquery.data.profile.roles import FIGURES, UNREADABLE, assign_roles
from pcquery.learning.features.choice import choose_features
from tests.data.backends.engines import FILES

GENRES = [Random(n).sample(["dub", "ska", "folk", "soul", "punk", "jazz"], 1 + n % 3) for n in range(200)]
DUB = [n for n, tags in enumerate(GENRES) if "dub" in tags]


@pytest.mark.parametrize("mark", ["\\\u2400", " \u2022 ", "\u3001", "\\\\", "\\", "::", "\n"])
def test_other_separators(mark):
    table = pa.table({"id": range(200), "genres": [mark.join(tags) for tags in GENRES]})
    assert str(pcquery.learn(table, DUB[:30], key="id")) == 'genres has "dub"'


def test_a_ban_reaches_a_tag_where_few_rows_have_several():
    with duckdb.connect() as connection:
        genres = ["pop", "xmas"] * 100 + ["pop\\\u2400xmas"]
        connection.from_arrow(pa.table({"id": range(201), "genre": genres})).create("t")
        db = pcquery.connect(connection)
        db.create_view("v", "id >= 0", table="t")
        db.refine("v", never={"genre": "xmas"})
        assert connection.sql("SELECT DISTINCT genre FROM v").fetchall() == [("pop",)]


def test_json_prose_and_phone_numbers_are_neither_tags_nor_ranges():
    table = pa.table({
        "doc": [json.dumps([{"name": tag, "n": 1} for tag in tags]) for tags in GENRES],
        "note": ["; ".join(f"we asked them to play {tag}" for tag in tags) for tags in GENRES],
        "Phone": [447700900000 + 37 * n for n in range(200)],
    })  # fmt: skip
    assert not [each for each in assign_roles(table)[0] if each.role != "category"]


@pytest.mark.parametrize("form", ["{:.0f}:30", "3/25/{:04.0f} 9:05\u202fPM"])
def test_lengths_and_times_in_text_are_not_taken_apart(form):
    table = pa.table({"x": [form.format(n * 37 + (1100 if "/" in form else 0)) for n in range(200)]})
    found = choose_features(table, Options())
    assert (found.given, found.tried, found.left_out) == ([], [], [("x", FIGURES)])


def test_codes_with_a_point_keep_their_prefixes():
    table = pa.table({"x": [f"{250 + n % 9 if n % 20 else 'V57'}.{n:02}" for n in range(100)]})
    assert "prefix(x)" in [each.name for each in choose_features(table, Options()).tried]


def test_dates_that_the_database_cannot_read_are_left_out():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, genres, added)")
        rows = [(n, ";".join(tags), f"Mar {1 + n % 28}, {1900 + n}") for n, tags in enumerate(GENRES)]
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
        concept = pcquery.connect(connection).learn("t", DUB[:40])
    assert (str(concept), dict(concept.report.left_out)["added"]) == ('genres has "dub"', UNREADABLE)


KNOWN = ["vip", "non-vip", "billing", "login_issue", "how_to", "bug"]
SPELLINGS = {
    "spaces": (KNOWN, " ".join),
    "quotes": ([*KNOWN, "Austin, TX"], lambda tags: ",".join(f'"{tag}"' for tag in tags)),
    "single quotes": ([*KNOWN, "big donor"], lambda tags: "; ".join(f"'{tag}'" for tag in tags)),
    "quotes where needed": (
        [*KNOWN, "big donor"],
        lambda tags: ", ".join(f'"{t}"' if " " in t else t for t in tags),
    ),
}


@pytest.mark.parametrize("engine", FILES, indirect=True)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_tags_as_mailing_lists_and_help_desks_export_them(engine, spelling):
    known, spelled = SPELLINGS[spelling]
    random = Random(0)
    rows = [random.sample(known, random.randint(1, 3)) for _ in range(400)]
    engine.load("t", pa.table({"id": range(400), "marks": list(map(spelled, rows))}))
    for tag in "vip", known[-1]:
        meant = [n for n, tags in enumerate(rows) if tag in tags]
        with pcquery.connect(engine.target) as db:
            concept = db.create_view("v", db.learn("t", meant[::3], key="id"), replace=True)
            assert (
                str(concept)
                == str(db.create_view("v", concept.to_sql(), replace=True))
                == f'marks has "{tag}"'
            )
        assert engine.ids("v") == meant


def test_plain_words_are_spaced_tags_only_if_the_name_or_the_role_says_so():
    random = Random(0)
    cells = [" ".join(random.sample(["red", "wool", "slim", "long", "warm"], 1 + n % 3)) for n in range(200)]
    table = pa.table({"style": cells, "product_tags": cells, "cut": cells})
    found = choose_features(table, Options(roles={"cut": "tags"})).given
    assert [feature.role for feature in found] == ["category", "tags", "tags"]
