"""Among conditions on linked rows that split the table alike, the plainest."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.mask import passing
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import Condition, OneOf, Range
from pcquery.rules.expressions.linked import Linked, Lookup, Summary
from pcquery.rules.rule import Feature, Rule

_MAX_NAMES = 3  # that may stand in for a range


def plainest(rule: Rule, data: TrainingData) -> Rule:
    """With "has no row in refunds" for "count of refunds <= 0", and an airport's name for its altitude."""
    if not rule.linked:
        return rule
    rows = pa.concat_tables([data.sample, data.examples, data.negatives])

    def split(part: Rule) -> np.ndarray:
        return np.asarray(passing(part, rows, data.linked))

    def plainer(condition: Condition) -> Rule:
        own = rule.having(((condition,),))
        expression = own.features[0].expression
        if not isinstance(expression, Linked) or condition.on_tags:
            return own
        passed = split(own)
        others = (
            _existence(expression) if isinstance(expression, Summary) else _names(own, passed, rows, data)
        )
        return next((other for other in others if np.array_equal(split(other), passed)), own)

    parts = {condition: plainer(condition) for condition in rule.conditions()}
    clauses = tuple(tuple(parts[each].clauses[0][0] for each in clause) for clause in rule.clauses)
    return reduce(Rule.__and__, parts.values()).having(clauses)


def _existence(summary: Summary) -> Iterator[Rule]:
    """That there is a linked row, or none: anywhere along the path, and last with the filter."""
    paths = (Summary(summary.path[:length], "exists") for length in range(1, len(summary.path) + 1))
    for exists in dict.fromkeys([*paths, Summary(summary.path, "exists", None, summary.where)]):
        feature = Feature(exists, "category", (False, True))
        yield from (Rule.single(OneOf(feature.name, (truth,)), feature) for truth in (True, False))


def _names(own: Rule, passed: np.ndarray, rows: pa.Table, data: TrainingData) -> Iterator[Rule]:
    """For a looked-up number between two bounds: a few texts of the same parent, the fewest first."""
    lookup, [[condition]] = own.features[0].expression, own.clauses
    if not (isinstance(lookup, Lookup) and isinstance(condition, Range) and len(condition.constants) == 2):
        return
    found = []
    for feature in data.features.linked.plain:
        other = feature.expression
        if (
            isinstance(other, Lookup)
            and other.path == lookup.path
            and (feature.role, feature.type) == ("category", "text")
        ):
            values = data.linked.values(other, rows)
            names, seen = (
                pc.unique(each).drop_null().sort().to_pylist() for each in (values.filter(passed), values)
            )
            if 0 < len(names) <= _MAX_NAMES:
                found.append(
                    (
                        len(names),
                        Rule.single(OneOf(feature.name, tuple(names)), replace(feature, size=len(seen))),
                    )
                )
    yield from (rule for _, rule in sorted(found, key=lambda each: each[0]))
