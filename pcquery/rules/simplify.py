"""Make new rules from old ones: simplify, negate, unite and close them.

A simplified rule selects the same rows as the original, whatever rows arrive later. The work is done on the
bitmasks of `atoms.py`; this module translates to and from them, with one variable for each tag.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from typing import assert_never

from pcquery.errors import InputError
from pcquery.rules.atoms import Atoms, AtomShape, BitClause, simplify_bits
from pcquery.rules.conditions import Clause, Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Rule

LACKS_TAG, HAS_TAG = 0b01, 0b10  # the two atoms, or codes, of a tag
_MAX_CONSTANTS = 20_000
_MAX_BOUNDS_AND_TAGS = 1_000
_MAX_SPELLED = 50_000  # conditions, once every tag is one and "has none of" is multiplied out
_CLAUSE_BUDGET = 1000  # an OR multiplies clauses, so it is refused past this many

# A feature, and one of its tags. Being missing acts as one more tag, `None`.
_Tag = tuple[str, str | None]


def simplify_codes(cnf: Iterable[BitClause], sizes: Iterable[int], ordered: Iterable[int]) -> list[BitClause]:
    """Simplify clauses over integer codes. One run of bins, or all but one run, stays so."""
    shapes = [AtomShape(int(size), int(bins)) for size, bins in zip(sizes, ordered, strict=True)]
    return simplify_bits(({int(v): int(mask) for v, mask in clause.items()} for clause in cnf), shapes)


def simplify(rule: Rule) -> Rule:
    """Return an equivalent rule that is no longer than this one, with its clauses in the same order.

    A rule so large that this would be slow is returned as it is.
    """
    if _is_huge(rule):
        return rule
    variables = _BitVariables(rule)
    cnf = simplify_bits(
        [bits for clause in rule.clauses for bits in variables.encode(clause)], variables.shapes
    )
    clauses = _regroup([variables.decode(bits) for bits in cnf])
    return min(rule.having(tuple(map(_without_implied, clauses))), rule, key=lambda found: found.size)


def _is_huge(rule: Rule) -> bool:
    named = {(c.feature, value) for c in rule.conditions() for value in c.constants}
    costly = {c.feature for c in rule.conditions() if c.on_tags or isinstance(c, Range)}
    slow = sum(name in costly for name, _ in named)
    spelled = sum(
        prod(len(c.tags) + 1 for c in clause if isinstance(c, HasNone))
        * sum(len(c.tags) + 1 if isinstance(c, HasAny) else 1 for c in clause)
        for clause in rule.clauses
    )
    return len(named) > _MAX_CONSTANTS or slow > _MAX_BOUNDS_AND_TAGS or spelled > _MAX_SPELLED


class _BitVariables:
    """These are a rule's variables: one for each tag, and one for each other feature."""

    def __init__(self, rule: Rule) -> None:
        on_feature = defaultdict(list)
        for condition in rule.conditions():
            on_feature[condition.feature].append(condition)
        self.variables: list[Atoms | _Tag] = []
        for name, conditions in on_feature.items():
            feature = rule.feature(name)
            if feature.role == "tags":
                tags = sorted({str(tag) for condition in conditions for tag in condition.constants})
                self.variables += [(name, tag) for tag in (*tags, None)]
            else:
                self.variables.append(Atoms(feature, conditions))
        self.shapes = [v.shape if isinstance(v, Atoms) else AtomShape(2) for v in self.variables]
        self._numbers = {
            v.feature.name if isinstance(v, Atoms) else v: n for n, v in enumerate(self.variables)
        }

    def encode(self, clause: Clause) -> Iterable[BitClause]:
        for choice in product(*map(self._encode_condition, clause)):
            bits: BitClause = defaultdict(int)
            for part in choice:
                for variable, mask in part.items():
                    bits[variable] |= mask
            yield bits

    def _encode_condition(self, condition: Condition) -> list[BitClause]:
        """Encode a condition as a CNF of its own."""
        name = condition.feature
        if name in self._numbers:
            atoms = self.variables[self._numbers[name]]
            assert isinstance(atoms, Atoms)
            return [{self._numbers[name]: atoms.mask(condition)}]
        match condition:
            case HasAny() | OneOf():  # on tags, OneOf and NoneOf name no values, and only test for missing
                return [dict.fromkeys(self._tag_variables(condition, condition.missing), HAS_TAG)]
            case HasNone() | NoneOf():
                return [
                    {number: LACKS_TAG} for number in self._tag_variables(condition, not condition.missing)
                ]
            case Range():
                raise TypeError(f"{name!r} holds tags, which have no order")
            case _:
                assert_never(condition)

    def _tag_variables(self, condition: Condition, with_missing: bool) -> list[int]:
        """Return the variables of the tags that a condition names."""
        tags = [*map(str, condition.constants), *([None] if with_missing else [])]
        return [self._numbers[condition.feature, tag] for tag in tags]

    def decode(self, bits: BitClause) -> Clause:
        found: list[Condition] = []
        places: dict[str, int] = {}
        for number, mask in bits.items():
            variable = self.variables[number]
            if isinstance(variable, Atoms):
                found += variable.conditions(mask)
                continue
            name, tag = variable
            tags = () if tag is None else (tag,)
            if mask == LACKS_TAG:
                found.append(HasNone(name, tags, missing=tag is not None))
            elif name in places:
                first = found[places[name]]
                found[places[name]] = HasAny(name, _with_tags(first, tags), first.missing or tag is None)
            else:
                places[name] = len(found)
                found.append(HasAny(name, tags, missing=tag is None))
        return tuple(found)


def _with_tags(condition: Condition, more: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({*map(str, condition.constants), *more}))


def _regroup(clauses: list[Clause]) -> list[Clause]:
    """Join the clauses that differ only in a tag that must be absent."""
    names = dict.fromkeys(c.feature for clause in clauses for c in clause if isinstance(c, HasNone))
    count = len(clauses) + 1
    while len(clauses) < count:
        count = len(clauses)
        for name, place in product(names, (0, -1)):
            clauses = _join_absent(clauses, name, place)
    return clauses


def _join_absent(clauses: list[Clause], name: str, place: int) -> list[Clause]:
    """Make one pass over the first or the last "has none of" that each clause has on a feature."""
    joined: list[Clause] = []
    seen: dict[frozenset[Condition], int] = {}
    for clause in clauses:
        absent = [c for c in clause if isinstance(c, HasNone) and c.feature == name]
        rest = frozenset(clause) - {absent[place]} if absent else None
        if rest is None or seen.setdefault(rest, len(joined)) == len(joined):
            joined.append(clause)
            continue
        new = absent[place]
        joined[seen[rest]] = tuple(
            c if c in rest else HasNone(name, _with_tags(c, new.tags), c.missing and new.missing)
            for c in joined[seen[rest]]
        )
    return joined


def _without_implied(clause: Clause) -> Clause:
    """Drop each "has" that a "has none" in the clause covers: a cell with a tag is not missing."""

    def implied(has: HasAny) -> bool:
        absent = (c for c in clause if isinstance(c, HasNone) and c.feature == has.feature)
        return any(c.missing >= has.missing and not (c.tags and has.tags) for c in absent)

    return tuple(c for c in clause if not (isinstance(c, HasAny) and implied(c)))


def failing(clause: Clause) -> tuple[Clause, ...]:
    """Return the clauses that hold exactly where this one does not."""
    return tuple((condition.negated(),) for condition in clause)


def either(first: Rule, second: Rule, budget: int = _CLAUSE_BUDGET) -> Rule:
    """Return the simplified union of two rules. Refuse if that takes more than `budget` clauses."""
    if len(first.clauses) * len(second.clauses) > budget:
        raise InputError(f"That rule needs more than {budget:,} clauses; write it with fewer ORs of ANDs.")
    return simplify((first & second).having(tuple(a + b for a in first.clauses for b in second.clauses)))


def complement(rule: Rule, budget: int = _CLAUSE_BUDGET) -> Rule:
    """Return the rule for the rows that this one refuses."""
    refused = Rule(((),))
    for clause in rule.clauses:
        refused = either(refused, rule.having(failing(clause)), budget)
    return refused


def close(rule: Rule) -> Rule:
    """Spell out each "is not" on a learned category as the values seen, which keeps new ones out."""

    def closed(condition: Condition) -> Condition:
        feature = rule.feature(condition.feature)
        if not (isinstance(condition, NoneOf) and feature.role == "category" and feature.values):
            return condition
        return OneOf(feature.name, tuple(sorted({*feature.values} - {*condition.values})), condition.missing)

    return simplify(rule.with_conditions(closed))
