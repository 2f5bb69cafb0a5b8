"""A concept's records as JSON values, and back.

The JSON mirrors the dataclasses field by field, and msgspec checks it against their annotations. A
keyword-only field may be absent, and then has its default: that is how a format gains a field.
"""

import json
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, reduce
from math import isfinite
from operator import or_
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import msgspec

from pcquery.concept.labels import Hashed
from pcquery.concept.validity import DamageError

_MICROSECOND = timedelta(microseconds=1)

# Values that JSON has no word for are written as {"date": "1990-04-25"}. A datetime is also a date.
_TAGGED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "microseconds": (timedelta, lambda span: str(span // _MICROSECOND), lambda n: int(n) * _MICROSECOND),
    "hash": (Hashed, lambda cell: cell.digest, Hashed),
}
_TaggedValue = msgspec.defstruct("value", [(tag, str, "") for tag in _TAGGED], forbid_unknown_fields=True)
_TaggedFloat = msgspec.defstruct("number", [("float", str)], forbid_unknown_fields=True)
_TaggedDate = msgspec.defstruct("day", [("date", str)], forbid_unknown_fields=True)


def to_json_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int | dict) or (isinstance(value, float) and isfinite(value)):
        return value
    if isinstance(value, tuple | list):
        return [to_json_value(item) for item in value]
    if is_dataclass(value) and not isinstance(value, Hashed):
        members = {
            field.name: to_json_value(getattr(value, field.name))
            for field in _stored_fields(value)
            if getattr(value, field.name) or not field.metadata.get("only_if_set")
        }
        return {"kind": value.kind, **members} if hasattr(value, "kind") else members
    for tag, (kind, write, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    return to_json_value(value.item())  # It is a numpy number.


def _stored_fields(record: Any) -> list[Field]:
    return [field for field in fields(record) if field.metadata.get("stored", True)]


def from_json_value(node: Any, annotation: Any) -> Any:
    """Convert a JSON value to the annotated type, or raise a `DamageError` that says where it is wrong."""
    try:
        json.dumps(node, ensure_ascii=False).encode()  # Half a surrogate pair is JSON, but no text.
        return _built(msgspec.convert(node, _schema(annotation)))
    except msgspec.ValidationError as error:
        raise DamageError(str(error)[:200].replace("`", "'")) from None
    except (ValueError, ArithmeticError, LookupError, SystemError):  # A huge number gives the last.
        raise DamageError("it holds a value that cannot be read") from None


@cache
def _schema(annotation: Any) -> Any:
    """Return the msgspec type of an annotation's JSON. A dataclass becomes a Struct that knows its
    `record`.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is tuple:
        return origin[tuple(map(_schema, arguments))]
    if origin is UnionType:
        if Decimal in arguments:  # This is the union of all values that a cell can have.
            return str | bool | int | float | _TaggedValue | (None if type(None) in arguments else str)
        return reduce(or_, map(_schema, arguments))
    if annotation is float:
        return float | _TaggedFloat
    if annotation is date:
        return _TaggedDate
    if not (isinstance(annotation, type) and is_dataclass(annotation)):
        return annotation
    hints = get_type_hints(annotation)
    members: list[Any] = []
    for field in _stored_fields(annotation):
        required = field.name, _schema(hints[field.name])
        members.append((*required, msgspec.UNSET) if field.kw_only is True else required)
    tag: Any = {"tag_field": "kind", "tag": annotation.kind} if hasattr(annotation, "kind") else {}
    return msgspec.defstruct(
        annotation.__name__,
        members,
        kw_only=True,
        forbid_unknown_fields=True,
        namespace={"record": annotation},
        **tag,
    )


def _built(node: Any) -> Any:
    """Turn what msgspec accepted into dataclasses and values."""
    if isinstance(node, tuple):
        return tuple(map(_built, node))
    if isinstance(node, _TaggedValue | _TaggedFloat | _TaggedDate):
        [value] = [_TAGGED[tag][2](text) for tag, text in msgspec.structs.asdict(node).items() if text]
        return value
    if not hasattr(node, "record"):
        return node
    given = {field.name: getattr(node, field.name) for field in _stored_fields(node.record) if field.init}
    return node.record(**{name: _built(each) for name, each in given.items() if each is not msgspec.UNSET})
