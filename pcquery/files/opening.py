"""Open anything that a user may pass as a table (a file, a folder, a frame or Arrow data) as Arrow."""

import os
import plistlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import pyarrow as pa
import pyarrow.dataset as ds

from pcquery.errors import InputError
from pcquery.files import jsonl
from pcquery.files.delimited import Delimited
from pcquery.files.lakehouse import is_lakehouse_table, live_rows
from pcquery.files.layout import Layout
from pcquery.files.long_text import spilled, unless_long
from pcquery.files.paths import Format, PathName, files_of, format_of, is_bare_text, reading, text_opener
from pcquery.files.spellings import Spelling
from pcquery.files.typed import choose_spellings, trimmed_spellings, typed, typed_schema
from pcquery.files.workbook import largest_sheet
from pcquery.limits import check_columns
from pcquery.rules.rule import Feature
from pcquery.rules.text import squashed

_KEPT_BYTES = 128 << 20  # a file's rows are kept from one pass to the next if they take no more memory


@dataclass(frozen=True)
class Untyped:
    """The rows of a file as it spells them. They can be read again and again."""

    name: str
    schema: pa.Schema
    read: Callable[[], Iterable[pa.RecordBatch]]
    kind: Format
    delimiter: str = ""

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self.name):
            yield from self.read()

    def renamed_for(self, expected: Sequence[Feature]) -> "Untyped":
        """Give a rule's columns the rule's names, where the header differs in case or punctuation."""
        names, wanted = self.schema.names, {column.name for feature in expected for column in feature.columns}
        lacking = {squashed(name): name for name in wanted - set(names)}
        spare = [squashed(name) for name in names if name not in wanted]
        renamed = [
            lacking.get(squashed(name), name)
            if name not in wanted and spare.count(squashed(name)) == 1
            else name
            for name in names
        ]
        if renamed == names:
            return self
        schema = pa.schema([field.with_name(name) for field, name in zip(self.schema, renamed, strict=True)])
        return replace(
            self, schema=schema, read=lambda: (batch.rename_columns(renamed) for batch in self.read())
        )

    def spellings(self, expected: Sequence[Feature], names: Iterable[str]) -> dict[str, Spelling]:
        """Decide how to type these columns, from one pass over all rows."""
        wanted = set() if self.kind in ("ipc", "library") else set(names)
        texts = [field.name for field in self.schema if field.name in wanted and field.type == pa.string()]
        is_json = self.kind == "json"
        chosen = choose_spellings(self.batches(), texts, expected, self.name, self.delimiter, is_json)
        return chosen if is_json else trimmed_spellings(texts, expected) | chosen


def is_table_file(path: PathName) -> bool:
    """Tell whether a name stands for a table's file, folder or glob, and not for a database or a table."""
    name = os.fspath(path)
    return "://" not in name and (
        format_of(name) is not None or is_bare_text(name) or os.path.isdir(name) or name.endswith("*")
    )


def is_table(data: Any) -> bool:
    return isinstance(data, ds.Dataset | ds.Scanner | Mapping) or hasattr(data, "__arrow_c_stream__")


def is_in_memory(data: Any) -> bool:
    """Tell whether all rows are at hand, as in an Arrow table, a Python collection or a data frame."""
    return (
        isinstance(data, pa.Table | pa.RecordBatch | Mapping | list)
        or _is_pandas(data)
        or hasattr(data, "to_dicts")
    )


def open_table(
    data: Any, encoding: str | None = None, expected: Sequence[Feature] = ()
) -> pa.Table | ds.Dataset:
    """Return a table that can be scanned many times. Parquet and Arrow files stay on disk, as do long texts.

    `expected` are the features of a rule. The columns that they read from a text file keep their types.
    """
    if isinstance(data, str | os.PathLike):
        data = open_file(data, encoding)
    if isinstance(data, Untyped):
        batches = unless_long(data.batches())
        data = (
            spilled(stream(data, encoding, expected)) if batches is None else replace(data, read=batches.copy)
        )
    table = data if isinstance(data, pa.Table | ds.Dataset) else stream(data, encoding, expected).read_all()
    check_columns(len(table.schema))
    if len(set(names := table.schema.names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The table has more than one column named {twice!r}; rename all but one.")
    return table


def stream(
    data: Any, encoding: str | None = None, expected: Sequence[Feature] = (), only_expected: bool = False
) -> pa.RecordBatchReader:
    """Return the rows in order, a batch at a time. `only_expected` lets other columns go unread."""
    name = ""
    if isinstance(data, str | os.PathLike):
        name, data = os.fspath(data), open_file(data, encoding)
    tested = {column.name for feature in expected for column in feature.columns}
    wanted = tested if only_expected else set()
    if isinstance(data, Untyped):
        data = data.renamed_for(expected)
        chosen = data.spellings(expected, wanted or data.schema.names)
        batches = (typed(batch, chosen) for batch in data.batches())
        return pa.RecordBatchReader.from_batches(typed_schema(data.schema, chosen), batches)
    if isinstance(data, ds.Dataset):
        return _scan(data, _columns_to_read(data.schema.names, wanted), name or "the dataset")
    if _is_pandas(data):
        return _from_pandas(data, wanted, tested).to_reader()
    if isinstance(data, pa.RecordBatchReader):
        return data
    if hasattr(data, "collect_batches"):  # a Polars LazyFrame
        data = data.collect()
    try:
        if isinstance(data, Mapping | list):
            data = pa.table(data) if isinstance(data, Mapping) else pa.Table.from_struct_array(pa.array(data))
        return data.to_reader() if isinstance(data, ds.Scanner) else pa.RecordBatchReader.from_stream(data)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"This {type(data).__name__} cannot be read as a table; pass Arrow data, a pandas or Polars "
            "frame, a DuckDB relation or a file's path."
        ) from error


def open_file(name: PathName, encoding: str | None) -> Untyped | ds.Dataset:
    """Open a file, or all the files of a folder or a glob, as one table."""
    if is_lakehouse_table(path := Path(os.path.expanduser(name))):
        return spilled(live_rows(path))
    kind, paths = files_of(name)
    with reading(name):
        if kind in ("parquet", "ipc"):
            return _open_dataset(kind, paths, name)
        parts = [_open_part(kind, path, encoding) for path in paths]
    first = parts[0]
    for part in parts:
        if set(part.schema) != set(first.schema):
            raise InputError(
                f"{part.name!r} has other columns than {first.name!r}; give files that are alike."
            )
    if not len(first.schema):
        raise InputError(f"{first.name!r} is empty; give a file with some rows.")

    def read() -> Iterator[pa.RecordBatch]:
        return (batch.select(first.schema.names) for part in parts for batch in part.read())

    return replace(first, name=os.fspath(name), read=_read_once_if_small(read))


def _read_once_if_small(
    read: Callable[[], Iterator[pa.RecordBatch]],
) -> Callable[[], Iterator[pa.RecordBatch]]:
    """Keep a small file's batches from the pass that finds its types, so that it is parsed only once."""
    kept: list[pa.RecordBatch] = []

    def read_and_keep() -> Iterator[pa.RecordBatch]:
        batches, size = [], 0
        for batch in read():
            batches.append(batch)
            if (size := size + batch.nbytes) > _KEPT_BYTES:
                batches.clear()
            yield batch
        kept[:] = batches

    return lambda: iter(kept) if kept else read_and_keep()


def _open_part(kind: Format, path: Path, encoding: str | None) -> Untyped:
    if kind == "library":
        return _open_library(path)
    if kind == "json":
        chunks = partial(jsonl.read_records, path, text_opener(path, encoding))
        schema = jsonl.schema_of(chunks())
        return Untyped(str(path), schema, lambda: (jsonl.batch_of(chunk, schema) for chunk in chunks()), kind)
    grid = largest_sheet(path) if kind == "workbook" else Delimited.of(path, text_opener(path, encoding))
    layout = Layout.of(grid)
    return Untyped(str(path), layout.schema, layout.batches, kind=kind, delimiter=grid.delimiter)


def _open_library(path: Path) -> Untyped:
    """Read the tracks of a property list, as iTunes and Music export their library."""
    try:
        tracks = list(plistlib.loads(path.read_bytes())["Tracks"].values())
        schema = jsonl.schema_of([tracks])
    except (ValueError, LookupError, TypeError, AttributeError, ExpatError):
        raise InputError(f"{str(path)!r} is no library of iTunes or Music; save its rows as CSV.") from None
    return Untyped(str(path), schema, lambda: [jsonl.batch_of(tracks, schema)], "library")


def _open_dataset(kind: Format, paths: list[Path], name: PathName) -> Untyped | ds.Dataset:
    """Open files as one dataset, with the columns of them all and of ``year=2024`` folders."""
    if kind == "ipc" and len(paths) == 1 and pa.input_stream(paths[0]).read(6) != b"ARROW1":
        schema = pa.ipc.open_stream(pa.input_stream(paths[0])).schema
        return Untyped(str(paths[0]), schema, lambda: pa.ipc.open_stream(pa.input_stream(paths[0])), "ipc")
    files = [os.path.abspath(path) for path in paths]
    root = os.path.abspath(name) if os.path.isdir(name) else os.path.commonpath(map(os.path.dirname, files))
    options = {"format": kind, "partitioning": "hive", "partition_base_dir": root}
    dataset = ds.dataset(files, **options)
    if len(files) == 1:
        return dataset
    schemas = [dataset.schema, *(fragment.physical_schema for fragment in dataset.get_fragments())]
    return ds.dataset(files, pa.unify_schemas(schemas, promote_options="permissive"), **options)


def _scan(dataset: ds.Dataset, columns: list[str] | None, name: str) -> pa.RecordBatchReader:
    scan = partial(
        dataset.scanner, columns=columns, batch_readahead=2, fragment_readahead=1, cache_metadata=False
    )

    def batches() -> Iterator[pa.RecordBatch]:  # It holds on to the dataset, which may own a temporary file.
        with reading(name):
            yield from scan().to_batches()

    return pa.RecordBatchReader.from_batches(scan().projected_schema, batches())


def _columns_to_read(names: Sequence[str], wanted: set[str]) -> list[str] | None:
    """Return the wanted columns. If one is absent, return None for all, so that a name can be suggested."""
    return [name for name in names if name in wanted] if wanted and wanted <= set(names) else None


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def _from_pandas(frame: Any, wanted: set[str], tested: set[str]) -> pa.Table:
    """Convert a frame, with a named index as a column and mixed values as text.

    A column that a rule tests and that holds only NaN gets no type, since pandas makes any such a float.
    """
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    names = list(map(str, frame.columns))
    kept = set(_columns_to_read(names, wanted) or names)
    places = [at for at, name in enumerate(names) if name in kept]
    columns = []
    for at in places:
        series = frame.iloc[:, at]
        try:
            empty = names[at] in tested and series.dtype == float and series.isna().all()
            columns.append(pa.nulls(len(series)) if empty else pa.array(series, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError):
            columns.append(pa.array(series.map(str, na_action="ignore"), pa.string(), from_pandas=True))
    return pa.table(columns, names=[names[at] for at in places])
