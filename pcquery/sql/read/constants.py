"""The constants of a hand-written condition, as values of the feature that they are compared with."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.columns import Value
from pcquery.rules.rule import Feature
from pcquery.sql.nodes import Node

_UNITS = {"millisecond": "0.001", "second": "1", "minute": "60", "hour": "3600", "day": "86400"}


def read_value(node: Node, feature: Feature) -> Value:
    constant = read_constant(node)
    expression = feature.expression
    for value in expression.domain:  # such as 'Sunday'
        if constant == expression.spelled(value):
            return value
    kind = "iso" if feature.is_iso_date else feature.type
    try:
        return _READERS[kind](constant)
    except (ValueError, TypeError, ArithmeticError, KeyError):
        held = "dates" if kind == "iso" else f"{kind} values"
        step = "put it in single quotes" if kind == "text" else "correct it"
        raise InputError(
            f"Column {feature.expression.label!r} holds {held}, and {node.sql('duckdb')!r} is none; {step}."
        ) from None


def read_constant(node: Node) -> str | bool | Decimal:
    """A constant as it was written, whatever it was cast to."""
    node = node.unnest()
    if isinstance(node, exp.Null):
        raise InputError("Nothing equals NULL; test for a missing value with IS NULL.")
    if isinstance(node, exp.Boolean) or node.is_string:
        return node.this
    if isinstance(node, exp.Literal):
        return Decimal(node.this)
    if isinstance(node, exp.Neg) and isinstance(number := read_constant(node.this), Decimal):
        return number.copy_negate()
    if isinstance(node, exp.Cast) and not node.to.is_type(*exp.DataType.INTEGER_TYPES):
        return read_constant(node.this)
    if isinstance(node, exp.Interval):
        return f"{read_constant(node.this)} {node.text('unit')}"
    if isinstance(node, exp.DPipe):
        return "".join(str(read_constant(part)) for part in node.flatten())
    if isinstance(node, exp.Chr) and node.expressions[0].is_int and 0 <= node.expressions[0].to_py() < 0xD800:
        return chr(node.expressions[0].to_py())
    raise InputError(
        f"A rule cannot hold {node.sql('duckdb')[:80]!r}; write out the value that it stands for."
    )


def _text(constant: Any) -> str:
    if not isinstance(constant, str):
        raise TypeError
    return constant


def _boolean(constant: Any) -> bool:
    return {"true": True, "false": False, "1": True, "0": False}[str(constant).lower()]


def _float(constant: Any) -> float:
    if isinstance(constant, bool) or math.isnan(value := float(constant)):
        raise ValueError
    return value


def _decimal(constant: Any) -> Decimal:
    if not abs(_float(constant)) < 1e39:
        raise ValueError
    return Decimal(constant)


def _integer(constant: Any) -> int | float:
    number = _decimal(constant)
    return int(number) if number == number.to_integral_value() else float(number)


def _iso(constant: Any) -> str:
    if not re.match(r"\d{4}", str(constant)):
        raise ValueError
    return str(constant)


def _date(constant: Any) -> date:
    moment = _timestamp(constant)
    if moment.time() != time.min:
        raise ValueError
    return moment.date()


def _timestamp(constant: Any) -> datetime:
    return _instant(constant).replace(tzinfo=None)


def _instant(constant: Any) -> datetime:
    """Without an offset it is in UTC, so that the rule means the same everywhere."""
    moment = datetime.fromisoformat(_text(constant))
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _duration(constant: Any) -> timedelta:
    words = _text(constant).lower().split()
    if len(words) == 1:
        hours, minutes, seconds = words[0].split(":")
        words = [hours, "hour", minutes, "minute", seconds, "second"]
    parts = zip(words[::2], words[1::2], strict=True)
    total = sum(Decimal(count) * Decimal(_UNITS[unit.removesuffix("s")]) for count, unit in parts)
    return timedelta(microseconds=int(total * 10**6))


_READERS: dict[str, Callable[[Any], Value]] = {
    "text": _text,
    "boolean": _boolean,
    "integer": _integer,
    "float32": _float,
    "float64": _float,
    "decimal": _decimal,
    "iso": _iso,
    "date": _date,
    "timestamp": _timestamp,
    "timestamptz": _instant,
    "time": lambda constant: time.fromisoformat(_text(constant)),
    "duration": _duration,
}
