"""The default method, on a made-up table with planted rules."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.errors import InputError
from pcquery.learning import training
from tests.learning.kernels.enumeration import f1

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

ROWS = 6000
_random = np.random.default_rng(0)
CELLS = {
    "id": np.arange(ROWS),
    "genre": _random.choice(["jazz", "soul", "rock", "pop", "folk", "metal", "disco", "blues"], ROWS),
    "mood": _random.choice(["calm", "dark", "happy", "sad", "wild"], ROWS),
    "artist": np.char.add("artist ", _random.integers(0, 300, ROWS).astype(str)),
    "bpm": _random.integers(60, 181, ROWS),
    "year": _random.integers(1960, 2025, ROWS),
    "energy": _random.random(ROWS).round(3),
    "live": _random.random(ROWS) < 0.5,
}
SONGS = pa.table(CELLS)
PLAIN = np.isin(CELLS["genre"], ["jazz", "soul"]) & (CELLS["bpm"] >= 120)
VAGUE = CELLS["energy"] + CELLS["bpm"] / 120 + _random.normal(0, 0.15, ROWS) < 1.0


def some(truth, count, seed=0):
    return np.random.default_rng(seed).choice(np.flatnonzero(truth), count, replace=False).tolist()


def learn(positives, table=SONGS, **options):
    return pcquery.learn(table, positives=positives, key="id", **options)


def rows_of(concept):
    """Flag the rows that the concept's SQL selects."""
    with duckdb.connect() as connection:
        connection.register("songs", SONGS)
        return np.isin(CELLS["id"], connection.sql(concept.to_sql("songs")).fetchnumpy()["id"])


@pytest.mark.parametrize("seed", range(4))
def test_a_plain_concept_comes_back_plain(seed):
    concept = learn(some(PLAIN, 60, seed))
    assert concept.rule.size == 2
    assert np.array_equal(rows_of(concept), PLAIN)
    assert not concept.report.warnings


def test_a_union_is_found_and_reads_as_one():
    truth = (CELLS["genre"] == "jazz") & (CELLS["bpm"] < 100) | (CELLS["mood"] == "wild") & (
        CELLS["year"] >= 2010
    )
    concept = learn(some(truth, 120))
    assert f1(rows_of(concept), truth) > 0.97
    assert [str(concept).count(word) for word in ("either", "genre", "bpm", "mood", "year")] == [1] * 5


def test_the_cap_is_hard_and_its_loss_is_reported():
    truth = PLAIN & CELLS["live"] & (CELLS["year"] < 1990)
    assert learn(some(truth, 80)).rule.size == 4
    concept = learn(some(truth, 80), max_conditions=2)
    assert concept.rule.size == 2
    assert "The cap of 2 conditions makes the rule rougher" in concept.report.warnings[0]
    assert max(other.conditions for other in concept.report.alternatives) == 2


def test_narrow_is_more_precise_and_broad_finds_more():
    narrow, broad = (rows_of(learn(some(VAGUE, 40), **{lean: True})) for lean in ("narrow", "broad"))
    assert VAGUE[narrow].mean() > VAGUE[broad].mean()
    assert narrow[VAGUE].mean() < broad[VAGUE].mean()


def test_the_figures_are_honest():
    concept = learn(some(VAGUE, 100))
    report, rows = concept.report, rows_of(concept)
    low, high = report.recall_interval
    assert low < rows[VAGUE].mean() < high < low + 0.2
    assert (report.share, report.lift) == pytest.approx((rows.mean(), report.recall / rows.mean()))
    lengths = [other.conditions for other in report.alternatives]
    assert lengths == sorted(set(lengths))
    assert lengths[0] < concept.rule.size <= lengths[-1]
    assert all(0 <= other.recall <= 1 for other in report.alternatives)


def test_random_examples_are_told_from_real_ones():
    by_chance = [learn(some(CELLS["id"] >= 0, 30, seed)).report for seed in range(10)]
    assert sum(report.beyond_chance for report in by_chance) <= 1
    assert all(learn(some(VAGUE, 40, seed)).report.beyond_chance for seed in range(3))
    with pytest.warns(pcquery.PCQueryWarning, match="not beyond chance"):
        learn(some(CELLS["id"] >= 0, 30, [report.beyond_chance for report in by_chance].index(False)))


def test_learning_in_several_threads_at_once_gives_what_learning_alone_does(monkeypatch):
    def learn_with_seed(seed):
        concept = learn(some([VAGUE, PLAIN][seed % 2], 20, seed), seed=seed)
        return concept.rule, concept.scorecard, concept.report

    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    alone = list(map(learn_with_seed, range(4)))
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(learn_with_seed, range(4))) == alone


def test_one_wrong_example_in_ten_does_not_wreck_the_rule():
    assert f1(rows_of(learn(some(PLAIN, 45) + some(~PLAIN, 5))), PLAIN) > 0.9


def test_two_artists_do_not_become_the_rule_in_silence():
    concept = learn(some(np.isin(CELLS["artist"], ["artist 1", "artist 2"]), 20))
    assert any("comes down to artist" in warning for warning in concept.report.warnings)


def test_negatives_teach_and_stay_out():
    truth = PLAIN & (CELLS["mood"] != "wild")
    unwanted = some(PLAIN & ~truth, 8)
    rows = rows_of(learn(some(truth, 15), negatives=unwanted))
    assert not rows[unwanted].any()
    assert rows[PLAIN & ~truth].mean() < 0.2 < 0.7 < rows[truth].mean()


def test_a_negative_among_the_examples_stays_out_also_under_a_cap_or_without_a_key():
    liked, odd = np.split(np.array(some(PLAIN, 61)), [60])
    capped = learn(liked.tolist(), negatives=odd.tolist(), max_conditions=2)
    keyless = SONGS.drop_columns("id")
    by_cells = pcquery.learn(keyless, positives=keyless.take(liked), negatives=keyless.take(odd))
    named = learn(liked.tolist(), negatives=odd.tolist())
    assert (capped.rule.size, named.rule.size) == (2, 3)
    for concept in capped, named, by_cells:
        assert not rows_of(concept)[odd].any()
        assert rows_of(concept)[PLAIN].mean() > 0.8


def test_a_row_cannot_be_liked_and_disliked():
    with pytest.raises(InputError, match="both as an example and as a negative"):
        learn([1, 2, 3], negatives=[3, 4])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_very_few_examples_still_give_a_rule(count):
    concept = learn(some(PLAIN, count))
    assert concept.report.covered > 0
    assert (concept.report.recall is None) == (count == 1)
    assert any("is a guess" in warning for warning in concept.report.warnings)


def test_a_concept_too_rare_for_the_sample_is_not_lost(monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 3000)
    codes = np.random.default_rng(0).integers(0, 10, (6, 600_000))
    table = pa.table({"id": np.arange(600_000), **{f"c{n}": column for n, column in enumerate(codes)}})
    truth = (codes[:3] == 4).all(axis=0) & (codes[3] < 3)
    assert f1(np.asarray(learn(some(truth, 60), table).mask(table)), truth) > 0.95


def test_questions_are_about_new_rows_and_near_the_edge():
    with duckdb.connect() as connection:
        connection.from_arrow(SONGS).create("songs")
        db, liked, asked = pcquery.connect(connection), some(VAGUE, 20), []
        db.create_view("slow", db.learn("songs", positives=liked, key="id"))
        db.refine("slow", ask=lambda row: asked.append(row["key"]["id"]), questions=20, dry_run=True)
    assert len(set(asked) - set(liked)) == 20
    assert 0.1 < VAGUE[np.array(asked, int)].mean() < 0.9
