"""How likely each variable is to matter, judged before any rule is searched for.

Each has a Bayes factor that the examples differ from the table in it. Its prior is the share of the variables
that matter, which is estimated from them all. So the more noise a table has, the more evidence each of its
columns needs. Noise is also unrelated to everything else. So that share is estimated apart for the variables
that go with what the other columns say of a row, and for those that do not.
"""

import math
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Codes, Domains, Doubles, Flags
from pcquery.learning.kernels.screening import category_evidence, range_evidence

EVEN_ODDS = math.log(2)  # the doubt about a variable that is as likely to matter as not
_LEAST_ASSOCIATION = 4.0  # standard deviations
_EM_STEPS = 30
# The odds that a variable must have of mattering, before it counts as even. One that the other columns bear
# out is at worst a proxy. One that nothing does may be noise, which costs the reader more than a missed hint.
_RELATED_ODDS = 1 / 5
_UNRELATED_ODDS = 19


class Relevance(NamedTuple):
    """Each field has an entry for each variable."""

    evidence: Doubles  # the log Bayes factor that the examples differ from the table in it
    is_related: Flags  # whether it goes with the score that the other columns give a row
    doubts: Doubles  # minus the log of the probability that it matters

    @classmethod
    def of(cls, counts: Doubles, shares: Doubles, domains: Domains, is_related: Flags) -> "Relevance":
        """Weigh the examples' `counts` by code against the table's `shares`."""
        spans = zip(domains.offsets, domains.offsets[1:], domains.ordered, strict=False)
        nats = [
            (range_evidence if bins > 2 else category_evidence)(counts[first:last], shares[first:last])
            for first, last, bins in spans
        ]
        # A variable that was screened from among many pays for that choice.
        evidence = np.array(nats) - np.where(domains.screened, domains.reading_costs, 0)
        return cls(evidence, is_related, doubts_of(evidence, is_related))

    @property
    def may_hint(self) -> Flags:
        """Flag the variables that may give a weak hint, as in a scorecard or a longer rule.

        A few examples cannot tell a weak hint from noise, but the table's many rows can.
        """
        return self.is_related | (self.doubts < EVEN_ODDS)


def doubts_of(evidence: Doubles, is_related: Flags) -> Doubles:
    """Return minus the log of the probability that each variable matters. EM finds the two priors."""
    against, shares, kinds = np.exp(-np.clip(evidence, -30, 30)), np.full(2, 0.5), is_related.astype(int)
    for _ in range(_EM_STEPS):
        odds = against * (1 / shares[kinds] - 1)
        shares = (np.bincount(kinds, 1 / (1 + odds), 2) + 0.5) / (np.bincount(kinds, minlength=2) + 2)
    return np.log1p(odds * np.where(is_related, _RELATED_ODDS, _UNRELATED_ODDS))


def related_variables(codes: Codes, coarse: Codes, by_code: Doubles, domains: Domains) -> Flags:
    """Flag the variables whose `coarse` codes differ in the score that the other columns give the same rows.

    A row's score is the sum of `by_code` over its `codes`. The test is an analysis of variance.
    """
    by_column = np.zeros((domains.columns.max() + 1, codes.shape[1]))
    for column, offset, row in zip(domains.columns, domains.offsets, codes, strict=False):
        by_column[column] += by_code[offset:].take(row)
    by_column -= by_column.mean(axis=1, keepdims=True)
    others = by_column.sum(axis=0) - by_column
    found = np.zeros(len(domains), bool)
    for variable, (column, row) in enumerate(zip(domains.columns, coarse, strict=True)):
        sums, squares = np.bincount(row, others[column]), np.bincount(row, others[column] ** 2)
        freedom = max(int(np.count_nonzero(squares > 1e-12)) - 1, 1)
        chi_squared = (sums**2 / (squares + 1e-12)).sum()
        found[variable] = chi_squared > freedom + _LEAST_ASSOCIATION * math.sqrt(2 * freedom)
    return found
