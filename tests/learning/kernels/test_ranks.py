import numpy as np
import pytest

from pcquery.learning.kernels.ranks import quantiles, ranks_among


def test_ranks_count_ties_half():
    ranks = ranks_among(np.array([9.0, 2.0, 0.0]), np.array([1.0, 2.0, 2.0, 3.0]))
    assert ranks == pytest.approx([0.1, 0.5, 0.9])


def test_quantiles_weigh_each_row_by_its_share():
    random = np.random.default_rng(0)
    scores, shares = random.integers(0, 50, 3000) / 1, random.dirichlet(np.ones(3000))
    expected = [shares[scores < each].sum() + shares[scores == each].sum() / 2 for each in scores]
    assert quantiles(scores, shares) == pytest.approx(expected, abs=1e-5)
