"""A stored concept holds keys, and not people's rows."""

import json
import warnings

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.concept.document import to_json

COUNT = 2000
RANDOM = np.random.default_rng(0)
PLAN = RANDOM.choice(["free", "team", "pro", "trial"], COUNT)
PEOPLE = pa.table({
    "id": np.arange(COUNT),
    "ssn": [f"SSN-{number:05}" for number in range(COUNT)],
    "email": [f"user{number}@example.org" for number in range(COUNT)],
    "nickname": [f"Nick {number}" for number in range(COUNT)],
    "plan": PLAN,
    "visits": RANDOM.integers(0, 50, COUNT),
    "liked": (PLAN == "pro") & (np.arange(COUNT) % 12 == 0),
})  # fmt: skip
LIKED = PEOPLE.filter(PEOPLE["liked"])


def learned(table, **options):
    with warnings.catch_warnings(action="ignore"):
        return pcquery.learn(table, exclude="ssn", **(options or {"positives_where": "liked"}))


def test_an_identifier_is_stored_alone_and_without_a_word(tmp_path):
    concept = learned(PEOPLE)
    with warnings.catch_warnings(action="error"):
        concept.save(tmp_path / "c.json")
    assert concept.origin.examples.columns == ("id",)


@pytest.mark.parametrize("sampled", [COUNT, 300])
def test_without_one_only_hashes_of_the_fewest_cells_are_stored(tmp_path, monkeypatch, sampled):
    monkeypatch.setattr("pcquery.learning.training.SAMPLE_ROWS", sampled)
    concept = learned(PEOPLE.drop(["id"]))
    concept.save(tmp_path / "c.json")
    assert concept.origin.examples.columns == ("nickname",)
    assert not any(cell in to_json(concept) for cell in ("SSN-", "@", "Nick "))
    assert pcquery.load(tmp_path / "c.json") == concept


def test_an_excluded_column_is_not_stored_even_if_the_examples_were_matched_by_it():
    given = pa.table({"ssn": [*LIKED["ssn"].to_pylist(), "SSN-gone"]})
    unlike = PEOPLE.filter((PLAN == "pro") & ~np.asarray(PEOPLE["liked"])).select(["ssn"])[:2]
    concept = learned(PEOPLE.drop(["id", "liked"]), positives=given, negatives=unlike)
    assert concept.report.matching.missed == (f"row {len(given)}",) and "SSN-" not in to_json(concept)


def test_rows_that_only_an_excluded_column_tells_apart_stay_as_many_examples():
    with duckdb.connect() as connection, warnings.catch_warnings(action="ignore"):
        connection.from_arrow(PEOPLE.select(["ssn", "plan", "visits", "liked"])).create("people")
        db = pcquery.connect(connection)
        db.create_view("pro", db.learn("people", positives_where="liked", exclude="ssn"))
        assert db.explain("pro")["examples"] == len(LIKED) and db.check("pro")["ok"]


def test_whole_rows_from_release_0_1_outlive_an_update_and_are_shed_on_relearning():
    with duckdb.connect() as connection:
        connection.from_arrow(PEOPLE).create("people")
        db = pcquery.connect(connection)
        document = json.loads(
            to_json(db.create_view("pro", db.learn("people", positives_where="liked", exclude="ssn")))
        )
        whole = {"columns": LIKED.column_names, "values": [list(row.values()) for row in LIKED.to_pylist()]}
        document["origin"] |= {"key": [], "columns": []}
        document["origin"]["labels"][0]["rows"] = whole
        connection.execute("UPDATE pcquery_concepts SET document = ?", [json.dumps(document)])
        connection.execute("UPDATE people SET visits = visits + 1")
        assert db.check("pro")["ok"]
        db.refine("pro", relearn=True)
        assert "SSN-" not in str(connection.sql("FROM pcquery_concepts").fetchall())
        db.refine("pro", undo=True)
        assert db.explain("pro")["examples"] == len(LIKED)
