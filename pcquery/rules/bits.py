"""Simplifying a CNF whose clauses map each variable to a bitmask of the atoms that satisfy it.

Every step keeps the formula logically the same. The test behind them all is unit propagation:
suppose that the rest of a clause fails, and see which atoms the other clauses still allow.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pcquery.rules.atoms import AtomShape, runs

BitClause = dict[int, int]

# Conditions looked at in one simplification. Past that it stops where it is, so time stays bounded.
_EFFORT = 2_000_000


def simplify_bits(cnf: Iterable[BitClause], shapes: Sequence[AtomShape]) -> list[BitClause]:
    """An equivalent CNF, in the same order. `[]` accepts every row and `[{}]` none."""
    formula = _Simplifier(cnf, shapes)
    while formula.merge() or formula.shorten() or formula.tidy():
        pass
    clauses = list(formula.clauses.values())
    return [{}] if {} in clauses else clauses


class _Simplifier:
    def __init__(self, cnf: Iterable[BitClause], shapes: Sequence[AtomShape]) -> None:
        self.shapes = shapes
        self.full = [shape.full for shape in shapes]
        self.effort = _EFFORT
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
                if variable not in clause or not self._affords(clause):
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
        if _pieces(both, shape) > max(1, _pieces(mask, shape), _pieces(clause[variable], shape)):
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
        for number, variable, care in self._cares():
            if not self.clauses[number][variable] & care:
                del self.clauses[number][variable]
                changed = True
        return changed

    def tidy(self) -> bool:
        """Drop the values and bounds that other clauses have already ruled out."""
        changed = False
        for number, variable, care in self._cares():
            clause = self.clauses[number]
            plainest = _plainest(clause[variable], care, self.shapes[variable])
            if plainest not in (clause[variable], 0, self.full[variable]):
                clause[variable] = plainest
                changed = True
        return changed

    def _cares(self) -> Iterator[tuple[int, int, int]]:
        """Each condition, with the atoms at which it can decide about a row."""
        for number, clause in self.clauses.items():
            for variable in list(clause):
                if len(self.mentions[variable]) > 1:
                    allowed = self._allowed(number, but=variable)
                    if allowed is not None:
                        yield number, variable, allowed.get(variable, self.full[variable])

    def _allowed(self, number: int, but: int | None = None) -> BitClause | None:
        """What the other clauses allow of a row that fails this one; `None` if there is no such row."""
        if not self._affords(self.clauses[number]):
            return {}
        allowed = {v: self.full[v] ^ mask for v, mask in self.clauses[number].items() if v != but}
        pending = list(self.clauses[number])
        while pending and self.effort > 0:
            for other in self.mentions[pending.pop()]:
                if other == number or other not in self.clauses:
                    continue
                self.effort -= len(self.clauses[other])
                live = self._live(self.clauses[other], allowed)
                if not live:
                    return None
                if len(live) == 1:
                    variable, mask = live[0]
                    if mask != allowed.get(variable):
                        allowed[variable] = mask
                        pending.append(variable)
        return allowed

    def _affords(self, clause: BitClause) -> bool:
        self.effort -= len(clause)
        return self.effort > 0

    @staticmethod
    def _live(clause: BitClause, allowed: BitClause) -> list[tuple[int, int]]:
        """Up to two of a clause's conditions that can still hold."""
        live = []
        for variable, mask in clause.items():
            if left := mask & allowed.get(variable, -1):
                live.append((variable, left))
                if len(live) == 2:
                    break
        return live


def _pieces(mask: int, shape: AtomShape) -> int:
    """How many ranges it takes to say a mask, where both ends together count as one."""
    inside = mask & shape.span
    return min(len(list(runs(inside))), len(list(runs(shape.span ^ inside))))


def _plainest(mask: int, care: int, shape: AtomShape) -> int:
    """The mask with the fewest values or bounds that agrees with this one wherever it matters."""
    if shape.ordered:
        for run in (*runs(mask & shape.span), *runs(~mask & shape.span)):
            if not run & care and run != shape.span:
                return mask ^ run
        return mask & (care | shape.span)
    is_open = mask & shape.other if shape.missing else 2 * mask.bit_count() > shape.size
    spare = shape.full & ~care
    return (mask | spare & ~shape.missing) & ~(spare & shape.missing) if is_open else mask & care
