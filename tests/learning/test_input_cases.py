"""Faults that people have met in neighbouring tools, from the input to the finished rule."""

import os
import subprocess
import sys
from random import Random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import pcquery
from pcquery.rules.conditions import HasAny, HasNone, Range

N = 1500


def table_of(**makers):
    random = Random(0)
    columns = {name: [make(random) for _ in range(N)] for name, make in makers.items()}
    return pa.table({"id": range(1, N + 1), "noise": [random.choice("pqr") for _ in range(N)], **columns})


def truth(table, test):
    return [row["id"] for row in table.to_pylist() if test(row)]


def learned(table, test, **options):
    return pcquery.learn(table, truth(table, test)[:120], key="id", **options)


def selected(concept, table):
    """The ids that the concept selects, which SQL and mask() must agree on."""
    with duckdb.connect() as connection:
        connection.from_arrow(table).create("t")
        by_sql = sorted(row[0] for row in connection.sql(concept.to_sql("t")).fetchall())
    assert by_sql == concept.filter(table)["id"].to_pylist()
    return by_sql


def tags(*known):
    return lambda random: random.sample(known, random.randint(1, 2))


def test_one_tag_and_not_another():
    table = table_of(genres=tags("Jazz", "Lofi"))
    concept = learned(table, lambda row: "Lofi" not in row["genres"])
    assert concept.rule.clauses == ((HasNone("genres", ("Lofi",)),),)


def test_both_of_two_tags_in_text():
    table = table_of(genres=lambda random: "; ".join(tags("Classical", "Chamber", "Opera")(random)))

    def both(row):
        return "Classical" in row["genres"] and "Chamber" in row["genres"]

    assert selected(learned(table, both), table) == truth(table, both)


def test_a_tag_is_no_substring():
    table = table_of(genres=lambda random: ",".join(tags("rap", "trap", "pop", "k-pop", "soul")(random)))
    concept = learned(table, lambda row: "rap" in row["genres"].split(","))
    [[condition]] = concept.clauses
    assert (type(condition), condition.column, condition.tags) == (HasAny, "genres", ("rap",))
    assert selected(concept, table) == truth(table, lambda row: "rap" in row["genres"].split(","))


@pytest.mark.parametrize(
    ("values", "kind", "liked"),
    [
        ([-0.8, -0.5, 0.5], pa.float64(), [-0.5]),
        ([91, 92, 93, 94, 95], pa.int32(), [93, 94]),
        ([0.09, 0.1, 0.11, 0.12], pa.float32(), [0.09, 0.1]),
        (range(1950, 2025), pa.int64(), range(1980, 2000)),
    ],
)
def test_a_range_is_one_condition_that_keeps_missing_values_out(values, kind, liked):
    table = table_of(x=lambda random: random.choice(values))
    wanted = truth(table, lambda row: row["x"] in liked)
    table = table.set_column(2, "x", table["x"].cast(kind))
    concept = pcquery.learn(table, wanted[:250], key="id")
    assert concept.rule.size == 1, concept
    [[condition]] = concept.rule.clauses
    assert isinstance(condition, Range) or len(liked) <= 2
    gaps = pa.array([None, np.nan if pa.types.is_floating(kind) else None], kind)
    later = pa.table({"id": [N + 1, N + 2], "noise": ["p", "q"], "x": gaps})
    assert selected(concept, pa.concat_tables([table, later])) == wanted


def test_awkward_names_and_values():
    ages = {name: lambda random: random.randrange(5) for name in ("age (years)", "age-years")}
    table = table_of(**ages, order=lambda random: random.choice(["O'Neil", "Neil", "O"]))

    def liked(row):
        return row["age-years"] >= 3 and row["order"] == "O'Neil"

    assert selected(learned(table, liked), table) == truth(table, liked)


SONGS = table_of(
    artist=lambda random: random.choice(["Miche\u0300le", "Björk", "Blur", "Can"]),
    tempo=lambda random: random.choice([None, *(n / 2 for n in range(120, 360, 5))]),
    rating=lambda random: random.randint(1, 5),
).append_column("path", pa.array([f"/music/{n // 10}/{n}.mp3" for n in range(N)]))


def quick_bjork(row):
    return row["artist"] == "Björk" and (row["tempo"] or 0) >= 120


def test_examples_in_another_unicode_form_match_and_misses_are_listed(tmp_path):
    songs = SONGS.append_column("title", pa.array([f"Chanson {n}" for n in range(1, N + 1)]))
    lines = [f"Michèle - Chanson {n}" for n in truth(songs, lambda row: row["artist"][0] == "M")[:30]]
    (tmp_path / "liked.txt").write_text("\n".join([*lines, "Nobody - Nothing"]), encoding="utf-8")
    with pytest.warns(pcquery.PCQueryWarning, match="Nobody - Nothing"):
        concept = pcquery.learn(songs, tmp_path / "liked.txt")
    assert (concept.report.matching.matched, concept.report.matching.given) == (30, 31)
    assert selected(concept, songs) == truth(songs, lambda row: row["artist"][0] == "M")


def test_three_examples_give_a_warning_and_sane_figures():
    with pytest.warns(pcquery.PCQueryWarning):
        report = pcquery.learn(SONGS, truth(SONGS, quick_bjork)[:3], key="id").report
    figures = (report.recall, report.fidelity, report.share, *(report.recall_interval or ()))
    assert all(0 <= figure <= 1 for figure in figures if figure is not None)


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
def test_row_numbers_and_paths_are_left_out_and_named():
    concept = pcquery.learn(SONGS, SONGS[:10])
    assert {"id", "path"} <= dict(concept.report.left_out).keys()
    assert not {"id", "path"} & {column.name for column in concept.rule.inputs}


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
def test_the_column_that_picks_the_examples_is_no_feature():
    concept = pcquery.learn(SONGS, positives_where="rating = 5")
    assert "positives_where" in dict(concept.report.left_out)["rating"]
    assert "rating" not in concept.to_sql("songs")


def test_a_messy_file_gives_the_same_concept_as_a_clean_one(tmp_path):
    songs = SONGS.filter(np.array(SONGS["artist"].to_pylist()) != "Miche\u0300le").drop_columns("path")
    pyarrow.csv.write_csv(songs, tmp_path / "clean.csv")
    rows = [
        ";".join("NA" if c is None else str(c).replace(".", ",") for c in row.values())
        for row in songs.to_pylist()
    ]
    text = "\r\n".join(["My songs;;;;", "", ";".join(songs.schema.names), ";;;;", *rows, ";;;;"])
    (tmp_path / "messy.csv").write_bytes(text.encode("cp1252"))
    liked = truth(songs, quick_bjork)[:60]
    tables = songs, tmp_path / "clean.csv", tmp_path / "messy.csv"
    [sql] = {pcquery.learn(table, liked, key="id").to_sql("songs") for table in tables}
    assert "Björk" in sql


def test_row_order_threads_and_hash_seed_do_not_change_the_sql(tmp_path):
    liked = truth(SONGS, quick_bjork)[:25]
    pyarrow.csv.write_csv(SONGS.take(Random(1).sample(range(N), N)), tmp_path / "shuffled.csv")
    script = (
        f"import pcquery; print(ascii(pcquery.learn('shuffled.csv', {liked[::-1]}, key='id').to_sql('t')))"
    )
    settings = os.environ | {"PYTHONHASHSEED": "7", "NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=settings, text=True)
    assert printed.strip() == ascii(pcquery.learn(SONGS, liked, key="id").to_sql("t"))
