"""Fit the weights of closeness: a logistic regression of the examples against the table's rows.

It is fitted to all the labelled rows, and again without each fold of them. The table's rows stay the same in
every fit, and may include the examples. So an example that is held out is just like any other row of the
table, and random rows score no higher than the rest.
"""

import math

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Ints

FOLDS = 10
# The prior variance of a weight, for vectors of length 1. It suits sentence vectors, and hardly matters
# within a factor of three.
_PRIOR_VARIANCE = 20.0
_STEPS_A_ROOT = 8  # The error falls by e with each root of the condition number, in steps.
_MAX_STEPS = 300
_POWER_STEPS = 8


def fit_weights(table: Doubles, labelled: Doubles, counts: Doubles, folds: Ints) -> Doubles:
    """Return the weights as [number, model]. The model of all the rows is first, and then one for each fold.

    The vectors are [row, number]. `counts` says how much each labelled row counts, and is negative for one
    that does not belong. The table counts as much as all those that do.
    """
    centre = table.mean(axis=0)
    spread = math.sqrt(((table - centre) ** 2).sum(axis=1).mean()) or 1.0
    rows = np.vstack([labelled, table]) - centre
    rows /= spread
    used = counts[:, None] * (folds[:, None] != np.arange(-1, FOLDS))
    liked = np.maximum(used, 0).sum(axis=0)
    shares = np.vstack([abs(used), np.tile(liked / len(table), (len(table), 1))])
    belongs = np.r_[counts > 0, np.zeros(len(table))][:, None]
    return logistic_weights(np.c_[rows, np.full(len(rows), 0.5)], belongs, shares)[:-1] / spread


def logistic_weights(rows: Doubles, belongs: Doubles, shares: Doubles) -> Doubles:
    """Minimise the rows' log loss plus the prior's for each column of shares, by Nesterov's method."""
    least = 1 / _PRIOR_VARIANCE
    most = least + 0.3 * _largest_eigenvalue(rows, shares.max(axis=1))  # The logistic's slope is at most 1/4.
    root = math.sqrt(most / least)
    weights = ahead = np.zeros((rows.shape[1], shares.shape[1]))
    for _ in range(min(math.ceil(_STEPS_A_ROOT * root), _MAX_STEPS)):
        errors = shares * (0.5 + 0.5 * np.tanh(rows @ ahead / 2) - belongs)
        moved = ahead - (rows.T @ errors + least * ahead) / most
        weights, ahead = moved, moved + (root - 1) / (root + 1) * (moved - weights)
    return weights


def _largest_eigenvalue(rows: Doubles, shares: Doubles) -> float:
    direction = np.random.default_rng(0).standard_normal((rows.shape[1],))
    for _ in range(_POWER_STEPS):
        direction = rows.T @ (shares * (rows @ (direction / (np.linalg.norm(direction) or 1))))
    return float(np.linalg.norm(direction))
