import csv
import math
from datetime import date
from pathlib import Path

import duckdb
import fastexcel
import pyarrow as pa
import pytest
import xlsxwriter

import pcquery
from pcquery import PCQueryError, PCQueryWarning
from pcquery.concept.precision import exact_interval
from tests.cli.shop import as_json, refusal, run, sql
from tests.curate.vague import TRUE, Person, examples
from tests.data.backends.engines import SLOW, SLOW_IDS

AUDIT = ("audit", "shop.duckdb", "calm")


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def write(path, rows, encoding="utf-8", **options):
    with open(path, "w", encoding=encoding, newline="") as file:
        csv.writer(file, **options).writerows(rows)


def filled(path, answers):
    header, *rows = read(path)
    return [header, *([answer, *row[1:]] for answer, row in zip(answers, rows, strict=True))]


def test_the_interval_holds_at_every_share():
    intervals = [exact_interval(right, 50) for right in range(51)]
    assert [round(100 * end) for end in intervals[41]] == [71, 90]
    for share in (each / 100 for each in range(101)):
        held = [n for n, (low, high) in enumerate(intervals) if low <= share <= high]
        assert sum(math.comb(50, n) * share**n * (1 - share) ** (50 - n) for n in held) >= 0.9


def test_it_asks_about_new_rows_of_the_view_and_audits_add_up(vague):
    person, rows = Person(), vague.rows()
    first, second = (vague.db.audit("v", ask=person, questions=100) for _ in range(2))
    assert len(set(person.asked)) == 200 and set(person.asked) <= rows - set(examples())
    assert (first["rows"], second["rows"], second["precision"]) == (100, 200, TRUE[person.asked].mean())
    # The draw depends on DuckDB's version, and a 90% interval may miss. One that is twice as wide hardly can.
    low, high = second["interval"]
    assert low < second["precision"] < high and high - low < 0.13
    assert abs(second["precision"] - TRUE[list(rows)].mean()) < high - low
    assert vague.rows() == rows
    with pytest.raises(PCQueryError, match="nothing to undo"):
        vague.db.refine("v", undo=True)


def test_the_figure_is_given_until_the_rule_changes(shop):
    assert (
        "Precision 75% (90% interval: 25% to 99%), from 4 rows"
        in run(*AUDIT, input="y\ny\nn\ns\ny\nq\n").stdout
    )

    def shown():
        run("report", "shop.duckdb", "calm", "-o", "r.html")
        texts = [run(word, "shop.duckdb", "calm").stdout for word in ("show", "check")]
        return {
            f"from 4 rows, on {date.today()}" in text for text in (*texts, Path("r.html").read_text("utf-8"))
        }

    run("refine", "shop.duckdb", "calm", "--relearn")
    assert shown() == {True} and as_json("check", "shop.duckdb", "calm")["audit"]["right"] == 3
    run("refine", "shop.duckdb", "calm", "--never", "moods=sad")
    assert shown() == {False}
    run("refine", "shop.duckdb", "calm", "--undo")
    assert shown() == {True}


def test_answers_that_are_learned_from_no_longer_count(vague):
    person = Person()
    vague.db.audit("v", ask=person, questions=30)
    vague.db.refine("v", never={"kind": "f"})
    vague.db.audit("v", ask=person, questions=10)
    vague.db.refine("v", from_audit=True)
    concept = vague.db.concept("v")
    assert len(set(person.asked)) == len(concept.origin.answers) == 40 and concept.audit is None
    assert not vague.rows() & {key for key in person.asked if not TRUE[key]}
    with pytest.raises(PCQueryError, match=r"run audit\(\) first"):
        vague.db.refine("v", from_audit=True)
    vague.db.audit("v", ask=person, questions=200)
    assert len(set(person.asked)) == len(person.asked)


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ";", "encoding": "cp1252"}, {"delimiter": "\t", "encoding": "utf-16"}]
)
def test_a_sheet_comes_back_as_people_return_it(shop, options):
    run(*AUDIT, "-o", "check.csv", "--questions", 10)
    header, *rows = filled("check.csv", ["y", "Yes ", "x", "1", "TRUE", "WAHR", "n", "0", "", "?"])
    moved = [[*row[:0:-1], row[0], "note"] for row in ([each.upper() for each in header], *sorted(rows))]
    write("back.csv", [["Checked on Monday"], [], *moved], **options)
    for _ in range(2):
        found = as_json(*AUDIT, "--answers", "back.csv")
        assert (found["right"], found["rows"]) == (6, 8)


def test_keys_survive_a_spreadsheet_and_text_is_no_formula(tmp_path):
    keys = [f"{n:03}" for n in range(20)] + [str(10**18 + n) for n in range(20)]
    with duckdb.connect() as connection:
        connection.from_arrow(
            pa.table({"id": keys, "=note": ["=1+1", "@x"] * 20, "n": range(-40, 0)})
        ).create("t")
        db = pcquery.connect(connection)
        db.create_view("v", "n < 0", table="t")
        for name in "check.csv", "check.xlsx":
            assert db.audit("v", sheet=tmp_path / name)["rows"] == 40
        assert {cell for row in read(tmp_path / "check.csv") for cell in row if "=" in cell} == {
            "'=1+1",
            "'=note",
        }
        rows = fastexcel.read_excel(tmp_path / "check.xlsx").load_sheet(0).to_arrow().to_pylist()
        assert {row["id"] for row in rows} == set(keys) and {row["=note"] for row in rows} == {"=1+1", "@x"}
        with xlsxwriter.Workbook(tmp_path / "back.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["answer", "id", "pcquery_reference"])
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 0, [len(row["id"]) == 3, float(row["id"]), row["pcquery_reference"]])
        assert db.audit("v", answers=tmp_path / "back.xlsx")["precision"] == 0.5
        assert {key for (key,) in db.concept("v").audit.answers.no.values} == set(keys[20:])


def test_a_sheet_of_another_view_or_an_older_rule_is_recognised(shop):
    run(*AUDIT, "-o", "check.csv", "--questions", 3)
    write("check.csv", filled("check.csv", "yyn"))
    assert "drawn for 'calm'" in refusal("audit", "shop.duckdb", "hand", "--answers", "check.csv")
    assert "holds answers" in refusal(*AUDIT, "-o", "check.csv")
    run("refine", "shop.duckdb", "calm", "--never", "moods=sad")
    assert "earlier rule" in refusal(*AUDIT, "--answers", "check.csv")
    run("refine", "shop.duckdb", "calm", "--answers", "check.csv")
    assert "2 yes and 1 no" in run("show", "shop.duckdb", "calm").stdout


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: [row[:-1] for row in rows], "no column 'pcquery_reference'"),
        (lambda rows: [row[1:] for row in rows], "no column 'answer'"),
        (lambda rows: [*rows, ["perhaps", *rows[1][1:]]], "Row 4 of 'check.csv' has the answer 'perhaps'"),
        (lambda rows: [*rows, ["n", *rows[1][1:]]], "both yes and no"),
        (lambda rows: [*rows, [*rows[1][:-1], rows[1][-1][:-9]]], "was altered"),
        (lambda rows: [rows[0], *(["", *row[1:]] for row in rows[1:])], "No row was answered"),
    ],
)
def test_a_spoiled_sheet_is_refused_and_nothing_is_stored(shop, spoil, cause):
    run(*AUDIT, "-o", "check.csv", "--questions", 3)
    write("check.csv", spoil(filled("check.csv", "yyn")))
    before = sql("FROM pcquery_concepts")
    assert cause in refusal(*AUDIT, "--answers", "check.csv") and sql("FROM pcquery_concepts") == before


def test_ticks_alone_get_a_warning(vague):
    vague.db.audit("v", sheet="check.csv", questions=3)
    write("check.csv", filled("check.csv", ["x", "", "x"]))
    with pytest.warns(PCQueryWarning, match="counts as skipped"):
        assert vague.db.audit("v", answers="check.csv")["rows"] == 2


def test_on_every_engine(stocked):
    with pcquery.connect(stocked.target) as db:
        db.create_view("slow", SLOW, table="songs")
        found = db.audit("slow", ask=lambda row: row["key"]["id"] in SLOW_IDS, questions=20)
        checked = db.check("slow")
    assert found["precision"] == 1 and checked["ok"] and checked["audit"] == found
