"""Which row to ask about next: the one whose answer tells the most about the concept's edge."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pcquery.learning.kernels.answers.process import Posterior, Process, logistic
from pcquery.learning.kernels.codes import Doubles, Flags, Ints
from pcquery.learning.kernels.scoring.chances import Chances

POOL = 1000  # rows that may be asked about, and that stand for all the others
_EDGE = -0.3  # the log odds at which a row is about worth selecting
_EDGE_VARIANCE = 0.5


@dataclass(frozen=True)
class Questions:
    """Its arrays are over the pool, followed by the rows that were answered before."""

    places: Ints  # of the pool's rows, as in `WeightedSample`
    shares: Doubles  # of the table, that each of those stands for
    prior: Doubles
    kernel: Doubles
    earlier: Flags  # the answers before

    @classmethod
    def of(cls, chances: Chances, fresh: Flags) -> "Questions":
        """From chances that are not yet corrected. `fresh` says which of the sample's rows may be asked."""
        rows, process = chances.rows, Process.of(chances)
        prior, among = process.prior(chances.values), np.flatnonzero(fresh)
        likely = logistic(prior[rows.table][among])
        interest = rows.sample.shares[among] * np.sqrt(likely) * (1.1 - likely)
        # Priority sampling: a fixed number of rows, each with an unbiased weight.
        priority = interest / np.random.default_rng(rows.seed).random(len(among))
        order = np.argsort(-priority, kind="stable")
        drawn, least = order[:POOL], priority[order[POOL]] if len(order) > POOL else 0.0
        shares = rows.sample.shares[among[drawn]] * np.maximum(1, least / interest[drawn])
        known = np.r_[rows.table.start + among[drawn], rows.answered]
        places, earlier = rows.sample.places[among[drawn]], rows.problem.answers.belong
        return cls(places, shares, prior[known], process.kernel(known, known), earlier)

    def next(self, said: Mapping[int, bool | None]) -> int | None:
        """The best row of the pool, given what was said of others. A skipped row has `None`."""
        size, told = len(self.places), {row: answer for row, answer in said.items() if answer is not None}
        if len(said) >= size:
            return None
        known = np.r_[np.array(list(told), int), size + np.arange(len(self.earlier))]
        belong = np.r_[np.array(list(told.values()), bool), self.earlier]
        posterior = Posterior.of(self.prior[known], self.kernel[np.ix_(known, known)], belong)
        across = self.kernel[:size, known]
        mean = self.prior[:size] + across @ posterior.weights
        covariance = self.kernel[:size, :size] - across @ posterior.precision @ across.T
        variance = np.maximum(covariance.diagonal(), 0)

        spread = variance + _EDGE_VARIANCE
        at_edge = self.shares * np.exp(-((mean - _EDGE) ** 2) / (2 * spread)) / np.sqrt(spread)
        chances = logistic(mean / np.sqrt(1 + np.pi / 8 * variance))
        # By how much each answer would lower the variance of the rows at the edge.
        worth = at_edge @ covariance**2 / (variance + 1 / (chances * (1 - chances) + 1e-9))
        worth[list(said)] = -1
        return int(worth.argmax())
