"""Random variates for kernels. Written out, they compile in a fraction of the time of numpy's."""

import math

import numpy as np

from pcquery.learning.kernels.runtime import helper


@helper
def gamma(shape: float) -> float:
    """A gamma variate, by Wilson and Hilferty's cube of a normal one, boosted for small shapes."""
    normal = math.sqrt(-2 * math.log(1 - np.random.random())) * math.cos(2 * math.pi * np.random.random())
    ninth = 1 / (9 * (shape + 1))
    return (
        (shape + 1)
        * max(1 - ninth + normal * math.sqrt(ninth), 0.05) ** 3
        * (1 - np.random.random()) ** (1 / shape)
    )


@helper
def gumbel() -> float:
    """Adding this to log weights and taking the largest draws one in proportion to its weight."""
    return -math.log(1e-300 - math.log(1 - np.random.random()))
