"""Represent a rule as bitmasks, and simplify it in that form.

The constants that a rule mentions cut each feature's domain into atoms: single values, the open intervals
between them or "any other value", and missing. No condition of the rule tells two cells of one atom apart, so
what holds for the bitmasks holds for every row there could ever be.

A clause then maps each variable to the bitmask of the atoms that satisfy it. Every step of the simplifier
keeps the formula logically the same. The test behind them all is unit propagation: suppose that the rest of a
clause fails, and see which atoms the other clauses still allow.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from decimal import Decimal
from typing import Any, assert_never

from pcquery.rules.columns import Value, as_datetime
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Feature

_FLOAT32_MAX = 3.4028234663852886e38

BitClause = dict[int, int]
# A simplification stops where it is after looking at this many conditions, so that its time stays bounded.
_MAX_EFFORT = 2_000_000


@dataclass(frozen=True)
class AtomShape:
    """This describes a variable's atoms. The first `ordered` of them are in rising order."""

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
    """Yield each stretch of adjacent set bits, lowest first."""
    while mask:
        run = mask & ~(mask + (mask & -mask))
        yield run
        mask ^= run


def comparable(feature: Feature, value: Value) -> Any:
    """Convert a constant to the form in which the feature's values are compared with it."""
    if feature.type.startswith("float") and isinstance(value, int | float | Decimal):
        number = float(Decimal(value))
        is_single = feature.type == "float32" and abs(number) <= _FLOAT32_MAX
        return struct.unpack("f", struct.pack("f", number))[0] if is_single else number
    if isinstance(value, date):
        moment = as_datetime(value)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return value


class Atoms:
    """These are the atoms of a feature without tags. In `values`, `None` is an interval or "any other"."""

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
        """Return the atoms that a condition accepts."""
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
        """Return the fewest conditions whose union is these atoms."""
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
        return Range(
            self.feature.name, low, high, missing,
            includes_low=includes_low, includes_high=padded[last] is not None, outside=outside,
        )  # fmt: skip


def _with_intervals(feature: Feature, points: Iterable[Any]) -> Iterator[Value | None]:
    """Put an interval around each point, except between consecutive whole numbers or days."""
    step = {"integer": 1, "date": timedelta(days=1)}.get(feature.type)
    before: Any = None
    for point in points:
        whole = type(before) is type(point) and type(point) in (int, date)
        if not (whole and point - before == step):
            yield None
        yield point
        before = point
    yield None


def simplify_bits(cnf: Iterable[BitClause], shapes: Sequence[AtomShape]) -> list[BitClause]:
    """Return an equivalent CNF, in the same order. `[]` accepts every row and `[{}]` none."""
    formula = _Simplifier(cnf, shapes)
    while formula.merge() or formula.shorten() or formula.tidy():
        pass
    clauses = list(formula.clauses.values())
    return [{}] if {} in clauses else clauses


class _Simplifier:
    def __init__(self, cnf: Iterable[BitClause], shapes: Sequence[AtomShape]) -> None:
        self.shapes = shapes
        self.full = [shape.full for shape in shapes]
        self.effort = _MAX_EFFORT
        self.clauses: dict[int, BitClause] = {}
        self.mentions: dict[int, list[int]] = defaultdict(list)
        for number, given in enumerate(cnf):
            clause = {v: mask & self.full[v] for v, mask in given.items() if mask & self.full[v]}
            if all(mask != self.full[v] for v, mask in clause.items()):
                self.clauses[number] = clause
                for variable in clause:
                    self.mentions[variable].append(number)

    def merge(self) -> bool:
        """Join clauses that differ in one variable, where that leaves one condition on it."""
        changed = False
        for variable, numbers in self.mentions.items():
            alike: dict[frozenset[tuple[int, int]], list[BitClause]] = defaultdict(list)
            for number in numbers:
                clause = self.clauses.get(number, {})
                if variable not in clause or not self._spend_effort(clause):
                    continue
                earlier = alike[frozenset(clause.items() - {(variable, clause[variable])})]
                if any(self._join(first, variable, clause[variable]) for first in earlier):
                    del self.clauses[number]
                    changed = True
                else:
                    earlier.append(clause)
        return changed

    def _join(self, clause: BitClause, variable: int, mask: int) -> bool:
        if variable not in clause:
            return True
        shape, both = self.shapes[variable], clause[variable] & mask
        most = max(1, _count_ranges(mask, shape), _count_ranges(clause[variable], shape))
        if _count_ranges(both, shape) > most:
            return False
        clause[variable] = both
        if not both:
            del clause[variable]
        return True

    def shorten(self) -> bool:
        """Drop clauses that the others imply, longest first, and conditions that never decide."""
        changed = False
        for number in sorted(self.clauses, key=lambda n: (-len(self.clauses[n]), -n)):
            if self._allowed(number) is None:
                del self.clauses[number]
                changed = True
        for number, variable, care in self._deciding_atoms():
            if not self.clauses[number][variable] & care:
                del self.clauses[number][variable]
                changed = True
        return changed

    def tidy(self) -> bool:
        """Drop the values and bounds that other clauses have already ruled out."""
        changed = False
        for number, variable, care in self._deciding_atoms():
            clause = self.clauses[number]
            plainest = _plainest(clause[variable], care, self.shapes[variable])
            if plainest not in (clause[variable], 0, self.full[variable]):
                clause[variable] = plainest
                changed = True
        return changed

    def _deciding_atoms(self) -> Iterator[tuple[int, int, int]]:
        """Yield each condition's clause and variable, with the atoms at which it can decide about a row."""
        for number, clause in self.clauses.items():
            for variable in list(clause):
                if len(self.mentions[variable]) > 1:
                    allowed = self._allowed(number, but=variable)
                    if allowed is not None:
                        yield number, variable, allowed.get(variable, self.full[variable])

    def _allowed(self, number: int, but: int | None = None) -> BitClause | None:
        """Find what the other clauses allow of a row that fails this one. `None` means no such row."""
        if not self._spend_effort(self.clauses[number]):
            return {}
        allowed = {v: self.full[v] ^ mask for v, mask in self.clauses[number].items() if v != but}
        pending = list(self.clauses[number])
        while pending and self.effort > 0:
            for other in self.mentions[pending.pop()]:
                if other == number or other not in self.clauses:
                    continue
                self.effort -= len(self.clauses[other])
                live = self._open_conditions(self.clauses[other], allowed)
                if not live:
                    return None
                if len(live) == 1:
                    variable, mask = live[0]
                    if mask != allowed.get(variable):
                        allowed[variable] = mask
                        pending.append(variable)
        return allowed

    def _spend_effort(self, clause: BitClause) -> bool:
        self.effort -= len(clause)
        return self.effort > 0

    @staticmethod
    def _open_conditions(clause: BitClause, allowed: BitClause) -> list[tuple[int, int]]:
        """Return up to two of a clause's conditions that can still hold."""
        live = []
        for variable, mask in clause.items():
            if left := mask & allowed.get(variable, -1):
                live.append((variable, left))
                if len(live) == 2:
                    break
        return live


def _count_ranges(mask: int, shape: AtomShape) -> int:
    """Count the ranges that it takes to say a mask. Both ends together count as one."""
    inside = mask & shape.span
    return min(len(list(runs(inside))), len(list(runs(shape.span ^ inside))))


def _plainest(mask: int, care: int, shape: AtomShape) -> int:
    """Find the mask with the fewest values or bounds that agrees with this one wherever it matters."""
    if shape.ordered:
        for run in (*runs(mask & shape.span), *runs(~mask & shape.span)):
            if not run & care and run != shape.span:
                return mask ^ run
        return mask & (care | shape.span)
    is_open = mask & shape.other if shape.missing else 2 * mask.bit_count() > shape.size
    spare = shape.full & ~care
    return (mask | spare & ~shape.missing) & ~(spare & shape.missing) if is_open else mask & care
