"""Put the extension into the user's DuckDB folder, and take it out again."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pcquery.data.backends.duckdb import DuckDB
from pcquery.errors import InputError, PCQueryError
from pcquery.notices import warn
from pcquery.plugin.extension.building import compiled, signed
from pcquery.rules.text import printable

FILE = "pcquery.duckdb_extension"
_IN_PYTHON = [sys.executable, "-P", "-c", "import duckdb, sys; duckdb.connect().execute(sys.argv[1])"]
_VERSION = re.compile(r"v(\d+)\.\d+\.\d+")


class Client(NamedTuple):
    name: str
    version: str
    run: Callable[[str], str]  # It runs some statements in a process of its own.

    @property
    def takes_signed(self) -> bool:
        """Say whether it can trust a key of the user's own."""
        return bool((found := _VERSION.fullmatch(self.version)) and int(found[1]) >= 2)


def own_folder() -> Path:
    return Path.home() / ".duckdb" / "pcquery"


def installed_paths() -> list[Path]:
    """List all that `install` has added: our own folder, DuckDB's copies, and its record of the key."""
    home = own_folder().parent
    patterns = (
        "pcquery",
        "extensions/*/*/repositories/pcquery",
        "extension_repositories/pcquery.duckdb_extension.*",
    )
    return [path for pattern in patterns for path in sorted(home.glob(pattern))]


def remove() -> list[Path]:
    for path in (paths := installed_paths()):
        try:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        except OSError as error:
            raise InputError(f"Cannot remove {str(path)!r} ({error.strerror}); check your rights.") from error
    return paths


def install(more_versions: Sequence[str] = ()) -> list[Client]:
    """Build, sign and install the extension for the clients that are found, and return those.

    For `more_versions` of DuckDB it is only made ready, and `install.sql` then installs it in such a client.
    """
    versions = [f"v{version.removeprefix('v')}" for version in more_versions]
    if wrong := [version for version in versions if not _VERSION.fullmatch(version)]:
        raise InputError(f"{wrong[0][1:]!r} is no version of DuckDB; give one such as 2.0.1.")
    with closing(DuckDB.in_memory()) as own:
        [(version, platform)] = own.rows("SELECT version(), platform FROM pragma_platform()")
        clients = [Client("Python's duckdb", version, partial(_run, _IN_PYTHON)), *_command_line()]
        content, key = signed(compiled(), platform)
        script = (
            "SET allow_extension_repositories = 'allowed';\n"
            f"CREATE OR REPLACE EXTENSION REPOSITORY pcquery WITH PREFIX {own.literal(str(own_folder()))}\n"
            f"USING PUBLIC KEY {own.literal(key)};\nFORCE INSTALL pcquery FROM pcquery;\n"
        )
        versions += [client.version for client in clients if client.takes_signed]
        files = {Path(FILE): content, Path("install.sql"): script.encode()}
        files |= {Path(version, platform, FILE): content for version in versions}
        remove()  # What was installed earlier has another key.
        try:
            _write(files)
            for client in clients:
                if client.takes_signed:
                    client.run(f"{script}LOAD pcquery FROM pcquery;")
        except BaseException:
            remove()
            raise
    return clients


def _write(files: dict[Path, bytes]) -> None:
    try:
        for name, content in files.items():
            (path := own_folder() / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"Cannot write to {str(own_folder())!r} ({error.strerror}); check your rights."
        ) from error


def _run(command: list[str], sql: str) -> str:
    result = subprocess.run(
        [*command, sql], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if result.returncode:
        lines = [line for line in result.stderr.splitlines() if "Error" in line or "Exception" in line]
        cause = printable(lines[-1][:200]) if lines else f"exit code {result.returncode}"
        raise InputError(
            f"The extension does not load in {command[0]} ({cause}); use `pcquery shell` instead."
        )
    return result.stdout.strip()


def _command_line() -> list[Client]:
    """Find DuckDB's own command, if it is on the PATH and runs."""
    if (program := shutil.which("duckdb")) is None:
        return []

    run = partial(_run, [program, "-init", os.devnull, "-bail", "-noheader", "-list", "-c"])
    try:
        return [Client(program, run("SELECT version()"), run)]
    except (OSError, PCQueryError):
        warn(f"{program} does not run, so nothing was installed for it.")
        return []
