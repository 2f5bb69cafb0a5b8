"""The search's rules as the engine's CNF, and back."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from pcquery.learning.kernels.codes import CodeClause, Codes, Domains, Flags
from pcquery.learning.kernels.search.climbing import Term, Terms
from pcquery.learning.kernels.search.space import CodeTest, members, passes_test
from pcquery.rules.simplify import HAS_TAG, LACKS_TAG, simplify_codes


def as_cnf(clauses: Terms, domains: Domains) -> list[CodeClause]:
    """An equivalent CNF, in which a clause takes one run of a variable's bins or all but one."""
    cnf = []
    for clause in clauses:
        for choice in product(*(_literals(test, domains) for test in clause)):
            merged: CodeClause = {}
            for variable, codes in (literal for literals in choice for literal in literals.items()):
                merged[variable] = merged.get(variable, 0) | codes
            if all(codes != (1 << int(domains.sizes[v])) - 1 for v, codes in merged.items()):
                runs = [list(_runs(codes, int(domains.ordered[v]))) for v, codes in merged.items()]
                cnf += [dict(zip(merged, each, strict=True)) for each in product(*runs)]
    return cnf


def union_as_clauses(boxes: Terms, domains: Domains) -> Terms:
    """An OR of ANDs as an AND of ORs that selects the same rows, also of those yet to come."""
    if len(boxes) == 1:
        return tuple((test,) for test in boxes[0])
    cnf = simplify_codes(as_cnf(tuple(product(*boxes)), domains), domains.sizes, domains.ordered)
    return tuple(as_term(clause, domains) for clause in cnf)


def _literals(test: CodeTest, domains: Domains) -> list[CodeClause]:
    """One test as a CNF."""
    if not domains.tags[test.variable]:
        return [{test.variable: test.codes}]
    tags = [test.variable + tag for tag in members(test.codes)]
    return [{tag: LACKS_TAG} for tag in tags] if test.lacking else [dict.fromkeys(tags, HAS_TAG)]


def _runs(codes: int, bins: int) -> Iterator[int]:
    """Sets of codes that a range can express, and whose intersection is `codes`."""
    every = (1 << bins) - 1
    edges = members((codes ^ codes << 1) & every & ~1)
    if len(edges) <= 2:
        yield codes
        return
    for low, high in zip([0, *edges], [*edges, bins], strict=True):
        if not codes >> low & 1:
            yield codes | every & ~((1 << high) - (1 << low))


def as_term(clause: CodeClause, domains: Domains) -> Term:
    """A clause as tests, with the wanted tags of each feature in one."""
    tests: list[CodeTest] = []
    wanted: dict[int, int] = {}
    for variable, codes in clause.items():
        first = int(np.searchsorted(domains.features, domains.features[variable]))
        if not domains.tags[variable]:
            tests.append(CodeTest(variable, codes))
        elif codes == LACKS_TAG:
            tests.append(CodeTest(first, 1 << variable - first, lacking=True))
        else:
            wanted[first] = wanted.get(first, 0) | 1 << variable - first
    return (*tests, *(CodeTest(first, tags) for first, tags in wanted.items()))


def rows_passing(clauses: Terms, codes: Codes, domains: Domains) -> Flags:
    rows = np.ones(codes.shape[1], bool)
    for clause in clauses:
        rows &= np.any([passes_test(test, codes, domains) for test in clause], axis=0)
    return rows
