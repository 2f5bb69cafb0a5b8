"""Warnings and progress reach their own caller, and a message spells an option as its reader does."""

import ast
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.notices import listening, operation, option
from tests.cli.shop import LEARN, LIKED, SONGS, refusal

SMALL = {"id": range(100), "a": ["x", "y"] * 50}


def test_a_warning_points_at_the_callers_line_and_progress_is_logged(caplog):
    with pytest.warns(pcquery.PCQueryWarning) as caught, caplog.at_level(logging.INFO, "pcquery"):
        pcquery.learn(SMALL, [0, 2], key="id")
    assert {warning.filename for warning in caught} == {__file__}
    assert "Reading the table" in caplog.messages


def test_two_threads_each_get_their_own_warnings_progress_and_rule(recwarn):
    songs, together = pa.Table.from_pylist(SONGS), Barrier(2, timeout=120)

    def learn(count, wait=together.wait):
        stages = []

        def note(stage):
            stages.append(stage)
            if stage in ("Matching the examples", "Counting the rows"):
                wait()

        with listening(on_progress=note) as notices:
            concept = pcquery.learn(songs, LIKED[:count], key="id")
        return concept, notices.warnings, stages.count("Reading the table")

    with ThreadPoolExecutor(2) as pool:
        few, many = pool.map(learn, (5, 40))
    assert [few, many] == [learn(count, wait=lambda: None) for count in (5, 40)]
    assert "just 5 examples" in str(few[1]) and many[1:] == ([], 1)
    assert not [warning for warning in recwarn if warning.category is pcquery.PCQueryWarning]


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("python", ["new_only", "replace=True", "key=...", 'by="it\'s"', "create_view(replace=True)"]),
        ("shell", ["--new-only", "--replace", "--key", "--by 'it'\"'\"'s'", "create-view --replace"]),
        (
            "sql",
            ["new_only", "replace := true", "key := ...", "by := 'it''s'", "pcquery create-view --replace"],
        ),
    ],
)
def test_each_reader_has_their_own_spelling(reader, expected):
    with listening(reader):
        options = [option("new_only"), option("replace", True), option("key", ...), option("by", "it's")]
        assert [*options, operation("create_view", replace=True)] == expected


def test_one_refusal_in_three_spellings(shop):
    assert refusal(*LEARN, "--view", "calm").endswith("or add --replace.")
    assert refusal(*LEARN, "--max-conditions", "0").startswith("Error: --max-conditions cannot be 0")
    with duckdb.connect("shop.duckdb") as connection:
        with pytest.raises(pcquery.PCQueryError, match=r"or add replace=True\.$"):
            pcquery.connect(connection).create_view("calm", "tempo > 1")
        pcquery.install(connection)
        with pytest.raises(duckdb.Error, match=r"or add replace := true\."):
            connection.execute("CALL pcquery_learn('songs', positives := [1, 2], view := 'calm')")


def test_only_the_shell_and_the_help_of_options_spell_a_flag():
    package, found = Path(pcquery.__file__).parent, []
    for path in set(package.rglob("*.py")) - set(package.glob("cli/*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        holders = (
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "declare"
        )
        allowed = {inner for node in holders for inner in ast.walk(node)}
        allowed |= {
            node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)
        }  # These are docstrings.
        texts = (
            node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in allowed
        )
        found += [
            (path.name, text) for text in texts if isinstance(text, str) and re.search(r"(^|\s)--[a-z]", text)
        ]
    assert not found


def test_advice_names_only_operations_that_exist():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(pcquery.__file__).parent.rglob("*.py"))
    named = set(re.findall(r"""operation\(\s*["'](\w+)""", source))
    assert named and named <= set(vars(pcquery.Database))


def test_an_empty_name_for_a_view_is_refused(shop):
    assert refusal(*LEARN, "--view", "", "--where", "")
