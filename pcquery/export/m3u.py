"""A concept's rows as an M3U playlist."""

import re
from dataclasses import replace

import pyarrow as pa

from pcquery.arrow.cells import column_type
from pcquery.curate.bound import BoundConcept
from pcquery.data.backends.base import ColumnReader
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.roles import PATHS, identifying_columns
from pcquery.data.ranked import by_score
from pcquery.errors import InputError
from pcquery.rules.text import printable

_MAX_TRACKS = 1_000_000
_PATH_NAMES = ("path", "file", "filename", "filepath", "file_path", "location", "url", "uri")
_AUDIO = re.compile(r"\.(mp3|flac|m4a|aac|ogg|opus|wav|aiff?|wma|ape|wv)$", re.IGNORECASE)


def playlist(bound: BoundConcept, path_column: str | None) -> str:
    """Extended M3U of today's rows, best first where there is a score."""
    column = resolve(path_column, bound.source.schema) if path_column else _path_column(bound)
    if pa.types.is_binary(bound.source.schema.field(column).type):
        raw = ColumnReader(pa.field(column, pa.binary()), bound.source.backend.dialect.reference(column))
        bound = replace(bound, source=replace(bound.source, stored=bound.source.stored | {column: raw}))
    elif column_type(bound.source.schema.field(column)) != "text":
        raise InputError(f"Column {column!r} does not hold text, so it cannot hold paths; name another.")
    selected, ranked = bound.members, bound.ranked
    if (count := selected.count()) > _MAX_TRACKS:
        raise InputError(
            f"{count:,} rows are past the limit of {_MAX_TRACKS:,} for a playlist; narrow the rule."
        )
    rows = by_score(selected, ranked, _MAX_TRACKS)[0] if ranked else bound.in_order(selected.head(None))
    lines = ["#EXTM3U"]
    for row, path in zip(bound.shown(rows), _paths(rows, column), strict=True):
        if not path or len(path.splitlines()) > 1 or path != path.strip("\r\n"):
            raise InputError(
                f"A playlist needs a path on one line for each row, and {row['title'] or row['key']!r} "
                f"has {path!r} in {column!r}; mend that row, or take it out with refine --remove."
            )
        lines += [f"#EXTINF:-1,{printable(row['title'])}", f"./{path}" if path.startswith("#") else path]
    return "\n".join(lines) + "\n"


def _paths(rows: pa.Table, column: str) -> list[str | None]:
    """Some programs keep a path as its bytes."""
    try:
        return rows[column].cast(pa.string()).to_pylist()
    except pa.ArrowInvalid:
        raise InputError(f"Column {column!r} has a path that is not UTF-8; rename that file.") from None


def _path_column(bound: BoundConcept) -> str:
    """The column of paths or links, by its contents or its name. Audio files outrank cover art."""
    kinds = identifying_columns(bound.sample)
    texts = [
        field.name
        for field in bound.source.schema
        if column_type(field) == "text" or pa.types.is_binary(field.type)
    ]
    found = [name for name in texts if kinds.get(name) == PATHS or name.lower() in _PATH_NAMES]
    audio = [
        name for name in found if any(_AUDIO.search(str(p)) for p in bound.sample[name][:50].to_pylist())
    ]
    if len(audio or found) != 1:
        cause = f"the table has several ({', '.join(map(repr, found))})" if found else "the table has none"
        raise InputError(
            f"A playlist needs one column of file paths or links, and {cause}; name it with --path-column."
        )
    return (audio or found)[0]
