"""What a person has to judge is shown whole, and what matters most comes first."""

import duckdb
import pytest

from tests.cli.shop import LEARN, run, sql

FILLER = "and so the customer went on at some length about the weather " * 8


@pytest.fixture
def tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "70")
    with duckdb.connect("help.duckdb") as connection:
        wish = "['refund', 'manual', 'call', 'quote'][1 + i % 4]"
        body = f"'Case ' || i || ' wants a ' || {wish} || ' {FILLER}until the very end'"
        connection.execute(f"CREATE TABLE tickets AS SELECT i AS id, {body} AS body FROM range(400) t(i)")
        connection.execute("CREATE TABLE liked AS SELECT id FROM tickets WHERE id % 4 = 0 LIMIT 30")
    run("learn", "help.duckdb", "tickets", "--positives", "liked", "--view", "v")


def test_explain_and_the_prompt_wrap_a_long_text(tickets):
    asked = run("audit", "help.duckdb", "v", "--questions", 1, input="y\n").stderr
    for shown in run("explain", "help.duckdb", "v").stdout, asked:
        assert f"refund {FILLER}until the very end" in " ".join(shown.split())
        assert max(len(line) for line in shown.splitlines() if "weather" in line) <= 70


def test_a_sheet_has_the_whole_text(tickets, tmp_path):
    sql("UPDATE tickets SET body = body || repeat(' more', 600) || ' at last'", database="help.duckdb")
    run("audit", "help.duckdb", "v", "--questions", 2, "-o", "v.csv")
    assert (tmp_path / "v.csv").read_text("utf-8").count("at last") == 2


def test_warnings_follow_the_rule_and_a_scorecard_is_cut_to_its_heaviest_lines(shop, monkeypatch):
    monkeypatch.setattr("pcquery.cli.terminal._SCORECARD_LINES", 2)
    with open("liked.txt", "a") as file:
        file.write("999999\n")
    shown = run(*LEARN, "--ranked").output
    assert shown.index("tempo <") < shown.index("Warning:") < shown.index("Selects")
    assert shown.count("Warning:") == 1 and "which --details shows" in shown
    assert "which --details shows" not in run(*LEARN, "--ranked", "--details").output
