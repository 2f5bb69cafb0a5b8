"""Compute aggregated entropy, the paper's measure of how hard a CNF is to read (its definitions 1 to 3)."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import fsum, log2
from typing import assert_never

from pcquery.rules.atoms import comparable
from pcquery.rules.conditions import Clause, Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Feature, Rule


def aggregated_entropy(rule: Rule) -> float:
    """Measure a rule. Missing counts as a value, a range as its bins, and a tag as a binary variable."""
    return _aggregate([_shares(rule, clause) for clause in rule.clauses])


def code_entropy(cnf: Iterable[Mapping[int, int]], sizes: Iterable[int]) -> float:
    """Measure clauses over integer codes, given how many codes each variable has."""
    codes = [int(size) for size in sizes]
    return _aggregate([{v: mask.bit_count() / codes[v] for v, mask in clause.items()} for clause in cnf])


def _aggregate(clauses: Sequence[Mapping[Hashable, float]]) -> float:
    """Sum the clauses' entropies. Each counts once, and once more for each clause that shares a variable."""
    sharing: dict[Hashable, int] = defaultdict(int)
    for number, clause in enumerate(clauses):
        for variable in clause:
            sharing[variable] |= 1 << number
    terms = []
    for clause in clauses:
        linked = 0
        for variable in clause:
            linked |= sharing[variable]
        terms.append(linked.bit_count() * fsum(map(_binary_entropy, clause.values())))
    return fsum(terms)


def _binary_entropy(share: float) -> float:
    return -share * log2(share) - (1 - share) * log2(1 - share) if 0 < share < 1 else 0.0


def _shares(rule: Rule, clause: Clause) -> dict[Hashable, float]:
    shares: dict[Hashable, float] = defaultdict(float)
    for condition in clause:
        feature = rule.feature(condition.feature)
        if feature.role == "tags":
            shares.update({(feature.name, tag): 0.5 for tag in condition.constants or [None]})
        else:
            shares[feature.name] += _share(feature, condition)
    return shares


def _share(feature: Feature, condition: Condition) -> float:
    """Return the share of a feature's values that a condition accepts."""
    named = condition.constants
    seen = len(feature.values) + (feature.role == "range")
    has_missing = condition.missing or not named or 0 < len(feature.values) <= seen < feature.size
    match condition:
        case Range():
            bounds = [comparable(feature, bound) for bound in named]
            cuts = sorted({*bounds, *(comparable(feature, cut) for cut in feature.values)})
            present = len(cuts) + 1
            first = 0 if condition.low is None else cuts.index(bounds[0]) + 1
            last = present if condition.high is None else cuts.index(bounds[-1]) + 1
            described = last - first
        case OneOf() | NoneOf() | HasAny() | HasNone():
            present = max(seen, feature.size - has_missing, len(named) + (not feature.values))
            described = len(named)
        case _:
            assert_never(condition)
    accepted = present - described if condition.excludes else described
    return (accepted + condition.missing) / (present + has_missing)
