"""Export a concept for music players: its rows as an M3U playlist, or its rule as a Navidrome smart playlist.

Navidrome tests its own fields, not a table's columns. It stores most unknown numbers as 0, has no "at least",
and counts a song without a tag as one whose tag "is not" anything. A condition that cannot be said exactly in
those terms is refused by name.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from math import ceil, floor, isinf
from typing import Any, assert_never

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.concept.concept import Concept
from pcquery.concept.ranking import ranking_text
from pcquery.curate.bound import BoundConcept
from pcquery.data.backends.base import ColumnReader
from pcquery.data.fetching import by_score
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.roles import PATHS, identifying_columns
from pcquery.errors import InputError, suggestion
from pcquery.notices import current_reader, operation, option, warn
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import Linked, ParsedDate, ParsedNumber, SplitText, StoredColumn
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import printable
from pcquery.rules.wording import describe

_MAX_TRACKS = 1_000_000
_PATH_NAMES = ("path", "file", "filename", "filepath", "file_path", "location", "url", "uri")
_AUDIO = re.compile(r"\.(mp3|flac|m4a|aac|ogg|opus|wav|aiff?|wma|ape|wv)$", re.IGNORECASE)

Criterion = dict[str, Any]
_UNKNOWN_IS_ZERO = {"year", "originalyear", "releaseyear", "tracknumber", "discnumber"}
_UNKNOWN_IS_NULL = {"bpm", "bitdepth"}  # since 0.63; before, 0
_RATINGS = {"rating", "albumrating", "artistrating", "averagerating"}
_MOST_STARS = 5
_NUMBER_FIELDS = {
    *_UNKNOWN_IS_ZERO, *_UNKNOWN_IS_NULL, *_RATINGS, "duration", "bitrate", "samplerate", "channels", "size",
    "playcount", "albumplaycount", "artistplaycount", "library_id",
}  # fmt: skip
_FLAG_FIELDS = {"loved", "albumloved", "artistloved", "compilation", "hascoverart"}
_TEXT_FIELDS = {  # where an unknown text is empty
    "title", "album", "filepath", "filetype", "codec", "comment", "lyrics", "discsubtitle", "albumcomment",
    "catalognumber", "explicitstatus", "sorttitle", "sortalbum", "sortartist", "sortalbumartist",
    "mbz_album_id", "mbz_album_artist_id", "mbz_artist_id", "mbz_recording_id", "mbz_release_track_id",
    "mbz_release_group_id",
}  # fmt: skip
_ROLES = (
    "composer", "conductor", "lyricist", "arranger", "producer", "director", "engineer", "mixer", "remixer",
    "djmixer", "performer",
)  # fmt: skip
_SEPARATORS = {  # Navidrome splits a field's text into several values wherever its pattern matches.
    **dict.fromkeys(("genre", "mood"), "[;/,]"),
    **dict.fromkeys(("artist", "albumartist"), r"(?i) (?:/|feat[.]?|ft[.]?) |; "),
    **dict.fromkeys(_ROLES, "[;/]"),
    "releasetype": ",",
}
_TAG_FIELDS = {
    *_SEPARATORS, "grouping", "recordlabel", "language", "key", "isrc", "media", "releasecountry",
    "releasestatus", "albumversion", "subtitle", "work", "movementname", "script", "license", "copyright",
    "barcode", "asin", "encodedby", "encodersettings", "website",
}  # fmt: skip
_FIELDS = _NUMBER_FIELDS | _FLAG_FIELDS | _TEXT_FIELDS | _TAG_FIELDS
_CUSTOM = "tag:"  # marks a tag that the user has added to Navidrome's configuration
_ALIASES = {
    "tempo": "bpm", "style": "genre", "plays": "playcount", "starred": "loved", "path": "filepath",
    "trackname": "title", "albumname": "album", "artistname": "artist",
}  # fmt: skip


def playlist(bound: BoundConcept, path_column: str | None) -> str:
    """Write today's rows as extended M3U, best first if there is a score."""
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
                f"has {path!r} in {column!r}; mend that row, or take it out with "
                f"{operation('refine', remove=...)}."
            )
        lines += [f"#EXTINF:-1,{printable(row['title'])}", f"./{path}" if path.startswith("#") else path]
    return "\n".join(lines) + "\n"


def _paths(rows: pa.Table, column: str) -> list[str | None]:
    """Read the paths as text. Some programs keep a path as its bytes."""
    try:
        return rows[column].cast(pa.string()).to_pylist()
    except pa.ArrowInvalid:
        raise InputError(f"Column {column!r} has a path that is not UTF-8; rename that file.") from None


def _path_column(bound: BoundConcept) -> str:
    """Find the column of paths or links by its contents or its name. Audio files outrank cover art."""
    kinds = identifying_columns(bound.sample)
    schema = bound.source.schema
    texts = [field.name for field in schema if column_type(field) == "text" or pa.types.is_binary(field.type)]
    found = [name for name in texts if kinds.get(name) == PATHS or name.lower() in _PATH_NAMES]
    head = bound.sample[:50]
    audio = [name for name in found if any(_AUDIO.search(str(path)) for path in head[name].to_pylist())]
    if len(audio or found) != 1:
        cause = f"the table has several ({', '.join(map(repr, found))})" if found else "the table has none"
        raise InputError(
            f"A playlist needs one column of file paths or links, and {cause}; "
            f"name it with {option('path_column', ...)}."
        )
    return (audio or found)[0]


def smart_playlist(concept: Concept, name: str, fields: Mapping[str, str]) -> str:
    """Write the text of an .nsp file. `fields` names the field of a column whose name does not tell."""
    if concept.ranking.changes_rows:
        raise InputError(
            f"A smart playlist cannot rank rows or name examples, so it cannot hold "
            f"{ranking_text(concept.ranking)}; export m3u, or a view of just the rule."
        )
    if concept.ranking.ranked:
        warn("A smart playlist cannot rank, so it has the rule's rows in no set order; m3u comes best first.")
    tested = [column.name for column in concept.rule.inputs]
    for column in fields.keys() - set(tested):
        raise InputError(f"The rule does not test a column {column!r}; {suggestion(column, tested)}")
    comment = " ".join(str(concept).split())
    playlist = {"name": name, "comment": comment, "all": criteria(concept.rule, fields)}
    return json.dumps(playlist, indent=2, ensure_ascii=False) + "\n"


def criteria(rule: Rule, fields: Mapping[str, str]) -> list[Criterion]:
    """Translate a rule into the playlist's ``all`` list."""
    if not rule.clauses or not all(rule.clauses):
        raise InputError("A smart playlist needs a condition, and this rule has none; export it as m3u.")
    named = {feature.name: _navidrome_field(feature, fields) for feature in rule.features}

    def translated(condition: Condition) -> Criterion:
        return _criterion(rule.feature(condition.feature), named[condition.feature], condition)

    return [_group("any", list(map(translated, clause))) for clause in rule.clauses]


def _navidrome_field(feature: Feature, fields: Mapping[str, str]) -> str:
    """Find the Navidrome field for a feature. Only a stored column, or a reading of it, can have one."""
    expression = feature.expression
    cell = expression.of if isinstance(expression, SplitText | ParsedDate | ParsedNumber) else expression
    if not isinstance(cell, StoredColumn):
        step = f"with {option('plain', True)} and no {option('derive')} or {option('rolling')}"
        if isinstance(expression, Linked):
            step = f"without {option('related')}"
        raise InputError(
            f"A smart playlist cannot test {expression.wording}; learn again {step}, or export as m3u."
        )
    column = cell.column
    if given := fields.get(column.name, "").lower():
        if given not in _FIELDS and not given.startswith(_CUSTOM):
            step = suggestion(given, _FIELDS, f"write {_CUSTOM}{given} if you have added that tag to it.")
            raise InputError(f"Navidrome has no field {given!r}; {step}")
        return given.removeprefix(_CUSTOM)
    name = "".join(filter(str.isalnum, column.name.lower()))
    for spelling in (name, name.removesuffix("s")):
        if (field := _ALIASES.get(spelling, spelling)) in _FIELDS:
            return field
    example = "COL=FIELD" if current_reader() == "shell" else {column.name: "FIELD"}
    raise InputError(
        f"Navidrome has no field like the column {column.name!r}, which the rule tests; name one with "
        f"{option('fields', example)}, learn without that column, or export as m3u."
    )


def _criterion(feature: Feature, field: str, condition: Condition) -> Criterion:
    """Translate one condition. A field that Navidrome lacks by default is taken to be a custom tag."""
    named, numeric = condition.constants, feature.type in NUMBER_TYPES
    textual = feature.role == "tags" or (feature.type == "text" and feature.role == "category")
    is_finite = not any(isinstance(value, float) and isinf(value) for value in named)
    if numeric and named and is_finite and field not in _FLAG_FIELDS | _TEXT_FIELDS | _TAG_FIELDS:
        return _number_criterion(feature, field, condition)
    if feature.type == "boolean" and named and field in _FLAG_FIELDS and not condition.missing:
        return _values_criterion(field, condition)
    if textual and named and field in _TEXT_FIELDS and feature.role != "tags":
        return _text_criterion(field, condition)
    holds_tags = field not in _NUMBER_FIELDS | _FLAG_FIELDS | _TEXT_FIELDS
    if textual and holds_tags and not isinstance(condition, Range):
        return _tags_criterion(feature, field, condition)
    words = describe(Rule.single(condition, feature))
    raise InputError(f"Navidrome's field {field!r} cannot say that {words}; export as m3u.")


def _values_criterion(field: str, condition: Condition) -> Criterion:
    operator, group = ("isNot", "all") if condition.excludes else ("is", "any")
    return _group(group, [{operator: {field: _json_value(value)}} for value in condition.constants])


def _text_criterion(field: str, condition: Condition) -> Criterion:
    test = _values_criterion(field, condition)
    if condition.missing == (condition.excludes != ("" in condition.constants)):
        return test
    if condition.missing:
        return _group("any", [test, {"is": {field: ""}}])
    return _group("all", [test, {"isNot": {field: ""}}])


def _tags_criterion(feature: Feature, field: str, condition: Condition) -> Criterion:
    _check_splitting(feature, field, list(map(str, condition.constants)))
    test = [_values_criterion(field, condition)] if condition.constants else []
    if condition.excludes:
        return _group("all", test if condition.missing else [*test, {"isPresent": {field: True}}])
    return _group("any", [*test, {"isMissing": {field: True}}] if condition.missing else test)


def _check_splitting(feature: Feature, field: str, named: list[str]) -> None:
    """Refuse a value that Navidrome would split, or would find as a piece of another that the table has."""
    if field not in _SEPARATORS:
        return
    for value in (*named, *map(str, feature.values)):
        pieces = [piece.strip() for piece in re.split(_SEPARATORS[field], value)]
        if len(pieces) > 1 and {value, *pieces} & {*named}:
            raise InputError(
                f"Navidrome splits the {field} {value!r} into several, so it would select other songs than "
                "the rule does; export as m3u."
            )


def _number_criterion(feature: Feature, field: str, condition: Condition) -> Criterion:
    if field in _RATINGS and (most := max(map(_json_value, condition.constants))) > _MOST_STARS:
        raise InputError(
            f"Navidrome's {field} goes up to {_MOST_STARS} stars, and the rule compares "
            f"{feature.expression.wording} with {most}; learn from a column in stars, or export as m3u."
        )
    match condition:
        case Range():
            test = _range_criterion(feature, field, condition)
        case OneOf() | NoneOf() | HasAny() | HasNone():
            test = _values_criterion(field, condition)
        case _:
            assert_never(condition)
    takes_zero = bool(simplify(Rule(((condition,), (OneOf(feature.name, (0,)),)), (feature,))).size)
    if field in _UNKNOWN_IS_NULL:  # a NULL fails every test, and an older release's 0 must too
        if condition.missing:
            return _group("any", [test, {"is": {field: 0}}, {"isMissing": {field: True}}])
        return _group("all", [test, {"gt": {field: 0}}]) if takes_zero else test
    if field not in _UNKNOWN_IS_ZERO and condition.missing and not takes_zero:
        raise InputError(f"Navidrome cannot tell a missing {field} from 0, as the rule must; export as m3u.")
    if field not in _UNKNOWN_IS_ZERO or takes_zero == condition.missing:
        return test
    if condition.missing:
        return _group("any", [test, {"is": {field: 0}}])
    return _group("all", [test, {"gt": {field: 0}}])


def _range_criterion(feature: Feature, field: str, condition: Range) -> Criterion:
    outside = condition.outside
    ends = (condition.low, True, condition.includes_low), (condition.high, False, condition.includes_high)
    sides = [
        _bound_criterion(feature, field, _json_value(bound), above != outside, inclusive != outside)
        for bound, above, inclusive in ends
        if bound is not None
    ]
    return _group("any" if outside else "all", sides)


def _bound_criterion(feature: Feature, field: str, bound: float, above: bool, inclusive: bool) -> Criterion:
    operator = "gt" if above else "lt"
    if not inclusive:
        return {operator: {field: bound}}
    if feature.type == "integer":
        return {operator: {field: ceil(bound) - 1 if above else floor(bound) + 1}}
    return {"any": [{operator: {field: bound}}, {"is": {field: bound}}]}


def _json_value(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value


def _group(kind: str, parts: list[Criterion]) -> Criterion:
    flat = [inner for part in parts for inner in part.get(kind, [part])]
    return flat[0] if len(flat) == 1 else {kind: flat}
