"""The rows that every model scores: the examples, the known negatives, the answers, then a weighted sample.

Where the examples are tested in another form, that stands before the answers, and weighs nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcquery.learning.kernels.codes import Codes, Doubles, Examples, Ints, Problem
from pcquery.learning.kernels.scoring.boxes import BoxFitter, shared_traits
from pcquery.learning.kernels.scoring.factorised import log_ratios, summed
from pcquery.learning.kernels.scoring.folds import Folds
from pcquery.learning.kernels.scoring.frequencies import Coarsening, code_shares
from pcquery.learning.kernels.scoring.sample import WeightedSample
from pcquery.learning.kernels.search.climbing import Terms
from pcquery.learning.kernels.search.objective import WEIGHT
from pcquery.learning.kernels.search.space import SearchSpace, code_costs

_MAX_FITTED_EXAMPLES = 2000  # more change no rule, and cost time
_NEGATIVE_IN_BOX = 4.0  # nats that a box loses for each known negative in it
_REFUSAL_IN_BOX = 2.0  # and for each row that was answered "no", which was picked for being a close call
_TRAIT_ROWS = 5000  # enough to tell rare codes from common ones


@dataclass(frozen=True)
class ScoredRows:
    problem: Problem
    fitted: Examples  # the problem's, or some of very many
    folds: Folds
    code_shares: Doubles  # of the table
    coarse: Coarsening
    sample: WeightedSample
    space: SearchSpace  # all the rows
    box_fitter: BoxFitter
    single_box: Terms  # the best one, from all the examples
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
        """How many examples each of `Folds.held_out` counts as."""
        return self.fitted.weights if self.folds.count else np.zeros(0)

    @cached_property
    def shares(self) -> Doubles:
        """Of the table, that each row stands for in ranking. The labelled rows stand for none."""
        return np.r_[np.zeros(self.table.start), self.sample.shares]

    @cached_property
    def coarse_codes(self) -> Codes:
        return self.coarse(self.space.codes)

    @cached_property
    def training_sets(self) -> list[Examples]:
        """The examples of each model, in the order of `CrossValidated`."""
        return [self.fitted.taking(used) for used in self.folds.training_sets()]


def choose_rows(problem: Problem, seed: int) -> ScoredRows:
    """Thin the sample by a quick score. If the examples' box is rare in it, fetch more rows from there."""
    fitted = Examples.of(problem.examples, problem.groups)
    fitted = fitted.taking(np.arange(len(fitted)) < _MAX_FITTED_EXAMPLES)
    domains, examples = problem.domains, fitted.codes
    n, negatives = examples.shape[1], problem.negatives.shape[1]
    shares = code_shares(problem.rows, domains)
    tested = examples[:, :0] if problem.held_out is None else problem.held_out[:, :n]
    folds = Folds.of(fitted.groups, n + negatives if tested.size else 0)
    coarse, costs = Coarsening.of(shares, domains), code_costs(domains, shares)
    ratios, unsampled = log_ratios(fitted, shares, domains), 1 - problem.rows.shape[1] / problem.table_rows

    coarse_shares = code_shares(coarse(problem.rows[:, :_TRAIT_ROWS]), coarse.domains)
    traits = shared_traits(coarse(examples), coarse_shares, coarse.domains.offsets)

    answers = problem.answers
    answered = n + negatives + tested.shape[1] + np.arange(len(answers.belong))

    def rows_from(candidates: WeightedSample) -> ScoredRows:
        sample = candidates.thinned(summed(ratios, candidates.codes, domains), seed)
        codes = np.concatenate([examples, problem.negatives, tested, answers.codes, sample.codes], axis=1)
        weights = np.zeros(codes.shape[1], WEIGHT)
        weights["table"][:n] = max(unsampled, 0) / problem.table_rows  # they are rows of the table too
        weights["negative"][n : n + negatives] = _NEGATIVE_IN_BOX
        weights["negative"][answered[~answers.belong]] = _REFUSAL_IN_BOX
        weights["positive"][answered[answers.belong]] = 1
        weights["table"][-len(sample.shares) :] = sample.shares
        space = SearchSpace(codes, weights, domains, costs)
        fitter = BoxFitter(space, fitted.weights, traits, sample.shares.min() / 2, seed)
        box = fitter.single(np.ones(n, bool))
        return ScoredRows(problem, fitted, folds, shares, coarse, sample, space, fitter, box, seed)

    uniform = WeightedSample.uniform(problem.rows)
    rows = rows_from(uniform)
    if unsampled > 0 and rows.single_box:
        stratified = uniform.stratified(rows.single_box[0], problem)
        if stratified is not uniform:
            return rows_from(stratified)
    return rows
