"""The Gaussian process over the log odds, against plain formulas."""

from dataclasses import replace

import numpy as np
import pytest

from pcquery.learning.kernels.asking import Posterior, Process, Questions, correct_chances, logistic
from pcquery.learning.kernels.codes import Domains, Labelled, Problem
from pcquery.learning.kernels.scoring.chances import estimate_chances

CODES = np.random.default_rng(0).integers(6, size=(4, 3000)).astype(np.uint16)
TRUTH = (CODES[0] < 2) & (CODES[1] < 3)
DOMAINS = replace(
    Domains.categorical([6] * 4),
    roundness=np.zeros(24),
    others=np.full(4, -1),
    reading_costs=np.zeros(4),
    missing=np.full(4, -1),
)
PROBLEM = Problem(DOMAINS, CODES, CODES.compress(TRUTH, axis=1)[:, :20].copy(), CODES[:, :0].copy(), 3000)


def test_the_mode_is_where_the_gradient_vanishes():
    for seed in range(10):
        random = np.random.default_rng(seed)
        points, prior, belong = random.normal(size=12), random.normal(size=12) * 3, random.random(12) < 0.5
        kernel = 0.5 + 2 * np.exp(-((points[:, None] - points) ** 2))
        found = Posterior.of(prior, kernel, belong)
        assert found.weights == pytest.approx(belong - logistic(prior + kernel @ found.weights), abs=1e-3)


def test_the_kernel_is_a_covariance():
    rows = np.arange(0, 3000, 60)
    kernel = Process.of(estimate_chances(PROBLEM, 0)).kernel(rows, rows)
    assert np.allclose(kernel, kernel.T, atol=1e-4) and np.linalg.eigvalsh(kernel).min() > -1e-3


def test_refusals_lower_the_chances_of_their_like_most():
    part = TRUTH & (CODES[2] == 0)
    refused = Labelled(CODES.compress(part, axis=1)[:, -8:].copy(), np.zeros(8, bool))
    before = estimate_chances(replace(PROBLEM, answered=refused), 0)
    fall = (1 - correct_chances(before).values / before.values)[before.rows.table]  # as a share
    places = before.rows.sample.places
    assert fall[part[places]].mean() > fall[(TRUTH & ~part)[places]].mean() > 0


def test_each_fresh_row_is_asked_once_and_the_answers_steer_the_next():
    chances = estimate_chances(PROBLEM, 0)
    fresh = np.arange(len(chances.rows.sample.places)) % 100 == 0
    questions, orders = Questions.of(chances, fresh), []
    for answer in True, False:
        said = {}
        while (place := questions.next(said)) is not None:
            assert place not in said
            said[place] = answer
        assert sorted(questions.places[list(said)]) == sorted(chances.rows.sample.places[fresh])
        orders.append(list(said))
    assert orders[0] != orders[1]
