from itertools import product
from random import Random

import pytest

from pcquery.errors import InputError
from pcquery.rules.atoms import runs
from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import close, complement, either, simplify, simplify_codes
from tests.rules.naive import CELLS, accepts, every_row, holds, random_condition, random_rule, rule_of
from tests.rules.shorthand import feature

CALM = OneOf("style", ("a",))


def worlds(count):
    for seed in range(count):
        random = Random(seed)
        names = random.sample(sorted(CELLS), random.randint(1, 3))
        yield random, names, every_row(names)


def test_a_simplified_rule_selects_the_same_rows_and_is_no_longer():
    for random, names, rows in worlds(600):
        rule = random_rule(random, names)
        simple = simplify(rule)
        assert [holds(simple.clauses, row) for row in rows] == [holds(rule.clauses, row) for row in rows], (
            rule
        )
        assert simple.size <= rule.size


def test_either_and_complement_mean_or_and_not():
    for random, names, rows in worlds(150):
        first, second = random_rule(random, names, 3, 2), random_rule(random, names, 3, 2)
        union, rest = either(first, second), complement(first)
        for row in rows:
            assert holds(union.clauses, row) == (holds(first.clauses, row) or holds(second.clauses, row))
            assert holds(rest.clauses, row) != holds(first.clauses, row)


def test_a_negated_condition_takes_every_other_cell():
    for random, names, _ in worlds(300):
        condition = random_condition(random, names[0])
        assert all(accepts(condition.negated(), cell) != accepts(condition, cell) for cell in CELLS[names[0]])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([[Range("tempo", 1, 2), Range("tempo", 2, 3)]], [[Range("tempo", 1, 3)]]),
        ([[Range("tempo", 1)], [Range("tempo", 2)], [Range("tempo", high=3)]], [[Range("tempo", 2, 3)]]),
        ([[Range("stars", high=1, includes_high=True), Range("stars", 2, 4)]], [[Range("stars", high=4)]]),
        (
            [[Range("tempo", 1)], [Range("tempo", 1, 3), CALM]],
            [[Range("tempo", 1)], [Range("tempo", high=3), CALM]],
        ),
        ([[Range("tempo", high=1), Range("tempo", 3)]], [[Range("tempo", 1, 3, outside=True)]]),
        ([[CALM, OneOf("style", ("b",)), OneOf("style", (), True)]], [[OneOf("style", ("a", "b"), True)]]),
        ([[OneOf("style", ("a", "b"))], [NoneOf("style", ("b",))]], [[CALM]]),
        ([[NoneOf("live", (False,))]], [[OneOf("live", (True,))]]),
        ([[CALM], [CALM, Range("tempo", 1)]], [[CALM]]),
        ([[HasNone("tags", ("x",), True)], [HasNone("tags", ("y",))]], [[HasNone("tags", ("x", "y"))]]),
        ([[HasAny("tags", ("x",)), HasAny("tags", ("y",))]], [[HasAny("tags", ("x", "y"))]]),
        ([[HasAny("tags", ("x",))], [HasAny("tags", ("y",))]],) * 2,
        ([[OneOf("style", ("a", "b", "c"))]],) * 2,  # all that were seen, but not all there will be
        ([[CALM], [CALM.negated()]], [[]]),
        ([[CALM, CALM.negated()]], []),
    ],
)
def test_known_simplifications(given, expected):
    assert simplify(rule_of(*given)) == rule_of(*expected)


def test_constants_that_float32_cannot_tell_apart_are_one_value():
    column = feature("x", "float32", "range")
    assert simplify(Rule(((OneOf("x", (0.7,)),), (OneOf("x", (0.7000000001,)),)), (column,))).size == 1


def test_close_spells_out_the_values_seen():
    assert close(rule_of([NoneOf("style", ("b",), True)])) == rule_of([OneOf("style", ("a", "c"), True)])


def test_either_keeps_to_its_budget():
    rule = rule_of([CALM], [Range("tempo", 1)])
    with pytest.raises(InputError, match="more than 3 clauses"):
        either(rule, rule, budget=3)


def test_codes_keep_their_meaning_and_one_run_of_bins():
    sizes, ordered = [2, 3, 5, 6], [0, 0, 5, 5]

    def selected(cnf):
        rows = product(*map(range, sizes))
        return [all(any(mask >> row[v] & 1 for v, mask in clause.items()) for clause in cnf) for row in rows]

    def is_plain(variable, mask):
        span = (1 << ordered[variable]) - 1
        return min(len([*runs(mask & span)]), len([*runs(~mask & span)])) <= 1

    masks = [[mask for mask in range(1 << size) if is_plain(v, mask)] for v, size in enumerate(sizes)]
    for seed in range(400):
        random = Random(seed)
        variables = [random.sample(range(4), random.randint(1, 3)) for _ in range(random.randint(1, 7))]
        cnf = [{v: random.choice(masks[v]) for v in clause} for clause in variables]
        simple = simplify_codes(cnf, sizes, ordered)
        assert selected(simple) == selected(cnf)
        assert all(is_plain(v, mask) for clause in simple for v, mask in clause.items())


@pytest.mark.parametrize(
    "long", [OneOf("stars", (*range(0, 4000, 2),)), HasNone("tags", (*map(str, range(2000)),))]
)
def test_a_huge_rule_is_left_as_it_is(long):
    rule = rule_of([long, CALM], [Range("stars", 5)], [Range("stars", 1)])
    assert simplify(rule) is rule
