"""Many concepts at once."""

import os
from pathlib import Path

import pytest

import pcquery
from pcquery import PCQueryError, PCQueryWarning
from pcquery.data.backends.duckdb import DuckDB
from tests.cli.shop import LIKED, SONGS, as_json, ids, refusal, run

GYM = [song["id"] for song in SONGS if song["style"] in ("metal", "rock") and (song["tempo"] or 0) >= 140][
    :30
]
LEARN = ("learn", "shop.duckdb", "songs", "--positives", "seeds.csv", "--key", "id")


def write_seeds(**segments):
    lines = (f"{key};{name}\n" for name, keys in segments.items() for key in keys)
    Path("seeds.csv").write_text("ID;Segment\n" + "".join(lines))


def test_each_is_what_it_would_be_alone_and_the_table_is_read_once(shop, monkeypatch):
    write_seeds(calm=LIKED[:20], CALM=LIKED[20:], gym=GYM)
    sizes, fetch = [], DuckDB._arrow  # noqa: SLF001
    with pcquery.connect("shop.duckdb") as db:
        alone = {"calm": db.learn("songs", LIKED, key="id"), "gym": db.learn("songs", GYM, key="id")}
        monkeypatch.setattr(DuckDB, "_arrow", lambda *given: sizes.append(len(rows := fetch(*given))) or rows)
        assert db.learn_each("songs", "seeds.csv", by="segment", key="id") == alone
    assert sum(size >= len(SONGS) for size in sizes) == 1


def test_one_that_fails_does_not_stop_the_others(shop):
    write_seeds(**{"Late night": LIKED, "../gym": GYM, "lost": [10**6]})
    result = run(*LEARN, "--by", "segment", "--view", "seg_{}", "-o", "concepts/{}.json", status=1)
    assert ids("seg_late_night") == ids("calm") and sorted(os.listdir("concepts")) == [
        "gym.json",
        "late_night.json",
    ]
    assert "most overlap" in result.stdout and "Error: lost: No example matched" in result.stderr
    with pcquery.connect("shop.duckdb") as db, pytest.warns(PCQueryWarning, match="'lost' has no concept"):
        assert list(db.learn_each("songs", "seeds.csv", by="segment")) == ["../gym", "Late night"]


def test_overlaps_are_counted_and_a_segment_is_refreshed_alone(shop):
    jazz = [song["id"] for song in SONGS if song["style"] == "jazz"][:30]
    write_seeds(calm=LIKED, jazz=jazz)
    first, second = as_json(*LEARN, "--by", "segment", "--view", "s_{}")
    assert first["overlaps"]["jazz"] == second["overlaps"]["calm"] == len(ids("s_calm") & ids("s_jazz")) > 0
    write_seeds(calm=LIKED, jazz=jazz[5:])
    saved = [as_json("refine", "shop.duckdb", name, "--refresh")["saved"] for name in ("s_calm", "s_jazz")]
    assert saved == [False, True]


def test_a_folder_of_playlists(shop):
    os.mkdir("lists")
    for name, keys in ("calm", LIKED), ("gym", GYM):
        Path(f"lists/{name}.m3u").write_text("".join(SONGS[key - 1]["path"] + "\n" for key in keys))
    Path("lists/cover.jpg").write_bytes(b"\xff")
    run("learn", "shop.duckdb", "songs", "--positives", "lists", "--by", "file", "--view", "p_{}")
    assert ids("p_calm") == ids("calm") and set(GYM) <= ids("p_gym")
    assert not as_json("refine", "shop.duckdb", "p_gym", "--refresh")["saved"]


def test_plainly_different_kinds_get_a_hint_and_arbitrary_ones_none(shop):
    write_seeds(calm=LIKED, gym=GYM)
    assert "add --by Segment" in run(*LEARN).stderr
    write_seeds(odd=LIKED[::2], even=LIKED[1::2])
    assert "--by" not in run(*LEARN).output


def test_refusals(shop):
    write_seeds(**{"a b": LIKED, "a-b": GYM})
    assert "would both be 'a_b'" in refusal(*LEARN, "--by", "segment", "--view", "s_{}")
    assert "did you mean 'Segment'" in refusal(*LEARN, "--by", "segmnt")
    assert "{}" in run(*LEARN, "--by", "segment", "--view", "one", status=2).stderr
    with pcquery.connect("shop.duckdb") as db, pytest.raises(PCQueryError, match="need a column 'segment'"):
        db.learn_each("songs", LIKED, by="segment")
