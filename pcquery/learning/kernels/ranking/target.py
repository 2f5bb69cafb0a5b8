"""What a scorecard should reproduce: a number for each row, and how much its error there counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcquery.learning.kernels.codes import Doubles
from pcquery.learning.kernels.scoring.chances import Chances

_SMOOTHING = 0.02  # keeps the log odds of the unlikeliest and the likeliest rows finite
_PLAIN_WEIGHT = 0.05  # of any row in the error, where a row with the table's mean chance gets 1 more
# The chances level off among the likeliest rows, where the forest still tells rows apart. Its spread in
# the target is this share of theirs, and less as the concept is crisper.
_FOREST_SHARE = 0.7
_FOREST_FLOOR = -0.5  # a normal score; the order of the rows below it does not matter


@dataclass(frozen=True)
class RankingTarget:
    chances: Doubles
    shares: Doubles  # of the table, that each row stands for
    extra: Doubles | float = 0.0  # nats, on top of the chances' log odds

    @classmethod
    def of(cls, chances: Chances) -> "RankingTarget":
        plain, forest = cls(chances.values, chances.rows.shares), np.maximum(chances.forest, _FOREST_FLOOR)
        ratio = plain.spread(plain.values()) / (plain.spread(forest) + 1e-9)
        return cls(plain.chances, plain.shares, _FOREST_SHARE * (1 - chances.box_weight) * ratio * forest)

    def values(self, explained: Doubles | float = 1.0) -> Doubles:
        """Log odds, which but for a constant are the log of the ratio of the concept to the table.

        For one branch, `explained` is the share of each row's chance that is due to it.
        """
        own = self.chances * explained
        return np.log((own + _SMOOTHING * self._mean) / (1 + _SMOOTHING - np.minimum(own, 1))) + self.extra

    def weights(self, explained: Doubles | float = 1.0) -> Doubles:
        """Likelier rows weigh more, as the top of the order is what people use."""
        return self.shares * (_PLAIN_WEIGHT + self.chances * explained / self._mean)

    def spread(self, values: Doubles) -> float:
        """Their weighted standard deviation."""
        weights = self.weights()
        return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)) ** 0.5

    @cached_property
    def _mean(self) -> float:
        return float((self.chances * self.shares).sum()) + 1e-300
