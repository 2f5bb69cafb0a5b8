"""An excluded column is in no file that is written for other people, unless it is asked for."""

import base64
import json
from pathlib import Path

import duckdb
import pytest

import pcquery
from tests.cli.shop import refusal, run

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

CLINIC = """
CREATE TABLE people (email TEXT PRIMARY KEY, name TEXT, plan TEXT, ward TEXT, meta JSON);
INSERT INTO people SELECT 'mail' || i || '@example.org', 'Patient ' || i, ['free', 'pro', 'team'][1 + i % 3],
    'Ward' || i % 7, json_object('city', 'Town' || i % 5, 'illness', 'Fever' || i % 4) FROM range(600) t(i);
CREATE TABLE bills AS SELECT email, 'Debt' || hash(email) % 3 AS state FROM people;
"""
SECRETS = {
    "email": "@example",
    "name": "Patient",
    "ward": "Ward2",
    "meta.illness": "Fever",
    "bills.state": "Debt2",
}


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    """Work in a folder with a view whose concept excludes the key, the title, and columns that it bans."""
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("clinic.duckdb") as connection:
        connection.execute(CLINIC)
        db, liked = pcquery.connect(connection), [f"mail{number}@example.org" for number in range(1, 90, 3)]
        concept = db.learn(
            "people", liked, key="email", exclude=[*SECRETS], links=["bills.email=people.email"]
        )
        db.create_view("v", concept)
        db.create_view("before", concept)
        db.refine("v", never={"ward": "Ward1", "bills.state": "Debt1"})


def leaked(text):
    return {name for name, secret in SECRETS.items() if secret in text}


def test_no_report_sheet_or_markdown_has_an_excluded_column(clinic):
    run("report", "clinic.duckdb", "v", "-o", "v.html")
    run("audit", "clinic.duckdb", "v", "-o", "v.csv")
    markdown, sheet = (
        run("diff", "clinic.duckdb", "before", "v", "--markdown").stdout,
        Path("v.csv").read_text(),
    )
    reference = base64.urlsafe_b64decode(sheet.split("pcq_")[1].split()[0] + "==").decode()
    assert not leaked(Path("v.html").read_text() + sheet + markdown + reference) and ",pro," in sheet
    Path("v.csv").write_text(sheet.replace("\n,", "\ny,"))
    assert (
        json.loads(run("audit", "clinic.duckdb", "v", "--answers", "v.csv", "--json").stdout)["right"] == 50
    )
    assert "Patient" in run("explain", "clinic.duckdb", "v").stdout


@pytest.mark.parametrize("name", SECRETS)
def test_show_brings_one_back(clinic, name):
    run("report", "clinic.duckdb", "v", "-o", "v.html", "--show", name)
    with pcquery.connect("clinic.duckdb") as db:
        db.audit("v", sheet="v.csv", show=[name])
        assert db.report("v", show=[name]) == Path("v.html").read_text()
    assert leaked(Path("v.html").read_text()) == leaked(Path("v.csv").read_text()) == {name}


def test_show_refuses_a_name_that_is_none(clinic):
    assert "'name'" in refusal("report", "clinic.duckdb", "v", "-o", "v.html", "--show", "nmae")
    assert not Path("v.html").exists()
