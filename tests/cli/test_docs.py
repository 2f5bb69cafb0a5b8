"""The README and the pages that users follow are run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import pcquery
from tests.cli import reference
from tests.cli.shop import run
from tests.data.backends.engines import enabled

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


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


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", text_of(page), re.M | re.S)


def comparable(line):
    """A line without its layout, and without counts and rates, which follow the date and DuckDB's hash."""
    if "%" in line or " rows" in line:
        line = re.sub(r"\d[\d,.]*", "N", line)
    return line.split()


def not_printed(shown, printed):
    lines = [comparable(line) for line in printed.splitlines()]
    return [line for line in shown.splitlines() if line and comparable(line) not in lines]


# Each page that has examples, with what they must print besides the lines in its blocks of `text`.
EXPECTED = {
    "docs/guide-playlist.md": ["341 of 4,001", "id is 17", "the best 30", "Wrote gym.m3u8", "Wrote 50 rows"],
    "docs/guide-churn.md": ["tickets in the 30 days up to", "The rule stays the same", "OK:"],
    "docs/guide-lost-query.md": ["Created the view slow_long_haul"],
    "docs/guide-failures.md": ["No short rule is exact", "Created the view fragile"],
    "docs/guide-tickets.md": ["body is close in meaning", "Just outside", "mugged"],
    "docs/guide-weekly.md": ["most overlap", "**Leaving**", "Wrote calm.sql", "Nothing was changed", "OK:"],
    "docs/linked.md": ["172 of 4,001"],
    "docs/by-hand.md": ['moods has "sad"'],
    "docs/python.md": ["SELECT", "tempo <"],
}


NEEDS_THE_MODEL = "docs/guide-tickets.md"


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.model] if page == NEEDS_THE_MODEL else []) for page in EXPECTED],
)
def test_the_examples_print_what_the_page_shows(page, demo, tmp_path, monkeypatch, capsys):
    if page == NEEDS_THE_MODEL:
        enabled("model")
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo, ".")
    names, printed = {}, ""
    for language, block in blocks(page, "sh|python|text"):
        if language == "sh":
            printed += run_shell(block)
        elif language == "python":
            exec(block, names)
            printed += capsys.readouterr().out
        else:
            assert not_printed(block, printed) == []
    assert [words for words in EXPECTED[page] if words not in printed] == []


def test_every_page_with_examples_is_run():
    assert {page for page in PAGES if blocks(page, "sh|python")} == set(EXPECTED)


def test_the_readme_opens_with_the_rule_that_is_learned_and_its_sql(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo, ".")
    _, block = blocks("README.md", "console")[0]
    steps = re.findall(r"^\$ (.*)\n([^$]*)", block, re.M)
    assert [command.split()[1] for command, _ in steps] == ["learn", "sql"]
    for command, shown in steps:
        assert not_printed(shown, run_shell(command)) == []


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


def prose_of(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.M | re.S)


def leads_somewhere(link, page):
    """Whether the file exists, and has a heading to which GitHub would give the link's anchor."""
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose_of(target), re.M)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose_of(ROOT / page))
    assert [link for link in links if not leads_somewhere(link, ROOT / page)] == []


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if f"]({page}" not in text_of("README.md")] == ["README.md"]


def test_the_pages_that_the_code_mentions_exist():
    sources = [path for folder in ("pcquery", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    mentioned = {page for path in sources for page in re.findall(r"docs/[\w-]+\.md", text_of(path))}
    assert mentioned <= set(PAGES)
