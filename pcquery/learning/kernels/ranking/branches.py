"""The concept as a mixture of a few products of leaves, fitted to the chances by EM."""

import numpy as np

from pcquery.learning.kernels.codes import Doubles
from pcquery.learning.kernels.ranking.growing import CandidateTests
from pcquery.learning.kernels.scoring.boxes import halves, shared_traits
from pcquery.learning.kernels.scoring.factorised import summed

_LIKELIEST_ROWS = 1500  # that EM is run on
_DRAWN_ROWS = 60  # of those, to find the direction in which to part them
_EM_STEPS = 4
_TABLE_WEIGHT = 0.02  # in each leaf, as a share of the concept, so that no value is ruled out


def split(rows: CandidateTests, chances: Doubles, shares: Doubles) -> Doubles:
    """Part the heaviest branch in two. `shares` are [branch, row]: how much of each row a branch explains."""
    domains, zeros = rows.domains, np.zeros(len(chances), np.int64)
    table = np.clip(rows.by_code(rows.shares, zeros, 1)[0], 1e-6, 1)
    top = np.argsort(-chances, kind="stable")[:_LIKELIEST_ROWS]
    likely = rows.space.codes.take(top, axis=1)
    mass = chances[top] * rows.shares[top] + 1e-300
    mass /= mass.sum()

    held = shares[:, top] * mass
    heaviest = int(held.sum(axis=1).argmax())
    places = held[heaviest].cumsum()
    drawn = np.searchsorted(places, (np.arange(_DRAWN_ROWS) + 0.5) / _DRAWN_ROWS * places[-1])
    side = next(halves(shared_traits(likely[:, drawn], table, domains.offsets)))
    parts = [np.bincount(drawn[each], None, len(top)) * places[-1] / _DRAWN_ROWS for each in (side, ~side)]
    held = np.array([*np.delete(held, heaviest, axis=0), *parts])

    def counted(weights: Doubles) -> Doubles:
        spread = np.zeros(len(zeros))
        spread[top] = weights
        return rows.by_code(spread, zeros, 1)[0]

    for step in reversed(range(_EM_STEPS)):
        weights = held.sum(axis=1, keepdims=True) + _TABLE_WEIGHT
        counts = np.array([counted(each) for each in held])
        leaves = np.log((counts + _TABLE_WEIGHT * table) / weights)
        logs = summed(leaves, likely if step else rows.space.codes, domains) + np.log(weights)
        shares = np.exp(logs - logs.max(axis=0))
        shares /= shares.sum(axis=0)
        held = shares * mass if step else held
    return shares
