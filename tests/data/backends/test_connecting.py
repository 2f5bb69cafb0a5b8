"""`connect` takes a SQLAlchemy engine or an Ibis backend, and says what is wrong with a warehouse's URL."""

import socket
import sys

import pytest
import sqlalchemy

import pcquery
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import without_passwords
from tests.data.backends.engines import SLOW, SLOW_IDS, enabled

_SCHEMES = {"postgres": "postgresql+psycopg", "mysql": "mysql+pymysql", "trino": "trino"}


def alchemy_engine(engine):
    if engine.name == "sqlite":
        return sqlalchemy.create_engine(f"sqlite:///{engine.target}")
    return sqlalchemy.create_engine(
        f"{_SCHEMES[engine.name]}://{engine.target.partition('://')[2].partition('?')[0]}"
    )


@pytest.mark.parametrize("engine", ["sqlite", *_SCHEMES], indirect=True)
def test_a_sqlalchemy_engine_lends_a_connection_and_gets_it_back(stocked):
    alchemy = alchemy_engine(stocked)
    with pcquery.connect(alchemy) as db:
        db.create_view("slow", SLOW, table="songs")
    assert alchemy.pool.checkedout() == 0
    assert stocked.ids("slow") == SLOW_IDS
    with alchemy.connect() as connection:
        with pcquery.connect(connection) as db:
            assert db.check("slow")["ok"]
        assert connection.exec_driver_sql("SELECT count(*) FROM slow").scalar() == len(SLOW_IDS)
    alchemy.dispose()


@pytest.fixture
def clients():
    enabled("clients")


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres", "trino"], indirect=True)
def test_a_view_is_made_through_an_ibis_backend(stocked, clients):
    import ibis

    if stocked.name == "trino":
        backend = ibis.trino.from_connection(stocked.connect())
    else:
        backend = ibis.connect(
            stocked.target if "://" in stocked.target else f"{stocked.name}://{stocked.target}"
        )
    with pcquery.connect(backend) as db:
        db.create_view("slow", SLOW, table="songs")
    assert stocked.ids("slow") == SLOW_IDS
    backend.disconnect()


def test_an_engine_that_pcquery_only_writes_for_names_its_dialect():
    with pytest.raises(InputError, match="in the dialect tsql"):
        pcquery.connect("mssql+pyodbc://me@server/shop")
    with pytest.raises(InputError, match="attach it in DuckDB"):
        pcquery.connect("ducklake:lake.ducklake")


@pytest.mark.parametrize(
    ("scheme", "module"),
    [
        ("trino", "trino"), ("clickhouse", "clickhouse_connect"), ("snowflake", "snowflake"),
        ("bigquery", "google.api_core.exceptions"), ("databricks", "databricks"),
    ],
)  # fmt: skip
def test_a_missing_driver_is_named_with_its_extra(scheme, module, monkeypatch):
    monkeypatch.delitem(sys.modules, f"pcquery.data.backends.{scheme}", raising=False)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DatabaseError, match=rf"pcquery\[{scheme}\]"):
        pcquery.connect(f"{scheme}://me:secret@127.0.0.1/shop")


@pytest.mark.parametrize("scheme", ["trino", "clickhouse"])
def test_a_server_that_is_down_is_one_sentence_without_the_password(scheme, clients):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(DatabaseError, match="check the URL") as refusal:
            pcquery.connect(f"{scheme}://me:s3cret@127.0.0.1:{unused.getsockname()[1]}/shop")
    assert "s3cret" not in str(refusal.value) and "\n" not in str(refusal.value)


def test_no_secret_of_a_url_is_printed():
    url = (
        "snowflake://me@account?private_key_file_pwd=one&access_token=two&oauth_client_secret=three&role=kept"
    )
    assert without_passwords(url).count("***") == 3 and "role=kept" in without_passwords(url)
