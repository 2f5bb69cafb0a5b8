"""Lists whose titles are spelled otherwise than the table's."""

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.data.examples import nearest
from pcquery.data.examples.matching import match_examples
from pcquery.data.memory import open_source

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

KNOWN = [
    ("Guns N' Roses", "Sweet Child O' Mine"), ("AC/DC", "T.N.T."), ("Beyonc\u00e9", "Halo"),
    ("Adele", "Hello"), ("Lionel Richie", "Hello"), ("Coders", "C++ Blues"), ("Coders", "Version 1.5"),
]  # fmt: skip
ROWS = [*KNOWN, *((f"Band {n % 40}", f"Song number {n}") for n in range(193))]
SONGS = pa.table({
    "id": range(100, 300), "artist": [row[0] for row in ROWS], "title": [row[1] for row in ROWS],
    "genre": ["abcd"[n % 4] for n in range(200)],
})  # fmt: skip


def matched(given, **more):
    with open_source(SONGS) as source:
        found = match_examples(source, given, **more)
    return sorted(found.rows["id"].to_pylist()), found.matching


@pytest.mark.parametrize("most", [100, 1000], ids=["sought by words", "scanned"])
@pytest.mark.parametrize(
    "given",
    [
        ["Guns N Roses - Sweet Child O Mine", "ACDC - TNT", "Halo - Beyonce"],
        ["1. Sweet Child O Mine", "2. T N T", "3. Halo!"],
        pa.table(
            {"Title": ["Sweet Child o Mine", "T.N.T", "Halo"], "Artist": ["Guns n Roses", "AC-DC", "Beyonce"]}
        ),
    ],
)
def test_punctuation_is_forgiven(given, most, monkeypatch):
    monkeypatch.setattr(nearest, "MAX_FETCHED", most)
    found = matched(given)[0]
    assert found == [100, 101, 102] or (
        most == 100 and found == [100, 102]
    )  # No word of "TNT" is the table's.


def test_what_is_not_found_gets_the_nearest_rows_and_is_not_used():
    rows, matching = matched(["Halo", "Sweet Chlid O Mine", "C# Blues", "Version 15", "Hello", "Xylophone"])
    assert rows == [102]
    assert dict(matching.faults()) == {
        "not found": [
            "'Sweet Chlid O Mine' [nearest: id 100 \"Guns N' Roses, Sweet Child O' Mine\"]",
            "'C# Blues' [nearest: id 105 'Coders, C++ Blues']",
            "'Version 15' [nearest: id 106 'Coders, Version 1.5']",
            "'Xylophone'",
        ],
        "ambiguous": ["'Hello' [fits: id 103 'Adele, Hello', id 104 'Lionel Richie, Hello']"],
    }


def test_suggestions_are_shown_but_never_stored_and_leave_out_excluded_columns(tmp_path):
    liked = ["Hello", *(f"Song number {n}" for n in range(1, 100, 4))]
    with pytest.warns(pcquery.PCQueryWarning, match="id 104 'Lionel Richie, Hello'"):
        concept = pcquery.learn(SONGS, liked)
    concept.save(tmp_path / "c.json")
    assert "[fits" not in (tmp_path / "c.json").read_text()
    assert "Lionel" not in str(pcquery.learn(SONGS, liked, exclude="artist").report.warnings)


def test_a_correction_names_the_rows_that_it_may_mean():
    with duckdb.connect() as connection:
        connection.from_arrow(SONGS).create("songs")
        db = pcquery.connect(connection)
        db.create_view("v", "genre = 'a'", table="songs")
        with pytest.raises(pcquery.PCQueryError, match="nearest: id 100"):
            db.refine("v", remove=["Sweet Chlid O Mine"])


@pytest.mark.parametrize("key", [(), ("id",)])
def test_a_right_id_keeps_a_row_whose_name_has_changed(key):
    listed = SONGS.select(["id", "title"]).take([150, 20, 90, 31, 44, 77, 12, 180]).to_pylist()
    listed[1]["title"], listed[2]["title"], listed[3]["id"] = "Its old name", "Halo", None
    assert matched(listed, key=key)[0] == [112, 120, 131, 144, 177, 190, 250, 280]


def test_a_list_of_tables_says_when_it_is_cut_short():
    with duckdb.connect() as connection:
        for name in "abcdefghijk":
            connection.execute(f"CREATE TABLE {name} (id INT)")
        with pytest.raises(pcquery.PCQueryError, match="'h' and 3 more"):
            pcquery.connect(connection).learn("songs", [1])
