"""Fit the weights of closeness: a logistic regression of the examples against the table's rows.

It is fitted to all the labelled rows, and again without each fold of them. The table's rows stay the same in
every fit, and may include the examples. So an example that is held out is just like any other row of the
table, and random rows score no higher than the rest.
"""

import math

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Ints

FOLDS = 10
# The table counts so many times as much as the examples. The more it does, the more the weights go by the
# rows that are near the examples.
TABLE_WEIGHT = 4.0
_PRIOR_SPREAD = 3.0  # of a weight, for vectors of length 1; it hardly matters within a factor of 1.5
_STEPS = 30


def fit_weights(table: Doubles, labelled: Doubles, counts: Doubles, folds: Ints) -> Doubles:
    """Return the weights as [number, model]. The model of all the rows is first, and then one for each fold.

    The vectors are [row, number]. `counts` says how much each labelled row counts, and is negative for one
    that does not belong.
    """
    centre = table.mean(axis=0)
    spread = math.sqrt(((table - centre) ** 2).sum(axis=1).mean()) or 1.0
    rows = np.vstack([labelled, table]) - centre
    rows *= _PRIOR_SPREAD / spread
    used = counts[:, None] * (folds[:, None] != np.arange(-1, FOLDS))
    liked = np.maximum(used, 0).sum(axis=0)
    shares = np.vstack([abs(used), np.tile(TABLE_WEIGHT * liked / len(table), (len(table), 1))])
    belongs = np.r_[counts > 0, np.zeros(len(table))][:, None]
    return logistic_weights(np.c_[rows, np.full(len(rows), _PRIOR_SPREAD)], belongs, shares)[:-1]


def logistic_weights(rows: Doubles, belongs: np.ndarray, shares: Doubles) -> Doubles:
    """Fit a logistic regression for each column of the rows' shares, with a standard normal prior.

    Each step goes to the least of a quadratic that lies above the loss, and has Nesterov's momentum.
    """
    bound = np.linalg.inv(rows.T @ (rows * shares.max(axis=1, keepdims=True) / 4) + np.eye(rows.shape[1]))
    weights = ahead = np.zeros((rows.shape[1], shares.shape[1]))
    for step in range(_STEPS):
        errors = shares * (0.5 + 0.5 * np.tanh(rows @ ahead / 2) - belongs)
        moved = ahead - bound @ (rows.T @ errors + ahead)
        weights, ahead = moved, moved + step / (step + 3) * (moved - weights)
    return weights
