"""Many concepts at once: one for each value of a column of the examples, or for each list in a folder."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.data.examples.finding import scalars
from pcquery.data.examples.lists import LINE, PLAYLIST_SUFFIXES, read_entries
from pcquery.data.examples.matching import declared_links
from pcquery.data.profile.column_names import resolve
from pcquery.data.source import Source
from pcquery.errors import InputError, PCQueryError
from pcquery.files.paths import format_of
from pcquery.learning.pipeline import learn_from
from pcquery.learning.request import GivenExamples
from pcquery.notices import listening, option, progress, warn
from pcquery.rules.text import counted, folded, printable

MAX_SEGMENTS = 200


def segment_key(name: Any) -> str:
    """Fold a name, so that those which differ only in letter case, spaces or a final full stop are one."""
    return folded(str(name)).rstrip(".")


def segments_of(given: Any, by: str | None, source: Source, encoding: str | None) -> dict[Any, Any]:
    """Return each segment's examples, by its name."""
    if files := _lists_in(given):
        return {path.stem: path for path in files}
    if by is None:
        raise InputError(
            f"Segments need a column of the examples that names them; give it as {option('by', ...)}."
        )
    table = read_entries(given, [*source.schema.names, by], "example", encoding)
    if not isinstance(table, pa.Table) or len({*table.schema.names} - {LINE}) < 2:
        raise InputError(f"The examples need a column {by!r} beside the one that names each row; add it.")
    column, spelled = resolve(by, table.schema), dict[str, Any]()
    places: dict[Any, list[int]] = {}
    for place, cell in enumerate(scalars(table[column]).to_pylist()):
        if cell is not None and (plain := segment_key(cell)):
            name = spelled.setdefault(plain, cell.strip() if isinstance(cell, str) else cell)
            places.setdefault(name, []).append(place)
    if blank := len(table) - sum(map(len, places.values())):
        warn(f"The column {column!r} is empty for {counted(blank, 'example')}, so no segment has them.")
    return {name: table.drop_columns(column).take(places[name]) for name in sorted(places)}


def learn_each(
    source: Source, given: GivenExamples, by: str | None, options: Options
) -> Iterator[tuple[Any, Concept | PCQueryError]]:
    """Yield each segment with its concept, or with why it has none. The table is sampled only once."""
    segments = segments_of(given.positives, by, source, given.encoding)
    if not 0 < len(segments) <= MAX_SEGMENTS:
        raise InputError(
            f"The examples have {counted(len(segments), 'segment')}; give from 1 to {MAX_SEGMENTS}, "
            "each with a few rows."
        )
    origin, source = given.rereadable_source(), source.remembering()
    named = [name for name in source.schema.names if by and folded(name) == folded(by)]
    options = replace(options, exclude=(*options.exclude, *named))
    tables = (*given.tables, given.positives.name) if isinstance(given.positives, Source) else given.tables
    given = replace(given, tables=tables, foreign_keys=tuple(declared_links(given.positives, source)))
    for number, (name, positives) in enumerate(segments.items(), 1):
        progress(f"Segment {number} of {len(segments)}: {printable(str(name))}")
        own = (
            origin and replace(origin, by=by, segment=str(name)) if isinstance(positives, pa.Table) else None
        )
        outcome: Concept | PCQueryError
        with listening() as notices:
            try:
                outcome = learn_from(source, replace(given, positives=positives, source=own), options)
            except PCQueryError as error:
                outcome = error
        for warning in notices.warnings:
            warn(f"{printable(str(name))}: {warning}")
        yield name, outcome


def overlaps(source: Source, concepts: dict[Any, Concept]) -> dict[Any, dict[Any, int]]:
    """Count how many of each rule's rows each other rule selects too."""
    names, found = list(concepts), {name: dict[Any, int]() for name in concepts}
    for place, name in enumerate(names[:-1]):
        later = names[place + 1 :]
        counts = source.within(concepts[name].rule).counts([concepts[other].rule for other in later])
        for other, count in zip(later, counts, strict=True):
            found[name][other] = found[other][name] = count
    return found


def _lists_in(given: Any) -> list[Path]:
    """Return the lists of examples in a folder. A folder of Parquet files is one table, and has none."""
    if not (isinstance(given, str | os.PathLike) and os.path.isdir(given)):
        return []
    paths = sorted(path for path in Path(given).iterdir() if path.is_file() and path.name[0] not in "._~")
    lists = [
        path
        for path in paths
        if path.suffix.lower() in PLAYLIST_SUFFIXES or format_of(path) in ("text", "workbook", "json")
    ]
    if len({path.stem for path in lists}) < len(lists):
        raise InputError(f"Two lists in {os.fspath(given)!r} differ only in their suffix; rename one.")
    return lists
