"""What ``--json`` prints of failures and of long lists."""

import json
from pathlib import Path

import pytest

import pcquery
from pcquery.learning import pipeline
from tests.cli.shop import LEARN, as_json, ids, refusal, run

URL = "nosuch://ann:s3cr@t-word@db/shop"


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (("show", "shop.duckdb", "clam"), 1, "'clam'"),
        (("list", URL), 1, "nosuch"),
        (("list", "a", URL), 2, "extra argument"),
        (("learn", "shop.duckdb", "songs"), 2, "needs examples"),
        ((*LEARN, "--top", "many"), 2, "--top"),
        (("explain",), 2, "Missing argument"),
        (("--json", "list"), 2, "No such option"),
        ((URL,), 2, "No such command"),
    ],
)
def test_a_failure_is_the_one_document(shop, words, status, said):
    result = run(*words, "--json", status=status)
    assert json.loads(result.stdout).keys() == {"error"} and said in json.loads(result.stdout)["error"]
    assert said in result.stderr and "s3cr" not in result.output and "t-word" not in result.output
    assert "--json" in words or run(*words, status=status).stdout == ""


def test_ctrl_c_is_an_error_too(shop, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "load_training_data", interrupted)
    assert as_json(*LEARN, status=130)["error"].startswith("Interrupted")


def test_a_refused_view_adds_its_error_to_the_report(shop):
    Path("liked.txt").write_text("\n".join(map(str, range(1, 4000, 133))))
    found = as_json(*LEARN, "--view", "v", status=1)
    assert "no better than chance" in found["error"] and found["report"]["beyond_chance"] is False


def test_a_long_list_is_printed_only_if_asked_for(shop):
    slow, absent = sorted(ids("songs WHERE tempo < 110")), range(10_000, 11_200)
    Path("liked.txt").write_text("\n".join(map(str, [*slow, *absent])))
    result = run(*LEARN, "--view", "slow", "--json")
    found, first = json.loads(result.stdout), [[key] for key in slow[:10]]
    cut = {"columns": ["id"], "values": None, "values_count": len(slow), "values_first": first}
    assert found["origin"]["examples"] == found["origin"]["labels"][0]["rows"] == cut
    matching = found["report"]["matching"]
    assert (matching["missed"], matching["missed_count"]) == (None, len(absent))
    assert len(result.stdout) < 30_000 and "--whole-lists" in result.stderr
    Path("cut.json").write_text(result.stdout)
    assert "print it again with --whole-lists" in refusal("show", "cut.json")

    Path("whole.json").write_text(run("show", "shop.duckdb", "slow", "--json", "--whole-lists").stdout)
    assert [key for (key,) in pcquery.load("whole.json").origin.examples.values] == slow
    evaluate = "evaluate", "shop.duckdb", "slow", "--truth", "liked.txt"
    assert as_json(*evaluate)["matching"]["missed_count"] == len(absent)
    assert len(as_json(*evaluate, "--whole-lists")["matching"]["missed"]) == len(absent)


def test_a_short_list_stays_whole(shop):
    shown = "show", "shop.duckdb", "calm"
    assert as_json(*shown) == as_json(*shown, "--whole-lists")
    assert len(as_json(*shown)["origin"]["examples"]["values"]) == 40
