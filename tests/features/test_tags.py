"""Tags as real libraries join them, and what only looks like tags."""

import json
from random import Random

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery import PCQueryWarning
from pcquery.features.roles import assign_roles

GENRES = [Random(n).sample(["dub", "ska", "folk", "soul", "punk", "jazz"], 1 + n % 3) for n in range(200)]
DUB = [n for n, tags in enumerate(GENRES) if "dub" in tags]


@pytest.mark.parametrize("mark", ["\\\u2400", " \u2022 ", "\u3001"])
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


@pytest.mark.parametrize(
    ("other", "said"), [("Caf\u00e9", 'also as "Caf\u00e9"'), ("cafe\u0301", "another Unicode form")]
)
def test_a_value_in_two_spellings_gets_a_warning(other, said):
    table = pa.table({"id": range(81), "place": ["caf\u00e9", "bar", "pub", "club"] * 20 + [other]})
    with pytest.warns(PCQueryWarning, match=said):
        pcquery.learn(table, list(range(0, 60, 4)), key="id")
