"""Which rows to ask a person about."""

import numpy as np
from numpy.typing import NDArray


def worth_asking(chances: NDArray[np.float64], fresh: NDArray[np.bool_], count: int) -> list[int]:
    """`fresh` rows, drawn the likelier the nearer their chance of belonging is to a half.

    The most doubtful rows of all are much alike, and teach less than a draw does.
    """
    pool = np.flatnonzero(fresh)
    doubt = (chances[pool] * (1 - chances[pool])) ** 2 + 1e-12
    draws = np.random.default_rng(0).exponential(size=len(pool)) / doubt
    return pool[np.argsort(draws, kind="stable")[:count]].tolist()
