"""Rules as bitmasks.

The constants that a rule mentions cut each feature's domain into atoms: single values, the open
intervals between them or "any other value", and missing. No condition of the rule tells two cells
of one atom apart, so what holds for the bitmasks holds for every row there could ever be.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, assert_never

from pcquery.rules.columns import Value
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.features import Feature

_FLOAT32_MAX = 3.4028234663852886e38


@dataclass(frozen=True)
class AtomShape:
    """A variable's atoms. The first `ordered` of them are in rising order."""

    size: int
    ordered: int = 0
    missing: int = 0  # the bit of the missing value, if it is known
    other: int = 0  # the bit of every value not named, if it is known

    @property
    def full(self) -> int:
        return (1 << self.size) - 1

    @property
    def span(self) -> int:
        return (1 << self.ordered) - 1


def runs(mask: int) -> Iterator[int]:
    """Each stretch of adjacent set bits, lowest first."""
    while mask:
        run = mask & ~(mask + (mask & -mask))
        yield run
        mask ^= run


def comparable(feature: Feature, value: Value) -> Any:
    """A constant as the feature's values are compared with it."""
    if feature.type.startswith("float") and isinstance(value, int | float | Decimal):
        number = float(Decimal(value))
        is_single = feature.type == "float32" and abs(number) <= _FLOAT32_MAX
        return struct.unpack("f", struct.pack("f", number))[0] if is_single else number
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return value


class Atoms:
    """One feature that holds no tags. In `values`, `None` stands for an interval or for "any other"."""

    def __init__(self, feature: Feature, conditions: Sequence[Condition]) -> None:
        self.feature = feature
        mentioned = [value for condition in conditions for value in condition.constants]
        named = {comparable(feature, value): value for value in mentioned}
        points = [named[key] for key in sorted(named)]
        ordered = any(isinstance(condition, Range) for condition in conditions)
        self.values: list[Value | None]
        if ordered:
            self.values = list(_with_intervals(feature, points))
        else:
            self.values = [False, True] if feature.type == "boolean" else [*points, None]
        count = len(self.values)
        other = 0 if ordered or feature.type == "boolean" else 1 << (count - 1)
        self.shape = AtomShape(count + 1, count if ordered else 0, missing=1 << count, other=other)
        self._bits = {comparable(feature, v): 1 << i for i, v in enumerate(self.values) if v is not None}
        self._points = sum(self._bits.values())

    def mask(self, condition: Condition) -> int:
        """The atoms that a condition accepts."""
        present = self.shape.missing - 1
        match condition:
            case Range():
                mask = present
                if condition.low is not None:
                    mask &= -(self._bit(condition.low) << (not condition.includes_low))
                if condition.high is not None:
                    mask &= (self._bit(condition.high) << condition.includes_high) - 1
            case OneOf() | NoneOf():
                mask = sum({self._bit(value) for value in condition.values})
            case HasAny() | HasNone():
                raise TypeError(f"{self.feature.name!r} holds no tags")
            case _:
                assert_never(condition)
        if condition.excludes:
            mask ^= present
        return mask | (self.shape.missing if condition.missing else 0)

    def conditions(self, mask: int) -> list[Condition]:
        """The fewest conditions whose union is these atoms."""
        name, missing, present = self.feature.name, bool(mask & self.shape.missing), self.shape.missing - 1
        accepted, refused = mask & present, ~mask & present
        pieces = list(runs(accepted))
        if not refused:
            return [NoneOf(name, (), missing)]
        if self.shape.ordered and len(pieces) == 1 and accepted.bit_count() > 1:
            return [self._range(accepted, missing)]
        if not accepted & ~self._points:
            return [OneOf(name, self._named(accepted), missing)]
        if not refused & ~self._points:
            return [NoneOf(name, self._named(refused), missing)]
        found: list[Condition] = []
        if len(pieces) > 1 and accepted & 1 and accepted.bit_length() == present.bit_length():
            found.append(self._range(present ^ pieces.pop(0) ^ pieces.pop(), missing, outside=True))
        singles = sum(piece for piece in pieces if piece.bit_count() == 1) & self._points
        found += [self._range(piece, missing) for piece in pieces if not piece & singles]
        return [*found, OneOf(name, self._named(singles), missing)] if singles else found

    def _bit(self, value: Value) -> int:
        return self._bits[comparable(self.feature, value)]

    def _named(self, mask: int) -> tuple[Value, ...]:
        return tuple(value for i, value in enumerate(self.values) if mask >> i & 1 and value is not None)

    def _range(self, run: int, missing: bool, outside: bool = False) -> Range:
        padded = [None, *self.values, None]
        first, last = (run & -run).bit_length(), run.bit_length()
        low = padded[first - 1] if padded[first] is None else padded[first]
        high = padded[last + 1] if padded[last] is None else padded[last]
        includes_low = low is None or padded[first] is not None
        return Range(self.feature.name, low, high, missing, includes_low, padded[last] is not None, outside)


def _with_intervals(feature: Feature, points: Iterable[Any]) -> Iterator[Value | None]:
    """Nothing lies between two whole numbers or days that follow each other."""
    step = {"integer": 1, "date": timedelta(days=1)}.get(feature.type)
    before: Any = None
    for point in points:
        whole = type(before) is type(point) and type(point) in (int, date)
        if not (whole and point - before == step):
            yield None
        yield point
        before = point
    yield None
