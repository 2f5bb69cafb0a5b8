import math

import numpy as np
import pytest

from pcquery.learning.kernels.codes import Domains, Problem
from pcquery.learning.kernels.significance import beyond_chance, column_p_value, evidence, rank_p_value

BINS = 40
ROWS = np.random.default_rng(0).integers(0, BINS, (4, 20_000)).astype(np.uint16)
DOMAINS = Domains(
    np.full(4, BINS), np.array([BINS, BINS, 0, 0]), np.arange(4), np.zeros(4, bool), others=np.full(4, -1)
)


def drawn(count, seed, among=slice(None)):
    rows = ROWS[:, among]
    examples = rows[:, np.random.default_rng(seed).choice(rows.shape[1], count, replace=False)]
    return Problem(DOMAINS, ROWS, examples, ROWS[:, :0], ROWS.shape[1])


def test_high_ranks_are_told_from_random_ones():
    random = np.random.default_rng(0)
    assert np.mean([rank_p_value(random.random(20)) < 0.05 for _ in range(200)]) < 0.05
    assert np.mean([rank_p_value(random.uniform(0, 0.2, 20)) < 0.05 for _ in range(200)]) > 0.95
    assert not beyond_chance(np.array([1e-6]), drawn(1, 0))


def test_random_rows_get_even_p_values():
    found = np.array([column_p_value(drawn(30, seed)) for seed in range(100)])
    assert found.mean() == pytest.approx(0.5, abs=0.1) and (found < 0.02).mean() <= 0.05


@pytest.mark.parametrize(("share", "examples"), [(0.5, 30), (0.8, 60), (0.95, 250)])
def test_a_broad_concept_shows_in_the_part_that_it_avoids(share, examples):
    assert all(column_p_value(drawn(examples, seed, ROWS[0] < share * BINS)) < 0.02 for seed in range(5))


def test_evidence_is_the_log_likelihood_ratio():
    counts, shares = [5, 0, 3, 2], [0.1, 0.2, 0.3, 0.4]

    def ratio(parts):
        pairs = [(sum(counts[part]), sum(shares[part])) for part in parts]
        return sum(count * math.log(count / 10 / share) for count, share in pairs if count)

    each = ratio([slice(at, at + 1) for at in range(4)])
    best_cut = max(ratio([slice(0, at), slice(at, 4)]) for at in (1, 2, 3))
    found = [evidence(np.array([counts]), np.array(shares), bins)[0] for bins in (0, 4)]
    assert found == pytest.approx([each, best_cut])
