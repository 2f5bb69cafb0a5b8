import uuid
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from pcquery import limits
from pcquery.concept.records import Matching
from pcquery.data.examples import finding
from pcquery.data.examples.matching import match_examples, remember
from pcquery.data.memory import open_source
from pcquery.errors import InputError, PCQueryWarning

NAMED = [
    ("007", "Miche\u0300le", "La Mer"),
    ("7", "Tyler, The Creator", "Yonkers"),
    ("a1", "Blur", "Song 2 - Live"),
    ("A1", "Blur", '"Heroes" Again'),
    ("b2", "Twins", "Echo"),
    ("c3", "Twins", "Echo"),
    ("d4", "Ann,Bob", "Duet"),
    *((f"z{n}", f"Band {n % 25}", f"Tune {n}") for n in range(100)),
]
SONGS = pa.Table.from_pylist(
    [
        {"id": n, "code": code, "artist": artist, "title": title, "disc": n // 10, "track": n % 10}
        | {"path": f"/music/{artist}/{code}{n}.mp3", "bpm": 100.5 + n % 7}
        for n, (code, artist, title) in enumerate(NAMED, 1)
    ]
)


@pytest.fixture(scope="module")
def source():
    with open_source(SONGS) as source:
        yield source


def ids(matched):
    return sorted(matched.rows["id"].to_pylist())


@pytest.mark.parametrize(
    "given",
    [
        [1, 2, 3], (3, 2, 1, 1), {1, 2, 3}, range(1, 4), iter([1, 2, 3]), ["1", " 2 ", 3.0], np.arange(1, 4),
        pd.Series([1.0, 2.0, 3.0]), pl.Series([1, 2, 3]), SONGS["id"][:3], SONGS[:3], SONGS[:3].to_pandas(),
        SONGS[:3].to_reader(), pa.table({"liked": [1, 2, 3]}), [{"ID": 1}, {"ID": 2}, {"ID": 3}],
        [(1,), (2,), (3,)], ["michèle - la mer", "Yonkers \u2013 Tyler, The Creator", "Blur - Song 2 - Live"],
        SONGS[:3].select(["artist", "title"]), ["La Mer", "yonkers", "Song 2 - Live"],
    ],
    ids=lambda given: type(given).__name__,
)  # fmt: skip
def test_examples_in_memory(source, given):
    matched = match_examples(source, given, ["id"])
    assert ids(matched) == [1, 2, 3]
    assert matched.matching.matched == matched.matching.given


FILES = {
    "no header.txt": "1\n2\n3",
    "header.csv": "ID\r\n1\r\n\r\n2\r\n3\r\n",
    "other header.txt": "Songs that I like\nsong_id\n1\n2\n3\n",
    "side by side.txt": "1, 2, 3\n",
    "spreadsheet.csv": "id;;\n1;;\n2;;\n3;;\n;;\n",
    "notes.csv": "1,great\n2,fine\n3,so so\n",
    "codes": "007\n7\na1\n",
    "quoted.csv": '"code"\n"007"\n"7"\n"a1"\n',
    "codes among others.csv": "My list,\nstars,Code\n5,007\n4,7\n5,a1\n",
    "renamed.csv": "bpm,song_id\n5,1\n4,2\n5,3\n",
    "composite.tsv": "Disc\tTrack\n0\t1\n0\t2\n0\t3\n",
    "names.txt": "MICHÈLE - La Mer \nTyler, The Creator - Yonkers\nBlur - Song 2 - Live\n",
    "pairs.csv": 'Michèle,La Mer\n"Tyler, The Creator",Yonkers\nBlur,Song 2 - Live\n',
    "player.txt": "Name\tArtist\tBPM\nLa Mer\tMichèle\t0\n"
    "Yonkers\tTyler, The Creator\nSong 2 - Live\tBlur\t9\n",
    "paths.m3u": "/music/Michèle/0071.mp3\nD:\\x\\Tyler, The Creator\\72.mp3\nfile:///music/Blur/a%313.mp3\n",
    "titles.m3u8": "#EXTM3U\n#EXTINF:1,Michèle - La Mer\nx.mp3\n02 Tyler, The Creator - Yonkers.flac\n"
    "../Blur/Best of/03 Song 2 - Live.mp3\n",
    "rows.jsonl": '{"id": 1}\n{"id": 2}\n{"id": 3}\n',
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
@pytest.mark.parametrize("name", FILES)
def test_examples_in_files(source, tmp_path, name, encoding):
    (tmp_path / name).write_bytes(FILES[name].encode(encoding))
    matched = match_examples(source, tmp_path / name)
    assert (ids(matched), matched.matching) == ([1, 2, 3], Matching(3, 3))


@pytest.mark.parametrize(
    ("text", "said"),
    [("id,pace\n1,9\n2,9\n3,9\nTotal,27\n", "footer"), ("id,pace\n,per minute\n1,9\n2,9\n3,9\n", "units")],
)
def test_a_list_is_framed_as_a_table_is(source, saved, text, said):
    with pytest.warns(PCQueryWarning, match=said):
        assert match_examples(source, saved(text), ["id"]).matching == Matching(3, 3)


@pytest.mark.parametrize("header", ["id,note\n", ""])
def test_a_slip_in_one_line_stops_no_other(source, saved, header):
    text = header + '1,"unclosed\n2,one comma, too many\n3,"Heroes" again\n'
    assert ids(match_examples(source, saved(text), ["id"])) == [1, 2, 3]


def test_examples_in_a_workbook_a_parquet_file_or_another_source(source, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "liked.xlsx") as book:
        book.add_worksheet().write_column(0, 0, [1, 2, 3])
    pq.write_table(SONGS[:3], tmp_path / "liked.parquet")
    for given in tmp_path / "liked.xlsx", str(tmp_path / "liked.parquet"), source.lookup("id", [1, 2, 3]):
        assert ids(match_examples(source, given, ["id"])) == [1, 2, 3]


def test_an_exact_match_wins_and_the_rest_is_named(source):
    matched = match_examples(source, ["a1", "B2 ", " a1", "nope", None, "07"], ["code"])
    assert ids(matched) == [3, 5]
    assert matched.matching == Matching(6, 2, ("nope", "None", "07"), (" a1",))


def test_a_song_with_two_rows_means_both_unless_another_cell_decides(source):
    matched = match_examples(source, ["Twins - Echo", "Bob - Duet", "Blur - Echo"])
    assert (ids(matched), matched.matching) == ([5, 6, 7], Matching(3, 2, ("Blur - Echo",)))
    assert match_examples(source, ["Twins - Echo"], what="row").matching.ambiguous == ("Twins - Echo",)
    assert ids(match_examples(source, pa.table({"title": ["Echo"], "track": [6]}))) == [6]


def test_keys_that_the_type_cannot_hold_are_misses(source):
    matched = match_examples(source, [1, 2.5, 2**70, "x"], ["id"])
    assert matched.matching == Matching(4, 1, ("2.5", str(2**70), "x"))


def test_composite_keys(source, tmp_path):
    (tmp_path / "pairs.txt").write_text("0,1\n1,0\n99,1\n")
    for given in [(0, 1), (1, 0), (99, 1)], tmp_path / "pairs.txt":
        matched = match_examples(source, given, ["disc", "track"])
        assert (ids(matched), len(matched.matching.missed), matched.key) == ([1, 10], 1, ("disc", "track"))


def test_the_key_is_inferred_unless_two_columns_fit(source):
    assert match_examples(source, ["b2", "c3"]).key == ("code",)
    with (
        open_source({"n": range(50), "m": range(49, -1, -1)}) as two,
        pytest.raises(InputError, match="'n' and 'm'"),
    ):
        match_examples(two, [1, 2, 3])


def test_a_table_without_a_key(monkeypatch):
    monkeypatch.setattr(finding, "MAX_FETCHED", 100)
    table = pa.table({"a": ["x", "x", None, "y"] * 50, "b": [1.5, 1.5, 2.0, float("nan")] * 50})
    with open_source(table) as source:
        matched = match_examples(source, table[:4])
        assert (len(matched.rows), matched.matching, matched.key) == (4, Matching(4, 4), ())
        remembered = remember(matched.rows, ())
        assert remember(match_examples(source, remembered).rows, ()) == remembered


def test_thousands_of_keys():
    with open_source({"key": [f"k{n}" for n in range(20_000)], "x": [1, 2] * 10_000}) as source:
        assert len(match_examples(source, [f"K{n}" for n in range(0, 20_000, 4)], ["key"]).rows) == 5000


@pytest.mark.parametrize(
    ("given", "key", "said"),
    [
        ([], "id", "empty"),
        ([900, 901], "id", "No example matched: '900', '901' not found in 'id'"),
        ([" a1"], "code", "' a1' fit several"),
        ([1], "ib", "no column 'ib'"),
        (5, "id", "give a list of keys"),
        ([True, False, True], "id", "true and false"),
        ("no such.txt", "id", "no file 'no such.txt'"),
        (pa.table({"x": [0.5], "y": [0.5]}), "id", "share no column"),
        (range(limits.MAX_EXAMPLES + 1), "id", "limit is 1,000,000"),
    ],
)
def test_refusals(source, given, key, said):
    with pytest.raises(InputError, match=said):
        match_examples(source, given, [key])


def test_a_header_says_which_column_a_list_holds(tmp_path):
    (tmp_path / "liked.txt").write_text("Track ID\n1\n2\n")
    with open_source({"id": range(50), "track_id": range(49, -1, -1)}) as source:
        assert ids(match_examples(source, tmp_path / "liked.txt", ["id"])) == [47, 48]


def test_a_first_line_that_is_no_heading_is_a_miss(source, tmp_path):
    (tmp_path / "liked.txt").write_text("Band - Say My Name\nBand 1 - Tune 1\n")
    assert match_examples(source, tmp_path / "liked.txt").matching.missed == ("Band - Say My Name",)


def test_a_word_processors_punctuation_is_forgiven():
    with open_source({"name": ["O'Neil - Jr", "D\u2019Arcy", "x"]}) as source:
        assert len(match_examples(source, ["O\u2019Neil\u00a0\u2013 Jr", "d'arcy"], ["name"]).rows) == 2


def test_keys_of_other_types():
    ids = [uuid.UUID(int=n * 10**30) for n in range(3)]
    columns = {"u": pa.array([each.bytes for each in ids], pa.uuid()), "d": list(map(Decimal, range(3)))}
    with open_source(columns | {"day": [date(2024, 1, day) for day in (1, 2, 3)]}) as source:
        for key, entry in ("u", ids[1]), ("u", str(ids[1]).upper()), ("d", 1), ("day", "2024-01-02"):
            assert match_examples(source, [entry], [key]).rows["d"].to_pylist() == [1]
