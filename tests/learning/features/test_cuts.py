"""Codes and cuts: a condition on codes means the same on cells."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from pcquery.concept.applying import mask
from pcquery.data.profile.roles import feature_for
from pcquery.learning.codebook import fit_codebook
from pcquery.learning.features.choice import Features
from tests.learning.kernels.enumeration import passes

RANDOM = np.random.default_rng(0)
TABLE = pa.table(
    {
        "bpm": pa.array(RANDOM.integers(57, 183, 3000), mask=RANDOM.random(3000) < 0.1),
        "level": pa.array(RANDOM.lognormal(0, 2, 3000), pa.float32()),
        "stars": RANDOM.choice([0.1, 0.2, 0.30000000000000004, 4.5], 3000),
        "day": (np.datetime64("1983-04-25") + RANDOM.integers(0, 9000, 3000)),
        "artist": pa.array(RANDOM.zipf(1.2, 3000).astype(str), mask=RANDOM.random(3000) < 0.1),
    }
)


def codebook_of(name):
    return fit_codebook(
        Features([feature_for(TABLE.schema.field(name))]), TABLE, TABLE[:30], np.arange(30), fine=True
    )


@pytest.mark.parametrize(("name", "cut"), [("bpm", 120), ("level", 1.0), ("day", date(1990, 1, 1))])
def test_a_round_cut_is_on_offer(name, cut):
    assert cut in codebook_of(name).coders[0].cuts.values


def test_cuts_among_few_values_lie_between_them():
    cuts, values = codebook_of("stars").coders[0].cuts.values, np.unique(TABLE["stars"])
    assert all(low < cut < high for low, cut, high in zip(values[:-1], cuts, values[1:], strict=True))
    assert max(len(repr(cut)) for cut in cuts) <= 4


@pytest.mark.parametrize("name", TABLE.column_names)
def test_codes_and_cells_agree(name):
    codebook, random = codebook_of(name), np.random.default_rng(0)
    (codes, order), [size] = codebook.encode(TABLE, 0), codebook.domains.sizes.tolist()
    for _ in range(15):
        low, high = sorted(random.choice(size + 1, 2, replace=False).tolist())
        cnf = [{0: ((1 << high) - (1 << low)) ^ ((1 << size) - 1) * int(random.integers(2))}]
        assert np.array_equal(np.asarray(mask(codebook.decode(cnf), TABLE))[order], passes(cnf, codes))
