"""A few thousand weighted rows that stand in for the table, with all the detail where the concept is."""

import logging
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pcquery.engine.codes import Codes, Domains, Problem
from pcquery.engine.search.clauses import as_cnf
from pcquery.engine.search.climbing import Group, Groups
from pcquery.engine.search.scan import Doubles, Flags, Ints
from pcquery.engine.search.space import passing

log = logging.getLogger("pcquery")

_TOP_ROWS = 3000  # are all kept; of the rest, ever fewer as their score falls
_FEW_ROWS = 200  # of the sample inside a box call for a closer look at the table


@dataclass(frozen=True)
class StandIns:
    codes: Codes
    shares: Doubles  # of the table, that each stands for
    places: Ints  # in the sample, or -1

    @classmethod
    def uniform(cls, sample: Codes) -> "StandIns":
        count = sample.shape[1]
        return cls(sample, np.full(count, 1 / count), np.arange(count))

    def thinned(self, scores: Doubles, seed: int) -> "StandIns":
        """Fewer rows: one that is kept by luck also stands for its like."""
        kept = np.empty(len(scores))
        kept[np.argsort(-scores, kind="stable")] = np.minimum(1, _TOP_ROWS / np.arange(1, len(scores) + 1))
        drawn, shares = np.random.default_rng(seed).random(len(scores)) < kept, self.shares / kept
        return StandIns(self.codes, shares / shares[drawn].sum(), self.places)._taking(drawn)

    def zoomed(self, box: Group, known: Problem) -> "StandIns":
        """Where a box is too rare for the sample, fetch the rows that just miss it, and then those in it."""
        rows, inside = self, tuple((test,) for test in box)
        if not known.rows_within or selected(inside, self.codes, known.domains).sum() >= _FEW_ROWS:
            return rows
        log.info("Looking closer at the rows near the examples")
        for region in [tuple(combinations(box, 2))] * (len(box) > 1) + [inside]:
            codes, count = known.rows_within(as_cnf(region, known.domains))
            rest = rows._taking(~selected(region, rows.codes, known.domains))
            if codes.shape[1] and len(rest.shares):
                rows = rest._beside(codes, count / known.table_rows)
            if codes.shape[1] >= count:
                break
        return rows

    def _taking(self, kept: Flags) -> "StandIns":
        return StandIns(self.codes.compress(kept, axis=1), self.shares[kept], self.places[kept])

    def _beside(self, codes: Codes, share: float) -> "StandIns":
        count = codes.shape[1]
        return StandIns(
            np.concatenate([self.codes, codes], axis=1),
            np.r_[self.shares * (1 - share) / self.shares.sum(), np.full(count, share / count)],
            np.r_[self.places, np.full(count, -1)],
        )


def selected(clauses: Groups, codes: Codes, domains: Domains) -> Flags:
    rows = np.ones(codes.shape[1], bool)
    for clause in clauses:
        rows &= np.any([passing(test, codes, domains) for test in clause], axis=0)
    return rows
