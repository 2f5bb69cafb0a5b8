"""A strong reason that covers only a part of the examples.

The box model wants most of the examples, and the score model spreads their weight over all that they have in
common. Both can miss that a few rows hold a good many of the examples. Such a part also shows that the whole
concept is small, since no more than all of its rows can belong.
"""

import math
from dataclasses import replace

import numpy as np

from pcquery.learning.kernels.codes import Domains, Doubles, Flags
from pcquery.learning.kernels.scoring.chances import Chances, best_cut
from pcquery.learning.kernels.search.evidence import Pruner, enrichment
from pcquery.learning.kernels.search.space import CodeTest

_SURE_NATS = 1.0  # by which the part must outweigh its description, and the choice of its feature
_LEAST_RATIO = 0.8  # of the part's worth to that of the likely rows, which were fitted to all the examples
_MISSED_NATS = 0.3  # by which it must hold more examples than the chances allow


def with_strong_part(chances: Chances) -> Chances:
    """Move the chances toward the strongest single condition, if it holds more examples than they allow."""
    rows, target = chances.rows, chances.target
    pruner = Pruner.of(target.space, target.examples, 0.0, target.relevance)
    space, count = pruner.space, pruner.objective.examples
    if not (best := space.best(space.everything, 0, pruner.objective._replace(detail_price=1.0), ())):
        return chances
    inside, expected = space.flags(space.rows(best[0])), chances.values * rows.shares
    recall = space.weights["positive"][inside].sum() - _fitted_examples(best[0], space.domains) / count
    allowed = rows.shares[inside].sum() / expected.sum()  # of the concept, if all these rows belong
    needed = space.detail(best[0]) + math.log(space.domains.features[-1] + 1) + _SURE_NATS
    is_missed = enrichment(recall * count, count, allowed) >= _MISSED_NATS
    if not is_missed or pruner.support(best[0], space.everything) < needed or not expected[inside].any():
        return chances
    # Recall squared over the share selected rises with F1, whatever the concept's size (Lee and Liu, 2003).
    likely = chances.values >= best_cut(chances.values, rows.shares, float(expected.sum()))
    usual = space.weights["positive"][likely].sum() ** 2 / rows.shares[likely].sum()
    if recall**2 / rows.shares[inside].sum() < _LEAST_RATIO * usual:
        return chances
    rise = recall * expected.sum() / expected[inside].sum()
    held = (np.minimum(chances.values * rise, 1) * rows.shares)[inside].sum()
    fall = held * (1 - recall) / recall / expected[~inside].sum()

    def moved(values: Doubles, is_inside: Flags) -> Doubles:
        return np.minimum(values * np.where(is_inside, rise, fall), 1)

    held_out = moved(chances.held_out, inside[: len(chances.held_out)])
    return replace(chances, values=moved(chances.values, inside), held_out=held_out)


def _fitted_examples(test: CodeTest, domains: Domains) -> int:
    """Count the examples that are no evidence, as they chose the variable, a cut or a value."""
    if bins := int(domains.ordered[test.variable]):
        return 1 + (bins > 2) * ((test.codes ^ test.codes << 1) & (1 << bins) - 2).bit_count()
    return test.codes.bit_count()
