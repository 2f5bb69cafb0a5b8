"""Examples that come in groups count as little more than one each."""

import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.concept.records import Report
from pcquery.concept.summary import examples_text, groups_text
from pcquery.learning import training
from pcquery.learning.kernels.scoring.folds import Folds

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

RANDOM = np.random.default_rng(0)
ALBUM = np.repeat(np.arange(500), 10)
STYLE = RANDOM.choice(["jazz", "soul", "rock", "pop", "folk", "punk"], 500)[ALBUM]
TRACKS = pa.table({
    "id": np.arange(5000),
    "album": [f"Album {number}" for number in ALBUM],
    "style": STYLE,
    "year": RANDOM.integers(1950, 2025, 500)[ALBUM],
    "label": RANDOM.choice([f"Label {number}" for number in range(15)], 500)[ALBUM],
    "tempo": RANDOM.integers(60, 180, 5000),
})  # fmt: skip


def whole_albums(count, seed, among=ALBUM):
    chosen = np.random.default_rng(seed).choice(np.unique(among), count, replace=False)
    return np.flatnonzero(np.isin(ALBUM, chosen)).tolist()


@pytest.mark.parametrize("options", [{}, {"exclude": "album"}, {"group": "ALBUM"}, {"method": "putput"}])
def test_random_albums_are_no_pattern(options):
    reports = [pcquery.learn(TRACKS, whole_albums(6, seed), key="id", **options).report for seed in range(4)]
    assert {examples_text(report) for report in reports} == {"60 examples, from 6 albums"}
    assert not any(report.beyond_chance for report in reports)


def test_albums_of_one_style_are_a_pattern_that_finds_other_albums():
    concept = pcquery.learn(TRACKS, whole_albums(12, 0, ALBUM[STYLE == "jazz"]), key="id")
    low, high = concept.report.recall_interval
    assert concept.report.beyond_chance and 'style is "jazz"' in str(concept) and "album" not in str(concept)
    assert low <= np.asarray(concept.mask(TRACKS))[STYLE == "jazz"].mean() <= high


def test_groups_are_found_in_a_table_that_is_larger_than_its_sample(monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 500)
    assert pcquery.learn(TRACKS, whole_albums(6, 0), key="id").report.groups == 6


def test_two_albums_among_single_tracks():
    liked = {*whole_albums(2, 0), *range(5, 5000, 250)}
    assert pcquery.learn(TRACKS, sorted(liked), key="id").report.groups == len(set(ALBUM[list(liked)]))


def test_copies_of_a_row_are_one_group():
    copies = TRACKS.take(ALBUM * 10).select(["style", "year", "label"]).append_column("id", TRACKS["id"])
    report = pcquery.learn(copies, whole_albums(7, 0), key="id").report
    assert (examples_text(report), report.beyond_chance) == ("70 examples, from 7 different rows", False)


def test_a_fair_draw_and_a_range_of_years_have_no_groups():
    fair = np.random.default_rng(0).choice(np.flatnonzero(STYLE == "jazz"), 60, replace=False).tolist()
    assert pcquery.learn(TRACKS, fair, key="id").report.groups is None
    assert pcquery.learn(TRACKS.drop(["album"]), positives_where="tempo < 66").report.groups is None


def test_the_key_as_the_group_turns_groups_off():
    assert pcquery.learn(TRACKS, whole_albums(6, 0), key="id", group="id").report.groups is None


def test_a_group_stays_in_one_fold():
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(25), 4))
    assert len(set(zip(groups, Folds.of(groups).of_example, strict=True))) == 25


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (("customer_id",), "6 customers"),
        (("CompanyName",), "6 companies"),
        (("batch",), "6 batches"),
        (("x",), "6 groups by x"),
        (("album", "artist"), "6 groups by album, artist"),
    ],
)
def test_groups_are_named_after_their_column(columns, words):
    assert groups_text(Report(groups=6, grouped_by=columns)) == words
