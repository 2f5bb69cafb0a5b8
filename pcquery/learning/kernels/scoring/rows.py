"""Choosing the rows that every model scores: the labelled ones, and a weighted sample of the table.

Most of a uniform sample is far from the concept, and would only cost time. So it is thinned by a quick
score, from a factorised circuit of the examples, and the rows that are kept stand for those that are not.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from pcquery.learning.kernels.codes import (
    Coarsening,
    Codes,
    Domains,
    Doubles,
    Examples,
    Flags,
    Ints,
    Problem,
    bin_middles,
    code_counts,
    code_shares,
    row_sums,
)
from pcquery.learning.kernels.ranks import probit
from pcquery.learning.kernels.relevance import Relevance, related_variables
from pcquery.learning.kernels.scoring.boxes import BoxFitter, shared_traits
from pcquery.learning.kernels.scoring.folds import Folds
from pcquery.learning.kernels.search.scan import WEIGHT
from pcquery.learning.kernels.search.space import SearchSpace, Term, Terms, as_cnf, code_costs, rows_passing
from pcquery.notices import progress

# So many of the best rows are all kept, and the k-th best with probability 3000/k: about 11,000 of 50,000.
_TOP_ROWS = 3000
_MIN_ROWS_IN_BOX = 200  # with fewer sampled rows in the examples' box, its edges cannot be placed

_MAX_FITTED_EXAMPLES = 2000  # more change no rule, and cost time
_REFUSAL_IN_BOX = 2.0  # nats that a box loses for each row in it that was answered "no"
_GLIMPSE_ROWS = 5000  # enough to tell rare codes from common ones, and which columns go together

# The quick score shrinks a leaf toward the table as if by so many of its rows. These suit
# `_TYPICAL_EXAMPLES`; with more they grow, or every small accident would be taken for a signal.
_PRIOR_ROWS = np.array([2, 8, 32, 128, 10_000])
_TYPICAL_EXAMPLES = 20
# Silverman's rule for the width of a kernel.
_BANDWIDTH = 0.9
_BANDWIDTH_EXPONENT = -0.2


@dataclass(frozen=True)
class WeightedSample:
    """A few thousand rows that stand for the table, most of them near the concept."""

    codes: Codes
    shares: Doubles  # of the table, that each row stands for
    places: Ints  # among all the rows that were fetched: the uniform sample, and then each further one

    @classmethod
    def uniform(cls, sample: Codes) -> "WeightedSample":
        count = sample.shape[1]
        return cls(sample, np.full(count, 1 / count), np.arange(count))

    def thinned(self, scores: Doubles, seed: int) -> "WeightedSample":
        """Sample by importance: rows of low score are kept seldom, and then stand for more."""
        kept = np.empty(len(scores))
        kept[np.argsort(-scores, kind="stable")] = np.minimum(1, _TOP_ROWS / np.arange(1, len(scores) + 1))
        drawn, shares = np.random.default_rng(seed).random(len(scores)) < kept, self.shares / kept
        return WeightedSample(self.codes, shares / shares[drawn].sum(), self.places).subset(drawn)

    def stratified(self, box: Term, problem: Problem) -> "WeightedSample":
        """Where a box is too rare for the sample, fetch the rows that just miss it, and then those in it."""
        fetched = len(self.places)
        rows, inside, domains = self, tuple((test,) for test in box), problem.domains
        if not problem.rows_within or rows_passing(inside, self.codes, domains).sum() >= _MIN_ROWS_IN_BOX:
            return rows
        progress("Looking closer at the rows near the examples")
        failing_one_at_most = tuple(combinations(box, 2))
        for stratum in (failing_one_at_most, inside) if failing_one_at_most else (inside,):
            codes, count = problem.rows_within(as_cnf(stratum, domains))
            rest = rows.subset(~rows_passing(stratum, rows.codes, domains))
            if codes.shape[1] and len(rest.shares):
                rows = rest.with_stratum(codes, count / problem.table_rows, fetched)
            fetched += codes.shape[1]
            if codes.shape[1] >= count:
                break
        return rows

    def subset(self, kept: Flags) -> "WeightedSample":
        return WeightedSample(self.codes.compress(kept, axis=1), self.shares[kept], self.places[kept])

    def with_stratum(self, codes: Codes, share: float, first_place: int) -> "WeightedSample":
        """Add rows that together stand for this share of the table."""
        count = codes.shape[1]
        return WeightedSample(
            np.concatenate([self.codes, codes], axis=1),
            np.r_[self.shares * (1 - share) / self.shares.sum(), np.full(count, share / count)],
            np.r_[self.places, first_place + np.arange(count)],
        )


@dataclass(frozen=True)
class ScoredRows:
    """The rows in their order: the examples, the known negatives, the answers, and then the sample.

    If the examples have leave-one-out codes, those stand before the answers, with no weight.
    """

    problem: Problem
    fitted: Examples  # the problem's examples, or some of them if there are very many
    folds: Folds
    coarse: Coarsening
    sample: WeightedSample
    space: SearchSpace  # all the rows
    box_fitter: BoxFitter
    single_box: Terms  # the best one, from all the examples
    relevance: Relevance
    seed: int

    @property
    def examples(self) -> slice:
        return slice(0, len(self.folds.of_example))

    @property
    def negatives(self) -> slice:
        return slice(self.examples.stop, self.examples.stop + self.problem.negatives.shape[1])

    @property
    def answered(self) -> Ints:
        return np.arange(self.table.start - len(self.problem.answers.belong), self.table.start)

    @property
    def table(self) -> slice:
        return slice(self.space.codes.shape[1] - len(self.sample.shares), None)

    @property
    def held_out_weights(self) -> Doubles:
        """Return how much each example of `Folds.held_out` counts."""
        return self.fitted.weights if self.folds.count else np.zeros(0)

    @cached_property
    def shares(self) -> Doubles:
        """Return the share of the table that each row stands for in ranking: 0 for a labelled row."""
        return np.r_[np.zeros(self.table.start), self.sample.shares]

    @cached_property
    def coarse_codes(self) -> Codes:
        return self.coarse(self.space.codes)

    @cached_property
    def training_sets(self) -> list[Examples]:
        """Return the examples of each model, in the order of `CrossValidated`."""
        return [self.fitted.subset(used) for used in self.folds.training_sets()]


def choose_rows(problem: Problem, seed: int) -> ScoredRows:
    """Thin the sample by a quick score. If the examples' box is rare in it, fetch more rows from there."""
    fitted = Examples.of(problem.examples, problem.groups)
    fitted = fitted.subset(np.arange(len(fitted)) < _MAX_FITTED_EXAMPLES)
    domains, examples = problem.domains, fitted.codes
    n, negatives = examples.shape[1], problem.negatives.shape[1]
    shares = code_shares(problem.rows, domains)
    tested = examples[:, :0] if problem.held_out is None else problem.held_out[:, :n]
    folds = Folds.of(fitted.groups, n + negatives if tested.size else 0)
    coarse, costs = Coarsening.of(shares, domains), code_costs(domains, shares)
    ratios, unsampled = _log_ratios(fitted, shares, domains), 1 - problem.rows.shape[1] / problem.table_rows

    glimpse = problem.rows[:, :_GLIMPSE_ROWS]
    coarse_shares = code_shares(coarse(glimpse), coarse.domains)
    traits = shared_traits(coarse(examples), coarse_shares, coarse.domains.offsets)

    answers = problem.answers
    liked = fitted.extended(answers.yes)
    is_related = related_variables(glimpse, coarse(glimpse), ratios, domains)
    relevance = Relevance.of(code_counts(liked.codes, domains, liked.weights), shares, domains, is_related)
    answered = n + negatives + tested.shape[1] + np.arange(len(answers.belong))

    def rows_from(candidates: WeightedSample) -> ScoredRows:
        sample = candidates.thinned(row_sums(ratios, candidates.codes, domains), seed)
        codes = np.concatenate([examples, problem.negatives, tested, answers.codes, sample.codes], axis=1)
        weights = np.zeros(codes.shape[1], WEIGHT)
        weights["table"][:n] = max(unsampled, 0) / problem.table_rows  # they are rows of the table too
        weights["negative"][answered[~answers.belong]] = _REFUSAL_IN_BOX
        weights["positive"][answered[answers.belong]] = 1
        weights["table"][-len(sample.shares) :] = sample.shares
        space = SearchSpace(codes, weights, domains, costs, labelled=codes.shape[1] - len(sample.shares))
        fitter = BoxFitter(space, fitted.weights, traits, floor=sample.shares.min() / 2, seed=seed)
        box = fitter.single(np.ones(n, bool))
        return ScoredRows(
            problem=problem,
            fitted=fitted,
            folds=folds,
            coarse=coarse,
            sample=sample,
            space=space,
            box_fitter=fitter,
            single_box=box,
            relevance=relevance,
            seed=seed,
        )

    uniform = WeightedSample.uniform(problem.rows)
    rows = rows_from(uniform)
    if unsampled > 0 and rows.single_box:
        stratified = uniform.stratified(rows.single_box[0], problem)
        if stratified is not uniform:
            return rows_from(stratified)
    return rows


def _log_ratios(examples: Examples, shares: Doubles, domains: Domains) -> Doubles:
    """Fit the quick score: the log of how much likelier each code is among the examples than in the table.

    A leaf is smoothed across neighbouring bins, and shrunk toward the table by as much as best predicts the
    examples left out one at a time. So a variable that says nothing counts for nothing.
    """
    n, alone = examples.effective, examples.first_of_each_group()
    counts = code_counts(alone, domains)
    smooth, own = _smooth_counts(counts, shares, domains)
    data_weight = _data_weight(counts, smooth - own, shares, domains, alone.shape[1])
    # A group's other rows do not decide the shrinking, but they show its spread.
    if len(examples) > alone.shape[1]:
        smooth, _ = _smooth_counts(code_counts(examples.codes, domains, examples.weights), shares, domains)
    prior = np.repeat(n * (1 - data_weight) / data_weight, domains.sizes)
    return np.log((smooth / shares + prior) / (n + prior))


def _smooth_counts(counts: Doubles, shares: Doubles, domains: Domains) -> tuple[Doubles, Doubles]:
    """Spread the counts over neighbouring bins. Also return how much of an example stays in its own bin."""
    smooth, own, offsets = counts.copy(), np.ones(len(counts)), domains.offsets
    for variable in np.flatnonzero(domains.ordered > 2):
        bins = slice(offsets[variable], offsets[variable] + domains.ordered[variable])
        spread = _smoothing_matrix(counts[bins], shares[bins])
        smooth[bins], own[bins] = (counts[bins, None] * spread).sum(axis=0), spread.diagonal()
    return smooth, own


def _data_weight(counts: Doubles, of_others: Doubles, shares: Doubles, domains: Domains, n: int) -> Doubles:
    """Find each variable's weight of the examples, against the table, that best predicts one left out."""
    priors = _PRIOR_ROWS[:, None] * max(1, np.sqrt(n / _TYPICAL_EXAMPLES))
    left_out = np.log((np.maximum(of_others, 0) / shares + priors) / (n - 1 + priors))
    evidence = np.add.reduceat(counts * left_out, domains.offsets[:-1], axis=1)
    posterior = np.exp(evidence - evidence.max(axis=0))
    return (posterior * n / (n + priors)).sum(axis=0) / posterior.sum(axis=0)


def _smoothing_matrix(counts: Doubles, shares: Doubles) -> Doubles:
    """Return a matrix whose row b spreads an example in bin b: a Gaussian on the table's normal scores."""
    places, n = probit(bin_middles(shares)), max(counts.sum(), 1)
    squares = (counts * (places - (counts * places).sum() / n) ** 2).sum()
    width = _BANDWIDTH * np.sqrt((squares + 1) / (n + 2)) * n**_BANDWIDTH_EXPONENT
    spread = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2) * shares
    return spread / spread.sum(axis=1, keepdims=True)
