"""A typed name finds the exact name, then a folded one, and is otherwise refused with a suggestion."""

import pytest

from pcquery.errors import InputError
from pcquery.rules.typed_names import find_name, resolve_name, without_schema

KNOWN = ["Genre", "genre", "Größe", "shop.orders", "shop.lines", "old.lines"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("genre", "genre"), ("Genre", "Genre"), (" GRÖSSE", "Größe"), ("GENRE", None), ("orders", None)],
)
def test_the_exact_name_wins_and_doubt_finds_nothing(typed, meant):
    assert find_name(typed, KNOWN) == meant


def test_a_looser_spelling_is_tried_last():
    assert find_name("Orders", KNOWN, without_schema) == "shop.orders"
    assert find_name("Orders", [*KNOWN, "orders"], without_schema) == "orders"
    assert find_name("lines", KNOWN, without_schema) is None


@pytest.mark.parametrize(
    ("typed", "known", "message"),
    [
        ("GENRE", KNOWN, "Column 'GENRE' could be 'Genre' or 'genre'; spell it exactly."),
        ("tempi", ["tempo"], "There is no column 'tempi'; did you mean 'tempo'?"),
        ("x", ["tempo", "year"], "There is no column 'x'; choose from 'tempo', 'year'."),
        ("x", [], "There is no column 'x'; there are none."),
    ],
)
def test_a_refusal_gives_the_next_step(typed, known, message):
    with pytest.raises(InputError) as refusal:
        resolve_name(typed, known, "column")
    assert str(refusal.value) == message
