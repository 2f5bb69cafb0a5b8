"""A learned condition takes the shorter of its two forms."""

import pyarrow as pa
import pytest

import pcquery


@pytest.mark.parametrize(("closed", "words"), [(False, 'race is not "e" [open]'), (True, "race is one of")])
def test_four_values_of_five_read_as_the_fifth(closed, words):
    table = pa.table({"id": range(3000), "race": list("abcde") * 600})
    liked = [key for key in range(150) if key % 5 != 4]
    assert str(pcquery.learn(table, liked, key="id", closed=closed)).startswith(words)
