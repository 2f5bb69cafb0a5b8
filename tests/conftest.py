import os
import socket

import pytest

from tests.cli.shop import shop, shop_template  # noqa: F401
from tests.curate.vague import vague  # noqa: F401
from tests.data.backends.engines import BACKENDS, ENGINES, Spark, enabled, songs
from tests.data.backends.warehouses import WAREHOUSES


@pytest.fixture
def saved(tmp_path):
    """Saves a text as a file, and gives its path."""

    def save(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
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
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=BACKENDS)
def engine(request, tmp_path):
    name = request.param
    engine = (
        Spark(request.getfixturevalue("spark")) if name == "spark" else (ENGINES | WAREHOUSES)[name](tmp_path)
    )
    engine.name = "mysql" if name == "mariadb" else name  # its dialect
    yield engine
    engine.close()


@pytest.fixture
def stocked(engine):
    """An engine with a table of songs."""
    engine.load("songs", songs())
    return engine
