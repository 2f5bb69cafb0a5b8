"""Covering the rows that a circuit rejects with boxes that hold none that it accepts.

A box gives some variables a set of codes each, so its negation is a clause. Boxes are grown one at a
time, each to hold as many of the rows still uncovered as it can.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.bitsets import Bits, count, pack, rows_by_code
from pcquery.learning.kernels.codes import Codes, Domains, Flags

Box = dict[int, Flags]


def boxes(codes: Codes, domains: Domains, accepted: Flags) -> Iterator[Box]:
    """Boxes until every rejected row is in one. No rejected row may equal an accepted one."""
    table = _Cover(codes, domains, accepted)
    uncovered = pack(~accepted)
    while uncovered.any():
        box = table.widened(table.grown(uncovered), uncovered)
        uncovered &= ~table.rows(box)
        yield box


class _Cover:
    def __init__(self, codes: Codes, domains: Domains, accepted: Flags) -> None:
        self.domains = domains
        self.by_code = rows_by_code(codes, domains.offsets)
        self.by_variable = np.split(self.by_code, domains.offsets[1:-1])
        self.accepted, self.everything = pack(accepted), pack(np.ones_like(accepted))

    def rows(self, box: Box, but: int | None = None) -> Bits:
        inside = self.everything.copy()
        for variable in box.keys() - {but}:
            inside &= np.bitwise_or.reduce(self.by_variable[variable][box[variable]])
        return inside

    def grown(self, uncovered: Bits) -> Box:
        """Narrow the box by the set of most information gain, as FOIL does, until no accepted row is in."""
        box: Box = {}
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

    def widened(self, box: Box, uncovered: Bits) -> Box:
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

    def _options(self, variable: int, tallies: NDArray[np.int64], box: Box) -> Flags:
        """The sets of codes worth trying: every range, or each number of the purest categories."""
        size, bins = len(tallies), int(self.domains.ordered[variable])
        if bins:
            sets = _ranges(bins, size)
            return sets[(sets <= box[variable]).all(axis=1)] if variable in box else sets
        places = np.argsort(-tallies[:, 0] / (tallies.sum(axis=1) + 1e-9), kind="stable").argsort()
        return (places <= np.arange(size)[:, None]) & box.get(variable, True)


@cache
def _ranges(bins: int, size: int) -> Flags:
    """Every run of bins and all but every run, with and without the missing value."""
    low, high = np.triu_indices(bins + 1)
    codes = np.arange(size)
    runs = (low[:, None] <= codes) & (codes < high[:, None])
    runs = np.concatenate([runs, runs | (codes >= bins)])
    return np.unique(np.concatenate([runs, ~runs]), axis=0)
