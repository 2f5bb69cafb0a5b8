from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from random import Random

import pytest

from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.entropy import aggregated_entropy, code_entropy
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import either
from pcquery.rules.text import percent
from pcquery.rules.wording import Either, describe, outline
from tests.rules.naive import CELLS, every_row, holds, random_rule, rule_of
from tests.rules.shorthand import feature


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (OneOf("genre", ("jazz", "soul")), 'genre is one of "jazz", "soul"'),
        (NoneOf("genre", ("pop",), True), 'genre is not "pop" (or missing) [open]'),
        (OneOf("genre", (), True), "genre is missing"),
        (NoneOf("genre", ()), "genre is not missing"),
        (OneOf("live", (True,)), "live is true"),
        (Range("bpm", 120.0), "bpm >= 120"),
        (Range("bpm", -0.5, Decimal("1E+2"), includes_high=True), "-0.5 <= bpm <= 100"),
        (Range("bpm", 80, 120, outside=True), "bpm < 80 or bpm >= 120"),
        (Range("day", high=date(1990, 4, 1)), "day < 1990-04-01"),
        (Range("at", datetime(2020, 1, 2, 3, tzinfo=UTC)), "at >= 2020-01-02 03:00:00 UTC"),
        (Range("lag", timedelta(minutes=-3), includes_low=False), "lag > -0:03:00"),
        (HasAny("tags", ("rap",)), 'tags has "rap"'),
        (HasNone("tags", ("a", "b")), 'tags has none of "a", "b"'),
        (OneOf("age (years)", ("O'Neil",)), '`age (years)` is "O\'Neil"'),
        (OneOf("or", ('x" or y is "z', "missing")), r'`or` is one of "x\" or y is \"z", "missing"'),
        (OneOf("a\nb", ("\x1b[31m\u202e",)), r'`a\nb` is "\x1b[31m\u202e"'),
    ],
)
def test_conditions_in_words(condition, words):
    assert describe(Rule.single(condition, feature(condition.feature, "text", "category"))) == words


def test_a_rule_is_a_line_a_clause():
    rule = rule_of([OneOf("style", ("a",))], [Range("tempo", 1), HasAny("tags", ("x",))])
    assert describe(rule) == '    style is "a"\nand (tempo >= 1 or tags has "x")'
    assert (describe(Rule()), describe(Rule(((),)))) == ("every row", "no row")


def test_a_union_of_two_playlists_reads_as_two_alternatives():
    common = [OneOf("live", (False,))]
    first = rule_of(common, [OneOf("style", ("a",))], [Range("tempo", 2)])
    second = rule_of(common, [OneOf("style", ("b", "c"))], [HasAny("tags", ("x",))])
    assert describe(either(first, second)).splitlines() == [
        "    live is false",
        "and either",
        '            style is "a"',
        "        and tempo >= 2",
        "    or",
        '            style is one of "b", "c"',
        '        and tags has "x"',
    ]


def test_what_is_printed_is_equivalent():
    factored = 0
    for seed in range(250):
        random = Random(seed)
        names = random.sample(sorted(CELLS), 3)
        playlists = [
            random_rule(random, names, 3, random.choice([1, 1, 2])) for _ in range(random.randint(1, 3))
        ]
        rule = reduce(either, playlists)
        parts = outline(rule)
        factored += any(isinstance(part, Either) for part in parts)
        assert all(holds(parts, row) == holds(rule.clauses, row) for row in every_row(names)), rule
    assert factored > 25


def test_the_papers_example_of_aggregated_entropy():
    columns = tuple(
        feature(name, "integer", "category", values=(*range(n),), size=n)
        for name, n in zip("ABX", (5, 6, 7), strict=True)
    )
    clauses = ((OneOf("A", (1, 2, 3)),), (OneOf("A", (1,)), OneOf("B", (1, 2))), (OneOf("X", (1, 2, 3)),))
    assert round(aggregated_entropy(Rule(clauses, columns)), 2) == 6.21
    assert round(code_entropy([{0: 0b111}, {0: 0b1, 1: 0b11}, {2: 0b111}], [5, 6, 7]), 2) == 6.21


def test_entropy_counts_bins_missing_and_tags():
    columns = (feature("x", "integer", "range", values=(10, 20), size=4), feature("t", "list", "tags"))
    for condition in (Range("x", 10), Range("x", high=10, missing=True), Range("x", 10, 20, outside=True)):
        assert aggregated_entropy(Rule(((condition,),), columns)) == 1
    assert aggregated_entropy(Rule(((HasAny("t", ("a", "b")),), (HasNone("t", ("c",)),)), columns)) == 3


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [percent(s) for s in (0, 1e-7, 0.0123, 0.5, 0.99999, 1)] == [
        "0%",
        "0.00001%",
        "1.2%",
        "50%",
        "99.9%",
        "100%",
    ]
