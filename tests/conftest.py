"""Fixtures that tests share, and markers that say which engine a test needs."""

import gc
import os
import socket

import pytest

from tests.cli.shop import shop, shop_template  # noqa: F401
from tests.curate.vague import vague  # noqa: F401
from tests.data.backends.engines import BACKENDS, ENGINES, Spark, enabled
from tests.data.backends.warehouses import LITERAL_ENGINES
from tests.data.tickets import model_folder  # noqa: F401

_ENGINE_MARKERS = (
    "postgres", "pgvector", "mysql", "mariadb", "spark", "trino", "clickhouse", "zetasql", "dbt", "model",
    "chromium", "fakesnow", "clients", "duckdb_cli",
)  # fmt: skip
_QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Spread a run of the whole suite over the cores. A run that names its tests or options stays serial."""
    is_whole = not (config.option.file_or_dir or config.option.markexpr or config.option.keyword)
    if (
        is_whole
        and config.pluginmanager.hasplugin("xdist")
        and config.option.numprocesses is None
        and not hasattr(config, "workerinput")
        and not config.option.usepdb
    ):
        config.option.numprocesses, config.option.dist = min(os.cpu_count() or 1, 4), "worksteal"
    return (yield)


def pytest_configure(config):
    # A command that a test starts then runs this copy of pcquery, whose kernels are compiled already.
    paths = [str(config.rootpath), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    config.addinivalue_line("markers", "engine: needs more than DuckDB and SQLite")
    for name in _ENGINE_MARKERS:
        config.addinivalue_line(
            "markers", f"{name}: needs {name}, which PCQUERY_TEST_{name.upper()} turns on"
        )


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Mark each test by its `engine` parameter, and by its use of a fixture that is named like an engine."""
    for item in items:
        engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        needs = ["zetasql" if engine == "bigquery" else engine, *getattr(item, "fixturenames", ())]
        needs += [marker.name for marker in item.iter_markers()]
        for name in _ENGINE_MARKERS:
            if name in needs:
                item.add_marker(name)
                item.add_marker("engine")


def pytest_collection_finish():
    """Stop looking for garbage among all that has been imported, again and again."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture
def saved(tmp_path):
    """Return a function that saves a text as a file and returns its path."""

    def save(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def dbt():
    """Return the path of the dbt command."""
    return enabled("dbt")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Start a Spark session that is tuned for many tiny queries, and that serves Spark Connect too."""
    enabled("spark")
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        # Compiling a query, in Spark or in the JVM's optimiser, takes longer than running it on a few rows.
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.driver.extraJavaOptions": _QUICK_JVM,
        # Without Hadoop's native library, each file that is written starts a chmod process.
        "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
        "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "2",
        "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=BACKENDS)
def engine(request, tmp_path):
    name = request.param
    if name == "spark":
        engine = Spark(request.getfixturevalue("spark"), tmp_path)
    else:
        engine = (ENGINES | LITERAL_ENGINES)[name](tmp_path)
    engine.name = {"mariadb": "mysql", "pgvector": "postgres"}.get(name, name)  # its dialect
    yield engine
    engine.close()


@pytest.fixture
def stocked(engine):
    """Return an engine with a table of songs."""
    engine.load_songs()
    return engine
