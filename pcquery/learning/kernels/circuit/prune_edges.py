"""Step 1 of PUTPUT (section 5.1): remove the edges under sums that matter least."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.circuit.model import Circuit, Edges
from pcquery.learning.kernels.circuit.support import Region, Support
from pcquery.learning.kernels.codes import Codes

CountChooser = Callable[
    [NDArray[np.float64]], int
]  # from the score for each number of edges pruned, a number

_GOLDEN = (5**0.5 - 1) / 2
_COARSE_POINTS = 17  # tried first, since the scores may have a low second peak


def prune_edges(circuit: Circuit, scores: Edges, region: Region, choose: CountChooser) -> Support:
    """Prune the edges in order of their scores, as many as `choose` finds best for the region."""
    flat = np.concatenate([scores.transitions.ravel(), scores.emissions.ravel()])
    turns = np.empty(len(flat), np.int32)
    turns[np.argsort(flat, kind="stable")] = np.arange(len(flat))
    transitions = turns[: scores.transitions.size].reshape(scores.transitions.shape)
    emissions = turns[scores.transitions.size :].reshape(scores.emissions.shape)
    last = _last_turns(circuit, transitions, emissions, region.codes)
    leaving = np.stack(
        [np.bincount(rows, minlength=len(flat)) for rows in (last[region.inside], last)], axis=1
    )
    pruned = choose(region.f_score(leaving[::-1].cumsum(axis=0)[::-1]))
    tested = np.ones(transitions.shape[:2], bool)
    return Support(circuit.tree, circuit.offsets, transitions >= pruned, emissions >= pruned, tested)


def exhaustive(scores: NDArray[np.float64]) -> int:
    """The best number, and of equals the largest."""
    return len(scores) - 1 - int(scores[::-1].argmax())


def golden_section(scores: NDArray[np.float64]) -> int:
    """The best number if the scores have one peak around the best point of a coarse grid.

    They are flat at both ends: at 0 where every row is lost, and above 0 where none is yet. So a tie
    at 0 looks to the left, and any other to the right.
    """
    grid = np.linspace(0, len(scores) - 1, _COARSE_POINTS).round().astype(int)
    best = exhaustive(scores[grid])
    low, high = int(grid[max(best - 1, 0)]), int(grid[min(best + 1, _COARSE_POINTS - 1)])
    while high - low > 4:
        step = round((high - low) * _GOLDEN)
        left, right = high - step, low + step
        if scores[left] > scores[right] or scores[right] == 0:
            high = right
        else:
            low = left
    return low + exhaustive(scores[low : high + 1])


def _last_turns(
    circuit: Circuit, transitions: NDArray[np.int32], emissions: NDArray[np.int32], codes: Codes
) -> NDArray[np.int32]:
    """For each row, the most edges that can go while it stays covered.

    A product lasts as long as its weakest child and a sum as long as its strongest, so one pass with
    minimum and maximum settles every number of edges at once.
    """
    lasting: dict[int, NDArray[np.int32]] = {}
    for variable in circuit.tree.order[::-1]:
        own = emissions[circuit.offsets[variable] : circuit.offsets[variable + 1]].T.take(
            codes[variable], axis=1
        )
        products = np.minimum(own, lasting.pop(variable, own))
        sums = np.zeros_like(products)
        for state, product in enumerate(products):
            np.maximum(sums, np.minimum(transitions[variable, :, state, None], product), out=sums)
        parent = circuit.tree.parents[variable]
        lasting[parent] = np.minimum(sums, lasting.get(parent, sums))
    return lasting[-1][0]
