import json
import warnings
from datetime import UTC, date, datetime, time, timedelta

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from pcquery.concept.applying import mask
from pcquery.data.profile.roles import assign_roles
from pcquery.errors import InputError, PCQueryWarning
from pcquery.files import delimited, layout, opening
from pcquery.files.opening import is_table_file, open_table
from pcquery.files.typed import choose_spellings
from pcquery.rules.conditions import OneOf, Range
from pcquery.rules.expressions import ISO
from tests.rules.shorthand import feature, on_columns

pytestmark = pytest.mark.filterwarnings("error::pcquery.PCQueryWarning")

CLEAN = "id,name,price,day\n1,Michèle,1.5,2024-02-25\n"
CLEAN += "2,#1 \u2018Café\u2019 €,,2024-03-01\n3,NA,1200.25,2024-12-31\n"
ROWS = {
    "id": [1, 2, 3],
    "name": ["Michèle", "#1 \u2018Café\u2019 €", "NA"],
    "price": [1.5, None, 1200.25],
    "day": [date(2024, 2, 25), date(2024, 3, 1), date(2024, 12, 31)],
}
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded quotes": CLEAN.replace(",", " , ").replace("NA", '"NA"'),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Songs, as of May\n\n" + CLEAN,
    "group headings": "Song,Song,Sale,\n" + CLEAN,
    "padded title": "Songs,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "header again": CLEAN.replace("\n3", "\nid,name,price,day\n3"),
    "trailing delimiter": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "stray tabs": CLEAN.replace("id,name", '"\tid",\tname\t'),
    "na": CLEAN.replace(",,", ",NA,"),
    "money": CLEAN.replace("1.5", "$1.50").replace("1200.25", '"$1,200.25"'),
    "day first": CLEAN.replace("2024-02-25", "25.02.2024")
    .replace("2024-03-01", "1.3.2024")
    .replace("2024-12-31", "31.12.2024"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(saved, form, encoding):
    assert open_table(saved(SAVED[form], encoding=encoding)).to_pydict() == ROWS


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "7"], ["007", "7"]),
        (["12E3", "1"], ["12E3", "1"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["9007199254740993", "-"], [2**53 + 1, None]),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"]),
        (["-1 days +23:59:55", "-00:00:05"], [timedelta(seconds=-5)] * 2),
        (["yes", "no"], ["yes", "no"]),
        (["TRUE", "false"], [True, False]),
        (["1e-3", "-inf", "NaN"], [0.001, float("-inf"), None]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["(5)", "\u22122", "+3", "1,234"], [-5, -2, 3, 1234]),
        (["1984", "1984-04", "1984-04-25"], ["1984", "1984-04", "1984-04-25"]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (["2/13/2024 1:05 PM"], [datetime(2024, 2, 13, 13, 5)]),
        (["5 March 2024", "6 Apr 2024"], [date(2024, 3, 5), date(2024, 4, 6)]),
        (["2024-02-01T10:00:00Z", "2024-02-01 12:00:00+02"], [datetime(2024, 2, 1, 10, tzinfo=UTC)] * 2),
        (["09:30", "23:59:01"], [time(9, 30), time(23, 59, 1)]),
        (["26:00:00", "1 day, 0:00:01"], [timedelta(hours=26), timedelta(1, 1)]),
        (["['a', \"it's\"]", "[]", "[b, c]"], [["a", "it's"], [], ["b", "c"]]),
        (["two\nlines", 'a "b"', " c "], ["two\nlines", 'a "b"', "c"]),
        (["3.0", "", "4-", "\uff15"], [3, None, -4, 5]),
    ],
)
def test_cells_are_typed_without_loss(saved, cells, expected):
    rows = "".join('1,"' + cell.replace('"', '""') + '"\n' for cell in cells)
    assert open_table(saved("n,x\n" + rows))["x"].to_pylist() == expected


def test_late_rows_count_as_much_as_early_ones(saved):
    text = "n,code,name\n" + f"1,7,{'x' * 150}\n" * 30_000 + "2.6,007,é\n3,1\n"
    table = open_table(saved(text, encoding="cp1252"))
    assert len(table) == 30_002
    assert table[-2:].to_pydict() == {"n": [2.6, 3.0], "code": ["007", "1"], "name": ["é", None]}


@pytest.mark.parametrize("count", [189, 249, 250, 251, 500])
def test_rows_and_a_footer_are_the_same_wherever_a_batch_ends(saved, monkeypatch, count):
    monkeypatch.setattr(layout, "_BATCH_CELLS", 100)
    text = "id,name,n\n" + "".join(f'{n},"a\r\nb",1\n' for n in range(count)) + "Total,,9\n" + ",,\n" * 300
    with pytest.warns(PCQueryWarning, match="from 'Total' on"):
        assert open_table(saved(text))["id"].to_pylist() == list(range(count))


@pytest.mark.parametrize(("limit", "is_kept"), [(3000, False), (1 << 20, True)])
def test_only_a_small_file_is_kept_in_memory_between_passes(saved, monkeypatch, limit, is_kept):
    monkeypatch.setattr(layout, "_BATCH_CELLS", 100)
    monkeypatch.setattr(opening, "_KEPT_BYTES", limit)
    file = opening.open_file(saved("a,b\n" + "1,x\n" * 1000), None)
    first, second = list(file.batches()), list(file.batches())
    assert first == second and sum(map(len, second)) == 1000
    assert (first[0] is second[0]) == is_kept


def test_a_column_of_a_few_words_stays_text_in_a_file_of_many_batches():
    batches = [pa.record_batch({"style": ["jazz", "pop"] * 10})] * 100
    assert choose_spellings(batches, ["style"], (), "t.csv", ",") == {}


def test_a_late_stray_quote_is_mended_or_named_with_its_line(saved, monkeypatch):
    monkeypatch.setattr(delimited, "_QUOTING_SAMPLE", 100)
    text = "id,name\n" + '1,"a, \nb"\n' * 300
    names = open_table(saved(text + '2,"The "Sparks" Trio"\n3,c\n'))["name"].to_pylist()
    assert names[-3:] == ["a, \nb", 'The "Sparks" Trio', "c"]
    with pytest.raises(InputError, match=r"Line 602 .* unclosed quote"):
        open_table(saved(text + '2,"open\n3,c\n'))


def test_a_row_that_starts_with_a_hash_is_kept(saved):
    assert open_table(saved("name,n\n#1 Crush,1\nb,2\n"))["name"].to_pylist() == ["#1 Crush", "b"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_players_export(saved, encoding):
    text = '\ufeffName\tArtist\tYear\tPlays\r\n"Heroes" (live)\tBowie\t1977\r\n"12 Mix\tÅsa\r\nC\tD\t1\t2\r\n'
    table = open_table(saved(text, "Library.txt", encoding))
    assert table["Name"].to_pylist() == ['"Heroes" (live)', '"12 Mix', "C"]
    assert table["Plays"].to_pylist() == [None, None, 2]


def test_an_exportify_file(saved):
    rows = [
        f'"{genres}",{day}\n'
        for genres in ("soul,funk", "funk", "")
        for day in ("1984", "1984-04", "1984-04-25")
    ]
    columns, _ = assign_roles(open_table(saved("\tGenres,Release Date\t\n" + "".join(rows))))
    assert columns == [
        feature("Genres", "text", "tags", ","),
        feature("Release Date", "text", "range", date_format=ISO),
    ]


def test_a_named_encoding_overrules(saved):
    assert open_table(saved("a,b\nШип,1\n", encoding="cp1251"), "cp1251")["a"].to_pylist() == ["Шип"]
    with pytest.raises(InputError, match="not all utf-8 text"):
        open_table(saved(CLEAN, encoding="cp1252"), "utf-8")
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        open_table(saved(CLEAN), "klingon")


@pytest.mark.parametrize(
    ("text", "said", "last"),
    [
        (CLEAN + "Total,,1201.75,\n", "footer", 3),
        (CLEAN + "\nExported on Monday\n", "footer", 3),
        ("a;b\n1.234;x\n", "'1.234', which is read as 1.234", 1.234),
        ("a,b\n" + "1,x\n" * 50 + "oops,x\n", "'oops' among its numbers", None),
        ("a,b\n" + "1,x\n" * 50 + "oops,x\n" * 2, "'oops' is no number", "oops"),
        ("1,x,2.5\n2,x,3.5\n3,y,1.5\n", "no header", 3),
        ("1.5,2.5\n2.5,3.5\n", "no header", 2.5),
    ],
)
def test_what_is_in_doubt_is_said(saved, text, said, last):
    with pytest.warns(PCQueryWarning, match=said):
        assert open_table(saved(text))[0][-1].as_py() == last


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n", "Line 4 .* has 3 cells"),
        ("t.csv", 'a,b\n1,"x, y"\n2,"z\n3,w\n', "Line 3 .* unclosed quote"),
        ("t.csv", 'a, b\n1, "x, y"\n2, "z\n3, w\n', "Line 3 .* unclosed quote"),
        ("t.csv", "," * 10_000 + "a\n", "limit is 10,000"),
        ("t.csv", "a,b\n1," + "x" * 9_000_000 + "\n", "limit of 4 MiB a row"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "Line 2 .* not a JSON object"),
        ("t.json", '[\n{"a": 1},\n{"a": 2 3}\n]', "Line 3 .* not valid JSON"),
        ("t.jsonl", '{"a": ' + "[" * 100_000, "Line 1"),
        ("t.parquet", "a,b\n1,2\n", "Cannot read"),
        ("t.arrow", "a,b\n1,2\n", "Cannot read"),
        ("t.xlsx", "a,b\n1,2\n", "workbook"),
        ("t.csv.gz", "a,b\n1,2\n", "Cannot read"),
        ("t.docx", "a,b\n1,2\n", "holds no table"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_its_cause(saved, name, text, said):
    with pytest.raises(InputError, match=said):
        open_table(saved(text, name))


def test_a_mistyped_name_gets_a_suggestion(saved):
    with pytest.raises(InputError, match=r"did you mean 'songs\.csv'"):
        open_table(saved(CLEAN, "songs.csv").with_name("song.csv"))


def test_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("notes").write(0, 0, "Exported on Monday")
        sheet = book.add_worksheet()
        sheet.write(0, 0, "My songs")
        more = {"code": ["007", 7, 8], "small": [1e-12, 1 / 3, "NA"], "live": [True, False, True]}
        for at, (name, cells) in enumerate((ROWS | more).items()):
            sheet.write_column(2, at, [name, *cells])
    more |= {"code": ["007", "7", "8"], "small": [1e-12, 1 / 3, None]}
    with pytest.warns(PCQueryWarning, match="largest sheet, 'Sheet2'"):
        assert open_table(tmp_path / "t.xlsx").to_pydict() == ROWS | more


def test_json_takes_late_columns_and_types(saved):
    rows = [{"n": 1, "day": "2024-02-01", "odd": 1}] * 20_000 + [{"n": 2.5, "tags": ["a"], "odd": "1x"}]
    with warnings.catch_warnings(action="ignore"):
        table = open_table(saved("\n".join(map(json.dumps, rows)), "t.jsonl"))
    assert table[-2:].to_pydict() == {
        "n": [1, 2.5],
        "day": [date(2024, 2, 1), None],
        "odd": ["1", "1x"],
        "tags": [None, ["a"]],
    }


def test_json_as_python_writes_it(saved):
    text = "\n".join(json.dumps({"x": x}) for x in (1.5, float("nan"), float("inf")))
    assert str(open_table(saved(text, "t.jsonl", "utf-16"))["x"].to_pylist()) == "[1.5, nan, inf]"


def test_utf_8_is_never_taken_for_windows_1252(saved):
    assert open_table(saved("a,b\nJottaPê,GØR VED MIG\n"))["b"].to_pylist() == ["GØR VED MIG"]


def test_an_encoding_that_is_not_guessed_has_to_be_named(saved):
    with pytest.raises(InputError, match=r"encoding=\.\.\."):
        open_table(saved("a,b\nШип,1\nЖилищ,2\nдлинный,3\n", encoding="cp1251"))


def test_folders_and_globs_stay_on_disk(tmp_path):
    for year, columns in (2023, {"a": [1]}), (2024, {"a": [2.5], "b": ["x"]}):
        (tmp_path / f"year={year}").mkdir()
        pq.write_table(pa.table(columns), tmp_path / f"year={year}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    for name in tmp_path, tmp_path / "*" / "*.parquet":
        assert is_table_file(name)
        assert isinstance(dataset := open_table(name), ds.Dataset)
        assert dataset.to_table().to_pydict() == {"a": [1, 2.5], "year": [2023, 2024], "b": [None, "x"]}


def test_brackets_in_a_name_are_no_glob(saved):
    saved("a,b\n1,1\n", "g1.csv")
    path = saved("a,b\n2,2\n", "g[1].csv")
    assert open_table(path)["a"].to_pylist() == [2]
    assert open_table(path.with_name("g*.csv"))["a"].to_pylist() == [1, 2]


RULE = on_columns(
    ((OneOf("code", ("7",)),), (Range("price", 2),), (Range("year", "1990"),)),
    (
        feature("code", "text", "category"),
        feature("price", "integer", "range"),
        feature("year", "text", "range", date_format=ISO),
    ),
)


def test_the_next_export_is_typed_as_the_rule_needs(saved):
    assert mask(RULE, saved("code,price,year\n7,2.5,1999\n7,1,1999\n8,3,1999\n")).to_pylist() == [
        True,
        False,
        False,
    ]
    assert mask(RULE, saved("code,price,year\n7,,\n")).to_pylist() == [False]
    with pytest.raises(InputError, match=r"'price'.*'dear'"):
        mask(RULE, saved("code,price,year\n7,dear,1999\n"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("id,mood; place\n1,calm; home\n2,dark; car\n", ["id", "mood; place"]),
        ("id;name, first\n1;Lee, Al\n2;Kim, Bo\n", ["id", "name, first"]),
        ("id,tempo,tags|more\n1,90,a|b\n2,80,c|d\n", ["id", "tempo", "tags|more"]),
    ],
)
def test_punctuation_in_every_row_is_not_the_delimiter(saved, text, names):
    assert open_table(saved(text)).schema.names == names
