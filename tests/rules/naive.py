"""Random rules over a small world, and the slow, obvious meaning of a rule."""

from itertools import combinations, product

from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Rule
from pcquery.rules.wording import Either
from tests.rules.shorthand import feature

FEATURES = (
    feature("style", "text", "category", values=("a", "b", "c"), size=3),
    feature("live", "boolean", "category", values=(False, True)),
    feature("tempo", "float64", "range"),
    feature("stars", "integer", "range"),
    feature("tags", "list", "tags"),
)
CELLS = {
    "style": [None, "a", "b", "c", "never seen"],
    "live": [None, False, True],
    "tempo": [None, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5],
    "stars": [None, 0, 1, 2, 3, 4, 5],
    "tags": [None, *(tags for n in range(4) for tags in combinations("xyz", n))],
}
CONSTANTS = {
    "style": "abc",
    "live": [False, True],
    "tempo": [1.0, 2.0, 3.0],
    "stars": [1, 2, 4],
    "tags": "xyz",
}


def accepts(condition, cell):
    if cell is None:
        return condition.missing
    if isinstance(condition, OneOf | NoneOf):
        return (cell in condition.values) == isinstance(condition, OneOf)
    if isinstance(condition, HasAny | HasNone):
        return bool({*cell} & {*condition.tags}) == isinstance(condition, HasAny)
    low, high = condition.low, condition.high
    above = low is None or cell > low or (cell == low and condition.includes_low)
    below = high is None or cell < high or (cell == high and condition.includes_high)
    return (above and below) != condition.outside


def holds(parts, row):
    """Whether a row passes every clause, or every part of an outline."""
    return all(
        any(holds(alternative, row) for alternative in part.alternatives)
        if isinstance(part, Either)
        else any(accepts(condition, row[condition.feature]) for condition in part)
        for part in parts
    )


def every_row(names):
    return [dict(zip(names, cells, strict=True)) for cells in product(*(CELLS[name] for name in names))]


def random_condition(random, name):
    known, missing = CONSTANTS[name], random.random() < 0.3
    some = tuple(sorted(random.sample(known, random.choice([0, 1, 1, 1, 2, 2]))))
    if name == "tags":
        return random.choice([HasAny, HasNone])(name, some, missing)
    if name in ("style", "live") or random.random() < 0.2:
        return random.choice([OneOf, NoneOf])(name, some, missing)
    low, high = sorted(random.sample(known, 2))
    low, high, outside = random.choice(
        [(low, None, False), (None, high, False), (low, high, random.random() < 0.4)]
    )
    return Range(name, low, high, missing, random.random() < 0.7, random.random() < 0.3, outside)


def random_rule(random, names, clauses=4, width=3):
    return Rule(features=FEATURES).having(
        tuple(
            tuple(random_condition(random, random.choice(names)) for _ in range(random.randint(1, width)))
            for _ in range(random.randint(1, clauses))
        )
    )


def rule_of(*clauses):
    return Rule(features=FEATURES).having(tuple(tuple(clause) for clause in clauses))
