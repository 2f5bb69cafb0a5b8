"""Turning a pruned circuit into a CNF that selects the same rows of a table.

Distributing the circuit's ORs over its ANDs can take exponentially many clauses. Instead the table is
reduced to what the circuit can tell apart, and the rows that it rejects are covered with boxes that hold
none that it accepts. A box gives some variables a set of codes each, so its negation is a clause.

The CNF and the circuit therefore agree on every row that learning saw, and may differ on a combination of
values that was not among them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import Bits, count, pack, rows_by_code, unpack
from pcquery.learning.kernels.codes import CodeClause, Codes, Domains, Flags
from pcquery.learning.kernels.putput.pruning import Region, Support, covered, live_products
from pcquery.rules.simplify import simplify_codes

_Box = dict[int, Flags]


def to_cnf(support: Support, domains: Domains, region: Region, budget: int) -> list[CodeClause]:
    """Build the CNF on the region's table. Past `budget` conditions it stops short, and selects more rows."""
    accepted = unpack(covered(support, region.by_code), len(region.inside))
    if accepted.all() or not accepted.any():
        return [] if accepted.all() else [{}]
    classes = _code_classes(support, domains)
    variables, members = list(classes), list(classes.values())
    reduced = replace(
        Domains.categorical([codes.max() + 1 for codes in members]),
        ordered=np.array([codes[: domains.ordered[v]].max(initial=-1) + 1 for v, codes in classes.items()]),
    )
    rows = np.array([codes[region.codes[variable]] for variable, codes in classes.items()], np.uint16)
    cnf: list[CodeClause] = []
    for box in _covering_boxes(rows, reduced, accepted):
        cnf.append({variables[at]: _bitmask(~box[at][members[at]]) for at in sorted(box)})
        if conditions(cnf) > budget:
            break
    return simplify_codes(_drop_redundant_clauses(cnf, region), domains.sizes, domains.ordered)


def conditions(cnf: list[CodeClause]) -> int:
    return sum(map(len, cnf))


def selected(cnf: list[CodeClause], region: Region) -> Bits:
    """Return the rows of the region's table that pass every clause."""
    rows = pack(np.ones_like(region.inside))
    for clause in cnf:
        rows &= np.bitwise_or.reduce(_rows_by_condition(clause, region))
    return rows


def shortened(cnf: list[CodeClause], region: Region, most: int) -> list[CodeClause]:
    """Drop the clause or the condition that costs least of the region's score, until `most` are left."""
    cnf = [dict(clause) for clause in cnf]
    by_condition = [_rows_by_condition(clause, region) for clause in cnf]
    everything = pack(np.ones_like(region.inside))
    while conditions(cnf) > most:
        failing = np.array([~np.bitwise_or.reduce(sets) for sets in by_condition])
        passing = everything & ~np.bitwise_or.reduce(failing)
        without_clause = region.f_score(region.tally(passing | everything & _unshared_rows(failing)))
        without_condition = region.f_score(
            region.tally(passing & ~np.concatenate([_unshared_rows(sets) for sets in by_condition]))
        )
        now = region.f_score(region.tally(passing))
        saved = np.minimum([len(clause) for clause in cnf], conditions(cnf) - most)
        best = int(np.concatenate([(now - without_clause) / saved, now - without_condition]).argmin())
        if best < len(cnf):
            del cnf[best], by_condition[best]
        else:
            at, variable = [(at, v) for at, clause in enumerate(cnf) for v in clause][best - len(cnf)]
            del cnf[at][variable]
            by_condition[at] = _rows_by_condition(cnf[at], region)
    return cnf


def _code_classes(support: Support, domains: Domains) -> dict[int, NDArray[np.int64]]:
    """Number the codes of each variable that is still tested, so that codes treated alike share a number.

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


def _drop_redundant_clauses(cnf: list[CodeClause], region: Region) -> list[CodeClause]:
    """Drop clauses whose rows the others all reject too, longest first."""
    failing = np.array([~np.bitwise_or.reduce(_rows_by_condition(clause, region)) for clause in cnf])
    kept = np.ones(len(cnf), bool)
    for at in sorted(range(len(cnf)), key=lambda at: -len(cnf[at])):
        kept[at] = False
        kept[at] = not kept.any() or (failing[at] & ~np.bitwise_or.reduce(failing[kept])).any()
    return [clause for clause, keep in zip(cnf, kept, strict=True) if keep]


def _rows_by_condition(clause: CodeClause, region: Region) -> Bits:
    rows = np.zeros((len(clause), region.by_code.shape[1]), np.uint64)
    for at, (variable, mask) in enumerate(clause.items()):
        codes = [code for code in range(mask.bit_length()) if mask >> code & 1]
        rows[at] = np.bitwise_or.reduce(region.by_code[region.offsets[variable] :][codes])
    return rows


def _unshared_rows(sets: Bits) -> Bits:
    """Return the rows of each set that are in no other."""
    twice = np.bitwise_or.reduce(sets[1:] & np.bitwise_or.accumulate(sets)[:-1])
    return sets & ~twice


def _bitmask(codes: Flags) -> int:
    return sum(1 << code for code in np.flatnonzero(codes).tolist())


def _covering_boxes(codes: Codes, domains: Domains, accepted: Flags) -> Iterator[_Box]:
    """Yield boxes until every rejected row is in one. No rejected row may equal an accepted one.

    Each box is grown to hold as many of the rows still uncovered as it can.
    """
    table = _Cover(codes, domains, accepted)
    uncovered = pack(~accepted)
    while uncovered.any():
        box = table.widen(table.grow(uncovered), uncovered)
        uncovered &= ~table.rows(box)
        yield box


class _Cover:
    def __init__(self, codes: Codes, domains: Domains, accepted: Flags) -> None:
        self.domains = domains
        self.by_code = rows_by_code(codes, domains.offsets)
        self.by_variable = np.split(self.by_code, domains.offsets[1:-1])
        self.accepted, self.everything = pack(accepted), pack(np.ones_like(accepted))

    def rows(self, box: _Box, but: int | None = None) -> Bits:
        inside = self.everything.copy()
        for variable in box.keys() - {but}:
            inside &= np.bitwise_or.reduce(self.by_variable[variable][box[variable]])
        return inside

    def grow(self, uncovered: Bits) -> _Box:
        """Narrow the box by the set of most information gain, as FOIL does, until no accepted row is in."""
        box: _Box = {}
        while ((inside := self.rows(box)) & self.accepted).any():
            tallies = np.stack(
                [count(self.by_code & (inside & rows)) for rows in (uncovered, self.accepted)], axis=1
            )
            parts = np.split(tallies, self.domains.offsets[1:-1])
            options = [self._options(variable, part, box) for variable, part in enumerate(parts)]
            wanted, unwanted = np.concatenate(
                [sets @ part for sets, part in zip(options, parts, strict=True)]
            ).T
            all_wanted, all_unwanted = parts[0].sum(axis=0)
            useful = np.flatnonzero((wanted > 0) & (unwanted < all_unwanted))
            purity = wanted[useful] / (wanted + unwanted)[useful]
            best = useful[np.argmax(wanted[useful] * np.log(purity * (1 + all_unwanted / all_wanted)))]
            starts = np.cumsum([0, *map(len, options)])
            variable = int(np.searchsorted(starts, best, "right")) - 1
            box[variable] = options[variable][best - starts[variable]]
        return box

    def widen(self, box: _Box, uncovered: Bits) -> _Box:
        """Drop the variables that the box can do without, then stretch each of the others."""
        for variable in list(box):
            if not (self.rows(box, but=variable) & self.accepted).any():
                del box[variable]
        for variable in box:
            by_code = self.by_variable[variable] & self.rows(box, but=variable)
            free = count(by_code & self.accepted) == 0
            if self.domains.ordered[variable]:
                sets = _ranges(int(self.domains.ordered[variable]), len(free))
                sets = sets[(sets <= free).all(axis=1)]
                free = sets[np.argmax(sets @ (count(by_code & uncovered) * len(free) + 1))]
            box[variable] = free
        return box

    def _options(self, variable: int, tallies: NDArray[np.int64], box: _Box) -> Flags:
        """List the sets of codes worth trying: every range, or each number of the purest categories."""
        size, bins = len(tallies), int(self.domains.ordered[variable])
        if bins:
            sets = _ranges(bins, size)
            return sets[(sets <= box[variable]).all(axis=1)] if variable in box else sets
        places = np.argsort(-tallies[:, 0] / (tallies.sum(axis=1) + 1e-9), kind="stable").argsort()
        return (places <= np.arange(size)[:, None]) & box.get(variable, True)


@cache
def _ranges(bins: int, size: int) -> Flags:
    """List every run of bins and the complement of each, with and without the missing value."""
    low, high = np.triu_indices(bins + 1)
    codes = np.arange(size)
    runs = (low[:, None] <= codes) & (codes < high[:, None])
    runs = np.concatenate([runs, runs | (codes >= bins)])
    return np.unique(np.concatenate([runs, ~runs]), axis=0)
