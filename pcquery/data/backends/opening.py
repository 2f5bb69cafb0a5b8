"""Open the backend for a path, a URL or a connection, and keep a URL's secrets out of every message.

A driver is imported only when it is needed.
"""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from pcquery.data.backends.base import Backend, first_line
from pcquery.errors import DatabaseError, InputError, suggestion
from pcquery.notices import SECRET_SETTING


class _Engine(NamedTuple):
    """How to recognise an engine, and where its backend is."""

    module: str  # in this folder
    class_name: str  # In lower case, it names the extra that installs a server's driver.
    drivers: tuple[str, ...]  # the packages whose connections it takes
    schemes: tuple[str, ...] = ()  # of a server's URL
    requirement: str = ""  # what pip must install to reach that server

    def backend(self) -> Any:
        return getattr(import_module(f"pcquery.data.backends.{self.module}"), self.class_name)


_DUCKDB = _Engine("duckdb", "DuckDB", ("duckdb", "_duckdb"))
_SQLITE = _Engine("sqlite", "SQLite", ("sqlite3",))
_POSTGRES = _Engine("postgres", "Postgres", ("psycopg",), ("postgresql", "postgres"), "psycopg[binary]")
_ENGINES = (
    _DUCKDB,
    _SQLITE,
    _POSTGRES,
    _Engine("mysql", "MySQL", ("pymysql",), ("mysql", "mariadb"), "pymysql[rsa]"),
    _Engine("spark", "Spark", ("pyspark",), ("sc",), "pyspark[connect]"),
    _Engine("spark", "Databricks", ("databricks.sql",), ("databricks",), "databricks-sql-connector"),
    _Engine("trino", "Trino", ("trino",), ("trino",), "trino"),
    _Engine(
        "clickhouse",
        "ClickHouse",
        ("clickhouse_connect",),
        ("clickhouse", "clickhouses", "clickhousedb"),
        "clickhouse-connect",
    ),
    _Engine("clickhouse", "Chdb", ("chdb",)),
    _Engine(
        "snowflake",
        "Snowflake",
        ("snowflake.connector", "fakesnow"),
        ("snowflake",),
        "snowflake-connector-python",
    ),
    _Engine("bigquery", "BigQuery", ("google.cloud.bigquery",), ("bigquery",), "google-cloud-bigquery"),
)
_SCHEMES = {scheme: engine for engine in _ENGINES for scheme in engine.schemes}
_WRITTEN_FOR = {"mssql": "tsql", "redshift": "redshift"}  # These engines have a dialect, and no backend.
# Some drivers wrap the object that a backend takes, and keep it under one of these names.
_WRAPPED = ("client", "_client", "_ConnectionWrapper__c")


def open_backend(target: Any, read_only: bool) -> Backend:
    if isinstance(target, str | os.PathLike):
        backend = _open_address(os.fspath(target), read_only)
    elif _is_from(target, "sqlalchemy"):
        backend = _from_sqlalchemy(target, read_only)
    elif _is_from(target, "ibis.backends"):
        backend = _from_ibis(target, read_only)
    else:
        backend = _wrap_connection(target)
    backend.read_only = read_only
    return backend


def _open_address(target: str, read_only: bool) -> Backend:
    if not (url := re.match(r"([A-Za-z]\w+)(?:\+\w+)?://(.*)", target, re.DOTALL)):
        return _open_file(target, read_only)
    scheme, rest = url[1].lower(), url[2]
    if scheme in ("duckdb", "sqlite"):
        return _open_file(rest.removeprefix("/"), read_only)
    if scheme not in _SCHEMES:
        known = ", ".join(f"{engine.schemes[0]}://" for engine in _ENGINES if engine.schemes)
        step = f"use a DuckDB or SQLite file, or one of {known}"
        if dialect := _WRITTEN_FOR.get(scheme):
            step = f"learn from an export of the table, and have the SQL written in the dialect {dialect}"
        raise InputError(f"pcquery cannot connect to {scheme}://; {step}.")
    engine = _SCHEMES[scheme]
    try:
        return engine.backend().open(f"{scheme}://{rest}", read_only)
    except ImportError as error:
        raise DatabaseError(
            f'The driver for {scheme}:// is missing; run pip install "{engine.requirement}", '
            f'which is the extra "pcquery[{engine.class_name.lower()}]".'
        ) from error


def escape_password(url: str) -> tuple[str, list[str]]:
    """Escape a URL's password, so that no driver takes a part of it for a host.

    Return that URL, and every spelling of its password and tokens, the longest first.
    """
    secrets = re.findall(rf"(?i){SECRET_SETTING}([^&;]+)", url)
    address = url.partition("?")[0] if re.search(r"\?\w+=", url) else url
    if found := re.match(r"(\w+://[^:/?]*:)(.*)(@[^@]*)$", address):
        secrets.append(found[2])
        url = found[1] + quote(unquote(found[2]), safe="") + url[found.end(2) :]
    unescaped = list(map(unquote, secrets))
    spellings = {*secrets, *unescaped, *(quote(secret, safe="") for secret in unescaped)}
    return url, sorted(filter(None, spellings), key=len, reverse=True)


def connection_error(engine: str, error: Exception, secrets: list[str]) -> DatabaseError:
    reason = first_line(error, secrets).rstrip(".")
    return DatabaseError(f"Cannot connect to {engine} ({reason}); check the URL, and that the server is up.")


def _is_from(value: Any, package: str) -> bool:
    return any(f"{kind.__module__}.".startswith(f"{package}.") for kind in type(value).__mro__)


def _backend_on(connection: Any) -> Backend | None:
    """Return the backend on a driver's own connection, unless pcquery does not know that driver."""
    if "dbapi" in (module := type(connection).__module__) or module.startswith("duckdb_engine"):
        connection = next(filter(None, (vars(connection).get(name) for name in _WRAPPED)), connection)
    if any(kind.__name__.endswith(("Connection", "Session", "Client")) for kind in type(connection).__mro__):
        for engine in _ENGINES:
            if any(_is_from(connection, package) for package in engine.drivers):
                return engine.backend()(connection, owned=False)
    if _is_from(connection, "adbc_driver_manager") and hasattr(connection, "adbc_get_info"):
        return _POSTGRES.backend().over_adbc(connection)
    return None


def _wrap_connection(connection: Any) -> Backend:
    if (backend := _backend_on(connection)) is None:
        raise InputError(
            f"A {type(connection).__name__} is not a database; pass a path, a URL, a driver's open "
            "connection, a "
            "SQLAlchemy engine or an Ibis backend."
        )
    return backend


def _from_sqlalchemy(given: Any, read_only: bool) -> Backend:
    """Use SQLAlchemy's connection, or borrow one from an engine. With another driver, use only its URL."""
    if not hasattr(given, "engine"):
        return _wrap_connection(given)
    url, is_borrowed = given.engine.url, given is given.engine
    try:
        pooled = given.raw_connection() if is_borrowed else given.connection
    except Exception as error:  # It may be any driver's.
        secrets = escape_password(url.render_as_string(hide_password=False))[1]
        raise connection_error(url.get_backend_name(), error, secrets) from None
    if (backend := _backend_on(pooled.dbapi_connection)) is None:
        if is_borrowed:
            pooled.close()
        return _open_address(url.render_as_string(hide_password=False), read_only)
    if is_borrowed:
        backend.on_close = pooled.close
    if dataset := getattr(given.dialect, "dataset_id", None):
        backend.choose_home((url.host or backend.home()[0], dataset))
    return backend


def _from_ibis(given: Any, read_only: bool) -> Backend:
    held = (vars(given).get(name) for name in ("con", "client", "_session"))
    if backend := next(filter(None, map(_backend_on, held)), None):
        if given.name == "bigquery":
            backend.choose_home((given.data_project, given.dataset or ""))
        return backend
    if given.name != "mysql":
        raise InputError(f"pcquery does not run on Ibis' backend {given.name}; pass a table's rows to learn.")
    # Ibis has another driver for MySQL, so this opens a second connection with the same arguments.
    places = ("host", "user", "password", "port")
    named = dict(zip(places, vars(given)["_con_args"], strict=False)) | vars(given)["_con_kwargs"]
    if more := named.keys() - {*places, "database", "autocommit"}:
        raise InputError(
            f"pcquery cannot repeat Ibis' setting {min(more)}; pass a URL or a PyMySQL connection."
        )
    user, password, database = (
        quote(named.get(name) or "", safe="") for name in ("user", "password", "database")
    )
    server = f"{named.get('host', 'localhost')}:{named.get('port', 3306)}"
    return _open_address(f"mysql://{user}:{password}@{server}/{database}", read_only)


def _open_file(target: str, read_only: bool) -> Backend:
    path = Path(target).expanduser()
    if target.startswith(":memory:"):
        raise DatabaseError("A view in memory would not outlive the connection; name a database file.")
    if target.lower().startswith("ducklake:"):
        raise InputError("pcquery does not attach a DuckLake; attach it in DuckDB, and pass that connection.")
    if re.search(r"password\s*=|:.*@", target, re.IGNORECASE) and not os.path.exists(path):
        raise InputError("That is neither a file nor a URL; write a URL as postgresql://user@host/database.")
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except FileNotFoundError:
        near = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        raise DatabaseError(
            f"There is no database {target!r}; {suggestion(path.name, near, 'check the path.')}"
        ) from None
    except (OSError, ValueError) as error:
        raise DatabaseError(
            f"{target!r} cannot be read as a database file; check the path and your rights."
        ) from error
    if start[8:12] == b"DUCK":
        return _DUCKDB.backend().open(str(path), read_only)
    if start in (b"SQLite format 3\0", b""):
        return _SQLITE.backend().open(str(path), read_only)
    raise DatabaseError(f"{target!r} is not a DuckDB or SQLite database; check the path.")
