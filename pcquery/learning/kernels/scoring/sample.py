"""A weighted sample: a few thousand rows that stand for the table, most of them near the concept."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pcquery.learning.kernels.codes import Codes, Doubles, Flags, Ints, Problem
from pcquery.learning.kernels.search.clauses import as_cnf, rows_passing
from pcquery.learning.kernels.search.climbing import Term
from pcquery.notices import progress

_TOP_ROWS = 3000  # are all kept, and the k-th best row with probability 3000/k: about 11,000 of 50,000
_MIN_ROWS_IN_BOX = 200  # with fewer sampled rows in the examples' box, its edges cannot be placed


@dataclass(frozen=True)
class WeightedSample:
    codes: Codes
    shares: Doubles  # of the table, that each row stands for
    places: Ints  # among all the rows that were fetched: the uniform sample, and then each further one

    @classmethod
    def uniform(cls, sample: Codes) -> "WeightedSample":
        count = sample.shape[1]
        return cls(sample, np.full(count, 1 / count), np.arange(count))

    def thinned(self, scores: Doubles, seed: int) -> "WeightedSample":
        """Importance sampling: rows of low score are kept seldom, and then stand for more."""
        kept = np.empty(len(scores))
        kept[np.argsort(-scores, kind="stable")] = np.minimum(1, _TOP_ROWS / np.arange(1, len(scores) + 1))
        drawn, shares = np.random.default_rng(seed).random(len(scores)) < kept, self.shares / kept
        return WeightedSample(self.codes, shares / shares[drawn].sum(), self.places).taking(drawn)

    def stratified(self, box: Term, problem: Problem) -> "WeightedSample":
        """Where a box is too rare for the sample, fetch the rows that just miss it, and then those in it."""
        fetched = len(self.places)
        rows, inside, domains = self, tuple((test,) for test in box), problem.domains
        if not problem.rows_within or rows_passing(inside, self.codes, domains).sum() >= _MIN_ROWS_IN_BOX:
            return rows
        progress("Looking closer at the rows near the examples")
        for stratum in [tuple(combinations(box, 2))] * (len(box) > 1) + [inside]:
            codes, count = problem.rows_within(as_cnf(stratum, domains))
            rest = rows.taking(~rows_passing(stratum, rows.codes, domains))
            if codes.shape[1] and len(rest.shares):
                rows = rest.with_stratum(codes, count / problem.table_rows, fetched)
            fetched += codes.shape[1]
            if codes.shape[1] >= count:
                break
        return rows

    def taking(self, kept: Flags) -> "WeightedSample":
        return WeightedSample(self.codes.compress(kept, axis=1), self.shares[kept], self.places[kept])

    def with_stratum(self, codes: Codes, share: float, first_place: int) -> "WeightedSample":
        """With more rows, which together stand for this share of the table."""
        count = codes.shape[1]
        return WeightedSample(
            np.concatenate([self.codes, codes], axis=1),
            np.r_[self.shares * (1 - share) / self.shares.sum(), np.full(count, share / count)],
            np.r_[self.places, first_place + np.arange(count)],
        )
