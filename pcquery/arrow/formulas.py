"""A user's formula on Arrow data."""

from collections.abc import Callable
from typing import assert_never

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import present
from pcquery.arrow.dates import days_between, local_times
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.expressions.formulas import Formula, Operand, Operation, evaluated

_KERNELS = {
    "+": "add", "-": "subtract", "*": "multiply", "negate": "negate", "abs": "abs", "coalesce": "coalesce",
    "least": "min_element_wise", "greatest": "max_element_wise",
    "=": "equal", "<>": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal",
    "and": "and_kleene", "or": "or_kleene", "not": "invert", "is null": "is_null",
}  # fmt: skip


def formula_values(formula: Formula, read: Callable[[Operand], pa.Array], rows: int) -> pa.Array:
    """`read` gives the values of a cell."""

    def apply(step: Operation, given: list[pa.Array]) -> pa.Array:
        match step.operator:
            case "read":
                assert step.operand is not None
                cells = read(step.operand)
                return doubles(cells) if step.operand.type in NUMBER_TYPES else cells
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
                return local_times(given[0], str(step.constant))
            case (
                "+" | "-" | "*" | "negate" | "abs" | "coalesce" | "least" | "greatest"
                | "=" | "<>" | "<" | "<=" | ">" | ">=" | "and" | "or" | "not" | "is null"
            ):  # fmt: skip
                return pc.call_function(_KERNELS[step.operator], given)
            case _:
                assert_never(step.operator)

    return present(evaluated(formula.steps, apply))


def doubles(numbers: pa.Array) -> pa.Array:
    """Infinity is missing too, as it would make NaN, on which engines differ."""
    if pa.types.is_decimal(numbers.type):  # Arrow's own cast may miss the nearest double
        numbers = numbers.cast(pa.string())
    doubles = numbers.cast(pa.float64(), safe=False)
    return pc.if_else(pc.is_finite(doubles), doubles, None)
