"""`most_per` caps a ranked view, on every engine and together with the other features."""

from collections import Counter
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pytest

import pcquery
from pcquery.concept.concept import from_json
from pcquery.concept.document import to_json
from pcquery.concept.ranking import AskedRanking
from tests.data.backends.engines import SLOW_IDS, songs
from tests.sql.running import every_engine, run_all

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
ARTISTS = [None if key % 50 == 0 else ["Ada", "ada", "Bo", "Cy", "Di"][key // 6 % 5] for key in range(1200)]
SONGS = (
    songs()
    .append_column("artist", pa.array(ARTISTS))
    .append_column("title", pa.array([f"t{key % 7}" for key in range(1200)]))
)
CAPS = {"artist": 3, "artist,title": 1}


@pytest.fixture(scope="module")
def concept():
    return pcquery.learn(SONGS, SLOW_IDS[:40], key="id", exclude=["artist", "title"])


def naive(concept, top=None, added=(), table=SONGS):
    scores, passes = concept.score(table).to_pylist(), concept.mask(table).to_pylist()
    rows = [
        (row["id"] not in added, -score, row["id"], row)
        for row, score, ok in zip(table.to_pylist(), scores, passes, strict=True)
        if top or ok
    ]
    rows = [row for *_, row in sorted(rows)]
    for columns, most in (("artist", "title"), 1), (("artist",), 3):
        seen, kept = Counter(), []
        for row in rows:
            seen[group := tuple(map(row.get, columns))] += 1
            kept += [row] * (seen[group] <= most or None in group or row["id"] in added)
        rows = kept
    return [row["id"] for row in rows[:top]]


@every_engine
def test_the_sql_keeps_the_best_of_each_group(engine, concept):
    engine.load("songs", few := SONGS[:240])
    queries = [concept.to_sql("songs", engine.name, top=top, most_per=CAPS) for top in (None, 12)]
    assert run_all(engine, queries) == [
        [(key,) for key in sorted(naive(concept, top, table=few))] for top in (None, 12)
    ]


def test_a_view_adds_no_column_and_is_corrected_and_exported(engine, concept):
    engine.load("songs", SONGS)
    extra = next(key for key in range(1200) if key not in SLOW_IDS and ARTISTS[key] == "Bo")
    with pcquery.connect(engine.target) as db:
        made = db.create_view("mix", concept, table="songs", top=20, most_per=CAPS)
        assert made.report.in_view == 20 and from_json(to_json(made)).ranking == made.ranking
        gone = naive(concept, 20)[0]
        change = db.refine("mix", add=[extra], remove=[gone])
        assert (change["entering"], change["selected"]) == (change["leaving"], 20) and change["leaving_rows"]
        wanted = naive(db.concept("mix"), 20, [extra], SONGS.filter(pa.compute.field("id") != gone))
        header, *lines = db.export("mix", "csv").splitlines()
        assert db.check("mix")["ok"] and db.explain("mix", row=extra)["in_view"]
    assert header == "id,genre,mood,tempo,artist,title,pcquery_score"
    assert [int(line.partition(",")[0]) for line in lines] == wanted
    assert engine.ids("mix") == sorted(wanted) and len(engine.run("SELECT * FROM mix")[0]) == 7


def test_a_cap_outlives_relearning_and_a_renaming_until_the_view_is_unranked():
    with duckdb.connect() as connection:
        connection.from_arrow(SONGS).create("songs")
        db = pcquery.connect(connection)
        db.create_view("mix", db.learn("songs", SLOW_IDS[:40], key="id"), most_per={("Artist",): "2"})
        connection.execute("ALTER TABLE songs RENAME artist TO singer")
        db.refine("mix", relearn=True)
        most = connection.sql(
            "SELECT max(n) FROM (SELECT count(singer) AS n FROM mix GROUP BY singer)"
        ).fetchall()
        assert (
            most == [(2,)]
            and "at most 2 per singer" in db.report("mix")
            and "ROW_NUMBER" in db.export("mix", "dbt")
        )
        assert not db.create_view("mix", db.concept("mix"), replace=True, ranked=False).ranking.most_per


def test_a_file_is_capped_too(concept, tmp_path):
    pa.csv.write_csv(SONGS, path := tmp_path / "songs.csv")
    ranking = AskedRanking(top=9, most_per=CAPS)
    capped = ranking.applied(replace(concept, origin=replace(concept.origin, table=str(path))))
    with duckdb.connect() as connection:
        db = pcquery.connect(connection)
        assert [int(line.partition(",")[0]) for line in db.export(capped, "csv").splitlines()[1:]] == naive(
            concept, 9
        )
        assert db.explain(capped)["best_new_members"]


@pytest.mark.parametrize(
    ("caps", "sentence"),
    [
        ({"artst": 2}, "did you mean 'artist'"),
        ({"artist": 0}, "give a number of rows"),
        ({"artist": "two"}, "give a number of rows"),
        (2, "give a dict"),
    ],
)
def test_bad_input(concept, caps, sentence):
    with pytest.raises(pcquery.PCQueryError, match=sentence):
        concept.to_sql("songs", most_per=caps)
