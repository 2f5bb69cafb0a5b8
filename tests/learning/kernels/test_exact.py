"""The scan for a complete list's tests, against trying each test in turn."""

import math
from itertools import combinations, product

import numpy as np
import pytest

from pcquery.learning.kernels.exact import scan
from pcquery.learning.kernels.exact.union import variables_of


def naive_gain(selected, labels):
    def nats(part):
        return -sum(count * math.log(count / len(part)) for count in (part.sum(), (~part).sum()) if count)

    favours = selected.any() and not selected.all() and labels[selected].mean() > labels[~selected].mean()
    return nats(labels) - nats(labels[selected]) - nats(labels[~selected]) if favours else 0.0


def naive_cost(accepted, is_ordered, is_negated):
    values, count = len(accepted) - 1, int(accepted[:-1].sum())
    if is_ordered:
        detail = np.count_nonzero(np.diff(accepted[:-1])) * math.log(values - 1)
    else:
        detail = math.log(math.comb(values, count)) + min(count, values - count)
    return detail + scan.MISSING_COST * (accepted[-1] != is_negated)


def every_test(values, is_ordered):
    if not is_ordered:
        return map(np.array, product([False, True], repeat=values + 1))
    runs = product([(0, 0), *combinations(range(values + 1), 2)], [False, True], [False, True])
    return (
        np.array([*((a <= code < b) != out for code in range(values)), missing])
        for (a, b), out, missing in runs
    )


@pytest.mark.parametrize(("is_ordered", "is_negated"), list(product([False, True], repeat=2)))
def test_the_best_test_is_the_best_of_all(is_ordered, is_negated):
    style, table = scan.Style(is_negated, 99), scan.entropy_table(300)
    for seed in range(12):
        random, tests = np.random.default_rng(seed), list(every_test(6, is_ordered))
        codes = random.integers(7, size=300)
        labels = tests[random.integers(len(tests))][codes] ^ (random.random(300) < 0.1)
        variables = variables_of([codes], [6], [is_ordered], [0.0])
        goal = scan.Goal(0, 0, int(labels.sum()), int((~labels).sum()), 0.0)
        [worth], found = scan.best_tests(variables, np.arange(300), labels, goal, style, table)
        worths = [
            naive_gain(one[codes], labels) - naive_cost(one, is_ordered, is_negated)
            for one in (found, *tests)
        ]
        assert worths[0] >= max(worths) - 0.31 and worth + variables.costs[0] == pytest.approx(
            worths[0], abs=0.31
        )
        assert scan.description_cost(found, is_ordered, style) == pytest.approx(
            naive_cost(found, is_ordered, is_negated)
        )
        chosen = goal._replace(hits=int(labels[found[codes]].sum()), extra=int((~labels)[found[codes]].sum()))
        assert scan.gain(chosen, table) == pytest.approx(naive_gain(found[codes], labels))
