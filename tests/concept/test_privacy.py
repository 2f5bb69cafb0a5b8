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


STAFF = PEOPLE.select(["plan", "visits"]).append_column("salary", pa.array(np.arange(COUNT) * 7 + 3_000_001))


@pytest.fixture
def staff():
    """Give a connection to a table without a key, and the salaries of the examples, which are in `picked`."""
    with duckdb.connect() as connection, warnings.catch_warnings(action="ignore"):
        connection.from_arrow(STAFF).create("staff")
        connection.from_arrow(STAFF.filter(PEOPLE["liked"])).create("picked")
        yield connection, {salary for (salary,) in connection.sql("SELECT salary FROM picked").fetchall()}


def salaries(connection, relation):
    return {salary for (salary,) in connection.sql(f"SELECT salary FROM {relation}").fetchall()}


@pytest.mark.parametrize("page_bytes", [2**20, 4000])
def test_rows_that_are_known_by_hashes_are_audited_and_relearned_from(staff, monkeypatch, page_bytes):
    monkeypatch.setattr("pcquery.data.examples.hashes._PAGE_BYTES", page_bytes)
    (connection, picked), asked = staff, []
    db = pcquery.connect(connection)
    connection.execute("INSERT INTO picked VALUES ('pro', 3, 7654321)")  # The table has no such row.
    db.create_view("v", db.learn("staff", "picked"))
    found = db.audit("v", ask=lambda row: asked.append(row["cells"]["salary"]) or True, questions=4)
    assert db.check("v")["audit"] == found and db.explain("v")["examples"] == len(picked)
    db.refine("v", from_audit=True)
    assert len(db.concept("v").origin.answers) == 4 and not db.refine("v", relearn=True)["saved"]
    stored = str(connection.sql("FROM pcquery_concepts").fetchall())
    assert not [salary for salary in (*picked, *asked, 7654321) if str(salary) in stored]
    connection.execute(f"DELETE FROM staff WHERE salary = {min(picked)}")
    assert "has lost 1 example" in db.check("v")["problems"][0]["message"]


def test_a_view_leaves_out_examples_that_are_known_by_hashes(staff, tmp_path):
    connection, picked = staff
    db = pcquery.connect(connection)
    db.learn("staff", "picked").save(tmp_path / "c.json")
    with pytest.raises(pcquery.PCQueryError, match="holds only hashes"):
        pcquery.load(tmp_path / "c.json").to_sql(new_only=True)
    db.create_view("v", pcquery.load(tmp_path / "c.json"), new_only=True)
    found = db.audit("v", ask=lambda row: True, questions=3)
    assert salaries(connection, "v") == salaries(connection, "staff WHERE plan = 'pro'") - picked
    assert salaries(connection, f"({db.concept('v').to_sql()})") == salaries(connection, "v")
    assert db.check("v")["ok"] and db.check("v")["audit"] == found
    assert str(min(picked)) not in str(connection.sql("SELECT document FROM pcquery_concepts").fetchall())


def test_a_rule_that_names_a_row_by_its_cells_says_so(staff):
    connection, picked = staff
    db = pcquery.connect(connection)
    unlike = min(salaries(connection, "staff WHERE plan = 'pro' AND salary > 3005000") - picked)
    concept = db.learn("staff", "picked", negatives=f"FROM staff WHERE salary = {unlike}")
    with pytest.warns(pcquery.PCQueryWarning, match="names single rows by their salary"):
        db.create_view("v", concept)
