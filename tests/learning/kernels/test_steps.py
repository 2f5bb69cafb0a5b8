"""The steps that grade a rule's bounds: the count of ties against plain loops, and what they do to a top."""

import duckdb
import numpy as np
import pytest

import pcquery
from pcquery.learning.kernels.ranking.steps import Tops, ties_after
from tests.learning.test_contrast import CELLS, PLAIN, SONGS, learn, some

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")


def test_the_share_that_is_taken_by_key_is_the_mean_over_all_tops():
    ties = np.array([0.02, 0.0, 0.005, 0.3, 0.675])
    starts = np.r_[0, ties.cumsum()]
    naive = [1 - starts[starts <= top].max() / top for top in np.geomspace(0.01, 0.4, 2000)]
    assert Tops(0.01, 0.4).taken_by_key(ties) == pytest.approx(np.mean(naive), abs=1e-3)


def test_the_ties_after_each_step_are_those_of_a_loop():
    random = np.random.default_rng(0)
    depths, codes, shares = random.integers(1, 9, 200), random.integers(5, size=200), random.random(200)
    steps = np.arange(5)[:, None] >= np.arange(1, 5)
    naive = [np.bincount(depths - step[codes], shares, 9) for step in steps.T]
    assert ties_after(depths, codes, shares, steps) == pytest.approx(np.array(naive).T)


def test_a_top_that_reaches_past_the_rule_takes_the_nearest_misses():
    is_jazz = CELLS["genre"] == "jazz"
    truth = is_jazz & (CELLS["energy"] < 0.1)
    scores = np.asarray(learn(some(truth, 50)).score(SONGS))
    ordered = np.sort(scores)[::-1]
    assert np.mean([(ordered[:top] == ordered[top]).mean() for top in range(20, 300, 10)]) < 0.25
    near, far = (scores[is_jazz & (abs(CELLS["energy"] - energy) < 0.02)] for energy in (0.13, 0.9))
    assert np.median(near) > np.median(far)


def test_the_steps_of_a_bound_read_as_one_line_and_name_no_other_column():
    concept = learn(some(PLAIN, 200))
    steps = [line.condition for line in concept.scorecard.lines if line.points == 1]
    assert len(steps) > 2 and {(step.feature, step.high) for step in steps} == {("bpm", None)}
    cuts = ", ".join(str(step.low) for step in steps)
    assert f"   +1  for each of bpm >= {cuts}" in str(concept.scorecard).splitlines()


def test_the_steps_of_a_band_lead_to_its_middle():
    scores = np.asarray(learn(some((CELLS["year"] >= 1980) & (CELLS["year"] < 2000), 300)).score(SONGS))
    low, middle, high = (np.median(scores[CELLS["year"] == year]) for year in (1981, 1989, 1998))
    assert low < middle > high


def test_a_bound_of_a_retyped_column_outlives_relearning():
    with duckdb.connect() as connection:
        connection.sql(
            "CREATE TABLE t AS SELECT id, DATE '2020-01-01' + (hash(id) % 400)::INT * 2 AS day "
            "FROM range(3000) r(id)"
        )
        db = pcquery.connect(connection)
        liked = connection.sql("SELECT id FROM t WHERE day >= '2022-01-01' LIMIT 60").fetchnumpy()["id"]
        db.create_view("v", db.learn("t", liked.tolist(), key="id"))
        connection.sql("ALTER TABLE t ALTER day TYPE TIMESTAMP")
        assert "day >= 2022-01-01" in db.refine("v", relearn=True)["after"]
