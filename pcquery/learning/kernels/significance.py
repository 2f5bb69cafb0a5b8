"""Tests of whether the examples have more in common than rows drawn at random.

Three tests share the risk of a false alarm. Held-out ranks find a narrow concept, however many columns it
takes. They miss a broad one, whose rows cannot rank much above the average; that shows in a part of some
column that the examples avoid. The third test is the screening of features, which comes with the problem.
"""

from statistics import NormalDist

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Examples, Problem

# How often random rows may pass each test. Together that stays clear of 1 time in 20.
_RANK_LEVEL = 0.02
_COLUMN_LEVEL = 0.012
_SCREENING_LEVEL = 0.01  # for the features that were screened; their p-value is a bound, and far from tight

_VARIANCE_INFLATION = 2  # of held-out ranks, since two examples that happen to be alike raise each other
_DRAWS = 1000  # of random rows, with which the examples are compared
_MIN_TAG_SHARE = 0.05  # a rarer tag may have a code only because an example has it
_MIN_SPREAD = 1.0  # nats; a rare value's evidence hardly varies, and one accident would look enormous


def beyond_chance(ranks: Doubles, problem: Problem) -> bool:
    """Tell whether any test passes.

    `ranks` has the share of the table that beats each held-out example, or each group of them.
    """
    return len(ranks) > 1 and (
        rank_p_value(ranks) < _RANK_LEVEL
        or problem.screening_p_value < _SCREENING_LEVEL
        or column_p_value(problem) < _COLUMN_LEVEL
    )


def rank_p_value(ranks: Doubles) -> float:
    """Test Fisher's sum of log ranks, which is a gamma variate whose cube root is nearly normal."""
    variance = _VARIANCE_INFLATION / (9 * len(ranks))
    return 1 - NormalDist(1 - variance, variance**0.5).cdf(np.cbrt(-np.log(ranks).mean()))


def column_p_value(problem: Problem) -> float:
    """Estimate how often random rows differ from the table as much as the examples do.

    Each draw is judged by the variable in which it differs most.
    """
    examples, domains = Examples.of(problem.tested, problem.groups).first_of_each_group(), problem.domains
    random, strongest = np.random.default_rng(0), np.full(1 + _DRAWS, -np.inf)
    # A variable cannot test the examples if they chose it, or chose which of its values have codes.
    is_chosen = (domains.others >= 0) | domains.screened
    for variable in np.flatnonzero(~is_chosen):
        own, rows, size = examples[variable], problem.rows[variable], domains.sizes[variable]
        if domains.tags[variable] and rows.mean() < _MIN_TAG_SHARE:
            continue
        liked = np.bincount(own, minlength=size)
        shares = np.maximum(np.bincount(rows, minlength=size), liked * len(rows) / problem.table_rows)
        shares /= shares.sum()
        counts = np.vstack([liked, random.multinomial(len(own), shares, _DRAWS)])
        nats = evidence(counts, shares, domains.ordered[variable])
        strongest = np.maximum(strongest, (nats - nats.mean()) / max(nats.std(), _MIN_SPREAD))
    return float((strongest >= strongest[0]).mean())


def evidence(counts: np.ndarray, shares: Doubles, bins: int) -> Doubles:
    """Return the log-likelihood ratio of each draw's counts by code, against the table's shares.

    Categories each have a rate of their own. Bins have two, on either side of the best cut.
    """
    expected = counts[0].sum() * shares
    if bins < 2:
        return _log_ratio_terms(counts, expected).sum(axis=1)
    below, usual = counts.cumsum(axis=1)[:, :-1], expected.cumsum()[:-1]
    return (
        _log_ratio_terms(below, usual) + _log_ratio_terms(counts[0].sum() - below, expected.sum() - usual)
    ).max(axis=1)


def _log_ratio_terms(counts: np.ndarray, expected: Doubles) -> Doubles:
    return counts * np.log(np.maximum(counts, 1) / np.maximum(expected, 1e-9))
