"""A rule as a Navidrome smart playlist.

Navidrome tests its own fields, not a table's columns. It stores an unknown number as 0, has no
"at least", and counts a song without a tag as one whose tag "is not" anything.
"""

from collections.abc import Mapping
from decimal import Decimal
from math import ceil, floor, isfinite
from typing import Any

from pcquery.errors import InputError
from pcquery.logic.atoms import constants
from pcquery.logic.columns import Column
from pcquery.logic.conditions import Condition, HasNone, NoneOf, OneOf, Range, Rule
from pcquery.logic.simplify import simplify
from pcquery.logic.wording import describe_condition

Criterion = dict[str, Any]

_UNKNOWN_IS_ZERO = {"year", "originalyear", "releaseyear", "bpm", "tracknumber", "discnumber"}
_NUMBERS = {*_UNKNOWN_IS_ZERO, "duration", "bitrate", "bitdepth", "channels", "size", "playcount", "rating"}
_FLAGS = {"loved", "compilation", "hascoverart"}
_TEXTS = {"title", "album", "filepath", "filetype", "comment"}
_TAGS = {"genre", "mood", "grouping", "recordlabel", "language", "artist", "albumartist", "composer"}
_ALIASES = {
    "tempo": "bpm", "style": "genre", "plays": "playcount", "starred": "loved", "path": "filepath",
    "trackname": "title", "albumname": "album", "artistname": "artist",
}  # fmt: skip


def criteria(rule: Rule, fields: Mapping[str, str]) -> list[Criterion]:
    """The playlist's ``all`` list. `fields` names the field of a column whose name does not tell."""
    if not rule.clauses or not all(rule.clauses):
        raise InputError("A smart playlist needs a condition, and this rule has none; export it as m3u.")
    named = {column.name: fields.get(column.name, "").lower() or _field(column) for column in rule.columns}
    return [
        _group("any", [_criterion(rule.column(c.column), named[c.column], c) for c in clause])
        for clause in rule.clauses
    ]


def _field(column: Column) -> str:
    name = "".join(filter(str.isalnum, column.name.lower()))
    for spelling in (name, name.removesuffix("s")):
        if (field := _ALIASES.get(spelling, spelling)) in _NUMBERS | _FLAGS | _TEXTS | _TAGS:
            return field
    raise InputError(
        f"Navidrome has no field like the column {column.name!r}, which the rule tests; name one with "
        "--field COL=FIELD, learn without that column, or export as m3u."
    )


def _criterion(column: Column, field: str, condition: Condition) -> Criterion:
    """A field that Navidrome does not have by default is taken to be a custom tag."""
    named, numeric = constants(condition), column.type in ("integer", "float32", "float64", "decimal")
    textual = column.role == "tags" or (column.type == "text" and column.role == "category")
    if numeric and named and field not in _FLAGS | _TEXTS | _TAGS and all(map(isfinite, named)):  # type: ignore[arg-type]
        return _number(column, field, condition)
    if column.type == "boolean" and named and field in _FLAGS and not condition.missing:
        return _values(field, condition)
    if textual and named and field in _TEXTS and column.role != "tags":
        return _values(field, condition)
    if textual and field not in _NUMBERS | _FLAGS | _TEXTS and not isinstance(condition, Range):
        return _tags(field, condition)
    raise InputError(
        f"Navidrome's field {field!r} cannot say that {describe_condition(condition)}; export as m3u."
    )


def _values(field: str, condition: Condition) -> Criterion:
    operator, group = ("isNot", "all") if isinstance(condition, NoneOf | HasNone) else ("is", "any")
    return _group(group, [{operator: {field: _plain(value)}} for value in constants(condition)])


def _tags(field: str, condition: Condition) -> Criterion:
    test = [_values(field, condition)] if constants(condition) else []
    if isinstance(condition, NoneOf | HasNone):
        return _group("all", test if condition.missing else [*test, {"isPresent": {field: True}}])
    return _group("any", [*test, {"isMissing": {field: True}}] if condition.missing else test)


def _number(column: Column, field: str, condition: Condition) -> Criterion:
    if isinstance(condition, Range):
        sides = []
        for bound, above, inclusive in (
            (condition.low, True, condition.includes_low),
            (condition.high, False, condition.includes_high),
        ):
            if bound is not None:
                sides.append(
                    _bound(
                        column,
                        field,
                        _plain(bound),
                        above != condition.outside,
                        inclusive != condition.outside,
                    )
                )
        test = _group("any" if condition.outside else "all", sides)
    else:
        test = _values(field, condition)
    takes_zero = _takes_zero(column, condition)
    if field not in _UNKNOWN_IS_ZERO and condition.missing and not takes_zero:
        raise InputError(f"Navidrome cannot tell a missing {field} from 0, as the rule must; export as m3u.")
    if field not in _UNKNOWN_IS_ZERO or takes_zero == condition.missing:
        return test
    return (
        _group("any", [test, {"is": {field: 0}}])
        if condition.missing
        else _group("all", [test, {"gt": {field: 0}}])
    )


def _bound(column: Column, field: str, bound: float, above: bool, inclusive: bool) -> Criterion:
    operator = "gt" if above else "lt"
    if not inclusive:
        return {operator: {field: bound}}
    if column.type == "integer":
        return {operator: {field: ceil(bound) - 1 if above else floor(bound) + 1}}
    return {"any": [{operator: {field: bound}}, {"is": {field: bound}}]}


def _takes_zero(column: Column, condition: Condition) -> bool:
    return bool(simplify(Rule(((condition,), (OneOf(column.name, (0,)),)), (column,))).size)


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value


def _group(kind: str, parts: list[Criterion]) -> Criterion:
    flat = [inner for part in parts for inner in part.get(kind, [part])]
    return flat[0] if len(flat) == 1 else {kind: flat}
