"""Estimating a rule's recall from the very examples that chose it.

There are two estimates. The models' is steady with few examples, but it is only as right as the chances are,
however many examples there are. The share of the examples that the rule covers is too high by an amount
that grows with the rule's description and fades with the examples. So that share is discounted, and it
takes over from the models' estimate as examples are added. docs/benchmarks.md gives how well that holds.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pcquery.learning.kernels.codes import Examples, Flags, Problem
from pcquery.learning.kernels.ranks import quantiles_among
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.search.space import SearchSpace, Terms, rows_passing

_EQUAL_SAY = 45  # examples, at which the two estimates weigh the same
_SAY_EXPONENT = 1.5  # so that the models' error fades well before the interval narrows to it
_WINDOW = 0.02  # the share of the concept's rows, on either side of a held-out example, that are its like

# A description of so many nats could buy as much luck, as in Occam's bound. A search gets this share of it.
_LUCK = 0.04
# Words get more, and the most if they only just passed screening, as that mostly takes a lucky draw. The
# extra share is one over the sum of this and the screening's evidence, both in nats.
_WORD_DOUBT = 5.0
_BISECTIONS = 30


def estimated_recalls(chances: Chances, rules: list[Terms]) -> list[float | None]:
    """Estimate each rule's recall, which is never more than the share of the examples that it covers.

    A lone example gives no figure.
    """
    if not len(chances.held_out):
        return [None] * len(rules)
    problem, space, by_models = chances.rows.problem, chances.rows.space, _by_models(chances)
    fitted = len(chances.rows.fitted) / problem.examples.shape[1]  # the others had no part in the choice

    def recall(rule: Terms) -> float:
        predicted = by_models(rows_passing(rule, space.codes, problem.domains))
        return weighed_recall(rule, problem, predicted, fitted * _luck(rule, space, problem))

    return list(map(recall, rules))


def weighed_recall(rule: Terms, problem: Problem, predicted: Sequence[float], luck: float) -> float:
    """Weigh the share of the examples that a rule covers, less its nats of `luck`, against predictions."""
    examples = Examples.of(problem.examples, problem.groups)
    passed = rows_passing(rule, problem.examples, problem.domains)
    # An example does not count if it passes only by a word or a feature that it brought in itself.
    passed &= rows_passing(rule, problem.tested, problem.domains)
    covered = float(np.average(passed, weights=examples.weights))
    say = 1 / (1 + (_EQUAL_SAY / examples.effective) ** _SAY_EXPONENT)
    by_examples = discounted(covered, luck / examples.effective)
    return say * by_examples + (1 - say) * float(np.minimum(predicted, covered).mean())


def discounted(share: float, nats: float) -> float:
    """Return the lower rate from which this share diverges by so many nats for each example."""
    low, high = 0.0, share
    for _ in range(_BISECTIONS if share else 0):
        rate = (low + high) / 2
        divergence = share * math.log(share / rate)
        if share < 1:
            divergence += (1 - share) * math.log((1 - share) / (1 - rate))
        low, high = (rate, high) if divergence > nats else (low, rate)
    return high


def _luck(rule: Terms, space: SearchSpace, problem: Problem) -> float:
    """Return the nats by which the examples are expected to flatter a rule that was chosen for them."""
    domains, nats = problem.domains, 0.0
    is_word = domains.tags & domains.screened
    for_words = 1 / (_WORD_DOUBT - math.log(problem.screening_p_value + 1e-99))
    for test in dict.fromkeys(test for clause in rule for test in clause):
        detail = max(space.detail(test) - domains.reading_costs[test.variable], 0)
        nats += _LUCK * (math.log(domains.features[-1] + 1) + detail)
        nats += for_words * detail * is_word[test.variable]
    return float(nats)


def _by_models(chances: Chances) -> Callable[[Flags], tuple[float, float]]:
    """Return a function that predicts the recall of selecting some rows, in two ways.

    One is the share of the chances that is selected. In the other, a held-out example counts as selected as
    often as are the rows that get the chance that it got.
    """
    rows = chances.rows
    values = chances.values[rows.table]
    expected, order = values * rows.sample.shares + 1e-300, np.argsort(values, kind="stable")
    places = quantiles_among(chances.held_out, values, expected)
    low, high = np.maximum(places - _WINDOW, 0), np.minimum(places + _WINDOW, 1)
    below = np.r_[0, expected[order].cumsum()] / expected.sum()

    def predict(selected: Flags) -> tuple[float, float]:
        hits = np.r_[0, (expected * selected[rows.table])[order].cumsum()] / expected.sum()
        found = (np.interp(high, below, hits) - np.interp(low, below, hits)) / (high - low)
        return float(hits[-1]), float(np.average(found, weights=rows.fitted.weights))

    return predict
