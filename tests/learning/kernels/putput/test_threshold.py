import numpy as np
import pytest

from pcquery.learning.kernels.putput.method import cut_at_elbow, cut_at_share, held_out_share


@pytest.mark.parametrize("share", [0.002, 0.05, 0.4])
def test_the_held_out_share_finds_the_share_of_positives(share):
    ranks = np.random.default_rng(0).uniform(0, share, 200)
    assert held_out_share(ranks) == pytest.approx(share, rel=0.3)


def test_one_lucky_example_does_not_set_the_threshold():
    assert held_out_share(np.append(np.linspace(0.01, 0.1, 19), 1e-6)) > 0.05


def test_beta_trades_precision_for_recall():
    ranks = np.random.default_rng(0).lognormal(-4, 1, 200).clip(max=0.99)
    assert held_out_share(ranks, 0.5) < held_out_share(ranks) < held_out_share(ranks, 2)


@pytest.mark.parametrize(("share", "cut"), [(0, 9), (0.3, 7), (1, 0)])
def test_a_share_keeps_that_many_rows_and_at_least_one(share, cut):
    assert cut_at_share(np.arange(10.0), share) == cut


@pytest.mark.parametrize("ratio", [0.3, 1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_elbow_is_equation_8_even_where_probabilities_underflow(ratio, seed):
    p = np.sort(np.random.default_rng(seed).random(100) ** 4)[::-1]
    at = next(x for x in range(1, 99) if (p[x + 1] - p[x]) / (p[x] - p[x - 1]) >= ratio)
    assert cut_at_elbow(np.log(p.repeat(2)) - 5000, ratio) == pytest.approx(np.log(p[at]) - 5000, abs=1e-9)


def test_with_no_elbow_the_best_rows_are_kept():
    assert cut_at_elbow(np.array([-2.0, -1.0, -1.0]), 0.3) == -1
