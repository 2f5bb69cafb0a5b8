"""The demo's catalogue in a database, and the command line run in this process."""

import json
import shutil

import duckdb
import pyarrow as pa
import pytest
from click.testing import CliRunner

from pcquery.cli import main
from pcquery.cli.demo_data import make_catalogue

SONGS, LIKED = make_catalogue()
TRUTH = "style IN ('jazz', 'soul') AND tempo < 100"
LEARN = ("learn", "shop.duckdb", "songs", "--positives", "liked.txt", "--key", "id")


def run(*words, status=0, input=None):
    result = CliRunner().invoke(main, [str(word) for word in words], input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def refusal(*words):
    """The one sentence of an expected failure."""
    (sentence,) = [line for line in run(*words, status=1).stderr.splitlines() if line.startswith("Error: ")]
    return sentence


def sql(statement, *parameters, database="shop.duckdb"):
    with duckdb.connect(database) as connection:
        return connection.execute(statement, parameters).fetchall()


def ids(relation):
    return {key for (key,) in sql(f"SELECT id FROM {relation}")}


@pytest.fixture(scope="session")
def shop_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "liked.txt").write_text("".join(f"{key}\n" for key in LIKED))
    with duckdb.connect(folder / "shop.duckdb") as connection:
        connection.from_arrow(pa.Table.from_pylist(SONGS)).create("songs")
    run(
        "learn",
        folder / "shop.duckdb",
        "songs",
        "--positives",
        folder / "liked.txt",
        "--key",
        "id",
        "--view",
        "calm",
    )
    run("create-view", folder / "shop.duckdb", "hand", TRUTH, "--table", "songs")
    return folder


@pytest.fixture
def shop(shop_template, tmp_path, monkeypatch):
    """Work in a folder with liked.txt and shop.duckdb: songs, a learned view calm and a written one, hand."""
    shutil.copytree(shop_template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def is_readable(view):
    """Older DuckDB breaks a view when its table's columns change."""
    try:
        ids(view)
    except duckdb.BinderException:
        return False
    return True
