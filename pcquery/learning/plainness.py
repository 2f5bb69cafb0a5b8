"""Rewording conditions on linked rows, where a plainer one selects the same rows of the sample.

"Has no row in refunds" replaces "count of refunds <= 0", and an airport's name replaces its altitude.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.mask import passing
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import Condition, OneOf, Range
from pcquery.rules.expressions.linked import Linked, Lookup, Summary, closeness_in
from pcquery.rules.rule import Feature, Rule

_MAX_NAMES = 3  # no more than so many names may stand in for a range


def plainest(rule: Rule, data: TrainingData) -> Rule:
    """Replace each condition on linked rows by the plainest one that selects the same rows."""
    if not rule.linked:
        return rule
    rows = pa.concat_tables([data.sample, data.examples, data.negatives])

    def selected(part: Rule) -> np.ndarray:
        return np.asarray(passing(part, rows, data.linked))

    def plainer(condition: Condition) -> Rule:
        own = rule.having(((condition,),))
        expression = own.features[0].expression
        if not isinstance(expression, Linked) or condition.on_tags or closeness_in(expression):
            return own
        passed = selected(own)
        if isinstance(expression, Summary):
            others = _existence_tests(expression)
        else:
            others = _name_tests(own, passed, rows, data)
        return next((other for other in others if np.array_equal(selected(other), passed)), own)

    parts = {condition: plainer(condition) for condition in rule.conditions()}
    clauses = tuple(tuple(parts[condition].clauses[0][0] for condition in clause) for clause in rule.clauses)
    return reduce(Rule.__and__, parts.values()).having(clauses)


def _existence_tests(summary: Summary) -> Iterator[Rule]:
    """Propose that there is a linked row, or none: at each step of the path, and last with the filter."""
    paths = (Summary(summary.path[:length], "exists") for length in range(1, len(summary.path) + 1))
    for exists in dict.fromkeys([*paths, Summary(summary.path, "exists", None, summary.where)]):
        feature = Feature(exists, "category", (False, True))
        yield from (Rule.single(OneOf(feature.name, (truth,)), feature) for truth in (True, False))


def _name_tests(own: Rule, passed: np.ndarray, rows: pa.Table, data: TrainingData) -> Iterator[Rule]:
    """Propose a few names of the parent in place of a range of its numbers, the shortest list first."""
    lookup, [[condition]] = own.features[0].expression, own.clauses
    if not (isinstance(lookup, Lookup) and isinstance(condition, Range) and len(condition.constants) == 2):
        return
    found = []
    for feature in data.features.linked.plain:
        other = feature.expression
        is_name = (feature.role, feature.type) == ("category", "text")
        if is_name and isinstance(other, Lookup) and other.path == lookup.path:
            values = data.linked.values(other, rows)
            names = pc.unique(values.filter(passed)).drop_null().sort().to_pylist()
            if 0 < len(names) <= _MAX_NAMES:
                sized = replace(feature, size=pc.count_distinct(values).as_py())
                found.append(Rule.single(OneOf(feature.name, tuple(names)), sized))
    yield from sorted(found, key=lambda rule: len(rule.clauses[0][0].constants))
