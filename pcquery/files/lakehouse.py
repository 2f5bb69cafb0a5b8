"""Read a Delta or Iceberg folder by its log.

Such a folder keeps the files of rows that were deleted or rewritten, and only the log says which are live. So
its Parquet files must never be read as if they were a table.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from pcquery.errors import InputError
from pcquery.rules.text import printable

_ICEBERG_VERSION = re.compile(r"v?(\d+).*\.metadata\.json(\.gz)?")


def table_format(folder: Path) -> str | None:
    """Name the format of the table that a folder is the root of, if it is one."""
    if os.path.isdir(folder / "_delta_log"):
        return "Delta"
    if _iceberg_versions(folder):
        return "Iceberg"
    return "Hudi" if os.path.isdir(folder / ".hoodie") else None


def is_lakehouse_table(path: Path) -> bool:
    """Tell whether a path is such a table's folder, or the file that describes one version in Iceberg."""
    return bool(table_format(path) or (_ICEBERG_VERSION.fullmatch(path.name) and path.is_file()))


def check_no_dead_files(name: str, files: Iterable[Path]) -> None:
    """Refuse a folder or a glob that reaches into such a table."""
    files = [Path(os.path.abspath(file)) for file in files]
    if any(re.fullmatch(r"ducklake-[\da-f-]{36}.*\.parquet", file.name) for file in files):
        raise InputError(
            f"{name!r} has files of a DuckLake, some of which may hold deleted rows; attach the lake in "
            "DuckDB, "
            "and pass that connection."
        )
    for folder in sorted({folder for file in files for folder in file.parents}):
        if kind := table_format(folder):
            raise InputError(
                f"{name!r} has files of the {kind} table {str(folder)!r}, some of which may hold deleted "
                "rows; "
                "name that folder instead."
            )


def live_rows(path: Path) -> pa.RecordBatchReader:
    """Stream the rows of a table's latest version, or of the Iceberg version that the path describes."""
    kind = table_format(path) or "Iceberg"
    if kind == "Hudi":
        raise InputError(f"{str(path)!r} is a Hudi table; connect to a Spark or Trino that reads it.")
    with _reading(path, kind):
        reader = (_delta_rows if kind == "Delta" else _iceberg_rows)(Path(os.path.abspath(path)))

    def batches() -> Iterator[pa.RecordBatch]:
        with _reading(path, kind):
            yield from reader

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def _delta_rows(folder: Path) -> pa.RecordBatchReader:
    from deltalake import DeltaTable

    # Unlike the table's Arrow dataset, a scan also applies deletion vectors and renamed columns.
    return pa.RecordBatchReader.from_stream(DeltaTable(folder).scan())


def _iceberg_rows(path: Path) -> pa.RecordBatchReader:
    from pyiceberg.table import StaticTable

    folder = path if path.is_dir() else path.parents[1]
    table = StaticTable.from_metadata(str(_latest_version(folder) if path.is_dir() else path))
    if os.path.realpath(unquote(urlsplit(table.location()).path)) != os.path.realpath(folder):
        raise InputError(
            f"{str(folder)!r} is a copy of the Iceberg table at {table.location()!r}, and its log still "
            "points "
            "there; name the original."
        )
    return table.scan().to_arrow_batch_reader()


def _iceberg_versions(folder: Path) -> dict[Path, int]:
    files = (folder / "metadata").glob("*.metadata.json*")
    return {file: int(found[1]) for file in files if (found := _ICEBERG_VERSION.fullmatch(file.name))}


def _latest_version(folder: Path) -> Path:
    """Return the file with the highest number. Only a catalogue knows which of two such was committed."""
    versions = _iceberg_versions(folder)
    latest, *rivals = (file for file, number in versions.items() if number == max(versions.values()))
    if rivals:
        raise InputError(
            f"The Iceberg table {str(folder)!r} has {len(rivals) + 1} latest versions; name the "
            ".metadata.json "
            "file that its catalogue points to."
        )
    return latest


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"{str(path)!r} is a table of {kind}, whose reader is missing; "
            f'run pip install "pcquery[{kind.lower()}]".'
        ) from error
    except Exception as error:  # The readers' errors have no common class.
        cause = printable(str(error).strip().partition("\n")[0][:200].rstrip("."))
        raise InputError(
            f"Cannot read the {kind} table {str(path)!r} ({cause}); check that the folder is whole."
        ) from error
