"""What a person's yes and no do to the chances, and which row to ask about next.

Rows that were asked about are not a random draw, so they cannot serve as examples. Instead they update a
Gaussian process over the rows' log odds, whose prior mean is what the examples say. The next question is
the row whose answer would tell the most about the concept's edge.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags, Ints, Singles, bin_middles
from pcquery.learning.kernels.ranks import normal_scores
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.scoring.forest import forest_scores
from pcquery.learning.kernels.scoring.rows import ScoredRows

# Prior standard deviations of the three terms, in nats.
_SIZE = 0.7
_SHARPNESS = 0.25
_SHAPE = 1.5
_LENGTH_SCALE = 1.3  # where the rows near the concept have a variance of 1, over all columns together
_RELEVANCE_EXPONENT = 0.7  # of a column's correlation with the chances, which gives its scale

_PURITY = 0.8  # the prior chance of the likeliest rows: examples cannot show that all like them belong
_LEAST_CHANCE = 0.004  # of the mean one, so that log odds are finite
# In the columns' scales, a row with no chance has this weight, and one with the mean chance has 1 more.
_FAR_WEIGHT = 0.1
_RARE_SHARE = 0.002  # of the table, at which a value's mean chance is half believed
_COMMON_SHARE = 0.01  # near the concept; a rarer category gets no dimension
_NEWTON_STEPS = 12
_NEWTON_STEP = 0.7  # of a whole one, which can overshoot where an answer is a surprise

_FORESTS = 8  # of 32 trees
_FOREST_WEIGHT = 0.5

_POOL_ROWS = 1000  # rows that may be asked about, and that stand for all the others
_EDGE = -0.3  # the log odds at which a row is about worth selecting
_EDGE_VARIANCE = 0.5


def logistic(log_odds: Doubles) -> Doubles:
    return 1 / (1 + np.exp(-log_odds))


@dataclass(frozen=True)
class Posterior:
    """Laplace's approximation to the process, given the answers.

    If k is the kernel from some rows to the answered ones, the mean of those rows moves by ``k @ weights``,
    and their covariance falls by ``k @ precision @ k.T``.
    """

    weights: Doubles
    precision: Doubles

    @classmethod
    def of(cls, prior: Doubles, kernel: Doubles, belong: Flags) -> "Posterior":
        """Find the mode by Newton's method, from the answered rows' prior log odds, kernel and answers."""
        shift = np.zeros(len(prior))
        for _ in range(_NEWTON_STEPS):
            chances = logistic(prior + shift)
            noise = 1 / (chances * (1 - chances) + 1e-4)
            precision = np.linalg.inv(kernel + np.diag(noise)).astype(np.float64)
            weights = precision @ (shift + (belong - chances) * noise)
            shift += _NEWTON_STEP * (kernel @ weights - shift)
        return cls(weights, precision)


@dataclass(frozen=True)
class Process:
    """The Gaussian process before any answer.

    Its kernel has a constant, for the concept's size; a term in the score, for how sharp its edge is; and a
    radial term over the columns, for its shape.
    """

    mean_chance: float
    scores: Doubles  # of each row, standardised near the concept
    points: Singles  # [row, dimension]

    @classmethod
    def of(cls, chances: Chances) -> "Process":
        shares = chances.rows.shares
        mean = float((chances.values * shares).sum()) + 1e-300
        near = shares * (_FAR_WEIGHT + chances.values / mean)
        near /= near.sum()
        scores = normal_scores(chances.values, shares)
        scores -= near @ scores
        return cls(mean, scores / np.sqrt(near @ scores**2 + 1e-9), _embed_rows(chances, mean, near))

    def prior(self, chances: Doubles) -> Doubles:
        """Return the log odds of rows with these chances, before any answer."""
        return np.log(_PURITY * (chances + _LEAST_CHANCE * self.mean_chance) / (1 - _PURITY * chances))

    def kernel(self, rows: Ints | slice, others: Ints) -> Doubles:
        own, theirs = self.points[rows], self.points[others]
        squares = (own**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * own @ theirs.T
        linear = _SIZE**2 + _SHARPNESS**2 * np.outer(self.scores[rows], self.scores[others])
        return linear + _SHAPE**2 * np.exp(-squares / (2 * _LENGTH_SCALE**2))


def _embed_rows(chances: Chances, mean: float, near: Doubles) -> Singles:
    """Embed the rows: a range as its quantile and a category as indicators, scaled by how much each tells."""
    rows, dimensions = chances.rows, []
    domains, expected = rows.problem.domains, rows.shares * chances.values
    for codes, size, bins in zip(rows.space.codes, domains.sizes, domains.ordered, strict=True):
        shares, nearby = np.bincount(codes, rows.shares, size) + 1e-9, np.bincount(codes, near, size) + 1e-9
        excess = np.bincount(codes, expected, size) - mean * shares
        scale = ((excess**2 / (shares + _RARE_SHARE)).sum() / mean**2 + 1e-12) ** (_RELEVANCE_EXPONENT / 2)
        if bins > 2:
            middles = np.r_[bin_middles(nearby[:bins].astype(np.float64)), np.full(size - bins, 0.5)]
            by_code = middles[None] * 12**0.5
        else:
            by_code = np.eye(size)[nearby > _COMMON_SHARE] * 2**0.5 if size > 2 else 2 * np.eye(size)[-1:]
        dimensions += [(scale * (axis - axis @ nearby)).astype(np.float32)[codes] for axis in by_code]
    points = np.array(dimensions or [np.zeros(len(near))], np.float32).T
    return points / np.float32(np.sqrt((near @ points**2).sum()) + 1e-9)


def correct_chances(chances: Chances) -> Chances:
    """Correct the chances by the answers.

    The process decides how many rows belong. A forest that knows the answers has a say in which ones.
    """
    rows = chances.rows
    if not len(answered := rows.answered):
        return chances
    process = Process.of(chances)
    prior, kernel = process.prior(chances.values), process.kernel(slice(None), answered)
    shift = kernel @ Posterior.of(prior[answered], kernel[answered], rows.problem.answers.belong).weights
    values, forest = logistic(prior + shift), normal_scores(_forest_with_answers(rows), rows.shares)
    order = np.argsort(values, kind="stable")
    by_forest = np.interp(forest, normal_scores(values, rows.shares)[order], values[order])
    return replace(
        chances,
        values=(1 - _FOREST_WEIGHT) * values + _FOREST_WEIGHT * by_forest,
        held_out=logistic(process.prior(chances.held_out) + shift[: len(chances.held_out)]),
        forest=forest,
    )


def _forest_with_answers(rows: ScoredRows) -> Doubles:
    problem = rows.problem
    liked = rows.fitted.extended(problem.answers.yes)
    votes = forest_scores(
        problem.rows, [liked] * _FORESTS, problem.answers.no, rows.space.codes, problem.domains, rows.seed
    )
    return votes.mean(axis=0)


@dataclass(frozen=True)
class Questions:
    """Picks rows to ask about from a pool. `prior` and `kernel` end with the rows answered before."""

    places: Ints  # of the pool's rows, as in `WeightedSample`
    shares: Doubles  # of the table, that each of those stands for
    prior: Doubles
    kernel: Doubles
    earlier: Flags  # the answers that were given before

    @classmethod
    def of(cls, chances: Chances, fresh: Flags) -> "Questions":
        """Draw the pool by chances that are not yet corrected, from the sample's rows that are `fresh`."""
        rows, process = chances.rows, Process.of(chances)
        prior, among = process.prior(chances.values), np.flatnonzero(fresh)
        likely = logistic(prior[rows.table][among])
        interest = rows.sample.shares[among] * np.sqrt(likely) * (1.1 - likely)
        # Priority sampling: a fixed number of rows, each with an unbiased weight.
        priority = interest / np.random.default_rng(rows.seed).random(len(among))
        order = np.argsort(-priority, kind="stable")
        drawn, least = order[:_POOL_ROWS], priority[order[_POOL_ROWS]] if len(order) > _POOL_ROWS else 0.0
        shares = rows.sample.shares[among[drawn]] * np.maximum(1, least / interest[drawn])
        known = np.r_[rows.table.start + among[drawn], rows.answered]
        places, earlier = rows.sample.places[among[drawn]], rows.problem.answers.belong
        return cls(
            places=places,
            shares=shares,
            prior=prior[known],
            kernel=process.kernel(known, known),
            earlier=earlier,
        )

    def next(self, said: Mapping[int, bool | None]) -> int | None:
        """Pick the best row of the pool, given what was said of others. A skipped row has `None`."""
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
