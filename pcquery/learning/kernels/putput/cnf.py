"""A pruned circuit as a CNF that selects the same rows of a table.

Distributing its ORs over its ANDs can take exponentially many clauses. Instead the table is reduced
to what the circuit can tell apart, and the rows that it rejects are covered with negated clauses.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import Bits, pack, unpack
from pcquery.learning.kernels.circuit.support import Region, Support, covered, live_products
from pcquery.learning.kernels.codes import CodeClause, Domains, Flags
from pcquery.learning.kernels.putput.cover import boxes
from pcquery.rules.simplify import simplify_codes


def to_cnf(support: Support, domains: Domains, region: Region, budget: int) -> list[CodeClause]:
    """The CNF of the region's table. Past `budget` conditions it stops short, and selects more rows."""
    accepted = unpack(covered(support, region.by_code), len(region.inside))
    if accepted.all() or not accepted.any():
        return [] if accepted.all() else [{}]
    classes = _classes(support, domains)
    variables, members = list(classes), list(classes.values())
    reduced = replace(
        Domains.categorical([codes.max() + 1 for codes in members]),
        ordered=np.array([codes[: domains.ordered[v]].max(initial=-1) + 1 for v, codes in classes.items()]),
    )
    rows = np.array([codes[region.codes[variable]] for variable, codes in classes.items()], np.uint16)
    cnf: list[CodeClause] = []
    for box in boxes(rows, reduced, accepted):
        cnf.append({variables[at]: _bitmask(~box[at][members[at]]) for at in sorted(box)})
        if conditions(cnf) > budget:
            break
    return simplify_codes(_without_idle(cnf, region), domains.sizes, domains.ordered)


def conditions(cnf: list[CodeClause]) -> int:
    return sum(map(len, cnf))


def selected(cnf: list[CodeClause], region: Region) -> Bits:
    """The rows of the region's table that pass every clause."""
    rows = pack(np.ones_like(region.inside))
    for clause in cnf:
        rows &= np.bitwise_or.reduce(_by_condition(clause, region))
    return rows


def shortened(cnf: list[CodeClause], region: Region, most: int) -> list[CodeClause]:
    """Drop the clause or the condition that costs least of the region's score, until `most` are left."""
    cnf = [dict(clause) for clause in cnf]
    by_condition = [_by_condition(clause, region) for clause in cnf]
    everything = pack(np.ones_like(region.inside))
    while conditions(cnf) > most:
        failing = np.array([~np.bitwise_or.reduce(sets) for sets in by_condition])
        passing = everything & ~np.bitwise_or.reduce(failing)
        without_clause = region.f_score(region.tally(passing | everything & _only(failing)))
        without_condition = region.f_score(
            region.tally(passing & ~np.concatenate([_only(sets) for sets in by_condition]))
        )
        now = region.f_score(region.tally(passing))
        saved = np.minimum([len(clause) for clause in cnf], conditions(cnf) - most)
        best = int(np.concatenate([(now - without_clause) / saved, now - without_condition]).argmin())
        if best < len(cnf):
            del cnf[best], by_condition[best]
        else:
            at, variable = [(at, v) for at, clause in enumerate(cnf) for v in clause][best - len(cnf)]
            del cnf[at][variable]
            by_condition[at] = _by_condition(cnf[at], region)
    return cnf


def _classes(support: Support, domains: Domains) -> dict[int, NDArray[np.int64]]:
    """For each variable still tested, a number for each code that it shares with those treated alike.

    Bins share one only with their neighbours, so that a run of classes is a run of bins.
    """
    testing = live_products(support) & support.tested
    classes = {}
    for variable in np.flatnonzero(testing.any(axis=1)).tolist():
        tests = support.emissions[support.codes(variable)][:, testing[variable]]
        kinds = np.unique(tests, axis=0, return_inverse=True)[1]
        if kinds.any():
            if bins := domains.ordered[variable]:
                kinds = np.cumsum((np.diff(kinds, prepend=kinds[0]) != 0) | (np.arange(len(kinds)) == bins))
            classes[variable] = kinds
    return classes


def _without_idle(cnf: list[CodeClause], region: Region) -> list[CodeClause]:
    """Drop clauses whose rows the others all reject too, longest first."""
    failing = np.array([~np.bitwise_or.reduce(_by_condition(clause, region)) for clause in cnf])
    kept = np.ones(len(cnf), bool)
    for at in sorted(range(len(cnf)), key=lambda at: -len(cnf[at])):
        kept[at] = False
        kept[at] = not kept.any() or (failing[at] & ~np.bitwise_or.reduce(failing[kept])).any()
    return [clause for clause, keep in zip(cnf, kept, strict=True) if keep]


def _by_condition(clause: CodeClause, region: Region) -> Bits:
    rows = np.zeros((len(clause), region.by_code.shape[1]), np.uint64)
    for at, (variable, mask) in enumerate(clause.items()):
        codes = [code for code in range(mask.bit_length()) if mask >> code & 1]
        rows[at] = np.bitwise_or.reduce(region.by_code[region.offsets[variable] :][codes])
    return rows


def _only(sets: Bits) -> Bits:
    """The rows of each set that are in no other."""
    twice = np.bitwise_or.reduce(sets[1:] & np.bitwise_or.accumulate(sets)[:-1])
    return sets & ~twice


def _bitmask(codes: Flags) -> int:
    return sum(1 << code for code in np.flatnonzero(codes).tolist())
