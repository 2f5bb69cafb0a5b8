"""The README and the pages that users follow are run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import pcquery
from tests.cli import reference
from tests.cli.shop import run

ROOT = Path(__file__).parents[2]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    run("demo", path := tmp_path_factory.mktemp("demo") / "pcquery-demo.duckdb")
    return path


def run_shell(block):
    """Commands of pcquery, and files written with cat. Returns what they print."""
    for name, content in re.findall(r"^cat > (\S+) <<'END'\n(.*?)^END$", block, re.M | re.S):
        Path(name).write_text(content, encoding="utf-8")
    lines = re.sub(r"^cat > .*?^END$", "", block, flags=re.M | re.S).splitlines()
    commands = [words for line in lines if (words := shlex.split(line, comments=True))]
    assert all(words[0] == "pcquery" for words in commands)
    return "".join(run(*words[1:]).stdout for words in commands)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("README.md", ["Created the view slow", "Near misses", "Wrote slow.html"]),
        ("docs/features.md", ["from 22:00 to 05:00", "(loan / income) >= 0.4", "is not Sunday"]),
        ("docs/linked.md", ['count of plays where device is "car" >= 3', "rows of plays", "172 songs"]),
        ("docs/dates.md", ["count of tickets in the last 30 days >= 3", "Wrote at_risk.html", "OK:"]),
        ("docs/complete.md", ["(arr_delay - dep_delay) > 30", "Exact: these", "elsewhere"]),
        ("docs/meaning.md", ["vec is close in meaning", "In words, roughly", "Just outside"]),
        ("docs/ranking.md", ["the best 50", "passes the rule", "pcquery_score"]),
        ("docs/precision.md", ['"sad"', "Wrote 50 rows to check.xlsx"]),
        (
            "docs/scheduling.md",
            ["most overlap", "**Leaving**", "Wrote oldies.sql", "Nothing was changed", "OK:"],
        ),
        ("docs/python.md", ["SELECT", "tempo <"]),
        (
            "docs/tutorial.md",
            ["20 of 21 matched", "The Nobodies", "is in", "Precision", "OK:", "CREATE VIEW"],
        ),
    ],
)
def test_the_examples_run(page, expected, demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if "tutorial" not in page:
        shutil.copy(demo, ".")
    names, printed = {}, ""
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", text_of(page), re.M | re.S):
        if language == "sh":
            printed += run_shell(block)
        else:
            exec(block, names)
    printed += capsys.readouterr().out
    assert [words for words in expected if words not in printed] == []


def test_the_readme_opens_with_the_rule_that_is_learned(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo, ".")
    command, *shown = re.search(r"```console\n\$ (.*?)```", text_of("README.md"), re.S)[1].splitlines()
    printed = [line.split() for line in run_shell(command).splitlines()]
    assert [line for line in shown if line.split() not in printed] == []


def test_the_reference_is_the_real_help():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()


def test_the_public_names_are_the_documented_ones():
    public = text_of("docs/python.md").partition("## What is public")[2]
    cells = re.findall(r"^\| (`.*?`) \| (.*) \|$", public, re.M)
    rows = {name: text for names, text in cells for name in re.findall(r"\w+", names)}
    assert sorted(rows) == sorted(pcquery.__all__)
    assert all(hasattr(pcquery, name) for name in rows)
    methods = {name for name in dir(pcquery.Database) if not name.startswith("_")}
    assert set(re.findall(r"`(\w+)`", rows["Database"])) == methods


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
        assert [link for link in links if not (page.parent / link).exists()] == [], page
