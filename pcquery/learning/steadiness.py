"""Relearning starts from the rule that stands, and changes it only as far as the evidence calls for.

Two runs on nearly the same data give rules that are about as good and yet far apart, and each looks better by
its own chances. So a change must gain more than such a run does by accident.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from pcquery.concept.applying import mask
from pcquery.concept.options import Options
from pcquery.data.fetching import linked_rows
from pcquery.learning.codebook import Encoded
from pcquery.learning.fit import Standing
from pcquery.learning.kernels.codes import Flags
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.scoring.figures import best_cut, estimated_recalls, fidelity
from pcquery.learning.kernels.search.distil import Distiller
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import percent

Clauses = tuple[Clause, ...]

# The gains in expected F1, as shares, that a whole new rule needs, and one change of the rule that stands.
_MARGINS_WITH_NEWS = 0.05, 0.025
_MARGINS_WITHOUT = 0.6, 0.6  # for what the signs of news may miss


@dataclass(frozen=True)
class Steadied:
    rule: Rule | None  # None where the new rule is taken as it is
    reason: str
    recall: float | None = None
    fidelity: float | None = None


def steadied(
    standing: Standing, fresh: Rule, chances: Chances, encoded: Encoded, data: TrainingData, options: Options
) -> Steadied:
    old = _as_learned(standing.rule, encoded, data)
    if old.clauses == fresh.clauses:
        return Steadied(None, "Learning afresh gives the same rule.")
    both, rows = old & fresh, encoded.rows_of(chances.rows)
    linked, distiller = linked_rows(data.source, both, rows), Distiller.of(chances.target, options.beta)

    @cache
    def passing(condition: Condition) -> Flags:
        return np.asarray(mask(both.having(((condition,),)), rows, linked))

    def selected(clauses: Clauses) -> Flags:
        passed = np.ones(len(rows), bool)
        for clause in clauses:
            passed &= np.any([passing(each) for each in clause], axis=0)
        return passed

    def worth(clauses: Clauses) -> float:
        size = sum(map(len, clauses))
        return (
            distiller.worth(selected(clauses), size)
            if size <= (options.max_conditions or size)
            else -math.inf
        )

    margin, least_gain = map(math.log1p, _MARGINS_WITH_NEWS if standing.has_news else _MARGINS_WITHOUT)
    mended = _mended(old.clauses, fresh.clauses, worth, least_gain)

    def gain(clauses: Clauses) -> str:
        return percent(min(math.expm1(min(max(worth(clauses) - worth(old.clauses), 0), 5)), 1))

    if worth(fresh.clauses) - worth(mended) > margin:
        return Steadied(
            None, f"The old rule no longer fits: a new one's expected F1 is {_by(gain(fresh.clauses))}."
        )
    if mended == old.clauses:
        rule, reason = old, "No other rule is clearly better, so this one stands."
    else:
        rule = simplify(both.having(mended))
        reason = f"Only what clearly pays was changed: the expected F1 is {_by(gain(mended))}."
    cut = best_cut(
        chances.values, chances.rows.space.weights["table"], distiller.search.objective.concept_share
    )
    [recall] = estimated_recalls(chances, [selected(mended)])
    return Steadied(rule, reason, recall, fidelity(chances, cut, selected(mended)))


def _by(gain: str) -> str:
    return "at least twice as high" if gain == percent(1) else f"{gain} higher"


def _as_learned(rule: Rule, encoded: Encoded, data: TrainingData) -> Rule:
    """Without the population's clauses and those that name negatives, which are added again afterwards."""
    coded = {each.name: each for each in encoded.codebook.all_features.features}
    naming = set(data.identity) - coded.keys()
    clauses = tuple(
        clause
        for clause in rule.clauses
        if clause not in data.population.clauses and not {each.feature for each in clause} <= naming
    )
    return (rule & encoded.codebook.all_features).having(clauses)


def _mended(
    clauses: Clauses, fresh: Clauses, worth: Callable[[Clauses], float], least_gain: float
) -> Clauses:
    """Take the best single change toward the new rule, for as long as it gains enough."""
    while (
        worth(best := max(_changes(clauses, fresh), key=worth, default=clauses)) > worth(clauses) + least_gain
    ):
        clauses = best
    return clauses


def _changes(clauses: Clauses, fresh: Clauses) -> Iterator[Clauses]:
    offered = list(dict.fromkeys(condition for clause in fresh for condition in clause))
    for place, clause in enumerate(clauses):
        others: list[Clauses] = [(), *((each,) for each in fresh)]
        for new in offered:
            others.append(((*(each for each in clause if each.feature != new.feature), new),))
        others += [(clause[:at] + clause[at + 1 :],) for at in range(len(clause)) if len(clause) > 1]
        yield from (clauses[:place] + each + clauses[place + 1 :] for each in others)
    yield from ((*clauses, each) for each in fresh)
