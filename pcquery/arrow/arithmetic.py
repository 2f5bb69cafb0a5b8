"""Calculate on Arrow arrays: the parts of dates, the days between them, and a user's formulas."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import by_value, present
from pcquery.arrow.strings import parse_times
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.expressions.dates import DateUnit
from pcquery.rules.expressions.formulas import Formula, Operand, Operation, Sizes, evaluated
from pcquery.rules.zones import offset

_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_KNOWN_DAYS = (-719_000, 2_932_000)  # those that Python's dates reach

_KERNELS = {
    "+": "add", "-": "subtract", "*": "multiply", "negate": "negate", "abs": "abs", "coalesce": "coalesce",
    "least": "min_element_wise", "greatest": "max_element_wise",
    "=": "equal", "<>": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal",
    "and": "and_kleene", "or": "or_kleene", "not": "invert", "is null": "is_null",
}  # fmt: skip


def date_part(part: DateUnit, moments: pa.Array, zone: str) -> pa.Array:
    """Extract one part from dates, timestamps or ISO text."""
    if part == "hour" and moments.type == pa.string():
        has_hour = pc.match_substring_regex(moments, r"^\d{4}-\d\d-\d\d[T ]\d\d:")
        return pc.if_else(has_hour, pc.utf8_slice_codeunits(moments, 11, 13), None).cast(pa.int64())
    moments = days_of(moments) if moments.type == pa.string() else _finite(moments)
    if zone:
        moments = _local_times(moments, zone)
    if part == "weekday":
        return pc.day_of_week(moments, count_from_zero=False)
    return pc.call_function(
        part, [moments.cast(pa.timestamp("s")) if pa.types.is_date(moments.type) else moments]
    )


def days_of(moments: pa.Array) -> pa.Array:
    """Return the date of each moment, in UTC if it has a zone."""
    if moments.type == pa.string():
        starts = pc.utf8_slice_codeunits(moments, 0, 10)
        whole = pc.if_else(pc.match_substring_regex(starts, r"^[12]\d{3}-\d\d-\d\d$"), starts, None)
        return by_value(whole, lambda texts: parse_times(texts, "%Y-%m-%d").cast(pa.date32()))
    moments = _finite(moments)
    if pa.types.is_timestamp(moments.type):
        moments = moments.cast(pa.timestamp(moments.type.unit))
    return moments.cast(pa.date32(), safe=False)


def _finite(moments: pa.Array) -> pa.Array:
    """Blank DuckDB's infinite dates, which arrive as the largest numbers that their type can hold."""
    bits = moments.type.bit_width
    counts = moments.view(pa.int32() if bits == 32 else pa.int64())
    return pc.if_else(pc.equal(pc.abs(counts), 2 ** (bits - 1) - 1), None, moments)


def days_between(first: pa.Array, last: pa.Array) -> pa.Array:
    return pc.days_between(days_of(first), days_of(last))


def _local_times(instants: pa.Array, zone: str) -> pa.Array:
    """Convert instants to the times in a zone. Arrow's own zones have no summer time after 2037."""
    naive = instants.cast(pa.timestamp(instants.type.unit))
    if zone == "UTC":
        return naive
    seconds = naive.fill_null(0).to_numpy().astype("M8[s]").astype(np.int64)
    seconds = seconds.clip(_KNOWN_DAYS[0] * _DAY, _KNOWN_DAYS[1] * _DAY)

    def offsets(times: np.ndarray) -> np.ndarray:
        return np.array(
            [offset(zone, _EPOCH + timedelta(seconds=second)) for second in times.tolist()], np.int64
        )

    days, places = np.unique(seconds // _DAY, return_inverse=True)
    ahead = offsets(days * _DAY)[places]
    changing = ahead != offsets((days + 1) * _DAY)[places]
    ahead[changing] = offsets(seconds[changing])
    return pc.add(naive, pa.array(ahead, pa.duration("s")))


def formula_values(formula: Formula, read: Callable[[Operand], pa.Array], rows: int) -> pa.Array:
    """Evaluate a formula for each row. `read` gives the values of a cell."""

    def apply(step: Operation, given: list[pa.Array]) -> pa.Array:
        match step.operator:
            case "read":
                assert step.operand is not None
                cells = read(step.operand)
                return bounded(cells, formula.sizes) if step.operand.type in NUMBER_TYPES else cells
            case "constant":
                kind = pa.string() if isinstance(step.constant, str) else pa.float64()
                return pa.repeat(pa.scalar(step.constant, kind), rows)
            case "/":
                return pc.divide(given[0], pc.if_else(pc.equal(given[1], 0), None, given[1]))
            case "if":
                return pc.if_else(given[0].fill_null(False), given[1], given[2])
            case "length":
                return pc.utf8_length(given[0]).cast(pa.float64())
            case "days":
                return days_between(*given).cast(pa.float64())
            case "at zone":
                return _local_times(given[0], str(step.constant))
            case (
                "+" | "-" | "*" | "negate" | "abs" | "coalesce" | "least" | "greatest"
                | "=" | "<>" | "<" | "<=" | ">" | ">=" | "and" | "or" | "not" | "is null"
            ):  # fmt: skip
                return pc.call_function(_KERNELS[step.operator], given)
            case _:
                assert_never(step.operator)

    return present(evaluated(formula.steps, apply))


def doubles(numbers: pa.Array) -> pa.Array:
    """Convert numbers to doubles. Infinity becomes missing, as it could make NaN, on which engines differ."""
    if pa.types.is_decimal(numbers.type):  # Arrow's own cast may miss the nearest double
        numbers = numbers.cast(pa.string())
    doubles = numbers.cast(pa.float64(), safe=False)
    return pc.if_else(pc.is_finite(doubles), doubles, None)


def bounded(numbers: pa.Array, sizes: Sizes) -> pa.Array:
    """Convert numbers to doubles that are safe to calculate with."""
    found = doubles(numbers)
    if sizes.too_small:
        found = pc.if_else(pc.less(pc.abs(found), sizes.too_small), 0.0, found)
    return pc.if_else(pc.less(pc.abs(found), sizes.too_large), found, None)
