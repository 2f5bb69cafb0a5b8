"""A concept in another tool's format. A format that cannot say the rule refuses it."""

import json
import re
from collections.abc import Mapping

from pcquery.arrow.cells import column_type, present
from pcquery.concept.concept import Concept
from pcquery.errors import InputError, suggestion
from pcquery.export.navidrome import criteria
from pcquery.features.roles import PATHS, identifying_columns, resolve
from pcquery.logic.wording import printable
from pcquery.review.bound import Subject
from pcquery.sqlgen.dialects import dialect_named
from pcquery.sqlgen.names import split_name
from pcquery.sqlgen.statements import where_sql

_MOST_TRACKS = 1_000_000
_PATH_NAMES = ("path", "file", "filename", "filepath", "file_path", "location", "url", "uri")
_AUDIO = re.compile(r"\.(mp3|flac|m4a|aac|ogg|opus|wav|aiff?|wma|ape|wv)$", re.IGNORECASE)


def dbt_model(concept: Concept, dialect: str, table: str | None) -> str:
    """The SELECT, from ``ref()`` of the table's own name. No value can start a Jinja tag."""
    model = split_name(table or concept._table())[-1]
    where = re.sub(r"\{(?=[{%#])", "{{ '{' }}", where_sql(concept.rule, dialect_named(dialect)))
    return (
        f"{{{{ config(materialized='view') }}}}\n\nSELECT *\nFROM {{{{ ref({model!r}) }}}}\nWHERE {where}\n"
    )


def smart_playlist(concept: Concept, name: str, fields: Mapping[str, str]) -> str:
    tested = [column.name for column in concept.rule.columns]
    for column in fields.keys() - set(tested):
        raise InputError(f"The rule does not test a column {column!r}; {suggestion(column, tested)}")
    playlist = {
        "name": name,
        "comment": " ".join(str(concept).split()),
        "all": criteria(concept.rule, fields),
    }
    return json.dumps(playlist, indent=2, ensure_ascii=False) + "\n"


def playlist(subject: Subject, path_column: str | None) -> str:
    """Extended M3U of the rows selected today."""
    column = resolve(path_column, subject.source.schema) if path_column else _path_column(subject)
    if column_type(subject.source.schema.field(column)) != "text":
        raise InputError(f"Column {column!r} does not hold text, so it cannot hold paths; name another.")
    selected = subject.source.within(subject.rule)
    if (count := selected.count()) > _MOST_TRACKS:
        raise InputError(
            f"{count:,} rows are past the limit of {_MOST_TRACKS:,} for a playlist; narrow the rule."
        )
    rows = subject.in_order(selected.sample(_MOST_TRACKS))
    lines = ["#EXTM3U"]
    for row, path in zip(subject.shown(rows), present(rows[column]).to_pylist(), strict=True):
        if not path or len(path.splitlines()) > 1 or path != path.strip("\r\n"):
            raise InputError(
                f"A playlist needs a path on one line for each row, and {row['title'] or row['key']!r} "
                f"has {path!r} in {column!r}; mend that row, or take it out with refine --remove."
            )
        lines += [f"#EXTINF:-1,{printable(row['title'])}", f"./{path}" if path.startswith("#") else path]
    return "\n".join(lines) + "\n"


def _path_column(subject: Subject) -> str:
    """The column of paths or links, by its contents or its name. Audio files outrank cover art."""
    kinds = identifying_columns(subject.sample)
    texts = [field.name for field in subject.source.schema if column_type(field) == "text"]
    found = [name for name in texts if kinds.get(name) == PATHS or name.lower() in _PATH_NAMES]
    audio = [
        name for name in found if any(_AUDIO.search(p or "") for p in subject.sample[name][:50].to_pylist())
    ]
    if len(audio or found) != 1:
        cause = f"the table has several ({', '.join(map(repr, found))})" if found else "the table has none"
        raise InputError(
            f"A playlist needs one column of file paths or links, and {cause}; name it with --path-column."
        )
    return (audio or found)[0]
