"""Find the files that a name stands for, tell their format and encoding, and name the tables of a folder."""

import codecs
import glob
import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TextIO
from zipfile import BadZipFile

import charset_normalizer
import pyarrow as pa

from pcquery.errors import InputError, suggestion
from pcquery.files.lakehouse import check_no_dead_files
from pcquery.notices import option
from pcquery.rules.text import listed
from pcquery.rules.typed_names import find_table

PathName = str | os.PathLike[str]
Format = Literal["text", "json", "parquet", "ipc", "workbook", "library"]

_SAMPLE_BYTES = 32 << 20
# Left to itself, the guess takes short Western text for Central European. Others have to be named.
_GUESSED_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_PACKED = (".gz", ".bz2", ".zst")
_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "text": (".csv", ".tsv", ".tab", ".txt", ".psv"),
    "json": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq", ".parq"),
    "ipc": (".arrow", ".arrows", ".feather", ".ipc"),
    "workbook": (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
    "library": (".xml",),
}


def suffix_of(name: PathName) -> str:
    """Return a name's suffix in lower case, before any that says how the file is packed."""
    path = Path(os.fspath(name).lower())
    return Path(path.stem).suffix if path.suffix in _PACKED else path.suffix


def format_of(name: PathName) -> Format | None:
    suffix = suffix_of(name)
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def is_bare_text(name: PathName) -> bool:
    """Tell whether this is a file with no suffix that is no database, as iTunes' text export is."""
    if suffix_of(name) or not (os.path.isfile(name) and os.access(name, os.R_OK)):
        return False
    with open(name, "rb") as file:
        start = file.read(16)
    return bool(start) and b"DUCK" not in start and b"SQLite" not in start


def existing(name: PathName) -> Path:
    """Return the path if it exists, and else refuse it with the nearest name in its folder."""
    path = Path(os.path.expanduser(name))
    if not os.path.exists(path):
        is_listable = os.path.isdir(path.parent) and os.access(path.parent, os.R_OK)
        step = suggestion(path.name, os.listdir(path.parent) if is_listable else [], "check the path.")
        raise InputError(f"There is no file {os.fspath(name)!r}; {step}")
    return path


def files_of(name: PathName) -> tuple[Format, list[Path]]:
    """Return the format and the files of a file, a folder or a glob.

    A file's own name wins over a glob, even with brackets in it.
    """
    pattern = os.path.expanduser(name)
    if os.path.isdir(pattern):
        inside = (path.relative_to(pattern) for path in Path(pattern).rglob("*") if path.is_file())
        paths = [Path(pattern, path) for path in inside if not any(part[0] in "._" for part in path.parts)]
        paths = [path for path in paths if format_of(path) == "parquet"] or paths
        paths = [path for path in paths if format_of(path) != "library"]
    elif not os.path.exists(pattern) and glob.has_magic(pattern):
        paths = [Path(path) for path in glob.glob(pattern, recursive=True) if os.path.isfile(path)]
    elif is_bare_text(pattern):
        return "text", [Path(pattern)]
    else:
        paths = [existing(name)]
    if not os.path.isfile(pattern):
        check_no_dead_files(os.fspath(name), paths)
    kinds = {kind for path in paths if (kind := format_of(path))}
    if len(kinds) != 1:
        fault = "has files of several formats" if kinds else "holds no table that pcquery reads"
        raise InputError(f"{os.fspath(name)!r} {fault}; give .csv, .tsv, .parquet, .jsonl, .arrow or .xlsx.")
    return kinds.pop(), sorted(filter(format_of, paths))


def text_opener(path: Path, encoding: str | None) -> Callable[[], TextIO]:
    """Return a function that opens the file as text. An encoding that is not named is guessed once, now.

    Arrow unpacks a file whose name ends in ``.gz``, ``.zst`` or the like. Line ends stay as they are.
    """
    encoding = encoding or _guess_encoding(path)
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}; try utf-8, utf-16 or cp1252.") from None
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    return lambda: io.TextIOWrapper(pa.input_stream(str(path)), encoding=codec, newline="")


def _guess_encoding(path: Path) -> str:
    with pa.input_stream(str(path)) as file:
        sample = file.read(_SAMPLE_BYTES)
        while (pair := file.read(2)) >= b"\x80":  # do not stop inside a character
            sample += pair
    fits = charset_normalizer.from_bytes(sample, cp_isolation=_GUESSED_ENCODINGS, preemptive_behaviour=False)
    if not fits:
        raise InputError(
            f"{str(path)!r} is not text in a known encoding; name it with {option('encoding', ...)}."
        )
    return min(fits, key=lambda fit: fit.encoding != "utf_8").encoding  # no file is UTF-8 by accident


@contextmanager
def reading(name: PathName) -> Iterator[None]:
    """Turn a failure to read this file into an `InputError`."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{os.fspath(name)!r} is not all {getattr(error, 'encoding', 'one encoding of')} text; "
            f"name its encoding with {option('encoding', ...)}."
        ) from None
    except (OSError, BadZipFile, pa.ArrowException) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
        raise InputError(
            f"Cannot read {os.fspath(name)!r} ({cause.splitlines()[0][:200].rstrip('.')}); "
            "check that it is whole and in the format that its name says."
        ) from None


def named_tables(given: Any) -> dict[str, Any]:
    """Return tables by name, from a dict of them or from a folder with a file for each."""
    if isinstance(given, str | os.PathLike):
        return dict(tables_in(given))
    if not (isinstance(given, Mapping) and all(isinstance(name, str) and name for name in given)):
        raise InputError(
            f"{option('related')} needs the other tables; give a dict of them by name, "
            "such as {'orders': orders}, or a folder of their files."
        )
    return dict(given)


def tables_in(folder: PathName) -> dict[str, Path]:
    """Return a folder's table files and folders of Parquet files, each by its name without suffixes."""
    if not (root := existing(folder)).is_dir():
        raise InputError(f"{os.fspath(folder)!r} is no folder; name one with a file for each table.")
    found: dict[str, Path] = {}
    for path in sorted(root.iterdir()):
        is_table = (
            any(path.rglob("*.parquet"))
            if path.is_dir()
            else suffix_of(path) not in (".txt", ".xml") and format_of(path)
        )
        if path.name[0] in "._~" or not is_table:
            continue
        if (name := table_name(path)) in found:
            raise InputError(
                f"{found[name].name!r} and {path.name!r} are both the table {name!r}; move one away."
            )
        found[name] = path
    return found


def table_name(path: PathName) -> str:
    return Path(path).name.partition(".")[0]


def file_of_table(folder: PathName, name: str) -> str:
    tables = tables_in(folder)
    if (known := find_table(table_name(name), tables)) is None:
        step = suggestion(name, tables, f"it has {listed(list(map(repr, tables)), 8) or 'none'}.")
        raise InputError(f"The folder {os.fspath(folder)!r} has no table {name!r}; {step}")
    return str(tables[known])
