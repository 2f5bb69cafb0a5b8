"""Several tables by name: a dict of them, or a folder with a file for each."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pcquery.errors import InputError, suggestion
from pcquery.files.paths import PathName, existing, format_of, suffix_of
from pcquery.rules.text import listed


def named_tables(given: Any) -> dict[str, Any]:
    if isinstance(given, str | os.PathLike):
        return dict(tables_in(given))
    if not (isinstance(given, Mapping) and all(isinstance(name, str) and name for name in given)):
        raise InputError(
            "related needs the other tables; give a dict of them by name, such as {'orders': orders}, "
            "or a folder of their files."
        )
    return dict(given)


def tables_in(folder: PathName) -> dict[str, Path]:
    """Each file of a table, and each folder of Parquet files, by its name without suffixes."""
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


def table_called(name: str, tables: Iterable[str]) -> str | None:
    """The one with this name, in any letter case, and perhaps without its schema."""
    names = list(tables)
    for spell in (str, str.casefold, lambda each: each.casefold().rpartition(".")[2].strip('"')):
        if len(alike := [each for each in names if spell(each) == spell(name)]) == 1:
            return alike[0]
    return None


def file_of_table(folder: PathName, name: str) -> str:
    tables = tables_in(folder)
    if (known := table_called(table_name(name), tables)) is None:
        step = suggestion(name, tables, f"it has {listed(list(map(repr, tables)), 8) or 'none'}.")
        raise InputError(f"The folder {os.fspath(folder)!r} has no table {name!r}; {step}")
    return str(tables[known])
