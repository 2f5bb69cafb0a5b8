"""The exports."""

import json
import operator
from dataclasses import replace
from pathlib import Path
from random import Random

import jinja2
import pytest

from pcquery.errors import InputError
from pcquery.export.playlists import criteria
from pcquery.rules.conditions import NoneOf, OneOf, Range
from tests.cli.shop import LEARN, ids, refusal, run, sql
from tests.rules.naive import every_row, holds, random_rule
from tests.rules.shorthand import feature, on_columns

HOSTILE = "<script>alert(1)</script><img src=x onerror='y'>\"{{ 7 * 7 }}{% endraw %}{#"


def test_a_dbt_model_selects_the_same_rows_and_runs_no_users_jinja(shop):
    sql("UPDATE songs SET style = style || ?", HOSTILE)
    run(*LEARN, "--view", "odd")
    model = run("export", "shop.duckdb", "odd", "--format", "dbt").stdout
    assert "{{ ref('songs') }}" in model
    compiled = jinja2.Template(model).render(ref=lambda name: f'"main"."{name}"', config=lambda **_: "")
    assert ids(f"({compiled})") == ids("odd") != set()


def test_a_playlist_lists_each_selected_path_best_first(shop):
    ranked = run("sql", "shop.duckdb", "calm", "--ranked").stdout.rstrip(";\n")
    run("export", "shop.duckdb", "calm", "--format", "m3u", "-o", "calm.m3u8")
    lines = Path("calm.m3u8").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "#EXTM3U" and lines[2::2] == [path for (path,) in sql(f"SELECT path FROM ({ranked})")]
    assert lines[1] == sql(f"SELECT '#EXTINF:-1,' || artist || ' - ' || title FROM ({ranked})")[0][0]
    sql("UPDATE songs SET path = path || chr(10) || 'x.mp3' WHERE id = ?", min(ids("calm")))
    assert "one line" in refusal("export", "shop.duckdb", "calm", "--format", "m3u")
    sql("ALTER TABLE songs DROP path")
    assert "--path-column" in refusal("export", "shop.duckdb", "calm", "--format", "m3u")


def navidrome(criterion, song):
    """What Navidrome's operators mean. A tag field is a list, which may be empty."""
    ((name, argument),) = criterion.items()
    if name in ("all", "any"):
        return {"all": all, "any": any}[name](navidrome(part, song) for part in argument)
    ((field, value),) = argument.items()
    cell = song[field]
    if cell is None:
        return name == "isMissing"
    if name in ("is", "isNot"):
        return (value in cell if isinstance(cell, list) else value == cell) == (name == "is")
    if name in ("isMissing", "isPresent"):
        return bool(cell) == (name == "isPresent")
    return getattr(operator, name)(cell, value)


def test_a_smart_playlist_selects_the_same_songs():
    rows = [
        row
        for row in every_row(["style", "tempo", "stars", "tags"])
        if row["stars"] != 0 and row["tags"] != ()
    ]
    exported = 0
    for seed in range(60):
        rule = random_rule(Random(seed), ["style", "tempo", "stars", "tags"], 2, 2)
        try:
            playlist = {"all": criteria(rule, {"stars": "year", "tags": "mood"})}
        except InputError:
            continue
        exported += 1
        for row in rows:
            song = {"genre": [row["style"]] if row["style"] else [], "mood": list(row["tags"] or ())}
            for unknown in 0, None:  # before 0.63, and since
                song |= {"bpm": row["tempo"] or unknown, "year": row["stars"] or 0}
                assert navidrome(playlist, song) == holds(rule.clauses, row), rule
    assert exported > 30


def test_a_smart_playlist_refuses_a_column_that_navidrome_lacks(shop):
    playlist = json.loads(run("export", "shop.duckdb", "hand", "--format", "nsp").stdout)
    assert playlist["all"][0] == {"any": [{"is": {"genre": "jazz"}}, {"is": {"genre": "soul"}}]}
    run("refine", "shop.duckdb", "hand", "--remove", min(ids("hand")))
    assert "column 'id'" in refusal("export", "shop.duckdb", "hand", "--format", "nsp", "-o", "x.nsp")
    assert not Path("x.nsp").exists()


@pytest.mark.parametrize("kind", [OneOf, NoneOf])
@pytest.mark.parametrize("missing", [False, True])
def test_an_unknown_text_is_empty_in_navidrome(kind, missing):
    rule = on_columns([[kind("album", ("Blue",), missing)]], [feature("album", "text", "category")])
    for album in "Blue", "Red", None:
        assert navidrome({"all": criteria(rule, {})}, {"album": album or ""}) == holds(
            rule.clauses, {"album": album}
        )


def test_navidrome_is_given_no_field_or_genre_that_it_cannot_have():
    rule = on_columns([[OneOf("style", ("R&B/Soul",))]], [feature("style", "text", "category")])
    with pytest.raises(InputError, match="splits the genre 'R&B/Soul'"):
        criteria(rule, {})
    with pytest.raises(InputError, match="did you mean 'genre'"):
        criteria(rule, {"style": "gerne"})
    assert criteria(rule, {"style": "tag:scene"}) == [{"is": {"scene": "R&B/Soul"}}]


def test_a_dbt_model_may_select_from_a_source(shop):
    model = run("export", "shop.duckdb", "calm", "--format", "dbt", "--source", "main").stdout
    compiled = jinja2.Template(model).render(source=lambda *names: ".".join(names), config=lambda **_: "")
    assert ids(f"({compiled})") == ids("calm")


@pytest.mark.parametrize(
    ("column", "named", "split"),
    [
        ("composer", "Lennon/McCartney", "Lennon/McCartney"),
        ("composer", "Lennon", "Lennon/McCartney"),
        ("artist", "Sia FEAT. Sean Paul", "Sia FEAT. Sean Paul"),
        ("releasetype", "album, live", "album, live"),
        ("artist", "AC/DC", None),
        ("composer", "Harrison", None),
    ],
)
def test_navidrome_is_not_asked_for_a_name_that_it_splits(column, named, split):
    held = replace(feature(column, "text", "category"), values=("Lennon", "Lennon/McCartney", "Harrison"))
    rule = on_columns([[OneOf(column, (named,))]], [held])
    if split is None:
        assert criteria(rule, {}) == [{"is": {column: named}}]
        return
    with pytest.raises(InputError, match=f"splits the {column} '{split}'"):
        criteria(rule, {})


def test_navidrome_is_given_ratings_only_in_stars():
    def at_least(column, bound):
        return criteria(on_columns([[Range(column, low=bound)]], [feature(column, "integer", "range")]), {})

    assert at_least("Rating", 4) == [{"gt": {"rating": 3}}]
    assert at_least("Sample Rate", 96_000) == [{"gt": {"samplerate": 95_999}}]
    with pytest.raises(InputError, match="up to 5 stars, and the rule compares Rating with 80"):
        at_least("Rating", 80)


def test_dbt_is_refused_two_tables_of_one_name(shop):
    sql("CREATE SCHEMA old; CREATE TABLE old.songs AS FROM songs LIMIT 50")
    run("create-view", "shop.duckdb", "kept", "id IN (SELECT id FROM old.songs)", "--table", "songs")
    for options in (), ("--source", "raw"):
        said = refusal("export", "shop.duckdb", "kept", "--format", "dbt", *options)
        assert "both 'songs' and 'old.songs'" in " ".join(said.split())
    model = run("export", "shop.duckdb", "kept", "--format", "dbt", "--table", "new_songs").stdout
    tables = {"new_songs": "main.songs", "songs": "old.songs"}
    assert ids(f"({jinja2.Template(model).render(ref=tables.get, config=lambda **_: '')})") == ids("kept")
