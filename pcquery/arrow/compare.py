"""Compare a column exactly with Python values, even with those that its type cannot hold."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.rules.columns import Value, as_datetime

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_INFINITY = Fraction(10**400)  # stands in for infinity


def beyond(array: pa.Array, bound: Value, *, above: bool, inclusive: bool) -> pa.Array:
    """Tell which cells lie above, or below, a bound. A null gives null, and NaN gives false."""
    edge, inclusive = _representable_bound(bound, array.type, above, inclusive)
    strict, or_equal = (pc.greater, pc.greater_equal) if above else (pc.less, pc.less_equal)
    return (or_equal if inclusive else strict)(_as_counts(array, edge.type), edge)


def among(array: pa.Array, values: tuple[Value, ...]) -> pa.Array:
    """Tell which cells equal one of the values. The answer is never null."""
    if not values:
        return pa.repeat(False, len(array))
    members = _members(tuple(values), array.type)
    return pc.is_in(_as_counts(array, members.type), members)


@lru_cache(maxsize=1024, typed=True)  # a stream asks again for every batch
def _representable_bound(
    bound: Value, kind: pa.DataType, above: bool, inclusive: bool
) -> tuple[pa.Scalar, bool]:
    """Return a bound that the type can hold and that parts the same cells, and if it is inclusive."""
    if not _is_counted(kind):
        return _nearest([bound], kind)[0], inclusive
    steps, counter = _in_steps(bound, kind), _count_type(kind)
    least, most = _limits(counter)
    if above:
        edge = math.ceil(steps) if inclusive else math.floor(steps) + 1
    else:
        edge = math.floor(steps) if inclusive else math.ceil(steps) - 1
    return _from_steps([min(max(edge, least), most)], counter)[0], edge <= most if above else edge >= least


@lru_cache(maxsize=256)
def _members(values: tuple[Value, ...], kind: pa.DataType) -> pa.Array:
    if _is_counted(kind):
        steps, (least, most) = [_in_steps(value, kind) for value in values], _limits(_count_type(kind))
        whole = [int(step) for step in steps if step.denominator == 1 and least <= step <= most]
        return _from_steps(whole, _count_type(kind))
    zeros = (0.0, -0.0) if pa.types.is_floating(kind) and 0 in values else ()  # equal, but hashed apart
    return _nearest(values + zeros, kind)


def _nearest(values: Sequence[Value], kind: pa.DataType) -> pa.Array:
    if not pa.types.is_floating(kind):
        return pa.array(values, kind)
    with np.errstate(over="ignore"):
        return pa.array(np.array([float(str(value)) for value in values], kind.to_pandas_dtype()))


def _is_counted(kind: pa.DataType) -> bool:
    """Tell whether every cell is a whole number of some step: one, a cent, a day or a microsecond."""
    return pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind)


def _count_type(kind: pa.DataType) -> pa.DataType:
    return (pa.int32() if kind.bit_width == 32 else pa.int64()) if pa.types.is_temporal(kind) else kind


def _as_counts(array: pa.Array, counter: pa.DataType) -> pa.Array:
    return array if array.type == counter else array.view(counter)


def _limits(kind: pa.DataType) -> tuple[int, int]:
    if pa.types.is_decimal(kind):
        return 1 - 10**kind.precision, 10**kind.precision - 1
    if pa.types.is_unsigned_integer(kind):
        return 0, 2**kind.bit_width - 1
    return -(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1


def _from_steps(steps: Sequence[int], kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(kind):
        return pa.array([Decimal(f"{step}e{-kind.scale}") for step in steps], kind)
    return pa.array(steps, kind)


def _in_steps(value: Value, kind: pa.DataType) -> Fraction:
    """Count a value in the steps of a type. As in SQL, a float means the decimal that it prints as."""
    if isinstance(value, date | time | timedelta):
        seconds = Fraction(_since_zero(value) // timedelta(microseconds=1), 10**6)
        if pa.types.is_date(kind):
            return seconds / 86_400 if kind == pa.date32() else seconds * 1000
        return seconds * _PER_SECOND[kind.unit]
    if value in (math.inf, -math.inf):
        return _INFINITY if value == math.inf else -_INFINITY
    number = Fraction(str(value) if isinstance(value, float) else value)
    return number * Fraction(10) ** (kind.scale if pa.types.is_decimal(kind) else 0)


def _since_zero(value: date | time | timedelta) -> timedelta:
    if isinstance(value, timedelta):
        return value
    moment = datetime.combine(date(1970, 1, 1), value) if isinstance(value, time) else as_datetime(value)
    return moment - datetime(1970, 1, 1, tzinfo=UTC if moment.tzinfo else None)
