"""Score rows by their closeness in meaning, and by what the other variables add to it.

To the other scorers closeness is one variable among many, and a few examples cannot show them how much it
knows. A logistic regression takes it as a number, and gives the others only what it leaves unexplained.
Without it, average precision is about 0.03 lower.
"""

import numpy as np

from pcquery.learning.kernels.closeness import TABLE_WEIGHT, logistic_weights
from pcquery.learning.kernels.codes import Doubles
from pcquery.learning.kernels.scoring.folds import CrossValidated
from pcquery.learning.kernels.scoring.rows import ScoredRows

# These are the prior's standard deviations, in nats.
_CLOSENESS_SPREAD = 0.05  # for each unit of closeness
_CODE_SPREAD = 0.5
_TAG_SPREAD = 0.3
_BASE_SPREAD = 3.0
_MAX_COLUMNS = 400  # of the codes, of which those are kept that are commonest or that the examples have


def regression_scores(rows: ScoredRows) -> CrossValidated:
    design, n = _design(rows), rows.examples.stop
    used = np.array(rows.folds.training_sets()).T * rows.fitted.weights[:, None]
    shares = TABLE_WEIGHT * rows.shares[:, None] * used.sum(axis=0)
    shares[:n] = used
    belongs = (np.arange(len(design)) < n)[:, None]
    return CrossValidated.of((design @ logistic_weights(design, belongs, shares)).T)


def _design(rows: ScoredRows) -> Doubles:
    """Return the rows' inputs as [row, input], each centred, and scaled so that its weight's prior is 1."""
    domains, inputs = rows.problem.domains, []
    for variable, (codes, size) in enumerate(zip(rows.coarse_codes, rows.coarse.domains.sizes, strict=True)):
        if variable not in domains.closeness:
            spread = _TAG_SPREAD if domains.tags[variable] else _CODE_SPREAD
            inputs += [(codes == code, spread) for code in range(1 if size == 2 else 0, size)]
    inputs.sort(key=lambda pair: -abs(pair[0][rows.examples].mean() - rows.shares @ pair[0]))
    columns = [flags * spread for flags, spread in inputs[:_MAX_COLUMNS]]
    columns += [_CLOSENESS_SPREAD * units[rows.space.codes[one]] for one, units in domains.closeness.items()]
    design = np.array(columns).T
    middle = (rows.shares @ design + design[rows.examples].mean(axis=0)) / 2
    return np.c_[design - middle, np.full(len(design), _BASE_SPREAD)]
