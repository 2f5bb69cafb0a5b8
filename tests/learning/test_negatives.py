"""Negatives teach where they can, do no harm where they cannot, and never hide a rule that does not fit."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.learning.kernels.negatives import Counts, weigh_part
from pcquery.limits import MAX_NAMED_NEGATIVES
from tests.learning.kernels.enumeration import f1
from tests.learning.test_contrast import CELLS, PLAIN, SONGS, VAGUE, learn, rows_of, some

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

UNION = (
    (CELLS["genre"] == "jazz") & (CELLS["bpm"] < 100)
    | (CELLS["mood"] == "wild") & (CELLS["year"] >= 2010)
    | (CELLS["energy"] >= 0.9) & CELLS["live"]
)
# No column tells these rows from the others of `PLAIN`.
HALF = PLAIN & (np.random.default_rng(1).random(len(PLAIN)) < 0.5)


def every(rows):
    return np.flatnonzero(rows).tolist()


def named(concept):
    return [key for test in concept.rule.conditions() if test.feature == "id" for key in test.values]


@pytest.mark.parametrize("truth", [PLAIN, VAGUE, UNION], ids=["plain", "vague", "union"])
def test_negatives_far_from_the_rule_change_nothing(truth):
    alone = learn(some(truth, 60))
    scores = np.asarray(alone.score(SONGS))
    taught = learn(some(truth, 60), negatives=some(~truth & (scores <= np.median(scores)), 500))
    assert (taught.rule, taught.scorecard) == (alone.rule, alone.scorecard)
    assert taught.report.recall == pytest.approx(alone.report.recall)


def test_one_negative_settles_a_value_that_the_examples_left_in_doubt():
    truth = PLAIN & (CELLS["mood"] != "wild")

    def let_in(seed, negatives):
        return rows_of(learn(some(truth, 15, seed), negatives=negatives))[PLAIN & ~truth].mean()

    alone, taught = ([let_in(seed, given) for seed in range(5)] for given in (None, some(PLAIN & ~truth, 1)))
    assert np.mean(taught) < np.mean(alone) - 0.3


def test_a_union_keeps_its_parts_when_all_other_rows_are_negatives():
    concept = learn(every(UNION), negatives=every(~UNION))
    assert np.array_equal(rows_of(concept), UNION) and not named(concept)


@pytest.mark.parametrize("kind", ["whole", "fraction", "day"])
@pytest.mark.parametrize("sign", [1, -1])
def test_negatives_place_a_bound_between_the_cuts_that_the_search_knows(kind, sign):
    steps = np.random.default_rng(2).integers(2000, size=len(PLAIN))
    cells = {"whole": steps, "fraction": steps / 8, "day": np.datetime64("2015-01-01") + steps}[kind]
    table = SONGS.append_column("added", pa.array(cells))
    truth = (sign * steps >= sign * 1000 + 737) | (CELLS["genre"] == "jazz")
    concept = learn(every(truth), table, negatives=every(~truth))
    assert (np.asarray(concept.mask(table)) & ~truth).sum() == 0 and not named(concept)


@pytest.mark.parametrize("seed", range(3))
def test_many_negatives_do_not_shrink_a_vague_rule(seed):
    liked = some(VAGUE, 20, seed)
    alone = rows_of(learn(liked))
    for negatives in every(~VAGUE), every(alone & ~VAGUE):
        concept = learn(liked, negatives=negatives)
        without_keys = rows_of(concept) | np.isin(CELLS["id"], named(concept))
        assert f1(without_keys, VAGUE) > f1(alone, VAGUE) - 0.03


def test_negatives_that_look_like_the_examples_are_named_while_they_are_few():
    unwanted = some(PLAIN & ~HALF, MAX_NAMED_NEGATIVES)
    concept = learn(some(HALF, 60), negatives=unwanted)
    assert np.array_equal(rows_of(concept), PLAIN & ~np.isin(CELLS["id"], unwanted))
    assert any("names 100 negatives" in warning for warning in concept.report.warnings)


@pytest.mark.parametrize("options", [{}, {"max_conditions": 2}, {"method": "putput"}], ids=str)
def test_a_long_list_of_keys_does_not_make_a_rule_look_exact(options):
    concept = learn(every(HALF), negatives=every(~HALF), **options)
    rows = rows_of(concept)
    assert not named(concept) and concept.report.selected == rows.sum()
    said = f"selects {(rows & ~HALF).sum():,} of the {(~HALF).sum():,} negatives"
    assert any(said in warning for warning in concept.report.warnings)


def test_a_row_that_is_refused_later_stays_out_however_long_the_list_is():
    listed, [later] = np.split(np.flatnonzero(PLAIN & ~HALF), [-1])
    with duckdb.connect() as connection:
        connection.from_arrow(SONGS).create("songs")
        db = pcquery.connect(connection)
        db.create_view("v", db.learn("songs", some(HALF, 60), key="id", negatives=listed.tolist()))
        db.refine("v", not_like=[int(later)])
        assert named(db.concept("v")) == [later] and db.check("v")["ok"]


def test_a_capped_rule_makes_room_to_name_negatives_that_it_cannot_avoid():
    truth = PLAIN & (CELLS["mood"] != "wild")
    liked, unwanted = np.split(np.array(some(truth, 190)), [150])
    rows = rows_of(concept := learn(liked.tolist(), negatives=unwanted.tolist(), max_conditions=3))
    assert concept.rule.size == 3 and not rows[unwanted].any() and rows[liked].all()


def test_a_part_is_dropped_only_if_negatives_gather_in_it_and_examples_avoid_it():
    def gain(examples, negatives, nats=5.0):
        part, rest = Counts(examples, negatives, 0.02), Counts(30 - examples, 12 - negatives, 0.08)
        return weigh_part(part, rest, 1.0, nats).gain

    assert gain(0, 12) > 0.05
    assert max(gain(6, 12), gain(0, 2, nats=8.0), gain(0, 12, nats=40.0)) < 0
