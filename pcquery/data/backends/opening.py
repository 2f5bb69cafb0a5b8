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


class _Engine(NamedTuple):
    """How to recognise an engine, and where its backend is."""

    module: str  # in this folder; the extra that installs a server's driver has the same name
    class_name: str
    drivers: tuple[str, ...]  # the packages whose connections it takes
    schemes: tuple[str, ...] = ()  # of a server's URL
    requirement: str = ""  # what pip must install to reach that server

    def backend(self) -> Any:
        return getattr(import_module(f"pcquery.data.backends.{self.module}"), self.class_name)


_DUCKDB = _Engine("duckdb", "DuckDB", ("duckdb", "_duckdb"))
_SQLITE = _Engine("sqlite", "SQLite", ("sqlite3",))
_POSTGRES = _Engine("postgres", "Postgres", ("psycopg",), ("postgresql", "postgres"), "psycopg[binary]")
_MYSQL = _Engine("mysql", "MySQL", ("pymysql",), ("mysql", "mariadb"), "pymysql[rsa]")
_SPARK = _Engine("spark", "Spark", ("pyspark",), ("sc",), "pyspark[connect]")
_ENGINES = (_DUCKDB, _SQLITE, _POSTGRES, _MYSQL, _SPARK)
_SCHEMES = {scheme: engine for engine in _ENGINES for scheme in engine.schemes}
_DRIVERS = {package: engine for engine in _ENGINES for package in engine.drivers}


def open_backend(target: Any, read_only: bool) -> Backend:
    is_address = isinstance(target, str | os.PathLike)
    backend = _open_address(os.fspath(target), read_only) if is_address else _wrap_connection(target)
    backend.read_only = read_only
    return backend


def _open_address(target: str, read_only: bool) -> Backend:
    if not (url := re.match(r"([A-Za-z]\w+)(?:\+\w+)?://(.*)", target, re.DOTALL)):
        return _open_file(target, read_only)
    scheme, rest = url[1].lower(), url[2]
    if scheme in ("duckdb", "sqlite"):
        return _open_file(rest.removeprefix("/"), read_only)
    if scheme not in _SCHEMES:
        raise InputError(
            f"pcquery cannot connect to {scheme}://; use a DuckDB or SQLite file, postgresql://, mysql:// or sc://."
        )
    engine = _SCHEMES[scheme]
    try:
        return engine.backend().open(f"{scheme}://{rest}", read_only)
    except ImportError as error:
        raise DatabaseError(
            f'The driver for {scheme}:// is missing; run pip install "{engine.requirement}", '
            f'which is the extra "pcquery[{engine.module}]".'
        ) from error


def escape_password(url: str) -> tuple[str, list[str]]:
    """Escape a URL's password, so that no driver takes a part of it for a host.

    Return that URL, and every spelling of its password and tokens, the longest first.
    """
    secrets = re.findall(r"(?:password|token)=([^&;]+)", url)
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


def _wrap_connection(connection: Any) -> Backend:
    for kind in type(connection).__mro__:
        package = kind.__module__.split(".")[0]
        if package in _DRIVERS and kind.__name__.endswith(("Connection", "Session")):
            return _DRIVERS[package].backend()(connection, owned=False)
        if package == "adbc_driver_manager" and hasattr(connection, "adbc_get_info"):
            return _POSTGRES.backend().over_adbc(connection)
    raise InputError(
        f"A {type(connection).__name__} is not a database; pass a path, a URL, or an open connection "
        "from duckdb, sqlite3, psycopg, PyMySQL or Spark."
    )


def _open_file(target: str, read_only: bool) -> Backend:
    path = Path(target).expanduser()
    if target.startswith(":memory:"):
        raise DatabaseError("A view in memory would not outlive the connection; name a database file.")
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
