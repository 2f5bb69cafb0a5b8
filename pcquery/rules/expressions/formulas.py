"""Define a user's own formula over the cells of a row. `sql/read/parse.py` reads one from SQL."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeVar, assert_never

from pcquery.rules.columns import NUMBER_TYPES, Column, ValueType
from pcquery.rules.expressions.base import BaseExpression
from pcquery.rules.expressions.cells import Field, ParsedDate, ParsedNumber, StoredColumn
from pcquery.rules.text import column_name, printable
from pcquery.rules.zones import is_zone

Result = TypeVar("Result")
Operand = StoredColumn | Field | ParsedDate | ParsedNumber
Operator = Literal[
    "read", "constant", "+", "-", "*", "/", "negate", "abs", "coalesce", "if", "least", "greatest",
    "=", "<>", "<", "<=", ">", ">=", "and", "or", "not", "is null", "length", "days", "at zone",
]  # fmt: skip
MAX_STEPS = 200
MIN_SIZE_EXPONENT = 20  # However long a formula is, it can read any whole number of 64 bits.
_DOUBLE_EXPONENT, _DOUBLE_DIGITS = 300, 16  # A difference may lose all of a double's digits.

# The types that each operator takes, and the type that it gives. All arithmetic is in doubles.
_NUMBER, _TRUTH, _TEXT = "float64", "boolean", "text"
_DATED = ("date", "timestamp", "timestamptz", "iso")
_SIGNATURES: dict[str, dict[tuple[str, ...], str]] = {
    **{
        operator: {(_NUMBER, _NUMBER): _NUMBER}
        for operator in ("+", "-", "*", "/", "coalesce", "least", "greatest")
    },
    **{operator: {(_NUMBER,): _NUMBER} for operator in ("negate", "abs")},
    **{operator: {(_NUMBER, _NUMBER): _TRUTH} for operator in ("<", "<=", ">", ">=")},
    **{operator: {(_NUMBER, _NUMBER): _TRUTH, (_TEXT, _TEXT): _TRUTH} for operator in ("=", "<>")},
    **{operator: {(_TRUTH, _TRUTH): _TRUTH} for operator in ("and", "or")},
    "if": {(_TRUTH, _NUMBER, _NUMBER): _NUMBER},
    "not": {(_TRUTH,): _TRUTH},
    "is null": {(kind,): _TRUTH for kind in (_NUMBER, _TEXT, *_DATED)},
    "length": {(_TEXT,): _NUMBER},
    "days": {(first, last): _NUMBER for first in _DATED for last in _DATED},
    "at zone": {("timestamptz",): "timestamp"},
}
_PRECEDENCE = {"or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "/": 6, "negate": 7}
_COMPARISON, _TIGHTEST = 4, 8


class Sizes(NamedTuple):
    """These bounds keep arithmetic from overflowing or underflowing a double, at which some engines fail."""

    too_large: float  # A number of this size or more is missing.
    too_small: float = 0.0  # A number of less than this size counts as 0.


@dataclass(frozen=True)
class Operation:
    """This is one step of a formula. Its operator takes the results of the steps before it, as on a stack."""

    operator: Operator
    operand: Operand | None = None  # for "read"
    constant: float | str | None = None  # for "constant", where None is a missing number; or a zone's name

    @property
    def arity(self) -> int:
        return len(next(iter(_SIGNATURES.get(self.operator, [()]))))


def _result_type(step: Operation, given: Sequence[str]) -> str | None:
    """Return the type that a step gives for operands of these types, or None if it cannot take them."""
    if step.operator == "constant":
        is_number = step.constant is None or (
            isinstance(step.constant, float) and math.isfinite(step.constant)
        )
        return _NUMBER if is_number else _TEXT if isinstance(step.constant, str) else None
    if step.operator == "at zone" and not is_zone(str(step.constant)):
        return None
    if step.operator != "read":
        return _SIGNATURES[step.operator].get(tuple(given))
    if step.operand is None or not step.operand.is_valid:
        return None
    if isinstance(step.operand, ParsedDate) and step.operand.type == "text":
        return "iso"
    return _NUMBER if step.operand.type in NUMBER_TYPES else step.operand.type


def evaluated(steps: Sequence[Operation], apply: Callable[[Operation, list[Result]], Result]) -> Result:
    """Run the steps and return the last result. `apply` computes each step from its operands' results."""
    stack: list[Result] = []
    for step in steps:
        first = len(stack) - step.arity
        stack[first:] = [apply(step, stack[first:])]
    return stack[-1]


def type_of(steps: Sequence[Operation]) -> str | None:
    return evaluated(steps, lambda step, given: _result_type(step, [kind or "" for kind in given]))


@dataclass(frozen=True)
class Formula(BaseExpression):
    """A missing operand, NaN included, and a division by zero give a missing value."""

    kind = "formula"

    title: str  # empty for one that was typed into a condition
    steps: tuple[Operation, ...]

    @cached_property
    def text(self) -> str:
        """Write the formula as a person would type it."""
        return evaluated(self.steps, _step_text)[0]

    @cached_property
    def sizes(self) -> Sizes:
        """Return bounds for the numbers that the formula reads, within which no step leaves the doubles."""
        factors, slack = evaluated(self.steps, _step_growth)
        exponent = max(int((_DOUBLE_EXPONENT - slack) / max(factors, 1)) // 10 * 10, MIN_SIZE_EXPONENT)
        multiplies = any(step.operator in ("*", "/") for step in self.steps)
        return Sizes(float(f"1e{exponent}"), float(f"1e-{exponent}") if multiplies else 0.0)

    @property
    def name(self) -> str:
        return f"formula({column_name(self.title) + ' = ' if self.title else ''}{self.text})"

    @property
    def type(self) -> ValueType:
        found = type_of(self.steps)
        return "boolean" if found == "boolean" else "timestamp" if found == "timestamp" else "float64"

    @property
    def wording(self) -> str:
        return column_name(self.title) if self.title else f"({self.text})"

    @property
    def label(self) -> str:
        return self.title or self.text

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"{self.wording} is {self.text}.",) if self.title else ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(
            dict.fromkeys(column for step in self.steps if step.operand for column in step.operand.columns)
        )

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        steps = (
            replace(step, operand=step.operand and step.operand.with_columns(change)) for step in self.steps
        )
        return replace(self, steps=tuple(steps))

    @property
    def is_valid(self) -> bool:
        depth = 0
        for step in self.steps:
            if (depth := depth - step.arity + 1) < 1:
                return False
        is_whole = depth == 1 and len(self.steps) <= MAX_STEPS and bool(self.columns)
        return is_whole and type_of(self.steps) in (_NUMBER, _TRUTH, "timestamp")


def _step_growth(step: Operation, operands: list[tuple[int, float]]) -> tuple[int, float]:
    """Bound a step's decimal exponent, as so many times that of a cell, plus some slack."""
    if not operands:
        size = abs(step.constant) if isinstance(step.constant, float) else 0
        return int(step.operator == "read"), abs(math.log10(size or 1))
    factors, slacks = zip(*operands, strict=True)
    if step.operator in ("*", "/"):
        return sum(factors), sum(slacks)
    return max(factors), max(slacks) + (_DOUBLE_DIGITS if step.operator in ("+", "-") else 0)


def _step_text(step: Operation, operands: list[tuple[str, int]]) -> tuple[str, int]:
    """Return a step's text, and how tightly it binds."""
    operator, texts = step.operator, [text for text, _ in operands]
    level = _PRECEDENCE.get(operator, _COMPARISON)

    def operand(place: int, least: int) -> str:
        return texts[place] if operands[place][1] >= least else f"({texts[place]})"

    match operator:
        case "read":
            return step.operand.wording if step.operand else "", _TIGHTEST
        case "constant":
            return _constant_text(step.constant), _TIGHTEST
        case "+" | "-" | "*" | "/" | "=" | "<>" | "<" | "<=" | ">" | ">=" | "and" | "or":
            return f"{operand(0, level)} {operator.upper()} {operand(1, level + 1)}", level
        case "negate":
            return f"-{operand(0, _TIGHTEST)}", level
        case "not":
            return f"NOT {operand(0, level)}", level
        case "is null":
            return f"{operand(0, level + 1)} IS NULL", level
        case "at zone":
            return f"{texts[0]} AT TIME ZONE {_constant_text(step.constant)}", level
        case "abs" | "coalesce" | "least" | "greatest" | "length":
            return f"{operator}({', '.join(texts)})", _TIGHTEST
        case "days":
            return f"date_diff('day', {', '.join(texts)})", _TIGHTEST
        case "if":
            otherwise = "" if texts[2] == "NULL" else f" ELSE {texts[2]}"
            return f"CASE WHEN {texts[0]} THEN {texts[1]}{otherwise} END", _TIGHTEST
        case _:
            assert_never(operator)


def _constant_text(value: float | str | None) -> str:
    if isinstance(value, str):
        return "'" + printable(value.replace("'", "''")) + "'"
    return "NULL" if value is None else repr(value).removesuffix(".0")
