import shutil

import duckdb
import pyarrow as pa
import pytest

from pcquery.web.server import Server
from tests.web.visitor import SONGS, Visitor


@pytest.fixture(scope="session")
def _stocked_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "music.duckdb"
    with duckdb.connect(str(path)) as connection:
        connection.from_arrow(pa.Table.from_pylist(SONGS)).create("songs")
    return path


@pytest.fixture
def music(_stocked_file, tmp_path):
    """Return the path of a database with a table of songs."""
    return shutil.copy(_stocked_file, tmp_path / "music.duckdb")


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Return a function that makes a server for a target. It answers a browser only once it is run."""
    monkeypatch.setenv("PCQUERY_DRAFTS", str(tmp_path / "drafts"))
    servers = []

    def start(target):
        servers.append(Server(str(target)))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def visitor(serve, music):
    """Return someone who has chosen the table of songs."""
    return Visitor(serve(music)).choose(table="songs")
